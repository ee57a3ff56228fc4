"""The shortest way to write a formula, by a best-first search among equal ones."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from neurodiverse.symbolic.expressions import (
    Call,
    Expression,
    Product,
    Sum,
    Variable,
    add,
    as_sum,
    call,
    constant,
    degree,
    factors_of,
    multiply,
    numbers,
    size,
    walk,
)
from neurodiverse.symbolic.sample import Sample
from neurodiverse.symbolic.tidying import tidy

_PATIENCE = 40  # forms in a row that are no shorter
_MOST_TERMS = 12  # of a product that is multiplied out

_Term = tuple[Expression, float]


def shortest(expression: Expression, sample: Sample, functions: Sequence[str]) -> Expression:
    """Return a short expression that has the same values on a sample."""
    if degree(expression) and len({abs(c) for _, c in _scaled(expression, 1)}) > 1:
        return expression  # people know a polynomial by its coefficients
    values, order = sample.values(expression), count()
    queue, seen = [(_length(expression), next(order), expression)], {expression}
    (least, _, best), n_left = queue[0], _PATIENCE
    while queue and n_left > 0:
        for raw in _rewritten(heapq.heappop(queue)[-1]):
            if (form := tidy(raw, functions)) in seen:
                continue
            seen.add(form)
            # Roots and absolute values are rewritten as if signs were known, so rows must agree.
            if np.allclose(sample.values(form), values, 1e-9, 1e-12 * np.abs(values).max()):
                heapq.heappush(queue, (length := _length(form), next(order), form))
                if length < least:
                    least, best, n_left = length, form, _PATIENCE
            n_left -= 1
    return best


def _length(expression: Expression) -> float:
    sizes = {f"{abs(value):.9g}" for value, is_exponent in numbers(expression) if not is_exponent}
    nested = [  # people write x*y + x*z + 1, not x*(y + z) + 1
        size(base)
        for part in walk(expression)
        if len(terms := _scaled(part, 1)) > 1
        for term, _ in terms
        for base, w in factors_of(term)
        if w == 1 and len(_scaled(base, 1)) > 1
    ]
    n_reads = sum(isinstance(part, Variable) for part in walk(expression))
    return size(expression) + n_reads / 2 + 1.5 * len(sizes - {"0", "1"}) + sum(nested)


def _rewritten(expression: Expression) -> Iterator[Expression]:
    """Yield what multiplying out, factoring or completing a square gives, at any depth."""
    if (expanded := _expanded(expression)) != expression:
        yield expanded
    yield from _completed_squares(as_sum(expanded))
    match expression:
        case Sum(terms, offset):
            yield from _factored(expression)
            for i, (term, c) in enumerate(terms):
                for form in _rewritten(term):
                    yield add([*terms[:i], *_scaled(form, c), *terms[i + 1 :]], offset)
        case Product(factors):
            for i, (base, w) in enumerate(factors):
                for form in _rewritten(base):
                    parts = [(inner, own * w) for inner, own in factors_of(form)]
                    yield multiply([*factors[:i], *parts, *factors[i + 1 :]])
        case Call(function, argument):
            if function == "absolute":
                yield from (argument, add([(argument, -1)]))
            yield from (call(function, form) for form in _rewritten(argument))


def _completed_squares(total: Sum) -> Iterator[Expression]:
    coefficients = dict(total.terms)
    for term, b in total.terms:
        if a := coefficients.get(square := multiply([(term, 2)])):
            others = [(one, c) for one, c in total.terms if one not in (term, square)]
            completed = multiply([(add([(term, 1)], b / (2 * a)), 2)])
            yield add([*others, (completed, a)], total.offset - b**2 / (4 * a))


def _factored(total: Sum) -> Iterator[Expression]:
    """Take each factor out of the terms that have it, and out of all."""
    terms = _scaled(total, 1)
    for base, w in dict.fromkeys(one for term, _ in total.terms for one in factors_of(term)):
        having = [term for term in terms if dict(factors_of(term[0])).get(base, 0) / w >= 1]
        for group in [having] * (1 < len(having) < len(terms)) + [terms] * (len(terms) > 1):
            inner = add([(multiply([(term, 1), (base, -w)]), c) for term, c in group])
            others = [term for term in terms if term not in group]
            for form in dict.fromkeys([inner, _expanded(inner)]):
                yield add([*others, (multiply([(base, w), (form, 1)]), 1)])


def _expanded(expression: Expression) -> Expression:
    """Multiply out the sums, and their squares, that are terms or factors of an expression."""
    terms = []
    for term, coefficient in _scaled(expression, 1):
        parts: list[_Term] = [(constant(1), coefficient)]
        for base, w in factors_of(term):
            is_open = isinstance(base, Sum) and w in (1, 2)
            for own in [_scaled(base, 1)] * int(w) if is_open else [[(multiply([(base, w)]), 1.0)]]:
                parts = [(multiply([(a, 1), (b, 1)]), c * d) for a, c in parts for b, d in own]
            if len(parts) > _MOST_TERMS:
                return expression
        terms += parts
    return add(terms)


def _scaled(expression: Expression, factor: float) -> list[_Term]:
    """Return the terms of an expression times a number, with any offset as a term."""
    total = as_sum(expression)
    terms = [*total.terms, (constant(1), total.offset)]
    return [(term, factor * c) for term, c in terms if c]
