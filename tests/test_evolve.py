import pickle
import random
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from deap import base, tools

import neurodiverse as nd
from neurodiverse import jit, parallel
from tests import oracle
from tests.networks import same_genes

SMALL = {"generations": 15, "population_size": 30, "random_state": 0}


def test_it_learns_several_outputs_and_reports_its_true_error(rng):
    X = rng.normal(size=(100, 3)).astype(np.float32)
    y = np.column_stack([X[:, 0] * X[:, 1], np.abs(X[:, 2])])
    runs = [nd.evolve(nd.Supervised(X, y), generations=200, random_state=s) for s in range(5)]
    result = min(runs, key=lambda run: run.error)
    true_error = np.mean((oracle.predict(result.best.genes, 0, X) - y) ** 2)
    assert result.error == pytest.approx(true_error, rel=1e-3, abs=1e-7)
    assert result.error < 0.02 * y.var()


def test_the_logbook(problem):
    result = nd.evolve(problem, **SMALL)
    log = result.logbook
    assert isinstance(log, tools.Logbook)
    assert log.select("gen") == list(range(16))
    assert all(27 <= n <= 30 for n in log.select("nevals"))
    assert sum(log.select("nevals")) == result.n_evaluations
    assert log.select("error") == sorted(log.select("error"), reverse=True)
    last = log[-1]
    assert (last["hidden"], last["links"]) == (result.best.n_hidden, result.best.n_links)
    assert last["median"] == np.median(result.errors)
    assert last["pool"] == result.pool
    assert f"{len(result.pool)} pairs" in str(log)
    np.testing.assert_array_equal(problem.evaluate(result.population), result.errors)
    assert pickle.loads(pickle.dumps(result)).error == result.error


@pytest.mark.parametrize("n_jobs", [2, 7, 100, -1])
def test_a_seed_gives_one_result_for_any_number_of_workers(problem, n_jobs):
    alone = nd.evolve(problem, condition="JSI-R", **SMALL)
    shared = nd.evolve(problem, condition="JSI-R", n_jobs=n_jobs, **SMALL)
    assert same_genes(alone.population, shared.population)
    assert list(alone.logbook) == list(shared.logbook)


def test_other_seeds_give_other_results(problem):
    errors = {nd.evolve(problem, **SMALL | {"random_state": s}).error for s in (0, 1, None, None)}
    assert len(errors) == 4


@pytest.mark.parametrize("random_state", [0, None])
def test_global_random_state_is_left_alone(problem, random_state):
    toolbox = nd.default_toolbox()
    toolbox.register("select", nd.lift_selection(tools.selTournament, tournsize=3))
    before = pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002
    nd.evolve(problem, condition="DSI", toolbox=toolbox, **SMALL | {"random_state": random_state})
    assert pickle.dumps((random.getstate(), np.random.get_state())) == before  # noqa: NPY002


def test_stopping(problem):
    errors = nd.evolve(problem, **SMALL).logbook.select("error")
    assert nd.evolve(problem, target_error=errors[9], **SMALL).generation == errors.index(errors[9])
    assert nd.evolve(problem, max_time=0, **SMALL).generation == 0
    seen = []
    callbacks = [lambda state: state.generation == 3, lambda state: seen.append(state.generation)]
    assert nd.evolve(problem, callbacks=callbacks, **SMALL).generation == 3
    assert seen == [0, 1, 2, 3]


@pytest.fixture
def fake_time(monkeypatch):
    """Time that passes only when a test says so."""
    fake = SimpleNamespace(now=0.0, monotonic=lambda: fake.now)
    monkeypatch.setattr(jit, "time", fake)
    monkeypatch.setattr(jit.CLOCK, "paused", 0.0)
    return fake


