"""Tables in any units: they are learned, and all that the user sees stays in those units."""

import pickle
import shutil
from itertools import product
from pathlib import Path

import numpy as np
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
SCALING = Scaling((1.7e9, 0.0), (8.0, 1e-4), (1000.0, 0.0), (1e-3, 4096.0))


def scaled_network(recurrent=False):
    return nd.Network(random_network(3, density=0.8, recurrent=recurrent).genes, recurrent, SCALING)


def mse(networks, X=X, y=Y):
    return ((networks.predict(X) - y) ** 2).mean(axis=(-2, -1))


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
    assert result.logbook[-2]["error"] > goal >= result.error
    assert result.error == pytest.approx(mse(result.best, X, y), rel=1e-3, abs=0)


def test_a_wild_value_does_not_flatten_its_column():
    X = 1000 * Z
    X[0, 0] = 1e12
    assert nd.Supervised(X, Z).scaling.input_scale == (1024, 1024)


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
    plain = nd.evolve(nd.Supervised(Z, Z[:, 0] * Z[:, 1]), **SMALL, **settings)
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
    start, toolbox = (
        nd.evolve(nd.Supervised(X[:5], Y[:5]), **SMALL).population,
        nd.default_toolbox(),
    )
    toolbox.register("population", lambda n, space, rng: start[:])
    result = nd.evolve(nd.Supervised(X, Y), toolbox=toolbox, **SMALL)
    assert result.logbook[0]["error"] == pytest.approx(mse(start).min(), rel=1e-4)
    assert result.error == pytest.approx(mse(result.best), rel=1e-4)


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


def test_networks_of_different_scalings_are_not_joined():
    with pytest.raises(ValueError, match="items 0 and 1 scale"):
        nd.Population([scaled_network(), random_network(0, recurrent=False)])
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


def test_times_are_refused_since_their_unit_would_be_lost():
    with pytest.raises(ValueError, match="real numbers: it is datetime64"):
        nd.Supervised(np.array([["2024-01-01"], ["NaT"]], "datetime64[s]"), [1, 2])
