"""The thesis's findings, each judged by this study's tests."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import pandas as pd

from neurodiverse.study.analysis import Analysis

_STARTS = ["All", "JSI", "DSI", "RBFI"]


class Finding(NamedTuple):
    """A claim about how the first of each pair of conditions compares with the second."""

    claim: str
    dataset: str
    pairs: list[tuple[str, str]]
    expected: Literal["wins", "does not win", "ties"] = "wins"
    measure: str = "test_mse"


_SIGNATURES = [(start, other) for start in ("JSI", "DSI") for other in ("All", "RBFI")]
_AGAINST_ALL = [(start, "All") for start in _STARTS[1:]]
_ORDERS = [("JSI-R", "JSI-FB"), ("DSI-R", "DSI-FB")]
_FINDINGS = [
    Finding("JSI and DSI beat All and RBFI", "iris", _SIGNATURES),
    Finding("JSI and DSI beat All and RBFI", "sonar", _SIGNATURES),
    Finding("JSI beats DSI", "xor", [("JSI", "DSI")]),
    Finding("No initialisation lowers the error", "spiral", _AGAINST_ALL, "does not win"),
    Finding("No initialisation lowers the error", "diabetes", _AGAINST_ALL, "does not win"),
    Finding(
        "JSI and RBFI converge sooner than All",
        "diabetes",
        _AGAINST_ALL[::2],
        "wins",
        "generations",
    ),
    Finding("DSI converges sooner than All", "spiral", [("DSI", "All")], "wins", "generations"),
    *(
        Finding("Random and fitness-based growth do not differ", dataset, _ORDERS, "ties")
        for dataset in ("xor", "spiral", "iris", "sonar", "diabetes")
    ),
    Finding("JSI-R beats DSI-R", "spiral", [("JSI-R", "DSI-R")]),
]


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


def _judge(finding: Finding, analysis: Analysis) -> tuple[str, str, str, str] | None:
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
