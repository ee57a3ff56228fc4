"""Finishing a formula: its constants are fitted, and made simple as far as the data allow.

Formulas are compared by description length, in nats: that of the residuals, of the structure, and
of each number. A simple number such as 1/2 has a short description. That of a fitted one grows
with the precision that it needs, by Laplace's approximation (MacKay, 1992).
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from neurodiverse.network.scaling import Doubles
from neurodiverse.symbolic.constants import Parameters, numbers
from neurodiverse.symbolic.expressions import Expression, size
from neurodiverse.symbolic.sample import Sample
from neurodiverse.symbolic.tidying import tidy

NODE_LENGTH = 1.2
"""The description length of a variable, a number's place, or an operation."""

_FITTED_LENGTH = 2.5  # that of a number's sign and order of magnitude
_DECIMAL_LENGTH = 2.4  # what saying that a decimal is exact adds to its digits
_PI_LENGTHS = {0: 0.0, 1: 3.5, -1: 3.5, 2: 5.0, -2: 5.0}
_ROOT_LENGTH = 4.0
_MOST_DIGITS = 4  # of a simple decimal
_WIDEST = 10.0  # the standard error, in its own size, of a number that the data say nothing about
_ROUNDS = 5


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
    most = len(best.units)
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
    return Finished(_shortened(best), best.score)


def _fit(expression: Expression, sample: Sample, functions: Sequence[str]) -> _Fit:
    expression = tidy(_free(tidy(expression, functions))[0].fit(sample), functions)
    parameters, length = _free(expression)
    units = np.where(parameters.is_exponent, 1.0, parameters.start)
    residuals, n = sample.residuals(sample.values(expression))[0], len(units)
    squares = float(residuals @ residuals)
    if not squares < np.inf or n >= max(len(residuals), 2):
        return _Fit(expression, np.inf, parameters, units, np.zeros((0, 0)))
    slopes = parameters.jacobian(parameters.start, sample) * units[:, None]
    system = np.vstack([slopes, residuals]).T / sample.noise(squares, n)
    prior = np.eye(n, n + 1) / _WIDEST
    factor = qr(np.vstack([system, prior]), mode="raw", check_finite=False)[1][:n]
    length += np.sum(_FITTED_LENGTH + np.log(np.maximum(np.abs(factor.diagonal()), 1)))
    score = float(sample.misfit(squares) + length + NODE_LENGTH * size(expression))
    return _Fit(expression, score if score < np.inf else np.inf, parameters, units, factor)


def _free(expression: Expression) -> tuple[Parameters, float]:
    """Return the numbers that are not simple, and the description length of the others."""
    lengths = np.array([_length(abs(value)) for value, _ in numbers(expression)])
    return Parameters(expression, np.isinf(lengths)), lengths[np.isfinite(lengths)].sum()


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
            if (own := _FITTED_LENGTH - math.log(min(error, 1)) - lengths.min()) > gain:
                gain, choice = own, (i, simple[lengths.argmin()])
        if choice is None or n_rounded == most:
            break
        values[choice[0]], is_free[choice[0]] = choice[1], False
    return values, int(np.sum(~is_free))


def _shortened(fit: _Fit) -> Expression:
    """Drop the digits that change the fit by less than the noise does."""
    if not fit.score < np.inf:
        return fit.expression
    steps = fit.units / np.maximum(np.linalg.norm(fit.factor[:, :-1], axis=0), 10)
    start = fit.parameters.start
    digits = np.clip(np.floor(np.log10(start)) - np.floor(np.log10(steps)) + 1, 2, 17)
    return fit.parameters.expression(np.array([*map(_with_digits, start, digits)]))


def _offers(value: float, is_exponent: bool) -> tuple[Doubles, Doubles]:
    """Return what a positive number might be rounded to, and the change in description length."""
    decimals = [_with_digits(value, n + 1) for n in range(_MOST_DIGITS)]
    simple, lengths = _table(is_exponent)
    # A 0 or a 1 also makes the formula smaller.
    own = [-3 * NODE_LENGTH, -NODE_LENGTH, *map(_length, decimals)]
    return np.concatenate([[0, 1, *decimals], simple]), np.concatenate([own, lengths])


def _length(value: float) -> float:
    """Return the description length of a number that is not negative, if it is simple."""
    if value in (0, 1):
        return 0.0
    length = _simple_numbers(False).get(value, np.inf)
    if 0 < value < np.inf and value == _with_digits(value, _MOST_DIGITS):
        digits = f"{value:.{_MOST_DIGITS - 1}e}".partition("e")[0].replace(".", "").rstrip("0")
        length = min(length, _FITTED_LENGTH + _DECIMAL_LENGTH + math.log(int(digits)))
    return length


def _with_digits(value: float, n: float) -> float:
    return float(f"{value:.{int(n)}g}")


@cache
def _table(is_exponent: bool) -> tuple[Doubles, Doubles]:
    lengths = _simple_numbers(is_exponent)
    return np.array([*lengths]), np.array([*lengths.values()])


@cache
def _simple_numbers(is_exponent: bool) -> dict[float, float]:
    """Return the lengths of fractions, and but for exponents, of their roots and multiples of π."""
    lengths: dict[float, float] = {}
    for p, q in product(range(1, 65), repeat=2):
        if p * q > 64 or math.gcd(p, q) > 1:
            continue
        for power, extra in ({0: 0.0} if is_exponent else _PI_LENGTHS).items():
            value, length = p / q * math.pi**power, 1.2 + 1.5 * math.log(p * q) + extra
            lengths[value] = length
            is_square = power % 2 == 0 and math.isqrt(p * q) ** 2 == p * q
            if not (is_exponent or is_square) and p * q <= 16:
                lengths[math.sqrt(value)] = length + _ROOT_LENGTH
    return lengths
