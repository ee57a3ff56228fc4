"""The functions, the condition and the signature that a search on a table starts from."""

import math
from dataclasses import replace

import numpy as np

from neurodiverse.estimators.sample import Sample, some_rows
from neurodiverse.evolution.conditions import (
    CONDITIONS,
    Condition,
    Interval,
    Stagnation,
    condition_name,
)
from neurodiverse.evolution.pool import Pool
from neurodiverse.evolution.signature import Signature, sample_signature
from neurodiverse.functions import Functions, FunctionSet
from neurodiverse.problems import Supervised

# Those that descend well and cannot overflow on a table.
_AUTO = (
    "inner_product",
    "maximum",
    "scaled_distance",
    "manhattan",
    "gaussian",
    "tanh",
    "sine",
    "softplus",
)
_SIGNATURE_ROWS = 128
_SIGNATURE_TARGETS = 3
_SIGNATURE_LINKS = 2000  # networks in a trial times inputs


def table_pool(functions: Functions, condition: Condition) -> Pool:
    """Interpret an estimator's ``functions``."""
    if not (isinstance(functions, str) and functions == "auto"):
        return Pool.full(functions)
    radial = ("euclidean", "gaussian_ii") if condition.start == "radial" else ()
    return Pool.full(_AUTO + radial)


def table_condition(condition: str | Condition) -> Condition:
    """Interpret an estimator's ``condition``. In a fit's few generations, presets go faster."""
    if isinstance(condition, Condition):
        return condition
    preset = CONDITIONS[condition_name(condition)]
    if isinstance(preset.trigger, Interval):
        return replace(preset, trigger=Interval(math.ceil(preset.trigger.generations / 10)))
    return replace(preset, trigger=Stagnation(patience=1, tolerance=0.1))


def table_signature(sample: Sample, functions: FunctionSet, rng: np.random.Generator) -> Signature:
    """Sample a small signature, on a few rows and targets, so that it costs little."""
    rows = some_rows(np.arange(len(sample)), _SIGNATURE_ROWS, rng)
    targets = sample.targets(rows)[:, :_SIGNATURE_TARGETS]
    problem = Supervised(sample.inputs[rows], targets - targets.mean(axis=0))
    n_networks = int(np.clip(_SIGNATURE_LINKS // problem.n_inputs, 20, 200))
    return sample_signature(problem, functions=functions, n_networks=n_networks, random_state=rng)
