"""Random numbers: streams inside kernels, and seeds for code that uses the global generators.

The run's generator seeds the streams. A draw is a few inlined instructions, and what one network
draws does not depend on the others.
"""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from neurodiverse.jit import inline

Stream = NDArray[np.uint64]


def new_streams(n: int, rng: np.random.Generator) -> Stream:
    """Return `n` streams as the rows of an array."""
    return rng.integers(2**64, size=(n, 1), dtype=np.uint64)


@inline
def _bits(stream: Stream) -> np.uint64:
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    z: np.uint64 = stream[0]
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline
def uniform(stream: Stream) -> float:
    """Draw from [0, 1)."""
    return int(_bits(stream) >> np.uint64(11)) * 2.0**-53


@inline
def below(stream: Stream, n: int) -> int:
    """Draw a whole number from 0 to n - 1."""
    return int(uniform(stream) * n)


@inline
def log_uniform(stream: Stream, low: float, high: float) -> float:
    """Draw from [low, high), with every order of magnitude equally likely."""
    return low * float(np.exp(uniform(stream) * np.log(high / low)))


@inline
def bell(stream: Stream) -> float:
    """Draw from a bell curve of mean 0 and variance 1: the sum of four uniform numbers."""
    bits = np.int64(_bits(stream))
    total = (bits & 0xFFFF) + (bits >> 16 & 0xFFFF) + (bits >> 32 & 0xFFFF) + (bits >> 48 & 0xFFFF)
    return float((total - 2 * 0xFFFF) * (3**0.5 / 0x10000))


_GLOBAL_RANDOMNESS = threading.RLock()


@contextmanager
def seeded_globally(seed: int) -> Iterator[None]:
    """Seed Python's and NumPy's global generators, and put them back afterwards."""
    with _GLOBAL_RANDOMNESS:
        saved = random.getstate(), np.random.get_state()  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        try:
            yield
        finally:
            random.setstate(saved[0])
            np.random.set_state(saved[1])  # noqa: NPY002
