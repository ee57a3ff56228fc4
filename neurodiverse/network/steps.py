"""Running networks a step at a time, each on a tile of its own.

A recurrent network's last inputs are its *memory*: what its hidden slots emitted a step earlier.
The lanes of its tile are separate sequences or episodes.
"""

import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from neurodiverse.checks import NotFiniteError, as_row
from neurodiverse.jit import helper, inline, kernel
from neurodiverse.network.evaluator import Plan, blank_plan, count_values, forward, make_plan
from neurodiverse.network.genes import Floats, Genes, Indices, blank_genes, dimensions
from neurodiverse.network.scaling import Doubles, Numbers, Scaling
from neurodiverse.simd import (
    WIDTH,
    Parcel,
    aligned_zeros,
    flush_denormals,
    load,
    packaging,
    restore_denormals,
    store,
)


class Steps(NamedTuple):
    """Some networks between two steps."""

    genes: Genes
    plan: Plan
    tiles: Floats  # (n_networks, n_values, WIDTH)
    inputs: Doubles  # (n_networks, n_lanes, n_inputs), without the memory
    outputs: Doubles  # (n_networks, n_lanes, n_outputs)
    scaling: Doubles  # (2, n_inputs + n_outputs): centres and scales; or no rows


def blank_steps(genes: Genes, n_inputs: int, n_lanes: int, scaling: Scaling | None = None) -> Steps:
    """Return networks before their first step, each with at most `WIDTH` lanes."""
    n_networks, table = len(genes.active), np.zeros((0, 0))
    if scaling:
        centres = scaling.input_centre + scaling.output_centre
        table = np.array([centres, scaling.input_scale + scaling.output_scale], np.float64)
    return Steps(
        genes,
        blank_plan(genes),
        aligned_zeros(n_networks, count_values(genes), WIDTH),
        np.zeros((n_networks, n_lanes, n_inputs)),
        np.zeros((n_networks, n_lanes, dimensions(genes)[2])),
        table,
    )


def example_steps() -> Steps:
    """Return steps that have the right types, without compiling anything."""
    addresses, floats = np.zeros(1, np.intp), np.zeros((1, 1, 1), np.float32)
    counts = np.zeros((1, 1), np.int32)
    plan = Plan(addresses, addresses, addresses, counts, counts, counts[None])
    doubles = np.zeros((1, 1, 1))
    return Steps(blank_genes(1, 1, 1, 1), plan, floats, doubles, doubles, doubles[0])


@inline
def _scale_input(steps: Steps, network: int, lane: int, column: int) -> np.float32:
    x = steps.inputs[network, lane, column]
    if len(steps.scaling):
        x = (x - steps.scaling[0, column]) / steps.scaling[1, column]
    return np.float32(x)


@helper
def advance(steps: Steps, network: int) -> None:
    """Turn one network's inputs into its outputs, and update its memory."""
    genes, tile = steps.genes, steps.tiles[network]
    first_hidden, max_hidden, n_outputs = dimensions(genes)
    _, n_lanes, n_inputs = steps.inputs.shape
    for lane in range(n_lanes):
        for column in range(n_inputs):
            tile[column, lane] = _scale_input(steps, network, lane, column)
    make_plan(genes, network, steps.plan, 0)
    forward(genes, network, steps.plan, 0, steps.tiles[network:], n_lanes, 0)
    for slot in range(first_hidden - n_inputs):
        store(tile, n_inputs + slot, load(tile, first_hidden + slot))
    for lane in range(n_lanes):
        for output in range(n_outputs):
            y = np.float64(tile[first_hidden + max_hidden + output, lane])
            if len(steps.scaling):
                y = y * steps.scaling[1, n_inputs + output] + steps.scaling[0, n_inputs + output]
            steps.outputs[network, lane, output] = y


def predict_sequences(genes: Genes, inputs: Floats, lengths: Indices) -> Floats:
    """Run recurrent networks over sequences that follow each other in the rows.

    Parameters
    ----------
    genes : Genes
    inputs : float32 array of shape (1 or n_networks, n_rows, n_inputs)
    lengths : int array of shape (n_sequences,)
        They add up to ``n_rows``.

    Returns
    -------
    float32 array of shape (n_networks, n_rows, n_outputs)
    """
    out = np.empty((len(genes.active), inputs.shape[1], dimensions(genes)[2]), np.float32)
    starts = np.cumsum(lengths) - lengths
    order = np.argsort(lengths)  # so that sequences of like length share a tile
    for group in np.split(order, range(WIDTH, len(order), WIDTH)):
        steps = blank_steps(genes, inputs.shape[2], len(group))
        _run_sequences(steps, inputs, starts[group], lengths[group], out)
    return out


@kernel
def _run_sequences(
    steps: Steps, inputs: Floats, starts: Indices, lengths: Indices, out: Floats
) -> None:
    mode = flush_denormals()
    for network in range(len(out)):
        rows = inputs[min(network, len(inputs) - 1)]
        for time in range(lengths[-1]):
            for lane in range(len(lengths)):
                if time < lengths[lane]:
                    _copy(steps.inputs[network, lane], rows[starts[lane] + time])
            advance(steps, network)
            for lane in range(len(lengths)):
                if time < lengths[lane]:
                    _copy(out[network, starts[lane] + time], steps.outputs[network, lane])
    restore_denormals(mode)


@helper
def _copy(target: Numbers, source: Numbers) -> None:
    for i in range(len(target)):
        target[i] = source[i]


class Stepper:
    """One network's steps, called from Python with as little delay as can be."""

    def __init__(self, genes: Genes, n_inputs: int, scaling: Scaling | None, dtype: type) -> None:
        self._steps = blank_steps(genes, n_inputs, 1, scaling)
        self._dtype: np.dtype[np.floating] = np.dtype(dtype)
        self._inputs: Doubles = self._steps.inputs[0, 0]
        self._outputs: Doubles = self._steps.outputs[0, 0]
        self._parcel = _wrap(self._steps)
        self._lock = threading.Lock()  # all callers share the arrays

    def step(self, x: ArrayLike) -> Numbers:
        """Return the outputs for one row of inputs."""
        with self._lock:
            try:
                self._inputs[...] = row = as_row(x)
                fits = len(row) == len(self._inputs)
            except (TypeError, ValueError):
                fits = False
            if fits and _step(self._parcel):
                return self._outputs.astype(self._dtype)
        kind = NotFiniteError if fits else ValueError
        raise kind(f"x must be finite numbers of shape {self._inputs.shape}, not {x!r}.")

    def reset(self) -> None:
        """Clear the memory."""
        with self._lock:
            self._steps.tiles.fill(0)


_wrap, _unwrap = packaging(example_steps())


@kernel
def _step(parcel: Parcel) -> bool:
    steps = _unwrap(parcel)
    for column in range(steps.inputs.shape[2]):
        if not np.isfinite(_scale_input(steps, 0, 0, column)):
            return False
    mode = flush_denormals()
    advance(steps, 0)
    restore_denormals(mode)
    return True
