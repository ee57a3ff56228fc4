"""What is saved comes back the same."""

import copy
import datetime
import decimal
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from deap.tools import Logbook
from hypothesis import given
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline

import neurodiverse as nd
from neurodiverse.estimators.front import Point
from neurodiverse.functions import function_set
from neurodiverse.network import live_links
from neurodiverse.saving import files
from tests.networks import one_neuron, random_genes
from tests.policies import ACTIONS, episode, play, random_network, random_policy
from tests.saved import INPUTS, KINDS, NUMBERS, ROW, TABLE, numbers

QUICK = {"n_members": 2, "max_hidden": 2, "effort": 0.1, "random_state": 0}


@pytest.fixture(scope="module")
def models():
    labels = np.array(["größe", "a b", "*/"])[ROW % 4 % 3]
    targets = pd.DataFrame({"$x$": NUMBERS[:, 0] * NUMBERS[:, 2], "y": 1e6 + 50 * NUMBERS[:, 1]})
    problem = nd.Supervised(NUMBERS, targets["$x$"] + NUMBERS[:, 1])
    classifier = nd.DiverseClassifier(**QUICK, class_weight={"a b": 2.0}, condition=nd.Condition())
    return {
        "network": nd.evolve(problem, generations=20, min_hidden=2, random_state=0).best,
        "policy": random_policy(ACTIONS["amounts"]),
        "classifier": classifier.fit(TABLE, labels),
        "regressor": nd.DiverseRegressor(**QUICK).fit(NUMBERS, targets),
    }


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model.json"


def reloaded(model, path):
    nd.save(model, path)
    return nd.load(path)


def altered(model, **attributes):
    vars(twin := copy.copy(model)).update(attributes)
    return twin


def test_models_predict_exactly_the_same_in_a_fresh_process(models, tmp_path):
    for kind, model in models.items():
        nd.save(model, tmp_path / kind)
    code = """if True:
        import pickle, sys, neurodiverse as nd
        sys.modules["gymnasium"] = None
        nd.evolve, nd.DiverseClassifier, nd.DiverseRegressor
        assert "pydantic" not in sys.modules
        models = [(nd.load(kind), X) for kind, X in pickle.load(sys.stdin.buffer).items()]
        found = [
            [*map(model, X)] if callable(model)
            else getattr(model, "predict_proba", model.predict)(X)
            for model, X in models
        ]
        pickle.dump(found, sys.stdout.buffer)
    """
    command, inputs = [sys.executable, "-c", code], pickle.dumps(INPUTS)
    found = pickle.loads(subprocess.check_output(command, input=inputs, cwd=tmp_path))
    for kind, predictions in zip(INPUTS, found, strict=True):
        np.testing.assert_array_equal(predictions, numbers(models[kind], INPUTS[kind]), strict=True)


@pytest.mark.parametrize("kind", KINDS[2:])
def test_an_estimator_comes_back_whole(models, path, kind):
    model, loaded = models[kind], reloaded(models[kind], path)
    assert (type(loaded), vars(loaded).keys()) == (type(model), vars(model).keys())
    for name in vars(model).keys() - {"networks_", "_front", "_encoding", "signature_"}:
        np.testing.assert_equal(getattr(loaded, name), getattr(model, name), err_msg=name)
    np.testing.assert_equal(vars(loaded.signature_), vars(model.signature_))
    assert model.logbook_
    assert len(model.front_)
    pd.testing.assert_frame_equal(loaded.front_, model.front_)
    first = path.read_bytes()
    nd.save(loaded, path)
    assert path.read_bytes() == first


def test_a_network_is_stored_once_and_a_history_may_be_missing(models, path):
    model = models["regressor"]
    front = [Point(copy.deepcopy(model.networks_), np.inf)]
    loaded = reloaded(altered(model, _front=front, signature_=None, logbook_=Logbook()), path)
    assert len(json.loads(path.read_bytes())["body"]["networks"]) == 2
    assert (loaded._front, loaded.signature_) == ([Point(loaded.networks_, np.inf)], None)


@pytest.mark.parametrize("y", [ROW * 1e-200, ROW[:, None] * 1e140, np.ones(60)])
def test_extreme_tables_and_the_shape_of_y_are_kept(path, y):
    X = np.column_stack([y, np.exp(ROW * 4.0)])
    model = nd.DiverseRegressor(**QUICK).fit(X, y)
    np.testing.assert_array_equal(reloaded(model, path).predict(X), model.predict(X), strict=True)


@given(seed=st.integers(0, 2**32), max_hidden=st.integers(0, 6), density=st.floats(0, 1))
@pytest.mark.parametrize("recurrent", [False, True])
def test_any_network_predicts_exactly_the_same(path, recurrent, seed, max_hidden, density):
    network = random_network(seed, 3, max_hidden, 2, density, recurrent)
    loaded = reloaded(network, path)
    assert repr(loaded) == repr(network)
    np.testing.assert_array_equal(loaded.predict(NUMBERS), network.predict(NUMBERS))


