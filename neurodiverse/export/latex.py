"""A model as LaTeX in which names stay text."""

from collections.abc import Sequence
from typing import Any

from neurodiverse.export.equations import (
    CALL,
    CONDITION,
    NAME,
    POWER,
    PRODUCT,
    SHORT_NAMES,
    SUM,
    Equations,
    Phrase,
)
from neurodiverse.export.formulas import write_formulas
from neurodiverse.export.graph import trace

_ESCAPES = {character: "\\" + character for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
_COMPARISONS = {
    "less": " < ",
    "less_equal": r" \leq ",
    "equal": " = ",
    "not_equal": r" \neq ",
    "greater_equal": r" \geq ",
    "greater": " > ",
    "bitwise_and": r" \wedge ",
}
_LAYOUTS = {
    "absolute": (r"\left|{}\right|", CALL),
    "sqrt": (r"\sqrt{{{}}}", CALL),
    "divide": (r"\frac{{{}}}{{{}}}", CALL),
    "where": (
        r"\begin{{cases}} {1} & \text{{if }} {0} \\ {2} & \text{{otherwise}} \end{{cases}}",
        SUM,
    ),
}
_COMMANDS = {"exp", "log", "sin", "cos", "tanh", "min", "max"}


def to_latex(model: Any, digits: int = 4) -> list[str]:
    """Write the equations of `to_text` as LaTeX, without its notes on gaps and dates.

    Parameters
    ----------
    model : Network, Policy or fitted estimator
    digits : int, default 4
        The significant digits of each number.

    Returns
    -------
    list of str
        An equation, for math mode with amsmath, for each hidden neuron (``h_{1}``), each value
        used more than once (``t_{1}``) and each class, target or action.
    """
    graph = trace(model, "printed")
    latex = _Latex(graph, digits)
    write_formulas(graph, latex)
    return latex.lines


class _Latex(Equations):
    """Math mode, in which users' names are upright and our variables have subscripts."""

    def call(self, op: str, args: Sequence[Phrase]) -> Phrase:
        texts = [text for text, _ in args]
        if op in _COMPARISONS:
            return _COMPARISONS[op].join(texts), CONDITION
        if op in _LAYOUTS:
            layout, tightness = _LAYOUTS[op]
            return layout.format(*texts), tightness
        if op == "multiply":
            return r" \cdot ".join(self._within(arg, PRODUCT) for arg in args), PRODUCT
        if op == "power":
            return f"{self._within(args[0], NAME)}^{{{texts[1]}}}", POWER
        return self._function(SHORT_NAMES.get(op, op), *texts), CALL

    def _quote(self, name: str) -> str:
        return self._prose("".join(_ESCAPES.get(c, c) if c.isprintable() else " " for c in name))

    def _prose(self, words: str) -> str:
        return rf"\text{{{words}}}"

    def _variable(self, stem: str, number: int) -> str:
        return f"{stem}_{{{number}}}" if len(stem) == 1 else rf"\mathit{{{stem}}}_{{{number}}}"

    def _number(self, digits: str) -> str:
        mantissa, _, exponent = digits.replace("inf", r"\infty").partition("e")
        return rf"{mantissa} \cdot 10^{{{int(exponent)}}}" if exponent else mantissa

    def _scaled(self, number: str, text: str) -> str:
        # Side by side, two numbers would read as one, and a fraction as a mixed number.
        needs_dot = text[0].isdigit() or text.startswith(r"\frac")
        return rf"{number} \cdot {text}" if needs_dot else rf"{number}\,{text}"

    def _bracket(self, text: str) -> str:
        return rf"\left({text}\right)"

    def _function(self, name: str, *args: str) -> str:
        command = f"\\{name}" if name in _COMMANDS else rf"\operatorname{{{name}}}"
        return command + self._bracket(", ".join(args))
