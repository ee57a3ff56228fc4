"""The addresses of the functions' compiled routines.

The evaluator knows only these, so a new function recompiles nothing but itself.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurodiverse.functions import routines
from neurodiverse.functions.activations import ACTIVATIONS
from neurodiverse.functions.outputs import OUTPUTS
from neurodiverse.functions.records import Definition, Function, Registry
from neurodiverse.jit import Routine

Addresses = NDArray[np.intp]

LAYERED = ACTIVATIONS.number("inner_product")
"""The activation that gains from running several neurons at once: it alone waits for its loads."""

LARGEST_LAYER = 6

_BUILDERS = {
    ACTIVATIONS: (routines.activation_routine, routines.activation_back_routine),
    OUTPUTS: (routines.output_routine, routines.output_back_routine),
}


@functools.cache
def _routine(build: Callable[[Any], Routine], subject: Definition | int) -> Routine:
    return build(subject)


def _address(build: Callable[[Any], Routine], subject: Definition | int | None) -> int:
    return _routine(build, subject).address if subject else 0


def add(registry: Registry, function: Function) -> None:
    """Compile a new function, and register it if that succeeds."""
    forth, back = _BUILDERS[registry]
    _address(forth, function.value)
    _address(back, function.derivative)
    registry.add(function)
    addresses.cache_clear()
    derivative_addresses.cache_clear()


@functools.cache
def addresses() -> tuple[Addresses, ...]:
    """Return the addresses of the activations and of the outputs, by function number."""
    return tuple(
        np.array([_address(forth, function.value) for function in registry], np.intp)
        for registry, (forth, _) in _BUILDERS.items()
    )


@functools.cache
def derivative_addresses() -> tuple[Addresses, ...]:
    """Return what `addresses` does, for backpropagation; a function without a derivative has 0."""
    return tuple(
        np.array([_address(back, function.derivative) for function in registry], np.intp)
        for registry, (_, back) in _BUILDERS.items()
    )


@functools.cache
def layer_addresses() -> Addresses:
    """Return the addresses for layers of `LAYERED` neurons, by their size from 2 on."""
    sizes = range(2, LARGEST_LAYER + 1)
    return np.array([_address(routines.layer_routine, size) for size in sizes], np.intp)
