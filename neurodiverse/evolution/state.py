"""A run between two generations."""

from dataclasses import dataclass, field
from operator import itemgetter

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


@dataclass(eq=False, repr=False)
class Result:
    """All there is to a run: what `evolve` returns, and what callbacks see on the way.

    Attributes
    ----------
    population : Population
        The present generation, best first.
    errors : float64 array of shape (population_size,)
        With several objectives, of shape (population_size, n_objectives); the first objective
        then decides which network is called the best.
    space : SearchSpace
    signature : Signature or None
    rng : numpy.random.Generator
    logbook : deap.tools.Logbook
        A record for each generation, the random first one being 0: ``gen``; ``nevals``, the
        networks scored; the best network's ``error``, ``hidden`` neurons and ``links``; the
        population's ``median`` error; ``pool``, the `Pool` that the generation was made with; and
        ``usage``, how many of the population's hidden neurons have each of the activations, and
        then each of the outputs, of ``pool.functions``.
    is_noisy : bool
        Whether scoring has proved noisy, so that the errors are estimates.
    """

    population: Population
    errors: Errors
    space: SearchSpace
    signature: Signature | None
    rng: np.random.Generator
    logbook: Logbook = field(default_factory=Logbook)
    is_noisy: bool = False

    @property
    def best(self) -> Network:
        """The network with the lowest error so far."""
        return self.population[0]

    @property
    def error(self) -> float:
        """The best network's error."""
        return float(first_errors(self.errors)[0])

    @property
    def front(self) -> Population:
        """The networks that no other beats in every objective, best first."""
        return self.population.take(pareto_front(self.errors))

    @property
    def front_errors(self) -> Errors:
        """The rows of `errors` that belong to `front`."""
        return self.errors[pareto_front(self.errors)]

    @property
    def generation(self) -> int:
        """The number of generations bred so far."""
        return len(self.logbook) - 1

    @property
    def pool(self) -> Pool:
        """The pairs that hidden neurons may use now."""
        return self.space.pool

    def record(self, n_evaluations: int) -> None:
        """Add the present generation to the logbook."""
        errors, n = first_errors(self.errors), len(self.errors)
        self.logbook.header = ["gen", "nevals", "error", "median", "hidden", "links", "pool"]
        best = self.population.genes.map(itemgetter(slice(1)))
        self.logbook.record(
            gen=len(self.logbook),
            nevals=n_evaluations,
            error=self.error,
            median=float(errors[n // 2] + errors[(n - 1) // 2]) / 2,
            hidden=int(np.count_nonzero(best.active)),
            links=int(np.count_nonzero(live_links(best))),
            pool=self.pool,
            usage=self._count_functions(),
        )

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
        return f"<Result: error {self.error:.4g} after {self.generation} generations; {self.best}>"


@kernel
def _count_hidden(numbers: NDArray[np.int32], active: NDArray[np.bool_], counts: Indices) -> None:
    for slot in range(active.shape[1]):
        for network in range(len(active)):
            if 0 <= numbers[network, slot] < len(counts):  # a callback may have changed it
                counts[numbers[network, slot]] += active[network, slot]
