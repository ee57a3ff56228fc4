"""The study's data sets: the built-in ones, and a user's table."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.datasets import load_diabetes, load_iris

from neurodiverse.checks import check_choice
from neurodiverse.study.splits import N_FOLDS, TOP, Dataset, Numbers
from neurodiverse.study.table import read_table

MAX_CLASSES = 50
_SPIRAL_POINTS = 300
_SPIRAL_TURNS = 1.5


def double_spiral(n_points: int, turns: float, rng: np.random.Generator) -> tuple[Numbers, Numbers]:
    """Sample Lang and Witbrock's two spirals uniformly along their arms.

    Parameters
    ----------
    n_points : int
        Half of them lie on each arm.
    turns : float
        The original has three.
    rng : numpy.random.Generator

    Returns
    -------
    X : array of shape (n_points, 2)
    y : array of shape (n_points,)
        0 or 0.9.
    """
    # An arm starts at radius 0.5 and gains 2 with each turn.
    angles = np.linspace(0, 2 * np.pi * turns, 1000)
    lengths = np.cumsum(np.hypot(0.5 + angles / np.pi, 1 / np.pi))
    angle = np.interp(rng.uniform(lengths[0], lengths[-1], n_points), lengths, angles)
    arm = np.arange(n_points) % 2
    radius = (0.5 + angle / np.pi) * (1 - 2 * arm)
    return np.column_stack([radius * np.sin(angle), radius * np.cos(angle)]), TOP * arm


def _xor() -> Dataset:
    X, y = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, TOP, TOP, 0])
    description = "The four rows are both training and test set."
    return Dataset("xor", description, X, y, is_cross_validated=False)


def _spiral() -> Dataset:
    description = (
        f"Two spirals of {_SPIRAL_TURNS} turns; {_SPIRAL_POINTS} training and {_SPIRAL_POINTS} "
        "test points, drawn anew for each run. The thesis sampled an image instead, so its "
        "figures do not compare."
    )
    no_rows = np.empty((0, 2)), np.empty(0)
    draw = partial(double_spiral, _SPIRAL_POINTS, _SPIRAL_TURNS)
    return Dataset(
        "spiral", description, *no_rows, is_cross_validated=False, draw=draw, max_hidden=15
    )


def _iris() -> Dataset:
    X, classes = load_iris(return_X_y=True)
    description = "Fisher's irises: 150 rows of 4 features; the targets are 0, 0.5 and 0.9."
    return Dataset("iris", description, X, np.array([0, 0.5, TOP])[classes])


def _sonar() -> Dataset:
    table = read_table(Path(__file__).parent / "data" / "sonar.csv", "Class")
    description = "Gorman and Sejnowski's sonar returns (CC BY 4.0): 208 rows of 60 features."
    return Dataset("sonar", description, table.features, TOP * table.classes)


def _diabetes() -> Dataset:
    X, progression = load_diabetes(return_X_y=True, scaled=False)
    description = (
        "A stand-in for the thesis's withdrawn Pima data, so its figures do not compare: Efron et "
        "al.'s disease progression, 442 rows of 10 features, split into two classes at the median."
    )
    return Dataset("diabetes", description, X, TOP * (progression > np.median(progression)))


BUILT_IN: dict[str, Callable[[], Dataset]] = {
    "xor": _xor,
    "spiral": _spiral,
    "iris": _iris,
    "sonar": _sonar,
    "diabetes": _diabetes,
}


def load_dataset(name: str) -> Dataset:
    """Load a built-in data set."""
    check_choice("dataset", name.lower(), BUILT_IN)
    return BUILT_IN[name.lower()]()


def load_csv(path: Path, target: str) -> Dataset:
    """Load a user's table, with its classes spaced evenly from 0 to 0.9."""
    # Arguments keep the bytes that the locale could not decode, and no file can hold those.
    stem, target = (
        text.encode(errors="surrogateescape").decode(errors="replace")
        for text in (path.stem, target)
    )
    table = read_table(path, target)
    (n_rows, n_features), n_classes = table.features.shape, len(table.labels)
    if n_rows < N_FOLDS:
        raise ValueError(f"{path} has {n_rows} rows, but {N_FOLDS} folds need at least {N_FOLDS}.")
    if not 2 <= n_classes <= (most := min(MAX_CLASSES, n_rows // 2)):
        raise ValueError(
            f"The target must hold from 2 to {most} classes, but column {target!r} has {n_classes} "
            f"different values in {n_rows} rows."
        )
    description = (
        f"{n_rows} rows of {n_features} features. The classes, spaced evenly from 0 to {TOP}: "
        f"{', '.join(map('{} ({} rows)'.format, table.labels, np.bincount(table.classes)))}."
    )
    if table.left_out:
        description += f" Left out, as constants, ids or free text: {', '.join(table.left_out)}."
    name = f"{stem}.csv" if stem.lower() in BUILT_IN else stem
    return Dataset(name, description, table.features, TOP * table.classes / (n_classes - 1))
