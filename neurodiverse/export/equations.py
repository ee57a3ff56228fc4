"""A model as text or LaTeX: an equation for each neuron, shared value and output."""

import keyword
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import count
from typing import Any

import numpy as np

from neurodiverse.checks import check_integer
from neurodiverse.export.escapes import escape_latex
from neurodiverse.export.formulas import write_formulas
from neurodiverse.export.graph import Graph, trace
from neurodiverse.export.paper import CALL, CONDITION, NAME, POWER, PRODUCT, SUM, Paper, Phrase
from neurodiverse.export.terms import Mark
from neurodiverse.symbolic.expressions import Expression

_NETWORK_DIGITS = 4
_SHORT_NAMES = {"absolute": "abs", "minimum": "min", "maximum": "max", "arcsinh": "asinh"}

_COMPARISONS = {  # in text, and in LaTeX
    "less": (" < ", " < "),
    "less_equal": (" <= ", r" \leq "),
    "equal": (" == ", " = "),
    "not_equal": (" != ", r" \neq "),
    "greater_equal": (" >= ", r" \geq "),
    "greater": (" > ", " > "),
    "bitwise_and": (" and ", r" \wedge "),
}
_FIELDS = {
    "hour": "the time of day in hours, with their fraction",
    "weekday": "0 on Monday and 6 on Sunday",
    "day": "the day of the month, from 1",
    "month": "1 in January and 12 in December",
}

_LATEX_LAYOUTS = {
    "absolute": (r"\left|{}\right|", CALL),
    "sqrt": (r"\sqrt{{{}}}", CALL),
    "divide": (r"\frac{{{}}}{{{}}}", CALL),
    "where": (
        r"\begin{{cases}} {1} & \text{{if }} {0} \\ {2} & \text{{otherwise}} \end{{cases}}",
        SUM,
    ),
}
_LATEX_COMMANDS = {"exp", "log", "sin", "cos", "arcsin", "tanh", "min", "max"}


def to_text(model: Any, digits: int | None = None) -> str:
    """Write a model as equations, in the names and the units of its columns.

    They are what `predict` computes, with any clip as ``min`` and ``max``.

    Parameters
    ----------
    model : Network, Policy or fitted estimator
    digits : int, optional
        The significant digits of each number. By default a network's have 4, and those of a
        formula, which its search has rounded already, keep all theirs.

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
    return "\n".join([*(f"# {note}" for note in graph.notes), *text.notes.values(), *text.lines])


def to_latex(model: Any, digits: int | None = None) -> list[str]:
    """Write the equations of `to_text` as LaTeX, without its notes on gaps and dates.

    Parameters
    ----------
    model : Network, Policy or fitted estimator
    digits : int, optional
        The significant digits of each number. By default a network's have 4, and those of a
        formula, which its search has rounded already, keep all theirs.

    Returns
    -------
    list of str
        An equation, for math mode with amsmath, for each hidden neuron (``h_{1}``), each value
        used more than once (``t_{1}``) and each class, target or action. A name may hold Latin
        letters and the Greek ones of mathematics; other scripts need XeLaTeX or LuaLaTeX.
    """
    graph = trace(model, "printed")
    latex = _Latex(graph, digits)
    write_formulas(graph, latex)
    return latex.lines


def inline_text(graph: Graph) -> str:
    """Write a graph's one output as a single expression, with Python's ``**`` for powers."""
    text: str = write_formulas(graph, _Inline(graph, None))[0][0]
    return text


class _Equations(ABC):
    """A `Notation` that collects lines. A subclass says how things are spelt."""

    names_readings = True
    expands: frozenset[str] = frozenset()
    _pi_spelling: tuple[str, str]  # the name of a column that would look the same, and our own

    def __init__(self, graph: Graph, digits: int | None) -> None:
        if digits is not None:
            check_integer("digits", digits, 1)
        self.lines: list[str] = []
        self._graph, self._formula_digits = graph, digits
        self._digits = digits or _NETWORK_DIGITS
        self._shared_numbers = count(1)
        namesake, pi = self._pi_spelling
        is_taken = any(column.name == namesake for column in graph.columns)
        self.pi = repr(math.pi) if is_taken else pi, NAME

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
        return self.number(repr(float(short)).removesuffix(".0")), SUM if value < 0 else CALL

    def sum(self, parts: Sequence[tuple[float, Phrase]], offset: float, more_digits: int) -> Phrase:
        """Write a weighted sum, with rounded numbers."""
        if len(parts) == 1 and parts[0][0] == 1 and not offset:
            return parts[0][1]
        words = []
        for weight, form in parts:
            size, word = f"{abs(weight):.{self._digits}g}", self.within(form, PRODUCT)
            if size != "1":
                word = self._scaled(self.number(size), word)
            words.append(f"{' - ' if weight < 0 else ' + '}{word}")
        if offset or not parts:
            size = self.number(f"{abs(offset):.{self._digits + more_digits}g}")
            leads = len(parts) == 1 and (offset == 1 or parts[0][0] < 0 < offset)
            words.insert(0 if leads else len(words), f"{' - ' if offset < 0 else ' + '}{size}")
        text = "".join(words)
        if text.startswith(" - "):
            return "-" + text[3:], SUM
        return text[3:], SUM if len(words) > 1 else PRODUCT if parts else CALL

    def formula(self, expression: Expression, inputs: Mapping[int, Phrase]) -> Phrase:
        """Write an expression as it would stand in a paper."""
        return Paper(self, inputs, self._formula_digits).write(expression)

    def product(self, factors: Sequence[Phrase]) -> Phrase:
        """Write factors side by side."""
        return reduce(self._scaled, (self.within(one, PRODUCT) for one in factors)), PRODUCT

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
        if mark.role == "value":
            return f"[{name} = {mark.code}]"
        if mark.role == "gap":
            return f"[{name}{self._prose(' is missing')}]"
        return name if mark.role == "column" else self._function(mark.role, name)

    def within(self, form: Phrase, tightness: int) -> str:
        """Return a form's text, in parentheses unless it binds so tightly."""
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
    def number(self, digits: str) -> str:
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


