"""Each function as a small compiled routine, which the evaluator calls by address.

The evaluator knows only the addresses, so a new function recompiles nothing but itself. Every
routine starts with a *strip* of tiles: their memory, their rows in use, and their values.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import NumbaError
from numpy.typing import NDArray

from neurodiverse.functions.builtin import ACTIVATIONS, OUTPUTS
from neurodiverse.functions.records import Back, Definition, Function, Registry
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
from neurodiverse.simd.memory import PartType
from neurodiverse.simd.scalars import BLOCK

LAYERED = ACTIVATIONS.number("inner_product")
"""The activation that gains from running several neurons at once: it alone waits for its loads."""

LARGEST_LAYER = 6

FLOATS = types.CPointer(types.float32)
STRIP = (FLOATS, types.intp, types.intp)

_Addresses = NDArray[np.intp]

_INDICES = types.CPointer(types.int32)
# Activations take whole tiles, whose eight sums hide the latency of a multiply-add. Outputs have
# more to keep at hand, and would run out of registers.
_OUTPUT_WIDTH = 16


@functools.cache
def addresses() -> tuple[_Addresses, ...]:
    """Return the addresses of the activations and of the outputs, by function number."""
    return tuple(
        np.array([_address(forth, function.value) for function in registry], np.intp)
        for registry, (forth, _) in _BUILDERS.items()
    )


@functools.cache
def derivative_addresses() -> tuple[_Addresses, ...]:
    """Return what `addresses` does, for backpropagation; a function without a derivative has 0."""
    return tuple(
        np.array([_address(back, function.derivative) for function in registry], np.intp)
        for registry, (_, back) in _BUILDERS.items()
    )


def jacobian_addresses(activations: Iterable[int]) -> _Addresses:
    """Return the addresses that give each row's gradients by the links of some activations."""
    table = np.zeros(len(ACTIVATIONS), np.intp)
    for number in activations:
        table[number] = _address(_activation_jacobian_routine, ACTIVATIONS[number].derivative)
    return table


@functools.cache
def layer_addresses() -> _Addresses:
    """Return the addresses for layers of `LAYERED` neurons, by their size from 2 on."""
    sizes = range(2, LARGEST_LAYER + 1)
    return np.array([_address(_layer_routine, size) for size in sizes], np.intp)


@functools.cache
def lockstep_addresses() -> tuple[_Addresses, ...]:
    """Return the addresses of activations, outputs and layers whose genes differ by lane.

    They take at most `BLOCK` rows. A user's function that needs plain numbers for genes has 0.
    """

    def address(build: Callable[..., Routine], subject: Definition | int) -> int:
        try:
            return _routine(build, subject, PartType(BLOCK)).address
        except NumbaError:
            return 0

    tables = [
        [address(forth, function.value) for function in registry]
        for registry, (forth, _) in _BUILDERS.items()
    ]
    layers = [address(_layer_routine, size) for size in range(2, LARGEST_LAYER + 1)]
    return tuple(np.array(table, np.intp) for table in (*tables, layers))


def compile_and_add(registry: Registry, function: Function) -> None:
    """Compile a new function, and register it if that succeeds."""
    forth, back = _BUILDERS[registry]
    _address(forth, function.value)
    _address(back, function.derivative)
    registry.add(function)
    addresses.cache_clear()
    derivative_addresses.cache_clear()
    lockstep_addresses.cache_clear()


@functools.cache
def _routine(build: Callable[..., Routine], subject: Definition | int, *genes: Any) -> Routine:
    return build(subject, *genes)


def _address(build: Callable[[Any], Routine], subject: Definition | int | None) -> int:
    return _routine(build, subject).address if subject else 0


def _activation_routine(value: Definition, genes: Any = FLOATS) -> Routine:
    """Compile what combines one neuron's live sources."""
    width = WIDTH if genes is FLOATS else genes.width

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
            tile = part(tiles, n_values, first, width)
            store(tile, to, value(gather(tile, sources), w, c, n) if n > 0 else 0.0)
            first += width

    signature = types.void(*STRIP, types.intp, types.intp, genes, genes, _INDICES)
    return routine(signature, activate, around=value)


