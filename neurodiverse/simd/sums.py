"""Adding up lanes. A running sum has `PARTS` parts, since adding across a register is slow."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from neurodiverse.simd.lanes import floats, integers, repeated
from neurodiverse.simd.memory import data_pointer

PARTS = 8


def _fold(builder: Any, vector: Any, width: int) -> Any:
    """Emit the sum of a vector's halves, again and again until it is `width` wide."""
    while vector.type.count > width:
        half = vector.type.count // 2
        low, high = (
            builder.shuffle_vector(vector, vector, integers(half)(list(range(start, start + half))))
            for start in (0, half)
        )
        vector = builder.fadd(low, high, flags=["contract"])
    return vector


def _total(builder: Any, vector: Any) -> Any:
    return builder.extract_element(_fold(builder, vector, 1), ir.IntType(32)(0))


def _sum_pointer(context: Any, builder: Any, kind: Any, sums: Any, number: Any) -> Any:
    first = builder.bitcast(data_pointer(context, builder, kind, sums), floats(PARTS).as_pointer())
    return builder.gep(first, [number])


@intrinsic
def lane_sum(typing_context: Any, lanes: Any) -> Any:
    """Add up the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _total(builder, args[0])

    return types.float32(lanes), emit


@intrinsic
def add_to_sum(typing_context: Any, sums: Any, number: Any, lanes: Any, factor: Any) -> Any:
    """Add all the lanes, times a factor, to one of some sums of shape (n, PARTS)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        factors = repeated(builder, args[3], PARTS)
        parts = builder.fmul(_fold(builder, args[2], PARTS), factors, flags=["contract"])
        pointer = _sum_pointer(context, builder, sums, *args[:2])
        total = builder.fadd(builder.load(pointer, align=4), parts, flags=["contract"])
        builder.store(total, pointer, align=4)

    return types.void(sums, types.intp, lanes, types.float32), emit


@intrinsic
def take_sum(typing_context: Any, sums: Any, number: Any) -> Any:
    """Return the total of one of some sums of shape (n, PARTS), and reset it to zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _sum_pointer(context, builder, sums, *args)
        total = _total(builder, builder.load(pointer, align=4))
        builder.store(floats(PARTS)(None), pointer, align=4)
        return total

    return types.float32(sums, types.intp), emit
