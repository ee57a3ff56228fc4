"""The course of a search: how size, smoothing and effort follow the table and the generation."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neurodiverse.estimators.sample import Sample
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.network import Decay, Descent
from neurodiverse.simd import WIDTH


class Stage(NamedTuple):
    """One generation's settings."""

    size: float  # the share of the hidden slots in use
    noise: float  # on the standardised inputs
    decay: float  # times the number of rows
    length: float  # the share of the usual number of steps


# From small and smooth to large and exact. The held-out rows tell how far to go.
STAGES = (
    Stage(0.3, 0.90, 3.0, 0.3),
    Stage(0.5, 0.45, 0.3, 0.5),
    Stage(0.5, 0.25, 0.3, 0.5),
    Stage(0.6, 0.10, 0.3, 0.7),
    Stage(0.8, 0.00, 0.2, 1.0),
    Stage(1.0, 0.00, 0.03, 1.5),
    Stage(1.0, 0.00, 0.01, 2.0),
)


@dataclass(frozen=True)
class Recipe:
    """The constants of the search, which the benchmark's ablations vary."""

    stages: tuple[Stage, ...] = STAGES
    n_folds: int = 5
    patience: int = 2  # generations without a lower held-out error before the search ends
    candidates: int = 4  # drawn for each new neuron
    turnover: float = 0.25  # the share of the neurons, the idlest, that each generation replaces
    weak_link: float = 0.02  # a link is cut below this share of its neuron's strongest
    deep_share: float = 0.35  # of the hidden slots, for neurons that read other neurons
    sparse_share: float = 0.4  # of new first-layer neurons, which read only some inputs
    sharpness: float = 4.0
    rate: float = 0.025
    width: float = 1.9
    steps: float = 10.0
    tiles: int = 1
    final: float = 3.0
    heat: float = 2.0
    repeats: int = 2
    floor: float = 1.0
    more: float = 1.0
    last_turnover: float = 0.25
    readout: float = 0.3
    link0: float = 0.05

    def max_hidden(self, sample: Sample) -> int:
        """Return how many hidden neurons the table can support and the time allows."""
        affordable = 40_000 / (sample.inputs.shape[1] + sample.n_outputs)
        return int(np.clip(min(self.width * math.sqrt(len(sample)), affordable), 8, 128))

    @property
    def n_networks(self) -> int:
        """The most networks that the lineages hold."""
        return self.n_folds * len(self.stages)

    def decay(self, stage: Stage, n_rows: int, space: SearchSpace) -> Decay:
        """Return a generation's penalty on large genes, which counts for less among more rows."""
        strength = stage.decay / n_rows
        shape = (space.max_hidden + space.n_outputs, space.n_inputs + space.max_hidden)
        on_weights = np.full(shape, strength, np.float32)
        on_weights[space.max_hidden :, space.n_inputs :] *= self.readout
        return Decay(on_weights, scale=strength, offset=0.03 * strength)

    def descent(self, stage: Stage, n_rows: int, effort: float) -> Descent:
        """Return a generation's descent. Its work grows with the root of the number of rows."""
        n_tiles = effort * stage.length * self.steps * math.sqrt(n_rows) * 2
        batch_tiles = self.tiles * (1 + (n_rows > 40 * WIDTH) + 2 * (n_rows > 400 * WIDTH))
        return Descent(math.ceil(n_tiles / batch_tiles), batch_tiles, self.rate, float(stage.noise))
