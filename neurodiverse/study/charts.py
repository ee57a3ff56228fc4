"""The report's charts, each with a panel for every data set that it applies to."""

import io
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.container import Container
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from neurodiverse.parallel import as_finished
from neurodiverse.plots.style import PALETTE, PLAIN
from neurodiverse.storage import write_atomically
from neurodiverse.study.datasets import Numbers
from neurodiverse.study.statistics import Analysis

type _Legend = dict[str, Any]  # what stands for each label

_BLUE, _ORANGE, _GREY = "#2b6cb0", "#dd6b20", "#718096"
# For when the colours run out.
_HATCHES, _DASHES = (None, "///", "...", "xxx"), ("-", "--", ":", "-.")
_LONGEST_NAME = 28  # characters
_MOST_POINTS = 201  # of a curve
_STRIP = 0.85  # of the space for a condition


class _Chart(NamedTuple):
    plot: Callable[[Axes, Analysis], _Legend]
    needs: str = "curve"  # the column of the runs without which a data set has no panel
    row_height: float = 0.25  # inches for a condition


def charts_for(analyses: Sequence[Analysis]) -> tuple[list[str], list[str]]:
    """Return the names of a study's charts: those of its results, and those of function usage."""
    names = [name for name, chart in _CHARTS.items() if _panels(chart, analyses)]
    usage = [name for name in names if _CHARTS[name].needs == "usage"]
    return [name for name in names if name not in usage], usage


def write_charts(analyses: Sequence[Analysis], out: Path, n_workers: int) -> None:
    """Write each chart as a PNG file."""
    results, usage = charts_for(analyses)
    jobs = [partial(_as_png, name, analyses) for name in results + usage]
    for name, png in as_finished(jobs, n_workers):
        write_atomically(out / f"{name}.png", png)


def draw_chart(name: str, analyses: Sequence[Analysis]) -> Figure:
    """Draw one of the charts."""
    chart = _CHARTS[name]
    panels = _panels(chart, analyses)
    conditions = list(map(_shorten, panels[0].design.conditions))
    n_columns = min(3, len(panels))
    n_rows = math.ceil(len(panels) / n_columns)
    width = max(6.0, n_columns * (4.0 + 0.08 * max(0, max(map(len, conditions)) - 8)))
    height = max(3.3, 0.8 + chart.row_height * len(conditions))
    figure = Figure(figsize=(width, height * n_rows + 0.6), layout="constrained")
    entries: _Legend = {}
    for position, analysis in enumerate(panels, 1):
        ax = figure.add_subplot(n_rows, n_columns, position)
        entries |= chart.plot(ax, analysis)
        ax.set_title(_shorten(analysis.dataset.title), **PLAIN)
        ax.spines[["top", "right"]].set_visible(False)
    design = panels[0].design
    names = {*design.conditions, *design.functions.activations, *design.functions.outputs}
    labels = [_shorten(label) if label in names else label for label in entries]
    n_across = int(width / (0.6 + 0.085 * max(map(len, labels))))
    options: dict[str, Any] = {"ncols": np.clip(n_across, 1, 8), "frameon": False}
    legend = figure.legend(entries.values(), labels, loc="outside lower center", **options)
    for text in legend.get_texts():
        text.set(**PLAIN)
    return figure


def _as_png(name: str, analyses: Sequence[Analysis]) -> tuple[str, bytes]:
    png = io.BytesIO()
    draw_chart(name, analyses).savefig(png, format="png", dpi=110)
    return name, png.getvalue()


def _panels(chart: _Chart, analyses: Sequence[Analysis]) -> list[Analysis]:
    return [one for one in analyses if one.runs[chart.needs].notna().any()]


