"""A graph as formulas for people: scaling, weights, gains and biases merge into plain sums."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neurodiverse.export.graph import Graph
from neurodiverse.export.idioms import abbreviate
from neurodiverse.export.terms import CONDITIONS, Mark, Term, operands, walk
from neurodiverse.symbolic.expressions import Expression, variables
from neurodiverse.tables import Column

Form = Any
"""An expression as a notation writes it."""

_THRESHOLDS = CONDITIONS | {"minimum", "maximum"}
_FAR = 10  # a centre this many spreads from 0 would cost a rounded formula its digits


class Notation(Protocol):
    """How formulas are written."""

    names_readings: bool
    """Whether a value such as a date's weekday is written by its name alone."""

    expands: frozenset[str]
    """The idioms that it has no name for, and writes out."""

    def column(self, position: int) -> Form:
        """Write a column."""

    def previous(self, neuron: int) -> Form:
        """Write what a hidden neuron emitted a step earlier."""

    def shift(self, form: Form, origin: float) -> Form:
        """Write ``form - origin``, without rounding."""

    def exact(self, value: float) -> Form:
        """Write a number without rounding."""

    def sum(self, parts: Sequence[tuple[float, Form]], offset: float, more_digits: int) -> Form:
        """Write a weighted sum, whose offset needs `more_digits` than other numbers."""

    def formula(self, expression: Expression, inputs: Mapping[int, Form]) -> Form:
        """Write an expression, given the form of each of its variables."""

    def call(self, op: str, args: Sequence[Form]) -> Form:
        """Write any other operation. Products and extremes take any number of arguments."""

    def name(self, form: Form, mark: Mark | None) -> Form:
        """Return what stands for a marked value, or for one that is used more than once."""

    def is_name(self, form: Form) -> bool:
        """Tell whether a form is short enough to repeat."""


def check_distinct(columns: Sequence[Column]) -> None:
    """Refuse columns that a formula could not tell apart."""
    for name, n_uses in Counter(column.name for column in columns).most_common(1):
        if n_uses > 1:
            raise ValueError(f"A formula needs distinct names, but {n_uses} columns are {name!r}.")


def write_formulas(graph: Graph, notation: Notation) -> list[Form]:
    """Return the form of each output."""
    check_distinct(graph.columns)
    with np.errstate(all="ignore"):
        return _Writer(abbreviate(graph, notation.expands), notation).outputs()


def _more_digits(offset: float, spread: float) -> int:
    """Return the further digits that an offset needs, to show changes of some spread."""
    spreads = np.divide(abs(offset), spread)
    return int(math.log10(spreads)) if _FAR < spreads < math.inf else 0


@dataclass(frozen=True, eq=False)
class _Sum:
    """``Σ weight * form + offset`` for each of n links; a scalar has n = 1."""

    forms: NDArray[np.object_]  # (n_parts, n)
    weights: NDArray[np.float64]  # (n_parts, n)
    offset: NDArray[np.float64]  # (n,)

    @classmethod
    def of(cls, forms: Sequence[Any], weight: ArrayLike = 1.0, offset: ArrayLike = 0.0) -> _Sum:
        """Return a sum that has one part for each link."""
        n = len(forms)
        return cls(np.fromiter(forms, object)[None], np.full((1, n), weight), np.full(n, offset))

    @classmethod
    def constant(cls, numbers: ArrayLike) -> _Sum:
        """Return a sum that has no parts."""
        offset = np.asarray(numbers, np.float64)
        return cls(np.empty((0, len(offset)), object), np.empty((0, len(offset))), offset)

    def __len__(self) -> int:
        return len(self.offset)

    @property
    def is_constant(self) -> bool:
        """Whether there are no parts."""
        return len(self.forms) == 0

    @property
    def is_single(self) -> bool:
        """Whether there is one part for each link."""
        return len(self.forms) == 1

    @property
    def is_multiple(self) -> bool:
        """Whether there is one part for each link, and no offset."""
        return self.is_single and not self.offset.any()

    @property
    def slope(self) -> NDArray[np.float64]:
        """The first part's weights, with 1 for any whose powers might overflow."""
        return np.where(np.abs(np.log10(np.abs(self.weights[0]))) < 20, self.weights[0], 1)

    def times(self, factor: Any) -> _Sum:
        """Multiply by a number, or by one for each link."""
        offset = self.offset * factor
        return _Sum(_widen(self.forms, len(offset)), self.weights * factor, offset)

    def over(self, divisor: NDArray[np.float64]) -> _Sum:
        """Divide by a number for each link; a weight that equals it becomes exactly 1."""
        return _Sum(self.forms, self.weights / divisor, self.offset / divisor)

    def plus(self, other: _Sum) -> _Sum:
        """Add another sum."""
        offset = self.offset + other.offset
        forms = [_widen(one.forms, len(offset)) for one in (self, other)]
        weights = [_widen(one.weights, len(offset)) for one in (self, other)]
        return _Sum(np.concatenate(forms), np.concatenate(weights), offset)

    def total(self) -> _Sum:
        """Add up the links."""
        forms, weights = self.forms.T.reshape(-1, 1), self.weights.T.reshape(-1, 1)
        return _Sum(forms, weights, self.offset.sum(keepdims=True))

    def rows(self) -> Iterator[tuple[list[tuple[float, Any]], float]]:
        """Yield each link's weights and forms, each form once and none in vain, and its offset."""
        lists = self.weights.T.tolist(), self.forms.T.tolist(), self.offset.tolist()
        for weights, forms, offset in zip(*lists, strict=True):
            if len(forms) == 1:
                yield [(weights[0], forms[0])] if weights[0] else [], offset
                continue
            parts: dict[int, tuple[float, Any]] = {}
            for weight, form in zip(weights, forms, strict=True):
                parts[id(form)] = weight + parts.get(id(form), (0.0,))[0], form
            yield [part for part in parts.values() if part[0]], offset


