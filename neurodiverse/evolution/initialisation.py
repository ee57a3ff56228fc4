"""New neurons and networks, and the repair of those that left the search space."""

import numpy as np

from neurodiverse.checks import check_integer, check_number
from neurodiverse.evolution.space import Rules, SearchSpace, choices_for
from neurodiverse.jit import helper, inline, kernel
from neurodiverse.network import Genes, Population, dimensions, is_present
from neurodiverse.randomness import Stream, bell, below, log_uniform, new_streams, uniform

_LATERAL_CHANCE = 0.1  # that a new hidden neuron reads an earlier one
_MEMORY_CHANCES = 0.25, 0.7  # that a new hidden neuron, or an output, reads a slot's last value
# Most outputs start with the first pair, (inner_product, identity) if the run has it. The hidden
# neurons then show through, which is what lets a signature tell their functions apart.
_LINEAR_CHANCE = 0.75
_FAVOURED_CHANCE = 1 / 3
_HIGH_FREQUENCY_CHANCE, _FREQUENCIES = 0.8, (2.0, 64.0)  # radians for each unit of scaled input
_REFLEX_SHARE = 0.6  # of the networks, whose outputs read the inputs
_PURE_SHARE = 0.5  # of those
_FLATTEST, _STEEPEST = 3, 60


def random_population(
    n: int, space: SearchSpace, rng: np.random.Generator, *, density: float | None = None
) -> Population:
    """Draw networks in which every output reads every hidden neuron.

    Parameters
    ----------
    n : int
        How many.
    space : SearchSpace
    rng : numpy.random.Generator
    density : float, optional
        The chance that a link from an input is live. By default each hidden neuron draws its own,
        from one link to all, and the outputs do so only if there is no hidden neuron.

    Returns
    -------
    Population
    """
    check_integer("n", n, 1)
    if density is not None:
        check_number("density", density, 0, 1)
    genes = space.blank_genes(n)
    _draw(genes, np.nan if density is None else float(density), space.rules, new_streams(n, rng))
    if space.reflexes:
        _add_reflexes(genes, space, rng)
    return repair(Population(genes), space)


def repair(population: Population, space: SearchSpace) -> Population:
    """Give every network enough hidden neurons, and every neuron a pair that it may have.

    It works in place, draws no random numbers, and leaves a valid network as it is.
    """
    space.check_shapes(population)
    _repair(population.genes, space.rules)
    return Population(population.genes, space.recurrent, space.scaling)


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
def _emits(genes: Genes, network: int, source: int) -> bool:
    """Tell whether a source is an input or an active hidden neuron."""
    n_inputs = dimensions(genes)[0]
    return source < n_inputs or genes.active[network, source - n_inputs]


@helper
def pick_source(genes: Genes, network: int, neuron: int, stream: Stream) -> int:
    """Pick an input or an active hidden neuron that a neuron could read."""
    while True:
        source = below(stream, count_sources(genes, neuron))
        if _emits(genes, network, source):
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
        reads_inputs = is_hidden or count_hidden(genes, network) == 0
        density = log_uniform(stream, 1 / rules.first_memory, 4.0) if reads_inputs else 0.0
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
        if uniform(stream) < chance and _emits(genes, network, source):
            new_link(genes, network, neuron, source, 0.3 if is_even else 1.0, stream)
            genes.weight[at] += np.copysign(0.7 * is_even, genes.weight[at])
            n_links += 1
    if n_links == 0:
        new_link(genes, network, neuron, below(stream, rules.first_memory), 1.0, stream)
    return max(n_links, 1)


@kernel
def _repair(genes: Genes, rules: Rules) -> None:
    for network in range(len(genes.active)):
        missing = rules.min_hidden - count_hidden(genes, network)
        for neuron in range(genes.gain.shape[1]):
            if missing > 0 and not is_present(genes, network, neuron):
                genes.active[network, neuron] = True
                missing -= 1
            start, stop = choices_for(genes, neuron, rules)
            activation, output = genes.activation[network, neuron], genes.output[network, neuron]
            if not _is_allowed(rules, start > 0, activation, output):
                set_pair(
                    genes, network, neuron, rules, start + (activation + output) % (stop - start)
                )
        for slot in range(dimensions(genes)[0] - rules.first_memory):
            if not genes.active[network, slot]:  # so it has nothing to remember
                for reader in range(genes.gain.shape[1]):
                    genes.linked[network, reader, rules.first_memory + slot] = False


@inline
def _is_allowed(rules: Rules, is_output: bool, activation: int, output: int) -> bool:
    _, n_activations, n_outputs = rules.allowed.shape
    is_known = 0 <= activation < n_activations and 0 <= output < n_outputs
    return is_known and rules.allowed[int(is_output), activation, output]


def _add_reflexes(genes: Genes, space: SearchSpace, rng: np.random.Generator) -> None:
    """Many tasks yield to a linear rule, and to actions that switch between their bounds."""
    n, n_inputs, outputs = len(genes.active), space.n_inputs, slice(space.max_hidden, None)
    first_choice = space.rules.pairs[space.rules.n_hidden_pairs]
    genes.activation[:, outputs], genes.output[:, outputs] = first_choice
    density = np.minimum(1, n_inputs ** rng.uniform(-1, 1, n)) * (rng.random(n) < _REFLEX_SHARE)
    genes.linked[:, outputs, :n_inputs] = rng.random((n, 1, n_inputs)) < density[:, None, None]
    genes.weight[:, outputs, :n_inputs] = rng.normal(size=(n, space.n_outputs, n_inputs))
    steepness = _FLATTEST * (_STEEPEST / _FLATTEST) ** rng.random((n, 1))
    genes.gain[:, outputs] *= steepness
    # In some, little else is heard at first.
    muffling = np.where(rng.random((n, 1)) < _PURE_SHARE * (density[:, None] > 0), 0.03, 1)
    genes.weight[:, outputs, dimensions(genes)[0] :] *= muffling[:, None]
    genes.bias[:, outputs] *= steepness * muffling / 3


@kernel
def _draw(genes: Genes, density: float, rules: Rules, streams: Stream) -> None:
    _, max_hidden, n_outputs = dimensions(genes)
    for network in range(len(streams)):
        stream = streams[network]
        # Mostly small: evolution adds neurons, and a signature's counts carry fewer idle ones.
        n_extra = int(uniform(stream) ** 3 * (max_hidden - rules.min_hidden + 1))
        for _ in range(rules.min_hidden + n_extra):
            genes.active[network, pick_slot(genes, network, False, stream)] = True
        for neuron in range(max_hidden + n_outputs):
            if is_present(genes, network, neuron):
                new_neuron(genes, network, neuron, density, rules, stream)
            else:
                set_pair(genes, network, neuron, rules, 0)
