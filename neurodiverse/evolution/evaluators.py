"""Evaluators: scoring what a search asks for, once for each network or in a race."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Literal

import numpy as np

from neurodiverse.checks import count_workers
from neurodiverse.evolution.racing import (
    FEWEST_CALLS,
    FEWEST_SAMPLES,
    hard_seeds,
    is_surely_within,
    race,
)
from neurodiverse.evolution.selection import best_first
from neurodiverse.evolution.state import Result, Scores, view_of
from neurodiverse.network import Errors, Population, take_from_both
from neurodiverse.parallel import Workers
from neurodiverse.problems import BlackBox, Traits, draw_seeds, finite_errors, matched

Scorer = Callable[..., Errors]
Refiner = Callable[[Population], object]

SLIGHT_CHANGE = 1e-4
"""The share by which rounding in a user's code may change an error."""

_PARTS_PER_WORKER = 2  # of a black box's work, so that one slow part keeps no worker waiting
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
    """

    def __init__(
        self,
        evaluate: Scorer,
        refine: Refiner | None = None,
        workers: Workers | None = None,
        takes_limit: bool = False,
    ) -> None:
        self._evaluate, self._refine, self._takes_limit = evaluate, refine, takes_limit
        self._workers = workers or Workers(1)

    def score(self, networks: Population, run: Result, limit: float = np.inf) -> Scores:
        """Score a run's next generation."""

        def score_part(part: Population) -> Errors:
            if self._refine:
                self._refine(part)
            errors = self._evaluate(part, limit) if self._takes_limit else self._evaluate(part)
            return finite_errors(errors, len(part))

        return Scores(_in_parts(score_part, networks, self._workers), len(networks))

    def score_once(self, networks: Population, rng: np.random.Generator) -> Errors:
        """Return the errors of networks as they are, for a signature."""
        return _in_parts(
            lambda part: finite_errors(self._evaluate(part), len(part)), networks, self._workers
        )

    def has_reached(self, run: Result, target: float) -> bool:
        """Tell whether the best network's error is at or below a target."""
        return run.error <= target


