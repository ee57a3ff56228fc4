"""The search space: which networks are valid at a moment of a run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurodiverse.checks import check_integer
from neurodiverse.evolution.pool import Pair, Pool
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.jit import inline
from neurodiverse.network import Genes, Population, Scaling, blank_genes, dimensions

MAX_MEMORY = 4_000_000_000
"""The most bytes that a run's networks may take."""

# Measured at a generation's peak, when parents, children and survivors all exist.
_LINK_BYTES, _NEURON_BYTES, _NETWORK_BYTES = 27, 64, 100
_SINUSOID = "inner_product", "sine"


def check_memory(n_bytes: int, subject: str) -> None:
    """Refuse networks that would take more than `MAX_MEMORY`, before they are allocated."""
    if n_bytes > MAX_MEMORY:
        raise ValueError(
            f"{subject} would take {n_bytes / 1e9:,.1f} GB of memory, and the limit is "
            f"{MAX_MEMORY / 1e9:g} GB. Use fewer networks or inputs, or lower max_hidden."
        )


def pair_numbers(pairs: Sequence[Pair]) -> NDArray[np.int32]:
    """Return the numbers of some pairs' functions, of shape (n_pairs, 2)."""
    return np.array([(ACTIVATIONS.number(a), OUTPUTS.number(o)) for a, o in pairs], np.int32)


class Rules(NamedTuple):
    """A search space as kernels read it."""

    min_hidden: int
    n_hidden_pairs: int
    pairs: NDArray[np.int32]  # function numbers: the hidden neurons' choices, then the outputs'
    allowed: NDArray[np.bool_]  # the same as a table: hidden or output, activation, output function
    first_memory: int = 0  # the source at which the true inputs end
    sine: int = -1  # the sine's number, if new sine neurons may have a high frequency
    favoured: int = -1  # the position in `pairs` of one that new hidden neurons often get


@dataclass(frozen=True)
class SearchSpace:
    """The networks that operators may produce.

    Parameters
    ----------
    n_inputs, n_outputs : int
    min_hidden, max_hidden : int
        The least and the most hidden neurons; by default 1 and 5. Either may be 0.
    pool : Pool, default every pair of every function
    linear_outputs : bool, default False
        Hold the output neurons at (inner_product, identity).
    recurrent : bool, default False
        Let every neuron also read what each hidden neuron emitted a step earlier.
    reflexes : bool, default False
        Start the outputs as suits control: linear, steep, and often linked to the inputs.
    scaling : Scaling, optional
        What the networks carry, such as ``problem.scaling`` of a `Supervised`. A period may be
        short beside a scaled input's spread, so most new sine neurons then get a high frequency.
    favour_sines : bool, default True
        If inputs are scaled, make a third of the new hidden neurons (inner_product, sine), where
        the pool allows it. Otherwise few would try each frequency.
    odds : tuple of float, optional
        For each pair of the pool, a factor on the chance that a new neuron gets it. The genetic
        operators ignore them.
    """

    n_inputs: int
    n_outputs: int
    min_hidden: int = 1
    max_hidden: int = 5
    pool: Pool = field(default_factory=Pool.full)
    linear_outputs: bool = False
    recurrent: bool = False
    reflexes: bool = False
    scaling: Scaling | None = None
    favour_sines: bool = True
    odds: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        for name, least in (
            ("n_inputs", 1),
            ("n_outputs", 1),
            ("min_hidden", 0),
            ("max_hidden", 0),
        ):
            check_integer(name, getattr(self, name), least)
        if self.max_hidden < self.min_hidden:
            raise ValueError(f"min_hidden={self.min_hidden} exceeds max_hidden={self.max_hidden}.")

    @cached_property
    def rules(self) -> Rules:
        """The space as kernels read it."""
        for_outputs = ["inner_product", "identity"] if self.linear_outputs else self.pool.functions
        pairs = self.pool.pairs + Pool.full(for_outputs).pairs
        numbers = pair_numbers(pairs)
        allowed = np.zeros((2, len(ACTIVATIONS), len(OUTPUTS)), bool)
        allowed[np.repeat([0, 1], [len(self.pool), len(pairs) - len(self.pool)]), *numbers.T] = True
        rules = Rules(int(self.min_hidden), len(self.pool), numbers, allowed, int(self.n_inputs))
        if self.reflexes or not self.scaling or set(self.scaling.input_scale) == {1}:
            return rules
        if self.favour_sines and _SINUSOID in self.pool.pairs:
            rules = rules._replace(favoured=self.pool.pairs.index(_SINUSOID))
        return rules._replace(sine=OUTPUTS.number("sine"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The rules hold function numbers, which may have been others where they were pickled.
        vars(self).update({name: value for name, value in state.items() if name != "rules"})

    @property
    def _dimensions(self) -> tuple[int, int, int]:
        return self.n_inputs + self.recurrent * self.max_hidden, self.max_hidden, self.n_outputs

    @property
    def max_links(self) -> int:
        """The size of one network's link mask."""
        n_inputs, max_hidden, n_outputs = map(int, self._dimensions)
        return (max_hidden + n_outputs) * (n_inputs + max_hidden)

    def check_size(self, n_networks: int) -> None:
        """Refuse a population that would exhaust memory."""
        n_neurons = int(self.max_hidden) + int(self.n_outputs)
        each = _LINK_BYTES * self.max_links + _NEURON_BYTES * n_neurons + _NETWORK_BYTES
        subject = f"Evolving {n_networks:,} networks of {self.max_links:,} possible links each"
        check_memory(int(n_networks) * each, subject)

    def blank_genes(self, n_networks: int) -> Genes:
        """Return genes of the right shapes that are all zero."""
        self.check_size(n_networks)
        return blank_genes(n_networks, *self._dimensions)

    def empty_population(self) -> Population:
        """Return a population of no networks."""
        return Population(self.blank_genes(0), self.recurrent, self.scaling)

    def check_shapes(self, population: Population) -> None:
        """Require a population with this space's inputs, hidden slots and outputs."""
        if not isinstance(population, Population):
            raise TypeError(f"Expected a Population, not a {type(population).__name__}.")
        found, wanted = dimensions(population.genes), self._dimensions
        if found != wanted:
            raise ValueError(f"Expected (inputs, hidden slots, outputs) of {wanted}, not {found}.")


@inline
def choices_for(genes: Genes, neuron: int, rules: Rules) -> tuple[int, int]:
    """Return where in ``rules.pairs`` the pairs that a neuron may have start and stop."""
    if neuron < genes.active.shape[1]:
        return 0, rules.n_hidden_pairs
    return rules.n_hidden_pairs, len(rules.pairs)
