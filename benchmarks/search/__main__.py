"""``python -m benchmarks.search``: success rates and costs to a goal, beside other searches.

Each run is kept as a file in the output folder, and is not repeated while that exists. The report
covers every contestant's files there, for the chosen tasks.
"""

import argparse
import json
import sys
from pathlib import Path

import joblib
import pandas as pd

from benchmarks.search.contestants import CONTESTANTS, OURS
from benchmarks.search.report import cost_tables, draw_curves, reward_tables
from benchmarks.search.tasks import LARGE, SMALL, TASKS
from benchmarks.search.trial import keep_run

_LARGE_CONTESTANTS = [OURS, "pycma-linear", "pycma-tanh"]


def report(tasks: list[str], folder: Path) -> None:
    """Print the tables, and draw the curves."""
    paths = [path for task in tasks for path in sorted(folder.glob(f"*.{task}.*.json"))]
    if not paths:
        sys.exit(f"{folder} holds no runs of these tasks.")
    runs = pd.DataFrame(json.loads(path.read_text()) for path in paths)
    is_large = runs["task"].isin(LARGE)
    if not is_large.all():
        print(cost_tables(runs[~is_large]), end="\n\n")
        draw_curves(runs[~is_large], folder / "curves.png")
    if is_large.any():
        print(reward_tables(runs[is_large]))


def main() -> None:
    """Run what is missing, and report."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="the Box2D and MuJoCo tasks")
    parser.add_argument("--contestant", nargs="+", choices=CONTESTANTS)
    parser.add_argument("--task", nargs="+", choices=TASKS)
    parser.add_argument("--seeds", type=int, help="10, or 3 with --large; 0 only reports")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once")
    parser.add_argument("--out", type=Path, default=Path("search-results"))
    options = parser.parse_args()

    tasks = options.task or list(LARGE if options.large else SMALL)
    contestants = options.contestant or (_LARGE_CONTESTANTS if options.large else CONTESTANTS)
    n_seeds = (3 if options.large else 10) if options.seeds is None else options.seeds
    options.out.mkdir(parents=True, exist_ok=True)
    joblib.Parallel(options.jobs, batch_size=1)(
        joblib.delayed(keep_run)(
            contestant, CONTESTANTS[contestant], task, TASKS[task], seed, options.out
        )
        for seed in range(n_seeds)
        for task in tasks
        for contestant in contestants
    )
    report(tasks, options.out)


if __name__ == "__main__":
    main()
