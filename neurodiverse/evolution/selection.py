"""Selection: choosing networks by their errors."""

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
