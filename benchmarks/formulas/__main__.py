"""``python -m benchmarks.formulas --data FILE``: laws found, beside Operon and gplearn.

With ``--tables FOLDER`` it measures test error at equal formula size instead, and with
``--choice`` the cost of our ways to choose functions. Each run is kept in the results file, and is
not repeated while it is there. The report covers the whole file.
"""

import argparse
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import product
from pathlib import Path

from tqdm import tqdm

from benchmarks.formulas.choices import CHOICES, choice_tasks, run_choice, write_choice_report
from benchmarks.formulas.contestants import CONTESTANTS
from benchmarks.formulas.laws import CONDITIONS, OWN_LAWS
from benchmarks.formulas.report import write_report
from benchmarks.formulas.runs import append_run, fit, read_runs, scored
from benchmarks.formulas.tasks import HELD_OUT, N_FOLDS, TUNING, law_tasks, table_tasks


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--data",
        type=Path,
        default=OWN_LAWS,
        help="a CSV file of name,formula,ranges; its formulas are run as Python",
    )
    source.add_argument("--tables", type=Path, help="a folder of CSV files")
    parser.add_argument("--contestant", nargs="+", choices=CONTESTANTS, default=[*CONTESTANTS])
    parser.add_argument("--condition", nargs="+", choices=CONDITIONS, default=[*CONDITIONS])
    parser.add_argument("--half", nargs="+", choices=[TUNING, HELD_OUT], default=[TUNING, HELD_OUT])
    parser.add_argument("--seed", type=int, default=0, help="of a law's rows and its search")
    parser.add_argument("--splits", type=int, choices=range(1, N_FOLDS + 1), default=N_FOLDS)
    parser.add_argument("--choice", nargs="+", choices=CHOICES, help="compare these instead")
    parser.add_argument("--seeds", type=int, default=5, help="how many each choice gets")
    parser.add_argument("--out", type=Path, help="by default a file in formula-results")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--refit", action="store_true", help="repeat finished runs too")
    action.add_argument("--rejudge", action="store_true", help="only score stored formulas again")
    action.add_argument("--report", action="store_true", help="only print the report")
    return parser


def _run(options: argparse.Namespace) -> None:
    if options.tables:
        tasks = table_tasks(options.tables, options.splits)
    else:
        tasks = law_tasks(options.data, options.condition, options.half, options.seed)
    finished = {} if options.refit else read_runs(options.out)
    jobs = [
        (name, task)
        for task, name in product(tasks, options.contestant)
        if ((name, task.label) in finished) == options.rejudge
    ]
    for name, task in tqdm(jobs, unit="run"):
        run = finished[name, task.label] if options.rejudge else fit(name, task)
        append_run(scored(run, task), options.out)


def _run_choices(options: argparse.Namespace) -> None:
    finished = {} if options.refit else read_runs(options.out)
    tasks = product(choice_tasks(options.data, options.half, options.seeds), options.choice)
    jobs = [(name, label, law) for (label, law), name in tasks if (name, label) not in finished]
    for job in tqdm(jobs, unit="run"):
        append_run(run_choice(*job), options.out)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run what is missing, and report."""
    parser = _parser()
    options = parser.parse_args(arguments)
    if not options.data.is_file():
        parser.error(f"There is no file {options.data}.")
    if options.choice and (options.tables or options.rejudge):
        parser.error("--choice goes with neither --tables nor --rejudge.")
    name = "choices" if options.choice else "runs"
    options.out = options.out or Path(f"formula-results/{name}.jsonl")
    if not (options.report or options.rejudge or options.choice):
        for name in options.contestant:
            if not find_spec(package := CONTESTANTS[name].package):
                parser.error(f"{package} is not installed. It comes with the benchmark extra.")
    if not options.report:
        options.out.parent.mkdir(parents=True, exist_ok=True)
        (_run_choices if options.choice else _run)(options)
    if not (runs := read_runs(options.out)):
        raise SystemExit(f"{options.out} holds no runs.")
    print((write_choice_report if options.choice else write_report)(runs.values()))


if __name__ == "__main__":
    main()
