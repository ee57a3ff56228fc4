"""Making Gymnasium environments, and learning their spaces and the scale of things in them.

Bounds of ±1e6 may be a formality around actions near 1, or the newtons that a rocket needs. Only
the rewards can tell, so random linear policies try each power of ten. The largest amplitude that
gains at least half as much as any other sets the scale.
"""

import copy
import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Env, spaces
from numpy.typing import NDArray

from neurodiverse.network import Genes, Population, blank_genes
from neurodiverse.problems.agents import (
    RANDOM_EPISODE,
    RANDOM_STEPS,
    UNBOUNDED,
    Choice,
    Doubles,
    Episodes,
    Observations,
    Range,
)
from neurodiverse.randomness import seeded_globally

STEPS_WITHOUT_LIMIT = 10_000
_KEEP_REWARDS = (
    gymnasium.ObservationWrapper,
    gymnasium.ActionWrapper,
    gymnasium.wrappers.OrderEnforcing,
    gymnasium.wrappers.PassiveEnvChecker,
    gymnasium.wrappers.RecordEpisodeStatistics,
    gymnasium.wrappers.TimeLimit,
)


class Stock:
    """Lends environments, which can be dear to make. A copy starts empty."""

    def __init__(self, make: Callable[[], Any], reuses: bool = True) -> None:
        self._make, self.reuses = make, reuses
        self._idle: list[Any] = []
        weakref.finalize(self, _close_all, self._idle)

    @contextmanager
    def lend(self, n: int) -> Iterator[list[Any]]:
        """Provide `n` environments, and then keep or close them."""
        envs = []
        try:
            for _ in range(n):
                try:  # asking first would race with other threads
                    envs.append(self._idle.pop())
                except IndexError:
                    envs.append(self._make())
            yield envs
        finally:
            envs = [env for env in envs if isinstance(env, gymnasium.Env)]
            (self._idle.extend if self.reuses else _close_all)(envs)

    def __reduce__(self) -> tuple[Any, ...]:
        return Stock, (self._make, self.reuses)


