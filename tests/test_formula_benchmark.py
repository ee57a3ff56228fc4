import numpy as np
import pandas as pd
import pytest

from benchmarks.accuracy.tables import Table
from benchmarks.formulas.__main__ import main
from benchmarks.formulas.choices import FAILURE, write_choice_report
from benchmarks.formulas.contestants import CONTESTANTS, OPERON, OURS, Front
from benchmarks.formulas.judge import is_law
from benchmarks.formulas.laws import Law, load_laws
from benchmarks.formulas.notation import evaluate, parse
from benchmarks.formulas.report import write_report
from benchmarks.formulas.runs import read_runs
from benchmarks.formulas.tasks import TABLE, Label, TableTask

RANGES = {"x": (1, 5), "y": (1, 5), "v": (1, 2), "c": (3, 10), "M": (1e30, 5e30)}
LORENTZ = "x/sqrt(1 - v**2/c**2)"


@pytest.mark.parametrize(
    ("law", "formula", "noise"),
    [
        ("x*y", "1.2e-6 + 0.5*((1.6*x)*(1.25001*y + 3e-6))", 0),
        ("x*y", "(x + 3)*y - 3.0001*y", 0),
        ("x*y", "x*y*tanh(4*c) + 1e-5*sin(c)/v", 0),
        ("x*y", "1.03*x*y + 0.1", 0.1),
        ("x/(4*pi)", "0.08*x", 0),
        ("cos(x)", "sin(1.0001*x + 1.5707)", 0),
        ("sin(x)**2", "0.5 - 0.4999*cos(2*x)", 0),
        ("(x - y)**2", "x**2 - 2.001*x*y + y**2", 0),
        ("exp(x - y)", "exp(1.001*x)*2.718**(-y)", 0),
        ("x/(1 - v/c)", "x*c/Abs(v - c)", 0),
        ("log(x/y)", "log(3*x) - log(y) - 1.0986", 0),
        ("tanh(x/y)", "1 - 2/(exp(2*x/y) + 1)", 0),
        ("1e-19*sqrt(M)", "7.56e-20*M**0.504", 0.01),
        ("x**0.3", "x**0.302", 0.01),
        (LORENTZ, "x*c/(sqrt(c - v)*sqrt(c + 1.002*v))", 0),
        ("x*y + 0.01*v", "x*y + 0.01*v + 0.05", 0.1),
    ],
)
def test_a_form_of_the_law_counts(law, formula, noise):
    assert is_law(formula, Law("law", law, RANGES), noise)


@pytest.mark.parametrize(
    ("law", "formula", "noise"),
    [
        ("x*y", "1.03*x*y", 0.01),
        ("x*y", "x*y + 0.03", 0),
        ("x*y", "x*y + 0.05*sin(c)", 0.01),
        ("x*y", "(x + 100)*y - 100.5*y", 0),
        ("x*y", "100*sin(0.01*x)*y", 0),
        ("x*y", "9", 0.1),
        ("x*y", "x*y*log(x - 2)", 0),
        ("x*y", "x*y + sqrt(-1)", 0),
        ("x*y", "x/0", 0),
        ("v**2", "0.985*v**2.03", 0),
        ("x*y + 0.001*v", "x*y", 0),
        ("sin(v/c)", "v/c - (v/c)**3/6 + (v/c)**5/120 - (v/c)**7/5040", 0),
        ("exp(v/c)", "(12 + 6*v/c + (v/c)**2)/(12 - 6*v/c + (v/c)**2)", 0),
        (LORENTZ, "x*(1 + v**2/c**2/2 + 3*v**4/c**4/8)", 0.1),
        (LORENTZ, "x/cos(1.02*v/c)", 0.1),
    ],
)
def test_a_close_fit_does_not_count(law, formula, noise):
    assert not is_law(formula, Law("law", law, RANGES), noise)


def test_each_law_is_defined_on_its_ranges_and_counts_as_itself():
    for law in load_laws():
        assert np.isfinite(law.sample()[1]).all(), law.name
        assert is_law(f"1.004*({law.formula})", law), law.name
        assert not law.is_held_out


def test_rows_have_the_stated_noise_and_irrelevant_columns():
    law = Law("law", "I*gamma", {"I": (1, 2), "gamma": (3, 4)}).with_irrelevant(3)
    X, y = law.sample(noise=0.1)
    columns = dict(zip(law.ranges, X.T, strict=True))
    exact = columns["I"] * columns["gamma"]
    assert X.shape == (500, 5)
    assert np.std(y - exact) == pytest.approx(0.1 * exact.std(), rel=0.1)
    np.testing.assert_array_equal(law.sample(noise=0.1)[1], y)


def rows_of(report):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in report.splitlines()]


