import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurodiverse as nd
from neurodiverse.evolution.residuals import infer_residuals
from neurodiverse.evolution.structures import Probes, linear_genes
from neurodiverse.network.genes import join_genes

X = np.random.default_rng(0).uniform(-2, 2, (150, 4))
Y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 3]


def squared(population):
    return np.square(population.predict(X)[:, :, 0] - Y).mean(axis=1)


def objective(loss=squared, **settings):
    return nd.Objective(loss, 4, 1, vectorized=True, **settings)


def same_run(first, second):
    genes = zip(first.population.genes, second.population.genes, strict=True)
    return all(np.array_equal(*both) for both in genes) and first.pool == second.pool


@given(st.integers(0, 999), st.integers(1, 3), st.floats(0.01, 100), st.floats(-50, 50))
def test_probes_recover_the_targets_of_a_squared_error(seed, n_outputs, factor, offset):
    rng, space = np.random.default_rng(seed), nd.SearchSpace(3, n_outputs)
    rows, targets = rng.normal(size=(6, 3)).astype(np.float32), rng.normal(size=(6, n_outputs))
    targets -= targets.mean(axis=0)  # as these probes are
    network, equations = linear_genes(space), {}
    for _ in range(2):
        probes = Probes(network, 30, rows, space, rng, size=0.5)
        middle = probes.at(0).map(lambda array: array[:1])
        asked = nd.Population(join_genes([probes.at(1), probes.at(-1), middle], False))
        errors = offset + factor * np.square(asked.predict(rows) - targets).mean(axis=(1, 2))
        inferred = infer_residuals(network, asked, errors, rows, equations)
    np.testing.assert_allclose(inferred.table().targets, targets, atol=0.1)


@pytest.mark.parametrize("make", [objective, lambda: nd.Supervised(X, Y)])
def test_the_default_needs_a_fraction_of_the_evaluations_of_all(make):
    def cost(**settings):
        limits = {"target_error": 0.01 * Y.var(), "max_evaluations": 3000}
        runs = [nd.evolve(make(), random_state=s, **limits, **settings) for s in range(3)]
        return np.median([run.n_evaluations for run in runs])

    assert cost() < cost(condition="All") / 4


@pytest.mark.parametrize(("scale", "offset"), [(1, 30), (100, 0), (0.01, 0)])
def test_targets_may_be_far_from_order_one(scale, offset):
    def loss(population):
        return np.square(population.predict(X)[:, :, 0] - scale * Y - offset).mean(axis=1)

    result = nd.evolve(objective(loss), max_evaluations=600, random_state=0)
    assert result.error < 0.01 * np.var(scale * Y)


def test_every_call_of_the_loss_is_counted():
    calls = []
    problem = objective(lambda population: calls.append(len(population)) or squared(population))
    assert nd.evolve(problem, generations=5, random_state=0).n_evaluations == sum(calls)


def test_winners_join_the_pool_and_get_the_best_odds():
    result = nd.evolve(nd.Supervised(X, np.abs(X[:, :3]).sum(1)), generations=3, random_state=0)
    pools = [set(pool.pairs) for pool in result.logbook.select("pool")]
    assert pools[0] <= pools[-1]
    assert not result.pool.is_full
    assert set(result.best.hidden_pairs) <= pools[-1]
    assert result.signature.pairs()[0] == ("manhattan", "identity")
    assert result.pool.pairs[np.argmax(result.space.odds)] == ("manhattan", "identity")


@pytest.mark.parametrize("strategy", ["lineages", "genetic"])
def test_trials_wait_for_a_trigger_of_one_s_own(strategy):
    late = nd.Condition([("inner_product", "tanh")], 1, "evidence", lambda log: len(log) == 5)
    settings = {"condition": late, "strategy": strategy, "generations": 9, "random_state": 0}
    log = nd.evolve(nd.Supervised(X, Y), **settings).logbook
    assert [len(pool) > 1 for pool in log.select("pool")] == [False] * 5 + [True] * 5
    assert log[-1]["error"] < log[4]["error"] / 20


@pytest.mark.parametrize(("least", "most"), [(0, 0), (0, 1), (1, 1), (3, 3), (7, 9)])
@pytest.mark.parametrize("is_table", [False, True])
def test_no_scored_network_leaves_the_limits_on_neurons(least, most, is_table):
    sizes = set()

    def spy(population):
        sizes.update(population.n_hidden.tolist())
        return squared(population)

    problem = nd.Supervised(X, Y) if is_table else objective(spy)
    result = nd.evolve(problem, min_hidden=least, max_hidden=most, generations=2, random_state=0)
    assert sizes | set(result.population.n_hidden) <= set(range(least, most + 1))


