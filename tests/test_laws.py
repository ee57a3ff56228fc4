"""Formulas within DiverseRegressor and DiverseClassifier."""

import copy
import pickle
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy.special import expit
from sklearn.metrics import log_loss, r2_score

import neurodiverse as nd
from neurodiverse.estimators import laws
from neurodiverse.estimators.blending import Blend
from neurodiverse.estimators.expressions import count_neurons
from neurodiverse.symbolic.expressions import call
from neurodiverse.symbolic.search import Formula
from tests.exported import assert_agrees, run_c, run_latex, run_onnx, run_sympy, run_text
from tests.formulas import A, B, C, plus, times

SMALL = {"n_members": 2, "max_hidden": 4, "effort": 0.5, "random_state": 0}
ROOT = times(1, A, (B, 0.5))
# Within the training range, beyond it, outside the root's domain, and with missing values.
ROWS = pd.DataFrame(
    [[2, 2, 2], [30, 400, 1], [2, -4, 1], [np.nan, 2, 1], [2, np.nan, 1], [2, 2, np.nan]],
    columns=list("abc"),
)


def table(n_rows=200, low=1, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).uniform(low, 3, (n_rows, 3)), columns=[*"abc"])


def finding(expression):
    return mock.patch.object(laws, "find_formulas", return_value=[Formula(expression, 0.0, 0.0)])


def with_blend(model, blend):
    twin = copy.copy(model)
    twin._blend = blend
    return twin


@pytest.fixture(scope="module")
def law():
    X = table()
    y = X.a * np.sqrt(X.b)
    X.loc[:19, "a"] = np.nan
    return nd.DiverseRegressor(**SMALL).fit(X, y)


@pytest.fixture(scope="module")
def rule():
    X = table(400, low=-3)
    return nd.DiverseClassifier(**SMALL).fit(X, X.a * X.b > X.c)


def test_a_law_is_the_model_and_the_networks_take_the_other_rows(law):
    assert law.formula_ == "a*sqrt(b)" == law.from_front(-1).formula_
    assert "a*sqrt(b); reads 2 of 3 columns" in repr(law)
    assert law.to_sympy(clip=False) == [sympy.sympify("a*sqrt(b)")]
    predicted, networks = law.predict(ROWS), with_blend(law, None).predict(ROWS)
    np.testing.assert_allclose(predicted[[0, 1, 5]], [8**0.5, 600, 8**0.5], rtol=1e-14)
    np.testing.assert_array_equal(predicted[2:5], networks[2:5])
    assert np.isfinite(law.predict(ROWS * 1e300)).all()
    assert law.to_text().count("networks_ predict instead") == 2
    assert "counts as" not in law.to_text()


def test_a_rule_is_the_classifier_and_leaves_room_for_doubt(rule):
    X = table(3000, low=-3, seed=1)
    truth = X.a * X.b > X.c
    assert f"{rule.formula_}; reads 3 of 3 columns" in repr(rule)
    assert rule.score(X, truth) > 0.995
    assert 1e-5 < log_loss(truth, rule.predict_proba(X)) < 0.02


def test_each_target_gets_its_law():
    X = table()
    model = nd.DiverseRegressor(**SMALL).fit(X, np.c_[X.a * X.b, 2.5 * X.c**2])
    np.testing.assert_allclose(model.predict(ROWS[1:2]), [[12000, 2.5]], rtol=1e-14)


@pytest.mark.parametrize(("n_members", "share"), [(1, 1), (2, 0.3)])
def test_a_formula_under_much_noise_is_guarded(rng, n_members, share):
    X = table(low=-3)
    y = X.a * X.b + rng.normal(size=200)
    with finding(times(1, A, B)):
        model = nd.DiverseRegressor(**SMALL | {"n_members": n_members}).fit(X, y)
    own = share * 4 + (1 - share) * with_blend(model, None).predict(ROWS[:1])
    assert model.predict(ROWS[:1]) == pytest.approx(own)
    assert (np.abs(model.predict(ROWS * 1e6) - y.mean()) < 1.5 * np.ptp(y)).all()


