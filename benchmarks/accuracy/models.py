"""The contestants, each made by a function of whether the target is classes, and their test."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn import ensemble, linear_model, neural_network, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import neurodiverse as nd
from neurodiverse.estimators.schedule import Growth
from neurodiverse.jit import CLOCK

OURS = "neurodiverse"
Maker = Callable[[bool], Any]


def fit_and_test(
    model: Any, is_classes: bool, training: tuple[Any, Any], test: tuple[Any, Any]
) -> dict[str, float]:
    """Fit a model with one thread. Return its test error, and its seconds without compiling."""
    X, y = test
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        start = CLOCK.now()
        model.fit(*training)
        seconds = CLOCK.now() - start
        if is_classes:
            misses = (shares := model.predict_proba(X)) - np.eye(shares.shape[1])[y]
        else:
            misses = model.predict(X).ravel() - y
    return {"error": np.mean(misses**2), "seconds": seconds}


def _either(classifier: Any, regressor: Any, **settings: Any) -> Maker:
    return lambda is_classes: (classifier if is_classes else regressor)(**settings)


def _scaled(make: Maker) -> Maker:
    def scaled(is_classes: bool) -> Any:
        model = make_pipeline(StandardScaler(), make(is_classes))
        return (
            model if is_classes else TransformedTargetRegressor(model, transformer=StandardScaler())
        )

    return scaled


SCIKIT_LEARN = {
    "MLP": _scaled(
        _either(neural_network.MLPClassifier, neural_network.MLPRegressor, random_state=0)
    ),
    "forest": _either(
        ensemble.RandomForestClassifier, ensemble.RandomForestRegressor, random_state=0
    ),
    "boosting": _either(
        ensemble.HistGradientBoostingClassifier,
        ensemble.HistGradientBoostingRegressor,
        random_state=0,
    ),
    "SVM": _scaled(_either(partial(CalibratedClassifierCV, svm.SVC()), svm.SVR)),
    "linear": _scaled(_either(linear_model.LogisticRegression, linear_model.Ridge)),
}
_ours = partial(_either, nd.DiverseClassifier, nd.DiverseRegressor, random_state=0)
CONTESTANTS = {
    OURS: _ours(),
    **SCIKIT_LEARN,
    "CatBoost": _either(
        CatBoostClassifier, CatBoostRegressor, thread_count=1, verbose=0, allow_writing_files=False
    ),
}

# The networks grow as usual, but from random neurons, and nothing is replaced or cut.
_UNSELECTIVE = Growth(candidates=1, turnover=0.0, weak_link=0.0)


class _UnevolvedClassifier(nd.DiverseClassifier):
    _growth = _UNSELECTIVE


class _UnevolvedRegressor(nd.DiverseRegressor):
    _growth = _UNSELECTIVE


class _Unrefined:
    """Ten runs of `nd.evolve` without gradients, on scaled targets or class indicators."""

    def __init__(self, is_classes: bool) -> None:
        self.is_classes = is_classes

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        targets = np.eye(y.max() + 1)[y] if self.is_classes else y[:, None]
        self.inputs, self.targets = StandardScaler().fit(X), StandardScaler().fit(targets)
        problem = nd.Supervised(self.inputs.transform(X), self.targets.transform(targets))
        self.networks = [
            nd.evolve(problem, condition="All", max_hidden=10, random_state=seed).best
            for seed in range(10)
        ]
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        outputs = [network.predict(self.inputs.transform(X)) for network in self.networks]
        return self.targets.inverse_transform(np.nan_to_num(outputs).clip(-10, 10).mean(axis=0))

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        scores = self.predict(X).clip(1e-6, 1)
        return scores / scores.sum(axis=1, keepdims=True)


ABLATIONS = {
    "effort=0.08": _ours(effort=0.08),
    "tanh only": _ours(functions=["inner_product", "tanh"]),
    "no evolution": _either(_UnevolvedClassifier, _UnevolvedRegressor, random_state=0),
    "no refinement": _Unrefined,
    "JSI": _ours(condition="JSI"),
    "DSI": _ours(condition="DSI"),
    "RBFI": _ours(condition="RBFI"),
    "Adaptive": _ours(condition="Adaptive"),
}
