"""sympy functions that keep their form until their arguments are numbers.

`subs` and `lambdify` rebuild an expression. sympy's own classes would then spend minutes comparing
the arguments of a `Max`, list every combination of gaps in a `Piecewise`, and split ``exp(a + b)``
into factors that overflow. The subclasses have their parents' names, which printers go by.
"""

from typing import Any

import sympy
from mpmath.libmp import from_float  # type: ignore[import-untyped]
from sympy.functions.elementary import piecewise


def node(kind: Any, *args: Any) -> Any:
    """Build an expression as it stands: even with evaluate=False, sympy would search its tree."""
    expression = sympy.Basic.__new__(kind, *args)
    if kind in (sympy.Add, sympy.Mul, sympy.Pow):
        expression.is_commutative = True
    return expression


def number(value: float) -> Any:
    """Return a number, as an integer if it is whole."""
    if value % 1 == 0 and abs(value) < 1e15:
        return sympy.Integer(int(value))
    return sympy.Float._new(from_float(value), 53)  # Float(value) takes three times as long


def _hold(cls: Any, *args: Any, **options: Any) -> Any:
    args = tuple(map(sympy.sympify, args))
    return cls.__base__(*args) if all(arg.is_number for arg in args) else node(cls, *args)


class Min(sympy.Min):
    """The least."""

    __new__ = _hold


class Max(sympy.Max):
    """The greatest."""

    __new__ = _hold


class Abs(sympy.Abs):
    """The absolute value of a real number, although a plain symbol may be complex."""

    __new__ = _hold

    def _eval_derivative(self, x: Any) -> Any:
        return sympy.sign(self.args[0], evaluate=False) * self.args[0].diff(x)


class exp(sympy.exp):
    """The exponential, which products and powers leave whole."""

    __new__ = _hold

    def as_base_exp(self) -> tuple[Any, Any]:
        """Return itself as the base."""
        return self, sympy.S.One

    def _eval_power(self, exponent: Any) -> None:
        return None


class ExprCondPair(piecewise.ExprCondPair):
    """A value and its condition."""

    def __new__(cls, value: Any, condition: Any) -> Any:
        """Leave the condition as it is."""
        return node(cls, sympy.sympify(value), sympy.sympify(condition))


class Piecewise(sympy.Piecewise):
    """The value of the first pair whose condition holds."""

    def __new__(cls, *pairs: Any, **options: Any) -> Any:
        """Choose once the first condition is settled."""
        if pairs[0][1] in (sympy.true, sympy.false):
            return sympy.Piecewise(*pairs)
        return node(cls, *(ExprCondPair(*pair) for pair in pairs))
