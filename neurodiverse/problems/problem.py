"""What evolution asks of a problem."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from operator import itemgetter
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from neurodiverse.checks import count_workers
from neurodiverse.network import Errors, Population

WORST = float(np.finfo(np.float32).max)
"""The error of a network that overflows: last in every ranking, yet safe to add and subtract."""

Scorer = Callable[[Population], Errors]


@runtime_checkable
class Problem(Protocol):
    """Anything that scores networks of a fixed number of inputs and outputs."""

    @property
    def n_inputs(self) -> int:
        """The number of inputs."""

    @property
    def n_outputs(self) -> int:
        """The number of outputs."""

    def evaluate(self, population: Population) -> Errors:
        """Return each network's error, of shape (n_networks,); lower is better."""


def check_problem(problem: object) -> None:
    """Require a `Problem`."""
    if not isinstance(problem, Problem):
        kind = type(problem).__name__
        raise TypeError(f"problem must be a problem such as Supervised(X, y), not a {kind}.")


def finite_errors(errors: ArrayLike, n_networks: int) -> Errors:
    """Replace NaN and infinities by `WORST`, so that such a network never wins."""
    values = np.asarray(errors, np.float64)
    if values.shape != (n_networks,):
        raise ValueError(f"Expected one error for each of {n_networks} networks: {values.shape}.")
    return np.where(np.isfinite(values), np.minimum(values, WORST), WORST)


@contextmanager
def threaded(evaluate: Scorer, n_jobs: int | None) -> Iterator[Scorer]:
    """Provide a scorer that shares each population among threads and returns finite errors."""
    n_threads = count_workers(n_jobs)

    def score_whole(population: Population) -> Errors:
        return finite_errors(evaluate(population), len(population))

    def score_in_parts(population: Population) -> Errors:
        n_parts = min(n_threads, len(population))
        edges = [len(population) * part // n_parts for part in range(n_parts + 1)]
        first, *others = (
            Population(population.genes.map(itemgetter(slice(start, stop))))
            for start, stop in pairwise(edges)
        )
        pending = helpers.map(score_whole, others)
        return np.concatenate([score_whole(first), *pending])

    with ThreadPoolExecutor(max(1, n_threads - 1)) as helpers:
        yield score_whole if n_threads == 1 else score_in_parts
