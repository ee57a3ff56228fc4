"""The tasks, and the stopping rule that both sides face."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TransformObservation

N_EPISODES = 100
_CHECK_SEEDS, _FINAL_SEEDS = 10**10, 2 * 10**10  # beyond any that a search draws


def blind_cartpole() -> gym.Env:
    """Return CartPole without its two velocities."""
    env = gym.make("CartPole-v1", disable_env_checker=True)
    box = gym.spaces.Box(env.observation_space.low[::2], env.observation_space.high[::2])
    return TransformObservation(env, lambda observation: observation[::2], box)


class Task(NamedTuple):
    """An environment, the mean reward that solves it, and neat-python's choices of episodes."""

    env: str | Callable[[], gym.Env]
    goal: float
    neat_episodes: tuple[int, ...] = (1, 3)
    recurrent: bool = False

    def make(self) -> gym.Env:
        """Return a new environment."""
        return self.env() if callable(self.env) else gym.make(self.env, disable_env_checker=True)


TASKS = {
    "CartPole": Task("CartPole-v1", 475),
    "Acrobot": Task("Acrobot-v1", -100),
    "MountainCarContinuous": Task("MountainCarContinuous-v0", 90),
    "Pendulum": Task("Pendulum-v1", -200, (3,)),
    "CartPole without velocities": Task(blind_cartpole, 475, recurrent=True),
}


def play(env: gym.Env, policy: Any, seed: int) -> float:
    """Return an episode's total reward."""
    policy.reset()
    observation, total, is_over = env.reset(seed=seed)[0], 0.0, False
    while not is_over:
        observation, reward, terminated, truncated, _ = env.step(policy(observation))
        total, is_over = total + float(reward), terminated or truncated
    return total


class Examiner:
    """Tries each generation's champion on new episodes, with the clock stopped meanwhile."""

    def __init__(self, task: Task) -> None:
        self._env, self._goal, self._seed = task.make(), task.goal, _CHECK_SEEDS
        self._start = time.perf_counter()
        self.solved_after = np.inf

    @property
    def seconds(self) -> float:
        """How long the search has run."""
        return time.perf_counter() - self._start

    def examine(self, policy: Any) -> None:
        """Note the time if this is the first policy whose mean reaches the goal."""
        seconds, rewards = self.seconds, []
        while seconds < self.solved_after and not self._is_hopeless(rewards):
            self._seed += 1
            rewards.append(play(self._env, policy, self._seed))
            if len(rewards) == N_EPISODES and np.mean(rewards) >= self._goal:
                self.solved_after = seconds
        self._start = time.perf_counter() - seconds

    def _is_hopeless(self, rewards: list[float]) -> bool:
        n = len(rewards)
        if n < 10:
            return False
        return n == N_EPISODES or np.mean(rewards) + 3 * np.std(rewards) / n**0.5 < self._goal

    def final_reward(self, policy: Any) -> float:
        """Return the mean reward on episodes that nothing was chosen by."""
        return np.mean([play(self._env, policy, _FINAL_SEEDS + i) for i in range(N_EPISODES)])
