import copy
import pickle

import numpy as np
import pytest
from deap import tools
from hypothesis import assume, given
from hypothesis import strategies as st

import neurodiverse as nd
from neurodiverse.network import live_links
from tests import oracle
from tests.networks import random_genes


def random_network(rng, recurrent=True):
    genes = random_genes(rng, 1, 2 + 3 * recurrent, 3, 2)
    genes.output[:, :3] = rng.choice([1, 2, 3, 5], 3)  # bounded and smooth, so errors stay small
    return nd.Network(genes, recurrent)


@given(st.integers(0, 10_000))
def test_a_sequence_against_the_oracle(seed):
    rng = np.random.default_rng(seed)
    network, X = random_network(rng), rng.normal(size=(6, 2))
    assume("gaussian_ii" not in {output for _, output in network.output_pairs})
    memory, expected = np.zeros(3), []
    for x in X:
        hidden, outputs = oracle.run(network.genes, 0, [np.r_[x, memory]])
        memory = hidden[0]
        expected.append(outputs[0])
    np.testing.assert_allclose(network.predict(X), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("recurrent", [False, True])
def test_steps_equal_predict_until_reset(rng, recurrent):
    network, X = random_network(rng, recurrent), rng.normal(size=(9, 2))
    for form in (np.asarray, list, lambda x: tuple(x.astype(np.float32))):
        network.reset()
        np.testing.assert_array_equal([network.step(form(x)) for x in X], network.predict(X))
    for twin in (copy.deepcopy(network), pickle.loads(pickle.dumps(network))):
        np.testing.assert_array_equal(twin.step(X[0]), network.predict(X)[0])


@pytest.mark.parametrize("x", [1.0, [1.0], [1, 2, 3], [[1, 2]], [np.nan, 0], "ab", None, [None, 1]])
def test_a_bad_step_is_refused_and_not_remembered(rng, x):
    network = random_network(rng)
    network.step([1, 2])
    with pytest.raises(ValueError, match=r"finite numbers of shape \(2,\)"):
        network.step(x)
    np.testing.assert_array_equal(network.step([1, 2]), network.predict([[1, 2]] * 2)[1])


def test_each_sequence_starts_anew(rng):
    network, lengths = random_network(rng), rng.integers(1, 6, 150)
    X, y = rng.normal(size=(2, lengths.sum(), 2))
    apart = np.vstack([network.predict(part) for part in np.split(X, lengths.cumsum()[:-1])])
    np.testing.assert_array_equal(network.predict(X, lengths), apart)
    assert not np.array_equal(network.predict(X), apart)
    error = nd.Supervised(X, y, lengths).evaluate(network)
    assert error == pytest.approx(np.mean((apart - y) ** 2), rel=1e-5)


@pytest.mark.parametrize("lengths", [[2], [4, -1], [1.5, 1.5], [[3]], [], [0, 3]])
def test_bad_lengths(rng, lengths):
    with pytest.raises(ValueError, match="add up to the 3 rows"):
        random_network(rng).predict(np.zeros((3, 2)), lengths)


def test_only_memory_can_recall_the_last_input(rng, tmp_path):
    x = rng.normal(size=(201, 1))
    problem = nd.Supervised(x[1:], x[:-1])
    assert nd.evolve(problem, generations=30, random_state=0).error > 0.6
    settings = {"recurrent": True, "checkpoint": tmp_path / "run.json", "random_state": 0}
    nd.evolve(problem, generations=5, **settings)
    result = nd.evolve(problem, generations=150, n_jobs=2, **settings)
    assert result.error < 0.05
    assert result.best.n_inputs == 1
    genes = result.population.genes
    assert not live_links(genes)[:, :, 1:6].any(axis=1)[~genes.active].any()
    with pytest.raises(ValueError, match="recurrent"):
        nd.evolve(problem, **settings | {"recurrent": False})
    with pytest.raises(ValueError, match="gradients"):
        nd.evolve(problem, recurrent=True, refine=True)


def test_signatures_and_stock_operators(problem):
    toolbox = nd.default_toolbox()
    toolbox.register("mutate", nd.lift_mutation(tools.mutGaussian, mu=0, sigma=0.3, indpb=0.1))
    signature = nd.sample_signature(problem, n_networks=20, recurrent=True, random_state=0)
    settings = {"generations": 3, "population_size": 10, "condition": "JSI", "recurrent": True}
    result = nd.evolve(problem, toolbox=toolbox, signature=signature, **settings)
    np.testing.assert_array_equal(problem.evaluate(result.population), result.errors)
