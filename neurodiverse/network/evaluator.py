"""Running a population over rows, a block of tiles at a time, in memory that stays in cache."""

import numpy as np

from neurodiverse.jit import kernel
from neurodiverse.network.genes import Errors, Floats, Genes, dimensions
from neurodiverse.network.plan import Plan, blank_plan, count_values, forward, list_links
from neurodiverse.network.tiles import count_tiles, fill_tile
from neurodiverse.simd import (
    WIDTH,
    Lanes,
    aligned_zeros,
    flush_denormals,
    lane_sum,
    load,
    restore_denormals,
    store,
)

_BLOCK_BYTES = 256 * 1024  # within the second-level cache of current processors


def predict(genes: Genes, inputs: Floats) -> Floats:
    """Run every network on shared rows, or each on its own.

    Parameters
    ----------
    genes : Genes
    inputs : float32 array of shape (1 or n_networks, n_rows, n_inputs)

    Returns
    -------
    float32 array of shape (n_networks, n_rows, n_outputs)
    """
    n_rows = inputs.shape[1]
    out = np.empty((len(genes.active), n_rows, dimensions(genes)[2]), np.float32)
    _predict(genes, blank_plan(genes), _blank_block(genes, count_tiles(n_rows)), inputs, out)
    return out


def mean_squared_errors(genes: Genes, inputs: Floats, targets: Floats, n_rows: int) -> Errors:
    """Score every network on a table, keeping none of the predictions.

    Parameters
    ----------
    genes : Genes
    inputs : float32 array of shape (n_tiles, n_inputs, WIDTH)
    targets : float32 array of shape (n_tiles, n_outputs, WIDTH)
    n_rows : int
        How many rows the tiles hold.

    Returns
    -------
    float64 array of shape (n_networks,)
    """
    totals = np.zeros(len(genes.active))
    block = _blank_block(genes, len(inputs))
    _add_squared_errors(genes, blank_plan(genes), block, inputs, targets, n_rows, totals)
    totals /= n_rows * targets.shape[1]
    return totals


def _blank_block(genes: Genes, n_tiles: int) -> Floats:
    n_values = count_values(genes)
    fitting = max(1, _BLOCK_BYTES // (4 * WIDTH * n_values))
    return aligned_zeros(min(n_tiles, fitting), n_values, WIDTH)


_LANE_NUMBERS = np.arange(WIDTH, dtype=np.float32)


@kernel
def _predict(genes: Genes, plan: Plan, block: Floats, inputs: Floats, out: Floats) -> None:
    mode = flush_denormals()
    n_networks, n_rows, n_outputs = out.shape
    first_output = genes.weight.shape[2]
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
def _add_squared_errors(
    genes: Genes,
    plan: Plan,
    block: Floats,
    inputs: Floats,
    targets: Floats,
    n_rows: int,
    totals: Errors,
) -> None:
    mode = flush_denormals()
    n_inputs, max_hidden, n_outputs = dimensions(genes)
    for start in range(0, len(inputs), len(block)):
        stop = min(start + len(block), len(inputs))
        for number in range(start, stop):
            for column in range(n_inputs):
                store(block[number - start], column, load(inputs[number], column))
        for network in range(len(totals)):
            list_links(genes, network, plan)
            forward(genes, network, plan, block[: stop - start])
            squares: Lanes = 0.0
            for number in range(start, stop):
                tile = block[number - start]
                is_row = load(_LANE_NUMBERS, 0) < n_rows - number * WIDTH
                for output in range(n_outputs):
                    miss = load(tile, n_inputs + max_hidden + output) - load(
                        targets[number], output
                    )
                    squares += np.where(is_row, miss * miss, 0.0)
            totals[network] += lane_sum(squares)
    restore_denormals(mode)
