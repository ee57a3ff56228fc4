"""Running a function's definition on terms, and rolling its loop over the links up again.

An ensemble has too many links for a term each. So an activation runs once for each number of
links, on placeholders. There ``x[i]`` is an *item* of a vector, what is done to the items of one
link is done to their vectors, and a total that takes in item after item becomes a *run*. What
does not fit that pattern stays unrolled.
"""

import functools
from collections.abc import Sequence
from typing import Any

from neurodiverse.export.terms import NEUTRAL, Term, Value, as_number, is_term, walk
from neurodiverse.functions import Function
from neurodiverse.network import Floats

# How the items of a run are combined, by the operation that takes them in.
_FOLDS = {op: op for op in NEUTRAL} | {"subtract": "add", "divide": "multiply"}


class _Vector(Term):
    """A value for each link."""

    __slots__ = ()


class _Scalar(Term):
    """A term that may also be ``item(vector, i)`` or ``run(op, initial, vector, start, stop)``."""

    __slots__ = ()

    @classmethod
    def apply(cls, op: str, *args: Any) -> Any:
        if op in _FOLDS:
            args = tuple(as_number(arg, cls) for arg in args)
        if op in _FOLDS and is_term(args[1], "item") and (run := _longer_run(op, *args)):
            return cls("run", op, *run)
        links = {arg.args[1] for arg in args if is_term(arg, "item")}
        if len(links) != 1:
            return super().apply(op, *args)
        vectors = [arg.args[0] if is_term(arg, "item") else arg for arg in args]
        return cls("item", _vector(op, *vectors), *links)


@functools.lru_cache(maxsize=1024)
def _vector(op: str, *args: Any) -> Any:
    """Return the very same term at every turn of a loop."""
    return _Vector.apply(op, *args)


def _longer_run(op: str, total: Any, item: Term) -> tuple[Any, ...] | None:
    """If `total` has just taken in the previous item, return the run that takes in this one too."""
    vector, i = item.args
    if is_term(total, "run"):
        run_op, initial, taken, start, stop = total.args
        goes_on = run_op == op and taken is vector and stop == i
        return (initial, vector, start, i + 1) if goes_on else None
    if is_term(total, op) and is_term(total.args[1], "item"):
        initial, (taken, previous) = total.args[0], total.args[1].args
    elif is_term(total, "item"):
        initial, (taken, previous) = NEUTRAL.get(op), total.args
        if taken is not vector and taken.op == op:  # the first turn looked like any other step
            initial, taken = taken.args
    else:
        return None
    starts = taken is vector and previous == i - 1 and not isinstance(initial, _Vector | None)
    return (initial, vector, i - 1, i + 1) if starts else None


_PLACEHOLDERS = _Vector("x"), _Vector("w"), _Vector("c")


def call(function: Function, *args: Any) -> Any:
    """Run a definition on terms."""
    try:
        value = function.value(*args)
        return as_number(value, type(value)) if isinstance(value, Term) else float(value)
    except (TypeError, AttributeError, IndexError, ValueError) as error:
        raise ValueError(f"The function {function.name!r} cannot be exported: {error}.") from error


@functools.lru_cache(maxsize=1024)
def _template(function: Function, n: int) -> tuple[Any, list[Term]]:
    """Return an activation's value for `n` links, and the scalar steps to it."""
    x, w, c = ([_Scalar("item", vector, i) for i in range(n)] for vector in _PLACEHOLDERS)
    value = call(function, x, w, c, n)
    return value, [term for term in walk([value]) if isinstance(term, _Scalar)]


@functools.lru_cache(maxsize=1024)
def _vector_steps(vector: Term) -> list[Term]:
    steps = walk([vector], lambda term: isinstance(term, _Vector))
    return [term for term in steps if isinstance(term, _Vector) and term.args]


def activate(function: Function, x: Sequence[Term], w: Floats, c: Floats) -> Value:
    """Return an activation's value, given the sources, weights and centres of one link or more."""
    result, steps = _template(function, len(x))
    values: dict[Any, Any] = {}

    def bound(args: Sequence[Any]) -> list[Any]:
        return [values[arg] if isinstance(arg, Term) else arg for arg in args]

    def evaluate(vector: Term, *links: Any) -> Any:
        values.update(zip(_PLACEHOLDERS, links, strict=True))
        for step in _vector_steps(vector):
            values[step] = Term.apply(step.op, *bound(step.args))
        return values[vector]

    for step in steps:
        if step.op == "item":
            vector, i = step.args
            values[step] = evaluate(vector, x[i], float(w[i]), float(c[i]))
        elif step.op == "run":
            op, initial, vector, start, stop = step.args
            tables = Term("table", w[start:stop]), Term("table", c[start:stop])
            body = evaluate(vector, Term("vector", *x[start:stop]), *tables)
            values[step] = Term.apply(op, *bound([initial]), Term("fold", _FOLDS[op], body))
        else:
            values[step] = Term.apply(step.op, *bound(step.args))
    value: Value = bound([result])[0]
    return value
