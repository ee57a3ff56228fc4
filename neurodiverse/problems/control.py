"""Maximising the reward in a Gymnasium environment."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from neurodiverse.checks import check_integer
from neurodiverse.network import Network, Population, Scaling
from neurodiverse.problems.agents import Episodes, Range, Units
from neurodiverse.problems.policy import Policy
from neurodiverse.problems.problem import BlackBox, Samples, Traits, finite_errors
from neurodiverse.simd import WIDTH

try:
    from neurodiverse.problems.environments import (
        NativeVectors,
        PlainEnvironments,
        open_environments,
    )
    from neurodiverse.problems.exploration import Explorer, random_actions, slices
except ImportError as error:
    raise ImportError('Control needs Gymnasium: pip install "neurodiverse[control]"') from error

_STEPS_WITHOUT_LIMIT = 10_000
_IGNORES_SEED = (
    "The environment ignores the seed given to reset, or remembers earlier episodes. Runs cannot "
    "be repeated, and each Control scales its observations a little differently, so save the "
    "policy and not just its network."
)


class Control(BlackBox):
    """A Gymnasium environment. A network's error is minus its mean total reward in an episode.

    Parameters
    ----------
    env : str, callable or gymnasium.vector.VectorEnv
        An id, or a function that makes a new environment each time it is called; or a vector
        environment or a pool of envpool, or a function that makes one. Observations must be a
        ``Box``, ``Discrete``, ``MultiDiscrete``, ``MultiBinary`` or a ``Tuple`` of ``Discrete``,
        and actions ``Discrete``, ``MultiDiscrete``, ``MultiBinary`` or a ``Box`` of floats.
    max_steps : int, optional
        The most steps in an episode; for an id, it replaces the registered time limit. By default
        that limit holds, or 10,000 steps if there is none.

    Attributes
    ----------
    n_inputs, n_outputs : int
    target_error : float or None
        Minus the registered ``reward_threshold``. It is None if the time limit is not the
        registered one, or if a wrapper may change the rewards.
    n_setup_steps : int
        The steps that it took to learn the scale of the observations and actions.

    Examples
    --------
    >>> import neurodiverse as nd
    >>> problem = nd.Control("CartPole-v1")
    >>> result = nd.evolve(problem, target_error=-475, random_state=0)
    >>> problem.policy(result.best)([0.0, 0.0, 0.1, 1.0])
    1
    """

    noisy = outputs_are_actions = True
    signature_budget, step_budget = (20, 20), 3_000_000

    def __init__(self, env: Any, *, max_steps: int | None = None) -> None:
        if max_steps is not None:
            check_integer("max_steps", max_steps, 1)
        self._envs = envs = open_environments(env, max_steps)
        self._name, own_limit, threshold = envs.task
        self._limit = max_steps or own_limit or _STEPS_WITHOUT_LIMIT
        if threshold is not None and max_steps in (None, own_limit):
            self.target_error = -float(threshold)
        explorer = Explorer(envs, self._limit)
        self._actions = explorer.learn_actions()
        draws = random_actions(envs.action_space, self._actions)
        self._observations, self._trace = explorer.learn_observations(draws)
        if not envs.stock.reuses:
            with envs.stock.lend(1) as (new,):
                if explorer.explore(new, draws)[1] != self._trace:
                    self._trace = ""
                    warnings.warn(_IGNORES_SEED, stacklevel=2)
        self._native = native = NativeVectors.of(envs) if isinstance(env, str) else None
        if native:
            with native.lend_plain() as used, native.lend_plain() as new:
                explorer.random_steps(used, draws, 1)
                native.reuses = explorer.leaves_no_trace(used, new, draws)
        self.n_inputs, self.n_outputs = self._observations.centre.size, self._actions.n_outputs
        self.n_setup_steps = explorer.n_steps
        self.is_batched = native is not None or not isinstance(envs, PlainEnvironments)

    def __repr__(self) -> str:
        return f"<Control: {self._name}, {self.n_inputs} inputs, {self.n_outputs} outputs>"

    @property
    def traits(self) -> Traits:
        """What the search needs to know."""
        units = Units(self._observations, self._actions)
        return super().traits._replace(units=units, migration=self.migration)

    def policy(self, network: Network) -> Policy:
        """Return what acts in this environment as a network did in the search.

        Parameters
        ----------
        network : Network

        Returns
        -------
        Policy
        """
        if not isinstance(network, Network):
            raise TypeError(f"Expected a Network, such as result.best, not {network!r:.100}.")
        return Policy(network, self._observations, self._actions)

    def identity(self) -> str:
        """Return what a checkpoint knows this problem by: its name, and how it met chance."""
        identity = f"{self._name} {self._limit} {self._trace}"
        if isinstance(self._actions, Range) and self._actions.scale is not None:
            identity += f" {self._actions.table.tolist()}"
        return identity

    def migration(self) -> tuple[str, Scaling | None] | None:
        """Return this problem's identity in checkpoints of format 1, if that was another one.

        Their networks span the declared bounds. The scaling makes them act here as they did there.
        """
        actions, now = self._actions, self._observations
        is_plain = isinstance(self._envs, PlainEnvironments)
        if not is_plain or not isinstance(actions, Range) or actions.scale is None:
            return None
        explorer, space = Explorer(self._envs, self._limit), self._envs.action_space
        try:
            with self._envs.stock.lend(2) as (env, other), np.errstate(all="ignore"):
                then, trace = explorer.explore(env, space)
                if explorer.explore(other, space)[1] != trace:  # it ignores its seed
                    trace = ""
        except ValueError, OverflowError:  # so no such run can have started
            return None
        scaling = Units(then, Range(actions.low, actions.high)).convert(None, Units(now, actions))
        return f"{self._name} {self._limit} {trace}", scaling

    def play(self, population: Population, seeds: Sequence[int]) -> Samples:
        """Play an episode for each network and seed.

        Parameters
        ----------
        population : Population
        seeds : sequence of int
            A native vector environment starts all its episodes from one of them, and a pool of
            envpool takes none.

        Returns
        -------
        Samples
            Minus each episode's total reward. The errors are always finite. Steps and moments
            cover only these episodes, and not what a vector environment does after them.
        """
        envs = self._native or self._envs
        totals = np.empty((len(population), len(seeds)))
        steps = np.zeros(len(population), np.intp)
        moments = np.zeros((len(population), 2, self.n_inputs))
        rules = self._observations, self._actions, self._limit
        for lanes in slices(len(seeds), min(WIDTH, envs.capacity)):
            some = list(seeds[lanes])
            for rows in slices(len(population), envs.capacity // len(some)):
                networks = population[rows]
                episodes = Episodes(networks, len(some), *rules)
                totals[rows, lanes] = envs.play(episodes, some * len(networks)).reshape(
                    -1, len(some)
                )
                steps[rows] += episodes.n_steps
                moments[rows] += episodes.moments
        errors = finite_errors(-totals.ravel(), totals.size).reshape(totals.shape)
        return Samples(errors, steps, moments)
