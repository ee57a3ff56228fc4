"""Backpropagation: the slopes of one network's loss by its numeric genes."""

from typing import NamedTuple

import numpy as np

from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.functions.compiled import derivative_addresses
from neurodiverse.jit import helper, inline
from neurodiverse.network.genes import Errors, Floats, Genes, Indices, dimensions, is_present
from neurodiverse.network.losses import loss_routine
from neurodiverse.network.plan import Plan, count_values, forward, tiles_within
from neurodiverse.network.tiles import Rows, add_loss, load_inputs
from neurodiverse.simd import PARTS, WIDTH, aligned_zeros, call, store

_STRIP_BYTES = 128 * 1024


class Tape(NamedTuple):
    """Working memory for backpropagation. A slope is the sum of the last axis's parts."""

    activations: Indices  # the routines' addresses, by function number
    outputs: Indices
    loss: int
    strip: Floats
    total: Errors  # (1,)
    neuron_sums: Floats  # (n_neurons, 3, PARTS): by gain, bias and shape
    link_sums: Floats  # (n_neurons, 2, n_sources, PARTS): by the live links' weights and centres


def blank_tape(genes: Genes, rows: Rows) -> Tape:
    """Allocate a tape that fits the genes."""
    _check_derivatives(genes)
    _, n_neurons, n_sources = genes.weight.shape
    n_values = count_values(genes) + n_neurons
    length = min(len(rows.inputs), tiles_within(_STRIP_BYTES, n_values))
    return Tape(
        *derivative_addresses(),
        loss=loss_routine(rows.loss).address,
        strip=aligned_zeros(length, n_values, WIDTH),
        total=np.zeros(1),
        neuron_sums=aligned_zeros(n_neurons, 3, PARTS),
        link_sums=aligned_zeros(n_neurons, 2, n_sources, PARTS),
    )


def _check_derivatives(genes: Genes) -> None:
    kinds = zip((ACTIVATIONS, OUTPUTS), (genes.activation, genes.output), strict=True)
    for (registry, numbers), table in zip(kinds, derivative_addresses(), strict=True):
        for number in numbers[table[numbers] == 0][:1]:
            raise ValueError(
                f"The {registry.kind} {registry[number].name!r} has no derivative to refine with. "
                "Register it with one, or leave it out of `functions`."
            )


@helper
def backpropagate(genes: Genes, network: int, plan: Plan, tape: Tape, rows: Rows) -> float:
    """Return a planned network's loss, and add its slopes to the tape's sums."""
    _, max_hidden, _ = dimensions(genes)
    first_slope = count_values(genes)
    tape.total[0] = 0
    for start in range(0, len(rows.inputs), len(tape.strip)):
        strip = tape.strip[: len(rows.inputs) - start]
        load_inputs(rows, start, strip)
        forward(genes, network, plan, strip)
        for slot in range(max_hidden):
            if genes.active[network, slot]:
                for number in range(len(strip)):
                    store(strip[number], first_slope + slot, 0.0)
        add_loss(
            tape.loss,
            rows,
            start,
            strip,
            genes.weight.shape[2],
            first_slope + max_hidden,
            tape.total,
        )
        for neuron in range(genes.gain.shape[1] - 1, -1, -1):
            if is_present(genes, network, neuron):
                _pass_back(genes, network, neuron, plan, tape, strip)
    return float(tape.total[0])


@inline
def _pass_back(
    genes: Genes, network: int, neuron: int, plan: Plan, tape: Tape, tiles: Floats
) -> None:
    """Turn the slope by a neuron's value into those by its genes and its hidden sources."""
    n_inputs, n_neurons, at = dimensions(genes)[0], genes.gain.shape[1], (network, neuron)
    value, activation, slope = (
        n_inputs + neuron,
        n_inputs + n_neurons + neuron,
        n_inputs + 2 * n_neurons + neuron,
    )
    strip = (tiles, len(tiles), tiles.shape[1])
    shaping = (genes.gain[at], genes.bias[at], genes.shape[at], tape.neuron_sums[neuron])
    call(tape.outputs[genes.output[at]], (*strip, activation, value, slope, *shaping))
    links = (plan.n_links[neuron], plan.sources[neuron], genes.weight[at], genes.centre[at])
    sums = (tape.link_sums[neuron, 0], tape.link_sums[neuron, 1])
    layout = (activation, slope, n_inputs, 2 * n_neurons)
    call(tape.activations[genes.activation[at]], (*strip, *layout, *links, *sums))
