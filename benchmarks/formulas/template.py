"""A formula as a function of its constants, so that the judge can move them."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import sympy

from benchmarks.formulas.notation import ABS

Part = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""It takes the constants and the rows."""

_FUNCTIONS = {
    "Abs": np.abs,
    "asin": np.arcsin,
    "acos": np.arccos,
    "cos": np.cos,
    "cosh": np.cosh,
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "sinh": np.sinh,
    "tan": np.tan,
    "tanh": np.tanh,
}


class Template:
    """A formula with a weight on every term and an exponent on every factor.

    A weight of 0 removes its term, and an exponent of 0 leaves its factor at a typical value.

    Parameters
    ----------
    formula : sympy.Expr
    names : sequence of str
        The name of each column.
    X : array of shape (n_rows, n_columns)
        Rows that show the typical size and the sign of each part.

    Attributes
    ----------
    constants : list of float
    scales : list of float
        What a change of each constant is measured against: a weight's own size, 1 for an exponent,
        and 0 for a whole exponent, which must stay whole since its base may be negative.
    terms : list of range
        The positions of each term's constants, among which its weight is the last.
    """

    def __init__(self, formula: sympy.Expr, names: Sequence[str], X: np.ndarray) -> None:
        self.constants: list[float] = []
        self.scales: list[float] = []
        self.terms: list[range] = []
        self._names, self._X = names, X
        self._root = self._sum(formula)

    def __call__(self, constants: np.ndarray, X: np.ndarray) -> np.ndarray:
        """Map constants of shape (..., n_constants) to values of shape (..., n_rows)."""
        return self._root(constants.T[..., None], X) + np.zeros(len(X))

    def _sum(self, formula: sympy.Expr) -> Part:
        terms = [self._term(term) for term in sympy.Add.make_args(formula)]
        return lambda c, X: sum(term(c, X) for term in terms)

    def _term(self, term: sympy.Expr) -> Part:
        parts, first = sympy.Mul.make_args(term), len(self.constants)
        weight = math.prod(_real(part) for part in parts if not part.free_symbols)
        factors = [self._factor(part) for part in parts if part.free_symbols]
        i = self._add_constant(weight, abs(weight))
        self.terms.append(range(first, i + 1))
        return lambda c, X: np.where(c[i], c[i] * math.prod(f(c, X) for f in factors), 0.0)

    def _factor(self, factor: sympy.Expr) -> Part:
        is_power = factor.is_Pow and not factor.exp.free_symbols
        base = self._base(factor.base if is_power else factor)
        exponent = _real(factor.exp) if is_power else 1.0
        i = self._add_constant(exponent, 0.0 if exponent.is_integer() else 1.0)
        # Otherwise a small change of the exponent of 1e30 would need a large one of the weight.
        typical = np.median(np.abs(self._values(base))) or 1.0
        return lambda c, X: (base(c, X) / typical) ** c[i] * typical**exponent

    def _base(self, base: sympy.Expr) -> Part:
        if base.is_Symbol:
            column = self._names.index(base.name)
            return lambda c, X: X[:, column]
        if base.is_Add or base.is_Mul:
            return self._sum(base)
        arguments = [self._sum(argument) for argument in base.args]
        function = np.power if base.is_Pow else _FUNCTIONS[base.func.__name__]
        if function is np.abs and np.ptp(signs := np.sign(self._values(arguments[0]))) == 0:
            function = np.positive if signs.max() > 0 else np.negative
        return lambda c, X: function(*(argument(c, X) for argument in arguments))

    def _add_constant(self, value: float, scale: float) -> int:
        self.constants.append(value)
        self.scales.append(scale)
        return len(self.constants) - 1

    def _values(self, part: Part) -> np.ndarray:
        return part(np.array(self.constants), self._X)


def _real(number: sympy.Expr) -> float:
    value = complex(number.replace(ABS, sympy.Abs))
    return math.nan if value.imag else value.real
