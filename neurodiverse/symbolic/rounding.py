"""Finishing a formula: its constants are fitted, and made simple as far as the data allow.

Formulas are compared by description length, in nats: that of the residuals, of the structure, and
of each number. A simple number such as 1/2 has a short description. That of a fitted one grows
with the precision that it needs, by Laplace's approximation (MacKay, 1992).
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr, solve_triangular

from neurodiverse.network.scaling import Doubles
from neurodiverse.symbolic.constants import Parameters
from neurodiverse.symbolic.expressions import Expression, numbers, variables
from neurodiverse.symbolic.prior import (
    FITTED_LENGTH,
    MOST_DIGITS,
    formula_length,
    number_length,
    simple_numbers,
)
from neurodiverse.symbolic.sample import Sample
from neurodiverse.symbolic.tidying import tidy

_TERM_LENGTH = 4.0  # about what a formula's structure saves when a number becomes 0
_WIDEST = 10.0  # the standard error, in its own size, of a number that the data say nothing about
_HIGH_LEVERAGE = 0.8
_ROUNDS = 3


class Finished(NamedTuple):
    """A formula and its description length."""

    expression: Expression
    score: float


class _Fit(NamedTuple):
    """A fitted formula. Its parameters are measured in `units`, and its residuals in the noise."""

    expression: Expression
    score: float
    parameters: Parameters
    units: Doubles
    factor: Doubles  # the triangular factor of the Jacobian, with the residuals as a last column


def finish(expression: Expression, sample: Sample, functions: Sequence[str]) -> Finished:
    """Fit the numbers that are not simple, round them, and tidy the result."""
    best = _fit(expression, sample, functions)
    most = len(best.units) * bool(variables(expression))  # a constant stays the mean
    for _ in range(_ROUNDS):
        if not (most and best.score < np.inf):
            break
        values, n_rounded = _round(best, most)
        if not n_rounded:
            break
        trial = _fit(best.parameters.expression(values), sample, functions)
        # If the linear forecast was wrong, the next one must reach less far.
        best, most = (
            (trial, len(trial.units)) if trial.score < best.score else (best, n_rounded // 2)
        )
    return Finished(_shortened(best, sample), best.score)


def _fit(expression: Expression, sample: Sample, functions: Sequence[str]) -> _Fit:
    expression = tidy(_free(tidy(expression, functions)).fit(sample), functions)
    parameters = _free(expression)
    units = np.where(parameters.is_exponent, 1.0, parameters.start)
    residuals, n = sample.residuals(sample.values(expression))[0], len(units)
    squares = float(residuals @ residuals)
    if not squares < np.inf or n >= max(len(residuals), 2):
        return _Fit(expression, np.inf, parameters, units, np.zeros((0, 0)))
    slopes = parameters.jacobian(parameters.start, sample) * units[:, None]
    system = np.vstack([slopes, residuals]).T / (noise := sample.noise(squares, n))
    factor = _triangular(system, n)
    if variables(expression) and n and _has_spike(system[:, :n], factor[:, :n], sample, noise):
        return _Fit(expression, np.inf, parameters, units, factor)
    length = np.sum(FITTED_LENGTH + np.log(np.maximum(np.abs(factor.diagonal()), 1)))
    length += formula_length(expression, len(sample.columns))
    score = float(sample.robust_misfit(residuals) + length)
    return _Fit(expression, score if score < np.inf else np.inf, parameters, units, factor)


def _has_spike(slopes: Doubles, factor: Doubles, sample: Sample, noise: float) -> bool:
    """Tell whether a formula bends to one row, about which the other rows say almost nothing.

    Between the rows, such a formula can take any value.
    """
    if sample.is_logit or not np.isfinite(factor).all():
        return False
    leverages = np.sum(solve_triangular(factor, slopes.T, "T", check_finite=False) ** 2, axis=0)
    if leverages[row := leverages.argmax()] < _HIGH_LEVERAGE:
        return False
    others = _triangular(np.delete(slopes, row, axis=0), len(factor))
    doubt = np.linalg.norm(solve_triangular(others, slopes[row], "T", check_finite=False))
    heights = np.abs(sample.targets - np.median(sample.targets))
    return bool(doubt * noise / sample.roots[row] > max(heights[row], np.median(heights)) / 2)


def _triangular(system: Doubles, n: int) -> Doubles:
    """Return the factor of a system whose first `n` columns belong to parameters, with a prior."""
    prior = np.eye(n, system.shape[1]) / _WIDEST
    return np.asarray(qr(np.vstack([system, prior]), mode="raw", check_finite=False)[1][:n])


def _free(expression: Expression) -> Parameters:
    """Return the numbers that are not simple."""
    lengths = [number_length(abs(value), is_exponent) for value, is_exponent in numbers(expression)]
    return Parameters(expression, np.isinf(lengths))


def _round(fit: _Fit, most: int) -> tuple[Doubles, int]:
    """Make parameters simple, the surest first, and forecast how the others then change."""
    start, units = fit.parameters.start, fit.units
    slopes, residuals = fit.factor[:, :-1], fit.factor[:, -1]
    offers = [_offers(*pair) for pair in zip(start, fit.parameters.is_exponent, strict=True)]
    values, is_free = start.copy(), np.ones(len(start), bool)
    for n_rounded in range(most + 1):
        if not is_free.any():
            break
        inverse = np.linalg.pinv(slopes[:, is_free], 0)
        shifts = inverse @ (residuals + slopes @ ((values - start) / units * ~is_free))
        values[is_free] = start[is_free] - shifts * units[is_free]
        gain, choice = 0.0, None
        for i, error in zip(np.flatnonzero(is_free), np.linalg.norm(inverse, axis=1), strict=True):
            simple, lengths = offers[i]
            lengths = lengths + ((simple - values[i]) / (error * units[i])) ** 2 / 2
            if (own := FITTED_LENGTH - math.log(min(error, 1)) - lengths.min()) > gain:
                gain, choice = own, (i, simple[lengths.argmin()])
        if choice is None or n_rounded == most:
            break
        values[choice[0]], is_free[choice[0]] = choice[1], False
    return values, int(np.sum(~is_free))


def _shortened(fit: _Fit, sample: Sample) -> Expression:
    """Drop the digits that change the fit by less than the noise does."""
    if not fit.score < np.inf:
        return fit.expression

    def misfit(expression: Expression) -> float:
        return float(sample.misfit(sample.sum_of_squares(sample.values(expression))))

    steps = fit.units / np.maximum(np.linalg.norm(fit.factor[:, :-1], axis=0), 10)
    start, allowed = fit.parameters.start, misfit(fit.expression) + 1 + len(steps) / 2
    digits = np.clip(np.floor(np.log10(start)) - np.floor(np.log10(steps)) + 1, 2, 17)
    for more in range(4):  # the slopes say nothing about a steep boundary between two classes
        values = np.array([*map(_with_digits, start, digits + more, strict=True)])
        if misfit(short := fit.parameters.expression(values)) <= allowed:
            return short
    return fit.expression


def _offers(value: float, is_exponent: bool) -> tuple[Doubles, Doubles]:
    """Return what a positive number might be rounded to, and the change in description length."""
    decimals = [_with_digits(value, n + 1) for n in range(MOST_DIGITS)]
    simple, lengths = _table(is_exponent)
    own = [-_TERM_LENGTH, 0, *(number_length(one, is_exponent) for one in decimals)]
    return np.concatenate([[0, 1, *decimals], simple]), np.concatenate([own, lengths])


def _with_digits(value: float, n: float) -> float:
    return float(f"{value:.{int(n)}g}")


@cache
def _table(is_exponent: bool) -> tuple[Doubles, Doubles]:
    lengths = simple_numbers(is_exponent)
    return np.array([*lengths]), np.array([*lengths.values()])
