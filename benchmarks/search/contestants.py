"""Each side's search. All networks run in our evaluator, so all meet the same problems."""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import cma
import neat
import numpy as np

import neurodiverse as nd
from benchmarks.neat_settings import neat_config
from benchmarks.search.trial import Trial, evolve
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.network import Genes, Scaling, blank_genes
from neurodiverse.problems import Samples, draw_seeds

_LEAST_SCALE = 0.01  # of an observation, in the problem's units
_RANDOM_BATCH = 50
_LEADERS, _LEADER_EPISODES = 3, 5
_NEAT_TANH_GAIN = 2.5


class CmaSettings(NamedTuple):
    """How pycma starts. Each restart doubles the population."""

    step_size: float
    population_size: int
    n_episodes: int


_TUNED_CMA = CmaSettings(0.3, 10, 1)  # the best of seven, on the tasks that are not held out
_LARGE_CMA = CmaSettings(0.3, 32, 1)


def pycma(trial: Trial, n_tanh: int, settings: CmaSettings = _TUNED_CMA) -> None:
    """Run CMA-ES with restarts and running normalisation. It recommends its mean."""
    step_size, size, n_episodes = _LARGE_CMA if trial.task.kind == "large" else settings
    rng, shape = np.random.default_rng(trial.seed), _Shape(trial, n_tanh)
    options = {
        "randn": lambda *size: rng.standard_normal(size),
        "seed": np.nan,  # leaves NumPy's global generator alone
        "tolfun": 1e-4,  # the goals need no more, so it restarts sooner
        "verbose": -9,
    }
    trial.recommend = lambda: shape.networks([strategy.mean])[0]
    for restart in itertools.count():
        options["popsize"] = size * 2**restart
        strategy = cma.CMAEvolutionStrategy(np.zeros(shape.n_weights), step_size, options)
        while not strategy.stop():
            vectors = strategy.ask()
            seeds = draw_seeds(n_episodes if trial.problem.noisy else 1, rng)
            samples = trial.problem.play(shape.networks(vectors), seeds)
            strategy.tell(vectors, samples.errors.mean(axis=1).tolist())
            shape.normalise(samples)


def random_search(trial: Trial, n_tanh: int) -> None:
    """Draw weights from the standard normal distribution."""
    shape, leaders = _Shape(trial, n_tanh), _Leaders(trial)
    while True:
        leaders.score(shape.networks(leaders.rng.normal(size=(_RANDOM_BATCH, shape.n_weights))))


def neat_python(trial: Trial) -> None:
    """Run neat-python with the settings of ``neat.ini``, and a linear output for fitting."""
    problem, recurrent, leaders = trial.problem, trial.task.recurrent, _Leaders(trial)
    kind = neat.nn.RecurrentNetwork if recurrent else neat.nn.FeedForwardNetwork

    def score(members: list[tuple[int, Any]], config: neat.Config) -> None:
        genomes = [genome for _, genome in members]
        if trial.task.kind == "fitting":
            for genome in genomes:
                genome.nodes[0].activation = "identity"
        errors = leaders.score(from_neat([kind.create(genome, config) for genome in genomes]))
        for genome, error in zip(genomes, errors.tolist(), strict=True):
            genome.fitness = -error

    ends = {"num_inputs": problem.n_inputs, "num_outputs": problem.n_outputs}
    config = neat_config(**ends, feed_forward=not recurrent)
    neat.Population(config, seed=trial.seed).run(score, 10**9)


def from_neat(networks: Sequence[Any]) -> nd.Population:
    """Translate neat-python's networks of tanh and identity nodes, exactly but for rounding.

    Its output nodes can feed other nodes, so every node gets a hidden slot, and our outputs copy
    theirs. In its recurrent networks, a node reads the others as they were a step earlier.
    """
    inputs, outputs = networks[0].input_nodes, networks[0].output_nodes
    recurrent = isinstance(networks[0], neat.nn.RecurrentNetwork)
    n_slots = max(len(network.node_evals) for network in networks)
    genes = _linear_genes(len(networks), len(inputs), n_slots, len(outputs), recurrent)
    for n, network in enumerate(networks):
        slots = {node: slot for slot, (node, *_) in enumerate(network.node_evals)}
        sources = {node: source for source, node in enumerate([*inputs, *slots])}
        for slot, (_, function, _, bias, response, links) in enumerate(network.node_evals):
            gain = 1.0
            if function is neat.activations.tanh_activation:
                gain, genes.output[n, slot] = _NEAT_TANH_GAIN, OUTPUTS.number("tanh")
            genes.active[n, slot] = True
            genes.gain[n, slot], genes.bias[n, slot] = gain * response, gain * bias
            for node, weight in links:
                if node in sources:  # the others always emit 0
                    genes.weight[n, slot, sources[node]] = weight
        for neuron, node in enumerate(outputs, n_slots):
            if node in slots:
                genes.weight[n, neuron, slots[node] - n_slots] = 1
    genes.linked[:] = genes.weight != 0
    return nd.Population(genes, recurrent)


