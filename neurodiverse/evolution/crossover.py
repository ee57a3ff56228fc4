"""Crossover: children that combine several parents."""

import numpy as np

from neurodiverse.checks import check_number
from neurodiverse.evolution.neurons import count_sources
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.jit import helper, inline, kernel
from neurodiverse.network import Genes, Indices, Population, is_present
from neurodiverse.network.genes import copy_network, empty_like
from neurodiverse.simd import unsigned
from neurodiverse.streams import Stream, below, new_streams, uniform


def mate(
    population: Population,
    parents: Indices,
    space: SearchSpace,
    rng: np.random.Generator,
    *,
    differential_rate: float = 0.5,
    graft_rate: float = 0.2,
) -> Population:
    """Make one child of each parent, with partners drawn from among the parents.

    Parameters
    ----------
    population : Population
    parents : int array of shape (n_children,)
        Positions in `population`.
    space : SearchSpace
    rng : numpy.random.Generator
    differential_rate : float, default 0.5
        The share of children that take a step of differential evolution: half of them to midway
        between parent and partner, the others along a partner's lead over a random network.
    graft_rate : float, default 0.2
        The share that take a hidden neuron from a partner. The other children are copies.

    Returns
    -------
    Population
        The children.
    """
    check_number("differential_rate", differential_rate, 0, 1)
    check_number("graft_rate", graft_rate, 0, 1)
    if np.ndim(parents) != 1:
        raise ValueError(f"parents must be a list of positions, not of shape {np.shape(parents)}.")
    positions = np.arange(len(population)).take(parents)  # checked, and none negative
    children = empty_like(population.genes, len(positions))
    rates = float(differential_rate), float(graft_rate)
    _mate(children, population.genes, positions, *rates, new_streams(len(positions), rng))
    return population.like(children)


@kernel
def _mate(
    children: Genes,
    genes: Genes,
    parents: Indices,
    differential_rate: float,
    graft_rate: float,
    streams: Stream,
) -> None:
    for child in range(len(parents)):
        copy_network(children, child, genes, parents[child])
        stream = streams[child]
        partner = parents[below(stream, len(parents))]
        draw = uniform(stream)
        if draw < differential_rate / 2:
            _differential_step(children, child, genes, partner, parents[child], 0.5)
        elif draw < differential_rate:
            other = below(stream, len(genes.active))
            factor = 0.4 + 0.8 * uniform(stream)
            _differential_step(children, child, genes, partner, other, factor)
        elif draw < differential_rate + graft_rate:
            _graft(children, child, genes, partner, below(stream, genes.active.shape[1]))


@inline
def _is_alike(children: Genes, child: int, genes: Genes, network: int, neuron: int) -> bool:
    """Tell whether two networks' numbers for a neuron mean the same."""
    return bool(
        is_present(genes, network, neuron)
        & (genes.activation[network, neuron] == children.activation[child, neuron])
        & (genes.output[network, neuron] == children.output[child, neuron])
    )


@helper
def _differential_step(
    children: Genes, child: int, genes: Genes, to: int, away: int, factor: float
) -> None:
    """Add a multiple of the difference between two networks, where all three are alike."""
    child, to, away = unsigned(child), unsigned(to), unsigned(away)
    for neuron in range(genes.gain.shape[1]):
        if _is_alike(children, child, genes, to, neuron) & _is_alike(
            children, child, genes, away, neuron
        ):
            at, plus, minus = (child, neuron), (to, neuron), (away, neuron)
            children.gain[at] += factor * (genes.gain[plus] - genes.gain[minus])
            children.bias[at] += factor * (genes.bias[plus] - genes.bias[minus])
            children.shape[at] += factor * (genes.shape[plus] - genes.shape[minus])
            for source in range(count_sources(genes, neuron)):
                here, ahead, behind = (*at, source), (*plus, source), (*minus, source)
                share = np.float32(factor) * (genes.linked[ahead] & genes.linked[behind])
                children.weight[here] += share * (genes.weight[ahead] - genes.weight[behind])
                children.centre[here] += share * (genes.centre[ahead] - genes.centre[behind])


@helper
def _graft(children: Genes, child: int, genes: Genes, donor: int, slot: int) -> None:
    """Copy the donor's neuron in a slot, if it has one, with the links into and out of it."""
    if not genes.active[donor, slot]:
        return
    children.active[child, slot] = True
    children.activation[child, slot] = genes.activation[donor, slot]
    children.output[child, slot] = genes.output[donor, slot]
    children.gain[child, slot] = genes.gain[donor, slot]
    children.bias[child, slot] = genes.bias[donor, slot]
    children.shape[child, slot] = genes.shape[donor, slot]
    own_source = count_sources(genes, slot)
    for source in range(own_source):
        _copy_link(children, child, genes, donor, slot, source)
    for reader in range(slot + 1, genes.gain.shape[1]):
        _copy_link(children, child, genes, donor, reader, own_source)


@inline
def _copy_link(
    children: Genes, child: int, genes: Genes, donor: int, neuron: int, source: int
) -> None:
    children.linked[child, neuron, source] = genes.linked[donor, neuron, source]
    children.weight[child, neuron, source] = genes.weight[donor, neuron, source]
    children.centre[child, neuron, source] = genes.centre[donor, neuron, source]
