"""Further problems for comparing conditions: other losses, larger tables and closed loops.

All are exact, and reach the search as an `Objective`, so that it learns only their errors.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

import neurodiverse as nd
from benchmarks.search.tasks import Task

_EVALUATIONS = 60_000

type Misfit = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _squared(outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.square(outputs - y).mean(axis=(1, 2))


def _absolute(outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.abs(outputs - y).mean(axis=(1, 2))


def _largest(outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.abs(outputs - y).max(axis=(1, 2))


def _logistic(outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, -np.sign(y) * outputs).mean(axis=(1, 2))


def _mistakes(outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    return ((outputs > 0) != (y > 0)).mean(axis=(1, 2))


def _fit(
    function: Callable[..., object],
    misfit: Misfit,
    share: float,
    n_rows: int = 192,
    noise: float = 0,
) -> Task:
    """Make a task whose goal is a share of the error of the targets' mean."""
    rng, n_inputs = np.random.default_rng(0), function.__code__.co_argcount
    X = rng.uniform(-2, 2, (n_rows, n_inputs))
    y = np.atleast_2d(function(*X.T)).T
    y = y + noise * y.std() * rng.normal(size=y.shape)

    def loss(population: nd.Population) -> np.ndarray:
        return misfit(population.predict(X), y)

    goal = share * misfit(y.mean(axis=0)[None, None], y)[0]
    make = partial(nd.Objective, loss, n_inputs, y.shape[1], vectorized=True)
    return Task("fitting", make, _EVALUATIONS, goal)


def _steer(drift: Callable[[np.ndarray, np.ndarray], np.ndarray], goal: float) -> Task:
    """Make a task of bringing a mass to rest at 0 from 16 starts, against a force.

    Each goal is 85% of the way from a linear rule's error to All's after 20,000 evaluations.
    """
    starts = np.random.default_rng(0).uniform(-2, 2, (2, 16))

    def loss(population: nd.Population) -> np.ndarray:
        (place, speed), cost = np.repeat(starts[:, None], len(population), axis=1), 0.0
        for _ in range(12):
            outputs = population.predict(np.stack([place, speed], axis=2))[:, :, 0]
            push = np.nan_to_num(outputs).clip(-10, 10)
            speed = (speed + 0.2 * (push + drift(place, speed))).clip(-10, 10)
            place = place + 0.2 * speed
            cost += place**2 + 0.1 * speed**2 + 0.02 * push**2
        return cost.mean(axis=1) / 12

    return Task("fitting", partial(nd.Objective, loss, 2, 1, vectorized=True), _EVALUATIONS, goal)


TUNED = {
    "absolute error": _fit(lambda x, y, z: x * y + abs(z), _absolute, 0.1),
    "largest error": _fit(lambda x, y: np.sin(2 * x) + y**2 / 2, _largest, 0.1),
    "log loss": _fit(lambda x, y, z: x**2 + y**2 - 2 + z / 2, _logistic, 0.15),
    "mistakes": _fit(lambda x, y: np.sin(2 * x) - y, _mistakes, 0.05),
    "ten inputs": _fit(lambda a, b, c, d, e, f, g, h, i, j: a * d + np.sin(2 * g), _squared, 0.01),
    "3,000 noisy rows": _fit(lambda x, y, z, u: np.tanh(x * y) + u / 3, _squared, 0.12, 3000, 0.3),
    "two outputs": _fit(lambda x, y: (x * np.cos(y), x * np.sin(y)), _squared, 0.03),
    "steering": _steer(lambda place, speed: 4 * np.sin(2 * place), 0.423),
    "steering with drag": _steer(lambda place, speed: place * speed + np.abs(place), 0.388),
    "steering on a slope": _steer(lambda place, speed: place**2 - speed**3 / 2, 0.366),
}
HELD_OUT = {
    "ridge": _fit(lambda x, y, z: np.exp(-((x + y) ** 2)) + z / 4, _squared, 0.01),
    "ripple": _fit(lambda x, y: np.cos(2 * np.hypot(x, y)), _squared, 0.01),
    "eight inputs": _fit(
        lambda a, b, c, d, e, f, g, h: np.minimum(b, e) - h**2 / 3, _squared, 0.01
    ),
    "absolute error, 1,000 rows": _fit(lambda x, y: np.sqrt(1 + x**2) * y, _absolute, 0.1, 1000),
    "log loss of a saddle": _fit(lambda x, y, z, u: x * z + y / 2, _logistic, 0.15),
    "steering with friction": _steer(
        lambda place, speed: place**3 / 2 - 2 * np.tanh(4 * speed), 0.4154
    ),
}
