"""What laws need of the exports: domains, double precision, and functions under their own names."""

import numpy as np
import pytest

import neurodiverse as nd
from neurodiverse.export.graph import Graph, mark_outputs, trace
from neurodiverse.export.terms import Term
from neurodiverse.functions import builtin
from neurodiverse.tables import Column
from tests import oracle
from tests.exported import assert_agrees, run_c, run_latex, run_onnx, run_sympy, run_text
from tests.networks import one_neuron

EXPORTS = [run_c, run_onnx, run_sympy, run_text, run_latex]


class Laws(list):
    """A model with an output for each of some functions of one column."""


@trace.register
def _trace_laws(laws: Laws, detail):
    outputs = mark_outputs([law(Term("input", 0)) for law in laws])
    targets = [Column(f"y{i}", "number") for i in range(len(laws))]
    return Graph([Column("x0", "number")], outputs, targets, takes_gaps=False)


@pytest.mark.parametrize("run", EXPORTS)
def test_operations_keep_their_precision_and_their_domain(run):
    laws = Laws([np.sqrt, np.arcsin, np.cos, np.abs, np.rint, lambda x: np.arcsin(x) * x])
    laws += [lambda x, w=w: (-2 * x) ** w for w in (-3, -1.5, 0.25, 2, 3, 5)]
    laws += [lambda x: (1 - 0.25 * x**2) ** 1.5, lambda x: (2 * x) / (-4 * np.sqrt(x))]
    laws += [lambda x: builtin.log(x, 1.0), lambda x: builtin.relu(np.sqrt(x) - 1, 1.0)]
    laws += [lambda x: builtin.softplus(np.arcsin(x), 1.0)]
    sizes = np.array([1e-30, 1e-9, 0.2, 0.4999, 0.5001, 0.9, 1 - 1e-12, 1, 1 + 1e-12, 2.7])
    X = np.r_[sizes, -sizes, np.nan][:, None]
    with np.errstate(invalid="ignore"):
        expected = np.column_stack([law(X[:, 0]) for law in laws])
    tolerance = 1e-11 if run in (run_text, run_latex) else 1e-14  # these have 12 digits
    np.testing.assert_allclose(run(laws, X, ["x0"], len(laws)), expected, rtol=tolerance)


def neuron(activation, output, weights):
    genes = one_neuron(activation, output, len(weights))
    genes.linked[0, 1, :-1], genes.weight[0, 1, :-1] = True, weights
    return nd.Network(genes)


@pytest.mark.parametrize(
    ("output", "text", "latex", "formula"),
    [
        ("softplus", "softplus(2*x0)", r"\operatorname{softplus}\left(2\,X\right)", None),
        ("relu", "relu(2*x0)", r"\operatorname{relu}\left(2\,X\right)", "Max(0, 2*x0)"),
        ("absolute", "2*abs(x0)", r"2\,\left|X\right|", "2*Abs(x0)"),
        ("log", "log(2*x0)", r"\log\left(2\,X\right)", "log(2*x0)"),
        ("arcsine", "arcsin(2*x0)", r"\arcsin\left(2\,X\right)", "asin(2*x0)"),
    ],
)
def test_an_output_is_written_by_its_name(output, text, latex, formula):
    network = neuron("inner_product", output, [2])
    assert nd.to_text(network) == f"y = {text}"
    assert nd.to_latex(network) == [r"\text{y} = " + latex.replace("X", r"\text{x0}")]
    assert formula is None or str(nd.to_sympy(network)[0]) == formula


def test_a_distance_over_one_link_is_an_absolute_value():
    network = neuron("euclidean", "identity", [3])
    assert nd.to_text(network) == "y = abs(x0 - 3)"
    assert str(nd.to_sympy(network)[0]) == "Abs(x0 - 3)"


@pytest.mark.parametrize(
    ("exponents", "text"),
    [
        ([1, 1, -2], "x0*x1/x2^2"),
        ([0, -1, -3], "1/(x1*x2^3)"),
        ([0.5, 1.25, -1.75], "sqrt(abs(x0))*sign(x1)*abs(x1)^1.25/abs(x2)^1.75"),
        ([0, 0, 0], "1"),
    ],
)
def test_a_power_product_is_written_as_powers(exponents, text, rng):
    network, X = neuron("power_product", "identity", exponents), rng.normal(size=(20, 3))
    assert nd.to_text(network) == f"y = {text}"
    for run in EXPORTS:
        assert_agrees(run, network, X, oracle.predict(network.genes, 0, X), tolerance=1e-12)
