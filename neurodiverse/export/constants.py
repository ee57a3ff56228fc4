"""Recognising the floats that stand for simple fractions, multiples of pi, and their roots."""

import math
from fractions import Fraction
from typing import NamedTuple

_LARGEST = 1000  # of a numerator or denominator
_TOLERANCE = 1e-15  # a few units in the last place
_SHORT = 12  # a number of so few digits was rounded as a decimal


class Exact(NamedTuple):
    """``numerator / denominator * pi**pi_power``, or the square root of that."""

    numerator: int
    denominator: int = 1
    pi_power: int = 0
    is_root: bool = False


def recognise(size: float) -> Exact | None:
    """Return the exact form of a number that is not negative, or None if a decimal reads better."""
    if not 1e-5 < size < 1e5:
        return None
    if float(f"{size:.{_SHORT}g}") == size:
        # People write 3/5 and 1/16, but 9.8 and 0.04.
        p, q = Fraction(repr(size)).as_integer_ratio()
        is_simple = q == 1 or (p < 10 and (q < 10 or q in {16, 32, 64}))
        return Exact(p, q) if is_simple else None
    for power in (1, 2):
        for pi_power in (0, 1, -1, 2, -2, 3, -3, 4, -4):
            rest = size**power / math.pi**pi_power
            p, q = Fraction(rest).limit_denominator(_LARGEST).as_integer_ratio()
            if p <= _LARGEST and math.isclose(p / q, rest, rel_tol=power * _TOLERANCE):
                return Exact(p, q, pi_power, power == 2)
    return None
