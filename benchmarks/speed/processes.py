"""What takes a new process to measure: a second core, and starting up."""

import tempfile
from functools import partial

import pandas as pd

from benchmarks.speed import CORES
from benchmarks.speed.timing import best_seconds, run_python, seconds

# Prints the time to import, and then that of each run of a task.
_SCRIPT = """
import time
import numba, sklearn.base
from sklearn.datasets import make_friedman1

marks = [time.perf_counter()]
import neurodiverse as nd
nd.DiverseRegressor
marks.append(time.perf_counter())
for n_rows in {sizes}:
    X, y = make_friedman1(n_rows, 20, noise=1.0, random_state=0)
    {task}
    marks.append(time.perf_counter())
print(*(later - earlier for earlier, later in zip(marks, marks[1:])))
"""
_FIT = "nd.DiverseRegressor(n_jobs=-1, random_state=0).fit(X, y)"
_EVOLVE = (
    "nd.evolve(nd.Supervised(X, y), generations=30, population_size=1000, n_jobs=-1, "
    "random_state=0)"
)
_PARALLEL_TASKS = {
    "fit, 1,000 x 20": (_FIT, 1000),
    "fit, 10,000 x 20": (_FIT, 10_000),
    "evolve, 100,000 x 20": (_EVOLVE, 100_000),
}


def two_cores() -> pd.DataFrame:
    """Seconds, in a process that is confined to one core or two."""
    if len(CORES) < 2:
        raise SystemExit("This section needs two cores.")
    rows = {
        name: [min(_stages(task, (100, n_rows, n_rows), n_cores)[2:]) for n_cores in (1, 2)]
        for name, (task, n_rows) in _PARALLEL_TASKS.items()
    }
    rows["the study"] = [_study_seconds(n_cores) for n_cores in (1, 2)]
    table = pd.DataFrame(rows, index=["one", "two"]).T
    return table.assign(**{"one / two": table["one"] / table["two"]})


def starting() -> pd.DataFrame:
    """Seconds."""
    with tempfile.TemporaryDirectory() as cache:
        stages = partial(_stages, _FIT, (150, 150), 1, NUMBA_CACHE_DIR=cache)
        _, cold, _ = stages()
        importing, first, second = map(min, zip(*(stages() for _ in range(5)), strict=True))
    (helping,) = best_seconds([partial(run_python, "-m", "neurodiverse", "--help")], budget=1)
    times = {
        "importing, after numba and scikit-learn": importing,
        "the first fit ever": cold,
        "a process's first fit": first,
        "its second fit": second,
        "`neurodiverse --help`": helping,
    }
    return pd.DataFrame({"seconds": times})


def _stages(task: str, sizes: tuple[int, ...], n_cores: int, **environment: str) -> list[float]:
    script = _SCRIPT.format(task=task, sizes=sizes)
    return list(map(float, run_python("-c", script, n_cores=n_cores, **environment).split()))


def _study_seconds(n_cores: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = "-m", "neurodiverse", "study", "--out", folder
        return seconds(partial(run_python, *command, n_cores=n_cores))
