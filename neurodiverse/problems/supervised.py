"""Fitting a table of targets."""

from dataclasses import replace
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from neurodiverse.checks import (
    NotFiniteError,
    as_floats,
    as_lengths,
    as_matrix,
    check_choice,
    check_integer,
    check_number,
)
from neurodiverse.network import (
    Dataset,
    Decay,
    Errors,
    Floats,
    Genes,
    Network,
    Population,
    Scaling,
    mean_losses,
    refine_genes,
)
from neurodiverse.network.dataset import as_weights
from neurodiverse.network.losses import LOSSES
from neurodiverse.network.scaling import Numbers, choose_scaling
from neurodiverse.network.steps import predict_sequences
from neurodiverse.network.tiles import untile_rows
from neurodiverse.problems.problem import Traits, check_fit, finite_errors, keeps_evaluate
from neurodiverse.storage import digest

_DEFAULT_LOSS = "squared_error"
_SHOWN_ROWS = 128  # by which the search places and scales new neurons
_OUTPUTS_AT_ONCE = 1_000_000


class Supervised:
    """A table of inputs and targets, scored by the mean of a loss.

    Columns may be in any units. Those that are not of order one are scaled for the search, and
    the evolved networks carry that scaling, so they take and return your units. Errors are in your
    units too; of several targets, those with the largest spread therefore count most.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_inputs)
    y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        The masked cells of a NumPy masked array are left out of the loss.
    lengths : array-like of int, of shape (n_sequences,), optional
        Recurrent networks take the rows as the steps of one sequence, or of several that have
        these lengths. Others ignore the order.
    loss : {"squared_error", "absolute_error", "log_loss"}, default "squared_error"
        With "log_loss", `y` holds class numbers from 0, or probabilities, and is never scaled.
        Networks then emit logits: one for each class, or of two classes only the second's.
    sample_weight : array-like of shape (n_rows,), optional
        Relative weights. A row of weight 0 counts neither in the loss nor in the scaling, but
        still feeds a recurrent network's memory.

    Attributes
    ----------
    n_rows, n_inputs, n_outputs : int
    scaling : Scaling or None
        What new networks get; None if every column is of order one.
    """

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike,
        lengths: ArrayLike | None = None,
        *,
        loss: str = _DEFAULT_LOSS,
        sample_weight: ArrayLike | None = None,
    ) -> None:
        check_choice("loss", loss, LOSSES)
        inputs = _exact_copy("X", X)
        self.n_rows, self.n_inputs = as_matrix("X", inputs).shape
        targets = _read_targets(y)
        if len(inputs) != len(targets):
            raise ValueError(f"X has {len(inputs)} rows, but y has {len(targets)}.")
        weights = as_weights(sample_weight, self.n_rows)
        if np.isnan(targets).all(where=weights[:, None] > 0):
            raise ValueError("There is nothing to score: every target is masked or has weight 0.")
        targets = LOSSES[loss].encode_targets(targets)
        self._dataset = Dataset(inputs, targets, weights / weights.max(), LOSSES[loss])
        self._lengths = as_lengths(lengths, self.n_rows)
        self.n_outputs: int = targets.shape[1]
        self.scaling = _scaling_for(self._dataset)
        self._table = _scale(self._dataset, self.scaling)

    def __getstate__(self) -> dict[str, Any]:
        # Only arrays and a name, so that the classes behind them are free to change.
        state = dict(vars(self))
        dataset, _ = state.pop("_dataset"), state.pop("_table")
        arrays = {"_inputs": dataset.inputs, "_targets": dataset.targets}
        return state | arrays | {"_weights": dataset.weights, "_loss_name": dataset.loss.name}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_inputs" not in state:  # a pickle of format 1, which holds only the tiles
            inputs, targets = (untile_rows(t, state["n_rows"]) for t in state.pop("_rows")[:2])
            state.update(_inputs=inputs, _targets=targets, scaling=choose_scaling(inputs, targets))
        weights = state.pop("_weights", np.ones(state["n_rows"]))
        loss = LOSSES[state.pop("_loss_name", _DEFAULT_LOSS)]
        self._dataset = Dataset(state.pop("_inputs"), state.pop("_targets"), weights, loss)
        vars(self).update(state, _table=_scale(self._dataset, state["scaling"]))

    def __repr__(self) -> str:
        return f"<Supervised: {self.n_rows} rows, {self.n_inputs} inputs, {self.n_outputs} outputs>"

    @property
    def traits(self) -> Traits:
        """What the search needs to know."""
        is_plain = keeps_evaluate(self, Supervised)
        return Traits(
            self.scaling,
            takes_limit=is_plain,
            is_table=is_plain,
            inputs=self._some_inputs,
            table=self._rows_for if is_plain else None,
            refine=self.refine,
        )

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
            The weighted mean of the loss over the targets that are not masked. A network that
            overflows gets the largest float32.
        """
        check_fit(self, population)
        check_number("limit", limit, low=0)
        if isinstance(population, Population) and population.is_mixed:
            return population.map_by_scaling(lambda part, _: Supervised.evaluate(self, part, limit))
        _, dataset, factor = self._table_for(population.scaling)
        if population.recurrent:
            losses = self._sequence_losses(population.genes, dataset)
        else:
            losses = mean_losses(population.genes, dataset, float(limit) / factor)
        return finite_errors(losses * factor, len(losses))

    def refine(self, population: Population | Network, steps: int = 20, decay: float = 0.0) -> None:
        """Fit networks' weights, centres, gains, biases and sigmoid heights in place, by L-BFGS.

        Parameters
        ----------
        population : Population or Network
        steps : int, default 20
            The most passes over the rows for each network.
        decay : float, default 0
            The penalty, added to the error, for each squared weight. Under a scaling, that error
            is the one of the scaled targets, so `decay` suits any units.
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
                refine_genes(part.genes, self._table_for(part.scaling).dataset, *settings)
                for array, refined in zip(population.genes, part.genes, strict=True):
                    array[positions] = refined
        else:
            refine_genes(population.genes, self._table_for(population.scaling).dataset, *settings)

    def identity(self) -> str:
        """Return a digest of the data and the loss, by which a checkpoint knows its problem."""
        dataset = self._dataset
        content = np.hstack([dataset.inputs, dataset.targets], dtype="<f4").tobytes()
        content += self._lengths[1:].astype("<i8").tobytes()
        # Defaults add nothing, so that checkpoints from before these settings still resume.
        if dataset.loss.name != _DEFAULT_LOSS or dataset.weights.min() < 1:
            content += dataset.loss.name.encode() + dataset.weights.astype("<f8").tobytes()
        return digest(content)

    def _some_inputs(self, scaling: Scaling | None) -> Floats:
        dataset = self._rows_for(scaling)
        rows = np.flatnonzero(dataset.weights)
        chosen = np.random.default_rng(0).choice(rows, min(len(rows), _SHOWN_ROWS), replace=False)
        return as_floats("X", dataset.inputs[chosen])

    def _rows_for(self, scaling: Scaling | None) -> Dataset:
        return self._table_for(scaling).dataset

    def _table_for(self, scaling: Scaling | None) -> _Table:
        table = self._table  # read once, since another thread may replace it
        if table.scaling != scaling:
            self._table = table = _scale(self._dataset, scaling)
        return table

    def _sequence_losses(self, genes: Genes, dataset: Dataset) -> Errors:
        inputs, losses = as_floats("X", dataset.inputs)[None], np.empty(len(genes.active))
        step = max(1, _OUTPUTS_AT_ONCE // dataset.targets.size)
        for part in (slice(start, start + step) for start in range(0, len(losses), step)):
            outputs = predict_sequences(genes.map(itemgetter(part)), inputs, self._lengths)
            losses[part] = dataset.score(outputs)
        return losses


class _Table(NamedTuple):
    """The data as networks of one scaling see it."""

    scaling: Scaling | None
    dataset: Dataset
    factor: float  # turns the dataset's loss into the error in the user's units


def _scale(dataset: Dataset, scaling: Scaling | None) -> _Table:
    if scaling is None:
        return _Table(None, dataset, 1.0)
    loss, units = dataset.loss, np.abs(scaling.output_scale, dtype=np.float64)
    if loss.degree is None and (any(scaling.output_centre) or set(scaling.output_scale) != {1}):
        raise ValueError(
            f"{loss.name} cannot score networks whose outputs are scaled, as those evolved with "
            "another loss may be."
        )
    # A target that is masked throughout must not set the unit in which the others are scored.
    largest = units[~np.isnan(dataset.targets).all(axis=0)].max()
    scaled = replace(
        dataset,
        inputs=as_floats("X", scaling.scale_inputs(dataset.inputs)),
        targets=as_floats("y", scaling.scale_targets(dataset.targets)),
        units=as_floats("units", units / largest) if np.ptp(units) else None,
    )
    return _Table(scaling, scaled, float(largest) ** (loss.degree or 0))


def _scaling_for(dataset: Dataset) -> Scaling | None:
    """Choose a scaling. The inputs beside masked targets count, since they may feed a memory."""
    if not dataset.weights.all():
        dataset = dataset.take(np.flatnonzero(dataset.weights))
    n_scaled = 0 if dataset.loss.degree is None else len(dataset)
    return choose_scaling(dataset.inputs, dataset.targets[:n_scaled])


def _read_targets(y: ArrayLike) -> Numbers:
    """Return a matrix that is finite, except for NaN in the masked cells."""
    targets = _exact_copy("y", y)
    targets = targets[:, None] if targets.ndim == 1 else targets
    is_masked = np.reshape(np.ma.getmask(y), targets.shape) if np.ma.is_masked(y) else False
    try:
        as_matrix("y", np.where(is_masked, 0, targets))
    except NotFiniteError as error:
        raise NotFiniteError(
            f"{error} To leave cells out of the loss, pass a masked array, such as "
            "np.ma.masked_invalid(y)."
        ) from None
    return targets


def _exact_copy(name: str, values: ArrayLike) -> Numbers:
    """Copy numbers without rounding them, since they may have to be scaled anew."""
    is_single = isinstance(values, np.ndarray) and values.dtype == np.float32
    return as_floats(name, values, np.float32 if is_single else np.float64).copy()
