import itertools
import math

import numpy as np
import pytest
import sympy

import neurodiverse as nd
from neurodiverse.functions import ACTIVATIONS, OUTPUTS, Function
from neurodiverse.network import blank_genes
from tests import oracle
from tests.exported import (
    assert_agrees,
    assert_slope_agrees,
    run_c,
    run_latex,
    run_onnx,
    run_sympy,
    run_text,
)
from tests.networks import of_any_functions, one_neuron, random_genes

each_export = pytest.mark.parametrize("run", [run_c, run_onnx, run_sympy, run_text, run_latex])


@each_export
@pytest.mark.parametrize("n_links", [0, 1, 2, 5])
def test_every_pair_agrees_with_predict(run, n_links, rng):
    pairs = list(itertools.product(range(len(ACTIVATIONS)), range(len(OUTPUTS))))
    genes = random_genes(rng, 1, 6, 0, len(pairs))
    genes.activation[0], genes.output[0] = np.transpose(pairs)
    genes.linked[0] = rng.random((len(pairs), 6)).argsort() < n_links
    network, X = nd.Network(genes), rng.normal(size=(30, 6))
    assert_agrees(run, network, X, network.predict(X))


@each_export
@pytest.mark.parametrize("seed", range(4))
def test_hidden_neurons_agree_with_the_oracle(run, seed):
    rng = np.random.default_rng(seed)
    genes, X = of_any_functions(rng, rng.normal(size=(30, 3)), 6, 2)
    assert_agrees(run, nd.Network(genes), X, oracle.predict(genes, 0, X), tolerance=1e-5)


def leaky_total(x, w, c, n):
    total = 0.0
    for i in range(n):
        total = total * 0.5 + (i + 1) * w[i] * x[i] - c[n - 1 - i]
    return total


def two_totals(x, w, c, n):
    above, below, least = 2.0, x[0], math.inf
    for i in range(n):
        above += np.where(w[i] > 0, np.cos(x[i]) ** 3, -np.rint(x[i] * np.float32(2)))
        below /= 1 + abs(w[i])
        least = np.minimum(least, c[i])
    return above / (2 + below**2) - least


def neighbours(x, w, c, n):
    total = x[0] - x[1]
    for i in range(2, n):
        total = np.where(x[i] != x[i - 1], total - x[i], total) + np.where(x[i] <= c[i], x[0], 1)
    return total


def every_other(x, w, c, n):
    total, product = 1.0, 1.0
    for i in range(0, n, 2):
        total -= x[i]
    for i in range(n):
        product *= (total - x[i]) ** -2 + w[i]
    return np.tanh(product) + (x[0] + x[1]) * x[2] + (x[0] * x[1] + x[2])


def network_of(definition, monkeypatch, rng):
    functions = [Function(definition.__name__, definition, definition, False, False, False)]
    monkeypatch.setattr(ACTIVATIONS, "_functions", functions)
    genes = one_neuron(definition.__name__, "identity", 5)
    genes.linked[0, 1, :5] = True
    genes.weight[:], genes.centre[:] = rng.normal(size=(2, *genes.weight.shape))
    return nd.Network(genes)


@each_export
@pytest.mark.parametrize("definition", [leaky_total, two_totals, neighbours, every_other])
def test_a_new_function_needs_no_change_to_an_export(run, definition, monkeypatch, rng):
    network, X = network_of(definition, monkeypatch, rng), rng.normal(size=(30, 5))
    w, c = network.genes.weight[0, 1].astype(float), network.genes.centre[0, 1].astype(float)
    assert_agrees(run, network, X, definition(X.T.copy(), w, c, 5), tolerance=1e-6)


def branching(x, w, c, n):
    return x[0] if x[0] > 0 else w[0]


def unknown(x, w, c, n):
    return np.arctan(x[0])


@pytest.mark.parametrize(("definition", "cause"), [(branching, "np.where"), (unknown, "arctan")])
def test_a_function_that_cannot_be_traced_is_named(definition, cause, monkeypatch, rng):
    with pytest.raises(ValueError, match=f"'{definition.__name__}' cannot be exported.*{cause}"):
        nd.to_c(network_of(definition, monkeypatch, rng))


