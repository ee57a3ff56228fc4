"""Learning an environment's spaces, and the scale of things in them, before a search.

Bounds of ±1e6 may be a formality around actions near 1, or the newtons that a rocket needs. Only
the rewards can tell, so random linear policies try each power of ten. The largest amplitude that
gains at least half as much as any other sets the scale.
"""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from neurodiverse.network import Genes, Population, blank_genes
from neurodiverse.problems.agents import (
    RANDOM_EPISODE,
    RANDOM_STEPS,
    UNBOUNDED,
    Actions,
    Choices,
    Doubles,
    Episodes,
    Observations,
    Range,
)
from neurodiverse.problems.environments import Environments
from neurodiverse.randomness import seeded_globally

_MAX_INPUTS = 4096
_LEEWAY = 10  # the factor by which the scale of an action may be off, and evolution still do well
_N_POLICIES = 24
_MAX_STEPS = 500
_LEAST_AMPLITUDE = 0.01
_RUINOUS = 1000  # a loss of this many times the total reward at rest

_Space = spaces.Space[Any]


class Explorer:
    """Plays at random in some environments, and counts its steps in `n_steps`."""

    def __init__(self, envs: Environments, limit: int) -> None:
        self._envs, self._limit, self.n_steps = envs, limit, 0
        self._categories = _read_categories(envs.observation_space)

    def learn_actions(self) -> Actions:
        """Return the rule that turns outputs into actions."""
        actions = _read_actions(self._envs.action_space)
        return self._calibrate(actions) if isinstance(actions, Range) else actions

    def learn_observations(self, draws: _Space) -> tuple[Observations, str]:
        """Explore, and also settle whether the environments can be used again."""
        with self._envs.stock.lend(2) as (first, second):
            found = self.explore(first, draws)
            if self._envs.takes_seeds:
                # A wrapper that normalises, say, makes each episode depend on those before it.
                self._envs.stock.reuses = self.leaves_no_trace(first, second, draws)
        return found

    def explore(self, env: Any, draws: _Space) -> tuple[Observations, str]:
        """Act at random; return a scaling for the observations, and a summary of what happened."""
        space, categories = self._envs.observation_space, self._categories
        seen, rewards = self.random_steps(env, draws, RANDOM_STEPS)
        shape = categories.n.shape if categories else space.shape
        if seen.shape[1:] != shape or not np.isfinite(seen).all():
            raise ValueError(f"The environment's observations are not finite numbers of {space}.")
        numbers = np.append(seen.std(axis=0), rewards.mean())
        summary = " ".join(f"{number:.5g}" for number in numbers)
        if categories:
            categories.check(seen)
            return Observations.one_hot(categories), summary
        if isinstance(space, spaces.Box):
            width = space.high.astype(np.float64) / 2 - space.low / 2
            return Observations.from_random_play(seen, width), summary
        return Observations(np.zeros(shape), np.ones(shape)), summary

    def leaves_no_trace(self, used: Any, new: Any, draws: _Space) -> bool:
        """Tell whether an environment that has been used still behaves like a new one."""
        first, second = (self.random_steps(env, draws, 1) for env in (used, new))
        return all(map(np.array_equal, first, second, strict=True))

    @seeded_globally(0)
    def random_steps(self, env: Any, draws: _Space, least: int) -> tuple[Doubles, Doubles]:
        """Play whole episodes at random; return the observations and the rewards."""
        actions = copy.deepcopy(draws)  # environments may share one, and its generator
        actions.seed(0)
        seen: list[Doubles] = []
        rewards: list[float] = []
        while len(rewards) < least:
            seen.append(np.array(env.reset(seed=len(seen))[0], np.float64))
            for _ in range(RANDOM_EPISODE):
                if len(outcome := env.step(actions.sample())) != 5:
                    raise ValueError(
                        "step must return observation, reward, terminated, truncated, info."
                    )
                observation, reward, terminated, truncated, _ = outcome
                seen.append(np.array(observation, np.float64))
                rewards.append(np.asarray(reward).item())
                if terminated or truncated:
                    break
        self.n_steps += len(rewards)
        return np.array(seen), np.array(rewards)

    def _calibrate(self, declared: Range) -> Range:
        """Give the actions a centre and scale of their own, unless the declared space serves.

        It serves only if random actions can be drawn from all of it, too.
        """
        centre, scale, low, high = declared.table.T.copy()
        rest = np.clip(0, low, high)
        extent = np.maximum(high - rest, rest - low)
        is_unbounded = extent >= UNBOUNDED
        # An unscaled output would never reach a range such as [1000, inf).
        centre = np.where(is_unbounded & (np.abs(rest) > _LEEWAY), rest, centre)
        if wide := np.flatnonzero(~is_unbounded & (extent > _LEEWAY)).tolist():
            amplitudes = np.where(is_unbounded | (extent > _LEEWAY), 1.0, extent)
            play = self._player(declared, rest, amplitudes)
            # An action is clearest alone; but steering, say, only helps once the others move.
            alone = {i: _gains(play, np.zeros_like(rest), i, extent[i]) for i in wide}
            for action in sorted(wide, key=lambda i: not any(alone[i].values())):
                gains = alone[action]
                if len(rest) > 1 and not any(gains.values()):
                    gains = _gains(play, amplitudes, action, extent[action])
                amplitudes[action] = max(a for a in gains if gains[a] >= max(gains.values()) / 2)
                if amplitudes[action] < extent[action] / _LEEWAY:
                    # New networks are steep: their outputs are nearer to 10 than to 1.
                    centre[action], scale[action] = rest[action], max(1, amplitudes[action] / 10)
        is_as_declared = np.array_equal([centre, scale], declared.table.T[:2])
        if is_as_declared and not _has_far_bound(declared).any():
            return declared
        return _scaled(declared, centre, scale)

    def _player(
        self, declared: Range, rest: Doubles, amplitudes: Doubles
    ) -> Callable[[Doubles], Doubles]:
        """Return what gives the total rewards of fixed policies that act with some amplitudes."""
        envs, limit = self._envs, min(self._limit, _MAX_STEPS)
        draws = random_actions(envs.action_space, _scaled(declared, rest, amplitudes))
        observations, _ = self.learn_observations(draws)
        networks = Population(_switching_policies(observations.centre.size, declared.n_outputs))
        seeds = [i // 2 for i in range(_N_POLICIES)]
        _, _, *bounds = declared.table.T

        @seeded_globally(0)
        def play(amplitudes: Doubles) -> Doubles:
            ends = np.clip([rest - amplitudes, rest + amplitudes], *bounds)
            low, high = ends.astype(declared.low.dtype).reshape(2, *declared.low.shape)
            actions, totals = Range(np.asarray(low), np.asarray(high)), np.empty(_N_POLICIES)
            for rows in slices(_N_POLICIES, envs.capacity):
                episodes = Episodes(networks[rows], 1, observations, actions, limit)
                with np.errstate(all="ignore"):
                    totals[rows] = envs.play(episodes, seeds[rows])
                self.n_steps += int(episodes.n_steps.sum())
            return np.where(np.isfinite(totals), totals, -UNBOUNDED)

        return play


def random_actions(space: _Space, actions: Actions) -> _Space:
    """Return the part of an action space to draw from: near the centre, if a bound is far off."""
    if not isinstance(actions, Range) or not (is_far := _has_far_bound(actions)).any():
        return space
    centre, scale, low, high = actions.table.T
    bounds = np.array([low, high])
    near = np.clip([centre - scale, centre + scale], low, high)
    low, high = np.where(is_far, near, bounds).astype(space.dtype).reshape(2, *actions.low.shape)
    return spaces.Box(np.asarray(low), np.asarray(high), dtype=actions.low.dtype.type)


def slices(n: int, step: int) -> list[slice]:
    """Return the parts of a range, each of at most `step` positions."""
    return [slice(start, start + step) for start in range(0, n, step)]


def _read_categories(space: _Space) -> Choices | None:
    """Return the values that observations take, or None if they are read as numbers."""
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        categories, n_inputs = None, math.prod(space.shape)
    elif categories := _read_choices(space):
        n_inputs = int(categories.n.sum())
    else:
        raise ValueError(
            "Observations must be a Box, Discrete, MultiDiscrete, MultiBinary or a Tuple of "
            f"Discrete, not {space}. Pass a function that makes the environment and wraps it in "
            "gymnasium.wrappers.FlattenObservation."
        )
    if not 1 <= n_inputs <= _MAX_INPUTS:
        raise ValueError(
            f"An observation may hold up to {_MAX_INPUTS:,} numbers, not {n_inputs:,}. "
            "A discrete one counts once for each of its values."
        )
    return categories


def _read_actions(space: _Space) -> Actions:
    if isinstance(space, spaces.Box) and space.dtype.kind == "f" and space.low.size:
        return Range(space.low.copy(), space.high.copy())
    choices = None if isinstance(space, spaces.Tuple) else _read_choices(space)
    if choices and choices.n.size and choices.n.min() > 1:
        return choices.parts[0] if isinstance(space, spaces.Discrete) else choices
    raise ValueError(
        "Actions must be Discrete or MultiDiscrete, with two or more to choose from, MultiBinary, "
        f"or a Box of floats, not {space}. gymnasium.wrappers.TransformAction can translate from "
        "one of those."
    )


def _read_choices(space: _Space) -> Choices | None:
    match space:
        case spaces.Discrete():
            return Choices(np.array(space.n, np.int64), np.array(space.start))
        case spaces.MultiDiscrete():
            return Choices(space.nvec.astype(np.int64), space.start.astype(space.dtype))
        case spaces.MultiBinary():
            return Choices(np.full(space.shape, 2), np.zeros(space.shape, space.dtype))
        case spaces.Tuple() if all(isinstance(part, spaces.Discrete) for part in space):
            n, start = np.array([(part.n, part.start) for part in space]).reshape(-1, 2).T
            return Choices(n.astype(np.int64), start.astype(np.int64))
    return None


def _has_far_bound(actions: Range) -> NDArray[np.bool_]:
    """Tell which actions have a finite bound far off; Gymnasium would draw all the way up to it."""
    centre, scale, *bounds = actions.table.T
    return np.asarray((np.isfinite(bounds) & (np.abs(bounds - centre) > _LEEWAY * scale)).any(0))


def _gains(
    play: Callable[[Doubles], Doubles], amplitudes: Doubles, action: int, extent: float
) -> dict[float, float]:
    """Return, for rising amplitudes of one action, the expected improvement on leaving it at rest.

    They end where the environment clips the action, or before one that could overflow it.
    """
    is_varied = np.arange(len(amplitudes)) == action
    previous = at_rest = play(np.where(is_varied, 0, amplitudes))
    gains: dict[float, float] = {}
    for power in range(math.floor(math.log10(extent / _LEAST_AMPLITUDE)), -1, -1):
        amplitude = extent / 10.0**power
        totals = play(np.where(is_varied, amplitude, amplitudes))
        changes = totals - at_rest
        gain = np.maximum(changes, 0).mean()
        is_clipped = gain > 0 and np.abs(totals - previous).sum() < 1e-3 * np.abs(changes).sum()
        is_ruinous = gain == 0 and -np.median(changes) > _RUINOUS * (1 + np.abs(at_rest).mean())
        if gains and (is_clipped or is_ruinous):
            break
        gains[amplitude], previous = gain, totals
    return gains


def _switching_policies(n_inputs: int, n_outputs: int) -> Genes:
    """Return linear policies that switch between the ends of a range, in opposite pairs."""
    rng, genes = np.random.default_rng(0), blank_genes(_N_POLICIES, n_inputs, 0, n_outputs)
    genes.linked[:], genes.gain[:] = True, 1
    for array in (genes.weight, genes.bias):
        array[::2] = 1e6 * rng.normal(size=array[::2].shape)
        array[1::2] = -array[::2]
    genes.bias[: _N_POLICIES // 2] = 0  # these regulate about the centre
    return genes


def _scaled(actions: Range, centre: Doubles, scale: Doubles) -> Range:
    shape = actions.low.shape
    return Range(actions.low, actions.high, centre.reshape(shape), scale.reshape(shape))
