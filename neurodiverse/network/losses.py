"""Losses, each a compiled routine that gives a tile's loss and its slopes by the outputs.

A loss takes a tile's outputs `z` and targets `t`, both with `n` rows, its rows' weights and its
outputs' units. It stores the weighted slopes, and returns each row's loss.
"""

import functools
from typing import Any, Literal

import numpy as np
from numba import types

from neurodiverse.functions.routines import FLOATS, STRIP
from neurodiverse.jit import Routine, inline, routine
from neurodiverse.simd import Lanes, lane_sum, load, part, skip_values, store

Loss = Literal["squared", "log", "squared_in_units"]

_WIDTH = 32


@inline
def squared(z: Lanes, t: Lanes, n: int, weight: Lanes, units: Any, slopes: Any) -> Lanes:
    """Return the mean squared error over the outputs. Units of 1 cost nothing here."""
    return squared_in_units(z, t, n, weight, None, slopes)


@inline
def squared_in_units(z: Lanes, t: Lanes, n: int, weight: Lanes, units: Any, slopes: Any) -> Lanes:
    """Return the mean squared error, with each output's miss multiplied by its unit."""
    total = 0.0
    for i in range(n):
        unit = 1.0 if units is None else units[i]
        miss = (z[i] - t[i]) * unit
        store(slopes, i, miss * unit * weight * (2 / n))
        total += miss * miss
    return total * (1 / n)


@inline
def log(z: Lanes, t: Lanes, n: int, weight: Lanes, units: Any, slopes: Any) -> Lanes:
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


LOSSES = {"squared": squared, "log": log, "squared_in_units": squared_in_units}


@functools.cache
def loss_routine(number: int) -> Routine:
    """Compile the loss at a position in `LOSSES`."""
    loss = list(LOSSES.values())[number]

    def add_loss(
        tiles: Any,
        n_rows: int,
        n_values: int,
        outputs: int,
        slopes: int,
        n: int,
        targets: Any,
        weights: Any,
        units: Any,
        total: Any,
    ) -> None:
        losses: Lanes = 0.0
        first = 0
        while first < n_rows:
            rows, t = part(tiles, n_values, first, _WIDTH), part(targets, n, first, _WIDTH)
            weight = part(weights, 1, first, _WIDTH)[0]
            each = loss(skip_values(rows, outputs), t, n, weight, units, skip_values(rows, slopes))
            losses += np.where(weight > 0, weight * each, 0.0)  # spare lanes may hold anything
            first += _WIDTH
        total[0] += lane_sum(losses)

    signature = types.void(*STRIP, *[types.intp] * 3, *[FLOATS] * 3, types.CPointer(types.float64))
    return routine(signature, add_loss, around=loss)
