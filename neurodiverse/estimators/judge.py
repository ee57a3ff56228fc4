"""What the held-out rows say: when to stop, which generations to keep, and how sure to be."""

from collections.abc import Sequence

import numpy as np

from neurodiverse.estimators.sample import Sample, expectations
from neurodiverse.network import Floats, Indices, Network, predict


class Judge:
    """Scores each generation of all members together, on rows that they did not learn from.

    Attributes
    ----------
    errors : list of float
        For each generation, the squared error of its probabilities or scaled targets.
    sharpness : list of float
        For each generation, the factor on its logits that calibrates it.
    """

    def __init__(self, sample: Sample, held_out: Sequence[Indices], heat: float) -> None:
        self._sample, self._held_out = sample, held_out
        self.heat = heat
        rows, places, counts = np.unique(
            np.concatenate(held_out), return_inverse=True, return_counts=True
        )
        self._places = np.split(places, np.cumsum([len(part) for part in held_out])[:-1])
        self._counts = counts[:, None]
        self._targets = sample.targets(rows)
        self._shares = sample.weights[rows] / sample.weights[rows].sum()
        self._predictions: list[Floats] = []
        self.errors: list[float] = []
        self.sharpness: list[float] = []

    def record(self, networks: Sequence[Network]) -> None:
        """Score a generation, given one network for each member."""
        outputs = [
            predict(network.genes, self._sample.inputs[None, rows])[0]
            for network, rows in zip(networks, self._held_out, strict=True)
        ]
        factors = (
            [1.0]
            + [
                f
                for f in (0.7, 0.85, 1.2, 1.45, 1.7, 2.0, 2.5, 3.0)
                if 1 / self.heat <= f <= self.heat
            ]
            if self._sample.n_classes
            else [1.0]
        )
        options = [self._pool([factor * part for part in outputs]) for factor in factors]
        errors = [self._error(option) for option in options]
        best = int(np.argmin(errors))
        self._predictions.append(options[best])
        self.sharpness.append(factors[best])
        self.errors.append(errors[best])

    def choose(self, n: int) -> list[int]:
        """Pick `n` generations, with repeats: each is the one that most improves the average."""
        chosen: list[int] = []
        total = np.zeros_like(self._targets)
        for size in range(1, n + 1):
            errors = [self._error((total + one) / size) for one in self._predictions]
            chosen.append(int(np.argmin(errors)))
            total += self._predictions[chosen[-1]]
        return chosen

    def _pool(self, outputs: Sequence[Floats]) -> Floats:
        """Average, for each row, the members that held it out."""
        total = np.zeros_like(self._targets)
        for places, part in zip(self._places, outputs, strict=True):
            total[places] += expectations(part, self._sample.loss)
        total /= self._counts
        return total

    def _error(self, predictions: Floats) -> float:
        misses = np.square(predictions - self._targets, dtype=np.float64).mean(axis=1)
        return float(np.sum(self._shares * misses))
