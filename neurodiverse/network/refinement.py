"""Fitting networks' numeric genes to rows, by limited-memory BFGS."""

import numpy as np

from neurodiverse.jit import helper, kernel, reduction
from neurodiverse.network.genes import Errors, Floats, Genes
from neurodiverse.network.objective import (
    Decay,
    Objective,
    blank_objective,
    read_parameters,
    value_and_slopes,
    write_parameters,
)
from neurodiverse.network.tiles import Rows
from neurodiverse.simd import flush_denormals, restore_denormals

_MEMORY = 8  # the number of past steps that estimate the curvature
_TOLERANCE = 1e-6  # float32 cannot confirm a smaller relative gain


def refine_genes(genes: Genes, rows: Rows, decay: Decay, n_steps: int) -> Errors:
    """Lower each network's loss plus decay, in place; none gets worse.

    Parameters
    ----------
    genes : Genes
    rows : Rows
    decay : Decay
    n_steps : int
        The most passes over the rows for each network, after the first.

    Returns
    -------
    float64 array of shape (n_networks,)
        The losses plus decay.
    """
    objective = blank_objective(genes, rows, decay)
    vectors = np.empty((2 * _MEMORY + 5, len(objective.places)), np.float32)
    values = np.empty(len(genes.active))
    _refine(genes, objective, n_steps, vectors, np.empty((2, _MEMORY), np.float32), values)
    return values


@kernel
def _refine(
    genes: Genes,
    objective: Objective,
    n_steps: int,
    vectors: Floats,
    numbers: Floats,
    values: Errors,
) -> None:
    mode = flush_denormals()
    moves, changes = vectors[5 : 5 + _MEMORY], vectors[5 + _MEMORY :]
    for network in range(len(values)):
        n = read_parameters(genes, network, objective, vectors[0])
        x, slopes, direction = vectors[0][:n], vectors[1][:n], vectors[2][:n]
        trial, trial_slopes = vectors[3][:n], vectors[4][:n]
        value = value_and_slopes(genes, network, objective, x, slopes)
        n_moves, length, descent = 0, np.float32(0), np.float32(0)
        for _ in range(n_steps):
            if length == 0:
                descent = _find_direction(slopes, moves, changes, n_moves, numbers, direction)
                length = np.float32(1)
            if not -descent * length > _TOLERANCE * abs(value):  # also if either is NaN
                break
            _combine(trial, x, length, direction)
            trial_value = value_and_slopes(genes, network, objective, trial, trial_slopes)
            if not trial_value <= value + 1e-4 * length * descent:
                length *= np.float32(0.3)
                continue
            move, change = moves[n_moves % _MEMORY][:n], changes[n_moves % _MEMORY][:n]
            if _dot(direction, trial_slopes) > descent:  # the curvature along the move is positive
                _combine(move, trial, np.float32(-1), x)
                _combine(change, trial_slopes, np.float32(-1), slopes)
                numbers[0, n_moves % _MEMORY] = 1 / _dot(move, change)
                n_moves += 1
            x, slopes, trial, trial_slopes = trial, trial_slopes, x, slopes
            value, length = trial_value, np.float32(0)
        write_parameters(genes, network, objective, x)
        values[network] = value
    restore_denormals(mode)


@helper
def _find_direction(
    slopes: Floats,
    moves: Floats,
    changes: Floats,
    n_moves: int,
    numbers: Floats,
    direction: Floats,
) -> np.float32:
    """Run the two-loop recursion, and return the objective's slope along the direction."""
    inverse_curvatures, shares, n = numbers[0], numbers[1], len(slopes)
    for i in range(n):
        direction[i] = -slopes[i]
    oldest = max(0, n_moves - _MEMORY)
    for past in range(n_moves - 1, oldest - 1, -1):
        k = past % _MEMORY
        shares[k] = inverse_curvatures[k] * _dot(direction, moves[k])
        _add(direction, -shares[k], changes[k])
    if n_moves == 0:
        scale = np.float32(0.1) / np.sqrt(_dot(slopes, slopes))
    else:
        k = (n_moves - 1) % _MEMORY
        scale = np.float32(1) / (inverse_curvatures[k] * _dot(changes[k][:n], changes[k]))
    for i in range(n):
        direction[i] *= scale
    for past in range(oldest, n_moves):
        k = past % _MEMORY
        _add(direction, shares[k] - inverse_curvatures[k] * _dot(direction, changes[k]), moves[k])
    return _dot(direction, slopes)


@reduction
def _dot(a: Floats, b: Floats) -> np.float32:
    total = np.float32(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@reduction
def _add(a: Floats, factor: np.float32, b: Floats) -> None:
    for i in range(len(a)):
        a[i] += factor * b[i]


@reduction
def _combine(out: Floats, a: Floats, factor: np.float32, b: Floats) -> None:
    for i in range(len(out)):
        out[i] = a[i] + factor * b[i]
