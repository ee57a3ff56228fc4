"""Interpreting what `fit` is given beside the table: a seed, targets' names, weights and groups."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_array

from neurodiverse.checks import Seed, as_generator
from neurodiverse.network import Indices

Weights = NDArray[np.float64]


def own_generator(random_state: Seed) -> np.random.Generator:
    """Return a generator that can spawn others, which one made from a RandomState cannot."""
    return np.random.default_rng(as_generator(random_state).integers(2**63))


def target_names(y: Any) -> list[str]:
    """Return the names of a frame's columns or of a series, if it has any."""
    names = y.columns if hasattr(y, "columns") else [getattr(y, "name", None)]
    return [name for name in names if isinstance(name, str) and name]


def as_targets(y: Any) -> NDArray[Any]:
    """Return y as an array in which every gap is still a gap."""
    _refuse_masked("y", y)
    if isinstance(y, list) and np.asarray(y).dtype.kind == "U":
        return np.array(y, dtype=object)  # or a NaN among text would become a class
    return np.asarray(y)


def _refuse_masked(name: str, values: Any) -> None:
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries; leave those rows out.")


def check_weights(sample_weight: Any, n_rows: int) -> Weights:
    """Return a weight for each row."""
    if sample_weight is None:
        return np.ones(n_rows)
    _refuse_masked("sample_weight", sample_weight)
    weights: Weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},), not {weights.shape}.")
    if weights.min() < 0 or weights.max() == 0:
        raise ValueError("sample_weight must not be negative, nor all zero.")
    return weights


def number_groups(groups: Any, kept: NDArray[np.bool_]) -> Indices:
    """Return the number of each kept row's group."""
    if np.ndim(groups) != 1:
        raise ValueError(f"groups must be 1-D, but has shape {np.shape(groups)}.")
    numbers: Indices = pd.factorize(np.asarray(groups)[kept], use_na_sentinel=False)[0]
    if numbers.max() == 0:
        raise ValueError("groups must hold at least two groups, or none can be held out.")
    return numbers
