"""What a run or a fit found: its front, its cells, and its signature."""

import math
from itertools import permutations
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from neurodiverse.checks import check_choice
from neurodiverse.evolution.signature import Signature
from neurodiverse.evolution.state import Result
from neurodiverse.network import Errors
from neurodiverse.plots.style import (
    BLUE,
    GREY,
    ORANGE,
    PALETTE,
    PLAIN,
    Estimator,
    HasFront,
    axes_or_new,
    ink_on,
    is_estimator,
    log_scale_if_wide,
    overflow_as_nan,
    size_in_points,
    whole_ticks,
    wrong_type,
)

# Where a label may go, in points from its point. Nothing on a front lies to the lower left.
_OFFSETS = np.array(
    [
        (reach * np.cos(angle), reach * np.sin(angle))
        for reach in (11, 22, 33, 44)
        for angle in np.radians([225, 45, 260, 80, 190, 10])
    ]
)
_CLEARANCE = 13
_MARKERS = ("o", BLUE), ("s", ORANGE), ("D", PALETTE[4])
_ROUNDING = np.finfo(np.float64).eps ** 2  # an exact formula's error, on a logarithmic axis


class _Front(NamedTuple):
    points: Errors  # (n_points, 2)
    kinds: NDArray[Any]  # (n_points,): positions in the labels
    labels: tuple[str, ...]
    axis_names: tuple[str, str]


def plot_front(model: HasFront | Result, ax: Axes | None = None) -> Axes:
    """Draw a front, with each point's row number.

    Parameters
    ----------
    model : fitted estimator or Result
        For an estimator, the error in `front_` against size; point i is ``model.from_front(i)``.
        For a Result with two objectives, the first against the second; point i is
        ``result.front[i]``.
    ax : matplotlib.axes.Axes, optional
        By default, that of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    points, kinds, labels, (xlabel, ylabel) = _read_front(model)
    rows = np.flatnonzero(~np.isnan(points).any(axis=1))
    if not len(rows):
        raise ValueError("The front is empty, as after an interrupted fit or loading a file.")
    rows = rows[np.argsort(points[rows, 0], kind="stable")]
    points, kinds = points[rows], kinds[rows]

    ax = axes_or_new(ax)
    ax.plot(*points.T, drawstyle="steps-post", color=GREY, linewidth=1, zorder=1)
    for kind, (label, (marker, colour)) in enumerate(zip(labels, _MARKERS, strict=False)):
        if (chosen := kinds == kind).any():
            x, y = points[chosen].T
            ax.scatter(x, y, 40, colour, marker=marker, edgecolors="white", label=label)
    if kinds.any():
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


def plot_cells(result: Result, ax: Axes | None = None, *, show: tuple[int, int] = (0, 1)) -> Axes:
    """Draw the error of each cell that a search for quality diversity has filled.

    Parameters
    ----------
    result : Result
        Of a search with descriptors. One descriptor gives a curve, and more give a heat map.
    ax : matplotlib.axes.Axes, optional
        By default, that of a new figure.
    show : pair of int, default (0, 1)
        The descriptors on the x and y axes. A square shows the best cell along all the others.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not isinstance(result, Result):
        raise TypeError(f"This plot takes a Result, not a {type(result).__name__}.")
    grid, descriptors, errors = result.grid, result.descriptors, result.errors
    if grid is None or descriptors is None or np.isnan(descriptors).any():
        raise ValueError("This run has filled no cells. They need descriptors; see nd.Grid.")
    cells, bounds, shape = grid.locate(descriptors), np.array(grid.bounds), np.array(grid.shape)
    shown = [0] if len(shape) == 1 else np.ravel(show).tolist()
    if len(shape) > 1 and shown not in map(list, permutations(range(len(shape)), 2)):
        raise ValueError(f"show must be two of the descriptors 0 to {len(shape) - 1}, not {show}.")
    edges = [np.linspace(bounds[one, 0], bounds[one, 1], shape[one] + 1) for one in shown]
    best = np.full(shape[shown], np.nan)
    np.fmin.at(best, tuple(cells[:, shown].T), errors)

    ax = axes_or_new(ax, (6.0, 4.8))
    if len(shown) == 1:
        ax.stairs(best, edges[0], baseline=None, color=BLUE, linewidth=2)
        log_scale_if_wide(ax, "y", errors)
        ax.set(xlim=bounds[0], ylabel="error")
    else:
        top = _upper_fence(best)
        mesh = ax.pcolormesh(*edges, best.T, cmap="viridis", vmax=top)
        extend = "max" if top < np.nanmax(best) else "neither"
        ax.figure.colorbar(mesh, ax=ax, label="error", extend=extend)
        ax.set(ylabel=f"descriptor {shown[1]}")
    filled = f"{len(errors):,} of {math.prod(shape.tolist()):,} cells filled"
    ax.set(xlabel=f"descriptor {shown[0]}", title=filled)
    return ax


