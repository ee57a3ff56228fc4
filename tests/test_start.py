"""Continuing from networks that exist."""

import gymnasium
import numpy as np
import pytest

import neurodiverse as nd
from neurodiverse.problems.agents import Observations, Range

SMALL = {"population_size": 20, "random_state": 0}
X = np.random.default_rng(0).normal(size=(60, 3))


@pytest.fixture(scope="module")
def earlier(problem):
    return nd.evolve(problem, condition="All", generations=30, max_hidden=3, random_state=1)


def reloaded(model, folder):
    nd.save(model, folder / "model.json")
    return nd.load(folder / "model.json")


@pytest.mark.parametrize("kind", ["result", "population", "network", "file"])
@pytest.mark.parametrize(
    "settings",
    [{}, {"max_hidden": 9, "min_hidden": 7}, {"condition": "RBFI"}, {"recurrent": True}],
    ids=str,
)
def test_a_run_continues_where_another_ended(problem, earlier, kind, settings, tmp_path):
    starts = {"result": earlier, "population": earlier.population, "network": earlier.best}
    start = starts[kind] if kind in starts else reloaded(earlier.best, tmp_path)
    before = earlier.population.predict(X)
    first = nd.Search(3, 1, start=start, **SMALL | settings).ask()
    np.testing.assert_allclose(first[0].predict(X), before[0], atol=1e-6)

    result = nd.evolve(problem, start=start, generations=60, **SMALL | settings)
    assert result.logbook[0]["error"] <= earlier.error * (1 + 1e-6)
    assert result.error < earlier.error
    assert len(result.population) == 20
    np.testing.assert_array_equal(earlier.population.predict(X), before)


def test_the_best_of_a_large_start_is_found_wherever_it_is(problem, earlier):
    crowd = nd.random_population(50, earlier.space, np.random.default_rng(0))
    start = nd.Population([crowd, earlier.best])
    assert nd.evolve(problem, start=start, generations=0, **SMALL).error == earlier.error


def test_the_start_brings_its_room_recurrence_and_scaling():
    wide = nd.Supervised(1000 * X, 50 * X[:, 0] + 400)
    start = nd.evolve(wide, min_hidden=7, max_hidden=7, recurrent=True, generations=3, **SMALL)
    other = nd.Supervised(1e5 * X, X[:, 0])
    result = nd.evolve(other, start=start.best, generations=0, **SMALL)
    assert (result.space.max_hidden, result.best.recurrent) == (7, True)
    assert result.best.scaling == wide.scaling != other.scaling
    assert result.error <= other.evaluate(start.best)[0]


@pytest.mark.parametrize("source", ["the same", "another"])
def test_a_policy_acts_as_it_did(source, tmp_path):
    problem = nd.Control("Pendulum-v1", max_steps=20)
    policy = problem.policy(nd.evolve(problem, generations=0, **SMALL).best)
    if source == "another":
        seen, bounds = Observations(np.full(3, 0.3), np.r_[1, 2, 5.0]), policy.actions
        actions = Range(bounds.low, bounds.high, np.array([0.5]), np.array([0.1]))
        policy = nd.Policy(policy.network, seen, actions)
    expected = np.array([policy(row) for row in X])

    asked, toolbox = [], nd.default_toolbox()
    toolbox.register("evaluate", lambda p: asked.append(p[0]) or np.zeros(len(p)))
    nd.evolve(problem, start=reloaded(policy, tmp_path), toolbox=toolbox, generations=0, **SMALL)
    np.testing.assert_allclose([problem.policy(asked[0])(row) for row in X], expected, atol=1e-4)
    plain = nd.Search(3, 1, start=policy).ask()[0]
    np.testing.assert_allclose(plain.predict(X).clip(-2, 2), expected, atol=1e-4)


def test_a_policy_with_other_actions_is_refused():
    def with_two_pushes():
        env = gymnasium.make("Pendulum-v1")
        space = gymnasium.spaces.Discrete(2)
        return gymnasium.wrappers.TransformAction(env, lambda a: np.array([a - 0.5]), space)

    source = nd.Control("Pendulum-v1", max_steps=5)
    policy = source.policy(nd.evolve(source, generations=0, **SMALL).best)
    with pytest.raises(ValueError, match="other kinds of observations or actions"):
        nd.evolve(nd.Control(with_two_pushes), start=policy)


def test_a_start_that_cannot_be_kept_is_refused(problem):
    start = nd.evolve(problem, min_hidden=3, generations=0, functions=["std", "sine"], **SMALL)
    scaled = nd.evolve(nd.Supervised(1000 * X, X[:, 0]), generations=0, **SMALL).best
    for settings, message in [
        ({"n_inputs": 2}, "start has 3 inputs and 1 outputs, but the search needs 2 and 1"),
        ({"max_hidden": 2}, "hidden neurons, but max_hidden=2"),
        ({"functions": ["std", "tanh"]}, "start uses sine"),
        ({"start": "best.json"}, r"nd\.load"),
        ({"start": start.population[:0]}, "no network"),
        ({"start": nd.Population([start.best, scaled])}, "one scaling"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            nd.Search(**{"n_inputs": 3, "n_outputs": 1, "start": start} | settings)


def test_a_checkpoint_knows_its_start(problem, earlier, tmp_path):
    settings = SMALL | {"checkpoint": tmp_path / "run.json"}
    nd.evolve(problem, start=earlier, generations=2, **settings)
    resumed = nd.evolve(problem, start=earlier, generations=5, **settings)
    assert resumed.logbook == nd.evolve(problem, start=earlier, generations=5, **SMALL).logbook
    with pytest.raises(ValueError, match="start differs"):
        nd.evolve(problem, start=earlier.best, **settings)
