"""A run, generation by generation: its errors, and the functions that it used."""

from itertools import pairwise
from typing import Literal

import numpy as np
from deap.tools import Logbook
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from neurodiverse.checks import check_choice
from neurodiverse.evolution.state import Result
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.network import Errors
from neurodiverse.plots.style import (
    BLUE,
    ORANGE,
    PALETTE,
    PLAIN,
    Estimator,
    axes_or_new,
    ink_on,
    is_estimator,
    log_scale_if_wide,
    overflow_as_nan,
    plain_legend,
    size_in_points,
    whole_ticks,
    wrong_type,
)

type Run = Result | Logbook | Estimator

_HATCHES = (None, "//", "..", "xx")  # for when the colours run out


def plot_learning_curve(run: Run, ax: Axes | None = None) -> Axes:
    """Draw the best and the median error, and mark the generations in which the pool grew.

    The scale is logarithmic if the errors are positive and far apart. A median that overflowed
    leaves a gap, and one far above all the others runs off the top. A median that always equals
    the best, as in an estimator, is left out.

    Parameters
    ----------
    run : Result, deap.tools.Logbook or fitted estimator
    ax : matplotlib.axes.Axes, optional
        By default, that of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    logbook = _read_logbook(run, "error", "median")
    generations = logbook.select("gen")
    best, median = overflow_as_nan(logbook.select("error", "median"))
    if np.isnan(best).all():
        raise ValueError("There is nothing to plot: no network had a finite error.")
    ax = axes_or_new(ax)
    marker = "o" if len(logbook) < 20 else ""
    entries: list[tuple[Artist, str]] = []
    curves = [(best, "best", BLUE, 2)]
    if not np.array_equal(best, median, equal_nan=True):
        curves.append((median, "median", ORANGE, 1))
    for errors, label, colour, width in curves:
        (line,) = ax.plot(generations, errors, label=label, color=colour, linewidth=width)
        line.set(marker=marker, markersize=2 + width)
        entries.append((line, label))
    _scale_errors(ax, best, median)
    entries += [(line, "the pool grew") for line in _mark_growth(ax, logbook)[:1]]
    plain_legend(ax, entries, loc="best").set(frame_on=True)
    ax.set(xlabel="generation", ylabel="error")
    whole_ticks(ax)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plot_usage(
    run: Run, ax: Axes | None = None, *, show: Literal["activations", "outputs"] = "activations"
) -> Axes:
    """Stack each function's share of the population's hidden neurons, over the generations.

    Parameters
    ----------
    run : Result, deap.tools.Logbook or fitted estimator
    ax : matplotlib.axes.Axes, optional
        By default, that of a new figure.
    show : {"activations", "outputs"}, default "activations"
        Functions that were never used are left out.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_choice("show", show, ("activations", "outputs"))
    logbook = _read_logbook(run, "usage")
    shares = _shares(logbook, show)
    ax = axes_or_new(ax)
    generations = np.array(logbook.select("gen"))
    edges = np.append(generations, generations[-1] + 1) - 0.5
    # A loaded model's logbook may name functions that are not registered here.
    names = [*(ACTIVATIONS if show == "activations" else OUTPUTS).names, *shares]
    entries: list[tuple[Artist, str]] = []
    floor = np.zeros(len(logbook))
    for name, share in shares.items():
        turn, position = divmod(names.index(name), len(PALETTE))
        colour, hatch = PALETTE[position], _HATCHES[turn % len(_HATCHES)]
        band = ax.stairs(floor + share, edges, baseline=floor, fill=True, label=name)
        band.set(facecolor=colour, edgecolor="white", linewidth=0, hatch=hatch)
        _name_band(ax, name, edges, floor, floor + share, ink_on(colour))
        entries.insert(0, (band, name))
        floor = floor + share
    _mark_growth(ax, logbook)
    plain_legend(ax, entries, title=show, loc="center left", bbox_to_anchor=(1, 0.5))
    ax.set(xlim=edges[[0, -1]], ylim=(0, 1), xlabel="generation", ylabel="share of hidden neurons")
    whole_ticks(ax)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def _read_logbook(run: Run, *fields: str) -> Logbook:
    """Return a run's logbook, which must have records, and these fields in each."""
    if is_estimator(run):
        logbook = run.logbook_
    elif isinstance(run, Result):
        logbook = run.logbook
    elif isinstance(run, Logbook):
        logbook = run
    else:
        raise wrong_type(run, "a Result, a Logbook")
    if not logbook:
        raise ValueError("The logbook is empty, as after an interrupted fit or loading a file.")
    for field in ("gen", "pool", *fields):
        if any(field not in record for record in logbook):
            raise ValueError(f"The logbook lacks {field!r}, which nd.evolve would have recorded.")
    return logbook


