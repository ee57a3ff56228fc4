"""Ranking networks whose scores are noisy, by spending further samples on those that lead."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from neurodiverse.evolution.selection import best_first, first_errors, pareto_front
from neurodiverse.network import Errors, Indices, Population
from neurodiverse.problems import WORST, draw_seeds

Sampler = Callable[[Population, Sequence[int]], Errors]
Rounds = tuple[tuple[int, int], ...]
"""For each round after the first: one network in how many goes on, for how many more samples."""

FEWEST_SAMPLES: Rounds = ((4, 2), (16, 5), (64, 8))
FEWEST_CALLS: Rounds = ((8, 12),)

_WINNER_SAMPLES = 8
_SEEDS_TRIED = 12  # for each hard one
_CANDIDATE_SAMPLES, _FRONT_SAMPLES = 3, 12
_CERTAINTY = 3  # standard errors
_MOST_CHECKS = 256


def hard_seeds(sample: Sampler, best: Population, most: int, rng: np.random.Generator) -> list[int]:
    """Return from one to `most` new seeds on which a network does badly.

    A child that mends a rare weakness can show it only where its parent is weak.
    """
    seeds = draw_seeds(_SEEDS_TRIED * most, rng)
    errors = sample(best, seeds)[0]
    n_hard = np.clip((errors > errors.min()).sum(), 1, most)
    return [seeds[position] for position in best_first(-errors)[:n_hard]]


def race(
    sample: Sampler,
    networks: Population,
    first_seeds: list[int],
    n_exempt: int,
    rounds: Rounds,
    rng: np.random.Generator,
) -> Errors:
    """Rank networks by how far they get, and estimate their errors.

    Parameters
    ----------
    sample : callable
    networks : Population
        Earlier ones win ties.
    first_seeds : list of int
        Those of the first round, which all run.
    n_exempt : int
        How many of the first networks pass that round whatever they do.
    rounds : sequence of (int, int)
    rng : numpy.random.Generator
    """
    scores = sample(networks, first_seeds)
    if scores.ndim == 3:
        return _race_for_the_front(sample, networks, rng)
    if (scores == scores[0]).all():  # the first round told no networks apart
        scores = sample(networks, draw_seeds(len(first_seeds), rng))
    lags = _lags(scores)
    lags[:n_exempt] = 0
    order = best_first(lags)
    scores = scores[order]
    for number, (share, n_samples) in enumerate(rounds, 1):
        running = order[: math.ceil(len(networks) / share)]
        n_held_out = _WINNER_SAMPLES * (number == len(rounds))
        more = sample(networks.take(running), draw_seeds(n_samples + n_held_out, rng))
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


def _race_for_the_front(sample: Sampler, networks: Population, rng: np.random.Generator) -> Errors:
    """Score all a few times, and then anew, and at length, whichever seem to be on the front."""
    errors: Errors = sample(networks, draw_seeds(_CANDIDATE_SAMPLES, rng)).mean(axis=1)
    seeds, confirmed = draw_seeds(_FRONT_SAMPLES, rng), np.zeros(0, np.intp)
    while len(doubtful := np.setdiff1d(pareto_front(errors), confirmed)):
        errors[doubtful] = sample(networks.take(doubtful), seeds).mean(axis=1)
        confirmed = np.append(confirmed, doubtful)
    return errors


def is_surely_within(
    sample: Sampler, best: Population, target: float, least: int, rng: np.random.Generator
) -> bool:
    """Sample a network, at least `least` times, until it is clear whether it reaches a target."""
    leads = np.zeros(0)
    while len(leads) < _MOST_CHECKS:
        errors = first_errors(sample(best, draw_seeds(len(leads) or least, rng))[0])
        leads = np.append(leads, target - errors)
        if leads.mean() < 0:
            return False
        if leads.mean() >= _CERTAINTY * leads.std() / math.sqrt(len(leads)):
            return True
    return False
