"""What all the estimators share: reading a table, choosing on a front, exports and display."""

import datetime
import numbers
import os
from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

import neurodiverse as nd
from neurodiverse.checks import Seed, as_generator, check_number, count_workers
from neurodiverse.functions import FunctionSet
from neurodiverse.network.dataset import as_weights
from neurodiverse.network.scaling import Doubles
from neurodiverse.pickling import PickledAsFile
from neurodiverse.tables import Column, Encoding, Frame, as_frame
from neurodiverse.tables.frames import as_pandas, check_names

_TEMPORAL = (
    np.datetime64,
    np.timedelta64,
    datetime.date,
    datetime.time,
    datetime.timedelta,
    pd.Period,
)


class TableEstimator(PickledAsFile, BaseEstimator, metaclass=ABCMeta):
    """An estimator that reads tables as users have them, and has a front of models."""

    effort: float
    max_time: float | None
    n_jobs: int | None
    random_state: Seed
    columns_: list[Column]
    _encoding: Encoding
    _front: list[Any]

    @property
    @abstractmethod
    def front_(self) -> pd.DataFrame:
        """The front of error against size, smallest first."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a JSON file; see `neurodiverse.save`."""
        nd.save(self, path)

    def to_text(self, digits: int | None = None) -> str:
        """Return the model's formulas for people to read; see `neurodiverse.to_text`."""
        return nd.to_text(self, digits=digits)

    def to_latex(self, digits: int | None = None) -> list[str]:
        """Return the lines of `to_text` as LaTeX; see `neurodiverse.to_latex`."""
        return nd.to_latex(self, digits=digits)

    def to_sympy(self, *, clip: bool = True) -> list[Any]:
        """Return a sympy expression for each probability or target; see `neurodiverse.to_sympy`."""
        return nd.to_sympy(self, clip=clip)

    def to_c(self) -> str:
        """Return the model as C99 source; see `neurodiverse.to_c`."""
        return nd.to_c(self)

    def to_onnx(self) -> Any:
        """Return the model as an ``onnx.ModelProto``; see `neurodiverse.to_onnx`."""
        return nd.to_onnx(self)

    def to_numbers(self, X: Any) -> NDArray[np.float64]:
        """Turn a table into the matrix that the exports read.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_features_in_)

        Returns
        -------
        float64 array of shape (n_rows, n_features_in_)
            A gap is NaN, a date is days since 1970, and a category is its position or else -1.
        """
        frame = self._frame(X)
        return np.array(self._encoding.to_numbers(frame), order="C")

    def _fit_draft(self, fit: Callable[[Self], None]) -> Self:
        """Fit a copy and take over its model, so that a fit that fails leaves an earlier one."""
        draft = type(self)(**self.get_params(deep=False))
        try:
            fit(draft)
        except KeyboardInterrupt:
            self._adopt(draft)
            raise
        self._adopt(draft)
        return self

    def _adopt(self, draft: Self) -> None:
        if draft._has_model():
            self.__dict__.pop("feature_names_in_", None)
            self.__dict__.update(vars(draft))

    def _check_settings(self) -> None:
        count_workers(self.n_jobs)
        check_number("effort", self.effort, 0.001, 1000)
        if self.max_time is not None:
            check_number("max_time", self.max_time, low=0)

    def _generator(self) -> np.random.Generator:
        """Return a generator that can spawn others, which one made from a RandomState cannot."""
        return np.random.default_rng(as_generator(self.random_state).integers(2**63))

    def _read_training(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Frame, NDArray[Any], list[str], Doubles]:
        """Return the table, the targets, any names that those have, and the weights."""
        if isinstance(y, str):
            raise TypeError(f"y must hold the targets, not their name: pass table[{y!r}].")
        frame = as_frame(X)
        validate_data(self, X, y, skip_check_array=True)
        names, y = _target_names(y := as_pandas(y)), _as_targets(y)
        check_consistent_length(range(frame.n_rows), y)
        return frame, y, names, as_weights(sample_weight, frame.n_rows)

    def _frame(self, X: Any) -> Frame:
        check_is_fitted(self)
        frame = as_frame(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        if frame.has_names:  # scikit-learn checks only names that are all strings
            check_names(frame.names, [column.name for column in self._encoding.columns])
        return frame

    def _front_row(self, row: int) -> int:
        """Return a row number of the front, counted from its start."""
        check_is_fitted(self)
        n_rows = len(self._front)
        if not isinstance(row, numbers.Integral) or not -n_rows <= row < n_rows:
            raise ValueError(f"row must be one of the front's {n_rows} row numbers, not {row!r}.")
        return int(row) % n_rows

    @abstractmethod
    def _has_model(self) -> bool:
        """Tell whether a fit has got far enough to predict."""

    @abstractmethod
    def _function_set(self) -> FunctionSet:
        """Return the functions that the parameters name, or raise a ValueError."""

    @abstractmethod
    def _summary(self) -> str:
        """Describe the model in a line."""

    def _may_fit_file(self) -> bool:
        return self._has_model()

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        # A FunctionSet takes the user's own functions along to a worker; their names do not.
        with suppress(ValueError):
            state["carried"] = self._function_set()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state.pop("carried", None)
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        settings: str = super().__repr__(N_CHAR_MAX)
        return f"<{settings}: {self._summary()}>" if self._has_model() else settings

    def _repr_html_(self) -> str | None:
        page: str | None = self._repr_mimebundle_().get("text/html")
        return page


def weighted_rows(weights: Doubles) -> NDArray[np.bool_] | slice:
    """Return the rows of nonzero weight, of which there must be two."""
    kept = weights > 0
    if (n_rows := int(kept.sum())) < 2:
        raise ValueError(f"Fitting needs 2 rows of nonzero weight, but got {n_rows} sample.")
    return slice(None) if n_rows == len(kept) else kept


def _target_names(y: Any) -> list[str]:
    """Return the names of a frame's columns or of a series, if it has any."""
    names = y.columns if hasattr(y, "columns") else [getattr(y, "name", None)]
    return [name for name in names if isinstance(name, str) and name]


def _as_targets(y: Any) -> NDArray[Any]:
    """Return y as an array in which every gap is still a gap."""
    if np.ma.is_masked(y):
        raise ValueError("y has masked entries; leave those rows out.")
    if isinstance(y, list) and np.asarray(y).dtype.kind == "U":
        return np.array(y, dtype=object)  # or a NaN among text would become a class
    return np.asarray(y)


def numeric_targets(y: NDArray[Any]) -> Doubles:
    """Return a regressor's targets as finite numbers."""
    kinds = set(map(type, y.flat)) if y.dtype.kind == "O" else {y.dtype.type}
    if any(issubclass(kind, _TEMPORAL) for kind in kinds):
        raise ValueError(
            "y must hold numbers, not dates or durations. Choose their unit, as in "
            "durations.dt.total_seconds() or (dates - start).dt.days."
        )
    try:
        y = (
            np.where(pd.isna(y), np.nan, y.astype(object)).astype(float)
            if y.dtype.kind in "OSU"
            else y
        )
    except ValueError as error:
        raise ValueError(
            f"y must hold numbers: {error}. DiverseClassifier predicts labels."
        ) from None
    floats: Doubles = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    return floats
