"""Tables in the evaluator's layout: tiles of `WIDTH` rows, each stored a column at a time."""

from neurodiverse.jit import inline, kernel
from neurodiverse.network.genes import Floats
from neurodiverse.simd import WIDTH, aligned_zeros


def tile_rows(matrix: Floats) -> Floats:
    """Rearrange (n_rows, n_columns) as (n_tiles, n_columns, WIDTH)."""
    tiles = aligned_zeros(count_tiles(len(matrix)), matrix.shape[1], WIDTH)
    _fill_tiles(matrix, tiles)
    return tiles


@inline
def count_tiles(n_rows: int) -> int:
    """Return how many tiles hold the rows."""
    return (n_rows + WIDTH - 1) // WIDTH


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
