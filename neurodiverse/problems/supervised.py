"""Fitting numeric targets."""

from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from neurodiverse.checks import as_floats, as_lengths, as_matrix, check_integer, check_number
from neurodiverse.network import (
    Decay,
    Errors,
    Genes,
    Loss,
    Network,
    Population,
    Rows,
    Scaling,
    make_rows,
    mean_losses,
    refine_genes,
)
from neurodiverse.network.scaling import Numbers, choose_scaling
from neurodiverse.network.steps import predict_sequences
from neurodiverse.network.tiles import untile_rows
from neurodiverse.problems.problem import check_fit, finite_errors
from neurodiverse.storage import digest

_OUTPUTS_AT_ONCE = 1_000_000


class _Table(NamedTuple):
    """The data as networks of one scaling see it."""

    scaling: Scaling | None
    rows: Rows
    factor: float  # turns the rows' loss into the mean squared error in the user's units


class Supervised:
    """A table of inputs and numeric targets, scored by mean squared error.

    Columns may be in any units. Those that are not of order one are scaled for the search, and
    the evolved networks carry that scaling, so they take and return your units. Errors are in your
    units too; of several targets, those with the largest spread therefore count most.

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
    scaling : Scaling or None
        What new networks get; None if every column is of order one.
    """

    def __init__(self, X: ArrayLike, y: ArrayLike, lengths: ArrayLike | None = None) -> None:
        inputs, targets = _exact_copy("X", X), _exact_copy("y", y)
        targets = targets[:, None] if targets.ndim == 1 else targets
        as_matrix("X", inputs)
        as_matrix("y", targets)
        if len(inputs) != len(targets):
            raise ValueError(f"X has {len(inputs)} rows, but y has {len(targets)}.")
        self._inputs, self._targets = inputs, targets
        self._lengths = as_lengths(lengths, len(inputs))
        self.n_rows, self.n_inputs = inputs.shape
        self.n_outputs: int = targets.shape[1]
        self.scaling = choose_scaling(inputs, targets)
        self._table = self._make_table(self.scaling)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_table" not in state:  # a pickle of format 1, which holds only the tiles
            inputs, targets = (untile_rows(t, self.n_rows) for t in vars(self).pop("_rows")[:2])
            Supervised.__init__(self, inputs, targets, self._lengths)

    def __repr__(self) -> str:
        return f"<Supervised: {self.n_rows} rows, {self.n_inputs} inputs, {self.n_outputs} outputs>"

    def evaluate(self, population: Population | Network, limit: float = np.inf) -> Errors:
        """Score networks, each with its own scaling, whatever data they were evolved on.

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
        if isinstance(population, Population) and population.is_mixed:
            return population.map_by_scaling(lambda part, _: Supervised.evaluate(self, part, limit))
        _, rows, factor = self._table_for(population.scaling)
        if population.recurrent:
            losses = self._sequence_losses(population.genes, rows)
        else:
            losses = mean_losses(population.genes, rows, float(limit) / factor)
        return finite_errors(losses * factor, len(losses))

    def refine(self, population: Population | Network, steps: int = 20, decay: float = 0.0) -> None:
        """Fit networks' weights, centres, gains, biases and sigmoid heights in place, by L-BFGS.

        Parameters
        ----------
        population : Population or Network
        steps : int, default 20
            The most passes over the rows for each network.
        decay : float, default 0
            The penalty, added to the mean squared error, for each squared weight. Under a scaling,
            that error is the one of the scaled targets, so `decay` suits any units.
        """
        check_fit(self, population)
        if population.recurrent:
            raise ValueError("Recurrent networks cannot be refined: they have no gradients.")
        check_integer("steps", steps, 0)
        check_number("decay", decay, 0, 1e6)
        on_weights = np.full(population.genes.weight.shape[1:], decay, np.float32)
        settings = Decay(on_weights, float(decay)), int(steps)
        if isinstance(population, Population) and population.is_mixed:
            for part, positions in population.split_by_scaling():
                refine_genes(part.genes, self._table_for(part.scaling).rows, *settings)
                for array, refined in zip(population.genes, part.genes, strict=True):
                    array[positions] = refined
        else:
            refine_genes(population.genes, self._table_for(population.scaling).rows, *settings)

    def identity(self) -> str:
        """Return a digest of the data, by which a checkpoint knows its problem."""
        table = np.hstack([self._inputs, self._targets], dtype="<f4")
        return digest(table.tobytes() + self._lengths[1:].astype("<i8").tobytes())

    def _table_for(self, scaling: Scaling | None) -> _Table:
        table = self._table  # read once, since another thread may replace it
        if table.scaling != scaling:
            self._table = table = self._make_table(scaling)
        return table

    def _make_table(self, scaling: Scaling | None) -> _Table:
        inputs, targets, units = self._inputs, self._targets, np.ones(self.n_outputs)
        if scaling:
            inputs, targets = scaling.scale_inputs(inputs), scaling.scale_targets(targets)
            units = np.array(scaling.output_scale)
        weights = np.ones(self.n_rows)
        loss: Loss = "squared_in_units" if np.ptp(units) else "squared"
        rows = make_rows(as_floats("X", inputs), as_floats("y", targets), weights, loss)
        rows.units[:] = units / units.max()
        return _Table(scaling, rows, float(units.max()) ** 2)

    def _sequence_losses(self, genes: Genes, rows: Rows) -> Errors:
        inputs, targets = (untile_rows(tiles, self.n_rows) for tiles in rows[:2])
        losses = np.empty(len(genes.active))
        step = max(1, _OUTPUTS_AT_ONCE // targets.size)
        for part in (slice(start, start + step) for start in range(0, len(losses), step)):
            outputs = predict_sequences(genes.map(itemgetter(part)), inputs[None], self._lengths)
            with np.errstate(all="ignore"):
                misses = (outputs - targets) * rows.units
                losses[part] = np.square(misses).mean(axis=(1, 2), dtype=np.float64)
        return losses


def _exact_copy(name: str, values: ArrayLike) -> Numbers:
    """Copy numbers without rounding them, since they may have to be scaled anew."""
    is_single = isinstance(values, np.ndarray) and values.dtype == np.float32
    return as_floats(name, values, np.float32 if is_single else np.float64).copy()
