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
        if isinstance(rows, slice) and rows.indices(self.n_rows) == (0, self.n_rows, 1):
            return self  # pandas is slow to slice
        series = tuple(column.iloc[rows] for column in self.series)
        return Frame(self.names, len(series[0]), series=series)


def as_frame(X: Any) -> Frame:
    """Wrap a table that has rows and columns, copying as little as possible."""
    if hasattr(type(X), "collect"):
        raise TypeError(f"X is a {type(X).__name__}, which holds no rows yet; pass X.collect().")
    if not isinstance(X, pd.DataFrame) and not hasattr(X, "get_columns"):
        matrix = _as_array(X)
        names = [f"x{position}" for position in range(matrix.shape[1])]
        if matrix.dtype.kind in _NUMERIC:
            return Frame(names, len(matrix), matrix)
        return Frame(names, len(matrix), series=tuple(map(pd.Series, matrix.T)))

    if 0 in X.shape:
        raise ValueError(f"X needs rows and columns, but has shape {X.shape}.")
    return _from_pandas(X) if isinstance(X, pd.DataFrame) else _from_polars(X)


def _from_pandas(X: pd.DataFrame) -> Frame:
    names = list(map(str, X.columns.tolist()))
    kinds = {one.kind if isinstance(one, np.dtype) else "O" for one in X.dtypes.tolist()}
    if kinds <= set(_NUMERIC):
        return Frame(names, len(X), X.to_numpy(np.float64 if "b" in kinds else None))
    return Frame(names, len(X), series=tuple(column for _, column in X.items()))


def _from_polars(X: Any) -> Frame:
    kinds = set(map(str, set(X.dtypes)))
    if all(kind.startswith(("Float", "Int", "UInt", "Boolean")) for kind in kinds):
        floats = X if kinds <= {"Float32", "Float64"} else X.cast(float)
        return Frame(X.columns, len(X), floats.to_numpy())
    return Frame(X.columns, len(X), series=tuple(map(_as_series, X.get_columns())))


def _as_series(column: Any) -> pd.Series:
    values = column.to_numpy()
    series = pd.Series(values, dtype=object if values.dtype == object else None, copy=False)
    return series.astype("category") if str(column.dtype).startswith(("Cat", "Enum")) else series


def _as_array(X: Any) -> NDArray[Any]:
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in _NUMERIC:
        return X  # checking it would take longer than predicting a row
    if type(X[0] if isinstance(X, list) and X else X) is dict:  # a sparse DOK is a subclass
        raise ValueError("X must be a table, not dicts: pass pandas.DataFrame([row, ...]).")
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, dtype=object)  # or numbers beside text would become text
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(np.ma.getmaskarray(X), np.nan, X.data)
    matrix: NDArray[Any] = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    return matrix
