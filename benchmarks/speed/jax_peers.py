"""JAX's and evosax's entries, on dense tanh networks."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from evosax.algorithms import Open_ES

from benchmarks.speed.task import POPULATION_SIZE, Task
from benchmarks.speed.timing import best_seconds

_BATCH_SIZES = (POPULATION_SIZE, 100, 20, 4)
_MOST_VALUES = 10_000_000  # networks times rows in one batch; far more than any cache holds


class Tuning(NamedTuple):
    """Open_ES's settings: Adam's rate, the noise, and the size of the first weights."""

    rate: float = 0.03
    noise: float = 0.1
    start: float = 1.0


def _error(weights: tuple[jax.Array, ...], columns: jax.Array, y: jax.Array) -> jax.Array:
    # Rows on the last axis, which is JAX's faster form.
    hidden_weight, hidden_bias, output_weight, output_bias = weights
    hidden = jnp.tanh(hidden_weight @ columns + hidden_bias[:, None])
    return jnp.mean((output_weight @ hidden + output_bias - y) ** 2)


@partial(jax.jit, static_argnames="batch_size")
def _errors(weights: Any, columns: jax.Array, y: jax.Array, batch_size: int) -> jax.Array:
    error = partial(_error, columns=columns, y=y)
    if batch_size >= len(weights[0]):
        return jax.vmap(error)(weights)
    return jax.lax.map(error, weights, batch_size=batch_size)


def evaluator(task: Task, batch_size: int) -> Callable[[], np.ndarray]:
    """Return what scores the task's networks with a vmap over so many at a time, compiled."""
    arguments = jax.device_put((tuple(task[2:]), task.X.T.copy(), task.y))
    compiled = _errors.lower(*arguments, batch_size).compile()
    return lambda: compiled(*arguments).block_until_ready()


def best_batch_size(task: Task) -> int:
    """Find how many networks JAX should take at a time; a small batch can stay in cache."""
    sizes = [size for size in _BATCH_SIZES if size * len(task.y) <= _MOST_VALUES]
    return sizes[best_seconds([evaluator(task, size) for size in sizes], budget=1).argmin()]


def search(task: Task, population_size: int, batch_size: int) -> Callable[..., int]:
    """Compile a whole run of Open_ES. Calling it returns the number of generations it took."""
    networks = jax.device_put(tuple(task[2:]))
    table = jax.device_put((task.X.T.copy(), task.y))

    @jax.jit
    def compiled(table: Any, generations: int, target: float, seed: int, tuning: Tuning) -> Any:
        first = tuple(tuning.start * array[seed] for array in networks)
        strategy = Open_ES(
            population_size,
            first,
            optimizer=optax.adam(tuning.rate),
            std_schedule=lambda _: jnp.float32(tuning.noise),
        )
        settings, key = strategy.default_params, jax.random.key(seed)

        def is_unfinished(state: Any) -> jax.Array:
            return (state.generation_counter < generations) & (state.best_fitness > target)

        def generation(state: Any) -> Any:
            own_key = jax.random.fold_in(key, state.generation_counter)
            population, state = strategy.ask(own_key, state, settings)
            errors = _errors(population, *table, batch_size)
            return strategy.tell(own_key, population, errors, state, settings)[0]

        start = strategy.init(key, first, settings)
        return jax.lax.while_loop(is_unfinished, generation, start).generation_counter

    def run(generations: int, target: float = 0.0, seed: int = 0, **tuning: float) -> int:
        return int(compiled(table, generations, target, seed, Tuning(**tuning)))

    run(0)
    return run
