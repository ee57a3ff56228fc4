"""Bringing a formula to the form that a person would write, in which no number is redundant."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from neurodiverse.network.scaling import Doubles
from neurodiverse.symbolic.expressions import (
    Call,
    Expression,
    Product,
    Sum,
    Variable,
    add,
    as_sum,
    call,
    divided,
    evaluate,
    multiply,
    variables,
)

_WAVES = "sine", "cosine"
_PARITIES = {"sine": -1, "cosine": 1, "tanh": -1, "arcsine": -1, "absolute": 1}
_STRAIGHT = 0.999  # a squared correlation
_NO_PHASE = 1e-6  # a quarter turn in float32 misses by less


def tidy(expression: Expression, functions: Sequence[str]) -> Expression:
    """Return an equal expression, with no functions but its own and these."""
    match expression:
        case Variable():
            return expression
        case Sum(terms, offset):
            return _tidy_sum(add([(tidy(t, functions), c) for t, c in terms], offset))
        case Product(factors):
            return _tidy_product([(tidy(base, functions), w) for base, w in factors if w])
        case Call(function, argument):
            return _tidy_call(function, tidy(argument, functions), functions)


def linear_in_flags(expression: Expression, flags: Mapping[int, Doubles]) -> Expression:
    """Make each part linear that reads only columns of 0s and 1s, of which at most one is 1."""
    if (read := variables(expression)) and flags.keys() >= set(read):
        values, design = evaluate(expression, flags), np.array([flags[i] for i in read])
        if np.isfinite(values).all() and design.sum(axis=0).max() == 1 and not design.any(0).all():
            base = values[design.sum(axis=0).argmin()]
            steps = values[design.argmax(axis=1)] - base
            return add(zip(map(Variable, read), steps, strict=True), base)
    match expression:
        case Sum(terms, offset):
            return add([(linear_in_flags(term, flags), c) for term, c in terms], offset)
        case Product(((base, w),)):
            return multiply([(linear_in_flags(base, flags), w)])
        case Product(factors):
            return multiply((linear_in_flags(Product((one,)), flags), 1) for one in factors)
        case Call(function, argument):
            return call(function, linear_in_flags(argument, flags))
    return expression


def straightened(expression: Expression, columns: Doubles) -> Expression:
    """Replace each function that is nearly straight on some rows by its line."""
    match expression:
        case Sum(terms, offset):
            return add([(straightened(term, columns), c) for term, c in terms], offset)
        case Product(factors):
            return multiply((straightened(base, columns), w) for base, w in factors)
        case Call(function, argument) if variables(argument):
            x, y = evaluate(argument, columns), evaluate(expression, columns)
            (xx, xy), (_, yy), inner = *np.cov(x, y), straightened(argument, columns)
            if xy**2 > _STRAIGHT * xx * yy:
                return add([(inner, xy / xx)], y.mean() - xy / xx * x.mean())
            return call(function, inner)
    return expression


def joined_roots(expression: Expression) -> Expression:
    """Write ``sqrt(x)/sqrt(y)`` as ``sqrt(x/y)``, wherever it occurs."""
    match expression:
        case Sum(terms, offset):
            return add([(joined_roots(term), c) for term, c in terms], offset)
        case Product(factors):
            parts = [(joined_roots(base), w) for base, w in factors]
            roots = [(base, w) for base, w in parts if abs(w) == 0.5]
            if len(roots) > 1:
                power = max(w for _, w in roots)
                parts = [one for one in parts if one not in roots]
                parts.append((multiply((base, w / power) for base, w in roots), power))
            return multiply(parts)
        case Call(function, argument):
            return call(function, joined_roots(argument))
    return expression


def _tidy_sum(expression: Expression) -> Expression:
    """Move the scales of logarithms into the offset, and minus signs into differences."""
    terms, offset = [], as_sum(expression).offset
    for term, coefficient in as_sum(expression).terms:
        match term:
            case Call("log", Sum(((inner, scale),), 0)) if scale > 0 and as_sum(expression).offset:
                term, offset = Call("log", inner), offset + coefficient * math.log(scale)
            case Product(factors) if coefficient < 0:
                for i, (base, w) in enumerate(factors):
                    if w % 2 == 1 and isinstance(base, Sum) and _is_difference(base):
                        flipped = [*factors[:i], (divided(base, -1), w), *factors[i + 1 :]]
                        term, coefficient = multiply(flipped), -coefficient
                        break
        terms.append((term, coefficient))
    return add(terms, offset)


def _is_difference(total: Sum) -> bool:
    return bool(np.sign([total.offset, *(c for _, c in total.terms)]).sum() <= 0)


def _tidy_product(factors: list[tuple[Expression, float]]) -> Expression:
    """Give each sum among the factors a coefficient of 1, and join the exponentials."""
    match as_sum(whole := multiply(factors)):
        case Sum(((Product(merged), coefficient),), 0):
            kept, exponents = list[tuple[Expression, float]](), []
        case _:
            return whole
    for base, w in merged:
        match base:
            case Sum():
                unit = _unit(base) if w % 1 == 0 else abs(_unit(base))
                kept.append((divided(base, unit), w))
                coefficient *= np.power(unit, w)
            case Call("exp", argument):
                exponents.append((divided(argument, 1 / w), 1.0))
            case _:
                kept.append((base, w))
    return multiply([*kept, (call("exp", add(exponents)), 1)], coefficient)


def _unit(total: Sum) -> float:
    """Return the number in a sum that should be 1: that of x in x + 5, but 5 in 5 + x*y."""
    values = [c for term, c in total.terms if isinstance(term, Variable)]
    values += [total.offset] * (total.offset != 0) + [c for _, c in total.terms]
    sizes = [abs(c) for _, c in total.terms] + [abs(total.offset)]
    return max(values, key=lambda value: sizes.count(abs(value)))


def _tidy_call(function: str, argument: Expression, functions: Sequence[str]) -> Expression:
    total, factor = as_sum(argument), 1.0
    if not total.terms:
        return call(function, argument)
    if function in _PARITIES and all(c < 0 for _, c in total.terms):
        total, factor = as_sum(divided(total, -1)), _PARITIES[function]
    offset = total.offset
    match function, argument:
        case "log", Product(((base, w),)) if w % 2:
            return add([(call(function, base), w)])
    if function == "absolute":
        unit = abs(_unit(total))
        return add([(call(function, divided(total, unit)), unit)])
    if function == "exp" and abs(offset) < 100:
        factor, offset = math.exp(offset), 0.0
    elif function in _WAVES and math.isfinite(offset):
        turns = round(offset / (math.pi / 2))
        if _WAVES[(_WAVES.index(function) + turns) % 2] not in functions:
            turns = 2 * round(offset / math.pi)
        offset, turns = offset - turns * math.pi / 2, turns + _WAVES.index(function)
        function, factor = _WAVES[turns % 2], factor * (1 - (turns & 2))
        offset *= abs(offset) > _NO_PHASE
    return add([(call(function, add(total.terms, offset)), factor)])
