"""The built-in functions, each after its derivative. Genomes count on their order.

An *activation* combines the inputs `x`, weights `w` and centres `c` of a neuron's `n` live links,
with n >= 1. Its derivative also takes its value `a` and the loss's gradient `up` by that value, and
passes `back` the gradients by the weights, centres and inputs.

An *output* takes ``a = gain * activation + bias`` and the neuron's `shape` parameter, which most
ignore. Its derivative also takes its value `y`, and returns the derivatives by `a` and by `shape`.
"""

import numpy as np

from neurodiverse.functions.records import Back, Registry, to_centre, to_input, to_weight
from neurodiverse.jit import inline
from neurodiverse.simd import Lanes

ACTIVATIONS = Registry("activation")
OUTPUTS = Registry("output")

_TINY = 1e-12  # a distance of 0 has no direction, and gets the gradient 0


# Activations


@inline
def _through_term(x: Lanes, w: Lanes, i: int, gradient: Lanes, back: Back) -> None:
    """Pass back the gradient by the term wx."""
    to_weight(back, i, gradient * x[i])
    to_input(back, i, gradient * w[i])


@inline
def _through_gap(gap: Lanes, w: Lanes, i: int, gradient: Lanes, factor: float, back: Back) -> None:
    """Pass back the gradient by the term w(x - c), times a factor that is applied last."""
    to_weight(back, i, gradient * gap, factor)
    to_centre(back, i, gradient, -factor * w[i])
    to_input(back, i, gradient * (factor * w[i]))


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
        gradient = pull * (w[i] - x[i])
        to_weight(back, i, gradient)
        to_input(back, i, -gradient)


@ACTIVATIONS.define(_euclidean_back, in_thesis=True)
def euclidean(x: Lanes, w: Lanes, c: Lanes, n: int) -> Lanes:
    """√Σ (w - x)²."""
    total = 0.0
    for i in range(n):
        gap = w[i] - x[i]
        total += gap * gap
    return np.sqrt(total)


def _product_back(x: Lanes, w: Lanes, c: Lanes, n: int, a: Lanes, up: Lanes, back: Back) -> None:
    # Dividing a factor out misses the gradient by a factor that is exactly 0, which is rare.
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


@inline
def _log_size(x: Lanes) -> Lanes:
    """Return log|x|. At 0 it is finite, so that an exponent of 0 cancels it."""
    return np.where(x == 0, -1e30, np.log(np.where(x == 0, 1.0, np.abs(x))))


def _power_product_back(
    x: Lanes, w: Lanes, c: Lanes, n: int, a: Lanes, up: Lanes, back: Back
) -> None:
    pull = up * a
    for i in range(n):
        to_weight(back, i, np.where(x[i] == 0, 0.0, pull * np.log(np.abs(x[i]))))
        to_input(back, i, np.where(x[i] == 0, 0.0, pull * w[i] / x[i]))


@ACTIVATIONS.define(_power_product_back, for_formulas=True)
def power_product(x: Lanes, w: Lanes, c: Lanes, n: int) -> Lanes:
    """Π |x|^w, in which a factor has the sign of x if the whole number nearest to w is odd."""
    logarithm: Lanes = 0.0
    sign: Lanes = 1.0
    for i in range(n):
        logarithm += w[i] * _log_size(x[i])
        is_odd = np.abs(np.rint(w[i]) - 2 * np.rint(0.5 * w[i]))
        sign *= np.where(x[i] < 0, 1 - 2 * is_odd, 1.0)
    return sign * np.exp(logarithm)


# Outputs


def _identity_derivative(a: Lanes, shape: float, y: Lanes) -> tuple[Lanes, Lanes]:
    return 1.0, 0.0


@OUTPUTS.define(_identity_derivative, in_thesis=True)
def identity(a: Lanes, shape: float) -> Lanes:
    """Return `a` itself."""
    return a


def _sigmoid_derivative(a: Lanes, shape: float, y: Lanes) -> tuple[Lanes, Lanes]:
    logistic = 1 / (1 + np.exp(-a))
    return y * (1 - logistic), logistic


@OUTPUTS.define(_sigmoid_derivative, in_thesis=True, reads_extra=True, refines_extra=True)
def sigmoid(a: Lanes, shape: float) -> Lanes:
    """Return the logistic curve with height `shape`."""
    return shape / (1 + np.exp(-a))


