"""Tables in any units: they are learned, and all that the user sees stays in those units."""

import copy
import pickle
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from deap import tools

import neurodiverse as nd
from neurodiverse.network import Scaling
from neurodiverse.problems.agents import Observations, Range
from neurodiverse.study.datasets import BUILT_IN
from tests import exported, oracle
from tests.networks import one_neuron, same_genes
from tests.policies import random_network

DATA = Path(__file__).parent / "data"
SMALL = {"generations": 5, "population_size": 12, "max_hidden": 2, "random_state": 0}
Z = np.column_stack([np.arange(80) % 17 / 4 - 2, np.arange(80) % 7 / 2 - 1.5])
X = Z * [8, 1e-4] + [1.7e9, 0]
Y = np.column_stack([5e4 + 1e3 * Z[:, 0] * Z[:, 1], -300 * Z[:, 0]])
HALVES = Z[:, 0] < 0, Z[:, 0] >= 0
SCALING = Scaling((1.7e9, 0.0), (8.0, 1e-4), (1000.0, 0.0), (1e-3, 4096.0))


def scaled_network(recurrent=False):
    return nd.Network(random_network(3, density=0.8, recurrent=recurrent).genes, recurrent, SCALING)


def mse(networks, X=X, y=Y):
    return ((networks.predict(X) - y) ** 2).mean(axis=(-2, -1))


def count_fits(X, y, n_seeds):
    problem, goal = nd.Supervised(X, y), 0.1 * y.var()
    runs = (nd.evolve(problem, target_error=goal, random_state=seed) for seed in range(n_seeds))
    return sum(mse(run.best, X, y[:, None]) <= goal for run in runs)


def evolve_from(population, problem, **settings):
    toolbox = nd.default_toolbox()
    toolbox.register("population", lambda n, space, rng: population[:])
    return nd.evolve(problem, toolbox=toolbox, **SMALL | settings)


def unscaled(outputs):
    return (outputs - [1000, 0]) / [1e-3, 4096]


@pytest.mark.parametrize(
    ("x_unit", "x_origin", "y_unit", "y_origin"),
    [
        (10, 1.7e9, 1, 0),
        ([5000, 1e-6], 0, 1, 0),
        (1, 0, 1e6, 0),
        (1, 0, 1e-9, 0),
        (0.01, -3, 1, 1.7e9),
    ],
)
def test_any_units_are_learned(x_unit, x_origin, y_unit, y_origin):
    X, y = Z * x_unit + x_origin, (Z[:, :1] * Z[:, 1:] + Z[:, :1]) * y_unit + y_origin
    goal = 0.01 * y.var()
    result = nd.evolve(nd.Supervised(X, y), generations=500, target_error=goal, random_state=0)
    *earlier, last = result.logbook.select("error")
    assert min(earlier, default=np.inf) > goal >= last
    assert result.error == pytest.approx(mse(result.best, X, y), rel=1e-3, abs=1e-8 * goal)


def test_a_wild_value_does_not_flatten_its_column():
    X = 1000 * Z
    X[0, 0] = 1e12
    assert nd.Supervised(X, Z).scaling.input_scale == (1024, 1024)


@pytest.mark.parametrize(
    ("unit", "origin", "n_coded"), [(1e3, 1.7e9, 8), (1, 5e3, 50), (1e-4, 1, 1)]
)
def test_a_code_for_missing_values_does_not_flatten_its_column(unit, origin, n_coded):
    X, y = Z * unit + origin, Z[:, 0] + Z[:, 1]
    X[:n_coded] = y[:n_coded] = 0
    assert count_fits(X, y, n_seeds=5) >= 3


def test_outliers_do_not_decide_whether_a_column_is_of_order_one():
    assert (
        nd.Supervised(np.r_[Z / 8192, [[1, 1]]], np.zeros(81)).scaling.input_scale == (2**-13,) * 2
    )
    rare, rounded = np.arange(80) == 3, np.cos(np.arange(80) * np.pi / 2) ** 2
    assert nd.Supervised(np.c_[rare, rounded, np.exp(-8 * Z**2)], Z).scaling is None


@pytest.mark.parametrize(
    ("start", "stop", "period"), [(0, 50, 6.3), (0, 119, 12), (1.7e9, 1.7e9 + 6e5, 86400)]
)
def test_short_periods_are_learned(start, stop, period):
    x = np.linspace(start, stop, 120)
    assert count_fits(x[:, None], np.sin(2 * np.pi * x / period), n_seeds=10) >= 5


