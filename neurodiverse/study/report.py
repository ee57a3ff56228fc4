"""The study's report: Markdown with charts, and a table for the terminal."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd
from tabulate import tabulate

from neurodiverse.storage import write_atomically
from neurodiverse.study.analysis import Analysis, analyse
from neurodiverse.study.charts import CHARTS, draw_chart
from neurodiverse.study.escaping import for_markdown
from neurodiverse.study.findings import judge_findings
from neurodiverse.study.runner import Study
from neurodiverse.study.statistics import ALPHA
from neurodiverse.study.trial import GENERATIONS, POPULATION_SIZE, REFINED_POPULATION_SIZE
from neurodiverse.study.workers import as_finished


def write_report(study: Study, runs: pd.DataFrame, out: Path, n_workers: int) -> str:
    """Write ``report.md`` and its charts, and return the table of test errors as plain text."""
    analyses = [analyse(runs, dataset) for dataset in study.datasets]
    charts = [partial(draw_chart, name, analyses) for name in CHARTS]
    for name, png in as_finished(charts, n_workers):
        write_atomically(out / f"{name}.png", png)

    errors = [
        *([name, *(_error(one, name) for one in analyses)] for name in study.conditions),
        ["predicting the mean", *(f"{one.baseline:.4f}" for one in analyses)],
    ]
    titles = [one.dataset.title for one in analyses]
    is_compared = any(one.summary["thesis"].notna().any() for one in analyses)
    brackets = "; in brackets, the thesis's where it compares" if is_compared else ""
    caption = f"Mean test MSE (runs: {study.n_runs}){brackets}."
    blocks = [
        "# Initialisation and complexification of transfer functions",
        _method(study),
        "## Test error",
        caption,
        _table(errors, ["condition", *map(for_markdown, titles)]),
        *(f"![{name}]({name}.png)" for name in CHARTS),
    ]
    if findings := judge_findings({one.dataset.name: one for one in analyses}):
        headers = ["the thesis found", "data", "here", "evidence"]
        blocks += ["## The thesis's findings", _table(findings, headers)]
    for analysis in analyses:
        blocks += _section(analysis)
    write_atomically(out / "report.md", "\n\n".join(blocks) + "\n")
    return f"{caption}\n\n{_table(errors, ['condition', *titles], 'simple')}"


def _method(study: Study) -> str:
    reference = "All" if "All" in study.conditions else "all the runs, since All was left out"
    networks = f"{POPULATION_SIZE} networks of the thesis's functions"
    if study.refine:
        networks = f"{REFINED_POPULATION_SIZE} networks of all functions, refined by gradients,"
    return (
        "The experiment of A. S. Adamu's thesis (Nottingham, 2016, section 5.6): "
        f"{study.n_runs} run{'s' * (study.n_runs > 1)} of each condition, "
        f"with {networks} for {GENERATIONS} "
        f"generations, from seed {study.seed}. A run has converged when its best network reaches "
        f"the median final training error of {reference}; one that never does counts as "
        f"{GENERATIONS} generations. Evaluations include the signature's. Intervals are 95%. Tests "
        f"are paired t-tests at {ALPHA:.0%}, with Holm's correction for each data set and measure; "
        "on cross-validated data both have Nadeau and Bengio's correction."
    )


def _section(analysis: Analysis) -> list[str]:
    conditions = [
        [
            name,
            f"{row['train_mse']:.4f}",
            _interval(row, "test_mse", ".4f"),
            f"{row['test_accuracy']:.1%}",
            f"{row['converged']:.0%}",
            _interval(row, "generations", ".0f"),
            f"{row['evaluations']:,.0f}",
        ]
        for name, row in analysis.summary.iterrows()
    ]
    headers = ["training MSE", "test MSE", "accuracy", "converged", "generations", "evaluations"]
    blocks = [
        f"## {for_markdown(analysis.dataset.title)}",
        for_markdown(analysis.dataset.description),
        _table(conditions, ["condition", *headers]),
    ]
    tests = []
    for (first, second), pair in analysis.tests.groupby(["first", "second"], sort=False):
        tests.append([f"{first} - {second}"])
        for test, style in zip(pair.itertuples(), ("+z.4f", "+z.1f"), strict=True):
            tests[-1] += [format(test.difference, style), f"{test.p:.3f}", str(test.better)]
    if tests:
        headers = ["difference", "test MSE", "p", "better", "generations", "p", "better"]
        blocks.append(_table(tests, headers))
    return blocks


def _error(analysis: Analysis, condition: str) -> str:
    ours, thesis = analysis.summary.loc[condition, ["test_mse", "thesis"]]
    return f"{ours:.4f}" + ("" if math.isnan(thesis) else f" ({thesis:.3f})")


def _interval(row: pd.Series, measure: str, style: str) -> str:
    margin = row[f"{measure}_margin"]
    return f"{row[measure]:{style}}" + ("" if math.isnan(margin) else f" ± {margin:{style}}")


def _table(rows: Iterable[Sequence[object]], headers: Sequence[str], style: str = "github") -> str:
    return tabulate(rows, headers, tablefmt=style, disable_numparse=True)
