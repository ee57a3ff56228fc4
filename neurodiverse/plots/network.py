"""`plot_network`: which network to draw, under which names, and how much of it."""

from collections.abc import Iterable
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from neurodiverse.checks import check_integer
from neurodiverse.network import Network
from neurodiverse.plots.diagram import Diagram
from neurodiverse.plots.graph import Links, read_links, strongest_links
from neurodiverse.plots.style import axes_or_new
from neurodiverse.plots.subjects import Estimator, is_estimator, wrong_type
from neurodiverse.problems.agents import Choice, Range
from neurodiverse.problems.policy import Policy

_LONGEST_NAME = 40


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
    diagram = Diagram(network, drawn, names, _note(links, drawn, network.n_inputs))

    is_new, is_one_of_many = ax is None, len(networks) > 1
    width, height = diagram.inches
    ax = axes_or_new(ax, (width + 0.1, height + 0.1 + 0.25 * is_one_of_many))
    ax.set_axis_off()
    if is_one_of_many:
        ax.set_title(f"Member {member} of an ensemble of {len(networks)}")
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
        return networks, inputs, _action_names(model.actions)
    if not isinstance(model, Network):
        raise wrong_type(model, "a Network, such as result.best, a Policy")
    outputs = [f"y{i}" for i in range(model.n_outputs)] if model.n_outputs > 1 else ["y"]
    return [model], [f"x{i}" for i in range(model.n_inputs)], outputs


def _action_names(actions: Choice | Range) -> list[str]:
    n = actions.n_outputs
    if isinstance(actions, Range):
        return [f"action{i}" for i in range(n)] if n > 1 else ["action"]
    if n == 1:
        return [f"action {actions.start + 1} if positive"]
    return [f"action {actions.start + i}" for i in range(n)]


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
