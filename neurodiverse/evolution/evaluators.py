"""Evaluators: scoring what a search asks for, once for each network or in a race."""

import copy
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from neurodiverse.checks import count_workers
from neurodiverse.evolution.budget import Budget
from neurodiverse.evolution.racing import (
    FEWEST_CALLS,
    FEWEST_SAMPLES,
    hard_seeds,
    is_surely_within,
    race,
)
from neurodiverse.evolution.selection import best_first
from neurodiverse.evolution.state import Request, Result, Scored, Scores, view_of
from neurodiverse.jit import CLOCK
from neurodiverse.network import Errors, Population, take_from_both
from neurodiverse.network.scaling import units_of
from neurodiverse.network.watching import watching
from neurodiverse.parallel import Workers
from neurodiverse.problems import (
    WORST,
    BlackBox,
    Samples,
    Traits,
    draw_seeds,
    finite_errors,
    matched,
    matched_descriptors,
)

Scorer = Callable[..., Errors]
Refiner = Callable[[Population], object]

SLIGHT_CHANGE = 1e-4
"""The share by which rounding in a user's code may change an error."""

_PARTS_PER_WORKER = 2  # of a black box's work, so that one slow part keeps no worker waiting
_QUICK = 1.5e-3  # seconds of work, below which waking a thread costs more than it saves
_REMEMBERED = 8  # calls; the quickest counts, so that a busy machine does not make work seem slow
_ROUNDING = 3e-7  # of a float32 sum, whose order may depend on the batch
_PROBED = 4  # networks of the first generation that are scored twice
_RACING_MEMBERS = 8  # one parent in so many races again; the others leave
_EXEMPT = 3  # one of those in so many passes the first round, which is chosen to be hard on them
# Easy problems are solved within a few cheap generations. Then the first round grows.
_GENERATIONS_PER_SEED, _MOST_FIRST_SEEDS = 4, 4
_PAIRED_CALLS, _CRITICAL_T = 6, 6.9  # a t-test at the level of 0.001


