"""A formula as text, LaTeX, sympy, C and ONNX, against the same formula typed in Python."""

import itertools
import math
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import neurodiverse as nd
from neurodiverse.export.constants import recognise
from neurodiverse.symbolic.expressions import Variable, call, constant
from tests.exported import run_c, run_latex, run_onnx, run_sympy, run_text
from tests.formulas import ABC, EXPRESSIONS, A, B, C, holding, plus, times

PI = math.pi
LAWS = {
    "-0.001": constant(-0.001),
    "a*b": times(1, A, B),
    "a*b**2/2": times(0.5, A, (B, 2)),
    "a/sqrt(1 - b**2/c**2)": times(1, A, (plus(times(-1, (B, 2), (C, -2)), offset=1), -0.5)),
    "exp(-a**2/2)/sqrt(2*pi)": times((2 * PI) ** -0.5, call("exp", times(-0.5, (A, 2)))),
    "a*b/(4*pi*c**2)": times(1 / (4 * PI), A, B, (C, -2)),
    "4*pi**2*a**(3/2)/(3*b**(1/3))": times(4 * PI**2 / 3, (A, 1.5), (B, -1 / 3)),
    "sqrt(2*a*b)": times(2**0.5, (times(1, A, B), 0.5)),
    "b/sqrt(2*pi*a)": times((2 * PI) ** -0.5, B, (A, -0.5)),
    "sqrt(3)*a/2": times(0.75**0.5, A),
    "6.6743e-30*a**1.37": times(6.6743e-30, (A, 1.37)),
    "1.989e30/a + 299792458": plus(times(1.989e30, (A, -1)), offset=299792458),
    "-a**2 + 9.81*a - 0.12345678901234566": plus(
        times(9.81, A), times(-1, (A, 2)), offset=-0.12345678901234566
    ),
    "2*(a + b)": times(2, plus(A, B)),
    "arcsin(a*sin(b))": call("arcsine", times(1, A, call("sine", B))),
    "cos(a)**2 - tanh(log(b))": plus(
        times(1, (call("cosine", A), 2)), times(-1, call("tanh", call("log", B)))
    ),
    "abs(a - b)": call("absolute", plus(A, times(-1, B))),
    "sin(arcsin(a))*exp(b + log(c))": times(
        1, call("sine", call("arcsine", A)), call("exp", plus(B, call("log", C)))
    ),
    "2*exp(400*a - 800.5)": times(2, call("exp", plus(times(400, A), offset=-800.5))),
    "relu(log(a)) + softplus(b)": plus(call("relu", call("log", A)), call("softplus", B)),
}
NUMPY = vars(np) | {"relu": lambda x: np.maximum(x, 0), "softplus": lambda x: np.logaddexp(0, x)}
ORDINARY = list(itertools.product([-1.5, -0.3, 0, 0.4, 1, 2], repeat=3))
EXTREME = list(itertools.product([1e-30, 1e30, 0.5, np.nan], [1e-30, 0.5, np.nan], [1e-30, 1e30]))
ROWS = np.array(ORDINARY + EXTREME)


def typed(text, X, names="abc"):
    with np.errstate(all="ignore"):
        value = eval(text, NUMPY | dict(zip(names, X.T, strict=True)))
    return np.broadcast_to(np.where(np.isfinite(value), value, np.nan), len(X))


def assert_same(actual, expected):
    np.testing.assert_allclose(np.ravel(actual), expected, rtol=1e-11, atol=1e-300)


def assert_exports_agree(model, table, runs=(run_c, run_onnx, run_sympy, run_text, run_latex)):
    expected, X = model.predict(table), model.to_numbers(table)
    for run in runs:
        with np.errstate(all="ignore"):
            actual = run(model, X, list(table), 1)
        if run not in (run_c, run_onnx):  # mathematics has infinity at a pole
            actual = np.where(np.isinf(actual), np.nan, actual)
        assert_same(actual, expected)


@pytest.mark.parametrize("text", LAWS)
def test_a_law_prints_as_it_is_typed_and_every_export_computes_it(text):
    model, table = holding(LAWS[text]), pd.DataFrame(ROWS, columns=ABC.columns)
    assert model.formula_ == text
    assert model.to_text() == "y = " + text.replace("**", "^")
    if "log" in text:
        table = table[(table != 0).all(axis=1)]  # NumPy goes on from log(0), and predict does not
    assert_same(model.predict(table), typed(text, table.to_numpy()))
    assert_exports_agree(model, table)


@given(EXPRESSIONS)
def test_any_formula_is_printed_with_the_brackets_that_it_needs(expression):
    assert_exports_agree(holding(expression), ABC, [run_text, run_latex, run_sympy])


def test_a_pole_and_the_logarithm_of_zero_are_nan():
    model = holding(plus(times(1, (A, -1)), call("exp", call("log", B)), call("exp", C)))
    table = pd.DataFrame([[0, 1, 1], [1, 0, 1], [1, 1, 1e3], [1, 1, 0]], columns=ABC.columns)
    assert_same(model.predict(table), [np.nan, np.nan, np.nan, 3])
    assert_exports_agree(model, table, [run_c, run_onnx])


