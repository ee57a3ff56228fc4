"""A signature as a heat map."""

from typing import Literal

import numpy as np
from matplotlib.axes import Axes

from neurodiverse.checks import check_choice
from neurodiverse.evolution.signature import Signature
from neurodiverse.evolution.state import Result
from neurodiverse.network import Errors
from neurodiverse.plots.style import PLAIN, axes_or_new, ink_on, size_in_points
from neurodiverse.plots.subjects import Estimator, is_estimator, wrong_type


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
        Likelihood among the best networks, or associated error. Darker is better in both.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_choice("show", show, ("likelihood", "error"))
    signature = _read_signature(signature)
    ax = axes_or_new(ax, (8.0, 5.5))
    if show == "likelihood":
        cells, style, title = signature.joint, "{:.0%}", "Likelihood among the best networks"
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


def _read_signature(thing: Signature | Result | Estimator) -> Signature:
    if isinstance(thing, Signature):
        return thing
    if is_estimator(thing):
        signature, cause = thing.signature_, "The model was loaded, or its fit was interrupted"
    elif isinstance(thing, Result):
        signature, cause = thing.signature, "The run's condition needed none"
    else:
        raise wrong_type(thing, "a Signature, a Result")
    if signature is None:
        raise ValueError(f"There is no signature. {cause}; nd.sample_signature makes one.")
    return signature


def _upper_fence(values: Errors) -> float:
    """Return the greatest value that is no outlier by Tukey's rule."""
    known = values[~np.isnan(values)]
    low, high = np.percentile(known, [25, 75])
    return float(known[known <= high + 3 * (high - low)].max())
