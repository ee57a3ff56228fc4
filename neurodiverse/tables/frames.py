"""One view of arrays, pandas frames and polars frames."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_array

_NUMERIC = "biuf"


@dataclass(frozen=True, eq=False)
class Frame:
    """A table's columns, as a matrix if they all hold numbers and otherwise one by one."""

    names: list[str]
    n_rows: int
    matrix: NDArray[Any] | None = None
    series: tuple[pd.Series, ...] = ()

    def column(self, position: int) -> pd.Series:
        """Return one column."""
        return self.series[position] if self.matrix is None else pd.Series(self.matrix[:, position])

    def take(self, rows: Any) -> "Frame":
        """Return the rows of a slice or a mask."""
        if self.matrix is not None:
            return Frame(self.names, len(matrix := self.matrix[rows]), matrix)
        series = tuple(column.iloc[rows] for column in self.series)
        return Frame(self.names, len(series[0]), series=series)


def as_frame(X: Any) -> Frame:
    """Wrap a table that has rows and columns, copying as little as possible."""
    if not hasattr(X, "columns"):
        matrix = _as_array(X)
        names = [f"x{position}" for position in range(matrix.shape[1])]
        if matrix.dtype.kind in _NUMERIC:
            return Frame(names, len(matrix), matrix)
        return Frame(names, len(matrix), series=tuple(map(pd.Series, matrix.T)))

    if 0 in X.shape:
        raise ValueError(f"X needs rows and columns, but has shape {X.shape}.")
    names = [str(name) for name in X.columns]
    if not isinstance(X, pd.DataFrame):
        return Frame(names, len(X), series=tuple(_from_polars(X[name]) for name in X.columns))
    if all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in X.dtypes):
        return Frame(names, len(X), X.to_numpy())
    return Frame(names, len(X), series=tuple(column for _, column in X.items()))


def _as_array(X: Any) -> NDArray[Any]:
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, dtype=object)  # or numbers beside text would become text
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(np.ma.getmaskarray(X), np.nan, X.data)
    matrix: NDArray[Any] = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    return matrix


def _from_polars(column: Any) -> pd.Series:
    series = pd.Series(column.to_numpy())
    return series.astype("category") if str(column.dtype).startswith(("Cat", "Enum")) else series
