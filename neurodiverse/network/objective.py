"""What refinement minimises: a network's loss plus weight decay, as a function of one vector."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.jit import helper, inline, reduction
from neurodiverse.network.genes import Floats, Genes, Indices, is_present
from neurodiverse.network.gradient import Tape, backpropagate, blank_tape
from neurodiverse.network.plan import Plan, blank_plan, make_plan
from neurodiverse.network.tiles import Rows
from neurodiverse.simd import item, take_sum

_N_KINDS = 5
GAIN, BIAS, SHAPE, WEIGHT, CENTRE = range(_N_KINDS)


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
    starts: Indices  # (6,): where in the vector each kind of gene starts, and where the last ends
    places: NDArray[np.uint32]  # (n_parameters, 2): among its kind's genes, and the tape's sums
    penalty: Floats  # (2, n_parameters): strength, and the size that costs nothing


def blank_objective(genes: Genes, rows: Rows, decay: Decay) -> Objective:
    """Allocate an objective that fits each of some networks."""
    most = 3 * genes.gain.shape[1] + 2 * int(genes.linked.sum(axis=(1, 2)).max(initial=0))
    return Objective(
        blank_plan(genes),
        blank_tape(genes, rows),
        rows,
        decay,
        has_centres=ACTIVATIONS.refines_extra,
        has_shape=OUTPUTS.refines_extra,
        starts=np.zeros(_N_KINDS + 1, np.intp),
        places=np.empty((most, 2), np.uint32),
        penalty=np.empty((2, most), np.float32),
    )


@inline
def _numbers(genes: Genes, network: int) -> tuple[Any, ...]:
    """Point to a network's genes of each kind."""
    neurons, links = (network, 0), (network, 0, 0)
    return (
        item(genes.gain, neurons),
        item(genes.bias, neurons),
        item(genes.shape, neurons),
        item(genes.weight, links),
        item(genes.centre, links),
    )


@helper
def read_parameters(genes: Genes, network: int, objective: Objective, x: Floats) -> int:
    """Plan a network, copy the genes that refinement fits into `x`, and return how many."""
    plan, decay, sums, n = objective.plan, objective.decay, objective.tape.sums, 0
    _, n_neurons, n_sources = genes.weight.shape
    make_plan(genes, network, plan, 0)
    for kind in range(_N_KINDS):
        for neuron in range(n_neurons):
            if not is_present(genes, network, neuron):
                continue
            first_sum = neuron * sums.shape[1] + min(kind, WEIGHT) + (kind == CENTRE) * n_sources
            is_fitted = _is_fitted(genes, network, neuron, kind, objective)
            for link in range(1 if kind < WEIGHT else plan.n_links[0, neuron]):
                take_sum(sums, first_sum + link)  # an earlier network may have left a NaN there
                if is_fitted:
                    source = plan.sources[0, neuron, link]
                    place = neuron if kind < WEIGHT else neuron * n_sources + source
                    objective.places[n, 0], objective.places[n, 1] = place, first_sum + link
                    strength = decay.offset * (neuron < genes.active.shape[1])
                    if kind == WEIGHT:
                        strength = decay.weight[neuron, source]
                    is_scale = kind in (GAIN, SHAPE)
                    objective.penalty[0, n] = decay.scale if is_scale else strength
                    objective.penalty[1, n] = is_scale
                    x[n] = _numbers(genes, network)[kind][place]
                    n += 1
        objective.starts[kind + 1] = n
    return n


@inline
def _is_fitted(genes: Genes, network: int, neuron: int, kind: int, objective: Objective) -> bool:
    if kind == SHAPE:
        return bool(objective.has_shape[genes.output[network, neuron]])
    return kind != CENTRE or bool(objective.has_centres[genes.activation[network, neuron]])


@inline
def write_parameters(genes: Genes, network: int, objective: Objective, x: Floats) -> None:
    """Copy a vector back into the genes."""
    for kind, numbers in enumerate(_numbers(genes, network)):
        start, stop = objective.starts[kind], objective.starts[kind + 1]
        places, values = objective.places[start:stop], x[start:stop]
        for i in range(len(places)):
            numbers[places[i, 0]] = values[i]


@helper
def value_and_slopes(
    genes: Genes, network: int, objective: Objective, x: Floats, slopes: Floats
) -> float:
    """Set a network's genes to `x`, fill in the objective's slopes, and return its value."""
    write_parameters(genes, network, objective, x)
    loss = backpropagate(genes, network, objective.plan, objective.tape, objective.rows)
    for i in range(len(x)):
        slopes[i] = take_sum(objective.tape.sums, objective.places[i, 1])
    return loss + _add_decay(objective.penalty[0], objective.penalty[1], x, slopes)


@reduction
def _add_decay(strength: Floats, rest: Floats, x: Floats, slopes: Floats) -> float:
    total = np.float32(0)
    for i in range(len(x)):
        excess = x[i] - np.copysign(rest[i], x[i])
        slopes[i] += np.float32(2) * strength[i] * excess
        total += strength[i] * excess * excess
    return float(total)
