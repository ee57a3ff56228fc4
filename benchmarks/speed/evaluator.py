"""The evaluator: against JAX and a matrix product, and function by function."""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

import neurodiverse as nd
from benchmarks.speed import jax_peers
from benchmarks.speed.task import N_HIDDEN, POPULATION_SIZE, SHAPES, Task, make_task
from benchmarks.speed.timing import best_seconds, with_means
from neurodiverse.functions import ACTIVATIONS, OUTPUTS

_BLOCK_ROWS, _BLOCK_SUMS = 512, 100_000
_INPUTS = (1, 10, 100, 1000)


def against_jax() -> pd.DataFrame:
    """Microseconds a network."""
    rows = {}
    for task in (make_task(*shape) for shape in SHAPES):
        problem, networks = nd.Supervised(task.X, task.y), _tanh_networks(task)
        ours, singly = (partial(problem.evaluate, each) for each in (networks, _chained(networks)))
        theirs = jax_peers.evaluator(task, jax_peers.best_batch_size(task))
        np.testing.assert_allclose(ours(), theirs(), rtol=1e-3)
        entries = [ours, singly, theirs, _sgemm(task)]
        own, single, jax, sgemm = 1e6 * best_seconds(entries) / POPULATION_SIZE
        rows[task.name] = {
            "ours": own,
            "JAX": jax,
            "JAX / ours": jax / own,
            "JAX / singly": jax / single,
            "sgemm / ours": sgemm / own,
        }
    return with_means(pd.DataFrame(rows).T)


def activation_costs() -> pd.DataFrame:
    """Nanoseconds a link and row, by the number of links."""
    return pd.DataFrame(
        {
            f"{n_inputs:,}": {
                name: _neuron_nanoseconds(name, "identity", n_inputs) / n_inputs
                for name in ACTIVATIONS.names
            }
            for n_inputs in _INPUTS
        }
    )


def output_costs() -> pd.DataFrame:
    """Nanoseconds a row, for a neuron with one link."""
    costs = {name: _neuron_nanoseconds("inner_product", name, 1) for name in OUTPUTS.names}
    return pd.DataFrame({"cost": costs}).T


def _tanh_networks(task: Task) -> nd.Population:
    n_inputs = task.X.shape[1]
    genes = nd.SearchSpace(n_inputs, 1, N_HIDDEN, N_HIDDEN).blank_genes(POPULATION_SIZE)
    genes.active[:], genes.gain[:] = True, 1
    genes.output[:, :N_HIDDEN] = OUTPUTS.number("tanh")
    genes.weight[:, :N_HIDDEN, :n_inputs] = task.hidden_weight
    genes.weight[:, N_HIDDEN, n_inputs:] = task.output_weight
    genes.bias[:] = np.column_stack([task.hidden_bias, task.output_bias])
    genes.linked[:] = genes.weight != 0
    return nd.Population(genes)


def _chained(networks: nd.Population) -> nd.Population:
    """Copy networks, with a link of weight 0 between neighbours, so that no neurons run as one."""
    copy, readers = networks[:], np.arange(1, N_HIDDEN)
    copy.genes.linked[:, readers, networks.n_inputs + readers - 1] = True
    return copy


def _sgemm(task: Task) -> Callable[[], None]:
    """Return what computes the hidden sums alone with BLAS, in blocks that stay in cache."""
    weights = task.hidden_weight.reshape(-1, task.X.shape[1])
    columns = [block.T.copy() for block in np.array_split(task.X, -(-len(task.X) // _BLOCK_ROWS))]
    parts = np.array_split(weights, -(-len(weights) * columns[0].shape[1] // _BLOCK_SUMS))
    sums = np.empty(2 * _BLOCK_SUMS, np.float32)

    def multiply() -> None:
        for block, part in product(columns, parts):
            np.matmul(part, block, out=sums[: len(part) * block.shape[1]].reshape(len(part), -1))

    return multiply


def _neuron_nanoseconds(activation: str, output: str, n_inputs: int) -> float:
    """Time networks of many such neurons, among which the loss's cost is shared."""
    n_networks, n_neurons, n_rows = 32, 20, 1024
    task = make_task(n_rows, n_inputs + 1)  # with the first unread, each neuron runs singly
    genes = nd.SearchSpace(n_inputs + 1, 1, n_neurons, n_neurons).blank_genes(n_networks)
    genes.active[:], genes.gain[:], genes.shape[:] = True, 1, 0.9
    genes.activation[:, :-1] = ACTIVATIONS.number(activation)
    genes.output[:, :-1] = OUTPUTS.number(output)
    genes.weight[:], genes.centre[:] = np.random.default_rng(0).normal(
        size=(2, *genes.weight.shape)
    )
    genes.linked[:, :-1, 1 : n_inputs + 1] = True
    score = partial(nd.Supervised(task.X, task.y).evaluate, nd.Population(genes))
    return 1e9 * best_seconds([score], budget=0.2)[0] / (n_networks * n_neurons * n_rows)
