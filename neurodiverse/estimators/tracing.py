"""What `predict` and `predict_proba` do, on terms: importing this lets the exports take them."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from neurodiverse.estimators.base import DiverseEstimator
from neurodiverse.estimators.classifier import DiverseClassifier
from neurodiverse.estimators.regressor import DiverseRegressor
from neurodiverse.estimators.start import table_pool
from neurodiverse.evolution.conditions import Condition
from neurodiverse.export.graph import Detail, Graph, mark_outputs, trace
from neurodiverse.export.networks import as_term, run_genes, without_overflow
from neurodiverse.export.terms import Mark, Term
from neurodiverse.network import Network
from neurodiverse.tables import Column
from neurodiverse.tables.encoding import Input, is_known, standardise


@trace.register
def _trace_regressor(model: DiverseRegressor, detail: Detail) -> Graph:
    means = _means(_member_outputs(model, detail))
    values = [
        as_term(mean * target.scale + target.centre).clip(*_limits(target, detail))
        for mean, target in zip(means, model.targets_, strict=True)
    ]
    return Graph(model.columns_, mark_outputs(values), model.targets_)


@trace.register
def _trace_classifier(model: DiverseClassifier, detail: Detail) -> Graph:
    shares = _means([_shares(logits, detail) for logits in _member_outputs(model, detail)])
    if len(shares) == 1:
        second = Term("mark", shares[0], Mark("output", 1))
        outputs = [*mark_outputs([1 - second]), second]
    else:
        outputs = mark_outputs(shares)
    classes = [Column(str(label), "number") for label in model.classes_]
    return Graph(model.columns_, outputs, classes, meaning="probabilities")


def _member_outputs(model: DiverseEstimator, detail: Detail) -> list[list[Any]]:
    check_is_fitted(model)
    numbers = [Term("input", position) for position in range(len(model.columns_))]
    inputs = [
        _encode(numbers[one.position], model.columns_[one.position], one, detail)
        for one in model._encoding.inputs
    ]
    members, neuron_numbers = [], count()
    for network in model.networks_:
        outputs, _ = run_genes(network.genes, inputs or [0.0], neuron_numbers)
        if detail == "full" or (detail == "clipped" and _may_overflow(network)):
            outputs = without_overflow(outputs)
        members.append(outputs)
    return members


def _encode(x: Any, column: Column, one: Input, detail: Detail) -> Any:
    mark, known = Mark(one.role, one.position, one.code), is_known(x, *column.plausible)
    if one.role == "category":
        return Term("mark", np.where(x == one.code, 1.0, 0.0), mark) * (1 / column.scale)
    if one.role == "gap":
        return Term("mark", np.where(known, 0.0, 1.0), mark)
    if column.flags_gaps or detail != "bare":
        x = Term("mark", np.where(known, x, column.fill), mark)
    scaled = standardise(x, *_limits(column, detail), column.centre, column.scale)
    return np.arcsinh(scaled) if column.squashed else scaled


def _limits(column: Column, detail: Detail) -> tuple[float, float]:
    low, high = column.clip
    # What was constant in training stays so even in a bare formula.
    return (-np.inf, np.inf) if detail == "bare" and low < high else (low, high)


def _may_overflow(network: Network) -> bool:
    safe = table_pool("auto", Condition()).functions
    return not all(a in safe.activations and o in safe.outputs for a, o in network.hidden_pairs)


def _shares(logits: Sequence[Any], detail: Detail) -> list[Any]:
    terms: list[Any] = list(map(as_term, logits))
    if len(terms) == 1:
        return [1 / (1 + np.exp(-terms[0]))]
    if detail != "bare":
        greatest = Term("fold", "maximum", Term("vector", *terms))
        terms = [term - greatest for term in terms]
    powers = list(map(np.exp, terms))
    total = Term("fold", "add", Term("vector", *powers))
    return [power / total for power in powers]


def _means(members: Sequence[Sequence[Any]]) -> list[Any]:
    return [sum(values) * (1 / len(members)) for values in zip(*members, strict=True)]
