"""What kernels need from the processor: its registers, calls by address, no slow denormals."""

import platform
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from neurodiverse.jit import inline
from neurodiverse.simd.memory import data_pointer

_IS_X86 = platform.machine().lower() in {"x86_64", "amd64"}
_FLUSH_TO_ZERO = 0x8040  # the FTZ and DAZ bits of the MXCSR register

REGISTER_LANES = 512 if _IS_X86 and binding.get_host_cpu_features().get("avx512f") else 128
"""The float32 values that all the vector registers hold together."""


@intrinsic
def call(typing_context: Any, address: Any, arguments: Any) -> Any:
    """Call the routine at `address` with a tuple of arguments; arrays go as pointers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = [
            data_pointer(context, builder, kind, value)
            for kind, value in zip(arguments, cgutils.unpack_tuple(builder, args[1]), strict=True)
        ]
        # numba's convention starts with places for a result and an exception, which go unread.
        unread = cgutils.alloca_once(builder, cgutils.voidptr_t)
        values = [unread, unread, *values]
        function = ir.FunctionType(cgutils.int32_t, [value.type for value in values])
        builder.call(builder.inttoptr(args[0], function.as_pointer()), values)

    return types.void(address, arguments), emit


@intrinsic
def item(typing_context: Any, array: Any, position: Any) -> Any:
    """Point to an array's item, at a tuple of indices from 0."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        memory = context.make_array(array)(context, builder, args[0])
        indices = cgutils.unpack_tuple(builder, args[1])
        return cgutils.get_item_pointer(context, builder, array, memory, indices)

    return types.CPointer(array.dtype)(array, position), emit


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
