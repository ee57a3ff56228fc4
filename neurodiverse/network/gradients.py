"""Backpropagation: a network's loss plus weight decay and its gradient, as functions of one vector.

A tile here holds the inputs, and then for each neuron its value, activation and gradient.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.functions.routines import derivative_addresses
from neurodiverse.jit import helper, inline, reduction
from neurodiverse.network.evaluator import Plan, blank_plan, blank_strip, forward, make_plan
from neurodiverse.network.genes import Errors, Floats, Genes, Indices, dimensions, is_present
from neurodiverse.network.tiles import Rows, add_loss, load_inputs
from neurodiverse.simd import PARTS, WIDTH, aligned_zeros, call, item, store, take_sum, unsigned

_N_KINDS = 5
_GAIN, _BIAS, _SHAPE, _WEIGHT, _CENTRE = range(_N_KINDS)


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


class _Tape(NamedTuple):
    """Working memory for backpropagation."""

    activations: Indices  # the routines' addresses, by function number
    outputs: Indices
    strip: Floats
    total: Errors  # (1,)
    # (n_neurons, 3 + 2 * n_sources, PARTS): the gradients by gain, bias and shape, then by the
    # live links' weights, and from 3 + n_sources on by their centres.
    sums: Floats


class Workspace(NamedTuple):
    """Working memory, and where each item of the vector lives in the genes."""

    plan: Plan
    tape: _Tape
    rows: Rows
    decay: Decay
    has_centres: NDArray[np.bool_]  # by function number
    has_shape: NDArray[np.bool_]
    starts: Indices  # (6,): where in the vector each kind of gene starts, and where the last ends
    places: NDArray[np.uint32]  # (n_parameters, 2): among its kind's genes, and the tape's sums
    penalty: Floats  # (2, n_parameters): strength, and the size that costs nothing


def blank_workspace(genes: Genes, rows: Rows, decay: Decay) -> Workspace:
    """Allocate a workspace that fits each of some networks."""
    most = 3 * genes.gain.shape[1] + 2 * int(genes.linked.sum(axis=(1, 2)).max(initial=0))
    return Workspace(
        blank_plan(genes),
        _blank_tape(genes, rows),
        rows,
        decay,
        has_centres=ACTIVATIONS.refines_extra,
        has_shape=OUTPUTS.refines_extra,
        starts=np.zeros(_N_KINDS + 1, np.intp),
        places=np.empty((most, 2), np.uint32),
        penalty=np.empty((2, most), np.float32),
    )


@helper
def read_parameters(genes: Genes, network: int, work: Workspace, x: Floats) -> int:
    """Plan a network, copy the genes that refinement fits into `x`, and return how many."""
    plan, decay, sums, n = work.plan, work.decay, work.tape.sums, 0
    _, n_neurons, n_sources = genes.weight.shape
    make_plan(genes, network, plan, 0)
    for kind in range(_N_KINDS):
        for neuron in range(n_neurons):
            if not is_present(genes, network, neuron):
                continue
            first_sum = neuron * sums.shape[1] + min(kind, _WEIGHT) + (kind == _CENTRE) * n_sources
            is_fitted = _is_fitted(genes, network, neuron, kind, work)
            for link in range(1 if kind < _WEIGHT else plan.n_links[0, neuron]):
                take_sum(sums, first_sum + link)  # an earlier network may have left a NaN there
                if is_fitted:
                    source = plan.sources[0, neuron, link]
                    place = neuron if kind < _WEIGHT else neuron * n_sources + source
                    work.places[n, 0], work.places[n, 1] = place, first_sum + link
                    strength = decay.offset * (neuron < genes.active.shape[1])
                    if kind == _WEIGHT:
                        strength = decay.weight[neuron, source]
                    is_scale = kind in (_GAIN, _SHAPE)
                    work.penalty[0, n] = decay.scale if is_scale else strength
                    work.penalty[1, n] = is_scale
                    x[n] = _numbers(genes, network)[kind][place]
                    n += 1
        work.starts[kind + 1] = n
    return n


@inline
def write_parameters(genes: Genes, network: int, work: Workspace, x: Floats) -> None:
    """Copy a vector back into the genes."""
    for kind, numbers in enumerate(_numbers(genes, network)):
        start, stop = work.starts[kind], work.starts[kind + 1]
        places, values = work.places[start:stop], x[start:stop]
        for i in range(len(places)):
            numbers[places[i, 0]] = values[i]


@helper
def value_and_gradient(
    genes: Genes, network: int, work: Workspace, x: Floats, gradient: Floats
) -> float:
    """Set a network's genes to `x`, fill in the gradient, and return the loss plus decay."""
    write_parameters(genes, network, work, x)
    loss = _backpropagate(genes, network, work.plan, work.tape, work.rows)
    for i in range(len(x)):
        gradient[i] = take_sum(work.tape.sums, work.places[i, 1])
    return loss + _add_decay(work.penalty[0], work.penalty[1], x, gradient)


