"""Fitting the numbers in a formula, in double precision."""

from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import leastsq

from neurodiverse.functions import OUTPUTS
from neurodiverse.network.scaling import Doubles
from neurodiverse.symbolic.expressions import (
    Call,
    Expression,
    Product,
    Sum,
    Variable,
    evaluate,
    numbers,
)
from neurodiverse.symbolic.sample import Sample

_MAX_EVALUATIONS = 15
_UNDEFINED = 1e100  # the residual of a row outside the domain, which makes the fit step back


class Parameters:
    """Some of an expression's numbers, to be varied. Those of equal size vary together.

    Parameters
    ----------
    expression : Expression
    is_free : sequence of bool
        For each of its `numbers`.

    Attributes
    ----------
    start : float64 array of shape (n_parameters,)
        Their sizes in the expression.
    is_exponent : bool array of shape (n_parameters,)
    """

    def __init__(self, expression: Expression, is_free: NDArray[np.bool_]) -> None:
        values, is_exponent = np.reshape([*numbers(expression)], (-1, 2)).T
        self.start, first = np.unique(np.abs(values[is_free]), return_index=True)
        self.is_exponent = is_exponent[is_free][first] > 0
        self._expression, self._fixed, self._is_free = expression, values * ~is_free, is_free
        self._signs = (np.abs(values) == self.start[:, None]) * np.sign(values) * is_free

    def expression(self, parameters: Doubles) -> Expression:
        """Return the expression with these parameters, not simplified."""
        return _replaced(self._expression, iter((self._fixed + parameters @ self._signs).tolist()))

    def jacobian(self, parameters: Doubles, sample: Sample) -> Doubles:
        """Return the residuals' derivatives, of shape (n_parameters, n_rows)."""
        expression, known = self.expression(parameters), dict[int, Doubles]()
        values = evaluate(expression, sample.columns, known)
        outer = sample.residuals(values)[1] if sample.is_logit else sample.roots
        slopes = [*_slopes(expression, known, outer, iter(self._is_free))]
        matrix = np.reshape(slopes, (-1, len(outer)))
        return np.asarray(self._signs[:, self._is_free] @ np.where(np.isfinite(matrix), matrix, 0))

    def fit(self, sample: Sample) -> Expression:
        """Return the expression with the parameters that fit best."""

        def residuals(parameters: Doubles) -> Doubles:
            misses = sample.residuals(sample.values(self.expression(parameters)))[0]
            return np.where(np.abs(misses) < _UNDEFINED, misses, _UNDEFINED)

        if not 0 < len(self.start) <= len(sample.targets):
            return self._expression
        fitted, *_ = leastsq(
            residuals,
            self.start,
            Dfun=lambda parameters: self.jacobian(parameters, sample),
            full_output=True,  # or else it warns
            col_deriv=True,
            ftol=0.3 / sample.n,
            xtol=1e-14,
            maxfev=_MAX_EVALUATIONS,
        )
        return self.expression(fitted)


def _replaced(expression: Expression, values: Iterator[float]) -> Expression:
    def parts(old: tuple[tuple[Expression, float], ...]) -> tuple[tuple[Expression, float], ...]:
        return tuple((next(values), _replaced(part, values))[::-1] for part, _ in old)

    match expression:
        case Variable():
            return expression
        case Sum(terms):
            return Sum(offset=next(values), terms=parts(terms))
        case Product(factors):
            return Product(parts(factors))
        case Call(function, argument):
            return Call(function, _replaced(argument, values))


def _slopes(
    expression: Expression, known: dict[int, Doubles], outer: Doubles, is_free: Iterator[bool]
) -> Iterator[Doubles]:
    """Yield the derivative by each free one of the `numbers`, given that by the expression."""
    match expression:
        case Sum(terms):
            if next(is_free):
                yield outer
            for term, coefficient in terms:
                if next(is_free):
                    yield outer * known[id(term)]
                if not isinstance(term, Variable):
                    yield from _slopes(term, known, outer * coefficient, is_free)
        case Product(factors):
            outer = outer * known[id(expression)]
            for base, exponent in factors:
                if next(is_free):
                    yield outer * np.log(np.abs(known[id(base)]))
                if not isinstance(base, Variable):
                    yield from _slopes(base, known, outer * exponent / known[id(base)], is_free)
        case Call(function, argument):
            derivative = cast(
                Callable[..., Any], OUTPUTS[OUTPUTS.builtin_number(function)].derivative
            )
            slope, _ = derivative(known[id(argument)], 1.0, known[id(expression)])
            yield from _slopes(argument, known, outer * slope, is_free)
