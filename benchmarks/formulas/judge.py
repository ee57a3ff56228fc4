"""Whether a formula is a law, up to the rounding of its constants.

It is, if dropping negligible terms and moving each constant a little makes the two identical, also
far outside the training range. Identity is tested on numbers, so every equivalent form counts and
the work is bounded, while an approximation fails however close it is.
"""

from collections.abc import Iterator

import numpy as np
import sympy
from scipy.optimize import least_squares

from benchmarks.formulas.laws import Law
from benchmarks.formulas.notation import parse
from benchmarks.formulas.template import Template

_N_ROWS = 200
_WIDENING = 3
_IDENTICAL = 1e-9
_MAX_STEPS = 40
_STEP = 1e-4  # of central differences, as a share of the permitted change


def tolerance(noise: float) -> float:
    """Return how far a constant may be from the law's, as a share; for an exponent, as is."""
    return max(0.01, noise / 2)


def negligible(noise: float) -> float:
    """Return the largest effect of a term that may be dropped, as a share of the law's spread."""
    return max(0.001, noise / 3)


@np.errstate(all="ignore")
def is_law(formula: str | sympy.Expr, law: Law, noise: float = 0.0) -> bool:
    """Return whether a formula in the law's column names, fitted at this noise, is the law."""
    rng = np.random.default_rng(0)
    y = law.values(X := law.draw(_N_ROWS, rng))
    template = Template(parse(str(formula), law.ranges), [*law.ranges], X)
    # Terms that nearly cancel could otherwise hide a large error behind small changes.
    if not _rms(template(np.array(template.constants), X) - y) <= 2 * tolerance(noise) * _rms(y):
        return False
    wide = law.draw(5 * _N_ROWS, rng, _WIDENING)
    for constants in _pruned(template, X, negligible(noise) * y.std()):
        reach = tolerance(noise) * np.array(template.scales) * (constants != 0)
        refitted = _refit(template, constants, reach, X, y)
        if np.abs(_misses(template(refitted, X), y)).max() < _IDENTICAL and _agree(
            template(refitted, wide), law.values(wide)
        ):
            return True
    return False


def _pruned(template: Template, X: np.ndarray, limit: float) -> Iterator[np.ndarray]:
    """Yield the constants with negligible ones at 0: all of them first, then fewer.

    Under noise, a term of the law itself may be as small as one that is to go.
    """
    constants = np.array(template.constants)
    without_each = constants * (1 - np.eye(len(constants)))
    effects = _rms(template(without_each, X) - template(constants, X))
    small = [i for i in np.argsort(effects) if effects[i] <= limit]
    smallest = [small[:n] for n in range(len(small), -1, -1)]
    all_but_one = [
        [i for i in small if i not in term] for term in template.terms if term[-1] in small
    ]
    for dropped in smallest + all_but_one:
        yield np.where(np.isin(np.arange(len(constants)), dropped), 0.0, constants)


def _refit(
    template: Template, constants: np.ndarray, reach: np.ndarray, X: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """Return the constants that fit best, each within its reach of where it was."""
    directions = np.diag(reach)[reach > 0]
    steps = _STEP * np.eye(len(directions))

    def residuals(moves: np.ndarray) -> np.ndarray:
        misses = _misses(template(constants + moves @ directions, X), y)
        return np.nan_to_num(misses, nan=1.0).clip(-1, 1)

    def jacobian(moves: np.ndarray) -> np.ndarray:
        return (residuals(moves + steps) - residuals(moves - steps)).T / (2 * _STEP)

    start = np.zeros(len(directions))
    if not len(start) or not jacobian(start).any():
        return constants
    fit = least_squares(
        residuals, start, jacobian, (-1, 1), ftol=1e-3, xtol=1e-13, gtol=None, max_nfev=_MAX_STEPS
    )
    return constants + fit.x @ directions


def _agree(values: np.ndarray, y: np.ndarray) -> bool:
    """Compare where both are defined. Some rows may differ: a root can change sign past a pole."""
    defined = np.isfinite(values) & np.isfinite(y)
    misses = np.abs(_misses(values[defined], y[defined])) if defined.any() else np.inf
    return bool(np.mean(misses < _IDENTICAL) >= 0.75)


def _misses(values: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (values - y) / (np.abs(y) + np.median(np.abs(y)))


def _rms(values: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(values**2, axis=-1))