class StepCounter:
    """Makes environments, and counts the steps of them all."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make, self.n_steps = make, 0

    def __call__(self) -> Any:
        """Return a new environment."""
        return gymnasium.wrappers.TransformReward(self._make(), self._count)

    def _count(self, reward: Any) -> Any:
        self.n_steps += 1
        return reward


def reward_threshold(env: Any, limit: int, is_as_registered: bool) -> float | None:
    """Return the reward that solves a registered task, unless its length or rewards may differ."""
    registered = gymnasium.registry.get(env.spec.id) if env.spec else None
    if registered is None or limit != (registered.max_episode_steps or STEPS_WITHOUT_LIMIT):
        return None
    while not is_as_registered and isinstance(env, gymnasium.Wrapper):
        if not isinstance(env, _KEEP_REWARDS):
            return None
        env = env.env
    return registered.reward_threshold


def makers(env: Any, max_steps: int | None) -> tuple[Callable[[], Any], Any]:
    """Return what makes a plain environment, and the spec of a native vector one if it serves."""
    if not isinstance(env, str):
        if not callable(env):
            raise TypeError(
                "env must be an id, or a function that makes an environment, since many are "
                f"needed; not {env!r:.100}."
            )
        return env, None
    with gymnasium.make(env, max_episode_steps=max_steps, disable_env_checker=True) as first:
        spec: Any = first.spec
        registered = gymnasium.spec(first.unwrapped.spec.id)  # type: ignore[union-attr]
    # A worker may not have the id registered, but a spec carries all that is needed. The made
    # environment's own spec would not do: it also lists the wrappers that the entry point adds.
    make = partial(
        gymnasium.make, registered, max_episode_steps=max_steps, disable_env_checker=True
    )
    if registered.vector_entry_point is None or spec.additional_wrappers:
        return make, None
    with closing(make_vector(spec, 1)) as vector:
        # Without autoreset, a finished episode must not be stepped again.
        resets = vector.metadata.get("autoreset_mode") != gymnasium.vector.AutoresetMode.DISABLED
    return make, spec if resets else None


def make_vector(spec: Any, n_episodes: int) -> Any:
    """Return a native vector environment."""
    return gymnasium.make_vec(spec, n_episodes, vectorization_mode="vector_entry_point")


def _close_all(envs: list[Any]) -> None:
    for env in envs:
        env.close()


MAX_OBSERVED = 4096
LEEWAY = 10
"""The factor by which the scale of an action may be off, and evolution still do well."""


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
    seen, rewards = _random_steps(env, actions, RANDOM_STEPS)
    if seen.shape[1:] != space.shape or not np.isfinite(seen).all():
        raise ValueError(f"The environment's observations are not finite numbers of {space}.")
    width = space.high.astype(np.float64) / 2 - space.low / 2
    summary = " ".join(f"{number:.5g}" for number in np.append(seen.std(axis=0), rewards.mean()))
    return Observations.from_random_play(seen, width), summary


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
    return np.array(seen), np.array(rewards)


_N_POLICIES = 24
_MAX_STEPS = 500
_LEAST_AMPLITUDE = 0.01
_RUINOUS = 1000  # a loss of this many times the total reward at rest


def calibrate(declared: Range, make: Callable[[], Any], limit: int) -> Range:
    """Return the actions with a centre and scale of their own, unless the declared space serves.

    It serves only if random actions can be drawn from all of it, too.
    """
    centre, scale, low, high = declared.table.T.copy()
    rest = np.clip(0, low, high)
    extent = np.maximum(high - rest, rest - low)
    is_unbounded = extent >= UNBOUNDED
    # An unscaled output would never reach a range such as [1000, inf).
    centre = np.where(is_unbounded & (np.abs(rest) > LEEWAY), rest, centre)
    if wide := np.flatnonzero(~is_unbounded & (extent > LEEWAY)).tolist():
        amplitudes = np.where(is_unbounded | (extent > LEEWAY), 1.0, extent)
        play = _player(declared, rest, amplitudes, make, min(limit, _MAX_STEPS))
        # An action is clearest alone; but steering, say, only helps once the others move.
        alone = {i: _gains(play, np.zeros_like(rest), i, extent[i]) for i in wide}
        for action in sorted(wide, key=lambda i: not any(alone[i].values())):
            gains = alone[action]
            if len(rest) > 1 and not any(gains.values()):
                gains = _gains(play, amplitudes, action, extent[action])
            amplitudes[action] = max(a for a in gains if gains[a] >= max(gains.values()) / 2)
            if amplitudes[action] < extent[action] / LEEWAY:
                # New networks are steep: their outputs are nearer to 10 than to 1.
                centre[action], scale[action] = rest[action], max(1, amplitudes[action] / 10)
    if np.array_equal([centre, scale], declared.table.T[:2]) and not has_far_bound(declared).any():
        return declared
    return _scaled(declared, centre, scale)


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


def _player(
    declared: Range, rest: Doubles, amplitudes: Doubles, make: Callable[[], Any], limit: int
) -> Callable[[Doubles], Doubles]:
    """Return what gives the total rewards of fixed policies that act with some amplitudes."""
    stock = Stock(make)
    with stock.lend(2) as (first, second):
        draws = random_actions(first.action_space, _scaled(declared, rest, amplitudes))
        observations, _ = explore(first, draws)
        stock.reuses = leaves_no_trace(first, second, draws)
    genes = _switching_policies(observations.centre.size, declared.n_outputs)
    _, _, *bounds = declared.table.T

    @seeded_globally(0)
    def play(amplitudes: Doubles) -> Doubles:
        ends = np.clip([rest - amplitudes, rest + amplitudes], *bounds).astype(declared.low.dtype)
        actions = Range(*(end.reshape(declared.low.shape) for end in ends))
        with stock.lend(_N_POLICIES) as envs, np.errstate(all="ignore"):
            episodes = Episodes(Population(genes), 1, observations, actions, limit)
            totals = episodes.play_apart(envs, [i // 2 for i in range(_N_POLICIES)])
        return np.where(np.isfinite(totals), totals, -UNBOUNDED)

    return play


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
