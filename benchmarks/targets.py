"""``python -m benchmarks.targets``: the classifier on the study's problems, and on large tables."""

import time
import tracemalloc
from typing import Any

import numpy as np
from sklearn.metrics import pairwise_distances_argmin
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import neurodiverse as nd
from neurodiverse.study.datasets import double_spiral, load_dataset

# Rows, features and classes.
_LARGE = [(10**4, 20, 2), (10**5, 20, 2), (10**6, 20, 2), (2000, 1000, 2), (10**4, 20, 100)]


def brier(probabilities: np.ndarray, classes: np.ndarray) -> float:
    """Return the squared error, as a mean over rows and class columns."""
    return float(np.mean((probabilities - np.eye(probabilities.shape[1])[classes]) ** 2))


def cross_validated(name: str) -> float:
    """Return the 10-fold Brier score on one of the study's data sets."""
    dataset = load_dataset(name)
    classes = np.unique(dataset.y, return_inverse=True)[1]
    model = nd.DiverseClassifier(random_state=0)
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    probabilities = cross_val_predict(model, dataset.X, classes, cv=folds, method="predict_proba")
    return brier(probabilities, classes)


def spiral(seed: int, **settings: Any) -> float:
    """Return the Brier score on the three-turn double spiral."""
    rng = np.random.default_rng(seed)
    (X, y), (X_test, y_test) = (double_spiral(300, 3, rng) for _ in range(2))
    model = nd.DiverseClassifier(random_state=seed, **settings).fit(X, y > 0)
    return brier(model.predict_proba(X_test), (y_test > 0).astype(int))


def large(n_rows: int, n_features: int, n_classes: int) -> str:
    """Fit the nearest prototype after a random tanh layer; return a row of the table."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + 5000, n_features))
    hidden = np.tanh(X[:, :10] @ rng.normal(size=(10, 8)) / 2)
    y = pairwise_distances_argmin(hidden, hidden[-n_classes:])
    tracemalloc.start()
    start = time.perf_counter()
    model = nd.DiverseClassifier(random_state=0).fit(X[5000:], y[5000:])
    seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    cells = f"{seconds:.0f} | {X[5000:].nbytes / 1e6:.0f} | {peak / 1e6:.0f}"
    shape = f"{n_rows:,} | {n_features:,} | {len(model.classes_)}"
    return f"| {shape} | {cells} | {model.score(X[:5000], y[:5000]):.3f} |"


def main() -> None:
    """Print the scores, and the large tables as Markdown."""
    for name in ("sonar", "iris"):
        print(f"{name}: {cross_validated(name):.4f}")
    for settings in [{}, {"effort": 10}, {"effort": 10, "functions": ["scaled_distance", "sine"]}]:
        print(f"spiral {settings}: {np.mean([spiral(seed, **settings) for seed in range(10)]):.4f}")
    print("\n| rows | features | classes | seconds | data, MB | peak allocated, MB | accuracy |")
    print("| --- " * 7 + "|")
    for shape in _LARGE:
        print(large(*shape), flush=True)


if __name__ == "__main__":
    main()
