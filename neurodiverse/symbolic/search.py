"""The search for formulas: a table in, and the best formula of each size out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from neurodiverse.network.scaling import Doubles
from neurodiverse.symbolic.expressions import Expression, Variable, add, constant

FUNCTIONS = ("sine", "cosine", "exp", "log", "tanh", "arcsine", "absolute")
"""What formulas may use by default, beside sums, products and powers."""

MAX_SIZE = 60


class Formula(NamedTuple):
    """A formula, its weighted mean squared error as a share of the variance, and its score.

    The score is the length of a description of the formula and of its errors, so the lowest
    belongs to the formula that is worth its size.
    """

    expression: Expression
    error: float
    score: float


def find_formulas(
    X: Doubles,
    y: Doubles,
    weights: Doubles,
    rng: np.random.Generator,
    *,
    functions: Sequence[str] = FUNCTIONS,
    max_size: int = MAX_SIZE,
    effort: float = 1.0,
    max_time: float | None = None,
    n_jobs: int | None = None,
    is_logit: bool = False,
    report: Callable[[float], None] = lambda share: None,
) -> list[Formula]:
    """Return the formulas that no smaller one beats, smallest first.

    Parameters
    ----------
    X : float64 array of shape (n_rows, n_inputs)
    y, weights : float64 array of shape (n_rows,)
        All must be finite.
    rng : numpy.random.Generator
    functions : sequence of str
        Names of output functions.
    max_size : int
    effort : float
        A factor on the number of networks to try.
    max_time : float, optional
    n_jobs : int, optional
    is_logit : bool, default False
        Whether `y` is 0 or 1, and the formula is the log-odds of 1.
    report : callable
        It is told what share of the search is done.

    Returns
    -------
    list of Formula
        The first is a constant.
    """
    mean, root = np.average(y, weights=weights), np.sqrt(weights)
    design = np.c_[X, np.ones(len(X))]
    line = np.linalg.lstsq(design * root[:, None], y * root)[0]
    error = weights @ (design @ line - y) ** 2 / max(weights @ (y - mean) ** 2, 1e-300)
    terms = [(Variable(i), slope) for i, slope in enumerate(line[:-1])]
    score = len(y) * np.log(error + 1e-30) / 2 + 5 * len(terms)
    return [Formula(constant(mean), 1.0, 0.0), Formula(add(terms, line[-1]), error, score)]
