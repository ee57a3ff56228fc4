"""Evolving an ensemble: lineages follow each schedule, and their best generations yield members."""

import functools
import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from threading import Event
from typing import Any, NamedTuple

import numpy as np
from deap.tools import Logbook
from sklearn.exceptions import ConvergenceWarning
from tqdm.auto import tqdm

from neurodiverse.estimators.constructive import FitContext, Lineage
from neurodiverse.estimators.front import (
    Candidate,
    Point,
    choose_single,
    thin,
    unbeaten,
)
from neurodiverse.estimators.schedule import SCHEDULES, Growth, Stage
from neurodiverse.estimators.validation import N_FOLDS, Validator, draw_rows, inner_folds
from neurodiverse.evolution.conditions import (
    CONDITIONS,
    Condition,
    Interval,
    Stagnation,
    condition_name,
)
from neurodiverse.evolution.evolve import sample_signature
from neurodiverse.evolution.pool import Pool
from neurodiverse.evolution.signature import Signature
from neurodiverse.evolution.signature_fitting import fit_table_signature
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.functions import Functions
from neurodiverse.network import Dataset, Indices, Loss, Network
from neurodiverse.parallel import SERIAL_BLAS, Workers
from neurodiverse.problems import Supervised

Job = Callable[[float], Any]  # work that is given some seconds
Runner = Callable[[Sequence[Job], float], list[Any]]

# The functions that descend well and cannot overflow on a table.
_AUTO = (
    "inner_product",
    "maximum",
    "scaled_distance",
    "manhattan",
    "gaussian",
    "tanh",
    "sine",
    "softplus",
)
_SIGNATURE_ROWS = 128
_SIGNATURE_TARGETS = 3
_FITTED_NEURONS = 3
_SIGNATURE_LINKS = 2000  # networks in a trial times inputs

_HELD_OUT_ROWS = 4000  # in each fold; more would not change the choice
_PATIENCE = 2
_POOR = 0.9  # of a constant's error


class Fold(NamedTuple):
    """The first fold's rows, and the model as it was before it had learned from those held out."""

    training: Indices
    held_out: Indices
    networks: list[Network]


class Outcome(NamedTuple):
    """What a search has to show."""

    networks: list[Network]
    logbook: Logbook
    front: list[Point]
    fold: Fold | None = None
    seconds_left: float = 0.0


def table_pool(functions: Functions, condition: Condition) -> Pool:
    """Interpret an estimator's ``functions``."""
    if not (isinstance(functions, str) and functions == "auto"):
        return Pool.full(functions)
    radial = ("euclidean", "gaussian_ii") if condition.start == "radial" else ()
    return Pool.full(_AUTO + radial)


def table_condition(condition: str | Condition) -> Condition:
    """Interpret an estimator's ``condition``. In a fit's few generations, presets go faster."""
    if isinstance(condition, Condition):
        return condition
    preset = CONDITIONS[condition_name(condition)]
    if isinstance(preset.trigger, Interval):
        return replace(preset, trigger=Interval(math.ceil(preset.trigger.generations / 10)))
    return replace(preset, trigger=Stagnation(patience=1, tolerance=0.1))


