"""Fitting numeric targets."""

from operator import itemgetter

import numpy as np
from numpy.typing import ArrayLike

from neurodiverse.checks import as_floats, as_lengths, as_matrix, check_integer, check_number
from neurodiverse.network import (
    Decay,
    Errors,
    Network,
    Population,
    make_rows,
    mean_losses,
    refine_genes,
)
from neurodiverse.network.steps import predict_sequences
from neurodiverse.network.tiles import untile_rows
from neurodiverse.problems.problem import check_fit, finite_errors
from neurodiverse.storage import digest

_OUTPUTS_AT_ONCE = 1_000_000


class Supervised:
    """A table of inputs and numeric targets, scored by mean squared error.

    The numbers are used as they are. New weights are of order one, so standardise columns that
    are much larger or smaller than that.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_inputs)
    y : array-like of shape (n_rows,) or (n_rows, n_outputs)
    lengths : array-like of int, of shape (n_sequences,), optional
        Recurrent networks take the rows as the steps of one sequence, or of several that have
        these lengths. Others ignore the order.

    Attributes
    ----------
    n_rows, n_inputs, n_outputs : int
    """

    def __init__(self, X: ArrayLike, y: ArrayLike, lengths: ArrayLike | None = None) -> None:
        inputs, targets = as_matrix("X", X), as_floats("y", y)
        targets = as_matrix("y", targets[:, None] if targets.ndim == 1 else targets)
        if len(inputs) != len(targets):
            raise ValueError(f"X has {len(inputs)} rows, but y has {len(targets)}.")
        self._rows = make_rows(inputs, targets, np.ones(len(inputs)), "squared")
        self._lengths = as_lengths(lengths, len(inputs))
        self.n_rows, self.n_inputs = inputs.shape
        self.n_outputs: int = targets.shape[1]

    def __repr__(self) -> str:
        return f"<Supervised: {self.n_rows} rows, {self.n_inputs} inputs, {self.n_outputs} outputs>"

    def evaluate(self, population: Population | Network, limit: float = np.inf) -> Errors:
        """Score networks.

        Parameters
        ----------
        population : Population or Network
        limit : float, optional
            Errors above this need not be exact, which saves time: they come out above it, but may
            be too low.

        Returns
        -------
        float64 array of shape (n_networks,)
            Mean squared errors. A network that overflows gets the largest float32.
        """
        check_fit(self, population)
        check_number("limit", limit, low=0)
        genes = population.genes
        if not population.recurrent:
            return finite_errors(mean_losses(genes, self._rows, limit), len(genes.active))
        inputs, targets = (untile_rows(tiles, self.n_rows) for tiles in self._rows[:2])
        errors = np.empty(len(genes.active))
        step = max(1, _OUTPUTS_AT_ONCE // targets.size)
        for part in (slice(start, start + step) for start in range(0, len(errors), step)):
            outputs = predict_sequences(genes.map(itemgetter(part)), inputs[None], self._lengths)
            with np.errstate(all="ignore"):
                errors[part] = np.square(outputs - targets).mean(axis=(1, 2), dtype=np.float64)
        return finite_errors(errors, len(errors))

    def refine(self, population: Population | Network, steps: int = 20, decay: float = 0.0) -> None:
        """Fit networks' weights, centres, gains, biases and sigmoid heights in place, by L-BFGS.

        Parameters
        ----------
        population : Population or Network
        steps : int, default 20
            The most passes over the rows for each network.
        decay : float, default 0
            The penalty, added to the mean squared error, for each squared weight.
        """
        check_fit(self, population)
        if population.recurrent:
            raise ValueError("Recurrent networks cannot be refined: they have no gradients.")
        check_integer("steps", steps, 0)
        check_number("decay", decay, 0, 1e6)
        on_weights = np.full(population.genes.weight.shape[1:], decay, np.float32)
        refine_genes(population.genes, self._rows, Decay(on_weights, float(decay)), int(steps))

    def identity(self) -> str:
        """Return a digest of the data, by which a checkpoint knows its problem."""
        tiles = np.concatenate([self._rows.inputs, self._rows.targets], axis=1)
        table = untile_rows(tiles, self.n_rows).astype("<f4", copy=False)
        return digest(table.tobytes() + self._lengths[1:].astype("<i8").tobytes())
