"""Minimising any Python function of a network."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from neurodiverse.checks import check_integer
from neurodiverse.network import Errors, Population
from neurodiverse.problems.blackbox import BlackBox
from neurodiverse.problems.problem import finite_errors


class Objective(BlackBox):
    """A loss of your own, which is minimised.

    Parameters
    ----------
    loss : callable
        ``loss(network)`` returns a number, or a tuple of several for a Pareto front. NaN and
        infinity count as the worst. If it has a parameter ``seed`` with no default, networks that
        are compared get the same whole number there, which evens out luck and makes runs
        repeatable.
    n_inputs, n_outputs : int
    vectorized : bool, default False
        Call ``loss(population)`` instead, with any number of networks. It returns an array of shape
        (n_networks,) or (n_networks, n_objectives).
    noisy : bool, optional
        Whether a network's loss varies from call to call. By default the best networks are scored
        again in each generation to find out.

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
    ) -> None:
        if not callable(loss):
            raise TypeError(f"loss must be a function of a network, not a {type(loss).__name__}.")
        check_integer("n_inputs", n_inputs, 1)
        check_integer("n_outputs", n_outputs, 1)
        self.loss, self.n_inputs, self.n_outputs = loss, int(n_inputs), int(n_outputs)
        self.vectorized, self._takes_seed = vectorized, _takes_seed(loss)
        self.noisy = True if noisy is None and self._takes_seed else noisy

    def __repr__(self) -> str:
        name = getattr(self.loss, "__name__", type(self.loss).__name__)
        return f"<Objective: {name}, {self.n_inputs} inputs, {self.n_outputs} outputs>"

    def sample(self, population: Population, seeds: Sequence[int]) -> Errors:
        """Call the loss for each network and seed; see `BlackBox.sample`."""
        return np.stack([self._call(population, seed) for seed in seeds], axis=1)

    def _call(self, population: Population, seed: int) -> Errors:
        # The loss gets copies, so that it can neither change the run nor leave memory behind.
        extra = {"seed": seed} if self._takes_seed else {}
        if self.vectorized:
            returned = self.loss(population[:], **extra)
        else:
            returned = [self.loss(network, **extra) for network in population]
        with suppress(ValueError):  # rows of different lengths
            errors = np.asarray(returned)
            if errors.dtype.kind in "biuf" and errors.shape[:1] == (len(population),):
                is_single = errors.size == len(population)
                return finite_errors(errors.ravel() if is_single else errors, len(population))
        raise ValueError(
            "The loss must return a number, or always the same few numbers, for each network. "
            f"For {len(population)} networks it returned {returned!r:.200}"
        )


def _takes_seed(loss: Callable[..., Any]) -> bool:
    seed = inspect.signature(loss).parameters.get("seed")
    return seed is not None and seed.default is seed.empty
