"""Problems that run Python code for each network, and so are costly and perhaps noisy."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TypeGuard

import numpy as np

from neurodiverse.checks import Seed, as_generator, check_integer
from neurodiverse.network import Errors, Network, Population, Scaling
from neurodiverse.problems.problem import check_fit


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
