"""``python -m benchmarks.accuracy --data DIR``."""

import argparse
import pickle
import time
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from benchmarks.accuracy.models import ABLATIONS, CONTESTANTS
from benchmarks.accuracy.report import draw_chart, write_tables
from benchmarks.accuracy.tables import Table, load_tables
from neurodiverse.estimators.ensemble import compile_kernels
from neurodiverse.network.losses import LOG_LOSS, SQUARED_ERROR


def measure(table: Table, name: str, train: np.ndarray, test: np.ndarray) -> dict[str, object]:
    """Fit one model on one fold, with one thread; return its error, time and pickled size."""
    model = (CONTESTANTS | ABLATIONS)[name](table.is_classes)
    compile_kernels(LOG_LOSS if table.is_classes else SQUARED_ERROR)
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        start = time.perf_counter()
        model.fit(table.X[train], table.y[train])
        seconds = time.perf_counter() - start
        if table.is_classes:
            misses = model.predict_proba(table.X[test]) - np.eye(table.y.max() + 1)[table.y[test]]
        else:
            misses = model.predict(table.X[test]).ravel() - table.y[test]
    measures = {"error": np.mean(misses**2), "seconds": seconds, "bytes": len(pickle.dumps(model))}
    return {"table": table.name, "model": name, **measures}


def main() -> None:
    """Run the benchmark, print its tables, and write them with the raw results and the chart."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder of CSV files")
    parser.add_argument("--out", type=Path, default=Path("accuracy-results"))
    parser.add_argument("--folds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=-1, help="fits at a time (default: one a core)")
    parser.add_argument("--ablations", action="store_true")
    parser.add_argument(
        "--regression", nargs="+", default=[], help="tables that only look like classes"
    )
    options = parser.parse_args()

    names = [*CONTESTANTS, *(ABLATIONS if options.ablations else ())]
    jobs = [
        joblib.delayed(measure)(table, name, *fold)
        for table in load_tables(options.data, options.regression)
        for fold in table.folds(options.folds)
        for name in names
    ]
    options.out.mkdir(parents=True, exist_ok=True)
    finished = joblib.Parallel(options.jobs, return_as="generator", batch_size=1)(jobs)
    results = pd.DataFrame(list(tqdm(finished, total=len(jobs), unit="fit")))
    results.to_csv(options.out / "results.csv", index=False)
    draw_chart(results, options.out / "accuracy.png")
    (options.out / "tables.md").write_text(tables := write_tables(results), encoding="utf-8")
    print(tables)


if __name__ == "__main__":
    main()
