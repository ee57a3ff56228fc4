"""Recurrent networks and policies for tests, made without evolution or Gymnasium."""

import numpy as np

import neurodiverse as nd
from neurodiverse.problems.agents import Choice, Choices, Observations, Range
from tests.networks import random_genes

_LARGEST = np.finfo(np.float32).max
ACTIONS = {
    "two": Choice(2, 5),
    "four": Choice(4, -1),
    "several": Choices(np.array([[3, 2], [2, 4]]), np.int16([[0, 5], [0, -1]])),
    "amounts": Range(
        np.float32([[-0.1, -np.inf, 0], [-_LARGEST, 3, -np.inf]]),
        np.float32([[0.7, np.inf, np.inf], [_LARGEST, 3, 0.2]]),
    ),
    "scalar": Range(np.array(-2.0), np.array(0.1)),
    "scaled": Range(
        np.float32([-1e6, 0, 1000]),
        np.float32([1e6, 1e6, np.inf]),
        centre=np.array([0.0, 0.0, 1000.0]),
        scale=np.array([1.0, 100.0, 1.0]),
    ),
}


def random_network(seed, n_inputs=2, max_hidden=5, n_outputs=2, density=0.5, recurrent=True):
    """Some links may read the memory of an empty slot."""
    rng, n_sources = np.random.default_rng(seed), n_inputs + recurrent * max_hidden
    return nd.Network(random_genes(rng, 1, n_sources, max_hidden, n_outputs, density), recurrent)


def random_policy(actions, shape=(2, 2), recurrent=True):
    """Its outputs are centred and widened, so that it takes every action and meets its bounds."""
    rng, size = np.random.default_rng(0), int(np.prod(shape))
    observations = Observations(rng.normal(size=shape), np.array(rng.uniform(0.5, 2, shape)))
    network = random_network(1, size, 3, actions.n_outputs, 0.8, recurrent)
    genes = network.genes
    genes.activation[0, 3:] = genes.output[0, 3:] = 0
    outputs = network.predict(rng.normal(size=(50, size)))
    genes.bias[0, 3:] = (genes.bias[0, 3:] - outputs.mean(axis=0)) / outputs.std(axis=0)
    genes.gain[0, 3:] /= outputs.std(axis=0)
    return nd.Policy(network, observations, actions)


def episode(shape=(2, 2)):
    return 2 * np.sin(np.arange(40.0 * np.prod(shape)) ** 2).reshape(40, *shape)


def play(policy, observations):
    policy.reset()
    return np.array([policy(observation) for observation in observations])
