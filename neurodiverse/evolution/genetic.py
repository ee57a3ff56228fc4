"""The genetic algorithm: a (mu + lambda) step, and its default crossover and mutation."""

from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from deap.base import Toolbox
from numpy.typing import NDArray

from neurodiverse.checks import check_number
from neurodiverse.evolution.initialisation import (
    count_hidden,
    count_sources,
    new_link,
    new_neuron,
    pick_neuron,
    pick_slot,
    pick_source,
    repair,
    set_pair,
)
from neurodiverse.evolution.selection import best_first, first_errors, select_best, standings
from neurodiverse.evolution.space import Rules, SearchSpace, choices_for
from neurodiverse.evolution.state import Archive, Emitter, Result, Scored
from neurodiverse.jit import helper, inline, kernel
from neurodiverse.network import Genes, Indices, Population, dimensions, is_present, take_from_both
from neurodiverse.network.genes import copy_network, empty_like
from neurodiverse.problems import matched
from neurodiverse.randomness import Stream, bell, below, log_uniform, new_streams, uniform
from neurodiverse.simd import unsigned

_LEAST_STEP, _GREATEST_STEP = 0.03, 1.5
_NEURON_STEP = 0.2  # a gain or a bias moves less than a weight, since it acts on every link


class GeneticEmitter(Emitter):
    """Breeds children with a toolbox's ``select``, ``mate`` and ``mutate``."""

    reads_errors = False

    def __init__(self, toolbox: Toolbox) -> None:
        super().__init__()
        self._toolbox = toolbox

    def ask(self, run: Result, n: int) -> Population:
        """Return `n` children of the run's networks."""
        toolbox, space, rng = self._toolbox, run.space, run.rng
        chosen = toolbox.select(standings(run.errors), n, rng)
        parents = _positions("select", chosen, n, len(run.errors))
        children = toolbox.mate(run.population, parents, space, rng)
        return repair(toolbox.mutate(children, space, rng), space)


class EliteArchive(Archive):
    """Keeps the networks that a toolbox's ``survive`` chooses, and always the best."""

    def __init__(self, size: int, toolbox: Toolbox) -> None:
        super().__init__()
        self._size, self._survive = size, toolbox.survive
        self._truncates = bare(toolbox.survive) is select_best

    def add(self, members: Scored, children: Scored, rng: np.random.Generator) -> Scored:
        """Return the survivors. Children win ties, which lets neutral changes spread."""
        errors = np.concatenate(matched([children.errors, members.errors]))
        kept = np.arange(len(errors))
        if len(errors) > self._size:
            chosen = self._survive(standings(errors), self._size, rng)
            kept = _positions("survive", chosen, self._size, len(errors))
        kept, leading = kept[best_first(errors[kept])], first_errors(errors)
        if leading[kept[0]] > leading.min():
            kept = np.append(leading.argmin(), kept[:-1])
        return Scored(take_from_both(children.population, members.population, kept), errors[kept])

    def threshold(self, members: Scored) -> float:
        """Return the worst member's error, if only the best survive."""
        is_full = self._truncates and members.errors.shape == (self._size,)
        return float(members.errors.max()) if is_full else np.inf


def bare(operator: Any) -> Any:
    """Remove the wrapper of a toolbox's operator, unless it binds arguments."""
    is_bare = isinstance(operator, partial) and not (operator.args or operator.keywords)
    return operator.func if is_bare else operator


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


def mutate(
    population: Population,
    space: SearchSpace,
    rng: np.random.Generator,
    *,
    link_rate: float = 0.2,
    function_rate: float = 0.1,
    neuron_rate: float = 0.1,
) -> Population:
    """Change every network in one way, in place.

    A network that gets none of the three structural changes gets Gaussian noise of a random size
    on some of its weights, centres, gains, biases and shape parameters.

    Parameters
    ----------
    population : Population
    space : SearchSpace
    rng : numpy.random.Generator
    link_rate : float, default 0.2
        The share of networks that gain or lose a link.
    function_rate : float, default 0.1
        The share in which a neuron changes its activation or its output function.
    neuron_rate : float, default 0.1
        The share that gain, lose or replace a hidden neuron.

    Returns
    -------
    Population
        The same object.
    """
    space.check_shapes(population)
    rates = {"link_rate": link_rate, "function_rate": function_rate, "neuron_rate": neuron_rate}
    for name, rate in rates.items():
        check_number(name, rate, 0, 1)
    check_number("The sum of the mutation rates", round(sum(rates.values()), 9), 0, 1)
    limits = np.fromiter(accumulate(rates.values()), np.float64)
    _mutate(population.genes, limits, space.rules, new_streams(len(population), rng))
    return population


