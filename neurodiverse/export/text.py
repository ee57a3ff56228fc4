"""A model as lines of text that a person can read."""

import keyword
import math
import re
from collections.abc import Sequence
from itertools import count
from typing import Any

from neurodiverse.checks import check_integer
from neurodiverse.export.formulas import write_formulas
from neurodiverse.export.graph import Graph, trace
from neurodiverse.export.terms import Mark

# A form is its text and how tightly that binds.
_Form = tuple[str, int]
_CONDITION, _SUM, _PRODUCT, _POWER, _CALL, _NAME = range(6)
_COMPARISONS = {
    "less": " < ",
    "less_equal": " <= ",
    "equal": " == ",
    "not_equal": " != ",
    "greater_equal": " >= ",
    "greater": " > ",
    "bitwise_and": " and ",
}
_SHORT_NAMES = {"absolute": "abs", "minimum": "min", "maximum": "max", "arcsinh": "asinh"}


def to_text(model: Any, digits: int = 4) -> str:
    """Write a model as equations, in the names and the units of its columns.

    The clips are left out, so far outside the training range the equations differ from `predict`.

    Parameters
    ----------
    model : Network, Policy or fitted estimator
    digits : int, default 4
        The significant digits of each number.

    Returns
    -------
    str
        A line for each hidden neuron (``h1``), each value used more than once (``t1``) and each
        output. A condition in brackets, such as ``[colour = red]``, is 1 if it holds and else 0.
        In a recurrent network, ``previous(h1)`` is what ``h1`` was a step earlier.
    """
    check_integer("digits", digits, 1)
    graph = trace(model, "bare")
    text = _Text(graph, digits)
    write_formulas(graph, text)
    return "\n".join([*text.notes.values(), *text.lines])


class _Text:
    """A `Notation` that collects lines."""

    def __init__(self, graph: Graph, digits: int) -> None:
        self.notes: dict[tuple[int, str], str] = {}
        self.lines: list[str] = []
        self._graph, self._digits = graph, digits
        names = [column.name for column in (*graph.columns, *graph.targets)]
        self._neuron, self._shared = _free_prefix("h", names), _free_prefix("t", names)
        self._shared_numbers = count(1)

    def column(self, position: int) -> _Form:
        column = self._graph.columns[position]
        if column.kind == "date":
            self.notes[position, "date"] = f"# {_quote(column.name)} is in days since 1970-01-01"
        return _quote(column.name), _NAME

    def previous(self, neuron: int) -> _Form:
        self.notes[0, "state"] = "# previous(h) is h a step earlier, and 0 at the start"
        return f"previous({self._neuron}{neuron + 1})", _NAME

    def shift(self, form: _Form, origin: float) -> _Form:
        distance = repr(abs(origin)).removesuffix(".0")
        return f"({form[0]} {'-' if origin > 0 else '+'} {distance})", _NAME

    def sum(self, parts: Sequence[tuple[float, _Form]], offset: float, more_digits: int) -> _Form:
        if len(parts) == 1 and parts[0][0] == 1 and not offset:
            return parts[0][1]
        words = []
        for weight, form in parts:
            size = f"{abs(weight):.{self._digits}g}*"
            factor = "" if size == "1*" else size
            words.append(f"{' - ' if weight < 0 else ' + '}{factor}{_within(form, _PRODUCT)}")
        if offset or not parts:
            number = f"{' - ' if offset < 0 else ' + '}{abs(offset):.{self._digits + more_digits}g}"
            leads = len(parts) == 1 and (offset == 1 or parts[0][0] < 0 < offset)
            words.insert(0 if leads else len(words), number)
        text = "".join(words)
        if text.startswith(" - "):
            return "-" + text[3:], _SUM
        return text[3:], _SUM if len(words) > 1 else _PRODUCT if parts else _CALL

    def call(self, op: str, args: Sequence[_Form]) -> _Form:
        if op in _COMPARISONS:
            return _COMPARISONS[op].join(text for text, _ in args), _CONDITION
        if op == "multiply":
            return "*".join(_within(arg, _PRODUCT) for arg in args), _PRODUCT
        if op == "divide":
            return f"{_within(args[0], _PRODUCT)}/{_within(args[1], _POWER)}", _PRODUCT
        if op == "power":
            return f"{_within(args[0], _CALL)}^{_within(args[1], _CALL)}", _POWER
        return f"{_SHORT_NAMES.get(op, op)}({', '.join(text for text, _ in args)})", _CALL

    def name(self, form: _Form, mark: Mark | None) -> _Form:
        if mark is None:
            name = f"{self._shared}{next(self._shared_numbers)}"
        elif mark.role == "neuron":
            name = f"{self._neuron}{mark.position + 1}"
        elif mark.role == "score":
            name = f"score{mark.position}"
        elif mark.role == "output":
            name = self._output(self._graph.targets[mark.position].name)
        else:
            return self._input(mark), _NAME
        self.lines.append(f"{name} = {form[0]}")
        return name, _NAME

    def is_name(self, form: _Form) -> bool:
        return form[1] == _NAME

    def _output(self, name: str) -> str:
        if self._graph.meaning == "probabilities":
            return f"P({name if name.isdecimal() else _quote(name)})"
        is_taken = any(column.name == name for column in self._graph.columns)
        return f"predicted({_quote(name)})" if is_taken else _quote(name)

    def _input(self, mark: Mark) -> str:
        column = self._graph.columns[mark.position]
        name = _quote(column.name)
        if mark.role == "category":
            return f"[{name} = {_quote(column.categories[mark.code])}]"
        bounds = zip(("below", "above"), column.plausible, strict=True)
        if limits := [f"{side} {bound:.15g}" for side, bound in bounds if math.isfinite(bound)]:
            self.notes[mark.position, "range"] = f"# {name} is missing if {' or '.join(limits)}"
        if mark.role == "gap":
            return f"[{name} is missing]"
        self.notes[mark.position, "fill"] = f"# a missing {name} counts as {column.fill:.15g}"
        return name


def _within(form: _Form, tightness: int) -> str:
    return form[0] if form[1] >= tightness else f"({form[0]})"


def _quote(name: str) -> str:
    is_plain = name.isidentifier() and name.isprintable() and not keyword.iskeyword(name)
    return name if is_plain else repr(name)


def _free_prefix(prefix: str, names: Sequence[str]) -> str:
    while any(re.fullmatch(rf"{prefix}\d+", name) for name in names):
        prefix += "_"
    return prefix
