"""The numbers of one structure as the vector that an evolution strategy tunes.

The vector is in *standard units*: those of inputs with mean 0 and deviation 1. Its steps then suit
every weight, and can follow the inputs that good networks meet while the run's scaling stays fixed.
"""

import numpy as np

from neurodiverse.evolution.structures import (
    EUCLIDEAN,
    IDENTITY,
    INNER_PRODUCT,
    SINE,
    SOFT_PRODUCT,
    output_size,
)
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.network import Floats, Genes, dimensions, live_links
from neurodiverse.network.evaluator import neuron_values
from neurodiverse.network.scaling import Doubles

_STEEPNESS_STEP = 1.5
_STEEPEST = 8.0  # the greatest logarithm of a factor on a gain
_LARGEST = 1e12  # item or gain, so that an error without a floor cannot make the genes overflow


class Layout:
    """Where the items of a vector go in the genes of one network.

    They are its weights, centres, biases and cut-offs, and for each hidden neuron the logarithm of
    a factor on its gain and bias, so that a threshold can sharpen quickly without moving.

    Parameters
    ----------
    genes : Genes
    n_inputs : int
        Without the memory.
    """

    def __init__(self, genes: Genes, n_inputs: int) -> None:
        self.genes, self._n_inputs = genes, n_inputs
        links, (activation, output) = live_links(genes)[0], (genes.activation[0], genes.output[0])
        neurons = np.r_[genes.active[0], np.ones(dimensions(genes)[2], bool)]
        self._is_hidden = np.arange(len(neurons)) < genes.active.shape[1]
        self._is_linear = (activation == INNER_PRODUCT)[:, None]
        self._is_radial = (activation == EUCLIDEAN)[:, None]
        is_curved = (output != IDENTITY) & self._is_hidden
        masks = {
            "weight": links,
            "centre": links & ACTIVATIONS.reads_extra[activation, None],
            "bias": neurons,
            "shape": neurons & (OUTPUTS.reads_extra & ~OUTPUTS.refines_extra)[output],
            "gain": neurons & (is_curved | np.isin(activation, [EUCLIDEAN, SOFT_PRODUCT])),
        }
        # Genes that nothing reads keep their values, or each change of units would compound.
        self._has_weight, self._has_centre = links[:, :n_inputs], masks["centre"][:, :n_inputs]
        self._places = {gene: np.flatnonzero(mask) for gene, mask in masks.items()}
        ends = np.cumsum([len(places) for places in self._places.values()]).tolist()
        self._items = dict(zip(masks, map(slice, [0, *ends[:-1]], ends, strict=True), strict=True))

    def encode(self, units: Doubles) -> Doubles:
        """Return the network's vector, given the inputs' means and deviations as `units`."""
        genes, (mean, deviation) = self.genes.map(np.copy), units
        weight, centre = genes.weight[0, :, : self._n_inputs], genes.centre[0, :, : self._n_inputs]
        genes.bias[:] += self._offsets(genes, mean)
        weight[:] = np.where(self._is_radial, (weight - mean) / deviation, weight * deviation)
        centre[:] = (centre - mean) / deviation
        return self._gather(genes._asdict() | {"gain": np.zeros(genes.gain.shape)})

    def decode(self, vectors: Doubles, units: Doubles) -> Genes:
        """Return a network for each row of `vectors`."""
        n, (mean, deviation) = len(vectors), units
        genes = self.genes.map(lambda array: array.repeat(n, axis=0))
        vectors = vectors.clip(-_LARGEST, _LARGEST)
        for gene in ("weight", "centre", "bias", "shape"):
            if len(places := self._places[gene]):
                getattr(genes, gene).reshape(n, -1)[:, places] = vectors[:, self._items[gene]]
        factors = np.exp(vectors[:, self._items["gain"]].clip(-_STEEPEST, _STEEPEST))
        steep = np.s_[:, self._places["gain"]]
        genes.gain[steep] = (genes.gain[steep] * factors).clip(-_LARGEST, _LARGEST)
        genes.bias[steep] *= factors
        weight, centre = genes.weight[..., : self._n_inputs], genes.centre[..., : self._n_inputs]
        converted = np.where(self._is_radial, mean + weight * deviation, weight / deviation)
        np.copyto(weight, converted, where=self._has_weight)
        if len(self._places["centre"]):
            np.copyto(centre, mean + centre * deviation, where=self._has_centre)
        genes.bias[:] -= self._offsets(genes, mean)
        return genes

    def steps_from_zero(self, hidden: float, outputs: float) -> Doubles:
        """Return a deviation for each item: one size for hidden neurons, and one for outputs."""
        each = np.where(self._is_hidden, hidden, outputs)
        links = each[:, None] * np.ones(self.genes.weight.shape[2])
        small = np.full(len(each), 0.1)
        return self._gather(
            {
                "weight": links,
                "centre": links.clip(max=1),
                "bias": each,
                "shape": small,
                "gain": small,
            }
        )

    def steps_nearby(self, signals: Floats, units: Doubles) -> Doubles:
        """Return for each item a change that moves its neuron by about that neuron's own range."""
        genes, (n_sources, max_hidden, n_outputs) = self.genes, dimensions(self.genes)
        rows = np.pad(signals, [(0, 0), (0, n_sources - self._n_inputs)])  # an empty memory
        values = neuron_values(genes, rows[None])[0]
        hidden = values[:, :max_hidden].std(axis=0).clip(0.05)
        deviations = np.r_[
            np.ones(self._n_inputs), np.tile(hidden, 1 + (n_sources > self._n_inputs))
        ]
        reach = np.where(self._is_hidden, 1, output_size(values, n_outputs))

        links = live_links(genes)[0]
        weights = genes.weight[0] * links * np.r_[units[1], deviations[self._n_inputs :]]
        norms, gains = np.linalg.norm(weights, axis=1), np.abs(genes.gain[0]).clip(0.05)
        typical = np.maximum(norms / np.sqrt(links.sum(axis=1).clip(1)), 0.05)
        steps = np.where(self._is_linear, (reach / gains)[:, None], typical[:, None]) / deviations
        waves = np.where(genes.output[0] == SINE, np.maximum(norms * gains, 1), 1)
        return self._gather(
            {
                "weight": np.where(self._is_radial, 1, steps),
                "centre": np.ones(links.shape),
                "bias": reach,
                "shape": np.full(len(reach), 0.3),
                "gain": _STEEPNESS_STEP / waves,
            }
        )

    def _offsets(self, genes: Genes, mean: Doubles) -> Doubles:
        """Return what the inputs' means add to each neuron that sums them."""
        weights = genes.weight[..., : self._n_inputs] * self._has_weight
        return np.asarray(weights @ mean * genes.gain * self._is_linear[:, 0])

    def _gather(self, arrays: dict[str, Doubles]) -> Doubles:
        parts = [arrays[gene].ravel()[places] for gene, places in self._places.items()]
        return np.concatenate(parts, dtype=np.float64)
