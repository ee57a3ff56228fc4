"""Fitting numeric targets."""

from numpy.typing import ArrayLike

from neurodiverse.checks import as_floats, as_matrix
from neurodiverse.network import Errors, Network, Population, mean_squared_errors, tile_rows
from neurodiverse.problems.problem import finite_errors


class Supervised:
    """A table of inputs and numeric targets, scored by mean squared error.

    The numbers are used as they are. New weights are of order one, so standardise columns that
    are much larger or smaller than that.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_inputs)
    y : array-like of shape (n_rows,) or (n_rows, n_outputs)

    Attributes
    ----------
    n_rows, n_inputs, n_outputs : int
    """

    def __init__(self, X: ArrayLike, y: ArrayLike) -> None:
        inputs, targets = as_matrix("X", X), as_floats("y", y)
        targets = as_matrix("y", targets[:, None] if targets.ndim == 1 else targets)
        if len(inputs) != len(targets):
            raise ValueError(f"X has {len(inputs)} rows, but y has {len(targets)}.")
        self._inputs, self._targets = tile_rows(inputs), tile_rows(targets)
        self.n_rows, self.n_inputs = inputs.shape
        self.n_outputs: int = targets.shape[1]

    def __repr__(self) -> str:
        return f"<Supervised: {self.n_rows} rows, {self.n_inputs} inputs, {self.n_outputs} outputs>"

    def evaluate(self, population: Population | Network) -> Errors:
        """Score networks.

        Parameters
        ----------
        population : Population or Network

        Returns
        -------
        float64 array of shape (n_networks,)
            Mean squared errors. A network that overflows gets the largest float32.
        """
        if (population.n_inputs, population.n_outputs) != (self.n_inputs, self.n_outputs):
            raise ValueError(
                f"Networks of {population.n_inputs} inputs and {population.n_outputs} outputs "
                f"do not fit {self}."
            )
        errors = mean_squared_errors(population.genes, self._inputs, self._targets, self.n_rows)
        return finite_errors(errors, len(errors))
