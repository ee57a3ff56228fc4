"""Running networks a step at a time, each on a tile of its own.

A recurrent network's last inputs are its *memory*: what its hidden slots emitted a step earlier.
The lanes of its tile are separate sequences or episodes.
"""

import threading
from collections.abc import Sequence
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

_DONE, _NOT_FINITE, _UNKNOWN_FUNCTION = range(3)  # how a step can end


class Steps(NamedTuple):
    """Some networks between two steps."""

    genes: Genes
    plan: Plan
    tiles: Floats  # (n_networks, n_values, WIDTH)
    inputs: Doubles  # (n_networks, n_lanes, n_inputs), without the memory
    outputs: Doubles  # (n_networks, n_lanes, n_outputs)
    # The centres and the scales, of shape (0, 1 or n_networks, 2, n_inputs + n_outputs).
    scalings: Doubles


def blank_steps(
    genes: Genes, n_inputs: int, n_lanes: int, scalings: Sequence[Scaling | None] = ()
) -> Steps:
    """Return networks before their first step, each with at most `WIDTH` lanes."""
    n_networks, n_outputs = len(genes.active), dimensions(genes)[2]
    return Steps(
        genes,
        blank_plan(genes),
        aligned_zeros(n_networks, count_values(genes), WIDTH),
        np.zeros((n_networks, n_lanes, n_inputs)),
        np.zeros((n_networks, n_lanes, n_outputs)),
        scaling_table(scalings, n_inputs + n_outputs),
    )


def scaling_table(scalings: Sequence[Scaling | None], n_columns: int) -> Doubles:
    """Tabulate each network's scaling; only one if they share it, and none if that is None."""
    if scalings and scalings.count(scalings[0]) == len(scalings):
        scalings = scalings[:1] if scalings[0] else []
    table = np.tile([[0.0], [1.0]], (len(scalings), 1, n_columns))
    for rows, one in zip(table, scalings, strict=True):
        if one:
            rows[:] = one.input_centre + one.output_centre, one.input_scale + one.output_scale
    return table


def example_steps() -> Steps:
    """Return steps that have the right types, without compiling anything."""
    addresses, floats = np.zeros(1, np.intp), np.zeros((1, 1, 1), np.float32)
    counts = np.zeros((1, 1), np.int32)
    plan = Plan(addresses, addresses, addresses, counts, counts, counts[None])
    doubles = np.zeros((1, 1, 1))
    return Steps(blank_genes(1, 1, 1, 1), plan, floats, doubles, doubles, doubles)


@inline
def _scale_input(steps: Steps, network: int, lane: int, column: int) -> np.float32:
    x = steps.inputs[network, lane, column]
    if len(steps.scalings):
        own = min(network, len(steps.scalings) - 1)
        x = (x - steps.scalings[own, 0, column]) / steps.scalings[own, 1, column]
    return np.float32(x)


@inline
def _unscale_output(steps: Steps, network: int, output: int, y: float) -> float:
    if len(steps.scalings):
        own, column = min(network, len(steps.scalings) - 1), steps.inputs.shape[2] + output
        y = y * steps.scalings[own, 1, column] + steps.scalings[own, 0, column]
    return y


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
            steps.outputs[network, lane, output] = _unscale_output(steps, network, output, y)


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
    """Networks' steps, called from Python with as little delay as can be.

    Parameters
    ----------
    steps : Steps
        With one lane.
    is_single : bool
        Whether this is a `Network`, whose rows have no axis for networks and must be finite.
    """

    def __init__(self, steps: Steps, is_single: bool) -> None:
        self._steps, self._parcel, self._is_single = steps, _wrap(steps), is_single
        networks = 0 if is_single else slice(None)
        self._inputs: Doubles = steps.inputs[networks, 0]
        # Without a scaling the outputs are float32, and copying those is quicker than converting.
        _, n_neurons, first_output = steps.genes.weight.shape
        in_tiles = slice(first_output, dimensions(steps.genes)[0] + n_neurons)
        self._outputs: Numbers = (
            steps.outputs[networks, 0]
            if len(steps.scalings)
            else steps.tiles[networks, in_tiles, 0]
        )
        self._shapes = self._inputs.shape, self._inputs.shape[-1:]
        self._lock = threading.Lock()  # all callers share the arrays

    def step(self, x: ArrayLike) -> Numbers:
        """Return the outputs for a row of inputs for each network, or one for all."""
        try:
            rows = as_row(x)
        except TypeError, ValueError:
            raise ValueError(self._complaint(x)) from None
        if rows.shape not in self._shapes:
            raise ValueError(self._complaint(x, rows.shape))
        with self._lock:
            self._inputs[...] = rows
            if (outcome := _step(self._parcel)) and self._has_failed(outcome):
                raise NotFiniteError(self._complaint(x))
            return self._outputs.copy()

    def reset(self, networks: Indices | slice = slice(None)) -> None:
        """Clear the memory of some networks."""
        with self._lock:
            self._steps.tiles[networks] = 0

    def _has_failed(self, outcome: int) -> bool:
        if outcome == _UNKNOWN_FUNCTION:  # it may have been registered since the plan was made
            self._steps = self._steps._replace(plan=blank_plan(self._steps.genes))
            self._parcel = _wrap(self._steps)
            outcome = _step(self._parcel)
        return outcome == _NOT_FINITE and self._is_single

    def _complaint(self, x: object, shape: tuple[int, ...] | None = None) -> str:
        each, shared = self._shapes
        if self._is_single:
            return f"x must be finite numbers of shape {shared}, not {x!r}."
        return (
            f"X must be numbers of shape {each}, a row for each network, or of shape {shared}, "
            f"one row for all, not {f'{x!r:.200}' if shape is None else f'of shape {shape}'}."
        )


_wrap, _unwrap = packaging(example_steps())


@kernel
def _step(parcel: Parcel) -> int:
    """Advance the networks whose inputs are finite, and give the others NaN for outputs."""
    steps = _unwrap(parcel)
    if not _knows_functions(steps.genes, steps.plan):
        return _UNKNOWN_FUNCTION
    mode, outcome = flush_denormals(), _DONE
    first_hidden, max_hidden, n_outputs = dimensions(steps.genes)
    for network in range(len(steps.inputs)):
        is_finite = True
        for column in range(steps.inputs.shape[2]):
            is_finite &= np.isfinite(_scale_input(steps, network, 0, column))
        if is_finite:
            for slot in range(max_hidden):  # one that was emptied in place must emit 0
                steps.tiles[network, first_hidden + slot, 0] = 0
            advance(steps, network)
        else:
            outcome = _NOT_FINITE
            for output in range(n_outputs):
                steps.outputs[network, 0, output] = np.nan
                steps.tiles[network, first_hidden + max_hidden + output, 0] = np.nan
    restore_denormals(mode)
    return outcome


@inline
def _knows_functions(genes: Genes, plan: Plan) -> bool:
    """Check the function numbers, which may have been edited in place."""
    for network in range(genes.gain.shape[0]):
        for neuron in range(genes.gain.shape[1]):
            activation, output = genes.activation[network, neuron], genes.output[network, neuron]
            if not (0 <= activation < len(plan.activations) and 0 <= output < len(plan.outputs)):
                return False
    return True