def _positions(operator: str, chosen: Any, k: int, n: int) -> Indices:
    found = np.asarray(chosen)
    if (
        found.shape != (k,)
        or found.dtype.kind not in "iu"
        or not 0 <= found.min() <= found.max() < n
    ):
        raise ValueError(f"toolbox.{operator} must return {k} positions from 0 to {n - 1}.")
    return found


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
        elif draw < differential_rate + graft_rate and genes.active.shape[1]:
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


@kernel
def _mutate(genes: Genes, limits: NDArray[np.float64], rules: Rules, streams: Stream) -> None:
    for network in range(len(streams)):
        stream = streams[network]
        draw = uniform(stream)
        if draw < limits[0]:
            _toggle_link(genes, network, stream)
        elif draw < limits[1]:
            if not _change_function(genes, network, rules, stream):
                _perturb(genes, network, stream)
        elif draw < limits[2] and genes.active.shape[1]:
            _change_neurons(genes, network, rules, stream)
        else:
            _perturb(genes, network, stream)


@helper
def _perturb(genes: Genes, network: int, stream: Stream) -> None:
    """Add noise to one neuron or to all; a random step size needs no tuning to the problem."""
    step = log_uniform(stream, _LEAST_STEP, _GREATEST_STEP)
    share = log_uniform(stream, 1 / genes.weight.shape[2], 4.0)  # of the links; often all
    shrink = 1 - 0.5 * min(step * step, 1.0)  # offsets the noise, or idle weights would drift off
    first = pick_neuron(genes, network, stream)
    whole = uniform(stream) < 0.5
    for neuron in range(genes.gain.shape[1]):
        if neuron == first or (whole and is_present(genes, network, neuron)):
            for source in range(count_sources(genes, neuron)):
                if genes.linked[network, neuron, source] and uniform(stream) < share:
                    genes.weight[network, neuron, source] *= shrink
                    genes.weight[network, neuron, source] += step * bell(stream)
                    genes.centre[network, neuron, source] += step * bell(stream)
            genes.gain[network, neuron] *= 1 + _NEURON_STEP * step * bell(stream)
            genes.bias[network, neuron] += _NEURON_STEP * step * bell(stream)
            genes.shape[network, neuron] += _NEURON_STEP * step * bell(stream)


@helper
def _toggle_link(genes: Genes, network: int, stream: Stream) -> None:
    neuron = pick_neuron(genes, network, stream)
    source = pick_source(genes, network, neuron, stream)
    if genes.linked[network, neuron, source]:
        genes.linked[network, neuron, source] = False
    else:
        new_link(genes, network, neuron, source, log_uniform(stream, 0.1, 1.0), stream)


@helper
def _change_function(genes: Genes, network: int, rules: Rules, stream: Stream) -> bool:
    """Move a neuron to another pair, if there is one; to one that keeps a function, if it can."""
    neuron = pick_neuron(genes, network, stream)
    start, stop = choices_for(genes, neuron, rules)
    chosen, best = -1, 0.0
    for choice in range(start, stop):
        same_activation = rules.pairs[choice, 0] == genes.activation[network, neuron]
        same_output = rules.pairs[choice, 1] == genes.output[network, neuron]
        priority = uniform(stream) + (same_activation or same_output)
        if priority >= best and not (same_activation and same_output):
            chosen, best = choice, priority
    if chosen >= 0:
        set_pair(genes, network, neuron, rules, chosen)
    return chosen >= 0


@helper
def _change_neurons(genes: Genes, network: int, rules: Rules, stream: Stream) -> None:
    n_inputs, max_hidden, n_outputs = dimensions(genes)
    n_hidden = count_hidden(genes, network)
    if n_hidden > rules.min_hidden and uniform(stream) < 0.25:
        genes.active[network, pick_slot(genes, network, True, stream)] = False
        return
    slot = pick_slot(genes, network, n_hidden == max_hidden, stream)
    new_neuron(genes, network, slot, np.nan, rules, stream)
    # A weak first link lets the newcomer try its luck without wrecking what works.
    reader = max_hidden + below(stream, n_outputs)
    new_link(genes, network, reader, n_inputs + slot, 0.3, stream)
