"""What users hold: one network, or a population of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neurodiverse.checks import as_floats, as_lengths, as_matrix, masked_as_nan
from neurodiverse.functions import ACTIVATIONS, OUTPUTS, REGISTRIES
from neurodiverse.functions.custom import recipes, revive
from neurodiverse.jit import kernel
from neurodiverse.network.evaluator import predict
from neurodiverse.network.genes import (
    Genes,
    Indices,
    check_layout,
    copy_network,
    dimensions,
    empty_like,
    join_genes,
    live_links,
    needed_neurons,
)
from neurodiverse.network.scaling import Doubles, Numbers, Scaling
from neurodiverse.network.steps import Stepper, blank_steps, predict_sequences
from neurodiverse.network.watching import new_stepper, note_inputs
from neurodiverse.pickling import PickledAsFile

_LARGEST_GENE = float(np.finfo(np.float32).max)


class _Networks:
    """What a network and a population share: checked genes."""

    _recurrent = False
    _scaling: Scaling | None = None
    _scalings: tuple[Scaling | None, ...] = ()  # each network's, if they differ
    _stepper: Stepper | None = None

    def __init__(self, genes: Genes, recurrent: bool, scaling: Scaling | None) -> None:
        check_layout(genes)
        self._genes, self._recurrent, self._scaling = genes, recurrent, scaling
        if recurrent and self.n_inputs < 1:
            raise ValueError("Recurrent genes need an input, and one more for each hidden slot.")
        if scaling:
            scaling.check_ends(self.n_inputs, self.n_outputs)

    @property
    def recurrent(self) -> bool:
        """Whether the genes' last inputs are what the hidden slots emitted a step earlier."""
        return self._recurrent

    @property
    def scaling(self) -> Scaling | None:
        """How inputs and outputs are converted from and to your units; None if they are not."""
        if self._scalings:
            raise ValueError(
                "This needs networks of one scaling, but these were evolved on different data. "
                "Take them one at a time, or use split_by_scaling()."
            )
        return self._scaling

    @property
    def scalings(self) -> list[Scaling | None]:
        """Each network's `scaling`."""
        return list(self._scalings) or [self._scaling] * len(self.genes.active)

    @property
    def genes(self) -> Genes:
        """The arrays that hold the genes."""
        return self._genes

    @property
    def n_inputs(self) -> int:
        """The number of inputs."""
        n_inputs, max_hidden, _ = dimensions(self.genes)
        return n_inputs - self._recurrent * max_hidden

    @property
    def n_outputs(self) -> int:
        """The number of outputs."""
        return dimensions(self.genes)[2]

    @property
    def _dtype(self) -> type:
        """What holds the user's numbers: float32 could not tell 1.7e9 from 1.7e9 + 1."""
        return np.float64 if self._scaling or self._scalings else np.float32

    def _predict(self, inputs: NDArray[Any], lengths: ArrayLike | None) -> Numbers:
        if inputs.shape[2] != self.n_inputs:
            raise ValueError(f"X has {inputs.shape[2]} columns, but needs {self.n_inputs}.")
        note_inputs(self.genes, inputs)
        if self._scaling:
            scaled = self._scaling.scale_inputs(inputs).reshape(-1, self.n_inputs)
            inputs = as_matrix("X", scaled).reshape(inputs.shape)
        if self._recurrent:
            outputs = predict_sequences(self.genes, inputs, as_lengths(lengths, inputs.shape[1]))
        else:
            outputs = predict(self.genes, inputs)
        return self._scaling.unscale_outputs(outputs) if self._scaling else outputs

    def _start_steps(self) -> Stepper:
        steps = blank_steps(self.genes, self.n_inputs, 1, self.scalings)
        stepper = new_stepper(steps, isinstance(self, Network))
        self._stepper = self._stepper or stepper  # another thread may have been first
        return self._stepper

    def __getstate__(self) -> dict[str, Any]:
        # Another process may lack the user's functions, or have them under other numbers.
        carried = {
            (gene, number): (function.name, recipes([function]))
            for gene, registry in REGISTRIES.items()
            for number, function in enumerate(registry)
            if function.recipe and number in getattr(self.genes, gene)
        }
        return vars(self) | {"carried": carried, "_stepper": None}  # a stepper holds addresses

    def __setstate__(self, state: dict[str, Any]) -> None:
        carried = state.pop("carried", {})
        vars(self).setdefault("_scaling", None)  # pickles of format 1 have none
        vars(self).update(state)
        if carried:
            theirs, self._genes = self.genes, self.genes.map(np.copy)
            for (gene, number), (name, recipe) in carried.items():
                revive(recipe)
                ours = REGISTRIES[gene].number(name)
                getattr(self.genes, gene)[getattr(theirs, gene) == number] = ours


