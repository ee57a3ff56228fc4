"""How a definition becomes a small compiled routine, which the evaluator calls by address.

Every routine starts with a *strip* of tiles: their memory, their rows in use, and their values.
"""

from typing import Any

from numba import types

from neurodiverse.functions.records import Definition
from neurodiverse.functions.slopes import Back
from neurodiverse.jit import Routine, inline, routine
from neurodiverse.simd import (
    REGISTER_LANES,
    WIDTH,
    add_to_sum,
    gather,
    part,
    scratch,
    skip_values,
    store,
)

FLOATS = types.CPointer(types.float32)
STRIP = (FLOATS, types.intp, types.intp)

_INDICES = types.CPointer(types.int32)
# Activations take whole tiles, whose eight sums hide the latency of a multiply-add. Outputs have
# more to keep at hand, and would run out of registers.
_OUTPUT_WIDTH = 16


def activation_routine(value: Definition) -> Routine:
    """Compile what combines one neuron's live sources."""

    def activate(
        tiles: Any,
        n_rows: int,
        n_values: int,
        to: int,
        n: int,
        weights: Any,
        centres: Any,
        sources: Any,
    ) -> None:
        w, c, first = gather(weights, sources), gather(centres, sources), 0
        while first < n_rows:
            tile = part(tiles, n_values, first, WIDTH)
            store(tile, to, value(gather(tile, sources), w, c, n) if n > 0 else 0.0)
            first += WIDTH

    signature = types.void(*STRIP, types.intp, types.intp, FLOATS, FLOATS, _INDICES)
    return routine(signature, activate, around=value)


@inline
def _multiply_part(
    rows: Any, sums: Any, size: int, to: int, n: int, weights: Any, n_sources: int
) -> None:
    # Not inside `layer_routine`: numba cannot find a closure over a local function in its cache.
    for i in range(n):
        for k in range(size):
            store(sums, k, sums[k] + weights[k * n_sources + i] * rows[i])
    for k in range(size):
        store(rows, to + k, sums[k])


def layer_routine(size: int) -> Routine:
    """Compile the inner products of `size` neurons with the first `n` sources.

    As in a matrix product, each source is loaded once for all the neurons.
    """
    # The sums fill three quarters of the registers at most.
    wide = max(width for width in (16, 32, WIDTH) if size * width <= 0.75 * REGISTER_LANES)

    def multiply(
        tiles: Any, n_rows: int, n_values: int, to: int, n: int, weights: Any, n_sources: int
    ) -> None:
        first = 0
        while first + 16 < n_rows:
            rows = part(tiles, n_values, first, wide)
            _multiply_part(rows, scratch(rows, size), size, to, n, weights, n_sources)
            first += wide
        if first < n_rows:
            rest = part(tiles, n_values, first, 16)
            _multiply_part(rest, scratch(rest, size), size, to, n, weights, n_sources)

    multiply.__name__ += f"_{size}"
    signature = types.void(*STRIP, types.intp, types.intp, FLOATS, types.intp)
    return routine(signature, multiply, around=layer_routine)


def output_routine(value: Definition) -> Routine:
    """Compile what shapes the activations of `size` consecutive neurons."""

    def emit(
        tiles: Any,
        n_rows: int,
        n_values: int,
        to: int,
        apart: int,
        size: int,
        gains: Any,
        biases: Any,
        shapes: Any,
    ) -> None:
        for k in range(size):
            gain, bias, shape, first = gains[k], biases[k], shapes[k], 0
            while first < n_rows:
                rows = skip_values(part(tiles, n_values, first, _OUTPUT_WIDTH), to + k)
                store(rows, 0, value(gain * rows[apart] + bias, shape))
                first += _OUTPUT_WIDTH

    return routine(types.void(*STRIP, *[types.intp] * 3, *[FLOATS] * 3), emit, around=value)


def activation_back_routine(derivative: Definition) -> Routine:
    """Compile what turns the slope by an activation into those by its links and sources."""

    def pass_back(
        tiles: Any,
        n_rows: int,
        n_values: int,
        activation: int,
        up: int,
        n_inputs: int,
        to_slope: int,
        n: int,
        weights: Any,
        centres: Any,
        sources: Any,
        weight_sums: Any,
        centre_sums: Any,
    ) -> None:
        w, c, first = gather(weights, sources), gather(centres, sources), 0
        while first < n_rows and n > 0:
            tile = part(tiles, n_values, first, WIDTH)
            back = Back(weight_sums, centre_sums, skip_values(tile, to_slope), sources, n_inputs)
            derivative(gather(tile, sources), w, c, n, tile[activation], tile[up], back)
            first += WIDTH

    signature = types.void(*STRIP, *[types.intp] * 5, FLOATS, FLOATS, _INDICES, FLOATS, FLOATS)
    return routine(signature, pass_back, around=derivative)


def output_back_routine(derivative: Definition) -> Routine:
    """Compile what turns the slope by a neuron's value into those by its genes and activation."""

    def pass_back(
        tiles: Any,
        n_rows: int,
        n_values: int,
        activation: int,
        value: int,
        slope: int,
        gain: float,
        bias: float,
        shape: float,
        sums: Any,
    ) -> None:
        by_gain, by_bias, by_shape, first = 0.0, 0.0, 0.0, 0
        while first < n_rows:
            rows = part(tiles, n_values, first, _OUTPUT_WIDTH)
            combined, up = rows[activation], rows[slope]
            steepness, shaping = derivative(gain * combined + bias, shape, rows[value])
            by_a = up * steepness
            store(rows, slope, by_a * gain)
            by_gain += by_a * combined
            by_bias += by_a
            by_shape += up * shaping
            first += _OUTPUT_WIDTH
        add_to_sum(sums, 0, by_gain, 1)
        add_to_sum(sums, 1, by_bias, 1)
        add_to_sum(sums, 2, by_shape, 1)

    signature = types.void(*STRIP, *[types.intp] * 3, *[types.float32] * 3, FLOATS)
    return routine(signature, pass_back, around=derivative)
