"""The study's report: Markdown with charts, and a table for the terminal."""

import io
import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from tabulate import tabulate

from neurodiverse.parallel import as_finished
from neurodiverse.storage import write_atomically
from neurodiverse.study.runner import GENERATIONS, POPULATION_SIZE, REFINED_POPULATION_SIZE, Study
from neurodiverse.study.statistics import ALPHA, Analysis, analyse, judge_findings

_BLUE, _ORANGE, _GREY = "#2b6cb0", "#dd6b20", "#718096"


def write_report(study: Study, runs: pd.DataFrame, out: Path, n_workers: int) -> str:
    """Write ``report.md`` and its charts, and return the table of test errors as plain text."""
    analyses = [analyse(runs, dataset) for dataset in study.datasets]
    charts = [partial(_draw_chart, name, analyses) for name in _CHARTS]
    for name, png in as_finished(charts, n_workers):
        write_atomically(out / f"{name}.png", png)

    errors = [
        *([name, *(_error_cell(one, name) for one in analyses)] for name in study.conditions),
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
        _table(errors, ["condition", *map(_for_markdown, titles)]),
        *(f"![{name}]({name}.png)" for name in _CHARTS),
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
        f"generations of the {study.strategy} strategy, from seed {study.seed}. "
        "A run has converged when its best network reaches "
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
        f"## {_for_markdown(analysis.dataset.title)}",
        _for_markdown(analysis.dataset.description),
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


def _error_cell(analysis: Analysis, condition: str) -> str:
    ours, thesis = analysis.summary.loc[condition, ["test_mse", "thesis"]]
    return f"{ours:.4f}" + ("" if math.isnan(thesis) else f" ({thesis:.3f})")


def _interval(row: pd.Series, measure: str, style: str) -> str:
    margin = row[f"{measure}_margin"]
    return f"{row[measure]:{style}}" + ("" if math.isnan(margin) else f" ± {margin:{style}}")


def _table(rows: Iterable[Sequence[object]], headers: Sequence[str], style: str = "github") -> str:
    return tabulate(rows, headers, tablefmt=style, disable_numparse=True)


def _for_markdown(text: str) -> str:
    """Stop Markdown from reading markup, links, HTML or mathematics in a line."""
    return re.sub(
        r"[\\`*_\[\]<>|$&~#]", lambda match: f"&#{ord(match[0])};", " ".join(text.split())
    )


def _draw_chart(name: str, analyses: Sequence[Analysis]) -> tuple[str, bytes]:
    """Return a chart's name and its PNG, which has one panel for each data set."""
    n_columns = min(3, len(analyses))
    n_rows = math.ceil(len(analyses) / n_columns)
    figure = Figure(figsize=(max(6.0, 4.0 * n_columns), 3.3 * n_rows + 0.6), layout="constrained")
    legend: dict[str, Artist] = {}
    for position, analysis in enumerate(analyses, 1):
        ax = figure.add_subplot(n_rows, n_columns, position)
        _CHARTS[name](ax, analysis)
        ax.set_title(analysis.dataset.title, parse_math=False)
        ax.spines[["top", "right"]].set_visible(False)
        handles, labels = ax.get_legend_handles_labels()
        legend.update(zip(labels, handles, strict=True))
    figure.legend(
        legend.values(), legend.keys(), loc="outside lower center", ncols=5, frameon=False
    )
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=110)
    return name, png.getvalue()


def _plot_bars(ax: Axes, analysis: Analysis, measure: str, label: str) -> None:
    summary = analysis.summary
    margins = summary[f"{measure}_margin"].fillna(0)
    ax.barh(
        summary.index, summary[measure], 0.65, xerr=margins, color=_BLUE, alpha=0.75, label=label
    )
    ax.set_xlim(left=0)
    ax.invert_yaxis()


def _plot_error(ax: Axes, analysis: Analysis) -> None:
    _plot_bars(ax, analysis, "test_mse", "this study, with 95% interval")
    thesis = analysis.summary["thesis"].dropna()
    if len(thesis):
        ax.plot(thesis, thesis.index, "D", color=_ORANGE, label="the thesis")
    ax.axvline(analysis.baseline, color=_GREY, linestyle="--", label="predicting the mean")
    ax.set_xlim(right=max(ax.get_xlim()[1], 1.08 * analysis.baseline))
    ax.set_xlabel("test MSE")


def _plot_convergence(ax: Axes, analysis: Analysis) -> None:
    _plot_bars(
        ax, analysis, "generations", "mean with 95% interval; at right, the runs that converged"
    )
    for position, share in enumerate(analysis.summary["converged"]):
        ax.text(1.28 * GENERATIONS, position, f"{share:.0%}", ha="right", va="center")
    ax.set(xlim=(0, 1.3 * GENERATIONS), xticks=range(0, GENERATIONS + 1, 25))
    ax.set_xlabel("generations to converge")


def _plot_accuracy(ax: Axes, analysis: Analysis) -> None:
    _plot_bars(ax, analysis, "test_accuracy", "mean with 95% interval")
    ax.set(xlim=(0, 1), xlabel="test accuracy")
    ax.xaxis.set_major_formatter(PercentFormatter(1))


def _plot_learning(ax: Axes, analysis: Analysis) -> None:
    for condition, curves in analysis.runs.groupby("condition", sort=False)["curve"]:
        padded = [np.pad(curve, (0, GENERATIONS + 1 - len(curve)), "edge") for curve in curves]
        ax.plot(np.median(padded, axis=0).clip(min=1e-12), label=str(condition), linewidth=1.2)
    ax.set(yscale="log", xlabel="generation", ylabel="median training MSE")


_CHARTS: dict[str, Callable[[Axes, Analysis], None]] = {
    "error": _plot_error,
    "convergence": _plot_convergence,
    "accuracy": _plot_accuracy,
    "learning": _plot_learning,
}
