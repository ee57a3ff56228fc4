"""Formulas as model files store them: in postfix order, so that reading needs no recursion."""

from collections.abc import Iterable, Iterator
from typing import Annotated

from pydantic import Field

from neurodiverse.evolution.records import Count, Name, Record, Some, Stored, require
from neurodiverse.functions import OUTPUTS
from neurodiverse.symbolic.expressions import Call, Expression, Product, Sum, Variable, walk

# Bounds far beyond any search's formulas. Computing and printing recurse, sympy most deeply.
_MAX_DEPTH = 50
_MAX_NODES = 10_000


class _Variable(Record):
    variable: Count

    @property
    def n_operands(self) -> int:
        return 0

    def restore(self, operands: list[Expression]) -> Expression:
        return Variable(self.variable)


class _Sum(Record):
    coefficients: Annotated[list[float], Field(fail_fast=True)]
    offset: float

    @property
    def n_operands(self) -> int:
        return len(self.coefficients)

    def restore(self, operands: list[Expression]) -> Expression:
        return Sum(tuple(zip(operands, self.coefficients, strict=True)), self.offset)


class _Product(Record):
    exponents: Some[float]

    @property
    def n_operands(self) -> int:
        return len(self.exponents)

    def restore(self, operands: list[Expression]) -> Expression:
        require(all(self.exponents), "a formula has the exponent 0")
        return Product(tuple(zip(operands, self.exponents, strict=True)))


class _Call(Record):
    function: Name

    @property
    def n_operands(self) -> int:
        return 1

    def restore(self, operands: list[Expression]) -> Expression:
        return Call(OUTPUTS[OUTPUTS.builtin_number(self.function)].short_name, *operands)


class ExpressionRecord(Record):
    """An `Expression`. Each node takes its operands from the latest results that are not taken."""

    nodes: Annotated[Some[_Variable | _Sum | _Product | _Call], Field(max_length=_MAX_NODES)]

    @staticmethod
    def store(expression: Expression) -> Stored:
        """Return an expression's fields."""
        return {"nodes": list(_postfix(expression))}

    def restore(self, n_variables: int) -> Expression:
        """Return the expression, which may read so many variables."""
        results: list[Expression] = []
        depths: list[int] = []
        for node in self.nodes:
            start = len(results) - node.n_operands
            require(start >= 0, "an operation in a formula lacks an operand")
            if isinstance(node, _Variable):
                require(node.variable < n_variables, f"no column gives variable {node.variable}")
            else:
                require(node.n_operands or len(self.nodes) == 1, "a formula has an empty sum")
            depths[start:] = [1 + max(depths[start:], default=0)]
            require(depths[-1] <= _MAX_DEPTH, f"a formula is nested more than {_MAX_DEPTH} deep")
            results[start:] = [node.restore(results[start:])]
        require(len(results) == 1, "a formula has parts that no operation joins")
        return results[0]


def functions_called(expressions: Iterable[Expression]) -> set[str]:
    """Return the names of the output functions in some expressions."""
    calls = (part for one in expressions for part in walk(one) if isinstance(part, Call))
    return {OUTPUTS[OUTPUTS.builtin_number(call.function)].name for call in calls}


def _postfix(expression: Expression) -> Iterator[Stored]:
    match expression:
        case Variable(index):
            yield {"variable": int(index)}
        case Sum(terms, offset):
            yield from (node for term, _ in terms for node in _postfix(term))
            yield {"coefficients": [number for _, number in terms], "offset": offset}
        case Product(factors):
            yield from (node for base, _ in factors for node in _postfix(base))
            yield {"exponents": [number for _, number in factors]}
        case Call(function, argument):
            yield from _postfix(argument)
            yield {"function": function}
