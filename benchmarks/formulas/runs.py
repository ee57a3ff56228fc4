"""Runs, and the file that keeps them: a line of JSON for each, with its formulas as text.

Lines are only appended, so several processes may share a file. A run's last line is what counts.
"""

import json
import time
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from benchmarks.formulas.contestants import CONTESTANTS, Front
from benchmarks.formulas.tasks import Label, LawTask, Task

Run = dict[str, Any]


def fit(name: str, task: Task) -> Run:
    """Fit one contestant on one thread, and return its formulas and its time."""
    X, y = task.training()
    contestant = CONTESTANTS[name](task.label.seed, is_law=isinstance(task, LawTask))
    with threadpool_limits(1):
        cpu, wall = time.process_time(), time.perf_counter()
        contestant.fit(X, y)
        times = {"cpu": time.process_time() - cpu, "wall": time.perf_counter() - wall}
    return {"contestant": name} | task.label._asdict() | times | contestant.front()._asdict()


def scored(run: Run, task: Task) -> Run:
    """Return a run with the scores of its formulas."""
    return run | task.score(Front(run["formulas"], run["chosen"]))


def append_run(run: Run, path: Path) -> None:
    """Add a line, in a single write."""
    with path.open("ab", buffering=0) as file:
        file.write(f"{json.dumps(run)}\n".encode())


def read_runs(path: Path) -> dict[tuple[str, Label], Run]:
    """Return the runs by contestant and task."""
    runs = map(json.loads, path.read_bytes().splitlines() if path.exists() else ())
    return {(run["contestant"], Label(*map(run.get, Label._fields))): run for run in runs}
