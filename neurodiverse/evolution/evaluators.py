"""Scoring a generation: once for each network, or in a race where scores are noisy."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from neurodiverse.evolution.selection import best_first, first_errors, pareto_front
from neurodiverse.evolution.state import Result
from neurodiverse.network import Errors, Indices, Population, take_from_both
from neurodiverse.problems import WORST, BlackBox, Sampler, Scorer, draw_seeds, matched

_ROUNDING = 3e-7  # of a float32 sum, whose order may depend on the batch
_ELDERS = 8  # one parent in so many runs again; the others retire
_SEEDED = 3  # one elder in so many passes the heat, which is chosen to be hard on them
_PROBED = 4  # networks of the first generation that are scored twice
# Easy problems are solved within a few cheap generations. Then the heat grows, by one at a time.
_GENERATIONS_PER_SEED, _LONGEST_HEAT = 4, 4


class Verdict(NamedTuple):
    """The errors of some children, and then of the first so many of their parents."""

    errors: Errors
    n_scored: int
    is_noisy: bool = False


class Referee(Protocol):
    """What the loop asks about scores."""

    def judge(
        self, children: Population, state: Result | None, rng: np.random.Generator
    ) -> Verdict:
        """Score the children of a run's present generation, or a first generation."""

    def has_reached(self, state: Result, target: float) -> bool:
        """Tell whether the best network's error is at or below a target."""


class Grader:
    """A referee that scores each network once.

    If only the best survive, a child that is worse than every parent needs no exact error. A grader
    that `drops_losers` tells the scorer that limit.
    """

    def __init__(self, score: Scorer, drops_losers: bool = False) -> None:
        self._score, self._drops_losers = score, drops_losers

    def judge(
        self, children: Population, state: Result | None, rng: np.random.Generator
    ) -> Verdict:
        """Score the children."""
        if state and self._drops_losers:
            errors = self._score(children, limit=state.errors.max())
        else:
            errors = self._score(children)
        return Verdict(_joined(errors, state), len(children))

    def has_reached(self, state: Result, target: float) -> bool:
        """Take the best network's error at its word."""
        return state.error <= target


