"""Fitted estimators as model files store them. Import this module late: it loads pydantic."""

from typing import Literal, TypeVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from neurodiverse.estimators.base import DiverseEstimator
from neurodiverse.estimators.classifier import MAX_CLASSES, DiverseClassifier
from neurodiverse.estimators.front import Point
from neurodiverse.estimators.regressor import DiverseRegressor
from neurodiverse.evolution.records import (
    Count,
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
from neurodiverse.network import Network
from neurodiverse.saving.columns import ColumnRecord
from neurodiverse.saving.functions import ModelFile, store_functions
from neurodiverse.saving.networks import NetworkRecord, restore_networks
from neurodiverse.saving.values import LabelsRecord, Parameter, store_parameter
from neurodiverse.tables import Encoding

Estimator = TypeVar("Estimator", bound=DiverseEstimator)


class _Point(Record):
    members: Some[Count]
    error: Real


class _EstimatorFile(ModelFile):
    """Each network is stored once; the model and the points of its front give their positions."""

    parameters: dict[str, Parameter]
    named_columns: bool
    columns: Some[ColumnRecord]
    members: Some[Count]
    front: list[_Point]
    networks: Some[NetworkRecord]
    signature: SignatureRecord | None
    logbook: LogbookRecord

    def _fill(self, model: Estimator, n_outputs: int) -> Estimator:
        unknown = self.parameters.keys() - model.get_params().keys()
        require(
            not unknown, f"{type(model).__name__} has no parameter {min(unknown, default='')!r}"
        )
        model.set_params(**self.parameters)
        model.columns_ = [column.restore() for column in self.columns]
        n_slopes = {0, n_outputs * isinstance(model, DiverseRegressor)}
        require(all(len(c.trend) in n_slopes for c in self.columns), "a trend must fit the targets")
        model._encoding = Encoding(model.columns_)
        model.n_features_in_ = len(self.columns)
        if self.named_columns:
            model.feature_names_in_ = np.array([column.name for column in self.columns], object)

        demand = "the columns and the classes or targets need"
        for record in self.networks:
            record.check_ends(model._encoding.n_inputs, n_outputs, demand)
            require(not record.recurrent, "an estimator's network cannot be recurrent")
        networks = restore_networks(self.networks)

        def chosen(members: list[int]) -> list[Network]:
            return [pick(networks, member, "network") for member in members]

        model.networks_ = chosen(self.members)
        model._front = [Point(chosen(point.members), point.error) for point in self.front]
        model.signature_ = self.signature.restore() if self.signature else None
        model.logbook_ = self.logbook.restore()
        return model


def _store_shared(model: DiverseEstimator) -> Stored:
    distinct: dict[bytes, int] = {}
    networks: list[Network] = []

    def position(network: Network) -> int:
        genes = b"".join(array.tobytes() for array in network.genes)
        if genes not in distinct:
            distinct[genes] = len(networks)
            networks.append(network)
        return distinct[genes]

    parameters = model.get_params(deep=False).items()
    return {
        "parameters": {name: store_parameter(name, value) for name, value in parameters},
        "named_columns": hasattr(model, "feature_names_in_"),
        "columns": list(map(ColumnRecord.store, model.columns_)),
        "members": list(map(position, model.networks_)),
        "front": [
            {"members": list(map(position, point.networks)), "error": store_number(point.error)}
            for point in model._front
        ],
        "networks": list(map(NetworkRecord.store, networks)),
        **store_functions(networks),
        "signature": SignatureRecord.store(model.signature_),
        "logbook": LogbookRecord.store(model.logbook_),
    }


class ClassifierFile(_EstimatorFile):
    """The body of a file that holds a `DiverseClassifier`."""

    kind: Literal["classifier"]
    classes: LabelsRecord

    @staticmethod
    def store(model: DiverseClassifier) -> Stored:
        """Return the body."""
        check_is_fitted(model)
        classes = LabelsRecord.store(model.classes_)
        return {"kind": "classifier", "classes": classes} | _store_shared(model)

    def restore(self) -> DiverseClassifier:
        """Return the classifier."""
        model, n_classes = DiverseClassifier(), len(self.classes.labels)
        require(2 <= n_classes <= MAX_CLASSES, f"there must be from 2 to {MAX_CLASSES} classes")
        model.classes_ = self.classes.restore()
        return self._fill(model, 1 if n_classes == 2 else n_classes)


class RegressorFile(_EstimatorFile):
    """The body of a file that holds a `DiverseRegressor`."""

    kind: Literal["regressor"]
    targets: Some[ColumnRecord]
    flat: bool

    @staticmethod
    def store(model: DiverseRegressor) -> Stored:
        """Return the body."""
        check_is_fitted(model)
        own = {"flat": model._is_flat, "targets": list(map(ColumnRecord.store, model.targets_))}
        return {"kind": "regressor"} | own | _store_shared(model)

    def restore(self) -> DiverseRegressor:
        """Return the regressor."""
        require(not self.flat or len(self.targets) == 1, "a flat y has only one target")
        model = DiverseRegressor()
        model.targets_, model._is_flat = (
            [one.restore(is_target=True) for one in self.targets],
            self.flat,
        )
        return self._fill(model, len(self.targets))
