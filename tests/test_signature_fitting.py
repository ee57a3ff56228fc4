import numpy as np
import pytest

import neurodiverse as nd
from benchmarks.search.planted import is_named, plant


@pytest.mark.parametrize("seed", range(3))
def test_both_terms_of_a_planted_table_are_named(seed):
    X, y, true = plant(seed)
    signature = nd.fit_signature(nd.Supervised(X, y), n_repeats=3, random_state=seed)
    assert is_named(true, signature.pairs())
    assert signature.joint.sum() == pytest.approx(1)


def test_an_objective_s_pair_is_named_and_its_calls_are_counted(rng):
    X, calls = rng.normal(size=(100, 2)), []

    def loss(population):
        calls.append(len(population))
        return np.square(population.predict(X)[:, :, 0] - np.sin(3 * X[:, 1])).mean(axis=1)

    problem = nd.Objective(loss, 2, 1, vectorized=True)
    signature = nd.fit_signature(problem, n_repeats=2, random_state=0)
    assert signature.pairs()[0] == ("inner_product", "sine")
    assert signature.n_evaluations == sum(calls)


def test_it_is_sure_of_a_real_term_and_unsure_of_noise(rng):
    X = rng.normal(size=(300, 4))
    real, noise = (
        nd.fit_signature(nd.Supervised(X, y), max_hidden=1, random_state=0)
        for y in (np.abs(X).sum(axis=1), rng.normal(size=300))
    )
    assert real.support.max() == 1
    assert "identity(manhattan) 100%" in repr(real)
    assert noise.support.max() <= 0.2


def test_a_race_finds_the_function_that_a_noisy_loss_needs():
    def loss(population, seed):
        X = np.random.default_rng(seed).normal(size=(30, 2))
        return np.square(population.predict(X)[:, :, 0] - X[:, 0] * X[:, 1]).mean(axis=1)

    functions = ["inner_product", "soft_product", "identity", "tanh", "sigmoid"]
    problem = nd.Objective(loss, 2, 1, vectorized=True)
    signature = nd.fit_signature(problem, functions=functions, n_repeats=2, random_state=0)
    assert signature.pairs()[0] == ("soft_product", "identity")
    assert nd.evolve(problem, signature=signature, generations=0, random_state=0).error < 0.3


def test_a_search_starts_from_its_networks_if_they_fit(problem):
    signature = nd.fit_signature(problem, n_repeats=1, random_state=0)
    (error,) = problem.evaluate(signature.networks)
    settings = {"signature": signature, "generations": 0, "population_size": 8, "random_state": 0}
    result = nd.evolve(problem, **settings)
    assert result.error <= error < 0.01
    assert set(signature.pairs()[:3]) <= set(result.pool.pairs)
    assert nd.evolve(nd.Supervised([[0], [1]], [0, 1]), **settings).best.n_inputs == 1


def test_an_estimator_takes_the_condition_and_saves_its_signature(tmp_path, rng):
    X = rng.normal(size=(200, 3))
    model = nd.DiverseRegressor(condition="Adaptive", effort=0.1, n_members=2, formulas=False)
    model.set_params(random_state=0).fit(X, np.abs(X).sum(axis=1))
    assert model.signature_.activations()[0] == "manhattan"
    own = nd.Condition([("inner_product", "tanh")], order=[("maximum", "tanh")])
    nd.save(model.set_params(condition=own), tmp_path / "model.json")
    loaded = nd.load(tmp_path / "model.json")
    assert loaded.condition == own
    np.testing.assert_array_equal(loaded.signature_.joint, model.signature_.joint)
    with pytest.raises(ValueError, match="the condition holds a function"):
        nd.save(model.set_params(condition=nd.Condition(trigger=len)), tmp_path / "model.json")
