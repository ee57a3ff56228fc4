import copy
import datetime
import decimal
import hashlib
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from deap.tools import Logbook
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline

import neurodiverse as nd
from neurodiverse import model_files
from neurodiverse.estimators.front import Point
from neurodiverse.functions import function_set
from neurodiverse.network import live_links
from tests.networks import one_neuron, random_genes
from tests.policies import ACTIONS, episode, play, random_network, random_policy

DATA = Path(__file__).parent / "data" / "models-format-1"
KINDS = ["network", "policy", "classifier", "regressor"]
QUICK = {"n_members": 2, "max_hidden": 2, "effort": 0.1, "random_state": 0}
ROW = np.arange(60)
TABLE = pd.DataFrame(
    {
        "a b": np.where(ROW % 9 == 0, np.nan, np.sin(ROW)),
        "größe": np.where(ROW == 5, -999, ROW % 31 / 31),
        "=SUM(A1)": [["*/", "$x$", 'la"mb\\da', None][i % 4] for i in ROW],
        "1st": [f"{13 + i % 15}.0{1 + i % 7}.2024" for i in ROW],
        "lambda": 1.0,
    }
)
NUMBERS = np.column_stack([np.cos(ROW), ROW % 7 / 7, np.sin(ROW / 3)])
INPUTS = {"network": NUMBERS, "policy": episode(), "classifier": TABLE, "regressor": NUMBERS}


def make_models():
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
def models():
    return make_models()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model.json"


def numbers(model, X):
    if isinstance(model, nd.Policy):
        return play(model, X)
    return getattr(model, "predict_proba", model.predict)(X)


def reloaded(model, path):
    nd.save(model, path)
    return nd.load(path)


def altered(model, **attributes):
    vars(twin := copy.copy(model)).update(attributes)
    return twin


def stored(kind):
    return (DATA / f"{kind}.json").read_bytes()


def write_resealed(path, document):
    """Recompute the checksum as the manual describes it."""
    text = json.dumps(document["body"], sort_keys=True, separators=(",", ":"))
    path.write_text(json.dumps(document | {"sha256": hashlib.sha256(text.encode()).hexdigest()}))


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
    networks = [nd.Network(random_genes(np.random.default_rng(0), 1, 9, 1, len(classes) * 2 - 3))]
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
    monkeypatch.setattr(model_files, "MAX_BYTES", 100)
    with pytest.raises(ValueError, match="too large"):
        nd.save(classifier, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("kind", KINDS)
def test_files_of_format_1_always_open(kind):
    expected = json.loads(stored("predictions"))[kind]
    found = numbers(nd.load(DATA / f"{kind}.json"), INPUTS[kind])
    spreads = np.std(expected, axis=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * spreads[spreads > 0].min())


def test_layout_key_order_line_ends_and_a_bom_are_harmless(path):
    text = json.dumps(json.loads(stored("classifier")), indent=3, sort_keys=True)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert nd.load(path).classes_.tolist() == ["*/", "a b", "größe"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-9], "damaged"),
        (lambda content: content.replace(b'"n_inputs": 3', b'"n_inputs": 4'), "checksum"),
        (lambda content: content.replace(b'"sha256"', b'"other"'), "checksum"),
        (lambda content: content.replace(b'"format": 1', b'"format": 2'), "format 2.*Upgrade"),
        (lambda content: content.replace(b'"model"', b'"checkpoint"'), "is a checkpoint file"),
        (lambda content: b"[" * 100_000, "damaged"),
        (lambda content: pickle.dumps([]), "not a neurodiverse model"),
    ],
)
def test_a_damaged_file_is_named_with_the_cause(path, damage, message):
    path.write_bytes(damage(stored("network")))
    with pytest.raises(ValueError, match=f"model.json .*{message}"):
        nd.load(path)


def test_an_oversized_file_is_refused_unread(path, monkeypatch):
    path.touch()
    os.truncate(path, 256_000_001)
    monkeypatch.setattr(Path, "read_bytes", lambda _: pytest.fail("it was read"))
    with pytest.raises(ValueError, match="too large"):
        nd.load(path)


