import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from deap import tools

import neurodiverse as nd
from neurodiverse.evolution import checkpoint
from neurodiverse.evolution.checkpoint import Snapshot
from neurodiverse.storage import canonical, write_document
from tests.networks import same_run

ROOT = Path(__file__).parents[1]
X = np.arange(60).reshape(30, 2) % 7 / 4 - 0.75
Y = X[:, 0] * X[:, 1]
SMALL = {"population_size": 12, "max_hidden": 2, "generations": 3, "random_state": 0}
GROWING = nd.Condition("joint", 1, "random", nd.Interval(40))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.json"


def run(path=None, problem=None, **changes):
    return nd.evolve(problem or nd.Supervised(X, Y), checkpoint=path, **SMALL | changes)


def noisy_miss(population, seed):
    rows = np.random.default_rng(seed).integers(len(X), size=8)
    return np.abs(population.predict(X[rows])[:, :, 0] - Y[rows]).mean(axis=1)


def long_run(path, kind, **changes):
    settings = {"condition": GROWING, "generations": 300, "population_size": 36}
    if kind == "noisy":
        settings["problem"] = nd.Objective(noisy_miss, 2, 1, vectorized=True)
    return run(path, strategy="genetic" if kind == "genetic" else None, **settings | changes)


def assert_same(found, wanted):
    assert same_run(found, wanted)
    assert found.logbook.header == wanted.logbook.header
    assert found.space == wanted.space
    assert found.rng.random() == wanted.rng.random()


def stored_generation(path):
    return len(json.loads(path.read_bytes())["body"]["logbook"]["generations"]) - 1


def toolbox(name, *operator, **settings):
    made = nd.default_toolbox()
    made.register(name, *(operator or [getattr(made, name)]), **settings)
    return made


def gaussian(sigma):
    return toolbox("mutate", nd.lift_mutation(tools.mutGaussian, mu=0, sigma=sigma, indpb=0.1))


def spawning(children, space, rng):
    return nd.default_toolbox().mutate(children, space, rng.spawn(1)[0])


class Own:
    n_inputs, n_outputs = 2, 1

    def __init__(self, target, noise=0.0):
        self.target, self.noise, self.rng = target, noise, np.random.default_rng(target)

    def evaluate(self, population):
        misses = np.abs(population.predict(X) - self.target).mean(axis=(1, 2))
        return misses + self.noise * self.rng.random(len(population))


class Named(Own):
    def identity(self):
        return f"target {self.target}"


def kill_until_done(path, kind):
    """Fork each attempt from this process, so that only the first has to load the kernels."""
    path = Path(path)
    long_run(path.with_name("warm"), kind, generations=2)
    path.with_name("warm").unlink()
    rng = np.random.default_rng(0)
    while True:
        ready, announce = os.pipe()
        if not (child := os.fork()):
            long_run(
                path,
                kind,
                callbacks=[lambda _, to=announce: os.write(to, b".") and time.sleep(2e-3)],
            )
            os._exit(0)
        os.close(announce)
        with os.fdopen(ready, "rb") as generations:
            generations.read(rng.choice([0, 1, 30, 60, 120]))
            time.sleep(rng.uniform(0, 0.01))
            os.kill(child, signal.SIGKILL)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status != -signal.SIGKILL:
            sys.exit(status)
        print(stored_generation(path) if path.exists() else -1, flush=True)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
@pytest.mark.parametrize("kind", ["exact", "noisy", "genetic"])
def test_a_run_that_is_killed_again_and_again_ends_as_an_unbroken_one(path, kind):
    unbroken = long_run(None, kind)
    code = "import sys, tests.test_checkpoint as t; t.kill_until_done(*sys.argv[1:])"
    killed_at = subprocess.check_output([sys.executable, "-c", code, path, kind], cwd=ROOT).split()
    assert len(killed_at) >= 3
    assert list(path.parent.iterdir()) == [path]
    assert stored_generation(path) == 300
    resumed = long_run(path, kind)
    assert_same(resumed, unbroken)
    assert len(set(resumed.logbook.select("pool"))) > 5
    np.testing.assert_equal(vars(resumed.signature), vars(unbroken.signature))


