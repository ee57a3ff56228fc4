"""What the classifier and the regressor share."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from deap.tools import Logbook
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_consistent_length

from neurodiverse.checks import Seed, check_integer
from neurodiverse.estimators.common import weighted_rows
from neurodiverse.estimators.constructive import FitContext, constant_genes
from neurodiverse.estimators.ensemble import (
    evolve_ensemble,
    table_condition,
    table_pool,
    table_signature,
)
from neurodiverse.estimators.extrapolation import detrend, retrend
from neurodiverse.estimators.fitted import FittedEnsemble
from neurodiverse.estimators.inputs import learn_inputs
from neurodiverse.estimators.laws import (
    LEAST_EFFORT,
    Table,
    add_formulas,
    formula_functions,
)
from neurodiverse.estimators.schedule import SCHEDULES, Growth, default_max_hidden
from neurodiverse.estimators.validation import N_FOLDS
from neurodiverse.evolution.conditions import Condition
from neurodiverse.evolution.signature import Signature
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.functions import Functions
from neurodiverse.network import Dataset, Floats, Indices, Loss, Network
from neurodiverse.network.scaling import Doubles
from neurodiverse.tables import Frame


class DiverseEstimator(FittedEnsemble):
    """An ensemble of evolved networks; see `DiverseClassifier` for the parameters."""

    _loss: ClassVar[Loss]
    _growth: ClassVar[Growth] = Growth()

    def __init__(
        self,
        *,
        n_members: int = 10,
        max_hidden: int | None = None,
        effort: float = 1.0,
        condition: str | Condition = "All",
        functions: Functions = "auto",
        formulas: bool = True,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.n_members = n_members
        self.max_hidden = max_hidden
        self.effort = effort
        self.condition = condition
        self.functions = functions
        self.formulas = formulas
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Evolve the ensemble. Ctrl-C leaves the best model so far, and is raised again.

        Parameters
        ----------
        X : array-like, or pandas, polars or Arrow table, of shape (n_rows, n_columns)
            Numbers, text, categories, booleans and dates, with or without gaps.
        y : array-like of shape (n_rows,), or (n_rows, n_targets) for the regressor
        sample_weight : array-like of shape (n_rows,), optional
            Relative weights; a row of weight 0 is left out.
        groups : array-like of shape (n_rows,), optional
            Rows that belong together, such as one patient's. The inner splits keep them together.

        Returns
        -------
        self
        """
        return self._fit_draft(lambda draft: draft._fit(X, y, sample_weight, groups))

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        self._check_settings()
        condition = table_condition(self.condition)
        pool = table_pool(self.functions, condition)
        condition.check_functions(pool.functions)
        rng = self._generator()
        frame, y, dataset, group_numbers = self._read(X, y, sample_weight, groups)
        self._encoding, inputs = learn_inputs(frame, dataset, group_numbers, rng)
        self.columns_ = list(self._encoding.columns)
        whole = replace(dataset, inputs=inputs)
        dataset, slopes = detrend(self._encoding, whole)

        max_hidden = self.max_hidden or default_max_hidden(dataset)
        space = SearchSpace(self._encoding.n_inputs, dataset.n_outputs, 1, max_hidden, pool, True)
        space.check_size(self.n_members + N_FOLDS * sum(map(len, SCHEDULES)))
        # The model that an early Ctrl-C leaves.
        self.networks_ = [Network(constant_genes(space, dataset))]
        self.signature_: Signature | None = None
        self.logbook_, self._front, self._blend = Logbook(), [], None
        self.signature_ = table_signature(dataset, space, condition, rng)
        space = condition.space_for(
            space, condition.first_pool(pool.functions, self.signature_), self.signature_
        )
        for outcome in evolve_ensemble(
            FitContext(dataset, space, condition, self.signature_, self._growth, self.effort),
            self.n_members,
            group_numbers,
            rng,
            max_time=np.inf if self.max_time is None else self.max_time,
            n_jobs=self.n_jobs,
            verbose=bool(self.verbose),
        ):
            result = retrend(outcome, slopes)
            self.networks_, self.logbook_, self._front = result[:3]
        y = self._finish(frame, y, whole)
        functions = formula_functions(self.functions)
        if self.formulas and self.effort >= LEAST_EFFORT and functions is not None:
            self._front, self._blend = add_formulas(
                Table(frame, y, whole, self._encoding, self._targets),
                result,
                functions,
                rng,
                max_hidden=self.max_hidden or np.inf,
                effort=self.effort,
                n_jobs=self.n_jobs,
            )

    def _check_settings(self) -> None:
        check_integer("n_members", self.n_members, 1)
        super()._check_settings()
        if not isinstance(self.formulas, bool | np.bool_):
            raise ValueError(f"formulas must be True or False, not {self.formulas!r}.")
        if self.max_hidden is not None:
            check_integer("max_hidden", self.max_hidden, 1)

    def _read(
        self, X: Any, y: Any, sample_weight: Any, groups: Any
    ) -> tuple[Frame, NDArray[Any], Dataset, Indices | None]:
        """Return the rows of nonzero weight: X, y, a dataset that lacks its inputs, and groups."""
        frame, y, names, weights = self._read_training(X, y, sample_weight)
        check_consistent_length(y, groups)
        targets, weights = self._learn_targets(y, names, weights)
        kept = weighted_rows(weights)
        frame, y, targets, weights = frame.take(kept), y[kept], targets[kept], weights[kept]
        numbers = None if groups is None else _number_groups(groups, kept)
        n_classes, no_inputs = len(getattr(self, "classes_", ())), np.empty((len(y), 0), np.float32)
        dataset = Dataset(no_inputs, targets, weights / weights.max(), self._loss, n_classes)
        return frame, y, dataset, numbers

    @abstractmethod
    def _learn_targets(
        self, y: NDArray[Any], names: list[str], weights: Doubles
    ) -> tuple[Floats | Indices, Doubles]:
        """Return the targets as a `Dataset` holds them, and the rows' weights."""

    def _finish(self, frame: Frame, y: NDArray[Any], dataset: Dataset) -> Doubles:
        """Learn what depends on the finished networks, and return what formulas are fitted to."""
        return np.asarray(dataset.targets, np.float64)[:, None]


def _number_groups(groups: Any, kept: NDArray[np.bool_] | slice) -> Indices:
    """Return the number of each kept row's group."""
    if np.ndim(groups) != 1:
        raise ValueError(f"groups must be 1-D, but has shape {np.shape(groups)}.")
    numbers: Indices = pd.factorize(np.asarray(groups)[kept], use_na_sentinel=False)[0]
    if numbers.max() == 0:
        raise ValueError("groups must hold at least two groups, or none can be held out.")
    return numbers
