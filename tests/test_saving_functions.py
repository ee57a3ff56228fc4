"""Model files and users' own functions."""

import json

import numpy as np
import pytest
from matplotlib.figure import Figure

import neurodiverse as nd
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from tests.networks import one_neuron
from tests.policies import episode

X = episode((2,))


def bump(a, shape):
    return 1 / (1 + a * a)


def last(x, w, c, n):
    return w[n - 1] * x[n - 1]


def forget(registry, name):
    registry._functions[:] = [function for function in registry if function.name != name]


def test_a_file_needs_the_very_functions_that_its_networks_use(registries, tmp_path):
    nd.register_output(bump)
    nd.register_activation(last)
    genes, path = one_neuron("last", "bump", 2), tmp_path / "own.json"
    genes.linked[:], genes.weight[:] = True, 0.7
    expected = nd.Network(genes).predict(X)
    nd.save(nd.Network(genes), path)
    stored = json.loads(path.read_bytes())["body"]["user_functions"]
    assert [one["name"] for one in stored] == ["last", "bump"]

    forget(OUTPUTS, "bump")
    with pytest.raises(ValueError, match=r"own.json .*nd.register_output\(function, name='bump'\)"):
        nd.load(path)
    nd.register_output(lambda a, shape: 1 / (1.001 + a * a), name="bump")
    with pytest.raises(ValueError, match=r"own.json .*output 'bump'.*computes something else"):
        nd.load(path)
    forget(OUTPUTS, "bump")
    nd.register_output(lambda a, shape: (a**2 + 1) ** -1, name="bump")
    np.testing.assert_allclose(nd.load(path).predict(X), expected, rtol=1e-6)
    forget(ACTIVATIONS, "last")
    with pytest.raises(ValueError, match=r"nd.register_activation\(function, name='last'\)"):
        nd.load(path)


def test_a_function_that_only_the_history_mentions_is_not_needed(registries, tmp_path):
    nd.register_output(bump, lambda a, shape: -2 * a / (1 + a * a) ** 2)
    options = {"n_members": 1, "max_hidden": 2, "effort": 0.1, "random_state": 0}
    model = nd.DiverseRegressor(functions=["inner_product", "identity", "bump"], **options)
    model.fit(X, bump(3 * X[:, 0], None))
    nd.save(model, tmp_path / "uses.json")
    for network in [*model.networks_, *(one for point in model._front for one in point.networks)]:
        network.genes.output[:] = OUTPUTS.number("identity")
    nd.save(model, tmp_path / "mentions.json")

    forget(OUTPUTS, "bump")
    with pytest.raises(ValueError, match="output 'bump', which is not registered"):
        nd.load(tmp_path / "uses.json")
    loaded = nd.load(tmp_path / "mentions.json")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.logbook_ == model.logbook_
    assert "bump" in loaded.signature_.functions.outputs
    nd.plot_signature(loaded, Figure().add_subplot())
    bands = nd.plot_usage(loaded, Figure().add_subplot(), show="outputs").patches
    assert "bump" in [band.get_label() for band in bands]
    nd.save(loaded, tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == (tmp_path / "mentions.json").read_bytes()


def test_a_file_keeps_a_built_in_function_whose_name_is_taken(registries, tmp_path):
    genes, path = one_neuron("inner_product", "relu", 2), tmp_path / "relu.json"
    genes.linked[:], genes.weight[:] = True, 0.7
    nd.save(nd.Network(genes), path)
    nd.register_output(bump, name="relu")
    np.testing.assert_array_equal(nd.load(path).predict(X), nd.Network(genes).predict(X))
