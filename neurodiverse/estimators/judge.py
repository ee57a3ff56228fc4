"""What the held-out rows say: when to stop, which generations to keep, and how sure to be."""

from collections.abc import Sequence

import numpy as np

from neurodiverse.estimators.averaging import Means, average, expect
from neurodiverse.estimators.sample import Sample
from neurodiverse.network import Errors, Indices, Network, predict

# An average is softer than its members, so they rarely need softening. A narrow range also keeps a
# few hundred rows from choosing an extreme by chance.
_SHARPNESSES = (1.0, 0.85, 1.2, 1.5)


class Judge:
    """Scores generations by their squared error on rows that they did not learn from."""

    def __init__(self, sample: Sample, held_out: Sequence[Indices]) -> None:
        self._loss = sample.loss
        self._inputs = [sample.inputs[rows] for rows in held_out]
        rows = np.concatenate(held_out)
        self._targets = sample.targets(rows)
        self._weights = sample.weights[rows]
        self._predictions: list[Means] = []

    def record(self, networks: Sequence[Network]) -> tuple[float, float]:
        """Given a network for each fold, return their error and the best factor on their logits."""
        pairs = zip(networks, self._inputs, strict=True)
        outputs = np.concatenate(
            [predict(one.genes, inputs[None]) for one, inputs in pairs], axis=1
        )
        options = {
            sharpness: average(sharpness * outputs, self._loss)
            for sharpness in (_SHARPNESSES if self._loss == "log" else (1.0,))
        }
        best = min(options, key=lambda sharpness: self._error(options[sharpness]))
        self._predictions.append(options[best])
        return self._error(options[best]), best

    def choose(self, n: int) -> list[int]:
        """Pick `n` recorded generations, with repeats: each the one that most helps the average."""
        chosen: list[int] = []
        total = np.zeros(self._targets.shape)
        for size in range(1, n + 1):
            errors = [self._error((total + one) / size) for one in self._predictions]
            chosen.append(int(np.argmin(errors)))
            total += self._predictions[chosen[-1]]
        return chosen

    def validate(self, ensemble: Sequence[Network]) -> Errors:
        """Return each row of the first fold's part in the error of some networks' average."""
        return self._parts(expect([one.genes for one in ensemble], self._inputs[0], self._loss))

    def estimate(self, ensemble: Sequence[Network]) -> float:
        """Return the error that `validate` adds up to, as a forecast for new rows."""
        parts = self.validate(ensemble)
        # Getting a few rows right proves little, so a classifier is charged one row of guessing.
        guess = float(self._targets.var(axis=0).mean()) if self._loss == "log" else 0.0
        return float(parts.sum() + guess / len(parts))

    def constant_error(self) -> float:
        """Return the error of predicting the held-out rows' mean."""
        mean = np.average(self._targets, axis=0, weights=self._weights)
        return self._error(np.broadcast_to(mean, self._targets.shape))

    def _error(self, predictions: Means) -> float:
        return float(self._parts(predictions).sum())

    def _parts(self, predictions: Means) -> Errors:
        """Score predictions for the first so many of the held-out rows."""
        targets, weights = self._targets[: len(predictions)], self._weights[: len(predictions)]
        misses: Errors = np.square(predictions - targets).mean(axis=1)
        return misses * weights / float(weights.sum())
