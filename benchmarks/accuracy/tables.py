"""The benchmark's tables: CSV files whose last column is the target."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, StratifiedKFold

_MOST_NUMBERED_CLASSES = 12


class Table(NamedTuple):
    """Features, with text as indicator columns so that every model can read them, and a target."""

    name: str
    X: np.ndarray
    y: np.ndarray
    is_classes: bool

    def folds(self, n_folds: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the training and test rows of each fold, the same for every model."""
        splitter = StratifiedKFold if self.is_classes else KFold
        return list(splitter(n_folds, shuffle=True, random_state=0).split(self.X, self.y))


def load_tables(folder: Path, regression: Collection[str]) -> list[Table]:
    """Load a folder. Text or a few numbers as the target are classes, unless in `regression`."""
    tables = []
    for path in sorted(folder.glob("*.csv")):
        frame = pd.read_csv(path)
        y = frame.pop(frame.columns[-1])
        is_few = y.dtype.kind not in "iuf" or y.nunique() <= _MOST_NUMBERED_CLASSES
        is_classes = is_few and path.stem not in regression
        target = pd.factorize(y, sort=True)[0] if is_classes else y.to_numpy(float)
        tables.append(Table(path.stem, pd.get_dummies(frame).to_numpy(float), target, is_classes))
    if not tables:
        raise SystemExit(f"There is no CSV file in {folder}.")
    return tables