class BlackBoxEvaluator(Evaluator):
    """Scores each network once, until the errors prove to be noisy or relative.

    Noisy networks then race on new samples, which all share. Relative ones are scored in one call
    with the survivors. Either way no score is carried over, so no luck is.
    """

    def __init__(self, problem: BlackBox, refine: Refiner | None, workers: Workers) -> None:
        super().__init__(problem.evaluate, refine, workers)
        self._problem, self._n_evaluations = problem, 0

    def score(self, networks: Population, run: Result, limit: float = np.inf) -> Scores:
        """Score a run's next generation, and any of its members that must be scored again."""
        self._n_evaluations = 0
        if self._refine:
            self._refine(networks)
        errors, is_noisy, is_relative = self._score(networks, run)
        n, is_stale = len(networks), is_noisy or is_relative
        members = errors[n:] if is_stale else None
        return Scores(errors[:n], self._n_evaluations, members, is_noisy, is_relative)

    def score_once(self, networks: Population, rng: np.random.Generator) -> Errors:
        """Return the networks' errors on one new sample."""
        return self._sample(networks, draw_seeds(1, rng))[:, 0]

    def has_reached(self, run: Result, target: float) -> bool:
        """Tell whether new samples leave no doubt that the best network reaches a target."""
        if run.error > target or run.is_relative or self._problem.noisy is False:
            return run.error <= target
        least = 32 if run.is_noisy else 8
        return is_surely_within(self._sample, run.population[:1], target, least, _aside(run.rng))

    def _score(self, children: Population, run: Result) -> tuple[Errors, bool, bool]:
        """Return the errors of the children and some members, `is_noisy` and `is_relative`."""
        noisy, may_be_relative = self._problem.noisy, self._problem.relative is None
        if run.is_relative:
            score = self._score_together if may_be_relative else self.score_once
            return score(children, run.rng), False, False
        if noisy or run.is_noisy:
            is_relative = may_be_relative and not run.logbook and self._is_relative(children, run)
        else:
            errors = self.score_once(children, run.rng)
            if noisy is None:
                is_steady = self._is_steady(children, errors, run, run.rng)
            else:  # few checks, since the user expects none
                is_due = may_be_relative and len(run.logbook).bit_count() <= 1
                is_steady = not is_due or self._is_steady(children, errors, run, _aside(run.rng))
            if is_steady:
                return errors, False, False
            is_relative = may_be_relative and (noisy is False or self._is_relative(children, run))
        if not is_relative:
            return self._race(children, run), True, False
        members = run.population[: math.ceil(len(children) / _RACING_MEMBERS)]
        return self._score_together(Population([children, members]), run.rng), False, True

    def _is_steady(
        self, children: Population, errors: Errors, run: Result, rng: np.random.Generator
    ) -> bool:
        """Score the leaders again, and tell whether nothing changed."""
        errors = np.concatenate(matched([errors, run.errors]))
        is_probing = self._problem.noisy is None
        leaders = best_first(errors)[: 1 if is_probing and run.logbook else _PROBED]
        again = self.score_once(take_from_both(children, run.population, leaders), rng)
        return is_unchanged(again, errors[leaders], _ROUNDING if is_probing else SLIGHT_CHANGE)

    def _is_relative(self, networks: Population, run: Result) -> bool:
        """Tell whether the leaders score otherwise among themselves, beyond any noise."""
        rng = _aside(run.rng)
        leaders = best_first(self._score_together(networks, rng))[: max(2, len(networks) // 4)]
        group, among_all, apart = networks.take(leaders), [], []
        for _ in range(_PAIRED_CALLS):
            among_all.append(self._score_together(networks, copy.deepcopy(rng))[leaders])
            apart.append(self._score_together(group, rng))
        before, after = np.reshape(matched(among_all + apart), (2, _PAIRED_CALLS, len(leaders), -1))
        shifts = (after - before).mean(axis=1)
        noise = _CRITICAL_T * shifts.std(axis=0, ddof=1) / math.sqrt(_PAIRED_CALLS)
        rounding = SLIGHT_CHANGE * np.abs(before).mean(axis=(0, 1))
        return bool((np.abs(shifts.mean(axis=0)) > noise + rounding).any())

    def _race(self, children: Population, run: Result) -> Errors:
        rng, is_batched = run.rng, self._problem.is_batched
        if not run.logbook or run.errors.ndim == 2:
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
        self._n_evaluations += len(networks) * len(seeds)
        play = self._problem.play
        return _in_parts(
            lambda part: play(part, seeds).errors, networks, self._workers, _PARTS_PER_WORKER
        )

    def _score_together(self, networks: Population, rng: np.random.Generator) -> Errors:
        self._n_evaluations += len(networks)
        return self._problem.play(networks, draw_seeds(1, rng)).errors[:, 0]


@contextmanager
def open_evaluator(
    evaluate: Scorer, traits: Traits, n_jobs: int | None, refine: Refiner | None = None
) -> Iterator[Evaluator]:
    """Provide the evaluator that suits a problem's traits, with its workers."""
    count_workers(n_jobs)
    if box := traits.black_box:
        prefer: Literal["processes"] | None = None if box.releases_gil else "processes"
        with Workers(1 if box.is_batched else n_jobs, prefer) as workers:
            yield BlackBoxEvaluator(box, refine, workers)
    else:
        with Workers(n_jobs if traits.relative is False else 1) as workers:
            yield Evaluator(evaluate, refine, workers, traits.takes_limit)


def is_unchanged(now: Errors, before: Errors, tolerance: float = SLIGHT_CHANGE) -> bool:
    """Tell whether two scorings of some networks agree, up to a share of the errors."""
    return now.shape == before.shape and np.allclose(now, before, rtol=tolerance, atol=0)


def _in_parts(score: Scorer, networks: Population, workers: Workers, n_each: int = 1) -> Errors:
    """Share a population among workers, each of which gets up to `n_each` parts."""
    if workers.count == 1:
        return score(networks)
    n_parts = min(n_each * workers.count, len(networks))
    edges = [len(networks) * part // n_parts for part in range(n_parts + 1)]
    jobs = [partial(score, view_of(networks, *ends)) for ends in pairwise(edges)]
    return np.concatenate(matched(workers.run(jobs)))


def _aside(rng: np.random.Generator) -> np.random.Generator:
    """Return a generator for checks, which must not change the course of the run."""
    return np.random.default_rng(draw_seeds(2, copy.deepcopy(rng)))
