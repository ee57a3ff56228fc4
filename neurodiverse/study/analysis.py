"""What the report knows about one data set."""

from typing import NamedTuple

import pandas as pd

from neurodiverse.study.splits import Dataset
from neurodiverse.study.statistics import compare, summarise, with_convergence

_THESIS_CONDITIONS = ("All", "JSI", "DSI", "RBFI", "JSI-R", "JSI-FB", "DSI-R", "DSI-FB")
# Adamu (2016), tables 5.3 and 5.4. Its spiral and its diabetes data are not ours.
_THESIS_ERRORS = {
    "xor": (0.135, 0.076, 0.139, 0.103, 0.145, 0.128, 0.123, 0.127),
    "iris": (0.071, 0.045, 0.053, 0.073, 0.057, 0.068, 0.064, 0.069),
    "sonar": (0.195, 0.191, 0.191, 0.199, 0.191, 0.197, 0.191, 0.196),
}


class Analysis(NamedTuple):
    """A data set's runs, their summary by condition, and the tests between conditions."""

    dataset: Dataset
    runs: pd.DataFrame
    summary: pd.DataFrame
    tests: pd.DataFrame

    @property
    def baseline(self) -> float:
        """The test error of predicting the training rows' mean."""
        return float(self.runs["baseline_mse"].mean())


def analyse(runs: pd.DataFrame, dataset: Dataset) -> Analysis:
    """Analyse the runs on one data set; the summary has the thesis's errors where they compare."""
    own = with_convergence(runs[runs["dataset"] == dataset.name])
    summary = summarise(own, dataset)
    summary["thesis"] = pd.Series(_THESIS_ERRORS.get(dataset.name), _THESIS_CONDITIONS, float)
    return Analysis(dataset, own, summary, compare(own, dataset))
