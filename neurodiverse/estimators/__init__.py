"""scikit-learn estimators: tables in, ensembles of evolved networks out."""

from neurodiverse.estimators import tracing as tracing  # lets the exports take estimators
