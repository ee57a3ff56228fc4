"""Fitting a network's numeric genes by Adam on small batches.

For a few neurons L-BFGS is better. With dozens in two layers, or with kinks, this gets further in
the same time, and it can blur the inputs to resist overfitting.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from neurodiverse.jit import inline, kernel, reduction
from neurodiverse.network.genes import Floats, Genes
from neurodiverse.network.objective import (
    Decay,
    Objective,
    blank_objective,
    read_parameters,
    value_and_slopes,
    write_parameters,
)
from neurodiverse.network.tiles import Rows
from neurodiverse.simd import WIDTH, aligned_zeros, flush_denormals, load, restore_denormals, store
from neurodiverse.streams import Stream, below, new_streams

_WARM_UP = 0.05  # the share of the steps over which the rate rises; then it falls to zero
_LINK_STEPS_PER_CALL = 500_000  # some milliseconds, so that Ctrl-C and time limits are seen


class Descent(NamedTuple):
    """How to descend: the steps, the tiles in each, the highest rate, and the inputs' noise."""

    n_steps: int
    batch_tiles: int
    rate: float
    noise: float


def descend(
    genes: Genes,
    rows: Rows,
    decay: Decay,
    descent: Descent,
    rng: np.random.Generator,
    time_used: Callable[[], float] = lambda: 0.0,
) -> None:
    """Lower one network's loss plus decay, in place.

    Parameters
    ----------
    genes : Genes
    rows : Rows
        In random order.
    decay : Decay
    descent : Descent
    rng : numpy.random.Generator
    time_used : callable, optional
        Returns the share of the allowed time that has passed. Steps are skipped to keep up.
    """
    n_tiles = min(descent.batch_tiles, len(rows.inputs))
    inputs, targets, weights = (aligned_zeros(n_tiles, *array.shape[1:]) for array in rows[:3])
    batch = rows._replace(inputs=inputs, targets=targets, weights=weights)
    objective = blank_objective(genes, batch, decay)
    vectors = np.zeros((4, len(objective.places)), np.float32)
    normals = rng.standard_normal(64 * WIDTH, np.float32)
    stream = new_streams(1, rng)[0]
    stride = max(1, _LINK_STEPS_PER_CALL // (len(objective.places) * n_tiles))
    done = 0
    while (done := max(done, int(descent.n_steps * min(time_used(), 1)))) < descent.n_steps:
        stop = min(done + stride, descent.n_steps)
        _descend(genes, objective, rows, descent, done, stop, vectors, normals, stream)
        done = stop


@kernel
def _descend(
    genes: Genes,
    objective: Objective,
    rows: Rows,
    descent: Descent,
    start: int,
    stop: int,
    vectors: Floats,
    normals: Floats,
    stream: Stream,
) -> None:
    mode = flush_denormals()
    n = read_parameters(genes, 0, objective, vectors[0])
    x, slopes = vectors[0][:n], vectors[1][:n]
    for step in range(start, stop):
        _fill_batch(objective.rows, rows, step, descent.noise, normals, stream)
        value_and_slopes(genes, 0, objective, x, slopes)
        done = (step + 0.5) / descent.n_steps
        rate = descent.rate * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
        _adam(x, slopes, vectors[2], vectors[3], np.float32(rate))
    write_parameters(genes, 0, objective, x)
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
def _adam(x: Floats, slopes: Floats, means: Floats, squares: Floats, rate: np.float32) -> None:
    # The averages start at zero. The warm-up makes a correction for that needless.
    for i in range(len(x)):
        means[i] += np.float32(0.1) * (slopes[i] - means[i])
        squares[i] += np.float32(0.01) * (slopes[i] * slopes[i] - squares[i])
        x[i] -= rate * means[i] / (np.sqrt(squares[i]) + np.float32(1e-9))
