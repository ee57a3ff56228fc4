"""Pickles of earlier releases open, and new ones lose nothing and name none of our classes."""

import copy
import decimal
import io
import json
import pickle
import subprocess
import sys
import zlib
from importlib.util import MAGIC_NUMBER
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import neurodiverse as nd
from neurodiverse.functions import OUTPUTS, function_set
from neurodiverse.functions.custom import revive
from neurodiverse.network import Scaling
from neurodiverse.pickling import restore
from neurodiverse.storage import write_document
from tests.pickled import TABLE, X, Y, hump, observe
from tests.policies import ACTIONS, episode, play, random_network, random_policy

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

DATA = Path(__file__).parent / "data"
ESTIMATORS = ["classifier", "regressor", "condition"]
MODELS = [*ESTIMATORS, "network", "recurrent", "choice", "range", "function"]
ENTRY_POINT = {"neurodiverse.pickling.restore"}


def stored(name, version=1):
    return pickle.loads((DATA / f"pickles-format-{version}" / f"{name}.pickle").read_bytes())


def repickled(model):
    return pickle.loads(pickle.dumps(model))


def named_globals(model):
    names = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(model))).load()
    return names


def gene_bits(network):
    return [(array.shape, array.dtype, array.tobytes()) for array in network.genes]


def run_fresh(code, *objects):
    command = [sys.executable, "-c", f"import copy, pickle, sys\nif True:{code}"]
    return subprocess.check_output(command, input=pickle.dumps(objects)).decode().strip()


@pytest.mark.usefixtures("registries")
@pytest.mark.parametrize("name", [*MODELS, "pipeline", "population", "result"])
@pytest.mark.parametrize("version", [1, 2])
def test_stored_pickles_always_open(version, name):
    expected = json.loads((DATA / f"pickles-format-{version}" / "observed.json").read_bytes())[name]
    model = stored(name, version)
    found, again = observe(model), observe(repickled(model))
    for key, numbers in expected.items():
        assert_allclose(found[key], numbers, rtol=1e-6, atol=1e-4, err_msg=key)
        assert_array_equal(again[key], found[key], err_msg=key)


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize("version", [1, 2])
def test_stored_estimators_export_as_their_files_do(version, name, tmp_path):
    (model := stored(name, version)).save(tmp_path / "model.json")
    loaded = nd.load(tmp_path / "model.json")
    for export in (nd.to_text, nd.to_latex, nd.to_c, nd.to_onnx):
        assert export(model) == export(loaded)
    if name == "condition":
        assert model.condition == nd.Condition("joint", 2, "error", nd.Stagnation(2, 0))
    if name == "classifier":
        assert model.classes_.tolist() == ["größe", "high", "low"]


@pytest.mark.usefixtures("registries")
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("version", [1, 2])
def test_a_new_pickle_names_only_the_entry_point(version, name):
    observe(model := stored(name, version))
    assert named_globals(model) == ENTRY_POINT


def test_a_fresh_fit_names_only_the_entry_point():
    table = TABLE.assign(day=pd.date_range("2024-01-01", periods=40, tz="Asia/Tokyo"), x=X[:, 1])
    model = nd.DiverseRegressor(n_members=2, effort=0.1, random_state=0).fit(table, Y)
    assert str(model.logbook_)  # printing leaves attributes behind
    assert named_globals([model, model.from_front(0)]) == ENTRY_POINT
    assert_array_equal(repickled(model).predict(table), model.predict(table))


