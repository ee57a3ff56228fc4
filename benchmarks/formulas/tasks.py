"""The two kinds of task. Each gives training rows, and scores the formulas fitted to them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sympy

from benchmarks.accuracy.tables import Table, load_tables
from benchmarks.formulas.contestants import Front
from benchmarks.formulas.judge import is_law
from benchmarks.formulas.laws import CONDITIONS, Law, load_laws
from benchmarks.formulas.notation import evaluate, parse, size

TUNING, HELD_OUT = "tuning", "held-out"
TABLE = "table"
SIZE_LIMITS = (10, 20, 30, 45, 60)
N_FOLDS = 4


class Label(NamedTuple):
    """What tells a task from the others in a file of results."""

    source: str
    name: str
    condition: str
    seed: int


class LawTask(NamedTuple):
    """Recover a law from rows drawn under a condition."""

    label: Label
    law: Law
    noise: float

    def training(self) -> tuple[pd.DataFrame, np.ndarray]:
        """Return the training rows and their targets."""
        X, y = self.law.sample(self.noise, self.label.seed)
        return pd.DataFrame(X, columns=[*self.law.ranges]), y

    def score(self, front: Front) -> dict[str, Any]:
        """Judge the chosen formula, and the rest of the front if that is not the law."""
        chosen = front.formulas[front.chosen]
        found = is_law(chosen, self.law, self.noise)
        return {
            "half": _half(self.law),
            "found": found,
            "on_front": found or any(is_law(one, self.law, self.noise) for one in front.formulas),
            "size": size(parse(chosen, self.law.ranges)),
        }


class TableTask(NamedTuple):
    """Predict the fold of a real table that the seed names, from the other folds."""

    label: Label
    table: Table

    def training(self) -> tuple[pd.DataFrame, np.ndarray]:
        """Return the training rows and their targets."""
        train, _ = self._rows
        return pd.DataFrame(self.table.X[train], columns=self._names), self.table.y[train]

    def score(self, front: Front) -> dict[str, Any]:
        """Return the test error of the formula that is best in training, within each size limit."""
        train, test = self._rows
        mean = self.table.y[train].mean()
        formulas = [sympy.Float(mean), *(parse(text, self._names) for text in front.formulas)]

        def rmse(formula: sympy.Expr, rows: np.ndarray) -> float:
            values = evaluate(formula, self._names, self.table.X[rows])
            # One row outside a formula's domain would otherwise make its error infinite.
            misses = np.where(np.isfinite(values), values, mean) - self.table.y[rows]
            return np.hypot.reduce(misses) / len(rows) ** 0.5

        formulas.sort(key=lambda formula: rmse(formula, train))
        best = {limit: next(one for one in formulas if size(one) <= limit) for limit in SIZE_LIMITS}
        return {"rmse": {str(limit): rmse(formula, test) for limit, formula in best.items()}}

    @property
    def _rows(self) -> tuple[np.ndarray, np.ndarray]:
        return self.table.folds(N_FOLDS)[self.label.seed]

    @property
    def _names(self) -> list[str]:
        return [f"x{i}" for i in range(self.table.X.shape[1])]


Task = LawTask | TableTask


def law_tasks(path: Path, conditions: list[str], halves: list[str], seed: int) -> Iterator[LawTask]:
    """Yield the laws of a file that are in these halves, under each condition."""
    laws = [law for law in load_laws(path) if _half(law) in halves]
    for condition in conditions:
        noise, n_irrelevant = CONDITIONS[condition]
        for law in laws:
            label = Label(path.stem, law.name, condition, seed)
            yield LawTask(label, law.with_irrelevant(n_irrelevant), noise)


def table_tasks(folder: Path, n_splits: int = N_FOLDS) -> Iterator[TableTask]:
    """Yield the first folds of each table in a folder whose target is a number."""
    tables = [table for table in load_tables(folder, regression=()) if not table.is_classes]
    if not tables:
        raise SystemExit(f"No table in {folder} has a number as its target.")
    for split in range(n_splits):
        for table in tables:
            yield TableTask(Label(folder.resolve().name, table.name, TABLE, split), table)


def _half(law: Law) -> str:
    return HELD_OUT if law.is_held_out else TUNING
