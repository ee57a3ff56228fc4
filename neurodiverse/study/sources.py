"""Turning what a user has into a data set: arrays, a frame, a CSV file or a control problem."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurodiverse.checks import as_floats, check_choice, masked_as_nan
from neurodiverse.problems import BlackBox
from neurodiverse.storage import digest
from neurodiverse.study.datasets import (
    BUILT_IN,
    N_FOLDS,
    N_TEST_EPISODES,
    TOP,
    ControlTask,
    Dataset,
    Numbers,
    load_dataset,
)
from neurodiverse.study.table import read_table
from neurodiverse.tables.frames import as_frame, as_pandas

_MAX_CLASSES = 50
_KINDS = "classification", "regression"


def as_dataset(name: str | None, source: Any) -> Dataset | ControlTask:
    """Interpret one of a study's ``datasets``. Only a built-in one or a file needs no name."""
    if isinstance(source, str):
        dataset = load_dataset(source)
        if name is None or name.lower() == dataset.name:
            return dataset
        raise ValueError(f"The built-in data set {dataset.name!r} cannot be renamed {name!r}.")
    if name is not None and name.lower() in BUILT_IN:
        raise ValueError(f"{name!r} is a built-in data set; give yours another name.")
    match source:
        case Dataset():
            return source if name is None else replace(source, name=name)
        case (str() | os.PathLike() as path, str(target), *kind) if len(kind) < 2:
            return as_dataset(name, load_csv(Path(path), target, *kind))
        case BlackBox(outputs_are_actions=True) if name is not None:
            return _control_task(name, source)
        case (X, y, *kind) if len(kind) < 2 and name is not None:
            try:
                return _from_arrays(name, X, y, *kind)
            except ValueError as error:
                raise ValueError(f"Data set {name!r}: {error}") from None
    raise TypeError(
        "A data set must be the name of a built-in one, or have a name of its own, as in "
        "{'mine': (X, y)}, {'mine': (path, target)} or {'mine': nd.Control(env)}; "
        f"this is {'an unnamed' if name is None else 'a'} {type(source).__name__}."
    )


def load_csv(path: Path, target: str, kind: str = "classification") -> Dataset:
    """Load a user's file, and name the data set after it."""
    check_choice("kind of target", kind, _KINDS)
    # Arguments keep the bytes that the locale could not decode, and no file can hold those.
    stem, target = (
        text.encode(errors="surrogateescape").decode(errors="replace")
        for text in (path.stem, target)
    )
    table, subject = read_table(path, target), f"column {target!r}"
    name = f"{stem}.csv" if stem.lower() in BUILT_IN else stem
    _check_rows(str(path), len(table.features))
    if kind == "regression":
        dataset = _regression(name, table.features, table.target, subject)
    else:
        dataset = _classification(name, table.features, table.classes, table.labels, subject)
    if not table.left_out:
        return dataset
    left_out = f"Left out, as constants, ids or free text: {', '.join(table.left_out)}."
    return replace(dataset, description=f"{dataset.description} {left_out}")


def _from_arrays(name: str, X: Any, y: Any, kind: str | None = None) -> Dataset:
    frame = as_frame(X)
    columns = [frame.column(i).reset_index(drop=True) for i in range(len(frame.names))]
    features = pd.concat(columns, axis=1).set_axis(frame.names, axis=1)
    y = masked_as_nan(as_pandas(y))
    if np.shape(y) not in ((len(features),), (len(features), 1)):
        raise ValueError(f"X has {len(features)} rows, so y cannot have shape {np.shape(y)}.")
    target = pd.DataFrame(y).iloc[:, 0].infer_objects()
    if target.isna().any():
        raise ValueError(f"y has no value in row {target.isna().argmax()}.")
    _check_rows("X", len(features))
    kind = _guess_kind(target) if kind is None else kind
    check_choice("kind of target", kind, _KINDS)
    if kind == "regression":
        return _regression(name, features, target, "y")
    classes, labels = pd.factorize(target, sort=True)
    return _classification(name, features, classes, list(map(str, labels)), "y")


def _guess_kind(target: pd.Series) -> str:
    if target.dtype.kind not in "iuf" or target.nunique() <= 2:
        return "classification"
    if (target % 1 != 0).any():
        return "regression"
    raise ValueError(
        "y holds whole numbers, which may be classes or amounts. "
        "Pass (X, y, 'classification') or (X, y, 'regression')."
    )


def _check_rows(subject: str, n_rows: int) -> None:
    if n_rows < N_FOLDS:
        raise ValueError(
            f"{subject} has {n_rows} rows, but {N_FOLDS} folds need at least {N_FOLDS}."
        )


def _classification(
    name: str, X: pd.DataFrame, classes: NDArray[np.intp], labels: Sequence[str], subject: str
) -> Dataset:
    (n_rows, n_features), n_classes = X.shape, len(labels)
    if not 2 <= n_classes <= (most := min(_MAX_CLASSES, n_rows // 2)):
        raise ValueError(
            f"The target must hold from 2 to {most} classes, but {subject} has {n_classes} "
            f"different values in {n_rows} rows. If they are amounts, ask for regression."
        )
    counts = map("{} ({} rows)".format, labels, np.bincount(classes), strict=True)
    description = (
        f"{n_rows} rows of {n_features} features. The classes, spaced evenly from 0 to {TOP}: "
        f"{', '.join(counts)}."
    )
    return Dataset(name, description, X, TOP * classes / (n_classes - 1))


def _regression(name: str, X: pd.DataFrame, target: pd.Series, subject: str) -> Dataset:
    y: Numbers = as_floats(f"For regression, {subject}", target.to_numpy(), np.float64)
    if not np.isfinite(y).all() or not np.ptp(y):
        raise ValueError(f"For regression, {subject} must hold finite numbers that differ.")
    description = (
        f"{len(X)} rows of {X.shape[1]} features, for regression. Errors are shares of the "
        f"target's variance in the training rows; in all rows, that is {y.var():.4g}."
    )
    return Dataset(name, description, X, y, is_regression=True)


def _control_task(name: str, problem: Any) -> ControlTask:
    description = (
        f"A control task of {problem.n_inputs} inputs and {problem.n_outputs} outputs. The test "
        f"reward is the best network's mean over {N_TEST_EPISODES} new episodes."
    )
    return ControlTask(name, description, problem, digest(problem.identity())[:16])
