"""Running a study on every core, and continuing an interrupted one.

A *trial* is one split of one data set, evolved under each condition. Worker processes import this
module to run trials, so it leaves the statistics and the charts to others.
"""

import json
import time
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from neurodiverse.checks import check_choice, check_integer
from neurodiverse.evolution.conditions import CONDITIONS, condition_name
from neurodiverse.evolution.evolve import evolve, sample_signature
from neurodiverse.evolution.settings import STRATEGIES, default_toolbox
from neurodiverse.network import Errors, Network, Population, live_links
from neurodiverse.parallel import as_finished
from neurodiverse.problems import Supervised
from neurodiverse.storage import PARTIAL, read_document, write_atomically, write_document
from neurodiverse.study.datasets import BUILT_IN, TOP, Dataset, Numbers

GENERATIONS = 100
POPULATION_SIZE = 150
# Refinement makes a network some thirty times as costly.
REFINED_POPULATION_SIZE = 20
_REFINEMENT_STEPS = 10
_MAX_RUNS = 10_000
_SETTINGS_FILE = "settings.json"
# A release that knows no strategies must refuse a folder that has one, or it would mix two.
_FORMATS = {"study": 2, "trial": 1}


class Study(NamedTuple):
    """All that decides a study's results."""

    datasets: list[Dataset]
    conditions: list[str]
    n_runs: int
    seed: int
    refine: bool
    strategy: str

    @classmethod
    def of(
        cls,
        datasets: Iterable[Dataset],
        conditions: Sequence[str] | None,
        n_runs: int,
        seed: int,
        refine: bool,
        strategy: str,
    ) -> Study:
        """Check the settings, and put the names in the standard order, each once."""
        check_choice("strategy", strategy, STRATEGIES)
        if refine and strategy != "genetic":
            raise ValueError(f"--refine needs the genetic strategy, not {strategy}.")
        check_integer("--runs", n_runs, 1)
        check_integer("--seed", seed, 0)
        if n_runs > _MAX_RUNS:
            raise ValueError(f"--runs is limited to {_MAX_RUNS:,}.")
        wanted = {condition_name(name) for name in conditions or CONDITIONS}
        by_name = {dataset.name: dataset for dataset in datasets}
        return cls(
            [by_name[name] for name in BUILT_IN | by_name if name in by_name],
            [name for name in CONDITIONS if name in wanted],
            n_runs,
            seed,
            refine,
            strategy,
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
            "strategy": self.strategy,
        }


class Run(NamedTuple):
    """What one condition achieved on one split: a row of ``runs.csv``, and its learning curve."""

    dataset: str
    condition: str
    run: int
    train_mse: float
    test_mse: float
    test_accuracy: float
    baseline_mse: float
    hidden: int
    links: int
    pool: int
    population: int
    signature_evaluations: int
    seconds: float
    curve: list[float]


def default_strategy(out: Path, refine: bool) -> str:
    """Return the strategy of the study in a folder, or else that of a new one."""
    if refine:
        return "genetic"
    path = out / _SETTINGS_FILE
    return str(_read_settings(path)["strategy"]) if path.exists() else "lineages"


def run_study(study: Study, out: Path, n_workers: int) -> pd.DataFrame:
    """Run the trials that the folder lacks, write ``runs.csv``, and return a row for each run."""
    folder = _Folder(out, study.settings)
    trials = list(product(range(len(study.datasets)), range(study.n_runs)))
    finished = {trial: runs for trial in trials if (runs := folder.load(*trial))}
    settings = study.conditions, study.seed, study.strategy, study.refine
    jobs = [
        partial(_run_numbered_trial, position, study.datasets[position], run, *settings)
        for position, run in trials
        if (position, run) not in finished
    ]

    pace = len(study.conditions)
    try:
        with tqdm(total=pace * len(trials), initial=pace * len(finished), unit="run") as progress:
            if jobs:
                progress.set_description("compiling")
                _compile_once(study.strategy, study.refine)
                progress.set_description("evolving")
            for trial, runs in as_finished(jobs, n_workers):
                folder.save(*trial, runs)
                finished[trial] = runs
                progress.update(pace)
    finally:
        rows = [run for trial in sorted(finished) for run in finished[trial]]
        table = pd.DataFrame(rows, columns=Run._fields)
        names = table["dataset"].map(_for_spreadsheet)
        written = table.drop(columns="curve").assign(dataset=names)
        write_atomically(out / "runs.csv", written.to_csv(index=False))
    return table


