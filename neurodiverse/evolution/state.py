"""The state of a search: its result so far, and the emitters and archive that carry it on."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from deap.tools import Logbook
from numpy.typing import NDArray

from neurodiverse.evolution.pool import Pool
from neurodiverse.evolution.selection import first_errors, pareto_front
from neurodiverse.evolution.signature import Signature
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.jit import kernel
from neurodiverse.network import Errors, Indices, Network, Population, live_links

if TYPE_CHECKING:
    from neurodiverse.evolution.diversity import Grid


@dataclass(eq=False, repr=False)
class Result:
    """What a run has found: what `evolve` returns, and what callbacks and a `Search` show.

    A run updates its one result in every generation. `best` and `front` are copies.

    Attributes
    ----------
    population : Population
        The networks that the search keeps, best first: at most `population_size`, or with
        descriptors the best of each filled cell.
    errors : float64 array of shape (n_networks,)
        With several objectives, of shape (n_networks, n_objectives); the first objective then
        decides which network is called the best.
    space : SearchSpace
    signature : Signature or None
    rng : numpy.random.Generator
    logbook : deap.tools.Logbook
        A record for each generation, the first being 0: ``gen``; ``nevals``, the networks scored;
        ``steps`` of an environment, if there is one; the best network's ``error``, ``hidden``
        neurons and ``links``; the population's ``median`` error; ``pool``, the `Pool` that the
        generation was made with; and ``usage``, how many of the population's hidden neurons have
        each of the activations, and then each of the outputs, of ``pool.functions``.
    is_noisy : bool
        Whether scoring has proved noisy, so that the errors are estimates.
    is_relative : bool
        Whether errors hold only within their generation, so that survivors are scored again.
    n_evaluations, n_steps : int
        What the run has cost so far, signature and checks included: the networks scored, each
        episode counting as one, and the steps of an environment.
    descriptors : float64 array of shape (n_networks, n_descriptors), or None
        Each network's behaviour, in a search for quality diversity.
    grid : Grid or None
        The cells of such a search, with any bounds that it has found.
    """

    population: Population
    errors: Errors
    space: SearchSpace
    signature: Signature | None
    rng: np.random.Generator
    logbook: Logbook = field(default_factory=Logbook)
    is_noisy: bool = False
    is_relative: bool = False
    n_evaluations: int = 0
    n_steps: int = 0
    # The centres and deviations of the inputs that a loss last gave the best network's neurons.
    input_units: Errors | None = None
    descriptors: Errors | None = None
    grid: "Grid | None" = None  # noqa: UP037 (for inspect.signature)

    @property
    def best(self) -> Network:
        """The network with the lowest error so far."""
        self._check_scored()
        return self.population[0]

    @property
    def error(self) -> float:
        """The best network's error."""
        self._check_scored()
        return float(first_errors(self.errors)[0])

    @property
    def front(self) -> Population:
        """The networks that no other beats in every objective, best first."""
        self._check_scored()
        return self.population.take(pareto_front(self.errors))

    @property
    def front_errors(self) -> Errors:
        """The rows of `errors` that belong to `front`."""
        self._check_scored()
        return self.errors[pareto_front(self.errors)]

    @property
    def generation(self) -> int:
        """The number of generations bred so far, or -1 until the first one is scored."""
        return len(self.logbook) - 1

    @property
    def pool(self) -> Pool:
        """The pairs that hidden neurons may use now."""
        return self.space.pool

    def record(self, n_evaluations: int, n_steps: int = 0) -> None:
        """Add the present generation to the logbook."""
        errors, n = first_errors(self.errors), len(self.errors)
        steps = {"steps": n_steps} if self.n_steps else {}
        shown = "error", "median", "hidden", "links", "pool"
        self.logbook.header = ["gen", "nevals", *steps, *shown]
        best = self.population.genes.map(itemgetter(slice(1)))
        self.logbook.record(
            gen=len(self.logbook),
            nevals=n_evaluations,
            **steps,
            error=self.error,
            median=float(errors[n // 2] + errors[(n - 1) // 2]) / 2,
            hidden=int(np.count_nonzero(best.active)),
            links=int(np.count_nonzero(live_links(best))),
            pool=self.pool,
            usage=self._count_functions(),
        )

    def _check_scored(self) -> None:
        if not len(self.errors):
            raise RuntimeError("No network has an error yet. Call ask, and then tell, first.")

    def _count_functions(self) -> tuple[int, ...]:
        genes, functions, counts = self.population.genes, self.pool.functions, []
        for registry, names, numbers in (
            (ACTIVATIONS, functions.activations, genes.activation),
            (OUTPUTS, functions.outputs, genes.output),
        ):
            by_number = np.zeros(len(registry), np.intp)
            _count_hidden(numbers, genes.active, by_number)
            by_name = dict(zip(registry.names, by_number.tolist(), strict=True))
            counts += [by_name[name] for name in names]
        return tuple(counts)

    def __repr__(self) -> str:
        if not len(self.errors):
            return "<Result: no generation yet>"
        return f"<Result: error {self.error:.4g} after {self.generation} generations; {self.best}>"


class Scored(NamedTuple):
    """Some networks, with their errors and what else their scoring told of each."""

    population: Population
    errors: Errors  # (n_networks,) or (n_networks, n_objectives)
    steps: Indices | None = None  # as in `Samples`
    moments: Errors | None = None
    descriptors: Errors | None = None

    def view(self, start: int, stop: int) -> Scored:
        """Return some consecutive networks, without copying them."""
        if stop - start == len(self.errors):
            return self
        rest: Any = (None if array is None else array[start:stop] for array in self[1:])
        return Scored(view_of(self.population, start, stop), *rest)


class Scores(NamedTuple):
    """What an evaluator reports of the networks that a search asked for."""

    scored: Scored
    # New errors of the first so many of the result's networks. The others are stale, and leave.
    member_errors: Errors | None = None
    is_noisy: bool = False
    is_relative: bool = False
    inputs: Errors | None = None  # the rows that the best network met, if they were asked for


class Request(NamedTuple):
    """What a search tells an evaluator beside the networks."""

    limit: float = np.inf  # errors above this need not be exact
    starts_generation: bool = True
    handles_noise: bool = False  # so that it wants one shared sample, and no race
    wants_inputs: bool = False


class Component:
    """A part of a search that may remember things from one generation to the next.

    Attributes
    ----------
    state : dict
        All that it remembers: numbers, arrays, populations and dictionaries of those. A checkpoint
        stores this.
    """

    def __init__(self) -> None:
        self.state: dict[str, Any] = {}


class Emitter(Component, ABC):
    """Proposes networks, and may learn from their errors.

    Attributes
    ----------
    reads_errors : bool
        Whether `tell` needs exact errors, even of networks that are too poor for the archive.
    """

    reads_errors = True

    def batch_size(self, run: Result) -> int | None:
        """Return how many networks it would best propose next; None for a whole generation."""
        return None

    @abstractmethod
    def ask(self, run: Result, n: int) -> Population:
        """Return `n` new networks of ``run.space``, drawing only from ``run.rng``."""

    def tell(self, children: Scored) -> None:
        """Learn from the errors of the networks that `ask` returned last."""

    def continue_from_best(self) -> None:
        """Take note that the run's best network is new, and came from elsewhere."""


class Archive(Component, ABC):
    """Decides which networks a search keeps."""

    @property
    def grid(self) -> Grid | None:
        """The cells that it fills, if it has any."""
        return None

    @property
    def n_rescored(self) -> int:
        """How many of the first members it wants scored again beside the next children."""
        return 0

    @abstractmethod
    def add(self, members: Scored, children: Scored, rng: np.random.Generator) -> Scored:
        """Return copies of the members and children that stay, best first.

        There are no members at first, and only the first few if their errors went stale. The first
        `n_rescored` have new errors.
        """

    def threshold(self, members: Scored) -> float:
        """Return an error above which a child cannot stay, so that its scoring may stop early."""
        return np.inf


def view_of(networks: Population, start: int, stop: int) -> Population:
    """Return some consecutive networks, which share the population's memory."""
    if stop - start == len(networks):
        return networks
    return networks.like(networks.genes.map(lambda array: array[start:stop]))


@kernel
def _count_hidden(numbers: NDArray[np.int32], active: NDArray[np.bool_], counts: Indices) -> None:
    for slot in range(active.shape[1]):
        for network in range(len(active)):
            if 0 <= numbers[network, slot] < len(counts):  # a callback may have changed it
                counts[numbers[network, slot]] += active[network, slot]
