"""What users hold: one network, or a population of them."""

from collections.abc import Iterator
from typing import overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neurodiverse.checks import as_floats, as_matrix
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.network.evaluator import predict
from neurodiverse.network.genes import Floats, Genes, check_layout, dimensions, live_links


class _Networks:
    """What a network and a population share: checked genes."""

    def __init__(self, genes: Genes) -> None:
        check_layout(genes)
        self._genes = genes

    @property
    def genes(self) -> Genes:
        """The arrays that hold the genes."""
        return self._genes

    @property
    def n_inputs(self) -> int:
        """The number of inputs."""
        return dimensions(self.genes)[0]

    @property
    def n_outputs(self) -> int:
        """The number of outputs."""
        return dimensions(self.genes)[2]

    def _predict(self, inputs: Floats) -> Floats:
        if inputs.shape[2] != self.n_inputs:
            raise ValueError(f"X has {inputs.shape[2]} columns, but needs {self.n_inputs}.")
        return predict(self.genes, inputs)


class Network(_Networks):
    """One network, such as ``result.best`` or ``population[0]``.

    Parameters
    ----------
    genes : Genes
        The genes of exactly one network.
    """

    def __init__(self, genes: Genes) -> None:
        super().__init__(genes)
        if len(genes.active) != 1:
            raise ValueError(f"A Network takes the genes of one network, not {len(genes.active)}.")

    @property
    def n_hidden(self) -> int:
        """The number of hidden neurons."""
        return int(self.genes.active.sum())

    @property
    def n_links(self) -> int:
        """The number of live links."""
        return int(live_links(self.genes).sum())

    @property
    def hidden_pairs(self) -> list[tuple[str, str]]:
        """The names of each hidden neuron's activation and output function."""
        return [self._pair(neuron) for neuron in np.flatnonzero(self.genes.active).tolist()]

    @property
    def output_pairs(self) -> list[tuple[str, str]]:
        """The names of each output neuron's activation and output function."""
        return [self._pair(neuron) for neuron in range(-self.n_outputs, 0)]

    def predict(self, X: ArrayLike) -> Floats:
        """Run the network.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_inputs)

        Returns
        -------
        float32 array of shape (n_rows, n_outputs)
        """
        outputs: Floats = self._predict(as_matrix("X", X)[None])[0]
        return outputs

    def _pair(self, neuron: int) -> tuple[str, str]:
        activation, output = self.genes.activation[0, neuron], self.genes.output[0, neuron]
        return ACTIVATIONS[activation].name, OUTPUTS[output].name

    def __repr__(self) -> str:
        hidden, outputs = (
            ", ".join(f"{output}({activation})" for activation, output in pairs)
            for pairs in (self.hidden_pairs, self.output_pairs)
        )
        return (
            f"<Network: {self.n_inputs} inputs, {self.n_links} links; "
            f"hidden {hidden}; outputs {outputs}>"
        )


class Population(_Networks):
    """Networks with the same inputs, hidden slots and outputs, held as arrays.

    It reads like a list: an item is a `Network` with its own copy of the genes.

    Parameters
    ----------
    genes : Genes
    """

    def __len__(self) -> int:
        return len(self.genes.active)

    @overload
    def __getitem__(self, index: int) -> Network: ...

    @overload
    def __getitem__(self, index: slice) -> "Population": ...

    def __getitem__(self, index: int | slice) -> "Network | Population":
        positions = np.arange(len(self))[index]
        return self.take(positions) if positions.ndim else Network(self.take([positions]).genes)

    def __iter__(self) -> Iterator[Network]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"<Population of {len(self)} networks>"

    @property
    def n_hidden(self) -> NDArray[np.intp]:
        """Each network's number of hidden neurons, of shape (n_networks,)."""
        counts: NDArray[np.intp] = self.genes.active.sum(axis=1)
        return counts

    def take(self, indices: ArrayLike) -> "Population":
        """Copy some networks into a new population.

        Parameters
        ----------
        indices : array-like of int, of shape (n_taken,)

        Returns
        -------
        Population
        """
        positions = np.asarray(indices)
        return Population(self.genes.map(lambda array: array.take(positions, axis=0)))

    def predict(self, X: ArrayLike) -> Floats:
        """Run every network, on shared rows or each on its own.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_inputs) or (n_networks, n_rows, n_inputs)

        Returns
        -------
        float32 array of shape (n_networks, n_rows, n_outputs)
        """
        inputs = as_floats("X", X)
        if inputs.ndim != 3:
            return self._predict(as_matrix("X", inputs)[None])
        if len(inputs) != len(self):
            raise ValueError(f"X holds rows for {len(inputs)} networks, but there are {len(self)}.")
        as_matrix("X", inputs.reshape(-1, inputs.shape[2]))
        return self._predict(inputs)
