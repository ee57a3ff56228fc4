"""The study's measures, confidence intervals and significance tests."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from neurodiverse.evolution.conditions import CONDITIONS
from neurodiverse.study.splits import N_FOLDS, Dataset, Numbers
from neurodiverse.study.trial import GENERATIONS

ALPHA = 0.05
MEASURES = ("test_mse", "generations")
_RESOLUTION = 1e-6  # errors closer than this differ only by rounding, and tie
_COMPARISONS = [
    *[(name, "All") for name in CONDITIONS if name != "All"],
    ("JSI", "DSI"),
    ("JSI", "RBFI"),
    ("DSI", "RBFI"),
    ("JSI-R", "JSI-FB"),
    ("DSI-R", "DSI-FB"),
    ("JSI-R", "DSI-R"),
    ("JSI-FB", "DSI-FB"),
    ("JSI-S", "DSI-S"),
]


def with_convergence(runs: pd.DataFrame) -> pd.DataFrame:
    """Add to one data set's runs whether and when each reached All's median final error.

    A run that never did counts as taking every generation. Without All, all runs set the goal.
    """
    is_all = runs["condition"] == "All"
    reference = runs[is_all] if is_all.any() else runs
    goal = max(float(np.median([curve[-1] for curve in reference["curve"]])), _RESOLUTION)
    hits = [np.flatnonzero(np.array(curve) <= goal) for curve in runs["curve"]]
    generations = np.array([hit[0] if hit.size else GENERATIONS for hit in hits])
    return runs.assign(
        converged=[hit.size > 0 for hit in hits],
        generations=generations,
        evaluations=runs["population"] * (generations + 1) + runs["signature_evaluations"],
    )


def standard_error(values: Numbers, is_cross_validated: bool) -> float:
    """Return the standard error of a mean over runs; NaN for a single run.

    Folds share training rows, which Nadeau and Bengio's term makes up for.
    """
    if len(values) < 2:
        return np.nan
    overlap = 1 / (N_FOLDS - 1) if is_cross_validated else 0
    return float(np.sqrt(values.var(ddof=1) * (1 / len(values) + overlap)))


def margin(values: Numbers, is_cross_validated: bool) -> float:
    """Return half the width of the mean's 95% confidence interval."""
    quantile = stats.t.ppf(1 - ALPHA / 2, len(values) - 1)
    return float(quantile * standard_error(values, is_cross_validated))


def paired_p_value(differences: Numbers, is_cross_validated: bool) -> float:
    """Return the two-sided p-value of a paired t-test; equal results give 1."""
    if np.abs(differences).max() < _RESOLUTION:
        return 1.0
    error = standard_error(differences, is_cross_validated)
    t = abs(differences.mean()) / error if error > 0 else np.inf
    return float(2 * stats.t.sf(t, len(differences) - 1))


def holm(p_values: Sequence[float]) -> Numbers:
    """Adjust a family of p-values by Holm's step-down method."""
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.asarray(stepped.clip(max=1)[np.argsort(order)])


def summarise(runs: pd.DataFrame, dataset: Dataset) -> pd.DataFrame:
    """Return one data set's means and margins, a row for each condition."""
    groups = runs.groupby("condition", sort=False)
    summary = groups.mean(numeric_only=True).drop(columns="run")
    for measure in (*MEASURES, "test_accuracy"):
        summary[f"{measure}_margin"] = [
            margin(values.to_numpy(float), dataset.is_cross_validated)
            for _, values in groups[measure]
        ]
    return summary


def compare(runs: pd.DataFrame, dataset: Dataset) -> pd.DataFrame:
    """Test one data set's conditions against each other; each measure is a family for Holm.

    A single run allows no test.

    Returns
    -------
    pandas.DataFrame
        A row for each measure, first and second: the mean difference, the adjusted p-value, and
        the better condition, or "tie".
    """
    rows = []
    for measure in MEASURES:
        by_run = runs.pivot(index="run", columns="condition", values=measure)
        differences = {
            (first, second): (by_run[first] - by_run[second]).to_numpy(float)
            for first, second in _COMPARISONS
            if first in by_run and second in by_run and len(by_run) > 1
        }
        raw = [paired_p_value(gaps, dataset.is_cross_validated) for gaps in differences.values()]
        for ((first, second), gaps), p in zip(differences.items(), holm(raw), strict=True):
            better = "tie" if p >= ALPHA else first if gaps.mean() < 0 else second
            rows.append((measure, first, second, gaps.mean(), p, better))
    return pd.DataFrame(rows, columns=["measure", "first", "second", "difference", "p", "better"])
