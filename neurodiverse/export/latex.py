"""A model as LaTeX in which names stay text; ``sympy.latex`` alone would read them as markup."""

from collections.abc import Sequence
from typing import Any

import sympy
from sympy.printing.latex import LatexPrinter

from neurodiverse.checks import check_integer
from neurodiverse.export.formulas import write_formulas
from neurodiverse.export.graph import Graph, trace
from neurodiverse.export.sympy import Expr, Expressions
from neurodiverse.export.terms import Mark

_ESCAPES = {character: "\\" + character for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def to_latex(model: Any, digits: int = 4) -> list[str]:
    """Write a small model as LaTeX, without its clips and the values that fill gaps.

    Parameters
    ----------
    model : Network, Policy or fitted estimator
        One with recurrent links is refused.
    digits : int, default 4
        The significant digits of each number.

    Returns
    -------
    list of str
        An equation, for math mode with amsmath, for each class, target or action.
    """
    check_integer("digits", digits, 1)
    graph = trace(model, "bare")
    notation = _Rounded(graph, digits)
    formulas = write_formulas(graph, notation)
    printer = _Printer({"symbol_names": notation.spellings})
    left = "P({})" if graph.meaning == "probabilities" else "{}"
    return [
        f"{left.format(_text(y.name))} = {printer.doprint(formula)}"
        for y, formula in zip(graph.targets, formulas, strict=True)
    ]


class _Printer(LatexPrinter):
    """sympy's own printer fails on a power of a Piecewise."""

    def _print_Piecewise(self, expr: Expr, exp: str | None = None) -> str:
        cases: str = super()._print_Piecewise(expr)
        return cases if exp is None else rf"\left({cases}\right)^{{{exp}}}"


class _Rounded(Expressions):
    """Expressions with short numbers, and with a symbol for each category and gap."""

    def __init__(self, graph: Graph, digits: int) -> None:
        super().__init__(graph)
        self._columns, self._digits = graph.columns, digits
        self.spellings = {self.column(i): _text(c.name) for i, c in enumerate(graph.columns)}

    def sum(self, parts: Sequence[tuple[float, Expr]], offset: float, more_digits: int) -> Expr:
        parts = [(float(f"{weight:.{self._digits}g}"), form) for weight, form in parts]
        return super().sum(parts, float(f"{offset:.{self._digits + more_digits}g}"), 0)

    def name(self, form: Expr, mark: Mark | None) -> Expr:
        if mark is None or mark.role in {"neuron", "score", "output"}:
            return form
        if mark.role == "column":
            return self.column(mark.position)
        column, symbol = self._columns[mark.position], sympy.Dummy()
        fact = "is missing" if mark.role == "gap" else f"= {column.categories[mark.code]}"
        self.spellings[symbol] = f"[{_text(f'{column.name} {fact}')}]"
        return symbol


def _text(name: str) -> str:
    return r"\text{" + "".join(_ESCAPES.get(c, c) if c.isprintable() else " " for c in name) + "}"
