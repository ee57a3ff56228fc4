"""What the search asks of a problem."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Protocol, TypeGuard, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from neurodiverse.checks import Seed, as_generator, check_integer, masked_as_nan
from neurodiverse.network import Errors, Network, Population, Scaling

WORST = float(np.finfo(np.float32).max)
"""The error of a network that overflows: last in every ranking, yet safe to add and subtract."""

Scorer = Callable[..., Errors]
"""Scores a population. Some also take a limit, as `Supervised.evaluate` does."""


@runtime_checkable
class Problem(Protocol):
    """Anything that scores networks of a fixed number of inputs and outputs.

    If it has an attribute ``scaling`` that holds a `Scaling`, new networks get that.
    """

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
        raise TypeError(
            "problem must be a problem such as Supervised(X, y) or "
            f"Objective(loss, n_inputs, n_outputs), not a {type(problem).__name__}."
        )


def scaling_of(problem: Problem) -> Scaling | None:
    """Return the scaling that a problem offers new networks."""
    scaling = getattr(problem, "scaling", None)
    return scaling if isinstance(scaling, Scaling) else None  # a user's class may mean another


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
    """Check for an error, or a row of them, for each network. One not finite makes all `WORST`."""
    values = np.asarray(masked_as_nan(errors), np.float64)
    if values.shape[:1] != (n_networks,) or values.ndim > 2 or not values.size:
        raise ValueError(f"Expected one error for each of {n_networks} networks: {values.shape}.")
    rows = values.reshape(n_networks, -1)
    is_finite = np.isfinite(rows)
    rows = np.minimum(rows, WORST)
    if not is_finite.all():
        rows[~is_finite.all(axis=1)] = WORST
    return rows[:, 0] if rows.shape[1] == 1 else rows


def matched(parts: Sequence[Errors]) -> list[Errors]:
    """Give some batches of errors the same objectives. One that wholly failed may lack them."""
    widest = max(parts, key=np.ndim)
    if widest.ndim == 1:
        return list(parts)
    errors = [
        np.full((len(part), *widest.shape[1:]), WORST) if (part >= WORST).all() else part
        for part in parts
    ]
    if any(part.shape[1:] != widest.shape[1:] for part in errors):
        raise ValueError("The number of objectives must not change during a run.")
    return errors


class BlackBox(ABC):
    """A problem that scores networks on *samples*, each of which has a seed.

    Attributes
    ----------
    n_inputs, n_outputs : int
    noisy : bool or None
        Whether a network's error differs from sample to sample; None if that is not known.
    """

    n_inputs: int
    n_outputs: int
    noisy: bool | None
    signature_budget: tuple[int, int]  # the networks in a trial, and the trials
    outputs_are_actions = False
    # Whether a call costs much the same for few samples as for many, and draws for all of them
    # from one generator. Sharing it among workers would change the errors.
    is_batched = False

    @abstractmethod
    def sample(self, population: Population, seeds: Sequence[int]) -> Errors:
        """Return finite errors of shape (n_networks, n_seeds), with any objectives last."""

    def migration(self) -> tuple[str, Scaling] | None:
        """Return what a checkpoint of format 1 needs to resume here, if anything."""
        return None

    def evaluate(
        self, population: Population | Network, n_samples: int | None = None, random_state: Seed = 0
    ) -> Errors:
        """Score networks on the same seeds; in a vector environment, each has its own.

        Parameters
        ----------
        population : Population or Network
        n_samples : int, optional
            How many episodes, or calls of the loss, to average: 10 if the problem is known to be
            noisy, and otherwise 1.
        random_state : int or numpy.random.Generator, default 0

        Returns
        -------
        float64 array of shape (n_networks,) or (n_networks, n_objectives)
        """
        check_fit(self, population)
        n_samples = (10 if self.noisy else 1) if n_samples is None else n_samples
        check_integer("n_samples", n_samples, 1)
        networks = Population([population])
        errors = self.sample(networks, draw_seeds(n_samples, as_generator(random_state)))
        return np.asarray(errors.mean(axis=1))


def is_sampled(problem: object) -> TypeGuard[BlackBox]:
    """Tell whether a problem is scored through `BlackBox.sample`, and not in a user's own way."""
    return isinstance(problem, BlackBox) and type(problem).evaluate is BlackBox.evaluate


def draw_seeds(n: int, rng: np.random.Generator) -> list[int]:
    """Return seeds that suit any library."""
    return list(rng.integers(2**31, size=n).tolist())
