"""An `Expression` over a table's columns: its predictions, its term for the exports, its text."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from neurodiverse.estimators.variables import Source, is_present, read_variable, sources
from neurodiverse.export.equations import inline_text
from neurodiverse.export.graph import Detail, Graph, as_term
from neurodiverse.export.terms import Mark, Term
from neurodiverse.network.scaling import Doubles
from neurodiverse.symbolic.expressions import Call, Expression, evaluate, variables, walk
from neurodiverse.tables import Column, Frame

_KEEP_NAN = {"sine", "cosine", "exp", "log", "tanh", "arcsine", "absolute"}


def predict_formula(expression: Expression, columns: Sequence[Column], frame: Frame) -> Doubles:
    """Return an expression's value on each row, or NaN. Only the columns in it are read."""
    read = _sources_read(expression, columns)
    numbers = {i: columns[i].read(frame.column(i)) for i in _positions(read)}
    for position, x in numbers.items():
        if np.isinf(x).any():
            raise ValueError(f"Column {columns[position].name!r} holds infinity.")
    inputs = {
        index: read_variable(numbers[position], columns[position], code)
        for index, (position, code) in read.items()
    }
    with np.errstate(all="ignore"):
        return np.full(frame.n_rows, _value_or_nan(expression, inputs))


def trace_formula(expression: Expression, columns: Sequence[Column], detail: Detail) -> Term:
    """Return the term of what `predict_formula` computes.

    Only a full graph spells out its operations. The others keep the expression, to print it whole.
    """
    inputs = {}
    for index, (position, code) in _sources_read(expression, columns).items():
        value = read_variable(Term("input", position), columns[position], code)
        mark = Mark("column", position) if code is None else Mark("category", position, code)
        inputs[index] = Term("mark", value, mark)
    if detail != "full":
        return Term("formula", expression, *inputs.values())
    term: Term = as_term(_value_or_nan(expression, inputs) if inputs else evaluate(expression, {}))
    return term


def formula_text(expression: Expression, columns: Sequence[Column]) -> str:
    """Write an expression in the names of its columns, with all its digits."""
    return inline_text(Graph(columns, [trace_formula(expression, columns, "printed")], []))


def names_read(expression: Expression, columns: Sequence[Column]) -> tuple[str, ...]:
    """Return the names of the columns that an expression reads."""
    return tuple(columns[i].name for i in _positions(_sources_read(expression, columns)))


def _sources_read(expression: Expression, columns: Sequence[Column]) -> dict[int, Source]:
    every = sources(columns)
    return {index: every[index] for index in variables(expression)}


def _positions(read: Mapping[int, Source]) -> list[int]:
    return sorted({source.position for source in read.values()})


def _value_or_nan(expression: Expression, inputs: Mapping[int, Any]) -> Any:
    """Compute an expression on arrays or terms, with NaN wherever it has no finite value."""
    value = evaluate(expression, inputs)
    is_defined = abs(value) < np.inf
    for part in walk(expression):
        # Other functions may turn NaN into a number, as relu does in C but not in NumPy.
        if isinstance(part, Call) and part.function not in _KEEP_NAN:
            is_defined &= is_present(evaluate(part.argument, inputs))
    return np.where(is_defined, value, np.nan)
