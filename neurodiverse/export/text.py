"""A model as lines of text that a person can read."""

import keyword
import re
from collections.abc import Sequence
from typing import Any

from neurodiverse.export.equations import (
    CALL,
    CONDITION,
    POWER,
    PRODUCT,
    SHORT_NAMES,
    Equations,
    Phrase,
)
from neurodiverse.export.formulas import write_formulas
from neurodiverse.export.graph import Graph, trace
from neurodiverse.export.terms import Mark

_COMPARISONS = {
    "less": " < ",
    "less_equal": " <= ",
    "equal": " == ",
    "not_equal": " != ",
    "greater_equal": " >= ",
    "greater": " > ",
    "bitwise_and": " and ",
}
_FIELDS = {
    "hour": "the time of day in hours, with their fraction",
    "weekday": "0 on Monday and 6 on Sunday",
    "day": "the day of the month, from 1",
    "month": "1 in January and 12 in December",
}


def to_text(model: Any, digits: int = 4) -> str:
    """Write a model as equations, in the names and the units of its columns.

    They are what `predict` computes, with any clip as ``min`` and ``max``.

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
    graph = trace(model, "printed")
    text = _Text(graph, digits)
    write_formulas(graph, text)
    return "\n".join([*text.notes.values(), *text.lines])


class _Text(Equations):
    """Plain text, with notes on what the equations leave unsaid."""

    def __init__(self, graph: Graph, digits: int) -> None:
        super().__init__(graph, digits)
        self.notes: dict[tuple[int, str], str] = {}
        names = [column.name for column in (*graph.columns, *graph.targets)]
        self._stems = {stem: _free_prefix(stem, names) for stem in ("h", "t", "score")}

    def column(self, position: int) -> Phrase:
        form = super().column(position)
        if measure := self._graph.columns[position].measure:
            self.notes[position, "measure"] = f"# {form[0]} is in {repr(measure)[1:-1]}"
        return form

    def previous(self, neuron: int) -> Phrase:
        self.notes[0, "state"] = "# previous(h) is h a step earlier, and 0 at the start"
        return super().previous(neuron)

    def call(self, op: str, args: Sequence[Phrase]) -> Phrase:
        if op in _COMPARISONS:
            return _COMPARISONS[op].join(text for text, _ in args), CONDITION
        if op == "multiply":
            return "*".join(self._within(arg, PRODUCT) for arg in args), PRODUCT
        if op == "divide":
            return f"{self._within(args[0], PRODUCT)}/{self._within(args[1], POWER)}", PRODUCT
        if op == "power":
            return f"{self._within(args[0], CALL)}^{self._within(args[1], CALL)}", POWER
        return self._function(SHORT_NAMES.get(op, op), *(text for text, _ in args)), CALL

    def _input(self, mark: Mark) -> str:
        column = self._graph.columns[mark.position]
        name = self._quote(column.name)
        if column.flags_gaps and mark.role not in {"category", "gap"}:
            self.notes[mark.position, "fill"] = f"# a missing {name} counts as {column.fill:.15g}"
        if mark.role in _FIELDS:
            self.notes[0, mark.role] = f"# {mark.role}(date) is {_FIELDS[mark.role]}"
        return super()._input(mark)

    def _quote(self, name: str) -> str:
        is_plain = name.isidentifier() and name.isprintable() and not keyword.iskeyword(name)
        return name if is_plain else repr(name)

    def _prose(self, words: str) -> str:
        return words

    def _variable(self, stem: str, number: int) -> str:
        return f"{self._stems[stem]}{number}"

    def _number(self, digits: str) -> str:
        return digits

    def _scaled(self, number: str, text: str) -> str:
        return f"{number}*{text}"

    def _bracket(self, text: str) -> str:
        return f"({text})"

    def _function(self, name: str, *args: str) -> str:
        return f"{name}({', '.join(args)})"


def _free_prefix(prefix: str, names: Sequence[str]) -> str:
    while any(re.fullmatch(rf"{prefix}\d+", name) for name in names):
        prefix += "_"
    return prefix