def test_a_pickle_holds_the_body_of_a_model_file(tmp_path):
    model, path = stored("classifier"), tmp_path / "model.json"
    version, body, _ = model.__reduce_ex__(4)[1]
    write_document(path, "model", version, json.loads(zlib.decompress(body)))
    assert_array_equal(nd.load(path).predict_proba(TABLE), model.predict_proba(TABLE))
    with pytest.raises(ValueError, match=r"has format 3.*Upgrade"):
        restore(version + 1, body, [])
    with pytest.raises(ValueError, match="damaged"):
        restore(version, body[:-9], [])


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        ("numbers", "AAAA", "do not fit"),
        ("linked", "", "do not fit"),
        ("active", [True], "do not fit"),
        ("active", [True] * 9, "needs an output"),
        ("activations", ["product"], "do not fit"),
        ("outputs", ["swish"] * 7, "Unknown output 'swish'"),
    ],
)
def test_whole_genes_are_checked(place, value, message):
    version, body, _ = random_network(0).__reduce_ex__(4)[1]
    body = json.loads(zlib.decompress(body))
    body["network"]["genes"][place] = value
    with pytest.raises(ValueError, match=message):
        restore(version, zlib.compress(json.dumps(body).encode()), [])


@given(st.integers(0, 10_000), st.integers(0, 5), st.booleans(), st.booleans())
def test_every_gene_is_kept_to_the_bit(seed, max_hidden, recurrent, is_scaled):
    genes = random_network(seed, 2, max_hidden, 1, recurrent=recurrent).genes
    genes.weight.flat[:2], genes.bias[0, -1] = [np.nan, -0.0], -np.inf
    scaling = Scaling((1e9, 0.1), (3, np.float64(0.5)), (0.0,), (2.0,)) if is_scaled else None
    twin = repickled(network := nd.Network(genes, recurrent, scaling))
    assert gene_bits(twin) == gene_bits(network)
    assert (twin.recurrent, twin.scaling) == (recurrent, scaling)
    assert all(array.flags.writeable for array in twin.genes)
    assert named_globals(network) == ENTRY_POINT


