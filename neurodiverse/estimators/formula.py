"""`FormulaRegressor`."""

import copy
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d
from tqdm.auto import tqdm

from neurodiverse.checks import Seed, check_integer
from neurodiverse.estimators.common import (
    TableEstimator,
    numeric_targets,
    weighted_rows,
)
from neurodiverse.estimators.expressions import (
    formula_text,
    names_read,
    predict_formula,
    renumbered,
)
from neurodiverse.estimators.variables import (
    complete_rows,
    has_gaps,
    learn_plain_columns,
    sources,
    training_inputs,
)
from neurodiverse.export.formulas import check_distinct
from neurodiverse.export.paper import PRINTED_NAMES
from neurodiverse.functions import OUTPUTS, FunctionSet
from neurodiverse.network.scaling import Doubles
from neurodiverse.symbolic.expressions import Expression, size, variables
from neurodiverse.symbolic.search import FUNCTIONS, Formula, SearchInterrupted, find_formulas
from neurodiverse.tables import Encoding
from neurodiverse.tables.learning import check_magnitude

_ALWAYS = ("inner_product", "power_product", "identity", "sqrt")
_SYNONYMS = {short: name for name, short in PRINTED_NAMES.items()} | {"abs": "absolute"}


class FormulaRegressor(RegressorMixin, TableEstimator):
    """A regressor whose model is one formula, in the names and the units of the table's columns.

    It searches for the best formula of each size, and chooses the one whose accuracy is worth its
    size. Constants are rounded as far as the data allow, and irrelevant columns are left out.

    Parameters
    ----------
    functions : "auto" or list of str, default "auto"
        The output functions that a formula may call, beside sums, products and powers. "auto" is
        sine, cosine, exp, log, tanh, arcsine and absolute; their printed names, such as sin, also
        do. The list may be empty, and may name any other output function that has a derivative.
    max_size : int, optional
        The most variables, numbers and operations in a formula: ``x*y`` has 3. By default it
        is 80, which only a polynomial that leaves nothing but noise may pass.
    effort : float, default 1
        Scales the length of the search, and so its time.
    max_time : float, optional
        Shorten the search to about this many seconds. The result then depends on the machine.
    n_jobs : int, optional
        Threads to search on; -1 is all.
    verbose : bool, default False
        Show a progress bar.
    random_state : int or RandomState or Generator, optional

    Attributes
    ----------
    formula_ : str
        The formula that `predict` computes.
    front_ : pandas.DataFrame
        Formulas from the smallest to the most accurate; `from_front` gives any of them.
    output_names_ : list of str
        The target's name: the one that y had, or else y.
    columns_ : list of Column
        What was learned about each column of X.
    n_features_in_ : int
    feature_names_in_ : array of shape (n_features_in_,)
        If X had names.
    """

    _front: list[Formula]

    def __init__(
        self,
        *,
        functions: str | Iterable[str] = "auto",
        max_size: int | None = None,
        effort: float = 1.0,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.functions = functions
        self.max_size = max_size
        self.effort = effort
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Search for formulas.

        Parameters
        ----------
        X : array-like, or pandas, polars or Arrow table, of shape (n_rows, n_columns)
            Numbers, text, categories, booleans and dates. Rows with a missing number are left out,
            unless they are more than half in the columns that matter; then it counts as its
            column's median.
        y : array-like of shape (n_rows,)
        sample_weight : array-like of shape (n_rows,), optional
            A row of weight 2 counts as two rows, and one of weight 0 is left out.

        Returns
        -------
        self
        """
        return self._fit_draft(lambda draft: draft._fit(X, y, sample_weight))

    def predict(self, X: Any) -> Doubles:
        """Compute the formula, in double precision and with no clip.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_features_in_)

        Returns
        -------
        array of shape (n_rows,)
            NaN for a row outside the formula's domain. A missing number that the formula reads
            counts as the training median if training had missing values there, and else gives NaN.
        """
        frame = self._frame(X)
        return predict_formula(self._expression, self.columns_, frame)

    @property
    def formula_(self) -> str:
        """The formula that `predict` computes, such as ``m/sqrt(1 - v**2/c**2)``.

        A name that is no identifier is in quotes, and ``[colour = red]`` is 1 or 0.
        """
        return formula_text(self._expression, self.columns_)

    @property
    def front_(self) -> pd.DataFrame:
        """The best formula of each size, smallest first; see `from_front`.

        Its ``error`` is the mean squared error in training, as a share of the target's variance.
        """
        check_is_fitted(self)
        rows = [
            (
                size(formula.expression),
                formula.error,
                formula_text(formula.expression, self.columns_),
                names_read(formula.expression, self.columns_),
                row == self._chosen,
            )
            for row, formula in enumerate(self._front)
        ]
        return pd.DataFrame(rows, columns=["size", "error", "formula", "reads", "chosen"])

    def from_front(self, row: int) -> Self:
        """Return a copy of this estimator that predicts with one of the formulas on its front.

        Parameters
        ----------
        row : int
            A row of `front_`; -1 is the last.

        Returns
        -------
        FormulaRegressor
        """
        chosen = copy.copy(self)
        chosen._chosen = self._front_row(row)
        return chosen

    @property
    def _expression(self) -> Expression:
        check_is_fitted(self)
        return self._front[self._chosen].expression

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        self._check_settings()
        if self.max_size is not None:
            check_integer("max_size", self.max_size, 1)
        functions, rng = self._function_set().outputs, self._generator()
        frame, y, names, weights = self._read_training(X, y, sample_weight)
        self.output_names_ = names or ["y"]
        y, kept = _one_target(y, self.output_names_[0]), weighted_rows(weights)
        columns, numbers = learn_plain_columns(frame.take(kept))
        check_distinct(columns)
        self.columns_, self._encoding, every = columns, Encoding(columns), sources(columns)
        # Filled values blur a law. Once its columns are known, enough rows may be complete.
        is_blurred = complete_rows(columns, numbers, every) is None
        options = {"functions": functions, "max_size": self.max_size, "effort": self.effort}
        options |= {"max_time": self.max_time and self.max_time / (1 + is_blurred)}

        def search(read: list[int]) -> None:
            inputs, rows = training_inputs(columns, numbers, [every[i] for i in read])
            self._search((inputs, y[kept][rows], weights[kept][rows], rng), options, read)

        search([*range(len(every))])
        if is_blurred and (used := variables(self._expression)):
            read = [i for i, one in enumerate(every) if i in used or not has_gaps(columns, one)]
            if complete_rows(columns, numbers, [every[i] for i in read]) is not None:
                search(read)

    def _search(self, data: tuple[Any, ...], options: dict[str, Any], read: list[int]) -> None:
        with tqdm(total=100, unit="%", disable=not self.verbose) as progress:

            def report(share: float) -> None:
                progress.update(max(0, int(100 * share) - progress.n))

            try:
                front = find_formulas(*data, **options, n_jobs=self.n_jobs, report=report)
            except SearchInterrupted as interruption:
                self._keep(interruption.front, read)
                raise KeyboardInterrupt from None
            report(1.0)
        self._keep(front, read)

    def _keep(self, front: list[Formula], read: list[int]) -> None:
        positions = dict(enumerate(read))
        self._chosen = int(np.argmin([formula.score for formula in front]))
        self._front = [
            Formula(renumbered(expression, positions), float(error), float(score))
            for expression, error, score in front
        ]

    def _has_model(self) -> bool:
        return hasattr(self, "_front")

    def _function_set(self) -> FunctionSet:
        given = self.functions
        if isinstance(given, str) and given == "auto":
            return FunctionSet((), tuple(FUNCTIONS))
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise ValueError(f"functions must be 'auto' or a list of names, not {given!r}.")
        names = [_SYNONYMS.get(name, name) for name in map(str, given) if name not in _ALWAYS]
        for name in names:
            if OUTPUTS[OUTPUTS.builtin_number(name)].derivative is None:
                raise ValueError(f"The search needs the derivative of {name!r}; register it too.")
        return FunctionSet((), tuple(dict.fromkeys(names)))

    def _summary(self) -> str:
        return self.formula_

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not self._has_model():
            return dict(super()._repr_mimebundle_(**options))
        # A notebook would show HTML in preference to LaTeX, so there is none.
        return {"text/plain": repr(self), "text/latex": rf"$\displaystyle {self.to_latex()[0]}$"}


def _one_target(y: Any, name: str) -> Doubles:
    if y.ndim == 2 and y.shape[1] > 1:
        raise ValueError(
            f"A formula has one target, but y has {y.shape[1]} columns. Fit one for each, as "
            "sklearn.multioutput.MultiOutputRegressor does."
        )
    numbers: Doubles = column_or_1d(numeric_targets(y), warn=True)
    check_magnitude(name, float(np.abs(numbers).max()))
    return numbers
