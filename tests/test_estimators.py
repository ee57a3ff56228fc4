import pickle
import signal
import threading
import time

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.inspection import permutation_importance
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import neurodiverse as nd
from neurodiverse.estimators import ensemble
from neurodiverse.estimators.averaging import average
from neurodiverse.network.losses import LOG_LOSS, SQUARED_ERROR
from neurodiverse.study.datasets import double_spiral
from neurodiverse.tables import as_frame
from tests import oracle

QUICK = {"n_members": 2, "effort": 0.2, "random_state": 0}


@pytest.fixture(scope="module")
def table():
    X = np.random.default_rng(0).normal(size=(300, 3))
    return X, X[:, 0] * X[:, 1]


@parametrize_with_checks(
    [nd.DiverseClassifier(**QUICK), nd.DiverseRegressor(**QUICK)],
    # As for scikit-learn's random forest: a weight is not the same as repeating a row at random.
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "random splits"
    },
)
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


def test_several_targets_of_any_scale(rng):
    X = rng.uniform(-2, 2, (1400, 3))
    y = np.c_[1e9 + np.sin(2 * X[:, 0]), 1e-9 * X[:, 1] * X[:, 2], np.full(1400, 7)]
    predicted = nd.DiverseRegressor(random_state=0).fit(X[:400], y[:400]).predict(X[400:])
    assert r2_score(y[400:, :2], predicted[:, :2], multioutput="raw_values").min() > 0.99
    assert (predicted[:, 2] == 7).all()


def test_probabilities_are_near_the_true_ones(rng):
    X = rng.normal(size=(4000, 4))
    truth = expit(2 * X[:, 0] - X[:, 1] ** 2 + 1)
    model = nd.DiverseClassifier(random_state=0).fit(X[:1000], (rng.random(4000) < truth)[:1000])
    assert np.abs(model.predict_proba(X[1000:])[:, 1] - truth[1000:]).mean() < 0.06


def test_pure_noise_is_not_learned(rng):
    X, y = rng.normal(size=(2200, 10)), rng.normal(size=2200)
    assert nd.DiverseRegressor(random_state=0).fit(X[:200], y[:200]).score(X[200:], y[200:]) > -0.1


def test_the_three_turn_spiral(rng):
    (X, y), (X_test, y_test) = (double_spiral(300, 3, rng) for _ in range(2))
    model = nd.DiverseClassifier(random_state=0).fit(X, y > 0)
    assert np.mean((model.predict_proba(X_test)[:, 1] - (y_test > 0)) ** 2) < 0.05


@pytest.mark.parametrize(
    "labels",
    [
        [False, True],
        [-1.0, 5.0],
        ["=A1", "größe"],
        np.array([1, "one"], object),
        pd.Categorical([7, 3]),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[D]"),
    ],
)
def test_any_labels(table, labels):
    X, _ = table
    y = pd.Series(labels).take((X[:, 0] > 0).astype(int))
    assert np.mean(nd.DiverseClassifier(**QUICK).fit(X, y).predict(X) == y.to_numpy()) > 0.95


def test_classes_of_one_and_two_rows(table):
    X, _ = table
    y = np.r_[2, 3, 3, X[3:, 0] > 0]
    model = nd.DiverseClassifier(**QUICK).fit(X, y)
    assert model.predict_proba(X).shape == (300, 4)
    assert model.score(X, y) > 0.93


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_messy_frame(frame, rng):
    colour, size, flag = (
        rng.choice(["red", "green", "blue"], 400),
        rng.normal(size=400),
        rng.random(400) < 0.5,
    )
    day, is_gap = rng.integers(1000, size=400), rng.random(400) < 0.1
    y = 2.0 * (colour == "red") + np.where(is_gap, 3, size) + flag + day / 300
    columns = {
        "id": [f"r{i}" for i in range(400)],
        "colour": colour,
        "size": np.where(is_gap, np.nan, 1e9 + size),
        "flag": flag,
        "day": np.datetime64("2020-01-01") + day,
        "constant": np.ones(400),
    }
    X = frame(columns)
    with pytest.warns(UserWarning, match="does not use 'id': "):
        model = nd.DiverseRegressor(random_state=0).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.97
    assert model.feature_names_in_.tolist() == list(columns)
    assert [c.kind for c in model.columns_] == [
        "unused",
        "category",
        "number",
        "number",
        "date",
        "unused",
    ]

    new = model.predict(frame(columns | {"colour": ["pink"] * 400}))
    assert (np.abs(new - y) < 3).all()
    with pytest.raises(ValueError, match="same order"):
        model.predict(X[list(columns)[::-1]])


def test_weights_move_the_fit_and_zero_removes_a_row(table):
    X, y = table
    both, opposed = np.r_[X, X], np.r_[y + 1, y - 1]
    model = nd.DiverseRegressor(**QUICK).fit(both, opposed, np.repeat([3, 1], 300))
    assert np.mean(model.predict(X) - y) == pytest.approx(0.5, abs=0.1)
    model.fit(np.r_[X, 1e9 * X], np.r_[y, 1e9 * y], np.repeat([1, 0], 300))
    np.testing.assert_array_equal(
        model.predict(X), nd.DiverseRegressor(**QUICK).fit(X, y).predict(X)
    )