def test_compiling_does_not_count_towards_max_time(problem, fake_time):
    def slow_to_compile():
        pass

    @numba.extending.overload(slow_to_compile)
    def implement():
        fake_time.now += 100
        return lambda: None

    kernel = numba.njit(lambda: slow_to_compile())

    def take_a_second(state):
        kernel()
        fake_time.now += 1

    assert nd.evolve(problem, max_time=5, callbacks=[take_a_second], **SMALL).generation == 4
    assert fake_time.now > 100


def test_nor_does_compiling_in_worker_processes(fake_time, monkeypatch):
    compile_times = iter([100.0, 90.0])

    def run_elsewhere(self, jobs):
        results = [(run(*job)[0], next(compile_times, 0.0)) for run, job, _ in jobs]
        fake_time.now += 1 + max(seconds for _, seconds in results)
        return results

    monkeypatch.setattr(parallel.joblib.Parallel, "__call__", run_elsewhere)
    problem = nd.Objective(lambda network: network.n_links, 1, 1, noisy=False)
    settings = SMALL | {"strategy": "genetic"}  # which calls the workers once in each generation
    assert nd.evolve(problem, max_time=5, n_jobs=2, **settings).generation >= 3


@pytest.mark.parametrize("how", ["registered", "wrapped"])
def test_refining_without_gradients_is_refused_however_the_operator_was_given(how):
    toolbox = nd.default_toolbox()
    default = toolbox.refine
    if how == "registered":
        toolbox.register("refine", default, steps=50, decay=1e-4)
    else:
        toolbox.refine = lambda children, problem: default(children, problem)
    problem = nd.Objective(lambda network: pytest.fail("work started"), 1, 1)
    with pytest.raises(ValueError, match="refine=True needs gradients"):
        nd.evolve(
            problem, refine=True, toolbox=toolbox, condition="JSI" if how == "registered" else "All"
        )


@pytest.mark.parametrize("verbose", [False, True])
def test_the_progress_bar(problem, verbose, capsys):
    nd.evolve(problem, verbose=verbose, **SMALL)
    assert ("15/15" in capsys.readouterr().err) == verbose


@pytest.mark.parametrize("name", ["population", "select", "mate", "mutate", "survive", "evaluate"])
def test_every_operator_of_the_toolbox_is_called(problem, name):
    original = problem.evaluate if name == "evaluate" else getattr(nd.default_toolbox(), name)
    calls = []

    def spy(*arguments):
        calls.append(arguments)
        return original(*arguments)

    toolbox = base.Toolbox()
    toolbox.register(name, spy)
    # An operator of one's own selects the genetic strategy, but `evaluate` serves either.
    settings = SMALL | {"condition": "All"}
    plain = nd.evolve(problem, strategy=None if name == "evaluate" else "genetic", **settings)
    assert nd.evolve(problem, toolbox=toolbox, **settings).error == plain.error
    if name == "evaluate":
        assert sum(len(population) for (population,) in calls) == plain.n_evaluations
    else:
        assert len(calls) == (1 if name == "population" else 15)


def test_the_best_survives_an_operator_that_would_drop_it(problem):
    toolbox = nd.default_toolbox()
    toolbox.register("survive", nd.lift_selection(tools.selWorst))
    errors = nd.evolve(problem, toolbox=toolbox, **SMALL).logbook.select("error")
    assert errors == sorted(errors, reverse=True)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_an_error_that_is_not_finite_never_wins(problem, bad):
    toolbox = nd.default_toolbox()
    toolbox.register("evaluate", lambda p: np.where(p.n_hidden == 1, bad, problem.evaluate(p)))
    assert nd.evolve(problem, toolbox=toolbox, **SMALL).best.n_hidden > 1
    toolbox.register("evaluate", lambda p: np.full(len(p), bad))
    with pytest.raises(ValueError, match="finite error"):
        nd.evolve(problem, toolbox=toolbox, **SMALL)


