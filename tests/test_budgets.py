"""The limits of a run: they end it on time, count all its costs, and never change its course."""

import math
import threading

import numpy as np
import pytest

import neurodiverse as nd
from neurodiverse.jit import CLOCK
from tests.networks import same_run

X = np.linspace(-2, 2, 12)[:, None]
SMALL = {"population_size": 40, "random_state": 0}

either_strategy = pytest.mark.parametrize("strategy", ["lineages", "genetic"])


class Counted:
    """Makes problems of each kind, and counts the networks that they score."""

    KINDS = "own", "exact", "seeded", "pareto", "relative"

    def __init__(self):
        self.n_scored = 0

    def miss(self, population, x=X):
        self.n_scored += len(population)
        return np.abs(population.predict(x) - np.sin(2 * x)).mean(axis=(1, 2))

    def seeded(self, population, seed):
        return self.miss(population, np.random.default_rng(seed).normal(size=(6, 1)))

    def pareto(self, population):
        return self.miss(population), population.n_hidden

    def relative(self, population):
        misses = self.miss(population)
        return np.sign(misses[:, None] - misses).mean(axis=1)

    def problem(self, kind):
        if kind == "own":
            return type("Own", (), {"n_inputs": 1, "n_outputs": 1, "evaluate": self.miss})()
        loss = self.miss if kind == "exact" else getattr(self, kind)
        return nd.Objective(loss, 1, 1, vectorized=True)


def drift(state, action, rng):
    position = state[0] + 0.2 * action + 0.05 * rng.normal()
    return (position,), -abs(position), abs(position) > 3


@pytest.fixture(scope="module")
def simulator():
    return nd.Simulator(lambda rng: (rng.normal(),), drift, actions=(-1, 1), max_steps=20)


@pytest.fixture
def clock(monkeypatch):
    """Return a list whose one number is the time."""
    seconds = [0.0]
    monkeypatch.setattr(CLOCK, "now", lambda: seconds[0])
    return seconds


@either_strategy
@pytest.mark.parametrize("kind", Counted.KINDS)
@pytest.mark.parametrize("limit", [700, 911, 2000])
def test_max_evaluations_is_never_passed_and_all_are_counted(strategy, kind, limit):
    counted, seen = Counted(), []
    result = nd.evolve(
        counted.problem(kind),
        strategy=strategy,
        max_evaluations=limit,
        callbacks=[lambda run: seen.append(run.generation)],
        **SMALL,
    )
    assert limit - 100 < result.n_evaluations == counted.n_scored <= limit
    assert seen == result.logbook.select("gen")
    assert result.logbook[-1]["error"] == result.error


@either_strategy
@pytest.mark.parametrize(("kind", "target"), [("exact", 0.4), ("seeded", 0.5)])
def test_signatures_and_checks_of_the_target_count(strategy, kind, target):
    counted = Counted()
    settings = SMALL | {"strategy": strategy, "condition": "JSI", "target_error": target}
    result = nd.evolve(counted.problem(kind), **settings)
    logged = sum(result.logbook.select("nevals"))
    assert result.n_evaluations == counted.n_scored > logged + result.signature.n_evaluations
    limit = result.n_evaluations - 1
    assert nd.evolve(counted.problem(kind), max_evaluations=limit, **settings).n_evaluations < limit


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_evaluations": 15}, "max_evaluations=15 is below 16, the least that the first"),
        ({"max_evaluations": 39, "strategy": "genetic"}, "max_evaluations=39 is below 40"),
        ({"max_evaluations": 900, "condition": "JSI"}, "below 30,016.*the signature"),
        ({"max_evaluations": 0}, "max_evaluations must be"),
        ({"max_evaluations": 2.5}, "max_evaluations must be"),
        ({"max_env_steps": 100}, "max_env_steps needs a Control or a Simulator"),
        ({"max_time": math.nan}, "max_time must be"),
    ],
)
def test_an_impossible_budget_is_refused_before_anything_is_scored(settings, message):
    counted = Counted()
    with pytest.raises((TypeError, ValueError), match=message):
        nd.evolve(counted.problem("own"), **SMALL | settings)
    assert counted.n_scored == 0


