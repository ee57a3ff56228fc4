"""The estimators on many categories, calendars, odd names and odd targets."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import neurodiverse as nd

QUICK = {"n_members": 2, "effort": 0.3, "random_state": 0}


def one_hot(model):
    return make_pipeline(OneHotEncoder(handle_unknown="ignore"), model)


@pytest.mark.parametrize("dtype", [str, "category"])
@pytest.mark.parametrize(("n_rows", "sizes"), [(5000, [600]), (1000, [300]), (2000, [300, 200])])
def test_many_categories_are_level_with_ridge(rng, n_rows, sizes, dtype):
    codes = rng.integers(sizes, size=(n_rows + 2000, len(sizes)))
    y = sum(rng.normal(size=n)[own] for n, own in zip(sizes, codes.T, strict=True))
    y += 0.3 * rng.normal(size=len(y))
    X = pd.DataFrame(codes).map("brand {}".format).astype(dtype)
    ours, ridge = (
        model.fit(X[:n_rows], y[:n_rows]).score(X[n_rows:], y[n_rows:])
        for model in (nd.DiverseRegressor(**QUICK), one_hot(RidgeCV()))
    )
    assert ours > ridge - 0.015 > 0.7


@pytest.mark.parametrize("n_classes", [2, 4, 20])
def test_many_categories_tell_classes(rng, n_classes):
    codes = rng.integers(300, size=3000)
    y = np.where(rng.random(3000) < 0.9, codes, rng.integers(300, size=3000)) % n_classes
    X = pd.DataFrame({"shop": codes}, dtype="category")
    ours, logistic = (
        model.fit(X[:1500], y[:1500]).score(X[1500:], y[1500:])
        for model in (nd.DiverseClassifier(**QUICK), one_hot(LogisticRegression(alpha=0.1)))
    )
    assert ours > logistic - 0.02 > 0.8


@pytest.mark.parametrize("n_ids", [600, 300, 10**9])
def test_ids_are_named_and_left_out(rng, n_ids):
    X = pd.DataFrame({"x": rng.normal(size=600), "id": rng.integers(n_ids, size=600)})
    X["id"], X["constant"] = X["id"].map("user {}".format), "same"
    with pytest.warns(UserWarning, match="does not use 'id': "):
        model = nd.DiverseRegressor(**QUICK).fit(X, X["x"] + rng.normal(size=600))
    assert model.input_names_ == ["x"]


def test_effects_do_not_flatter_the_validation_error(rng):
    codes = rng.integers(1000, size=8000)
    y = rng.normal(size=1000)[codes] + rng.normal(size=8000)
    X = pd.DataFrame({"brand": codes}, dtype="category")
    model = nd.DiverseRegressor(**QUICK).fit(X[:3000], y[:3000])
    assert model.front_["error"].min() > 0.9 * (1 - model.score(X[3000:], y[3000:]))


def test_a_few_heavy_rows_do_not_spoil_the_effects(rng):
    codes = rng.integers(300, size=2000)
    y = rng.normal(size=300)[codes] + 0.3 * rng.normal(size=2000)
    X, weights = pd.DataFrame({"brand": codes}, dtype="category"), np.repeat([1000, 1], [5, 995])
    model = nd.DiverseRegressor(formulas=False, random_state=0).fit(X[:1000], y[:1000], weights)
    assert model.score(X[1000:], y[1000:]) > 0.75


def test_a_group_s_own_rows_teach_it_no_effect(rng):
    patients = np.arange(600) // 3
    X = pd.DataFrame({"patient": pd.Categorical(patients), "x": rng.normal(size=600)})
    y = X["x"] + rng.normal(size=200)[patients]
    assert "patient: effect" in nd.DiverseRegressor(**QUICK).fit(X, y).input_names_
    with pytest.warns(UserWarning, match="does not use 'patient'"):
        nd.DiverseRegressor(**QUICK).fit(X, y, groups=patients)


MOMENTS = pd.date_range("2021-01-01", periods=1500, freq="683min", tz="America/Chicago")
HOURS = (MOMENTS.hour + MOMENTS.minute / 60).to_numpy()


@pytest.mark.parametrize(
    ("column", "pattern"),
    [
        (MOMENTS.strftime("%F"), MOMENTS.day_of_week > 4),
        (MOMENTS.date, MOMENTS.month == 12),
        (MOMENTS.date, MOMENTS.day <= 5),
        (MOMENTS, np.sin(HOURS * np.pi / 6)),
        (MOMENTS.strftime("%H:%M"), np.cos(HOURS * np.pi / 12)),
    ],
)
def test_calendar_patterns_hold_in_the_future(rng, column, pattern):
    X, y = pd.DataFrame({"when": column}), pattern + 0.05 * rng.normal(size=1500)
    # With one December to learn from, about one fit in six takes it for a trend.
    models = (nd.DiverseRegressor(n_members=3, random_state=seed) for seed in range(2))
    assert any(one.fit(X[:1100], y[:1100]).score(X[1100:], y[1100:]) > 0.9 for one in models)


@pytest.mark.parametrize(
    "names", [[2019, 2020], [0, 1], [0.5, 1.5], pd.to_datetime([0, 1]), [("a", 1), ("a", 2)]]
)
def test_swapped_or_other_columns_are_refused(rng, names, tmp_path):
    X = pd.DataFrame(rng.normal(size=(50, 2)), columns=names)
    (fitted := nd.DiverseRegressor(**QUICK).fit(X, X.iloc[:, 0])).save(tmp_path / "model.json")
    for model in (fitted, nd.load(tmp_path / "model.json")):
        np.testing.assert_array_equal(model.predict(X), model.predict(X.to_numpy()))
        with pytest.raises(ValueError, match="in the same order"):
            model.predict(X.iloc[:, ::-1])
    if names[0] == 0:
        with pytest.raises(ValueError, match="has '1' in place of '0'"):
            fitted.predict(X.set_axis([1, 2], axis=1))
    if names[0] == 2019:
        with pytest.raises(ValueError, match="has '2021' in place of '2020'"):
            fitted.predict(X.rename(columns={2020: 2021}))


DURATIONS = pd.to_timedelta([1, 2, None, 4], unit="h")


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (DURATIONS, "not dates or durations"),
        (DURATIONS.fillna(pd.Timedelta(0)).to_numpy(), "not dates or durations"),
        (list(DURATIONS.to_numpy()), "not dates or durations"),
        (pd.DataFrame({"a": 1.0, "b": DURATIONS}), "not dates or durations"),
        (pd.Series(MOMENTS[:4]), "not dates or durations"),
        (pl.Series([dt.date(2020, 1, day) for day in range(1, 5)]), "not dates or durations"),
        (pl.DataFrame({"a": [1.0] * 4, "b": DURATIONS.to_numpy()}), "not dates or durations"),
        (pa.table({"a": [1.0] * 4, "b": DURATIONS}), "not dates or durations"),
        (pa.chunked_array([pa.array([1, 2, None, 4]).dictionary_encode()]), "NaN"),
        (pd.Series([1, 2, None, 4], dtype="Int64"), "NaN"),
        ([1, 2, pd.NA, 4], "NaN"),
        (pl.Series([1, 2, None, 4]), "NaN"),
        (np.ma.masked_equal([1, 2, -999, 4], -999), "y has masked entries"),
    ],
)
def test_missing_and_temporal_targets_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        nd.DiverseRegressor().fit(np.arange(4.0)[:, None], y)
