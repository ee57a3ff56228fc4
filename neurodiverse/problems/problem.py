"""What the search asks of a problem."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from neurodiverse.checks import Seed, as_floats, as_generator, check_integer, masked_as_nan
from neurodiverse.network import Dataset, Errors, Floats, Indices, Network, Population, Scaling
from neurodiverse.problems.agents import Units

WORST = float(np.finfo(np.float32).max)
"""The error of a network that overflows: last in every ranking, yet safe to add and subtract."""

_USUAL_OBJECTIVES, _MOST_OBJECTIVES = 10, 255  # moocore sorts no more


@runtime_checkable
class Problem(Protocol):
    """Anything that scores networks of a fixed number of inputs and outputs.

    If it has an attribute ``scaling`` that holds a `Scaling`, new networks get that. If it has
    ``relative = True``, its errors are taken as those of such an `Objective`.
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


class Traits(NamedTuple):
    """What a problem tells the search about itself."""

    scaling: Scaling | None = None  # for new networks
    outputs_are_actions: bool = False
    signature_budget: tuple[int, int] = 1000, 30  # the networks in a trial, and the trials
    takes_limit: bool = False  # ``evaluate(population, limit)`` may stop on errors above it
    is_table: bool = False  # its ``identity`` covers all that its errors depend on
    # Some rows of its inputs, as the neurons of networks with a scaling read them.
    inputs: Callable[[Scaling | None], Floats] | None = None
    # All its rows as such networks read them, if its errors are their loss plus this decay.
    table: Callable[[Scaling | None], Dataset] | None = None
    decay: float = 0.0
    refine: Callable[[Population], None] | None = None  # fits networks in place, by gradients
    black_box: BlackBox | None = None  # the problem, if ``evaluate`` only averages its samples
    has_own_noise: bool = False  # so that networks on one seed need not meet the same luck
    step_budget: int | None = None  # of a run by default, if it plays episodes
    target_error: float | None = None  # at which it counts as solved
    relative: bool | None = False  # as for `Objective`
    units: Units | None = None  # in which its networks see and act, if they are policies
    migration: Callable[[], tuple[str, Scaling | None] | None] | None = None  # see `Control`


class Samples(NamedTuple):
    """The outcome of some networks' episodes, or of calls of a loss, which take no steps."""

    errors: Errors  # finite, of shape (n_networks, n_seeds), with any objectives last
    steps: Indices | None = None  # (n_networks,), over all the seeds
    # (n_networks, 2, n_inputs): the sum and the sum of squares of the scaled observations
    moments: Errors | None = None
    descriptors: Errors | None = None  # (n_networks, n_descriptors): means over the seeds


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
    relative: bool | None = False
    signature_budget: tuple[int, int]
    outputs_are_actions = False
    # Whether a call scores its networks together, as a vector environment or a tournament does.
    # Sharing it among workers would change the errors.
    is_batched = False
    step_budget: int | None = None
    has_own_noise = False
    releases_gil = False  # so that its workers can be threads
    target_error: float | None = None  # at which it counts as solved

    @abstractmethod
    def play(self, population: Population, seeds: Sequence[int]) -> Samples:
        """Score each network on each seed."""

    @property
    def traits(self) -> Traits:
        """What the search needs to know."""
        return Traits(
            outputs_are_actions=self.outputs_are_actions,
            signature_budget=self.signature_budget,
            black_box=self if keeps_evaluate(self, BlackBox) else None,
            relative=self.relative,
            has_own_noise=self.has_own_noise,
            step_budget=self.step_budget,
            target_error=self.target_error,
        )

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
        errors = self.play(networks, draw_seeds(n_samples, as_generator(random_state))).errors
        return np.asarray(errors.mean(axis=1))


def check_problem(problem: object) -> None:
    """Require a `Problem`."""
    if not isinstance(problem, Problem):
        raise TypeError(
            "problem must be a problem such as Supervised(X, y) or "
            f"Objective(loss, n_inputs, n_outputs), not a {type(problem).__name__}."
        )


