"""The numbers in a formula: listing them, replacing them, and fitting them in double precision."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import leastsq

from neurodiverse.functions import OUTPUTS
from neurodiverse.network.scaling import Doubles
from neurodiverse.symbolic.expressions import Call, Expression, Product, Sum, Variable, evaluate
from neurodiverse.symbolic.sample import Sample

_MAX_EVALUATIONS = 25
_UNDEFINED = 1e100  # the residual of a row outside the domain, which makes the fit step back


class Number(NamedTuple):
    """A coefficient, an offset or an exponent."""

    value: float
    is_exponent: bool


def numbers(expression: Expression) -> Iterator[Number]:
    """Yield all the numbers of an expression, the 0s and 1s too."""
    match expression:
        case Sum(parts) | Product(parts):
            if isinstance(expression, Sum):
                yield Number(expression.offset, False)
            for part, value in parts:
                yield Number(value, isinstance(expression, Product))
                yield from numbers(part)
        case Call(_, argument):
            yield from numbers(argument)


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
        expression = self.expression(parameters)
        outer = sample.residuals(sample.values(expression))[1] if sample.is_logit else sample.roots
        slopes = np.reshape([*_slopes(expression, sample.columns, outer)], (-1, len(outer)))
        slopes = slopes[self._is_free]
        return np.asarray(self._signs[:, self._is_free] @ np.where(np.isfinite(slopes), slopes, 0))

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
            ftol=0.1 / sample.n,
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


def _slopes(expression: Expression, columns: Doubles, outer: Doubles) -> Iterator[Doubles]:
    """Yield the derivative by each of the `numbers`, given that by the expression's value."""
    match expression:
        case Sum(terms):
            yield outer
            for term, coefficient in terms:
                yield outer * evaluate(term, columns)
                yield from _slopes(term, columns, outer * coefficient)
        case Product(factors):
            outer = outer * evaluate(expression, columns)
            for base, exponent in factors:
                value = evaluate(base, columns)
                yield outer * np.log(np.abs(value))
                if not isinstance(base, Variable):
                    yield from _slopes(base, columns, outer * exponent / value)
        case Call(function, argument):
            record, inner = OUTPUTS[OUTPUTS.builtin_number(function)], evaluate(argument, columns)
            derivative = cast(Callable[..., Any], record.derivative)
            slope, _ = derivative(inner, 1.0, record.value(inner, 1.0))
            yield from _slopes(argument, columns, outer * slope)
