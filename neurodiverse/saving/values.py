"""Users' own values, class labels and parameters, as a model file stores them."""

import datetime
import math
from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import AfterValidator, Field

from neurodiverse.evolution.conditions import Condition
from neurodiverse.evolution.records import FunctionsRecord, Record, Some, Stored, require
from neurodiverse.functions import FunctionSet

# Scalars that JSON lacks, each of which is stored as its `str`.
_READERS: dict[type, Any] = {
    float: float,
    datetime.date: datetime.date.fromisoformat,
    datetime.datetime: datetime.datetime.fromisoformat,
    np.datetime64: np.datetime64,
    pd.Timestamp: pd.Timestamp,
}
_GENERATORS = (
    np.random.Generator,
    np.random.RandomState,
    np.random.BitGenerator,
    np.random.SeedSequence,
)
_DTYPE = r"^(b1|[iu][1248]|f[248]|U[1-9][0-9]{0,4}|T|O|[Mm]8\[[a-zA-Z]{1,2}\])$"


class _Spelled(Record):
    type: Literal["float", "date", "datetime", "datetime64", "Timestamp"]
    text: Annotated[str, Field(max_length=50)]

    def restore(self) -> Any:
        readers = {kind.__name__: read for kind, read in _READERS.items()}
        return readers[self.type](self.text)


def _restored(value: Any) -> Any:
    return value.restore() if hasattr(value, "restore") else value


_Scalar = Annotated[bool | int | float | str | _Spelled | None, AfterValidator(_restored)]


def _store_scalar(value: Any, what: str) -> Any:
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    kind = type(value)
    if value is None or kind in {bool, int, str} or (kind is float and math.isfinite(value)):
        return value
    require(
        kind in _READERS,
        f"{what} {value!r} is a {kind.__name__}, but a file holds only text, numbers and dates",
    )
    return {"type": kind.__name__, "text": str(value)}


class LabelsRecord(Record):
    """An array of distinct labels, with NumPy's code for its dtype."""

    dtype: Annotated[str, Field(pattern=_DTYPE)]
    labels: Some[_Scalar]

    @staticmethod
    def store(labels: NDArray[Any]) -> Stored:
        """Return the labels' fields."""
        dtype = "T" if labels.dtype.kind == "T" else labels.dtype.str[1:]
        stored = [_store_scalar(label, "the label") for label in _scalars(labels)]
        return {"dtype": dtype, "labels": stored}

    def restore(self) -> NDArray[Any]:
        """Return the array, of shape (n_labels,)."""
        misfit = f"the labels do not fit the dtype {self.dtype}"
        try:
            with np.errstate(all="ignore"):
                labels = np.array(self.labels, self.dtype)
        except (TypeError, ValueError, OverflowError):
            raise ValueError(misfit) from None
        require(_scalars(labels) == self.labels, misfit)
        require(len(set(self.labels)) == len(labels), "a label occurs twice")
        return labels


def _scalars(labels: NDArray[Any]) -> list[Any]:
    as_scalars = {"M": str, "m": np.int64}.get(labels.dtype.kind, labels.dtype)
    return list(labels.astype(as_scalars).tolist())


class _Tuple(Record):
    tuple: list[_Scalar]

    def restore(self) -> Any:
        return (*self.tuple,)


class _Mapping(Record):
    mapping: list[tuple[_Scalar, _Scalar]]

    def restore(self) -> Any:
        return dict(self.mapping)


class _Condition(Record):
    condition: Condition

    def restore(self) -> Condition:
        return self.condition


Parameter = Annotated[
    _Scalar | list[_Scalar] | _Tuple | _Mapping | _Condition | FunctionsRecord,
    AfterValidator(_restored),
]
"""A field that reads what `store_parameter` returns, and holds the parameter itself."""


def store_parameter(name: str, value: Any) -> Any:
    """Return an estimator's parameter as JSON values. A random generator becomes None."""

    def scalars(values: Any) -> list[Any]:
        return [_store_scalar(item, f"in {name},") for item in values]

    if isinstance(value, _GENERATORS):
        return None
    if isinstance(value, Condition):
        return {"condition": asdict(value, dict_factory=_plain_fields)}
    if isinstance(value, FunctionSet):
        return asdict(value)
    if isinstance(value, Mapping):
        return {"mapping": list(map(scalars, value.items()))}
    if isinstance(value, tuple):
        return {"tuple": scalars(value)}
    if isinstance(value, Collection) and not isinstance(value, str | bytes):
        return scalars(value)
    return scalars([value])[0]


def _plain_fields(fields: list[tuple[str, Any]]) -> Stored:
    return {name: x.item() if isinstance(x, np.generic) else x for name, x in fields}