@pytest.mark.parametrize(
    "changes",
    [
        lambda: {"condition": "DSI-S"},
        lambda: {"refine": True},
        lambda: {"strategy": "genetic"},
        lambda: {"recurrent": True, "population_size": 50},
        lambda: {"toolbox": gaussian(0.3)},
        lambda: {"toolbox": toolbox("mutate", spawning)},
        lambda: {"random_state": np.random.RandomState(1)},
        lambda: {"random_state": np.random.Generator(np.random.Philox(1))},
        lambda: {"problem": Own(1)},
    ],
)
def test_a_run_in_stages_equals_one_in_one_go(path, changes):
    run(path, **changes(), generations=0, max_time=100, target_error=-1)
    run(path, **changes() | {"random_state": None}, generations=7, n_jobs=2)
    assert_same(run(path, **changes(), generations=15), run(**changes(), generations=15))
    assert run(path, **changes(), generations=2).generation == 15


def test_the_callers_generator_ends_where_an_unbroken_run_leaves_it(path):
    first, second = np.random.default_rng(5), np.random.default_rng(5)
    run(path, random_state=5)
    run(path, random_state=first, generations=6)
    run(random_state=second, generations=6)
    assert first.random() == second.random()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"condition": "RBFI"}, "condition was .*'fitted'.*, not .*'radial'"),
        ({"population_size": 13}, "population_size was 12, not 13"),
        ({"min_hidden": 2, "max_hidden": 3}, "min_hidden was 1, not 2; max_hidden was 2, not 3"),
        ({"refine": True}, "refine was False, not True"),
        ({"functions": "thesis"}, "functions was"),
        ({"strategy": "genetic"}, "strategy was lineages.*, not genetic"),
        ({"random_state": 1}, "random_state differs"),
        ({"toolbox": toolbox("select", size=2)}, r"select was the default, not .*\(size=2\)"),
        ({"problem": nd.Supervised(X, np.append(Y[:-1], 9))}, "the problem's data differs"),
        ({"problem": nd.Supervised(X[:, :1], Y)}, "n_inputs was 2, not 1"),
        ({"problem": Own(1)}, "problem was Supervised, not Own"),
    ],
)
def test_other_settings_are_refused_by_name(path, changes, message):
    run(path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"run.json is the checkpoint of another run.*{message}"):
        run(path, **changes)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("toolbox", gaussian, "sigma=1.*, not .*sigma=2"),
        ("problem", Own, "other errors"),
        ("problem", lambda target: Named(target, noise=1), "data differs"),
        (
            "signature",
            lambda seed: nd.sample_signature(Own(1), n_networks=9, n_trials=2, random_state=seed),
            "signature differs",
        ),
    ],
)
def test_objects_are_told_apart_by_their_content(path, name, make, message):
    run(path, **{name: make(1)})
    with pytest.raises(ValueError, match=message):
        run(path, **{name: make(2)})
    assert run(path, **{name: make(1)}, generations=5).generation == 5


def test_a_noisy_problem_resumes(path):
    run(path, Own(1, noise=1))
    assert run(path, Own(1, noise=1), generations=5).generation == 5


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: "", "not a neurodiverse checkpoint"),
        (lambda text: "a,b\n1,2\n", "not a neurodiverse checkpoint"),
        (lambda text: text[:-50], "damaged"),
        (lambda text: text.replace('"nevals": 12', '"nevals": 13'), "checksum"),
        (lambda text: text.replace('"format": 2', '"format": 3'), "Upgrade"),
    ],
)
def test_any_other_file_is_refused_and_kept(path, damage, message):
    run(path)
    path.write_text(damaged := damage(path.read_text()))
    with pytest.raises(ValueError, match=f"run.json .*{message}"):
        run(path)
    assert path.read_text() == damaged


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda body: body["population"].update(output=["swish"]), "Unknown output 'swish'"),
        (lambda body: body["population"].update(output=["tanh"]), "an output has no name"),
        (lambda body: body["population"]["genes"]["gain"].update(shape=[3, 12]), "genes.gain"),
        (lambda body: body["errors"].update(shape=[6, 2]), "each network needs an error"),
        (lambda body: body["generator"]["bits"].update(state={}), "generator"),
    ],
)
def test_a_right_checksum_does_not_excuse_a_wrong_structure(path, edit, message):
    run(path)
    edit(body := json.loads(path.read_bytes())["body"])
    write_document(path, "checkpoint", 1, body)
    with pytest.raises(ValueError, match=f"run.json.*{message}"):
        run(path)


