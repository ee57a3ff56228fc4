"""What a policy needs to know of a Gymnasium environment: its spaces, and the scale of things."""

import copy
from typing import Any

import numpy as np
from gymnasium import Env, spaces
from numpy.typing import NDArray

from neurodiverse.problems.agents import Choice, Doubles, Observations, Range
from neurodiverse.seeding import seeded_globally

MAX_OBSERVED = 4096
LEEWAY = 10
"""The factor by which the scale of an action may be off, and evolution still do well."""

_RANDOM_STEPS = 600
_RANDOM_EPISODE = 100


def read_actions(space: spaces.Space[Any]) -> Choice | Range:
    """Return the rule that turns outputs into actions of a space."""
    if isinstance(space, spaces.Discrete) and space.n > 1:
        return Choice(int(space.n), int(space.start))
    if isinstance(space, spaces.Box) and space.dtype.kind == "f" and space.low.size:
        return Range(space.low.copy(), space.high.copy())
    raise ValueError(
        f"Actions must be Discrete, with two or more, or a Box of floats, not {space}. "
        "gymnasium.wrappers.TransformAction can translate from one of those."
    )


def has_far_bound(actions: Range) -> NDArray[np.bool_]:
    """Tell which actions have a finite bound far off; Gymnasium would draw all the way up to it."""
    centre, scale, *bounds = actions.table.T
    return np.asarray((np.isfinite(bounds) & (np.abs(bounds - centre) > LEEWAY * scale)).any(0))


def random_actions(space: spaces.Space[Any], actions: Choice | Range) -> spaces.Space[Any]:
    """Return the part of an action space to draw from: near the centre, if a bound is far off."""
    if isinstance(actions, Choice) or not (is_far := has_far_bound(actions)).any():
        return space
    centre, scale, low, high = actions.table.T
    bounds = np.array([low, high])
    near = np.clip([centre - scale, centre + scale], low, high)
    low, high = np.where(is_far, near, bounds).astype(space.dtype).reshape(2, *actions.low.shape)
    return spaces.Box(np.asarray(low), np.asarray(high), dtype=actions.low.dtype.type)


def explore(env: Env[Any, Any], actions: spaces.Space[Any]) -> tuple[Observations, str]:
    """Act at random; return a scaling for the observations, and a summary of what happened."""
    space = env.observation_space
    if not isinstance(space, spaces.Box):
        raise ValueError(
            f"Observations must be a Box, not {space}. Pass a function that makes the environment "
            "and wraps it in gymnasium.wrappers.FlattenObservation."
        )
    if not 1 <= space.low.size <= MAX_OBSERVED:
        raise ValueError(
            f"An observation may hold up to {MAX_OBSERVED:,} numbers, not {space.low.size:,}."
        )
    seen, rewards = _random_steps(env, actions, _RANDOM_STEPS)
    if seen.shape[1:] != space.shape or not np.isfinite(seen).all():
        raise ValueError(f"The environment's observations are not finite numbers of {space}.")
    # A good policy goes further afield than chance does, unless the bounds are only a formality.
    spread, width = seen.std(axis=0), space.high.astype(np.float64) / 2 - space.low / 2
    is_bounded = width < np.where(spread > 0, 100 * spread, 1e6)
    scale = np.maximum(spread, np.where(is_bounded, width, 0) / 5)
    mean = seen.mean(axis=0)
    scale = np.where(scale > 1e-12 * np.abs(mean), scale, 1.0)
    # Zero tends to mean something, such as upright or at rest, so it stays if it is near.
    centre = np.where(np.abs(mean) < 2 * scale, 0.0, mean)
    summary = " ".join(f"{number:.5g}" for number in np.append(spread, rewards.mean()))
    return Observations(centre, scale), summary


def leaves_no_trace(used: Env[Any, Any], new: Env[Any, Any], actions: spaces.Space[Any]) -> bool:
    """Tell whether an environment that has been used still behaves like a new one."""
    return all(map(np.array_equal, _random_steps(used, actions, 1), _random_steps(new, actions, 1)))


@seeded_globally(0)
def _random_steps(
    env: Env[Any, Any], space: spaces.Space[Any], least: int
) -> tuple[Doubles, Doubles]:
    """Play whole episodes at random; return the observations and the rewards."""
    actions = copy.deepcopy(space)  # environments may share one, and its generator
    actions.seed(0)
    seen: list[Doubles] = []
    rewards: list[float] = []
    while len(rewards) < least:
        seen.append(np.array(env.reset(seed=len(seen))[0], np.float64))
        for _ in range(_RANDOM_EPISODE):
            if len(outcome := env.step(actions.sample())) != 5:
                raise ValueError(
                    "step must return observation, reward, terminated, truncated, info."
                )
            observation, reward, terminated, truncated, _ = outcome
            seen.append(np.array(observation, np.float64))
            rewards.append(np.asarray(reward).item())
            if terminated or truncated:
                break
    return np.array(seen), np.array(rewards)
