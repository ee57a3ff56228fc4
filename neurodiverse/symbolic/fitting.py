"""Fitting a network that stands for a formula, and making its numbers simple where that pays.

Which number to make simple, and how the others then change, follows from the normal equations, as
in Optimal Brain Surgeon (Hassibi and Stork, 1993).
"""

from typing import NamedTuple

import numpy as np

from neurodiverse.jit import helper, inline, kernel
from neurodiverse.network import Errors, Genes, Indices
from neurodiverse.network.genes import copy_network
from neurodiverse.network.marquardt import (
    BIAS,
    GAIN,
    MAX_PARAMETERS,
    Workspace,
    factorise,
    linearise,
    locate,
    minimise,
    move,
    solve,
)
from neurodiverse.network.scaling import Doubles
from neurodiverse.simd import flush_denormals, restore_denormals
from neurodiverse.symbolic.wiring import (
    CONSTANT_COST,
    EXP,
    IDENTITY,
    PRODUCT,
    SUM,
    Summary,
    layout,
    measure,
    observe,
    own_genes,
    simple_bias,
    simple_weight,
    simplify,
    summarise,
)

_ROUNDS = 6
_FORBIDDEN = 100.0  # the cost of a fractional power of a negative number
_POLE_ERROR = 1e-3  # below this error, a pole between the rows may be the truth


class Effort(NamedTuple):
    """How to fit one batch of networks. Errors are shares of the targets' variance."""

    n_tiles: int  # of rows that a network is first fitted to
    n_steps: int
    tolerance: float
    price: float  # the fall in log error that a unit of cost must bring
    floor: float  # the error that float32 leaves
    max_size: int
    bars: Doubles  # by size: the error below which a network is fitted to all rows


class Scratch(NamedTuple):
    """Working memory beside that of Levenberg-Marquardt."""

    summary: Summary
    backup: Genes  # of one network
    covariance: Doubles  # (MAX_PARAMETERS, MAX_PARAMETERS)
    goals: Doubles  # (MAX_PARAMETERS,): the simple values that parameters get, or NaN
    scales: Indices  # (n_neurons,): the parameter that multiplies each neuron's value, or -1


@kernel
def fit_networks(
    genes: Genes, work: Workspace, scratch: Scratch, effort: Effort, scores: Errors
) -> None:
    """Fit and simplify networks in place. Each gets its error, size and cost, or infinity."""
    mode, n_tiles, summary = flush_denormals(), len(work.tiles), scratch.summary
    summarise(work, summary, 0, layout(own_genes(genes, 0))[0], n_tiles)
    for network in range(len(scores)):
        net, scores[network] = own_genes(genes, network), np.inf
        simplify(genes, network, work, summary)
        error = _fit(genes, network, work, scratch, effort, effort.n_tiles, effort.n_steps)
        if not error < np.inf:
            continue
        _round_numbers(genes, network, work, scratch, effort)
        size, cost = measure(net, summary)
        if size > effort.max_size:
            continue
        error = observe(genes, network, work, summary, n_tiles)
        if effort.n_tiles < n_tiles and error < effort.bars[int(size)]:
            _fit(genes, network, work, scratch, effort, n_tiles, 4)
            error = observe(genes, network, work, summary, n_tiles)
        n_roots, n_poles = _count_faults(net, summary)
        if _is_finite(net) and not n_roots and (not n_poles or error < _POLE_ERROR):
            scores[network, 0] = max(error, effort.floor)
            scores[network, 1], scores[network, 2] = size, cost
    restore_denormals(mode)


@helper
def _fit(
    genes: Genes,
    network: int,
    work: Workspace,
    scratch: Scratch,
    effort: Effort,
    n_tiles: int,
    n_steps: int,
) -> float:
    n = _list_parameters(own_genes(genes, network), work, scratch.scales)
    floor = 0.1 * effort.floor * n_tiles / len(work.tiles)
    return minimise(genes, network, work, n, n_tiles, n_steps, effort.tolerance, floor)


@helper
def _list_parameters(net: Genes, work: Workspace, scales: Indices) -> int:
    """List the numbers of a planned network that are not simple, and return how many."""
    n_inputs, first, last = layout(net)
    n, scales[:] = 0, -1
    for neuron in range(last, first - 1, -1):
        is_product, bias = net.activation[neuron] == PRODUCT, net.bias[neuron]
        outer = scales[neuron] if net.output[neuron] == EXP else -1
        inner = scales[neuron] if net.output[neuron] == IDENTITY and not bias else -1
        if abs(net.gain[neuron]) != 1 and n < MAX_PARAMETERS:
            inner, n = n, _append(work, n, neuron, GAIN, False, outer)
        if bias != simple_bias(net, neuron, bias):
            n = _append(work, n, neuron, BIAS, False, -1)
        for link in range(work.plan.n_links[0, neuron]):
            source, scale = work.plan.sources[0, neuron, link], inner if is_product else -1
            weight = net.weight[neuron, source]
            if weight != simple_weight(net, neuron, weight) and n < MAX_PARAMETERS:
                scale = inner if is_product else n
                n = _append(work, n, neuron, link, is_product, inner if is_product else outer)
            if source >= n_inputs:
                scales[source - n_inputs] = scale
    return n