class Evaluator:
    """Scores each network once.

    Parameters
    ----------
    evaluate : callable
        Returns a population's errors. If it `takes_limit`, it also gets the error above which
        they need not be exact.
    refine : callable, optional
        Improves networks in place before they are scored.
    workers : Workers, optional
        Threads, which each get a part of the population.
    takes_limit : bool, default False
    budget : Budget, optional
        It is charged for every score, and may end a call with `BudgetSpentError`.
    is_divisible : bool, default True
        Whether networks get the same errors when they are scored apart.
    """

    def __init__(
        self,
        evaluate: Scorer,
        refine: Refiner | None = None,
        workers: Workers | None = None,
        takes_limit: bool = False,
        budget: Budget | None = None,
        is_divisible: bool = True,
    ) -> None:
        self._evaluate, self._refine, self._takes_limit = evaluate, refine, takes_limit
        self._workers, self.budget = workers or Workers(1), budget or Budget()
        self._is_divisible, self._parts_per_worker, self._quick = is_divisible, 1, _QUICK
        self._paces = deque[float](maxlen=_REMEMBERED)  # the seconds that an evaluation took

    def score(self, networks: Population, run: Result, request: Request) -> Scores:
        """Score a run's next networks, and note the best one's inputs if they are wanted."""
        if not (request.wants_inputs or self._follows_units(request)):
            return self._score(networks, run, request)
        inputs = self._watch(run.population[:1] if len(run.errors) else networks[:1], run)
        return self._score(networks, run, request)._replace(inputs=inputs)

    def _follows_units(self, request: Request) -> bool:
        return False

    def _score(self, networks: Population, run: Result, request: Request) -> Scores:
        limit = [request.limit] if self._takes_limit else []

        def score_part(part: Population) -> Errors:
            if self._refine:
                self._refine(part)
            return finite_errors(self._evaluate(part, *limit), len(part))

        errors = np.concatenate(matched(self._in_parts(score_part, networks)))
        return Scores(Scored(networks, errors))

    def score_once(
        self, networks: Population, rng: np.random.Generator, together: bool = False
    ) -> Scored:
        """Score networks as they are, for a signature."""
        parts = self._in_parts(
            lambda one: finite_errors(self._evaluate(one), len(one)), networks, 1, together
        )
        return Scored(networks, np.concatenate(matched(parts)))

    def has_reached(self, run: Result, target: float) -> bool:
        """Tell whether the best network's error is at or below a target."""
        return run.error <= target

    def _watch(self, network: Population, run: Result) -> Errors | None:
        """Score one network, return the inputs that its neurons got, and note their units."""
        with watching(network.genes) as seen:
            self.score_once(network, _aside(run.rng), together=True)
        rows = np.concatenate([np.zeros((0, network.n_inputs)), *seen])
        if not len(rows := rows[(np.abs(rows) < WORST).all(axis=1)]):
            return None
        rows = np.asarray(network.scaling.scale_inputs(rows) if network.scaling else rows, float)
        run.input_units = units_of(rows)
        return rows

    def _in_parts[Value](
        self,
        work: Callable[[Population], Value],
        networks: Population,
        n_samples: int = 1,
        together: bool = False,
    ) -> list[Value]:
        """Work on a population within the budget: in several rounds if time is running out."""
        budget, is_whole = self.budget, together or not self._is_divisible
        values: list[Value] = []
        start = 0
        while n := len(networks) - start:
            budget.require(n * n_samples)
            seconds = min(self._paces, default=0) * n_samples
            n_parts = self._parts_per_worker * self._workers.count
            if not is_whole and 0 < (share := budget.seconds_left / 2) < n * seconds:
                n = min(n, max(n_parts, int(share / seconds)))
            if is_whole or self._workers.count == 1 or 0 < n * seconds < self._quick:
                n_parts = 1
            n_parts, began = min(n_parts, n), CLOCK.now()
            edges = [start + n * part // n_parts for part in range(n_parts + 1)]
            jobs = [partial(work, view_of(networks, *ends)) for ends in pairwise(edges)]
            values += self._workers.run(jobs) if n_parts > 1 else [jobs[0]()]
            self._paces.append((CLOCK.now() - began) / (n * n_samples))
            budget.n_evaluations += n * n_samples
            start += n
        return values


class BlackBoxEvaluator(Evaluator):
    """Scores each network once, until the errors prove to be noisy or relative.

    Noisy networks then race on new samples, which all share. Relative ones are scored in one call
    with the survivors. Either way no score is carried over, so no luck is.
    """

    def __init__(
        self, problem: BlackBox, refine: Refiner | None, workers: Workers, budget: Budget | None
    ) -> None:
        super().__init__(problem.evaluate, refine, workers, False, budget, not problem.is_batched)
        self._problem, self._parts_per_worker = problem, _PARTS_PER_WORKER
        self._objectives: tuple[int, ...] = ()  # their number, once several have been seen
        self._has_descriptors = False
        if not problem.releases_gil:  # a user's code must run where `n_jobs` says, however quick
            self._quick = 0.0

    def _follows_units(self, request: Request) -> bool:
        return request.handles_noise and request.starts_generation and not self._problem.step_budget

    def _score(self, networks: Population, run: Result, request: Request) -> Scores:
        """Score a run's next networks, and any of its members that must be scored again."""
        if self._refine:
            self._refine(networks)
        noisy, may_be_relative = self._problem.noisy, self._problem.relative is None
        if run.is_relative:
            return Scores(self.score_once(networks, run.rng, together=may_be_relative))
        scored = None
        if noisy or run.is_noisy:
            is_due = may_be_relative and not len(run.errors)
        else:
            scored = self.score_once(networks, run.rng)
            if not request.starts_generation or self._is_steady(scored, run):
                return Scores(scored)
            is_due = may_be_relative

        n = len(networks)
        if is_due and (noisy is False or self._is_relative(networks, run)):
            everyone = Population([networks, run.population[: math.ceil(n / _RACING_MEMBERS)]])
            scored = self.score_once(everyone, run.rng, together=True)
            return Scores(scored.view(0, n), scored.errors[n:], is_relative=True)
        if request.handles_noise or run.descriptors is not None:
            scored = scored or self.score_once(networks, run.rng)
            if scored.errors.ndim == 1:
                return Scores(scored, is_noisy=True)
        errors = self._race(networks, run)
        if self._has_descriptors:  # which a race cannot report
            return Scores(self.score_once(networks, run.rng), is_noisy=True)
        return Scores(Scored(networks, errors[:n]), errors[n:], is_noisy=True)

    def score_once(
        self, networks: Population, rng: np.random.Generator, together: bool = False
    ) -> Scored:
        """Score networks on one new sample; if `together`, in one call."""
        samples = self._play(networks, draw_seeds(1, rng), together)
        return Scored(networks, samples.errors[:, 0], *samples[1:])

    def has_reached(self, run: Result, target: float) -> bool:
        """Tell whether new samples leave no doubt that the best network reaches a target."""
        if run.error > target or run.is_relative or self._problem.noisy is False:
            return run.error <= target
        least = 32 if run.is_noisy else 8
        self.budget.begin_batch(run, least)
        return is_surely_within(self._sample, run.population[:1], target, least, _aside(run.rng))

    def _is_steady(self, children: Scored, run: Result) -> bool:
        """Score the leaders again, and tell whether nothing changed."""
        n_leaders, rng, tolerance = 1 if len(run.errors) else _PROBED, run.rng, _ROUNDING
        is_exact = self._problem.noisy is False  # so the user expects no checks
        if is_exact or run.descriptors is not None:  # where noise brings only a warning: make few
            if (is_exact and self._problem.relative is False) or len(run.logbook).bit_count() > 1:
                return True
            n_leaders, rng, tolerance = _PROBED, _aside(run.rng), SLIGHT_CHANGE
        errors = np.concatenate(matched([children.errors, run.errors]))
        leaders = best_first(errors)[::2][:n_leaders]  # the very best would keep their ranks
        again = self.score_once(take_from_both(children.population, run.population, leaders), rng)
        return is_unchanged(again.errors, errors[leaders], tolerance)

    def _is_relative(self, networks: Population, run: Result) -> bool:
        """Tell whether the leaders score otherwise among themselves, beyond any noise."""

        def score(some: Population, rng: np.random.Generator) -> Errors:
            return self.score_once(some, rng, together=True).errors

        rng = _aside(run.rng)
        leaders = best_first(score(networks, rng))[::2][: max(2, len(networks) // 4)]
        group, among_all, apart = networks.take(leaders), [], []
        for _ in range(_PAIRED_CALLS):
            among_all.append(score(networks, copy.deepcopy(rng))[leaders])
            apart.append(score(group, rng))
        before, after = np.reshape(matched(among_all + apart), (2, _PAIRED_CALLS, len(leaders), -1))
        shifts = (after - before).mean(axis=1)
        noise = _CRITICAL_T * shifts.std(axis=0, ddof=1) / math.sqrt(_PAIRED_CALLS)
        rounding = SLIGHT_CHANGE * np.abs(before).mean(axis=(0, 1))
        return bool((np.abs(shifts.mean(axis=0)) > noise + rounding).any())

    def _race(self, children: Population, run: Result) -> Errors:
        rng, is_batched = run.rng, self._problem.is_batched
        if not len(run.errors) or run.errors.ndim == 2 or self._objectives:
            members, seeds = run.population, draw_seeds(1, rng)
        else:
            members = run.population[: math.ceil(len(children) / _RACING_MEMBERS)]
            n = min(1 + run.generation // _GENERATIONS_PER_SEED, _MOST_FIRST_SEEDS)
            seeds = (
                draw_seeds(n, rng) if is_batched else hard_seeds(self._sample, members[:1], n, rng)
            )
        # Members start first and so win ties, since they have passed earlier races too.
        networks, n_exempt = Population([members, children]), math.ceil(len(members) / _EXEMPT)
        rounds = FEWEST_CALLS if is_batched else FEWEST_SAMPLES
        errors = race(self._sample, networks, seeds, n_exempt, rounds, rng)
        return np.roll(errors, -len(members), axis=0)

    def _sample(self, networks: Population, seeds: Sequence[int]) -> Errors:
        return self._play(networks, seeds).errors

    def _play(self, networks: Population, seeds: Sequence[int], together: bool = False) -> Samples:
        play = partial(_play_part, self._problem, seeds)
        parts = self._in_parts(play, networks, len(seeds), together)
        samples = parts[0]
        if len(parts) > 1:
            errors, *others, descriptors = zip(*parts, strict=True)
            joined: Any = (None if part[0] is None else np.concatenate(part) for part in others)
            samples = Samples(np.concatenate(matched(errors)), *joined)
            if rows := matched_descriptors(list(zip(errors, descriptors, strict=True))):
                samples = samples._replace(descriptors=np.concatenate(rows))
        self._has_descriptors |= samples.descriptors is not None
        self.budget.n_steps += 0 if samples.steps is None else int(samples.steps.sum())
        self._objectives = samples.errors.shape[2:] or self._objectives
        # Networks that all failed need not show the objectives.
        shaped = np.zeros((0, len(seeds), *self._objectives))
        return samples._replace(errors=matched([samples.errors, shaped])[0])


@contextmanager
def open_evaluator(
    evaluate: Scorer,
    traits: Traits,
    n_jobs: int | None,
    refine: Refiner | None = None,
    budget: Budget | None = None,
) -> Iterator[Evaluator]:
    """Provide the evaluator that suits a problem's traits, with its workers."""
    count_workers(n_jobs)
    if box := traits.black_box:
        prefer: Literal["processes"] | None = None if box.releases_gil else "processes"
        with Workers(1 if box.is_batched else n_jobs, prefer) as workers:
            yield BlackBoxEvaluator(box, refine, workers, budget)
    else:
        is_divisible = traits.relative is False
        with Workers(n_jobs if is_divisible else 1) as workers:
            yield Evaluator(evaluate, refine, workers, traits.takes_limit, budget, is_divisible)


def is_unchanged(now: Errors, before: Errors, tolerance: float = SLIGHT_CHANGE) -> bool:
    """Tell whether two scorings of some networks agree, up to a share of the errors."""
    return now.shape == before.shape and np.allclose(now, before, rtol=tolerance, atol=0)


def _play_part(problem: BlackBox, seeds: Sequence[int], networks: Population) -> Samples:
    return problem.play(networks, seeds)


def _aside(rng: np.random.Generator) -> np.random.Generator:
    """Return a generator for checks, which must not change the course of the run."""
    return np.random.default_rng(draw_seeds(2, copy.deepcopy(rng)))
