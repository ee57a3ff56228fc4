"""Maximising the reward in a Gymnasium environment."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from neurodiverse.checks import check_integer
from neurodiverse.network import Errors, Network, Population, Scaling
from neurodiverse.problems.agents import Episodes, Range, Units
from neurodiverse.problems.policy import Policy
from neurodiverse.problems.problem import BlackBox, Samples, Traits, finite_errors
from neurodiverse.simd import WIDTH

try:
    import gymnasium

    from neurodiverse.problems.environments import (
        STEPS_WITHOUT_LIMIT,
        StepCounter,
        Stock,
        calibrate,
        explore,
        leaves_no_trace,
        make_vector,
        makers,
        random_actions,
        read_actions,
        reward_threshold,
    )
except ImportError as error:
    raise ImportError('Control needs Gymnasium: pip install "neurodiverse[control]"') from error

_PLAIN_AT_ONCE, _VECTOR_AT_ONCE = 64, 1024  # episodes
_IGNORES_SEED = (
    "The environment ignores the seed given to reset. Runs cannot be repeated, and each Control "
    "scales its observations a little differently, so save the policy and not just its network."
)


class Control(BlackBox):
    """A Gymnasium environment. A network's error is minus its mean total reward in an episode.

    Parameters
    ----------
    env : str or callable
        An id, or a function that makes a new environment each time it is called. Observations must
        be a ``Box``, and actions ``Discrete`` or a ``Box`` of floats.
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
    signature_budget, step_budget = (20, 20), 1_000_000

    def __init__(self, env: str | Callable[[], Any], *, max_steps: int | None = None) -> None:
        if max_steps is not None:
            check_integer("max_steps", max_steps, 1)
        make, self._vector_spec = makers(env, max_steps)
        self._stock = Stock(make)
        with self._stock.lend(2) as (first, second):
            if not isinstance(first, gymnasium.Env):
                raise TypeError(f"The function must return a gymnasium.Env, not {first!r:.100}.")
            if first.unwrapped is getattr(second, "unwrapped", None):
                raise ValueError("The function must make a new environment each time.")
            space, spec = first.action_space, first.spec
            self._name = spec.id if spec else type(first.unwrapped).__name__
            own_limit = spec.max_episode_steps if spec else None
            self._limit = max_steps or own_limit or STEPS_WITHOUT_LIMIT
            threshold = reward_threshold(first, self._limit, isinstance(env, str))
        self.target_error = None if threshold is None else -float(threshold)
        counter = StepCounter(make)
        stock = Stock(counter)
        with stock.lend(2) as (first, second):
            self._actions = read_actions(space)
            if isinstance(self._actions, Range):
                self._actions = calibrate(self._actions, counter, self._limit)
            draws = random_actions(space, self._actions)
            self._observations, self._trace = explore(first, draws)
            # A wrapper that normalises, say, would make each episode depend on those before it.
            stock.reuses = leaves_no_trace(first, second, draws)
        self._stock = Stock(make, stock.reuses)
        if not stock.reuses:
            with stock.lend(1) as (new,):
                if explore(new, draws)[1] != self._trace:
                    self._trace = ""
                    warnings.warn(_IGNORES_SEED, stacklevel=2)
        self.n_inputs, self.n_outputs = self._observations.centre.size, self._actions.n_outputs
        self.n_setup_steps = counter.n_steps
        self.is_batched = self._vector_spec is not None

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
        if not isinstance(actions, Range) or actions.scale is None:
            return None
        try:
            with self._stock.lend(2) as (env, other), np.errstate(all="ignore"):
                then, trace = explore(env, env.action_space)
                if explore(other, other.action_space)[1] != trace:  # it ignores its seed
                    trace = ""
        except (ValueError, OverflowError):  # so no such run can have started
            return None
        scaling = Units(then, Range(actions.low, actions.high)).convert(None, Units(now, actions))
        return f"{self._name} {self._limit} {trace}", scaling

    def play(self, population: Population, seeds: Sequence[int]) -> Samples:
        """Play an episode for each network and seed.

        Parameters
        ----------
        population : Population
        seeds : sequence of int
            A vector environment starts all its episodes from one of them.

        Returns
        -------
        Samples
            Minus each episode's total reward. The errors are always finite. Steps and moments
            cover only these episodes, and not what a vector environment does after them.
        """
        at_once = _PLAIN_AT_ONCE if self._vector_spec is None else _VECTOR_AT_ONCE
        totals = np.empty((len(population), len(seeds)))
        steps = np.zeros(len(population), np.intp)
        moments = np.zeros((len(population), 2, self.n_inputs))
        rules = self._observations, self._actions, self._limit
        for lanes in _slices(len(seeds), WIDTH):
            for rows in _slices(len(population), at_once // len(seeds[lanes])):
                episodes = Episodes(population[rows], len(seeds[lanes]), *rules)
                totals[rows, lanes] = self._play(episodes, seeds[lanes])
                steps[rows] += episodes.n_steps
                moments[rows] += episodes.moments
        errors = finite_errors(-totals.ravel(), totals.size).reshape(totals.shape)
        return Samples(errors, steps, moments)

    def _play(self, episodes: Episodes, seeds: Sequence[int]) -> Errors:
        if self._vector_spec is None:
            with self._stock.lend(len(episodes)) as envs:
                totals = episodes.play_apart(envs, list(seeds) * len(episodes.n_steps))
        else:
            with closing(make_vector(self._vector_spec, len(episodes))) as vector:
                totals = episodes.play_together(vector, seeds[0])
        return totals.reshape(-1, len(seeds))


def _slices(n: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, n, step)]
