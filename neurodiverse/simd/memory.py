"""Moving `Lanes` to and from tiles. Nothing here checks bounds: callers validate first.

A tile is float32 memory of shape (n_values, WIDTH). It is read whole, or a `part` at a time.
"""

import ctypes
import functools
import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

from neurodiverse.jit import inline
from neurodiverse.simd.lanes import WIDTH, LanesType, Vector, floats

_POINTER = ir.FloatType().as_pointer()


class _PartType(Vector):
    """A pointer to `width` of a tile's lanes, which reads like a list of its values."""


class _GatheredType(types.Type):
    """Chosen items of some memory, which read like a list."""

    def __init__(self, memory: Any) -> None:
        super().__init__(f"Gathered({memory})")
        self.memory = memory


register_model(_PartType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _POINTER))
register_model(_GatheredType)(
    lambda manager, kind: models.StructModel(
        manager, kind, [("memory", kind.memory), ("chosen", types.CPointer(types.int32))]
    )
)


def aligned_zeros(*shape: int) -> NDArray[np.float32]:
    """Allocate zeros at an address that suits `Lanes`."""
    size = math.prod(shape)
    buffer = np.zeros(size + WIDTH, np.float32)
    address = ctypes.addressof(ctypes.c_char.from_buffer(buffer.data))  # quicker than .ctypes
    start = -(address // buffer.itemsize) % WIDTH
    return buffer[start : start + size].reshape(shape)


@inline
def unsigned(position: Any) -> Any:
    """Spare an index numba's check for a negative value, which is slow and hinders vector code."""
    return np.uint64(position)


def data_pointer(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Emit the address of an array's first item; any other value stays as it is."""
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    return value


@intrinsic
def copy_row(typing_context: Any, target: Any, to: Any, source: Any, row: Any) -> Any:
    """Do ``target[to] = source[row]`` for two contiguous arrays with rows of the same size."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        # Not the stride, which NumPy leaves arbitrary where there is a single row.
        array = context.make_array(source)(context, builder, args[2])
        _, *lengths = cgutils.unpack_tuple(builder, array.shape)
        size = functools.reduce(builder.mul, lengths, array.itemsize)
        ends = [
            cgutils.pointer_add(
                builder, data_pointer(context, builder, kind, array), builder.mul(index, size)
            )
            for kind, array, index in ((target, *args[:2]), (source, *args[2:]))
        ]
        cgutils.raw_memcpy(builder, *ends, size, 1)

    return types.void(target, types.intp, source, types.intp), emit


def _lanes_of(memory: Any) -> LanesType:
    return LanesType(memory.width if isinstance(memory, _PartType) else WIDTH)


def _value_pointer(context: Any, builder: Any, kind: Any, memory: Any, value: Any) -> Any:
    start = data_pointer(context, builder, kind, memory)
    first = builder.bitcast(start, floats(WIDTH).as_pointer())
    return builder.bitcast(builder.gep(first, [value]), floats(_lanes_of(kind).width).as_pointer())


def _emit_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_value_pointer(context, builder, signature.args[0], *args), align=4)


@intrinsic
def load(typing_context: Any, tile: Any, value: Any) -> Any:
    """Read one value of a tile, or of a part."""
    return _lanes_of(tile)(tile, types.intp), _emit_load


@intrinsic
def store(typing_context: Any, tile: Any, value: Any, lanes: Any) -> Any:
    """Write one value of a tile, or of a part."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _value_pointer(context, builder, tile, *args[:2]), align=4)

    return types.void(tile, types.intp, _lanes_of(tile)), emit


@intrinsic(prefer_literal=True)
def part(typing_context: Any, tiles: Any, n_values: Any, first: Any, width: Any) -> Any:
    """Point to `width` lanes, a constant, of consecutive tiles, starting at the row `first`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lane = builder.urem(args[2], args[2].type(WIDTH))
        offset = builder.add(builder.mul(builder.sub(args[2], lane), args[1]), lane)
        return builder.gep(args[0], [offset])

    return _PartType(width.literal_value)(tiles, types.intp, types.intp, width), emit


@intrinsic(prefer_literal=True)
def scratch(typing_context: Any, like: Any, n_values: Any) -> Any:
    """Return a part of a constant number of zeros, which the compiler can keep in registers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        tile = cgutils.alloca_once(builder, ir.ArrayType(floats(WIDTH), n_values.literal_value))
        for value in range(n_values.literal_value):
            pointer = _value_pointer(context, builder, like, tile, ir.IntType(32)(value))
            builder.store(floats(like.width)(None), pointer)
        return builder.bitcast(tile, _POINTER)

    return like(like, n_values), emit


@intrinsic
def skip_values(typing_context: Any, part: Any, n_values: Any) -> Any:
    """Return the part that starts some values further down."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(_value_pointer(context, builder, part, *args), _POINTER)

    return part(part, types.intp), emit


@intrinsic
def gather(typing_context: Any, memory: Any, chosen: Any) -> Any:
    """Given a part or a pointer, return a view whose item i is ``memory[chosen[i]]``."""
    view = _GatheredType(memory)
    return view(memory, chosen), lambda context, builder, _, args: context.make_tuple(
        builder, view, args
    )


def _type_item(view: Any, i: Any) -> Any:
    memory = view.memory if isinstance(view, _GatheredType) else view
    if isinstance(memory, _PartType):
        return _lanes_of(memory)(view, types.intp)
    return memory.dtype(view, types.intp) if memory is not view else None


type_callable(operator.getitem)(lambda _: _type_item)
lower_builtin(operator.getitem, _PartType, types.intp)(_emit_load)


@lower_builtin(operator.getitem, _GatheredType, types.intp)
def _gathered_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    memory, chosen = (builder.extract_value(args[0], member) for member in range(2))
    position = builder.load(builder.gep(chosen, [args[1]]))
    direct = signature.return_type(signature.args[0].memory, types.int32)
    if isinstance(direct.args[0], _PartType):
        return _emit_load(context, builder, direct, (memory, position))
    return builder.load(builder.gep(memory, [position]))
