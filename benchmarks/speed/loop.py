"""The whole loop: networks a second, and the time to an error, against evosax and neat-python."""

import time
from collections.abc import Callable
from functools import partial
from itertools import product
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

import neurodiverse as nd
from benchmarks.speed import jax_peers, neat_peer
from benchmarks.speed.task import N_HIDDEN, POPULATION_SIZE, SHAPES, Task, make_task
from benchmarks.speed.timing import best_seconds, with_means
from neurodiverse.network import live_links

_TARGET_ERROR = 0.05  # about a tenth of the targets' variance
_MOST_GENERATIONS = 1000
_SEEDS = range(1, 6)
_TUNINGS = list(product((0.1, 0.3, 0.03, 0.01), (0.1, 0.03, 0.3), (0.1, 1.0)))


def against_evosax(population_size: int = POPULATION_SIZE) -> pd.DataFrame:
    """Microseconds for each network of the default loop, and each new one of the genetic loop."""
    rows = {}
    for task in (make_task(*shape) for shape in SHAPES[1:]):
        generations = 100 if len(task.y) < 100_000 else 20
        default = partial(_evolve, task, generations=generations, population_size=population_size)
        genetic, n_all = partial(default, strategy="genetic"), (generations + 1) * population_size
        n_new, n_links = _census(genetic)
        result = default()
        search = jax_peers.search(task, population_size, jax_peers.best_batch_size(task))
        thorough = partial(genetic, problem=_Thorough)
        entries = [default, genetic, thorough, partial(search, generations)]
        counts = result.n_evaluations, n_new, n_new, generations * population_size
        own, pruned, unpruned, evosax = 1e6 * best_seconds(entries) / counts
        rows[task.name] = {
            "ours": own,
            "evosax": evosax,
            "evosax / ours": evosax / own,
            "our links": np.mean(result.logbook.select("links")),
            "evosax's links": N_HIDDEN * (task.X.shape[1] + 1),
        }
        rows[f"{task.name}, genetic"] = {
            "ours": pruned,
            "evosax": evosax,
            "evosax / genetic": evosax / pruned,
            "evosax / thorough": evosax / unpruned,
            "new, %": 100 * n_new / n_all,
            "our links": n_links,
        }
    return with_means(pd.DataFrame(rows).T)


def time_to_error() -> pd.DataFrame:
    """Seconds until the best training error is 0.05, as a median over seeds."""
    rows = {}
    for task in (make_task(*shape) for shape in SHAPES[1:-1]):
        ours = partial(_evolve, task, generations=_MOST_GENERATIONS, target_error=_TARGET_ERROR)
        ours(generations=1, population_size=2, refine=True)  # compiles
        entries = {
            "evosax": _tuned_search(task),
            "ours": partial(ours, population_size=POPULATION_SIZE),
            "ours, 150": partial(ours, population_size=150),
            "genetic": partial(ours, population_size=POPULATION_SIZE, strategy="genetic"),
            "genetic, 150": partial(ours, population_size=150, strategy="genetic"),
            "ours, 20 refined": partial(ours, population_size=20, refine=True),
        }
        times = {
            name: median(_seconds_to_target(entry, seed) for seed in _SEEDS)
            for name, entry in entries.items()
        }
        rows[task.name] = times | {"evosax / ours": times["evosax"] / times["ours"]}
    return with_means(pd.DataFrame(rows).T)


def others() -> pd.DataFrame:
    """Microseconds a network, in sampling a signature and in neat-python's loop."""
    rows = {}
    for task in (make_task(*shape) for shape in SHAPES[1:4]):
        problem = nd.Supervised(task.X, task.y)
        sample = partial(nd.sample_signature, problem, functions="thesis", random_state=0)
        ours, neat = partial(_evolve, task, population_size=150), neat_peer.loop(task)
        genetic = partial(ours, strategy="genetic")
        counts = sample().n_evaluations, ours().n_evaluations, _census(genetic)[0], neat()
        signature, own, plain, theirs = 1e6 * best_seconds([sample, ours, genetic, neat]) / counts
        times = {"signature": signature, "ours, 150": own, "genetic": plain, "neat-python": theirs}
        rows[task.name] = times | {"neat-python / ours": theirs / own}
    return with_means(pd.DataFrame(rows).T)


class _Thorough(nd.Supervised):
    """Scores every child on every row, since `evolve` passes no limit to a subclass's method."""

    def evaluate(self, population: nd.Population) -> np.ndarray:
        return super().evaluate(population)


def _evolve(task: Task, seed: int = 0, problem: type = nd.Supervised, **settings: Any) -> nd.Result:
    return nd.evolve(
        problem(task.X, task.y),
        condition="All",
        functions="thesis",
        min_hidden=N_HIDDEN,
        max_hidden=N_HIDDEN,
        random_state=seed,
        **settings,
    )


def _census(run: partial[nd.Result]) -> tuple[int, float]:
    """Watch a genetic run; return its networks whose error no parent has, and their mean links."""
    default, toolbox = nd.default_toolbox(), nd.default_toolbox()
    n_new, n_links = [], []

    def mutate(*arguments: Any) -> nd.Population:
        children = default.mutate(*arguments)
        n_links.append(live_links(children.genes).sum() / len(children))
        return children

    def survive(errors: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
        n_new.append(np.isin(errors[:k], errors[k:], invert=True).sum())
        return default.survive(errors, k, rng)

    toolbox.register("mutate", mutate)
    toolbox.register("survive", survive)
    first_generation = len(run(toolbox=toolbox).population)
    return first_generation + sum(n_new), float(np.mean(n_links))


def _seconds_to_target(search: Callable[..., int | nd.Result], seed: int) -> float:
    """Time a search. One that uses up its generations never arrives."""
    start = time.perf_counter()
    outcome = search(seed=seed)
    generations = outcome if isinstance(outcome, int) else outcome.generation
    return time.perf_counter() - start if generations < _MOST_GENERATIONS else np.inf


def _tuned_search(task: Task) -> partial[int]:
    """Return Open_ES with the settings that reach the target soonest, on a seed of their own."""
    search = jax_peers.search(task, POPULATION_SIZE, jax_peers.best_batch_size(task))
    fewest, best = _MOST_GENERATIONS, {}
    for values in _TUNINGS:
        tuning = jax_peers.Tuning(*values)._asdict()
        if (generations := search(fewest, _TARGET_ERROR, **tuning)) < fewest:
            fewest, best = generations, tuning
    return partial(search, _MOST_GENERATIONS, _TARGET_ERROR, **best)
