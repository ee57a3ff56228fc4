"""Activations: how a neuron combines its inputs into one number.

Each takes the inputs `x`, weights `w` and centres `c` of a neuron's `n` live links, with n >= 1.
Its derivative also takes its value `a` and the loss's slope `up` by that value, and passes `back`
the slopes by the weights, centres and inputs.
"""

import numpy as np

from neurodiverse.functions.records import Registry
from neurodiverse.functions.slopes import Back, to_centre, to_input, to_weight
from neurodiverse.jit import inline
from neurodiverse.simd import Lanes

ACTIVATIONS = Registry("activation")

_TINY = 1e-12  # a distance of 0 has no direction, and gets the slope 0


@inline
def _through_term(x: Lanes, w: Lanes, i: int, slope: Lanes, back: Back) -> None:
    """Pass back the slope by the term wx."""
    to_weight(back, i, slope * x[i])
    to_input(back, i, slope * w[i])


@inline
def _through_gap(gap: Lanes, w: Lanes, i: int, slope: Lanes, factor: float, back: Back) -> None:
    """Pass back ``factor * slope``, the slope by the term w(x - c); the factor is applied last."""
    to_weight(back, i, slope * gap, factor)
    to_centre(back, i, slope, -factor * w[i])
    to_input(back, i, slope * (factor * w[i]))


def _inner_product_back(
    x: Lanes, w: Lanes, c: Lanes, n: int, a: Lanes, up: Lanes, back: Back
) -> None:
    for i in range(n):
        _through_term(x, w, i, up, back)


@ACTIVATIONS.define(_inner_product_back, in_thesis=True)
def inner_product(x: Lanes, w: Lanes, c: Lanes, n: int) -> Lanes:
    """Σ wx."""
    total = 0.0
    for i in range(n):
        total += w[i] * x[i]
    return total


def _euclidean_back(x: Lanes, w: Lanes, c: Lanes, n: int, a: Lanes, up: Lanes, back: Back) -> None:
    pull = up / (a + _TINY)
    for i in range(n):
        slope = pull * (w[i] - x[i])
        to_weight(back, i, slope)
        to_input(back, i, -slope)


@ACTIVATIONS.define(_euclidean_back, in_thesis=True)
def euclidean(x: Lanes, w: Lanes, c: Lanes, n: int) -> Lanes:
    """√Σ (w - x)²."""
    total = 0.0
    for i in range(n):
        gap = w[i] - x[i]
        total += gap * gap
    return np.sqrt(total)


def _product_back(x: Lanes, w: Lanes, c: Lanes, n: int, a: Lanes, up: Lanes, back: Back) -> None:
    # Dividing a factor out misses the slope by a factor that is exactly 0, which is rare.
    for i in range(n):
        term = w[i] * x[i]
        _through_term(x, w, i, np.where(term == 0, 0.0, up * a / term), back)


@ACTIVATIONS.define(_product_back, in_thesis=True)
def product(x: Lanes, w: Lanes, c: Lanes, n: int) -> Lanes:
    """Π 3wx."""
    total = 1.0
    for i in range(n):
        total *= np.float32(3) * w[i] * x[i]
    return total


def _subtractive_back(
    x: Lanes, w: Lanes, c: Lanes, n: int, a: Lanes, up: Lanes, back: Back
) -> None:
    _through_term(x, w, 0, (n - 1) * up, back)
    for i in range(1, n):
        _through_term(x, w, i, -up, back)


@ACTIVATIONS.define(_subtractive_back, in_thesis=True)
def subtractive(x: Lanes, w: Lanes, c: Lanes, n: int) -> Lanes:
    """Σ over i > 1 of (w₁x₁ - wᵢxᵢ)."""
    total = (n - 1) * w[0] * x[0]
    for i in range(1, n):
        total -= w[i] * x[i]
    return total


def _std_back(x: Lanes, w: Lanes, c: Lanes, n: int, a: Lanes, up: Lanes, back: Back) -> None:
    mean = inner_product(x, w, c, n) * (1 / n)
    pull = np.where(a > 0, up / (n * a), 0.0)
    for i in range(n):
        _through_term(x, w, i, pull * (w[i] * x[i] - mean), back)


@ACTIVATIONS.define(_std_back, in_thesis=True)
def std(x: Lanes, w: Lanes, c: Lanes, n: int) -> Lanes:
    """Return the standard deviation of wx."""
    # Two passes: one would cancel badly in float32 when the terms are close together.
    mean = inner_product(x, w, c, n) * (1 / n)
    total = 0.0
    for i in range(n):
        gap = w[i] * x[i] - mean
        total += gap * gap
    return np.sqrt(total * ((n > 1) / n))


def _extreme_back(x: Lanes, w: Lanes, c: Lanes, n: int, a: Lanes, up: Lanes, back: Back) -> None:
    for i in range(n):
        _through_term(x, w, i, np.where(w[i] * x[i] == a, up, 0.0), back)


@ACTIVATIONS.define(_extreme_back, in_thesis=True)
def minimum(x: Lanes, w: Lanes, c: Lanes, n: int) -> Lanes:
    """Return the least wx."""
    least = w[0] * x[0]
    for i in range(1, n):
        least = np.minimum(least, w[i] * x[i])
    return least


@ACTIVATIONS.define(_extreme_back, in_thesis=True)
def maximum(x: Lanes, w: Lanes, c: Lanes, n: int) -> Lanes:
    """Return the greatest wx."""
    greatest = w[0] * x[0]
    for i in range(1, n):
        greatest = np.maximum(greatest, w[i] * x[i])
    return greatest


def _scaled_distance_back(
    x: Lanes, w: Lanes, c: Lanes, n: int, a: Lanes, up: Lanes, back: Back
) -> None:
    pull = up / (a + _TINY)
    for i in range(n):
        gap = x[i] - c[i]
        _through_gap(gap, w, i, pull * gap, w[i], back)


@ACTIVATIONS.define(_scaled_distance_back, reads_extra=True, refines_extra=True)
def scaled_distance(x: Lanes, w: Lanes, c: Lanes, n: int) -> Lanes:
    """√Σ (w(x - c))²."""
    total = 0.0
    for i in range(n):
        gap = w[i] * (x[i] - c[i])
        total += gap * gap
    return np.sqrt(total)


def _manhattan_back(x: Lanes, w: Lanes, c: Lanes, n: int, a: Lanes, up: Lanes, back: Back) -> None:
    for i in range(n):
        gap = x[i] - c[i]
        _through_gap(gap, w, i, np.where(gap < 0, -up, up), np.sign(w[i]), back)


@ACTIVATIONS.define(_manhattan_back, reads_extra=True, refines_extra=True)
def manhattan(x: Lanes, w: Lanes, c: Lanes, n: int) -> Lanes:
    """Σ |w(x - c)|."""
    total = 0.0
    for i in range(n):
        total += np.abs(w[i] * (x[i] - c[i]))
    return total


def _soft_product_back(
    x: Lanes, w: Lanes, c: Lanes, n: int, a: Lanes, up: Lanes, back: Back
) -> None:
    damping = np.float32(n**-0.5)
    for i in range(n):
        factor = 1 + damping * w[i] * x[i]
        _through_term(x, w, i, np.where(factor == 0, 0.0, up * a * damping / factor), back)


@ACTIVATIONS.define(_soft_product_back)
def soft_product(x: Lanes, w: Lanes, c: Lanes, n: int) -> Lanes:
    """Π (1 + wx/√n), which keeps its size however many links there are."""
    damping = np.float32(n**-0.5)
    total = 1.0
    for i in range(n):
        total *= 1 + damping * w[i] * x[i]
    return total
