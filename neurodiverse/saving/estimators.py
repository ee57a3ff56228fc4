"""Fitted estimators as model files store them, with their columns, labels and parameters."""

import datetime
import math
import re
from collections.abc import Collection, Mapping
from contextlib import nullcontext, suppress
from dataclasses import asdict
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import AfterValidator, Field
from sklearn.utils.validation import check_is_fitted

from neurodiverse.estimators.base import DiverseEstimator
from neurodiverse.estimators.blending import Blend
from neurodiverse.estimators.classifier import DiverseClassifier
from neurodiverse.estimators.common import TableEstimator
from neurodiverse.estimators.formula import FormulaRegressor
from neurodiverse.estimators.front import Point
from neurodiverse.estimators.regressor import DiverseRegressor
from neurodiverse.estimators.variables import sources
from neurodiverse.evolution.conditions import Condition
from neurodiverse.evolution.records import (
    Count,
    FunctionsRecord,
    LogbookRecord,
    Real,
    Record,
    SignatureRecord,
    Some,
    Stored,
    pick,
    require,
    store_number,
)
from neurodiverse.functions import FunctionSet
from neurodiverse.network import Network
from neurodiverse.network.losses import MAX_CLASSES
from neurodiverse.saving.formulas import ExpressionRecord, functions_called
from neurodiverse.saving.networks import (
    ModelFile,
    NetworkRecord,
    functions_used,
    restore_networks,
    store_functions,
)
from neurodiverse.symbolic.search import Formula
from neurodiverse.tables import Column, Encoding
from neurodiverse.tables.columns import Kind, Scaler
from neurodiverse.tables.dates import Field as CalendarField
from neurodiverse.tables.dates import parse_dates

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

# Bounds that fitting never reaches, and within which predicting cannot overflow.
_LARGEST, _LARGEST_INPUT = 1e160, 1e35
_Number = Annotated[float, Field(ge=-_LARGEST, le=_LARGEST)]
_Scale = Annotated[_Number, Field(gt=0)]
_Factor = Annotated[float, Field(ge=-_LARGEST_INPUT, le=_LARGEST_INPUT)]
_Word = Annotated[str, Field(max_length=100)]


class _Spelled(Record):
    type: Literal["float", "date", "datetime", "datetime64", "Timestamp"]
    text: Annotated[str, Field(max_length=50)]

    def restore(self) -> Any:
        readers = {kind.__name__: read for kind, read in _READERS.items()}
        return readers[self.type](self.text)


def _restored(value: Any) -> Any:
    return value.restore() if hasattr(value, "restore") else value


_Scalar = Annotated[bool | int | float | str | _Spelled | None, AfterValidator(_restored)]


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


_Parameter = Annotated[
    _Scalar | list[_Scalar] | _Tuple | _Mapping | _Condition | FunctionsRecord,
    AfterValidator(_restored),
]
"""A field that reads what `_store_parameter` returns, and holds the parameter itself."""


class _Labels(Record):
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
        except TypeError, ValueError, OverflowError:
            raise ValueError(misfit) from None
        require(_scalars(labels) == self.labels, misfit)
        require(len(set(self.labels)) == len(labels), "a label occurs twice")
        return labels


