"""An `Expression` over a table's columns: its predictions, its term for the exports, its text."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from neurodiverse.estimators.variables import Source, is_present, read_variable, sources
from neurodiverse.export.equations import inline_text
from neurodiverse.export.graph import Detail, Graph, as_term
from neurodiverse.export.terms import Mark, Term
from neurodiverse.network.scaling import Doubles
from neurodiverse.symbolic.expressions import (
    Call,
    Expression,
    Product,
    Sum,
    Variable,
    evaluate,
    variables,
    walk,
)
from neurodiverse.tables import Column, Frame

Limits = Mapping[int, tuple[float, float]]
"""The clips of some columns, by their positions."""

_TOTAL = {"sine", "cosine", "tanh", "absolute"}
_KEEP_NAN = _TOTAL | {"exp", "log", "arcsine"}


def predict_formula(expression: Expression, columns: Sequence[Column], frame: Frame) -> Doubles:
    """Return an expression's value on each row, or NaN. Only the columns in it are read."""
    numbers = {i: columns[i].read(frame.column(i)) for i in positions_read(expression, columns)}
    for position, x in numbers.items():
        if np.isinf(x).any():
            raise ValueError(f"Column {columns[position].name!r} holds infinity.")
    return np.full(frame.n_rows, compute_formula(expression, columns, numbers, {}))


def compute_formula(
    expression: Expression,
    columns: Sequence[Column],
    numbers: Mapping[int, Doubles] | Doubles,
    limits: Limits,
) -> Any:
    """Return an expression's values or NaN, given each column's numbers by its position."""
    inputs = {}
    for index, (position, code) in _sources_read(expression, columns).items():
        x = read_variable(numbers[position], columns[position], code)
        inputs[index] = x.clip(*limits[position]) if position in limits else x
    with np.errstate(all="ignore"):
        return _value_or_nan(expression, inputs)


def trace_formula(
    expression: Expression, columns: Sequence[Column], detail: Detail, limits: Limits | None = None
) -> Term:
    """Return the term of what `compute_formula` computes.

    Only a full graph spells out its operations. The others keep the expression, to print it whole.
    """
    inputs = {}
    for index, (position, code) in _sources_read(expression, columns).items():
        value = read_variable(Term("input", position), columns[position], code)
        mark = Mark("column", position) if code is None else Mark("category", position, code)
        inputs[index] = Term("mark", value, mark)
        if limits and position in limits:
            clipped = inputs[index].clip(*limits[position])
            inputs[index] = Term("mark", clipped, Mark("clip", position))
    if detail != "full":
        return Term("formula", expression, *inputs.values())
    term: Term = as_term(_value_or_nan(expression, inputs) if inputs else evaluate(expression, {}))
    return term


def formula_text(expression: Expression, columns: Sequence[Column]) -> str:
    """Write an expression in the names of its columns, with all its digits."""
    return inline_text(Graph(columns, [trace_formula(expression, columns, "printed")], []))


def names_read(expression: Expression, columns: Sequence[Column]) -> tuple[str, ...]:
    """Return the names of the columns that an expression reads."""
    return tuple(columns[i].name for i in positions_read(expression, columns))


def positions_read(expression: Expression, columns: Sequence[Column]) -> list[int]:
    """Return the rising positions of the columns that an expression reads."""
    return sorted({source.position for source in _sources_read(expression, columns).values()})


def is_total(expression: Expression) -> bool:
    """Tell whether an expression is sure to be finite for all numbers of moderate size."""
    return all(
        all(w > 0 and w % 1 == 0 for _, w in part.factors)
        if isinstance(part, Product)
        else not isinstance(part, Call) or part.function in _TOTAL
        for part in walk(expression)
    )


def count_neurons(expression: Expression) -> tuple[int, int]:
    """Return the hidden neurons and the links of the network that an expression amounts to."""
    inner = expression.argument if isinstance(expression, Call) else expression
    match inner:
        case Sum(((Product(parts), _),)) | Sum(parts) | Product(parts):  # with a gain and a bias
            operands = [part for part, _ in parts]
        case _:
            operands = [inner]
    counts = [count_neurons(one) for one in operands if not isinstance(one, Variable)]
    return sum(1 + n for n, _ in counts), len(operands) + sum(n for _, n in counts)


def renumbered(expression: Expression, indices: Mapping[int, int]) -> Expression:
    """Return an expression with other positions for its variables, in the same order."""
    match expression:
        case Variable(index):
            return Variable(indices[index])
        case Sum(terms, offset):
            return Sum(tuple((renumbered(term, indices), c) for term, c in terms), offset)
        case Product(factors):
            return Product(tuple((renumbered(base, indices), w) for base, w in factors))
        case Call(function, argument):
            return Call(function, renumbered(argument, indices))


def _sources_read(expression: Expression, columns: Sequence[Column]) -> dict[int, Source]:
    every = sources(columns)
    return {index: every[index] for index in variables(expression)}


def _value_or_nan(expression: Expression, inputs: Mapping[int, Any]) -> Any:
    """Compute an expression on arrays or terms, with NaN wherever it has no finite value."""
    value = evaluate(expression, inputs)
    is_defined = abs(value) < np.inf
    for part in walk(expression):
        # Other functions may turn NaN into a number, as relu does in C but not in NumPy.
        if isinstance(part, Call) and part.function not in _KEEP_NAN:
            is_defined &= is_present(evaluate(part.argument, inputs))
    return np.where(is_defined, value, np.nan)
