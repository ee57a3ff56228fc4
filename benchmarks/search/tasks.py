"""Every problem of the benchmark, with its goal and its budget."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

import neurodiverse as nd
from benchmarks.search import control_tasks
from neurodiverse.problems import BlackBox

_EVALUATIONS = 60_000
_UNEXPLAINED = 0.01  # the share of the variance that a fit may leave

_FUNCTIONS = {
    "abs": lambda x: abs(x),
    "product": lambda x, y: x * y,
    "wave": lambda x, y: np.sin(3 * x) + 0.5 * y,
    "bump": lambda x, y: 2 * np.exp(-((x - 0.5) ** 2) - 2 * (y + 0.4) ** 2),
    "maximum": lambda x, y, z: np.max([x, y, z], axis=0),
    "product_abs": lambda x, y, z: x * y + abs(z),
    "sparse": lambda a, b, c, d, e, f: np.tanh(2 * a - b) + 0.4 * d**2,
    "unseen_1": lambda x, y: x / (1 + y**2),
    "unseen_2": lambda x: x**3 / 2 - x,
    "unseen_3": lambda x, y, z: np.log(1 + (x - y) ** 2) - 0.5 * z,
}
_STEPS = {
    "LunarLander-v3": 1_000_000,
    "InvertedDoublePendulum-v5": 300_000,
    "Swimmer-v5": 500_000,
    "BipedalWalker-v3": 600_000,
    "Hopper-v5": 1_000_000,
}

HELD_OUT = {"CartPole", "Acrobot", "Memory", "unseen_1", "unseen_2", "unseen_3"}
"""The tasks on which no contestant's settings may be tuned."""


@dataclass(frozen=True)
class Task:
    """A problem, and the environment steps or evaluations that a search may spend on it."""

    kind: Literal["control", "fitting", "large"]
    make: Callable[[], BlackBox]
    budget: int
    goal: float = -math.inf  # an error, and so minus a reward
    recurrent: bool = False


def _control(task: control_tasks.Task) -> Task:
    return Task("control", lambda: task.simulator, task.budget, -task.goal, task.recurrent)


def _fitting(function: Callable[..., np.ndarray]) -> Task:
    n_inputs = function.__code__.co_argcount
    X = np.random.default_rng(0).uniform(-2, 2, (min(64 * n_inputs, 192), n_inputs))
    y = function(*X.T)

    def loss(population: nd.Population) -> np.ndarray:
        return np.square(population.predict(X)[:, :, 0] - y).mean(axis=1)

    make = functools.partial(nd.Objective, loss, n_inputs, 1, vectorized=True)
    return Task("fitting", make, _EVALUATIONS, _UNEXPLAINED * y.var())


SMALL = {name: _control(task) for name, task in control_tasks.TASKS.items()}
SMALL |= {name: _fitting(function) for name, function in _FUNCTIONS.items()}
LARGE = {
    name: Task("large", functools.partial(nd.Control, name), steps)
    for name, steps in _STEPS.items()
}
TASKS = SMALL | LARGE
