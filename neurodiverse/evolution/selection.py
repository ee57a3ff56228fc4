"""Choosing networks by their errors: as parents, and as survivors."""

import moocore
import numpy as np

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
    distinct, positions = np.unique(errors, axis=0, return_index=True)
    fronts = moocore.pareto_rank(distinct)
    ranks = np.full(len(errors), float(len(errors)))  # repeats come last, or they would crowd all
    ranks[positions[np.lexsort((-_crowding(distinct, fronts), fronts))]] = np.arange(len(distinct))
    return ranks


def pareto_front(errors: Errors) -> Indices:
    """Return the rising positions of the rows that no other beats, without repeats."""
    if errors.ndim == 1:
        return np.array([errors.argmin()])
    distinct, positions = np.unique(errors, axis=0, return_index=True)
    front: Indices = positions[moocore.is_nondominated(distinct)]
    return np.sort(front)


def _crowding(errors: Errors, fronts: Indices) -> Errors:
    """Return each row's crowding distance within its front (Deb et al., 2002)."""
    distances, order = np.zeros(len(errors)), np.arange(len(errors))
    _, starts, sizes = np.unique(np.sort(fronts), return_index=True, return_counts=True)
    ends = starts + sizes - 1
    for objective in errors.T:
        order = order[np.lexsort((objective[order], fronts[order]))]
        values = objective[order]
        widths = np.repeat(errors.shape[1] * (values[ends] - values[starts]), sizes)
        gaps = (np.roll(values, -1) - np.roll(values, 1)) / np.where(widths > 0, widths, np.inf)
        gaps[starts] = gaps[ends] = np.inf
        distances[order] += gaps
    return distances


def has_gained(first: float, before: float, now: float, share: float) -> bool:
    """Tell whether an error has fallen by a share: of itself, or of its whole fall since `first`.

    The second is for errors with an offset.
    """
    return bool(before - now > share * min(abs(now), abs(first - now)))
