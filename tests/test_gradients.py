import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

import neurodiverse as nd
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.network import (
    Dataset,
    Decay,
    Descent,
    descend,
    gradients,
    mean_losses,
    refine_genes,
)
from neurodiverse.network.losses import LOSSES
from tests import oracle
from tests.networks import dense_layer, one_neuron, random_genes, same_genes

GENES = ("gain", "bias", "shape", "weight", "centre")


@pytest.fixture(scope="module")
def compiled_gradient():
    @numba.njit
    def gradient_of(genes, work, x, slopes):
        n = gradients.read_parameters(genes, np.intp(0), work, x)
        return n, gradients.value_and_gradient(genes, np.intp(0), work, x[:n], slopes[:n])

    def run(genes, dataset, decay):
        """Return the value, and the slope by each refined gene."""
        work = gradients.blank_workspace(genes, dataset.tiles, decay)
        x, slopes = np.zeros((2, len(work.places)), np.float32)
        n, value = gradient_of(genes, work, x, slopes)
        names = np.repeat(GENES, np.diff(work.starts))
        return value, {
            (name, np.unravel_index(place, getattr(genes, name).shape)): slope
            for name, place, slope in zip(names, work.places[:n, 0], slopes[:n], strict=True)
        }

    return run


def mean_loss(genes, dataset):
    z, targets = oracle.predict(genes, 0, dataset.inputs), dataset.targets
    if dataset.loss.name == "log_loss":
        if z.shape[1] == 1:
            z, targets = np.c_[0 * z, z], np.c_[1 - targets, targets]
        return np.average(-np.sum(targets * log_softmax(z, axis=1), 1), weights=dataset.weights)
    misses = np.abs(z - targets) * (1 if dataset.units is None else dataset.units)
    cells = misses ** {"squared_error": 2, "absolute_error": 1}[dataset.loss.name]
    rows, columns = np.nonzero(~np.isnan(targets))
    return np.average(cells[rows, columns], weights=dataset.weights[rows])


def no_decay(genes):
    return Decay(np.zeros(genes.weight.shape[1:], np.float32))


def check_against_differences(compiled_gradient, genes, loss, rng, is_plain=True):
    n_outputs = genes.gain.shape[1] - genes.active.shape[1]
    X = rng.uniform(-1, 1, (70, genes.weight.shape[2] - genes.active.shape[1])).astype(np.float32)
    targets = np.eye(max(2, n_outputs), dtype=np.float32)[rng.integers(2, size=70), :n_outputs]
    weights, units = rng.random(70), None
    if not is_plain:
        weights[::7] = 0
        if loss == "log_loss":
            targets = rng.dirichlet(np.ones(max(2, n_outputs)), 70)[:, :n_outputs]
        else:
            targets[rng.random(targets.shape) < 0.3] = np.nan
            units = rng.random(n_outputs, np.float32)
    dataset = Dataset(X, targets, weights, LOSSES[loss], units=units)
    value, slopes = compiled_gradient(genes, dataset, no_decay(genes))
    assert value == pytest.approx(mean_loss(genes, dataset), 1e-4)

    exact = genes.map(lambda array: array.astype(float) if array.dtype.kind == "f" else array)
    for name in GENES:
        array = getattr(exact, name)
        for at in np.ndindex(array.shape):
            if array.ndim == 3 and not genes.linked[at]:
                continue
            middle, sides = array[at], []
            for step in (1e-7, -1e-7):  # so small that no kink or jump falls in between
                array[at] = middle + step
                sides.append(mean_loss(exact, dataset))
            array[at] = middle
            expected = (sides[0] - sides[1]) / 2e-7
            assert slopes.get((name, at), 0) == pytest.approx(expected, rel=2e-3, abs=2e-5), (
                name,
                at,
            )


@pytest.mark.parametrize("output", OUTPUTS.names)
@pytest.mark.parametrize("activation", ACTIVATIONS.names)
def test_every_pair_s_gradient(compiled_gradient, activation, output, rng):
    # The pair reads inputs and a hidden neuron, so the slopes by its inputs are checked too.
    genes = random_genes(rng, 1, 2, 2, 1, density=1)
    genes.active[:] = True
    genes.activation[0] = 0, ACTIVATIONS.number(activation), 0
    genes.output[0] = OUTPUTS.number("tanh"), OUTPUTS.number(output), 0
    genes.gain[:] += 1
    if output in ("log", "arcsine"):  # stay between 0 and 1, where both are defined
        genes.gain[0, 1], genes.bias[0, 1], genes.weight[0, 1] = 0.1, 0.5, abs(genes.weight[0, 1])
    check_against_differences(compiled_gradient, genes, "squared_error", rng)


