"""The study's measures, intervals and significance tests, and the thesis's findings by them."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from neurodiverse.evolution.conditions import CONDITIONS
from neurodiverse.study.datasets import N_FOLDS, ControlTask, Dataset, Numbers
from neurodiverse.study.design import Design

ALPHA = 0.05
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

_THESIS_CONDITIONS = ("All", "JSI", "DSI", "RBFI", "JSI-R", "JSI-FB", "DSI-R", "DSI-FB")
# Adamu (2016), tables 5.3 and 5.4. Its spiral and its diabetes data are not ours.
_THESIS_ERRORS = {
    "xor": (0.135, 0.076, 0.139, 0.103, 0.145, 0.128, 0.123, 0.127),
    "iris": (0.071, 0.045, 0.053, 0.073, 0.057, 0.068, 0.064, 0.069),
    "sonar": (0.195, 0.191, 0.191, 0.199, 0.191, 0.197, 0.191, 0.196),
}


class _Finding(NamedTuple):
    """A claim about how the first of each pair of conditions compares with the second."""

    claim: str
    dataset: str
    pairs: list[tuple[str, str]]
    expected: Literal["wins", "does not win", "ties"] = "wins"
    measure: str = "test_mse"


_STARTS = ["All", "JSI", "DSI", "RBFI"]
_SIGNATURES = [(start, other) for start in ("JSI", "DSI") for other in ("All", "RBFI")]
_AGAINST_ALL = [(start, "All") for start in _STARTS[1:]]
_ORDERS = [("JSI-R", "JSI-FB"), ("DSI-R", "DSI-FB")]
_FINDINGS = [
    _Finding("JSI and DSI beat All and RBFI", "iris", _SIGNATURES),
    _Finding("JSI and DSI beat All and RBFI", "sonar", _SIGNATURES),
    _Finding("JSI beats DSI", "xor", [("JSI", "DSI")]),
    _Finding("No initialisation lowers the error", "spiral", _AGAINST_ALL, "does not win"),
    _Finding("No initialisation lowers the error", "diabetes", _AGAINST_ALL, "does not win"),
    _Finding(
        "JSI and RBFI converge sooner than All",
        "diabetes",
        _AGAINST_ALL[::2],
        "wins",
        "generations",
    ),
    _Finding("DSI converges sooner than All", "spiral", [("DSI", "All")], "wins", "generations"),
    *(
        _Finding("Random and fitness-based growth do not differ", dataset, _ORDERS, "ties")
        for dataset in ("xor", "spiral", "iris", "sonar", "diabetes")
    ),
    _Finding("JSI-R beats DSI-R", "spiral", [("JSI-R", "DSI-R")]),
]


class Analysis(NamedTuple):
    """A data set's runs, their summary by condition, and the tests between conditions."""

    dataset: Dataset | ControlTask
    design: Design
    runs: pd.DataFrame
    summary: pd.DataFrame
    tests: pd.DataFrame

    @property
    def is_control(self) -> bool:
        """Whether the runs have rewards in place of errors."""
        return isinstance(self.dataset, ControlTask)

    @property
    def baseline(self) -> float:
        """The test error of predicting the training rows' mean; NaN for a control task."""
        return float(self.runs["baseline_mse"].mean())


def analyse(runs: pd.DataFrame, dataset: Dataset | ControlTask, design: Design) -> Analysis:
    """Analyse the runs on one data set; the summary has the thesis's errors where they compare."""
    is_control = isinstance(dataset, ControlTask)
    own = with_convergence(runs[runs["dataset"] == dataset.name], design, is_control)
    measures = "test_reward" if is_control else "test_mse", design.cost
    summary = _summarise(own, measures, dataset.is_cross_validated)
    errors = _THESIS_ERRORS.get(dataset.name) if design.has_defaults else None
    summary["thesis"] = pd.Series(errors, _THESIS_CONDITIONS, float)
    tests = _compare(own, measures, dataset.is_cross_validated)
    return Analysis(dataset, design, own, summary, tests)


def mean_ranks(analyses: Sequence[Analysis]) -> pd.DataFrame:
    """Rank the conditions on each data set, 1 being best, and average over the data sets.

    Returns
    -------
    pandas.DataFrame
        A row for each condition: its rank by "test result", and by the "evaluations" to converge.
    """
    ranks = []
    for one in analyses:
        results = -one.summary["test_reward"] if one.is_control else one.summary["test_mse"]
        means = {
            "test result": (results / _RESOLUTION).round(),
            "evaluations": one.summary["evaluations"],
        }
        ranks.append(pd.DataFrame(means).rank())
    return pd.concat(ranks).groupby(level=0, sort=False).mean()


def judge_findings(analyses: Mapping[str, Analysis]) -> list[tuple[str, str, str, str]]:
    """Return the claim, data, verdict and evidence of each finding that the study can test."""
    rows = [
        row
        for finding in _FINDINGS
        if finding.dataset in analyses and (row := _judge(finding, analyses[finding.dataset]))
    ]
    generations = pd.DataFrame({name: one.summary["generations"] for name, one in analyses.items()})
    if len(analyses) > 1 and rows and set(_STARTS) <= set(generations.index):
        ranks = generations.loc[_STARTS].rank().mean(axis=1)
        evidence = ", ".join(f"{name} {rank:.1f}" for name, rank in ranks.items())
        verdict = _verdict(ranks["JSI"] < ranks.drop("JSI").min())
        rows.append(("JSI converges best overall", "all", verdict, f"mean rank: {evidence}"))
    return rows