def _gaussian_derivative(a: Lanes, shape: float, y: Lanes) -> tuple[Lanes, Lanes]:
    return -2 * a * y, 0.0


@OUTPUTS.define(_gaussian_derivative, in_thesis=True)
def gaussian(a: Lanes, shape: float) -> Lanes:
    """Return exp(-a²)."""
    return np.exp(-a * a)


def _tanh_derivative(a: Lanes, shape: float, y: Lanes) -> tuple[Lanes, Lanes]:
    return 1 - y * y, 0.0


@OUTPUTS.define(_tanh_derivative, in_thesis=True)
def tanh(a: Lanes, shape: float) -> Lanes:
    """Return the hyperbolic tangent."""
    return np.tanh(a)


def _gaussian_ii_derivative(a: Lanes, shape: float, y: Lanes) -> tuple[Lanes, Lanes]:
    return np.where(y == 1, 0.0, -2 * a * y), 0.0


@OUTPUTS.define(_gaussian_ii_derivative, in_thesis=True, reads_extra=True)
def gaussian_ii(a: Lanes, shape: float) -> Lanes:
    """Return the Gaussian, set to 1 where it reaches the cut-off `shape`."""
    bell = gaussian(a, shape)
    return np.where(bell >= shape, 1.0, bell)


def _sine_derivative(a: Lanes, shape: float, y: Lanes) -> tuple[Lanes, Lanes]:
    return np.cos(a), 0.0


@OUTPUTS.define(_sine_derivative)
def sine(a: Lanes, shape: float) -> Lanes:
    """Return the sine."""
    return np.sin(a)


def _softplus_derivative(a: Lanes, shape: float, y: Lanes) -> tuple[Lanes, Lanes]:
    return 1 / (1 + np.exp(-a)), 0.0


@OUTPUTS.define(_softplus_derivative)
def softplus(a: Lanes, shape: float) -> Lanes:
    """Return log(1 + exp(a)), a smooth rectifier."""
    return np.maximum(a, 0.0) + np.log(1 + np.exp(-np.abs(a)))


def _cosine_derivative(a: Lanes, shape: float, y: Lanes) -> tuple[Lanes, Lanes]:
    return -np.sin(a), 0.0


@OUTPUTS.define(_cosine_derivative, for_formulas=True)
def cosine(a: Lanes, shape: float) -> Lanes:
    """Return the cosine."""
    return np.cos(a)


def _exp_derivative(a: Lanes, shape: float, y: Lanes) -> tuple[Lanes, Lanes]:
    return y, 0.0


@OUTPUTS.define(_exp_derivative, for_formulas=True)
def exp(a: Lanes, shape: float) -> Lanes:
    """Return the exponential."""
    return np.exp(a)


def _log_derivative(a: Lanes, shape: float, y: Lanes) -> tuple[Lanes, Lanes]:
    return 1 / a, 0.0


@OUTPUTS.define(_log_derivative, for_formulas=True)
def log(a: Lanes, shape: float) -> Lanes:
    """Return the natural logarithm, which is NaN unless `a` is positive."""
    return np.log(np.where(a > 0, a, -1.0))


def _arcsine_derivative(a: Lanes, shape: float, y: Lanes) -> tuple[Lanes, Lanes]:
    return 1 / np.sqrt(1 - a * a), 0.0


@OUTPUTS.define(_arcsine_derivative, for_formulas=True)
def arcsine(a: Lanes, shape: float) -> Lanes:
    """Return the arcsine, which is NaN beyond [-1, 1]."""
    return np.arcsin(a)


def _absolute_derivative(a: Lanes, shape: float, y: Lanes) -> tuple[Lanes, Lanes]:
    return np.where(a < 0, -1.0, 1.0), 0.0


@OUTPUTS.define(_absolute_derivative, for_formulas=True)
def absolute(a: Lanes, shape: float) -> Lanes:
    """Return the absolute value."""
    return np.abs(a)


def _relu_derivative(a: Lanes, shape: float, y: Lanes) -> tuple[Lanes, Lanes]:
    return np.where(a > 0, 1.0, 0.0), 0.0


@OUTPUTS.define(_relu_derivative, for_formulas=True)
def relu(a: Lanes, shape: float) -> Lanes:
    """Return max(a, 0), the rectifier."""
    return np.where(a < 0, 0.0, a)  # C's fmax would turn NaN into 0
