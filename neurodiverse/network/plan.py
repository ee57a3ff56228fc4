"""Networks made ready to run: their live links listed, their functions as addresses.

Networks run on a *strip* of tiles, of shape (n_tiles, n_values, WIDTH). A tile's values are the
inputs, then each neuron's value, and then room for the loss's slopes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurodiverse.functions.compiled import LARGEST_LAYER, LAYERED, addresses, layer_addresses
from neurodiverse.jit import inline
from neurodiverse.network.genes import Floats, Genes, Indices, dimensions, is_present
from neurodiverse.simd import WIDTH, aligned_zeros, call, item, list_true, unsigned

_STRIP_BYTES = 32 * 1024  # within the first-level cache of current processors


class Plan(NamedTuple):
    """Working memory for a few networks at a time, each of which takes a *seat*.

    A *layer* is some consecutive neurons with the same functions that all read the same first
    sources, and so can run as one. Most neurons are a layer of their own.
    """

    activations: Indices  # the routines' addresses, by function number
    outputs: Indices
    layers: Indices  # by size, from 2 on
    sizes: NDArray[np.int32]  # (n_seats, n_neurons): of the layer that starts here, or 0
    n_links: NDArray[np.int32]  # (n_seats, n_neurons)
    sources: NDArray[np.int32]  # (n_seats, n_neurons, n_sources); the first n_links are live


def blank_plan(genes: Genes, n_seats: int = 1) -> Plan:
    """Allocate a plan that fits the genes, whose function numbers it checks."""
    tables = addresses()
    for numbers, table in zip((genes.activation, genes.output), tables, strict=True):
        if numbers.view(np.uint32).max(initial=0) >= len(table):
            raise ValueError("The genes hold a number that belongs to no function.")
    links = (n_seats, *genes.weight.shape[1:])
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
def make_plan(genes: Genes, network: int, plan: Plan, seat: int) -> None:
    """List each of a network's neurons' live sources, and find its layers."""
    network = unsigned(network)
    head, n_shared = 0, 0  # the last layer's first neuron, and what another must read to join it
    for neuron in range(genes.gain.shape[1]):
        plan.sizes[seat, neuron] = 0
        if not is_present(genes, network, neuron):
            n_shared = 0
            continue
        sources = plan.sources[seat, neuron]
        n = plan.n_links[seat, neuron] = _list_sources(genes, network, neuron, sources)
        can_share = genes.activation[network, neuron] == LAYERED and n and sources[n - 1] == n - 1
        if not (
            can_share
            and n == n_shared
            and genes.output[network, neuron] == genes.output[network, head]
            and neuron - head < LARGEST_LAYER
        ):
            head, n_shared = neuron, n if can_share else 0
        plan.sizes[seat, head] = neuron - head + 1


@inline
def _list_sources(genes: Genes, network: int, neuron: int, sources: NDArray[np.int32]) -> int:
    n_inputs, max_hidden, _ = dimensions(genes)
    linked = genes.linked[network, neuron]
    n = list_true(linked, n_inputs, sources)
    for slot in range(min(neuron, max_hidden)):
        sources[unsigned(n)] = n_inputs + slot
        n += linked[unsigned(n_inputs + slot)] & genes.active[network, slot]
    return n


@inline
def forward(
    genes: Genes, network: int, plan: Plan, seat: int, tiles: Floats, n_rows: int, apart: int
) -> None:
    """Run a planned network on the first rows of some tiles that hold its inputs.

    Each neuron's activation is kept `apart` values below the neuron's own.
    """
    network = unsigned(network)
    n_inputs, strip = dimensions(genes)[0], (tiles, n_rows, tiles.shape[1])
    for neuron in range(genes.gain.shape[1]):
        size, at, to = np.intp(plan.sizes[seat, neuron]), (network, neuron), n_inputs + neuron
        if size == 0:
            continue
        links = (to + apart, np.intp(plan.n_links[seat, neuron]), genes.weight[at])
        if size == 1:
            activate = plan.activations[unsigned(genes.activation[at])]
            call(activate, (*strip, *links, genes.centre[at], plan.sources[seat, neuron]))
        else:
            call(plan.layers[unsigned(size - 2)], (*strip, *links, genes.weight.shape[2]))
        shaping = (item(genes.gain, at), item(genes.bias, at), item(genes.shape, at))
        call(plan.outputs[unsigned(genes.output[at])], (*strip, to, apart, size, *shaping))
