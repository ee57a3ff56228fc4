"""Each function as a small compiled routine that the evaluator calls by address.

The evaluator therefore knows no function, and a new one recompiles nothing but itself.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from neurodiverse.functions.activations import ACTIVATIONS
from neurodiverse.functions.outputs import OUTPUTS
from neurodiverse.functions.records import Definition, Function
from neurodiverse.jit import callback
from neurodiverse.simd import all_rows, gather_numbers, gather_rows, load, skip_rows, store

_FLOATS = types.CPointer(types.float32)
_INDICES = types.CPointer(types.int32)
# Every routine starts with a strip of tiles: their memory, their number, and the rows in each.
_STRIP = (_FLOATS, types.intp, types.intp)


def _activation_routine(value: Definition) -> Any:
    def activate(
        tiles: Any,
        n_tiles: int,
        n_rows: int,
        to_row: int,
        n: int,
        sources: Any,
        weights: Any,
        centres: Any,
    ) -> None:
        w, c = gather_numbers(weights, sources), gather_numbers(centres, sources)
        for number in range(n_tiles):
            tile = skip_rows(tiles, number * n_rows)
            if n == 0:
                store(tile, to_row, 0.0)
            elif sources[n - 1] == n - 1:  # no gaps, so no need to look the sources up
                store(tile, to_row, value(all_rows(tile), weights, centres, n))
            else:
                store(tile, to_row, value(gather_rows(tile, sources), w, c, n))

    signature = types.void(*_STRIP, types.intp, types.int32, _INDICES, _FLOATS, _FLOATS)
    return callback(signature, activate, around=value)


def _output_routine(value: Definition) -> Any:
    def emit(
        tiles: Any,
        n_tiles: int,
        n_rows: int,
        from_row: int,
        to_row: int,
        gain: float,
        bias: float,
        shape: float,
    ) -> None:
        for number in range(n_tiles):
            tile = skip_rows(tiles, number * n_rows)
            store(tile, to_row, value(gain * load(tile, from_row) + bias, shape))

    signature = types.void(*_STRIP, types.intp, types.intp, *[types.float32] * 3)
    return callback(signature, emit, around=value)


@functools.cache
def _routine(build: Callable[[Definition], Any], function: Function) -> Any:
    return build(function.value)


@functools.cache
def addresses() -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the routines' addresses, by function number: the activations' and the outputs'."""
    return (
        np.array([_routine(_activation_routine, f).address for f in ACTIVATIONS], np.intp),
        np.array([_routine(_output_routine, f).address for f in OUTPUTS], np.intp),
    )
