"""Running a population over rows, in memory that stays in cache.

Networks run on a *strip* of tiles, of shape (n_tiles, n_values, WIDTH). A tile's values are the
inputs, then each neuron's value, and then room for the loss's gradients. A strip stays in the
fastest cache while a group of networks runs on it, one after another.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurodiverse.functions.routines import LARGEST_LAYER, LAYERED, addresses, layer_addresses
from neurodiverse.jit import inline, kernel
from neurodiverse.network.dataset import Dataset
from neurodiverse.network.genes import Errors, Floats, Genes, Indices, dimensions, is_present
from neurodiverse.network.tiles import (
    Rows,
    add_loss,
    count_rows,
    count_tiles,
    fill_tile,
    load_inputs,
)
from neurodiverse.simd import (
    WIDTH,
    aligned_zeros,
    call,
    flush_denormals,
    item,
    list_true,
    restore_denormals,
    unsigned,
)

OVERFLOW = 1e30
"""Estimators and policies take an output of this size or more, or NaN, as 0."""

_GROUP = 32  # enough to repay loading a strip, yet few enough for the branch predictor to learn
_STRIP_BYTES = 32 * 1024  # within the first-level cache of current processors


class Plan(NamedTuple):
    """Working memory for a group of networks, with an entry for each.

    A *layer* is some consecutive neurons with the same functions that all read the same first
    sources, and so can run as one. Most neurons are a layer of their own.
    """

    activations: Indices  # the routines' addresses, by function number
    outputs: Indices
    layers: Indices  # by size, from 2 on
    sizes: NDArray[np.int32]  # (n_entries, n_neurons): of the layer that starts here, or 0
    n_links: NDArray[np.int32]  # (n_entries, n_neurons)
    sources: NDArray[np.int32]  # (n_entries, n_neurons, n_sources); the first n_links are live


def predict(genes: Genes, inputs: Floats, n_last: int | None = None) -> Floats:
    """Run every network on shared rows, or each on its own.

    Parameters
    ----------
    genes : Genes
    inputs : float32 array of shape (1 or n_networks, n_rows, n_inputs)
    n_last : int, optional
        How many neurons to report, counted from the last; by default the outputs.

    Returns
    -------
    float32 array of shape (n_networks, n_rows, n_last)
    """
    n_rows = inputs.shape[1]
    out = np.empty((len(genes.active), n_rows, n_last or dimensions(genes)[2]), np.float32)
    if out.size:
        _predict(genes, *_working_memory(genes, count_tiles(n_rows)), inputs, out)
    return out


def neuron_values(genes: Genes, signals: Floats) -> Floats:
    """Return values of shape (n_networks, n_rows, n_neurons); one out of all scale becomes 0."""
    values = predict(genes, np.ascontiguousarray(signals), n_last=genes.gain.shape[1])
    return np.where(np.abs(values) < 1e6, values, np.float32(0))


def mean_losses(genes: Genes, dataset: Dataset, limit: float = np.inf) -> Errors:
    """Score every network on a dataset, keeping none of the predictions.

    Parameters
    ----------
    genes : Genes
    dataset : Dataset
    limit : float, optional
        A network whose loss has passed this may skip the other rows, which could only add to it.

    Returns
    -------
    float64 array of shape (n_networks,)
    """
    rows, totals = dataset.tiles, np.zeros(len(genes.active))
    _add_losses(genes, *_working_memory(genes, len(rows.inputs)), rows, float(limit), totals)
    return totals


def blank_plan(genes: Genes, n_entries: int = 1) -> Plan:
    """Allocate a plan that fits the genes, whose function numbers it checks."""
    tables = addresses()
    for numbers, table in zip((genes.activation, genes.output), tables, strict=True):
        if numbers.view(np.uint32).max(initial=0) >= len(table):
            raise ValueError("The genes hold a number that belongs to no function.")
    links = (n_entries, *genes.weight.shape[1:])
    sizes, n_links = np.empty((2, *links[:2]), np.int32)
    return Plan(tables[0], tables[1], layer_addresses(), sizes, n_links, np.empty(links, np.int32))


def blank_strip(n_values: int, most_tiles: int) -> Floats:
    """Allocate as many tiles as stay in the fastest cache, and at least one."""
    fitting = max(1, _STRIP_BYTES // (4 * WIDTH * n_values))
    return aligned_zeros(min(fitting, most_tiles), n_values, WIDTH)


def count_values(genes: Genes) -> int:
    """Return the number of values in a tile."""
    n_inputs, max_hidden, n_outputs = dimensions(genes)
    return n_inputs + max_hidden + 2 * n_outputs


@inline
def make_plan(genes: Genes, network: int, plan: Plan, entry: int) -> None:
    """List each of a network's neurons' live sources, and find its layers."""
    network = unsigned(network)
    head, n_shared = 0, 0  # the last layer's first neuron, and what another must read to join it
    for neuron in range(genes.gain.shape[1]):
        plan.sizes[entry, neuron] = 0
        if not is_present(genes, network, neuron):
            n_shared = 0
            continue
        sources = plan.sources[entry, neuron]
        n = plan.n_links[entry, neuron] = _list_sources(genes, network, neuron, sources)
        can_share = genes.activation[network, neuron] == LAYERED and n and sources[n - 1] == n - 1
        if not (
            can_share
            and n == n_shared
            and genes.output[network, neuron] == genes.output[network, head]
            and neuron - head < LARGEST_LAYER
        ):
            head, n_shared = neuron, n if can_share else 0
        plan.sizes[entry, head] = neuron - head + 1


@inline
def forward(
    genes: Genes, network: int, plan: Plan, entry: int, tiles: Floats, n_rows: int, apart: int
) -> None:
    """Run a planned network on the first rows of some tiles that hold its inputs.

    Each neuron's activation is kept `apart` values below the neuron's own.
    """
    network = unsigned(network)
    n_inputs, strip = dimensions(genes)[0], (tiles, n_rows, tiles.shape[1])
    for neuron in range(genes.gain.shape[1]):
        size, at, to = np.intp(plan.sizes[entry, neuron]), (network, neuron), n_inputs + neuron
        if size == 0:
            continue
        links = (to + apart, np.intp(plan.n_links[entry, neuron]), genes.weight[at])
        if size == 1:
            activate = plan.activations[unsigned(genes.activation[at])]
            call(activate, (*strip, *links, genes.centre[at], plan.sources[entry, neuron]))
        else:
            call(plan.layers[unsigned(size - 2)], (*strip, *links, genes.weight.shape[2]))
        shaping = (item(genes.gain, at), item(genes.bias, at), item(genes.shape, at))
        call(plan.outputs[unsigned(genes.output[at])], (*strip, to, apart, size, *shaping))


@inline
def _list_sources(genes: Genes, network: int, neuron: int, sources: NDArray[np.int32]) -> int:
    n_inputs, max_hidden, _ = dimensions(genes)
    linked = genes.linked[network, neuron]
    n = list_true(linked, n_inputs, sources)
    for slot in range(min(neuron, max_hidden)):
        sources[unsigned(n)] = n_inputs + slot
        n += linked[unsigned(n_inputs + slot)] & genes.active[network, slot]
    return n


def _working_memory(genes: Genes, n_tiles: int) -> tuple[Plan, Floats]:
    n_entries = max(1, min(_GROUP, len(genes.active)))
    return blank_plan(genes, n_entries), blank_strip(count_values(genes), n_tiles)


@inline
def _plan_group(genes: Genes, first: int, plan: Plan) -> int:
    """Plan the networks from `first` on, as many as the plan holds, and return how many."""
    size = min(len(plan.sizes), len(genes.active) - first)
    for entry in range(size):
        make_plan(genes, first + entry, plan, entry)
    return size


@kernel
def _predict(genes: Genes, plan: Plan, strip: Floats, inputs: Floats, out: Floats) -> None:
    mode = flush_denormals()
    n_networks, n_rows, n_last = out.shape
    first_reported = dimensions(genes)[0] + genes.gain.shape[1] - n_last
    for first in range(0, n_networks, len(plan.sizes)):
        size = _plan_group(genes, first, plan)
        for start in range(0, n_rows, len(strip) * WIDTH):
            length = min(len(strip) * WIDTH, n_rows - start)
            for entry in range(size):
                network = first + entry
                if entry == 0 or len(inputs) > 1:
                    for number in range(count_tiles(length)):
                        matrix = inputs[min(network, len(inputs) - 1)]
                        fill_tile(matrix, start // WIDTH + number, strip[number])
                forward(genes, network, plan, entry, strip, length, 0)
                for number in range(count_tiles(length)):
                    first_row = start + number * WIDTH
                    tile, rows = strip[number], out[network, first_row : first_row + WIDTH]
                    for column in range(n_last):
                        values = tile[first_reported + column]
                        for lane in range(len(rows)):
                            rows[lane, column] = values[lane]
    restore_denormals(mode)


@kernel
def _add_losses(
    genes: Genes, plan: Plan, strip: Floats, rows: Rows, limit: float, totals: Errors
) -> None:
    mode = flush_denormals()
    n_rows, outputs = count_rows(rows), genes.weight.shape[2]
    gradients = outputs + rows.targets.shape[1]
    for first in range(0, len(totals), len(plan.sizes)):
        size = _plan_group(genes, first, plan)
        for start in range(0, len(rows.inputs), len(strip)):
            length = min(len(strip) * WIDTH, n_rows - start * WIDTH)
            load_inputs(rows, start, strip[: count_tiles(length)])
            for entry in range(size):
                total = item(totals, (first + entry,))
                if total[0] <= limit:
                    forward(genes, first + entry, plan, entry, strip, length, 0)
                    add_loss(rows, start, strip, length, outputs, gradients, total)
    restore_denormals(mode)
