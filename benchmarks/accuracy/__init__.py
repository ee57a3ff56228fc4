"""The estimators against scikit-learn's and CatBoost's defaults, and against their own ablations."""
