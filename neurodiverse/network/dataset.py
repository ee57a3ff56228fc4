"""The rows that networks learn from: inputs, targets, weights and a loss."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neurodiverse.checks import as_floats
from neurodiverse.network.genes import Errors, Floats, Indices
from neurodiverse.network.losses import SQUARED_ERROR, Loss, loss_routine
from neurodiverse.network.scaling import Doubles, Numbers
from neurodiverse.network.tiles import Rows, tile_rows, tile_weights

_CELLS_AT_ONCE = 30_000  # so that NumPy's temporary arrays stay in cache


@dataclass(frozen=True, eq=False)
class Dataset:
    """Weighted rows, scored by the weighted mean of a loss over all known targets.

    Attributes
    ----------
    inputs : float array of shape (n_rows, n_inputs)
    targets : float array of shape (n_rows, n_outputs), or int array of shape (n_rows,)
        Numbers, of which masked ones are NaN; or with `n_classes`, each row's class.
    weights : float64 array of shape (n_rows,)
    loss : Loss
    n_classes : int
    units : float32 array of shape (n_outputs,), optional
        What each output and its target are multiplied by before they are compared.
    """

    inputs: Numbers
    targets: NDArray[Any]
    weights: Doubles
    loss: Loss = SQUARED_ERROR
    n_classes: int = 0
    units: Floats | None = None

    def __len__(self) -> int:
        return len(self.inputs)

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self))  # without the tiles, which hold an address

    @property
    def n_outputs(self) -> int:
        """The number of output neurons; two classes need only one."""
        return {0: int(self.targets.shape[-1]), 2: 1}.get(self.n_classes, self.n_classes)

    def take(self, rows: Indices, columns: Indices | None = None) -> Dataset:
        """Return some rows, with all their inputs or only some."""
        inputs = self.inputs[rows] if columns is None else self.inputs[np.ix_(rows, columns)]
        return replace(self, inputs=inputs, targets=self.targets[rows], weights=self.weights[rows])

    def target_matrix(self, rows: Indices | slice = slice(None)) -> Floats:
        """Return a copy of some rows' targets, of shape (n_chosen, n_outputs)."""
        targets = self.targets[rows]
        if self.n_classes:
            targets = targets[:, None] == np.arange(self.n_classes)[-self.n_outputs :]
        return targets.astype(np.float32)

    def best_constant(self) -> Doubles:
        """Return the outputs that fit best without inputs, of shape (n_outputs,)."""
        targets, weights = self.targets, self.weights
        if self.n_classes:  # a row for each class, since one for each row could fill the memory
            targets = np.eye(self.n_classes)[:, -self.n_outputs :]
            weights = np.asarray(np.bincount(self.targets, weights, self.n_classes), np.float64)
        known = np.nan_to_num(targets).astype(np.float64)
        return self.loss.best_constant(known, weights[:, None] * ~np.isnan(targets))

    def score(self, outputs: Floats) -> Errors:
        """Return the losses of some networks' outputs, of shape (n_networks, n_rows, n_outputs)."""
        rows, totals = self._scored_rows, np.empty(len(outputs))
        targets = self.target_matrix(rows)
        weights = self.weights[rows, None].astype(np.float32) * ~np.isnan(targets)
        units = None if self.units is None else np.tile(self.units, (len(targets), 1))
        gaps, step = np.nonzero(weights == 0), max(1, _CELLS_AT_ONCE // targets.size)
        with np.errstate(all="ignore"):
            for start in range(0, len(outputs), step):
                z, t = outputs[start : start + step, rows], targets
                if units is not None:
                    z, t = z * units, t * units
                losses = self.loss.of_arrays(z, t) * weights
                losses[:, gaps[0], gaps[1]] = 0
                totals[start : start + step] = losses.sum((1, 2), np.float64)
        return totals / float(weights.sum(dtype=np.float64))

    @cached_property
    def tiles(self) -> Rows:
        """The rows that count, as kernels read them."""
        rows = self._scored_rows
        targets, weights = self.target_matrix(rows), self.weights[rows]
        is_masked = np.isnan(targets)
        has_gaps = bool(is_masked.any())
        total = weights @ (1 - is_masked.mean(axis=1)) if has_gaps else weights.sum()
        return Rows(
            tile_rows(as_floats("X", self.inputs[rows])),
            tile_rows(as_floats("y", targets)),
            tile_weights(weights / total),
            loss_routine(self.loss, self.units is not None, has_gaps).address,
            np.ones(self.n_outputs, np.float32) if self.units is None else self.units,
        )

    @property
    def is_scored(self) -> NDArray[np.bool_]:
        """The rows with a weight and a target. In any other, even an overflow must not count."""
        is_scored = self.weights > 0
        if (is_masked := np.isnan(self.targets)).any():
            is_scored &= ~is_masked.all(axis=1)
        return is_scored

    @property
    def _scored_rows(self) -> Indices | slice:
        is_scored = self.is_scored
        return slice(None) if is_scored.all() else np.flatnonzero(is_scored)


def as_weights(sample_weight: ArrayLike | None, n_rows: int) -> Doubles:
    """Interpret ``sample_weight`` as a weight for each row."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = as_floats("sample_weight", sample_weight, np.float64)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},), not {weights.shape}.")
    if not np.isfinite(weights).all():
        raise ValueError("sample_weight must be finite, but has NaN, infinity or masked entries.")
    if (weights < 0).any() or not weights.any():
        raise ValueError("sample_weight must not be negative, nor all zero.")
    return weights
