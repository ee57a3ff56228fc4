"""`FormulaRegressor` around its search: tables, settings, the front, files and pickles."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import neurodiverse as nd
from neurodiverse.functions import OUTPUTS
from neurodiverse.saving.files import restore_body
from neurodiverse.symbolic.expressions import Variable, call
from tests.formulas import ABC, A, B, C, holding, plus, searching, times
from tests.saved import LATER_SHOPS, SHOPS

LAW = plus(times(1e-30, A, (B, -1.5)), times(np.pi, call("log", C)), offset=0.1)
Y = pd.Series(np.arange(12.0), name="force")


@parametrize_with_checks([nd.FormulaRegressor(effort=0.02, random_state=0)])
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


def test_the_search_gets_the_settings_and_the_rows_that_count(capsys):
    settings = {"max_size": 9, "effort": 0.5, "max_time": 2.0, "n_jobs": 2}
    model = nd.FormulaRegressor(functions=["sin", "sqrt", "exp", "sine"], verbose=True, **settings)
    with searching(A) as search:
        model.fit(ABC.assign(b=ABC["b"].mask(ABC.index == 11)) * 1e30, Y, np.arange(12))
    (X, y, weights, _), options = search.call_args
    np.testing.assert_array_equal(X, ABC[1:11] * 1e30)
    np.testing.assert_array_equal(y, Y[1:11])
    np.testing.assert_allclose(weights / weights[0], np.arange(1, 11))
    assert options.items() >= (settings | {"functions": ("sine", "exp")}).items()
    assert "100%" in capsys.readouterr().err


def test_a_column_that_is_mostly_missing_is_filled_and_costs_no_rows():
    with searching(A) as search:
        model = nd.FormulaRegressor().fit(ABC.assign(b=[1, 2, 9, *[np.nan] * 9]), Y)
    assert search.call_args_list[0].args[0][:, 1].tolist() == [1, 2, 9, *[2] * 9]
    np.testing.assert_array_equal(model.predict(ABC.assign(b=np.inf, c="?")), ABC["a"])


@pytest.mark.parametrize(
    ("settings", "X", "y", "cause"),
    [
        ({"functions": "all"}, ABC, Y, "'auto' or a list"),
        ({"functions": ["tan"]}, ABC, Y, "Unknown output 'tan'"),
        ({"max_size": 0}, ABC, Y, "max_size"),
        ({"max_time": -1}, ABC, Y, "max_time"),
        ({"n_jobs": 0}, ABC, Y, "n_jobs"),
        ({}, ABC, ABC, "one target"),
        ({}, ABC, Y.mask(Y == 3), "NaN"),
        ({}, ABC.assign(b=np.inf), Y, "'b' holds infinity"),
        ({}, ABC.set_axis([1, "1", 2], axis=1), Y, "names"),
    ],
)
def test_a_bad_fit_names_its_cause_and_leaves_the_earlier_model(settings, X, y, cause):
    model = holding(A).set_params(**settings)
    with pytest.raises((ValueError, TypeError), match=cause):
        model.fit(X, y)
    assert model.formula_ == "a"


def test_the_front_lists_each_formula_and_gives_any():
    with searching(B, times(2, A, C)):
        model = nd.FormulaRegressor().fit(ABC, Y)
    assert model.front_.drop(columns="error").to_numpy().tolist() == [
        [1, "7", (), False],
        [1, "b", ("b",), False],
        [4, "2*a*c", ("a", "c"), True],
    ]
    assert model.from_front(1).to_text() == "force = b"
    assert model.from_front(0).predict(ABC).tolist() == [7] * 12
    assert model.formula_ == model.from_front(-1).formula_ == "2*a*c"
    ax = nd.plot_front(model)
    assert ax.collections[1].get_offsets().tolist() == [[4, pytest.approx(0.01)]]
    plt.close(ax.figure)
    with pytest.raises(TypeError, match="not a FormulaRegressor"):
        nd.plot_network(model)


@pytest.mark.parametrize("use", [nd.to_text, nd.to_c, nd.plot_front, lambda model: model.formula_])
def test_an_unfitted_model_says_so(use):
    with pytest.raises(NotFittedError):
        use(nd.FormulaRegressor())


def reloaded(model, folder):
    model.save(folder / "model.json")
    return nd.load(folder / "model.json")


def unpickled(model, folder):
    data = pickle.dumps(model)
    assert b"symbolic" not in data  # so its classes are free to change
    return pickle.loads(data)


@pytest.mark.parametrize("copy", [reloaded, unpickled])
def test_a_model_comes_back_exactly(copy, tmp_path):
    n_variables = 4 + SHOPS["town"].nunique()
    expression = plus(LAW, *(times(1 / i, Variable(i)) for i in range(1, n_variables)))
    model = holding(expression, SHOPS, functions=["log"], max_size=99)
    for one in (model, model.from_front(0)):
        twin = copy(one, tmp_path)
        assert (twin.to_text(), twin.get_params()) == (one.to_text(), one.get_params())
        pd.testing.assert_frame_equal(twin.front_, one.front_)
        np.testing.assert_array_equal(twin.predict(LATER_SHOPS), one.predict(LATER_SHOPS))


def test_a_saved_file_keeps_its_meaning():
    model = nd.load(Path(__file__).parent / "data" / "models-format-2" / "formula.json")
    assert model.formula_ == "pi*log(c) + 1e-30*a/b**(3/2) + 0.1"


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([{"variable": 3}], "no column gives variable 3"),
        ([{"variable": 0}, {"variable": 1}], "no operation joins"),
        ([{"variable": 0}, {"exponents": [1.0, 2.0]}], "lacks an operand"),
        ([{"variable": 0}, {"exponents": [0.0]}], "exponent 0"),
        ([{"variable": 0}, {"function": "swish"}], "register"),
        ([{"variable": 0}, *[{"function": "exp"}] * 2000], "nested"),
    ],
)
def test_a_damaged_formula_is_refused(nodes, cause, tmp_path):
    holding(A).save(tmp_path / "model.json")
    body = json.loads((tmp_path / "model.json").read_text())["body"]
    body["front"][1]["nodes"] = nodes
    with pytest.raises(ValueError, match=cause):
        restore_body(json.dumps(body), "The file")


def test_a_pickle_carries_a_users_function_and_a_file_asks_for_it(registries, tmp_path):
    nd.register_output(lambda a, shape: a * a * a, lambda a, shape: 3 * a * a, name="cube")
    model = holding(call("cube", A))
    model.save(tmp_path / "model.json")
    data = pickle.dumps(model)
    OUTPUTS._functions.pop()
    with pytest.raises(ValueError, match="cube"):
        nd.load(tmp_path / "model.json")
    np.testing.assert_allclose(pickle.loads(data).predict(ABC), ABC["a"] ** 3)


def test_fitting_predicting_and_printing_need_no_sympy():
    script = """
import sys, neurodiverse as nd
model = nd.FormulaRegressor(effort=0.01).fit([[1], [2], [3], [4]], [2, 4, 6, 8])
model.predict([[5]]), repr(model), model.front_, model.to_latex()
sys.exit("sympy" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