def test_overflowing_networks_lose(rng):
    X = 1e6 * rng.normal(size=(30, 40))
    result = nd.evolve(nd.Supervised(X, rng.random(30)), **SMALL)
    assert np.isfinite(result.best.predict(X)).all()
    assert result.error < 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"condition": "JSX"}, "Unknown condition 'JSX'; choose from All"),
        ({"functions": "most"}, "functions must be"),
        ({"functions": ["tanh", "swish"]}, "Unknown function 'swish'"),
        ({"functions": ["tanh"]}, "needs an activation"),
        ({"functions": ["std", "tanh"], "condition": "RBFI"}, "euclidean"),
        ({"generations": -1}, "generations"),
        ({"generations": 2.5}, "generations"),
        ({"population_size": 1}, "population_size"),
        ({"population_size": 10**9}, "limit"),
        ({"min_hidden": -1}, "min_hidden"),
        ({"min_hidden": 6}, "min_hidden=6 exceeds max_hidden=5"),
        ({"target_error": np.nan}, "target_error"),
        ({"max_time": -1}, "max_time"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"random_state": "x"}, "random_state"),
        ({"callbacks": print}, "callbacks"),
        ({"toolbox": {}}, "toolbox"),
        ({"signature": "JSI"}, "signature"),
    ],
)
def test_bad_settings_are_refused_before_any_work(settings, message):
    class Untouchable:
        n_inputs = n_outputs = 1

        def evaluate(self, population):
            pytest.fail("work started")

    with pytest.raises((ValueError, TypeError), match=message):
        nd.evolve(Untouchable(), **{"condition": "JSI"} | settings)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([1, 2], [1, 2], "X must be 2-D"),
        (np.empty((0, 2)), [], "X has no rows"),
        (np.empty((2, 0)), [1, 2], "X has no columns"),
        ([[1], [2]], [1], "X has 2 rows, but y has 1"),
        ([[1], [np.inf]], [1, 2], "row 1, column 0 is infinite"),
        ([[1], [1e300]], [1, 2], "too large"),
        ([[1], [2]], [np.nan, 2], "y must be finite, but row 0, column 0 is NaN"),
        ([[1], [2]], ["a", "b"], "y must be an array of real numbers"),
        ([[1], [2j]], [1, 2], "complex"),
        ([[1], [2, 3]], [1, 2], "X must be an array of real numbers"),
    ],
)
def test_bad_tables_are_refused(X, y, message):
    with pytest.raises(ValueError, match=message):
        nd.Supervised(X, y)


def test_misfits_are_refused(problem, signature):
    best = nd.evolve(problem, **SMALL).best
    with pytest.raises(ValueError, match="X has 2 columns, but needs 3"):
        best.predict([[1, 2]])
    with pytest.raises(ValueError, match="do not fit"):
        nd.Supervised([[1]], [1]).evaluate(best)
    with pytest.raises(ValueError, match="other functions"):
        nd.evolve(problem, signature=signature, functions="all")
    with pytest.raises(TypeError, match="Supervised"):
        nd.evolve(np.zeros((3, 2)))


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_dropping_losers_early_changes_nothing(rng, n_jobs):
    class Thorough(nd.Supervised):
        def evaluate(self, population):
            return super().evaluate(population)

    X, settings = rng.normal(size=(3000, 4)), {"condition": "All", "generations": 30}
    quick, thorough = (
        nd.evolve(kind(X, X[:, 0] * X[:, 1]), n_jobs=n_jobs, random_state=0, **settings)
        for kind in (nd.Supervised, Thorough)
    )
    assert same_genes(quick.population, thorough.population)
    assert list(quick.logbook) == list(thorough.logbook)


def test_a_user_s_survival_operator_sees_exact_errors(rng):
    X = rng.normal(size=(3000, 4))
    problem, toolbox = nd.Supervised(X, X[:, 0] * X[:, 1]), nd.default_toolbox()
    toolbox.register("survive", lambda errors, k, rng: np.arange(k))  # every child
    result = nd.evolve(problem, generations=20, toolbox=toolbox, random_state=0)
    np.testing.assert_array_equal(result.errors, problem.evaluate(result.population))
