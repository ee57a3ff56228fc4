import copy
import json
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sympy

import neurodiverse as nd
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.network import blank_genes
from neurodiverse.tables import as_frame
from tests.exported import (
    assert_agrees,
    assert_slope_agrees,
    run_c,
    run_latex,
    run_onnx,
    run_sympy,
    run_text,
)

SMALL = {"n_members": 2, "max_hidden": 3, "effort": 0.2, "random_state": 0}
ODD = ["a b", "1st", "*/", "/*", "$x$", "=SUM(A1)", "größe", "lambda", "50%", "a_b", "h1", "y"]
ODD += ["??/", "end\\", "two\nlines", "\x00\u202e", "exp"]
each_exact_export = pytest.mark.parametrize("run", [run_c, run_onnx, run_sympy])


pytestmark = pytest.mark.filterwarnings("ignore:The model does not use")


def messy_table(rng, n=200):
    brand = rng.integers(22, size=n)
    X = pd.DataFrame(
        {
            "plain": rng.normal(size=n),
            "id": [f"row {i}" for i in range(n)],
            "gappy": np.where(rng.random(n) < 0.2, np.nan, rng.normal(5, 2, n)),
            "sentinel": np.where(rng.random(n) < 0.1, -999, rng.normal(size=n)),
            "colour": rng.choice(["red", "green", "blue", None], n),
            "when": pd.Timestamp("1969-06-01") + pd.to_timedelta(rng.integers(12000, size=n), "h"),
            "skewed": rng.lognormal(0, 2, n),
            "constant": 7.0,
            "flag": np.where(rng.random(n) < 0.5, np.nan, 3.0),
            "brand": [f"b{i}" for i in brand],
            "clock": [f"{i // 4}:{i % 4 * 15:02}" for i in rng.integers(96, size=n)],
        }
    )
    y = np.sin(X["plain"]) + X["gappy"].fillna(0) / 4 + (X["colour"] == "red")
    return X, (
        y + np.log(X["skewed"]) / 4 + X["when"].dt.day_of_year / 360 + brand % 2 * 3 - 1.5
    ).to_numpy()


def numbers(model, X):
    return model._encoding.to_numbers(as_frame(X))