class _Column(Record):
    """A `Column`. The fields with defaults are new in format 2."""

    name: str
    kind: Kind
    fill: _Number
    centre: _Number
    scale: _Scale
    clip: tuple[Real, Real]
    squashed: bool
    flags_gaps: bool
    plausible: tuple[Real, Real]
    categories: tuple[str, ...]
    verbatim: bool
    spelling: _Word
    unit: str | None = None
    zone: _Word | None = None
    calendar: tuple[CalendarField, ...] = ()
    linear: tuple[_Number, _Number, _Number, _Scale] | None = None
    n_rare: Annotated[int, Field(ge=0)] = 0
    effects: tuple[tuple[_Factor, ...], ...] = ()
    trend: tuple[_Factor, ...] = ()

    @staticmethod
    def store(column: Column) -> Stored:
        """Return a column's fields."""
        ranges = {"clip": column.clip, "plausible": column.plausible}
        return asdict(column) | {key: list(map(store_number, x)) for key, x in ranges.items()}

    def restore(self, is_target: bool = False) -> Column:
        """Return the column. Only a target's clip may be infinite."""
        fields: dict[str, Any] = dict(self) | {"linear": self.linear and Scaler(*self.linear)}
        column, n_categories = Column(**fields), len(self.categories)
        scalings = [column.scaling, *filter(None, [column.linear])]
        is_category = self.kind == "category"
        for holds, cause in (
            (all(one.low <= one.high for one in scalings), "a clip that does not rise"),
            (self.clip[0] <= _LARGEST and self.clip[1] >= -_LARGEST, "a clip beyond all numbers"),
            (self.plausible[0] <= self.plausible[1], "a plausible range that does not rise"),
            (is_target or all(_is_tame(one, is_category) for one in scalings), "too small a scale"),
            (is_category == (n_categories > 0), "categories that do not fit its kind"),
            (len(set(self.categories)) == n_categories, "a category twice"),
            (self.n_rare <= n_categories, "more rare categories than categories"),
            (all(0 < len(one) == n_categories for one in self.effects), "effects that do not fit"),
            (not self.calendar or self.kind in {"date", "time"}, "a calendar but no dates"),
            (not self.linear or column.is_numeric, "a linear input but no numbers"),
            (not self.trend or column.proportional, "a trend but no input to follow"),
            (self._can_be_read(), f"the unknown spelling {self.spelling!r} or zone {self.zone!r}"),
        ):
            require(holds, f"column {self.name!r} has {cause}")
        return column

    def _can_be_read(self) -> bool:
        if self.kind != "date":
            return self.spelling in {".", ","}
        try:
            parse_dates(pd.Series(["1"], dtype=object), self.spelling, self.zone)
        except ValueError, KeyError, OSError, re.error:
            return False
        return True


class _Blend(Record):
    formulas: Some[ExpressionRecord]
    is_law: bool
    share: Annotated[float, Field(gt=0, le=1)]

    @staticmethod
    def store(blend: Blend | None) -> Stored:
        """Return the field of a model or a point, if that has formulas."""
        if not blend:
            return {}
        formulas = list(map(ExpressionRecord.store, blend.expressions))
        return {"blend": {"formulas": formulas, "is_law": blend.is_law, "share": blend.share}}

    def restore(self, model: DiverseEstimator, n_outputs: int) -> Blend:
        """Return the formulas of a model whose columns are known."""
        require(n_outputs == 1 or model._targets, "only two classes can have a formula")
        require(len(self.formulas) == n_outputs, "there must be a formula for each output")
        n_variables = len(sources(model.columns_))
        expressions = tuple(one.restore(n_variables) for one in self.formulas)
        return Blend(expressions, self.is_law, self.share)


class _Point(Record):
    members: Some[Count]
    error: Real
    blend: _Blend | None = None


class _EstimatorFile(ModelFile):
    """What every estimator has: its parameters, and the columns of its table."""

    parameters: dict[str, _Parameter]
    named_columns: bool
    columns: Some[_Column]

    def function_names(self, model: TableEstimator) -> set[str]:
        """Return also the functions that a new fit would use."""
        names = super().function_names(model)
        with suppress(ValueError):
            names |= _names(model._function_set())
        return names

    def _fill_table(self, model: TableEstimator, n_slopes: int) -> None:
        unknown = self.parameters.keys() - model.get_params().keys()
        require(
            not unknown, f"{type(model).__name__} has no parameter {min(unknown, default='')!r}"
        )
        model.set_params(**self.parameters)
        model.columns_ = [column.restore() for column in self.columns]
        n_found = {len(column.trend) for column in self.columns}
        require(n_found <= {0, n_slopes}, "a trend must fit the targets")
        model._encoding = Encoding(model.columns_)
        model.n_features_in_ = len(self.columns)
        if self.named_columns:
            model.feature_names_in_ = np.array([column.name for column in self.columns], object)


