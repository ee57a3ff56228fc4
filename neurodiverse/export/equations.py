"""An equation for each neuron, shared value and output: what text and LaTeX have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import count

import numpy as np

from neurodiverse.checks import check_integer
from neurodiverse.export.graph import Graph
from neurodiverse.export.terms import Mark

Phrase = tuple[str, int]
"""Some text, and how tightly it binds."""

CONDITION, SUM, PRODUCT, POWER, CALL, NAME = range(6)
SHORT_NAMES = {"absolute": "abs", "minimum": "min", "maximum": "max", "arcsinh": "asinh"}


class Equations(ABC):
    """A `Notation` that collects lines. A subclass says how things are spelt."""

    names_readings = True

    def __init__(self, graph: Graph, digits: int) -> None:
        check_integer("digits", digits, 1)
        self.lines: list[str] = []
        self._graph, self._digits = graph, digits
        self._shared_numbers = count(1)

    def column(self, position: int) -> Phrase:
        """Write a column's name."""
        return self._quote(self._graph.columns[position].name), NAME

    def previous(self, neuron: int) -> Phrase:
        """Write what a hidden neuron emitted a step earlier."""
        return self._function("previous", self._variable("h", neuron + 1)), NAME

    def shift(self, form: Phrase, origin: float) -> Phrase:
        """Write ``form - origin``, without rounding."""
        distance, _ = self.exact(abs(origin))
        return self._bracket(f"{form[0]} {'-' if origin > 0 else '+'} {distance}"), NAME

    def exact(self, value: float) -> Phrase:
        """Write a number without rounding."""
        # A gene has no more digits than tell it from the next float32.
        short = (
            float(str(np.float32(value)))
            if abs(value) < 1e6 and np.float32(value) == value
            else value
        )
        return self._number(repr(float(short)).removesuffix(".0")), SUM if value < 0 else CALL

    def sum(self, parts: Sequence[tuple[float, Phrase]], offset: float, more_digits: int) -> Phrase:
        """Write a weighted sum, with rounded numbers."""
        if len(parts) == 1 and parts[0][0] == 1 and not offset:
            return parts[0][1]
        words = []
        for weight, form in parts:
            size, word = f"{abs(weight):.{self._digits}g}", self._within(form, PRODUCT)
            if size != "1":
                word = self._scaled(self._number(size), word)
            words.append(f"{' - ' if weight < 0 else ' + '}{word}")
        if offset or not parts:
            size = self._number(f"{abs(offset):.{self._digits + more_digits}g}")
            leads = len(parts) == 1 and (offset == 1 or parts[0][0] < 0 < offset)
            words.insert(0 if leads else len(words), f"{' - ' if offset < 0 else ' + '}{size}")
        text = "".join(words)
        if text.startswith(" - "):
            return "-" + text[3:], SUM
        return text[3:], SUM if len(words) > 1 else PRODUCT if parts else CALL

    @abstractmethod
    def call(self, op: str, args: Sequence[Phrase]) -> Phrase:
        """Write any other operation."""

    def name(self, form: Phrase, mark: Mark | None) -> Phrase:
        """Give a value a line of its own, unless it is an input, and return its name."""
        if mark is None or mark.role == "clip":
            name = self._variable("t", next(self._shared_numbers))
        elif mark.role == "neuron":
            name = self._variable("h", mark.position + 1)
        elif mark.role == "score":
            name = self._variable("score", mark.position)
        elif mark.role == "output":
            name = self._output(self._graph.targets[mark.position].name)
        else:
            return self._input(mark), NAME
        self.lines.append(f"{name} = {form[0]}")
        return name, NAME

    def is_name(self, form: Phrase) -> bool:
        """Tell whether a form is short enough to repeat."""
        return form[1] == NAME

    def _output(self, name: str) -> str:
        if self._graph.meaning == "probabilities":
            return f"P({name if name.isascii() and name.isdecimal() else self._quote(name)})"
        is_taken = any(column.name == name for column in self._graph.columns)
        return self._function("predicted", self._quote(name)) if is_taken else self._quote(name)

    def _input(self, mark: Mark) -> str:
        column = self._graph.columns[mark.position]
        name, _ = self.column(mark.position)
        if mark.role == "category":
            return f"[{name} = {self._quote(column.categories[mark.code])}]"
        if mark.role == "gap":
            return f"[{name}{self._prose(' is missing')}]"
        return name if mark.role == "column" else self._function(mark.role, name)

    def _within(self, form: Phrase, tightness: int) -> str:
        return form[0] if form[1] >= tightness else self._bracket(form[0])

    @abstractmethod
    def _quote(self, name: str) -> str:
        """Spell a user's text so that it stays text."""

    @abstractmethod
    def _prose(self, words: str) -> str:
        """Spell words of our own."""

    @abstractmethod
    def _variable(self, stem: str, number: int) -> str:
        """Spell a numbered variable so that no column can be taken for it."""

    @abstractmethod
    def _number(self, digits: str) -> str:
        """Spell a number that Python has formatted."""

    @abstractmethod
    def _scaled(self, number: str, text: str) -> str:
        """Spell a weight times a factor."""

    @abstractmethod
    def _bracket(self, text: str) -> str:
        """Put text in parentheses."""

    @abstractmethod
    def _function(self, name: str, *args: str) -> str:
        """Spell a call."""
