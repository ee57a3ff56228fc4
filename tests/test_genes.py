"""Resizing genes, and turning them into a vector and back."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.optimize import minimize

import neurodiverse as nd
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.network import Scaling, blank_genes, resize_genes
from tests.networks import dense_layer, one_neuron, random_genes, same_genes

SEEDS = st.integers(0, 10_000)


def count_slots(genes, network, recurrent):
    """Count the slots that hold a neuron or are remembered by one, given two inputs."""
    active = genes.active[network].tolist()
    readers = genes.linked[network, [*active, True, True]]
    return sum(on or (recurrent and readers[:, 2 + slot].any()) for slot, on in enumerate(active))


@given(SEEDS, st.integers(0, 6), st.sampled_from([0.1, 0.5, 1]))
@pytest.mark.parametrize(("was", "recurrent"), [(False, False), (False, True), (True, True)])
def test_resized_networks_predict_what_they_did(was, recurrent, seed, n_slots, density):
    rng = np.random.default_rng(seed)
    genes, X = random_genes(rng, 3, 2 + was * n_slots, n_slots, 2, density), rng.normal(size=(6, 2))
    genes.active[:] &= rng.random(genes.active.shape) < 0.7
    before = nd.Population(genes, was)
    least = max(count_slots(genes, network, was) for network in range(3))
    for max_hidden in range(least):
        with pytest.raises(ValueError, match=f"uses {least} hidden slots"):
            resize_genes(genes, max_hidden, was, recurrent)
    for max_hidden in range(least, n_slots + 3):
        after = nd.Population(resize_genes(genes, max_hidden, was, recurrent), recurrent)
        assert after.genes.active.shape == (3, max_hidden)
        assert not any(map(np.shares_memory, genes, after.genes, strict=True))
        assert_array_equal(after.n_hidden, before.n_hidden)
        assert_array_equal(after.predict(X), before.predict(X))


def test_neurons_that_become_a_layer_predict_what_they_did(rng):
    genes, X = dense_layer(rng, 20, 12), rng.normal(size=(50, 20))
    genes.active[:, ::2] = False
    compact = nd.Network(resize_genes(genes, 6, False, False))
    assert_array_equal(compact.predict(X), nd.Network(genes).predict(X))


def test_a_memory_cannot_be_dropped(rng):
    with pytest.raises(ValueError, match="cannot be made feed-forward"):
        resize_genes(random_genes(rng, 1, 5, 3, 1), 3, True, False)


def test_the_order_of_a_vector():
    genes = blank_genes(1, 2, 3, 1)
    genes.active[0, :2] = True  # the second reaches no output, and the third slot is empty
    genes.linked[0] = [[1, 1, 1, 0, 0], [1, 0, 0, 0, 0], [1, 1, 0, 0, 0], [0, 1, 1, 0, 1]]
    genes.activation[0, 0] = ACTIVATIONS.number("manhattan")
    genes.output[0] = [OUTPUTS.number(name) for name in ("tanh", *["gaussian_ii"] * 3)]
    genes.weight[0] = np.arange(20).reshape(4, 5)
    genes.centre[0] = 100 + genes.weight[0]
    genes.gain[0], genes.bias[0], genes.shape[0] = np.add.outer([200, 300, 400], range(4))
    expected = np.array([0.0, 1, 16, 17, 100, 101, 200, 203, 300, 303, 403])
    assert_array_equal(nd.Network(genes).to_vector(), expected, strict=True)


@given(SEEDS, st.booleans())
def test_a_vector_holds_every_number_that_matters(seed, recurrent):
    rng = np.random.default_rng(seed)
    genes, other = (random_genes(rng, 1, 2 + 3 * recurrent, 3, 2, 0.4) for _ in range(2))
    wiring = {gene: getattr(genes, gene) for gene in ("active", "activation", "output", "linked")}
    scaling = Scaling((1.0, 2.0), (2.0, 4.0), (3.0, 0.0), (8.0, 1.0))
    network, twin = (nd.Network(g, recurrent, scaling) for g in (genes, other._replace(**wiring)))
    X, own = rng.normal(size=(6, 2)), twin.to_vector()
    assert_array_equal(twin.with_vector(network.to_vector()).predict(X), network.predict(X))
    assert_array_equal(twin.to_vector(), own)
    assert same_genes(twin.with_vector(own), twin)
    both = twin.with_vector([own, network.to_vector()])
    assert_array_equal(both.predict(X), [twin.predict(X), network.predict(X)])
    assert len(twin.with_vector(np.zeros((0, len(own))))) == 0


def line():
    genes = one_neuron("inner_product", "identity", 2)
    genes.linked[0, 1, :2] = True
    return nd.Network(genes)


@pytest.mark.parametrize(
    ("vector", "message"),
    [
        ([1, 2, 3], r"shape \(4,\) as from to_vector\(\), or \(n_networks, 4\), not \(3,\)"),
        (np.ones((4, 2)), r"not \(4, 2\)"),
        (np.ones((1, 1, 4)), r"not \(1, 1, 4\)"),
        ([0, np.nan, 0, 0], "column 1 is NaN"),
        ([[0] * 4, [0, 0, np.inf, 0]], "row 1, column 2 is infinite"),
        ([[0] * 4, [0]], "real numbers"),
    ],
)
def test_a_bad_vector_is_refused(vector, message):
    with pytest.raises(ValueError, match=message):
        line().with_vector(vector)


def test_huge_numbers_are_clipped():
    largest = float(np.finfo(np.float32).max)
    assert line().with_vector([1e300, -1e39, 1, 0]).to_vector().tolist() == [
        largest,
        -largest,
        1,
        0,
    ]


def test_scipy_tunes_a_network(rng):
    X, network = rng.normal(size=(50, 2)), line()
    problem = nd.Supervised(X, 2 * X[:, 0] - X[:, 1] + 0.5)
    found = minimize(
        lambda vector: problem.evaluate(network.with_vector(vector)),
        network.to_vector(),
        options={"eps": 1e-3},
        method="L-BFGS-B",
    )
    assert network.with_vector(found.x).predict([[1, 1]]) == pytest.approx(1.5, abs=1e-2)
