"""A run's errors, generation by generation."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from neurodiverse.network import Errors
from neurodiverse.plots.history import Run, mark_growth, read_logbook
from neurodiverse.plots.style import (
    BLUE,
    ORANGE,
    axes_or_new,
    log_scale_if_wide,
    overflow_as_nan,
    plain_legend,
    whole_ticks,
)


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
    logbook = read_logbook(run, "error", "median")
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
    entries += [(line, "the pool grew") for line in mark_growth(ax, logbook)[:1]]
    plain_legend(ax, entries, loc="best").set(frame_on=True)
    ax.set(xlabel="generation", ylabel="error")
    whole_ticks(ax)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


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
