"""Losses, each a compiled routine that gives a tile's loss and its slopes by the outputs.

A loss takes a tile's outputs `z` and targets `t`, both with `n` rows, and its rows' weights. It
stores the weighted slopes, and returns each row's loss.
"""

import functools
from typing import Any, Literal

import numpy as np
from numba import types

from neurodiverse.jit import callback, inline
from neurodiverse.simd import Lanes, all_rows, lane_sum, load, skip_rows, store

Loss = Literal["squared", "log"]


@inline
def squared(z: Lanes, t: Lanes, n: int, weight: Lanes, slopes: Any) -> Lanes:
    """Return the mean squared error over the outputs."""
    total = 0.0
    for i in range(n):
        miss = z[i] - t[i]
        store(slopes, i, miss * weight * (2 / n))
        total += miss * miss
    return total * (1 / n)


@inline
def log(z: Lanes, t: Lanes, n: int, weight: Lanes, slopes: Any) -> Lanes:
    """Return the cross-entropy of a softmax; a single output competes with a logit of 0."""
    top = np.maximum(z[0], 0.0) if n == 1 else z[0]
    for i in range(1, n):
        top = np.maximum(top, z[i])
    total = np.exp(-top) if n == 1 else 0.0
    loss = top
    for i in range(n):
        odds = np.exp(z[i] - top)
        store(slopes, i, odds)
        total += odds
        loss -= t[i] * z[i]
    share = 1 / total
    for i in range(n):
        store(slopes, i, (load(slopes, i) * share - t[i]) * weight)
    return loss + np.log(total)


LOSSES = {"squared": squared, "log": log}


@functools.cache
def loss_routine(number: int) -> Any:
    """Compile the loss at a position in `LOSSES`."""
    loss = list(LOSSES.values())[number]

    def add_loss(
        tiles: Any,
        n_tiles: int,
        n_rows: int,
        output_row: int,
        slope_row: int,
        n: int,
        targets: Any,
        weights: Any,
        total: Any,
    ) -> None:
        losses = 0.0
        for number in range(n_tiles):
            tile, weight = skip_rows(tiles, number * n_rows), load(weights, number)
            z, t = all_rows(skip_rows(tile, output_row)), all_rows(skip_rows(targets, number * n))
            losses += weight * loss(z, t, n, weight, skip_rows(tile, slope_row))
        total[0] += lane_sum(losses)

    floats = types.CPointer(types.float32)
    signature = types.void(floats, *[types.intp] * 5, floats, floats, types.CPointer(types.float64))
    return callback(signature, add_loss, around=loss)
