"""From a training table to its encoding, and to the inputs that the networks learn from.

A column of many categories is target encoded: it becomes each category's *effect* on the targets.
The effects are those of a linear mixed model, so a category of few rows is shrunk towards 0, and no
column takes credit for what another explains. A training row never sees its own target: its inputs
come from a fit to the other folds.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.linalg

from neurodiverse.estimators.validation import inner_folds
from neurodiverse.network import Dataset, Floats, Indices
from neurodiverse.network.scaling import Doubles
from neurodiverse.tables import Column, Encoding, Frame, learn_column, without_rare
from neurodiverse.tables.learning import linear_scaling
from neurodiverse.tables.spelling import as_words

_CORRELATED = 0.3  # below this, chance decides which of two inputs follows a target
_MOST_EFFECTS = 32  # of a column; more targets or classes are projected onto so many
_N_FOLDS = 10
_N_PASSES = 8
_SIGNIFICANT = 3.0  # standard errors


def learn_inputs(
    frame: Frame, dataset: Dataset, groups: Indices | None, rng: np.random.Generator
) -> tuple[Encoding, Floats]:
    """Return a table's encoding and its inputs, given a dataset that so far has only targets."""
    columns = [learn_column(name, frame.column(i), True) for i, name in enumerate(frame.names)]
    if not dataset.n_classes:
        targets = np.asarray(dataset.targets, np.float32)
        columns = [_with_linear_input(c, frame, i, targets) for i, c in enumerate(columns)]
    held_out: dict[int, Floats] = {}
    if any(_needs_effects(column, frame.n_rows) for column in columns):
        others = [
            Column(c.name, "unused") if _needs_effects(c, frame.n_rows) else without_rare(c)
            for c in columns
        ]
        dataset = replace(dataset, inputs=Encoding(others).encode(frame))
        columns, held_out = _learn_effects(columns, frame, dataset, groups, rng)
    columns = [column if column.effects else without_rare(column) for column in columns]
    encoding = Encoding(columns)
    inputs = encoding.encode(frame)
    for position, effects in held_out.items():
        inputs[:, encoding.place("effect", position)] = effects
    report_unused(columns, frame)
    return encoding, inputs


def _with_linear_input(column: Column, frame: Frame, position: int, targets: Floats) -> Column:
    """Give a squashed column its plain values too, if a target follows those more closely."""
    if not column.squashed or column.linear:
        return column
    numbers = column.read(frame.column(position))
    linear, known = linear_scaling(column, numbers), ~np.isnan(numbers)
    squashed = np.arcsinh((numbers[known] - column.centre) / column.scale)
    plain = (numbers[known] - linear.centre) / linear.scale
    centred = targets[known] - targets[known].mean(axis=0)
    by_plain, by_squashed = (np.abs(x @ centred) / x.std() for x in (plain, squashed))
    is_closer = by_plain > np.maximum(by_squashed, _CORRELATED * known.sum())
    return replace(column, linear=linear) if is_closer.any() else column


def report_unused(columns: list[Column], frame: Frame) -> None:
    """Warn of the columns that vary, but hold nothing that a model can read."""

    def varies(position: int) -> bool:
        return bool(as_words(frame.column(position).drop_duplicates().head(20)).nunique() > 1)

    if names := [repr(c.name) for i, c in enumerate(columns) if c.kind == "unused" and varies(i)]:
        warnings.warn(
            f"The model does not use {', '.join(names)}: the values are not numbers or dates, and "
            "recur too seldom to learn from, as ids and free text do.",
            stacklevel=7,
        )


class _Fit(NamedTuple):
    """A mixed model. Its lists have an entry for each column of categories."""

    effects: list[Doubles]  # (n_categories, n_targets), and then a row for gaps if there are any
    shrinkage: list[Doubles]  # (n_targets,)
    residuals: Doubles  # (n_rows, n_targets)


def _needs_effects(column: Column, n_rows: int) -> bool:
    """Tell whether a column has too many categories for their indicators to do."""
    return len(column.categories) > min(20, max(5, n_rows / 10))