def answers(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


@pytest.fixture(scope="module", params=["binary", "multiclass", "single", "multiple"])
def fitted(request):
    X, y = messy_table(np.random.default_rng(0))
    if request.param == "binary":
        return nd.DiverseClassifier(**SMALL).fit(X, np.where(y > 2, "high", "poor")), X
    if request.param == "multiclass":  # sympy would repeat every effect and date for each class
        X = X.assign(brand="same", when=X["when"].dt.floor("28D"))
        return nd.DiverseClassifier(**SMALL).fit(X, np.digitize(y, [1.5, 2.5])), X
    if request.param == "multiple":
        y = np.column_stack([y, 1000 - 50 * y**2, np.full(len(y), 4.0)])
    return nd.DiverseRegressor(**SMALL).fit(X, y), X


@pytest.mark.parametrize("run", [run_c, run_onnx, run_sympy, run_text, run_latex])
def test_exports_agree_within_and_beyond_the_training_range(run, fitted):
    model, X = fitted
    far = X.assign(
        colour=X["colour"].replace("red", "new"), when=X["when"] + pd.Timedelta(days=900)
    )
    far["brand"] = X["brand"].replace({"b1": "new", "b2": None})
    far[["plain", "gappy", "sentinel", "skewed", "constant", "flag"]] *= -30
    X = pd.concat([X, far])
    assert_agrees(run, model, numbers(model, X), answers(model, X), X.columns)


@each_exact_export
def test_gaps_are_filled_where_training_had_none(run, fitted):
    model, X = fitted
    X = X.assign(plain=np.nan, when=pd.NaT, clock=None)
    assert_agrees(run, model, numbers(model, X), answers(model, X), X.columns)


def test_bare_formulas_agree_within_the_training_range(fitted):
    model, X = fitted
    assert_agrees(run_sympy, model, numbers(model, X), answers(model, X), X.columns, clip=False)


def test_a_table_becomes_the_documented_numbers(fitted):
    model, X = fitted
    rows = X[:3].assign(colour=["red", "new", None], when=pd.Timestamp("1970-01-11 12:00"))
    red = model.columns_[4].categories.index("red")
    np.testing.assert_equal(numbers(model, rows)[:, 4:6], [[red, 10.5], [-1, 10.5], [np.nan, 10.5]])
    assert f'pass {red} for "red"' in nd.to_c(model)


@pytest.fixture(scope="module")
def regressor():
    X, y = messy_table(np.random.default_rng(1))
    return nd.DiverseRegressor(**SMALL).fit(X, y), X


def test_the_messy_table_needs_every_kind_of_input(regressor):
    roles = {one.role for one in regressor[0]._encoding.inputs}
    assert roles == {"column", "category", "gap", "linear", "calendar", "effect"}
    assert regressor[0].columns_[5].calendar == ("hour", "weekday", "day", "month")


def with_neuron(model, activation, output, weight):
    """Return the model with one member, whose one hidden neuron reads every input."""
    n_inputs = model.networks_[0].n_inputs
    genes = blank_genes(1, n_inputs, 1, 1)
    genes.active[:], genes.linked[:], genes.gain[:], genes.shape[:] = True, True, 1, 0.5
    genes.activation[0, 0], genes.output[0, 0] = (
        ACTIVATIONS.number(activation),
        OUTPUTS.number(output),
    )
    genes.weight[0, 0], genes.weight[0, 1], genes.centre[:] = weight, 0.1, 0.1
    model = copy.copy(model)
    model.networks_ = [nd.Network(genes)]
    return model


@each_exact_export
def test_an_overflow_counts_as_it_does_in_predict(run, regressor):
    model, X = with_neuron(regressor[0], "inner_product", "identity", 1e35), regressor[1]
    assert_agrees(run, model, numbers(model, X), model.predict(X), X.columns)


@pytest.mark.parametrize("modules", ["numpy", "math"])
@pytest.mark.parametrize(
    ("activation", "output"),
    [("inner_product", "identity"), ("maximum", "softplus"), ("minimum", "gaussian_ii")],
)
def test_no_guard_or_extreme_swallows_a_new_gap(activation, output, modules, regressor):
    model = with_neuron(regressor[0], activation, output, 0.2)
    X = regressor[1][:5].assign(plain=np.nan, skewed=np.nan)
    function = sympy.lambdify(list(map(sympy.Symbol, X.columns)), nd.to_sympy(model)[0], modules)
    actual = [function(*row) for row in numbers(model, X).tolist()]
    np.testing.assert_allclose(actual, model.predict(X), rtol=1e-4)


def one_member(model):
    """sympy takes long to rebuild a formula, and further members would add no new forms."""
    model = copy.copy(model)
    model.networks_ = model.networks_[:1]
    return model


@pytest.mark.parametrize("options", [{"dummify": True}, {"cse": True}])
def test_sympy_may_rebuild_a_formula_with_gaps(options, fitted):
    model, X = one_member(fitted[0]), fitted[1]
    assert_agrees(run_sympy, model, numbers(model, X), answers(model, X), X.columns, **options)


def test_sympy_may_rebuild_a_jump_that_depends_on_gaps(regressor):
    model, X = with_neuron(regressor[0], "inner_product", "gaussian_ii", 0.2), regressor[1]
    assert_agrees(run_sympy, model, numbers(model, X), model.predict(X), X.columns, dummify=True)


def test_derivatives_follow_clips_and_gaps(fitted):
    model, X = one_member(fitted[0]), fitted[1]
    X = X.assign(gappy=X["gappy"] * 2)
    assert (X["gappy"] > model.columns_[2].clip[1]).any()

    def predict(step):
        return answers(model, X.assign(gappy=X["gappy"] + step))

    assert_slope_agrees(model, numbers(model, X), X.columns, 2, predict)


def test_latex_has_the_equations_of_the_text(fitted):
    lines = [line for line in nd.to_text(fitted[0]).splitlines() if not line.startswith("#")]
    assert len(nd.to_latex(fitted[0])) == len(lines)


def test_numbers_may_be_substituted(fitted):
    model, X = one_member(fitted[0]), fitted[1]
    row = X.dropna()[:1]
    values = dict(zip(map(sympy.Symbol, X.columns), numbers(model, row)[0], strict=True))
    actual = [float(formula.subs(values)) for formula in nd.to_sympy(model)]
    np.testing.assert_allclose(actual, answers(model, row).ravel(), rtol=1e-4)


@each_exact_export
def test_a_table_with_nothing_to_use_gives_constants(run):
    X = np.ones((30, 2))
    model = nd.DiverseClassifier(**SMALL).fit(X, np.arange(30) % 4 % 3)
    assert_agrees(run, model, X, model.predict_proba(X))


def test_rounding_spares_large_offsets(rng):
    X = pd.DataFrame({"since": rng.normal(2020, 5, 200), "clock": rng.normal(-1e9, 1, 200)})
    y = 1e9 + np.sin(X["clock"] + 1e9) + (X["since"] - 2020) / 5
    model = nd.DiverseRegressor(**SMALL).fit(X, y.to_numpy())
    assert re.search(r"\((since|t1) - 2020\)", nd.to_text(model))
    for run, options in [(run_text, {"digits": 4}), (run_sympy, {})]:
        actual = run(model, X.to_numpy(), X.columns, 1, **options)
        np.testing.assert_allclose(actual[:, 0], model.predict(X), rtol=0, atol=0.01)


@pytest.fixture(scope="module")
def oddly_named():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(100, len(ODD))), columns=ODD)
    y = np.array(["*/", "=SUM(A1)"])[(X.sum(axis=1) > 0).astype(int)]
    X["kind"] = pd.Categorical(rng.choice(["*/", "$x$", "Größe"], 100))
    return with_neuron(nd.DiverseClassifier(**SMALL).fit(X, y), "manhattan", "sine", 0.3), X


