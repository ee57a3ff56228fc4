"""An `Expression` in sympy, with exact fractions and pi."""

from collections.abc import Mapping
from typing import Any

import sympy
from sympy.core.parameters import distribute

from neurodiverse.export.constants import recognise
from neurodiverse.symbolic.expressions import Call, Expression, Product, Sum, Variable

_FUNCTIONS = {
    "sine": sympy.sin,
    "cosine": sympy.cos,
    "exp": sympy.exp,
    "log": sympy.log,
    "tanh": sympy.tanh,
    "arcsine": sympy.asin,
    "absolute": lambda x: sympy.Abs(x, evaluate=False),
}


def as_sympy(expression: Expression, inputs: Mapping[int, Any]) -> Any:
    """Return an expression in sympy, given what each of its variables is."""
    match expression:
        case Variable(index):
            return inputs[index]
        case Sum(terms, offset):
            with distribute(False):
                parts = [_number(weight) * as_sympy(term, inputs) for term, weight in terms]
                return sympy.Add(*parts, _number(offset))
        case Product(factors):
            return sympy.Mul(*(as_sympy(base, inputs) ** _number(w) for base, w in factors))
        case Call(function, argument):
            return _FUNCTIONS[function](as_sympy(argument, inputs))


def _number(value: float) -> Any:
    if exact := recognise(abs(value)):
        size = sympy.Rational(exact.numerator, exact.denominator) * sympy.pi**exact.pi_power
        return (sympy.sqrt(size) if exact.is_root else size) * (-1 if value < 0 else 1)
    is_whole = value % 1 == 0 and abs(value) < 1e15
    return sympy.Integer(int(value)) if is_whole else sympy.Float(repr(value))