@inline
def _append(work: Workspace, n: int, neuron: int, link: int, is_exponent: bool, scale: int) -> int:
    if n == MAX_PARAMETERS:
        return n
    work.places[n, 0], work.places[n, 1] = neuron, link
    work.is_exponent[n], work.scales[n] = is_exponent, scale
    return n + 1


@inline
def _is_finite(net: Genes) -> bool:
    """Look at every weight: after an overflow, links that are never run may hold NaN."""
    total = 0.0
    for weight in net.weight[layout(net)[1] :].flat:
        total += float(weight)
    return bool(np.isfinite(total))


@helper
def _count_faults(net: Genes, summary: Summary) -> tuple[int, int]:
    """Count fractional powers of negative numbers, and divisors that change their sign."""
    _, first, last = layout(net)
    n_roots = n_poles = 0
    for neuron in range(first, last + 1):
        for source in range(net.weight.shape[1] * (net.activation[neuron] == PRODUCT)):
            weight, negative = net.weight[neuron, source], summary.negative[source]
            n_roots += negative > 0 and weight != np.rint(weight)
            n_poles += 0 < negative < 1 and weight < 0
    return n_roots, n_poles


@helper
def _round_numbers(
    genes: Genes, network: int, work: Workspace, scratch: Scratch, effort: Effort
) -> None:
    """Make numbers simple and fit the others again, for as long as that lowers the score."""
    net, summary, n_tiles = own_genes(genes, network), scratch.summary, effort.n_tiles
    floor, most = effort.floor * n_tiles / len(work.tiles), MAX_PARAMETERS
    simplify(genes, network, work, summary)
    copy_network(scratch.backup, 0, genes, network)
    best, n_chosen = np.inf, 0
    for turn in range(_ROUNDS + 1):
        error = observe(genes, network, work, summary, n_tiles) + floor
        cost = measure(net, summary)[1] + _FORBIDDEN * _count_faults(net, summary)[0]
        score = np.log(error) + effort.price * cost
        if score < best:
            best, most = score, MAX_PARAMETERS
            copy_network(scratch.backup, 0, genes, network)
        else:  # the linear forecast was wrong, so the next one must reach less far
            copy_network(genes, network, scratch.backup, 0)
            most = n_chosen // 2
            if not most:
                return
            error = observe(genes, network, work, summary, n_tiles) + floor
            measure(net, summary)
        if turn == _ROUNDS:
            return
        n = _list_parameters(net, work, scratch.scales)
        linearise(genes, network, work, n, n_tiles)
        n_chosen = _choose_goals(net, work, scratch, n, error, effort.price, most)
        if not n_chosen:
            return
        move(genes, network, work, n)
        for i in range(n):
            if not np.isnan(scratch.goals[i]):
                numbers, position = locate(genes, network, work, i)
                numbers[position] = scratch.goals[i]
        simplify(genes, network, work, summary)
        _fit(genes, network, work, scratch, effort, n_tiles, 5)


@helper
def _choose_goals(
    net: Genes, work: Workspace, scratch: Scratch, n: int, error: float, price: float, most: int
) -> int:
    """Choose simple values for some parameters, one by one, and the step that the others take."""
    covariance, goals, step = scratch.covariance, scratch.goals, work.step
    if not factorise(work, n, 1e-10, 1e-3 * error):
        return 0
    for i in range(n):
        covariance[i, :n], goals[i], step[i] = 0, np.nan, 0
        covariance[i, i] = 1
        solve(work.factor, covariance[i], n)
    for n_chosen in range(most):
        chosen, goal, least = -1, 0.0, np.inf
        for i in range(n):
            value = work.start[i] + step[i]
            for is_zero in range(2 * np.isnan(goals[i])):
                simple, saving = _offer(net, work, scratch.summary, i, value, bool(is_zero))
                ratio = (value - simple) ** 2 / (covariance[i, i] * saving)
                if 0 <= ratio < least and ratio * saving < error * np.expm1(price * saving):
                    chosen, goal, least = i, simple, ratio
        if chosen < 0:
            return n_chosen
        goals[chosen], row = goal, covariance[chosen]
        pull = (goal - work.start[chosen] - step[chosen]) / row[chosen]
        error += pull * pull * row[chosen]
        for i in range(n):
            step[i] += pull * row[i]
            if i != chosen:
                share = row[i] / row[chosen]
                for j in range(n):
                    covariance[i, j] -= share * row[j]
    return most


@inline
def _offer(
    net: Genes, work: Workspace, summary: Summary, i: int, value: float, is_zero: bool
) -> tuple[float, float]:
    """Return 0 or another simple value for a parameter, and about what cost that would save."""
    neuron, link = work.places[i, 0], work.places[i, 1]
    if link == BIAS:
        return (
            (0.0, CONSTANT_COST + 2)
            if is_zero
            else (simple_bias(net, neuron, value), CONSTANT_COST)
        )
    if link == GAIN:
        size = summary.size[net.weight.shape[1] - len(net.active) + neuron]
        return (0.0, CONSTANT_COST + size) if is_zero else (np.sign(value), CONSTANT_COST + 1)
    source = work.plan.sources[0, neuron, link]
    saving, simple = CONSTANT_COST, simple_weight(net, neuron, value)
    if net.activation[neuron] != SUM and summary.negative[source]:
        saving, simple = _FORBIDDEN, np.rint(value)
    if is_zero:
        return 0.0, saving + 2 + summary.size[source]
    return simple, saving + 2 * (simple == 1)