class _EnsembleFile(_EstimatorFile):
    """Each network is stored once; the model and the points of its front give their positions."""

    members: Some[Count]
    blend: _Blend | None = None
    front: list[_Point]
    networks: Some[NetworkRecord]
    signature: SignatureRecord | None
    logbook: LogbookRecord

    def function_names(self, model: TableEstimator) -> set[str]:
        """Return also the functions of the history."""
        sets: list[Any] = [one.functions for one in [*self.logbook.pools, self.signature] if one]
        return super().function_names(model).union(*map(_names, sets))

    def _fill[E: DiverseEstimator](self, model: E, n_outputs: int) -> E:
        self._fill_table(model, n_outputs * isinstance(model, DiverseRegressor))
        demand = "the columns and the classes or targets need"
        for record in self.networks:
            record.check_ends(model._encoding.n_inputs, n_outputs, demand)
            require(not record.recurrent, "an estimator's network cannot be recurrent")
        networks = restore_networks(self.networks)

        def chosen(members: list[int]) -> list[Network]:
            return [pick(networks, member, "network") for member in members]

        def blend(record: _Blend | None) -> Blend | None:
            return record.restore(model, n_outputs) if record else None

        model.networks_, model._blend = chosen(self.members), blend(self.blend)
        model._front = [Point(chosen(p.members), p.error, blend(p.blend)) for p in self.front]
        model.signature_ = self.signature.restore() if self.signature else None
        model.logbook_ = self.logbook.restore()
        return model


class ClassifierFile(_EnsembleFile):
    """The body of a file that holds a `DiverseClassifier`."""

    kind: Literal["classifier"]
    classes: _Labels

    @staticmethod
    def store(model: DiverseClassifier, whole: bool = False) -> Stored:
        """Return the body."""
        check_is_fitted(model)
        classes = _Labels.store(model.classes_)
        return {"kind": "classifier", "classes": classes} | _store_ensemble(model, whole)

    def restore(self) -> DiverseClassifier:
        """Return the classifier."""
        model, n_classes = DiverseClassifier(), len(self.classes.labels)
        require(2 <= n_classes <= MAX_CLASSES, f"there must be from 2 to {MAX_CLASSES} classes")
        model.classes_ = self.classes.restore()
        return self._fill(model, 1 if n_classes == 2 else n_classes)


class RegressorFile(_EnsembleFile):
    """The body of a file that holds a `DiverseRegressor`."""

    kind: Literal["regressor"]
    targets: Some[_Column]
    flat: bool

    @staticmethod
    def store(model: DiverseRegressor, whole: bool = False) -> Stored:
        """Return the body."""
        check_is_fitted(model)
        own = {"flat": model._is_flat, "targets": list(map(_Column.store, model.targets_))}
        return {"kind": "regressor"} | own | _store_ensemble(model, whole)

    def restore(self) -> DiverseRegressor:
        """Return the regressor."""
        require(not self.flat or len(self.targets) == 1, "a flat y has only one target")
        model = DiverseRegressor()
        model.targets_, model._is_flat = (
            [one.restore(is_target=True) for one in self.targets],
            self.flat,
        )
        return self._fill(model, len(self.targets))


class _Formula(ExpressionRecord):
    error: Real
    score: Real