def plot_signature(
    signature: Signature | Result | Estimator,
    ax: Axes | None = None,
    *,
    show: Literal["likelihood", "error"] = "likelihood",
) -> Axes:
    """Draw the joint signature as a heat map, with the disjoint one beside the names.

    Parameters
    ----------
    signature : Signature, Result or fitted estimator
    ax : matplotlib.axes.Axes, optional
        By default, that of a new figure.
    show : {"likelihood", "error"}, default "likelihood"
        Likelihood or associated error. Darker is better in both.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_choice("show", show, ("likelihood", "error"))
    signature = _read_signature(signature)
    ax = axes_or_new(ax, (8.0, 5.5))
    if show == "likelihood":
        cells, style, title = signature.joint, "{:.0%}", "Likelihood of each pair"
        rows, columns = signature.activation_likelihood, signature.output_likelihood
        colours, worst = "Blues", None
    else:
        cells, style, title = signature.pair_error, "{:.3g}", "Associated error"
        rows, columns = signature.activation_error, signature.output_error
        # Functions that overflow have errors so large that all others would get one colour.
        colours, worst = "Blues_r", _upper_fence(cells)

    image = ax.imshow(cells, cmap=colours, vmax=worst, aspect="auto")
    shades = image.to_rgba(cells)
    font = min(10, size_in_points(ax)[0] / len(columns) / 6.5)
    for (row, column), value in np.ndenumerate(cells):
        if value > 0 or (show == "error" and not np.isnan(value)):
            ink = ink_on(tuple(shades[row, column]))
            text = style.format(value)
            ax.text(column, row, text, ha="center", va="center", color=ink, size=font, **PLAIN)
    for axis, names, margins, gap in (
        (ax.yaxis, signature.functions.activations, rows, "  "),
        (ax.xaxis, signature.functions.outputs, columns, "\n"),
    ):
        labels = [
            name + gap + style.format(value) for name, value in zip(names, margins, strict=True)
        ]
        axis.set_ticks(range(len(names)), labels, size=font, **PLAIN)
    ax.set(title=title, xlabel="output function", ylabel="activation")
    return ax


def _read_front(model: Any) -> _Front:
    if hasattr(type(model), "formula_") and not is_estimator(model):
        table = model.front_
        points = np.c_[table["size"], np.maximum(table["error"], _ROUNDING)]
        names = "size (variables, numbers and operations)", "training error (share of variance)"
        return _Front(points, table["chosen"].to_numpy(), ("formula", "chosen"), names)
    if is_estimator(model):
        table = overflow_as_nan(model.front_[["size", "error", "members"]])
        names = "size (hidden neurons and links)", "validation error"
        is_formula = np.asarray(model.front_.get("formula", ""), object) != ""
        table[:, 1] = np.where(is_formula, np.maximum(table[:, 1], _ROUNDING), table[:, 1])
        kinds = np.where(is_formula, 2, table[:, 2] != 1)
        return _Front(table[:, :2], kinds, ("one network", "ensemble", "formula"), names)
    if not isinstance(model, Result):
        raise wrong_type(model, "a Result, a FormulaRegressor")
    if (n_objectives := model.errors[0].size) != 2:
        raise ValueError(f"A front is drawn for 2 objectives, but this run has {n_objectives}.")
    points = overflow_as_nan(model.front_errors[:, ::-1])
    names = "second objective", "first objective"
    return _Front(points, np.zeros(len(points), bool), ("one network",), names)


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


def _read_signature(thing: Signature | Result | Estimator) -> Signature:
    if isinstance(thing, Signature):
        return thing
    if is_estimator(thing):
        signature, cause = thing.signature_, "The model was loaded, or its fit was interrupted"
    elif isinstance(thing, Result):
        signature, cause = thing.signature, "The run's condition made none"
    else:
        raise wrong_type(thing, "a Signature, a Result")
    if signature is None:
        raise ValueError(f"There is no signature. {cause}; nd.fit_signature makes one.")
    return signature


def _upper_fence(values: Errors) -> float:
    """Return the greatest value that is no outlier by Tukey's rule."""
    known = values[~np.isnan(values)]
    low, high = np.percentile(known, [25, 75])
    return float(known[known <= high + 3 * (high - low)].max())
