"""A classifier on a table as it comes: names, text, dates, gaps and an id."""

import numpy as np
import pandas as pd
from sklearn.inspection import permutation_importance
from sklearn.model_selection import train_test_split

import neurodiverse as nd

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "customer": [f"C{number:04}" for number in range(600)],
        "plan": rng.choice(["basic", "family", "pro"], 600),
        "joined": pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(1000, size=600), "D"),
        "spend": np.where(rng.random(600) < 0.1, np.nan, rng.lognormal(3, 1, 600)),
    }
)
y = np.where((X["plan"] == "pro") == (X["spend"] > 25), "stays", "leaves")
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

model = nd.DiverseClassifier(random_state=0).fit(X_train, y_train)  # warns that ids go unused

print(f"test accuracy: {model.score(X_test, y_test):.2f}")
importances = permutation_importance(model, X_test, y_test, random_state=0).importances_mean
for column, importance in zip(model.columns_, importances, strict=True):
    print(f"{column.name:10} {column.kind:10} importance {importance:.2f}")
