"""`DiverseClassifier`."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from neurodiverse.checks import Seed
from neurodiverse.estimators.averaging import predict_table
from neurodiverse.estimators.base import DiverseEstimator
from neurodiverse.evolution.conditions import Condition
from neurodiverse.functions import Functions
from neurodiverse.network import Indices
from neurodiverse.network.losses import LOG_LOSS, MAX_CLASSES
from neurodiverse.network.scaling import Doubles


class DiverseClassifier(ClassifierMixin, DiverseEstimator):
    """A classifier for tables: an ensemble of evolved networks that needs no tuning.

    Parameters
    ----------
    n_members : int, default 10
        The number of networks whose predictions are averaged. With 1, the search for formulas is
        longer, and a formula or a pruned network becomes the model if it validates well enough.
    max_hidden : int, optional
        The most hidden neurons in each. By default it follows the table, from 8 to 128.
    effort : float, default 1
        Scales the length of the search, and so its time. More helps most where noise is low.
    condition : str or Condition, default "All"
        How the pool of functions starts and grows.
    functions : "auto" or "all" or "thesis" or list of str, default "auto"
        What hidden neurons may use; "auto" is those that measure best on tables.
    formulas : bool, default True
        Whether to search for formulas too. They enter `front_`, and one that validates as well as
        the networks joins or replaces them. There is no search if `effort` is below 0.5, or if a
        list of `functions` lacks ``inner_product`` or ``power_product``.
    class_weight : dict or "balanced", optional
        Multiplies the weights of each class's rows.
    max_time : float, optional
        Shorten the search to about this many seconds. The result then depends on the machine.
        A ``ConvergenceWarning`` tells if the time was too short to learn.
    n_jobs : int, optional
        Threads to fit and predict on; -1 is all. A fit can also use the workers of the backend
        that ``joblib.parallel_config`` names. It never changes the result.
    verbose : bool, default False
        Show a progress bar.
    random_state : int or RandomState or Generator, optional

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
    networks_ : list of Network
        The members. They read the encoded columns, and emit logits.
    formula_ : str or None
        The formula that the model is, or that it averages with its networks: the log-odds of the
        second of two classes.
    front_ : pandas.DataFrame
        Models from the smallest to the most accurate; `from_front` gives any of them.
    logbook_ : deap.tools.Logbook
        That of one lineage, as in `Result`.
    input_names_, output_names_ : list of str
        What the networks' inputs and outputs stand for.
    signature_ : Signature
    columns_ : list of Column
        What was learned about each column of X.
    n_features_in_ : int
    feature_names_in_ : array of shape (n_features_in_,)
        If X had names.

    Examples
    --------
    >>> import neurodiverse as nd
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> nd.DiverseClassifier(random_state=0).fit(X, y).predict([[5.0, 3.5, 1.4, 0.2]])
    array([0])
    """

    _loss = LOG_LOSS

    def __init__(
        self,
        *,
        n_members: int = 10,
        max_hidden: int | None = None,
        effort: float = 1.0,
        condition: str | Condition = "All",
        functions: Functions = "auto",
        formulas: bool = True,
        class_weight: dict[Any, float] | Literal["balanced"] | None = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        super().__init__(
            n_members=n_members,
            max_hidden=max_hidden,
            effort=effort,
            condition=condition,
            functions=functions,
            formulas=formulas,
            max_time=max_time,
            n_jobs=n_jobs,
            verbose=verbose,
            random_state=random_state,
        )
        self.class_weight = class_weight

    @property
    def output_names_(self) -> list[str]:
        """The class of each logit that the networks emit; of two classes, only the second."""
        check_is_fitted(self)
        return [str(label) for label in self.classes_[-self.networks_[0].n_outputs :]]

    def _learn_targets(
        self, y: NDArray[Any], names: list[str], weights: Doubles
    ) -> tuple[Indices, Doubles]:
        y = column_or_1d(y, warn=True)
        if pd.isna(y).any() or (y.dtype.kind == "f" and np.isinf(y).any()):
            raise ValueError("y must have a label in every row, but contains NaN or infinity.")
        numbers, classes = pd.factorize(y, sort=True)
        if y.dtype.kind == "f" and (classes % 1).any():
            raise ValueError(
                "Unknown label type: y is continuous. DiverseRegressor predicts numbers."
            )
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise ValueError(
                f"y must hold from 2 to {MAX_CLASSES} classes, not {len(classes)} class(es)."
            )
        self.classes_ = np.asarray(classes, y.dtype)
        return numbers, weights * self._class_weights(numbers, weights)[numbers]

    def _class_weights(self, numbers: Indices, weights: Doubles) -> Doubles:
        if self.class_weight == "balanced":
            totals = np.bincount(numbers, weights)
            return np.asarray(1 / np.where(totals > 0, totals, 1))
        if self.class_weight is None:
            return np.ones(len(self.classes_))
        factors: Doubles = compute_class_weight(
            self.class_weight, classes=self.classes_, y=self.classes_
        )
        if not (np.isfinite(factors) & (factors >= 0)).all():
            raise ValueError(f"class_weight must be finite and not negative: {self.class_weight}.")
        return factors

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Estimate each class's probability.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_features_in_)

        Returns
        -------
        array of shape (n_rows, n_classes)
        """
        frame = self._frame(X)
        shares = predict_table(
            self.networks_, self._encoding, frame, self._loss, self.n_jobs, self._blended
        )
        return np.hstack([1 - shares, shares]) if shares.shape[1] == 1 else shares

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the logarithm of `predict_proba`, which is -inf where that rounds to 0.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_features_in_)

        Returns
        -------
        array of shape (n_rows, n_classes)
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the likeliest class of each row.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_features_in_)

        Returns
        -------
        array of shape (n_rows,)
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])