@pytest.mark.parametrize("actions", ACTIONS)
@pytest.mark.parametrize(("shape", "recurrent"), [((), True), ((3,), False), ((2, 1, 2), True)])
def test_any_policy_acts_exactly_the_same(path, actions, shape, recurrent):
    policy, X = random_policy(ACTIONS[actions], shape, recurrent), episode(shape)
    expected, loaded = play(policy, X), reloaded(policy, path)
    np.testing.assert_array_equal([*map(loaded, X)], expected, strict=True)
    np.testing.assert_equal(vars(loaded.actions), vars(policy.actions))


def test_a_policy_of_a_real_environment_is_kept(path):
    policy, X = nd.Control("Pendulum-v1").policy(random_network(0, 3, 5, 1)), episode((3,))
    np.testing.assert_array_equal(play(reloaded(policy, path), X), play(policy, X), strict=True)


def test_every_float32_is_restored_to_the_bit(path, rng):
    edges = [0x15AE43FD, 0x7F7FFFFF, 0xFF7FFFFF, 0x80000000, 1]  # the first is rounded twice
    bits = np.r_[edges, rng.integers(0x7F800000, size=5000)].astype(np.uint32)
    genes = one_neuron("inner_product", "identity", len(bits))
    genes.linked[0, 1, :-1], genes.weight[0, 1, :-1] = True, bits.view(np.float32)
    loaded = reloaded(nd.Network(genes), path).genes
    assert np.array_equal(loaded.weight[live_links(loaded)].view(np.uint32), bits)


@pytest.mark.parametrize(
    "classes",
    [
        np.array([False, True]),
        np.array([-1, 7], np.int8),
        np.array([0, 2**64 - 1], np.uint64),
        np.array([1, 2], np.float32),
        np.array(["1", "NaN"], "U21"),
        np.array(["a", "größe"], "T"),
        np.array([True, 2, 3.0], object),
        np.array([1, "1", datetime.date(2024, 2, 29)], object),
        np.array([datetime.datetime(2024, 1, 1), pd.Timestamp(1, tz="UTC")], object),
        np.array(["2024-01-01", "2024-01-02T00:00:00.000000001"], "M8[ns]"),
        np.array([1, 2], "m8[D]"),
    ],
    ids=str,
)
def test_labels_keep_their_types(models, path, classes):
    sizes = len(models["classifier"].input_names_), 1, len(classes) * 2 - 3
    networks = [nd.Network(random_genes(np.random.default_rng(0), 1, *sizes))]
    model = altered(models["classifier"], classes_=classes, networks_=networks, _front=[])
    loaded = reloaded(model, path).classes_
    np.testing.assert_array_equal(loaded, classes, strict=True)
    assert list(map(type, loaded)) == list(map(type, classes))


@pytest.mark.parametrize(
    ("name", "value", "wanted"),
    [
        *[
            (name, value, value)
            for name, value in [
                ("condition", nd.Condition("joint", np.int8(2), "error", nd.Stagnation(2, 0))),
                ("condition", nd.Condition(trigger=None)),
                ("functions", ["product", "tanh"]),
                ("functions", ("product", "tanh")),
                ("functions", function_set("thesis")),
                ("class_weight", {1: 2, "1": np.float32(0.5), np.datetime64("2024-01-01"): 1}),
                ("max_time", np.inf),
                ("random_state", np.int64(3)),
            ]
        ],
        ("functions", np.array(["product", "tanh"]), ["product", "tanh"]),
        ("random_state", np.random.default_rng(0), None),
    ],
)
def test_parameters_are_kept(models, path, name, value, wanted):
    assert getattr(reloaded(altered(models["classifier"], **{name: value}), path), name) == wanted


class Subclass(nd.DiverseRegressor):
    pass


def test_what_cannot_be_saved_leaves_the_old_file_alone(models, tmp_path, monkeypatch):
    (path := tmp_path / "old.json").write_text("old")
    classifier, genes = models["classifier"], one_neuron("product", "tanh", 1)
    genes.bias[:] = np.nan
    for model, error, message in [
        (nd.DiverseClassifier(), ValueError, "not fitted"),
        (Subclass(), TypeError, "got a Subclass.*pickle"),
        (make_pipeline(classifier), TypeError, "got a Pipeline"),
        (nd.Population(genes), TypeError, "got a Population"),
        (nd.Network(genes), ValueError, "old.json.*NaN"),
        (altered(classifier, classes_=np.array([decimal.Decimal(1), 2, 3])), ValueError, "Decimal"),
        (altered(classifier, classes_=np.array([b"a", b"b", b"c"])), ValueError, "b'a' is a bytes"),
        (altered(classifier, classes_=np.array([1, 2])), ValueError, "inputs and outputs"),
        (altered(classifier, verbose=print), ValueError, "in verbose"),
    ]:
        with pytest.raises(error, match=message):
            nd.save(model, path)
    monkeypatch.setattr(files, "MAX_BYTES", 100)
    with pytest.raises(ValueError, match="too large"):
        nd.save(classifier, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
