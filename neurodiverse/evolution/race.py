"""Ranking networks whose scores are noisy, by spending further samples on those that lead."""

import math

import numpy as np

from neurodiverse.evolution.pareto import best_first, first_errors
from neurodiverse.network import Errors, Indices, Population
from neurodiverse.problems import WORST, Sampler, draw_seeds

Rounds = tuple[tuple[int, int], ...]
"""For each round after the heat: one runner in how many goes on, and for how many more samples."""

FEWEST_SAMPLES: Rounds = ((4, 2), (16, 5), (64, 8))
FEWEST_CALLS: Rounds = ((8, 12),)

_WINNER_SAMPLES = 8
_SCOUTED = 12
_FRONT_SAMPLES = 4
_CERTAINTY = 3  # standard errors
_MOST_CHECKS = 256


def hard_seeds(
    sample: Sampler, champion: Population, most: int, rng: np.random.Generator
) -> list[int]:
    """Return from one to `most` new seeds on which a network does badly.

    A child that mends a rare failure can show it only where its parent fails.
    """
    seeds = draw_seeds(_SCOUTED, rng)
    errors = first_errors(sample(champion, seeds)[0])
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
    """Estimate every network's error, and the better ones' more closely.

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
    if scores.ndim == 3:  # with several objectives, there are no stragglers to spare
        more = sample(runners, draw_seeds(_FRONT_SAMPLES - 1, rng))
        return np.asarray(np.hstack([scores, more]).mean(axis=1))
    errors: Errors = scores.mean(axis=1)
    errors[:n_seeded] = errors.min()
    running = np.arange(len(runners))
    for number, (share, n_samples) in enumerate(rounds, 1):
        ahead = best_first(errors[running])[: math.ceil(len(runners) / share)]
        running = running[ahead]
        n_held_out = _WINNER_SAMPLES * (number == len(rounds))
        more = sample(runners.take(running), draw_seeds(n_samples + n_held_out, rng))
        scores = np.hstack([scores[ahead], more[:, :n_samples]])
        _revise(errors, running, _cautious_means(scores))
    # The samples that made a winner flatter it, so its error comes from others alone.
    winner = [errors[running].argmin()]
    _revise(errors, running[winner], more[winner, n_samples:].mean(axis=1))
    return errors


def _cautious_means(scores: Errors) -> Errors:
    """Add each network's standard error, since the erratic ones have had the most luck."""
    own_luck = scores - np.median(scores, axis=0)
    margins = own_luck.std(axis=1, ddof=1) / math.sqrt(scores.shape[1])
    return np.asarray(np.minimum(scores.mean(axis=1) + margins, WORST))


def _revise(errors: Errors, running: Indices, means: Errors) -> None:
    """Give some networks better estimates, and move the others' as far, but not into the lead."""
    errors += np.median(means - errors[running])
    np.clip(errors, np.nextafter(means.min(), np.inf), WORST, out=errors)
    errors[running] = means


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
