"""An `Expression` as a person would put it in a paper: ``exp(-x**2/2)/sqrt(2*pi)``.

This decides what stands above and below a fraction's bar, and in which order. A `Spelling` turns
that into text or LaTeX.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from neurodiverse.export.constants import Exact, recognise
from neurodiverse.symbolic.expressions import (
    Call,
    Expression,
    Product,
    Sum,
    Variable,
    numbers,
    variables,
)

Phrase = tuple[str, int]
"""Some text, and how tightly it binds."""

CONDITION, SUM, PRODUCT, POWER, CALL, NAME = range(6)

PRINTED_NAMES = {"sine": "sin", "cosine": "cos", "arcsine": "arcsin"}
_Fraction = tuple[list[Phrase], list[Phrase]]  # the factors above the bar, and those below


class Spelling(Protocol):
    """How the parts of a formula are written."""

    pi: Phrase

    def number(self, digits: str) -> str:
        """Spell a number that Python has formatted."""

    def within(self, form: Phrase, tightness: int) -> str:
        """Return a form's text, in parentheses unless it binds so tightly."""

    def call(self, op: str, args: Sequence[Phrase]) -> Phrase:
        """Write a function of its arguments."""

    def product(self, factors: Sequence[Phrase]) -> Phrase:
        """Write two factors or more."""


class Paper:
    """Writes expressions, given the form of each variable. Without `digits`, it rounds nothing."""

    def __init__(
        self, spelling: Spelling, inputs: Mapping[int, Phrase], digits: int | None
    ) -> None:
        self._spelling, self._inputs, self._digits = spelling, inputs, digits
        self._has_decimals = False

    def write(self, expression: Expression) -> Phrase:
        """Write an expression. Beside a coefficient such as 2.6, another is 1.5, not 3/2."""
        sizes = [abs(value) for value, is_exponent in numbers(expression) if not is_exponent]
        self._has_decimals = not variables(expression) or not all(
            map(recognise, filter(None, sizes))
        )
        return self._write(expression)

    def _write(self, expression: Expression) -> Phrase:
        match expression:
            case Variable(index):
                return self._inputs[index]
            case Sum():
                return self._sum(expression)
            case Product():
                return self._term(expression, 1.0)
            case Call(function, argument):
                op = PRINTED_NAMES.get(function, function)
                return self._spelling.call(op, [self._write(argument)])

    def _sum(self, total: Sum) -> Phrase:
        (first, weight), *others = _in_reading_order(total)
        form = self._term(first, abs(weight))
        if weight >= 0 and not others:
            return form
        text = "-" * (weight < 0) + self._spelling.within(form, PRODUCT)
        for term, weight in others:
            word = self._spelling.within(self._term(term, abs(weight)), PRODUCT)
            text += f" {'-' if weight < 0 else '+'} {word}"
        return text, SUM

    def _term(self, term: Expression | None, size: float) -> Phrase:
        """Write a number that is not negative, times a term if there is one."""
        factors: list[tuple[Expression, float]] = []
        if term is not None:
            factors += term.factors if isinstance(term, Product) else [(term, 1.0)]
        above, below = self._number(_move_under_root(size, factors), self._has_decimals)
        for base, exponent in factors:
            (above if exponent > 0 else below).append(self._power(self._write(base), abs(exponent)))
        return self._fraction(above, below)

    def _fraction(self, above: list[Phrase], below: list[Phrase]) -> Phrase:
        def product(factors: list[Phrase]) -> Phrase:
            return self._spelling.product(factors) if factors[1:] else factors[0]

        top = product(above or [("1", NAME)])
        return self._spelling.call("divide", [top, product(below)]) if below else top

    def _power(self, base: Phrase, exponent: float) -> Phrase:
        if exponent == 0.5:
            return self._spelling.call("sqrt", [base])
        if exponent == 1:
            return base
        return self._spelling.call("power", [base, self._fraction(*self._number(exponent, False))])

    def _number(self, size: float, prefers_decimal: bool) -> _Fraction:
        if (exact := recognise(size)) and not (prefers_decimal and size == round(size, 4)):
            return self._exact(exact)
        digits = _decimal(size, self._digits)
        return [] if digits == "1" else [(self._spelling.number(digits), NAME)], []

    def _exact(self, exact: Exact) -> _Fraction:
        sides = (
            (exact.numerator, max(exact.pi_power, 0)),
            (exact.denominator, max(-exact.pi_power, 0)),
        )
        above, below = (self._multiple_of_pi(*side) for side in sides)
        if not exact.is_root:
            return above, below
        if not any(_is_square(*side) for side in sides):
            return [self._power(self._fraction(above, below), 0.5)], []
        return self._root(*sides[0]), self._root(*sides[1])

    def _root(self, whole: int, pi_power: int) -> list[Phrase]:
        if _is_square(whole, pi_power):
            return self._multiple_of_pi(math.isqrt(whole), pi_power // 2)
        return [self._power(self._fraction(self._multiple_of_pi(whole, pi_power), []), 0.5)]

    def _multiple_of_pi(self, whole: int, pi_power: int) -> list[Phrase]:
        factors = [] if whole == 1 else [(str(whole), NAME)]
        return [*factors, self._power(self._spelling.pi, pi_power)] if pi_power else factors


def _move_under_root(size: float, factors: list[tuple[Expression, float]]) -> float:
    """Turn ``sqrt(2)*sqrt(g*h)`` into ``sqrt(2*g*h)``, in place; return what is left in front."""
    if (exact := recognise(size)) and exact.is_root:
        square = exact.numerator / exact.denominator * math.pi**exact.pi_power
        for i, (base, exponent) in enumerate(factors):
            if abs(exponent) == 0.5:
                factors[i] = Sum(((base, square ** (2 * exponent)),)), exponent
                return 1.0
    return size


def _is_square(whole: int, pi_power: int) -> bool:
    return math.isqrt(whole) ** 2 == whole and pi_power % 2 == 0


def _decimal(size: float, digits: int | None) -> str:
    """Spell a number in the fewest digits that give it back: 0.001 and 299792458, but 3e8."""
    size = float(f"{size:.{digits}g}") if digits else size
    plain = np.format_float_positional(size, trim="-")
    short = np.format_float_scientific(size, trim="-", exp_digits=1).replace("+", "")
    return plain if 1e-3 <= size < 1e6 or (size < 1e15 and len(plain) <= len(short)) else short


def _in_reading_order(total: Sum) -> list[tuple[Expression | None, float]]:
    """Order terms by falling degree, and begin with a positive one. The offset's term is None."""
    parts: list[tuple[Expression | None, float]] = [
        *sorted(total.terms, key=lambda p: -_degree(p[0]))
    ]
    if total.offset or not parts:
        leads = total.offset == 1 and len(parts) == 1
        parts.insert(0 if leads else len(parts), (None, total.offset))
    first = next((i for i, (_, weight) in enumerate(parts) if weight > 0), 0)
    if len(parts) == 2:  # 1 - x**2, but -x**2 + x + 1
        parts.insert(0, parts.pop(first))
    return parts


def _degree(term: Expression) -> float:
    if isinstance(term, Product):
        return sum(_degree(base) * exponent for base, exponent in term.factors)
    return float(not isinstance(term, Call))
