"""What the held-out rows say: when to stop, which generations to keep, and how sure to be."""

from collections.abc import Sequence

import numpy as np

from neurodiverse.estimators.sample import Sample, expectations
from neurodiverse.network import Errors, Floats, Indices, Network, predict

# An average is softer than its members, so they rarely need softening. A narrow range also keeps a
# few hundred rows from choosing an extreme by chance.
_SHARPNESSES = (1.0, 0.85, 1.2, 1.5)


class Judge:
    """Scores generations by their squared error on rows that they did not learn from."""

    def __init__(self, sample: Sample, held_out: Sequence[Indices]) -> None:
        self._loss = sample.loss
        self._inputs = [sample.inputs[None, rows] for rows in held_out]
        rows = np.concatenate(held_out)
        self._targets = sample.targets(rows)
        self._weights = sample.weights[rows]
        self._predictions: list[Floats] = []

    def record(self, networks: Sequence[Network]) -> tuple[float, float]:
        """Given a network for each fold, return their error and the best factor on their logits."""
        pairs = zip(networks, self._inputs, strict=True)
        outputs = np.concatenate([predict(network.genes, inputs)[0] for network, inputs in pairs])
        options = {
            sharpness: expectations(sharpness * outputs, self._loss)
            for sharpness in (_SHARPNESSES if self._loss == "log" else (1.0,))
        }
        best = min(options, key=lambda sharpness: self._error(options[sharpness]))
        self._predictions.append(options[best])
        return self._error(options[best]), best

    def choose(self, n: int) -> list[int]:
        """Pick `n` recorded generations, with repeats: each the one that most helps the average."""
        chosen: list[int] = []
        total = np.zeros_like(self._targets)
        for size in range(1, n + 1):
            errors = [self._error((total + one) / size) for one in self._predictions]
            chosen.append(int(np.argmin(errors)))
            total += self._predictions[chosen[-1]]
        return chosen

    def validate(self, ensemble: Sequence[Network]) -> Errors:
        """Return each row of the first fold's part in the error of some networks' average."""
        outputs = np.concatenate([predict(one.genes, self._inputs[0]) for one in ensemble])
        return self._parts(expectations(outputs, self._loss).mean(axis=0))

    def estimate(self, ensemble: Sequence[Network]) -> float:
        """Return the error that `validate` adds up to, as a forecast for new rows."""
        parts = self.validate(ensemble)
        # Getting a few rows right proves little, so a classifier is charged one row of guessing.
        guess = float(self._targets.var(axis=0).mean()) if self._loss == "log" else 0.0
        return float(parts.sum() + guess / len(parts))

    def _error(self, predictions: Floats) -> float:
        return float(self._parts(predictions).sum())

    def _parts(self, predictions: Floats) -> Errors:
        """Score predictions for the first so many of the held-out rows."""
        targets, weights = self._targets[: len(predictions)], self._weights[: len(predictions)]
        misses: Errors = np.square(predictions - targets, dtype=np.float64).mean(axis=1)
        return misses * weights / float(weights.sum())
