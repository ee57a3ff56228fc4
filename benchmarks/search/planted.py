"""Planted problems: two known neurons among ten columns, which a signature should name."""

from collections.abc import Callable

import numpy as np

from neurodiverse.evolution.pool import Pair

N_ROWS, N_COLUMNS, NOISE = 500, 10, 0.05

# Each term takes three columns, and weights of about 1 with either sign.
TERMS: dict[Pair, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    ("inner_product", "sine"): lambda x, w: np.sin(1.5 * x[:, :2] @ w[:2]),
    ("inner_product", "tanh"): lambda x, w: np.tanh(2 * x @ w),
    ("inner_product", "gaussian"): lambda x, w: np.exp(-((x[:, :2] @ w[:2]) ** 2)),
    ("product", "identity"): lambda x, w: x[:, 0] * x[:, 1],
    ("euclidean", "gaussian"): lambda x, w: np.exp(-np.square(x[:, :2] - w[:2] / 2).sum(1) / 2),
    ("manhattan", "identity"): lambda x, w: np.abs(w * x - 0.3).sum(axis=1),
    ("maximum", "identity"): lambda x, w: (w * x).max(axis=1),
}
# Beside a linear readout, each of these can compute exactly the terms that the second one makes.
_SAME = {
    "sigmoid": "tanh",
    "minimum": "maximum",
    "subtractive": "inner_product",
    "soft_product": "product",
}


def plant(seed: int) -> tuple[np.ndarray, np.ndarray, list[Pair]]:
    """Return the rows, the targets and the two true pairs. The terms have equal variance."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(N_ROWS, N_COLUMNS)), NOISE * rng.normal(size=N_ROWS)
    pairs = [list(TERMS)[i] for i in rng.choice(len(TERMS), 2, replace=False)]
    for pair, columns in zip(pairs, rng.permutation(N_COLUMNS)[:6].reshape(2, 3), strict=True):
        term = TERMS[pair](X[:, columns], rng.choice([-1, 1], 3) * rng.uniform(0.7, 1.3, 3))
        y += (term - term.mean()) / term.std() / np.sqrt(2)
    return X, y, pairs


def is_named(true: list[Pair], ranked: list[Pair]) -> bool:
    """Tell whether the first three pairs include the true ones, or their exact equivalents."""
    first = {tuple(_SAME.get(name, name) for name in pair) for pair in ranked[:3]}
    return first.issuperset(true)
