"""Minimising any Python function of a network."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from neurodiverse.checks import NotFiniteError, as_floats, check_integer, signature_of
from neurodiverse.network import Errors, Network, Population
from neurodiverse.problems.problem import (
    BlackBox,
    Samples,
    as_descriptors,
    as_errors,
    check_objectives,
    finite_errors,
    matched,
    matched_descriptors,
)

_Outcome = tuple[Errors, Errors | None]  # errors and any descriptors


class Objective(BlackBox):
    """A loss of your own, which is minimised.

    Parameters
    ----------
    loss : callable
        ``loss(network)`` returns a number, or a tuple of several for a Pareto front. NaN,
        infinity and masked values count as the worst. If it has a parameter ``seed`` with no
        default, networks that are compared get the same whole number there, which evens out luck
        and makes runs repeatable. For quality diversity it returns
        ``{"error": number, "descriptors": numbers}``; see `Grid`.
    n_inputs, n_outputs : int
    vectorized : bool, default False
        Call ``loss(population)`` instead, with any number of networks. It returns an array of shape
        (n_networks,) or (n_networks, n_objectives), or a tuple with an array for each objective.
        Descriptors take the same three forms.
    noisy : bool, optional
        Whether a network's loss varies from call to call. By default the best networks are scored
        again in each generation to find out.
    relative : bool, optional
        Whether errors can be compared only within a generation, as in self-play, co-evolution and
        novelty search. Survivors are then scored again with their children, and a vectorized loss
        gets them all in one call. By default a vectorized loss is tested for this.

    Examples
    --------
    >>> import neurodiverse as nd
    >>> def loss(network):
    ...     return abs(network.step([1.0])[0] - 3) + abs(network.step([2.0])[0] - 5)
    >>> result = nd.evolve(nd.Objective(loss, 1, 1), target_error=0.1, random_state=0)
    >>> result.best.step([1.0]).round()
    array([3.], dtype=float32)
    """

    signature_budget = 50, 30

    def __init__(
        self,
        loss: Callable[..., Any],
        n_inputs: int,
        n_outputs: int,
        *,
        vectorized: bool = False,
        noisy: bool | None = None,
        relative: bool | None = None,
    ) -> None:
        if not callable(loss):
            raise TypeError(f"loss must be a function of a network, not a {type(loss).__name__}.")
        check_integer("n_inputs", n_inputs, 1)
        check_integer("n_outputs", n_outputs, 1)
        self.loss, self.n_inputs, self.n_outputs = loss, int(n_inputs), int(n_outputs)
        self.vectorized, self._takes_seed = vectorized, _takes_seed(loss)
        self.noisy = True if noisy is None and self._takes_seed else noisy
        self.relative = None if relative is None and vectorized else bool(relative)
        self.has_own_noise = not self._takes_seed
        self.is_batched = bool(vectorized and relative)

    def __repr__(self) -> str:
        name = getattr(self.loss, "__name__", type(self.loss).__name__)
        return f"<Objective: {name}, {self.n_inputs} inputs, {self.n_outputs} outputs>"

    def play(self, population: Population, seeds: Sequence[int]) -> Samples:
        """Call the loss for each network and seed.

        Parameters
        ----------
        population : Population
        seeds : sequence of int
            The loss gets them if it has a parameter ``seed`` with no default.

        Returns
        -------
        Samples
            The losses, with a huge finite number in place of NaN and infinity, and any descriptors.
        """
        outcomes = [self._call(population, seed) for seed in seeds]
        errors = np.stack(matched([errors for errors, _ in outcomes]), axis=1)
        descriptors = matched_descriptors(outcomes)
        return Samples(errors, descriptors=np.mean(descriptors, axis=0) if descriptors else None)

    def _call(self, population: Population, seed: int) -> _Outcome:
        # The loss gets copies, so that it can neither change the run nor leave memory behind.
        extra = {"seed": seed} if self._takes_seed else {}
        if self.vectorized:
            returned, descriptors = _split(self.loss(population[:], **extra))
            errors = as_errors(returned).T if isinstance(returned, tuple) else as_errors(returned)
            if isinstance(descriptors, tuple):
                descriptors = as_floats("descriptors", descriptors, np.float64).T
        else:
            outcomes = [self._call_one(network, extra) for network in population]
            errors = _rows([row for row, _ in outcomes])
            rows = matched_descriptors([(row[None], described) for row, described in outcomes])
            descriptors = np.concatenate(rows) if rows else None
        errors = finite_errors(errors, len(population))
        check_objectives(errors)
        return errors, None if descriptors is None else as_descriptors(descriptors, len(errors))

    def _call_one(self, network: Network, extra: dict[str, int]) -> _Outcome:
        try:
            returned, descriptors = _split(self.loss(network, **extra))
        except NotFiniteError:  # the network drove the user's simulation out of all bounds
            returned, descriptors = np.inf, None
        if descriptors is not None:
            descriptors = as_floats("descriptors", descriptors, np.float64).reshape(1, -1)
        parts = returned if isinstance(returned, tuple | list) else [returned]
        errors = np.concatenate([np.zeros(0), *(as_errors(part).ravel() for part in parts)])
        return errors, descriptors


def _split(returned: Any) -> tuple[Any, Any]:
    """Return the errors and the descriptors, or None, among what a loss returned."""
    if not isinstance(returned, Mapping):
        return returned, None
    if returned.keys() != {"error", "descriptors"}:
        raise ValueError(
            "A network's error must be a number, or several, or a dictionary with the keys "
            f"'error' and 'descriptors', not one with {list(returned)!r:.200}."
        )
    return returned["error"], returned["descriptors"]


def _rows(rows: list[Errors]) -> Errors:
    """Stack the networks' errors. A lone NaN or infinity stands for all the objectives."""
    counts = {len(row) for row in rows if len(row) != 1 or np.isfinite(row[0])}
    if len(counts) > 1:
        raise ValueError(f"The loss must return a number, or always as many, not {sorted(counts)}.")
    errors = np.empty((len(rows), max(counts, default=1)))
    for position, row in enumerate(rows):
        errors[position] = row
    return errors


def _takes_seed(loss: Callable[..., Any]) -> bool:
    seed = signature_of(loss).parameters.get("seed")
    return seed is not None and seed.default is seed.empty