def test_sines_are_favoured_only_within_the_pool_and_never_in_a_signature():
    problem = nd.Supervised(X, np.zeros(80))
    result = nd.evolve(problem, functions=["euclidean", "sine", "tanh"], **SMALL)
    assert {pair[0] for network in result.population for pair in network.hidden_pairs} == {
        "euclidean"
    }
    signature = nd.sample_signature(problem, n_networks=1, n_trials=200, random_state=0)
    assert signature.joint.max() < 0.1


def test_constant_and_sparse_columns_are_brought_to_order_one():
    X = np.column_stack([np.full(80, 1.7e9), 4096 * (np.arange(80) == 3), Z[:, 0]])
    assert nd.Supervised(X, Z).scaling == Scaling((1.7e9, 0, 0), (1, 4096, 1), (0, 0), (1, 1))


@pytest.mark.parametrize("name", BUILT_IN)
def test_data_of_order_one_is_left_alone(name):
    assert nd.Supervised(*BUILT_IN[name]().split(0, 0)[:2]).scaling is None


@pytest.mark.parametrize(
    "settings", [{"n_jobs": 2}, {"refine": True}, {"recurrent": True}, {"condition": "JSI"}]
)
def test_units_change_the_errors_and_nothing_else(settings):
    plain = nd.evolve(nd.Supervised(Z / 1024, Z[:, 0] * Z[:, 1]), **SMALL, **settings)
    problem = nd.Supervised(8 * Z + 2**31, 1024 * Z[:, 0] * Z[:, 1])
    scaled = nd.evolve(problem, **SMALL, **settings)
    assert same_genes(scaled.population, plain.population)
    np.testing.assert_array_equal(scaled.errors, 1024**2 * plain.errors)


@pytest.mark.parametrize("recurrent", [False, True])
def test_every_network_of_a_run_takes_the_user_s_units(recurrent):
    def check(state):
        np.testing.assert_allclose(mse(state.population), state.errors, rtol=1e-4)

    problem, toolbox = nd.Supervised(X, Y), nd.default_toolbox()
    toolbox.register("mate", nd.lift_crossover(tools.cxTwoPoint))
    result = nd.evolve(problem, recurrent=recurrent, toolbox=toolbox, callbacks=[check], **SMALL)
    for networks in (
        result.front,
        nd.Population([result.best]),
        pickle.loads(pickle.dumps(result)).best,
        nd.decode(nd.encode(result.front), result.space),
    ):
        assert mse(networks) == pytest.approx(result.error, rel=1e-4)
    assert mse(nd.prune(result.best, problem)) <= 1.021 * result.error


def test_refinement_reaches_the_least_squares_of_targets_in_different_units():
    problem = nd.Supervised(X, Y)
    space = nd.SearchSpace(
        2, 2, pool=nd.Pool.full(["inner_product", "identity"]), scaling=problem.scaling
    )
    population = nd.random_population(3, space, np.random.default_rng(0), density=1)
    problem.refine(population, steps=200)
    residuals = np.linalg.lstsq(np.c_[Z, np.ones(80)], Y)[1]
    np.testing.assert_allclose(mse(population), residuals.mean() / 80, rtol=1e-3)


@pytest.mark.parametrize("recurrent", [False, True])
def test_any_problem_scores_any_network_as_it_predicts(recurrent):
    scaled, plain = scaled_network(recurrent), random_network(3, recurrent=recurrent)
    for inputs, targets, networks in [
        (X, Y, [scaled]),
        (X[:1], Z[:1], [scaled]),
        (30 * Z, Y, [plain, nd.evolve(nd.Supervised(50 * Z, Z), **SMALL).best, plain]),
    ]:
        problem = nd.Supervised(inputs, targets)
        for network in networks:
            assert problem.evaluate(network) == pytest.approx(mse(network, inputs, targets), 1e-4)
    assert nd.Objective(mse, 2, 2).evaluate(scaled) == mse(scaled)


def test_a_first_generation_of_the_user_s_keeps_its_scaling():
    start = nd.evolve(nd.Supervised(X[:5], Y[:5]), **SMALL).population
    result = evolve_from(start, nd.Supervised(X, Y))
    assert result.logbook[0]["error"] == pytest.approx(mse(start).min(), rel=1e-4)
    assert result.error == pytest.approx(mse(result.best), rel=1e-4)


def test_a_first_generation_of_bare_genes_gets_the_problem_s_scaling():
    problem, space = nd.Supervised(X, Y), nd.SearchSpace(2, 2, max_hidden=2)
    genes = nd.random_population(12, space, np.random.default_rng(0)).genes
    assert evolve_from(nd.Population(genes), problem).best.scaling == problem.scaling


