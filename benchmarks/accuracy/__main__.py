"""``python -m benchmarks.accuracy --data DIR``."""

import argparse
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from tqdm import tqdm

from benchmarks.accuracy.models import ABLATIONS, CONTESTANTS, fit_and_test
from benchmarks.accuracy.report import draw_chart, write_tables
from benchmarks.accuracy.tables import Table, load_tables


def measure(table: Table, name: str, train: np.ndarray, test: np.ndarray) -> dict[str, object]:
    """Fit one model on one fold, with one thread; return its error, time and pickled size."""
    model = (CONTESTANTS | ABLATIONS)[name](table.is_classes)
    rows = ((table.X[part], table.y[part]) for part in (train, test))
    measures = fit_and_test(model, table.is_classes, *rows) | {"bytes": len(pickle.dumps(model))}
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
