"""``python -m benchmarks.speed``: print the speed tables as Markdown."""

import platform
import time
from collections.abc import Callable
from importlib.metadata import version
from statistics import geometric_mean

import numpy as np
from tabulate import tabulate

from benchmarks.speed import jax_peers, neat_peer, ours
from benchmarks.speed.jax_peers import BATCH_SIZES
from benchmarks.speed.task import POPULATION_SIZE, make_task

SHAPES = [(208, 60), (768, 8), (300, 4), (4096, 20)]


def best_seconds(entries: list[Callable[[], object]], rounds: int) -> list[float]:
    """Time the entries in turn, so that drift hits all alike; return each one's best time."""
    best = [np.inf] * len(entries)
    for _ in range(rounds):
        for position, entry in enumerate(entries):
            start = time.perf_counter()
            entry()
            best[position] = min(best[position], time.perf_counter() - start)
    return best


def time_evaluators(shape: tuple[int, int]) -> list[float]:
    """Return microseconds for each network, after checking that both compute the same."""
    task = make_task(*shape)
    entries = [ours.evaluator(task), *(jax_peers.evaluator(task, size) for size in BATCH_SIZES)]
    for entry in entries[1:]:
        np.testing.assert_allclose(entries[0](), entry(), rtol=1e-3)
    own, *jax = (1e6 * seconds / POPULATION_SIZE for seconds in best_seconds(entries, rounds=30))
    return [own, min(jax)]


def time_loops(shape: tuple[int, int]) -> list[float]:
    """Return microseconds for each network scored; a first, untimed call compiles."""
    task = make_task(*shape)
    entries = [
        ours.loop(task),
        neat_peer.loop(task),
        *(jax_peers.loop(task, size) for size in BATCH_SIZES),
    ]
    counts = [entry() for entry in entries]
    own, neat, *evosax = 1e6 * np.array(best_seconds(entries, rounds=3)) / counts
    return [own, min(evosax), neat]


def print_table(title: str, peers: list[str], measure: Callable[..., list[float]]) -> None:
    """Print the times for each shape, and how many times faster than each peer we are."""
    times = np.array([measure(shape) for shape in SHAPES])
    ratios = times[:, 1:] / times[:, :1]
    rows = [
        ["{} x {}".format(*shape), *(f"{value:,.2f}" for value in (*row, *ratio))]
        for shape, row, ratio in zip(SHAPES, times, ratios, strict=True)
    ]
    means = [f"{geometric_mean(column):,.2f}" for column in ratios.T]
    rows.append(["geometric mean", *[""] * times.shape[1], *means])
    headers = ["rows x features", "neurodiverse", *peers, *(f"{peer} / ours" for peer in peers)]
    print(f"\n{title}, microseconds a network\n")
    print(tabulate(rows, headers, "github", disable_numparse=True))


if __name__ == "__main__":
    libraries = ", ".join(
        f"{name} {version(name)}" for name in ("numba", "jax", "evosax", "neat-python")
    )
    print(f"Python {platform.python_version()} on {platform.machine()}; {libraries}")
    print_table("Evaluator", ["JAX"], time_evaluators)
    print_table("Whole loop", ["evosax", "neat-python"], time_loops)
