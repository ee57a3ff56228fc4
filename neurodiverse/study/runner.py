"""`run_study`: running the trials that a folder lacks, on any number of workers."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from neurodiverse.checks import count_workers
from neurodiverse.evolution.conditions import CONDITIONS, Condition
from neurodiverse.functions import Functions
from neurodiverse.parallel import as_finished
from neurodiverse.storage import write_atomically
from neurodiverse.study.charts import write_charts
from neurodiverse.study.datasets import ControlTask, Dataset
from neurodiverse.study.design import Design, read_datasets
from neurodiverse.study.folder import Folder, present_origin, stored_settings
from neurodiverse.study.results import StudyResult, runs_as_csv
from neurodiverse.study.trial import Run, Trial, compile_once, trial_jobs

# What a study had by default when a folder of format 1 was made.
_FIRST_PRESETS = [name for name in CONDITIONS if name != "Adaptive"]

type Conditions = Mapping[str, Condition | str]


def run_study(
    datasets: str | Mapping[str, Any] | Sequence[Any] | None = None,
    conditions: str | Conditions | Sequence[str | Conditions] | None = None,
    *,
    n_runs: int = 30,
    generations: int | None = None,
    max_evaluations: int | None = None,
    population_size: int | None = None,
    functions: Functions | None = None,
    max_hidden: int | None = None,
    strategy: str | None = None,
    refine: bool = False,
    signature_size: tuple[int, int] | None = None,
    weight_decay: float | None = None,
    out: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
    random_state: int = 0,
) -> StudyResult:
    """Run some conditions on some data sets, and compare them on the same splits and seeds.

    Parameters
    ----------
    datasets : list or dict, optional
        Names of built-in data sets, by default all five, and dictionaries that name your own:
        ``["iris", {"mine": (X, y)}]``. Yours may be ``(X, y)``, ``(csv_path, target_column)``, a
        `Control` or a `Simulator`. A third item, "classification" or "regression", says what the
        target holds; whole numbers in `y` need it, and a file holds classes without it.
    conditions : list or dict, optional
        Names in `CONDITIONS`, by default all of them, and dictionaries that name your own:
        ``["All", {"mine": nd.Condition("joint", 2)}]``.
    n_runs : int, default 30
        For each condition and data set. Ten runs are one cross-validation of a table.
    generations : int, optional
        Compare at equal generations: by default 100.
    max_evaluations : int, optional
        Compare at equal evaluations instead. A condition's signature counts among them.
    population_size : int, optional
        By default 150, or 20 with `refine`.
    functions : "all" or "thesis" or list of str, optional
        By default the thesis's, or all with `refine`. "all" includes those that you registered.
    max_hidden : int, optional
        By default 15 for the spiral, and 5 for the others.
    strategy : {"lineages", "genetic"}, optional
        By default that of the study in `out`, or else lineages. `refine` needs the second.
    refine : bool, default False
        Fit each new network's weights by gradients.
    signature_size : (int, int), optional
        The ``n_networks`` and ``n_trials`` of `sample_signature`.
    weight_decay : float, optional
        For tables. By default it is inputs over rows on cross-validated ones, and 0 for the
        genetic strategy without `refine`. Pass 0 for a table without noise.
    out : path, optional
        A folder for the report, its charts and the runs. An interrupted study continues from it.
        By default nothing is written.
    n_jobs : int, optional
        Worker processes; -1 is every core.
    verbose : bool, default False
        Show a progress bar.
    random_state : int, default 0

    Returns
    -------
    StudyResult

    Raises
    ------
    ValueError
        If `out` holds a study with other settings, or an unfinished one that another release or
        search began. The report on that one's finished runs is written first.

    Examples
    --------
    >>> import neurodiverse as nd
    >>> study = nd.run_study("xor", ["All", "RBFI"], n_runs=2, generations=3)
    >>> study.runs["condition"].tolist()
    ['All', 'RBFI', 'All', 'RBFI']
    """
    n_workers, path = count_workers(n_jobs), None if out is None else Path(out)
    stored = stored_settings(path)
    if strategy is None:
        strategy = "genetic" if refine else stored.get("strategy", "lineages")
    if conditions is None and stored.get("conditions") == _FIRST_PRESETS:
        conditions = _FIRST_PRESETS
    design = Design.of(
        conditions,
        n_runs,
        random_state,
        strategy,
        refine=refine,
        functions=functions,
        population_size=population_size,
        generations=generations,
        max_evaluations=max_evaluations,
        max_hidden=max_hidden,
        signature_size=signature_size,
        weight_decay=weight_decay,
    )
    data = read_datasets(datasets)
    for dataset in data:
        design.check_on(dataset)

    folder = path and Folder(path, design.settings(data))
    trials = list(product(range(len(data)), range(design.n_runs)))
    finished = {trial: runs for trial in trials if folder and (runs := folder.load(*trial))}
    lacking, pace = [trial for trial in trials if trial not in finished], len(design.conditions)
    total, initial = pace * len(trials), pace * len(finished)
    try:
        with tqdm(total=total, initial=initial, unit="run", disable=not verbose) as progress:
            if lacking:
                progress.set_description("compiling")
                compile_once(design)
                progress.set_description("evolving")
                if not folder or _take_over(folder, data, design, finished, n_workers):
                    for trial, runs in _run(lacking, data, design, n_workers):
                        if folder:
                            folder.save(*trial, runs)
                        finished[trial] = runs
                        progress.update(pace)
    finally:
        rows = [run for trial in sorted(finished) for run in finished[trial]]
        if folder:
            write_atomically(folder.path / "runs.csv", runs_as_csv(rows, design))

    result = StudyResult(data, design, rows, folder.origin if folder else present_origin(), path)
    if path:
        write_charts(result.analyses, path, n_workers)
        write_atomically(path / "report.md", result.report)
    if folder and len(finished) < len(trials):
        raise ValueError(
            f"{path} was begun by {folder.origin}, and its runs must not be mixed with those of "
            f"{present_origin()}. The report on its {len(rows):,} finished runs is "
            f"{folder.path / 'report.md'}. For a whole study, choose another folder."
        )
    return result


def _take_over(
    folder: Folder,
    data: Sequence[Dataset | ControlTask],
    design: Design,
    finished: Mapping[Trial, list[Run]],
    n_workers: int,
) -> bool:
    """Make a folder this search's, unless another made its runs. Return whether it now is.

    Most changes to the code leave the search alone. Repeating a trial of each data set shows it.
    """
    present = present_origin()
    if folder.origin == present:
        return True
    if finished and folder.origin.release not in (None, present.release):
        return False
    samples = dict(finished.keys()).items()  # the last finished run of each data set
    repeated = dict(_run(samples, data, design, n_workers))
    pairs = (pair for key in repeated for pair in zip(repeated[key], finished[key], strict=True))
    if not all(now.repeats(before) for now, before in pairs):
        return False
    folder.adopt()
    return True


def _run(
    trials: Iterable[Trial], data: Sequence[Dataset | ControlTask], design: Design, n_workers: int
) -> Iterator[tuple[Trial, list[Run]]]:
    return as_finished(trial_jobs(trials, data, design), n_workers)
