"""The core of every search, and the loop that drives it with an evaluator."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np
from deap.tools import Logbook

from neurodiverse.evolution.budget import BudgetSpentError
from neurodiverse.evolution.complexification import Complexifier
from neurodiverse.evolution.diversity import Grid
from neurodiverse.evolution.evaluators import Evaluator, is_unchanged
from neurodiverse.evolution.initialisation import repair
from neurodiverse.evolution.pool import Pool
from neurodiverse.evolution.settings import (
    Parts,
    Settings,
    lineages,
)
from neurodiverse.evolution.signature import SignatureSampler
from neurodiverse.evolution.state import (
    Archive,
    Component,
    Emitter,
    Request,
    Result,
    Scored,
    Scores,
)
from neurodiverse.network import Population, take_from_both
from neurodiverse.problems import (
    matched,
    matched_descriptors,
)

if TYPE_CHECKING:
    from neurodiverse.evolution.checkpoint import Checkpoint

_SURVIVORS = 0.25  # the share of a generation that is scored again, if errors are relative
_FIRST_BATCH = 16  # random networks, which show lineages what kind of errors there are
_LEAST_BATCH = 4  # a generation with fewer places left is over
_NOISY_GENERATION = 3  # populations for a noisy loss, which is what a race of one would cost


class SearchCore:
    """Ask and tell over an archive and some emitters, for `Search` and for `run_search`.

    A generation is `population_size` new networks. An emitter may want them scored in several
    smaller batches, each of which is one ask and one tell.

    Attributes
    ----------
    result : Result
    asked : Population or None
        The networks that wait for their errors.
    sampler : SignatureSampler or None
        What is asked instead of the emitters, until the signature is complete.
    complexifier : Complexifier or None
        What is asked instead of the emitters, while the condition holds trials.
    checkpoint : Checkpoint or None
    """

    def __init__(self, settings: Settings, path: str | os.PathLike[str] | None = None) -> None:
        space, self._settings = settings.space, settings
        self._archive: Archive | None = None
        self._emitters: Sequence[Emitter] = []
        self._edges: list[int] = []  # where each emitter's networks start, and the last one's end
        # What the unfinished generation has cost, and how many there were when the strategy chose.
        self._progress = Component()
        self._progress.state.update(networks=0, evaluations=0, steps=0, chosen_after=0)
        self.asked: Population | None = None
        self.sampler: SignatureSampler | None = None
        self.complexifier = _complexifier_for(settings)
        self.checkpoint: Checkpoint | None = None
        self.result = Result(
            space.empty_population(), np.zeros(0), space, settings.signature, settings.rng
        )
        self.result.is_relative = bool(settings.relative)
        if path is not None:
            self._open_checkpoint(path)
        if self.result.signature is None and settings.condition.needs_signature:
            self.sampler = SignatureSampler(space, *settings.traits.signature_budget)

    @property
    def components(self) -> list[Component]:
        """All that has a state, beside the result."""
        parts = self._progress, self._archive, *self._emitters, self.complexifier
        return [part for part in parts if part is not None]

    @property
    def is_between_generations(self) -> bool:
        """Whether the last tell finished a generation."""
        return self._archive is not None and not self._progress.state["networks"]

    @property
    def n_next(self) -> int:
        """How many networks the next batch has, with those of any signature that it waits for."""
        n_samples = math.prod(self._settings.traits.signature_budget) if self.sampler else 0
        return n_samples + self._n_children + self._n_rescored

    @property
    def n_on_trial(self) -> int:
        """How many of the complexifier's networks wait to be scored."""
        return self.complexifier.n_waiting if self.complexifier else 0

    @property
    def request(self) -> Request:
        """What an evaluator should know about the next networks."""
        run, limit = self.result, np.inf
        is_read = run.is_relative or any(one.reads_errors for one in self._emitters)
        if self._archive is not None and not (is_read or self.n_on_trial):
            limit = self._archive.threshold(Scored(run.population, run.errors))
        is_lineages = self._settings.strategy is lineages and run.descriptors is None
        handles_noise = is_lineages and run.errors.ndim == 1
        trials = self.complexifier
        is_unseen = self._archive is None and not self._settings.traits.table
        wants_inputs = trials is not None and (is_unseen or trials.wants_inputs)
        return Request(limit, not self._progress.state["networks"], handles_noise, wants_inputs)

    def ask(self) -> Population:
        """Return the networks to score next."""
        if self.asked is None:
            if self.sampler:
                self.asked = self.sampler.ask(self.result.rng)
            else:
                self.asked = self._initialise() if self._archive is None else self._breed()
        return self.asked

    def tell(self, scores: Scores, n_evaluations: int, n_steps: int = 0) -> None:
        """Advance by the scores of the networks that `ask` returned, and log what they cost."""
        run, spent = self.result, self._progress.state
        if self.sampler:
            self.sampler.tell(*scores.scored[:2])
            if self.sampler.signature:
                run.signature, self.sampler = self.sampler.signature, None
        elif self._starts_small and (scores.scored.errors.ndim == 2 or scores.is_relative):
            # These errors get the genetic algorithm, which needs a whole random population.
            self._settings = replace(self._settings, asks_whole=True)
            run.is_relative, self.complexifier = scores.is_relative, None
        else:
            spent["networks"] += self._add(scores)
            spent["evaluations"] += n_evaluations
            spent["steps"] += n_steps
            if self._wanted_size is None or self._n_left < _LEAST_BATCH:
                self.end_generation()
        self.asked = None

    def end_generation(self) -> None:
        """Enter in the logbook what has been scored since the last generation."""
        spent = self._progress.state
        self.result.record(spent["evaluations"], spent["steps"])
        spent.update(networks=0, evaluations=0, steps=0)

    def _open_checkpoint(self, path: str | os.PathLike[str]) -> None:
        from neurodiverse.evolution.checkpoint import Checkpoint  # late: it loads pydantic

        file = self.checkpoint = Checkpoint(path, self._settings)
        if run := file.found:
            self.result, self._settings = run, file.settings
            self._progress.state.update(*file.states[:1])
            has_trials = self._progress.state.get("has_complexifier")
            self.complexifier = _complexifier_for(file.settings) if has_trials else None
            then = replace(run, logbook=Logbook())
            then.logbook.extend(run.logbook[: self._progress.state["chosen_after"]])
            self._archive, self._emitters = self._choose_parts(then)
            file.restore(self.components)
            run.grid = self._archive.grid
            self._use_pool(run.pool)

    @property
    def _starts_small(self) -> bool:
        """Whether the next batch is the first, and only as large as lineages need."""
        settings = self._settings
        is_whole = settings.asks_whole or settings.relative or settings.strategy is not lineages
        return self._archive is None and not is_whole

    @property
    def _wanted_size(self) -> int | None:
        if self.n_on_trial:
            return self.n_on_trial
        if self._settings.asks_whole or len(self._emitters) != 1:
            return None
        return self._emitters[0].batch_size(self.result)

    @property
    def _n_left(self) -> int:
        settings, size = self._settings, self._settings.population_size
        if self.result.is_noisy and self._wanted_size and not settings.traits.step_budget:
            size *= _NOISY_GENERATION
        return int(size - self._progress.state["networks"])

    @property
    def _n_children(self) -> int:
        settings, n = self._settings, self._n_left
        if self._archive is None:
            n_started = len(settings.start or ())
            if self._starts_small:
                first = _LEAST_BATCH if settings.traits.step_budget else _FIRST_BATCH
                return n_started or (first if n >= 2 * first else n)
            return max(n, n_started)
        if self.n_on_trial:
            return min(n, self.n_on_trial)
        if wanted := self._wanted_size:  # batches of about that size must fill the generation
            return n // max(1, round(n / wanted))
        return max(n - self._n_rescored, 1)

    @property
    def _n_rescored(self) -> int:
        """How many of the result's networks come back at the end of the next batch."""
        run, settings = self.result, self._settings
        if self._archive is None:
            return 0
        if run.is_relative:
            return min(math.ceil(_SURVIVORS * settings.population_size), len(run.errors))
        return max(self._archive.n_rescored, settings.relative is None and not run.is_noisy)

    def _initialise(self) -> Population:
        """Return the first networks."""
        settings, run = self._settings, self.result
        toolbox, size, start = settings.toolbox, self._n_children, settings.start
        pool = settings.condition.first_pool(run.pool.functions, run.signature)
        self._use_pool(pool.joined(pair for one in start or () for pair in one.hidden_pairs))
        space = run.space

        if start is None:
            first = toolbox.population(size, space, run.rng)
            space.check_shapes(first)
            if first.is_mixed or first.scaling != space.scaling:
                run.space = replace(space, scaling=settings.choose_scaling(first, run))
            return repair(first, run.space)
        # The other places go to its mutants, and to random networks that they can mate with.
        parts, n_free = [start[:]], size - len(start)
        if n_free > 0:
            copies = start.take(np.arange(n_free - n_free // 2) % len(start))
            parts.append(toolbox.mutate(repair(copies, space), space, run.rng))
        if n_free > 1:
            parts.append(toolbox.population(n_free // 2, space, run.rng))
        return Population([repair(part, space) for part in parts])

    def _breed(self) -> Population:
        """Return the emitters' networks, and then any members that must be scored again."""
        run = self.result
        if self.is_between_generations and not self.n_on_trial:
            self._complexify()
        if self.complexifier and self.n_on_trial:
            self._edges = [0, self._n_children]
            return self.complexifier.ask(self._n_children)
        n, k, n_rescored = self._n_children, len(self._emitters), self._n_rescored
        parts = [one.ask(run, (n + i) // k) for i, one in enumerate(self._emitters)]
        self._edges = [0, *accumulate(map(len, parts))]
        children = parts[0] if k == 1 else Population(parts)
        if not n_rescored:
            return children
        return take_from_both(children, run.population, np.arange(len(children) + n_rescored))

    def _complexify(self) -> None:
        """Grow the pool if the condition says so: by trials, or else in its order."""
        condition, run = self._settings.condition, self.result
        if not condition.is_due(run.pool, run.logbook):
            return
        trials = self.complexifier
        if trials and condition.order == "evidence" and not trials.is_resting(run):
            trials.begin(run)
        else:
            self._use_pool(condition.grow(run.pool, run.signature, run.rng))

    def _use_pool(self, pool: Pool) -> None:
        condition, run = self._settings.condition, self.result
        if condition.start == "fitted" and not (self.complexifier or run.signature):
            pool = Pool.full(pool.functions)  # there will be no evidence against any pair
        run.space = condition.space_for(run.space, pool, run.signature)

    def _review_trials(self, is_first: bool) -> None:
        """Give trials up if the errors are of a kind that allows none, or start a fitted pool."""
        run, settings = self.result, self._settings
        if self.complexifier and not self.complexifier.can_explain(run):
            self.complexifier = None
            self._use_pool(run.pool)
        elif self.complexifier and is_first and settings.condition.start == "fitted":
            if run.space.min_hidden or settings.traits.table:
                self.complexifier.begin(run, continues=settings.start is not None)
            else:  # trials always add a neuron, and this loss may prefer none
                self._use_pool(Pool.full(run.pool.functions))
        self._progress.state["has_complexifier"] = self.complexifier is not None

    def _add(self, scores: Scores) -> int:
        """Hand the children to the archive and the emitters, and return how many there were."""
        run, archive, emitters = self.result, self._archive, self._emitters
        # A batch that wholly failed does not show how many objectives there are.
        errors, member_errors = matched([scores.scored.errors, run.errors])
        asked, size = scores.scored._replace(errors=errors), len(errors)
        n = size if archive is None else self._edges[-1]
        members, is_relative = Scored(run.population, member_errors), run.is_relative
        is_noisy = scores.is_noisy
        if archive is None:
            members = asked.view(0, 0)
        elif rows := matched_descriptors(
            [(errors, asked.descriptors), (run.errors, run.descriptors)]
        ):
            asked = asked._replace(descriptors=rows[0])
            members = members._replace(descriptors=rows[1])
            # Cells outlast a change of the best network's error.
            is_noisy |= run.is_noisy or not is_unchanged(errors[n:], member_errors[: size - n])
        elif scores.member_errors is not None:
            members = Scored(run.population[: len(scores.member_errors)], scores.member_errors)
        elif archive.n_rescored:
            members = Scored(run.population, np.r_[errors[n:], member_errors[size - n :]])
        elif n < size and (is_relative or not is_unchanged(errors[n:], member_errors[:1])):
            members, is_relative = asked.view(n, size), True

        is_relative |= scores.is_relative
        kind = errors.ndim, is_noisy, is_relative, asked.descriptors is None
        before = run.errors.ndim, run.is_noisy, run.is_relative, run.descriptors is None
        is_first = archive is None
        is_new = kind != before or is_first
        if archive is None or is_new:
            seen = replace(run, population=asked.population, errors=errors)
            seen.descriptors = asked.descriptors
            seen.is_noisy, seen.is_relative = is_noisy, is_relative
            archive, emitters = self._choose_parts(seen)
        # Nothing changes until a user's strategy and operators have had their chance to fail.
        is_dropped = self.complexifier is not None and self.complexifier.fits_noise
        kept = members if is_dropped else archive.add(members, asked.view(0, n), run.rng)
        if is_new:
            self._archive, self._emitters = archive, emitters
            self._progress.state["chosen_after"] = len(run.logbook)
        elif not self.n_on_trial:
            for emitter, ends in zip(emitters, pairwise(self._edges), strict=True):
                emitter.tell(asked.view(*ends))
        run.population, run.errors = kept.population, kept.errors
        run.descriptors, run.grid = kept.descriptors, archive.grid
        run.is_noisy, run.is_relative = is_noisy, is_relative
        if is_new:
            self._review_trials(is_first)
        elif (
            self.n_on_trial
            and self.complexifier
            and self.complexifier.tell(run, errors[:n], scores.inputs)
        ):
            emitters[0].continue_from_best()
        return n

    def _choose_parts(self, run: Result) -> Parts:
        """Return the strategy's archive and emitters for a run's kind of errors."""
        strategy = self._settings.strategy
        if run.descriptors is not None and not isinstance(strategy, Grid):
            if self._settings.has_own_strategy:
                raise ValueError("This strategy would ignore descriptors. Pass strategy=nd.Grid().")
            strategy = Grid()
        match parts := strategy(self._settings, run):
            case Archive(), [_, *_] as emitters if all(isinstance(e, Emitter) for e in emitters):
                return parts
        raise TypeError(f"A strategy must return an Archive and a list of Emitters, not {parts}.")


def _complexifier_for(settings: Settings) -> Complexifier | None:
    is_possible = not settings.asks_whole and Complexifier.suits(settings.space, settings.traits)
    if is_possible and settings.condition.holds_trials:
        return Complexifier(settings.traits, settings.condition)
    return None


def run_search(
    settings: Settings,
    evaluator: Evaluator,
    is_finished: Callable[[Result], bool],
    target: float = -math.inf,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Result:
    """Drive a search until it reaches a target, spends its budget, or has nothing left to try.

    `is_finished` sees each generation once, and may end the search too.
    """
    search = SearchCore(settings, checkpoint)
    run, file, budget = search.result, search.checkpoint, evaluator.budget
    budget.begin_run(run)
    try:
        while not search.is_between_generations or not (
            is_finished(run) or evaluator.has_reached(run, target)
        ):
            if not score_batch(search, evaluator):
                break
            if file and len(run.errors):
                file.write_if_due(run, search.components)
    except BudgetSpentError as error:
        if not len(run.errors):
            first = "the first networks" + " and the signature" * bool(search.sampler)
            raise ValueError(f"{error}, the least that {first} need.") from None

    # The file gets only what a longer run would have had here, so that one can continue from it.
    if file and not search.asked:
        file.write_or_warn(run, search.components)
    run.n_evaluations, run.n_steps = budget.n_evaluations, budget.n_steps
    if not search.is_between_generations:
        search.end_generation()
        is_finished(run)
    return run


def score_batch(search: SearchCore, evaluator: Evaluator) -> bool:
    """Ask, score and tell once, after any signature. Return whether there was anything to score."""
    run, budget = search.result, evaluator.budget
    budget.begin_batch(run, search.n_next)
    while search.sampler:
        search.tell(Scores(evaluator.score_once(search.ask(), run.rng)), 0)
    if not len(networks := search.ask()):
        return False
    n_evaluations, n_steps = budget.n_evaluations, budget.n_steps
    scores = evaluator.score(networks, run, search.request)
    run.n_evaluations, run.n_steps = budget.n_evaluations, budget.n_steps
    search.tell(scores, run.n_evaluations - n_evaluations, run.n_steps - n_steps)
    return True