class Network(_Networks, PickledAsFile):
    """One network, such as ``result.best`` or ``population[0]``.

    Parameters
    ----------
    genes : Genes
        The genes of exactly one network.
    recurrent : bool, default False
    scaling : Scaling, optional
        Such as ``problem.scaling`` of a `Supervised`.
    """

    def __init__(
        self, genes: Genes, recurrent: bool = False, scaling: Scaling | None = None
    ) -> None:
        super().__init__(genes, recurrent, scaling)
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

    def predict(self, X: ArrayLike, lengths: ArrayLike | None = None) -> Numbers:
        """Run the network. A recurrent one takes the rows as steps, and starts with no memory.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_inputs)
        lengths : array-like of int, of shape (n_sequences,), optional
            If the rows are several sequences, one after another: the number of rows in each.

        Returns
        -------
        array of shape (n_rows, n_outputs)
            float32, or float64 if the network has a `scaling`.
        """
        outputs: Numbers = self._predict(as_matrix("X", X, self._dtype)[None], lengths)[0]
        return outputs

    def step(self, x: ArrayLike) -> Numbers:
        """Run the network on one row, quickly. A recurrent one remembers until `reset`.

        Threads may share a network; a recurrent one has one memory for all of them.

        Parameters
        ----------
        x : array-like of shape (n_inputs,)

        Returns
        -------
        array of shape (n_outputs,)
            Of the same dtype as from `predict`.
        """
        return (self._stepper or self._start_steps()).step(x)

    def reset(self) -> None:
        """Forget the steps so far."""
        if self._stepper is not None:
            self._stepper.reset()

    def to_vector(self) -> Doubles:
        """Return the numbers that shape the outputs as one vector, for an optimiser to tune.

        It holds the weights of the live links, then the centres of those whose neuron's activation
        reads them, the gains of the neurons that have links, the biases, and the shapes of the
        neurons whose output function reads them. Each group goes neuron by neuron, hidden ones
        first, and a neuron's links go in the order of their sources. Neurons that reach no output
        are left out.

        Returns
        -------
        float64 array of shape (n_numbers,)

        See Also
        --------
        with_vector : The way back.
        """
        groups = [getattr(self.genes, gene)[0][used] for gene, used in self._tunable().items()]
        return np.concatenate(groups, dtype=np.float64)

    def with_vector(self, vector: ArrayLike) -> Network | Population:
        """Return a copy with other numbers, or a population with a copy for each row of them.

        Links, functions, recurrence and scaling stay as they are. Genes are float32, so numbers
        are rounded to about 7 digits, and clipped at 3.4e38. Finite differences therefore need
        longer steps than SciPy's default of 1e-8: pass ``options={"eps": 1e-3}`` to ``minimize``.

        Parameters
        ----------
        vector : array-like of shape (n_numbers,) or (n_networks, n_numbers)
            Finite numbers, in the order of `to_vector`.

        Returns
        -------
        Network, or Population for a matrix

        Examples
        --------
        >>> import numpy as np, neurodiverse as nd
        >>> xor = nd.Supervised([[-1, -1], [-1, 1], [1, -1], [1, 1]], [0, 1, 1, 0])
        >>> network = nd.evolve(xor, random_state=0).best
        >>> vector = network.to_vector()
        >>> noise = np.random.default_rng(0).normal(scale=0.1, size=(20, len(vector)))
        >>> xor.evaluate(network.with_vector(vector + noise)).shape
        (20,)
        """
        tunable, numbers = self._tunable(), as_floats("vector", vector, np.float64)
        ends = np.cumsum([used.sum() for used in tunable.values()])
        if numbers.ndim > 2 or numbers.shape[-1] != ends[-1]:
            raise ValueError(
                f"vector must have shape ({ends[-1]},) as from to_vector(), or "
                f"(n_networks, {ends[-1]}), not {numbers.shape}."
            )
        rows = np.atleast_2d(numbers)
        if len(rows):
            rows = as_matrix("vector", rows, np.float64).clip(-_LARGEST_GENE, _LARGEST_GENE)
        genes = self.genes.map(lambda array: array.repeat(len(rows), axis=0))
        for (gene, used), group in zip(tunable.items(), np.hsplit(rows, ends[:-1]), strict=True):
            getattr(genes, gene)[:, used] = group
        kind = Network if numbers.ndim == 1 else Population
        return kind(genes, self.recurrent, self.scaling)

    def _tunable(self) -> dict[str, NDArray[np.bool_]]:
        """Return which items of each numeric gene are in the vector."""
        neurons = needed_neurons(self.genes, self.recurrent)[0]
        links = live_links(self.genes)[0] & neurons[:, None]
        return {
            "weight": links,
            "centre": links & ACTIVATIONS.reads_extra[self.genes.activation[0], None],
            "gain": links.any(axis=1),
            "bias": neurons,
            "shape": neurons & OUTPUTS.reads_extra[self.genes.output[0]],
        }

    def _pair(self, neuron: int) -> tuple[str, str]:
        activation, output = self.genes.activation[0, neuron], self.genes.output[0, neuron]
        return ACTIVATIONS[activation].name, OUTPUTS[output].name

    def __repr__(self) -> str:
        kind = "recurrent, " * self.recurrent + "scaled, " * bool(self.scaling)
        hidden, outputs = (
            ", ".join(f"{output}({activation})" for activation, output in pairs)
            for pairs in (self.hidden_pairs, self.output_pairs)
        )
        return (
            f"<Network: {kind}{self.n_inputs} inputs, {self.n_links} links; "
            f"hidden {hidden}; outputs {outputs}>"
        )


