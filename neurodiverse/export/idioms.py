"""Definitions as people write them: ``softplus(t)`` for its stable form, and powers for logarithms.

C and ONNX compute a definition as it stands. The formulas are written from `abbreviate`'s graph.
"""

from collections.abc import Collection, Sequence
from functools import reduce
from operator import mul
from typing import Any

import numpy as np

from neurodiverse.export.graph import Graph
from neurodiverse.export.terms import Powers, Term, walk
from neurodiverse.functions import builtin

_ARGUMENT: Any = Term("argument")
_IDIOMS: dict[str, Term] = {
    "softplus": builtin.softplus(_ARGUMENT, 1.0),
    "relu": builtin.relu(_ARGUMENT, 1.0),
    "log": builtin.log(_ARGUMENT, 1.0),
    "absolute": np.sqrt(_ARGUMENT**2),  # a distance over one link
}


def abbreviate(graph: Graph, but: Collection[str] = ()) -> Graph:
    """Return a graph in which each idiom is one operation, except those named in `but`."""
    idioms = {op: pattern for op, pattern in _IDIOMS.items() if op not in but}
    new: dict[Term, Any] = {}
    for term in walk(graph.roots):
        op, args = _recognise(term, idioms)
        if op == "mark" and isinstance(powers := args[1], Powers):
            new[term] = _power_product([new[base] for base in powers.bases], powers.exponents)
        else:
            new[term] = Term(op, *(new[arg] if isinstance(arg, Term) else arg for arg in args))
    outputs, state = ([new[term] for term in terms] for terms in (graph.outputs, graph.state))
    return graph._replace(outputs=outputs, state=state)


def _recognise(term: Term, idioms: dict[str, Term]) -> tuple[str, Sequence[Any]]:
    """Return the operation and the arguments of the idiom that a term is, or else its own."""
    for op, pattern in idioms.items():
        arguments: list[Any] = []
        if _matches(pattern, term, arguments):
            return op, arguments[:1]
    return term.op, term.args


def _matches(pattern: Any, value: Any, arguments: list[Any]) -> bool:
    """Tell whether a value has a pattern's form, and collect what stands for its argument."""
    if pattern is _ARGUMENT:
        arguments.append(value)
        return value is arguments[0]
    if not isinstance(pattern, Term):
        return isinstance(value, float) and value == pattern
    return (
        isinstance(value, Term)
        and value.op == pattern.op
        and all(_matches(*pair, arguments) for pair in zip(pattern.args, value.args, strict=True))
    )


def _power_product(bases: Sequence[Term], exponents: Sequence[float]) -> Term:
    above: list[Any] = []
    below: list[Any] = []
    for base, exponent in zip(bases, exponents, strict=True):
        is_whole = exponent % 1 == 0
        if not is_whole and np.rint(exponent) % 2:
            above.append(Term("sign", base))
        if exponent:
            size = base if is_whole else abs(base)
            (above if exponent > 0 else below).append(_raised(size, abs(exponent)))
    numerator, denominator = (reduce(mul, factors or [1.0]) for factors in (above, below))
    return Term("divide", numerator, denominator)


def _raised(base: Any, exponent: float) -> Any:
    return base if exponent == 1 else np.sqrt(base) if exponent == 0.5 else base**exponent
