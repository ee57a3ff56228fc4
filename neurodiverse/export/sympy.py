"""A model as sympy expressions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy

from neurodiverse.export.algebra import as_sympy
from neurodiverse.export.formulas import write_formulas
from neurodiverse.export.graph import Graph, as_term, run_function, trace
from neurodiverse.export.held import (
    Abs,
    Max,
    Min,
    Mod,
    Piecewise,
    exp,
    floor,
    node,
    number,
    sign,
    tanh,
)
from neurodiverse.export.terms import Mark, Term, walk
from neurodiverse.functions import OUTPUTS
from neurodiverse.symbolic.expressions import Expression

_Expr = Any

_CLASSES = {
    "multiply": sympy.Mul,
    "power": sympy.Pow,
    "minimum": Min,
    "maximum": Max,
    "absolute": Abs,
    "sign": sign,
    "floor": floor,
    "remainder": Mod,
    "exp": exp,
    "log": sympy.log,
    "sin": sympy.sin,
    "cos": sympy.cos,
    "tanh": tanh,
    "arcsin": sympy.asin,
    "arcsinh": sympy.asinh,
    "less": sympy.Lt,
    "less_equal": sympy.Le,
    "equal": sympy.Eq,
    "not_equal": sympy.Ne,
    "greater_equal": sympy.Ge,
    "greater": sympy.Gt,
}


def to_sympy(model: Any, clip: bool = True) -> list[_Expr]:
    """Convert a model to sympy expressions, in the names and the units of its columns.

    Parameters
    ----------
    model : Network, Policy or fitted estimator
        One with recurrent links is refused.
    clip : bool, default True
        Whether to fill a gap in any column, and to clip inputs and targets, as `predict` does.
        Without that the formulas are shorter, but differ from `predict` wherever a clip applies,
        and take gaps only where training had some. A policy's actions are always held within
        their bounds. A `FormulaRegressor` has no clip, so this does not affect it.

    Returns
    -------
    list of sympy.Expr
        One for each column of ``predict_proba``, target or action. A column is ``Symbol(name)``,
        with the names x0, x1 and so on if the model has none.
    """
    graph = trace(model, "clipped" if clip else "bare")
    return write_formulas(graph, _Expressions([sympy.Symbol(one.name) for one in graph.columns]))


class _Expressions:
    """A `Notation` of sympy expressions."""

    names_readings = False
    expands = frozenset({"softplus"})

    def __init__(self, symbols: Sequence[_Expr]) -> None:
        self._symbols = symbols

    def column(self, position: int) -> _Expr:
        """Return a column's symbol."""
        return self._symbols[position]

    def previous(self, neuron: int) -> _Expr:
        """Refuse, since an expression holds no state."""
        raise ValueError(
            "A network with recurrent links has no formula in its inputs alone. "
            "Use to_text, to_latex, to_c or to_onnx."
        )

    def shift(self, form: _Expr, origin: float) -> _Expr:
        """Return ``form - origin``."""
        return node(sympy.Add, number(-origin), form)

    def exact(self, value: float) -> _Expr:
        """Return a number."""
        return number(value)

    def sum(self, parts: Sequence[tuple[float, _Expr]], offset: float, more_digits: int) -> _Expr:
        """Return a weighted sum."""
        terms = [form if weight == 1 else _product(number(weight), form) for weight, form in parts]
        if offset or not terms:
            terms.insert(0, number(offset))
        return terms[0] if len(terms) == 1 else node(sympy.Add, *terms)

    def formula(self, expression: Expression, inputs: Mapping[int, _Expr]) -> _Expr:
        """Return an expression, with exact fractions and pi."""
        return as_sympy(expression, inputs, _defined)

    def call(self, op: str, args: Sequence[_Expr]) -> _Expr:
        """Return any other operation."""
        match op:
            case "sqrt":
                return node(sympy.Pow, *args, sympy.S.Half)
            case "divide":
                inverse = node(sympy.Pow, args[1], sympy.S.NegativeOne)
                return inverse if args[0] is sympy.S.One else _product(args[0], inverse)
            case "relu":
                return node(Max, sympy.S.Zero, *args)
            case "rint":
                return node(floor, node(sympy.Add, sympy.S.Half, *args))
            case "bitwise_and":
                return sympy.And(*args)
            case "where":
                return Piecewise((args[1], args[0]), (args[2], sympy.true))
        return node(_CLASSES[op], *args)

    def name(self, form: _Expr, mark: Mark | None) -> _Expr:
        """Return the expression itself, which all its users share."""
        return form

    def is_name(self, form: _Expr) -> bool:
        """Allow any expression to be repeated."""
        return True


def _defined(function: str, argument: _Expr) -> _Expr:
    """Write out an output function that sympy has no name for."""
    record, x = OUTPUTS[OUTPUTS.number(function)], Term("input", 0)
    value = run_function(record, x, 1.0)
    # A choice in a user's function may turn NaN into a number.
    if record.recipe and any(term.op == "where" for term in walk([value])):
        value = np.where(x >= -np.inf, value, np.nan)
    return write_formulas(Graph([], [as_term(value)], []), _Expressions([argument]))[0]


def _product(first: _Expr, second: _Expr) -> _Expr:
    return node(sympy.Mul, first, *(second.args if second.is_Mul else [second]))