class Population(_Networks):
    """Networks with the same inputs, hidden slots and outputs, held as arrays.

    It reads like a list: an item is a `Network` with its own copy of the genes.

    Parameters
    ----------
    genes : Genes, or iterable of Network or Population
        Networks are copied and joined, in order. Those with fewer hidden slots get empty ones.
    recurrent : bool, default False
    scaling : Scaling, or list with a Scaling or None for each network, optional
        Joined networks bring their own recurrence and scaling.

    Examples
    --------
    >>> import neurodiverse as nd
    >>> X = [[-1, -1], [-1, 1], [1, -1], [1, 1]]
    >>> xor = nd.Supervised(X, [0, 1, 1, 0])
    >>> winners = [nd.evolve(xor, max_hidden=n, random_state=0).best for n in (1, 3)]
    >>> nd.Population(winners).predict(X).shape
    (2, 4, 1)
    """

    def __init__(
        self,
        genes: Genes | Iterable[Network | Population],
        recurrent: bool = False,
        scaling: Scaling | list[Scaling | None] | None = None,
    ) -> None:
        if not isinstance(genes, Genes):
            parts = _joinable(genes)
            own = [one for part in parts for one in part.scalings]
            if recurrent > parts[0].recurrent or (scaling and own != [scaling] * len(own)):
                raise ValueError("Joined networks keep their own recurrence and scaling.")
            recurrent, scaling = parts[0].recurrent, own
            genes = join_genes([part.genes for part in parts], recurrent)
        scalings = scaling if isinstance(scaling, list) else [scaling]
        super().__init__(genes, recurrent, scalings[0] if scalings else None)
        if isinstance(scaling, list) and len(scaling) != len(self):
            raise ValueError(f"There are {len(scaling)} scalings for {len(self)} networks.")
        if scalings.count(self._scaling) < len(scalings):
            self._scalings = tuple(scalings)
            for one in filter(None, set(scalings)):
                one.check_ends(self.n_inputs, self.n_outputs)

    def __len__(self) -> int:
        return len(self.genes.active)

    @overload
    def __getitem__(self, index: int) -> Network: ...

    @overload
    def __getitem__(self, index: slice) -> Population: ...

    def __getitem__(self, index: int | slice) -> Network | Population:
        positions = np.arange(len(self))[index]
        if positions.ndim:
            return self.take(positions)
        one = slice(int(positions), int(positions) + 1)
        scaling = self._scalings[one.start] if self.is_mixed else self._scaling
        return Network(self.genes.map(lambda array: array[one].copy()), self.recurrent, scaling)

    def __iter__(self) -> Iterator[Network]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"<Population of {len(self)} networks>"

    @property
    def n_hidden(self) -> NDArray[np.intp]:
        """Each network's number of hidden neurons, of shape (n_networks,)."""
        counts: NDArray[np.intp] = self.genes.active.sum(axis=1)
        return counts

    @property
    def is_mixed(self) -> bool:
        """Whether the networks differ in their scaling, so that they have no common `scaling`."""
        return bool(self._scalings)

    def split_by_scaling(self) -> Iterator[tuple[Population, Indices]]:
        """Yield a copy of the networks of each scaling, and their positions."""
        groups: dict[Scaling | None, list[int]] = {}
        for position, scaling in enumerate(self.scalings):
            groups.setdefault(scaling, []).append(position)
        return ((self.take(group), np.array(group)) for group in groups.values())

    def map_by_scaling(
        self, function: Callable[[Population, Indices], NDArray[Any]]
    ) -> NDArray[Any]:
        """Call a function on each item of `split_by_scaling`, and put its rows back in order."""
        parts = list(self.split_by_scaling())
        order = np.concatenate([positions for _, positions in parts]).argsort()
        return np.concatenate([function(*part) for part in parts])[order]

    def take(self, indices: ArrayLike) -> Population:
        """Copy some networks into a new population.

        Parameters
        ----------
        indices : array-like of int, of shape (n_taken,)

        Returns
        -------
        Population
        """
        positions = np.asarray(masked_as_nan(indices))
        genes = self.genes.map(lambda array: array.take(positions, axis=0))
        if self.is_mixed:
            return Population(genes, self.recurrent, [self._scalings[int(i)] for i in positions])
        return self.like(genes)

    def like(self, genes: Genes) -> Population:
        """Return a population of other genes, with this one's recurrence and scaling."""
        return Population(genes, self.recurrent, self.scaling)

    def predict(self, X: ArrayLike, lengths: ArrayLike | None = None) -> Numbers:
        """Run every network, on shared rows or each on its own.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_inputs) or (n_networks, n_rows, n_inputs)
        lengths : array-like of int, optional
            As for `Network.predict`.

        Returns
        -------
        array of shape (n_networks, n_rows, n_outputs)
            Of the same dtype as from `Network.predict`.
        """
        inputs = as_floats("X", X, self._dtype)
        if inputs.ndim != 3:
            return self._predict(as_matrix("X", inputs, self._dtype)[None], lengths)
        if len(inputs) != len(self):
            raise ValueError(f"X holds rows for {len(inputs)} networks, but there are {len(self)}.")
        as_matrix("X", inputs.reshape(-1, inputs.shape[2]), self._dtype)
        return self._predict(inputs, lengths)

    def step(self, X: ArrayLike) -> Numbers:
        """Run every network on one row, in one call. Recurrent ones remember until `reset`.

        A network whose row is not finite, as when its simulation has diverged, gets NaN for
        outputs and keeps the memory that it had. Copies, items, slices and pickles of a population
        start with no memory.

        Parameters
        ----------
        X : array-like of shape (n_networks, n_inputs) or (n_inputs,)
            A row for each network, or one for all.

        Returns
        -------
        array of shape (n_networks, n_outputs)
            Of the same dtype as from `predict`.
        """
        return (self._stepper or self._start_steps()).step(X)

    def reset(self, which: ArrayLike | None = None) -> None:
        """Forget the steps so far.

        Parameters
        ----------
        which : array-like of int, or of bool with shape (n_networks,), optional
            The positions of the networks that forget, or a mask of them. By default all do.
        """
        networks = slice(None) if which is None else _positions(which, len(self))
        if self._stepper is not None:
            self._stepper.reset(networks)

    def _predict(self, inputs: NDArray[Any], lengths: ArrayLike | None) -> Numbers:
        if not self.is_mixed:
            return super()._predict(inputs, lengths)
        return self.map_by_scaling(
            lambda part, at: part.predict(inputs[at] if len(inputs) > 1 else inputs[0], lengths)
        )