def traits_of(problem: Problem) -> Traits:
    """Return what a problem offers. One of a user's own needs no `traits`."""
    # A wrapper that forwards its attributes cannot promise what the inner problem does.
    if hasattr(type(problem), "traits") and isinstance(traits := problem.traits, Traits):  # type: ignore[attr-defined]
        return traits
    scaling = getattr(problem, "scaling", None)
    return Traits(
        scaling if isinstance(scaling, Scaling) else None,  # a user's class may mean another
        relative=getattr(problem, "relative", None) is True,
    )


def keeps_evaluate(problem: Problem, owner: Any) -> bool:
    """Tell whether a problem scores as its class `owner` does, and not in a user's own way."""
    return getattr(problem.evaluate, "__func__", None) is owner.evaluate


def check_fit(problem: Problem, networks: Population | Network) -> None:
    """Require networks that have a problem's inputs and outputs."""
    if not isinstance(networks, Population | Network):
        raise TypeError(f"Expected a Network or a Population, not a {type(networks).__name__}.")
    if (networks.n_inputs, networks.n_outputs) != (problem.n_inputs, problem.n_outputs):
        raise ValueError(
            f"Networks of {networks.n_inputs} inputs and {networks.n_outputs} outputs "
            f"do not fit {problem}."
        )


def as_errors(errors: Any) -> Errors:
    """Convert what a user's code gave as errors, refusing None and text."""
    if (values := np.asarray(masked_as_nan(errors))).dtype.kind not in "biuf":
        raise ValueError(f"A network's error must be a number, or several, not {errors!r:.200}.")
    return values.astype(np.float64)


def check_objectives(errors: Errors) -> None:
    """Catch errors that were not reduced over their rows, the first of which would pass for all."""
    if errors.ndim == 1 or errors.shape[1] <= _USUAL_OBJECTIVES:
        return
    message = (
        f"There are {errors.shape[1]:,} numbers for a network, and each counts as an objective. "
        "If they are the errors of rows, give their mean or sum."
    )
    if errors.shape[1] > _MOST_OBJECTIVES:
        raise ValueError(f"{message} At most {_MOST_OBJECTIVES} objectives can be ranked.")
    warnings.warn(message, stacklevel=1)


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


def as_descriptors(descriptors: ArrayLike, n_networks: int) -> Errors:
    """Check for a descriptor, or a row of them, for each network. Any not finite become NaN."""
    values = as_floats("descriptors", descriptors, np.float64)
    if values.shape[0] != n_networks or values.ndim > 2 or not values.size:
        raise ValueError(
            f"Expected a row of descriptors for each of {n_networks} networks: {values.shape}."
        )
    return np.where(np.abs(values) <= WORST, values, np.nan).reshape(n_networks, -1)


def matched_descriptors(parts: Sequence[tuple[Errors, Errors | None]]) -> list[Errors] | None:
    """Return the descriptors of some pairs of errors and descriptors, or None if none has any.

    A batch that wholly failed may lack them, and gets NaN.
    """
    widths = sorted({rows.shape[1] for _, rows in parts if rows is not None})
    if not widths:
        return None
    if len(widths) > 1:
        raise ValueError(f"The number of descriptors must not change during a run: {widths}.")
    if any(rows is None and (np.abs(errors) < WORST).any() for errors, rows in parts):
        raise ValueError(
            "Some errors came with descriptors, and some without. Give them from the first "
            "network on, or never. To add them later, begin a new search with start=result."
        )
    return [np.full((len(e), *widths), np.nan) if rows is None else rows for e, rows in parts]


def draw_seeds(n: int, rng: np.random.Generator) -> list[int]:
    """Return seeds that suit any library."""
    return list(rng.integers(2**31, size=n).tolist())
