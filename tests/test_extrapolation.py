"""What a regressor's networks answer at the edge of its training data, and beyond."""

import numpy as np
import pandas as pd
import pytest

import neurodiverse as nd
from tests.exported import assert_agrees, run_c, run_latex, run_onnx, run_sympy, run_text

each_size = pytest.mark.parametrize("n_members", [10, 1])


def fit(X, y, **settings):
    return nd.DiverseRegressor(formulas=False, random_state=0, **settings).fit(X, y)


@each_size
@pytest.mark.parametrize("noise", [0, 0.5])
def test_a_line_continues(rng, n_members, noise):
    x = rng.uniform(0, 10, (200, 1))
    model = fit(x, 3 * x[:, 0] + 2 + noise * rng.normal(size=200), n_members=n_members)
    np.testing.assert_allclose(model.predict([[30], [-10], [1e4]]), [92, -28, 30002], rtol=0.03)


def test_an_exact_line_is_printed_without_a_clip():
    x = np.linspace(0, 10, 100)
    model = nd.DiverseRegressor(n_members=1, random_state=0).fit(pd.DataFrame({"x": x}), 30 - 3 * x)
    assert model.to_text() == "y = 30 - 3*x"
    assert model.predict(pd.DataFrame({"x": [30]})) == pytest.approx(-60, abs=0.01)


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (300, 3))
    y = np.c_[3 * X[:, 0] + 3 * np.sin(X[:, 1]), X[:, 0] * X[:, 2]]
    return fit(X, y + 0.2 * rng.normal(size=y.shape), n_members=2, max_hidden=12), y


WILD = np.vstack([np.where(np.eye(3), far, 5) for far in (30, -20, 1e6, -1e12)])


def test_only_the_straight_effect_continues_and_nothing_explodes(mixed):
    model, y = mixed
    answers = model.predict(WILD)
    np.testing.assert_allclose(answers[[0, 3], 0], np.array([90, -60]) + 3 * np.sin(5), atol=2)
    reach = np.abs(answers - y.mean(axis=0)) / np.ptp(y, axis=0)
    assert reach[:, 0].max() < 6
    assert reach[:, 1].max() < 1.5
    assert reach[np.arange(12) % 3 > 0].max() < 1.5


@pytest.mark.parametrize("run", [run_c, run_onnx, run_sympy, run_text, run_latex])
def test_every_export_follows_trends_and_clips(run, mixed):
    for model in (mixed[0], mixed[0].from_front(0), mixed[0].from_front(2)):
        assert_agrees(run, model, WILD[:9], model.predict(WILD[:9]))


def test_trends_and_open_limits_are_saved(rng, tmp_path):
    X = rng.normal(size=(100, 3))
    (model := fit(X, X @ [1, 2, 3], n_members=2)).save(tmp_path / "model.json")
    np.testing.assert_allclose(model.predict(WILD), WILD @ [1, 2, 3], rtol=0.02)
    np.testing.assert_array_equal(
        nd.load(tmp_path / "model.json").predict(WILD), model.predict(WILD)
    )


@pytest.mark.parametrize("curve", [np.square, np.exp, np.sin, np.sqrt])
def test_a_curve_does_not_explode(rng, curve):
    x = rng.uniform(1, 6, 200)
    answers = fit(x[:, None], y := curve(x), n_members=2).predict([[1e300], [-1e9]])
    assert (np.abs(answers - y.mean()) < 1.5 * np.ptp(y)).all()


@pytest.mark.parametrize("curve", [np.sqrt, np.log1p, lambda x: np.tanh(x / 8)])
def test_a_mild_curve_under_noise_is_no_trend(rng, curve):
    y = curve(x := rng.uniform(1, 10, 200))
    model = fit(x[:, None], y + y.std() / 4 * rng.normal(size=200), n_members=2)
    assert model.predict([[1e6]]) < y.max() + np.ptp(y)


