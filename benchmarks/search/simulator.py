"""Compare `nd.Simulator` with gymnax on one core: ``python -m benchmarks.search.simulator``.

Both play the same random networks of 8 tanh neurons, for whole episodes. gymnax runs under ``jit``,
``vmap`` and ``scan``, through ``step_env``, which spares it the automatic reset. It is credited
with every step that it computes, even after an episode's end; `nd.Simulator` only with live ones.
"""

import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import neurodiverse as nd
from benchmarks.search.control_tasks import TASKS
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.network import blank_genes

HIDDEN = 8
BATCHES = [(12, 1), (50, 1), (12, 4), (50, 4), (1, 8), (1, 64), (1, 256), (1, 1024), (16, 64)]
"""Numbers of networks and of seeds."""


def random_networks(problem: nd.Simulator, n: int) -> nd.Population:
    """Return networks with one layer of tanh neurons, and linear outputs."""
    genes = blank_genes(n, problem.n_inputs, HIDDEN, problem.n_outputs)
    genes.active[:], genes.gain[:] = True, 1
    genes.activation[:] = ACTIVATIONS.number("inner_product")
    genes.output[:, :HIDDEN] = OUTPUTS.number("tanh")
    genes.output[:, HIDDEN:] = OUTPUTS.number("identity")
    genes.linked[:, :HIDDEN, :-HIDDEN] = genes.linked[:, HIDDEN:, -HIDDEN:] = True
    rng = np.random.default_rng(0)
    for array in (genes.weight, genes.bias):
        array[:] = rng.normal(scale=0.5, size=array.shape)
    return nd.Population(genes)


def gymnax_player(name: str, networks: nd.Population, n_seeds: int) -> Callable[[], np.ndarray]:
    """Return what gives the total rewards in gymnax, of shape (n_networks, n_seeds)."""
    env, parameters = gymnax.make(f"{name}-v1")
    task, genes = TASKS[name], networks.genes
    units = task.simulator.policy(networks[0]).observations

    def episode(layers: tuple[jax.Array, ...], key: jax.Array) -> jax.Array:
        def step(carried: tuple[jax.Array, ...], _: None) -> tuple[tuple[jax.Array, ...], None]:
            seen, state, total, is_live = carried
            hidden = jnp.tanh(layers[0] @ ((seen - units.centre) / units.scale) + layers[1])
            outputs = layers[2] @ hidden + layers[3]
            action = outputs.argmax() if len(outputs) > 1 else 2 * outputs[0]
            seen, state, reward, done, _ = env.step_env(key, state, action, parameters)
            return (seen, state, total + is_live * reward, is_live & ~done), None

        start = *env.reset_env(key, parameters), jnp.float32(0), jnp.bool_(True)
        return jax.lax.scan(step, start, length=task.max_steps)[0][2]

    first = genes.weight[:, :HIDDEN, :-HIDDEN], genes.bias[:, :HIDDEN]
    second = genes.weight[:, HIDDEN:, -HIDDEN:], genes.bias[:, HIDDEN:]
    layers = tuple(map(jnp.asarray, first + second))
    keys = jax.random.split(jax.random.key(0), n_seeds)
    play = jax.jit(jax.vmap(jax.vmap(episode, (None, 0)), (0, None)))
    return lambda: np.asarray(play(layers, keys))


def least_seconds(entry: Callable[[], object]) -> float:
    """Return the processor time of a call, in the best of three rounds.

    A round holds many calls, since the clock sees the time of XLA's threads only now and then.
    """
    entry()
    rounds = []
    for _ in range(3):
        start, n_calls = time.process_time(), 0
        while (elapsed := time.process_time() - start) < 0.1:
            entry()
            n_calls += 1
        rounds.append(elapsed / n_calls)
    return min(rounds)


def measure(name: str, n_networks: int, n_seeds: int) -> dict[str, float]:
    """Return millions of steps a second, and mean rewards to show that the work is alike."""
    problem = TASKS[name].simulator
    networks = random_networks(problem, n_networks)
    ours = partial(problem.play, networks, list(range(n_seeds)))
    theirs = gymnax_player(name, networks, n_seeds)
    return {
        "networks": n_networks,
        "seeds": n_seeds,
        "Simulator": ours().steps.sum() / least_seconds(ours) / 1e6,
        "gymnax": n_networks * n_seeds * problem.max_steps / least_seconds(theirs) / 1e6,
        "reward": -ours().errors.mean(),
        "reward in gymnax": theirs().mean(),
    }


def main() -> None:
    """Print a table for each task."""
    core = max(os.sched_getaffinity(0))
    for thread in Path("/proc/self/task").iterdir():  # importing gymnax has started XLA's
        os.sched_setaffinity(int(thread.name), [core])
    for name in ("Pendulum", "Acrobot"):
        table = pd.DataFrame(measure(name, *batch) for batch in BATCHES)
        table.insert(4, "Simulator / best gymnax", table["Simulator"] / table["gymnax"].max())
        print(f"\n{name}, millions of steps a second\n")
        print(table.round(1).to_markdown(index=False))


if __name__ == "__main__":
    main()
