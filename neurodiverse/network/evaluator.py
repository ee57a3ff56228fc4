"""Running a population over rows, a block of tiles at a time, in memory that stays in cache."""

import numpy as np

from neurodiverse.jit import kernel
from neurodiverse.network.genes import Errors, Floats, Genes, dimensions
from neurodiverse.network.losses import loss_routine
from neurodiverse.network.plan import (
    Plan,
    blank_plan,
    count_values,
    forward,
    list_links,
    tiles_within,
)
from neurodiverse.network.tiles import Rows, add_loss, count_tiles, fill_tile, load_inputs
from neurodiverse.simd import (
    WIDTH,
    aligned_zeros,
    flush_denormals,
    restore_denormals,
)

OVERFLOW = 1e30
"""Estimators and policies take an output of this size or more, or NaN, as 0."""

_BLOCK_BYTES = 256 * 1024  # within the second-level cache of current processors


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
    _predict(genes, blank_plan(genes), _blank_block(genes, count_tiles(n_rows)), inputs, out)
    return out


def mean_losses(genes: Genes, rows: Rows) -> Errors:
    """Score every network on some rows, keeping none of the predictions.

    Parameters
    ----------
    genes : Genes
    rows : Rows

    Returns
    -------
    float64 array of shape (n_networks,)
    """
    totals = np.zeros(len(genes.active))
    block = _blank_block(genes, len(rows.inputs))
    _add_losses(genes, blank_plan(genes), block, rows, loss_routine(rows.loss).address, totals)
    return totals


def _blank_block(genes: Genes, n_tiles: int) -> Floats:
    n_values = count_values(genes)
    fitting = tiles_within(_BLOCK_BYTES, n_values)
    return aligned_zeros(min(n_tiles, fitting), n_values, WIDTH)


@kernel
def _predict(genes: Genes, plan: Plan, block: Floats, inputs: Floats, out: Floats) -> None:
    mode = flush_denormals()
    n_networks, n_rows, n_outputs = out.shape
    first_output = dimensions(genes)[0] + genes.gain.shape[1] - n_outputs
    for start in range(0, count_tiles(n_rows), len(block)):
        stop = min(start + len(block), count_tiles(n_rows))
        for network in range(n_networks):
            if network < len(inputs):
                for number in range(start, stop):
                    fill_tile(inputs[network], number, block[number - start])
            list_links(genes, network, plan)
            forward(genes, network, plan, block[: stop - start])
            for number in range(start, stop):
                tile = block[number - start]
                rows = out[network, number * WIDTH : (number + 1) * WIDTH]
                for output in range(n_outputs):
                    for lane in range(len(rows)):
                        rows[lane, output] = tile[first_output + output, lane]
    restore_denormals(mode)


@kernel
def _add_losses(
    genes: Genes, plan: Plan, block: Floats, rows: Rows, loss: int, totals: Errors
) -> None:
    mode = flush_denormals()
    first_output = genes.weight.shape[2]
    spare = first_output + genes.gain.shape[1]  # unwanted slopes overwrite the outputs' activations
    for start in range(0, len(rows.inputs), len(block)):
        tiles = block[: len(rows.inputs) - start]
        load_inputs(rows, start, tiles)
        for network in range(len(totals)):
            list_links(genes, network, plan)
            forward(genes, network, plan, tiles)
            add_loss(loss, rows, start, tiles, first_output, spare, totals[network:])
    restore_denormals(mode)