OURS, GENETIC = "neurodiverse", "genetic"
CONTESTANTS = {
    OURS: evolve,
    GENETIC: partial(evolve, strategy="genetic"),
    "pycma-linear": partial(pycma, n_tanh=0),
    "pycma-tanh": partial(pycma, n_tanh=8),
    "random-linear": partial(random_search, n_tanh=0),
    "random-tanh": partial(random_search, n_tanh=8),
    "neat-python": neat_python,
}


class _Shape:
    """Linear outputs that read the inputs and a layer of tanh neurons, which may be recurrent.

    A recurrent linear policy has a linear neuron for each input instead.
    """

    def __init__(self, trial: Trial, n_tanh: int) -> None:
        n_inputs, n_outputs = trial.problem.n_inputs, trial.problem.n_outputs
        self._recurrent = trial.task.recurrent
        n_hidden = n_tanh or self._recurrent * n_inputs
        genes = self._genes = _linear_genes(1, n_inputs, n_hidden, n_outputs, self._recurrent)
        first_hidden = n_inputs + self._recurrent * n_hidden
        genes.active[:], genes.output[:, :n_tanh] = True, OUTPUTS.number("tanh")
        genes.linked[:, :n_hidden, :first_hidden] = True
        genes.linked[:, n_hidden:, :n_inputs] = genes.linked[:, n_hidden:, first_hidden:] = True
        self.n_weights = int(genes.linked.sum()) + genes.bias.size
        self._output_scaling = (0.0,) * n_outputs, (1.0,) * n_outputs
        self._scaling, self._steps, self._moments = None, 0, np.zeros((2, n_inputs))

    def networks(self, vectors: Sequence[np.ndarray]) -> nd.Population:
        """Return a network for each vector of biases and weights."""
        genes = self._genes.map(lambda array: array.repeat(len(vectors), axis=0))
        biases, weights = np.hsplit(np.asarray(vectors), [self._genes.bias.size])
        genes.bias[:], genes.weight[genes.linked] = biases, weights.ravel()
        return nd.Population(genes, self._recurrent, self._scaling)

    def normalise(self, samples: Samples) -> None:
        """Let later networks standardise their inputs by all the observations so far."""
        if samples.moments is None:
            return
        self._steps += samples.steps.sum()
        self._moments += samples.moments.sum(axis=0)
        mean, square = self._moments / self._steps
        scale = np.sqrt(np.maximum(square - mean**2, _LEAST_SCALE**2))
        self._scaling = Scaling(tuple(mean), tuple(scale), *self._output_scaling)


class _Leaders:
    """Recommends a network for a search that keeps no mean, without trusting one lucky episode.

    The best of each batch play more episodes beside the leaders so far. They are ranked by their
    mean error over all such episodes, plus its standard error.
    """

    def __init__(self, trial: Trial) -> None:
        self._trial, self.rng = trial, np.random.default_rng(trial.seed)
        self._leaders: list[tuple[nd.Network, list[float]]] = []

    def score(self, networks: nd.Population) -> np.ndarray:
        """Return the networks' errors on one shared episode."""
        errors = self._trial.problem.play(networks, draw_seeds(1, self.rng)).errors[:, 0]
        if self._trial.problem.noisy:
            self._confirm(networks.take(errors.argsort()[:_LEADERS]))
        return errors

    def _confirm(self, newcomers: nd.Population) -> None:
        rivals = self._leaders + [(network, []) for network in newcomers]
        networks = nd.Population([network for network, _ in rivals])
        errors = self._trial.problem.play(networks, draw_seeds(_LEADER_EPISODES, self.rng)).errors
        for (_, history), row in zip(rivals, errors.tolist(), strict=True):
            history.extend(row)
        spread = errors.std(axis=1).mean()
        rivals.sort(key=lambda rival: np.mean(rival[1]) + spread / math.sqrt(len(rival[1])))
        self._leaders = rivals[:_LEADERS]
        self._trial.recommend = lambda: self._leaders[0][0]


def _linear_genes(n: int, n_inputs: int, n_hidden: int, n_outputs: int, recurrent: bool) -> Genes:
    """Return networks of linear neurons, with no links and no active hidden slot."""
    genes = blank_genes(n, n_inputs + recurrent * n_hidden, n_hidden, n_outputs)
    genes.activation[:] = ACTIVATIONS.number("inner_product")
    genes.output[:], genes.gain[:] = OUTPUTS.number("identity"), 1
    return genes
