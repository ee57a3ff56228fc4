"""One network made ready to run: its live links packed together, its functions as addresses."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurodiverse.functions.compiled import addresses
from neurodiverse.jit import inline
from neurodiverse.network.genes import Floats, Genes, Indices, dimensions, is_present
from neurodiverse.simd import WIDTH, aligned_zeros, call


class Plan(NamedTuple):
    """Working memory for one network at a time. Arrays run over neurons, then over links."""

    activations: Indices
    outputs: Indices
    n_links: NDArray[np.int32]
    source: NDArray[np.int32]
    weight: Floats
    centre: Floats
    combined: Floats  # each neuron's activation on the current tile


def blank_plan(genes: Genes) -> Plan:
    """Allocate a plan that fits the genes, whose function numbers it checks."""
    tables = addresses()
    for numbers, table in zip((genes.activation, genes.output), tables, strict=True):
        if numbers.view(np.uint32).max(initial=0) >= len(table):
            raise ValueError("The genes hold a number that belongs to no function.")
    links = genes.weight.shape[1:]
    return Plan(
        *tables,
        n_links=np.empty(links[0], np.int32),
        source=np.empty(links, np.int32),
        weight=np.empty(links, np.float32),
        centre=np.empty(links, np.float32),
        combined=aligned_zeros(links[0], WIDTH),
    )


@inline
def pack_links(genes: Genes, network: int, plan: Plan) -> None:
    """List each neuron's live links in the plan."""
    n_inputs, max_hidden, n_outputs = dimensions(genes)
    for neuron in range(max_hidden + n_outputs):
        n = np.uint64(0)
        if is_present(genes, network, neuron):
            for source in range(n_inputs + min(neuron, max_hidden)):
                # Always write, then advance if live: a branch here would be mispredicted.
                plan.source[neuron, n] = source
                plan.weight[neuron, n] = genes.weight[network, neuron, source]
                plan.centre[neuron, n] = genes.centre[network, neuron, source]
                emits = source < n_inputs or genes.active[network, source - n_inputs]
                n += np.uint64(genes.linked[network, neuron, source] & emits)
        plan.n_links[neuron] = n


@inline
def forward(genes: Genes, network: int, plan: Plan, tile: Floats) -> None:
    """Run a packed network on a tile, whose rows are the inputs and then every neuron's value."""
    n_inputs, max_hidden, n_outputs = dimensions(genes)
    for neuron in range(max_hidden + n_outputs):
        if is_present(genes, network, neuron):
            at = (network, neuron)
            links = (plan.source[neuron], plan.weight[neuron], plan.centre[neuron])
            combined = plan.combined[neuron]
            call(
                plan.activations[genes.activation[at]],
                (tile, *links, plan.n_links[neuron], combined),
            )
            call(
                plan.outputs[genes.output[at]],
                (
                    combined,
                    genes.gain[at],
                    genes.bias[at],
                    genes.shape[at],
                    tile[n_inputs + neuron],
                ),
            )
