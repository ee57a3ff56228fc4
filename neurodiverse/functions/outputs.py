"""Outputs: how a neuron shapes its activation.

Each takes ``a = gain * activation + bias`` and the neuron's `shape` parameter, which most ignore.
Its derivative also takes its value `y`, and returns the slopes by `a` and by `shape`.
"""

import numpy as np

from neurodiverse.functions.records import Registry
from neurodiverse.simd import Lanes

OUTPUTS = Registry("output")


def _identity_slopes(a: Lanes, shape: float, y: Lanes) -> tuple[Lanes, Lanes]:
    return 1.0, 0.0


@OUTPUTS.define(_identity_slopes, in_thesis=True)
def identity(a: Lanes, shape: float) -> Lanes:
    """Return `a` itself."""
    return a


def _sigmoid_slopes(a: Lanes, shape: float, y: Lanes) -> tuple[Lanes, Lanes]:
    logistic = 1 / (1 + np.exp(-a))
    return y * (1 - logistic), logistic


@OUTPUTS.define(_sigmoid_slopes, in_thesis=True, reads_extra=True, refines_extra=True)
def sigmoid(a: Lanes, shape: float) -> Lanes:
    """Return the logistic curve with height `shape`."""
    return shape / (1 + np.exp(-a))


def _gaussian_slopes(a: Lanes, shape: float, y: Lanes) -> tuple[Lanes, Lanes]:
    return -2 * a * y, 0.0


@OUTPUTS.define(_gaussian_slopes, in_thesis=True)
def gaussian(a: Lanes, shape: float) -> Lanes:
    """Return exp(-a²)."""
    return np.exp(-a * a)


def _tanh_slopes(a: Lanes, shape: float, y: Lanes) -> tuple[Lanes, Lanes]:
    return 1 - y * y, 0.0


@OUTPUTS.define(_tanh_slopes, in_thesis=True)
def tanh(a: Lanes, shape: float) -> Lanes:
    """Return the hyperbolic tangent."""
    return np.tanh(a)


def _gaussian_ii_slopes(a: Lanes, shape: float, y: Lanes) -> tuple[Lanes, Lanes]:
    return np.where(y == 1, 0.0, -2 * a * y), 0.0


@OUTPUTS.define(_gaussian_ii_slopes, in_thesis=True, reads_extra=True)
def gaussian_ii(a: Lanes, shape: float) -> Lanes:
    """Return the Gaussian, set to 1 where it reaches the cut-off `shape`."""
    bell = gaussian(a, shape)
    return np.where(bell >= shape, 1.0, bell)


def _sine_slopes(a: Lanes, shape: float, y: Lanes) -> tuple[Lanes, Lanes]:
    return np.cos(a), 0.0


@OUTPUTS.define(_sine_slopes)
def sine(a: Lanes, shape: float) -> Lanes:
    """Return the sine."""
    return np.sin(a)


def _softplus_slopes(a: Lanes, shape: float, y: Lanes) -> tuple[Lanes, Lanes]:
    return 1 / (1 + np.exp(-a)), 0.0


@OUTPUTS.define(_softplus_slopes)
def softplus(a: Lanes, shape: float) -> Lanes:
    """Return log(1 + exp(a)), a smooth rectifier."""
    return np.maximum(a, 0.0) + np.log(1 + np.exp(-np.abs(a)))
