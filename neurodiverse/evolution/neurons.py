"""Compiled edits to one network's neurons and links, which the operators are made of."""

import numpy as np

from neurodiverse.evolution.space import Rules, choices_for
from neurodiverse.jit import helper, inline
from neurodiverse.network import Genes, dimensions, is_present
from neurodiverse.streams import Stream, bell, below, log_uniform, uniform

_LATERAL_CHANCE = 0.1  # that a new hidden neuron reads an earlier one
_MEMORY_CHANCES = 0.25, 0.7  # that a new hidden neuron, or an output, reads a slot's last value
# Most outputs start with the first pair, (inner_product, identity) if the run has it. The hidden
# neurons then show through, which is what lets a signature tell their functions apart.
_LINEAR_CHANCE = 0.75
_FAVOURED_CHANCE = 1 / 3
_HIGH_FREQUENCY_CHANCE, _FREQUENCIES = 0.8, (2.0, 64.0)  # radians for each unit of scaled input


@inline
def count_hidden(genes: Genes, network: int) -> int:
    """Return the number of active hidden neurons."""
    n = 0
    for slot in range(genes.active.shape[1]):
        n += genes.active[network, slot]
    return n


@helper
def pick_slot(genes: Genes, network: int, active: bool, stream: Stream) -> int:
    """Pick an active or a free hidden slot, of which there must be one."""
    while True:
        slot = below(stream, genes.active.shape[1])
        if genes.active[network, slot] == active:
            return slot


@helper
def pick_neuron(genes: Genes, network: int, stream: Stream) -> int:
    """Pick an active hidden neuron or an output."""
    while True:
        neuron = below(stream, genes.gain.shape[1])
        if is_present(genes, network, neuron):
            return neuron


@inline
def count_sources(genes: Genes, neuron: int) -> int:
    """Return how many sources come before a neuron."""
    n_inputs, max_hidden, _ = dimensions(genes)
    return n_inputs + min(neuron, max_hidden)


@inline
def emits(genes: Genes, network: int, source: int) -> bool:
    """Tell whether a source is an input or an active hidden neuron."""
    n_inputs = dimensions(genes)[0]
    return source < n_inputs or genes.active[network, source - n_inputs]


@helper
def pick_source(genes: Genes, network: int, neuron: int, stream: Stream) -> int:
    """Pick an input or an active hidden neuron that a neuron could read."""
    while True:
        source = below(stream, count_sources(genes, neuron))
        if emits(genes, network, source):
            return source


@inline
def new_link(
    genes: Genes, network: int, neuron: int, source: int, scale: float, stream: Stream
) -> None:
    """Make a link live, with a random centre and a random weight of about `scale`."""
    genes.linked[network, neuron, source] = True
    genes.weight[network, neuron, source] = scale * bell(stream)
    genes.centre[network, neuron, source] = bell(stream)


@inline
def set_pair(genes: Genes, network: int, neuron: int, rules: Rules, choice: int) -> None:
    """Give a neuron one of ``rules.pairs``."""
    genes.activation[network, neuron] = rules.pairs[choice, 0]
    genes.output[network, neuron] = rules.pairs[choice, 1]


@helper
def new_neuron(
    genes: Genes, network: int, neuron: int, density: float, rules: Rules, stream: Stream
) -> None:
    """Draw a neuron afresh. Nothing reads a new hidden neuron yet.

    A link from an input is live with chance `density`; if that is NaN, the neuron draws its own.
    """
    n_inputs, max_hidden, _ = dimensions(genes)
    is_hidden = neuron < max_hidden
    if np.isnan(density):
        density = log_uniform(stream, 1 / rules.first_memory, 4.0) if is_hidden else 0.0
    n_links = _draw_links(genes, network, neuron, density, rules, stream)

    start, stop = choices_for(genes, neuron, rules)
    is_linear = not is_hidden and uniform(stream) < _LINEAR_CHANCE
    set_pair(
        genes, network, neuron, rules, start + (0 if is_linear else below(stream, stop - start))
    )
    genes.gain[network, neuron] = np.copysign(log_uniform(stream, 0.5, 2.0), bell(stream))
    genes.gain[network, neuron] /= np.sqrt(n_links)
    genes.bias[network, neuron] = 0.5 * bell(stream)
    genes.shape[network, neuron] = 0.5 + 0.5 * uniform(stream)
    if is_hidden:
        _draw_frequency(genes, network, neuron, rules, stream)
        genes.active[network, neuron] = True
        for reader in range(neuron + 1, genes.gain.shape[1]):
            genes.linked[network, reader, n_inputs + neuron] = False


@inline
def _draw_frequency(genes: Genes, network: int, neuron: int, rules: Rules, stream: Stream) -> None:
    """Let a new neuron try a short period, which small steps from a long one never reach."""
    if rules.favoured >= 0 and uniform(stream) < _FAVOURED_CHANCE:
        set_pair(genes, network, neuron, rules, rules.favoured)
    if genes.output[network, neuron] == rules.sine and uniform(stream) < _HIGH_FREQUENCY_CHANCE:
        genes.gain[network, neuron] = log_uniform(stream, _FREQUENCIES[0], _FREQUENCIES[1])


@inline
def _draw_links(
    genes: Genes, network: int, neuron: int, density: float, rules: Rules, stream: Stream
) -> int:
    """Give a neuron new links, at least one, and return how many."""
    n_inputs, max_hidden, _ = dimensions(genes)
    # Extremes and spreads show what they can do only among weights of like size.
    is_even = uniform(stream) < 0.5
    n_links = 0
    for source in range(count_sources(genes, neuron)):
        at = (network, neuron, source)
        chance = density if source < n_inputs else _LATERAL_CHANCE if neuron < max_hidden else 1.0
        if rules.first_memory <= source < n_inputs:
            chance = _MEMORY_CHANCES[int(neuron >= max_hidden)]
        genes.linked[at] = False
        if uniform(stream) < chance and emits(genes, network, source):
            new_link(genes, network, neuron, source, 0.3 if is_even else 1.0, stream)
            genes.weight[at] += np.copysign(0.7 * is_even, genes.weight[at])
            n_links += 1
    if n_links == 0:
        new_link(genes, network, neuron, below(stream, rules.first_memory), 1.0, stream)
    return max(n_links, 1)
