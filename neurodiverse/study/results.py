"""What a study found, as tables for further analysis and as ``runs.csv``."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from neurodiverse.study.datasets import ControlTask, Dataset
from neurodiverse.study.design import Design
from neurodiverse.study.folder import Origin
from neurodiverse.study.report import compose_report, overview
from neurodiverse.study.statistics import analyse
from neurodiverse.study.trial import Run

_KEYS = ["dataset", "condition", "run"]
_COURSE = ["curve", "spent", "usage"]
# The measures that only some data sets have.
_ERRORS = ["train_mse", "test_mse", "test_accuracy", "baseline_mse"]
_REWARDS = ["train_reward", "test_reward", "steps"]
_CONVERGENCE = {"generations": "generations_to_converge", "evaluations": "evaluations_to_converge"}


class StudyResult:
    """What `run_study` returns. Printing it shows each condition's mean test result.

    Attributes
    ----------
    out : Path or None
        The folder with the report and its charts.
    """

    def __init__(
        self,
        datasets: Sequence[Dataset | ControlTask],
        design: Design,
        runs: Sequence[Run],
        origin: Origin,
        out: Path | None,
    ) -> None:
        table, self.out, self._origin, self._design = _as_table(runs), out, origin, design
        present = [dataset for dataset in datasets if dataset.name in set(table["dataset"])]
        self.analyses = [analyse(table, dataset, design) for dataset in present]
        self._table = pd.concat([one.runs for one in self.analyses]).rename(columns=_CONVERGENCE)
        self._n_lacking = len(datasets) * len(design.conditions) * design.n_runs - len(runs)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each data set, condition and run, with its results, costs and convergence."""
        spent = self._table["spent"]
        costs = {"generations": spent.map(len) - 1, "evaluations": spent.map(lambda one: one[-1])}
        return _without_unused(self._table.drop(columns=_COURSE)).assign(**costs)

    @cached_property
    def history(self) -> pd.DataFrame:
        """A row for each run and ``generation``: the ``evaluations`` so far and best ``error``.

        That is the error which the search minimises: with any weight decay, or minus the reward.
        """
        table = self._table.rename(columns={"spent": "evaluations", "curve": "error"})
        return _by_generation(table[[*_KEYS, "evaluations", "error"]], ["evaluations", "error"])

    @cached_property
    def usage(self) -> pd.DataFrame:
        """A row for each run, ``generation`` and ``function``: how many hidden ``neurons`` have it.

        They are counted in the whole population. ``kind`` is "activation" or "output".
        """
        activations = self._design.functions.activations
        rows = [
            (*keys, "activation" if name in activations else "output", name, counts)
            for *keys, usage in self._table[[*_KEYS, "usage"]].dropna().itertuples(index=False)
            for name, counts in usage.items()
        ]
        table = pd.DataFrame(rows, columns=[*_KEYS, "kind", "function", "neurons"])
        return _by_generation(table, ["neurons"])

    @cached_property
    def tests(self) -> pd.DataFrame:
        """The report's paired tests: the mean of ``first`` minus ``second``, and Holm's ``p``."""
        parts = {one.dataset.name: one.tests for one in self.analyses}
        table = pd.concat(parts, names=["dataset"]).reset_index("dataset").reset_index(drop=True)
        return table.replace({"measure": _CONVERGENCE})

    @cached_property
    def report(self) -> str:
        """The report in Markdown. It shows charts if there is a folder to hold them."""
        return compose_report(self.analyses, self._origin, self._n_lacking, self.out is not None)

    def __str__(self) -> str:
        return overview(self.analyses)

    def __repr__(self) -> str:
        return f"<StudyResult of {len(self._table):,} runs>"


def runs_as_csv(runs: Sequence[Run], design: Design) -> str:
    """Return a row for each run, in which a spreadsheet finds no formula to run."""
    table = _as_table(runs)
    if design.max_evaluations:
        table["evaluations"] = [spent[-1] for spent in table["spent"]]
    names = {key: table[key].map(_for_spreadsheet) for key in ("dataset", "condition")}
    return str(_without_unused(table.drop(columns=_COURSE)).assign(**names).to_csv(index=False))


def _as_table(runs: Sequence[Run]) -> pd.DataFrame:
    types = dict.fromkeys(_ERRORS + _REWARDS, "float64") | {"steps": "Int64"}
    return pd.DataFrame(list(map(_with_costs, runs)), columns=Run._fields).astype(types)


def _with_costs(run: Run) -> Run:
    """Count the evaluations of a run from an earlier release, which did not record them."""
    if run.spent is not None:
        return run
    spent = run.signature_evaluations + run.population * np.arange(1, len(run.curve) + 1)
    return run._replace(spent=spent.tolist())


def _without_unused(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the measures that none of the data sets has."""
    return table.drop(columns=[key for key in _ERRORS + _REWARDS if table[key].isna().all()])


def _by_generation(table: pd.DataFrame, series: list[str]) -> pd.DataFrame:
    """Give each entry of some columns' lists a row of its own."""
    long = table.explode(series).infer_objects()
    long.insert(len(_KEYS), "generation", long.groupby(level=0).cumcount())
    return long.reset_index(drop=True)


def _for_spreadsheet(text: str) -> str:
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