def test_a_bad_path_fails_before_anything_is_scored(tmp_path):
    problem = Own(1)
    problem.evaluate = lambda population: pytest.fail("the run started")
    with pytest.raises(FileNotFoundError, match=r"missing.run\.json"):
        run(tmp_path / "missing" / "run.json", problem)
    with pytest.raises(ValueError, match="is a folder"):
        run(tmp_path, problem)
    with pytest.raises(TypeError, match="checkpoint must be the path"):
        run(True, problem)


def test_ctrl_c_in_a_write_leaves_the_checkpoint_before_it(path, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    run(path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run(path, generations=9)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


def test_only_a_runs_own_partial_files_are_swept_up(path, monkeypatch):
    with monkeypatch.context() as as_if_killed:
        as_if_killed.setattr(Path, "replace", lambda *_: None)
        as_if_killed.setattr(Path, "unlink", lambda *_, **__: None)
        run(path.with_name("other.json"))
        others = set(path.parent.iterdir())
        run(path)
    assert set(path.parent.iterdir()) > others > set()
    run(path)
    assert set(path.parent.iterdir()) == others | {path}


def test_writes_wait_twenty_times_as_long_as_they_take(path, monkeypatch):
    clock, seen = [0], set()

    def pass_time(seconds):
        clock[0] += seconds

    def watch(state):
        seen.add(stored_generation(path))
        pass_time(3)

    monkeypatch.setattr(checkpoint.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(os, "fsync", lambda descriptor: pass_time(1))
    run(path, generations=16, callbacks=[watch])
    assert (seen, stored_generation(path)) == ({0, 7, 14}, 16)


def test_several_objectives_and_a_callbacks_numbers_are_kept():
    state = run(callbacks=[lambda state: state.logbook[-1].update(test=np.float32("inf"))])
    state.errors = np.column_stack([state.errors, state.population.n_hidden])
    restored = Snapshot.model_validate_json(canonical(Snapshot.store({}, state, [])))
    assert_same(restored.restore(state.space), state)


def test_a_checkpoint_of_format_1_always_resumes(path):
    shutil.copy(ROOT / "tests/data/checkpoint-format-1.json", path)
    settings = {"condition": "JSI-FB", "functions": ["inner_product", "product", "tanh", "sine"]}
    stored = run(path, **settings, generations=12)
    assert (stored.generation, len(stored.pool), stored.signature.n_evaluations) == (12, 4, 30_000)
    errors = ((stored.population.predict(X)[:, :, 0] - Y) ** 2).mean(axis=1)
    np.testing.assert_allclose(stored.errors, errors, rtol=1e-3)
    assert run(path, **settings, generations=20).logbook[:13] == stored.logbook


def test_a_genetic_run_continues_as_one_unless_another_strategy_is_asked_for(path):
    run(path, strategy="genetic")
    assert_same(run(path, generations=9), run(strategy="genetic", generations=9))
    with pytest.raises(ValueError, match=r"strategy was genetic.*, not lineages"):
        run(path, strategy="lineages")


def test_a_private_file_stays_private(problem, tmp_path):
    path = tmp_path / "run.json"
    nd.evolve(problem, generations=1, checkpoint=path)
    path.chmod(0o600)
    nd.evolve(problem, generations=2, checkpoint=path)
    assert path.stat().st_mode & 0o777 == 0o600
