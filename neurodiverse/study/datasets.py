"""The study's data sets, how each run splits their rows, and the five that are built in."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.datasets import load_diabetes, load_iris

from neurodiverse.checks import check_choice
from neurodiverse.estimators.validation import stratified_folds
from neurodiverse.problems import BlackBox
from neurodiverse.storage import digest
from neurodiverse.study.table import read_table
from neurodiverse.tables import Encoding, as_frame

Numbers = NDArray[np.floating]

TOP = 0.9
"""The target of the last class; that of the first is 0."""
N_FOLDS = 10
N_TEST_EPISODES = 100

_SPIRAL_POINTS = 300
_SPIRAL_TURNS = 1.5


class _Split(NamedTuple):
    """One run's rows, encoded and scaled by the training rows alone."""

    X_train: Numbers
    y_train: Numbers
    X_test: Numbers
    y_test: Numbers


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows with numeric targets, which may stand for classes, and the study's settings for them.

    Unless they are cross-validated, they are both training and test set; or else `draw` makes both.
    """

    name: str
    description: str
    X: Numbers | pd.DataFrame
    y: Numbers
    is_cross_validated: bool = True
    draw: Callable[[np.random.Generator], tuple[Numbers, Numbers]] | None = None
    max_hidden: int = 5
    is_regression: bool = False

    @property
    def title(self) -> str:
        """The name in tables and charts."""
        return "diabetes (stand-in)" if self.name == "diabetes" else self.name

    @property
    def n_members(self) -> int:
        """How many of the best networks are averaged."""
        return 10 if self.is_cross_validated else 1

    @property
    def digest(self) -> str:
        """A fingerprint of the rows."""
        # Output folders store it, so it must stay as it is: dates count as days since 1970.
        columns = [
            (column - pd.Timestamp(0, unit="s", tz=column.dt.tz)) / pd.Timedelta(days=1)
            if column.dtype.kind == "M"
            else column
            for _, column in pd.DataFrame(self.X).items()
        ]
        rows = pd.util.hash_pandas_object(pd.concat(columns, axis=1), index=False).to_numpy()
        return digest(rows.tobytes() + self.y.tobytes() + b"regression" * self.is_regression)[:16]

    def split(self, run: int, seed: int) -> _Split:
        """Return the rows of a run, which are the same under every condition."""
        if self.is_cross_validated:
            repeat, fold = divmod(run, N_FOLDS)
            strata = np.zeros(len(self.y)) if self.is_regression else self.y
            folds = stratified_folds(strata, N_FOLDS, np.random.default_rng([seed, repeat]))
            train, test = ((self.X[rows], self.y[rows]) for rows in (folds != fold, folds == fold))
        elif self.draw:
            rng = np.random.default_rng([seed, run])
            train, test = self.draw(rng), self.draw(rng)
        else:
            train = test = self.X, self.y
        encode = Encoding.learn(as_frame(train[0])).encode
        y_train, y_test = train[1], test[1]
        if self.is_regression:
            centre, scale = y_train.mean(), y_train.std() if np.ptp(y_train) else 1.0
            y_train, y_test = (y_train - centre) / scale, (y_test - centre) / scale
        return _Split(encode(as_frame(train[0])), y_train, encode(as_frame(test[0])), y_test)


@dataclass(frozen=True, eq=False)
class ControlTask:
    """A `Control` or a `Simulator`, which takes the place of a data set."""

    name: str
    description: str
    problem: BlackBox
    digest: str
    max_hidden: int = 5
    is_cross_validated = False

    @property
    def title(self) -> str:
        """The name in tables and charts."""
        return self.name


def load_dataset(name: str) -> Dataset:
    """Load a built-in data set."""
    check_choice("dataset", name.lower(), BUILT_IN)
    return BUILT_IN[name.lower()]()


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


@cache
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
