"""The encoded rows that an ensemble learns from, and its inner splits."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold

from neurodiverse.network import Floats, Indices, Loss, Rows, make_rows


@dataclass(frozen=True, eq=False)
class Sample:
    """Scaled inputs, with either class numbers or scaled numeric targets."""

    inputs: Floats  # (n_rows, n_inputs)
    labels: Floats | Indices  # (n_rows, n_targets), or (n_rows,) for classes
    weights: NDArray[np.float64]
    n_classes: int = 0

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def n_outputs(self) -> int:
        """The number of output neurons; two classes need only one."""
        return {0: int(self.labels.shape[-1]), 2: 1}.get(self.n_classes, self.n_classes)

    @property
    def loss(self) -> Loss:
        """What refinement minimises."""
        return "log" if self.n_classes else "squared"

    def targets(self, chosen: Indices) -> Floats:
        """Return some rows' targets, of shape (n_chosen, n_outputs)."""
        labels = self.labels[chosen]
        if self.n_classes:
            labels = labels[:, None] == np.arange(self.n_classes)[-self.n_outputs :]
        return labels.astype(np.float32)

    def rows(self, chosen: Indices) -> Rows:
        """Return some rows as kernels read them."""
        return make_rows(self.inputs[chosen], self.targets(chosen), self.weights[chosen], self.loss)

    def best_constant(self) -> NDArray[np.float64]:
        """Return the outputs that fit best without inputs, of shape (n_outputs,)."""
        if not self.n_classes:
            return np.zeros(self.n_outputs)
        totals = np.bincount(self.labels.astype(np.intp), self.weights, self.n_classes)
        logits: NDArray[np.float64] = np.log(totals / totals.sum() + 1e-6)
        return np.diff(logits) if self.n_classes == 2 else logits - logits.mean()


def some_rows(rows: Indices, n: int, rng: np.random.Generator) -> Indices:
    """Draw up to `n` rows, in random order."""
    return rng.choice(rows, min(n, len(rows)), replace=False)


def stratified_folds(strata: NDArray[np.number], n_folds: int, rng: np.random.Generator) -> Indices:
    """Give each row a fold, by dealing out each stratum's shuffled rows, however few they are."""
    return np.argsort(np.lexsort((rng.random(len(strata)), strata))) % n_folds


def inner_folds(
    sample: Sample, groups: Indices | None, n_folds: int, rng: np.random.Generator
) -> Indices:
    """Give each row one of up to `n_folds`: by group, or else evenly over the targets."""
    if groups is None:
        strata = sample.labels if sample.n_classes else np.zeros(len(sample))
        return stratified_folds(strata, n_folds, rng)
    folds, n_folds = np.empty(len(sample), np.intp), min(n_folds, len(np.unique(groups)))
    splitter = GroupKFold(n_folds, shuffle=True, random_state=int(rng.integers(2**32)))
    for fold, (_, held_out) in enumerate(splitter.split(groups, groups=groups)):
        folds[held_out] = fold
    return folds
