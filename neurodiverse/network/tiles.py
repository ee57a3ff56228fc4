"""Tables in the evaluator's layout: tiles of `WIDTH` rows, each stored a column at a time."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurodiverse.jit import inline, kernel
from neurodiverse.network.genes import Floats
from neurodiverse.simd import WIDTH, aligned_zeros, call, load, store


class Rows(NamedTuple):
    """Weighted rows and a loss, as kernels read them."""

    inputs: Floats  # (n_tiles, n_inputs, WIDTH)
    targets: Floats  # (n_tiles, n_outputs, WIDTH)
    weights: Floats  # (n_tiles, WIDTH); each row's share of the loss; spare lanes have none
    loss: int  # the address of its routine, which is valid in this process only
    units: Floats = np.ones(0, np.float32)  # (n_outputs,); pickles of format 1 lack it


def tile_rows(matrix: Floats) -> Floats:
    """Rearrange (n_rows, n_columns) as (n_tiles, n_columns, WIDTH)."""
    tiles = aligned_zeros(count_tiles(len(matrix)), matrix.shape[1], WIDTH)
    _fill_tiles(matrix, tiles)
    return tiles


def tile_weights(weights: NDArray[np.floating]) -> Floats:
    """Rearrange (n_rows,) as (n_tiles, WIDTH), with 0 in the spare lanes."""
    tiles = aligned_zeros(count_tiles(len(weights)), WIDTH)
    tiles.ravel()[: len(weights)] = weights
    return tiles


def untile_rows(tiles: Floats, n_rows: int) -> Floats:
    """Undo `tile_rows`."""
    return np.ascontiguousarray(tiles.transpose(0, 2, 1).reshape(-1, tiles.shape[1])[:n_rows])


@inline
def count_tiles(n_rows: int) -> int:
    """Return how many tiles hold the rows."""
    return (n_rows + WIDTH - 1) // WIDTH


@inline
def count_rows(rows: Rows) -> int:
    """Return the number of rows, without the lanes at the end that have no weight."""
    n_spare = 0
    while n_spare < WIDTH - 1 and rows.weights[-1, WIDTH - 1 - n_spare] == 0:
        n_spare += 1
    return len(rows.weights) * WIDTH - n_spare


@inline
def load_inputs(rows: Rows, start: int, tiles: Floats) -> None:
    """Copy the inputs from tile `start` on into some working tiles."""
    for number in range(len(tiles)):
        for column in range(rows.inputs.shape[1]):
            store(tiles[number], column, load(rows.inputs[start + number], column))


@inline
def add_loss(
    rows: Rows, start: int, tiles: Floats, n_rows: int, outputs: int, gradients: int, total: Any
) -> None:
    """Add the loss of some working tiles to ``total[0]``, and store its gradients in them."""
    layout = (n_rows, tiles.shape[1], outputs, gradients, rows.targets.shape[1])
    call(rows.loss, (tiles, *layout, rows.targets[start], rows.weights[start], rows.units, total))


@inline
def fill_tile(matrix: Floats, number: int, tile: Floats) -> None:
    """Copy the matrix's tile `number` into the first rows of `tile`.

    Spare lanes repeat the last row, so they overflow only if a real row does.
    """
    for lane in range(WIDTH):
        row = min(number * WIDTH + lane, len(matrix) - 1)
        for column in range(matrix.shape[1]):
            tile[column, lane] = matrix[row, column]


@kernel
def _fill_tiles(matrix: Floats, tiles: Floats) -> None:
    for number in range(len(tiles)):
        fill_tile(matrix, number, tiles[number])
