"""What evolution asks of a problem."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from neurodiverse.network import Errors, Network, Population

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
        """Return each network's error, of shape (n_networks,); lower is better.

        With several objectives the shape is (n_networks, n_objectives).
        """


def check_problem(problem: object) -> None:
    """Require a `Problem`."""
    if not isinstance(problem, Problem):
        kind = type(problem).__name__
        raise TypeError(f"problem must be a problem such as Supervised(X, y), not a {kind}.")


def check_fit(problem: Problem, networks: Population | Network) -> None:
    """Require networks that have a problem's inputs and outputs."""
    if not isinstance(networks, Population | Network):
        raise TypeError(f"Expected a Network or a Population, not a {type(networks).__name__}.")
    if (networks.n_inputs, networks.n_outputs) != (problem.n_inputs, problem.n_outputs):
        raise ValueError(
            f"Networks of {networks.n_inputs} inputs and {networks.n_outputs} outputs "
            f"do not fit {problem}."
        )


def finite_errors(errors: ArrayLike, n_networks: int) -> Errors:
    """Check for an error, or a row of them, for each network; NaN and infinities become `WORST`."""
    values = np.asarray(errors, np.float64)
    if values.shape[:1] != (n_networks,) or values.ndim > 2 or not values.size:
        raise ValueError(f"Expected one error for each of {n_networks} networks: {values.shape}.")
    return np.where(np.isfinite(values), np.minimum(values, WORST), WORST)
