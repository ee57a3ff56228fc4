"""Activations: how a neuron combines its inputs into one number.

Each takes the inputs `x`, weights `w` and centres `c` of a neuron's `n` live links, with n >= 1.
"""

import numpy as np

from neurodiverse.functions.records import Registry
from neurodiverse.simd import Lanes

ACTIVATIONS = Registry("activation")


@ACTIVATIONS.define(in_thesis=True)
def inner_product(x: Lanes, w: Lanes, c: Lanes, n: int) -> Lanes:
    """Σ wx."""
    total = 0.0
    for i in range(n):
        total += w[i] * x[i]
    return total


@ACTIVATIONS.define(in_thesis=True)
def euclidean(x: Lanes, w: Lanes, c: Lanes, n: int) -> Lanes:
    """√Σ (w - x)²."""
    total = 0.0
    for i in range(n):
        gap = w[i] - x[i]
        total += gap * gap
    return np.sqrt(total)


@ACTIVATIONS.define(in_thesis=True)
def product(x: Lanes, w: Lanes, c: Lanes, n: int) -> Lanes:
    """Π 3wx."""
    total = 1.0
    for i in range(n):
        total *= np.float32(3) * w[i] * x[i]
    return total


@ACTIVATIONS.define(in_thesis=True)
def subtractive(x: Lanes, w: Lanes, c: Lanes, n: int) -> Lanes:
    """Σ over i > 1 of (w₁x₁ - wᵢxᵢ)."""
    total = (n - 1) * w[0] * x[0]
    for i in range(1, n):
        total -= w[i] * x[i]
    return total


@ACTIVATIONS.define(in_thesis=True)
def std(x: Lanes, w: Lanes, c: Lanes, n: int) -> Lanes:
    """Return the standard deviation of wx."""
    # Two passes: one would cancel badly in float32 when the terms are close together.
    mean = inner_product(x, w, c, n) * (1 / n)
    total = 0.0
    for i in range(n):
        gap = w[i] * x[i] - mean
        total += gap * gap
    return np.sqrt(total * ((n > 1) / n))


@ACTIVATIONS.define(in_thesis=True)
def minimum(x: Lanes, w: Lanes, c: Lanes, n: int) -> Lanes:
    """Return the least wx."""
    least = w[0] * x[0]
    for i in range(1, n):
        least = np.minimum(least, w[i] * x[i])
    return least


@ACTIVATIONS.define(in_thesis=True)
def maximum(x: Lanes, w: Lanes, c: Lanes, n: int) -> Lanes:
    """Return the greatest wx."""
    greatest = w[0] * x[0]
    for i in range(1, n):
        greatest = np.maximum(greatest, w[i] * x[i])
    return greatest


@ACTIVATIONS.define()
def scaled_distance(x: Lanes, w: Lanes, c: Lanes, n: int) -> Lanes:
    """√Σ (w(x - c))²."""
    total = 0.0
    for i in range(n):
        gap = w[i] * (x[i] - c[i])
        total += gap * gap
    return np.sqrt(total)


@ACTIVATIONS.define()
def manhattan(x: Lanes, w: Lanes, c: Lanes, n: int) -> Lanes:
    """Σ |w(x - c)|."""
    total = 0.0
    for i in range(n):
        total += np.abs(w[i] * (x[i] - c[i]))
    return total


@ACTIVATIONS.define()
def soft_product(x: Lanes, w: Lanes, c: Lanes, n: int) -> Lanes:
    """Π (1 + wx/√n), which keeps its size however many links there are."""
    damping = np.float32(n**-0.5)
    total = 1.0
    for i in range(n):
        total *= 1 + damping * w[i] * x[i]
    return total
