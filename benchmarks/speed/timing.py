"""Clocks that all the sections share."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from statistics import geometric_mean

import numpy as np
import pandas as pd

from benchmarks.speed import CORES


def seconds(entry: Callable[[], object]) -> float:
    """Time one call."""
    start = time.perf_counter()
    entry()
    return time.perf_counter() - start


def best_seconds(entries: Sequence[Callable[[], object]], budget: float = 3.0) -> np.ndarray:
    """Return each entry's best time, from two rounds or as many as fill `budget` seconds.

    The entries take turns, so that drift hits all alike. None may still need compiling.
    """
    rounds: list[list[float]] = []
    deadline = time.perf_counter() + budget
    while len(rounds) < 2 or time.perf_counter() < deadline:
        rounds.append([seconds(entry) for entry in entries])
    return np.min(rounds, axis=0)


def run_python(*arguments: str, n_cores: int = 1, **environment: str) -> str:
    """Run a new interpreter on some cores, and return what it printed."""
    cores = ",".join(map(str, CORES[-n_cores:]))
    return subprocess.run(
        ["taskset", "--cpu-list", cores, sys.executable, *arguments],
        env=os.environ | environment,
        check=True,
        capture_output=True,
        text=True,
    ).stdout


def with_means(table: pd.DataFrame) -> pd.DataFrame:
    """Add a row for the geometric mean of each ratio."""
    ratios = table.filter(like=" / ")
    return pd.concat(
        [
            table,
            ratios.apply(lambda column: geometric_mean(column.dropna()))
            .to_frame("geometric mean")
            .T,
        ]
    )
