"""What `predict` and `predict_proba` do, on terms: importing this lets the exports take them."""

import operator
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from neurodiverse.estimators.base import DiverseEstimator
from neurodiverse.estimators.classifier import DiverseClassifier
from neurodiverse.estimators.ensemble import table_pool
from neurodiverse.estimators.expressions import is_total, positions_read, trace_formula
from neurodiverse.estimators.extrapolation import direct_slopes
from neurodiverse.estimators.formula import FormulaRegressor
from neurodiverse.estimators.regressor import DiverseRegressor
from neurodiverse.estimators.variables import is_present
from neurodiverse.evolution.conditions import Condition
from neurodiverse.export.graph import (
    Detail,
    Graph,
    as_term,
    mark_outputs,
    run_genes,
    trace,
    without_overflow,
)
from neurodiverse.export.terms import Mark, Term, is_term
from neurodiverse.network import Network
from neurodiverse.tables import Column
from neurodiverse.tables.columns import Scaler
from neurodiverse.tables.dates import calendar_fields, calendar_inputs
from neurodiverse.tables.encoding import Role, is_known, standardise


@trace.register
def _trace_regressor(model: DiverseRegressor, detail: Detail) -> Graph:
    check_is_fitted(model)
    # A trend that only direct links carry is those links without their clip.
    direct = direct_slopes(model.networks_, model._encoding)
    columns = [
        _read(column, i, detail, follows_trend=bool(column.trend) and i in direct)
        for i, column in enumerate(model.columns_)
    ]
    means = _mean_predictions(model, _member_outputs(model, columns, detail), detail)
    for i in model._encoding.trends[0]:
        if i not in direct and detail != "bare":
            excess, slopes = columns[i].excess, model.columns_[i].trend
            means = [mean + slope * excess for mean, slope in zip(means, slopes, strict=True)]
    values = [
        _clip(as_term(mean * target.scale + target.centre), *target.clip, detail)
        for mean, target in zip(means, model.targets_, strict=True)
    ]
    graph = Graph(model.columns_, mark_outputs(_blended(model, values, detail)), model.targets_)
    return _with_notes(model, graph)


@trace.register
def _trace_classifier(model: DiverseClassifier, detail: Detail) -> Graph:
    check_is_fitted(model)
    columns = [_read(column, i, detail) for i, column in enumerate(model.columns_)]
    logits = [list(map(as_term, outputs)) for outputs in _member_outputs(model, columns, detail)]
    shares = _blended(model, _mean_predictions(model, logits, detail), detail)
    if len(shares) == 1:
        second = Term("mark", shares[0], Mark("output", 1))
        outputs = [*mark_outputs([1 - second]), second]
    else:
        outputs = mark_outputs(shares)
    classes = [Column(str(label), "number") for label in model.classes_]
    return _with_notes(model, Graph(model.columns_, outputs, classes, meaning="probabilities"))


@trace.register
def _trace_formula_regressor(model: FormulaRegressor, detail: Detail) -> Graph:
    value = trace_formula(model._expression, model.columns_, detail)
    return Graph(model.columns_, mark_outputs([value]), [Column(model.output_names_[0], "number")])


def _blended(model: DiverseEstimator, predictions: list[Any], detail: Detail) -> list[Any]:
    """Trace `Blend.apply`. What is for reading leaves out the rows where a formula has no value."""
    if not (blend := model._blend):
        return predictions
    is_guarded, blended = detail in {"clipped", "full"}, []
    columns = blend.reading(model.columns_) if is_guarded or blend.is_law else model.columns_
    for output, (one, networks) in enumerate(zip(blend.expressions, predictions, strict=True)):
        limits = {} if detail == "bare" else blend.limits(one, model.columns_)
        value = own = trace_formula(one, columns, "full" if is_guarded else detail, limits)
        if not model._targets:
            (own,) = _mean_predictions(model, [[value]], detail)
        elif not blend.is_law:
            own = _clip(value, *model._targets[output].clip, detail)
        mixed = blend.mix(own, networks)
        # A small formula's export stays small if its clips leave the networks nothing to answer.
        numeric = {i for i in positions_read(one, columns) if columns[i].is_numeric}
        may_fail = is_guarded and (blend.is_law or not is_total(one) or numeric != limits.keys())
        blended.append(np.where(is_present(value), mixed, networks) if may_fail else mixed)
    return blended