@pytest.mark.parametrize(
    ("class_weight", "share"), [(None, 0.2), ("balanced", 0.5), ({"a": 12}, 0.75)]
)
def test_class_weight(class_weight, share):
    X, y = np.zeros((500, 1)), np.repeat(["a", "b"], [100, 400])
    model = nd.DiverseClassifier(class_weight=class_weight, random_state=0).fit(X, y)
    assert model.predict_proba(X[:1])[0, 0] == pytest.approx(share, abs=0.04)


def test_routed_groups_stay_together_in_the_inner_splits(table, monkeypatch):
    X, y = table
    straddling = []

    def spy(dataset, groups, n_folds, rng, original=ensemble.inner_folds):
        folds = original(dataset, groups, n_folds, rng)
        straddling.append(pd.Series(folds).groupby(groups).nunique().max() > 1)
        assert len(set(groups)) == 10
        return folds

    monkeypatch.setattr(ensemble, "inner_folds", spy)
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_pipeline(
            StandardScaler(), nd.DiverseRegressor(**QUICK).set_fit_request(groups=True)
        )
        groups = np.array([f"patient {i % 20}" for i in range(300)])
        cross_val_score(
            model, X, y, cv=GroupKFold(2), params={"groups": groups}, error_score="raise"
        )
    assert straddling == [False, False]


def test_scikit_learn_s_tools(table):
    X, y = table
    model = nd.DiverseRegressor(**QUICK)
    np.testing.assert_array_equal(*(cross_val_score(model, X, y, cv=2, n_jobs=n) for n in (1, 2)))
    search = GridSearchCV(model, {"max_hidden": [1, 12]}, cv=2).fit(X, y)
    assert search.best_params_ == {"max_hidden": 12}
    best = pickle.loads(pickle.dumps(search.best_estimator_))
    np.testing.assert_array_equal(best.predict(X), search.predict(X))
    importances = permutation_importance(best, X, y, random_state=0).importances_mean
    assert importances[2] < 0.1 < importances[:2].min()


def test_threads_do_not_change_the_result(table):
    alone, shared = (nd.DiverseRegressor(n_jobs=n, **QUICK).fit(*table) for n in (1, 3))
    np.testing.assert_array_equal(alone.predict(table[0]), shared.predict(table[0]))


@pytest.mark.parametrize("functions", ["auto", "all"])
@pytest.mark.parametrize("condition", nd.CONDITIONS)
def test_every_condition_and_function(table, condition, functions):
    model = nd.DiverseRegressor(condition=condition, functions=functions, **QUICK).fit(*table)
    assert model.score(*table) > 0.7


def test_the_settings_bind_the_networks(table, capsys):
    functions = ["manhattan", "tanh"]
    model = nd.DiverseRegressor(n_members=7, max_hidden=3, functions=functions, verbose=True).fit(
        *table
    )
    assert len(model.networks_) == 7
    for network in model.networks_:
        assert 1 <= network.n_hidden <= 3
        assert set(network.hidden_pairs) == {tuple(functions)}
        assert network.output_pairs == [("inner_product", "identity")]
    assert model.signature_.pairs() == [tuple(functions)]
    assert "held-out error" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_max_time_ends_a_search_that_would_take_many_minutes(table):
    nd.DiverseRegressor(**QUICK).fit(*table)
    start = time.monotonic()
    model = nd.DiverseRegressor(effort=1000, max_time=1, random_state=0).fit(*table)
    assert time.monotonic() - start < 20
    assert model.score(*table) > 0.8


@pytest.mark.filterwarnings("error")
def test_only_too_little_time_gives_a_warning(table, rng):
    X, y = table
    nd.DiverseRegressor(max_time=1e4, **QUICK).fit(X, rng.normal(size=300))
    with pytest.warns(ConvergenceWarning, match="max_time=0 was too short"):
        model = nd.DiverseRegressor(max_time=0, **QUICK).fit(X, y)
    assert np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize("n_classes", [2, 9])