def _mark_growth(ax: Axes, logbook: Logbook) -> list[Artist]:
    """Draw a line wherever the pool grew, with its new size above if there is room."""
    grown = [now for before, now in pairwise(logbook) if len(now["pool"]) > len(before["pool"])]
    if not grown:
        return []
    room = (logbook[-1]["gen"] - logbook[0]["gen"]) * 16 / size_in_points(ax)[0]
    sizes: dict[int, str] = {}
    for record in reversed(grown):
        if not sizes or record["gen"] <= min(sizes) - room:
            sizes[record["gen"]] = str(len(record["pool"]))
    top = ax.secondary_xaxis("top")
    top.set_xticks(list(sizes), list(sizes.values()), fontsize="small")
    top.set_xlabel("pairs in the pool", fontsize="small", loc="left")
    top.spines["top"].set_visible(False)
    return [
        ax.axvline(record["gen"], color="0.25", linewidth=0.8, linestyle=":") for record in grown
    ]


def _scale_errors(ax: Axes, best: Errors, median: Errors) -> None:
    """Choose the scale and the limits, which a few huge medians must not decide."""
    low, usual = np.nanmin(best), np.nanmax(best)
    if not np.isnan(median).all():
        usual = max(usual, np.nanmedian(median))
    ceiling = 30 * usual if low > 0 else usual + 3 * (usual - low)
    in_view = np.append(best, median[median <= ceiling])
    log_scale_if_wide(ax, "y", in_view)
    if (median > ceiling).any() and low < usual:
        scale = ax.yaxis.get_transform()
        bottom, top = scale.transform([low, np.nanmax(in_view)])
        margin = 0.05 * (top - bottom)
        ax.set_ylim(*scale.inverted().transform([bottom - margin, top + margin]))


def _shares(logbook: Logbook, show: str) -> dict[str, Errors]:
    """Return each used function's share in each generation."""
    functions, usage = logbook[0]["pool"].functions, np.array(logbook.select("usage"))
    names = getattr(functions, show)
    counts = usage[:, : len(names)] if show == "activations" else usage[:, -len(names) :]
    if not counts.any():
        raise ValueError("There is nothing to plot: no network had a hidden neuron.")
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    return {name: share for name, share in zip(names, shares.T, strict=True) if share.any()}


def _name_band(ax: Axes, name: str, edges: Errors, floor: Errors, top: Errors, ink: str) -> None:
    """Write a band's name where it has most room, if that is enough."""
    width, height = size_in_points(ax)
    span = int(np.ceil(len(floor) * min(1, (7 * len(name) + 12) / width)))
    windows = np.lib.stride_tricks.sliding_window_view
    low, high = windows(floor, span).max(axis=1), windows(top, span).min(axis=1)
    room = (high - low) * height
    if room.max() > 11:
        roomiest = np.flatnonzero(room >= 0.95 * room.max())
        start = roomiest[len(roomiest) // 2]
        x, y = (edges[start] + edges[start + span]) / 2, (low[start] + high[start]) / 2
        ax.text(x, y, name, color=ink, fontsize=8.5, ha="center", va="center", **PLAIN)
