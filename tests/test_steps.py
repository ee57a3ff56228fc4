"""A population that runs a step at a time."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import neurodiverse as nd
from neurodiverse.functions import OUTPUTS
from neurodiverse.network import Scaling
from tests.networks import random_genes

WIDE = Scaling((1e3, -2.0), (64.0, 0.5), (10.0, 0.0, -5.0), (2.0, 1.0, 8.0))
NARROW = Scaling((0.0, 1.0), (0.25, 2.0), (0.0, 3.0, 0.0), (1.0, 4.0, 0.5))


def flock(rng, recurrent=True, scaling=None):
    """Four networks of two inputs and three outputs, which all use their memory."""
    genes = random_genes(rng, 4, 2 + 3 * recurrent, 3, 3, density=0.9)
    genes.active[:, 0], genes.activation[:], genes.output[:] = True, 0, OUTPUTS.number("tanh")
    return nd.Population(genes, recurrent, scaling)


def play(population, X):
    """Take the steps in X, of shape (n_networks, n_steps, n_inputs), as `predict` does."""
    return np.stack([population.step(rows) for rows in X.swapaxes(0, 1)], axis=1)


@given(
    st.integers(0, 10_000),
    st.booleans(),
    st.sampled_from([None, WIDE, [None, WIDE, NARROW, WIDE]]),
)
def test_steps_equal_each_networks_predictions(seed, recurrent, scaling):
    rng = np.random.default_rng(seed)
    population = nd.Population(random_genes(rng, 4, 2 + 3 * recurrent, 3, 3), recurrent, scaling)
    X = rng.normal(size=(4, 5, 2))
    expected = np.array([one.predict(rows) for one, rows in zip(population, X, strict=True)])
    assert_array_equal(play(population, X), expected, strict=True)
    population.reset()
    shared = np.stack([population.step(row.tolist()) for row in X[0]], axis=1)
    assert_array_equal(shared, population.predict(X[0]), strict=True)


@pytest.mark.parametrize(
    ("which", "cleared"),
    [([1, -1], [1, 3]), (2, [2]), ([], []), (np.array([True, False, False, True]), [0, 3])],
)
def test_only_the_named_networks_forget(rng, which, cleared):
    population, X = flock(rng), rng.normal(size=(4, 2, 2))
    population.step(X[:, 0])
    population.reset(which)
    expected = population.predict(X)[:, 1]
    expected[cleared] = population.predict(X[:, 1:])[cleared, 0]
    assert_array_equal(population.step(X[:, 1]), expected)


@pytest.mark.parametrize("which", [[4], [-5], [0.0], [True], True, [[0]], "a", slice(2)])
def test_a_bad_choice_of_networks_is_refused(rng, which):
    with pytest.raises(ValueError, match="positions among the 4 networks"):
        flock(rng).reset(which)


@pytest.mark.parametrize("bad", [np.nan, -np.inf, 1e300, np.ma.masked])
def test_a_row_that_is_not_finite_affects_only_that_step_of_that_network(rng, bad):
    population, X = flock(rng), rng.normal(size=(4, 3, 2))
    expected = population.predict(X)
    expected[2, 1], expected[2, 2] = np.nan, population[2].predict(X[2, [0, 2]])[1]
    X = np.ma.array(X)
    X[2, 1, 0] = bad
    assert_array_equal(play(population, X), expected)


@pytest.mark.parametrize("shape", [(), (1,), (4,), (1, 2), (4, 1), (3, 2), (2, 4), (1, 4, 2)])
def test_a_wrong_shape_is_refused_and_not_remembered(rng, shape):
    population = flock(rng)
    population.step([1, 2])
    with pytest.raises(ValueError, match=r"shape \(4, 2\), a row for each .* not of shape"):
        population.step(np.ones(shape))
    assert_array_equal(population.step([1, 2]), population.predict([[1, 2]] * 2)[:, 1])


@pytest.mark.parametrize("X", [["a", "b"], [[1, 2], [3]], [1j, 0]])
def test_what_is_not_numbers_is_refused(rng, X):
    with pytest.raises(ValueError, match="X must be numbers"):
        flock(rng).step(X)


def test_copies_start_without_memory(rng):
    population = flock(rng)
    first = population.step([1, 2])
    pickled = pickle.loads(pickle.dumps(population))
    for twin in (copy.copy(population), copy.deepcopy(population), population[:], pickled):
        assert_array_equal(twin.step([1, 2]), first)
    assert_array_equal(population[1].step([1, 2]), first[1])
    assert_array_equal(population.step([1, 2]), population.predict([[1, 2]] * 2)[:, 1])
    assert population[:0].step([1, 2]).shape == (0, 3)


@pytest.mark.usefixtures("registries")
def test_genes_edited_in_place_are_seen(rng):
    population, X = flock(rng), rng.normal(size=(4, 3, 2))
    play(population, X)
    nd.register_output(lambda a, shape: a * a, name="late_square")
    population.genes.output[0, -1] = OUTPUTS.number("late_square")
    population.genes.bias[1] += 1
    population.genes.active[2, 0] = False
    population.genes.weight[2, :3, 2:5] = 0  # so that earlier steps wear off
    assert_array_equal(play(population, X)[2, 1:], population.predict(X)[2, 1:])
    population.reset()
    assert_array_equal(play(population, X), population.predict(X))
    population.genes.activation[3, 0] = -1
    with pytest.raises(ValueError, match="belongs to no function"):
        population.step([1, 2])
