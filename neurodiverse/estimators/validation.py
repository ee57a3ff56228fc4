"""A fit's inner splits, and what the held-out rows say: when to stop, and what to keep."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold

from neurodiverse.estimators.averaging import average, predict_mean
from neurodiverse.network import Dataset, Errors, Indices, Network, predict
from neurodiverse.network.scaling import Doubles

N_FOLDS = 5

# An average is softer than its members, so they rarely need softening. A narrow range also keeps a
# few hundred rows from choosing an extreme by chance.
_INVERSE_TEMPERATURES = (1.0, 0.85, 1.2, 1.5)


class Validator:
    """Scores generations by their squared error on rows that they did not learn from."""

    def __init__(self, dataset: Dataset, held_out: Sequence[Indices]) -> None:
        self.held_out = held_out
        self._loss, self._has_classes = dataset.loss, dataset.n_classes > 0
        self._inputs = [dataset.inputs[rows] for rows in held_out]
        rows = np.concatenate(held_out)
        self._targets = dataset.target_matrix(rows)
        self._weights = dataset.weights[rows]
        self._predictions: list[Doubles] = []

    def record(self, networks: Sequence[Network]) -> tuple[float, float]:
        """Given a network for each fold, return their error and best inverse temperature."""
        pairs = zip(networks, self._inputs, strict=True)
        outputs = np.concatenate(
            [predict(one.genes, inputs[None]) for one, inputs in pairs], axis=1
        )
        options = {
            factor: average(factor * outputs, self._loss)
            for factor in (_INVERSE_TEMPERATURES if self._has_classes else (1.0,))
        }
        best = min(options, key=lambda factor: self._error(options[factor]))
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

    def predict(self, ensemble: Sequence[Network]) -> Doubles:
        """Return some networks' average for the rows of the first fold."""
        return predict_mean([network.genes for network in ensemble], self._inputs[0], self._loss)

    def estimate(self, predictions: Doubles) -> float:
        """Return the error of predictions for the first fold, as a forecast for new rows."""
        parts = self.parts(predictions)
        # Getting a few rows right proves little, so a classifier is charged one row of guessing.
        guess = float(self._targets.var(axis=0).mean()) if self._has_classes else 0.0
        return float(parts.sum() + guess / len(parts))

    def constant_error(self) -> float:
        """Return the error of the constant that fits the held-out rows best."""
        weights = np.broadcast_to(self._weights[:, None], self._targets.shape)
        constant = self._loss.inverse_link(self._loss.best_constant(self._targets, weights))
        return self._error(np.broadcast_to(constant, self._targets.shape))

    def _error(self, predictions: Doubles) -> float:
        return float(self.parts(predictions).sum())

    def parts(self, predictions: Doubles) -> Errors:
        """Return each row's part in the error, for the first so many of the held-out rows."""
        targets, weights = self._targets[: len(predictions)], self._weights[: len(predictions)]
        misses: Errors = np.square(predictions - targets).mean(axis=1)
        return misses * weights / float(weights.sum())


def inner_folds(
    dataset: Dataset, groups: Indices | None, n_folds: int, rng: np.random.Generator
) -> Indices:
    """Give each row one of up to `n_folds`: by group, or else evenly over the targets."""
    if groups is None:
        strata = dataset.targets if dataset.n_classes else np.zeros(len(dataset))
        return stratified_folds(strata, n_folds, rng)
    folds, n_folds = np.empty(len(dataset), np.intp), min(n_folds, len(np.unique(groups)))
    splitter = GroupKFold(n_folds, shuffle=True, random_state=int(rng.integers(2**32)))
    for fold, (_, held_out) in enumerate(splitter.split(groups, groups=groups)):
        folds[held_out] = fold
    return folds


def stratified_folds(strata: NDArray[np.number], n_folds: int, rng: np.random.Generator) -> Indices:
    """Give each row a fold, by dealing out each stratum's shuffled rows, however few they are."""
    return np.argsort(np.lexsort((rng.random(len(strata)), strata))) % n_folds


def draw_rows(rows: Indices, n: int, rng: np.random.Generator) -> Indices:
    """Draw up to `n` rows, in random order."""
    return rng.choice(rows, min(n, len(rows)), replace=False)
