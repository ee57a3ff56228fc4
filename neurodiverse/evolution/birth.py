"""Random networks: the first generation, and a signature's samples."""

import numpy as np

from neurodiverse.checks import check_integer, check_number
from neurodiverse.evolution.neurons import new_neuron, pick_slot, set_pair
from neurodiverse.evolution.repair import repair
from neurodiverse.evolution.space import Rules, SearchSpace
from neurodiverse.jit import kernel
from neurodiverse.network import Genes, Population, dimensions, is_present
from neurodiverse.streams import Stream, new_streams, uniform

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
        from one link to all, and the outputs start without skip links.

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
    genes.weight[:, outputs, -space.max_hidden :] *= muffling[:, None]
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
