"""Formulas as trees of sums, products and calls, in double precision and in the user's units.

Build them with `add`, `multiply` and `call`, which simplify. `evaluate` runs on arrays and on the
exports' terms alike, so every export computes what `predict` does.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import mul
from typing import Any

import numpy as np

from neurodiverse.functions import OUTPUTS


@dataclass(frozen=True)
class Variable:
    """An input, by its position."""

    index: int


@dataclass(frozen=True)
class Sum:
    """``Σ coefficient * term + offset``; without terms, a constant."""

    terms: tuple[tuple[Expression, float], ...]
    offset: float = 0.0


@dataclass(frozen=True)
class Product:
    """``Π base ** exponent``, which is NaN where a negative base has a fractional exponent."""

    factors: tuple[tuple[Expression, float], ...]


@dataclass(frozen=True)
class Call:
    """An output function of some argument, with a shape parameter of 1."""

    function: str
    argument: Expression


type Expression = Variable | Sum | Product | Call
type Parts = Iterable[tuple[Expression, float]]


def constant(value: float) -> Sum:
    """Return a number as an expression."""
    return Sum((), float(value))


def add(terms: Parts, offset: float = 0.0) -> Expression:
    """Return the sum of an offset and of some terms, each with its coefficient."""
    merged: dict[Expression, float] = {}
    pending = list(terms)
    while pending:
        term, coefficient = pending.pop(0)
        # 2*(a + b) stays as it is, since it has one constant where 2*a + 2*b has two.
        if isinstance(term, Sum) and (abs(coefficient) == 1 or _n_parts(term) <= 1):
            offset += coefficient * term.offset
            pending[:0] = [(inner, coefficient * own) for inner, own in term.terms]
        else:
            merged[term] = merged.get(term, 0.0) + float(coefficient)
    kept = _ordered(merged)
    if len(kept) == 1 and kept[0][1] == 1 and not offset:
        return kept[0][0]
    return Sum(kept, float(offset))


def multiply(factors: Parts, coefficient: float = 1.0) -> Expression:
    """Return the product of a coefficient and of some bases, each with its exponent."""
    merged: dict[Expression, float] = {}
    pending = list(factors)
    while pending:
        base, exponent = pending.pop(0)
        is_whole = exponent % 1 == 0
        match base:
            case Sum((), value):
                coefficient *= _power(value, exponent)
            case Sum(((inner, own),), 0) if is_whole or own > 0:
                coefficient *= _power(own, exponent)
                pending.append((inner, exponent))
            case Product(inner_factors) if is_whole:  # the root of x² is not x
                pending += [(inner, own * exponent) for inner, own in inner_factors]
            case Call("absolute", inner) if exponent % 2 == 0:
                pending.append((inner, exponent))
            case _:
                merged[base] = merged.get(base, 0.0) + float(exponent)
    kept = _ordered(merged)
    if not kept:
        return constant(coefficient)
    return add([(kept[0][0] if len(kept) == 1 and kept[0][1] == 1 else Product(kept), coefficient)])


def as_sum(expression: Expression) -> Sum:
    """Return an expression as a sum, which may have just that one term."""
    return expression if isinstance(expression, Sum) else Sum(((expression, 1.0),))


def factors_of(expression: Expression) -> tuple[tuple[Expression, float], ...]:
    """Return an expression's bases and exponents. A coefficient counts as a constant base."""
    match expression:
        case Product(factors):
            return factors
        case Sum(((term, coefficient),), 0):
            return (constant(coefficient), 1.0), *factors_of(term)
    return ((expression, 1.0),)


def divided(expression: Expression, divisor: float) -> Expression:
    """Divide each term of an expression by a number."""
    total = as_sum(expression)
    return add([(term, c / divisor) for term, c in total.terms], total.offset / divisor)


def call(function: str, argument: Expression) -> Expression:
    """Return an output function of an argument."""
    if function == "identity":
        return argument
    whole = Call(function, argument)
    if not variables(argument):
        with np.errstate(all="ignore"):
            return constant(evaluate(whole, []))
    return whole


