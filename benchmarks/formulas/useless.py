"""Thirty output functions that no law of the benchmark calls."""

from functools import cache

import numpy as np

import neurodiverse as nd

_WIDTHS = (0.3, 0.5, 0.7, 1.0, 1.5, 2.0)


def _families(k: float) -> dict[str, tuple]:
    """Return five functions that depend on a number, each with its derivative."""
    return {
        "ripple": (
            lambda a, shape: a + k * np.sin(a * a),
            lambda a, shape: 1 + 2 * k * a * np.cos(a * a),
        ),
        "wavelet": (
            lambda a, shape: np.sin(3 * k * a) / (1 + a * a),
            lambda a, shape: (
                (3 * k * np.cos(3 * k * a) - 2 * a * np.sin(3 * k * a) / (1 + a * a)) / (1 + a * a)
            ),
        ),
        "ramp": (
            lambda a, shape: np.minimum(np.maximum(a, -1.0), k),
            lambda a, shape: np.where(a > -1, np.where(a < k, 1.0, 0.0), 0.0),
        ),
        "swish": (
            lambda a, shape: a * np.tanh(a + k),
            lambda a, shape: np.tanh(a + k) + a * (1 - np.tanh(a + k) ** 2),
        ),
        "crest": (
            lambda a, shape: np.exp(k * np.sin(a)),
            lambda a, shape: k * np.cos(a) * np.exp(k * np.sin(a)),
        ),
    }


@cache
def register_useless() -> list[str]:
    """Register the functions, once, and return their names."""
    names = []
    for i, k in enumerate(_WIDTHS):
        for family, (function, derivative) in _families(k).items():
            names.append(f"{family}{i}")
            nd.register_output(function, derivative, name=names[-1])
    return names
