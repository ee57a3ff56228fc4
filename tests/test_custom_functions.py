import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
import sympy
from scipy.special import expit
from sklearn.model_selection import cross_val_score

import neurodiverse as nd
from neurodiverse.functions import ACTIVATIONS, OUTPUTS, routines
from tests.exported import onnx_session
from tests.networks import one_neuron

pytestmark = pytest.mark.usefixtures("registries")


def logistic(a):
    return 1 / (1 + np.exp(-a))


def swish(a, shape):
    return a * logistic(a)


def swish_derivative(a, shape):
    return logistic(a) * (1 + a * (1 - logistic(a)))


def cubic(x, w, c, n):
    total = 0.0
    for i in range(n):
        total += w[i] * (x[i] - c[i]) ** 3
    return total


def cubic_derivatives(x, w, c, n, i, a):
    by_input = 3 * w[i] * (x[i] - c[i]) ** 2
    return by_input, (x[i] - c[i]) ** 3, -by_input


@pytest.fixture
def registered():
    nd.register_output(swish, swish_derivative)
    nd.register_activation(cubic, cubic_derivatives)


def cubic_swish(weights, centres):
    genes = one_neuron("cubic", "swish", 3)
    genes.linked[0, 1, [0, 2]] = True
    genes.weight[0, 1, [0, 2]], genes.centre[0, 1, [0, 2]] = weights, centres
    return nd.Network(genes)


def truth(X):
    a = (X[:, [0, 2]] - [0.3, -0.2]) ** 3 @ [0.5, -0.4]
    return a * expit(a)


def test_they_run_and_refine_without_recompiling_the_others(rng):
    before = routines.addresses()[1].tolist()
    nd.register_output(swish, swish_derivative)
    nd.register_activation(cubic, cubic_derivatives)
    assert routines.addresses()[1].tolist()[:-1] == before
    X = rng.normal(size=(100, 3))
    exact = cubic_swish([0.5, -0.4], [0.3, -0.2])
    np.testing.assert_allclose(exact.predict(X)[:, 0], truth(X), atol=1e-5)
    problem, rough = nd.Supervised(X, truth(X)), cubic_swish([0.3, -0.2], [0, 0])
    problem.refine(rough, steps=300)
    assert problem.evaluate(rough) < 1e-5


def test_the_whole_vocabulary(rng):
    @nd.register_output
    def odd(a, shape):
        return np.where((a > -1) & (a != 0.5), abs(a) ** 2, (3 + a * a) ** -1) + shape

    genes, a = one_neuron("inner_product", "odd", 1), np.r_[0.5, rng.normal(size=70)]
    genes.linked[0, 1, 0] = genes.weight[0, 1, 0] = 1
    np.testing.assert_allclose(nd.Network(genes).predict(a[:, None])[:, 0], odd(a, 0.8), rtol=1e-5)


def test_comparisons_count_as_numbers_also_in_exports(rng):
    def votes(x, w, c, n):
        total = 0.0
        for i in range(n):
            total += (x[i] > c[i]) | (x[i] < -1)
        return total

    nd.register_activation(votes)
    nd.register_output(lambda a, shape: a * (a > 1), lambda a, shape: a > 1, name="gate")
    genes, X = one_neuron("votes", "gate", 6), rng.normal(size=(50, 6))
    genes.linked[0, 1, :6] = True
    network, count = nd.Network(genes), ((X > 0) | (X < -1)).sum(axis=1)
    np.testing.assert_array_equal(network.predict(X)[:, 0], count * (count > 1))
    session = onnx_session(network)
    np.testing.assert_array_equal(session.run(None, {"X": X})[0], network.predict(X))
    formula = sympy.lambdify(sympy.symbols("x:6"), nd.to_sympy(network)[0])
    np.testing.assert_array_equal(formula(*X.T), count * (count > 1))


def test_a_function_keeps_the_values_that_it_was_registered_with():
    def scaled(a):
        return factor * a

    for factor in (2.0, 5.0):
        nd.register_output(lambda a, shape: np.sin(scaled(a)), name=f"sin{factor:.0f}")
    for factor in (5, 2):
        genes = one_neuron("inner_product", f"sin{factor}", 1)
        genes.linked[0, 1, 0] = genes.weight[0, 1, 0] = 1
        assert nd.Network(genes).step([1.0])[0] == pytest.approx(np.sin(factor))
        factor, name = 0, f"sin({factor}*x0)"
        assert name in nd.to_text(nd.Network(genes))


def test_signatures_and_complexification_take_them_in(registered, problem):
    result = nd.evolve(problem, condition="JSI-FB", population_size=20, generations=110)
    assert np.isfinite(result.signature.pair_error[-1, -1])
    assert ("cubic", "swish") in result.pool
    assert "swish" not in nd.Pool.full("thesis").functions.outputs


