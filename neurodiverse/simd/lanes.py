"""`Lanes`, a vector of float32 values that numba treats as one number, and its arithmetic.

numba's loop vectoriser would keep a neuron's running total in memory, and gives up silently on a
stray float64. An explicit vector stays in registers and cannot fall back to scalar code.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_cast,
    models,
    overload,
    register_model,
    type_callable,
)

from neurodiverse.jit import inline

WIDTH = 64
"""The rows in a tile, and the widest `Lanes`: eight AVX2 registers."""

type Lanes = Any
"""In a kernel, one float32 for each of some rows; in plain Python, a number or an array."""

_NUMBERS = (types.Float, types.Integer)
_OPTIONS = {"forceinline": True, "_nrt": False}

# Constants in parts whose multiples are exact in float32, so that range reduction loses nothing.
_LN2_HIGH = 0.693359375
_LN2_LOW = math.log(2) - _LN2_HIGH
_PI_HIGH = 3.140625
_PI_MIDDLE = 0.0009675025939941406
_PI_LOW = math.pi - _PI_HIGH - _PI_MIDDLE


class Vector(types.Type):
    """A numba type that stands for `width` rows at once."""

    def __init__(self, width: int) -> None:
        super().__init__(f"{type(self).__name__}({width})")
        self.width = width


class LanesType(Vector):
    """Absorbs plain numbers, so that ``total = 0.0`` may go on to ``total += lanes``."""

    def can_convert_from(self, context: Any, other: Any) -> Any:  # noqa: D102
        return Conversion.safe if isinstance(other, _NUMBERS) else None

    def unify(self, context: Any, other: Any) -> Any:  # noqa: D102
        return self if isinstance(other, _NUMBERS) else None


class _MaskType(Vector):
    """The outcome of a comparison in every lane, which counts as 1 or 0 in arithmetic."""

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other == LanesType(self.width) else None


def floats(width: int) -> Any:
    """Return LLVM's type for `Lanes`."""
    return ir.VectorType(ir.FloatType(), width)


def integers(width: int, bits: int = 32) -> Any:
    """Return LLVM's type for a vector of whole numbers."""
    return ir.VectorType(ir.IntType(bits), width)


register_model(LanesType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, floats(kind.width))
)
register_model(_MaskType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, integers(kind.width, bits=1))
)


def repeated(builder: Any, value: Any, width: int) -> Any:
    """Emit a vector that has one value in every lane."""
    blank = ir.VectorType(value.type, width)(None)
    first = builder.insert_element(blank, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, integers(width)(None))


@lower_cast(types.Number, LanesType)
def _broadcast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return repeated(builder, context.cast(builder, value, source, types.float32), target.width)


@lower_cast(_MaskType, LanesType)
def _count(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return builder.uitofp(value, floats(target.width))


def _define(function: Any, arity: int, emit: Callable[..., Any], result: Any = LanesType) -> None:
    """Teach numba ``function(*lanes)``, where any operand but one may be a plain number."""

    def fits(*operands: Any) -> Any:
        others = [operand for operand in operands if not isinstance(operand, _NUMBERS)]
        if others and all(isinstance(operand, LanesType | _MaskType) for operand in others):
            return result(others[0].width)(*[LanesType(others[0].width)] * arity)
        return None

    type_callable(function)(
        lambda _: (lambda a: fits(a)) if arity == 1 else lambda a, b: fits(a, b)
    )
    lower_builtin(function, *[LanesType] * arity)(lambda _, builder, __, args: emit(builder, *args))


def _arithmetic(instruction: str) -> Callable[..., Any]:
    # Fusing a multiply with an add is the only liberty taken: NaN and infinity stay exact.
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.fcmp_ordered(symbol, a, b)


def _second_if(symbol: str) -> Callable[..., Any]:
    # One instruction on x86. Unlike NumPy's extremes, it passes on a NaN in `a` only.
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, b, a), b, a)


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any) -> Any:
        kind, symbol = ir.FunctionType(a.type, [a.type]), f"llvm.{name}.v{a.type.count}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), [a])

    return emit


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), 2, _arithmetic(_instruction))
    _define(getattr(operator, f"i{_name}"), 2, _arithmetic(_instruction))
for _name, _symbol in {"lt": "<", "le": "<=", "eq": "==", "ge": ">=", "gt": ">"}.items():
    _define(getattr(operator, _name), 2, _comparison(_symbol), _MaskType)
_define(operator.ne, 2, lambda builder, a, b: builder.fcmp_unordered("!=", a, b), _MaskType)
_define(operator.neg, 1, lambda builder, a: builder.fneg(a))
_define(np.minimum, 2, _second_if("<"))
_define(np.maximum, 2, _second_if(">"))
_define(np.abs, 1, _llvm("fabs"))
_define(abs, 1, _llvm("fabs"))
_define(np.sqrt, 1, _llvm("sqrt"))
_define(np.rint, 1, _llvm("rint"))


def _type_where(mask: Any, a: Any, b: Any) -> Any:
    if isinstance(mask, _MaskType):
        return LanesType(mask.width)(mask, *[LanesType(mask.width)] * 2)
    return None


type_callable(np.where)(lambda _: _type_where)
lower_builtin(np.where, _MaskType, LanesType, LanesType)(
    lambda _, builder, __, args: builder.select(*args)
)
for _logic in (operator.and_, operator.or_):
    type_callable(_logic)(lambda _: lambda a, b: a if a == b and isinstance(a, _MaskType) else None)