class Racer:
    """A referee that scores each network once until noise shows, and then holds races.

    A race has new samples, which all its networks share. No score is carried over, so no luck is.
    """

    def __init__(
        self, problem: BlackBox, sample: Sampler, refine: Callable[[Population], object]
    ) -> None:
        self._noisy, self._is_batched = problem.noisy, problem.is_batched
        self._sample, self._refine = sample, refine
        self._n_scored = 0

    def judge(
        self, children: Population, state: Result | None, rng: np.random.Generator
    ) -> Verdict:
        """Score the children, and race them against their best parents if there is noise."""
        self._n_scored = 0
        self._refine(children)
        if not (self._noisy or (state and state.is_noisy)):
            errors = _joined(self._once(children, rng), state)
            if self._noisy is not None or self._is_steady(children, errors, state, rng):
                return Verdict(errors, self._n_scored)
        return Verdict(self._race(children, state, rng), self._n_scored, is_noisy=True)

    def has_reached(self, state: Result, target: float) -> bool:
        """Tell whether new samples leave no doubt that the best network reaches a target."""
        if state.error > target or self._noisy is False:
            return state.error <= target
        # Checking must not change the course of the run.
        rng = np.random.default_rng(draw_seeds(2, copy.deepcopy(state.rng)))
        least = 32 if state.is_noisy else 8
        return is_surely_within(self._sample, state.population[:1], target, least, rng)

    def _race(self, children: Population, state: Result | None, rng: np.random.Generator) -> Errors:
        rounds = FEWEST_CALLS if self._is_batched else FEWEST_SAMPLES
        if state is None or state.errors.ndim == 2:
            elders, heat = (state.population if state else children[:0]), draw_seeds(1, rng)
        else:
            elders = state.population[: math.ceil(len(children) / _ELDERS)]
            length = min(1 + state.generation // _GENERATIONS_PER_SEED, _LONGEST_HEAT)
            heat = (
                draw_seeds(length, rng)
                if self._is_batched
                else hard_seeds(self._counted, elders[:1], length, rng)
            )
        # Elders start first and so win ties, since they have passed earlier races too.
        runners, n_seeded = Population([elders, children]), math.ceil(len(elders) / _SEEDED)
        errors = race(self._counted, runners, heat, n_seeded, rounds, rng)
        return np.roll(errors, -len(elders), axis=0)

    def _is_steady(
        self, children: Population, errors: Errors, state: Result | None, rng: np.random.Generator
    ) -> bool:
        """Score the leaders again, and tell whether nothing changed."""
        leaders = best_first(errors)[: 1 if state else _PROBED]
        parents = state.population if state else children
        again = self._once(take_from_both(children, parents, leaders), rng)
        return np.allclose(again, errors[leaders], rtol=_ROUNDING, atol=0)

    def _once(self, networks: Population, rng: np.random.Generator) -> Errors:
        return self._counted(networks, draw_seeds(1, rng))[:, 0]

    def _counted(self, networks: Population, seeds: Sequence[int]) -> Errors:
        self._n_scored += len(networks) * len(seeds)
        return self._sample(networks, seeds)


def _joined(errors: Errors, state: Result | None) -> Errors:
    return np.concatenate(matched([errors, state.errors])) if state else errors


Rounds = tuple[tuple[int, int], ...]
"""For each round after the heat: one runner in how many goes on, and for how many more samples."""

FEWEST_SAMPLES: Rounds = ((4, 2), (16, 5), (64, 8))
FEWEST_CALLS: Rounds = ((8, 12),)

_WINNER_SAMPLES = 8
_SCOUTED = 12  # seeds for each hard one
_CONTENDER_SAMPLES, _FRONT_SAMPLES = 3, 12
_CERTAINTY = 3  # standard errors
_MOST_CHECKS = 256


def hard_seeds(
    sample: Sampler, champion: Population, most: int, rng: np.random.Generator
) -> list[int]:
    """Return from one to `most` new seeds on which a network does badly.

    A child that mends a rare weakness can show it only where its parent is weak.
    """
    seeds = draw_seeds(_SCOUTED * most, rng)
    errors = sample(champion, seeds)[0]
    n_hard = np.clip((errors > errors.min()).sum(), 1, most)
    return [seeds[position] for position in best_first(-errors)[:n_hard]]


def race(
    sample: Sampler,
    runners: Population,
    heat: list[int],
    n_seeded: int,
    rounds: Rounds,
    rng: np.random.Generator,
) -> Errors:
    """Rank networks by how far they get, and estimate their errors.

    Parameters
    ----------
    sample : callable
    runners : Population
        Earlier ones win ties.
    heat : list of int
        The seeds that all run on.
    n_seeded : int
        How many of the first runners pass the heat whatever they do.
    rounds : sequence of (int, int)
    rng : numpy.random.Generator
    """
    scores = sample(runners, heat)
    if scores.ndim == 3:
        return _race_for_the_front(sample, runners, rng)
    if (scores == scores[0]).all():  # the heat told no networks apart
        scores = sample(runners, draw_seeds(len(heat), rng))
    lags = _lags(scores)
    lags[:n_seeded] = 0
    order = best_first(lags)
    scores = scores[order]
    for number, (share, n_samples) in enumerate(rounds, 1):
        running = order[: math.ceil(len(runners) / share)]
        n_held_out = _WINNER_SAMPLES * (number == len(rounds))
        more = sample(runners.take(running), draw_seeds(n_samples + n_held_out, rng))
        scores = np.hstack([scores[: len(running)], more[:, :n_samples]])
        lags[running] = _lags(scores)
        places = best_first(lags[running])
        running[:], scores, held_out = running[places], scores[places], more[places, n_samples:]
    # The samples that made a winner flatter it, so its error comes from others alone.
    is_fair = held_out.min(axis=0) < WORST
    return _in_order(held_out[0, is_fair].mean() if is_fair.any() else WORST, lags, order)


def _lags(scores: Errors) -> Errors:
    """Return how far each network's mean is behind the leader's, given a column for each seed."""
    behind = scores - scores.min(axis=0)  # so that a seed which is awful for all drowns nothing
    lags: Errors = behind.mean(axis=1)
    if behind.shape[1] > 1:  # the erratic ones have had the most luck
        own_luck = behind - np.median(behind, axis=0)
        lags += own_luck.std(axis=1, ddof=1) / math.sqrt(behind.shape[1])
    return lags - float(lags.min())


def _in_order(winning: float, lags: Errors, order: Indices) -> Errors:
    """Return errors that start from the winner's, and rise strictly from each place to the next."""
    rising = winning + np.maximum.accumulate(lags[order])
    rising += 2 * np.arange(len(order)) * np.spacing(np.maximum(abs(winning), np.abs(rising)))
    return np.minimum(rising, WORST)[np.argsort(order)]


def _race_for_the_front(sample: Sampler, runners: Population, rng: np.random.Generator) -> Errors:
    """Score all a few times, and then anew, and at length, whichever seem to be on the front."""
    errors: Errors = sample(runners, draw_seeds(_CONTENDER_SAMPLES, rng)).mean(axis=1)
    seeds, confirmed = draw_seeds(_FRONT_SAMPLES, rng), np.zeros(0, np.intp)
    while len(doubtful := np.setdiff1d(pareto_front(errors), confirmed)):
        errors[doubtful] = sample(runners.take(doubtful), seeds).mean(axis=1)
        confirmed = np.append(confirmed, doubtful)
    return errors


def is_surely_within(
    sample: Sampler, champion: Population, target: float, least: int, rng: np.random.Generator
) -> bool:
    """Sample a network, at least `least` times, until it is clear whether it reaches a target."""
    leads = np.zeros(0)
    while len(leads) < _MOST_CHECKS:
        errors = first_errors(sample(champion, draw_seeds(len(leads) or least, rng))[0])
        leads = np.append(leads, target - errors)
        if leads.mean() < 0:
            return False
        if leads.mean() >= _CERTAINTY * leads.std() / math.sqrt(len(leads)):
            return True
    return False