def run_trial(
    dataset: Dataset,
    run: int,
    conditions: Sequence[str],
    seed: int,
    strategy: str,
    refine: bool = False,
) -> list[Run]:
    """Evolve under each condition. They share the split, one signature and the seed."""
    X_train, y_train, X_test, y_test = dataset.split(run, seed)
    problem = Supervised(X_train, y_train)
    signature_seed, search_seed = np.random.SeedSequence([seed, run]).spawn(2)
    functions, size = ("all", REFINED_POPULATION_SIZE) if refine else ("thesis", POPULATION_SIZE)
    toolbox = default_toolbox()
    # Real tables are noisy, and overfit the more readily the more inputs they have for each row.
    decay = problem.n_inputs / problem.n_rows if dataset.is_cross_validated else 0.0
    toolbox.register("refine", toolbox.refine, steps=_REFINEMENT_STEPS, decay=decay)
    searched = (
        _Regularised(X_train, y_train, decay) if decay and strategy == "lineages" else problem
    )
    signature = None
    if any(CONDITIONS[name].needs_signature for name in conditions):
        signature = sample_signature(
            problem, functions=functions, max_hidden=dataset.max_hidden, random_state=signature_seed
        )

    runs = []
    for name in conditions:
        used = signature if CONDITIONS[name].needs_signature else None
        start = time.perf_counter()
        result = evolve(
            searched,
            strategy=strategy,
            condition=name,
            generations=GENERATIONS,
            population_size=size,
            refine=refine,
            toolbox=toolbox,
            max_hidden=dataset.max_hidden,
            functions=functions,
            signature=used,
            target_error=0.0,
            random_state=search_seed,
        )
        seconds = time.perf_counter() - start
        members = result.population[: dataset.n_members]
        predicted = _predict(members, X_test)
        runs.append(
            Run(
                dataset.name,
                name,
                run,
                train_mse=_mse(_predict(members, X_train), y_train),
                test_mse=_mse(predicted, y_test),
                test_accuracy=_accuracy(predicted, y_test, np.unique(y_train)),
                baseline_mse=_mse(y_train.mean(), y_test),
                hidden=result.best.n_hidden,
                links=result.best.n_links,
                pool=len(result.pool),
                population=size,
                signature_evaluations=used.n_evaluations if used else 0,
                seconds=round(seconds, 4),
                curve=result.logbook.select("error"),
            )
        )
    return runs


class _Folder:
    """An output folder that is new, empty, or was made with the same settings."""

    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        self._path, self._settings, self._claim = path, settings, path / _SETTINGS_FILE
        if path.exists() and not path.is_dir():
            raise ValueError(f"{path} is a file, not a folder; choose another --out.")
        path.mkdir(parents=True, exist_ok=True)
        # Listed first: a study that starts meanwhile writes its claim before any other file.
        has_files = any(entry.suffix != PARTIAL for entry in path.iterdir())
        if not self._claim.exists():
            if has_files:
                raise ValueError(f"{path} holds files, but no study; choose another --out.")
            # If another study got there first, its settings stay and are checked next.
            write_document(self._claim, "study", _FORMATS["study"], settings, overwrite=False)
        self._check_claim()
        (path / "trials").mkdir(exist_ok=True)

    def load(self, dataset: int, run: int) -> list[Run] | None:
        """Return a finished trial's runs, given its data set's position in the study."""
        path = self._trial_path(dataset, run)
        if not path.exists():
            return None
        try:
            return [Run(**fields) for fields in _read(path, "trial")]
        except TypeError:
            raise ValueError(f"{path} is damaged; delete it to run that trial again.") from None

    def save(self, dataset: int, run: int, runs: list[Run]) -> None:
        """Keep a finished trial."""
        self._check_claim()  # the folder may have been deleted, and made again by another study
        body = [one._asdict() for one in runs]
        write_document(self._trial_path(dataset, run), "trial", _FORMATS["trial"], body)

    def _check_claim(self) -> None:
        stored = _read_settings(self._claim)
        for name, value in self._settings.items():
            if stored.get(name) != value:
                raise ValueError(
                    f"{self._path} holds a study with other settings: {name} "
                    f"{stored.get(name)}, not {value}. Choose another --out."
                )

    def _trial_path(self, dataset: int, run: int) -> Path:
        return self._path / "trials" / f"{dataset}-{run}.json"


def _read(path: Path, kind: str) -> Any:
    # The first release wrote these files without a checksum.
    return json.loads(read_document(path, kind, _FORMATS[kind], needs_checksum=False))


def _read_settings(path: Path) -> dict[str, Any]:
    return {"strategy": "genetic", **_read(path, "study")}  # format 1 knew no other


def _compile_once(strategy: str, refine: bool) -> None:
    """Fill the disk cache, so that the workers do not all compile the same kernels."""
    problem = Supervised([[0.0]], [0.0])
    result = evolve(problem, strategy=strategy, generations=1, refine=refine, random_state=0)
    result.best.predict([[0.0]])


def _run_numbered_trial(
    position: int, dataset: Dataset, run: int, *settings: Any
) -> tuple[tuple[int, int], list[Run]]:
    return (position, run), run_trial(dataset, run, *settings)


class _Regularised(Supervised):
    """A table whose errors include weight decay, without which lineages would fit its noise."""

    def __init__(self, X: Numbers, y: Numbers, decay: float) -> None:
        super().__init__(X, y)
        self._decay = decay

    def evaluate(self, population: Population | Network, limit: float = np.inf) -> Errors:
        genes = population.genes
        weights = genes.weight.astype(np.float64) * genes.gain[:, :, None] * live_links(genes)
        penalties: Errors = self._decay * np.square(weights).sum(axis=(1, 2))
        return super().evaluate(population) + penalties


def _predict(members: Population, X: Numbers) -> Numbers:
    """Average the members, none of which may stray further than the targets' range beyond it.

    Without that bound, one far-out test row through a product would swamp a whole column of runs.
    """
    outputs = members.predict(X)[:, :, 0].astype(np.float64)
    return np.asarray(np.nan_to_num(outputs, nan=2 * TOP).clip(-TOP, 2 * TOP).mean(axis=0))


def _mse(predicted: Numbers | np.floating, y: Numbers) -> float:
    return float(np.mean((predicted - y) ** 2))


def _accuracy(predicted: Numbers, y: Numbers, targets: Numbers) -> float:
    nearest = targets[np.abs(predicted[:, None] - targets).argmin(axis=1)]
    return float(np.mean(nearest == y))


def _for_spreadsheet(text: str) -> str:
    """Stop a spreadsheet from running a cell as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
