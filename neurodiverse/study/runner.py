"""Running a study's trials on every core, and continuing an interrupted one."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from tqdm.auto import tqdm

from neurodiverse.checks import check_integer
from neurodiverse.evolution.conditions import CONDITIONS, condition_name
from neurodiverse.evolution.evolve import evolve
from neurodiverse.problems import Supervised
from neurodiverse.storage import write_atomically
from neurodiverse.study.datasets import BUILT_IN
from neurodiverse.study.escaping import for_spreadsheet
from neurodiverse.study.folder import Folder
from neurodiverse.study.splits import Dataset
from neurodiverse.study.trial import Run, run_trial
from neurodiverse.study.workers import as_finished

MAX_RUNS = 10_000


class Study(NamedTuple):
    """All that decides a study's results."""

    datasets: list[Dataset]
    conditions: list[str]
    n_runs: int
    seed: int
    refine: bool

    @classmethod
    def of(
        cls,
        datasets: Iterable[Dataset],
        conditions: Sequence[str] | None,
        n_runs: int,
        seed: int,
        refine: bool,
    ) -> "Study":
        """Check the settings, and put the names in the standard order, each once."""
        check_integer("--runs", n_runs, 1)
        check_integer("--seed", seed, 0)
        if n_runs > MAX_RUNS:
            raise ValueError(f"--runs is limited to {MAX_RUNS:,}.")
        wanted = {condition_name(name) for name in conditions or CONDITIONS}
        by_name = {dataset.name: dataset for dataset in datasets}
        return cls(
            [by_name[name] for name in BUILT_IN | by_name if name in by_name],
            [name for name in CONDITIONS if name in wanted],
            n_runs,
            seed,
            refine,
        )

    @property
    def settings(self) -> dict[str, Any]:
        """What an output folder remembers of the study."""
        return {
            "data sets": [dataset.name for dataset in self.datasets],
            "data fingerprints": [dataset.digest for dataset in self.datasets],
            "conditions": self.conditions,
            "runs": self.n_runs,
            "seed": self.seed,
            "refine": self.refine,
        }


def run_study(study: Study, out: Path, n_workers: int) -> pd.DataFrame:
    """Run the trials that the folder lacks, write ``runs.csv``, and return a row for each run."""
    folder = Folder(out, study.settings)
    trials = list(product(range(len(study.datasets)), range(study.n_runs)))
    finished = {trial: runs for trial in trials if (runs := folder.load(*trial))}
    settings = study.conditions, study.seed, study.refine
    jobs = [
        partial(_work, position, study.datasets[position], run, *settings)
        for position, run in trials
        if (position, run) not in finished
    ]

    pace = len(study.conditions)
    try:
        with tqdm(total=pace * len(trials), initial=pace * len(finished), unit="run") as progress:
            if jobs:
                progress.set_description("compiling")
                _compile_once(study.refine)
                progress.set_description("evolving")
            for trial, runs in as_finished(jobs, n_workers):
                folder.save(*trial, runs)
                finished[trial] = runs
                progress.update(pace)
    finally:
        rows = [run for trial in sorted(finished) for run in finished[trial]]
        table = pd.DataFrame(rows, columns=Run._fields)
        written = table.drop(columns="curve").assign(dataset=table["dataset"].map(for_spreadsheet))
        write_atomically(out / "runs.csv", written.to_csv(index=False))
    return table


def _compile_once(refine: bool) -> None:
    """Fill the disk cache, so that the workers do not all compile the same kernels."""
    result = evolve(Supervised([[0.0]], [0.0]), generations=1, refine=refine, random_state=0)
    result.best.predict([[0.0]])


def _work(
    position: int, dataset: Dataset, run: int, *settings: Any
) -> tuple[tuple[int, int], list[Run]]:
    return (position, run), run_trial(dataset, run, *settings)
