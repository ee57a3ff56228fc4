"""NumPy's transcendental functions on `Lanes`, as polynomials: libm has no vector forms.

The coefficients are minimax fits with a relative error below 1e-7 on the reduced range.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from neurodiverse.jit import inline
from neurodiverse.simd.lanes import Lanes, LanesType, binary_exponent, power_of_two

# Constants in parts whose multiples are exact in float32, so that range reduction loses nothing.
_LN2_HIGH = 0.693359375
_LN2_LOW = math.log(2) - _LN2_HIGH
_PI_HIGH = 3.140625
_PI_MIDDLE = 0.0009675025939941406
_PI_LOW = math.pi - _PI_HIGH - _PI_MIDDLE

_OPTIONS = {"forceinline": True, "_nrt": False}


def _stands_for(ufunc: np.ufunc) -> Callable[[Callable[[Lanes], Lanes]], Any]:
    def register(function: Callable[[Lanes], Lanes]) -> Any:
        overload(ufunc, _OPTIONS, strict=False)(
            lambda x: function if isinstance(x, LanesType) else None
        )
        return function

    return register


@overload(operator.pow, _OPTIONS, strict=False)
def _power(x: Any, exponent: Any) -> Any:
    def multiply_out(x: Lanes, exponent: int) -> Lanes:
        total = 1.0
        for _ in range(abs(exponent)):
            total *= x
        return total if exponent >= 0 else 1 / total

    fits = isinstance(x, LanesType) and isinstance(exponent, types.Integer)
    return multiply_out if fits else None


@inline
def _clip(x: Lanes, low: float, high: float) -> Lanes:
    return np.minimum(np.maximum(x, low), high)


@_stands_for(np.exp)
def exp(x: Lanes) -> Lanes:
    """Return e ** x, which is 0 below -87.7 and infinite above 88.3."""
    x = _clip(x, -88.0, 89.0)
    doublings = np.rint(x * (1 / math.log(2)))
    r = x - doublings * _LN2_HIGH - doublings * _LN2_LOW
    tail = 0.166676365 + r * (0.0418979629 + r * 0.00829030772)
    return (1 + r * (0.999999707 + r * (0.499991493 + r * tail))) * power_of_two(doublings)


@_stands_for(np.tanh)
def tanh(x: Lanes) -> Lanes:
    """Return the hyperbolic tangent."""
    x = _clip(x, -9.0, 9.0)
    u = x * x
    above = 1 + u * (0.13383979 + u * (0.00349899457 + u * (2.06612407e-5 + u * 1.34197974e-8)))
    below = 1 + u * (0.467173004 + u * (0.0258902005 + u * (3.29103604e-4 + u * 7.80471813e-7)))
    return x * above / below


@inline
def _sine(x: Lanes, phase: float) -> Lanes:
    """Return sin(x + phase * π); beyond |x| = 1e5 it loses accuracy but stays within [-1, 1]."""
    half_turns = np.rint(x * (1 / math.pi) + phase)
    k = half_turns - phase
    r = _clip(x - k * _PI_HIGH - k * _PI_MIDDLE - k * _PI_LOW, -1.6, 1.6)
    u = r * r
    tail = 0.00833306625 + u * (-1.98096031e-4 + u * 2.60578111e-6)
    sine = r + r * u * (-0.166666596 + u * tail)
    return np.where(np.rint(half_turns * 0.5) == half_turns * 0.5, sine, -sine)


@_stands_for(np.sin)
def sin(x: Lanes) -> Lanes:
    """Return the sine."""
    return _sine(x, 0.0)


@_stands_for(np.cos)
def cos(x: Lanes) -> Lanes:
    """Return the cosine."""
    return _sine(x, 0.5)


@_stands_for(np.log)
def log(x: Lanes) -> Lanes:
    """Return the natural logarithm of a finite number: NaN below 0, and about -88 at 0."""
    doublings = binary_exponent(x * math.sqrt(2))
    r = x * power_of_two(-doublings)
    s = (r - 1) / (r + 1)
    u = s * s
    tail = 0.333332081 + u * (0.200107635 + u * (0.14000905 + u * 0.140059813))
    return np.where(x < 0, math.nan, 2 * s * (1 + u * tail) + doublings * math.log(2))