@pytest.mark.parametrize("scaling", [None, Scaling((0, 0), (2, 2), (0,), (2,))])
def test_the_best_of_a_mixed_first_generation_keeps_its_meaning(scaling):
    problem, genes = (
        nd.Supervised(1000 * Z, 1000 * Z[:, 0]),
        one_neuron("inner_product", "identity", 2),
    )
    genes.linked[0, 1, 0] = genes.weight[0, 1, 0] = 1
    space = nd.SearchSpace(2, 1, max_hidden=2, scaling=problem.scaling)
    others = nd.random_population(11, space, np.random.default_rng(0))
    result = evolve_from(nd.Population([others, nd.Network(genes, scaling=scaling)]), problem)
    assert result.logbook[0]["error"] == mse(result.best, 1000 * Z, 1000 * Z[:, :1]) == 0


@pytest.mark.parametrize(("offered", "taken"), [(SCALING, SCALING), ("standard", None)])
def test_any_problem_may_offer_a_scaling(offered, taken):
    class Wrapper:
        n_inputs, n_outputs, scaling = 2, 2, offered
        evaluate = nd.Supervised(X, Y).evaluate

    assert nd.evolve(Wrapper(), **SMALL).best.scaling == taken


def test_individuals_and_their_clones_carry_their_scaling():
    both = nd.Population(
        [nd.evolve(nd.Supervised(X[rows], Y[rows]), **SMALL).best for rows in HALVES]
    )
    decoded = nd.decode(copy.deepcopy(nd.encode(both)), nd.SearchSpace(2, 2, max_hidden=2))
    np.testing.assert_array_equal(decoded.predict(X), both.predict(X))


def test_predictions_agree_with_the_oracle():
    network = scaled_network()
    expected = oracle.predict(network.genes, 0, Z)
    np.testing.assert_allclose(unscaled(network.predict(X)), expected, atol=1e-5)
    np.testing.assert_array_equal(nd.Population([network]).predict(X[None])[0], network.predict(X))
    for call in (lambda x: network.predict([x]), network.step):
        with pytest.raises(ValueError, match="finite"):
            call([0, 1e36])


@pytest.mark.parametrize("recurrent", [False, True])
def test_steps_and_policies_agree_with_predict(recurrent):
    network, unbounded = scaled_network(recurrent), np.full(2, np.inf)
    policy = nd.Policy(network, Observations(np.zeros(2), np.ones(2)), Range(-unbounded, unbounded))
    for call in (network.step, policy):
        found = np.array([call(x) for x in X])
        np.testing.assert_allclose(unscaled(found), unscaled(network.predict(X)), atol=1e-5)


@pytest.mark.parametrize(
    ("form", "recurrent"),
    [*product(["c", "onnx", "text", "latex"], [False, True]), ("sympy", False)],
)
def test_exports_take_the_user_s_units(form, recurrent):
    network = scaled_network(recurrent)
    found = getattr(exported, f"run_{form}")(network, X[:12], ["x0", "x1"], 2)
    np.testing.assert_allclose(unscaled(found), unscaled(network.predict(X[:12])), atol=1e-4)


def test_control_applies_a_network_s_scaling():
    pytest.importorskip("gymnasium")
    problem, genes = (
        nd.Control("Pendulum-v1", max_steps=20),
        one_neuron("inner_product", "identity", 3),
    )
    genes.linked[0, 1, 2] = genes.weight[0, 1, 2] = 1
    scaled = problem.evaluate(nd.Network(genes, scaling=Scaling((0,) * 3, (1, 1, 4), (0.5,), (2,))))
    genes.weight[0, 1, 2] = genes.bias[0, 1] = 0.5
    assert scaled == pytest.approx(problem.evaluate(nd.Network(genes)), rel=1e-5)


def test_four_digits_suffice_for_a_formula_far_from_zero():
    network = scaled_network()
    found = exported.run_text(network, X, ["x0", "x1"], 2, digits=4)
    np.testing.assert_allclose(unscaled(found), unscaled(network.predict(X)), atol=0.01)


@pytest.mark.parametrize("recurrent", [False, True])
def test_joined_networks_keep_their_own_scalings(recurrent):
    problems = [*(nd.Supervised(X[rows], Y[rows]) for rows in HALVES), nd.Supervised(Z, Z)]
    networks = [nd.evolve(problem, recurrent=recurrent, **SMALL).best for problem in problems] * 2
    joined, expected = nd.Population(networks), np.array([one.predict(X) for one in networks])
    assert len(set(joined.scalings)) == 3
    for found in (
        joined.predict(X),
        joined.predict([X] * 6),
        joined[::-1].predict(X)[::-1],
        [one.predict(X) for one in pickle.loads(pickle.dumps(joined))],
    ):
        np.testing.assert_array_equal(found, expected)
    for problem in (nd.Supervised(X, Y), nd.Objective(mse, 2, 2)):
        errors = [problem.evaluate(one)[0] for one in networks]
        np.testing.assert_array_equal(problem.evaluate(joined), errors)
    with pytest.raises(ValueError, match="one scaling"):
        joined.like(joined.genes)


