"""A network's diagram: measured first, so that a figure can be made to suit, and then drawn."""

import math
from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, Patch

from neurodiverse.checks import check_integer
from neurodiverse.evolution.pool import Pair
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.network import Network, dimensions
from neurodiverse.plots.layout import (
    Links,
    Numbers,
    lay_out,
    node_depths,
    read_links,
    strongest_links,
)
from neurodiverse.plots.style import (
    BLUE,
    GREY,
    ORANGE,
    PALETTE,
    PLAIN,
    Estimator,
    axes_or_new,
    is_estimator,
    plain_legend,
    size_in_points,
    text_width,
    wrong_type,
)
from neurodiverse.problems.agents import Actions, Choice, Choices, Range
from neurodiverse.problems.policy import Policy

_LONGEST_NAME = 40

_SIGNS = {1: (BLUE, "positive"), -1: (ORANGE, "negative"), 0: (GREY, "no sign")}
_MOST_BOXES = 16  # among the hidden neurons, or among the outputs
_CROWD = 150  # so many links are drawn thinnest, faintest and longest
_LARGEST_SCALE, _LARGEST_SIDE = 1.25, 16 * 72
_KEY_FONT, _KEY_ROW = 8.5, 13.5
_DASHED = 0, (2.2, 1.4)
_TAG = {"boxstyle": "square,pad=0.15", "facecolor": "black", "linewidth": 0}

_MARKERS = "oP*<>v^sDXpdh"
_INK, _PAPER = "#24292f", "#f3f5f7"
_BOX_HEIGHT, _BOX_MARGIN = 32, 14


