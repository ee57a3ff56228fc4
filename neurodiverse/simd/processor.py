"""What kernels need from the processor: its registers, cheap calls, and no slow denormals."""

import platform
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import typeof, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from neurodiverse.jit import inline, kernel
from neurodiverse.simd.memory import data_pointer

_IS_X86 = platform.machine().lower() in {"x86_64", "amd64"}
_FLUSH_TO_ZERO = 0x8040  # the FTZ and DAZ bits of the MXCSR register

REGISTER_LANES = 512 if _IS_X86 and binding.get_host_cpu_features().get("avx512f") else 128
"""The float32 values that all the vector registers hold together."""

Parcel = NDArray[np.uint64]
"""A tuple of tuples of arrays as a kernel sees it. numba takes microseconds to unpack such a tuple,
which is longer than a small network's step, so it is unpacked only once."""

_PARCEL_WORDS = 320


@intrinsic
def call(typing_context: Any, address: Any, arguments: Any) -> Any:
    """Call the routine at `address` with a tuple of arguments; arrays go as pointers.

    Return whether it raised an exception.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [
            data_pointer(context, builder, kind, value)
            for kind, value in zip(arguments, cgutils.unpack_tuple(builder, args[1]), strict=True)
        ]
        # numba's convention starts with places for a result and an exception, which go unread.
        unread = cgutils.alloca_once(builder, cgutils.voidptr_t)
        values = [unread, unread, *values]
        function = ir.FunctionType(cgutils.int32_t, [value.type for value in values])
        status = builder.call(builder.inttoptr(args[0], function.as_pointer()), values)
        return builder.icmp_signed(">", status, status.type(0))

    return types.boolean(address, arguments), emit


@intrinsic
def item(typing_context: Any, array: Any, position: Any) -> Any:
    """Point to an array's item, at a tuple of indices from 0."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        memory = context.make_array(array)(context, builder, args[0])
        indices = cgutils.unpack_tuple(builder, args[1])
        return cgutils.get_item_pointer(context, builder, array, memory, indices)

    return types.CPointer(array.dtype)(array, position), emit


def packaging[Contents](
    example: Contents,
) -> tuple[Callable[[Contents], Parcel], Callable[[Parcel], Contents]]:
    """Return what wraps named tuples like the example, and what a kernel calls to unwrap them.

    A parcel only points to the arrays, so whoever wraps it must keep them alive.
    """
    kind = typeof(example)

    def fill(parcel: Parcel, contents: Contents) -> None:
        _put(parcel, contents)

    compiled_fill = kernel(fill, made_for=type(example))

    def wrap(contents: Contents) -> Parcel:
        parcel = np.zeros(_PARCEL_WORDS, np.uint64)
        compiled_fill(parcel, contents)
        return parcel

    @intrinsic
    def unwrap(typing_context: Any, parcel: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(_contents_pointer(context, builder, parcel, args[0], kind))

        return kind(parcel), emit

    return wrap, unwrap


@inline
def flush_denormals() -> int:
    """Treat numbers below 1e-38 as zero on this thread, and return the mode to restore.

    Long products and far tails of a Gaussian reach them, and x86 can crawl there.
    """
    mode: int = _swap_mode(_FLUSH_TO_ZERO, -1)
    return mode


@inline
def restore_denormals(mode: int) -> None:
    """Undo `flush_denormals`."""
    _swap_mode(mode, 0)


@intrinsic
def _swap_mode(typing_context: Any, add: Any, keep: Any) -> Any:
    """Set the floating-point mode to ``old & keep | add``, and return the old one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if not _IS_X86:
            return args[0]
        slot = cgutils.alloca_once(builder, ir.IntType(32))
        address = builder.bitcast(slot, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type])
        read, write = (
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.sse.{name}")
            for name in ("stmxcsr", "ldmxcsr")
        )
        builder.call(read, [address])
        old = builder.load(slot)
        builder.store(builder.or_(builder.and_(old, args[1]), args[0]), slot)
        builder.call(write, [address])
        return old

    return types.int32(types.int32, types.int32), emit


@intrinsic
def _put(typing_context: Any, parcel: Any, contents: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[1], _contents_pointer(context, builder, parcel, args[0], contents))
        return args[0]

    return parcel(parcel, contents), emit


def _contents_pointer(context: Any, builder: Any, parcel: Any, value: Any, kind: Any) -> Any:
    layout = context.get_value_type(kind)
    if context.get_abi_sizeof(layout) > 8 * _PARCEL_WORDS:
        raise TypeError(f"{kind} does not fit in a parcel.")
    return builder.bitcast(data_pointer(context, builder, parcel, value), layout.as_pointer())