@pytest.mark.parametrize("make", [objective, lambda: nd.Supervised(X, Y)])
@pytest.mark.parametrize("stop", [0, 2, 3])
def test_a_run_resumes_in_the_middle_of_its_trials(tmp_path, make, stop):
    settings = {"population_size": 40, "random_state": 0}
    nd.evolve(make(), generations=stop, checkpoint=tmp_path / "run.json", **settings)
    resumed = nd.evolve(make(), generations=9, checkpoint=tmp_path / "run.json", **settings)
    whole = nd.evolve(make(), generations=9, **settings)
    assert same_run(resumed, whole)
    np.testing.assert_array_equal(resumed.signature.joint, whole.signature.joint)


def test_the_default_continues_a_checkpoint_of_all(tmp_path):
    problem, path = nd.Supervised(X, Y), tmp_path / "run.json"
    nd.evolve(problem, condition="All", generations=2, checkpoint=path, random_state=0)
    resumed = nd.evolve(problem, generations=4, checkpoint=path, random_state=0)
    assert same_run(resumed, nd.evolve(problem, condition="All", generations=4, random_state=0))


def test_recurrence_leaves_no_residuals_and_so_gets_all():
    problem, settings = nd.Supervised(X, Y), {"recurrent": True, "generations": 2}
    runs = [nd.evolve(problem, condition=c, random_state=0, **settings) for c in (None, "All")]
    assert same_run(*runs)


@pytest.mark.parametrize(
    "loss",
    [
        lambda population, seed: squared(population) + seed % 7,
        lambda population: (squared(population), population.n_hidden),
        lambda population: {"error": squared(population), "descriptors": population.n_hidden},
        lambda population: np.square(population.genes.bias - 1).sum(axis=1),
    ],
)
def test_errors_without_residuals_get_the_whole_pool(loss):
    result = nd.evolve(objective(loss), generations=2, random_state=0)
    assert result.pool.is_full
    assert result.signature is None


@pytest.mark.parametrize(
    "loss",
    [
        lambda population: 0 * squared(population),
        lambda population: -squared(population).clip(max=1e30),
        lambda population: np.where(squared(population) < 4, squared(population), np.nan),
        lambda population: 1e30 * squared(population).astype(float),
    ],
)
def test_losses_that_are_nothing_like_a_parabola_do_no_harm(loss):
    with np.errstate(over="ignore", invalid="ignore"):
        result = nd.evolve(objective(loss), generations=6, random_state=0)
        np.testing.assert_allclose(loss(result.population[:1]), result.error)


def test_rows_of_weight_zero_and_masked_targets_change_nothing():
    weights = np.r_[np.ones(100), np.zeros(50)]
    mask = np.arange(150) < 10

    def run(junk):
        y = np.ma.array(np.where(mask | (weights == 0), junk, Y), mask=mask)
        rows = np.where(weights[:, None] == 0, junk, X)
        problem = nd.Supervised(rows, y, sample_weight=weights)
        return nd.evolve(problem, generations=3, random_state=0)

    assert same_run(run(0.0), run(1e3))


def test_a_function_without_a_derivative_gets_its_trial(registries):
    def step(a, shape):
        return np.where(a > 0, 1.0, 0.0)

    nd.register_output(step)
    problem, functions = nd.Supervised(X[:, :1], X[:, 0] > 0), ["inner_product", "identity", "step"]
    result = nd.evolve(problem, functions=functions, generations=2, random_state=0)
    assert result.signature.pairs()[0] == ("inner_product", "step")
    assert result.error < 0.01


def test_trials_do_not_fit_a_table_s_noise(rng):
    rows = rng.normal(size=(1100, 3))
    y = np.sin(rows[:, 0]) + rows[:, 1] / 2 + 0.5 * rng.normal(size=1100)
    training, test = nd.Supervised(rows[:100], y[:100]), nd.Supervised(rows[100:], y[100:])
    runs = [nd.evolve(training, generations=10, random_state=seed) for seed in range(3)]
    assert np.median([test.evaluate(run.best) for run in runs]) < 0.4  # the noise is 0.25


def test_the_pool_grows_even_if_probes_show_nothing():
    flat = objective(lambda population: 0 * squared(population))
    with np.errstate(invalid="ignore"):
        assert nd.evolve(flat, generations=50, population_size=60, random_state=0).pool.is_full


def test_lineages_go_first_if_the_inputs_depend_on_the_network():
    def loss(network):
        first = np.nan_to_num(network.predict(X[:20])).clip(-2, 2)
        return np.square(network.predict(X[:20] + first)[:, 0] - Y[:20]).mean()

    result = nd.evolve(nd.Objective(loss, 4, 1), generations=0, random_state=0)
    assert result.pool.is_full
    assert result.signature is None
