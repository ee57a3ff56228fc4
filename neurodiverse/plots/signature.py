"""A signature as a heat map."""

from typing import Literal

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.axes import Axes

from neurodiverse.checks import check_choice
from neurodiverse.evolution.signature import Signature


def plot_signature(
    signature: Signature,
    ax: Axes | None = None,
    *,
    show: Literal["likelihood", "error"] = "likelihood",
) -> Axes:
    """Draw the joint signature as a heat map, with the disjoint one beside the names.

    Parameters
    ----------
    signature : Signature
    ax : matplotlib.axes.Axes, optional
        By default, that of a new figure.
    show : {"likelihood", "error"}, default "likelihood"
        Likelihood among the best networks, or associated error. Darker is better in both.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_choice("show", show, ("likelihood", "error"))
    if ax is None:
        ax = plt.figure(figsize=(7.5, 5.5), layout="constrained").add_subplot()
    if show == "likelihood":
        cells, style, title = signature.joint, "{:.0%}", "Likelihood among the best networks"
        rows, columns = signature.activation_likelihood, signature.output_likelihood
    else:
        cells, style, title = signature.pair_error, "{:.3g}", "Associated error"
        rows, columns = signature.activation_error, signature.output_error

    image = ax.imshow(cells, cmap="Blues" if show == "likelihood" else "Blues_r", aspect="auto")
    colours = image.to_rgba(cells)
    for (row, column), value in np.ndenumerate(cells):
        is_dark = colours[row, column, :3].mean() < 0.55
        if value > 0:
            colour = "white" if is_dark else "black"
            ax.text(column, row, style.format(value), ha="center", va="center", color=colour)
    for axis, names, margins, gap in (
        (ax.yaxis, signature.functions.activations, rows, "  "),
        (ax.xaxis, signature.functions.outputs, columns, "\n"),
    ):
        labels = [
            name + gap + style.format(value) for name, value in zip(names, margins, strict=True)
        ]
        axis.set_ticks(range(len(names)), labels)
    ax.set(title=title, xlabel="output function", ylabel="activation")
    return ax
