"""A front: the models that no other beats in both of two measures."""

import numpy as np
from matplotlib.axes import Axes

from neurodiverse.evolution.state import Result
from neurodiverse.network import Errors
from neurodiverse.plots.style import (
    BLUE,
    GREY,
    ORANGE,
    axes_or_new,
    log_scale_if_wide,
    overflow_as_nan,
    whole_ticks,
)
from neurodiverse.plots.subjects import Estimator, is_estimator, wrong_type

# Where a label may go, in points from its point. Nothing on a front lies to the lower left.
_OFFSETS = np.array(
    [
        (reach * np.cos(angle), reach * np.sin(angle))
        for reach in (11, 22, 33, 44)
        for angle in np.radians([225, 45, 260, 80, 190, 10])
    ]
)
_CLEARANCE = 13


def plot_front(model: Estimator | Result, ax: Axes | None = None) -> Axes:
    """Draw a front, with each point's row number.

    Parameters
    ----------
    model : fitted estimator or Result
        For an estimator, validation error against size; point i is ``model.from_front(i)``. For a
        Result with two objectives, the first against the second; point i is ``result.front[i]``.
    ax : matplotlib.axes.Axes, optional
        By default, that of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    points, members, (xlabel, ylabel) = _read_front(model)
    rows = np.flatnonzero(~np.isnan(points).any(axis=1))
    if not len(rows):
        raise ValueError("The front is empty, as after an interrupted fit or loading a file.")
    rows = rows[np.argsort(points[rows, 0], kind="stable")]
    points, is_single = points[rows], members[rows] == 1

    ax = axes_or_new(ax)
    ax.plot(*points.T, drawstyle="steps-post", color=GREY, linewidth=1, zorder=1)
    for chosen, marker, colour, label in (
        (is_single, "o", BLUE, "one network"),
        (~is_single, "s", ORANGE, "ensemble"),
    ):
        if chosen.any():
            x, y = points[chosen].T
            ax.scatter(x, y, 40, colour, marker=marker, edgecolors="white", label=label)
    if not is_single.all():
        ax.legend(loc="upper right", frameon=False)
    if (points[:, 0] % 1 == 0).all():
        whole_ticks(ax)
    log_scale_if_wide(ax, "x", points[:, 0])
    log_scale_if_wide(ax, "y", points[:, 1])
    ax.margins(0.07, 0.1)
    if points[0, 0] == 0 and points[-1, 0] > 50:  # a constant has the size 0
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ax.xaxis.set_major_formatter("{x:,g}")
        ax.set_xlim(-0.9, 2 * points[-1, 0])
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    _number_points(ax, points, rows.tolist())
    return ax


def _read_front(model: Estimator | Result) -> tuple[Errors, Errors, tuple[str, str]]:
    """Return the points, of shape (n_points, 2), their numbers of members, and the axes' names."""
    if is_estimator(model):
        table = overflow_as_nan(model.front_[["size", "error", "members"]])
        return table[:, :2], table[:, 2], ("size (hidden neurons and links)", "validation error")
    if not isinstance(model, Result):
        raise wrong_type(model, "a Result")
    if (n_objectives := model.errors[0].size) != 2:
        raise ValueError(f"A front is drawn for 2 objectives, but this run has {n_objectives}.")
    points = overflow_as_nan(model.front_errors[:, ::-1])
    return points, np.ones(len(points)), ("second objective", "first objective")


def _number_points(ax: Axes, points: Errors, rows: list[int]) -> None:
    """Put each label at the nearest place that is clear of the points and the other labels."""
    ax.autoscale_view()
    positions = ax.transData.transform(points) * 72 / ax.figure.dpi
    taken = positions
    for index, (row, position) in enumerate(zip(rows, positions, strict=True)):
        others = np.delete(taken, index, axis=0)
        distances = np.linalg.norm((position + _OFFSETS)[:, None] - others, axis=2)
        offset = _OFFSETS[distances.min(axis=1, initial=_CLEARANCE).argmax()]
        taken = np.vstack([taken, position + offset])
        leader = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 3}
        ax.annotate(
            str(row),
            tuple(points[index]),
            tuple(offset),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=8.5,
            arrowprops=leader if np.hypot(*offset) > _CLEARANCE else None,
        )