@pytest.mark.parametrize("activation", ACTIVATIONS.names)
def test_more_links_take_no_more_code(activation, rng):
    def sizes(n_links):
        genes = one_neuron(activation, "tanh", 1000)
        genes.linked[0, 1, :n_links] = True
        genes.weight[:] = rng.normal(size=genes.weight.shape)
        network = nd.Network(genes)
        nodes = [node for node in nd.to_onnx(network).graph.node if node.op_type != "Gather"]
        return len(nodes), len(nd.to_text(network)) / n_links

    (few_nodes, short), (many_nodes, long) = sizes(10), sizes(1000)
    assert many_nodes == few_nodes
    assert long < 2 * short


@pytest.mark.parametrize("run", [run_c, run_onnx, run_text])
def test_a_chain_may_be_deeper_than_the_stack(run, rng):
    genes = blank_genes(1, 1, 1100, 1)
    genes.active[:], genes.gain[:], genes.weight[:] = True, 1, 1
    genes.linked[0], genes.output[:] = np.eye(1101), OUTPUTS.number("sine")
    X = rng.normal(size=(5, 1))
    assert_agrees(run, nd.Network(genes), X, nd.Network(genes).predict(X))


def test_a_small_network_reads_well():
    genes = blank_genes(1, 3, 1, 1)
    genes.active[:], genes.gain[0], genes.bias[0] = True, [2, 1], [0.25, 0]
    genes.activation[0, 0] = ACTIVATIONS.number("scaled_distance")
    genes.output[0, 0] = OUTPUTS.number("sine")
    genes.weight[0], genes.centre[0, 0, 0] = [[1, -0.5, 0, 0], [0, 0, -0.5, 1]], 3
    genes.linked[:] = genes.weight != 0
    network = nd.Network(genes)
    assert (
        nd.to_text(network) == "h1 = sin(2*sqrt((x0 - 3)^2 + 0.25*x1^2) + 0.25)\ny = -0.5*x2 + h1"
    )
    assert nd.to_latex(network) == [
        r"h_{1} = \sin\left(2\,\sqrt{\left(\text{x0} - 3\right)^{2} + 0.25\,\text{x1}^{2}}"
        r" + 0.25\right)",
        r"\text{y} = -0.5\,\text{x2} + h_{1}",
    ]
    (formula,) = nd.to_sympy(network)
    assert str(formula) == "-0.5*x2 + sin(2*sqrt(0.25*x1**2 + (x0 - 3)**2) + 0.25)"
    assert float(formula.subs({"x0": 6, "x1": 8, "x2": 2})) == pytest.approx(math.sin(10.25) - 1)
    assert formula.diff(sympy.Symbol("x2")) == -0.5


def test_a_distance_has_a_real_derivative():
    genes = one_neuron("manhattan", "identity", 1)
    genes.linked[0, 1, 0], genes.weight[:], genes.centre[:] = True, -2, 1
    slope = nd.to_sympy(nd.Network(genes))[0].diff(sympy.Symbol("x0"))
    assert str(slope) == "2*sign(x0 - 1)"
    assert slope.diff(sympy.Symbol("x0")) == 0


@pytest.mark.parametrize(
    ("activation", "output"), list(zip(itertools.cycle(ACTIVATIONS.names), OUTPUTS.names))
)
def test_derivatives_agree_with_finite_differences(activation, output, rng):
    genes, X = one_neuron(activation, output, 3), rng.normal(size=(300, 3))
    genes.linked[0, 1, :3], genes.weight[0, 1, :3], genes.shape[:] = True, [0.5, -0.7, 0.4], 0.9
    X = oracle.rows_in_domain(genes, 0, X)[:60]
    network = nd.Network(genes)
    assert_slope_agrees(
        network,
        X,
        ["x0", "x1", "x2"],
        1,
        lambda step: network.predict(X + np.array([0, step, 0])),
        2e-3,
    )


def test_rounding_has_no_slope(monkeypatch, rng):
    network = network_of(lambda x, w, c, n: np.rint(x[0]) + x[0], monkeypatch, rng)
    assert nd.to_sympy(network)[0].diff(sympy.Symbol("x0")) == 1


@pytest.mark.parametrize("export", ["to_text", "to_sympy", "to_latex", "to_c", "to_onnx"])
def test_only_models_are_exported(export):
    with pytest.raises(TypeError, match=r"such as result\.best, .* estimator, not list"):
        getattr(nd, export)([])
    with pytest.raises(ValueError, match="not fitted"):
        getattr(nd, export)(nd.DiverseRegressor())
