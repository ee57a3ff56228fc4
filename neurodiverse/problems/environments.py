"""Making Gymnasium environments, plain or vector, and playing episodes in them."""

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from numpy.typing import NDArray

from neurodiverse.problems.agents import Doubles, Episodes

_NO_POOL_LIMIT = 2**31 - 1
_KEEP_REWARDS = (
    gymnasium.ObservationWrapper,
    gymnasium.ActionWrapper,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.TimeLimit,
)


class Task(NamedTuple):
    """What an environment says about itself."""

    name: str
    limit: int | None = None  # on an episode's steps
    threshold: float | None = None  # the total reward that solves it


class PlainEnvironments:
    """Environments from a function, one for each episode. `first` is one that it has made."""

    capacity = 64  # episodes at once
    takes_seeds = True

    def __init__(self, make: Callable[[], Any], first: Any, is_registered: bool = False) -> None:
        if not isinstance(first, gymnasium.Env):
            raise TypeError(
                f"The function must return a gymnasium.Env or a VectorEnv, not {first!r:.100}."
            )
        self.stock = _Stock(make, idle=[first])
        with self.stock.lend(2) as (_, second):
            if first.unwrapped is getattr(second, "unwrapped", None):
                raise ValueError("The function must make a new environment each time.")
        self.observation_space, self.action_space = first.observation_space, first.action_space
        self.task = _read_task(first, is_registered or _keeps_rewards(first))

    def play(self, episodes: Episodes, seeds: Sequence[int]) -> Doubles:
        """Return the total rewards of some episodes, each of which has a seed."""
        with self.stock.lend(len(episodes)) as envs:
            return episodes.play_apart(envs, seeds)


class UserVector:
    """A user's vector environment. There is only one, so it is always used again."""

    def __init__(self, env: Any, make: Callable[[], Any] | None = None) -> None:
        self._env, self._make = env, make
        if make:
            weakref.finalize(self, env.close)
        self._vector = vector = _Pool(env) if _is_pool(env) else _Vector(env)
        self._lock = threading.Lock()
        self.capacity, self.takes_seeds = vector.size, vector.takes_seeds
        self.observation_space, self.action_space = vector.observation_space, vector.action_space
        self.stock = _Stock(partial(_AsPlain, vector))
        self.task = _read_vector_task(env)

    def play(self, episodes: Episodes, seeds: Sequence[int]) -> Doubles:
        """Return the total rewards of some episodes, each of which has a seed."""
        with self._lock:
            return episodes.play_together(self._vector, seeds)

    def __reduce__(self) -> tuple[Any, ...]:
        return open_environments, (self._make or self._env, None)


class NativeVectors:
    """The native vector environments of an id, each of the size that a batch needs."""

    capacity = 1024

    def __init__(self, spec: Any) -> None:
        self._spec, self.reuses = spec, False
        self._stocks: dict[int, _Stock] = {}  # by size

    @classmethod
    def of(cls, envs: Environments) -> NativeVectors | None:
        """Return those that can stand in for the plain environments of an id, if there are any."""
        with envs.stock.lend(1) as (env,):
            spec = env.spec
        if spec.vector_entry_point is None or spec.additional_wrappers:
            return None
        with closing(_native_vector(spec, 1)) as vector:
            # It may not know how to reset only the episodes that have ended.
            return cls(spec) if vector.resets_itself else None

    @contextmanager
    def lend_plain(self) -> Iterator[Any]:
        """Provide a new one that passes for a plain environment."""
        with closing(_native_vector(self._spec, 1)) as vector:
            yield _AsPlain(vector)

    def play(self, episodes: Episodes, seeds: Sequence[int]) -> Doubles:
        """Return the total rewards of some episodes, which all start from the first seed."""
        size, stocks = len(episodes), self._stocks
        if (stock := stocks.get(size)) is None:
            stock = _Stock(partial(_native_vector, self._spec, size), self.reuses)
            has_room = sum(stocks) + size <= self.capacity
            self._stocks = (stocks if has_room else {}) | {size: stock}
        with stock.lend(1) as (vector,):
            return episodes.play_together(vector, seeds)