@pytest.mark.parametrize(
    ("run", "options"), [(run_c, {}), (run_onnx, {}), (run_sympy, {"dummify": True})]
)
def test_odd_names_break_no_export(run, options, oddly_named):
    model, X = oddly_named
    assert_agrees(run, model, numbers(model, X), model.predict_proba(X), X.columns, **options)


def test_odd_names_stay_text(oddly_named):
    model, X = oddly_named
    names = list(X.columns)
    assert {symbol.name for symbol in nd.to_sympy(model)[0].free_symbols} == set(names)

    header = nd.to_c(model).split("*/")[0]
    assert list(map(json.loads, re.findall(r'x\[\d+]: (".*"), a', header))) == names
    assert '"größe"' in header

    metadata = {item.key: json.loads(item.value) for item in nd.to_onnx(model).metadata_props}
    assert [column["name"] for column in metadata["inputs"]] == names
    assert set(metadata["inputs"][-1]["categories"]) == {"*/", "$x$", "Größe"}
    assert metadata["outputs"] == ["*/", "=SUM(A1)"]

    lines = nd.to_text(model).splitlines()
    clipped = [f"t{i + 1}" for i in range(len(ODD))]
    assert [line.split(" = ")[0] for line in lines] == [*clipped, "h_1", "P('=SUM(A1)')", "P('*/')"]
    for text in ["'a b'", "'lambda'", "(größe,", r"'two\nlines'", "[kind = '$x$']"]:
        assert text in nd.to_text(model)

    latex = "".join(nd.to_latex(model))
    for text in ["a b", r"a\_b", r"50\%", "lambda", r"\$x\$"]:
        assert rf"\text{{{text}}}" in latex
    assert r"{\text{end}{\backslash}}" in latex


def test_names_that_would_mislead(regressor):
    model = with_neuron(regressor[0], "inner_product", "sine", 1)
    model.targets_ = [replace(model.targets_[0], name="plain")]
    assert "\npredicted(plain) = " in nd.to_text(model)
    model.columns_ = [replace(column, name="twin") for column in model.columns_]
    with pytest.raises(ValueError, match="columns are 'twin'"):
        nd.to_sympy(model)


def test_onnx_is_an_extra_that_the_other_exports_do_without():
    script = """
import sys; sys.modules["onnx"] = sys.modules["sympy"] = None
import neurodiverse as nd
nd.to_c, nd.to_text, nd.to_onnx, print("imported")
nd.to_onnx(None)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "imported\n"
    assert "neurodiverse[onnx]" in result.stderr.splitlines()[-1]
