"""Each export run by something other than the library: gcc, onnxruntime, lambdify and eval."""

import ast
import ctypes
import functools
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
import sympy

import neurodiverse as nd

GCC = "gcc -std=c99 -O1 -Wall -Wextra -pedantic -Werror -shared -fPIC model.c -o model.so -lm"


def run_c(model, X, names, n_outputs):
    X, out = np.ascontiguousarray(X, np.float64), np.full((len(X), n_outputs), np.nan)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.c").write_text(source := nd.to_c(model), encoding="utf-8")
        subprocess.run(GCC.split(), cwd=folder, check=True)
        library = ctypes.CDLL(f"{folder}/model.so")
    states = [np.zeros(int(n)) for n in re.findall(r"#define PREDICT_STATE_SIZE (\d+)", source)]
    for row, answer in zip(X, out, strict=True):
        library.predict(row.ctypes, answer.ctypes, *(state.ctypes for state in states))
    return out


def onnx_session(model):
    proto = nd.to_onnx(model)
    onnx.checker.check_model(proto, full_check=True)
    return pytest.importorskip("onnxruntime").InferenceSession(proto.SerializeToString())


def run_onnx(model, X, names, n_outputs):
    session = onnx_session(model)
    if len(session.get_inputs()) == 1:
        return session.run(None, {"X": X})[0]
    state, out = np.zeros((1, session.get_inputs()[1].shape[1])), np.empty((len(X), n_outputs))
    for time, row in enumerate(X):
        out[time], state = session.run(None, {"X": row[None], "state": state})
    return out


def run_sympy(model, X, names, n_outputs, clip=True, **options):
    symbols = [sympy.Symbol(name) for name in names]
    function = sympy.lambdify(symbols, nd.to_sympy(model, clip), docstring_limit=0, **options)
    with np.errstate(all="ignore"):
        return _as_matrix(function(*X.T), len(X))


def run_text(model, X, names, n_outputs, digits=12):
    return _evaluate(nd.to_text(model, digits), model, X, names)


LATEX_AS_TEXT = {
    r"\\begin{cases}": "cases(",
    r"& \\text{if }|\\\\": ",",
    r"& \\text{otherwise} \\end{cases}": ")",
    r"\\(?:text|mathit|operatorname){([\w ]+)}": r"\1",
    r"_{(\d+)}": r"\1",
    r"\\left\|": "abs(",
    r"\\right[|)]": ")",
    r"\\left\(": "(",
    r"\\,|\\cdot": "*",
    r"(weekday\(\w+\)) = ": r"\1 == ",
    r"\\leq": "<=",
    r"\\geq": ">=",
    r"\\neq": "!=",
    r"\\wedge": "and",
    r"}{": ")/(",
    r"\\frac|\\": "",
    r"{": "(",
    r"}": ")",
}


def run_latex(model, X, names, n_outputs):
    text = "\n".join(nd.to_latex(model, 12))
    for pattern, replacement in LATEX_AS_TEXT.items():
        text = re.sub(pattern, replacement, text)
    notes = re.findall(r"#.*\n", nd.to_text(model))
    return _evaluate("".join(notes) + text, model, X, names)


def _moments(days):
    return pd.to_datetime(np.round(days * 86400e3), unit="ms")


CALENDAR = {
    "hour": lambda days: (_moments(days).hour + _moments(days).minute / 60).to_numpy(),
    "weekday": lambda days: _moments(days).day_of_week.to_numpy(),
    "day": lambda days: _moments(days).day.to_numpy(),
    "month": lambda days: _moments(days).month.to_numpy(),
}