Environments = PlainEnvironments | UserVector


def open_environments(env: Any, max_steps: int | None) -> Environments:
    """Interpret an id, a vector environment, or a function that makes an environment."""
    if isinstance(env, str):
        settings: dict[str, Any] = {"max_episode_steps": max_steps, "disable_env_checker": True}
        with gymnasium.make(env, **settings) as first:
            registered = gymnasium.spec(first.unwrapped.spec.id)  # type: ignore[union-attr]
        # A worker may not have the id registered, but a spec carries all that is needed. The made
        # environment's own spec would not do: it also lists the wrappers that the entry point adds.
        make = partial(gymnasium.make, registered, **settings)
        return PlainEnvironments(make, make(), is_registered=True)
    if _is_vector(env):
        return UserVector(env)
    if not callable(env):
        raise TypeError(
            "env must be an id, a vector environment, or a function that makes an environment, "
            f"since many are needed; not {env!r:.100}."
        )
    first = env()
    return UserVector(first, env) if _is_vector(first) else PlainEnvironments(env, first)


class _Stock:
    """Lends environments, which can be dear to make. A copy starts empty."""

    def __init__(
        self, make: Callable[[], Any], reuses: bool = True, idle: Sequence[Any] = ()
    ) -> None:
        self._make, self.reuses, self._idle = make, reuses, list(idle)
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
            envs = [env for env in envs if hasattr(env, "close")]
            (self._idle.extend if self.reuses else _close_all)(envs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Stock, (self._make, self.reuses)


class _Vector:
    """Plays an episode in each of the first sub-environments. The others copy the last of those."""

    def __init__(self, env: Any) -> None:
        self._env, self.size, inner = env, env.num_envs, env.unwrapped
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space
        self.takes_seeds = not _is_pool(inner)
        self._seeds_each = isinstance(inner, SyncVectorEnv | AsyncVectorEnv)
        # Vector environments of one class can share their metadata, and overwrite the mode in it.
        mode = getattr(inner, "autoreset_mode", env.metadata.get("autoreset_mode"))
        self.resets_itself = mode not in (AutoresetMode.DISABLED, AutoresetMode.DISABLED.value)
        if not self.takes_seeds:
            _check_pool(inner)

    def reset(self, seeds: Sequence[int]) -> NDArray[Any]:
        """Start an episode for each seed, and return their observations."""
        self._episodes = np.minimum(np.arange(self.size), len(seeds) - 1)
        seed = [int(seeds[i]) for i in self._episodes] if self._seeds_each else int(seeds[0])
        return _as_rows(self._env.reset(seed=seed if self.takes_seeds else None)[0])[: len(seeds)]

    def step(self, actions: NDArray[Any], is_live: NDArray[np.bool_]) -> tuple[Any, Any, Any]:
        """Return the observations, the rewards and which episodes ended, right where `is_live`."""
        n, actions = len(actions), actions.astype(self.action_space.dtype, copy=False)
        outcome = self._env.step(actions if n == self.size else actions[self._episodes])
        seen, rewards, terminated, truncated, _ = outcome
        seen, is_over = _as_rows(seen)[:n], np.logical_or(terminated, truncated)
        rewards = np.asarray(rewards)[:n]
        if not self.resets_itself and is_over.any():
            seen, rewards = seen.copy(), rewards.copy()  # reset may write to the same arrays
            self._env.reset(options={"reset_mask": is_over.copy()})
        return seen, rewards, is_over[:n]

    def close(self) -> None:
        """Close the environment."""
        self._env.close()


class _Pool:
    """Does the same in a pool of envpool, which steps only the episodes that are live."""

    takes_seeds = False  # it was seeded when it was made

    def __init__(self, pool: Any) -> None:
        _check_pool(pool)
        self._pool, self.size = pool, len(pool.all_env_ids)
        self.observation_space, self.action_space = pool.observation_space, pool.action_space

    def reset(self, seeds: Sequence[int]) -> NDArray[Any]:
        """Start as many episodes as there are seeds, and return their observations."""
        seen, info = self._pool.reset(np.arange(len(seeds)))
        return _spread(seen, info["env_id"], len(seeds))

    def step(self, actions: NDArray[Any], is_live: NDArray[np.bool_]) -> tuple[Any, Any, Any]:
        """Return the observations, the rewards and which episodes ended, right where `is_live`."""
        live = is_live.nonzero()[0]
        seen, rewards, terminated, truncated, info = self._pool.step(actions[live], live)
        spread = partial(_spread, rows=info["env_id"], n_rows=len(actions))
        return spread(seen), spread(rewards), spread(terminated | truncated)


class _AsPlain:
    """One episode at a time in a vector environment, behind the methods of a plain one."""

    def __init__(self, vector: _Vector | _Pool) -> None:
        self._vector = vector

    def reset(self, seed: int) -> tuple[Any, None]:
        return self._vector.reset([seed])[0], None

    def step(self, action: Any) -> tuple[Any, ...]:
        seen, rewards, is_over = self._vector.step(np.array([action]), np.ones(1, bool))
        return seen[0], rewards[0], is_over[0], False, None


def _native_vector(spec: Any, size: int) -> _Vector:
    return _Vector(gymnasium.make_vec(spec, size, vectorization_mode="vector_entry_point"))


def _close_all(envs: list[Any]) -> None:
    for env in envs:
        env.close()


def _is_pool(env: Any) -> bool:
    return hasattr(type(env), "all_env_ids") and isinstance(env, VectorEnv | gymnasium.Env)


def _is_vector(env: Any) -> bool:
    return isinstance(env, VectorEnv) or _is_pool(env)


def _check_pool(pool: Any) -> None:
    if pool.is_async or pool.config["max_num_players"] > 1:
        raise ValueError(
            "The pool must be synchronous and for one player. Make it without batch_size and "
            "max_num_players."
        )


def _as_rows(batch: Any) -> NDArray[Any]:
    """Return a row for each sub-environment. A ``Tuple`` space comes as a tuple of columns."""
    return np.column_stack(batch) if isinstance(batch, tuple) else np.asarray(batch)


def _spread(batch: Any, rows: NDArray[np.integer], n_rows: int) -> NDArray[Any]:
    """Put the values of some sub-environments in their rows, among zeros."""
    values = _as_rows(batch)
    spread = np.zeros((n_rows, *values.shape[1:]), values.dtype)
    spread[rows] = values
    return spread


def _keeps_rewards(env: Any) -> bool:
    """Tell whether all of an environment's wrappers are known to leave its rewards alone."""
    while isinstance(env, _KEEP_REWARDS):
        env = env.env
    return env is env.unwrapped


def _read_task(env: Any, keeps_rewards: bool) -> Task:
    """Read a spec. Its threshold holds only for the registered rewards and time limit."""
    if (spec := env.spec) is None:
        return Task(type(env.unwrapped).__name__)
    limit = spec.max_episode_steps
    if isinstance(env, VectorEnv):
        limit = spec.kwargs.get("max_episode_steps", limit)
    registered = gymnasium.registry.get(spec.id)
    if registered and keeps_rewards and limit == registered.max_episode_steps:
        return Task(spec.id, limit, registered.reward_threshold)
    return Task(spec.id, limit)


def _read_vector_task(env: Any) -> Task:
    inner = env.unwrapped
    if _is_pool(inner):
        limit = inner.config["max_episode_steps"]
        return Task(type(inner).__name__, limit if limit < _NO_POOL_LIMIT else None)
    if isinstance(inner, SyncVectorEnv):
        return _read_task(inner.envs[0], env is inner and _keeps_rewards(inner.envs[0]))
    if isinstance(inner, AsyncVectorEnv):
        with closing(inner.env_fns[0]()) as one:
            return _read_task(one, env is inner and _keeps_rewards(one))
    return _read_task(inner, env is inner)
