"""The contestants. Each is trained by a function that is never shown the test writers."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import neurodiverse as nd
from benchmarks.verification.features import pair_features, standardise
from benchmarks.verification.networks import CONVOLUTIONAL, LOGISTIC, PERCEPTRON, train_network
from benchmarks.verification.pairs import Pairs, Trainer, Verifier, draw_pairs
from benchmarks.verification.trajectories import Floats, Integers, Trajectories, X, Y

OURS = "neurodiverse"

FeatureFit = Callable[[Floats, Integers, Integers, np.random.Generator], Iterator[tuple[Any, int]]]
"""Yields fitted classifiers, each with its number of parameters."""

_SIZES = (10, 36), (30, 12)  # members, and the hidden neurons of each
_FUNCTIONS = "auto", ["inner_product", "scaled_distance", "gaussian"]


def easy_compare(trajectories: Trajectories, pairs: Pairs) -> Floats:
    """Score by minus the mean distance between like-numbered points, with x and y standardised."""
    position = standardise(trajectories.points[:, [X, Y]])
    gaps = np.linalg.norm(position[pairs.reference] - position[pairs.questioned], axis=1)
    return np.asarray(-gaps.mean(axis=1))


def train_on_features(
    fit: FeatureFit, training: Trajectories, validation: Trajectories, rng: np.random.Generator
) -> Verifier:
    """Fit some classifiers, and keep the one with the lowest log loss on the validation writers."""
    pairs, checked = draw_pairs(training, rng), draw_pairs(validation, rng)
    # Random and skilled forgeries differ from a match in unlike ways, so each is a class.
    classes = np.select([pairs.is_match, training.is_genuine[pairs.questioned]], [0, 1], 2)
    fitted = fit(pair_features(training, pairs), classes, training.writer[pairs.reference], rng)
    features = pair_features(validation, checked)
    classifier, n_parameters = min(
        fitted, key=lambda one: log_loss(checked.is_match, one[0].predict_proba(features)[:, 0])
    )
    return Verifier(
        lambda *scored: classifier.predict_proba(pair_features(*scored))[:, 0], n_parameters
    )


def count_parameters(network: nd.Network) -> int:
    """Count each link's weight and centre and each neuron's gain, bias and shape, used or not."""
    return 2 * network.n_links + 3 * (network.n_hidden + network.n_outputs)


def _fit_ours(
    features: Floats, classes: Integers, writers: Integers, rng: np.random.Generator
) -> Iterator[tuple[Any, int]]:
    for (n_members, max_hidden), functions in product(_SIZES, _FUNCTIONS):
        model = nd.DiverseClassifier(
            n_members=n_members,
            max_hidden=max_hidden,
            functions=functions,
            n_jobs=-1,
            random_state=rng,
        )
        model.fit(features, classes, groups=writers)
        yield model, sum(map(count_parameters, model.networks_))


def _fit_logistic(
    features: Floats, classes: Integers, writers: Integers, _rng: np.random.Generator
) -> Iterator[tuple[Any, int]]:
    search = GridSearchCV(
        make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
        {"logisticregression__alpha": np.logspace(4, -1, 11)},
        scoring="neg_log_loss",
        cv=GroupKFold(min(5, len(set(writers)))),
    )
    regression = search.fit(features, classes, groups=writers).best_estimator_[-1]
    yield search, regression.coef_.size + regression.intercept_.size


# The slowest comes last, so that an interrupted run has the most to show.
MODELS: dict[str, Trainer] = {
    OURS: partial(train_on_features, _fit_ours),
    "feature-logistic": partial(train_on_features, _fit_logistic),
    "easy-compare": lambda *_: Verifier(easy_compare, 0),
    "logistic": partial(train_network, LOGISTIC),
    "perceptron": partial(train_network, PERCEPTRON),
    "convolutional": partial(train_network, CONVOLUTIONAL),
}