def with_convergence(runs: pd.DataFrame, design: Design, is_noisy: bool = False) -> pd.DataFrame:
    """Add to one data set's runs whether and when each reached All's median final error.

    A run that never did counts as taking its whole budget. Without All, all runs set the goal.
    Luck can take a noisy error there early, so that one must stay there.
    """
    is_all = runs["condition"] == "All"
    reference = runs[is_all] if is_all.any() else runs
    goal = float(np.median([curve[-1] for curve in reference["curve"]]))
    rows = []
    for curve, spent in zip(runs["curve"], runs["spent"], strict=True):
        if is_noisy:
            hits = np.flatnonzero(np.maximum.accumulate(curve[::-1])[::-1] <= goal)
        else:
            hits = np.flatnonzero(np.array(curve) <= max(goal, _RESOLUTION))
        if hits.size:
            rows.append((True, hits[0], spent[hits[0]]))
        else:
            rows.append((False, len(curve) - 1, design.max_evaluations or spent[-1]))
    return runs.join(pd.DataFrame(rows, runs.index, ["converged", "generations", "evaluations"]))


def margin(values: Numbers, is_cross_validated: bool) -> float:
    """Return half the width of the mean's 95% confidence interval."""
    quantile = stats.t.ppf(1 - ALPHA / 2, len(values) - 1)
    return float(quantile * _standard_error(values, is_cross_validated))


def paired_p_value(differences: Numbers, is_cross_validated: bool) -> float:
    """Return the two-sided p-value of a paired t-test; equal results give 1."""
    if np.abs(differences).max() < _RESOLUTION:
        return 1.0
    error = _standard_error(differences, is_cross_validated)
    t = abs(differences.mean()) / error if error > 0 else np.inf
    return float(2 * stats.t.sf(t, len(differences) - 1))


def holm(p_values: Sequence[float]) -> Numbers:
    """Adjust a family of p-values by Holm's step-down method."""
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.asarray(stepped.clip(max=1)[np.argsort(order)])


def _standard_error(values: Numbers, is_cross_validated: bool) -> float:
    """Return the standard error of a mean over runs; NaN for a single run.

    Folds share training rows, which Nadeau and Bengio's term makes up for.
    """
    if len(values) < 2:
        return np.nan
    overlap = 1 / (N_FOLDS - 1) if is_cross_validated else 0
    return float(np.sqrt(values.var(ddof=1) * (1 / len(values) + overlap)))


def _summarise(
    runs: pd.DataFrame, measures: Sequence[str], is_cross_validated: bool
) -> pd.DataFrame:
    """Return one data set's means and margins, a row for each condition."""
    groups = runs.groupby("condition", sort=False)
    summary = groups.mean(numeric_only=True).drop(columns="run").astype(float)
    for measure in (*measures, "test_accuracy"):
        summary[f"{measure}_margin"] = [
            margin(values.to_numpy(float), is_cross_validated) for _, values in groups[measure]
        ]
    return summary


def _compare(runs: pd.DataFrame, measures: Sequence[str], is_cross_validated: bool) -> pd.DataFrame:
    """Test one data set's conditions against each other; each measure is a family for Holm.

    A user's own condition meets every other. A single run allows no test.

    Returns
    -------
    pandas.DataFrame
        A row for each measure, first and second: the mean difference, the adjusted p-value, and
        the better condition, or "tie".
    """
    rows, pairs = [], combinations(runs["condition"].unique(), 2)
    own = [(later, earlier) for earlier, later in pairs if later not in CONDITIONS]
    for measure in measures:
        by_run = runs.pivot(index="run", columns="condition", values=measure)
        differences = {
            (first, second): (by_run[first] - by_run[second]).to_numpy(float)
            for first, second in _COMPARISONS + own
            if first in by_run and second in by_run and len(by_run) > 1
        }
        raw = [paired_p_value(gaps, is_cross_validated) for gaps in differences.values()]
        for ((first, second), gaps), p in zip(differences.items(), holm(raw), strict=True):
            leads = gaps.mean() > 0 if measure == "test_reward" else gaps.mean() < 0
            better = "tie" if p >= ALPHA else first if leads else second
            rows.append((measure, first, second, gaps.mean(), p, better))
    return pd.DataFrame(rows, columns=["measure", "first", "second", "difference", "p", "better"])


def _judge(finding: _Finding, analysis: Analysis) -> tuple[str, str, str, str] | None:
    tests = analysis.tests.set_index(["measure", "first", "second"])["better"].to_dict()
    winners = [tests.get((finding.measure, *pair)) for pair in finding.pairs]
    if None in winners:
        return None
    wins = sum(winner == first for winner, (first, _) in zip(winners, finding.pairs, strict=True))
    ties, n = winners.count("tie"), len(winners)
    holds = {"wins": wins == n, "does not win": wins == 0, "ties": ties == n}[finding.expected]
    evidence = f"{wins} won, {ties} tied, {n - wins - ties} lost"
    return finding.claim, analysis.dataset.title, _verdict(holds), evidence


def _verdict(holds: bool) -> str:
    return "held" if holds else "not found"
