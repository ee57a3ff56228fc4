"""Which of a network's links to draw, and where its nodes and links go. Lengths are in points.

As in Sugiyama's method, a link that skips a column gets a lane of its own there, which is placed
like a node. So no link runs through a node.
"""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from neurodiverse.functions import ACTIVATIONS, Function
from neurodiverse.network import Indices, Network, dimensions, live_links

Numbers = NDArray[np.float64]

_SWEEPS = 8
_FILL = 0.7  # of the height, that a short column spreads over
_ALONG = np.linspace(0, 1, 25)
_EASED = _ALONG**2 * (3 - 2 * _ALONG)


class Links(NamedTuple):
    """Arrays of shape (n_links,). Nodes are numbered: inputs, memory, slots, outputs."""

    source: Indices
    target: Indices
    strength: Numbers
    sign: Numbers  # 0 where the source can move the neuron either way

    def take(self, chosen: Indices | NDArray[np.bool_]) -> Links:
        """Return some of the links."""
        return Links._make(array[chosen] for array in self)


class Layout(NamedTuple):
    """A drawing's geometry, with y running down from 0."""

    centres: Numbers  # (n_nodes, 2)
    paths: list[Numbers]  # for each link, (n_vertices, 2)
    width: float
    height: float


def read_links(network: Network) -> Links:
    """Return the live links, weakest first.

    A link's strength is the size of its weight times its neuron's gain; where the weight is a
    position, the gain alone. Its sign says which way the source moves the scaled activation.
    """
    genes = network.genes
    neuron, source = np.nonzero(live_links(genes)[0])
    habits = np.array([_probe(function) for function in ACTIVATIONS])
    is_position, first_sign, later_sign = habits[genes.activation[0, neuron]].T
    weight = np.where(is_position, 1.0, genes.weight[0, neuron, source])
    signed = genes.gain[0, neuron] * weight
    if not np.isfinite(signed).all():
        raise ValueError("The network has a weight or a gain that is not finite.")
    is_first = np.diff(neuron, prepend=-1) > 0
    sign = np.sign(signed) * np.where(is_first, first_sign, later_sign)
    links = Links(source, neuron + dimensions(genes)[0], np.abs(signed), sign)
    return links.take(np.argsort(links.strength, kind="stable"))


def strongest_links(links: Links, n_inputs: int, max_inputs: int, max_links: int) -> Links:
    """Keep the inputs with most strength, and each node's foremost links in and out."""
    totals = np.bincount(links.source, links.strength)
    used = np.unique(links.source[links.source < n_inputs])
    weak = used[np.argsort(-totals[used], kind="stable")][max_inputs:]
    links = links.take(~np.isin(links.source, weak))
    rank_in = _rank_within(links.target, -links.strength)
    # By raw strength, every source would pick the one neuron with the greatest gain.
    rank_out = _rank_within(links.source, rank_in)
    priority = np.lexsort((-links.strength, rank_in, np.minimum(rank_in, rank_out)))
    return links.take(np.sort(priority[:max_links]))


def node_depths(network: Network) -> Indices:
    """Return each node's column: inputs first, a neuron after all that it reads, outputs last."""
    active, live = network.genes.active[0], live_links(network.genes)[0]
    first_hidden = dimensions(network.genes)[0]
    depths = np.zeros(first_hidden + len(active) + network.n_outputs, np.intp)
    for slot in np.flatnonzero(active):
        depths[first_hidden + slot] = 1 + depths[np.flatnonzero(live[slot])].max(initial=0)
    depths[-network.n_outputs :] = depths.max() + 1
    return depths


def lay_out(depths: Indices, sizes: Numbers, links: Links, lanes: Numbers, gap: float) -> Layout:
    """Arrange nodes in columns that are `gap` apart.

    Parameters
    ----------
    depths : int array of shape (n_nodes,)
        Each node's column.
    sizes : array of shape (n_nodes, 2)
        The width and height that each node takes. One without height is not there.
    links : Links
    lanes : array of shape (n_links,)
        The height that each link takes in a column that it skips.
    gap : float
    """
    column, heights, chains = _add_lanes(depths, sizes[:, 1], links, lanes)
    steps = np.array([step for chain in chains for step in pairwise(chain)], np.intp).reshape(-1, 2)
    y, height = _arrange(column, heights, steps)

    widths = np.array([sizes[depths == depth, 0].max() for depth in range(depths.max() + 1)])
    rights = np.cumsum(widths + gap) - gap
    x = (rights - widths / 2)[column]

    # Each step bends between two columns, and runs level within them.
    start, end = steps.T
    reach = np.append(0.25 * sizes.min(axis=1), np.zeros(len(column) - len(depths)))
    y_start = y[start] + reach[start] * _fan(start, y[end])
    y_end = y[end] + reach[end] * _fan(end, y[start])
    across = rights[column[start], None] + gap * _ALONG
    curves = np.dstack([across, y_start[:, None] + np.outer(y_end - y_start, _EASED)])
    paths, first = [], 0
    for chain in chains:
        path = curves[first : first + len(chain) - 1].reshape(-1, 2)
        paths.append(np.vstack([(x[chain[0]], path[0, 1]), path, (x[chain[-1]], path[-1, 1])]))
        first += len(chain) - 1
    return Layout(np.column_stack([x, y])[: len(depths)], paths, float(rights[-1]), height)