def _blank_tape(genes: Genes, rows: Rows) -> _Tape:
    """Allocate a tape that fits the genes."""
    _check_derivatives(genes)
    _, n_neurons, n_sources = genes.weight.shape
    activations, outputs = derivative_addresses()
    return _Tape(
        activations,
        outputs,
        strip=blank_strip(dimensions(genes)[0] + 3 * n_neurons, len(rows.inputs)),
        total=np.zeros(1),
        sums=aligned_zeros(n_neurons, 3 + 2 * n_sources, PARTS),
    )


def has_derivatives(genes: Genes) -> NDArray[np.bool_]:
    """Tell which networks can be refined, as an array of shape (n_networks,)."""
    activations, outputs = derivative_addresses()
    return np.asarray((activations[genes.activation] != 0) & (outputs[genes.output] != 0)).all(1)


def _check_derivatives(genes: Genes) -> None:
    kinds = zip((ACTIVATIONS, OUTPUTS), (genes.activation, genes.output), strict=True)
    for (registry, numbers), table in zip(kinds, derivative_addresses(), strict=True):
        for number in numbers[table[numbers] == 0][:1]:
            raise ValueError(
                f"The {registry.kind} {registry[number].name!r} has no derivative to refine with. "
                "Register it with one, or leave it out of `functions`."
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


@inline
def _is_fitted(genes: Genes, network: int, neuron: int, kind: int, work: Workspace) -> bool:
    if kind == _SHAPE:
        return bool(work.has_shape[genes.output[network, neuron]])
    return kind != _CENTRE or bool(work.has_centres[genes.activation[network, neuron]])


@helper
def _backpropagate(genes: Genes, network: int, plan: Plan, tape: _Tape, rows: Rows) -> float:
    """Return a planned network's loss, and add its gradients to the tape's sums."""
    n_inputs, max_hidden, n_outputs = dimensions(genes)
    n_neurons = max_hidden + n_outputs
    gradients = n_inputs + 2 * n_neurons
    tape.total[0] = 0
    for start in range(0, len(rows.inputs), len(tape.strip)):
        strip = tape.strip[: len(rows.inputs) - start]
        n_rows = len(strip) * WIDTH  # spare lanes too, since gradients add up whole tiles
        load_inputs(rows, start, strip)
        forward(genes, network, plan, 0, strip, n_rows, n_neurons)
        for slot in range(max_hidden):
            if genes.active[network, slot]:
                for number in range(len(strip)):
                    store(strip[number], gradients + slot, 0.0)
        outputs = (n_inputs + max_hidden, gradients + max_hidden)
        add_loss(rows, start, strip, n_rows, *outputs, item(tape.total, (0,)))
        for neuron in range(n_neurons - 1, -1, -1):
            if is_present(genes, network, neuron):
                _pass_back(genes, unsigned(network), unsigned(neuron), plan, tape, strip)
    return float(tape.total[0])


@inline
def _pass_back(
    genes: Genes, network: int, neuron: int, plan: Plan, tape: _Tape, tiles: Floats
) -> None:
    """Turn the gradient by a neuron's value into those by its genes and its hidden sources."""
    n_inputs, (_, n_neurons, n_sources) = dimensions(genes)[0], genes.weight.shape
    value, at = n_inputs + np.intp(neuron), (network, neuron)
    activation, gradient = value + n_neurons, value + 2 * n_neurons
    strip = (tiles, len(tiles) * WIDTH, tiles.shape[1])
    shaping = (genes.gain[at], genes.bias[at], genes.shape[at], tape.sums[neuron])
    call(tape.outputs[genes.output[at]], (*strip, activation, value, gradient, *shaping))
    layout = (activation, gradient, n_inputs, 2 * n_neurons, np.intp(plan.n_links[0, neuron]))
    links = (genes.weight[at], genes.centre[at], plan.sources[0, neuron])
    sums = (item(tape.sums, (neuron, 3, 0)), item(tape.sums, (neuron, 3 + n_sources, 0)))
    call(tape.activations[genes.activation[at]], (*strip, *layout, *links, *sums))


@reduction
def _add_decay(strength: Floats, rest: Floats, x: Floats, gradient: Floats) -> float:
    total = np.float32(0)
    for i in range(len(x)):
        excess = x[i] - np.copysign(rest[i], x[i])
        gradient[i] += np.float32(2) * strength[i] * excess
        total += strength[i] * excess * excess
    return float(total)
