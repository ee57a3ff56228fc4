"""Handing a kernel many arrays for the price of one.

numba takes microseconds to unpack a tuple of tuples of arrays, which is longer than a small
network's step. A *parcel* holds such a tuple as the kernel sees it, so it is unpacked only once.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba import typeof
from numba.extending import intrinsic
from numpy.typing import NDArray

from neurodiverse.jit import kernel
from neurodiverse.simd.memory import data_pointer

Parcel = NDArray[np.uint64]
Contents = TypeVar("Contents")

_WORDS = 256


def packaging(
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
        parcel = np.zeros(_WORDS, np.uint64)
        compiled_fill(parcel, contents)
        return parcel

    @intrinsic
    def unwrap(typing_context: Any, parcel: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(_contents_pointer(context, builder, parcel, args[0], kind))

        return kind(parcel), emit

    return wrap, unwrap


@intrinsic
def _put(typing_context: Any, parcel: Any, contents: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[1], _contents_pointer(context, builder, parcel, args[0], contents))
        return args[0]

    return parcel(parcel, contents), emit


def _contents_pointer(context: Any, builder: Any, parcel: Any, value: Any, kind: Any) -> Any:
    layout = context.get_value_type(kind)
    if context.get_abi_sizeof(layout) > 8 * _WORDS:
        raise TypeError(f"{kind} does not fit in a parcel.")
    return builder.bitcast(data_pointer(context, builder, parcel, value), layout.as_pointer())