def _evaluate(text, model, X, names):
    """Evaluate the text of a model whose columns and labels are identifiers; sorts the outputs."""
    scope = dict(zip(names, X.T, strict=True))
    extremes = {"min": np.minimum, "max": np.maximum}
    scope |= {name: lambda *x, f=f: functools.reduce(f, x) for name, f in extremes.items()}
    columns = {column.name: column for column in getattr(model, "columns_", ())}
    scope["cases"] = lambda value, condition, otherwise: np.where(condition, value, otherwise)
    gaps = {name: np.isnan(scope[name]) for name in names}
    scope |= CALENDAR
    scope |= {"softplus": lambda a: np.logaddexp(a, 0), "relu": lambda a: np.maximum(a, 0)}
    for name, fill in re.findall(r"# a missing (\w+) counts as (\S+)", text):
        scope[name] = np.where(gaps[name], float(fill), scope[name])
    text = re.sub(r"\[(\w+) is missing]", r"gaps['\1']", text)
    text = re.sub(r"\[(\w+) = (-?\d+)]", r"(1.0 * (\1 == \2))", text) if not columns else text
    text = re.sub(
        r"\[(\w+) = (\w+)]", lambda m: f"({m[1]} == {columns[m[1]].categories.index(m[2])})", text
    )
    scope["gaps"] = gaps
    text = re.sub(r"P\((\w+)\)", r"y_\1", text).replace("^", "**")
    text = re.sub(r"previous\((\w+)\)", r"previous('\1')", text)
    code, found = compile(ast.unparse(_Elementwise().visit(ast.parse(text))), "text", "exec"), {}
    # After n passes over the whole sequence, the first n steps of a recurrent model are right.
    for _ in X if "previous" in text else [None]:
        before = {name: np.r_[0, np.broadcast_to(h, len(X))[:-1]] for name, h in found.items()}
        scope["previous"] = lambda name, before=before: before.get(name, 0.0)
        with np.errstate(all="ignore"):
            exec(code, vars(np) | scope, found := {})
    outputs = sorted((len(name), name) for name in found if name.startswith(("y", "action")))
    return _as_matrix([found[name] for _, name in outputs], len(X))


class _Elementwise(ast.NodeTransformer):
    def visit_BoolOp(self, node):
        return functools.reduce(lambda a, b: ast.BinOp(a, ast.BitAnd(), b), node.values)


def _as_matrix(outputs, n_rows):
    return np.column_stack([np.broadcast_to(output, n_rows) for output in outputs])


def assert_slope_agrees(model, X, names, column, predict, step=1e-2):
    """Compare the last output's derivative with finite differences, on rows that have no kink."""
    symbols = [sympy.Symbol(name) for name in names]
    slope = nd.to_sympy(model)[-1].diff(symbols[column])
    actual = np.broadcast_to(sympy.lambdify(symbols, slope, docstring_limit=0)(*X.T), len(X))
    below, at, above = (predict(k * step).reshape(len(X), -1)[:, -1] for k in (-1, 0, 1))
    expected = (above - below) / (2 * step)
    allowed = 0.01 * np.abs(expected).mean() + 0.01 * np.abs(expected) + 1e-9
    is_smooth = np.abs(above - 2 * at + below) / step < 2 * allowed
    assert is_smooth.mean() > 0.5
    np.testing.assert_array_less(np.abs(actual - expected)[is_smooth], 2 * allowed[is_smooth])


def assert_agrees(run, model, X, expected, names=None, tolerance=1e-4, **options):
    """Compare to a share of each output's spread or of the prediction, whichever is larger.

    An export must give NaN where the model does.
    """
    expected = expected.reshape(len(X), -1)
    names = [f"x{i}" for i in range(X.shape[1])] if names is None else list(names)
    actual = run(model, X, names, expected.shape[1], **options)
    assert actual.shape == expected.shape
    is_finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~is_finite], expected[~is_finite])
    spread = np.ma.masked_invalid(expected).std(axis=0).filled(0)
    allowed = tolerance * np.maximum(spread, np.abs(expected)) + 1e-12
    errors = np.abs(actual[is_finite] - expected[is_finite])
    np.testing.assert_array_less(errors, allowed[is_finite])
