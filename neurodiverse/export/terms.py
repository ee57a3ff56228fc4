"""Values that record what is done to them, so that running a definition yields its formula.

A term's `op` is the name of a NumPy function that works element by element, or one of these:

=======  =====================  ==============================================================
op       args                   meaning
=======  =====================  ==============================================================
input    position               a column of the user's table
state    position, neuron       what a hidden neuron emitted a step earlier
mark     value, Mark            the value itself, which a person knows by a name
mark     value, Powers          the value itself, which a person writes as a product of powers
vector   term, term, ...        one value for each link of a neuron
table    array                  one constant for each link
lookup   input, array           the constant at a category's position, or 0 if there is none
fold     op, vector             the vector's sum, product, least or greatest
=======  =====================  ==============================================================
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from neurodiverse.tables.dates import Field

type Value = Term | float

CONDITIONS = {"less", "less_equal", "equal", "not_equal", "greater_equal", "greater", "bitwise_and"}
_ARITHMETIC = {"add", "subtract", "multiply", "divide", "negative", "power", "minimum", "maximum"}
_FUNCTIONS = {"absolute", "sqrt", "exp", "log", "sin", "cos", "tanh", "arcsin", "arcsinh"}
_STEPS = {"rint", "floor", "remainder", "where"}
_VOCABULARY = CONDITIONS | _ARITHMETIC | _FUNCTIONS | _STEPS
NEUTRAL = {"add": 0.0, "multiply": 1.0, "minimum": np.inf, "maximum": -np.inf}

_serials = itertools.count()


class Mark(NamedTuple):
    """What a value stands for."""

    role: Literal["column", "category", "value", "gap", "clip", "neuron", "score", "output"] | Field
    position: int  # of the column, the hidden neuron, the network's output or the model's
    code: int = 0  # of the category; or the value that a discrete observation is compared with

    @property
    def is_reading(self) -> bool:
        """Whether a person can read the value off a column, and needs no equation for it."""
        return self.role not in {"clip", "neuron", "score", "output"}


class Powers(NamedTuple):
    """The links of a power product."""

    bases: Sequence[Term]
    exponents: Sequence[float]


def _operator(op: str, reflected: bool = False) -> Callable[[Term, Any], Any]:
    if reflected:
        return lambda self, other: self.apply(op, _as_value(other), self)
    return lambda self, other: self.apply(op, self, _as_value(other))


class Term:
    """An operation and its arguments. Operators and NumPy's functions make further terms."""

    __slots__ = ("args", "op", "serial")

    def __init__(self, op: str, *args: Any) -> None:
        self.op, self.args, self.serial = op, args, next(_serials)

    @classmethod
    def apply(cls, op: str, *args: Any) -> Any:
        """Return an operation's term, or something simpler that has the same value."""
        if op != "bitwise_and":
            kept = int(op == "where")
            args = (*args[:kept], *(as_number(arg, cls) for arg in args[kept:]))
        first, last = args[0], args[-1]
        if not any(isinstance(arg, Term) for arg in args):
            with np.errstate(all="ignore"):
                return float(getattr(np, op)(*args))
        if op == "where" and not isinstance(first, Term):
            return args[1] if first else last
        if op in NEUTRAL:
            for constant, other in (args, args[::-1]):
                if not isinstance(constant, Term) and constant == NEUTRAL[op]:
                    return other
        if op == "multiply" and first is last:
            return cls("power", first, 2.0)
        if op == "multiply" and is_term(first, "negative") and first.args[0] is last:
            return cls("negative", cls("power", last, 2.0))
        return cls(op, *args)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __pow__, __and__ = _operator("power"), _operator("bitwise_and")
    __hash__ = object.__hash__

    def __or__(self, other: Any) -> Any:
        return self + other > 0

    def __neg__(self) -> Any:
        return self.apply("negative", self)

    def __abs__(self) -> Any:
        return self.apply("absolute", self)

    def __bool__(self) -> bool:
        raise TypeError("it branches on a value; use np.where")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return self.__array_function__(function, (), args, {})

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function.__name__ not in _VOCABULARY:
            raise TypeError(f"np.{function.__name__} has no exported form")
        return self.apply(function.__name__, *map(_as_value, args))

    def clip(self, low: float, high: float) -> Any:
        """Hold the value within a range, as an array's method does."""
        if low == high:
            return low
        return self.apply("minimum", self.apply("maximum", self, low), high)


def as_number(value: Any, kind: type[Term] = Term) -> Any:
    """Return a condition as 1 or 0, and any other value as it is."""
    inner = value.args[0] if is_term(value, "item") else value
    is_condition = isinstance(inner, Term) and inner.op in CONDITIONS
    return kind.apply("where", value, 1.0, 0.0) if is_condition else value


def _as_value(operand: Any) -> Any:
    return operand if isinstance(operand, Term) else float(operand)


def is_term(value: Any, op: str) -> bool:
    """Tell whether a value is a term of some operation."""
    return isinstance(value, Term) and value.op == op


def operands(term: Term) -> list[Term]:
    """Return the terms among a term's arguments."""
    return [arg for arg in term.args if isinstance(arg, Term)]


def walk(roots: Iterable[Any], within: Callable[[Term], bool] | None = None) -> Counter[Term]:
    """Count the uses of every term that the roots need. Each comes after its arguments.

    Only the arguments of terms that pass `within` are followed.
    """
    uses = Counter(root for root in roots if isinstance(root, Term))
    pending = list(uses)
    while pending:
        term = pending.pop()
        if within is None or within(term):
            needed = operands(term)
            pending += {operand for operand in needed if operand not in uses}
            uses.update(needed)
    return Counter({term: uses[term] for term in sorted(uses, key=lambda term: term.serial)})