@pytest.mark.parametrize("actions", ACTIONS)
def test_a_policy_acts_the_same(actions):
    policy = random_policy(ACTIONS[actions])
    expected = play(policy, episode())
    for twin in (repickled(policy), copy.copy(policy), copy.deepcopy(policy)):
        assert_array_equal([*map(twin, episode())], expected, strict=True)
    assert named_globals(policy) == ENTRY_POINT
    policy.network.note = "kept"
    assert repickled(policy).network.note == "kept"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("random_state", np.random.default_rng(1)),
        ("random_state", np.random.RandomState(1)),
        ("random_state", np.int8(3)),
        ("functions", {"tanh"}),
        ("functions", np.array(["product", "tanh"])),
        ("functions", function_set("thesis")),
        ("class_weight", {decimal.Decimal(1): 2}),
        ("verbose", print),
        ("effort", np.nan),
        ("note", {"any": [1, b"thing"]}),
        ("classes_", np.array([b"a", b"b", b"c"])),
        ("classes_", np.array([pd.Timestamp(i, tz="Asia/Tokyo") for i in range(3)])),
        ("n_features_in_", 7),
        ("signature_", "replaced"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_a_file_lacks_is_kept_too(name, value):
    setattr(model := stored("classifier"), name, value)
    twin = repickled(model)
    assert vars(twin).keys() == vars(model).keys()
    assert pickle.dumps(getattr(twin, name)) == pickle.dumps(repickled(value))
    assert list(map(gene_bits, twin.networks_)) == list(map(gene_bits, model.networks_))


def test_an_edited_history_and_a_deleted_attribute_are_kept():
    model = stored("regressor")
    model.logbook_[0]["note"] = "text"
    assert repickled(model).logbook_[0]["note"] == "text"
    del model.n_features_in_
    assert not hasattr(repickled(model), "n_features_in_")


class OwnNetwork(nd.Network):
    pass


class OwnRegressor(nd.DiverseRegressor):
    def __init__(self, depth=1):
        super().__init__(n_members=1, max_hidden=1, effort=0.01, random_state=0)
        self.depth = depth


def test_edited_members_are_kept():
    model = stored("regressor")
    first = model.networks_[0]
    scaled = nd.Network(first.genes, scaling=Scaling((1.0,) * 4, (2.0,) * 4, (0.0,), (1.0,)))
    for members in ([], [first, scaled], [OwnNetwork(first.genes)], [random_network(0)]):
        model.networks_ = members
        for own, twin in zip(members, repickled(model).networks_, strict=True):
            assert (type(twin), repr(twin)) == (type(own), repr(own))
            assert gene_bits(twin) == gene_bits(own)
    model.networks_ = [first, first, copy.deepcopy(first)]
    one, same, other = repickled(model).networks_
    assert one is same is not other


@pytest.mark.parametrize("duplicate", [repickled, copy.deepcopy])
def test_subclasses_unfitted_estimators_and_cycles_are_kept(duplicate):
    model = OwnRegressor(depth=3).fit(X, Y)
    twin = duplicate(model)
    assert (type(twin), twin.depth) == (OwnRegressor, 3)
    assert_array_equal(twin.predict(X), model.predict(X))
    assert vars(duplicate(nd.DiverseClassifier(effort=2))) == vars(nd.DiverseClassifier(effort=2))
    model = stored("regressor")
    model.networks_[0].owner = model
    twin = duplicate(model)
    assert twin.networks_[0].owner is twin


def test_cloudpickle_still_takes_what_pickle_cannot():
    model = stored("regressor")
    model.double = lambda x: 2 * x
    assert cloudpickle.loads(cloudpickle.dumps(model)).double(4) == 8


def test_only_a_deep_copy_has_genes_of_its_own():
    model = stored("regressor")
    assert copy.copy(model).networks_ is model.networks_
    network = model.networks_[0]
    assert copy.copy(network).genes.weight is network.genes.weight
    deep = copy.deepcopy(model).networks_[0]
    assert not np.shares_memory(deep.genes.weight, network.genes.weight)


@pytest.mark.usefixtures("registries")
def test_functions_travel_even_in_an_empty_slot_or_a_parameter():
    nd.register_output(hump)
    nd.register_output(lambda a, shape: -a, name="minus")
    network, model = random_network(0), stored("regressor")
    network.genes.output[:], network.genes.active[0, 0] = 0, False
    network.genes.output[0, 0] = OUTPUTS.number("minus")
    code = """
        network, model = pickle.load(sys.stdin.buffer)
        from neurodiverse.functions import OUTPUTS
        print(OUTPUTS[network.genes.output[0, 0]].name, *OUTPUTS.names[-2:])"""
    model.functions = ["inner_product", "hump"]
    assert run_fresh(code, network, model) == "minus minus hump"


@pytest.mark.usefixtures("registries")
def test_a_function_from_another_python_must_be_registered_first():
    pickled = (DATA / "function-python-3.11.pickle").read_bytes()
    with pytest.raises(ValueError, match=r"another version of Python.*register_output.*'hump'"):
        pickle.loads(pickled)
    nd.register_output(hump)
    assert_allclose(pickle.loads(pickled).predict([[1, 2]]), [[0.36063313]], rtol=1e-5)


@pytest.mark.usefixtures("registries")
def test_a_recipe_is_loaded_unless_it_records_another_python():
    unmarked = cloudpickle.dumps(("output", "minus", lambda a, shape: -a, None))
    with pytest.raises(ValueError, match="another version of Python"):
        revive([unmarked + b"\0\0\r\n"])
    revive([unmarked])
    assert OUTPUTS[OUTPUTS.number("minus")].recipe.endswith(MAGIC_NUMBER)


def test_copies_and_populations_need_no_pydantic_and_networks_no_scikit_learn():
    code = """
        import neurodiverse as nd
        result, = pickle.load(sys.stdin.buffer)
        pickle.dumps(result), copy.copy(result.best), copy.deepcopy(result.best)
        print("pydantic" in sys.modules)
        pickle.loads(pickle.dumps(result.best))
        print("sklearn" in sys.modules)"""
    assert run_fresh(code, stored("result")).split() == ["False", "False"]
