"""What refinement minimises: a network's loss plus weight decay, as a function of one vector."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.jit import helper, inline, reduction
from neurodiverse.network.genes import Floats, Genes, is_present
from neurodiverse.network.gradient import Tape, backpropagate, blank_tape
from neurodiverse.network.plan import Plan, blank_plan, list_links
from neurodiverse.network.tiles import Rows
from neurodiverse.simd import take_sum

GAIN, BIAS, SHAPE, WEIGHT, CENTRE = range(5)


class Decay(NamedTuple):
    """The penalty on large genes: ``Σ weight * w²``, and so on.

    Attributes
    ----------
    weight : float32 array of shape (n_neurons, n_sources)
    scale : float
        For gains and refined shape parameters, whose penalty is ``(|gene| - 1)²``.
    offset : float
        For hidden neurons' biases, and centres.
    """

    weight: Floats
    scale: float = 0.0
    offset: float = 0.0


class Objective(NamedTuple):
    """Working memory, and where each item of the vector lives in the genes."""

    plan: Plan
    tape: Tape
    rows: Rows
    decay: Decay
    has_centres: NDArray[np.bool_]  # by function number
    has_shape: NDArray[np.bool_]
    places: NDArray[np.int32]  # (n_parameters, 4): the kind of gene, neuron, source, link
    penalty: Floats  # (2, n_parameters): strength, and the size that costs nothing


def blank_objective(genes: Genes, rows: Rows, decay: Decay) -> Objective:
    """Allocate an objective that fits each of some networks."""
    most = 3 * genes.gain.shape[1] + 2 * int(genes.linked.sum(axis=(1, 2)).max())
    return Objective(
        blank_plan(genes),
        blank_tape(genes, rows),
        rows,
        decay,
        has_centres=ACTIVATIONS.refines_extra,
        has_shape=OUTPUTS.refines_extra,
        places=np.empty((most, 4), np.int32),
        penalty=np.empty((2, most), np.float32),
    )


@helper
def read_parameters(genes: Genes, network: int, objective: Objective, x: Floats) -> int:
    """Plan a network, copy the genes that refinement fits into `x`, and return how many."""
    plan, decay, n = objective.plan, objective.decay, 0
    list_links(genes, network, plan)
    for neuron in range(genes.gain.shape[1]):
        if is_present(genes, network, neuron):
            at, offset = (network, neuron), decay.offset * (neuron < genes.active.shape[1])
            n = _append(objective, x, n, (GAIN, neuron, 0, 0), genes.gain[at], decay.scale)
            n = _append(objective, x, n, (BIAS, neuron, 0, 0), genes.bias[at], offset)
            if objective.has_shape[genes.output[at]]:
                n = _append(objective, x, n, (SHAPE, neuron, 0, 0), genes.shape[at], decay.scale)
            for link in range(plan.n_links[neuron]):
                source = int(plan.sources[neuron, link])
                weight, centre = genes.weight[at][source], genes.centre[at][source]
                strength = np.float64(decay.weight[neuron, source])
                n = _append(objective, x, n, (WEIGHT, neuron, source, link), weight, strength)
                if objective.has_centres[genes.activation[at]]:
                    n = _append(objective, x, n, (CENTRE, neuron, source, link), centre, offset)
    return n


@inline
def _append(
    objective: Objective,
    x: Floats,
    n: int,
    place: tuple[int, ...],
    gene: float,
    strength: float,
) -> int:
    row = objective.places[n]
    row[0], row[1], row[2], row[3] = place
    objective.penalty[0, n], objective.penalty[1, n] = strength, row[0] in (GAIN, SHAPE)
    x[n] = gene
    return n + 1


@helper
def write_parameters(genes: Genes, network: int, objective: Objective, x: Floats) -> None:
    """Copy a vector back into the genes."""
    for i in range(len(x)):
        kind, neuron, source = (
            objective.places[i, 0],
            objective.places[i, 1],
            objective.places[i, 2],
        )
        if kind == WEIGHT:
            genes.weight[network, neuron, source] = x[i]
        elif kind == CENTRE:
            genes.centre[network, neuron, source] = x[i]
        elif kind == GAIN:
            genes.gain[network, neuron] = x[i]
        elif kind == BIAS:
            genes.bias[network, neuron] = x[i]
        else:
            genes.shape[network, neuron] = x[i]


@helper
def value_and_slopes(
    genes: Genes, network: int, objective: Objective, x: Floats, slopes: Floats
) -> float:
    """Set a network's genes to `x`, fill in the objective's slopes, and return its value."""
    write_parameters(genes, network, objective, x)
    tape = objective.tape
    loss = backpropagate(genes, network, objective.plan, tape, objective.rows)
    for i in range(len(x)):
        kind, neuron, link = objective.places[i, 0], objective.places[i, 1], objective.places[i, 3]
        if kind < WEIGHT:
            slopes[i] = take_sum(tape.neuron_sums[neuron, kind])
        else:
            slopes[i] = take_sum(tape.link_sums[neuron, kind - WEIGHT, link])
    return loss + _add_decay(objective.penalty[0], objective.penalty[1], x, slopes)


@reduction
def _add_decay(strength: Floats, rest: Floats, x: Floats, slopes: Floats) -> float:
    total = np.float32(0)
    for i in range(len(x)):
        excess = x[i] - np.copysign(rest[i], x[i])
        slopes[i] += np.float32(2) * strength[i] * excess
        total += strength[i] * excess * excess
    return float(total)
