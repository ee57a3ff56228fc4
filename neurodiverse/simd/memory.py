"""Moving `Lanes` to and from memory. Nothing here checks bounds: callers validate first.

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
from neurodiverse.simd.lanes import WIDTH, LanesType, Vector, floats, integers, repeated

PARTS = 8
"""The parts of a running sum, which are added up last: adding across a register is slow."""

_POINTER = ir.FloatType().as_pointer()

# For each pattern of eight flags, the positions of the true ones, and then the others.
_FLAGS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_POSITIONS = np.argsort(1 - _FLAGS, axis=1, kind="stable").astype(np.uint8).tobytes()


class PartType(Vector):
    """A pointer to `width` of a tile's lanes, which reads like a list of its values."""


class _GatheredType(types.Type):
    """Chosen items of some memory, which read like a list."""

    def __init__(self, memory: Any) -> None:
        super().__init__(f"Gathered({memory})")
        self.memory = memory


register_model(PartType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _POINTER))
register_model(_GatheredType)(
    lambda manager, kind: models.StructModel(
        manager, kind, [("memory", kind.memory), ("chosen", types.CPointer(types.int32))]
    )
)


def aligned_zeros(*shape: int) -> NDArray[np.float32]:
    """Allocate zeros at an address that suits `Lanes`."""
    return _aligned(np.zeros, shape)


def aligned_empty(*shape: int) -> NDArray[np.float32]:
    """Do the same without clearing the memory."""
    return _aligned(np.empty, shape)


def _aligned(allocate: Any, shape: tuple[int, ...]) -> NDArray[np.float32]:
    size = math.prod(shape)
    buffer: NDArray[np.float32] = allocate(size + WIDTH, np.float32)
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

    return PartType(width.literal_value)(tiles, types.intp, types.intp, width), emit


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


@intrinsic
def lane_sum(typing_context: Any, lanes: Any) -> Any:
    """Add up the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _total(builder, args[0])

    return types.float32(lanes), emit


@intrinsic
def add_to_sum(typing_context: Any, sums: Any, number: Any, lanes: Any, factor: Any) -> Any:
    """Add all the lanes, times a factor, to one of some sums of shape (n, PARTS).

    If the sums are a part of a tile, each lane has a sum of its own.
    """
    width, locate = (
        (sums.width, _value_pointer) if isinstance(sums, PartType) else (PARTS, _sum_pointer)
    )

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        factors = repeated(builder, args[3], width)
        parts = builder.fmul(_fold(builder, args[2], width), factors, flags=["contract"])
        pointer = locate(context, builder, sums, *args[:2])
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


@inline
def list_true(flags: NDArray[np.bool_], stop: int, positions: NDArray[np.int32]) -> int:
    """List the true flags before `stop` in room for as many positions, and return how many."""
    n, first = 0, 0
    while first + 8 <= stop:
        n = _list_eight(flags, first, positions, n)
        first += 8
    # Always write, then advance if true: a branch here would be mispredicted.
    while first < stop:
        positions[unsigned(n)] = first
        n += flags[unsigned(first)]
        first += 1
    return n


def _lanes_of(memory: Any) -> LanesType:
    return LanesType(memory.width if isinstance(memory, PartType) else WIDTH)


def _value_pointer(context: Any, builder: Any, kind: Any, memory: Any, value: Any) -> Any:
    start = data_pointer(context, builder, kind, memory)
    first = builder.bitcast(start, floats(WIDTH).as_pointer())
    return builder.bitcast(builder.gep(first, [value]), floats(_lanes_of(kind).width).as_pointer())


def _emit_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_value_pointer(context, builder, signature.args[0], *args), align=4)


def _type_item(view: Any, i: Any) -> Any:
    memory = view.memory if isinstance(view, _GatheredType) else view
    if isinstance(memory, PartType):
        return _lanes_of(memory)(view, types.intp)
    return memory.dtype(view, types.intp) if memory is not view else None


type_callable(operator.getitem)(lambda _: _type_item)
lower_builtin(operator.getitem, PartType, types.intp)(_emit_load)


@lower_builtin(operator.getitem, _GatheredType, types.intp)
def _gathered_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    memory, chosen = (builder.extract_value(args[0], member) for member in range(2))
    position = builder.load(builder.gep(chosen, [args[1]]))
    direct = signature.return_type(signature.args[0].memory, types.int32)
    if isinstance(direct.args[0], PartType):
        return _emit_load(context, builder, direct, (memory, position))
    return builder.load(builder.gep(memory, [position]))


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
def _list_eight(typing_context: Any, flags: Any, first: Any, positions: Any, n: Any) -> Any:
    """Append the true flags of ``flags[first:first + 8]`` to `n` positions; return the new count.

    It overwrites all of ``positions[n:n + 8]``.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def eight_at(memory: Any, offset: Any, bits: int) -> Any:
            return builder.bitcast(builder.gep(memory, [offset]), integers(8, bits).as_pointer())

        start, count, word = args[1], args[3], args[3].type
        chosen = builder.load(
            eight_at(data_pointer(context, builder, flags, args[0]), start, 8), align=1
        )
        pattern = builder.zext(
            builder.bitcast(builder.trunc(chosen, integers(8, 1)), ir.IntType(8)), word
        )
        table = context.insert_const_bytes(builder.module, _POSITIONS, "positions")
        offsets = builder.load(eight_at(table, builder.mul(pattern, word(8)), 8), align=1)
        found = builder.add(
            builder.zext(offsets, integers(8)),
            repeated(builder, builder.trunc(start, ir.IntType(32)), 8),
        )
        end = eight_at(data_pointer(context, builder, positions, args[2]), count, 32)
        builder.store(found, end, align=4)
        return builder.add(count, builder.ctpop(pattern))

    return types.intp(flags, types.intp, positions, types.intp), emit
