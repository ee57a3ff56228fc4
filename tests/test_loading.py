"""Opening old, damaged and edited model files."""

import copy
import hashlib
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import neurodiverse as nd
from tests.policies import ACTIONS, play, random_policy
from tests.saved import DATA, INPUTS, KINDS, LATER_SHOPS, numbers, stored


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "model.json"


def write_resealed(path, document):
    """Recompute the checksum as the manual describes it."""
    text = json.dumps(document["body"], sort_keys=True, separators=(",", ":"))
    path.write_text(json.dumps(document | {"sha256": hashlib.sha256(text.encode()).hexdigest()}))


@pytest.mark.parametrize("kind", KINDS)
def test_files_of_format_1_always_open(kind):
    expected = json.loads(stored("predictions"))[kind]
    found = numbers(nd.load(DATA / f"{kind}.json"), INPUTS[kind])
    spreads = np.std(expected, axis=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * spreads[spreads > 0].min())


def test_a_policy_of_format_2_keeps_the_scale_of_its_actions():
    policy, X = nd.load(DATA.with_name("models-format-2") / "policy.json"), INPUTS["policy"]
    inputs = (X - policy.observations.centre) / policy.observations.scale
    outputs = policy.network.predict(inputs.reshape(len(X), -1))
    expected = np.maximum([0, 0, 1000] + outputs * [1, 100, 1], [-1e6, 0, 1000])
    np.testing.assert_allclose(play(policy, X), expected, atol=1e-3)
    np.testing.assert_allclose(play(random_policy(ACTIONS["scaled"]), X), expected, atol=1e-2)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ["1/shops.json", "1/shops.pickle", "2/shops.json"])
def test_encodings_of_every_format_predict_what_they_did(name, path):
    file = DATA.parent / f"models-format-{name}"
    model = nd.load(file) if file.suffix == ".json" else pickle.loads(file.read_bytes())
    expected = json.loads(file.with_name("shops-predictions.json").read_bytes())
    np.testing.assert_allclose(model.predict(LATER_SHOPS), expected, atol=1e-3)
    with pytest.raises(ValueError, match="'rent' holds numbers in 'kg'"):
        model.predict(LATER_SHOPS.assign(rent="5 kg"))
    model.save(path)
    np.testing.assert_array_equal(nd.load(path).predict(LATER_SHOPS), model.predict(LATER_SHOPS))


@pytest.mark.parametrize(
    ("position", "field", "value", "message"),
    [
        (0, "trend", [1.0, 2.0], "a trend must fit the targets"),
        (0, "clip", [0.0, "Infinity"], "too small a scale"),
        (0, "calendar", ["hour"], "a calendar but no dates"),
        (1, "linear", [1.0, 0.0, 0.0, 1.0], "a clip that does not rise"),
        (2, "effects", [[1.0]], "effects that do not fit"),
        (2, "n_rare", 99, "more rare categories"),
        (2, "trend", [1.0], "no input to follow"),
        (3, "zone", "Nowhere/Else", "zone 'Nowhere/Else'"),
    ],
)
def test_the_fields_of_format_2_are_checked(path, position, field, value, message):
    document = json.loads((DATA.parent / "models-format-2" / "shops.json").read_bytes())
    document["body"]["columns"][position][field] = value
    write_resealed(path, document)
    with pytest.raises(ValueError, match=message):
        nd.load(path)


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
        (lambda content: content.replace(b'"format": 1', b'"format": 3'), "format 3.*Upgrade"),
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
        ("policy", "actions.scale", [1.0] * 6, "both a centre and a scale"),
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
