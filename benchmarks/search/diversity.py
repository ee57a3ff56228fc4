"""``python -m benchmarks.search.diversity``: quality diversity beside pyribs' CMA-MAE.

A network's quality falls from 1 at no error to 0 at the task's `worst`. The QD score is the mean
quality of all cells, an empty one counting as 0. pyribs is told that scale, and we are not.
"""

import argparse
import itertools
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from ribs.archives import GridArchive
from ribs.emitters import EvolutionStrategyEmitter
from ribs.schedulers import Scheduler
from threadpoolctl import threadpool_limits

import neurodiverse as nd
from neurodiverse.evolution.structures import INNER_PRODUCT, TANH, dense_genes

_SHAPE, _N_HIDDEN = (32, 32), 5
_X = np.linspace(-2, 2, 33)[:, None]

Outcome = dict[str, np.ndarray]


class Task(NamedTuple):
    """A vectorized loss with two descriptors."""

    loss: Callable[[nd.Population], Outcome]
    n_inputs: int
    n_outputs: int
    bounds: list[tuple[float, float]]
    worst: float


def curve(networks: nd.Population) -> Outcome:
    """Fit a wave, and end at any two values beyond the data."""
    y = networks.predict(np.vstack([_X, [[-3], [3]]]))[:, :, 0].astype(float)
    misses = y[:, :-2] - np.sin(2 * _X[:, 0])
    return {"error": np.sqrt(np.square(misses).mean(axis=1)), "descriptors": y[:, -2:]}


def rover(networks: nd.Population) -> Outcome:
    """Drive through a whirl with little effort, and stop at any place."""
    place, speed, effort = np.zeros((len(networks), 2)), np.zeros((len(networks), 2)), 0.0
    for _ in range(20):
        push = networks.step(np.hstack([place, speed])).clip(-1, 1)
        speed += 0.25 * (push - 0.5 * speed + 0.3 * np.sin(2 * place[:, ::-1]) * [1, -1])
        place += 0.25 * speed
        effort += np.square(push).mean(axis=1) / 20
    return {"error": effort + np.linalg.norm(speed, axis=1), "descriptors": place}


def pendulum(networks: nd.Population) -> Outcome:
    """Keep a pendulum high, with any mean torque and any mean speed. It is kept out of tuning."""
    angle, speed, sums = np.full(len(networks), np.pi), np.zeros(len(networks)), 0.0
    for _ in range(40):
        seen = np.column_stack([np.cos(angle), np.sin(angle), speed / 4])
        torque = networks.step(seen)[:, 0].clip(-1, 1)
        speed = (speed + 0.1 * (10 * np.sin(angle) + 5 * torque)).clip(-8, 8)
        angle += 0.1 * speed
        sums += np.column_stack([1 - np.cos(angle), torque, np.abs(speed)])
    return {"error": sums[:, 0] / 40, "descriptors": sums[:, 1:] / 40}


TASKS = {
    "curve": Task(curve, 1, 1, [(-3, 3), (-3, 3)], 1.0),
    "rover": Task(rover, 4, 2, [(-4, 4), (-4, 4)], 2.0),
    "pendulum": Task(pendulum, 3, 1, [(-1, 1), (0, 6)], 2.0),
}


def ours(task: Task, budget: int, seed: int, **options: Any) -> np.ndarray:
    """Return the errors of the cells that `nd.evolve` fills."""
    problem = nd.Objective(task.loss, task.n_inputs, task.n_outputs, vectorized=True)
    grid = nd.Grid(task.bounds, _SHAPE)
    return nd.evolve(
        problem, strategy=grid, max_evaluations=budget, random_state=seed, **options
    ).errors


def cma_mae(
    task: Task, budget: int, seed: int, n_emitters: int, learning_rate: float, step: float
) -> np.ndarray:
    """Return the same of CMA-MAE, on linear outputs that read the inputs and five tanh neurons."""
    space = nd.SearchSpace(task.n_inputs, task.n_outputs, linear_outputs=True)
    dense = dense_genes(space, np.tile([INNER_PRODUCT, TANH], (_N_HIDDEN, 1)))
    n_links = int(dense.linked.sum())
    n = n_links + dense.bias.size
    cells = {"solution_dim": n, "dims": _SHAPE, "ranges": task.bounds, "seed": seed}
    annealed = GridArchive(**cells, learning_rate=learning_rate, threshold_min=0.0)
    rules = {"ranker": "imp", "selection_rule": "mu", "restart_rule": "basic", "batch_size": 36}
    make = partial(EvolutionStrategyEmitter, annealed, x0=np.zeros(n), sigma0=step, **rules)
    emitters = [make(seed=100 * seed + i) for i in range(n_emitters)]
    scheduler = Scheduler(annealed, emitters, result_archive=GridArchive(**cells))
    for _ in range(budget // (36 * n_emitters)):
        vectors = scheduler.ask()
        genes = dense.map(partial(np.repeat, repeats=len(vectors), axis=0))
        genes.weight[:, dense.linked[0]], genes.bias[:] = np.hsplit(vectors, [n_links])
        outcome = task.loss(nd.Population(genes))
        scheduler.tell(1 - outcome["error"] / task.worst, outcome["descriptors"])
    return (1 - scheduler.result_archive.data("objective")) * task.worst


CONTESTANTS = {
    "neurodiverse": ours,
    "neurodiverse-tanh": partial(ours, functions=["inner_product", "identity", "tanh"]),
    "neurodiverse-540": partial(ours, population_size=540),  # the batch of the next one
    # The settings of pyribs' examples/sphere.py.
    "cma-mae": partial(cma_mae, n_emitters=15, learning_rate=0.01, step=0.5),
    # The best two of six settings on curve and rover. Fewer emitters suit a small budget.
    "cma-mae-3": partial(cma_mae, n_emitters=3, learning_rate=0.01, step=0.5),
    "cma-mae-1": partial(cma_mae, n_emitters=1, learning_rate=0.03, step=0.5),
}


def run(contestant: str, name: str, budget: int, seed: int) -> dict[str, Any]:
    """Return the measures of one run."""
    task, start = TASKS[name], time.process_time()
    errors = CONTESTANTS[contestant](task, budget, seed)
    return {
        "task": name,
        "contestant": contestant,
        "seconds": time.process_time() - start,
        "score": np.maximum(1 - errors / task.worst, 0).sum() / np.prod(_SHAPE),
        "coverage": len(errors) / np.prod(_SHAPE),
    }


def main() -> None:
    """Print the medians over seeds, and the range of the score."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contestant", nargs="+", choices=CONTESTANTS, default=CONTESTANTS)
    parser.add_argument("--task", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--evaluations", type=int, default=108_000)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()

    pairs = list(itertools.product(options.task, options.contestant))
    with threadpool_limits(1):
        for name, contestant in pairs:
            run(contestant, name, 2_000, 0)  # both sides compile first
        rows = [
            run(contestant, name, options.evaluations, seed)
            for seed in range(options.seeds)
            for name, contestant in pairs
        ]
    runs = pd.DataFrame(rows).groupby(["task", "contestant"], sort=False)
    table = runs.median().assign(lowest=runs["score"].min(), highest=runs["score"].max())
    print(table[["score", "lowest", "highest", "coverage", "seconds"]].round(3).to_string())


if __name__ == "__main__":
    main()
