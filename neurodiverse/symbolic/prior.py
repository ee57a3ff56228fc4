"""How long a description a formula needs before any data are seen, in nats.

A length is minus the logarithm of a probability. Polynomials and power laws are as likely as all
other formulas together, and a number such as 1/2 is likelier than its neighbours.
"""

import math
from functools import cache
from itertools import product

from neurodiverse.symbolic.expressions import (
    Call,
    Expression,
    Product,
    Sum,
    Variable,
    as_sum,
    degree,
    factors_of,
    variables,
)

FITTED_LENGTH = 2.5
"""That of a fitted number's sign and order of magnitude. Its digits come on top."""

MOST_DIGITS = 4
"""Of a decimal that counts as simple."""

_DEPENDENCE_LENGTH = 4.0  # of being more than a constant
_GENERAL_LENGTH = 5.0  # of being neither a polynomial nor a power law
_PART_LENGTH, _SUM_LENGTH, _CALL_LENGTH, _ROOT_LENGTH = 1.0, 1.5, 5.0, 2.0
_DECIMAL_LENGTH = 2.4  # of saying that a decimal is exact
_PI_LENGTHS = {0: 0.0, 1: 2.5, -1: 2.5, 2: 4.0, -2: 4.0}
_SURD_LENGTH = 3.5
_MOST_PRODUCT, _MOST_SURD = 64, 16  # of a fraction's numerator and denominator


def formula_length(expression: Expression, n_inputs: int) -> float:
    """Return the length of a formula's structure and of its simple numbers."""
    if not variables(expression):
        return _known_length(as_sum(expression).offset)
    return _DEPENDENCE_LENGTH + _family_length(expression, n_inputs)


def term_length(n_inputs: int, highest: int) -> float:
    """Return the length of choosing one term of a polynomial of some degree."""
    return _PART_LENGTH + math.log(math.comb(n_inputs + highest, highest))


def number_length(size: float, is_exponent: bool) -> float:
    """Return the length of a number that is not negative, or infinity unless it is simple."""
    if size in (0, 1):
        return 0.0
    length = simple_numbers(is_exponent).get(size, math.inf)
    if 0 < size < math.inf and size == float(text := f"{size:.{MOST_DIGITS - 1}e}"):
        digits = int(text.partition("e")[0].replace(".", "").rstrip("0"))
        length = min(length, FITTED_LENGTH + _DECIMAL_LENGTH + math.log(digits))
    return length


@cache
def simple_numbers(is_exponent: bool) -> dict[float, float]:
    """Return the lengths of fractions, and but for exponents, of their roots and multiples of π."""
    lengths: dict[float, float] = {}
    for p, q in product(range(1, _MOST_PRODUCT + 1), repeat=2):
        if p * q > _MOST_PRODUCT or math.gcd(p, q) > 1:
            continue
        if is_exponent:
            lengths[p / q] = 0.5 + 1.5 * math.log(p * q)
            continue
        for power, extra in _PI_LENGTHS.items():
            value = p / q * math.pi**power
            lengths[value] = 2.5 + 1.5 * math.log(p * q) + extra + (p > 1 < q)
            is_square = power % 2 == 0 and math.isqrt(p * q) ** 2 == p * q
            if not is_square and p * q <= _MOST_SURD:
                lengths[math.sqrt(value)] = lengths[value] + _SURD_LENGTH
    return lengths


def _family_length(expression: Expression, n_inputs: int) -> float:
    total = as_sum(expression)
    if (highest := degree(expression)) is not None:
        coefficients = [c for _, c in total.terms] + [total.offset] * (total.offset != 0)
        monomials = len(total.terms) * term_length(n_inputs, highest)
        return highest - 1 + monomials + sum(map(_known_length, coefficients))
    factors = factors_of(total.terms[0][0])
    is_power_law = len(total.terms) == 1 and all(isinstance(x, Variable) for x, _ in factors)
    is_general = not is_power_law or total.offset != 0
    return _length(expression, math.log(n_inputs)) + _GENERAL_LENGTH * is_general


def _known_length(value: float, is_exponent: bool = False) -> float:
    """Return a simple number's length, or 0 for one that is fitted and paid for elsewhere."""
    length = number_length(abs(value), is_exponent)
    return length if length < math.inf else 0.0


def _length(expression: Expression, variable: float) -> float:
    match expression:
        case Variable():
            return _PART_LENGTH + variable
        case Sum(terms, offset):
            n_parts = len(terms) + (offset != 0)
            own = (n_parts > 1) * _SUM_LENGTH + (n_parts - 1) * _PART_LENGTH + _known_length(offset)
            return own + sum(_length(term, variable) + _known_length(c) for term, c in terms)
        case Product(factors):
            own = sum(_known_length(w, True) + (w != 1) / 2 for _, w in factors)
            own += _ROOT_LENGTH * any(w % 1 for _, w in factors)
            return own + sum(_length(base, variable) for base, _ in factors)
        case Call(_, argument):
            return _CALL_LENGTH + _length(argument, variable)
