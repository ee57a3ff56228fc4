"""`DiverseRegressor`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from neurodiverse.estimators.averaging import predict_table
from neurodiverse.estimators.base import DiverseEstimator
from neurodiverse.estimators.common import numeric_targets
from neurodiverse.estimators.extrapolation import continue_trends, learn_target, learn_trends
from neurodiverse.network import Dataset, Floats
from neurodiverse.network.losses import SQUARED_ERROR
from neurodiverse.network.scaling import Doubles
from neurodiverse.tables import Column, Encoding, Frame


class DiverseRegressor(MultiOutputMixin, RegressorMixin, DiverseEstimator):
    """A regressor for tables, with one target or several: an ensemble of evolved networks.

    It minimises squared error, and needs no tuning. Its parameters are those of
    `DiverseClassifier`, except ``class_weight``.

    Attributes
    ----------
    networks_ : list of Network
        The members. They read the encoded columns, and emit scaled targets.
    formula_ : str or None
        The formula that the model is, or that it averages with its networks. Those of several
        targets are joined by semicolons.
    front_ : pandas.DataFrame
        Models from the smallest to the most accurate; `from_front` gives any of them.
    logbook_ : deap.tools.Logbook
        That of one lineage, as in `Result`.
    input_names_, output_names_ : list of str
        What the networks' inputs and outputs stand for.
    signature_ : Signature
    columns_, targets_ : list of Column
        What was learned about each column of X and of y.
    n_features_in_ : int
    feature_names_in_ : array of shape (n_features_in_,)
        If X had names.

    Examples
    --------
    >>> import numpy as np, neurodiverse as nd
    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> model = nd.DiverseRegressor(random_state=0).fit(X, X[:, 0] * X[:, 1])
    >>> model.predict([[1.0, -1.0]]).round(1)
    array([-1.])
    >>> model.formula_
    'x0*x1'
    """

    _loss = SQUARED_ERROR

    @property
    def output_names_(self) -> list[str]:
        """The targets' names: those that y had, or else y, or y0, y1 and so on."""
        check_is_fitted(self)
        return [target.name for target in self.targets_]

    def _learn_targets(
        self, y: NDArray[Any], names: list[str], weights: Doubles
    ) -> tuple[Floats, Doubles]:
        y = numeric_targets(y)
        self._is_flat = y.ndim == 1
        y = y.reshape(len(y), -1)
        if len(names) != y.shape[1]:
            names = ["y"] if self._is_flat else [f"y{i}" for i in range(y.shape[1])]
        self.targets_ = list(map(learn_target, names, y[weights > 0].T, strict=True))
        low, high, centre, scale = self._target_statistics()
        return ((y.clip(low, high) - centre) / scale).astype(np.float32), weights

    def _finish(self, frame: Frame, y: NDArray[Any], dataset: Dataset) -> Doubles:
        y = numeric_targets(y).reshape(len(y), -1)
        columns, targets = learn_trends(self.networks_, self._encoding, self.targets_, frame, y)
        self._encoding, self.columns_, self.targets_ = Encoding(columns), columns, targets
        return y

    @property
    def _targets(self) -> list[Column]:
        return self.targets_

    def _target_statistics(self) -> NDArray[np.float64]:
        return np.transpose([target.scaling for target in self.targets_])

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Predict the targets. Beyond the training range, only laws and straight trends continue.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_features_in_)

        Returns
        -------
        array of shape (n_rows,) or (n_rows, n_targets), as y was
        """
        frame = self._frame(X)
        y = predict_table(
            self.networks_, self._encoding, frame, self._loss, self.n_jobs, self._unscale
        )
        return y[:, 0] if self._is_flat else y

    def _unscale(self, numbers: Doubles, scaled: Doubles) -> Doubles:
        if self._encoding.trends[0]:
            scaled = scaled + continue_trends(self.networks_, self._encoding, numbers)
        low, high, centre, scale = self._target_statistics()
        return self._blended(numbers, (scaled * scale + centre).clip(low, high))
