"""Backpropagation: the slopes of one network's loss by its numeric genes.

A tile here holds the inputs, and then for each neuron its value, its activation and its slope.
"""

from typing import NamedTuple

import numpy as np

from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.functions.compiled import derivative_addresses
from neurodiverse.jit import helper, inline
from neurodiverse.network.genes import Errors, Floats, Genes, Indices, dimensions, is_present
from neurodiverse.network.losses import loss_routine
from neurodiverse.network.plan import Plan, blank_strip, forward
from neurodiverse.network.tiles import Rows, add_loss, load_inputs
from neurodiverse.simd import PARTS, WIDTH, aligned_zeros, call, item, store, unsigned


class Tape(NamedTuple):
    """Working memory for backpropagation."""

    activations: Indices  # the routines' addresses, by function number
    outputs: Indices
    loss: int
    strip: Floats
    total: Errors  # (1,)
    # (n_neurons, 3 + 2 * n_sources, PARTS): the slopes by gain, bias and shape, then by the live
    # links' weights, and from 3 + n_sources on by their centres.
    sums: Floats


def blank_tape(genes: Genes, rows: Rows) -> Tape:
    """Allocate a tape that fits the genes."""
    _check_derivatives(genes)
    _, n_neurons, n_sources = genes.weight.shape
    activations, outputs = derivative_addresses()
    return Tape(
        activations,
        outputs,
        loss=loss_routine(rows.loss).address,
        strip=blank_strip(dimensions(genes)[0] + 3 * n_neurons, len(rows.inputs)),
        total=np.zeros(1),
        sums=aligned_zeros(n_neurons, 3 + 2 * n_sources, PARTS),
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
    n_inputs, max_hidden, n_outputs = dimensions(genes)
    n_neurons = max_hidden + n_outputs
    slopes = n_inputs + 2 * n_neurons
    tape.total[0] = 0
    for start in range(0, len(rows.inputs), len(tape.strip)):
        strip = tape.strip[: len(rows.inputs) - start]
        n_rows = len(strip) * WIDTH  # spare lanes too, since slopes are summed over whole tiles
        load_inputs(rows, start, strip)
        forward(genes, network, plan, 0, strip, n_rows, n_neurons)
        for slot in range(max_hidden):
            if genes.active[network, slot]:
                for number in range(len(strip)):
                    store(strip[number], slopes + slot, 0.0)
        outputs = (n_inputs + max_hidden, slopes + max_hidden)
        add_loss(tape.loss, rows, start, strip, n_rows, *outputs, item(tape.total, (0,)))
        for neuron in range(n_neurons - 1, -1, -1):
            if is_present(genes, network, neuron):
                _pass_back(genes, unsigned(network), unsigned(neuron), plan, tape, strip)
    return float(tape.total[0])


@inline
def _pass_back(
    genes: Genes, network: int, neuron: int, plan: Plan, tape: Tape, tiles: Floats
) -> None:
    """Turn the slope by a neuron's value into those by its genes and its hidden sources."""
    n_inputs, (_, n_neurons, n_sources) = dimensions(genes)[0], genes.weight.shape
    value, at = n_inputs + np.intp(neuron), (network, neuron)
    activation, slope = value + n_neurons, value + 2 * n_neurons
    strip = (tiles, len(tiles) * WIDTH, tiles.shape[1])
    shaping = (genes.gain[at], genes.bias[at], genes.shape[at], tape.sums[neuron])
    call(tape.outputs[genes.output[at]], (*strip, activation, value, slope, *shaping))
    layout = (activation, slope, n_inputs, 2 * n_neurons, np.intp(plan.n_links[0, neuron]))
    links = (genes.weight[at], genes.centre[at], plan.sources[0, neuron])
    sums = (item(tape.sums, (neuron, 3, 0)), item(tape.sums, (neuron, 3 + n_sources, 0)))
    call(tape.activations[genes.activation[at]], (*strip, *layout, *links, *sums))
