"""Networks for tests, made without the library's operators."""

import numpy as np

from neurodiverse.functions import ACTIVATIONS, OUTPUTS, function_set
from neurodiverse.network import blank_genes
from tests import oracle


def random_genes(rng, n_networks, n_inputs, max_hidden, n_outputs, density=0.5, functions="all"):
    """Fill every gene, those of backward links and empty slots too."""
    chosen = function_set(functions)
    genes = blank_genes(n_networks, n_inputs, max_hidden, n_outputs)
    genes.active[:] = rng.random(genes.active.shape) < 0.7
    genes.linked[:] = rng.random(genes.linked.shape) < density
    for registry, names, numbers in (
        (ACTIVATIONS, chosen.activations, genes.activation),
        (OUTPUTS, chosen.outputs, genes.output),
    ):
        numbers[:] = rng.choice([registry.number(name) for name in names], numbers.shape)
    genes.shape[:] = rng.uniform(0.5, 1, genes.shape.shape)
    for array in (genes.gain, genes.bias, genes.weight, genes.centre):
        array[:] = rng.normal(scale=0.5, size=array.shape)
    return genes


def of_any_functions(rng, X, max_hidden, n_outputs):
    """Draw a network from every function, until most rows are in its domain; return those too."""
    every = ACTIVATIONS.names + OUTPUTS.names
    while True:
        genes = random_genes(rng, 1, X.shape[1], max_hidden, n_outputs, functions=every)
        genes.linked[0, 0] = False  # a neuron without links
        if len(rows := oracle.rows_in_domain(genes, 0, X)) > len(X) / 2:
            return genes, rows


def one_neuron(activation, output, n_inputs):
    """An output neuron with unit gain and no link yet."""
    genes = blank_genes(1, n_inputs, 1, 1)
    genes.activation[0, 1] = ACTIVATIONS.number(activation)
    genes.output[0, 1] = OUTPUTS.number(output)
    genes.gain[0, 1], genes.shape[0, 1] = 1, 0.8
    return genes


def same_genes(first, second):
    return all(map(np.array_equal, first.genes, second.genes, strict=True))


def dense_layer(rng, n_inputs, n_hidden):
    """One network whose hidden neurons are alike, and read every input and nothing else."""
    genes = random_genes(rng, 1, n_inputs, n_hidden, 1, density=1)
    genes.active[:] = True
    genes.linked[:, :n_hidden, n_inputs:] = False
    genes.activation[:] = ACTIVATIONS.number("inner_product")
    genes.output[:] = OUTPUTS.number("tanh")
    return genes


def same_run(first, second):
    """Tell whether two results have the same networks, errors, history and cost."""
    return (
        same_genes(first.population, second.population)
        and np.array_equal(first.errors, second.errors)
        and list(first.logbook) == list(second.logbook)
        and (first.n_evaluations, first.n_steps) == (second.n_evaluations, second.n_steps)
    )
