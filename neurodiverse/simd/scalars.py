"""Ordinary float64 code in a loop over lanes, which LLVM turns into vector code where it can.

Unlike code on `Lanes`, it may branch and loop. A call to the C library would stop the vectoriser,
so the usual functions have substitutes here. Nothing is reordered: a lane's result is the
same in vector and scalar code. In plain Python, all these functions are NumPy's.

A *block* is flat float64 memory that holds rows of `BLOCK` lanes.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, overload, type_callable

BLOCK = 16

_OPTIONS = {"forceinline": True, "error_model": "numpy"}
_NUMBERS = (types.Float, types.Integer, types.Boolean)

# π in two parts, of which the first has 33 bits, so that its multiples are exact up to a million.
_PI_HIGH, _PI_LOW = 3.1415926534682512, 1.2154201013012384e-10
# A Chebyshev fit of (sin(r) - r) / r³ as a polynomial in r², up to π/2; the highest power first.
_SINE = (
    2.731365867494017e-15,
    -7.643963965925357e-13,
    1.6058977114074673e-10,
    -2.505210761393476e-08,
    2.7557319219139183e-06,
    -0.00019841269841254885,
    0.008333333333333316,
    -0.16666666666666666,
)


def sin(x: Any) -> Any:
    """Return the sine."""
    return np.sin(x)


def cos(x: Any) -> Any:
    """Return the cosine."""
    return np.cos(x)


def clip(x: Any, low: Any, high: Any) -> Any:
    """Hold a number within bounds; numba's own takes only arrays."""
    return np.minimum(np.maximum(x, low), high)


def where(condition: Any, x: Any, y: Any) -> Any:
    """Choose between two numbers; numba's own would allocate an array for the result."""
    return np.where(condition, x, y)[()]


SUBSTITUTES = {
    math.sin: sin,
    math.cos: cos,
    np.sin: sin,
    np.cos: cos,
    np.clip: clip,
    np.where: where,
}


def for_each_lane(function: Any, arguments: tuple[Any, ...]) -> None:
    """Call ``function(lane, *arguments)`` for each lane of a block."""
    for lane in range(BLOCK):
        function(lane, *arguments)


def read_lane(block: Any, row: int, lane: int, like: Any) -> Any:
    """Return a lane of consecutive rows, as a tuple of the kind and length of `like`."""
    values = block[row * BLOCK + lane :: BLOCK][: len(like)]
    return getattr(like, "_make", tuple)(values)


def write_lane(block: Any, row: int, lane: int, values: Any, like: Any) -> None:
    """Undo `read_lane`, for numbers of any type."""
    if not isinstance(values, tuple) or len(values) != len(like):
        raise TypeError(f"Expected a tuple of {len(like)} numbers, not {values!r:.100}.")
    block[row * BLOCK + lane :: BLOCK][: len(like)] = values


def skip_items(memory: Any, n: int) -> Any:
    """Return flat memory from its item `n` on."""
    return memory[n:]


@intrinsic
def _fused(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, in one instruction if the processor has it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.fmuladd.f64")
        return builder.call(function, args)

    return types.float64(*[types.float64] * 3), emit


def _shifted_sine(phase: float) -> Any:
    """Return what gives sin(x + phase * π), off by 1e-15 or the spacing of floats near x."""

    def shifted_sine(x: Any) -> Any:
        half_turns = np.rint(_fused(x, 1 / math.pi, phase))
        k = half_turns - phase
        r = _fused(k, -_PI_LOW, _fused(k, -_PI_HIGH, x))
        u, tail = r * r, _SINE[0]
        for coefficient in _SINE[1:]:
            tail = _fused(tail, u, coefficient)
        sine = _fused(r * u, tail, r)
        sine = 1.0 if sine > 1 else sine  # after rounding, or if x has no digits left for an angle
        sine = -1.0 if sine < -1 else sine
        return sine if np.rint(half_turns * 0.5) == half_turns * 0.5 else -sine

    return shifted_sine


@overload(sin, _OPTIONS, strict=False)
def _sin(x: Any) -> Any:
    return _shifted_sine(0.0) if isinstance(x, _NUMBERS) else lambda x: np.sin(x)


@overload(cos, _OPTIONS, strict=False)
def _cos(x: Any) -> Any:
    return _shifted_sine(0.5) if isinstance(x, _NUMBERS) else lambda x: np.cos(x)


@overload(clip, _OPTIONS, strict=False)
def _clip(x: Any, low: Any, high: Any) -> Any:
    return clip


@overload(where, _OPTIONS, strict=False)
def _where(condition: Any, x: Any, y: Any) -> Any:
    if all(isinstance(one, _NUMBERS) for one in (condition, x, y)):
        return lambda condition, x, y: x if condition else y
    return lambda condition, x, y: np.where(condition, x, y)


def _type_loop(function: Any, arguments: Any) -> Any:
    return types.void


def _type_read(block: Any, row: Any, lane: Any, like: Any) -> Any:
    return like(block, types.intp, types.intp, like)


def _type_write(block: Any, row: Any, lane: Any, values: Any, like: Any) -> Any:
    fits = isinstance(values, types.BaseTuple) and len(values) == len(like)
    if fits and all(isinstance(value, _NUMBERS) for value in values):
        return types.void(block, types.intp, types.intp, values, like)
    return None


def _type_skip(memory: Any, n: Any) -> Any:
    return memory(memory, types.intp)


type_callable(for_each_lane)(lambda _: _type_loop)
type_callable(read_lane)(lambda _: _type_read)
type_callable(write_lane)(lambda _: _type_write)
type_callable(skip_items)(lambda _: _type_skip)
lower_builtin(skip_items, types.CPointer, types.intp)(
    lambda _, builder, __, args: builder.gep(args[0], [args[1]])
)


@lower_builtin(for_each_lane, types.Function, types.BaseTuple)
def _emit_loop(context: Any, builder: Any, signature: Any, args: Any) -> None:
    function, kinds = signature.args
    called = function.get_call_type(context.typing_context, (types.intp, *kinds), {})
    with cgutils.for_range(builder, cgutils.intp_t(BLOCK)) as loop:
        values = [loop.index, *cgutils.unpack_tuple(builder, args[1])]
        context.get_function(function, called)(builder, values)
        last = builder.block
    # Left to itself, LLVM takes one register of lanes at a time, and waits for each result.
    module = builder.module
    hints = ["llvm.loop.interleave.count", cgutils.int32_t(2)], ["llvm.loop.unroll.disable"]
    identity = ir.MDValue(module, [], name=str(len(module.metadata)))
    identity.operands = identity, *map(module.add_metadata, hints)
    last.terminator.set_metadata("llvm.loop", identity)


@lower_builtin(read_lane, types.CPointer, types.intp, types.intp, types.Any)
def _emit_read(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    like = signature.return_type
    values = [builder.load(_pointer(builder, args, i)) for i in range(len(like))]
    return context.make_tuple(builder, like, values)


@lower_builtin(write_lane, types.CPointer, types.intp, types.intp, types.Any, types.Any)
def _emit_write(context: Any, builder: Any, signature: Any, args: Any) -> None:
    for i, kind in enumerate(signature.args[3]):
        value = context.cast(builder, builder.extract_value(args[3], i), kind, types.float64)
        builder.store(value, _pointer(builder, args, i))


def _pointer(builder: Any, args: Any, below: int) -> Any:
    block, row, lane = args[:3]
    start = builder.mul(builder.add(row, row.type(below)), row.type(BLOCK))
    return builder.gep(block, [builder.add(start, lane)], inbounds=True)