@pytest.mark.parametrize("text", [*list(LAWS)[1:9:2], "arcsin(a*sin(b))", "abs(a - b)"])
def test_sympy_equals_the_law_typed_in(text):
    assert holding(LAWS[text]).to_sympy() == [sympy.sympify(text.replace("arcsin", "asin"))]


@given(st.integers(1, 200), st.integers(1, 200), st.integers(-2, 2), st.booleans())
def test_simple_constants_print_exactly_and_briefly(p, q, k, is_root):
    value = (p / q * PI**k) ** (0.5 if is_root else 1)
    text = holding(times(value, A)).formula_
    assert typed(text, np.ones((1, 3)))[0] == pytest.approx(value, rel=1e-14)
    assert ("pi" in text) == (k != 0)
    assert len(text) <= len("a*sqrt(199*pi**2/197)") + 2


def test_measured_constants_are_not_taken_for_simple_ones(rng):
    assert not any(map(recognise, 10 ** rng.uniform(-3, 3, 200)))
    assert not any(map(recognise, [3.1416, 0.333, 1.41421356, 9.8]))


def test_digits_round_only_what_is_not_exact():
    model = holding(plus(times(1.23456789, A), times(PI / 3, B)))
    assert model.to_text() == "y = 1.23456789*a + pi*b/3"
    assert model.to_text(3) == "y = 1.23*a + pi*b/3"


def test_a_notebook_typesets_the_formula():
    shown = holding(LAWS["a*b/(4*pi*c**2)"])._repr_mimebundle_()
    latex = r"\text{y} = \frac{\text{a}\,\text{b}}{4\,\pi\,\text{c}^{2}}"
    assert shown == {
        "text/plain": "<FormulaRegressor(): a*b/(4*pi*c**2)>",
        "text/latex": rf"$\displaystyle {latex}$",
    }
    assert "text/html" in nd.FormulaRegressor()._repr_mimebundle_()


def test_missing_values_and_categories_in_every_export():
    table = ABC.assign(a=ABC["a"].mask(ABC.index == 0), c=["red", "red", "blue"] * 4)
    model = holding(plus(times(1, A, B), times(3, Variable(3))), table)
    assert model.formula_ == "a*b + 3*[c = blue]"
    later = pd.DataFrame(
        {"a": [2, np.nan, 2, 2, 2], "b": [1, 1, np.nan, 1, 1], "c": [*["blue"] * 3, "new", None]}
    )
    assert_same(model.predict(later), [5, table["a"].median() + 3, np.nan, 2, np.nan])
    assert_exports_agree(model, later, [run_c, run_onnx, run_sympy])
    assert_exports_agree(model, later[:4], [run_text, run_latex])


def test_a_users_function_keeps_its_name_and_the_domain(registries):
    def leaky_step(a, shape):
        return np.where(a > 0, a, 0.25)

    nd.register_output(leaky_step, lambda a, shape: np.where(a > 0, 1.0, 0.0))
    model = holding(call("leaky_step", times(1, (A, 0.5))), functions=["leaky_step"])
    table = ABC[:3].assign(a=[4, 0, -1])
    assert model.formula_ == "leaky_step(sqrt(a))"
    assert r"\operatorname{leaky\_step}" in model.to_latex()[0]
    assert_same(model.predict(table), [2, 0.25, np.nan])
    assert_exports_agree(model, table, [run_c, run_onnx, run_sympy])


AWKWARD = [
    "pi",
    "a b",
    "x_1^2",
    "50% & $5 #1",
    "\\end{x}~<|>",
    "*/",
    "größe Δθ",
    "lambda",
    "1\n2",
    "y",
]


@pytest.fixture(scope="module")
def awkward():
    table = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (9, 10)), columns=AWKWARD)
    return holding(times(PI, *((Variable(i), 2 - i % 4 or 0.5) for i in range(10))), table), table


def test_names_stay_text(awkward):
    model, table = awkward
    assert model.formula_.startswith("3.141592653589793*pi**2*'a b'*sqrt('x_1^2')*")
    assert model.to_text().startswith("predicted(y) = ")
    assert {symbol.name for symbol in model.to_sympy()[0].free_symbols} == set(AWKWARD)
    assert_exports_agree(model, table, [run_c, run_onnx])


def test_latex_keeps_a_name_whole_and_apart_from_pi():
    model = holding(times(PI, (A, 2), B, C), ABC.set_axis(["top speed", "Δt", "π"], axis=1))
    assert model.to_latex()[0].split(r"\,") == [
        r"\text{y} = 3.141592653589793",
        r"\left(\text{top speed}\right)^{2}",
        r"{{\Delta}\text{t}}",
        r"{\pi}",
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles(awkward, tmp_path):
    lines = [model.to_latex()[0] for model in [awkward[0], *map(holding, LAWS.values())]]
    body = "\n".join(rf"\[ {line} \]" for line in lines)
    page = (
        rf"\documentclass{{article}}\usepackage{{amsmath}}\begin{{document}}{body}\end{{document}}"
    )
    (tmp_path / "laws.tex").write_text(page, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "laws.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout[-500:]