class _Text(_Equations):
    """Plain text, with notes on what the equations leave unsaid."""

    _power = "^"
    _pi_spelling = "pi", "pi"

    def __init__(self, graph: Graph, digits: int | None) -> None:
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
            return _COMPARISONS[op][0].join(text for text, _ in args), CONDITION
        if op == "multiply":
            return "*".join(self.within(arg, PRODUCT) for arg in args), PRODUCT
        if op == "divide":
            return f"{self.within(args[0], PRODUCT)}/{self.within(args[1], POWER)}", PRODUCT
        if op == "power":
            return self._power.join(self.within(arg, CALL) for arg in args), POWER
        return self._function(_SHORT_NAMES.get(op, op), *(text for text, _ in args)), CALL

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

    def number(self, digits: str) -> str:
        return digits

    def _scaled(self, number: str, text: str) -> str:
        return f"{number}*{text}"

    def _bracket(self, text: str) -> str:
        return f"({text})"

    def _function(self, name: str, *args: str) -> str:
        return f"{name}({', '.join(args)})"


class _Inline(_Text):
    """Plain text in which only the inputs have names."""

    _power = "**"

    def name(self, form: Phrase, mark: Mark | None) -> Phrase:
        return super().name(form, mark) if mark and mark.is_reading else form


def _free_prefix(prefix: str, names: Sequence[str]) -> str:
    while any(re.fullmatch(rf"{prefix}\d+", name) for name in names):
        prefix += "_"
    return prefix


class _Latex(_Equations):
    """Math mode, in which users' names are upright and our variables have subscripts."""

    _pi_spelling = "π", r"\pi"

    def formula(self, expression: Expression, inputs: Mapping[int, Phrase]) -> Phrase:
        def whole(form: Phrase) -> Phrase:
            """Bracket a name of several words, which would read as several factors."""
            has_parts = not form[0].startswith("[") and re.search(r"[ +*/-]", form[0])
            return (self._bracket(form[0]), NAME) if has_parts else form

        return super().formula(expression, {i: whole(form) for i, form in inputs.items()})

    def call(self, op: str, args: Sequence[Phrase]) -> Phrase:
        texts = [text for text, _ in args]
        if op in _COMPARISONS:
            return _COMPARISONS[op][1].join(texts), CONDITION
        if op in _LATEX_LAYOUTS:
            layout, tightness = _LATEX_LAYOUTS[op]
            return layout.format(*texts), tightness
        if op == "multiply":
            return r" \cdot ".join(self.within(arg, PRODUCT) for arg in args), PRODUCT
        if op == "power":
            tightness = CALL if texts[0].startswith(r"\left|") else NAME  # bars are brackets
            return f"{self.within(args[0], tightness)}^{{{texts[1]}}}", POWER
        return self._function(_SHORT_NAMES.get(op, op), *texts), CALL

    def _quote(self, name: str) -> str:
        return escape_latex(name)

    def _prose(self, words: str) -> str:
        return rf"\text{{{words}}}"

    def _variable(self, stem: str, number: int) -> str:
        return f"{stem}_{{{number}}}" if len(stem) == 1 else rf"\mathit{{{stem}}}_{{{number}}}"

    def number(self, digits: str) -> str:
        mantissa, _, exponent = digits.replace("inf", r"\infty").partition("e")
        return rf"{mantissa} \cdot 10^{{{int(exponent)}}}" if exponent else mantissa

    def _scaled(self, number: str, text: str) -> str:
        # Side by side, two numbers would read as one, and a fraction as a mixed number.
        needs_dot = text[0].isdigit() or text.startswith(r"\frac")
        return rf"{number} \cdot {text}" if needs_dot else rf"{number}\,{text}"

    def _bracket(self, text: str) -> str:
        return rf"\left({text}\right)"

    def _function(self, name: str, *args: str) -> str:
        word = name.replace("_", r"\_")  # a user's function is named by an identifier
        command = f"\\{name}" if name in _LATEX_COMMANDS else rf"\operatorname{{{word}}}"
        return command + self._bracket(", ".join(args))
