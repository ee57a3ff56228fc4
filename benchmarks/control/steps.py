"""One network's single step, and a user's function beside the built-in one."""

import math
import timeit
from collections.abc import Callable
from functools import partial

import neat
import numpy as np

import neurodiverse as nd
from neurodiverse.functions import OUTPUTS
from neurodiverse.network import blank_genes, live_links
from neurodiverse.problems.agents import Choice, Observations


def best_microseconds(entries: list[Callable[[], object]], number: int) -> list[float]:
    """Time the entries in turn, and return each one's best time for a call."""
    rounds = [[timeit.timeit(entry, number=number) for entry in entries] for _ in range(9)]
    return list(np.min(rounds, axis=0) * 1e6 / number)


def tanh_networks(n: int, n_inputs: int, n_hidden: int, output: str = "tanh") -> nd.Population:
    """Return networks with one hidden layer and one output, which also reads the inputs."""
    genes = blank_genes(n, n_inputs, n_hidden, 1)
    genes.active[:], genes.gain[:], genes.output[:] = True, 1, OUTPUTS.number(output)
    genes.linked[:, :, :n_inputs] = genes.linked[:, -1] = True
    genes.weight[:] = np.random.default_rng(0).normal(scale=0.3, size=genes.weight.shape)
    return nd.Population(genes)


def time_steps(n_inputs: int, n_hidden: int) -> list[float]:
    """Return the microseconds of `Network.step`, of a policy, and of neat-python's `activate`."""
    network, x = tanh_networks(1, n_inputs, n_hidden)[0], np.linspace(-1, 1, n_inputs)
    nodes = [
        (n_inputs + neuron, math.tanh, sum, 0.0, 1.0, [(s, float(w[s])) for s in sources])
        for neuron, w in enumerate(network.genes.weight[0])
        for sources in [np.flatnonzero(live_links(network.genes)[0, neuron]).tolist()]
    ]
    peer = neat.nn.FeedForwardNetwork(list(range(n_inputs)), [nodes[-1][0]], nodes)
    np.testing.assert_allclose(network.step(x), peer.activate(x.tolist()), atol=1e-5)
    policy = nd.Policy(network, Observations(0 * x, 0 * x + 1), Choice(2))
    entries = [partial(network.step, x), partial(policy, x), partial(peer.activate, x.tolist())]
    return best_microseconds(entries, number=5000)


def time_own_tanh() -> list[float]:
    """Return the microseconds to score a network with the built-in tanh, and with a user's."""
    nd.register_output(lambda a, shape: np.tanh(a), name="own_tanh")
    X = np.random.default_rng(0).normal(size=(768, 8))
    evaluate = nd.Supervised(X, X[:, 0]).evaluate
    entries = [partial(evaluate, tanh_networks(500, 8, 5, name)) for name in ("tanh", "own_tanh")]
    np.testing.assert_allclose(*(entry() for entry in entries))
    return [microseconds / 500 for microseconds in best_microseconds(entries, number=10)]
