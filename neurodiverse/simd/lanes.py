"""The `Lanes` type: `WIDTH` float32 values that numba treats as one number.

numba's loop vectoriser would keep a neuron's running total in memory, and gives up silently on a
stray float64. An explicit vector stays in registers and cannot fall back to scalar code.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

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
    register_model,
    type_callable,
)

# Eight AVX2 registers: enough independent sums to hide the latency of a multiply-add.
WIDTH = 64

Lanes: TypeAlias = Any
"""In a kernel, one float32 for each row of a tile; in plain Python, a number or an array."""

FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_NUMBERS = (types.Float, types.Integer)


class _LanesType(types.Type):
    """Absorbs plain numbers, so that ``total = 0.0`` may go on to ``total += lanes``."""

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, _NUMBERS) else None

    def unify(self, context: Any, other: Any) -> Any:
        return self if isinstance(other, _NUMBERS) else None


class _MaskType(types.Type):
    """The outcome of a comparison in every lane, which counts as 1 or 0 in arithmetic."""

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other == lanes else None


lanes = _LanesType("Lanes")
_mask = _MaskType("Mask")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))
register_model(_MaskType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(ir.IntType(1), WIDTH))
)


@lower_cast(types.Number, _LanesType)
def _broadcast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    number = context.cast(builder, value, source, types.float32)
    first = builder.insert_element(FLOATS(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


@lower_cast(_MaskType, _LanesType)
def _count(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return builder.uitofp(value, FLOATS)


def _define(function: Any, arity: int, emit: Callable[..., Any], result: Any = lanes) -> None:
    """Teach numba ``function(*lanes)``, where any operand but one may be a plain number."""

    def fits(*operands: Any) -> Any:
        others = [operand for operand in operands if not isinstance(operand, _NUMBERS)]
        return result(*[lanes] * arity) if others and set(others) <= {lanes, _mask} else None

    type_callable(function)(
        lambda _: (lambda a: fits(a)) if arity == 1 else lambda a, b: fits(a, b)
    )
    lower_builtin(function, *[lanes] * arity)(lambda _, builder, __, args: emit(builder, *args))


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
        kind = ir.FunctionType(FLOATS, [FLOATS])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
        return builder.call(function, [a])

    return emit


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), 2, _arithmetic(_instruction))
    _define(getattr(operator, f"i{_name}"), 2, _arithmetic(_instruction))
for _name, _symbol in {"lt": "<", "le": "<=", "eq": "==", "ge": ">=", "gt": ">"}.items():
    _define(getattr(operator, _name), 2, _comparison(_symbol), _mask)
_define(operator.ne, 2, lambda builder, a, b: builder.fcmp_unordered("!=", a, b), _mask)
_define(operator.neg, 1, lambda builder, a: builder.fneg(a))
_define(np.minimum, 2, _second_if("<"))
_define(np.maximum, 2, _second_if(">"))
_define(np.abs, 1, _llvm("fabs"))
_define(abs, 1, _llvm("fabs"))
_define(np.sqrt, 1, _llvm("sqrt"))
_define(np.rint, 1, _llvm("rint"))

type_callable(np.where)(
    lambda _: lambda mask, a, b: lanes(_mask, lanes, lanes) if mask == _mask else None
)
lower_builtin(np.where, _mask, lanes, lanes)(lambda _, builder, __, args: builder.select(*args))
for _logic in (operator.and_, operator.or_):
    type_callable(_logic)(lambda _: lambda a, b: _mask if a == b == _mask else None)
lower_builtin(operator.and_, _mask, _mask)(lambda _, builder, __, args: builder.and_(*args))
lower_builtin(operator.or_, _mask, _mask)(lambda _, builder, __, args: builder.or_(*args))


@intrinsic
def power_of_two(typing_context: Any, exponent: Any) -> Any:
    """Return 2 ** exponent for whole exponents; -127 gives 0 and 128 gives infinity."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Adding 2 ** 23 leaves the biased exponent in the lowest bits.
        biased = builder.bitcast(builder.fadd(args[0], FLOATS(2.0**23 + 127)), _INTEGERS)
        return builder.bitcast(builder.shl(biased, _INTEGERS(23)), FLOATS)

    return lanes(lanes), emit


@intrinsic
def binary_exponent(typing_context: Any, values: Any) -> Any:
    """Return the whole part of the binary logarithm of positive numbers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        biased = builder.lshr(builder.bitcast(args[0], _INTEGERS), _INTEGERS(23))
        return builder.fsub(builder.sitofp(biased, FLOATS), FLOATS(127.0))

    return lanes(lanes), emit


def fold(builder: Any, vector: Any, width: int) -> Any:
    """Emit the sum of a vector's halves, again and again until it is `width` wide."""
    while vector.type.count > width:
        half = vector.type.count // 2
        positions = ir.VectorType(ir.IntType(32), half)
        low, high = (
            builder.shuffle_vector(vector, vector, positions(list(range(start, start + half))))
            for start in (0, half)
        )
        vector = builder.fadd(low, high, flags=["contract"])
    return vector


@intrinsic
def lane_sum(typing_context: Any, values: Any) -> Any:
    """Add up the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(fold(builder, args[0], 1), ir.IntType(32)(0))

    return types.float32(lanes), emit