def _learn_effects(
    columns: Sequence[Column],
    frame: Frame,
    dataset: Dataset,
    groups: Indices | None,
    rng: np.random.Generator,
) -> tuple[list[Column], dict[int, Floats]]:
    """Give effects to the columns that need them, if those predict the rows of other folds.

    Parameters
    ----------
    columns : sequence of Column
        With all their categories.
    frame : Frame
    dataset : Dataset
        Its inputs are those of the other columns.
    groups : array of shape (n_rows,) or None
    rng : numpy.random.Generator

    Returns
    -------
    columns : list of Column
    held_out : dict
        By a column's position, the training rows' inputs, of shape (n_rows, n_effects).
    """
    positions = [i for i, column in enumerate(columns) if _needs_effects(column, frame.n_rows)]
    codes = [_codes(columns[i], frame, i) for i in positions]
    inputs = np.column_stack([dataset.inputs, np.ones(len(dataset), np.float32)])
    # A few heavy rows would be all that the variances were measured on.
    weights = np.minimum(dataset.weights, 10 * np.median(dataset.weights))
    targets, weights = _targets(dataset, rng), weights / weights.mean()
    whole = _backfit(inputs, codes, targets, weights)

    held_out, residuals = np.empty((len(codes), *targets.shape), np.float32), np.empty_like(targets)
    folds = inner_folds(dataset, groups, _N_FOLDS, rng)
    for rows in (folds == fold for fold in np.unique(folds)):
        part = _backfit(inputs, codes, targets, weights * ~rows, whole.shrinkage)
        residuals[rows] = part.residuals[rows]
        held_out[:, rows] = [e[c[rows]] for e, c in zip(part.effects, codes, strict=True)]

    learned, kept = list(columns), {}
    for i, effects, own in zip(positions, whole.effects, held_out, strict=True):
        gains = weights * np.vecdot(own, residuals + own)
        if gains.sum() > _SIGNIFICANT * np.linalg.norm(gains):
            spreads = np.sqrt(np.square(own).mean(axis=0))
            is_moved, scale = spreads > 0.01 * spreads.max(), spreads.max()
            table = (effects[: len(columns[i].categories), is_moved] / scale).T.round(6).tolist()
            learned[i] = replace(columns[i], effects=tuple(map(tuple, table)))
            kept[i] = own[:, is_moved] / scale
    return learned, kept


def _codes(column: Column, frame: Frame, position: int) -> Indices:
    """Return each row's category, with one more after the last for a gap."""
    codes = column.read(frame.column(position))
    return np.where(codes >= 0, codes, len(column.categories)).astype(np.intp)


def _targets(dataset: Dataset, rng: np.random.Generator) -> Doubles:
    if dataset.n_outputs <= _MOST_EFFECTS:
        return dataset.target_matrix().astype(np.float64)
    projection: Doubles = np.linalg.qr(rng.normal(size=(dataset.n_outputs, _MOST_EFFECTS))).Q
    if dataset.n_classes:
        return projection[dataset.targets.astype(np.intp)]
    return np.asarray(dataset.targets @ projection)


def _backfit(
    inputs: Floats,
    codes: Sequence[Indices],
    targets: Doubles,
    weights: Doubles,
    shrinkage: Sequence[Doubles] | None = None,
) -> _Fit:
    """Fit a ridge regression and each column's effects in turn, to what the others leave."""
    n_inputs = inputs.shape[1]
    weighted = inputs.T * weights.astype(np.float32)
    penalty = np.diag([n_inputs] * (n_inputs - 1) + [1e-6])  # the last input is the intercept
    factors = scipy.linalg.lu_factor(weighted @ inputs + penalty)
    totals = [np.bincount(one, weights)[:, None].astype(np.float64) for one in codes]
    effects = [np.zeros((len(one), targets.shape[1])) for one in totals]
    used = list(shrinkage or effects)
    residuals, linear = targets.copy(), np.zeros(targets.shape, np.float32)
    for _ in range(_N_PASSES):
        residuals += linear
        slopes = scipy.linalg.lu_solve(factors, weighted @ residuals.astype(np.float32))
        linear = inputs @ slopes.astype(np.float32)
        residuals -= linear
        for i, own in enumerate(codes):
            residuals += effects[i].take(own, axis=0)
            sums = np.array([np.bincount(own, weights * x) for x in residuals.T], np.float64).T
            if shrinkage is None:
                used[i] = _shrinkage(residuals, weights, totals[i], sums)
            effects[i] = sums / (totals[i] + used[i])
            residuals -= effects[i].take(own, axis=0)
    return _Fit(effects, used, residuals)


def _shrinkage(values: Doubles, weights: Doubles, totals: Doubles, sums: Doubles) -> Doubles:
    """Return the variance within categories over that between them, by analysis of variance."""
    n_rows, n_categories = len(values), int(np.count_nonzero(totals))
    explained = (np.square(sums) / np.maximum(totals, 1e-300)).sum(axis=0)
    within = (weights @ np.square(values) - explained) / max(n_rows - n_categories, 1)
    between = (explained - n_categories * within) / n_rows
    ratio: Doubles = np.maximum(within / np.maximum(between, 1e-12), 0.01)
    return ratio
