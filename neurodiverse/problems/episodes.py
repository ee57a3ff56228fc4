"""Playing many episodes in step, with one compiled call a step for those that are still live."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from neurodiverse.network import Population
from neurodiverse.problems.agents import (
    Choice,
    Doubles,
    Observations,
    Range,
    act,
    blank_agents,
    wrap,
)


class Episodes:
    """Some episodes for each of some networks, to be played once, for at most `limit` steps."""

    def __init__(
        self,
        networks: Population,
        n_each: int,
        observations: Observations,
        actions: Choice | Range,
        limit: int,
    ) -> None:
        self._agents = blank_agents(networks, n_each, observations, actions)
        self._parcel, self._actions, self._limit = wrap(self._agents), actions, limit
        self._seen = self._agents.observations.reshape(len(self), *observations.centre.shape)
        self._penalties = np.zeros(len(self))

    def __len__(self) -> int:
        return len(self._agents.is_live)

    def play_apart(self, envs: Sequence[Any], seeds: Sequence[int]) -> Doubles:
        """Play each episode in an environment of its own, and return the total rewards."""
        seen, is_live, totals = self._seen, self._agents.is_live, [np.float64(0)] * len(self)
        for episode, (env, seed) in enumerate(zip(envs, seeds, strict=True)):
            seen[episode] = env.reset(seed=seed)[0]
        steps = [env.step for env in envs]
        for _ in range(self._limit):
            actions, live = self._act(), is_live.nonzero()[0].tolist()
            if not live:
                break
            actions = actions.tolist() if isinstance(self._actions, Choice) else actions
            for episode in live:
                seen[episode], reward, terminated, truncated, _ = steps[episode](actions[episode])
                totals[episode] += reward
                if terminated or truncated:
                    is_live[episode] = False
        return self._penalties + [total.item() for total in totals]

    def play_together(self, vector: Any, seed: int) -> Doubles:
        """Do the same in a vector environment, ignoring whatever follows each first episode."""
        is_live, totals = self._agents.is_live, np.zeros(len(self))
        self._seen[:] = vector.reset(seed=seed)[0]
        for _ in range(self._limit):
            self._seen[:], rewards, terminated, truncated, _ = vector.step(self._act())
            np.add(totals, np.asarray(rewards), out=totals, where=is_live)
            is_live[np.logical_or(terminated, truncated)] = False
            if not is_live.any():
                break
        return self._penalties + totals

    def _act(self) -> Any:
        """Return the actions in a new array, since an environment may keep them."""
        if not act(self._parcel):  # a policy drove its simulation out of all bounds
            is_broken = self._agents.is_live & ~np.isfinite(self._agents.observations).all(axis=1)
            self._agents.is_live[is_broken], self._penalties[is_broken] = False, np.nan
            act(self._parcel)
        if isinstance(self._actions, Choice):
            return self._agents.choices.copy()
        bound = self._actions.low
        return self._agents.amounts.astype(bound.dtype).reshape(-1, *bound.shape)
