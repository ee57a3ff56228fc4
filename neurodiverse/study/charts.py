"""The study's charts: a panel for each data set."""

import io
import math
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from neurodiverse.study.analysis import Analysis
from neurodiverse.study.trial import GENERATIONS

_BLUE, _ORANGE, _GREY = "#2b6cb0", "#dd6b20", "#718096"


def _bars(ax: Axes, analysis: Analysis, measure: str, label: str) -> None:
    summary = analysis.summary
    margins = summary[f"{measure}_margin"].fillna(0)
    ax.barh(
        summary.index, summary[measure], 0.65, xerr=margins, color=_BLUE, alpha=0.75, label=label
    )
    ax.set_xlim(left=0)
    ax.invert_yaxis()


def _error(ax: Axes, analysis: Analysis) -> None:
    _bars(ax, analysis, "test_mse", "this study, with 95% interval")
    thesis = analysis.summary["thesis"].dropna()
    if len(thesis):
        ax.plot(thesis, thesis.index, "D", color=_ORANGE, label="the thesis")
    ax.axvline(analysis.baseline, color=_GREY, linestyle="--", label="predicting the mean")
    ax.set_xlim(right=max(ax.get_xlim()[1], 1.08 * analysis.baseline))
    ax.set_xlabel("test MSE")


def _convergence(ax: Axes, analysis: Analysis) -> None:
    _bars(ax, analysis, "generations", "mean with 95% interval; at right, the runs that converged")
    for position, share in enumerate(analysis.summary["converged"]):
        ax.text(1.28 * GENERATIONS, position, f"{share:.0%}", ha="right", va="center")
    ax.set(xlim=(0, 1.3 * GENERATIONS), xticks=range(0, GENERATIONS + 1, 25))
    ax.set_xlabel("generations to converge")


def _accuracy(ax: Axes, analysis: Analysis) -> None:
    _bars(ax, analysis, "test_accuracy", "mean with 95% interval")
    ax.set(xlim=(0, 1), xlabel="test accuracy")
    ax.xaxis.set_major_formatter(PercentFormatter(1))


def _learning(ax: Axes, analysis: Analysis) -> None:
    for condition, curves in analysis.runs.groupby("condition", sort=False)["curve"]:
        padded = [np.pad(curve, (0, GENERATIONS + 1 - len(curve)), "edge") for curve in curves]
        ax.plot(np.median(padded, axis=0).clip(min=1e-12), label=str(condition), linewidth=1.2)
    ax.set(yscale="log", xlabel="generation", ylabel="median training MSE")


CHARTS: dict[str, Callable[[Axes, Analysis], None]] = {
    "error": _error,
    "convergence": _convergence,
    "accuracy": _accuracy,
    "learning": _learning,
}


def draw_chart(name: str, analyses: Sequence[Analysis]) -> tuple[str, bytes]:
    """Return a chart's name and its PNG, which has one panel for each data set."""
    n_columns = min(3, len(analyses))
    n_rows = math.ceil(len(analyses) / n_columns)
    figure = Figure(figsize=(max(6.0, 4.0 * n_columns), 3.3 * n_rows + 0.6), layout="constrained")
    legend: dict[str, Artist] = {}
    for position, analysis in enumerate(analyses, 1):
        ax = figure.add_subplot(n_rows, n_columns, position)
        CHARTS[name](ax, analysis)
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
