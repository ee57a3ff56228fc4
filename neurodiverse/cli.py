"""The ``neurodiverse`` command."""

import argparse
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any, TextIO


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    options = _parser().parse_args(arguments)
    try:
        _study(options)
    except MemoryError, BrokenExecutor:
        cause = "a worker died, perhaps for lack of memory"
        _print(f"neurodiverse: error: {cause}. To continue, lower --jobs.", sys.stderr)
        return 1
    except (ValueError, OSError, RuntimeError) as error:
        _print(f"neurodiverse: error: {error}", sys.stderr)
        return 2
    except KeyboardInterrupt:
        _print("Interrupted. Finished runs are kept; the same command continues.", sys.stderr)
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="neurodiverse", description="Evolve small networks of diverse neurons."
    )
    parser.add_argument("--version", action="version", version=version("neurodiverse"))
    study = parser.add_subparsers(dest="command", required=True).add_parser(
        "study",
        help="compare ways to start and grow the pool of functions",
        description="Compare ways to start and grow the pool of functions, and write a report. "
        "An interrupted study continues when it is started again.",
    )
    names: dict[str, Any] = {"action": "extend", "nargs": "+", "metavar": "NAME"}
    option = study.add_argument
    option("--dataset", **names, help="xor, spiral, iris, sonar, diabetes (default: all five)")
    option(
        "--condition",
        **names,
        help="All, JSI, DSI, RBFI, JSI-R, JSI-FB, DSI-R, DSI-FB, JSI-S, DSI-S (default: all ten)",
    )
    option("--csv", type=Path, metavar="FILE", help="your own table, instead of the default five")
    option("--target", metavar="COLUMN", help="the table's column of classes")
    option("--runs", type=int, default=30, metavar="N", help="for each condition (default: 30)")
    option(
        "--strategy",
        metavar="NAME",
        help="lineages or genetic (default: that of --out's study, or lineages for a new one)",
    )
    option("--refine", action="store_true", help="fit weights by gradients, and use all functions")
    option("--seed", type=int, default=0, metavar="N", help="of splits and searches (default: 0)")
    option("--jobs", type=int, default=-1, metavar="N", help="processes (default: every core)")
    option(
        "--out",
        type=Path,
        default=Path("study-results"),
        metavar="DIR",
        help="the folder for the results (default: study-results)",
    )
    return parser


def _study(options: argparse.Namespace) -> None:
    if (options.csv is None) != (options.target is None):
        raise ValueError("--csv and --target go together.")
    # Imported late, so that --help answers at once.
    from neurodiverse.checks import count_workers
    from neurodiverse.study.datasets import BUILT_IN, load_csv, load_dataset
    from neurodiverse.study.report import write_report
    from neurodiverse.study.runner import Study, default_strategy, run_study

    n_workers = count_workers(options.jobs, "--jobs")
    datasets = [load_dataset(name) for name in options.dataset or ([] if options.csv else BUILT_IN)]
    if options.csv:
        datasets.append(load_csv(options.csv, options.target))
        _print(f"{datasets[-1].name}: {datasets[-1].description}", sys.stderr)
    strategy = options.strategy or default_strategy(options.out, options.refine)
    study = Study.of(
        datasets, options.condition, options.runs, options.seed, options.refine, strategy
    )
    runs = run_study(study, options.out, n_workers)
    errors, report = write_report(study, runs, options.out, n_workers), options.out / "report.md"
    _print(f"{errors}\n\nThe report, with charts and significance tests: {report}", sys.stdout)


def _print(text: str, stream: TextIO) -> None:
    """Print, with escapes for the characters that the stream's encoding lacks."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)
