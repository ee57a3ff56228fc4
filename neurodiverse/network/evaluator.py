"""Running a population over rows, in memory that stays in cache.

A strip of rows stays in the fastest cache while a group of networks runs on it, one after another.
"""

import numpy as np

from neurodiverse.jit import inline, kernel
from neurodiverse.network.genes import Errors, Floats, Genes, dimensions
from neurodiverse.network.losses import loss_routine
from neurodiverse.network.plan import (
    Plan,
    blank_plan,
    blank_strip,
    count_values,
    forward,
    make_plan,
)
from neurodiverse.network.tiles import (
    Rows,
    add_loss,
    count_rows,
    count_tiles,
    fill_tile,
    load_inputs,
)
from neurodiverse.simd import WIDTH, flush_denormals, item, restore_denormals

OVERFLOW = 1e30
"""Estimators and policies take an output of this size or more, or NaN, as 0."""

_GROUP = 32  # enough to repay loading a strip, yet few enough for the branch predictor to learn


def predict(genes: Genes, inputs: Floats, n_last: int | None = None) -> Floats:
    """Run every network on shared rows, or each on its own.

    Parameters
    ----------
    genes : Genes
    inputs : float32 array of shape (1 or n_networks, n_rows, n_inputs)
    n_last : int, optional
        How many neurons to report, counted from the last; by default the outputs.

    Returns
    -------
    float32 array of shape (n_networks, n_rows, n_last)
    """
    n_rows = inputs.shape[1]
    out = np.empty((len(genes.active), n_rows, n_last or dimensions(genes)[2]), np.float32)
    if out.size:
        _predict(genes, *_working_memory(genes, count_tiles(n_rows)), inputs, out)
    return out


def mean_losses(genes: Genes, rows: Rows, limit: float = np.inf) -> Errors:
    """Score every network on some rows, keeping none of the predictions.

    Parameters
    ----------
    genes : Genes
    rows : Rows
    limit : float, optional
        A network whose loss has passed this may skip the other rows, which could only add to it.

    Returns
    -------
    float64 array of shape (n_networks,)
    """
    totals = np.zeros(len(genes.active))
    memory = _working_memory(genes, len(rows.inputs))
    _add_losses(genes, *memory, rows, loss_routine(rows.loss).address, float(limit), totals)
    return totals


def _working_memory(genes: Genes, n_tiles: int) -> tuple[Plan, Floats]:
    n_seats = max(1, min(_GROUP, len(genes.active)))
    return blank_plan(genes, n_seats), blank_strip(count_values(genes), n_tiles)


@inline
def _seat_group(genes: Genes, first: int, plan: Plan) -> int:
    """Plan the networks from `first` on, as many as there are seats, and return how many."""
    size = min(len(plan.sizes), len(genes.active) - first)
    for seat in range(size):
        make_plan(genes, first + seat, plan, seat)
    return size


@kernel
def _predict(genes: Genes, plan: Plan, strip: Floats, inputs: Floats, out: Floats) -> None:
    mode = flush_denormals()
    n_networks, n_rows, n_last = out.shape
    first_reported = dimensions(genes)[0] + genes.gain.shape[1] - n_last
    for first in range(0, n_networks, len(plan.sizes)):
        size = _seat_group(genes, first, plan)
        for start in range(0, n_rows, len(strip) * WIDTH):
            length = min(len(strip) * WIDTH, n_rows - start)
            for seat in range(size):
                network = first + seat
                if seat == 0 or len(inputs) > 1:
                    for number in range(count_tiles(length)):
                        matrix = inputs[min(network, len(inputs) - 1)]
                        fill_tile(matrix, start // WIDTH + number, strip[number])
                forward(genes, network, plan, seat, strip, length, 0)
                for number in range(count_tiles(length)):
                    first_row = start + number * WIDTH
                    tile, rows = strip[number], out[network, first_row : first_row + WIDTH]
                    for column in range(n_last):
                        values = tile[first_reported + column]
                        for lane in range(len(rows)):
                            rows[lane, column] = values[lane]
    restore_denormals(mode)


@kernel
def _add_losses(
    genes: Genes, plan: Plan, strip: Floats, rows: Rows, loss: int, limit: float, totals: Errors
) -> None:
    mode = flush_denormals()
    n_rows, outputs = count_rows(rows), genes.weight.shape[2]
    slopes = outputs + rows.targets.shape[1]
    for first in range(0, len(totals), len(plan.sizes)):
        size = _seat_group(genes, first, plan)
        for start in range(0, len(rows.inputs), len(strip)):
            length = min(len(strip) * WIDTH, n_rows - start * WIDTH)
            load_inputs(rows, start, strip[: count_tiles(length)])
            for seat in range(size):
                total = item(totals, (first + seat,))
                if total[0] <= limit:
                    forward(genes, first + seat, plan, seat, strip, length, 0)
                    add_loss(loss, rows, start, strip, length, outputs, slopes, total)
    restore_denormals(mode)
