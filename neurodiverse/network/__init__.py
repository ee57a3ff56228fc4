"""Networks as arrays, the compiled evaluator, and refinement by gradients."""

from neurodiverse.network.dataset import Dataset
from neurodiverse.network.evaluator import OVERFLOW, mean_losses, predict
from neurodiverse.network.genes import (
    Errors,
    Floats,
    Genes,
    Indices,
    blank_genes,
    dimensions,
    is_present,
    live_links,
    needed_neurons,
    resize_genes,
    used_slots,
)
from neurodiverse.network.gradients import Decay
from neurodiverse.network.losses import Loss
from neurodiverse.network.network import Network, Population, take_from_both
from neurodiverse.network.optimisers import Descent, descend, refine_genes
from neurodiverse.network.scaling import Scaling

__all__ = [
    "OVERFLOW",
    "Dataset",
    "Decay",
    "Descent",
    "Errors",
    "Floats",
    "Genes",
    "Indices",
    "Loss",
    "Network",
    "Population",
    "Scaling",
    "blank_genes",
    "descend",
    "dimensions",
    "is_present",
    "live_links",
    "mean_losses",
    "needed_neurons",
    "predict",
    "refine_genes",
    "resize_genes",
    "take_from_both",
    "used_slots",
]
