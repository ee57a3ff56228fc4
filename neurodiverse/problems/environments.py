"""Making Gymnasium environments, and keeping them for further episodes."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import gymnasium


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