def test_a_name_that_formulas_use_may_be_taken():
    def on_a_line(output):
        genes = one_neuron("inner_product", output, 1)
        genes.linked[0, 1, 0] = genes.weight[0, 1, 0] = 1
        return nd.Network(genes)

    earlier, before = on_a_line("relu"), nd.Pool.full().functions
    nd.register_output(swish)
    for _ in range(2):
        nd.register_output(lambda a, shape: np.maximum(a, 0.5 * a), name="relu")
    nd.register_activation(lambda x, w, c, n: abs(x[0]), name="absolute")
    # Seeded runs and checkpoints count on this order.
    assert nd.Pool.full().functions.outputs == (*before.outputs, "swish", "relu")
    assert nd.Pool.full().functions.activations == (*before.activations, "absolute")
    networks = on_a_line("relu"), on_a_line("builtin.relu"), earlier
    for copies in (networks, pickle.loads(pickle.dumps(networks))):
        assert [network.predict([[-2.0]]).item() for network in copies] == [-1, 0, 0]
    assert OUTPUTS.builtin_number("relu") == earlier.genes.output[0, 1]
    with pytest.raises(ValueError, match="another function has that name"):
        nd.register_output(swish, name="relu")


def test_refinement_names_a_function_without_a_derivative(problem):
    nd.register_output(swish)
    settings = {"functions": ["inner_product", "swish"], "refine": True, "generations": 1}
    with pytest.raises(ValueError, match="'swish' has no derivative"):
        nd.evolve(problem, **settings)
    nd.register_output(swish, swish_derivative)
    assert nd.evolve(problem, **settings).error < 2
    assert OUTPUTS.names.count("swish") == 1


def test_they_reach_worker_processes(registered, rng):
    X, settings = rng.normal(size=(100, 3)), {"functions": ["cubic", "swish"], "random_state": 0}
    problem = nd.Objective(lambda network: np.abs(network.predict(X)[:, 0] - truth(X)).mean(), 3, 1)
    assert len({nd.evolve(problem, generations=2, n_jobs=n, **settings).error for n in (1, 2)}) == 1
    model = nd.DiverseRegressor(n_members=2, effort=0.1, **settings)
    alone, shared = (cross_val_score(model, X, truth(X), cv=2, n_jobs=n) for n in (1, 2))
    np.testing.assert_array_equal(alone, shared)


def test_a_process_that_numbers_them_otherwise(registered, rng):
    network, X = cubic_swish([0.5, -0.4], [0.3, -0.2]), rng.normal(size=(5, 3))
    code = """if True:
        import pickle, sys, neurodiverse as nd
        nd.register_output(lambda a, shape: -a, name="minus")
        network, X = pickle.load(sys.stdin.buffer)
        print(network.predict(X).tolist())"""
    printed = subprocess.check_output(
        [sys.executable, "-c", code], input=pickle.dumps((network, X))
    )
    assert printed.decode().strip() == str(network.predict(X).tolist())


@pytest.mark.parametrize(
    ("kind", "function", "derivative", "name", "message"),
    [
        ("output", lambda a, shape: a, None, None, "needs a name"),
        ("output", lambda a, shape: a, None, "tanh", "another function has that name"),
        ("output", lambda a, shape: a, None, "swish", "another function has that name"),
        ("output", lambda a, shape: a, None, "cubic", "another function has that name"),
        ("output", lambda a: a, None, "f", r"must take \(a, shape\)"),
        ("output", lambda a, shape: a if a > 0 else 0, None, "f", "np.where"),
        ("output", lambda a, shape: math.tanh(a), None, "f", "many rows at once"),
        ("output", lambda a, shape: np.log(a), None, "f", "NaN or infinity"),
        ("output", lambda a, shape: np.log(a + 3.3), None, "f", "NaN or infinity"),
        ("output", lambda a, shape: np.arctan(a), None, "f", "cannot be compiled"),
        ("output", lambda a, shape: a - a.mean(), None, "f", "cannot be compiled"),
        ("output", lambda a, shape: np.minimum(swish(a, 0), 20), None, "swish", "another function"),
        ("activation", lambda x, w, c, n: x[n if n == 11 else 0], None, "f", "no link 11"),
        ("output", swish, lambda a, shape: logistic(a), "f", "finite differences"),
        ("output", np.tanh, None, "f", "plain Python functions"),
        ("activation", lambda x, w, c, n: x[1], None, "f", "no link 1"),
        ("activation", lambda x, w, c, n: x[-1], None, "f", "no link -1"),
        ("activation", cubic, lambda x, w, c, n, i, a: a, "f", "must return the derivatives"),
        ("activation", lambda x, w, c, n: c[0], lambda *_: (0, 0, 0), "f", r"by c\[i\]"),
    ],
)
def test_a_faulty_function_is_refused(request, kind, function, derivative, name, message):
    if name in ("swish", "cubic"):  # registering them takes a second
        request.getfixturevalue("registered")
    before = ACTIVATIONS.names + OUTPUTS.names
    with pytest.raises((ValueError, TypeError), match=message):
        getattr(nd, f"register_{kind}")(function, derivative, name=name)
    assert ACTIVATIONS.names + OUTPUTS.names == before


def test_records_know_which_functions_read_their_extra_parameter():
    nd.register_output(swish)
    nd.register_output(lambda a, shape: np.minimum(a, 50 + shape), name="capped")
    nd.register_activation(cubic)
    readers = {
        name
        for registry in (ACTIVATIONS, OUTPUTS)
        for name in np.array(registry.names)[registry.reads_extra]
    }
    assert readers == {"scaled_distance", "manhattan", "cubic", "sigmoid", "gaussian_ii", "capped"}
