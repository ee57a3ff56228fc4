"""Moving `Lanes` to and from memory. Nothing here checks bounds: callers validate first."""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from neurodiverse.simd.lanes import FLOATS, WIDTH, fold, lanes

PARTS = 8
"""A running sum is kept in this many parts: adding across one register is slow."""
_SUM = ir.VectorType(ir.FloatType(), PARTS)


def aligned_zeros(*shape: int) -> NDArray[np.float32]:
    """Allocate zeros at an address that suits `Lanes`."""
    size = math.prod(shape)
    buffer = np.zeros(size + WIDTH, np.float32)
    start = -(buffer.ctypes.data // buffer.itemsize) % WIDTH
    return buffer[start : start + size].reshape(shape)


def data_pointer(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Emit the address of an array's first item; any other value stays as it is."""
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    return value


def _row_pointer(context: Any, builder: Any, kind: Any, memory: Any, row: Any) -> Any:
    first = builder.bitcast(data_pointer(context, builder, kind, memory), FLOATS.as_pointer())
    return builder.gep(first, [row])


@intrinsic
def load(typing_context: Any, memory: Any, row: Any) -> Any:
    """Read one row of contiguous float32 memory of shape (n, WIDTH)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_row_pointer(context, builder, memory, *args), align=4)

    return lanes(memory, types.intp), emit


@intrinsic
def store(typing_context: Any, memory: Any, row: Any, value: Any) -> Any:
    """Write one row of contiguous float32 memory of shape (n, WIDTH)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _row_pointer(context, builder, memory, *args[:2]), align=4)

    return types.void(memory, types.intp, lanes), emit


@intrinsic
def add_to_sum(typing_context: Any, sums: Any, row: Any, value: Any, factor: Any) -> Any:
    """Add all the lanes, times a factor, to one row of float32 memory of shape (n, PARTS)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        factors = context.cast(builder, args[3], factor, lanes)
        first_parts = ir.VectorType(ir.IntType(32), PARTS)(None)
        parts = builder.fmul(
            fold(builder, args[2], PARTS),
            builder.shuffle_vector(factors, factors, first_parts),
            flags=["contract"],
        )
        first = builder.bitcast(data_pointer(context, builder, sums, args[0]), _SUM.as_pointer())
        pointer = builder.gep(first, [args[1]])
        builder.store(
            builder.fadd(builder.load(pointer, align=4), parts, flags=["contract"]),
            pointer,
            align=4,
        )

    return types.void(sums, types.intp, lanes, factor), emit


@intrinsic
def take_sum(typing_context: Any, parts: Any) -> Any:
    """Return the total of a running sum of shape (PARTS,), and reset it to zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.bitcast(data_pointer(context, builder, parts, args[0]), _SUM.as_pointer())
        total = fold(builder, builder.load(pointer, align=4), 1)
        builder.store(_SUM(None), pointer, align=4)
        return builder.extract_element(total, ir.IntType(32)(0))

    return types.float32(parts), emit


@intrinsic
def skip_rows(typing_context: Any, pointer: Any, n_rows: Any) -> Any:
    """Move a pointer to float32 memory of shape (n, WIDTH) ahead by some rows."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(_row_pointer(context, builder, pointer, *args), args[0].type)

    return pointer(pointer, types.intp), emit


@intrinsic
def all_rows(typing_context: Any, pointer: Any) -> Any:
    """Given a pointer into `aligned_zeros`, return a view whose item i is ``load(pointer, i)``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], FLOATS.as_pointer())

    return types.CPointer(lanes)(pointer), emit


class _GatheredType(types.Type):
    """Chosen items of some memory, which read like a list."""

    def __init__(self, item: Any) -> None:
        super().__init__(f"Gathered({item})")
        self.item = item


_MEMBERS = [("memory", types.CPointer(types.float32)), ("chosen", types.CPointer(types.int32))]
register_model(_GatheredType)(lambda manager, kind: models.StructModel(manager, kind, _MEMBERS))


def _gatherer(item: Any) -> Any:
    view = _GatheredType(item)

    def gather(typing_context: Any, memory: Any, chosen: Any) -> Any:
        return view(memory, chosen), lambda context, builder, _, args: context.make_tuple(
            builder, view, args
        )

    return intrinsic(gather)


gather_rows = _gatherer(lanes)
"""Given two pointers, return a view whose item i is ``load(memory, chosen[i])``."""

gather_numbers = _gatherer(types.float32)
"""Given two pointers, return a view whose item i is ``memory[chosen[i]]``."""

type_callable(operator.getitem)(
    lambda _: (
        lambda view, i: view.item(view, types.intp) if isinstance(view, _GatheredType) else None
    )
)


@lower_builtin(operator.getitem, _GatheredType, types.intp)
def _gathered_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    memory, chosen = (builder.extract_value(args[0], member) for member in range(2))
    items = builder.bitcast(memory, context.get_value_type(signature.return_type).as_pointer())
    position = builder.load(builder.gep(chosen, [args[1]]))
    return builder.load(builder.gep(items, [position]), align=4)
