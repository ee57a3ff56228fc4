import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurodiverse as nd
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from tests import oracle
from tests.networks import dense_layer, one_neuron, random_genes

LARGEST = {"sine": 1e4, "cosine": 1e4, "exp": 80}  # of the arguments that are handled accurately


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize("n_links", [0, 1, 2, 7, 1000])
@pytest.mark.parametrize("activation", ACTIVATIONS.names)
def test_every_pair_agrees_with_the_oracle(activation, n_links, has_gaps, rng):
    n_inputs = n_links + 3
    X = rng.normal(size=(70, n_inputs)).astype(np.float32)
    weights, centres = rng.normal(size=(2, n_inputs))
    if activation == "product":  # factors near ±1, or a thousand of them would leave float32
        X = np.sign(X) * np.exp(0.02 * X)
        weights = np.sign(weights) / 3
    live = rng.permutation(n_inputs)[:n_links] if has_gaps else np.arange(n_links)

    gain = 1
    for output in OUTPUTS.names:
        genes = one_neuron(activation, output, n_inputs)
        genes.linked[0, 1, live] = True
        genes.weight[0, 1, :n_inputs], genes.centre[0, 1, :n_inputs] = weights, centres
        genes.gain[0, 1], genes.bias[0, 1] = gain, 0.3
        if output in ("log", "arcsine"):  # their slopes have no bound at 0 and at 1
            genes.gain[0, 1], genes.bias[0, 1] = gain / 8, 0.5
        expected = oracle.predict(genes, 0, X)
        size = max(1, np.abs(expected).max())
        np.testing.assert_allclose(nd.Network(genes).predict(X), expected, atol=1e-4 * size)
        if output == "identity":  # keep the later outputs away from their flat tails
            gain = 2 / size


@given(
    seed=st.integers(0, 2**32),
    n_rows=st.integers(1, 200),
    n_inputs=st.integers(1, 6),
    max_hidden=st.integers(1, 5),
    n_outputs=st.integers(1, 3),
    density=st.sampled_from([0.2, 0.6, 1.0]),
)
def test_random_networks_agree_with_the_oracle(
    seed, n_rows, n_inputs, max_hidden, n_outputs, density
):
    rng = np.random.default_rng(seed)
    genes = random_genes(rng, 10, n_inputs, max_hidden, n_outputs, density)
    X = rng.uniform(-1, 1, (n_rows, n_inputs)).astype(np.float32)
    y = rng.normal(size=(n_rows, n_outputs))
    expected = np.array([oracle.predict(genes, network, X) for network in range(10)])
    population = nd.Population(genes)
    np.testing.assert_allclose(population.predict(X), expected, rtol=1e-3, atol=1e-4)
    errors = nd.Supervised(X, y).evaluate(population)
    np.testing.assert_allclose(errors, ((expected - y) ** 2).mean(axis=(1, 2)), rtol=1e-3)


@pytest.mark.parametrize("output", OUTPUTS.names)
def test_outputs_are_accurate_over_a_wide_range(output):
    magnitudes = np.geomspace(1e-6, LARGEST.get(output, 1e30), 4000)
    X = np.concatenate([magnitudes, -magnitudes, np.linspace(-20, 20, 4001)], dtype=np.float32)
    genes = one_neuron("inner_product", output, 1)
    genes.linked[0, 1, 0] = genes.weight[0, 1, 0] = 1
    expected = oracle.predict(genes, 0, X[:, None])
    np.testing.assert_allclose(nd.Network(genes).predict(X[:, None]), expected, 1e-6, 5e-7)


def test_std_survives_a_large_common_offset(rng):
    X = (1000 + rng.normal(size=(64, 20))).astype(np.float32)
    genes = one_neuron("std", "identity", 20)
    genes.linked[0, 1] = genes.weight[0, 1] = 1
    np.testing.assert_allclose(nd.Network(genes).predict(X).ravel(), X.std(1, dtype=float), 1e-4)


