"""Networks as arrays, and the compiled evaluator."""

from neurodiverse.network.evaluator import mean_squared_errors, predict
from neurodiverse.network.genes import (
    Errors,
    Floats,
    Genes,
    Indices,
    blank_genes,
    dimensions,
    is_present,
    live_links,
)
from neurodiverse.network.network import Network, Population
from neurodiverse.network.tiles import tile_rows

__all__ = [
    "Errors",
    "Floats",
    "Genes",
    "Indices",
    "Network",
    "Population",
    "blank_genes",
    "dimensions",
    "is_present",
    "live_links",
    "mean_squared_errors",
    "predict",
    "tile_rows",
]
