"""sympy functions that keep their form until their arguments are numbers.

`subs` and `lambdify` rebuild an expression. sympy's own classes would then spend minutes comparing
the arguments of a `Max`, list every combination of gaps in a `Piecewise`, and split ``exp(a + b)``
into factors that overflow. Their derivatives hold steps and impulses, which are as slow to build
and which `lambdify` cannot run. The subclasses have their parents' names, which printers go by.
Pickled expressions name this module.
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


def _choose_slope(extreme: Any, x: Any, beats: Any) -> Any:
    """Return the slope of the first argument that beats all later ones."""
    *rivals, last = args = extreme.args
    pairs = []
    for i, arg in enumerate(rivals, 1):
        rest = node(type(extreme), *args[i:]) if i < len(rivals) else last
        pairs.append((arg.diff(x), node(beats, arg, rest)))
    return Piecewise(*pairs, (last.diff(x), sympy.true))


def _flat(self: Any, x: Any) -> Any:
    return sympy.S.Zero


class Min(sympy.Min):
    """The least."""

    __new__ = _hold

    def _eval_derivative(self, x: Any) -> Any:
        return _choose_slope(self, x, sympy.Le)


class Max(sympy.Max):
    """The greatest."""

    __new__ = _hold

    def _eval_derivative(self, x: Any) -> Any:
        return _choose_slope(self, x, sympy.Ge)


class floor(sympy.floor):
    """The whole part, which is flat between its jumps."""

    __new__ = _hold
    _eval_derivative = _flat


class Mod(sympy.Mod):
    """The remainder by a constant, which follows its argument between its jumps."""

    __new__ = _hold
    _eval_is_integer = _eval_is_nonnegative = _eval_is_nonpositive = None

    def _eval_derivative(self, x: Any) -> Any:
        return self.args[0].diff(x)


class sign(sympy.sign):
    """The sign of a real number, which is flat on both sides of its jump."""

    __new__ = _hold
    _eval_derivative = _flat


class Abs(sympy.Abs):
    """The absolute value of a real number, although a plain symbol may be complex."""

    __new__ = _hold

    def _eval_derivative(self, x: Any) -> Any:
        return sign(self.args[0]) * self.args[0].diff(x)


class exp(sympy.exp):
    """The exponential, which products and powers leave whole."""

    __new__ = _hold

    def as_base_exp(self) -> tuple[Any, Any]:
        """Return itself as the base."""
        return self, sympy.S.One

    def _eval_power(self, exponent: Any) -> None:
        return None


class tanh(sympy.tanh):
    """The hyperbolic tangent. To tell if it is real or finite, sympy would expand its argument."""

    __new__ = _hold
    _eval_is_real = _eval_is_finite = None

    def _eval_derivative(self, x: Any) -> Any:
        return (1 - self**2) * self.args[0].diff(x)


class ExprCondPair(piecewise.ExprCondPair):
    """A value and its condition."""

    def __new__(cls, value: Any, condition: Any) -> Any:
        """Leave the condition as it is."""
        return node(cls, sympy.sympify(value), sympy.sympify(condition))


class Piecewise(sympy.Piecewise):
    """The value of the first pair whose condition holds."""

    def __new__(cls, *pairs: Any, **options: Any) -> Any:
        """Choose once the first condition is settled, or if all the values are the same."""
        if all(pair[0] == pairs[0][0] for pair in pairs[1:]) and pairs[-1][1] is sympy.true:
            return sympy.sympify(pairs[0][0])
        if pairs[0][1] == sympy.false and len(pairs) > 1:
            return cls(*pairs[1:])
        if pairs[0][1] == sympy.true:
            return sympy.sympify(pairs[0][0])
        return node(cls, *(ExprCondPair(*pair) for pair in pairs))
