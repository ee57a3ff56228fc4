"""Networks for tests, made without the library's operators."""

import numpy as np

from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.network import blank_genes


def random_genes(rng, n_networks, n_inputs, max_hidden, n_outputs, density=0.5):
    """Fill every gene, those of backward links and empty slots too."""
    genes = blank_genes(n_networks, n_inputs, max_hidden, n_outputs)
    genes.active[:] = rng.random(genes.active.shape) < 0.7
    genes.linked[:] = rng.random(genes.linked.shape) < density
    genes.activation[:] = rng.integers(len(ACTIVATIONS), size=genes.activation.shape)
    genes.output[:] = rng.integers(len(OUTPUTS), size=genes.output.shape)
    genes.shape[:] = rng.uniform(0.5, 1, genes.shape.shape)
    for array in (genes.gain, genes.bias, genes.weight, genes.centre):
        array[:] = rng.normal(scale=0.5, size=array.shape)
    return genes


def one_neuron(activation, output, n_inputs):
    """An output neuron with unit gain and no link yet."""
    genes = blank_genes(1, n_inputs, 1, 1)
    genes.activation[0, 1] = ACTIVATIONS.number(activation)
    genes.output[0, 1] = OUTPUTS.number(output)
    genes.gain[0, 1], genes.shape[0, 1] = 1, 0.8
    return genes


def same_genes(first, second):
    return all(map(np.array_equal, first.genes, second.genes))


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