def _shorten(name: str) -> str:
    """Leave out a long name's middle, since related names often differ only at the end."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"


def _name_rows(ax: Axes, analysis: Analysis) -> None:
    """Label a row for each condition, from the top down."""
    names = list(map(_shorten, analysis.summary.index))
    ax.set_yticks(range(len(names)), names, **PLAIN)
    ax.set_ylim(len(names) - 0.4, -0.6)


def _count_along(ax: Axes, label: str) -> None:
    ax.set_xlabel(label)
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], integer=True))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))


def _plot_bars(ax: Axes, analysis: Analysis, measure: str) -> Container:
    means, margins = analysis.summary[measure], analysis.summary[f"{measure}_margin"].fillna(0)
    bars = ax.barh(range(len(means)), means, 0.65, xerr=margins, color=_BLUE, alpha=0.75)
    if means.min() >= 0:
        ax.set_xlim(left=0)
    _name_rows(ax, analysis)
    return bars


def _plot_error(ax: Axes, analysis: Analysis) -> _Legend:
    bars = _plot_bars(ax, analysis, "test_reward" if analysis.is_control else "test_mse")
    legend: _Legend = {"this study, with 95% interval": bars}
    if analysis.is_control:
        ax.set_xlabel("test reward (higher is better)")
        return legend
    if (thesis := analysis.summary["thesis"]).notna().any():
        (legend["the thesis"],) = ax.plot(thesis, range(len(thesis)), "D", color=_ORANGE)
    legend["predicting the mean"] = ax.axvline(analysis.baseline, color=_GREY, linestyle="--")
    ax.set_xlim(right=max(ax.get_xlim()[1], 1.08 * analysis.baseline))
    ax.set_xlabel("test MSE")
    return legend


def _plot_convergence(ax: Axes, analysis: Analysis) -> _Legend:
    cost, budget = analysis.design.cost, analysis.design.budget
    bars = _plot_bars(ax, analysis, cost)
    for position, share in enumerate(analysis.summary["converged"]):
        ax.text(
            1.28 * budget,
            position,
            f"{share:.0%}",
            ha="right",
            va="center",
            backgroundcolor="white",
        )
    _count_along(ax, f"{cost} to converge")
    ticks = ax.xaxis.get_major_locator().tick_values(0, budget)
    ax.set(xticks=[tick for tick in ticks if tick <= budget], xlim=(0, 1.3 * budget))
    return {"mean with 95% interval; at right, the runs that converged": bars}


def _plot_accuracy(ax: Axes, analysis: Analysis) -> _Legend:
    bars = _plot_bars(ax, analysis, "test_accuracy")
    ax.set(xlim=(0, 1), xlabel="test accuracy")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return {"mean with 95% interval": bars}


def _plot_learning(ax: Axes, analysis: Analysis) -> _Legend:
    legend: _Legend = {}
    for i, (name, runs) in enumerate(analysis.runs.groupby("condition", sort=False)):
        times, errors = _aligned(analysis, runs, runs["curve"])
        median = np.median(errors, axis=0)
        values = -median if analysis.is_control else median.clip(min=1e-12)
        style: dict[str, Any] = {
            "color": f"C{i % 10}",
            "linestyle": _DASHES[i // 10 % len(_DASHES)],
        }
        (legend[name],) = ax.plot(times, values, linewidth=1.2, **style)
    if analysis.is_control:
        ax.set_ylabel("median training reward")
    else:
        ax.set(yscale="log", ylabel="median training MSE")
    _count_along(ax, analysis.design.cost)
    return legend


def _plot_usage(kind: str, ax: Axes, analysis: Analysis) -> _Legend:
    """Stack the shares of the "activations" or the "outputs", in a strip for each condition."""
    legend: _Legend = {}
    recorded = analysis.runs[analysis.runs["usage"].notna()]
    names = getattr(analysis.design.functions, kind)
    for row, (_, runs) in enumerate(recorded.groupby("condition", sort=False)):
        counts = [np.transpose([usage[name] for name in names]) for usage in runs["usage"]]
        shares = [one / one.sum(axis=1, keepdims=True).clip(min=1) for one in counts]
        times, aligned = _aligned(analysis, runs, shares)
        tops = np.cumsum(np.pad(aligned.mean(axis=0), ((0, 0), (1, 0))), axis=1)
        edges = row + _STRIP * (0.5 - tops.T)
        for i, name in enumerate(names):
            turn, colour = divmod(i, len(PALETTE))
            band = ax.fill_between(times, edges[i], edges[i + 1], facecolor=PALETTE[colour])
            band.set(edgecolor="white", linewidth=0, hatch=_HATCHES[turn % len(_HATCHES)])
            legend[name] = band
    _name_rows(ax, analysis)
    _count_along(ax, analysis.design.cost)
    ax.set_xlim(0, analysis.design.budget)
    return legend


def _aligned(analysis: Analysis, runs: pd.DataFrame, series: Any) -> tuple[Numbers, Numbers]:
    """Return some moments of the budget, and each run's latest entry in its series at each.

    The moments start when every run has a first generation, which a signature delays.
    """
    design = analysis.design
    clocks = [range(len(spent)) if design.generations else spent for spent in runs["spent"]]
    start = max(clock[0] for clock in clocks)
    times = np.unique(np.linspace(start, design.budget, _MOST_POINTS).round())
    latest = (np.searchsorted(clock, times, "right") - 1 for clock in clocks)
    return times, np.array([np.asarray(one)[at] for one, at in zip(series, latest, strict=True)])


_CHARTS = {
    "error": _Chart(_plot_error),
    "convergence": _Chart(_plot_convergence),
    "accuracy": _Chart(_plot_accuracy, "test_accuracy"),
    "learning": _Chart(_plot_learning, row_height=0.1),
    "activations": _Chart(partial(_plot_usage, "activations"), "usage", 0.45),
    "outputs": _Chart(partial(_plot_usage, "outputs"), "usage", 0.45),
}
