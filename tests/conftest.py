import matplotlib
import numpy as np
import pytest
from hypothesis import settings

import neurodiverse as nd
from neurodiverse.functions import ACTIVATIONS, OUTPUTS, routines

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def problem():
    X = np.random.default_rng(1).normal(size=(70, 3))
    return nd.Supervised(X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2])


@pytest.fixture(scope="session")
def signature(problem):
    return nd.sample_signature(problem, functions="thesis", n_networks=200, random_state=0)


@pytest.fixture
def registries():
    """Forget the functions that a test registers."""
    before = [list(registry) for registry in (ACTIVATIONS, OUTPUTS)]
    yield
    ACTIVATIONS._functions[:], OUTPUTS._functions[:] = before
    routines.addresses.cache_clear()
    routines.derivative_addresses.cache_clear()
    routines.lockstep_addresses.cache_clear()
