"""JAX's and evosax's entries. Each returns a function to time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from evosax.algorithms import Open_ES

from benchmarks.speed.ours import GENERATIONS
from benchmarks.speed.task import POPULATION_SIZE, Task

BATCH_SIZES = (POPULATION_SIZE, 100, 20)
"""A vmap over part of the population at a time can stay in cache; the fastest size counts."""


def _error(weights: tuple[jax.Array, ...], columns: jax.Array, y: jax.Array) -> jax.Array:
    # Rows on the last axis, which is JAX's faster form.
    hidden_weight, hidden_bias, output_weight, output_bias = weights
    hidden = jnp.tanh(hidden_weight @ columns + hidden_bias[:, None])
    return jnp.mean((output_weight @ hidden + output_bias - y) ** 2)


@partial(jax.jit, static_argnames="batch_size")
def _errors(weights: Any, columns: jax.Array, y: jax.Array, batch_size: int) -> jax.Array:
    error = partial(_error, columns=columns, y=y)
    if batch_size == POPULATION_SIZE:
        return jax.vmap(error)(weights)
    return jax.lax.map(error, weights, batch_size=batch_size)


def evaluator(task: Task, batch_size: int) -> Callable[[], np.ndarray]:
    """Score the task's tanh networks with a compiled vmap."""
    arguments = jax.device_put((tuple(task[2:]), task.X.T.copy(), task.y))
    return lambda: _errors(*arguments, batch_size).block_until_ready()


def loop(task: Task, batch_size: int) -> Callable[[], int]:
    """Run Open_ES on a tanh network, with all its generations in one compiled scan."""
    solution = tuple(jnp.asarray(array[0]) for array in task[2:])
    strategy = Open_ES(population_size=POPULATION_SIZE, solution=solution)
    settings = strategy.default_params
    table = jax.device_put((task.X.T.copy(), task.y))

    @jax.jit
    def search(key: jax.Array, columns: jax.Array, y: jax.Array) -> Any:
        def generation(state: Any, key: jax.Array) -> tuple[Any, None]:
            ask, tell = jax.random.split(key)
            population, state = strategy.ask(ask, state, settings)
            errors = _errors(population, columns, y, batch_size)
            return strategy.tell(tell, population, errors, state, settings)[0], None

        start = strategy.init(key, solution, settings)
        return jax.lax.scan(generation, start, jax.random.split(key, GENERATIONS))[0]

    def run() -> int:
        jax.block_until_ready(search(jax.random.key(0), *table))
        return GENERATIONS * POPULATION_SIZE

    return run