def test_a_formula_that_is_a_law_only_on_the_held_out_rows_is_guarded(rng):
    X = table(low=-3)
    y = X.a * X.b + rng.normal(size=200)
    with finding(times(1, A, B)), mock.patch.object(laws._Judge, "_is_law", return_value=True):
        model = nd.DiverseRegressor(**SMALL).fit(X, y)
    assert model.formula_ == "a*b"
    assert model.predict(ROWS[1:2]) < 2 * y.max()


def test_a_close_approximation_is_no_law():
    X = table(400)
    y = X.a + np.log(X.b)
    assert r2_score(y, X.a + 0.5 * X.b - 0.35) > 0.99
    with finding(plus(A, times(0.5, B), offset=-0.35)):
        model = nd.DiverseRegressor(**SMALL).fit(X, y)
    assert model.formula_ is None


def test_the_search_never_sees_the_rows_that_validate():
    X = table()
    with finding(A) as search, mock.patch.object(laws, "_Judge", wraps=laws._Judge) as judge:
        nd.DiverseRegressor(**SMALL).fit(X, X.a)
    held_out = X.a[judge.call_args.args[1]]
    assert sorted([*search.call_args.args[1], *held_out]) == sorted(X.a)


@pytest.mark.parametrize(
    ("settings", "functions"),
    [
        ({"formulas": False}, None),
        ({"effort": 0.2}, None),
        ({"functions": ["inner_product", "tanh"]}, None),
        ({"functions": ["inner_product", "power_product", "tanh"]}, ["tanh"]),
    ],
)
def test_settings_restrict_the_search(settings, functions):
    X = table(40)
    with finding(A) as search:
        nd.DiverseRegressor(**SMALL | settings).fit(X, X.a)
    assert (search.call_args and search.call_args.kwargs["functions"]) == functions


@pytest.mark.parametrize(
    ("expression", "counts"),
    [
        (times(2, A, B), (0, 2)),
        (call("sine", plus(A, B, offset=1)), (0, 2)),
        (plus(times(2, A, B), call("exp", C)), (2, 5)),
    ],
)
def test_a_formula_is_counted_as_a_network(expression, counts):
    assert count_neurons(expression) == counts


def test_a_classifier_s_formula_is_averaged_as_a_probability(rule):
    networks = with_blend(rule, None).predict_proba(ROWS[:1])[0, 1]
    joined = with_blend(rule, Blend((ROOT,), share=0.3)).predict_proba(ROWS[:1])[0, 1]
    assert joined == pytest.approx(0.3 * expit(8**0.5) + 0.7 * networks)


@pytest.mark.parametrize("run", [run_c, run_onnx, run_sympy, run_text, run_latex])
@pytest.mark.parametrize(
    "blend", [Blend((ROOT,), is_law=True), Blend((ROOT,), share=0.3), Blend((times(1, A, B),))]
)
def test_exports_agree(law, rule, run, blend):
    is_text = run in {run_text, run_latex}  # which leaves out the rows that the networks take
    rows, cases = ROWS[: 2 if is_text else None], [(law, "predict"), (rule, "predict_proba")]
    for model, answer in cases[: 1 if is_text else None]:
        model = with_blend(model, blend)
        assert_agrees(run, model, rows.to_numpy(), getattr(model, answer)(rows), rows.columns)


def test_files_and_pickles_keep_the_formulas(law, tmp_path):
    for model in (law, with_blend(law, Blend((call("log", B),), share=0.3))):
        model.save(tmp_path / "model.json")
        for twin in (nd.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
            np.testing.assert_array_equal(twin.predict(ROWS), model.predict(ROWS))
            pd.testing.assert_frame_equal(twin.front_, model.front_)
    with pytest.raises(ValueError, match="a formula for each output"):
        with_blend(law, Blend((A, B))).save(tmp_path / "model.json")


def test_plots_tell_of_the_formula(law):
    assert "formula" in [text.get_text() for text in nd.plot_front(law).get_legend().get_texts()]
    assert "formula_" in nd.plot_network(law).get_title()
