"""Evolving an ensemble: lineages follow each course, and their best generations yield members."""

import functools
import time
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from deap.tools import Logbook
from sklearn.exceptions import ConvergenceWarning
from tqdm.auto import tqdm

from neurodiverse.estimators.front import Contender, Point, choose_single, find_front
from neurodiverse.estimators.judge import Judge
from neurodiverse.estimators.lineage import Lineage, Setting
from neurodiverse.estimators.recipe import COURSES, N_FOLDS, Recipe, Stage
from neurodiverse.estimators.sample import Sample, inner_folds, some_rows
from neurodiverse.estimators.small import search_small
from neurodiverse.estimators.thinning import thin
from neurodiverse.estimators.workers import Job, Runner, workers
from neurodiverse.evolution.conditions import Condition
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.network import Indices, Loss, Network

_HELD_OUT_ROWS = 4000  # in each fold; more would not change the judgement
_PATIENCE = 2
_POOR = 0.9  # of a constant's error

# Of the search for small networks: a glimpse beside an ensemble, and in earnest for one member.
_FEW_GENERATIONS, _MANY_GENERATIONS = 12, 100


class Outcome(NamedTuple):
    """What a search has to show."""

    networks: list[Network]
    logbook: Logbook
    front: list[Point]


class Generation(NamedTuple):
    """One stage of one course: a network for each fold, and the judge's verdict on them."""

    course: int
    stage: Stage
    networks: list[Network]
    error: float
    sharpness: float


def evolve_ensemble(
    setting: Setting,
    n_members: int,
    groups: Indices | None,
    rng: np.random.Generator,
    *,
    max_time: float,
    n_jobs: int | None,
    verbose: bool,
) -> Iterator[Outcome]:
    """Yield the best ensemble so far, again and again; the last is the result."""
    lineages, judge = _start(setting, groups, rng)
    compile_kernels(setting.sample.loss)
    deadline = time.monotonic() + max_time
    rounds = list(zip(*COURSES, strict=True))
    history: list[Generation] = []

    with (
        workers(n_jobs, setting.cancelled) as run,
        tqdm(total=len(rounds) + 1, unit="gen", disable=not verbose) as progress,
    ):
        for number, stages in enumerate(rounds):
            # Half of what time is left at the start goes to the members.
            seconds = (deadline - time.monotonic()) / (2 * len(rounds) - number)
            due = {k: stage for k, stage in enumerate(stages) if not _is_over(k, history)}
            if not history or (due and seconds > 0):
                history += _advance(lineages, due, judge, run, seconds)
                best = min(history, key=lambda generation: generation.error)
                yield Outcome(best.networks[:n_members], lineages[best.course][0].logbook, [])
                progress.set_postfix_str(f"held-out error {best.error:.4g}", refresh=False)
            progress.update()

        seconds = deadline - time.monotonic()
        is_poor = best.error > _POOR * judge.constant_error()
        if seconds <= 0 or (is_poor and seconds < 0.75 * max_time):
            message = f"max_time={max_time} was too short to learn much; allow more time."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        chosen = [history[position] for position in sorted(judge.choose(n_members))]
        yield _conclude(setting, chosen, lineages, judge, rng, run, seconds)
        progress.update()


def _advance(
    lineages: Sequence[Sequence[Lineage]],
    stages: dict[int, Stage],
    judge: Judge,
    run: Runner,
    seconds: float,
) -> list[Generation]:
    """Breed a generation in some courses, all at once so that no worker waits long for another."""
    jobs = [partial(one.advance, stage) for k, stage in stages.items() for one in lineages[k]]
    states, generations = iter(run(jobs, seconds)), []
    for course, stage in stages.items():
        networks = []
        for lineage in lineages[course]:
            lineage.state = state = next(states)  # a worker process advanced a copy
            networks.append(state.best)
        generations.append(Generation(course, stage, networks, *judge.record(networks)))
    return generations


def _conclude(
    setting: Setting,
    chosen: Sequence[Generation],
    lineages: Sequence[Sequence[Lineage]],
    judge: Judge,
    rng: np.random.Generator,
    run: Runner,
    seconds: float,
) -> Outcome:
    """Breed a member from each chosen generation, and set small networks beside them."""
    jobs: list[Job] = []
    for number, (course, stage, networks, _, sharpness) in enumerate(chosen):
        fold = number % len(networks)
        breed = lineages[course][fold].member
        jobs.append(partial(breed, networks[fold], stage.final, sharpness, rng.spawn(1)[0]))
    best = min(chosen, key=lambda generation: generation.error)
    lineage, is_single = lineages[best.course][0], len(chosen) == 1
    start = (setting, lineage.training, best.networks[0])
    generations = _MANY_GENERATIONS if is_single else _FEW_GENERATIONS
    shrink = partial(search_small, *start, best.error, generations, rng.spawn(1)[0])
    prune = partial(thin, *start, best.stage, rng.spawn(1)[0])
    # The longest jobs go first, so that the workers finish together.
    small, thinned, *members = run([shrink, prune, *jobs], seconds)

    member = Contender([best.networks[0]], [members[chosen.index(best)]])
    ensemble = Contender([generation.networks[0] for generation in chosen], members)
    front = find_front([*small, *thinned, member, ensemble], judge)
    if is_single:
        members = choose_single([*small, *thinned], member, judge)
    return Outcome(members, lineage.logbook, front)


def _is_over(course: int, history: Sequence[Generation]) -> bool:
    """Tell whether a course has stopped improving, once no noise can be hiding fine detail."""
    own = [generation for generation in history if generation.course == course]
    if not own or own[-1].stage.noise > 0:
        return False
    return bool(np.argmin([generation.error for generation in own]) < len(own) - _PATIENCE)


def _start(
    setting: Setting, groups: Indices | None, rng: np.random.Generator
) -> tuple[list[list[Lineage]], Judge]:
    """Return a lineage for each course and fold, and the judge of those folds."""
    sample = setting.sample
    folds = inner_folds(sample, groups, N_FOLDS, rng)
    n_folds = int(folds.max()) + 1
    training = [np.flatnonzero(folds != fold) for fold in range(n_folds)]
    held_out = [some_rows(np.flatnonzero(folds == k), _HELD_OUT_ROWS, rng) for k in range(n_folds)]
    lineages = [[Lineage(setting, rows, rng.spawn(1)[0]) for rows in training] for _ in COURSES]
    return lineages, Judge(sample, held_out)


@functools.cache
def compile_kernels(loss: Loss) -> None:
    """Run a tiny search, so that compiling neither uses up `max_time` nor blocks a thread."""
    n_classes = 2 * (loss == "log")
    labels = np.arange(2) if n_classes else np.zeros((2, 1), np.float32)
    sample = Sample(np.zeros((2, 1), np.float32), labels, np.ones(2), n_classes)
    space = SearchSpace(1, 1, linear_outputs=True)
    setting = Setting(sample, space, Condition(), None, Recipe(), 0.1)
    rows, rng = np.arange(2), np.random.default_rng(0)
    network = Lineage(setting, rows, rng).advance(COURSES[0][0], np.inf).best
    search_small(setting, rows, network, 1.0, 1, rng, np.inf)
