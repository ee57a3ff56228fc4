"""Checks of users' arguments, with errors that name the argument and the cause."""

import datetime
import inspect
import numbers
from annotationlib import Format
from collections.abc import Callable, Collection
from typing import Any

import joblib
import numpy as np
from numpy.ma import MaskedArray
from numpy.typing import ArrayLike, DTypeLike, NDArray

Seed = int | np.random.SeedSequence | np.random.Generator | np.random.RandomState | None

# NumPy would drop an imaginary part or a unit of time, and read NaT as a number.
_NOT_REAL = np.complexfloating, np.datetime64, np.timedelta64, datetime.date, datetime.timedelta


class NotFiniteError(ValueError):
    """An input holds NaN, infinity or a masked value."""


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Return a user's function's signature, whose annotations may name what was never imported."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def check_integer(name: str, value: Any, minimum: int) -> None:
    """Require a whole number of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")


def check_number(name: str, value: Any, low: float = -np.inf, high: float = np.inf) -> None:
    """Require a number from `low` to `high`."""
    if not isinstance(value, numbers.Real) or not low <= float(value) <= high:
        raise ValueError(f"{name} must be a number from {low} to {high}, not {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Require one of some names."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"Unknown {name} {value!r}; choose from {', '.join(choices)}.")


def count_workers(n_jobs: Any, name: str = "n_jobs") -> int:
    """Interpret ``n_jobs`` as scikit-learn does: None is one, and -1 is every core."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, numbers.Integral) or n_jobs == 0:
        raise ValueError(f"{name} must be a number of workers, or -1 for all, not {n_jobs!r}.")
    return int(n_jobs) if int(n_jobs) > 0 else max(1, joblib.cpu_count() + 1 + int(n_jobs))


def as_generator(random_state: Seed) -> np.random.Generator:
    """Interpret ``random_state``; None gives fresh randomness, never the global state."""
    try:
        return np.random.default_rng(random_state)
    except TypeError, ValueError:
        raise ValueError(
            f"random_state must be a seed from 0, a Generator or None, not {random_state!r}."
        ) from None


def masked_as_nan(values: Any) -> Any:
    """Put NaN for the masked values of an array or of a list of arrays, which NumPy would read."""
    if isinstance(values, MaskedArray):
        return np.where(values.mask, np.nan, values.data) if values.mask.any() else values.data
    if isinstance(values, list | tuple) and values and not np.isscalar(values[0]):
        return list(map(masked_as_nan, values))
    return values


def as_floats(name: str, values: ArrayLike, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Convert to a contiguous float array of any shape."""
    try:
        values = masked_as_nan(values)
        found = np.asarray(values)
        for kind in set(map(type, found.flat)) if found.dtype == object else [found.dtype.type]:
            if issubclass(kind, _NOT_REAL):
                raise TypeError(f"it holds {kind.__name__} values")
        with np.errstate(over="ignore"):
            return np.ascontiguousarray(values, dtype=dtype)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None


def as_row(values: ArrayLike) -> NDArray[Any]:
    """Convert one step's input to an array of real numbers, at no cost if it plainly is one."""
    row = np.asarray(values)
    if row.dtype.kind in "fiub" and not isinstance(values, MaskedArray):
        return row
    return as_floats("x", values, np.float64).reshape(row.shape)


def as_matrix(name: str, values: ArrayLike, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Convert to a float matrix that has rows and columns, and is finite."""
    matrix = as_floats(name, values, dtype)
    if matrix.ndim != 2:
        raise ValueError(f"{name} must be 2-D, rows by columns, but has shape {matrix.shape}.")
    if matrix.size == 0:
        raise ValueError(f"{name} has no {'columns' if len(matrix) else 'rows'}.")
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        is_missing = np.isnan(matrix[row, column])
        cause = "NaN or masked" if is_missing else "infinite, or too large for float32"
        raise NotFiniteError(f"{name} must be finite, but row {row}, column {column} is {cause}.")
    return matrix


def as_lengths(lengths: ArrayLike | None, n_rows: int) -> NDArray[np.intp]:
    """Interpret the lengths of the sequences that some rows form; None is a single sequence."""
    counts = np.asarray([n_rows] if lengths is None else masked_as_nan(lengths))
    is_counts = counts.ndim == 1 and counts.dtype.kind in "iu"
    if not (is_counts and ((counts > 0) & (counts <= n_rows)).all() and counts.sum() == n_rows):
        raise ValueError(
            f"lengths must be positive whole numbers that add up to the {n_rows} rows."
        )
    return counts.astype(np.intp)
