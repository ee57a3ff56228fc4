"""The estimators: fitting against scikit-learn's MLP, and predicting against its boosting."""

import ctypes
import subprocess
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import scale

import neurodiverse as nd
from benchmarks.speed.timing import best_seconds, with_means

_SHAPES = [(150, 5), (1000, 10), (10_000, 20)]
_MANY_ROWS, _C_ROWS = 1_000_000, 10_000
_C_LOOP = """
void predict_rows(const double *x, double *out, int n_rows, int n_columns) {
    for (int row = 0; row < n_rows; row++) predict(x + row * n_columns, out + row);
}
"""


def make_table(n_rows: int, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """Return Friedman's first problem, with noise, standardised."""
    X, y = make_friedman1(n_rows, n_features, noise=1.0, random_state=0)
    return scale(X), scale(y)


def fitting() -> pd.DataFrame:
    """Seconds a fit."""
    rows = {}
    models = nd.DiverseRegressor(random_state=0), MLPRegressor(random_state=0)
    for shape in _SHAPES:
        table = make_table(*shape)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            own, mlp = best_seconds([partial(model.fit, *table) for model in models])
        rows["{:,} x {}".format(*shape)] = {"ours": own, "MLP": mlp, "MLP / ours": mlp / own}
    return with_means(pd.DataFrame(rows).T)


def predicting() -> pd.DataFrame:
    """Microseconds a row, by the size of the training table and the rows in a call."""
    rows = {}
    for n_rows, n_features in _SHAPES:
        table, X = make_table(n_rows, n_features), make_table(_MANY_ROWS, n_features)[0]
        ours = nd.DiverseRegressor(random_state=0).fit(*table)
        boosting = HistGradientBoostingRegressor(random_state=0).fit(*table)
        in_c = 1e6 * best_seconds([_compiled_c(ours, X[:_C_ROWS])], budget=1)[0] / _C_ROWS
        for call, batch in {"one row": X[:1], "a million": X}.items():
            entries = [partial(model.predict, batch) for model in (ours, boosting)]
            own, theirs = 1e6 * best_seconds(entries, budget=1) / len(batch)
            times = {"ours": own, "boosting": theirs, "boosting / ours": theirs / own}
            rows[f"{n_rows:,} x {n_features}, {call}"] = times | {"exported C": in_c}
    return with_means(pd.DataFrame(rows).T)


def _compiled_c(model: nd.DiverseRegressor, X: np.ndarray) -> Callable[[], object]:
    """Return what runs the exported C on some rows, after checking its predictions."""
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "model.so")
        command = ["cc", "-O2", "-shared", "-fPIC", "-xc", "-", "-lm", "-o", library]
        subprocess.run(command, input=model.to_c() + _C_LOOP, text=True, check=True)
        predict_rows = ctypes.CDLL(library).predict_rows
    X, out = np.ascontiguousarray(X), np.empty(len(X))
    run = partial(predict_rows, X.ctypes, out.ctypes, *X.shape)
    run()
    np.testing.assert_allclose(out, model.predict(X), atol=1e-3)
    return run