def plot_network(
    model: Network | Policy | Estimator,
    ax: Axes | None = None,
    *,
    member: int = 0,
    input_names: Iterable[object] | None = None,
    output_names: Iterable[object] | None = None,
    max_inputs: int = 60,
    max_links: int = 400,
) -> Axes:
    """Draw a network from left to right, with each neuron's functions and each link's strength.

    A link's width is the size of its weight times its neuron's gain. It is blue if a rise in its
    source raises what the neuron's output function is given, orange if it lowers that, and grey if
    it can do either, as in a distance or a product. A note says what was left out.

    A recurrent link is dashed. It starts from a square such as ``previous(h1)``, which stands for
    what the neuron ``h1`` emitted a step earlier.

    Parameters
    ----------
    model : Network, Policy or fitted estimator
    ax : matplotlib.axes.Axes, optional
        By default, that of a new figure whose size suits the network.
    member : int, default 0
        Which of an estimator's ``networks_`` to draw.
    input_names : list of str, of length n_inputs, optional
        By default an estimator's own, or x0, x1 and so on.
    output_names : list of str, of length n_outputs, optional
        By default an estimator's own, a policy's actions, or y, or y0, y1 and so on.
    max_inputs : int, default 60
        Of more inputs in use, draw only those whose links have most strength in sum.
    max_links : int, default 400
        Of more links, draw only each neuron's strongest.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_integer("member", member, 0)
    check_integer("max_inputs", max_inputs, 1)
    check_integer("max_links", max_links, 1)
    networks, own_inputs, own_outputs = _read_model(model)
    if member >= len(networks):
        raise ValueError(f"member must be from 0 to {len(networks) - 1}, not {member}.")
    network = networks[member]
    names = _labels("input_names", input_names, own_inputs)
    names += _labels("output_names", output_names, own_outputs)
    links = read_links(network)
    drawn = strongest_links(links, network.n_inputs, max_inputs, max_links)
    diagram = _Diagram(network, drawn, names, _note(links, drawn, network.n_inputs))

    is_new, title = ax is None, []
    if len(networks) > 1:
        title.append(f"Member {member} of an ensemble of {len(networks)}")
    if getattr(model, "formula_", None):
        title.append("The model's formula_ is not drawn")
    width, height = diagram.inches
    ax = axes_or_new(ax, (width + 0.1, height + 0.1 + 0.25 * len(title)))
    ax.set_axis_off()
    ax.set_title("\n".join(title))
    if is_new:  # settle the size that the diagram is scaled to
        cast(Figure, ax.figure).draw_without_rendering()
    diagram.draw(ax)
    return ax


def _read_model(model: Network | Policy | Estimator) -> tuple[list[Network], list[str], list[str]]:
    """Return the networks, and the names of their inputs and of their outputs."""
    if is_estimator(model):
        return model.networks_, model.input_names_, model.output_names_
    if isinstance(model, Policy):
        networks, inputs, _ = _read_model(model.network)
        if categories := model.observations.categories:
            inputs = [
                f"x{i} = {part.start + code}"
                for i, part in enumerate(categories.parts)
                for code in range(part.n)
            ]
        return networks, inputs, _action_names(model.actions)
    if not isinstance(model, Network):
        raise wrong_type(model, "a Network, such as result.best, a Policy")
    outputs = [f"y{i}" for i in range(model.n_outputs)] if model.n_outputs > 1 else ["y"]
    return [model], [f"x{i}" for i in range(model.n_inputs)], outputs


def _action_names(actions: Actions) -> list[str]:
    n = actions.n_outputs
    if isinstance(actions, Range):
        return [f"action{i}" for i in range(n)] if n > 1 else ["action"]
    if isinstance(actions, Choices):
        parts = enumerate(actions.parts)
        return [f"action{i} = {name}" for i, part in parts for name in _choice_names(part)]
    return [f"action {name}" for name in _choice_names(actions)]


def _choice_names(choice: Choice) -> list[str]:
    if choice.n == 2:
        return [f"{choice.start + 1} if positive"]
    return [str(choice.start + i) for i in range(choice.n)]


def _labels(argument: str, given: Iterable[object] | None, own: list[str]) -> list[str]:
    if given is None:
        given = own
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise TypeError(f"{argument} must be a list of names, not {given!r}.")
    labels = [_short_line(str(name)) for name in given]
    if len(labels) != len(own):
        raise ValueError(f"{argument} has {len(labels)} names, but needs {len(own)}.")
    return labels


def _short_line(name: str) -> str:
    """Cut a long name in the middle, since a category or a number at its end tells it apart."""
    line, half = "".join(c if c.isprintable() else " " for c in name), _LONGEST_NAME // 2
    return line if len(line) <= _LONGEST_NAME else f"{line[:half]}…{line[1 - half :]}"


def _note(links: Links, drawn: Links, n_inputs: int) -> str:
    """Say what widths mean, and what is left out."""
    n_used, n_drawn = (len(np.unique(s[s < n_inputs])) for s in (links.source, drawn.source))
    parts = ["Width is strength."] if len(links.source) else []
    if n_used < n_inputs:
        parts.append(f"{n_inputs - n_used:,} of {n_inputs:,} inputs unused.")
    if len(drawn.source) < len(links.source):
        inputs = f"{n_drawn:,} of {n_used:,} used inputs and " if n_drawn < n_used else ""
        shown = f"{len(drawn.source):,} of {len(links.source):,} links"
        parts.append(f"Showing each neuron's strongest: {inputs}{shown}.")
    return " ".join(parts)


class _Diagram:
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
        self._look = _Boxes() if is_small else _Markers(pairs)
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


class _Boxes:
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


class _Markers:
    """Markers whose shape is the activation, and whose colour is the output function."""

    tag_offset = -16, 0

    def __init__(self, pairs: Sequence[Pair]) -> None:
        # There are more outputs than colours, so a later one takes a colour that is free here.
        self._colours: dict[str, str] = {}
        for number in sorted({OUTPUTS.number(output) for _, output in pairs}):
            own = PALETTE[number % len(PALETTE)]
            free = (one for one in (own, *PALETTE) if one not in self._colours.values())
            self._colours[OUTPUTS[number].name] = next(free, own)

    def size(self, pair: Pair) -> tuple[float, float]:
        """Return the width and height that a neuron takes, in points."""
        return 12, 10

    def draw(self, ax: Axes, pair: Pair, centre: Numbers, scale: float) -> None:
        """Draw a neuron."""
        marker = _marker(pair[0], self._colours[pair[1]], scale)
        marker.set(data=centre[:, None], zorder=2.5, clip_on=False)
        ax.add_line(marker)

    def key(self, pairs: Sequence[Pair]) -> list[tuple[Artist, str]]:
        """Return the legend's entries for the functions of some pairs."""
        activations = {activation for activation, _ in pairs}
        return [
            *[(_marker(name, "white"), name) for name in ACTIVATIONS.names if name in activations],
            *[(Patch(color=colour), name) for name, colour in self._colours.items()],
        ]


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
