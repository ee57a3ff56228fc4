"""The ``neurodiverse`` command."""

import argparse
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any, TextIO

_LEAST = {
    "runs": 1,
    "seed": 0,
    "generations": 1,
    "evaluations": 1,
    "population": 2,
    "max-hidden": 1,
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    options = _parser().parse_args(arguments)
    try:
        _study(options)
    except MemoryError, BrokenExecutor:
        cause = "a worker died, perhaps for lack of memory"
        _print(f"neurodiverse: error: {cause}. To continue, lower --jobs.", sys.stderr)
        return 1
    except (ValueError, OSError, RuntimeError, ImportError) as error:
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
        help="All, JSI, DSI, RBFI, JSI-R, JSI-FB, DSI-R, DSI-FB, JSI-S, DSI-S, Adaptive "
        "(default: all of them)",
    )
    option("--csv", type=Path, metavar="FILE", help="your own table, instead of the default five")
    option("--target", metavar="COLUMN", help="the table's column of classes")
    option("--regression", action="store_true", help="the target holds amounts, not classes")
    option("--env", **names, help="Gymnasium environments, instead of the default five")
    option("--runs", type=int, default=30, metavar="N", help="for each condition (default: 30)")
    number: dict[str, Any] = {"type": int, "metavar": "N"}
    option("--generations", **number, help="of each run (default: 100)")
    option(
        "--evaluations", **number, help="of each run, signature included, instead of generations"
    )
    option("--population", **number, help="networks in a generation (default: 150; refined, 20)")
    option("--max-hidden", **number, help="the most hidden neurons (default: 5; for spiral, 15)")
    option("--functions", **names, help="thesis, all, or names (default: thesis; refined, all)")
    option("--weight-decay", type=float, metavar="X", help="on tables (default: inputs / rows)")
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
    if options.regression and options.csv is None:
        raise ValueError("--regression needs --csv.")
    # Imported late, so that --help answers at once.
    import neurodiverse as nd
    from neurodiverse.checks import check_integer, count_workers
    from neurodiverse.study.sources import load_csv

    # Checked here too, so that the message names the option.
    count_workers(options.jobs, "--jobs")
    for name, least in _LEAST.items():
        if (value := getattr(options, name.replace("-", "_"))) is not None:
            check_integer(f"--{name}", value, least)
    datasets = [*(options.dataset or ()), *map(_environment, options.env or ())]
    if options.csv:
        kind = "regression" if options.regression else "classification"
        datasets.append(table := load_csv(options.csv, options.target, kind))
        _print(f"{table.name}: {table.description}", sys.stderr)
    functions = options.functions
    result = nd.run_study(
        datasets or None,
        options.condition,
        n_runs=options.runs,
        generations=options.generations,
        max_evaluations=options.evaluations,
        population_size=options.population,
        functions=functions[0] if functions in (["all"], ["thesis"]) else functions,
        max_hidden=options.max_hidden,
        strategy=options.strategy,
        refine=options.refine,
        weight_decay=options.weight_decay,
        out=options.out,
        n_jobs=options.jobs,
        verbose=True,
        random_state=options.seed,
    )
    report = options.out / "report.md"
    _print(f"{result}\n\nThe report, with charts and significance tests: {report}", sys.stdout)


def _environment(name: str) -> dict[str, Any]:
    from neurodiverse.problems.control import Control  # first, since it says what to install

    # isort: split
    from gymnasium.error import Error

    try:
        return {name: Control(name)}
    except Error as error:
        raise ValueError(f"--env {name}: {error}") from None


def _print(text: str, stream: TextIO) -> None:
    """Print, with escapes for the characters that the stream's encoding lacks."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)
