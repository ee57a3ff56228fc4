"""Each export run by something other than the library: gcc, onnxruntime, lambdify and eval."""

import ctypes
import functools
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import sympy

import neurodiverse as nd

GCC = "gcc -std=c99 -O1 -Wall -Wextra -pedantic -Werror -shared -fPIC model.c -o model.so -lm"


def run_c(model, X, names, n_outputs):
    X, out = np.ascontiguousarray(X, np.float64), np.full((len(X), n_outputs), np.nan)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.c").write_text(nd.to_c(model), encoding="utf-8")
        subprocess.run(GCC.split(), cwd=folder, check=True)
        library = ctypes.CDLL(f"{folder}/model.so")
    for row, answer in zip(X, out, strict=True):
        library.predict(row.ctypes, answer.ctypes)
    return out


def run_onnx(model, X, names, n_outputs):
    proto = nd.to_onnx(model)
    onnx.checker.check_model(proto, full_check=True)
    return onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"X": X})[0]


def run_sympy(model, X, names, n_outputs, clip=True, **options):
    symbols = [sympy.Symbol(name) for name in names]
    function = sympy.lambdify(symbols, nd.to_sympy(model, clip), docstring_limit=0, **options)
    with np.errstate(over="ignore"):
        return _as_matrix(function(*X.T), len(X))


def run_text(model, X, names, n_outputs, digits=12):
    """Evaluate the text of a model whose columns and labels are identifiers; sorts the outputs."""
    scope = dict(zip(names, X.T, strict=True))
    extremes = {"min": np.minimum, "max": np.maximum}
    scope |= {name: lambda *x, f=f: functools.reduce(f, x) for name, f in extremes.items()}
    columns = {column.name: column for column in getattr(model, "columns_", ())}
    text = nd.to_text(model, digits)
    gaps = {name: np.isnan(scope[name]) for name in names}
    for name, side, bound in re.findall(r"# (\w+) is missing if (below|above) (\S+)", text):
        gaps[name] |= scope[name] < float(bound) if side == "below" else scope[name] > float(bound)
    for name, fill in re.findall(r"# a missing (\w+) counts as (\S+)", text):
        scope[name] = np.where(gaps[name], float(fill), scope[name])
    text = re.sub(r"\[(\w+) is missing]", r"gaps['\1']", text)
    text = re.sub(
        r"\[(\w+) = (\w+)]", lambda m: f"({m[1]} == {columns[m[1]].categories.index(m[2])})", text
    )
    scope["gaps"] = gaps
    with np.errstate(over="ignore"):
        exec(re.sub(r"P\((\w+)\)", r"y_\1", text).replace("^", "**"), vars(np) | scope, found := {})
    outputs = sorted((len(name), name) for name in found if name.startswith("y"))
    return _as_matrix([found[name] for _, name in outputs], len(X))


def _as_matrix(outputs, n_rows):
    return np.column_stack([np.broadcast_to(output, n_rows) for output in outputs])


def assert_agrees(run, model, X, expected, names=None, tolerance=1e-4, **options):
    """Compare to a share of each output's spread or of the prediction, whichever is larger."""
    expected = expected.reshape(len(X), -1)
    names = [f"x{i}" for i in range(X.shape[1])] if names is None else list(names)
    actual = run(model, X, names, expected.shape[1], **options)
    assert actual.shape == expected.shape
    allowed = tolerance * np.maximum(expected.std(axis=0), np.abs(expected)) + 1e-12
    np.testing.assert_array_less(np.abs(actual - expected), allowed)
