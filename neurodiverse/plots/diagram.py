"""A network's diagram: measured first, so that a figure can be made to suit, and then drawn."""

import math

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D

from neurodiverse.network import Network, dimensions
from neurodiverse.plots.graph import Links, node_depths
from neurodiverse.plots.layout import lay_out
from neurodiverse.plots.neurons import Boxes, Markers
from neurodiverse.plots.style import (
    BLUE,
    GREY,
    ORANGE,
    PLAIN,
    plain_legend,
    size_in_points,
    text_width,
)

_SIGNS = {1: (BLUE, "positive"), -1: (ORANGE, "negative"), 0: (GREY, "no sign")}
_MOST_BOXES = 16  # among the hidden neurons, or among the outputs
_CROWD = 150  # so many links are drawn thinnest, faintest and longest
_LARGEST_SCALE, _LARGEST_SIDE = 1.25, 16 * 72
_KEY_FONT, _KEY_ROW = 8.5, 13.5
_DASHED = 0, (2.2, 1.4)
_TAG = {"boxstyle": "square,pad=0.15", "facecolor": "black", "linewidth": 0}


class Diagram:
    """Some of a network's links, with all its neurons. Lengths are in points.

    Parameters
    ----------
    network : Network
    links : Links
        Those to draw. An input without one is left out.
    names : list of str
        The inputs' and then the outputs'.
    note : str
        A line to write underneath.
    """

    def __init__(self, network: Network, links: Links, names: list[str], note: str) -> None:
        n_inputs, depths = network.n_inputs, node_depths(network)
        inputs = np.unique(links.source[links.source < n_inputs]).tolist()
        first_hidden, max_hidden, _ = dimensions(network.genes)
        hidden = (first_hidden + np.flatnonzero(network.genes.active)).tolist()
        outputs = list(range(len(depths) - network.n_outputs, len(depths)))
        self._links, self._note = links, note
        self._is_recurrent = (n_inputs <= links.source) & (links.source < first_hidden)
        self._memory = np.unique(links.source[self._is_recurrent]).tolist()
        self._tags = {
            node: f"h{number}"
            for number, node in enumerate(hidden, 1)
            if node - max_hidden in self._memory
        }
        self._inputs = {node: names[node] for node in inputs}
        for node in self._memory:
            tag = self._tags.get(node + max_hidden)
            self._inputs[node] = f"previous({tag})" if tag else "0"  # an empty slot's memory
        self._outputs = dict(zip(outputs, names[n_inputs:], strict=True))
        pairs = network.hidden_pairs + network.output_pairs
        self._pairs = dict(zip(hidden + outputs, pairs, strict=True))

        is_small = max(len(hidden), len(outputs)) <= _MOST_BOXES
        self._look = Boxes() if is_small else Markers()
        self._font = 11 if is_small and len(self._inputs) <= 15 else 9
        self._key = _link_key(links, bool(self._memory)) + self._look.key(pairs)

        crowding = min(1, len(links.source) / _CROWD)
        relative = links.strength / (links.strength.max(initial=0) or 1)
        self._widths = 0.5 + (4.5 - 2 * crowding) * relative
        self._alphas = 1 - crowding * (0.6 - 0.5 * relative)
        lanes = self._widths + 0.5 + 10 * (1 - crowding) ** 4

        sizes = np.zeros((len(depths), 2))
        sizes[hidden + outputs] = [self._look.size(pair) for pair in pairs]
        for named in (list(self._inputs), outputs):
            line = np.clip(400 / max(1, len(named)), 1.2 * self._font, 36)
            sizes[named, 1] = sizes[named, 1].clip(min=line)
        gap = min(50, 400 / depths.max()) + crowding * 450 / depths.max()
        self._layout = lay_out(depths, sizes, links, lanes, gap)
        self._measure()

    def _measure(self) -> None:
        """Find the size and the middle of the whole, with the names, the key and the note."""
        left, right = (
            10 + max((text_width(name, self._font) for name in names.values()), default=0)
            for names in (self._inputs, self._outputs)
        )
        entry = 45 + max((text_width(label, _KEY_FONT) for _, label in self._key), default=0)
        width = max(left + self._layout.width + right, 3 * entry, text_width(self._note, _KEY_FONT))
        self._key_columns = int(width // entry)
        n_rows = math.ceil(len(self._key) / self._key_columns)
        self._size = np.array([width, self._layout.height + 24 + _KEY_ROW * n_rows])
        self._middle = np.array([self._layout.width + right - left, self._size[1]]) / 2

    @property
    def inches(self) -> tuple[float, float]:
        """The width and height of an Axes that suits."""
        width, height = self._size * min(_LARGEST_SCALE, _LARGEST_SIDE / self._size.max()) / 72
        return width, height

    def draw(self, ax: Axes) -> None:
        """Draw in the middle of an Axes, with text and lines scaled to fit."""
        room = size_in_points(ax)
        scale = min(_LARGEST_SCALE, *(room / self._size))
        half = room / scale / 2
        (left, top), (right, bottom) = self._middle - half, self._middle + half
        ax.set(xlim=(left, right), ylim=(bottom, top))

        signs = zip(self._links.sign, self._alphas, strict=True)
        colours = [to_rgba(_SIGNS[sign][0], alpha) for sign, alpha in signs]
        lines = LineCollection(self._layout.paths, colors=colours, linewidths=self._widths * scale)
        if self._memory:
            lines.set(linestyle=[_DASHED if is_so else "solid" for is_so in self._is_recurrent])
        ax.add_collection(lines)
        for node, pair in self._pairs.items():
            self._look.draw(ax, pair, self._layout.centres[node], scale)
        self._draw_names(ax, self._font * scale)
        self._draw_key(ax, _KEY_FONT * scale)

    def _draw_names(self, ax: Axes, font: float) -> None:
        centres = self._layout.centres
        inputs = [node for node in self._inputs if node not in self._memory]
        for nodes, marker, colour in ((inputs, "o", "white"), (self._memory, "s", "black")):
            x, y = centres[nodes].T
            dots = ax.scatter(x, y, (0.6 * font) ** 2, colour, marker=marker, zorder=3)
            dots.set(edgecolor="black", linewidth=font / 15)
        for node, tag in self._tags.items():
            x, y = centres[node] + self._look.tag_offset
            text = ax.text(x, y, tag, ha="center", va="center", size=0.7 * font, **PLAIN)
            text.set(color="white", fontweight="bold", bbox=_TAG)
        for names, edge, side in (
            (self._inputs, -8, "right"),
            (self._outputs, self._layout.width + 7, "left"),
        ):
            for node, name in names.items():
                ax.text(edge, centres[node, 1], name, ha=side, va="center", size=font, **PLAIN)

    def _draw_key(self, ax: Axes, font: float) -> None:
        x = self._middle[0]
        ax.text(x, self._size[1] - 3, self._note, ha="center", size=font, alpha=0.7, **PLAIN)
        if self._key:
            legend = plain_legend(
                ax,
                self._key,
                loc="upper center",
                bbox_to_anchor=(x, self._layout.height),
                bbox_transform=ax.transData,
                ncols=self._key_columns,
                fontsize=font,
                markerscale=font / _KEY_FONT,
            )
            legend.set_in_layout(False)
            for line in legend.get_lines():
                line.set_linewidth(font / 4)


def _link_key(links: Links, has_recurrent: bool) -> list[tuple[Artist, str]]:
    key: list[tuple[Artist, str]] = [
        (Line2D([], [], color=colour), label)
        for sign, (colour, label) in _SIGNS.items()
        if sign in links.sign
    ]
    if has_recurrent:
        key.append((Line2D([], [], color="black", linestyle=_DASHED), "recurrent"))
    return key
