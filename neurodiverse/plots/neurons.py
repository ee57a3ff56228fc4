"""The two ways to draw neurons: a few as labelled boxes, many as markers with a key."""

from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, Patch

from neurodiverse.evolution.pool import Pair
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.plots.graph import Numbers
from neurodiverse.plots.style import PALETTE, PLAIN, text_width

_MARKERS = "oP*<>v^sDXpdh"
_INK, _PAPER = "#24292f", "#f3f5f7"
_BOX_HEIGHT, _BOX_MARGIN = 32, 14


class Boxes:
    """Boxes that read like ``sine`` over ``of manhattan``."""

    tag_offset = 0, -17.5  # from a neuron's centre to that of its name

    def size(self, pair: Pair) -> tuple[float, float]:
        """Return the width and height that a neuron takes, in points."""
        activation, output = pair
        width = max(text_width(output, 10, "bold"), text_width(f"of {activation}", 8.5))
        return width + 18, _BOX_HEIGHT + _BOX_MARGIN

    def draw(self, ax: Axes, pair: Pair, centre: Numbers, scale: float) -> None:
        """Draw a neuron."""
        (activation, output), (x, y), width = pair, centre, self.size(pair)[0]
        corner, shape = (x - width / 2, y - _BOX_HEIGHT / 2), "round,pad=0,rounding_size=7"
        box = FancyBboxPatch(corner, width, _BOX_HEIGHT, shape, zorder=2.5, clip_on=False)
        box.set(facecolor=_PAPER, edgecolor=_INK, linewidth=0.9 * scale)
        ax.add_patch(box)
        style = {"ha": "center", "va": "baseline", "color": _INK, **PLAIN}
        ax.text(x, y - 2, output, fontsize=10 * scale, fontweight="bold", **style)
        ax.text(x, y + 9.5, f"of {activation}", fontsize=8.5 * scale, **style)

    def key(self, pairs: Sequence[Pair]) -> list[tuple[Artist, str]]:
        """Return the legend's entries: boxes need none."""
        return []


class Markers:
    """Markers whose shape is the activation, and whose colour is the output function."""

    tag_offset = -16, 0

    def size(self, pair: Pair) -> tuple[float, float]:
        """Return the width and height that a neuron takes, in points."""
        return 12, 10

    def draw(self, ax: Axes, pair: Pair, centre: Numbers, scale: float) -> None:
        """Draw a neuron."""
        marker = _marker(pair[0], _colour(pair[1]), scale)
        marker.set(data=centre[:, None], zorder=2.5, clip_on=False)
        ax.add_line(marker)

    def key(self, pairs: Sequence[Pair]) -> list[tuple[Artist, str]]:
        """Return the legend's entries for the functions of some pairs."""
        activations, outputs = map(set, zip(*pairs, strict=True))
        return [
            *[(_marker(name, "white"), name) for name in ACTIVATIONS.names if name in activations],
            *[(Patch(color=_colour(name)), name) for name in OUTPUTS.names if name in outputs],
        ]


def _colour(output: str) -> str:
    return PALETTE[OUTPUTS.number(output) % len(PALETTE)]


def _marker(activation: str, colour: str, scale: float = 1) -> Line2D:
    return Line2D(
        [],
        [],
        linestyle="",
        marker=_MARKERS[ACTIVATIONS.number(activation) % len(_MARKERS)],
        markersize=7 * scale,
        markerfacecolor=colour,
        markeredgecolor=_INK,
        markeredgewidth=0.5 * scale,
    )