def evaluate(
    expression: Expression,
    inputs: Sequence[Any] | Mapping[int, Any] | np.ndarray,
    known: dict[int, Any] | None = None,
) -> Any:
    """Compute an expression, given an array or a term for each of its variables.

    A constant gives a plain number. NumPy's warnings about the domain are the caller's to silence.
    `known` gets the value of every part, by the part's `id`.
    """
    match expression:
        case Variable(index):
            value = inputs[index]
        case Sum(terms, offset):
            value = sum(c * evaluate(term, inputs, known) for term, c in terms) + offset
        case Product(factors):
            powers = [(_raised(evaluate(x, inputs, known), abs(w)), w < 0) for x, w in factors]
            above = [power for power, divides in powers if not divides]
            below = [power for power, divides in powers if divides]
            value = reduce(mul, above) if above else 1.0
            value = value / reduce(mul, below) if below else value
        case Call(function, argument):
            record = OUTPUTS[OUTPUTS.builtin_number(function)]
            value = record.value(evaluate(argument, inputs, known), 1.0)
    if known is not None:
        known[id(expression)] = value
    return value


def walk(expression: Expression) -> Iterator[Expression]:
    """Yield an expression and all those within it, each before its own parts."""
    yield expression
    match expression:
        case Sum(parts) | Product(parts):
            for part, _ in parts:
                yield from walk(part)
        case Call(_, argument):
            yield from walk(argument)


def numbers(expression: Expression) -> Iterator[tuple[float, bool]]:
    """Yield each offset, coefficient and exponent, even a 0 or a 1, and if it is an exponent."""
    match expression:
        case Sum(parts) | Product(parts):
            if isinstance(expression, Sum):
                yield expression.offset, False
            for part, value in parts:
                yield value, isinstance(expression, Product)
                yield from numbers(part)
        case Call(_, argument):
            yield from numbers(argument)


def variables(expression: Expression) -> list[int]:
    """Return the rising positions of the inputs that an expression reads."""
    return sorted({one.index for one in walk(expression) if isinstance(one, Variable)})


def size(expression: Expression) -> int:
    """Count the variables, numbers and operations, as in a sympy tree: 3 in x*y, and 5 in x/y."""
    match expression:
        case Variable():
            return 1
        case Sum(terms, offset):
            total = int(_n_parts(expression) != 1) + (offset != 0)
            for term, coefficient in terms:
                is_product = isinstance(term, Product) and len(term.factors) > 1
                total += size(term) + (coefficient != 1) * (2 - is_product)
            return total
        case Product(factors):
            return (len(factors) > 1) + sum(size(base) + 2 * (w != 1) for base, w in factors)
        case Call(_, argument):
            return 1 + size(argument)


def degree(expression: Expression) -> int | None:
    """Return the degree of a polynomial that is multiplied out, or None for any other formula."""
    degrees = [0.0]
    for term, _ in as_sum(expression).terms:
        if not all(isinstance(x, Variable) and w > 0 == w % 1 for x, w in factors_of(term)):
            return None
        degrees.append(sum(w for _, w in factors_of(term)))
    return int(max(degrees))


def _n_parts(total: Sum) -> int:
    return len(total.terms) + (total.offset != 0)


def _ordered(parts: dict[Expression, float]) -> tuple[tuple[Expression, float], ...]:
    """Drop what has the number 0, and order the rest, so that equal formulas are equal trees."""

    def key(part: tuple[Expression, float]) -> tuple[Any, ...]:
        if isinstance(part[0], Variable):
            return False, part[0].index
        return True, variables(part[0]), repr(part[0])

    kept = [part for part in parts.items() if part[1]]
    return tuple(sorted(kept, key=key) if kept[1:] else kept)


def _power(base: float, exponent: float) -> float:
    with np.errstate(all="ignore"):
        return float(np.power(base, exponent))


def _raised(base: Any, exponent: float) -> Any:
    return base if exponent == 1 else np.sqrt(base) if exponent == 0.5 else base**exponent
