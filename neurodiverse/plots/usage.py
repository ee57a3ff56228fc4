"""The functions that a run used, generation by generation."""

from typing import Literal

import numpy as np
from deap.tools import Logbook
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from neurodiverse.checks import check_choice
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.network import Errors
from neurodiverse.plots.history import Run, mark_growth, read_logbook
from neurodiverse.plots.style import (
    PALETTE,
    PLAIN,
    axes_or_new,
    ink_on,
    plain_legend,
    size_in_points,
    whole_ticks,
)

_HATCHES = (None, "//", "..", "xx")  # for when the colours run out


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
    logbook = read_logbook(run, "usage")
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
    mark_growth(ax, logbook)
    plain_legend(ax, entries, title=show, loc="center left", bbox_to_anchor=(1, 0.5))
    ax.set(xlim=edges[[0, -1]], ylim=(0, 1), xlabel="generation", ylabel="share of hidden neurons")
    whole_ticks(ax)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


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
