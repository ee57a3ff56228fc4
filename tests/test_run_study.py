"""`nd.run_study`, on a user's own conditions, functions and data."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import neurodiverse as nd
from neurodiverse.study import runner
from neurodiverse.study.charts import draw_chart
from neurodiverse.study.sources import as_dataset

X = np.random.default_rng(0).normal(size=(40, 2))
Y = X[:, 0] - 2 * X[:, 1]
NAME, TITLE = r"=_$\bad$|<b>", r"../$\bad^$ <i>"
MINE = nd.Condition("joint", 1, "error", nd.Interval(2))
TINY = {"n_runs": 2, "population_size": 20, "signature_size": (20, 5)}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    out = tmp_path_factory.mktemp("parent") / "out"
    return nd.run_study(
        {TITLE: (X, Y)}, [{NAME: MINE}, "all"], max_evaluations=400, out=out, **TINY
    )


def test_a_run_is_what_evolve_finds_with_the_users_settings():
    condition = nd.Condition("radial", trigger=nd.Interval(2))
    settings = {"generations": 5, "population_size": 12, "max_hidden": 3, "functions": "all"}
    result = nd.run_study("xor", {"mine": condition}, n_runs=1, random_state=7, **settings)
    problem = nd.Supervised(*as_dataset(None, "xor").split(0, 7)[:2])
    seed = np.random.SeedSequence([7, 0]).spawn(2)[1]
    logbook = nd.evolve(problem, condition=condition, random_state=seed, **settings).logbook
    assert result.history["error"].tolist() == logbook.select("error")
    assert result.runs[["generations", "evaluations"]].to_numpy().tolist() == [[5, 72]]
    last, functions = result.usage.query("generation == 5"), logbook[-1]["pool"].functions
    assert tuple(last["neurons"]) == logbook[-1]["usage"]
    assert tuple(last.query("kind == 'output'")["function"]) == functions.outputs
    assert ".png" not in result.report


def test_at_equal_evaluations_the_signature_is_paid_for(study):
    runs = study.runs.set_index(["condition", "run"])
    assert runs["evaluations"].between(381, 400).all()
    assert runs["signature_evaluations"].tolist() == [0, 100] * 2
    assert (runs.loc["All", "generations"] - runs.loc[NAME, "generations"]).between(4, 6).all()
    assert study.tests["measure"].tolist() == ["test_mse", "evaluations_to_converge"]
    gap = (runs.loc[NAME, "test_mse"] - runs.loc["All", "test_mse"]).mean()
    assert study.tests["difference"][0] == pytest.approx(gap)


def test_names_stay_text(study):
    assert set(study.runs["condition"]) == {"All", NAME}
    assert pd.read_csv(study.out / "runs.csv")["condition"].tolist() == ["All", f"'{NAME}"] * 2
    assert (study.out / "report.md").read_text(encoding="utf-8") == study.report
    assert not any(text in study.report for text in ("$", "<b>", "<i>", "\\", "nan"))
    assert NAME in str(study)
    assert list(study.out.parent.iterdir()) == [study.out]
    # The charts were saved, so none read the names as mathematics.
    charts = {path.stem for path in study.out.glob("*.png")}
    assert charts == {"error", "convergence", "learning", "activations", "outputs"}
    [legend] = draw_chart("learning", study.analyses).legends
    assert [text.get_text() for text in legend.get_texts()] == ["All", NAME]


def test_the_usage_chart_stacks_the_mean_shares(study):
    usage = study.usage.query("kind == 'activation' and condition == 'All' and generation == 0")
    shares = usage["neurons"] / usage.groupby("run")["neurons"].transform("sum")
    expected = shares.groupby(usage["function"], sort=False).mean().to_numpy()
    [ax] = draw_chart("activations", study.analyses).axes
    corners = [band.get_paths()[0].vertices for band in ax.collections]
    heights = np.array([np.ptp(y[x == x.min()]) for x, y in map(np.transpose, corners[:7])])
    np.testing.assert_allclose(heights / heights.sum(), expected, atol=1e-9)
    assert [corners[0][:, 0].min(), corners[7][:, 0].min()] == [20, 120]


def test_a_folder_knows_a_condition_by_more_than_its_name(study):
    conditions = ["All", {NAME: nd.Condition("joint", 2)}]
    with pytest.raises(ValueError, match="other settings: own conditions"):
        nd.run_study({TITLE: (X, Y)}, conditions, max_evaluations=400, out=study.out, **TINY)


def test_regression_learns_in_any_units():
    data = {"plain": (X, Y), "large": (pl.DataFrame(X), pl.Series(4096 * Y + 2**20))}
    runs = nd.run_study(data, "All", n_runs=1, generations=20, weight_decay=0).runs
    assert (runs["test_mse"] < 0.02 * runs["baseline_mse"]).all()
    assert runs["baseline_mse"][0] == pytest.approx(runs["baseline_mse"][1])
    assert "test_accuracy" not in runs


def test_regression_is_scaled_by_training_rows_and_repeats_differ():
    dataset = as_dataset("mine", (X, Y))
    first, again = dataset.split(0, seed=0), dataset.split(10, seed=0)
    assert (first.y_train.mean(), first.y_train.std()) == pytest.approx((0, 1))
    assert not np.array_equal(first.y_test, again.y_test)


@pytest.mark.parametrize(
    ("target", "is_regression"),
    [
        ([Y], True),
        ([Y[:, None]], True),
        ([Y > 0], False),
        ([np.sign(Y)], False),
        ([["a", "b", "c", "d"] * 10], False),
        ([pd.Series([1, 2, 3, 4] * 10, range(40, 0, -1), "category")], False),
        ([Y.round(), "regression"], True),
        ([Y.round(), "classification"], False),
    ],
)
def test_the_kind_of_a_target(target, is_regression):
    frame = pd.DataFrame({"x": X[:, 0], "word": ["u", "v"] * 20}, index=range(100, 140))
    dataset = as_dataset("mine", (frame, *target))
    assert dataset.is_regression == is_regression
    assert len(dataset.split(0, 0).y_test) == 4


def test_a_control_task_is_tested_on_new_episodes():
    def reset(rng):
        return (rng.uniform(-1, 1),)

    def step(state, action):
        x = state[0] + (0.1 if action == 1 else -0.1)
        return (x,), -abs(x), False

    task = nd.Simulator(reset, step, actions=2, max_steps=20, target_reward=-100)
    result = nd.run_study({"centre": task}, "All", max_evaluations=600, **TINY)
    runs = result.runs
    assert runs["test_reward"].between(-4, -2).all()  # the best policy earns about -2.5
    assert (runs["test_reward"] != runs["train_reward"]).all()
    assert (runs["evaluations"] > 550).all()  # though the target is met at once
    assert (runs["steps"] == 20 * runs["evaluations"]).all()
    assert "Mean test reward" in str(result)
    assert "nan" not in result.report
    with pytest.raises(ValueError, match="needs gradients"):
        nd.run_study({"centre": task}, refine=True)


@pytest.mark.usefixtures("registries")
def test_workers_get_the_users_functions_and_change_no_result(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "write_charts", lambda *_: None)
    nd.register_output(lambda a, shape: a / (1 + abs(a)), name="squash")
    arguments = {"mine": (X, Y)}, ["All", {"own": MINE}]
    settings = {"functions": ["inner_product", "squash"], "generations": 3, **TINY}
    here = nd.run_study(*arguments, **settings)
    there = nd.run_study(*arguments, **settings, n_jobs=2, out=tmp_path)
    pd.testing.assert_frame_equal(*(one.runs.drop(columns="seconds") for one in (here, there)))
    assert there.usage.query("function == 'squash'")["neurons"].min() > 0
    assert '"own functions": {"squash"' in (tmp_path / "settings.json").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"conditions": [MINE]}, "name of its own"),
        ({"conditions": {"jsi": MINE}}, "'JSI' is taken"),
        ({"conditions": [{"a": MINE}, {"a": "All"}]}, "Two conditions"),
        ({"conditions": {"a\nb": MINE}}, "printable"),
        ({"conditions": []}, "conditions is empty"),
        ({"datasets": (X, Y)}, "name of its own"),
        ({"datasets": {"Iris": (X, Y)}}, "another name"),
        ({"datasets": [{"a": (X, Y)}, {"a": (X, -Y)}]}, "Two data sets"),
        ({"datasets": {"a": nd.Supervised(X, Y)}}, "this is a Supervised"),
        ({"datasets": {"a": (X, Y.round())}}, "classes or amounts"),
        ({"datasets": {"a": (X, Y[1:])}}, "Data set 'a': X has 40 rows"),
        ({"datasets": {"a": (X[:5], Y[:5])}}, "at least 10"),
        ({"datasets": {"a": (X, np.ma.masked_greater(Y, 2))}}, "no value in row"),
        ({"datasets": {"a": (X, np.ones(40), "regression")}}, "numbers that differ"),
        ({"datasets": {"a": (X, ["u", "v"] * 20, "regression")}}, "real numbers"),
        ({"datasets": {"a": (X, Y, "ranking")}}, "Unknown kind of target"),
        ({"signature_size": 100}, "must be a pair"),
        ({"weight_decay": -1}, "weight_decay"),
        ({"random_state": None}, "random_state"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(tmp_path, arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        nd.run_study(**{"datasets": "xor", **arguments}, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
