"""An `Expression` in sympy, with exact fractions and pi."""

from collections.abc import Callable, Mapping
from typing import Any

import sympy

from neurodiverse.export import held
from neurodiverse.export.constants import recognise
from neurodiverse.symbolic.expressions import Call, Expression, Product, Sum, Variable

_FUNCTIONS = {
    "sine": sympy.sin,
    "cosine": sympy.cos,
    "exp": sympy.exp,
    "log": sympy.log,
    "tanh": sympy.tanh,
    "arcsine": sympy.asin,
    "absolute": sympy.Abs,
}


def as_sympy(
    expression: Expression, inputs: Mapping[int, Any], write_out: Callable[[str, Any], Any]
) -> Any:
    """Convert an expression, given its variables and how to write functions that sympy lacks."""

    def convert(part: Expression) -> Any:
        match part:
            case Variable(index):
                return inputs[index]
            case Sum(terms, offset):
                parts = [_number(weight) * convert(term) for term, weight in terms]
                return sympy.Add(*parts, _number(offset))
            case Product(factors):
                return sympy.Mul(*(convert(base) ** _number(w) for base, w in factors))
            case Call(function, argument):
                return (_call if function in _FUNCTIONS else write_out)(function, convert(argument))

    return convert(expression)


def _call(function: str, argument: Any) -> Any:
    """Use sympy's own classes, so that a formula equals one typed in, but keep its form.

    sympy would make ``sin(asin(x))`` valid beyond 1, and split ``exp(x - 800.5)`` into factors that
    overflow. Products evaluate an exponential again, so that one has to be held.
    """
    if function == "exp":
        value = sympy.exp(argument)
        return value if value.func is sympy.exp else held.exp(argument)
    return _FUNCTIONS[function](argument, evaluate=False)


def _number(value: float) -> Any:
    if exact := recognise(abs(value)):
        size = sympy.Rational(exact.numerator, exact.denominator) * sympy.pi**exact.pi_power
        return (sympy.sqrt(size) if exact.is_root else size) * (-1 if value < 0 else 1)
    is_whole = value % 1 == 0 and abs(value) < 1e15
    return sympy.Integer(int(value)) if is_whole else sympy.Float(repr(value))
