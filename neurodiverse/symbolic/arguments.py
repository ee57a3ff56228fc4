"""What a power law leaves unexplained, and the one argument that it depends on.

Many laws are a power law times some curve of a simple argument, such as ``v/c`` or ``x - y``. Their
logarithm is linear but for that curve, so least squares finds the argument before any function is
chosen, as in projection pursuit.
"""

from typing import NamedTuple, Self

import numpy as np

from neurodiverse.network.scaling import Doubles
from neurodiverse.symbolic.wiring import PRODUCT, SUM

N_KNOTS = 12

_NEAR_ZERO = 0.3  # of the median target; the logarithms of smaller ones are weighed down
_WEAK = 0.15  # a column with this share of the strongest one's part in a direction is left out
_STEPS, _SETTLED = 3, 0.003  # the second is a share of the power law's error
_DEPENDENT = 1e-9


class Argument(NamedTuple):
    """A sum or a power product of the inputs, with whole weights."""

    activation: int
    weights: tuple[float, ...]

    @classmethod
    def reduced(cls, activation: int, weights: Doubles) -> Self:
        """Return the one that stands for all multiples of some weights. One column is a sum."""
        whole = np.rint(weights).astype(int)
        used = whole[whole != 0]
        whole = whole // np.gcd.reduce(whole) * np.sign(used[0])
        return cls(activation if len(used) > 1 else SUM, tuple(map(float, whole)))

    def values(self, inputs: Doubles) -> Doubles:
        """Return its value in each row."""
        is_sum = self.activation == SUM
        return np.asarray(inputs @ self.weights if is_sum else np.prod(inputs**self.weights, 1))


class LogFit(NamedTuple):
    """A power law's exponents, the coefficients of further terms, and the sum of squares."""

    exponents: Doubles
    coefficients: Doubles
    error: float


class LogTable:
    """Fits the logarithm of the targets' size by those of the inputs and by further terms.

    Parameters
    ----------
    inputs : float64 array of shape (n_rows, n_inputs)
    targets, weights : float64 array of shape (n_rows,)
    """

    def __init__(self, inputs: Doubles, targets: Doubles, weights: Doubles) -> None:
        self.inputs, self.targets, sizes = inputs, targets, np.abs(targets)
        self._scales = np.sqrt(weights) / (sizes + _NEAR_ZERO * np.median(sizes[sizes > 0]))
        self._roots = self._scales * sizes
        self._goals = self._roots * np.log(np.where(sizes > 0, sizes, 1))
        self._logs = np.log(np.abs(np.where(inputs.all(axis=0), inputs, 1)))

    def fit(self, *terms: Doubles) -> LogFit:
        """Fit a power law and some terms. The error is infinite if one of those is undefined."""
        n = self.inputs.shape[1]
        design = np.column_stack([self._logs, np.ones(len(self.inputs)), *terms])
        design *= self._roots[:, None]
        if not np.isfinite(design).all():
            return LogFit(np.zeros(n), np.zeros(design.shape[1] - n - 1), np.inf)
        solution = np.linalg.lstsq(design, self._goals, _DEPENDENT)[0]
        error = np.sum((design @ solution - self._goals) ** 2)
        return LogFit(solution[:n], solution[n + 1 :], float(error))

    def gain(self, values: Doubles) -> float:
        """Return the factor that brings some values closest to the targets."""
        weighted = values * self._scales**2
        return float(weighted @ self.targets / (weighted @ values))

    def arguments(self) -> dict[Argument, float]:
        """Return some arguments, best first, with the share of the power law's error they leave."""
        total, errors = self.fit().error or 1.0, dict[Argument, float]()
        fresh = [*self._directions(PRODUCT), *self._directions(SUM)]
        for _ in range(1 + _STEPS):
            new = [one for one in dict.fromkeys(fresh) if one not in errors]
            errors |= {one: self.fit(self._spline(one)).error / total for one in new}
            best = min(errors, key=errors.__getitem__)
            if best not in new or errors[best] < _SETTLED:
                break
            fresh = _neighbours(best)
        return dict(sorted(errors.items(), key=lambda item: item[1]))

    def _directions(self, activation: int) -> list[Argument]:
        """Round the direction in which a fitted quadratic bends most."""
        columns = self.inputs if activation == SUM else self._logs
        n, spreads = columns.shape[1], columns.std(axis=0)
        spreads = np.where(spreads > _DEPENDENT * np.abs(columns).max(axis=0), spreads, np.inf)
        columns, (i, j) = (columns - columns.mean(axis=0)) / spreads, np.triu_indices(n)
        lines = columns[:, : n * (activation == SUM)]  # a fit has the logarithms anyway
        hessian = np.zeros((n, n))
        hessian[i, j] = self.fit(columns[:, i] * columns[:, j], lines).coefficients[: len(i)]
        bends, directions = np.linalg.eigh(hessian + hessian.T)
        parts = directions[:, np.abs(bends).argmax()]
        weights = parts / spreads * (np.abs(parts) > _WEAK * np.abs(parts).max())
        weights = weights / np.abs(weights).max() if weights.any() else np.eye(n)[0]
        return [Argument.reduced(activation, most * weights) for most in (1, 2)]

    def _spline(self, argument: Argument) -> Doubles:
        """Return the terms of a quadratic spline in an argument."""
        values = argument.values(self.inputs)
        if argument.activation == PRODUCT and values.min() > 0:
            values = np.log(values)
        values = (values - values.mean()) / values.std()
        knots = np.quantile(values, np.linspace(0, 1, N_KNOTS)[:-1])
        return np.column_stack([values, np.maximum(values[:, None] - knots, 0) ** 2])


def _neighbours(argument: Argument) -> list[Argument]:
    """Return the arguments in which one weight is larger or smaller by 1."""
    weights, steps = np.array(argument.weights), np.eye(len(argument.weights))
    activations = [SUM, PRODUCT] if np.count_nonzero(weights) == 1 else [argument.activation]
    moved = [one for one in weights + np.r_[steps, -steps] if one.any()]
    return [Argument.reduced(activation, one) for activation in activations for one in moved]
