"""The rows that formulas are fitted to, and how likely a formula makes them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit
from scipy.stats import rankdata

from neurodiverse.network import Indices
from neurodiverse.network.marquardt import residuals
from neurodiverse.network.scaling import Doubles
from neurodiverse.symbolic.expressions import Expression, evaluate

MAX_ROWS = 10_000

_ROUNDOFF = 1e-13  # of a target in float64, after a formula's worth of operations
_FEWEST_ROWS, _MOST_OUTLIERS = 10, 0.05  # the second is a share of the rows
_OUTLIER_LENGTH, _ROBUST_LENGTH = 1.5, 3.0  # of each outlier, and of there being any
_GROSS = 10.0  # standard deviations
_NEIGHBOUR_ROWS, _PATTERN = 2000, 4.0  # the second is in standard errors
_MOST_PROPORTIONAL = 0.25  # larger relative errors are a misfit, not the noise of a measurement


@dataclass(frozen=True)
class Sample:
    """Distinct rows in a random order.

    Attributes
    ----------
    columns : float64 array of shape (n_inputs, n_rows)
    targets : float64 array of shape (n_rows,)
    weights : float64 array of shape (n_rows,)
        They sum to the number of independent observations.
    spreads : float64 array of shape (n_rows,)
        Proportional to each row's noise, with a geometric mean of 1.
    is_logit : bool
    """

    columns: Doubles
    targets: Doubles
    weights: Doubles
    spreads: Doubles
    is_logit: bool

    @classmethod
    def draw(
        cls, X: Doubles, y: Doubles, weights: Doubles, is_logit: bool, rng: np.random.Generator
    ) -> Self:
        """Take at most `MAX_ROWS` rows. Their order does not matter, and repeats become weights."""
        if len(y) > MAX_ROWS:
            drawn = rng.choice(len(y), MAX_ROWS, p=weights / weights.sum())
            X, y, weights = X[drawn], y[drawn], np.ones(MAX_ROWS)
        rows, positions = np.unique(np.c_[X, y], axis=0, return_inverse=True)
        weights = np.asarray(np.bincount(positions.ravel(), weights), np.float64)
        # Repeats are copies, unless values are so few that they must repeat. Uneven weights count
        # for less than even ones (Kish, 1965).
        has_ties = np.all(rows[1:, :-1] == rows[:-1, :-1], axis=1).sum() > len(rows) / 4
        is_discrete = has_ties and len(np.unique(rows[:, -1])) <= len(rows) / 2
        n = max(1 / np.sum((weights / weights.sum()) ** 2), weights.sum() * is_discrete)
        order = rng.permutation(len(rows))
        table, weights = rows[order].T.copy(), weights[order] * (n / weights.sum())
        return cls(table[:-1], table[-1], weights, np.ones(len(rows)), is_logit)

    @cached_property
    def n(self) -> float:
        """The number of independent observations."""
        return float(self.weights.sum())

    @cached_property
    def roots(self) -> Doubles:
        """What each row's residual is multiplied by."""
        return np.sqrt(self.weights) / self.spreads

    @cached_property
    def best_constant(self) -> float:
        """The constant that fits best."""
        mean = np.average(self.targets, weights=self.roots**2)
        return float(np.log(mean / (1 - mean)) if self.is_logit else mean)

    @cached_property
    def total(self) -> float:
        """The sum of squares that a constant leaves."""
        return self.sum_of_squares(self.best_constant)

    @cached_property
    def floor(self) -> float:
        """The sum of squares that rounding alone may leave."""
        return float(np.sum((_ROUNDOFF * self.roots * self.targets) ** 2))

    def values(self, expression: Expression) -> Doubles:
        """Return what an expression gives for each row."""
        return np.asarray(evaluate(expression, self.columns) + np.zeros(len(self.targets)))

    def residuals(self, values: Doubles | float) -> tuple[Doubles, Doubles]:
        """Return the weighted residuals of some predictions, and their derivatives by those."""
        residual, slope = residuals(values, self.targets, self.is_logit)
        return self.roots * residual, self.roots * slope

    def sum_of_squares(self, values: Doubles | float) -> float:
        """Return that of the residuals, which is infinite if one is undefined."""
        total = float(np.sum(self.residuals(values)[0] ** 2))
        return total if total < np.inf else np.inf

    def misfit(self, squares: Doubles | float) -> Doubles:
        """Return the negative log-likelihood of a sum of squares, up to a constant."""
        if self.is_logit:
            return np.asarray(squares / 2)
        return np.asarray(self.n / 2 * np.log(np.maximum(squares, self.floor)))

    def robust_misfit(self, residuals: Doubles) -> float:
        """Return the misfit, or less if it is shorter to describe a few outliers one by one.

        Otherwise a spike through one outlier would seem worth a large formula.
        """
        normal, n_rows = float(self.misfit(residuals @ residuals)), len(residuals)
        if self.is_logit or n_rows < _FEWEST_ROWS:
            return normal
        squares = np.sort(np.maximum(self._centred(residuals) ** 2, self.floor / n_rows))
        k = np.arange(1, math.ceil(_MOST_OUTLIERS * n_rows) + 1)
        variances = np.cumsum(squares)[-1 - k] / (n_rows - k)
        # An outlier's size is uniform on a log scale, and saying which row it is costs too.
        outliers = np.log(squares[-k]) / 2 + _OUTLIER_LENGTH + np.log((n_rows + 1 - k) / k)
        lengths = (n_rows - k) / 2 * np.log(variances) + np.cumsum(outliers)
        misfit = (lengths.min() / n_rows + np.log(n_rows) / 2) * self.n
        return min(normal, float(misfit) + _ROBUST_LENGTH)

    def without_outliers(self, values: Doubles) -> Self | None:
        """Return the other rows, if a few gross errors make up most of some predictions' error."""
        squares = self._centred(self.residuals(values)[0]) ** 2
        most = math.ceil(_MOST_OUTLIERS * len(squares))
        is_gross = squares > _GROSS**2 * np.sort(squares)[:-most].mean() + self.floor
        is_few = is_gross.sum() < most + (most == 1) and len(squares) >= _FEWEST_ROWS
        if is_few and squares[is_gross].sum() > squares.sum() / 2 and not self.is_logit:
            return self.take(np.flatnonzero(~is_gross))
        return None

    def noise(self, squares: float, n_parameters: int) -> float:
        """Estimate the standard deviation of the residuals."""
        variance = max(squares, self.floor) / max(self.n - n_parameters, 1)
        return 1.0 if self.is_logit else float(np.sqrt(variance))

    def has_pattern(self, values: Doubles, columns: Sequence[int]) -> bool:
        """Tell whether the residuals of some predictions are alike among the nearest rows."""
        points = self.columns[columns, :_NEIGHBOUR_ROWS].T
        residuals = ((expit(values) if self.is_logit else values) - self.targets)[: len(points)]
        points, rows = points / (points.std(axis=0) + 1e-300), np.arange(len(points))
        first, second = KDTree(points).query(points, k=2)[1].T
        ranks = rankdata(residuals) - (len(rows) + 1) / 2
        agreement = ranks @ ranks[np.where(first == rows, second, first)]
        return bool(agreement > _PATTERN * (ranks @ ranks) / np.sqrt(len(rows)))

    def take(self, rows: Indices) -> Self:
        """Return some of the rows."""
        parts = self.columns[:, rows], self.targets[rows], self.weights[rows], self.spreads[rows]
        return type(self)(*parts, self.is_logit)

    def with_spreads(self, spreads: Doubles) -> Self:
        """Return the same rows under the belief that their noise is proportional to `spreads`."""
        typical = np.exp(np.average(np.log(spreads), weights=self.weights))
        return replace(self, spreads=spreads / typical)

    def tempered(self) -> Self:
        """Weigh large targets down, so that the shape among the small ones shows."""
        sizes = np.abs(self.targets)
        return self if self.is_logit else self.with_spreads(sizes + np.median(sizes[sizes > 0]))

    def proportional(self, values: Doubles) -> Self | None:
        """Return the rows with noise in proportion to some predictions, if that may be so."""
        errors = self.targets / values - 1
        is_small = np.average(errors**2, weights=self.weights) < _MOST_PROPORTIONAL**2
        return self.with_spreads(np.abs(values)) if is_small and not self.is_logit else None

    def _centred(self, residuals: Doubles) -> Doubles:
        """Remove the shift that outliers give to a fit by least squares."""
        return residuals - np.median(residuals / self.roots) * self.roots