@pytest.mark.parametrize(
    ("law", "x"),
    [
        (lambda x: 99 - 3 * x, -10),
        (lambda x: np.round(x / 2 + 2), 30),
        (lambda x: np.maximum(0, 12 * x - 25), 11),
    ],
)
def test_no_bound_is_invented(rng, law, x):
    X = rng.uniform(0, 10, (200, 1))
    assert fit(X, law(X[:, 0] + 0.1 * rng.normal(size=200))).predict([[x]]) == pytest.approx(
        law(x), 0.05
    )


@pytest.mark.parametrize(("n_days", "season"), [(200, 0), (365, 0), (480, 30), (730, 30)])
def test_a_forecast_continues_the_trend_and_the_calendar(rng, n_days, season):
    X, t = pd.DataFrame({"date": pd.date_range("2023-01-01", periods=1200)}), np.arange(1200)
    y = t / 5 + 8 * (t % 7 > 4) + season * np.sin(t / 58.13 + 1)
    model = fit(X[:n_days], y[:n_days] + rng.normal(size=n_days))
    assert np.abs(model.predict(X[n_days:]) - y[n_days:]).mean() < 2
    assert model.front_["size"].is_unique
    assert model.from_front(0).score(X[:n_days], y[:n_days]) > 0.5


def test_far_amounts_are_amounts(rng):
    amounts = np.r_[rng.uniform(5, 50, 700), rng.choice([999, 1999, 4999], 300)]
    answers = fit(amounts[:, None], 0.2 * amounts).predict([[20], [999], [1999], [4999]])
    np.testing.assert_allclose(answers, [4, 199.8, 399.8, 999.8], rtol=0.02)


def test_a_sentinel_fits_as_well_as_a_gap(rng):
    X, is_unknown = rng.normal(size=(1500, 2)), rng.random(1500) < 0.2
    y = np.sin(2 * X[:, 0]) + X[:, 0] * X[:, 1] + 0.2 * rng.normal(size=1500)
    scores = []
    for unknown in (np.nan, -999):
        X[is_unknown, 0] = unknown
        scores.append(fit(X[:500], y[:500]).score(X[500:], y[500:]))
    assert scores[1] > scores[0] - 0.02 > 0.6


def test_a_line_continues_into_a_heavy_tail(rng):
    x = rng.lognormal(0, 2.5, 500)
    model = fit(x[:, None], 0.2 * x + rng.normal(size=500))
    far = x.max() * np.array([0.5, 1, 5])
    np.testing.assert_allclose(model.predict(far[:, None]), 0.2 * far, rtol=0.03)


TARGETS = {
    "prices": (lambda z, rng: 300 + np.exp(6 + 2 * z + rng.normal(size=len(z)) / 2), 100, np.inf),
    "sales": (lambda z, rng: np.maximum(0, rng.normal(3 * z - 1)), 0, np.inf),
    "debts": (lambda z, rng: -np.exp(2 * z), -np.inf, 0),
    "shares": (lambda z, rng: 1 / (1 + np.exp(-rng.normal(4 * z))), 0, 1),
    "linear shares": (lambda z, rng: rng.normal(0.5 + z / 7, 0.02).clip(0.01, 0.99), 0, 1),
    "percentages": (lambda z, rng: 100 / (1 + np.exp(-rng.normal(4 * z))), 0, 100),
    "stars": (lambda z, rng: rng.normal(3 + 2 * z, 0.5).round().clip(1, 5), 1, 5),
}


@pytest.mark.parametrize("kind", TARGETS)
def test_no_impossible_value(rng, kind):
    make, least, most = TARGETS[kind]
    X = rng.normal(size=(3300, 3))
    y = make(X[:300] @ [0.7, 0.5, 0.5], rng)
    answers = fit(X[:300], y, n_members=3).predict(X[300:])
    assert least <= answers.min() < np.median(y) + y.std() / 2
    assert np.median(y) - y.std() / 2 < answers.max() <= most
