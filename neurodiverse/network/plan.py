"""One network made ready to run: its live links listed, its functions as addresses.

Networks run on *tiles* of shape (n_tiles, n_values, WIDTH). A tile's rows are the inputs, then each
neuron's value, then each neuron's activation and, for gradients, the loss's slope by each neuron.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurodiverse.functions.compiled import addresses
from neurodiverse.jit import inline
from neurodiverse.network.genes import Floats, Genes, Indices, dimensions, is_present
from neurodiverse.simd import WIDTH, call

_STRIP_BYTES = 24 * 1024  # within the first-level cache of current processors


class Plan(NamedTuple):
    """Working memory for one network at a time."""

    activations: Indices  # the routines' addresses, by function number
    outputs: Indices
    n_links: NDArray[np.int32]  # (n_neurons,)
    sources: NDArray[np.int32]  # (n_neurons, n_sources), of which the first n_links are live


def blank_plan(genes: Genes) -> Plan:
    """Allocate a plan that fits the genes, whose function numbers it checks."""
    tables = addresses()
    for numbers, table in zip((genes.activation, genes.output), tables, strict=True):
        if numbers.view(np.uint32).max(initial=0) >= len(table):
            raise ValueError("The genes hold a number that belongs to no function.")
    links = genes.weight.shape[1:]
    return Plan(*tables, n_links=np.empty(links[0], np.int32), sources=np.empty(links, np.int32))


@inline
def count_values(genes: Genes) -> int:
    """Return the number of rows in a tile, without slopes."""
    n_inputs, max_hidden, n_outputs = dimensions(genes)
    return n_inputs + 2 * (max_hidden + n_outputs)


@inline
def tiles_within(n_bytes: int, n_values: int) -> int:
    """Return how many tiles of `n_values` rows fit in some memory, and at least one."""
    return max(1, n_bytes // (4 * WIDTH * n_values))


@inline
def list_links(genes: Genes, network: int, plan: Plan) -> None:
    """Put each neuron's live sources in the plan."""
    n_inputs, max_hidden, n_outputs = dimensions(genes)
    for neuron in range(max_hidden + n_outputs):
        n = np.uint64(0)
        if is_present(genes, network, neuron):
            linked, sources = genes.linked[network, neuron], plan.sources[neuron]
            # Always write, then advance if live: a branch here would be mispredicted.
            for source in range(n_inputs):
                sources[n] = source
                n += np.uint64(linked[source])
            for slot in range(min(neuron, max_hidden)):
                sources[n] = n_inputs + slot
                n += np.uint64(linked[n_inputs + slot] & genes.active[network, slot])
        plan.n_links[neuron] = n


@inline
def forward(genes: Genes, network: int, plan: Plan, tiles: Floats) -> None:
    """Run a planned network on tiles that hold its inputs: a neuron at a time, strip by strip."""
    n_inputs, max_hidden, n_outputs = dimensions(genes)
    n_neurons, n_values = max_hidden + n_outputs, tiles.shape[1]
    length = tiles_within(_STRIP_BYTES, n_values)
    for start in range(0, len(tiles), length):
        strip = (tiles[start], min(length, len(tiles) - start), n_values)
        for neuron in range(n_neurons):
            if is_present(genes, network, neuron):
                at = (network, neuron)
                rows = (n_inputs + n_neurons + neuron, n_inputs + neuron)
                links = (
                    plan.n_links[neuron],
                    plan.sources[neuron],
                    genes.weight[at],
                    genes.centre[at],
                )
                call(plan.activations[genes.activation[at]], (*strip, rows[0], *links))
                shaping = (genes.gain[at], genes.bias[at], genes.shape[at])
                call(plan.outputs[genes.output[at]], (*strip, *rows, *shaping))
