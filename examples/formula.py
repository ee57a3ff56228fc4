"""Find a formula in noisy rows, five of whose eight columns are irrelevant."""

import numpy as np
import pandas as pd

import neurodiverse as nd


def truth(X: pd.DataFrame) -> pd.Series:
    """Return what the model should find."""
    return np.sin(2 * np.hypot(X.x1, X.x2)) + 0.5 * X.x3


rng = np.random.default_rng(0)
rows = pd.DataFrame(rng.uniform(-2, 2, (2500, 8)), columns=[f"x{i}" for i in range(1, 9)])
X, unseen = rows[:500], rows[500:]
model = nd.DiverseRegressor(n_members=1, random_state=0)
model.fit(X, truth(X) + 0.1 * rng.normal(size=500))
print(model.front_.to_string())

# The smallest model whose error is near the lowest.
front = model.front_
small = model.from_front((front.error < 1.2 * front.error.min()).idxmax())
print(small.to_text(digits=3))
print(f"R² against the truth, on unseen rows: {small.score(unseen, truth(unseen)):.4f}")
nd.plot_network(small).figure.savefig("formula.png")