def table_signature(
    dataset: Dataset, space: SearchSpace, condition: Condition, rng: np.random.Generator
) -> Signature:
    """Make a small signature, on a few rows and targets, so that it costs little."""
    functions = space.pool.functions
    if condition.holds_trials:
        return fit_table_signature(dataset, replace(space, max_hidden=_FITTED_NEURONS), 1, rng)
    rows = draw_rows(np.arange(len(dataset)), _SIGNATURE_ROWS, rng)
    targets = dataset.target_matrix(rows)[:, :_SIGNATURE_TARGETS]
    problem = Supervised(dataset.inputs[rows], targets - targets.mean(axis=0))
    n_networks = int(np.clip(_SIGNATURE_LINKS // problem.n_inputs, 20, 200))
    return sample_signature(problem, functions=functions, n_networks=n_networks, random_state=rng)


def evolve_ensemble(
    context: FitContext,
    n_members: int,
    groups: Indices | None,
    rng: np.random.Generator,
    *,
    max_time: float,
    n_jobs: int | None,
    verbose: bool,
) -> Iterator[Outcome]:
    """Yield the best ensemble so far, again and again; the last is the result."""
    lineages, validator = _start(context, groups, rng)
    compile_kernels(context.dataset.loss)
    deadline = time.monotonic() + max_time
    rounds = list(zip(*SCHEDULES, strict=True))
    history: list[_Generation] = []

    with (
        _timed_workers(n_jobs, context.cancelled) as run,
        tqdm(total=len(rounds) + 1, unit="gen", disable=not verbose) as progress,
    ):
        for number, stages in enumerate(rounds):
            # Half of what time is left at the start goes to the members.
            seconds = (deadline - time.monotonic()) / (2 * len(rounds) - number)
            due = {k: stage for k, stage in enumerate(stages) if not _is_over(k, history)}
            if not history or (due and seconds > 0):
                history += _advance(lineages, due, validator, run, seconds)
                best = min(history, key=lambda generation: generation.error)
                yield Outcome(best.networks[:n_members], lineages[best.schedule][0].logbook, [])
                progress.set_postfix_str(f"held-out error {best.error:.4g}", refresh=False)
            progress.update()

        seconds = deadline - time.monotonic()
        is_poor = best.error > _POOR * validator.constant_error()
        if seconds <= 0 or (is_poor and seconds < 0.75 * max_time):
            message = f"max_time={max_time} was too short to learn much; allow more time."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        chosen = [history[position] for position in sorted(validator.choose(n_members))]
        outcome = _conclude(context, chosen, lineages, validator, rng, run, seconds)
        yield outcome._replace(seconds_left=deadline - time.monotonic())
        progress.update()


@functools.cache
def compile_kernels(loss: Loss) -> None:
    """Run a tiny search, so that compiling neither uses up `max_time` nor blocks a thread."""
    halves = np.full((2, 1), 0.5, np.float32)  # which every loss takes as targets
    dataset = Dataset(halves, halves, np.ones(2), loss)
    space = SearchSpace(1, 1, linear_outputs=True)
    context = FitContext(dataset, space, Condition(), None, Growth(), 0.1)
    rows, rng = np.arange(2), np.random.default_rng(0)
    Lineage(context, rows, rng).advance(SCHEDULES[0][0], np.inf)


class _Generation(NamedTuple):
    """One stage of one schedule: a network for each fold, and how they validate."""

    schedule: int
    stage: Stage
    networks: list[Network]
    error: float
    inverse_temperature: float


@contextmanager
def _timed_workers(n_jobs: int | None, cancelled: Event) -> Iterator[Runner]:
    """Provide a function that runs jobs, sharing some seconds among them."""

    def run(jobs: Sequence[Job], seconds: float) -> list[Any]:
        each = seconds / math.ceil(len(jobs) / workers.count)
        return workers.run([partial(job, each) for job in jobs])

    # BLAS threads would only get in the way of ours, on matrices this small.
    with SERIAL_BLAS, Workers(n_jobs, "threads") as workers:
        try:
            yield run
        finally:
            cancelled.set()  # after Ctrl-C, the running jobs end at their next check


def _start(
    context: FitContext, groups: Indices | None, rng: np.random.Generator
) -> tuple[list[list[Lineage]], Validator]:
    """Return a lineage for each schedule and fold, and the validator of those folds."""
    dataset = context.dataset
    folds = inner_folds(dataset, groups, N_FOLDS, rng)
    n_folds = int(folds.max()) + 1
    training = [np.flatnonzero(folds != fold) for fold in range(n_folds)]
    held_out = [draw_rows(np.flatnonzero(folds == k), _HELD_OUT_ROWS, rng) for k in range(n_folds)]
    lineages = [[Lineage(context, rows, rng.spawn(1)[0]) for rows in training] for _ in SCHEDULES]
    return lineages, Validator(dataset, held_out)


def _advance(
    lineages: Sequence[Sequence[Lineage]],
    stages: dict[int, Stage],
    validator: Validator,
    run: Runner,
    seconds: float,
) -> list[_Generation]:
    """Train a generation in some schedules, all at once so that no worker waits long."""
    jobs = [partial(one.advance, stage) for k, stage in stages.items() for one in lineages[k]]
    states, generations = iter(run(jobs, seconds)), []
    for schedule, stage in stages.items():
        networks = []
        for lineage in lineages[schedule]:
            lineage.state = state = next(states)  # a worker process advanced a copy
            networks.append(state.best)
        generations.append(_Generation(schedule, stage, networks, *validator.record(networks)))
    return generations


def _is_over(schedule: int, history: Sequence[_Generation]) -> bool:
    """Tell whether a schedule has stopped improving, once no noise can be hiding fine detail."""
    own = [generation for generation in history if generation.schedule == schedule]
    if not own or own[-1].stage.noise > 0:
        return False
    return bool(np.argmin([generation.error for generation in own]) < len(own) - _PATIENCE)


def _conclude(
    context: FitContext,
    chosen: Sequence[_Generation],
    lineages: Sequence[Sequence[Lineage]],
    validator: Validator,
    rng: np.random.Generator,
    run: Runner,
    seconds: float,
) -> Outcome:
    """Train a member from each chosen generation, and set pruned networks beside them."""
    jobs: list[Job] = []
    for number, (schedule, stage, networks, _, inverse_temperature) in enumerate(chosen):
        fold = number % len(networks)
        train = lineages[schedule][fold].member
        jobs.append(
            partial(train, networks[fold], stage.final, inverse_temperature, rng.spawn(1)[0])
        )
    best = min(chosen, key=lambda generation: generation.error)
    lineage = lineages[best.schedule][0]
    prune = partial(thin, context, lineage.training, best.networks[0], best.stage, rng.spawn(1)[0])
    # The longest job goes first, so that the workers finish together.
    thinned, *members = run([prune, *jobs], seconds)

    member = Candidate([best.networks[0]], [members[chosen.index(best)]])
    ensemble = Candidate([generation.networks[0] for generation in chosen], members)
    front = unbeaten([one.validated(validator) for one in (*thinned, member, ensemble)])
    model = choose_single(thinned, member, validator) if len(chosen) == 1 else ensemble
    first = Fold(lineage.training, validator.held_out[0], model.before_refit)
    return Outcome(model.networks, lineage.logbook, front, first)
