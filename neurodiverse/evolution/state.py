"""A run between two generations."""

from dataclasses import dataclass, field

import numpy as np
from deap.tools import Logbook

from neurodiverse.evolution.pool import Pool
from neurodiverse.evolution.signature import Signature
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.network import Errors, Network, Population


@dataclass(eq=False, repr=False)
class Result:
    """All there is to a run: what `evolve` returns, and what callbacks see on the way.

    Attributes
    ----------
    population : Population
        The present generation, best first.
    errors : float64 array of shape (population_size,)
    space : SearchSpace
    signature : Signature or None
    rng : numpy.random.Generator
    logbook : deap.tools.Logbook
        A record for each generation, the random first one being 0: ``gen``; ``nevals``, the
        networks scored; the best network's ``error``, ``hidden`` neurons and ``links``; the
        population's ``median`` error; and ``pool``, the `Pool` that the generation was made with.
    """

    population: Population
    errors: Errors
    space: SearchSpace
    signature: Signature | None
    rng: np.random.Generator
    logbook: Logbook = field(default_factory=Logbook)

    @property
    def best(self) -> Network:
        """The network with the lowest error so far."""
        return self.population[0]

    @property
    def error(self) -> float:
        """The best network's error."""
        return float(self.errors[0])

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
        n = len(self.errors)
        self.logbook.header = ["gen", "nevals", "error", "median", "hidden", "links", "pool"]
        best = self.best
        self.logbook.record(
            gen=len(self.logbook),
            nevals=n_evaluations,
            error=self.error,
            median=float(self.errors[n // 2] + self.errors[(n - 1) // 2]) / 2,
            hidden=best.n_hidden,
            links=best.n_links,
            pool=self.pool,
        )

    def __repr__(self) -> str:
        return f"<Result: error {self.error:.4g} after {self.generation} generations; {self.best}>"