def _with_notes(model: DiverseEstimator, graph: Graph) -> Graph:
    if not (blend := model._blend):
        return graph
    columns, notes = graph.columns, []
    if not all(map(is_total, blend.expressions)):
        notes.append("where the formula has no finite value, networks_ predict instead")
    if blend.is_law:
        if any(columns[i].flags_gaps for i in blend.positions(columns)):
            notes.append("where a value is missing, networks_ predict instead")
        columns = blend.reading(columns)
    return graph._replace(columns=columns, notes=notes)


class _Reading(NamedTuple):
    """What `Encoding` makes of one column."""

    inputs: dict[Role, list[Any]]  # and some that the column may not have
    excess: Any = 0.0  # how far the column lies beyond its clip, scaled


def _read(column: Column, position: int, detail: Detail, follows_trend: bool = False) -> _Reading:
    """Trace a column. If it `follows_trend`, the input that is proportional to it has no clip."""

    def mark(value: Any, role: Any, code: int = 0) -> Any:
        return Term("mark", value, Mark(role, position, code))

    def held(x: Any, scaling: Scaler) -> Any:
        if follows_trend and scaling == column.proportional:
            return x
        clipped = _clip(x, scaling.low, scaling.high, detail)
        return mark(clipped, "clip") if is_term(clipped, "minimum") else clipped

    def scaled(x: Any, scaling: Scaler) -> Any:
        return standardise(x, -np.inf, np.inf, scaling.centre, scaling.scale)

    x: Any = Term("input", position)
    known = is_known(x, -np.inf, np.inf)
    gap = mark(np.where(known, 0.0, 1.0), "gap")
    if not column.is_numeric:
        codes = range(len(column.categories) - column.n_rare)
        indicators = [mark(np.where(x == k, 1.0, 0.0), "category", k) for k in codes]
        effects = [Term("lookup", x, np.array(one, np.float32)) for one in column.effects]
        scaled_indicators = [one * (1 / column.scale) for one in indicators]
        return _Reading({"category": scaled_indicators, "gap": [gap], "effect": effects})

    if column.flags_gaps or detail in {"clipped", "full"}:
        x = mark(np.where(known, x, column.fill), "column")
    bulk = x
    for limit, is_beyond in zip(column.plausible, (operator.lt, operator.gt), strict=True):
        if np.isfinite(limit):
            is_far = is_beyond(x, limit)
            bulk, gap = np.where(is_far, column.fill, bulk), np.where(is_far, 1.0, gap)
    bulk = held(bulk, column.scaling)
    whole, scaling = (
        (held(x, column.linear), column.linear) if column.linear else (bulk, column.scaling)
    )
    number, fields = scaled(bulk, column.scaling), calendar_fields(x) if column.calendar else {}
    inputs: dict[Role, list[Any]] = {
        "column": [np.arcsinh(number) if column.squashed else number],
        "gap": [gap],
        "linear": [scaled(whole, scaling)],
        "calendar": calendar_inputs(column.calendar, {f: mark(v, f) for f, v in fields.items()}),
    }
    return _Reading(inputs, (x - whole) / scaling.scale)


def _clip(value: Any, low: float, high: float, detail: Detail) -> Any:
    # What was constant in training stays so even in a bare formula.
    return value if detail == "bare" and low < high else value.clip(low, high)


def _member_outputs(
    model: DiverseEstimator, columns: Sequence[_Reading], detail: Detail
) -> list[list[Any]]:
    inputs = [columns[one.position].inputs[one.role][one.code] for one in model._encoding.inputs]
    members, neuron_numbers = [], count()
    for network in model.networks_:
        outputs, _ = run_genes(network.genes, inputs or [0.0], neuron_numbers)
        if detail == "full" or (detail == "clipped" and _may_overflow(network)):
            outputs = without_overflow(outputs)
        members.append(outputs)
    return members


def _may_overflow(network: Network) -> bool:
    safe = table_pool("auto", Condition()).functions
    return not all(a in safe.activations and o in safe.outputs for a, o in network.hidden_pairs)


def _mean_predictions(
    model: DiverseEstimator, member_outputs: Sequence[Sequence[Any]], detail: Detail
) -> list[Any]:
    def fold(op: str, terms: Sequence[Any]) -> Term:
        return Term("fold", op, Term("vector", *terms))

    is_guarded = detail in {"clipped", "full"}
    members = [model._loss.trace(outputs, fold, is_guarded) for outputs in member_outputs]
    return [sum(values) * (1 / len(members)) for values in zip(*members, strict=True)]