def test_a_prediction_depends_on_neither_batch_nor_threads(table, rng, n_classes):
    X, y = table
    model = nd.DiverseClassifier(**QUICK).fit(X, y.argsort().argsort() * n_classes // 300)
    model.networks_ = [*model.networks_, *model.from_front(0).networks_, model.networks_[0]]
    many = rng.normal(size=(200_000, 3))
    whole = model.predict_proba(many)
    for rows in (slice(1), slice(77, 300), slice(-3000, None)):
        np.testing.assert_array_equal(model.predict_proba(many[rows]), whole[rows])
    with joblib.parallel_config(prefer="processes"):  # which predicting must overrule
        np.testing.assert_array_equal(model.set_params(n_jobs=2).predict_proba(many), whole)


def test_predictions_follow_changes_to_the_networks(table):
    X, y = table
    model = nd.DiverseClassifier(**QUICK).fit(X, y > 0)
    model.predict_proba(X)
    model.networks_[0].genes.bias[0, -1] += 3
    model.networks_.append(model.from_front(0).networks_[0])
    inputs = model._encoding.encode(as_frame(X))
    expected = np.mean([expit(oracle.predict(one.genes, 0, inputs)) for one in model.networks_], 0)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1:], expected, atol=1e-4)
    model.networks_ = nd.DiverseClassifier(**QUICK).fit(X[:, :2], y > 0).networks_
    with pytest.raises(ValueError, match="3 inputs"):
        model.predict(X)


def test_averages_against_scipy(rng):
    finite = (rng.normal(size=(3, 50, 4)) * 10 ** rng.uniform(-1, 4, (50, 1))).astype("f4")
    finite[0, :3, 0] = 0
    outputs = finite.copy()
    outputs[0, :3, 0] = np.nan, np.inf, -1e31
    finite = finite.astype(float)
    np.testing.assert_allclose(average(outputs, SQUARED_ERROR), finite.mean(0))
    np.testing.assert_allclose(average(outputs, LOG_LOSS), softmax(finite, 2).mean(0), atol=1e-6)
    np.testing.assert_allclose(average(outputs[..., :1], LOG_LOSS), expit(finite[..., :1]).mean(0))


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_leaves_the_best_model_so_far(table, n_jobs, monkeypatch):
    def endless_member(self, parent, stage, *others, original=ensemble.Lineage.member):
        if not interrupted.is_set():
            interrupted.set()
            signal.raise_signal(signal.SIGINT)
        return original(self, parent, stage._replace(length=1e9), *others)

    interrupted = threading.Event()
    monkeypatch.setattr(ensemble.Lineage, "member", endless_member)
    model = nd.DiverseRegressor(n_jobs=n_jobs, random_state=0)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a CI job may ignore it
    with pytest.raises(KeyboardInterrupt):
        model.fit(*table)
    signal.signal(signal.SIGINT, previous)
    assert model.score(*table) > 0.9


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"n_members": 0}, {}, "n_members"),
        ({"max_hidden": 0}, {}, "max_hidden"),
        ({"max_hidden": 10**6}, {}, "limit"),
        ({"effort": 0}, {}, "effort"),
        ({"condition": "best"}, {}, "Unknown condition"),
        ({"functions": ["swish"]}, {}, "Unknown function"),
        ({"condition": "RBFI", "functions": ["std", "tanh"]}, {}, "euclidean"),
        ({"class_weight": {0: -1}}, {}, "class_weight"),
        ({"class_weight": "even"}, {}, "class_weight"),
        ({}, {"sample_weight": -np.ones(300)}, "negative"),
        ({}, {"groups": np.zeros(300)}, "two groups"),
        ({}, {"groups": [1, 2]}, "inconsistent"),
        ({}, {"y": np.zeros(300)}, "1 class"),
        ({}, {"y": [None, "a", "b"] * 100}, "label in every row"),
        ({}, {"y": [np.nan, "a", "b"] * 100}, "label in every row"),
        ({}, {"X": np.full((300, 2), np.inf)}, "infinity"),
    ],
)
def test_a_refused_fit_leaves_the_earlier_model(table, settings, arguments, message):
    X, y = table[0], (table[1] > 0).astype(int)
    model = nd.DiverseClassifier(n_members=1, effort=0.01).fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**settings).fit(**{"X": X, "y": y} | arguments)
    np.testing.assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("container", [list, pd.Series, pd.Categorical])
def test_a_regressor_given_labels_names_the_classifier(container):
    with pytest.raises(ValueError, match=r"y must hold numbers.*late.*DiverseClassifier"):
        nd.DiverseRegressor().fit(np.arange(20.0)[:, None], container(["late", "early"] * 10))


def test_a_name_in_place_of_the_targets_is_explained():
    with pytest.raises(TypeError, match=r"pass table\['kind'\]"):
        nd.DiverseClassifier().fit(pd.DataFrame({"x": [1, 2], "kind": ["a", "b"]}), "kind")


@pytest.mark.parametrize("rows", [{"x": 1}, [{"x": 1}, {"x": 2}]])
def test_dicts_in_place_of_a_table_are_explained(rows):
    with pytest.raises(ValueError, match=r"pass pandas\.DataFrame"):
        nd.DiverseRegressor().fit(rows, [1, 2])


def test_log_probabilities_are_those_of_predict_proba(rng):
    X = rng.normal(size=(60, 2))
    model = nd.DiverseClassifier(effort=0.05, n_members=1, formulas=False, random_state=0)
    logs = model.fit(X, X[:, 0] > 0).predict_log_proba(X)
    np.testing.assert_allclose(np.exp(logs), model.predict_proba(X))