def test_the_command_resumes_and_reports_the_held_out_half_apart(tmp_path, monkeypatch, capsys):
    fitted = []

    class Guesser:
        package = "numpy"

        def __init__(self, seed, is_law):
            pass

        def fit(self, X, y):
            fitted.append(X.shape[1])

        def front(self):
            return Front(["a + b", "a*b"], 1)

    monkeypatch.setitem(CONTESTANTS, OURS, Guesser)
    data = tmp_path / "two.csv"
    data.write_text("name,formula,ranges\nproduct,a*b,a 1 2; b 1 2\nsum,a+b,a 1 2; b 1 2\n")
    command = ["--data", str(data), "--out", str(tmp_path / "runs"), "--contestant", OURS]
    main([*command, "--condition", "exact"])
    capsys.readouterr()
    main([*command, "--condition", "exact", "irrelevant"])
    assert fitted == [2, 2, 7, 7]
    sections = dict(part.split("\n", 1) for part in capsys.readouterr().out.split("### ")[1:])
    for half, counts in {"tuning": "1113", "held-out": "1013", "both halves": "2123"}.items():
        assert ["exact", OURS, *counts] in [row[:6] for row in rows_of(sections[half])]


def test_the_command_counts_the_evaluations_of_each_choice(tmp_path, capsys):
    data, out = tmp_path / "two.csv", tmp_path / "runs"
    data.write_text("name,formula,ranges\npower,a*b,a 1 2; b 1 2\nwave,a*sin(b),a 1 2; b 1 3\n")
    main(["--data", str(data), "--out", str(out), "--seeds", "1", "--choice", "evidence", "all"])
    runs = {(name, label.name): run for (name, label), run in read_runs(out).items()}
    assert all(run["found"] for run in runs.values())
    assert runs["all", "power"]["networks"] == 0 < runs["all", "power"]["evaluations"]
    own, others = runs["evidence", "wave"], runs["all", "wave"]
    assert 0 < own["networks"] < own["evaluations"] < others["evaluations"]
    assert ["evidence / all", "1"] in [row[:2] for row in rows_of(capsys.readouterr().out)]


def test_choices_are_compared_by_geometric_means_in_which_failures_count():
    costs = {("evidence", "f"): [10, 1000], ("all", "f"): [FAILURE / 8, 0]}
    costs |= {("evidence", "power"): [2], ("all", "power"): [2]}
    report = write_choice_report(
        Label("file", law, "held-out", seed)._asdict()
        | {"contestant": name, "cpu": 1, "evaluations": n, "found": n > 0, "networks": law == "f"}
        for (name, law), seeds in costs.items()
        for seed, n in enumerate(seeds)
    )
    ratios = [float(row[4].split()[0]) for row in rows_of(report) if "evidence / all" in row]
    expected = 100 / (FAILURE / 8**0.5)
    assert ratios == pytest.approx([expected, expected**0.5], 0.01)


def test_a_table_scores_the_formula_that_is_best_in_training_within_each_size():
    X = np.random.default_rng(0).uniform(1, 2, (40, 2))
    task = TableTask(Label("folder", "t", TABLE, 1), Table("t", X, np.zeros(40), False))
    train, test = task.table.folds(4)[1]
    a, b = X.T
    long, long_values = "x0*x1 + sin(x0) + cos(x1) + x0**3", a * b + np.sin(a) + np.cos(b) + a**3
    task.table.y[train], task.table.y[test] = long_values[train], b[test]
    errors = task.score(Front(["x1", "x0**3 + 3", long, "log(-x0)"], 0))["rmse"]
    np.testing.assert_array_equal(task.training()[0], X[train])
    assert errors["10"] == pytest.approx(np.mean((a**3 + 3 - b)[test] ** 2) ** 0.5)
    assert errors["20"] == pytest.approx(np.mean((long_values - b)[test] ** 2) ** 0.5)


def test_the_ratio_is_a_geometric_mean_over_the_splits_that_both_have_run():
    errors = {OURS: [(1, 1), (1, 1), (99, 99)], OPERON: [(2, 8), (8, 32)], "gplearn": [(5, 5)]}
    runs = [
        Label("folder", "t", TABLE, split)._asdict()
        | {"contestant": name, "cpu": 1, "wall": 1, "rmse": {"10": small, "20": large}}
        for name, splits in errors.items()
        for split, (small, large) in enumerate(splits)
    ]
    assert ["all tables", "0.250", "0.062", "0.125"] in rows_of(write_report(runs))


@pytest.mark.parametrize(
    ("name", "budget"), [(OPERON, {"max_evaluations": 10_000}), ("gplearn", {"generations": 1})]
)
def test_the_text_of_a_peers_formula_computes_what_the_peer_predicts(name, budget):
    pytest.importorskip(CONTESTANTS[name].package)
    X = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (50, 2)), columns=["I", "gamma"])
    y = (X["I"] ** 2 / X["gamma"]).to_numpy()
    # Operon gets its columns in units that bring them near 1, and its text must undo that.
    units, unit = ([1e20, 1], 1e3) if name == OPERON else (1, 1)
    peer = CONTESTANTS[name](0, is_law=True)
    peer._model.set_params(population_size=100, **budget)
    peer.fit(X * units, y * unit)
    formulas, chosen = peer.front()
    values = evaluate(parse(formulas[chosen], X), list(X), (X * units).to_numpy())
    np.testing.assert_allclose(values, unit * peer._model.predict(np.array(X)), rtol=1e-3)


def test_the_judge_reads_every_function_as_we_print_it():
    text = "sin(a) + cos(a) + exp(a) + log(a) + tanh(a) + {}(a) + {}(a - 0.5)"
    law = Law("all", text.format("asin", "Abs"), {"a": (0.1, 0.9)})
    assert is_law(text.format("arcsin", "abs"), law)