@given(st.integers(0, 2**32), st.integers(1, 3), st.sampled_from(list(LOSSES)), st.booleans())
def test_random_networks_gradients(compiled_gradient, seed, n_outputs, loss, is_plain):
    rng = np.random.default_rng(seed)
    genes = random_genes(rng, 1, 2, 3, n_outputs)
    check_against_differences(compiled_gradient, genes, loss, rng, is_plain)


@pytest.mark.parametrize("activation", ["inner_product", "scaled_distance"])
def test_gradients_through_a_layer(compiled_gradient, activation, rng):
    genes = dense_layer(rng, 3, 4)
    genes.activation[0, :4] = ACTIVATIONS.number(activation)
    check_against_differences(compiled_gradient, genes, "squared_error", rng)


def test_a_network_that_overflows_does_not_disturb_the_next_one_s_refinement(problem, rng):
    population = nd.Population(random_genes(rng, 2, 3, 4, 1, density=1))
    population.genes.active[:] = True
    population.genes.activation[1, :4] = ACTIVATIONS.number("scaled_distance")
    population.genes.weight[0] = np.nan
    alone = population[1:]
    problem.refine(population)
    problem.refine(alone)
    assert same_genes(population[1:], alone)


def test_the_cut_off_is_not_refined(compiled_gradient):
    genes = one_neuron("inner_product", "gaussian_ii", 1)
    dataset = Dataset(*np.ones((2, 1, 1), np.float32), np.ones(1))
    assert {name for name, _ in compiled_gradient(genes, dataset, no_decay(genes))[1]} == {
        "gain",
        "bias",
    }


@pytest.mark.parametrize("optimiser", ["lbfgs", "adam"])
def test_both_optimisers_find_the_ridge_solution(optimiser, rng):
    X = rng.normal(size=(640, 4)).astype(np.float32)
    y = (X @ [1, -2, 0.5, 0] + 1).astype(np.float32)[:, None]
    design = np.c_[X, np.ones(640)]
    ridge = np.linalg.solve(design.T @ design / 640 + np.diag([0.3] * 4 + [0]), design.T @ y / 640)

    genes = one_neuron("inner_product", "identity", 4)
    genes.linked[0, 1] = True
    dataset = Dataset(X, y, np.ones(640))
    decay = Decay(np.full((2, 5), 0.3, np.float32), scale=300.0)
    if optimiser == "lbfgs":
        refine_genes(genes, dataset, decay, 200)
    else:
        descend(genes, dataset, decay, Descent(3000, 1, 0.02, 0.0), rng)
    np.testing.assert_allclose(
        [*genes.weight[0, 1, :4], genes.bias[0, 1]], ridge.ravel(), atol=0.02
    )


def test_noise_on_the_inputs_acts_as_ridge_does(rng):
    X = rng.normal(size=(6400, 1)).astype(np.float32)
    genes = one_neuron("inner_product", "identity", 1)
    genes.linked[0, 1] = True
    dataset = Dataset(X, X, np.ones(6400))
    descend(genes, dataset, no_decay(genes), Descent(3000, 1, 0.02, 1.0), rng)
    assert genes.weight[0, 1, 0] * genes.gain[0, 1] == pytest.approx(0.5, abs=0.03)
    assert mean_losses(genes, dataset) == pytest.approx(0.25, abs=0.04)


@given(st.integers(0, 2**32))
def test_refinement_makes_no_network_worse_and_keeps_its_structure(problem, seed):
    population = nd.Population(random_genes(np.random.default_rng(seed), 20, 3, 4, 1))
    before = population[:]
    problem.refine(population)
    assert (problem.evaluate(population) <= problem.evaluate(before) * (1 + 1e-6)).all()
    assert np.median(problem.evaluate(population) / problem.evaluate(before)) < 0.95
    for name in ("active", "activation", "output", "linked"):
        np.testing.assert_array_equal(getattr(population.genes, name), getattr(before.genes, name))


def test_evolution_with_refinement(problem):
    settings = {"generations": 15, "population_size": 30, "random_state": 0}
    refined = nd.evolve(problem, refine=True, **settings)
    assert refined.error < 0.1 * nd.evolve(problem, strategy="genetic", **settings).error
    shared = nd.evolve(problem, refine=True, n_jobs=3, **settings)
    assert same_genes(refined.population, shared.population)