@cache
def _probe(activation: Function) -> tuple[bool, int, int]:
    """Learn what a weight means by trying the definition, so that new functions need no entry.

    Return whether weights are positions, and which way the activation always moves as wx rises on
    the first link and on a later one: 1, -1, or 0 for either way.
    """
    rng = np.random.default_rng(0)
    x, w, c = rng.normal(scale=2, size=(3, 3, 200))

    def run(x: Numbers, w: Numbers) -> Numbers:
        with np.errstate(all="ignore"):  # a user's definition may overflow, or work in place
            return np.asarray(activation.value(x.copy(), w.copy(), c.copy(), 3))

    value, signs = run(x, w), []
    for moved in np.eye(3)[:2, :, None]:
        change = run(x + moved * np.sign(w), w) - value
        signs.append(int((change > 1e-9).any()) - int((change < -1e-9).any()))
    return np.allclose(run(x + 1, w + 1), value), signs[0], signs[1]


def _rank_within(groups: Indices, values: Numbers | Indices) -> Indices:
    """Rank each value, from 0, among those of its group."""
    order = np.lexsort((values, groups))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks


def _add_lanes(
    depths: Indices, node_heights: Numbers, links: Links, lanes: Numbers
) -> tuple[Indices, Numbers, list[list[int]]]:
    """Return the columns and heights of the nodes and then the lanes, and what each link visits."""
    columns, heights, chains = depths.tolist(), node_heights.tolist(), []
    for source, target, lane in zip(links.source, links.target, lanes, strict=True):
        skipped = range(depths[source] + 1, depths[target])
        chains.append([source, *range(len(columns), len(columns) + len(skipped)), target])
        columns += skipped
        heights += [lane] * len(skipped)
    return np.array(columns), np.array(heights), chains


def _arrange(column: Indices, heights: Numbers, steps: Indices) -> tuple[Numbers, float]:
    """Sweep to and fro, moving each node to the mean of its neighbours to undo crossings."""
    members = [np.flatnonzero((column == at) & (heights > 0)) for at in range(column.max() + 1)]
    members = [nodes for nodes in members if len(nodes)]
    total = max(heights[nodes].sum() for nodes in members)
    y, room = np.zeros(len(column)), heights.copy()
    for nodes in members:
        spare = max(0, _FILL * total - heights[nodes].sum()) / len(nodes)
        room[nodes] += min(spare, heights[nodes].max())
        y[nodes] = _pack((np.arange(len(nodes)) + 0.5) * total / len(nodes), room[nodes], total)
    for sweep in range(2 * _SWEEPS + 1):
        forwards = sweep % 2 == 0
        anchors, moved = steps.T if forwards else steps.T[::-1]
        counts = np.bincount(moved, minlength=len(y))
        for nodes in members if forwards else members[::-1]:
            # A little inertia breaks ties, and holds a node that has no neighbour.
            pull = np.bincount(moved, y[anchors], len(y))[nodes] + 1e-3 * y[nodes]
            y[nodes] = _pack(pull / (counts[nodes] + 1e-3), room[nodes], total)
    return y, float(total)


def _pack(wishes: Numbers, heights: Numbers, total: float) -> Numbers:
    """Return the centres nearest to some wishes at which nodes neither overlap nor stick out."""
    order = np.argsort(wishes, kind="stable")
    tight = np.cumsum(heights[order]) - heights[order] / 2
    slack = isotonic_regression(wishes[order] - tight).x.clip(0, max(0, total - heights.sum()))
    centres = np.empty_like(wishes)
    centres[order] = tight + slack
    return centres


def _fan(nodes: Indices, far_ends: Numbers) -> Numbers:
    """Spread each node's links between -1 and 1, in the order of their far ends."""
    return np.asarray((2 * _rank_within(nodes, far_ends) + 1) / np.bincount(nodes)[nodes] - 1)