def _positions(which: ArrayLike, n_networks: int) -> Indices:
    """Interpret positions or a mask, which NumPy would take in more shapes than make sense."""
    index = np.asarray(masked_as_nan(which))
    if index.dtype == bool and index.shape == (n_networks,):
        return np.flatnonzero(index)
    is_whole = index.ndim <= 1 and (index.dtype.kind in "iu" or not index.size)
    if is_whole and ((-n_networks <= index) & (index < n_networks)).all():
        return index.astype(np.intp)
    raise ValueError(
        f"which must be positions among the {n_networks} networks, or a boolean for each, "
        f"not {which!r:.200}."
    )


def _joinable(networks: Iterable[Network | Population]) -> Sequence[Network | Population]:
    """List some networks, which may differ only in their genes, hidden slots and scaling."""
    parts = list(networks) if isinstance(networks, Iterable) else []
    if not parts or not all(isinstance(part, _Networks) for part in parts):
        raise TypeError(
            f"A Population takes a list of one or more networks, not {networks!r:.200}."
        )
    for position, part in enumerate(parts):
        for name in ("n_inputs", "n_outputs", "recurrent"):
            if getattr(part, name) != getattr(parts[0], name):
                raise ValueError(
                    f"Cannot join these networks: item 0 has {name}={getattr(parts[0], name)}, "
                    f"but item {position} has {name}={getattr(part, name)}."
                )
    return parts


def take_from_both(first: Population, second: Population, positions: Indices) -> Population:
    """Take from two populations as if they were one, without joining them."""
    if dimensions(first.genes) != dimensions(second.genes):
        raise ValueError("The populations must have the same inputs, hidden slots and outputs.")
    checked = np.arange(len(first) + len(second)).take(positions)
    genes = empty_like(second.genes, len(positions))
    _take_from_both(genes, first.genes, second.genes, checked)
    return second.like(genes)


@kernel
def _take_from_both(taken: Genes, first: Genes, second: Genes, positions: Indices) -> None:
    for to, position in enumerate(positions):
        if position < len(first.active):
            copy_network(taken, to, first, position)
        else:
            copy_network(taken, to, second, position - len(first.active))
