"""Stepping several networks at once, each in a lane of its own.

Neighbouring lanes whose networks have the same links and functions share a *seat*. The evaluator
runs a seat as one network, with routines that read each numeric gene from a row of lanes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurodiverse.functions import REGISTRIES
from neurodiverse.functions.routines import lockstep_addresses
from neurodiverse.jit import helper, inline
from neurodiverse.network.evaluator import Plan, blank_plan, count_values, forward, make_plan
from neurodiverse.network.genes import Floats, Genes, Indices, dimensions, is_present
from neurodiverse.network.network import Population
from neurodiverse.network.scaling import Doubles
from neurodiverse.network.steps import scaling_table
from neurodiverse.simd import (
    WIDTH,
    aligned_empty,
    copy_row,
    flush_denormals,
    item,
    part,
    restore_denormals,
    store,
)
from neurodiverse.simd.scalars import BLOCK


class Lockstep(NamedTuple):
    """A population, and working memory for `BLOCK` lanes."""

    genes: Genes
    scalings: Doubles  # as in `Steps`
    seats: Genes  # the numeric genes have a last axis of WIDTH lanes
    plan: Plan
    tiles: Floats  # (n_seats, n_values, WIDTH)
    edges: Indices  # the number of seats in use, and then the lane at which each one ends
    # The lanes' inputs and then their outputs, of shape (n_inputs + n_outputs, WIDTH). A seat
    # reads and writes BLOCK lanes from its first one on, and the next seat overwrites the excess.
    ends: Floats
    lane_scalings: Doubles  # (2, n_inputs + n_outputs, BLOCK)


def blank_lockstep(population: Population) -> Lockstep:
    """Allocate what steps the networks of a population."""
    genes, n_seats = population.genes, min(len(population), BLOCK)
    activations, outputs, layers = lockstep_addresses()
    plan = Plan(activations, outputs, layers, *blank_plan(genes, n_seats)[3:])
    for gene, table in (("activation", activations), ("output", outputs)):
        if not table.all() and not table[numbers := getattr(genes, gene).ravel()].all():
            raise ValueError(
                f"The {gene} {REGISTRIES[gene][numbers[table[numbers].argmin()]].name!r} cannot "
                "run in a Simulator, where weights, centres and shapes are vectors too. Treat "
                "them as its other arguments: with NumPy's functions, and np.where for `if`."
            )
    n_ends = population.n_inputs + population.n_outputs
    seats: list[Any] = [
        aligned_empty(n_seats, *array.shape[1:], WIDTH)
        if array.dtype == np.float32
        else array[:n_seats].copy()
        for array in genes
    ]
    return Lockstep(
        genes,
        scaling_table(population.scalings, n_ends),
        Genes(*seats),
        plan,
        aligned_empty(n_seats, count_values(genes), WIDTH),
        np.zeros(1 + n_seats, np.intp),
        aligned_empty(n_ends, WIDTH),
        np.ones((2, n_ends, BLOCK)),
    )


@helper
def fill_lanes(lockstep: Lockstep, networks: Indices) -> None:
    """Put networks, in rising order, in the first lanes, with no memory."""
    genes, seats, scalings = lockstep.genes, lockstep.seats, lockstep.scalings
    seat, first = -1, 0
    for lane, network in enumerate(networks):
        if lane == 0 or not _are_alike(genes, network, networks[lane - 1]):
            seat, first = seat + 1, lane
            copy_row(seats.active, seat, genes.active, network)
            copy_row(seats.activation, seat, genes.activation, network)
            copy_row(seats.output, seat, genes.output, network)
            copy_row(seats.linked, seat, genes.linked, network)
            make_plan(seats, seat, lockstep.plan, seat)
            lockstep.tiles[seat].fill(0)
        lockstep.edges[0], lockstep.edges[1 + seat] = seat + 1, lane + 1
        _copy_numbers(lockstep, network, seat, lane - first)
        for row in range(2 if len(scalings) else 0):
            own = scalings[min(network, len(scalings) - 1), row]
            for column in range(len(own)):
                lockstep.lane_scalings[row, column, lane] = own[column]


@inline
def advance_lanes(lockstep: Lockstep, is_live: Doubles, inputs: Doubles, outputs: Doubles) -> None:
    """Turn inputs of shape (n_inputs, BLOCK) into outputs, and update the networks' memory.

    The outputs of lanes that are not live are arbitrary.
    """
    ends, scalings, is_scaled = lockstep.ends, lockstep.lane_scalings, len(lockstep.scalings) > 0
    first_hidden, max_hidden, n_outputs = dimensions(lockstep.genes)
    n_inputs, n_lanes = inputs.shape
    for i in range(n_inputs):
        for lane in range(n_lanes):
            x = inputs[i, lane]
            ends[i, lane] = (x - scalings[0, i, lane]) / scalings[1, i, lane] if is_scaled else x
    mode, first = flush_denormals(), 0
    for seat in range(lockstep.edges[0]):
        if any_lane(is_live, first, lockstep.edges[1 + seat]):
            shared = part(item(ends, (0, 0)), 0, first, BLOCK)
            tile = part(item(lockstep.tiles, (seat, 0, 0)), 0, 0, BLOCK)
            for i in range(n_inputs):
                store(tile, i, shared[i])
            forward(lockstep.seats, seat, lockstep.plan, seat, lockstep.tiles[seat:], BLOCK, 0)
            for slot in range(first_hidden - n_inputs):
                store(tile, n_inputs + slot, tile[first_hidden + slot])
            for i in range(n_outputs):
                store(shared, n_inputs + i, tile[first_hidden + max_hidden + i])
        first = lockstep.edges[1 + seat]
    restore_denormals(mode)
    for i in range(n_outputs):
        row, centre, scale = (
            ends[n_inputs + i],
            scalings[0, n_inputs + i],
            scalings[1, n_inputs + i],
        )
        for lane in range(n_lanes):
            y = np.float64(row[lane])
            outputs[i, lane] = y * scale[lane] + centre[lane] if is_scaled else y


@inline
def any_lane(flags: Doubles, first: int, stop: int) -> bool:
    """Tell whether a flag is set in some lanes."""
    while first < stop and not flags[first]:
        first += 1
    return first < stop


@inline
def _are_alike(genes: Genes, one: int, other: int) -> bool:
    return one == other or (
        _are_equal(genes.active[one], genes.active[other])
        and _are_equal(genes.activation[one], genes.activation[other])
        and _are_equal(genes.output[one], genes.output[other])
        and _are_equal(genes.linked[one], genes.linked[other])
    )


@inline
def _are_equal(first: NDArray[Any], second: NDArray[Any]) -> bool:
    is_equal = True
    for i in range(first.size):
        is_equal &= first.flat[i] == second.flat[i]
    return is_equal


@inline
def _copy_numbers(lockstep: Lockstep, network: int, seat: int, lane: int) -> None:
    genes, seats, plan = lockstep.genes, lockstep.seats, lockstep.plan
    for neuron in range(genes.gain.shape[1]):
        if is_present(genes, network, neuron):
            seats.gain[seat, neuron, lane] = genes.gain[network, neuron]
            seats.bias[seat, neuron, lane] = genes.bias[network, neuron]
            seats.shape[seat, neuron, lane] = genes.shape[network, neuron]
            for source in plan.sources[seat, neuron, : plan.n_links[seat, neuron]]:
                seats.weight[seat, neuron, source, lane] = genes.weight[network, neuron, source]
                seats.centre[seat, neuron, source, lane] = genes.centre[network, neuron, source]