@pytest.mark.parametrize(
    ("kind", "place", "value", "message"),
    [
        ("network", "network.hidden.0.output", "swish", "Unknown output 'swish'"),
        ("network", "network.hidden.0.sources.-1", 3, "must rise, and stay below 3"),
        ("network", "network.hidden.0.sources.0", -1, "greater than or equal to 0"),
        ("network", "network.outputs.0.weights", [], "a weight and a centre for each"),
        ("network", "network.outputs.0.gain", 1e39, "gain"),
        ("network", "network.outputs.0.gain", np.nan, "damaged"),
        ("network", "network.n_inputs", 2**30, "pass the limit"),
        ("policy", "network.recurrent", False, "must rise, and stay below"),
        ("policy", "network.n_inputs", 5, "the policy needs"),
        ("policy", "observations.shape", [3], "centre does not have the shape"),
        ("policy", "observations.scale", [1.0], "scale does not have the shape"),
        ("policy", "observations.scale.0", 0, "greater than 0"),
        ("policy", "actions", {"kind": "choice", "n": 5, "start": 0}, "the policy needs"),
        ("policy", "actions", {"kind": "choice", "n": 6, "start": 2**63}, "start"),
        ("policy", "actions.high", [1.0], "high does not have the shape"),
        ("policy", "actions.low.0", 1.0, "no number lies between"),
        ("policy", "actions.low.1", "Infinity", "no number lies between"),
        ("policy", "actions.low.0", "NaN", "low must be numbers"),
        ("policy", "actions.dtype", "float16", "numbers of the dtype float16"),
        ("regressor", "networks.0.recurrent", True, "cannot be recurrent"),
        ("classifier", "columns.0.flags_gaps", False, "inputs and outputs"),
        ("classifier", "columns.0.scale", 0, "scale: Input should be greater than 0"),
        ("classifier", "columns.0.scale", 1e-300, "too small a scale"),
        ("classifier", "columns.3.spelling", "%d%d", "unknown spelling"),
        ("classifier", "classes.labels", ["a", "b"], "inputs and outputs"),
        ("classifier", "classes.labels.0", "a b", "twice"),
        ("classifier", "classes.dtype", "U1", "do not fit"),
        ("regressor", "flat", True, "one target"),
        ("regressor", "members.0", 99, "no network 99"),
        ("regressor", "parameters.fit", 1, "no parameter 'fit'"),
    ],
)
def test_a_right_checksum_does_not_excuse_a_wrong_structure(path, kind, place, value, message):
    *way, last = (int(key) if key[-1].isdigit() else key for key in place.split("."))
    holder = (document := json.loads(stored(kind)))["body"]
    for key in way:
        holder = holder[key]
    holder[last] = value
    write_resealed(path, document)
    with pytest.raises(ValueError, match=f"model.json .*{message}"):
        nd.load(path)


def load_or_be_told(path):
    try:
        return nd.load(path)
    except ValueError as error:
        message = str(error)
    assert message.startswith(str(path))
    assert len(message) < 1000
    return None


@settings(max_examples=200)
@given(kind=st.sampled_from(KINDS), share=st.floats(0, 1), cut=st.integers(0), new=st.binary())
def test_damaged_bytes_give_a_clear_error_or_the_same_model(path, kind, share, cut, new):
    content, X = stored(kind), INPUTS[kind]
    start = int(share * len(content))
    path.write_bytes(content[:start] + new + content[start + cut :])
    if model := load_or_be_told(path):
        assert np.array_equal(numbers(model, X), numbers(nd.load(DATA / f"{kind}.json"), X))


ODD_VALUES = [
    *[None, True, False, -1, 0, 1, 2, 7, 2**31, 10**30, 0.5, -1e-320, 3e38, 1e155, 1e308],
    *["", "NaN", "%", ",", "product", "sine", "category", "unused", "date", "O", "f2", "M8[D]"],
    *["\ud800", [], [0], [[]], {}, {"type": "Timestamp", "text": "x"}, {"mapping": [[1, 2]]}],
]


def edit_somewhere(holder, rng):
    key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
    value = holder[key]
    if isinstance(value, dict | list) and value and rng.random() < 0.9:
        edit_somewhere(value, rng)
    elif (choice := rng.random()) < 0.1:
        del holder[key]
    elif choice < 0.2 and isinstance(holder, list):
        holder.append(value)
    else:
        alike = [odd for odd in ODD_VALUES if type(odd) is type(value)]
        holder[key] = copy.deepcopy(rng.choice(alike if choice < 0.7 else ODD_VALUES))


@pytest.mark.filterwarnings("ignore:X .* feature names")
@settings(max_examples=500)
@given(kind=st.sampled_from(KINDS), rng=st.randoms(use_true_random=True))
def test_edits_under_a_new_checksum_give_a_clear_error_or_a_working_model(path, kind, rng):
    document, X, refusal = json.loads(stored(kind)), INPUTS[kind], None
    edit_somewhere(document["body"], rng)
    write_resealed(path, document)
    if not (model := load_or_be_told(path)):
        return
    repr(model), getattr(model, "front_", None)
    try:
        assert len(play(model, X) if kind == "policy" else model.predict(X)) == len(X)
        assert kind == "network" or np.isfinite(numbers(model, X)).all()
    except ValueError as error:
        refusal = str(error)
    # The edit may have made a sound model of some other table.
    assert refusal is None or refusal.startswith(
        ("X has", "Expected finite", "Column", "The feature names")
    )