@inline
def _multiply_part(
    rows: Any, sums: Any, size: int, to: int, n: int, weights: Any, n_sources: int
) -> None:
    # Not inside `_layer_routine`: numba cannot find a closure over a local function in its cache.
    for i in range(n):
        for k in range(size):
            store(sums, k, sums[k] + weights[k * n_sources + i] * rows[i])
    for k in range(size):
        store(rows, to + k, sums[k])


def _layer_routine(size: int, genes: Any = FLOATS) -> Routine:
    """Compile the inner products of `size` neurons with the first `n` sources.

    As in a matrix product, each source is loaded once for all the neurons.
    """
    # The sums fill three quarters of the registers at most.
    wide = max(width for width in (16, 32, WIDTH) if size * width <= 0.75 * REGISTER_LANES)
    wide = wide if genes is FLOATS else genes.width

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
    signature = types.void(*STRIP, types.intp, types.intp, genes, types.intp)
    return routine(signature, multiply, around=_layer_routine)


def _output_routine(value: Definition, genes: Any = FLOATS) -> Routine:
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

    return routine(types.void(*STRIP, *[types.intp] * 3, *[genes] * 3), emit, around=value)


def _activation_back_routine(derivative: Definition) -> Routine:
    """Compile what turns the gradient by an activation into those by its links and sources."""

    def pass_back(
        tiles: Any,
        n_rows: int,
        n_values: int,
        activation: int,
        up: int,
        n_inputs: int,
        to_gradient: int,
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
            back = Back(weight_sums, centre_sums, skip_values(tile, to_gradient), sources, n_inputs)
            derivative(gather(tile, sources), w, c, n, tile[activation], tile[up], back)
            first += WIDTH

    signature = types.void(*STRIP, *[types.intp] * 5, FLOATS, FLOATS, _INDICES, FLOATS, FLOATS)
    return routine(signature, pass_back, around=derivative)


def _activation_jacobian_routine(derivative: Definition) -> Routine:
    """Compile the same for one tile, whose values from `to_links` on get each row's gradients."""

    def pass_back(
        tiles: Any,
        activation: int,
        up: int,
        n_inputs: int,
        to_gradient: int,
        to_links: int,
        n: int,
        weights: Any,
        centres: Any,
        sources: Any,
    ) -> None:
        tile = part(tiles, 0, 0, WIDTH)
        by_weights, by_centres = skip_values(tile, to_links), skip_values(tile, to_links + n)
        back = Back(by_weights, by_centres, skip_values(tile, to_gradient), sources, n_inputs)
        for link in range(n):
            store(by_weights, link, 0.0)
        w, c = gather(weights, sources), gather(centres, sources)
        derivative(gather(tile, sources), w, c, n, tile[activation], tile[up], back)

    pass_back.__name__ += "_by_row"
    signature = types.void(FLOATS, *[types.intp] * 6, FLOATS, FLOATS, _INDICES)
    return routine(signature, pass_back, around=derivative)


def _output_back_routine(derivative: Definition) -> Routine:
    """Compile what turns the gradient by an output into those by its genes and activation."""

    def pass_back(
        tiles: Any,
        n_rows: int,
        n_values: int,
        activation: int,
        value: int,
        gradient: int,
        gain: float,
        bias: float,
        shape: float,
        sums: Any,
    ) -> None:
        by_gain, by_bias, by_shape, first = 0.0, 0.0, 0.0, 0
        while first < n_rows:
            rows = part(tiles, n_values, first, _OUTPUT_WIDTH)
            combined, up = rows[activation], rows[gradient]
            dy_da, dy_dshape = derivative(gain * combined + bias, shape, rows[value])
            by_a = up * dy_da
            store(rows, gradient, by_a * gain)
            by_gain += by_a * combined
            by_bias += by_a
            by_shape += up * dy_dshape
            first += _OUTPUT_WIDTH
        add_to_sum(sums, 0, by_gain, 1)
        add_to_sum(sums, 1, by_bias, 1)
        add_to_sum(sums, 2, by_shape, 1)

    signature = types.void(*STRIP, *[types.intp] * 3, *[types.float32] * 3, FLOATS)
    return routine(signature, pass_back, around=derivative)


_BUILDERS = {
    ACTIVATIONS: (_activation_routine, _activation_back_routine),
    OUTPUTS: (_output_routine, _output_back_routine),
}
