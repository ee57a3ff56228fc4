"""A network as nodes in columns, and links with a strength and a sign."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurodiverse.functions import ACTIVATIONS, Function
from neurodiverse.network import Indices, Network, dimensions, live_links

Numbers = NDArray[np.float64]


class Links(NamedTuple):
    """Arrays of shape (n_links,). Nodes are numbered: inputs, memory, slots, outputs."""

    source: Indices
    target: Indices
    strength: Numbers
    sign: Numbers  # 0 where the source can move the neuron either way

    def take(self, chosen: Indices | NDArray[np.bool_]) -> "Links":
        """Return some of the links."""
        return Links._make(array[chosen] for array in self)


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


def strongest_links(links: Links, n_inputs: int, max_inputs: int, max_links: int) -> Links:
    """Keep the inputs with most strength, and each node's foremost links in and out."""
    totals = np.bincount(links.source, links.strength)
    used = np.unique(links.source[links.source < n_inputs])
    weak = used[np.argsort(-totals[used], kind="stable")][max_inputs:]
    links = links.take(~np.isin(links.source, weak))
    rank_in = rank_within(links.target, -links.strength)
    # By raw strength, every source would pick the one neuron with the greatest gain.
    rank_out = rank_within(links.source, rank_in)
    priority = np.lexsort((-links.strength, rank_in, np.minimum(rank_in, rank_out)))
    return links.take(np.sort(priority[:max_links]))


def rank_within(groups: Indices, values: Numbers | Indices) -> Indices:
    """Rank each value, from 0, among those of its group."""
    order = np.lexsort((values, groups))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks


def node_depths(network: Network) -> Indices:
    """Return each node's column: inputs first, a neuron after all that it reads, outputs last."""
    active, live = network.genes.active[0], live_links(network.genes)[0]
    first_hidden = dimensions(network.genes)[0]
    depths = np.zeros(first_hidden + len(active) + network.n_outputs, np.intp)
    for slot in np.flatnonzero(active):
        depths[first_hidden + slot] = 1 + depths[np.flatnonzero(live[slot])].max(initial=0)
    depths[-network.n_outputs :] = depths.max() + 1
    return depths
