"""Find a law in noisy rows, three of whose six columns are irrelevant."""

import numpy as np
import pandas as pd

import neurodiverse as nd

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.uniform(1, 5, (500, 6)), columns=["m", "v", "c", "p", "q", "r"])
X["c"] += 4.5
mass = X.m / np.sqrt(1 - X.v**2 / X.c**2)

model = nd.FormulaRegressor(max_size=20, random_state=0).fit(X, mass * rng.normal(1, 0.01, 500))
print(model.front_.drop(columns="reads").to_string())
print("The law:", model.formula_)

ax = nd.plot_front(model)
ax.set_title(model.formula_)
ax.figure.savefig("formula.png")
