"""Two things a kernel needs from the processor: calls by address, and no slow denormals."""

import platform
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from neurodiverse.jit import inline
from neurodiverse.simd.memory import data_pointer

_IS_X86 = platform.machine().lower() in {"x86_64", "amd64"}
_FLUSH_TO_ZERO = 0x8040  # the FTZ and DAZ bits of the MXCSR register


@intrinsic
def call(typing_context: Any, address: Any, arguments: Any) -> Any:
    """Call the callback at `address` with a tuple of arguments; arrays go as pointers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = [
            data_pointer(context, builder, kind, value)
            for kind, value in zip(arguments, cgutils.unpack_tuple(builder, args[1]), strict=True)
        ]
        function = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], function.as_pointer()), values)

    return types.void(address, arguments), emit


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
        kind = ir.FunctionType(ir.VoidType(), [slot.type])
        read, write = (
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.x86.sse.{name}")
            for name in ("stmxcsr", "ldmxcsr")
        )
        builder.call(read, [slot])
        old = builder.load(slot)
        builder.store(builder.or_(builder.and_(old, args[1]), args[0]), slot)
        builder.call(write, [slot])
        return old

    return types.int32(types.int32, types.int32), emit
