"""One view of arrays, and of the frames of pandas, polars and Arrow."""

from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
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
    has_names: bool = False

    def column(self, position: int) -> pd.Series:
        """Return one column."""
        return self.series[position] if self.matrix is None else pd.Series(self.matrix[:, position])

    def take(self, rows: Any) -> Frame:
        """Return the rows of a slice, a mask or some positions."""
        if self.matrix is not None:
            return replace(self, n_rows=len(matrix := self.matrix[rows]), matrix=matrix)
        if isinstance(rows, slice) and rows.indices(self.n_rows) == (0, self.n_rows, 1):
            return self  # pandas is slow to slice
        series = tuple(column.iloc[rows] for column in self.series)
        return replace(self, n_rows=len(series[0]), series=series)


def as_frame(X: Any) -> Frame:
    """Wrap a table that has rows and columns, copying as little as possible."""
    is_common = isinstance(X, np.ndarray | pd.DataFrame)
    table = X if is_common else nw.from_native(X, pass_through=True)
    if isinstance(table, nw.LazyFrame):
        raise TypeError(f"X is a {type(X).__name__}, which holds no rows yet; pass X.collect().")
    if not isinstance(table, pd.DataFrame | nw.DataFrame):
        matrix = _as_array(X)
        names = default_names(matrix.shape[1])
        if matrix.dtype.kind in _NUMERIC:
            return Frame(names, len(matrix), matrix)
        return Frame(names, len(matrix), series=tuple(map(pd.Series, matrix.T)))

    if 0 in table.shape:
        raise ValueError(f"X needs rows and columns, but has shape {table.shape}.")
    return _from_pandas(table) if is_common else _from_narwhals(table)


def as_pandas(values: Any) -> Any:
    """Convert a column or a table of polars or Arrow; return anything else as it is."""
    if isinstance(values, np.ndarray | pd.Series | pd.DataFrame):
        return values
    found = nw.from_native(values, pass_through=True, allow_series=True)
    if isinstance(found, nw.DataFrame):
        return pd.DataFrame({name: _as_series(found[name]) for name in found.columns})
    return _as_series(found).rename(found.name) if isinstance(found, nw.Series) else values


def default_names(n_columns: int) -> list[str]:
    """Name the columns of an array."""
    return [f"x{position}" for position in range(n_columns)]


def check_names(given: list[str], fitted: list[str]) -> None:
    """Refuse a frame whose columns are named, but not as in training."""
    if given == fitted:
        return
    unnamed = default_names(len(fitted)), list(map(str, range(len(fitted))))
    if not set(given).isdisjoint(fitted) or not (given in unnamed or fitted in unnamed):
        found, wanted = next(pair for pair in zip(given, fitted, strict=True) if pair[0] != pair[1])
        raise ValueError(
            "X must have the columns of training, in the same order, "
            f"but has {found!r} in place of {wanted!r}."
        )


def _from_pandas(X: pd.DataFrame) -> Frame:
    """Read pandas directly, since narwhals refuses columns that share a name."""
    names = list(map(str, X.columns.tolist()))
    kinds = {one.kind if isinstance(one, np.dtype) else "O" for one in X.dtypes.tolist()}
    if kinds <= set(_NUMERIC):
        return Frame(
            names, len(X), X.to_numpy(np.float64 if "b" in kinds else None), has_names=True
        )
    series = (
        _as_series(nw.from_native(one, series_only=True))
        if isinstance(one.dtype, pd.ArrowDtype)
        else one
        for _, one in X.items()
    )
    return Frame(names, len(X), series=tuple(series), has_names=True)


def _from_narwhals(X: nw.DataFrame[Any]) -> Frame:
    if all(one.is_float() or (one.is_integer() and one != nw.Int128) for one in X.schema.dtypes()):
        return Frame(X.columns, len(X), X.to_numpy(), has_names=True)
    return Frame(
        X.columns, len(X), series=tuple(_as_series(X[name]) for name in X.columns), has_names=True
    )


def _as_series(column: nw.Series[Any]) -> pd.Series:
    dtype = column.dtype
    values = (column.cast(nw.Float64) if dtype == nw.Int128 else column).to_numpy()
    series = pd.Series(values, dtype=object if values.dtype == object else None, copy=False)
    if isinstance(dtype, nw.Categorical | nw.Enum):
        # On the way to NumPy, Arrow turns a dictionary's nulls into one of its values.
        return series.astype("category").mask(column.is_null().to_numpy().astype(bool))
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return series.dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    return series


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
