"""The estimators against scikit-learn's and CatBoost's defaults, and their own ablations."""