def test_joined_networks_are_refined_as_each_is_alone():
    networks = [nd.evolve(nd.Supervised(X[rows], Y[rows]), **SMALL).best for rows in HALVES]
    joined = nd.Population(networks)
    for subject in (joined, *networks):
        nd.Supervised(X, Y).refine(subject)
    assert same_genes(joined, nd.Population(networks))


def test_a_scaling_must_fit_its_networks():
    with pytest.raises(ValueError, match="2 scalings for 1 networks"):
        nd.Population(scaled_network().genes, scaling=[SCALING, None])
    with pytest.raises(ValueError, match="does not fit 3 inputs"):
        nd.Network(random_network(0, n_inputs=3).genes, True, SCALING)


def test_a_scaled_network_is_saved_and_a_file_of_format_2_always_opens(tmp_path):
    network = scaled_network()
    nd.save(network, tmp_path / "network.json")
    np.testing.assert_array_equal(nd.load(tmp_path / "network.json").predict(X), network.predict(X))
    stored = nd.load(DATA / "models-format-2" / "network.json")
    assert stored.scaling == SCALING
    np.testing.assert_allclose(
        unscaled(stored.predict(X)), oracle.predict(stored.genes, 0, Z), atol=1e-5
    )


def test_a_scaled_run_resumes_on_its_own_data_only(tmp_path):
    path, longer = tmp_path / "run.json", SMALL | {"generations": 9}
    nd.evolve(nd.Supervised(X, Y), checkpoint=path, **SMALL)
    later = X + np.array([10, 0])
    assert (np.float32(later) == np.float32(X)).all()
    with pytest.raises(ValueError, match="another run"):
        nd.evolve(nd.Supervised(later, Y), checkpoint=path, **longer)
    resumed, unbroken = (
        nd.evolve(nd.Supervised(X, Y), checkpoint=p, **longer) for p in (path, None)
    )
    assert resumed.logbook == unbroken.logbook
    np.testing.assert_array_equal(resumed.best.predict(X), unbroken.best.predict(X))


@pytest.mark.parametrize(("name", "is_scaled"), [("large-format-1", False), ("format-2", True)])
def test_stored_runs_on_large_numbers_always_resume(name, is_scaled, tmp_path):
    path = shutil.copy(DATA / f"checkpoint-{name}.json", tmp_path)
    settings = SMALL | {"functions": ["inner_product", "product", "identity", "tanh"]}
    for generations in (5, 10, 15):
        problem = nd.Supervised(1000 * Z, Y)
        result = nd.evolve(problem, checkpoint=path, **settings | {"generations": generations})
        assert (result.generation, bool(result.best.scaling)) == (generations, is_scaled)
        np.testing.assert_allclose(mse(result.population, 1000 * Z), result.errors, rtol=1e-3)


def test_a_pickled_problem_of_format_1_scores_as_it_did():
    stored = (DATA / "supervised-format-1.pickle").read_bytes()
    problem, population, errors = pickle.loads(stored)
    np.testing.assert_allclose(problem.evaluate(population), errors, rtol=1e-5)
    assert problem.identity() == nd.Supervised(1000 * Z, Z[:, 0] * Z[:, 1], [30, 50]).identity()


@pytest.mark.parametrize(
    "times",
    [
        np.array(["2024-01-01", "NaT"], "datetime64[s]"),
        np.array([1, 2], "timedelta64[ns]"),
        pd.Series(pd.to_datetime(["2024-01-01", None], utc=True)),
        pd.Series(pd.to_datetime([None, None], utc=True)),
        [np.datetime64("NaT", "ns"), 1.0],
    ],
)
def test_times_are_refused_since_their_unit_would_be_lost(times):
    table, network = pd.DataFrame({"time": times}), random_network(0, n_inputs=1)
    for call in (
        lambda: nd.Supervised(table, [1, 2]),
        lambda: nd.Supervised(Z[:2], times),
        lambda: network.predict(table),
        lambda: scaled_network().step(times),
    ):
        with pytest.raises(ValueError, match=r"(real|finite) numbers"):
            call()
