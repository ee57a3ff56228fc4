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
from neurodiverse.simd import gather, load, store

_FLOATS = types.CPointer(types.float32)
_INDICES = types.CPointer(types.int32)


def _activation_routine(value: Definition) -> Any:
    def activate(tile: Any, sources: Any, weights: Any, centres: Any, n: int, out: Any) -> None:
        store(out, 0, value(gather(tile, sources), weights, centres, n) if n > 0 else 0.0)

    signature = types.void(_FLOATS, _INDICES, _FLOATS, _FLOATS, types.int32, _FLOATS)
    return callback(signature, activate, around=value)


def _output_routine(value: Definition) -> Any:
    def emit(activation: Any, gain: float, bias: float, shape: float, out: Any) -> None:
        store(out, 0, value(gain * load(activation, 0) + bias, shape))

    signature = types.void(_FLOATS, types.float32, types.float32, types.float32, _FLOATS)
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
