"""Each function as a small compiled routine that the evaluator calls by address.

The evaluator therefore knows no function, and a new one recompiles nothing but itself.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from neurodiverse.functions.activations import ACTIVATIONS
from neurodiverse.functions.outputs import OUTPUTS
from neurodiverse.functions.records import Definition, Function, Registry
from neurodiverse.functions.slopes import Back
from neurodiverse.jit import callback
from neurodiverse.simd import (
    add_to_sum,
    all_rows,
    gather_numbers,
    gather_rows,
    load,
    skip_rows,
    store,
)

Addresses = NDArray[np.intp]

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


def _activation_back_routine(derivative: Definition) -> Any:
    def pass_back(
        tiles: Any,
        n_tiles: int,
        n_rows: int,
        from_row: int,
        up_row: int,
        n_inputs: int,
        to_slope: int,
        n: int,
        sources: Any,
        weights: Any,
        centres: Any,
        weight_sums: Any,
        centre_sums: Any,
    ) -> None:
        w, c = gather_numbers(weights, sources), gather_numbers(centres, sources)
        for number in range(n_tiles if n > 0 else 0):
            tile = skip_rows(tiles, number * n_rows)
            back = Back(weight_sums, centre_sums, skip_rows(tile, to_slope), sources, n_inputs)
            derivative(
                gather_rows(tile, sources), w, c, n, load(tile, from_row), load(tile, up_row), back
            )

    signature = types.void(*_STRIP, *[types.intp] * 4, types.int32, _INDICES, *[_FLOATS] * 4)
    return callback(signature, pass_back, around=derivative)


def _output_back_routine(derivative: Definition) -> Any:
    def pass_back(
        tiles: Any,
        n_tiles: int,
        n_rows: int,
        from_row: int,
        to_row: int,
        up_row: int,
        gain: float,
        bias: float,
        shape: float,
        sums: Any,
    ) -> None:
        for number in range(n_tiles):
            tile = skip_rows(tiles, number * n_rows)
            combined, up = load(tile, from_row), load(tile, up_row)
            by_a, by_shape = derivative(gain * combined + bias, shape, load(tile, to_row))
            add_to_sum(sums, 0, up * by_a * combined, 1)
            add_to_sum(sums, 1, up * by_a, 1)
            add_to_sum(sums, 2, up * by_shape, 1)
            store(tile, up_row, up * by_a * gain)

    signature = types.void(*_STRIP, *[types.intp] * 3, *[types.float32] * 3, _FLOATS)
    return callback(signature, pass_back, around=derivative)


@functools.cache
def _routine(build: Callable[[Definition], Any], definition: Definition) -> Any:
    return build(definition)


def _table(
    build: Callable[[Definition], Any], definitions: Iterable[Definition | None]
) -> Addresses:
    return np.array([_routine(build, one).address if one else 0 for one in definitions], np.intp)


def add(registry: Registry, function: Function) -> None:
    """Compile a new function, and register it if that succeeds."""
    is_activation = registry is ACTIVATIONS
    _routine(_activation_routine if is_activation else _output_routine, function.value)
    if function.derivative:
        build = _activation_back_routine if is_activation else _output_back_routine
        _routine(build, function.derivative)
    registry.add(function)
    addresses.cache_clear()
    derivative_addresses.cache_clear()


@functools.cache
def addresses() -> tuple[Addresses, Addresses]:
    """Return the routines' addresses, by function number: the activations' and the outputs'."""
    return (
        _table(_activation_routine, (function.value for function in ACTIVATIONS)),
        _table(_output_routine, (function.value for function in OUTPUTS)),
    )


@functools.cache
def derivative_addresses() -> tuple[Addresses, Addresses]:
    """Return what `addresses` does, for backpropagation; a function without a derivative has 0."""
    return (
        _table(_activation_back_routine, (function.derivative for function in ACTIVATIONS)),
        _table(_output_back_routine, (function.derivative for function in OUTPUTS)),
    )
