"""Making other people's code repeatable, when it draws from the global generators."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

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
