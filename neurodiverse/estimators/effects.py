"""Target encoding: a column of many categories becomes each category's effect on the targets.

The effects are those of a linear mixed model, so a category of few rows is shrunk towards 0, and no
column takes credit for what another explains. A training row never sees its own target: its inputs
come from a fit to the other folds.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from neurodiverse.estimators.sample import Sample, inner_folds
from neurodiverse.network import Floats, Indices
from neurodiverse.tables import Column, Frame

Matrix = NDArray[np.float64]

_MOST_EFFECTS = 32  # of a column; more targets or classes are projected onto so many
_N_FOLDS = 10
_N_PASSES = 8
_SIGNIFICANT = 3.0  # standard errors


class _Fit(NamedTuple):
    """A mixed model. Its lists have an entry for each column of categories."""

    effects: list[Matrix]  # (n_categories, n_targets), and then a row for gaps if there are any
    shrinkage: list[Matrix]  # (n_targets,)
    residuals: Matrix  # (n_rows, n_targets)


def needs_effects(column: Column, n_rows: int) -> bool:
    """Tell whether a column has too many categories for their indicators to do."""
    return len(column.categories) > min(20, max(5, n_rows / 10))


def learn_effects(
    columns: Sequence[Column],
    frame: Frame,
    sample: Sample,
    groups: Indices | None,
    rng: np.random.Generator,
) -> tuple[list[Column], dict[int, Floats]]:
    """Give effects to the columns that need them, if those predict the rows of other folds.

    Parameters
    ----------
    columns : sequence of Column
        With all their categories.
    frame : Frame
    sample : Sample
        Its inputs are those of the other columns.
    groups : array of shape (n_rows,) or None
    rng : numpy.random.Generator

    Returns
    -------
    columns : list of Column
    held_out : dict
        By a column's position, the training rows' inputs, of shape (n_rows, n_effects).
    """
    positions = [i for i, column in enumerate(columns) if needs_effects(column, frame.n_rows)]
    codes = [_codes(columns[i], frame, i) for i in positions]
    inputs = np.column_stack([sample.inputs, np.ones(len(sample), np.float32)])
    # A few heavy rows would be all that the variances were measured on.
    weights = np.minimum(sample.weights, 10 * np.median(sample.weights))
    targets, weights = _targets(sample, rng), weights / weights.mean()
    whole = _backfit(inputs, codes, targets, weights)

    held_out, residuals = np.empty((len(codes), *targets.shape), np.float32), np.empty_like(targets)
    folds = inner_folds(sample, groups, _N_FOLDS, rng)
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


def _targets(sample: Sample, rng: np.random.Generator) -> Matrix:
    if sample.n_outputs <= _MOST_EFFECTS:
        return sample.targets(np.arange(len(sample))).astype(np.float64)
    projection: Matrix = np.linalg.qr(rng.normal(size=(sample.n_outputs, _MOST_EFFECTS))).Q
    if sample.n_classes:
        return projection[sample.labels.astype(np.intp)]
    return sample.labels @ projection


def _backfit(
    inputs: Floats,
    codes: Sequence[Indices],
    targets: Matrix,
    weights: Matrix,
    shrinkage: Sequence[Matrix] | None = None,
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


def _shrinkage(values: Matrix, weights: Matrix, totals: Matrix, sums: Matrix) -> Matrix:
    """Return the variance within categories over that between them, by analysis of variance."""
    n_rows, n_categories = len(values), int(np.count_nonzero(totals))
    explained = (np.square(sums) / np.maximum(totals, 1e-300)).sum(axis=0)
    within = (weights @ np.square(values) - explained) / max(n_rows - n_categories, 1)
    between = (explained - n_categories * within) / n_rows
    ratio: Matrix = np.maximum(within / np.maximum(between, 1e-12), 0.01)
    return ratio
