"""Fitting networks' numeric genes to a dataset: by L-BFGS, or by Adam on small batches.

For a few neurons L-BFGS is better. With dozens in two layers, or with kinks, Adam gets further in
the same time, and it can blur the inputs to resist overfitting.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from neurodiverse.jit import helper, inline, kernel, reduction
from neurodiverse.network.dataset import Dataset
from neurodiverse.network.genes import Errors, Floats, Genes
from neurodiverse.network.gradients import (
    Decay,
    Workspace,
    blank_workspace,
    read_parameters,
    value_and_gradient,
    write_parameters,
)
from neurodiverse.network.tiles import Rows
from neurodiverse.randomness import Stream, below, new_streams
from neurodiverse.simd import WIDTH, aligned_zeros, flush_denormals, load, restore_denormals, store

_MEMORY = 8  # the number of past steps that estimate the curvature
_TOLERANCE = 1e-6  # float32 cannot confirm a smaller relative gain
_WARM_UP = 0.05  # the share of Adam's steps over which the rate rises; then it falls to zero
_LINK_STEPS_PER_CALL = 500_000  # some milliseconds, so that Ctrl-C and time limits are seen


class Descent(NamedTuple):
    """Adam's settings: the steps, the tiles in each, the highest rate, and the inputs' noise."""

    n_steps: int
    batch_tiles: int
    rate: float
    noise: float


def refine_genes(genes: Genes, dataset: Dataset, decay: Decay, n_steps: int) -> Errors:
    """Lower each network's loss plus decay by L-BFGS, in place; none gets worse.

    Parameters
    ----------
    genes : Genes
    dataset : Dataset
    decay : Decay
    n_steps : int
        The most passes over the rows for each network, after the first.

    Returns
    -------
    float64 array of shape (n_networks,)
        The losses plus decay.
    """
    work = blank_workspace(genes, dataset.tiles, decay)
    vectors = np.empty((2 * _MEMORY + 5, len(work.places)), np.float32)
    values = np.empty(len(genes.active))
    _refine(genes, work, n_steps, vectors, np.empty((2, _MEMORY), np.float32), values)
    return values


def descend(
    genes: Genes,
    dataset: Dataset,
    decay: Decay,
    descent: Descent,
    rng: np.random.Generator,
    time_used: Callable[[], float] = lambda: 0.0,
) -> None:
    """Lower one network's loss plus decay by Adam, in place.

    Parameters
    ----------
    genes : Genes
    dataset : Dataset
        In random order.
    decay : Decay
    descent : Descent
    rng : numpy.random.Generator
    time_used : callable, optional
        Returns the share of the allowed time that has passed. Steps are skipped to keep up.
    """
    rows = dataset.tiles
    n_tiles = min(descent.batch_tiles, len(rows.inputs))
    inputs, targets, weights = (aligned_zeros(n_tiles, *array.shape[1:]) for array in rows[:3])
    batch = rows._replace(inputs=inputs, targets=targets, weights=weights)
    work = blank_workspace(genes, batch, decay)
    vectors = np.zeros((4, len(work.places)), np.float32)
    normals = rng.standard_normal(64 * WIDTH, np.float32)
    stream = new_streams(1, rng)[0]
    stride = max(1, _LINK_STEPS_PER_CALL // (len(work.places) * n_tiles))
    done = 0
    while (done := max(done, int(descent.n_steps * min(time_used(), 1)))) < descent.n_steps:
        stop = min(done + stride, descent.n_steps)
        _descend(genes, work, rows, descent, done, stop, vectors, normals, stream)
        done = stop


@kernel
def _refine(
    genes: Genes,
    work: Workspace,
    n_steps: int,
    vectors: Floats,
    numbers: Floats,
    values: Errors,
) -> None:
    mode = flush_denormals()
    moves, changes = vectors[5 : 5 + _MEMORY], vectors[5 + _MEMORY :]
    for network in range(len(values)):
        n = read_parameters(genes, network, work, vectors[0])
        x, gradient, direction = vectors[0][:n], vectors[1][:n], vectors[2][:n]
        trial, trial_gradient = vectors[3][:n], vectors[4][:n]
        value = value_and_gradient(genes, network, work, x, gradient)
        n_moves, length, descent = 0, np.float32(0), np.float32(0)
        for _ in range(n_steps):
            if length == 0:
                descent = _find_direction(gradient, moves, changes, n_moves, numbers, direction)
                length = np.float32(1)
            if not -descent * length > _TOLERANCE * abs(value):  # also if either is NaN
                break
            _combine(trial, x, length, direction)
            trial_value = value_and_gradient(genes, network, work, trial, trial_gradient)
            if not trial_value <= value + 1e-4 * length * descent:
                length *= np.float32(0.3)
                continue
            move, change = moves[n_moves % _MEMORY][:n], changes[n_moves % _MEMORY][:n]
            if (
                _dot(direction, trial_gradient) > descent
            ):  # the curvature along the move is positive
                _combine(move, trial, np.float32(-1), x)
                _combine(change, trial_gradient, np.float32(-1), gradient)
                numbers[0, n_moves % _MEMORY] = 1 / _dot(move, change)
                n_moves += 1
            x, gradient, trial, trial_gradient = trial, trial_gradient, x, gradient
            value, length = trial_value, np.float32(0)
        write_parameters(genes, network, work, x)
        values[network] = value
    restore_denormals(mode)


@helper
def _find_direction(
    gradient: Floats,
    moves: Floats,
    changes: Floats,
    n_moves: int,
    numbers: Floats,
    direction: Floats,
) -> np.float32:
    """Run the two-loop recursion, and return the derivative along the direction."""
    inverse_curvatures, shares, n = numbers[0], numbers[1], len(gradient)
    for i in range(n):
        direction[i] = -gradient[i]
    oldest = max(0, n_moves - _MEMORY)
    for past in range(n_moves - 1, oldest - 1, -1):
        k = past % _MEMORY
        shares[k] = inverse_curvatures[k] * _dot(direction, moves[k])
        _add(direction, -shares[k], changes[k])
    if n_moves == 0:
        scale = np.float32(0.1) / np.sqrt(_dot(gradient, gradient))
    else:
        k = (n_moves - 1) % _MEMORY
        scale = np.float32(1) / (inverse_curvatures[k] * _dot(changes[k][:n], changes[k]))
    for i in range(n):
        direction[i] *= scale
    for past in range(oldest, n_moves):
        k = past % _MEMORY
        _add(direction, shares[k] - inverse_curvatures[k] * _dot(direction, changes[k]), moves[k])
    return _dot(direction, gradient)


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


@kernel
def _descend(
    genes: Genes,
    work: Workspace,
    rows: Rows,
    descent: Descent,
    start: int,
    stop: int,
    vectors: Floats,
    normals: Floats,
    stream: Stream,
) -> None:
    mode = flush_denormals()
    n = read_parameters(genes, 0, work, vectors[0])
    x, gradient = vectors[0][:n], vectors[1][:n]
    for step in range(start, stop):
        _fill_batch(work.rows, rows, step, descent.noise, normals, stream)
        value_and_gradient(genes, 0, work, x, gradient)
        done = (step + 0.5) / descent.n_steps
        rate = descent.rate * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
        _adam(x, gradient, vectors[2], vectors[3], np.float32(rate))
    write_parameters(genes, 0, work, x)
    restore_denormals(mode)


@inline
def _fill_batch(
    batch: Rows, rows: Rows, step: int, noise: float, normals: Floats, stream: Stream
) -> None:
    n_tiles = len(batch.inputs)
    for to in range(n_tiles):
        tile = (step * n_tiles + to) % len(rows.inputs)
        for column in range(rows.inputs.shape[1]):
            blur = load(normals[below(stream, len(normals) - WIDTH) :], 0)
            store(batch.inputs[to], column, load(rows.inputs[tile], column) + noise * blur)
        for column in range(rows.targets.shape[1]):
            store(batch.targets[to], column, load(rows.targets[tile], column))
        store(batch.weights, to, load(rows.weights, tile) * (len(rows.inputs) / n_tiles))


@reduction
def _adam(x: Floats, gradient: Floats, means: Floats, squares: Floats, rate: np.float32) -> None:
    # The averages start at zero. The warm-up makes a correction for that needless.
    for i in range(len(x)):
        means[i] += np.float32(0.1) * (gradient[i] - means[i])
        squares[i] += np.float32(0.01) * (gradient[i] * gradient[i] - squares[i])
        x[i] -= rate * means[i] / (np.sqrt(squares[i]) + np.float32(1e-9))
