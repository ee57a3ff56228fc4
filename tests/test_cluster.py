"""A real Dask cluster of worker processes on loopback, one of which is killed during most tests."""

import os
import signal
import sys
import types
from contextlib import contextmanager

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import neurodiverse as nd
from neurodiverse.cli import main
from tests.networks import same_genes


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 60}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


@contextmanager
def on_a_failing_cluster(client, folder):
    flag = folder / "killed"

    class Killer(WorkerPlugin):
        n_started = 0

        def transition(self, key, start, finish, **_):
            self.n_started += finish == "executing"
            if self.n_started == 2 and not flag.exists():
                flag.touch()
                os.kill(os.getpid(), signal.SIGKILL)

    client.wait_for_workers(2, timeout=60)
    client.register_plugin(Killer(), name="killer")
    with joblib.parallel_config(backend="dask", client=client):
        yield
    assert flag.exists()


# First, while both workers live: with one, the run would stay in this process.
def test_a_loss_that_the_workers_cannot_import(client, monkeypatch):
    module = types.ModuleType("only_here")
    exec("def loss(network):\n    return 0.0", vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    with joblib.parallel_config(backend="dask", client=client), pytest.raises(ModuleNotFoundError):
        nd.evolve(nd.Objective(module.loss, 1, 1))


def test_a_noisy_objective_with_a_user_s_function(client, tmp_path, registries):
    nd.register_output(lambda a, shape: a / (1 + abs(a)), name="softsign")

    def loss(network, seed):
        x = np.random.default_rng(seed).normal(size=(500, 1))
        return np.abs(network.predict(x) - x**2).mean()

    def run():
        settings = {"functions": ["manhattan", "softsign"], "generations": 2, "population_size": 30}
        return nd.evolve(nd.Objective(loss, 1, 1), random_state=0, **settings)

    with on_a_failing_cluster(client, tmp_path):
        remote = run()
    local = run()
    assert same_genes(remote.population, local.population)
    assert remote.logbook == local.logbook


def test_an_ensemble(client, tmp_path, rng):
    X = rng.normal(size=(300, 3))
    model = nd.DiverseRegressor(n_members=3, effort=0.2, random_state=0)
    with on_a_failing_cluster(client, tmp_path):
        predicted, front = model.fit(X, X[:, 0] * X[:, 1]).predict(X), model.front_
    np.testing.assert_array_equal(model.fit(X, X[:, 0] * X[:, 1]).predict(X), predicted)
    assert model.front_.equals(front)


def test_the_study(client, tmp_path):
    arguments = ["study", "--dataset", "xor", "--condition", "All", "--runs", "8", "--out"]
    with on_a_failing_cluster(client, tmp_path):
        assert main([*arguments, str(tmp_path / "remote")]) == 0
    assert main([*arguments, str(tmp_path / "local"), "--jobs", "1"]) == 0
    remote, local = (pd.read_csv(tmp_path / side / "runs.csv") for side in ("remote", "local"))
    assert remote.drop(columns="seconds").equals(local.drop(columns="seconds"))
