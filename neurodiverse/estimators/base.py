"""What the classifier and the regressor share."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from deap.tools import Logbook
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import validate_data

from neurodiverse.checks import Seed, check_integer, check_number, count_workers
from neurodiverse.estimators.arguments import (
    Weights,
    as_targets,
    check_weights,
    number_groups,
    own_generator,
    target_names,
)
from neurodiverse.estimators.detrending import detrend, retrend
from neurodiverse.estimators.ensemble import evolve_ensemble
from neurodiverse.estimators.fitted import FittedEnsemble
from neurodiverse.estimators.growth import seed_genes
from neurodiverse.estimators.inputs import learn_inputs
from neurodiverse.estimators.lineage import Setting
from neurodiverse.estimators.recipe import COURSES, N_FOLDS, Recipe, default_max_hidden
from neurodiverse.estimators.sample import Sample
from neurodiverse.estimators.start import table_condition, table_pool, table_signature
from neurodiverse.evolution.conditions import Condition
from neurodiverse.evolution.signature import Signature
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.functions import Functions
from neurodiverse.network import Floats, Indices, Network
from neurodiverse.tables import Frame, as_frame
from neurodiverse.tables.frames import as_pandas


class DiverseEstimator(FittedEnsemble):
    """An ensemble of evolved networks; see `DiverseClassifier` for the parameters."""

    _recipe: ClassVar[Recipe] = Recipe()

    def __init__(
        self,
        *,
        n_members: int = 10,
        max_hidden: int | None = None,
        effort: float = 1.0,
        condition: str | Condition = "All",
        functions: Functions = "auto",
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
        # A fit that fails must leave an earlier model whole, so the work is done on a copy.
        draft = type(self)(**self.get_params(deep=False))
        try:
            draft._fit(X, y, sample_weight, groups)
        except KeyboardInterrupt:
            self._adopt(draft)
            raise
        self._adopt(draft)
        return self

    def _adopt(self, draft: Self) -> None:
        if hasattr(draft, "networks_"):
            self.__dict__.pop("feature_names_in_", None)
            self.__dict__.update(vars(draft))

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> None:
        self._check_settings()
        condition = table_condition(self.condition)
        pool = table_pool(self.functions, condition)
        rng = own_generator(self.random_state)
        frame, y, sample, group_numbers = self._read(X, y, sample_weight, groups)
        self._encoding, inputs = learn_inputs(frame, sample, group_numbers, rng)
        self.columns_ = list(self._encoding.columns)
        sample, slopes = detrend(self._encoding, replace(sample, inputs=inputs))

        max_hidden = self.max_hidden or default_max_hidden(sample)
        space = SearchSpace(self._encoding.n_inputs, sample.n_outputs, 1, max_hidden, pool, True)
        space.check_size(self.n_members + N_FOLDS * sum(map(len, COURSES)))
        # The model that an early Ctrl-C leaves.
        self.networks_ = [Network(seed_genes(space, sample))]
        self.signature_: Signature | None = None
        self.logbook_, self._front = Logbook(), []
        self.signature_ = table_signature(sample, pool.functions, rng)
        space = replace(space, pool=condition.first_pool(pool.functions, self.signature_))
        for outcome in evolve_ensemble(
            Setting(sample, space, condition, self.signature_, self._recipe, self.effort),
            self.n_members,
            group_numbers,
            rng,
            max_time=np.inf if self.max_time is None else self.max_time,
            n_jobs=self.n_jobs,
            verbose=bool(self.verbose),
        ):
            self.networks_, self.logbook_, self._front = retrend(outcome, slopes)
        self._finish(frame, y)

    def _check_settings(self) -> None:
        check_integer("n_members", self.n_members, 1)
        count_workers(self.n_jobs)
        check_number("effort", self.effort, 0.001, 1000)
        if self.max_hidden is not None:
            check_integer("max_hidden", self.max_hidden, 1)
        if self.max_time is not None:
            check_number("max_time", self.max_time, low=0)

    def _read(
        self, X: Any, y: Any, sample_weight: Any, groups: Any
    ) -> tuple[Frame, NDArray[Any], Sample, Indices | None]:
        """Return the rows of nonzero weight: X, y, a sample that lacks its inputs, and groups."""
        if isinstance(y, str):
            raise TypeError(f"y must hold the targets, not their name: pass table[{y!r}].")
        frame = as_frame(X)
        validate_data(self, X, y, skip_check_array=True)
        names, y = target_names(y := as_pandas(y)), as_targets(y)
        check_consistent_length(range(frame.n_rows), y, groups)
        weights = check_weights(sample_weight, frame.n_rows)
        labels, weights = self._learn_targets(y, names, weights)
        if not (kept := weights > 0).all():
            frame, y, labels, weights = frame.take(kept), y[kept], labels[kept], weights[kept]
        if frame.n_rows < 2:
            raise ValueError(
                f"Fitting needs 2 rows of nonzero weight, but got {frame.n_rows} sample."
            )
        numbers = None if groups is None else number_groups(groups, kept)
        n_classes, no_inputs = len(getattr(self, "classes_", ())), np.empty((len(y), 0), np.float32)
        return frame, y, Sample(no_inputs, labels, weights / weights.max(), n_classes), numbers

    @abstractmethod
    def _learn_targets(
        self, y: NDArray[Any], names: list[str], weights: Weights
    ) -> tuple[Floats | Indices, Weights]:
        """Return the labels as a `Sample` holds them, and the rows' weights."""

    def _finish(self, frame: Frame, y: NDArray[Any]) -> None:
        """Learn what depends on the finished networks."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
