"""Outputs: how a neuron shapes its activation.

Each takes ``a = gain * activation + bias`` and the neuron's `shape` parameter, which most ignore.
"""

import numpy as np

from neurodiverse.functions.records import Registry
from neurodiverse.simd import Lanes, log1p

OUTPUTS = Registry("output")


@OUTPUTS.define(in_thesis=True)
def identity(a: Lanes, shape: float) -> Lanes:
    """Return `a` itself."""
    return a


@OUTPUTS.define(in_thesis=True)
def sigmoid(a: Lanes, shape: float) -> Lanes:
    """Return the logistic curve with height `shape`."""
    return shape / (1 + np.exp(-a))


@OUTPUTS.define(in_thesis=True)
def gaussian(a: Lanes, shape: float) -> Lanes:
    """Return exp(-a²)."""
    return np.exp(-a * a)


@OUTPUTS.define(in_thesis=True)
def tanh(a: Lanes, shape: float) -> Lanes:
    """Return the hyperbolic tangent."""
    return np.tanh(a)


@OUTPUTS.define(in_thesis=True)
def gaussian_ii(a: Lanes, shape: float) -> Lanes:
    """Return the Gaussian, set to 1 where it reaches the cut-off `shape`."""
    bell = gaussian(a, shape)
    return np.where(bell >= shape, 1.0, bell)


@OUTPUTS.define()
def sine(a: Lanes, shape: float) -> Lanes:
    """Return the sine."""
    return np.sin(a)


@OUTPUTS.define()
def softplus(a: Lanes, shape: float) -> Lanes:
    """Return log(1 + exp(a)), a smooth rectifier."""
    return np.maximum(a, 0.0) + log1p(np.exp(-np.abs(a)))
