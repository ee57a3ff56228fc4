"""``python -m benchmarks.control``: print the comparison with neat-python as Markdown."""

import argparse
from collections.abc import Sequence
from statistics import geometric_mean

import joblib
import numpy as np
from tabulate import tabulate

from benchmarks.control.contestants import OUR_XORS, neat_control, neat_xor, our_control, our_xor
from benchmarks.control.steps import time_own_tanh, time_steps
from benchmarks.control.tasks import TASKS

_SIZES = [(4, 0), (4, 1), (6, 5), (24, 20)]  # inputs and hidden neurons
_XOR_SEEDS = 30
_HEADERS = ["solved", "seconds", "neat-python solved", "seconds", "ours / theirs"]


def print_table(title: str, headers: list[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a table under a title."""
    print(f"\n{title}\n\n{tabulate(rows, headers, 'github', floatfmt='.3g')}", flush=True)


def compare(ours: Sequence[float], theirs: Sequence[float]) -> list[object]:
    """Return each side's solved runs and their median time, and the ratio of those."""
    solved = [[seconds for seconds in side if seconds < np.inf] for side in (ours, theirs)]
    medians = [np.median(side) if side else np.nan for side in solved]
    return [len(solved[0]), medians[0], len(solved[1]), medians[1], medians[0] / medians[1]]


def both_sides(name: str, seed: int, max_seconds: float) -> list[float]:
    """Return our final reward on one seed, our seconds, and neat-python's with each setting."""
    our_control(TASKS["CartPole"], 0)  # loads the compiled code
    task = TASKS[name]
    ours, reward = our_control(task, seed)
    times = [ours, *(neat_control(task, n, seed, max_seconds) for n in task.neat_episodes)]
    return [reward, *(seconds if seconds <= max_seconds else np.inf for seconds in times)]


def print_steps() -> None:
    """Print the times of single steps, and of a user's function."""
    rows = [[*size, *time_steps(*size)] for size in _SIZES]
    print_table("Microseconds a step", ["inputs", "hidden", "step", "policy", "activate"], rows)
    print_table("Microseconds a network", ["built-in tanh", "user's tanh"], [time_own_tanh()])


def print_xor() -> None:
    """Print the times to solve XOR."""
    theirs, rows = list(map(neat_xor, range(_XOR_SEEDS))), []
    for name, problem in OUR_XORS.items():
        our_xor(problem, 0)  # loads the compiled code
        rows.append([name, *compare([our_xor(problem, n) for n in range(_XOR_SEEDS)], theirs)])
    print_table(f"XOR, {_XOR_SEEDS} seeds", ["problem", *_HEADERS], rows)


def print_control(names: list[str], n_seeds: int, max_seconds: float, n_jobs: int) -> None:
    """Print the times to solve some tasks, with neat-python's best setting for each."""
    runs = [(name, seed) for name in names for seed in range(n_seeds)]
    results = joblib.Parallel(n_jobs, batch_size=1)(
        joblib.delayed(both_sides)(*run, max_seconds) for run in runs
    )
    rows = []
    for start, name in zip(range(0, len(runs), n_seeds), names, strict=True):
        rewards, ours, *settings = np.transpose(results[start : start + n_seeds])
        theirs = min(settings, key=lambda times: (np.isinf(times).sum(), np.median(times)))
        rows.append([name, ", ".join(f"{one:.0f}" for one in rewards), *compare(ours, theirs)])
    print_table(f"Control, {n_seeds} seeds", ["task", "final rewards", *_HEADERS], rows)
    if ratios := [row[-1] for row in rows if np.isfinite(row[-1])]:
        print(f"\nGeometric mean of the ratios: {geometric_mean(ratios):.2f}")


def main() -> None:
    """Run the comparison."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", nargs="*", default=list(TASKS), choices=TASKS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--max-seconds", type=float, default=120, help="to count as solved")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, each on its own core")
    options = parser.parse_args()

    print_steps()
    print_xor()
    print_control(options.task, options.seeds, options.max_seconds, options.jobs)


if __name__ == "__main__":
    main()
