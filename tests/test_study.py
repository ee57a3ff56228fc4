"""The study as its command runs it, and its folder."""

import errno
import io
import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import neurodiverse as nd
from neurodiverse.cli import main
from neurodiverse.study import design, folder, runner, trial
from neurodiverse.study.datasets import BUILT_IN, double_spiral, load_dataset
from neurodiverse.study.design import Design
from neurodiverse.study.folder import Folder
from neurodiverse.study.sources import load_csv
from neurodiverse.study.trial import run_trial

DATA = Path(__file__).parent / "data"
SMALL = ["--dataset", "xor", "IRIS", "--condition", "All", "--condition", "rbfi", "--runs", "2"]
SMALL += ["--generations", "3"]


@pytest.fixture(scope="module", autouse=True)
def write_charts():
    """Skip the charts, which take longer than a small study, and return what writes them."""
    with pytest.MonkeyPatch.context() as patch:
        real = runner.write_charts
        patch.setattr(runner, "write_charts", lambda *_: None)
        yield real


def study(out, *arguments, jobs=1):
    return main(["study", "--out", str(out), "--jobs", str(jobs), *map(str, arguments)])


def results(out):
    return pd.read_csv(out / "runs.csv").drop(columns="seconds")


def small_signature(problem, **settings):
    return nd.sample_signature(problem, **settings | {"n_networks": 100, "n_trials": 10})


