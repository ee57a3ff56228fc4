"""scikit-learn estimators: tables in, ensembles of evolved networks out."""