@either_strategy
@pytest.mark.parametrize("kind", Counted.KINDS)
@pytest.mark.parametrize("size", [20, 40])
def test_a_run_that_budgets_cut_ends_as_an_unbroken_one(tmp_path, strategy, kind, size):
    problem = Counted().problem(kind)
    settings = {"strategy": strategy, "population_size": size, "random_state": 0}
    settings["target_error"] = 0.45 if kind == "seeded" else None
    for limit in (500, 500, 523, 777, 1200):
        resumed = nd.evolve(problem, max_evaluations=limit, checkpoint=tmp_path / "a", **settings)
        assert same_run(resumed, nd.evolve(problem, max_evaluations=limit, **settings))


@pytest.mark.parametrize("size", [20, 40])
def test_a_run_continues_from_its_first_batch(tmp_path, problem, size):
    settings = {"population_size": size, "random_state": 0}
    first = nd.evolve(problem, max_time=0, checkpoint=tmp_path / "a", **settings)
    assert (first.generation, first.n_evaluations) == (0, 16 if size == 40 else 20)
    resumed = nd.evolve(problem, generations=5, checkpoint=tmp_path / "a", **settings)
    assert same_run(resumed, nd.evolve(problem, generations=5, **settings))


def test_a_run_that_is_past_its_generations_is_returned_as_it_is(tmp_path, problem):
    cut = nd.evolve(problem, max_evaluations=230, checkpoint=tmp_path / "a", **SMALL)
    assert cut.logbook[-1]["nevals"] < 40
    assert same_run(nd.evolve(problem, generations=2, checkpoint=tmp_path / "a", **SMALL), cut)


@either_strategy
def test_steps_end_a_run_that_continues_on_any_workers(tmp_path, simulator, strategy):
    settings = SMALL | {"strategy": strategy}
    for limit, n_jobs in ((5000, 1), (9000, 2), (20_000, 2)):
        resumed = nd.evolve(
            simulator, max_env_steps=limit, checkpoint=tmp_path / "a", n_jobs=n_jobs, **settings
        )
        assert limit <= resumed.n_steps < limit + 20 * 100
    assert same_run(resumed, nd.evolve(simulator, max_env_steps=20_000, **settings))
    whole = nd.evolve(simulator, generations=3, **settings)
    assert whole.n_steps == sum(whole.logbook.select("steps")) <= 20 * whole.n_evaluations


def test_an_environments_own_limits_are_the_defaults(simulator, monkeypatch):
    monkeypatch.setattr(simulator, "step_budget", 30_000)
    assert nd.evolve(simulator, **SMALL).n_steps >= 30_000
    monkeypatch.setattr(simulator, "target_error", 100.0)
    assert nd.evolve(simulator, **SMALL).generation == 0
    assert nd.evolve(simulator, generations=2, **SMALL).generation == 2
    assert nd.evolve(simulator, target_error=-math.inf, **SMALL).n_steps >= 30_000


def test_a_run_ends_even_if_its_steps_cannot_be_counted(simulator):
    toolbox = nd.default_toolbox()
    toolbox.register("evaluate", lambda population: simulator.evaluate(population, 1))
    assert nd.evolve(simulator, toolbox=toolbox, **SMALL).generation == 100


@either_strategy
@pytest.mark.parametrize("noisy", [False, True])
def test_max_time_holds_within_a_slow_batch(tmp_path, clock, strategy, noisy):
    def slow(network):
        clock[0] += 1
        return abs(network.predict(X) - np.sin(2 * X)).mean()

    problem = nd.Objective(slow, 1, 1, noisy=noisy)
    settings = SMALL | {"strategy": strategy, "generations": 9}
    result = nd.evolve(problem, max_time=150, checkpoint=tmp_path / "a", **settings)
    assert 150 <= result.n_evaluations == clock[0] <= 151 + 20 * noisy
    for _ in range(90):  # each of these is too short for a batch
        resumed = nd.evolve(problem, max_time=1, checkpoint=tmp_path / "a", **settings)
    assert same_run(resumed, nd.evolve(problem, **settings))


@pytest.mark.parametrize(("seconds", "most"), [(1e-6, 1), (1e-2, 2)])
def test_only_slow_batches_are_shared_among_threads(clock, seconds, most):
    calls, lock = [], threading.Lock()

    class Timed(nd.Supervised):
        def evaluate(self, population):
            with lock:
                clock[0] += seconds * len(population)
                calls.append(len(population))
            return super().evaluate(population)

    settings = SMALL | {"strategy": "genetic", "generations": 3}
    shared = nd.evolve(Timed(X, X**2), n_jobs=2, **settings)
    assert calls == [20, 20] + [40 // most] * 3 * most
    assert same_run(shared, nd.evolve(Timed(X, X**2), **settings))
