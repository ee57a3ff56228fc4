"""The schedules of a fit: how size, smoothing and effort follow the table and the generation."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neurodiverse.network import Dataset, Decay, Descent, Floats, Genes, dimensions, live_links
from neurodiverse.simd import WIDTH

_RATE = 0.025


class Stage(NamedTuple):
    """One generation's settings."""

    size: float  # the share of the hidden slots in use
    noise: float  # added to the standardised inputs
    decay: float  # on the weights, times the number of rows
    length: float  # of the descent, relative to the usual
    focus: float = 0.0  # how much harder the decay falls on inputs that the parent barely used

    @property
    def final(self) -> Stage:
        """The settings of a member that comes from this generation: larger, and much longer."""
        return self._replace(size=min(1.0, 1.5 * self.size), length=4 * max(self.length, 1.0))

    def descent(self, n_rows: int, effort: float) -> Descent:
        """Return the descent, whose work grows with the root of the rows, then the fourth root."""
        paced_rows = max(n_rows, 500)  # a tiny table still needs steps enough to settle
        n_tiles = 24 * effort * self.length * (paced_rows * min(paced_rows, 4096)) ** 0.25
        batch_tiles = 1 + (n_rows > 40 * WIDTH) + 2 * (n_rows > 400 * WIDTH)
        return Descent(math.ceil(n_tiles / batch_tiles), batch_tiles, _RATE, self.noise)

    def penalty(self, parent: Genes, n_rows: int) -> Decay:
        """Return the decay for a network's child."""
        n_inputs, max_hidden, _ = dimensions(parent)
        decay = even_decay(parent, self.decay / n_rows)
        decay.weight[max_hidden:, n_inputs:] *= 0.3
        if self.focus:
            use = input_use(parent) + 1e-12
            use += 0.02 * use.mean()
            neglect = (use @ use / use.sum() / use).clip(0.5, 1000)
            decay.weight[:, :n_inputs] *= neglect**self.focus
        return decay


# Each schedule goes from small and smooth to large and exact; held-out rows tell how far to go.
# The first suits tables in which every column counts, the second those in which few do.
SCHEDULES = (
    (
        Stage(size=0.5, noise=0.45, decay=0.3, length=0.5),
        Stage(size=0.5, noise=0.25, decay=0.3, length=0.5),
        Stage(size=0.6, noise=0.1, decay=0.3, length=0.7),
        Stage(size=0.8, noise=0.0, decay=0.2, length=1.0),
        Stage(size=1.0, noise=0.0, decay=0.03, length=1.5),
        Stage(size=1.0, noise=0.0, decay=0.01, length=2.0),
    ),
    (
        Stage(size=0.3, noise=0.8, decay=2.0, length=0.3),
        Stage(size=0.5, noise=0.4, decay=0.5, length=0.5, focus=0.6),
        Stage(size=0.5, noise=0.2, decay=1.0, length=0.5, focus=0.7),
        Stage(size=0.6, noise=0.1, decay=1.5, length=0.7, focus=0.8),
        Stage(size=0.8, noise=0.0, decay=0.7, length=1.0, focus=1.0),
        Stage(size=1.0, noise=0.0, decay=0.08, length=1.5, focus=1.0),
    ),
)


@dataclass(frozen=True)
class Growth:
    """How hard growth selects neurons and links. The benchmark's ablation turns it all off."""

    candidates: int = 4  # drawn for each new neuron
    turnover: float = 0.25  # the share of the neurons, the idlest, that each generation replaces
    weak_link: float = 0.02  # a link is cut below this share of its neuron's strongest


def even_decay(genes: Genes, strength: float) -> Decay:
    """Return a decay that falls alike on all weights, and lightly on biases and centres."""
    on_weights = np.full(genes.weight.shape[1:], strength, np.float32)
    return Decay(on_weights, scale=strength, offset=0.03 * strength)


def input_use(genes: Genes) -> Floats:
    """Return one network's sum of squared weights on each input."""
    squares: Floats = np.square(genes.weight * live_links(genes))[0].sum(axis=0)
    return squares[: dimensions(genes)[0]]


def default_max_hidden(dataset: Dataset) -> int:
    """Return as many hidden neurons as the rows can support and the columns leave time for."""
    affordable = 40_000 / (dataset.inputs.shape[1] + dataset.n_outputs)
    return int(np.clip(min(1.9 * math.sqrt(len(dataset)), affordable), 8, 128))
