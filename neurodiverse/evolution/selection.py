"""Choosing networks by their errors: as parents, and as survivors."""

import numpy as np
from deap.base import Fitness
from deap.tools import sortLogNondominated
from deap.tools.emo import assignCrowdingDist

from neurodiverse.checks import check_integer
from neurodiverse.network import Errors, Indices


def select_tournament(
    errors: Errors, k: int, rng: np.random.Generator, *, size: int = 6
) -> Indices:
    """Hold `k` tournaments among networks drawn with replacement.

    Parameters
    ----------
    errors : float array of shape (n_networks,)
    k : int
    rng : numpy.random.Generator
    size : int, default 6
        The number of networks in each tournament.

    Returns
    -------
    int array of shape (k,)
        The winners' positions.
    """
    check_integer("size", size, 1)
    # The best of `size` uniform ranks follows this law, so one draw stands for a tournament.
    ranks = len(errors) * (1 - (1 - rng.random(k)) ** (1 / size))
    return np.argsort(errors, kind="stable")[ranks.astype(np.intp)]


def select_best(errors: Errors, k: int, rng: np.random.Generator) -> Indices:
    """Take the `k` networks with the lowest errors.

    Parameters
    ----------
    errors : float array of shape (n_networks,)
    k : int
    rng : numpy.random.Generator
        Unused; every selection takes one.

    Returns
    -------
    int array of shape (k,)
        Their positions, best first.
    """
    return np.argsort(errors, kind="stable")[:k]


class _Costs(Fitness):
    def __init__(self, errors: list[float]) -> None:
        self.weights = (-1.0,) * len(errors)
        super().__init__(errors)


class _Entry:
    """As much of an individual as DEAP's sorting reads."""

    def __init__(self, position: int, errors: list[float]) -> None:
        self.position, self.fitness = position, _Costs(errors)


def first_errors(errors: Errors) -> Errors:
    """Given one error or a row of them for each network, return the first of each."""
    return errors if errors.ndim == 1 else errors[:, 0]


def best_first(errors: Errors) -> Indices:
    """Order networks by their first error; any later ones break ties."""
    return np.argsort(errors, kind="stable") if errors.ndim == 1 else np.lexsort(errors.T[::-1])


def standings(errors: Errors) -> Errors:
    """Return one number for each network to be selected by: its error, or its NSGA-II rank."""
    if errors.ndim == 1:
        return errors
    ranks = np.full(len(errors), float(len(errors)))  # repeats come last, or they would crowd all
    ranked: list[_Entry] = []
    for front in _fronts(errors):
        assignCrowdingDist(front)
        ranked += sorted(front, key=lambda entry: -entry.fitness.crowding_dist)
    ranks[[entry.position for entry in ranked]] = np.arange(len(ranked))
    return ranks


def pareto_front(errors: Errors) -> Indices:
    """Return the rising positions of the rows that no other beats, without repeats."""
    if errors.ndim == 1:
        return np.array([errors.argmin()])
    return np.sort([entry.position for entry in _fronts(errors)[0]])


def _fronts(errors: Errors) -> list[list[_Entry]]:
    distinct, positions = np.unique(errors, axis=0, return_index=True)
    entries = list(map(_Entry, positions.tolist(), distinct.tolist()))
    fronts: list[list[_Entry]] = sortLogNondominated(entries, len(entries))
    return fronts
