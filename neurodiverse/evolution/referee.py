"""Scoring a generation: once for each network, or in a race where scores are noisy."""

import copy
import math

# After one sample for all: one in how many go on to each round, and their further samples.
import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from neurodiverse.evolution.pareto import best_first, first_errors
from neurodiverse.evolution.state import Result
from neurodiverse.network import Errors, Genes, Population
from neurodiverse.problems import WORST, Sampler, Scorer, draw_seeds

_ROUNDS = eval(os.environ.get("R", "((4, 2), (16, 5), (48, 8))"))
_WINNER_SAMPLES = int(os.environ.get("W", 8))
_ELDERS = int(os.environ.get("E", 8))  # one parent in so many runs again; the others retire
_FRONT_SAMPLES = 4
_PROBED = 4
_CERTAINTY = 3  # standard errors
_MOST_CHECKS = 256


class Verdict(NamedTuple):
    """The errors of some children, and then of the first so many of their parents."""

    errors: Errors
    n_scored: int
    is_noisy: bool = False


class Referee:
    """Scores each network once."""

    def __init__(self, score: Scorer) -> None:
        self._score = score

    def judge(
        self, children: Population, state: Result | None, rng: np.random.Generator
    ) -> Verdict:
        """Score the children of a run's present generation, or a first generation."""
        errors = self._score(children)
        return Verdict(_joined(errors, state), len(children))

    def has_reached(self, state: Result, target: float) -> bool:
        """Tell whether the best network's error is at or below a target."""
        return state.error <= target


class Racer(Referee):
    """Spends further samples on the networks that lead, so that luck does not last.

    Each generation races on new samples, which all its networks share. No score is carried over.
    """

    def __init__(
        self, sample: Sampler, noisy: bool | None, refine: Callable[[Population], object]
    ) -> None:
        self._sample, self._noisy, self._refine = sample, noisy, refine
        self._n_scored = 0

    def judge(
        self, children: Population, state: Result | None, rng: np.random.Generator
    ) -> Verdict:
        """Score the children, and race them against their best parents if there is noise."""
        self._n_scored = 0
        self._refine(children)
        if not (self._noisy or (state and state.is_noisy)):
            errors = _joined(self._draw(children, 1, rng)[:, 0], state)
            if self._noisy is not None or self._is_steady(children, errors, state, rng):
                return Verdict(errors, self._n_scored)
        if state is None:
            return Verdict(self._race(children, rng), self._n_scored, True)
        n_elders = len(state.errors) if state.errors.ndim == 2 else -(-len(children) // _ELDERS)
        # Elders start first and so win ties, since they have passed earlier races too.
        errors = self._race(_together(state.population[:n_elders], children), rng)
        return Verdict(np.roll(errors, -n_elders, axis=0), self._n_scored, True)

    def has_reached(self, state: Result, target: float) -> bool:
        """Tell whether new samples leave no doubt that the best network reaches a target."""
        if state.error > target or self._noisy is False:
            return state.error <= target
        # Checking must not change the course of the run.
        rng = np.random.default_rng([*draw_seeds(2, copy.deepcopy(state.rng)), 1])
        errors, n = np.zeros(0), 32 if state.is_noisy else 8
        while len(errors) < _MOST_CHECKS:
            errors = np.append(errors, first_errors(self._draw(state.population[:1], n, rng)[0]))
            lead = target - errors
            if lead.mean() < 0:
                return False
            if lead.mean() >= _CERTAINTY * lead.std() / math.sqrt(len(lead)):
                return True
            n = len(errors)
        return False

    def _draw(self, networks: Population, n_samples: int, rng: np.random.Generator) -> Errors:
        self._n_scored += len(networks) * n_samples
        return self._sample(networks, draw_seeds(n_samples, rng))

    def _is_steady(
        self, children: Population, errors: Errors, state: Result | None, rng: np.random.Generator
    ) -> bool:
        """Score the leaders again, and tell whether nothing changed."""
        leaders = best_first(errors)[: 1 if state else _PROBED]
        everyone = _together(children, state.population) if state else children
        again = self._draw(everyone.take(leaders), 1, rng)[:, 0]
        return np.allclose(again, errors[leaders], rtol=1e-5, atol=0)

    def _race(self, networks: Population, rng: np.random.Generator) -> Errors:
        """Estimate every network's error, and the better ones' more closely."""
        scores = self._draw(networks, 1, rng)
        if scores.ndim == 3:  # with several objectives there are no stragglers to spare
            more = self._draw(networks, _FRONT_SAMPLES - 1, rng)
            return np.asarray(np.hstack([scores, more]).mean(axis=1))
        errors, running = scores[:, 0].copy(), np.arange(len(networks))
        for share, n_samples in _ROUNDS:
            ahead = best_first(errors[running])[: -(-len(networks) // share)]
            running = running[ahead]
            scores = np.hstack([scores[ahead], self._draw(networks.take(running), n_samples, rng)])
            _revise(errors, running, scores.mean(axis=1))
        # The samples that made a winner flatter it, so its error comes from others alone.
        winner = running[[errors[running].argmin()]]
        _revise(
            errors, winner, self._draw(networks.take(winner), _WINNER_SAMPLES, rng).mean(axis=1)
        )
        return errors


def _revise(errors: Errors, running: np.ndarray, means: Errors) -> None:
    """Give some networks better estimates, and move the others' as far, but not into the lead."""
    errors += np.median(means - errors[running])
    np.clip(errors, np.nextafter(means.min(), np.inf), WORST, out=errors)
    errors[running] = means


def _joined(errors: Errors, state: Result | None) -> Errors:
    if state and errors.shape[1:] != state.errors.shape[1:]:
        raise ValueError("The number of objectives must not change during a run.")
    return np.concatenate([errors, state.errors]) if state else errors


def _together(first: Population, second: Population) -> Population:
    pairs = zip(first.genes, second.genes, strict=True)
    return first.like(Genes._make(map(np.concatenate, pairs)))
