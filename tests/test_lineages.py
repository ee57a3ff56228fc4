"""The default strategy: its vectors, its changes of structure, and whole runs."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import neurodiverse as nd
from benchmarks.search.control_tasks import TASKS
from neurodiverse.evolution.archives import NicheArchive
from neurodiverse.evolution.pool import Pool
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.evolution.state import Scored
from neurodiverse.evolution.structures import (
    IDENTITY,
    INNER_PRODUCT,
    SINE,
    TANH,
    Probes,
    dense_genes,
    without_neuron,
)
from neurodiverse.evolution.tuning import Layout
from neurodiverse.functions import ACTIVATIONS
from neurodiverse.network import live_links
from neurodiverse.network.genes import join_genes
from tests import oracle
from tests.networks import random_genes

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).normal(size=(128, 2)).astype(np.float32)
PRODUCT = X[:, 0] * X[:, 1]
SEEDS = st.integers(0, 2**32 - 1)


def dense(outputs, max_hidden=3):
    space = SearchSpace(2, 1, 0, max_hidden, Pool.full(), linear_outputs=True)
    pairs = np.array([(INNER_PRODUCT, output) for output in outputs], np.int32).reshape(-1, 2)
    return dense_genes(space, pairs), space


def squared_error(network, y=PRODUCT, X=X):
    return float(np.square(network.predict(X)[:, 0] - y, dtype=float).mean())


def random_units(rng, n_inputs):
    deviation = 10 ** rng.uniform(-3, 3, n_inputs)
    return np.array([deviation * rng.normal(size=n_inputs), deviation])


@pytest.mark.parametrize("activation", ACTIVATIONS.names)
@settings(max_examples=10)
@given(seed=SEEDS, n_inputs=st.sampled_from([2, 5]))
def test_decoding_undoes_encoding_in_any_units(activation, seed, n_inputs):
    rng = np.random.default_rng(seed)
    genes, units = random_genes(rng, 1, 5, 3, 2), random_units(rng, n_inputs)
    genes.activation[0, ::2] = ACTIVATIONS.number(activation)
    layout = Layout(genes, n_inputs)  # with two inputs, the other three are a memory
    decoded = layout.decode(layout.encode(units)[None], units)
    # Genes that nothing reads count too, since they would overflow if each round scaled them.
    for found, expected in zip(decoded, genes, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6 * (5 + np.abs(units[0]).sum()))


@given(SEEDS)
def test_a_vector_means_the_same_sums_in_any_units(seed):
    rng, layout = np.random.default_rng(seed), Layout(dense([TANH, SINE])[0], 2)
    standard, units = np.array([[0.0, 0], [1, 1]]), random_units(rng, 2)
    vector = rng.normal(scale=0.5, size=(1, len(layout.encode(units))))
    found = oracle.predict(layout.decode(vector, units), 0, units[0] + units[1] * X)
    expected = oracle.predict(layout.decode(vector, standard), 0, X)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_probes_find_a_planted_neuron_and_forecast_its_gain(unit, rng):
    (parent, space), y = dense([]), np.abs(X[:, 0]) - np.abs(X[:, 0]).mean()
    signals = unit * X

    def errors(genes):
        return np.square(nd.Population(genes).predict(signals)[..., 0] - y, dtype=float).mean(1)

    probes, error = Probes(parent, 300, signals, space, rng), errors(parent)[0]
    assert errors(probes.at(0)) == pytest.approx(error)
    child, gain = probes.best(error, errors(probes.at(1)), errors(probes.at(-1)))
    assert child.active.sum() == 1
    assert gain > 0.7 * error
    assert error - errors(child)[0] == pytest.approx(gain, rel=0.01)


@pytest.mark.parametrize("unread", [[], [0], [1]])
def test_a_duplicate_neuron_is_removed_and_its_twin_stands_in(unread, rng):
    genes, _ = dense([TANH, TANH, SINE])
    genes.weight[0, :3, :2] = [8, -8], [8, -8], [3, 2]
    genes.weight[0, 3, 2:] = 1, 1, 5
    genes.linked[0, 3, 2:][unread] = False
    before = oracle.predict(genes, 0, X)
    for _ in range(5):
        smaller = without_neuron(genes, X, rng)
        assert smaller.active[0].tolist() in ([True, False, True], [False, True, True])
        assert (oracle.predict(smaller, 0, X) - before).std() < 0.2


def test_a_probe_adds_the_same_to_a_network_that_lacks_links_of_no_weight():
    full, space = dense([TANH])
    full.weight[0, 0, :2] = 3, -3
    sparse = full.map(np.copy)
    sparse.linked[0, 3, 2], sparse.weight[0, 3, 2] = False, 7
    assert live_links(sparse).sum() == live_links(full).sum() - 1
    first, second = (
        nd.Population(Probes(genes, 20, X, space, np.random.default_rng(0)).at(1)).predict(X)
        for genes in (full, sparse)
    )
    np.testing.assert_allclose(first, second, atol=1e-6)


@pytest.mark.parametrize(("size", "kept"), [(2, [1, 3]), (3, [1, 3, 5]), (4, [1, 2, 3, 5])])
def test_niches_keep_the_best_of_each_structure_before_any_second(size, kept, rng):
    def scored(structures, errors):
        genes = join_genes([dense(outputs)[0] for outputs in structures], False)
        genes.bias[:, -1] = errors
        return Scored(nd.Population(genes), np.array(errors, float))

    members = scored([[TANH, SINE], [TANH]], [2, 3])
    children = scored([[IDENTITY], [SINE, TANH], [TANH]], [5, 1, 4])
    survivors = NicheArchive(size).add(members, children, rng)
    assert survivors.errors.tolist() == survivors.population.genes.bias[:, -1].tolist() == kept


@pytest.mark.parametrize("by_steps", [False, True])
def test_units_are_learned_from_the_loss_and_not_from_an_opponent(by_steps, rng):
    rows, opponent = X[:20] * [0.01, 5] + [0, 300], nd.Network(random_genes(rng, 1, 2, 1, 1))

    def play(network, inputs):
        return np.array([network.step(x) for x in inputs]) if by_steps else network.predict(inputs)

    def loss(network):
        play(opponent, 1e4 * X[:20])
        return float(np.square(play(network, rows)[:, 0] - X[:20, 0]).mean())

    result = nd.evolve(nd.Objective(loss, 2, 1), generations=1, population_size=20, random_state=0)
    expected = [0, rows[:, 1].mean()], [np.sqrt(np.mean(rows[:, 0] ** 2)), rows[:, 1].std()]
    np.testing.assert_allclose(result.input_units, expected, rtol=1e-3)


@pytest.mark.parametrize("y", [np.abs(X[:, 0]), PRODUCT], ids=["absolute", "product"])
def test_most_seeds_fit_a_simple_function(y):
    limits = {"target_error": 1e-3, "max_evaluations": 4000}
    errors = [nd.evolve(nd.Supervised(X, y), **limits, random_state=i).error for i in range(8)]
    assert np.sum(np.less_equal(errors, 1e-3)) >= 6


def test_most_seeds_balance_two_poles():
    task = TASKS["DoublePole"]
    runs = [nd.evolve(task.simulator, max_evaluations=3000, random_state=i) for i in range(6)]
    assert sum(-run.error >= task.goal for run in runs) >= 4


@pytest.mark.parametrize(
    "options",
    [
        {"min_hidden": 0, "max_hidden": 0},
        {"max_hidden": 1},
        {"max_hidden": 30},
        {"min_hidden": 4, "max_hidden": 4},
        {"functions": ["inner_product", "identity"]},
        {"functions": ["inner_product", "gaussian"]},
        {"condition": "RBFI"},
        {"population_size": 8},
        {"population_size": 9},
    ],
    ids=str,
)
def test_unusual_settings_give_valid_networks_with_true_errors(options):
    problem = nd.Supervised(X, PRODUCT)
    result = nd.evolve(problem, strategy="lineages", max_evaluations=900, random_state=0, **options)
    assert result.space.min_hidden <= result.best.genes.active.sum() <= result.space.max_hidden
    assert result.error == pytest.approx(squared_error(result.best), rel=1e-3, abs=1e-7)
    assert result.error < PRODUCT.var()


def test_no_network_has_fewer_neurons_than_asked():
    options = {"min_hidden": 4, "max_hidden": 4, "max_evaluations": 900, "random_state": 0}
    assert nd.evolve(nd.Supervised(X, PRODUCT), **options).population.genes.active.all()


@pytest.mark.parametrize(("factor", "offset"), [(1e30, 0), (1e-40, 0), (1, -1000)])
def test_the_size_of_a_loss_does_not_matter(factor, offset):
    problem = nd.Objective(lambda network: factor * squared_error(network) + offset, 2, 1)
    result = nd.evolve(problem, max_evaluations=1200, random_state=0)
    assert squared_error(result.best) < 0.3 * PRODUCT.var()


@pytest.mark.parametrize("recurrent", [False, True])
def test_a_run_is_never_worse_than_its_genetic_start(recurrent):
    problem = nd.Objective(lambda network: squared_error(network, PRODUCT[:20], X[:20]), 2, 1)
    options = {"population_size": 30, "recurrent": recurrent, "random_state": 0}
    start = nd.evolve(problem, strategy="genetic", generations=5, **options)
    assert nd.evolve(problem, start=start.best, generations=20, **options).error < start.error


def test_an_error_without_a_floor_cannot_overflow_the_genes():
    problem = nd.Objective(lambda network: -1e-20 * float(network.predict(X[:1])[0, 0]), 2, 1)
    result = nd.evolve(problem, min_hidden=0, max_hidden=0, max_evaluations=4000, random_state=0)
    assert 1e9 < result.best.predict(X[:1])[0, 0] < 1e20


def test_a_long_run_on_a_solved_problem_stays_finite():
    result = nd.evolve(nd.Supervised(X, X[:, 0]), max_evaluations=10_000, random_state=0)
    assert all(np.isfinite(array).all() for array in result.population.genes)
    assert squared_error(pickle.loads(pickle.dumps(result.best)), X[:, 0]) < 1e-8
