"""What every contestant is given."""

from typing import NamedTuple

import numpy as np

N_HIDDEN = 5
POPULATION_SIZE = 1000
SHAPES = [(4, 2), (150, 4), (208, 60), (768, 8), (10_000, 20), (100_000, 50)]


class Task(NamedTuple):
    """A table, and the weights of a population of dense tanh networks."""

    X: np.ndarray  # (n_rows, n_features)
    y: np.ndarray  # (n_rows,)
    hidden_weight: np.ndarray  # (n_networks, n_hidden, n_features)
    hidden_bias: np.ndarray  # (n_networks, n_hidden)
    output_weight: np.ndarray  # (n_networks, n_hidden)
    output_bias: np.ndarray  # (n_networks,)

    @property
    def name(self) -> str:
        """The table's rows and features."""
        return "{:,} x {}".format(*self.X.shape)


def make_task(n_rows: int, n_features: int) -> Task:
    """Return a smooth regression problem and random networks, all in float32."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    y = np.tanh(X @ rng.normal(size=n_features) / n_features**0.5) + 0.3 * np.sin(2 * X[:, 0])
    layer = (POPULATION_SIZE, N_HIDDEN)
    weights = rng.normal(size=(*layer, n_features)) / n_features**0.5
    others = rng.normal(size=layer), rng.normal(size=layer), rng.normal(size=POPULATION_SIZE)
    return Task(*(array.astype(np.float32) for array in (X, y, weights, *others)))