def contents(out):
    return {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("study")
    assert study(out, *SMALL) == 0
    return out


def test_every_data_set_under_every_condition(tmp_path, capsys, monkeypatch, write_charts):
    monkeypatch.setattr(runner, "write_charts", write_charts)
    monkeypatch.setattr(design, "GENERATIONS", 45)  # as a default, so that the thesis compares
    monkeypatch.setattr(trial, "sample_signature", small_signature)
    assert study(tmp_path, "--runs", 2, "--strategy", "genetic") == 0  # the quicker one
    runs = results(tmp_path)
    assert runs.groupby(["dataset", "condition"]).size().tolist() == [2] * 55
    means = runs.groupby("dataset")[["train_mse", "baseline_mse"]].mean()
    assert (means["train_mse"] < 0.7 * means["baseline_mse"]).all()
    [all_row] = [line for line in capsys.readouterr().out.splitlines() if line.startswith("All")]
    assert [cell for cell in all_row.split() if "(" in cell] == ["(0.135)", "(0.071)", "(0.195)"]
    report = (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "JSI converges best overall" in report
    assert "mean rank over the data sets" in report
    assert "in brackets, the thesis's" in report
    assert "nan" not in report
    for chart in ("error", "convergence", "accuracy", "learning", "activations", "outputs"):
        assert f"({chart}.png)" in report
        assert (tmp_path / f"{chart}.png").read_bytes().startswith(b"\x89PNG")


def test_the_default_search_fits_the_spiral_and_not_the_noise_of_a_wide_table(tmp_path):
    assert study(tmp_path, "--dataset", "spiral", "sonar", "--condition", "All", "--runs", 3) == 0
    means = results(tmp_path).groupby("dataset")[["train_mse", "test_mse"]].mean()
    assert means.loc["spiral", "test_mse"] < 0.04
    assert means.loc["sonar", "train_mse"] > 0.08  # without weight decay it is near 0.03


def test_a_single_run_gets_no_verdicts(tmp_path):
    assert study(tmp_path, "--dataset", "xor", "--condition", "All", "JSI", "DSI", "--runs", 1) == 0
    assert not {"held", "tie"} & set((tmp_path / "report.md").read_text(encoding="utf-8").split())


def test_refinement_fits_the_spiral_better(tmp_path):
    for name, extra in {"plain": ["--strategy", "genetic"], "refined": ["--refine"]}.items():
        arguments = ["--dataset", "spiral", "--condition", "All", "--runs", 2, *extra]
        assert study(tmp_path / name, *arguments) == 0
    plain, refined = (results(tmp_path / name)["test_mse"].mean() for name in ("plain", "refined"))
    assert refined < 0.75 * plain


def test_an_interrupted_study_keeps_its_runs_and_continues(finished, tmp_path, monkeypatch):
    calls = []

    def interrupt_the_third(dataset, run, *others):
        calls.append((dataset.name, run))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return run_trial(dataset, run, *others)

    monkeypatch.setattr(trial, "run_trial", interrupt_the_third)
    assert study(tmp_path, *SMALL) == 130
    assert len(results(tmp_path)) == 4
    assert study(tmp_path, *SMALL) == 0
    assert calls[3:] == [("iris", 0), ("iris", 1)]
    pd.testing.assert_frame_equal(results(tmp_path), results(finished))


def test_a_folder_of_format_1_opens(tmp_path, monkeypatch, write_charts):
    out = shutil.copytree(DATA / "study-format-1", tmp_path / "old")
    monkeypatch.setattr(trial, "run_trial", lambda *_: pytest.fail("a finished run was repeated"))
    monkeypatch.setattr(runner, "write_charts", write_charts)
    result = nd.run_study("xor", "JSI", n_runs=1, out=out)
    assert results(out)["signature_evaluations"].tolist() == [30_000]
    assert result.history["evaluations"][:2].tolist() == [30_150, 30_300]
    assert result.usage.empty
    assert "made by an earlier release" in result.report
    assert "activations.png" not in result.report
    assert (out / "settings.json").read_bytes() == (
        DATA / "study-format-1/settings.json"
    ).read_bytes()


def test_a_folder_from_before_adaptive_keeps_its_ten_conditions(tmp_path):
    ten, settings = list(nd.CONDITIONS)[:10], {"n_runs": 1, "generations": 1, "out": tmp_path}
    nd.run_study("xor", ten, signature_size=(10, 2), **settings)
    assert nd.run_study("xor", signature_size=(10, 2), **settings).runs["condition"].tolist() == ten


@pytest.mark.parametrize(("version", "strategy"), [(1, "genetic"), (2, "lineages")])
def test_an_earlier_folder_continues_if_its_search_was_ours(
    tmp_path, version, strategy, capsys, monkeypatch
):
    monkeypatch.setattr(design, "GENERATIONS", 10)
    old = shutil.copytree(DATA / "csv-study-format-1", tmp_path / "old") / "out"
    table = ["--csv", old.parent / "table.csv", "--target", "kind"]
    arguments = [*table, "--condition", "All", "--runs", 2]
    assert study(tmp_path / "new", *arguments, "--strategy", strategy) == 0
    if version == 2:
        settings = json.loads((old / "settings.json").read_bytes())
        settings["body"]["strategy"] = strategy
        (old / "settings.json").write_text(json.dumps(settings | {"format": 2}))
    # Another processor rounds differently, so the stored run gets this one's numbers.
    first = old / "trials" / "0-0.json"
    stored = json.loads(first.read_bytes())
    [run], [here] = (
        stored["body"],
        json.loads((tmp_path / "new/trials/0-0.json").read_bytes())["body"],
    )
    run.update({key: here[key] for key in run})

    first.write_text(json.dumps(stored | {"body": [run | {"curve": [1.0, *run["curve"][1:]]}]}))
    before = contents(old)
    assert study(old, *arguments) == 2
    assert "begun by an earlier release" in capsys.readouterr().err
    assert "This study is unfinished" in (old / "report.md").read_text(encoding="utf-8")
    assert results(old)["run"].tolist() == [0]
    assert contents(old).items() > before.items()

    first.write_text(json.dumps(stored))
    assert study(old, *arguments, "--strategy", ({"genetic", "lineages"} - {strategy}).pop()) == 2
    assert study(old, *arguments) == 0
    assert json.loads(first.read_bytes()) == stored
    pd.testing.assert_frame_equal(results(old), results(tmp_path / "new"))
    assert (old / "settings.json").read_bytes() == (tmp_path / "new/settings.json").read_bytes()


def test_another_release_reports_on_a_folder_and_adds_nothing(finished, tmp_path, monkeypatch):
    out, made_by = shutil.copytree(finished, tmp_path / "out"), str(folder.present_origin())
    monkeypatch.setattr(folder, "version", lambda _: "99.0")
    assert study(out, *SMALL) == 0
    for name in ("0-1", "1-0", "1-1"):
        (out / "trials" / f"{name}.json").unlink()
    with pytest.raises(ValueError, match=r"mixed with those of neurodiverse 99\.0"):
        nd.run_study(["xor", "iris"], ["All", "RBFI"], n_runs=2, generations=3, out=out)
    assert len(results(out)) == 2
    assert made_by in (out / "report.md").read_text(encoding="utf-8")


def test_changed_code_continues_a_folder_only_with_the_same_search(finished, tmp_path, monkeypatch):
    out = shutil.copytree(finished, tmp_path / "out")
    (out / "trials" / "1-1.json").unlink()
    monkeypatch.setattr(folder, "_search_fingerprint", lambda: "edited")
    with monkeypatch.context() as patch:  # which shows on Iris, and not on XOR
        patch.setattr(trial, "_Regularised", lambda X, y, _: nd.Supervised(X, y))
        assert study(out, *SMALL) == 2
    assert len(results(out)) == 6
    assert study(out, *SMALL) == 0
    pd.testing.assert_frame_equal(results(out), results(finished))


def test_a_folder_keeps_its_strategy(finished, tmp_path):
    assert study(tmp_path, *SMALL, "--strategy", "genetic") == 0
    genetic = results(tmp_path)
    (tmp_path / "trials" / "1-0.json").unlink()
    assert study(tmp_path, *SMALL) == 0
    pd.testing.assert_frame_equal(results(tmp_path), genetic)
    assert not genetic.equals(results(finished))
    assert "genetic strategy" in (tmp_path / "report.md").read_text(encoding="utf-8")
    assert "lineages strategy" in (finished / "report.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("has_links", [True, False])
def test_of_two_studies_that_start_together_one_gets_the_folder(tmp_path, monkeypatch, has_links):
    write = folder.write_document

    def let_another_in_first(*arguments, **options):
        monkeypatch.setattr(folder, "write_document", write)
        Folder(tmp_path, {"seed": 1})
        write(*arguments, **options)

    def refuse_to_link(*_):
        raise OSError(errno.EPERM, "no links on this drive")

    monkeypatch.setattr(folder, "write_document", let_another_in_first)
    if not has_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse_to_link)
    with pytest.raises(ValueError, match="seed 1, not 0"):
        Folder(tmp_path, {"seed": 0})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["settings.json", "trials"]


def test_a_study_keeps_out_of_a_folder_that_another_made_anew(tmp_path):
    first = Folder(tmp_path / "out", {"seed": 0})
    shutil.rmtree(tmp_path / "out")
    second = Folder(tmp_path / "out", {"seed": 1})
    with pytest.raises(ValueError, match="seed 1, not 0"):
        first.save(0, 0, [])
    assert second.load(0, 0) is None


def test_studies_run_side_by_side_in_threads(finished, tmp_path):
    outs = [tmp_path / "one", tmp_path / "two"]
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(lambda out: study(out, *SMALL), outs)) == [0, 0]
    for out in outs:
        pd.testing.assert_frame_equal(results(out), results(finished))


def test_a_narrow_terminal_gets_escapes_and_files_get_utf_8(tmp_path, monkeypatch):
    for name in ("stdout", "stderr"):
        monkeypatch.setattr(sys, name, io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    path, out = tmp_path / "Łódź.csv", tmp_path / "Ж"
    path.write_bytes(("x,kind\n" + "0.5,да\n1.5,нет\n" * 5).encode())
    assert study(out, "--csv", path, "--target", "kind", "--condition", "All", "--runs", 1) == 0
    assert rb"\u0141" + "ód".encode("cp1252") + rb"\u017a" in sys.stdout.buffer.getvalue()
    assert "нет (5 rows)".encode() in (out / "report.md").read_bytes()
    assert results(out)["dataset"].tolist() == ["Łódź"]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, file names are always Unicode")
def test_a_file_name_that_is_not_utf_8_can_be_written(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.csv")
    path.write_text("x,kind\n" + "0.5,a\n1.5,b\n" * 5)
    assert load_csv(path, "kind").name == "caf\ufffd"


@pytest.mark.parametrize(
    "change",
    [
        ["--runs", 3],
        ["--seed", 1],
        ["--refine"],
        ["--strategy", "genetic"],
        ["--dataset", "sonar"],
        ["--condition", "DSI"],
        ["--generations", 4],
        ["--population", 20],
        ["--functions", "all"],
        ["--max-hidden", 2],
        ["--weight-decay", 0],
    ],
)
def test_a_folder_with_other_settings_is_refused_and_untouched(finished, change, capsys):
    before = contents(finished)
    assert study(finished, *SMALL, *change) == 2
    assert "other settings" in capsys.readouterr().err
    assert contents(finished) == before


def test_a_folder_of_other_files_is_refused(tmp_path, capsys):
    (tmp_path / "runs.csv").write_text("mine")
    assert study(tmp_path, *SMALL) == 2
    assert "holds files, but no study" in capsys.readouterr().err
    assert contents(tmp_path) == {tmp_path / "runs.csv": b"mine"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--dataset", "mnist"], "Unknown dataset 'mnist'"),
        (["--condition", "best"], "Unknown condition 'best'"),
        (["--strategy", "neat"], "Unknown strategy 'neat'"),
        (["--strategy", "lineages", "--refine"], "Refinement needs the genetic"),
        (["--generations", 5, "--evaluations", 500], "not both"),
        (["--evaluations", 20_000], "too few for 'JSI' on 'xor'"),
        (["--population", 1], "--population"),
        (["--population", 4], "population_size of 8"),
        (["--functions", "inner_product", "tanh"], "Condition 'RBFI'"),
        (["--env", "Nothing-v0"], "Nothing"),
        (["--regression"], "needs --csv"),
        (["--runs", 0], "--runs"),
        (["--jobs", 0], "--jobs"),
        (["--csv", "missing.csv", "--target", "y"], "no file missing.csv"),
        (["--target", "y"], "go together"),
    ],
)
def test_bad_arguments_get_a_message_before_any_work(tmp_path, arguments, message, capsys):
    assert study(tmp_path / "out", *arguments) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_command_takes_amounts_and_environments(tmp_path, rng):
    x, path = rng.normal(size=40), tmp_path / "prices.csv"
    pd.DataFrame({"x": x, "price": 500 + 80 * x}).to_csv(path, sep=";", decimal=",", index=False)
    arguments = ["--csv", path, "--target", "price", "--regression", "--env", "CartPole-v1"]
    arguments += ["--condition", "All", "--runs", 1, "--evaluations", 60, "--population", 20]
    assert study(tmp_path / "out", *arguments) == 0
    runs = results(tmp_path / "out").set_index("dataset")
    assert runs["evaluations"].between(40, 60).all()
    assert runs.loc["CartPole-v1", "test_reward"] > 8
    assert runs.loc["prices", "train_mse"] > 0
    np.testing.assert_allclose(load_csv(path, "price", "regression").y, 500 + 80 * x)


def test_a_users_table_whose_text_stays_text(tmp_path, rng, capsys):
    x = rng.normal(size=40)
    table = pd.DataFrame(
        {
            "x": x,
            "constant": 1,
            "gaps": x + np.where(x > 1, np.nan, 0),
            "word": ["u", "v"] * 20,
            "kind": np.where(x > 0, "<b>", "a|b"),
        }
    )
    path, out = tmp_path / "=$x^$.csv", tmp_path / "out"
    table.to_csv(path)
    arguments = ["--csv", path, "--condition", "All", "--runs", 2]
    assert study(out, *arguments, "--target", "kind") == 0
    assert results(out)["dataset"].tolist() == ["'=$x^$"] * 2
    assert results(out)["test_accuracy"].min() >= 0.75
    report = (out / "report.md").read_text(encoding="utf-8")
    assert not any(text in report for text in ("<b>", "a|b", "$x"))
    assert "Mean test MSE (runs: 2)." in report  # the thesis has no figure to put in brackets

    table.assign(x=-x).to_csv(path)
    assert study(out, *arguments, "--target", "kind") == 2
    assert "other settings" in capsys.readouterr().err
    table[["word", "x"]].to_csv(path)
    assert study(out, *arguments, "--target", "x") == 2
    assert "40 different values" in capsys.readouterr().err


def test_test_rows_touch_nothing_but_the_test_error():
    iris = load_dataset("iris")
    numbered = replace(iris, X=np.arange(150.0)[:, None]).split(0, seed=0)
    order = np.argsort(np.concatenate([numbered.X_train, numbered.X_test]).ravel())
    is_test = order >= len(numbered.X_train)
    spoiled = replace(iris, X=np.where(is_test[:, None], 1e60, iris.X))
    small = Design.of("JSI", generations=25, signature_size=(100, 10))
    [clean], [dirty] = (run_trial(dataset, 0, small) for dataset in (iris, spoiled))
    assert (clean.curve, clean.train_mse) == (dirty.curve, dirty.train_mse)
    assert clean.test_mse < dirty.test_mse < 4


def test_ten_folds_test_every_row_once_and_repeats_differ():
    sonar = load_dataset("sonar")
    splits = [sonar.split(run, seed=0) for run in range(11)]
    assert sum(len(split.y_test) for split in splits[:10]) == 208
    assert {np.count_nonzero(split.y_test) for split in splits} == {9, 10}
    assert not np.array_equal(splits[0].X_test, splits[10].X_test)


@pytest.mark.parametrize(
    ("name", "variance"), list(zip(BUILT_IN, [0.2025, 0.2025, 0.136, 0.202, 0.2025], strict=True))
)
def test_the_targets_are_the_thesis_s(name, variance):
    assert load_dataset(name).split(0, seed=0).y_train.var() == pytest.approx(variance, abs=1e-3)


def test_the_spiral_is_lang_and_witbrock_s_sampled_evenly(rng):
    X, y = double_spiral(20_000, 3, rng)
    radius = np.linalg.norm(X, axis=1)
    angle = np.pi * (radius - 0.5) + np.pi * (y > 0)
    np.testing.assert_allclose(X, radius[:, None] * np.c_[np.sin(angle), np.cos(angle)], atol=1e-9)
    # Arc length grows with the square of the radius, which ends at 6.5.
    assert np.mean(radius < 3.5) == pytest.approx((3.5**2 - 0.25) / (6.5**2 - 0.25), abs=0.015)


def test_refinement_does_not_overfit_a_wide_table():
    runs = nd.run_study("sonar", "All", n_runs=10, generations=15, refine=True).runs
    assert runs["test_mse"].mean() < 0.17  # the mean scores 0.2
    assert runs["train_mse"].mean() > 0.11  # without weight decay it is near 0.07
