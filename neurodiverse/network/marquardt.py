"""Levenberg-Marquardt for small networks with one output (Marquardt, 1963).

The evaluator's routines give each row's gradients in float32, and the normal equations are summed
and solved in float64. All rows stay in their tiles. A tile holds the inputs; each neuron's value,
activation and gradient; one neuron's gradients by its links; and the row's target and residual.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurodiverse.functions.builtin import sigmoid, softplus
from neurodiverse.functions.routines import derivative_addresses, jacobian_addresses
from neurodiverse.jit import helper, inline, reduction
from neurodiverse.network.evaluator import Plan, blank_plan, forward
from neurodiverse.network.genes import Floats, Genes, Indices, dimensions, is_present
from neurodiverse.network.scaling import Doubles
from neurodiverse.network.tiles import Rows
from neurodiverse.simd import PARTS, WIDTH, Lanes, aligned_zeros, call, lane_sum, load, store

MAX_PARAMETERS = 48

GAIN, BIAS = -1, -2
"""What stands in the place of a link's number, for a neuron's other parameters."""

_TARGET, _ROOT, _RESIDUAL = -3, -2, -1  # a tile's last values; the root is that of the row's weight
_FIRST_DAMPING, _LEAST_DAMPING, _MOST_DAMPING = 1e-3, 1e-11, 1e3
_EXPONENT_DAMPING = 0.02  # keeps the step of an exponent that hardly matters below about 3


class Workspace(NamedTuple):
    """Rows and working memory. The caller plans a network and lists its parameters."""

    plan: Plan
    activations: Indices  # the derivatives' addresses, by function number
    outputs: Indices
    tiles: Floats
    is_logit: bool
    sums: Floats  # which the outputs' derivatives fill, and nothing reads
    # (MAX_PARAMETERS, 2): each one's neuron, from the last to the first, and its link.
    places: Indices
    is_exponent: NDArray[np.bool_]
    # The parameter that multiplies what this one changes exponentially, or -1; see `move`.
    scales: Indices
    jacobian: Doubles  # (MAX_PARAMETERS + 4, n_rows): by each parameter, and then the residuals
    gram: Doubles  # the lower triangle of its product with itself
    factor: Doubles
    start: Doubles  # (MAX_PARAMETERS,): the parameters where the Jacobian was taken
    step: Doubles


def blank_workspace(
    genes: Genes, rows: Rows, activations: Iterable[int], is_logit: bool
) -> Workspace:
    """Allocate a workspace for some networks, which may have the activations of these numbers."""
    _, n_neurons, n_sources = genes.weight.shape
    n_tiles, n_inputs, _ = rows.inputs.shape
    tiles = aligned_zeros(n_tiles, n_inputs + 3 * n_neurons + 2 * n_sources + 3, WIDTH)
    tiles[:, :n_inputs] = rows.inputs
    tiles[:, _TARGET], tiles[:, _ROOT] = rows.targets[:, 0], np.sqrt(rows.weights)
    n = MAX_PARAMETERS
    return Workspace(
        blank_plan(genes),
        jacobian_addresses(activations),
        derivative_addresses()[1],
        tiles,
        is_logit,
        sums=aligned_zeros(3, PARTS),
        places=np.zeros((n, 2), np.intp),
        is_exponent=np.zeros(n, bool),
        scales=np.full(n, -1),
        jacobian=aligned_zeros(n + 4, 2 * n_tiles * WIDTH).view(np.float64),
        gram=np.zeros((n + 4, n + 4)),
        factor=np.zeros((n, n)),
        start=np.zeros(n),
        step=np.zeros(n),
    )


@inline
def residuals(z: Lanes, target: Lanes, is_logit: bool) -> tuple[Lanes, Lanes]:
    """Return what least squares makes small, and its derivative by the output `z`.

    If `z` is a logit, these are the roots of the deviance.
    """
    if not is_logit:
        return z - target, 0 * target + 1
    sign = 1 - 2 * target
    root = np.sqrt(2 * softplus(sign * z, 1.0) + 1e-6)
    return root, sign * sigmoid(sign * z, 1.0) / root


@helper
def squared_error(genes: Genes, network: int, work: Workspace, n_tiles: int) -> float:
    """Run the planned network on the first tiles, and return its weighted sum of squares."""
    n_inputs, n_neurons, tiles = dimensions(genes)[0], genes.gain.shape[1], work.tiles
    forward(genes, network, work.plan, 0, tiles, n_tiles * WIDTH, n_neurons)
    output, end, total = n_inputs + n_neurons - 1, tiles.shape[1], 0.0
    for tile in tiles[:n_tiles]:
        root = load(tile, end + _ROOT)
        residual, slope = residuals(load(tile, output), load(tile, end + _TARGET), work.is_logit)
        residual *= root
        store(tile, end + _RESIDUAL, residual)
        store(tile, output + 2 * n_neurons, root * slope)
        total += lane_sum(residual * residual)
    return total if total < np.inf else np.inf


@helper
def minimise(
    genes: Genes,
    network: int,
    work: Workspace,
    n: int,
    n_tiles: int,
    n_steps: int,
    tolerance: float,
    floor: float,
) -> float:
    """Fit `n` listed parameters, and return the sum of squares.

    It stops at the `floor`, or when two steps in a row gain less than the share `tolerance`.
    """
    error, damping, n_slow = squared_error(genes, network, work, n_tiles), _FIRST_DAMPING, 0
    for _ in range(n_steps):
        if not (n and floor < error < np.inf) or n_slow == 2:
            break
        linearise(genes, network, work, n, n_tiles)
        before = error
        while True:
            if factorise(work, n, damping, (damping + _EXPONENT_DAMPING) * before):
                for i in range(n):
                    work.step[i] = -work.gram[n, i]
                solve(work.factor, work.step, n)
                move(genes, network, work, n)
                error = squared_error(genes, network, work, n_tiles)
                if error < before:
                    break
            damping = max(8 * damping, 1e-6)
            if damping > _MOST_DAMPING or abs(error - before) < 0.1 * tolerance * before:
                work.step[:] = 0
                move(genes, network, work, n)
                return squared_error(genes, network, work, n_tiles)
        damping = max(damping / 8, _LEAST_DAMPING)
        n_slow = n_slow + 1 if before - error < tolerance * before else 0
    return error


@helper
def linearise(genes: Genes, network: int, work: Workspace, n: int, n_tiles: int) -> None:
    """Fill in the normal equations, once after `squared_error`."""
    for i in range(n):
        numbers, position = locate(genes, network, work, i)
        work.start[i] = numbers[position]
    for number in range(n_tiles):
        _differentiate(genes, network, work, n, number)
    for i in range(n + 1):
        for j in range(0, i + 1, 4):
            _four_products(work.jacobian, i, j, n_tiles * WIDTH, work.gram[i])


@helper
def factorise(work: Workspace, n: int, damping: float, exponent_damping: float) -> bool:
    """Take the Cholesky factor of the damped equations, with the reciprocals of its diagonal."""
    gram, factor = work.gram, work.factor
    for i in range(n):
        row = factor[i]
        for j in range(i):
            row[j] = (gram[i, j] - _dot(row, factor[j], j)) * factor[j, j]
        pivot = gram[i, i] * (1 + damping) + exponent_damping * work.is_exponent[i] + 1e-100
        pivot -= _dot(row, row, i)
        if not 0 < pivot < np.inf:
            return False
        row[i] = 1 / np.sqrt(pivot)
    return True


@helper
def solve(factor: Doubles, x: Doubles, n: int) -> None:
    """Replace a right-hand side by its solution."""
    for i in range(n):
        x[i] = (x[i] - _dot(factor[i], x, i)) * factor[i, i]
    for i in range(n - 1, -1, -1):
        x[i] *= factor[i, i]
        for j in range(i):
            x[j] -= factor[i, j] * x[i]


@helper
def move(genes: Genes, network: int, work: Workspace, n: int) -> None:
    """Set the parameters to their start plus the step.

    In ``g * x**w`` a step in `w` scales the term exponentially, and the step in `g` makes up for it
    only linearly. Correcting `g` for that straightens the valley that the two form.
    """
    for i in range(n):
        growth = 0.0
        for j in range(n):
            if work.scales[j] == i:
                growth += work.step[j] * work.gram[max(i, j), min(i, j)]
        value = work.start[i] + work.step[i]
        if growth and value:
            growth /= work.gram[i, i]
            value = (value + growth) * np.exp(-growth / work.start[i])
        numbers, position = locate(genes, network, work, i)
        numbers[position] = value


@inline
def locate(genes: Genes, network: int, work: Workspace, i: int) -> tuple[Floats, int]:
    """Return the genes that hold a parameter, and its position among them."""
    neuron, link = work.places[i, 0], work.places[i, 1]
    if link >= 0:
        return genes.weight[network, neuron], int(work.plan.sources[0, neuron, link])
    return (genes.gain if link == GAIN else genes.bias)[network], neuron


@inline
def _differentiate(genes: Genes, network: int, work: Workspace, n: int, number: int) -> None:
    """Fill in the Jacobian for the rows of one tile."""
    n_inputs, n_neurons, tile = dimensions(genes)[0], genes.gain.shape[1], work.tiles[number]
    by_links, first, i = n_inputs + 3 * n_neurons, number * WIDTH, 0
    for slot in range(n_neurons - 1):
        if genes.active[network, slot]:
            store(tile, n_inputs + 2 * n_neurons + slot, 0.0)
    for neuron in range(n_neurons - 1, -1, -1):
        if not is_present(genes, network, neuron):
            continue
        value, at = n_inputs + neuron, (network, neuron)
        activation, gradient = value + n_neurons, value + 2 * n_neurons
        shaping = (genes.gain[at], genes.bias[at], genes.shape[at], work.sums)
        call(
            work.outputs[genes.output[at]], (tile, WIDTH, 0, activation, value, gradient, *shaping)
        )
        n_links = np.intp(work.plan.n_links[0, neuron])
        layout = (activation, gradient, n_inputs, 2 * n_neurons, by_links, n_links)
        links = (genes.weight[at], genes.centre[at], work.plan.sources[0, neuron])
        call(work.activations[genes.activation[at]], (tile, *layout, *links))
        while i < n and work.places[i, 0] == neuron:
            link = work.places[i, 1]
            source = by_links + link
            if link < 0:
                by_bias, source = load(tile, gradient) * (1 / genes.gain[at]), by_links + n_links
                store(tile, source, by_bias * load(tile, activation) if link == GAIN else by_bias)
            _widen(tile[source], work.jacobian[i, first:])
            i += 1
    _widen(tile[_RESIDUAL], work.jacobian[n, first:])


@inline
def _widen(lanes: Floats, row: Doubles) -> None:
    for lane in range(WIDTH):
        row[lane] = lanes[lane]


@reduction
def _four_products(matrix: Doubles, i: int, j: int, n: int, out: Doubles) -> None:
    """Multiply one row with four, which loads it only once."""
    row, a, b, c, d = matrix[i], matrix[j], matrix[j + 1], matrix[j + 2], matrix[j + 3]
    with_a = with_b = with_c = with_d = 0.0
    for k in range(n):
        with_a += row[k] * a[k]
        with_b += row[k] * b[k]
        with_c += row[k] * c[k]
        with_d += row[k] * d[k]
    out[j], out[j + 1], out[j + 2], out[j + 3] = with_a, with_b, with_c, with_d


@reduction
def _dot(a: Doubles, b: Doubles, n: int) -> float:
    total = 0.0
    for k in range(n):
        total += a[k] * b[k]
    return total