lower_builtin(operator.and_, _MaskType, _MaskType)(lambda _, builder, __, args: builder.and_(*args))
lower_builtin(operator.or_, _MaskType, _MaskType)(lambda _, builder, __, args: builder.or_(*args))


@overload(operator.pow, _OPTIONS, strict=False)
def _power(x: Any, exponent: Any) -> Any:
    def multiply_out(x: Lanes, exponent: int) -> Lanes:
        total = 1.0
        for _ in range(abs(exponent)):
            total *= x
        return total if exponent >= 0 else 1 / total

    fits = isinstance(x, LanesType) and isinstance(exponent, types.Integer)
    return multiply_out if fits else None


# libm has no vector forms, so NumPy's transcendental functions are polynomials here. The
# coefficients are minimax fits with a relative error below 1e-7 on the reduced range.


@intrinsic
def _power_of_two(typing_context: Any, exponent: Any) -> Any:
    """Return 2 ** exponent for whole exponents; -127 gives 0 and 128 gives infinity."""
    real, whole = floats(exponent.width), integers(exponent.width)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Adding 2 ** 23 leaves the biased exponent in the lowest bits.
        biased = builder.bitcast(builder.fadd(args[0], real(2.0**23 + 127)), whole)
        return builder.bitcast(builder.shl(biased, whole(23)), real)

    return exponent(exponent), emit


@intrinsic
def _binary_exponent(typing_context: Any, values: Any) -> Any:
    """Return the whole part of the binary logarithm of positive numbers."""
    real, whole = floats(values.width), integers(values.width)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        biased = builder.lshr(builder.bitcast(args[0], whole), whole(23))
        return builder.fsub(builder.sitofp(biased, real), real(127.0))

    return values(values), emit


def _stands_for(ufunc: np.ufunc) -> Callable[[Callable[[Lanes], Lanes]], Any]:
    def register(function: Callable[[Lanes], Lanes]) -> Any:
        overload(ufunc, _OPTIONS, strict=False)(
            lambda x: function if isinstance(x, LanesType) else None
        )
        return function

    return register


@inline
def _clip(x: Lanes, low: float, high: float) -> Lanes:
    return np.minimum(np.maximum(x, low), high)


@_stands_for(np.exp)
def _exp(x: Lanes) -> Lanes:
    """Return e ** x, which is 0 below -87.7 and infinite above 88.3."""
    x = _clip(x, -88.0, 89.0)
    doublings = np.rint(x * (1 / math.log(2)))
    r = x - doublings * _LN2_HIGH - doublings * _LN2_LOW
    tail = 0.166676365 + r * (0.0418979629 + r * 0.00829030772)
    return (1 + r * (0.999999707 + r * (0.499991493 + r * tail))) * _power_of_two(doublings)


@_stands_for(np.tanh)
def _tanh(x: Lanes) -> Lanes:
    """Return the hyperbolic tangent."""
    x = _clip(x, -9.0, 9.0)
    u = x * x
    above = 1 + u * (0.13383979 + u * (0.00349899457 + u * (2.06612407e-5 + u * 1.34197974e-8)))
    below = 1 + u * (0.467173004 + u * (0.0258902005 + u * (3.29103604e-4 + u * 7.80471813e-7)))
    return x * above / below


@inline
def _shifted_sine(x: Lanes, phase: float) -> Lanes:
    """Return sin(x + phase * π); beyond |x| = 1e5 it loses accuracy but stays within [-1, 1]."""
    half_turns = np.rint(x * (1 / math.pi) + phase)
    k = half_turns - phase
    r = _clip(x - k * _PI_HIGH - k * _PI_MIDDLE - k * _PI_LOW, -1.6, 1.6)
    u = r * r
    tail = 0.00833306625 + u * (-1.98096031e-4 + u * 2.60578111e-6)
    sine = r + r * u * (-0.166666596 + u * tail)
    return np.where(np.rint(half_turns * 0.5) == half_turns * 0.5, sine, -sine)


@_stands_for(np.sin)
def _sin(x: Lanes) -> Lanes:
    """Return the sine."""
    return _shifted_sine(x, 0.0)


@_stands_for(np.cos)
def _cos(x: Lanes) -> Lanes:
    """Return the cosine."""
    return _shifted_sine(x, 0.5)


@_stands_for(np.arcsin)
def _arcsin(x: Lanes) -> Lanes:
    """Return the arcsine, which is NaN beyond [-1, 1]."""
    size = np.abs(x)
    u = np.minimum(x * x, 0.5 - 0.5 * size)  # above a half, by the half-angle formula
    r = np.sqrt(u)
    tail = 0.0454698166 + u * (0.0241852983 + u * 0.0421534582)
    ratio = 1 + u * (0.16666753 + u * (0.0749529336 + u * tail))
    far = math.pi / 2 - 2 * r * ratio
    return np.where(size <= 0.5, x * ratio, np.where(x < 0, -far, far))


@_stands_for(np.log)
def _log(x: Lanes) -> Lanes:
    """Return the natural logarithm of a finite number: NaN below 0, and about -88 at 0."""
    doublings = _binary_exponent(x * math.sqrt(2))
    r = x * _power_of_two(-doublings)
    s = (r - 1) / (r + 1)
    u = s * s
    tail = 0.333332081 + u * (0.200107635 + u * (0.14000905 + u * 0.140059813))
    return np.where(x < 0, math.nan, 2 * s * (1 + u * tail) + doublings * math.log(2))
