"""Where a layered graph's nodes go, and the paths of its links. Lengths are in points.

As in Sugiyama's method, a link that skips a column gets a lane of its own there, which is placed
like a node. So no link runs through a node.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from neurodiverse.network import Indices
from neurodiverse.plots.graph import Links, Numbers, rank_within

_SWEEPS = 8
_FILL = 0.7  # of the height, that a short column spreads over
_ALONG = np.linspace(0, 1, 25)
_EASED = _ALONG**2 * (3 - 2 * _ALONG)


class Layout(NamedTuple):
    """A drawing's geometry, with y running down from 0."""

    centres: Numbers  # (n_nodes, 2)
    paths: list[Numbers]  # for each link, (n_vertices, 2)
    width: float
    height: float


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
    return np.asarray((2 * rank_within(nodes, far_ends) + 1) / np.bincount(nodes)[nodes] - 1)