def _widen(array: NDArray[Any], n: int) -> NDArray[Any]:
    return array if array.shape[1] == n else array.repeat(n, axis=1)


def _factor_out(op: str, args: list[_Sum]) -> tuple[ArrayLike, list[_Sum]]:
    """Move weights out of an operation; return their joint factor, and the arguments without them.

    A distance then shows its centre in the column's own units: ``0.1*abs(age - 45)``.
    """
    a, b = args[0], args[-1]
    if op == "absolute" and a.is_single:
        return np.abs(a.slope), [a.over(a.slope)]
    if op == "power" and a.is_single and b.is_constant:
        is_whole = not (b.offset % 1).any()
        if is_whole or a.is_multiple:
            slope = a.slope if is_whole else np.abs(a.slope)  # a sign decides a root's domain
            return slope**b.offset, [a.over(slope), b]
    if op in {"multiply", "divide"} and a.is_multiple and b.is_multiple:
        return getattr(np, op)(a.slope, b.slope), [a.over(a.slope), b.over(b.slope)]
    return 1.0, args


class _Writer:
    def __init__(self, graph: Graph, notation: Notation) -> None:
        self._graph, self._notation = graph, notation
        self._sums: dict[Term, _Sum] = {}
        self._sources: dict[Term, tuple[Form, float, float]] = {}

    def outputs(self) -> list[Form]:
        uses = walk(self._graph.roots, lambda term: not self._is_named(term))
        for term, n_uses in uses.items():
            value = self._convert(term)
            self._sums[term] = self._shared(term, value) if n_uses > 1 else value
        return [self._forms(self._sums[output])[0] for output in self._graph.outputs]

    def _is_named(self, term: Term) -> bool:
        return self._notation.names_readings and term.op == "mark" and term.args[1].is_reading

    def _convert(self, term: Term) -> _Sum:
        notation = self._notation
        match term.op, term.args:
            case "input", (position,):
                return _Sum.of([notation.column(position)])
            case "state", (_, neuron):
                return _Sum.of([notation.previous(neuron)])
            case "mark", (_, mark) if self._is_named(term):
                return _Sum.of([notation.name(None, mark)])
            case "mark", (value, mark):
                return self._marked(self._sum(value), mark)
            case "formula", (expression, *inputs):
                forms = [self._forms(self._sums[one])[0] for one in inputs]
                by_index = dict(zip(variables(expression), forms, strict=True))
                return _Sum.of([notation.formula(expression, by_index)])
            case "vector", sources:
                return _Sum.of(*zip(*map(self._source, sources), strict=True))
            case "table", (numbers,):
                return _Sum.constant(numbers)
            case "lookup", (column, numbers):
                return _Sum.of([notation.name(self._look_up(column.args[0], numbers), None)])
            case "fold", ("add", vector):
                return self._sums[vector].total()
            case "fold", (op, vector):
                return _Sum.of([notation.call(op, self._forms(self._sums[vector]))])
        if any(len(self._sums[operand]) > 1 for operand in operands(term)):
            # A scalar that meets a vector is used once for each link.
            self._sums.update({a: self._shared(a, self._sums[a]) for a in operands(term)})
        args = [self._sum(arg) for arg in term.args]
        is_limited = term.op in _THRESHOLDS and not isinstance(term.args[1], Term)
        if is_limited and len(args[0]) == 1 and not args[0].is_constant:
            return _Sum.of([self._compare(term.op, args[0], term.args[1])])
        return self._apply(term.op, args)

    def _compare(self, op: str, value: _Sum, limit: float) -> Form:
        """Write a clip or a condition, whose limit may lie far from 0 and so cannot be rounded."""
        offset = value.offset.item()
        form = self._forms(value, _more_digits(offset, abs(limit - offset) / _FAR))[0]
        return self._notation.call(op, [form, self._notation.exact(limit)])

    def _look_up(self, position: int, numbers: Any) -> Form:
        """Write a weighted sum of the indicators of a column's categories."""
        notation, parts = self._notation, []
        for code, number in enumerate(numbers.tolist()):
            is_it = notation.call("equal", [notation.column(position), notation.exact(code)])
            indicator = notation.call("where", [is_it, notation.exact(1), notation.exact(0)])
            parts.append((number, notation.name(indicator, Mark("category", position, code))))
        return notation.sum([part for part in parts if part[0]], 0.0, 0)

    def _apply(self, op: str, args: list[_Sum]) -> _Sum:
        a, b = args[0], args[-1]
        if op not in CONDITIONS and all(arg.is_constant for arg in args):
            return _Sum.constant(getattr(np, op)(*(arg.offset for arg in args)))
        if op in {"add", "subtract"}:
            return a.plus(b if op == "add" else b.times(-1))
        if op == "negative":
            return a.times(-1)
        if op == "multiply" and (a.is_constant or b.is_constant):
            return b.times(a.offset) if a.is_constant else a.times(b.offset)
        if op == "divide" and b.is_constant:
            return self._from_origin(a, b).times(1 / b.offset)
        factor, args = _factor_out(op, args)
        n = max(map(len, args))
        columns = [self._forms(arg) * (n // len(arg)) for arg in args]
        forms = [self._notation.call(op, row) for row in zip(*columns, strict=True)]
        return _Sum.of(forms).times(factor)

    def _from_origin(self, value: _Sum, scale: _Sum) -> _Sum:
        """Keep a round origin apart in ``(x - centre) / scale``, if the centre is far from 0."""
        if not (value.is_single and len(value) == len(scale) == 1 and value.weights[0, 0] == 1):
            return value
        centre, spread = -value.offset.item(), abs(scale.offset.item())
        if not 0 < _FAR * spread < abs(centre):
            return value
        origin = round(centre, -math.floor(math.log10(spread)))
        return _Sum.of([self._notation.shift(value.forms[0, 0], origin)], offset=[origin - centre])

    def _marked(self, value: _Sum, mark: Mark) -> _Sum:
        more_digits = 0
        if mark.role == "output":
            more_digits = _more_digits(
                value.offset.item(), self._graph.targets[mark.position].scale
            )
        return _Sum.of([self._notation.name(self._forms(value, more_digits)[0], mark)])

    def _shared(self, term: Term, value: _Sum) -> _Sum:
        if len(value) > 1 or value.is_constant or term.op in CONDITIONS:
            return value
        if value.is_single and self._notation.is_name(value.forms[0, 0]):
            return value
        return _Sum.of([self._notation.name(self._forms(value)[0], None)])

    def _source(self, term: Term) -> tuple[Form, float, float]:
        """Return a scalar's form, weight and offset."""
        if term not in self._sources:
            value = self._sums[term]
            if value.is_constant:
                self._sources[term] = None, 0.0, value.offset.item()
            else:
                value = value if value.is_single else _Sum.of(self._forms(value))
                self._sources[term] = value.forms[0, 0], value.weights.item(), value.offset.item()
        return self._sources[term]

    def _sum(self, value: Any) -> _Sum:
        return self._sums[value] if isinstance(value, Term) else _Sum.constant([value])

    def _forms(self, value: _Sum, more_digits: int = 0) -> list[Form]:
        return [self._notation.sum(parts, offset, more_digits) for parts, offset in value.rows()]
