"""Bringing networks back into the search space, whatever an operator did to them."""

from neurodiverse.evolution.neurons import count_hidden, set_pair
from neurodiverse.evolution.space import Rules, SearchSpace, choices_for
from neurodiverse.jit import inline, kernel
from neurodiverse.network import Genes, Population, dimensions, is_present


def repair(population: Population, space: SearchSpace) -> Population:
    """Give every network enough hidden neurons, and every neuron a pair that it may have.

    It works in place, draws no random numbers, and leaves a valid network as it is.
    """
    space.check_shapes(population)
    _repair(population.genes, space.rules)
    return Population(population.genes, space.recurrent, space.scaling)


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
