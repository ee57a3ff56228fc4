"""Moving `Lanes` to and from memory. Nothing here checks bounds: callers validate first."""

import math
import operator
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from neurodiverse.simd.lanes import FLOATS, lanes

_CACHE_LINE = 16  # float32 values


def aligned_zeros(*shape: int) -> NDArray[np.float32]:
    """Allocate zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    buffer = np.zeros(size + _CACHE_LINE, np.float32)
    start = -(buffer.ctypes.data // buffer.itemsize) % _CACHE_LINE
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


class _GatheredType(types.Type):
    """Chosen rows of a tile, which read like a list of `Lanes`."""


_gathered = _GatheredType("Gathered")
_MEMBERS = [("memory", types.CPointer(types.float32)), ("rows", types.CPointer(types.int32))]
register_model(_GatheredType)(lambda manager, kind: models.StructModel(manager, kind, _MEMBERS))


@intrinsic
def gather(typing_context: Any, memory: Any, rows: Any) -> Any:
    """Return a view whose item i is ``load(memory, rows[i])``; both arguments are pointers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_tuple(builder, _gathered, args)

    return _gathered(memory, rows), emit


type_callable(operator.getitem)(
    lambda _: lambda view, i: lanes(view, types.intp) if view == _gathered else None
)


@lower_builtin(operator.getitem, _gathered, types.intp)
def _gathered_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    memory, rows = (builder.extract_value(args[0], member) for member in range(2))
    row = builder.load(builder.gep(rows, [args[1]]))
    return builder.load(_row_pointer(context, builder, None, memory, row), align=4)