def test_tables_of_many_blocks(rng):
    genes = random_genes(rng, 3, 30, 4, 2, density=0.1)
    X, y = rng.uniform(-1, 1, (9001, 30)), rng.normal(size=(9001, 2))
    expected = np.array([oracle.predict(genes, network, X) for network in range(3)])
    population = nd.Population(genes)
    np.testing.assert_allclose(population.predict(X), expected, atol=1e-4)
    errors = nd.Supervised(X, y).evaluate(population)
    np.testing.assert_allclose(errors, ((expected - y) ** 2).mean(axis=(1, 2)), rtol=1e-5)


def test_each_network_can_have_its_own_rows(rng):
    population = nd.Population(random_genes(rng, 6, 3, 4, 2))
    X = rng.normal(size=(6, 70, 3))
    expected = [network.predict(rows) for network, rows in zip(population, X, strict=True)]
    np.testing.assert_array_equal(population.predict(X), expected)


def test_working_memory_does_not_grow_with_population_times_rows(rng):
    problem = nd.Supervised(rng.normal(size=(50_000, 4)), rng.normal(size=50_000))
    population = nd.Population(random_genes(rng, 500, 4, 3, 1))
    problem.evaluate(population[0])
    tracemalloc.start()
    problem.evaluate(population)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000  # the predictions would take 100 MB


def test_the_floating_point_mode_is_restored(rng):
    nd.Population(random_genes(rng, 1, 2, 1, 1)).predict([[0, 0]])
    assert np.float32(1e-38) * np.float32(0.01) > 0


def test_a_network_describes_and_pickles_itself():
    genes = one_neuron("euclidean", "tanh", 2)
    genes.linked[:] = True
    network = pickle.loads(pickle.dumps(nd.Network(genes)))
    assert (network.n_hidden, network.n_links) == (0, 2)
    assert network.output_pairs == [("euclidean", "tanh")]
    assert network.predict([[0.6, 0.8]]) == pytest.approx(np.tanh(1))


def test_genes_that_would_crash_a_kernel_are_refused(rng):
    genes = random_genes(rng, 2, 3, 2, 1)
    with pytest.raises(ValueError, match=r"genes\.centre"):
        nd.Population(genes._replace(centre=genes.centre[:, :, 1:]))
    for number in (-1, len(OUTPUTS)):
        genes.output[1, 0] = number
        with pytest.raises(ValueError, match="no function"):
            nd.Population(genes).predict(np.zeros((1, 3)))


@given(st.integers(0, 2**32), st.integers(1, 200), st.integers(1, 20), st.integers(2, 14))
def test_a_layer_gives_what_its_neurons_give_alone(seed, n_rows, n_inputs, n_hidden):
    rng = np.random.default_rng(seed)
    layered = dense_layer(rng, n_inputs, n_hidden)
    X = rng.normal(size=(n_rows, n_inputs)).astype(np.float32)
    # A link of weight 0 to the neuron before changes no sum, but breaks up the layer.
    apart = layered.map(np.copy)
    chain = (0, np.arange(1, n_hidden), n_inputs + np.arange(n_hidden - 1))
    apart.linked[chain], apart.weight[chain] = True, 0
    predictions = nd.Network(layered).predict(X)
    # Not bit for bit: LLVM may fuse other multiplications with the additions.
    np.testing.assert_allclose(predictions, nd.Network(apart).predict(X), atol=3e-6)
    np.testing.assert_allclose(predictions, oracle.predict(layered, 0, X), atol=1e-5)


def test_a_network_s_error_does_not_depend_on_its_neighbours(rng):
    population = nd.Population(random_genes(rng, 70, 9, 4, 2))
    population.genes.weight[::3] *= 1e30
    problem = nd.Supervised(rng.normal(size=(1001, 9)), rng.normal(size=(1001, 2)))
    alone = [problem.evaluate(network)[0] for network in population]
    np.testing.assert_array_equal(problem.evaluate(population), alone)


def test_errors_up_to_a_limit_are_exact_and_the_others_stay_above_it(rng):
    population = nd.Population(random_genes(rng, 100, 3, 4, 1))
    problem = nd.Supervised(rng.normal(size=(5000, 3)), rng.normal(scale=0.1, size=5000))
    exact = problem.evaluate(population)
    limit = np.sort(exact)[40]
    quick = problem.evaluate(population, limit)
    np.testing.assert_array_equal(quick[exact <= limit], exact[exact <= limit])
    assert (quick[exact > limit] > limit).all()
    assert (quick < exact).sum() > 20
