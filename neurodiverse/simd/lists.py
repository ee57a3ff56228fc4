"""Listing the positions of true flags, eight flags at a time and without a branch."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from neurodiverse.jit import inline
from neurodiverse.simd.lanes import integers, repeated
from neurodiverse.simd.memory import data_pointer, unsigned

# For each pattern of eight flags, the positions of the true ones, and then the others.
_FLAGS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_POSITIONS = np.argsort(1 - _FLAGS, axis=1, kind="stable").astype(np.uint8).tobytes()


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