class FormulaFile(_EstimatorFile):
    """The body of a file that holds a `FormulaRegressor`."""

    kind: Literal["formula"]
    target: str
    front: Some[_Formula]
    chosen: Count

    @staticmethod
    def store(model: FormulaRegressor, whole: bool = False) -> Stored:
        """Return the body."""
        check_is_fitted(model)
        front = [
            ExpressionRecord.store(one.expression)
            | {"error": store_number(one.error), "score": store_number(one.score)}
            for one in model._front
        ]
        return {
            "kind": "formula",
            "target": model.output_names_[0],
            **_store_table(model, whole),
            "front": front,
            "chosen": model._chosen,
            **store_functions(functions_called(one.expression for one in model._front)),
        }

    def restore(self) -> FormulaRegressor:
        """Return the regressor."""
        model = FormulaRegressor()
        self._fill_table(model, 0)
        n_variables = len(sources(model.columns_))
        pick(self.front, self.chosen, "formula")
        model.output_names_, model._chosen = [self.target], self.chosen
        model._front = [Formula(f.restore(n_variables), f.error, f.score) for f in self.front]
        return model


ESTIMATOR_FILES: dict[type, Any] = {
    DiverseClassifier: ClassifierFile,
    DiverseRegressor: RegressorFile,
    FormulaRegressor: FormulaFile,
}


def _names(functions: FunctionSet | FunctionsRecord) -> set[str]:
    return {*functions.activations, *functions.outputs}


def _store_table(model: TableEstimator, whole: bool) -> Stored:
    parameters = {}
    for name, value in model.get_params(deep=False).items():
        with suppress(ValueError) if whole else nullcontext():  # a pickle holds the others itself
            parameters[name] = _store_parameter(name, value)
    return {
        "parameters": parameters,
        "named_columns": hasattr(model, "feature_names_in_"),
        "columns": list(map(_Column.store, model.columns_)),
    }


def _store_ensemble(model: DiverseEstimator, whole: bool) -> Stored:
    distinct: dict[object, int] = {}
    networks: list[Network] = []

    def position(network: Network) -> int:
        # In a pickle, networks that are only equal must stay apart: one may be edited later.
        genes = id(network) if whole else b"".join(array.tobytes() for array in network.genes)
        if (key := (genes, network.scaling)) not in distinct:
            distinct[key] = len(networks)
            networks.append(network)
        return distinct[key]

    blends = filter(None, [model._blend, *(point.blend for point in model._front)])
    called = functions_called(one for blend in blends for one in blend.expressions)
    return {
        **_store_table(model, whole),
        "members": list(map(position, model.networks_)),
        **_Blend.store(model._blend),
        "front": [
            {"members": list(map(position, point.networks)), "error": store_number(point.error)}
            | _Blend.store(point.blend)
            for point in model._front
        ],
        "networks": [NetworkRecord.store(network, whole) for network in networks],
        **store_functions(functions_used(networks, whole) | called),
        "signature": SignatureRecord.store(model.signature_),
        "logbook": LogbookRecord.store(model.logbook_),
    }


def _store_parameter(name: str, value: Any) -> Any:
    """Return an estimator's parameter as JSON values. A random generator becomes None."""

    def scalars(values: Any) -> list[Any]:
        return [_store_scalar(item, f"in {name},") for item in values]

    if isinstance(value, _GENERATORS):
        return None
    if isinstance(value, Condition):
        require(
            not value.has_functions,
            "the condition holds a function, which a file cannot. Pickle the model, or first call "
            "set_params(condition='All'), which leaves it as it was fitted",
        )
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


def _plain_fields(fields: list[tuple[str, Any]]) -> Stored:
    return {name: x.item() if isinstance(x, np.generic) else x for name, x in fields}


def _scalars(labels: NDArray[Any]) -> list[Any]:
    as_scalars = {"M": str, "m": np.int64}.get(labels.dtype.kind, labels.dtype)
    return list(labels.astype(as_scalars).tolist())


def _is_tame(scaling: Scaler, is_category: bool) -> bool:
    reach = 1 if is_category else max(abs(limit - scaling.centre) for limit in scaling[:2])
    return reach <= _LARGEST_INPUT * scaling.scale
