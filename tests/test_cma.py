"""The evolution strategy, against Hansen's own implementation."""

import cma as pycma
import numpy as np
import pytest
from scipy.stats import ortho_group

from neurodiverse.evolution import cma

TARGET, MOST_EVALUATIONS = 1e-8, 40_000
ROTATION = ortho_group.rvs(6, random_state=0)


def sphere(x):
    return np.square(x - 1).sum(axis=1)


def ellipsoid(x):
    return np.square(x - 1) @ np.logspace(0, 4, x.shape[1])


def rotated_ellipsoid(x):
    return ellipsoid(x @ ROTATION)


def rosenbrock(x):
    return (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(axis=1)


def our_cost(function, n, seed):
    state, rng = cma.initial_state(np.zeros(n), np.full(n, 0.3)), np.random.default_rng(seed)
    size = cma.default_size(n)
    for cost in range(size, MOST_EVALUATIONS, size):
        vectors, normals = cma.sample(state, size, rng)
        if (errors := function(vectors)).min() < TARGET:
            return cost
        cma.update(state, normals, errors)
    return np.inf


def pycma_cost(function, n, seed, **options):
    rng = np.random.default_rng(seed)
    options |= {"randn": lambda *shape: rng.standard_normal(shape), "seed": np.nan, "verbose": -9}
    strategy = pycma.CMAEvolutionStrategy(np.zeros(n), 0.3, options)
    while strategy.best.f >= TARGET:
        assert strategy.countevals < MOST_EVALUATIONS
        vectors = strategy.ask()
        strategy.tell(vectors, function(np.array(vectors)).tolist())
    return strategy.countevals


@pytest.mark.parametrize("function", [sphere, rotated_ellipsoid, rosenbrock])
def test_it_needs_about_as_many_evaluations_as_pycma(function):
    ours, theirs = (
        np.median([cost(function, 6, seed) for seed in range(3)]) for cost in (our_cost, pycma_cost)
    )
    assert ours < 1.4 * theirs


def test_a_long_vector_learns_only_variances_and_about_as_quickly_as_pycma():
    assert cma.initial_state(np.zeros(101), np.ones(101))["factor"].shape == (101,)
    assert our_cost(ellipsoid, 101, 0) < 1.4 * pycma_cost(ellipsoid, 101, 0, CMA_diagonal=True)


@pytest.mark.parametrize("n", [3, 101])
def test_samples_are_mirrored_and_have_the_given_deviations(n, rng):
    mean, spread = rng.normal(size=n), rng.uniform(0.1, 10, n)
    vectors, _ = cma.sample(cma.initial_state(mean, spread), 4000, rng)
    np.testing.assert_allclose(vectors.mean(axis=0), mean)
    np.testing.assert_allclose(vectors.std(axis=0), spread, rtol=0.1)


@pytest.mark.parametrize("symmetric", [False, True])
def test_only_ranks_count_and_ties_favour_no_sample(symmetric, rng):
    first, second = (cma.initial_state(np.zeros(4), np.ones(4)) for _ in range(2))
    _, normals = cma.sample(first, 8, rng)
    errors, order = np.array([0.0, 0, 0, 1, 2, 2, 3, 3]), rng.permutation(8)
    cma.update(first, normals, errors, symmetric=symmetric)
    cma.update(second, normals[order], np.exp(errors[order]) - 100, symmetric=symmetric)
    assert first["mean"].any()
    for name, value in first.items():
        np.testing.assert_allclose(second[name], value, atol=1e-12)


@pytest.mark.parametrize("n", [2, 101])
def test_a_plateau_widens_the_search_within_bounds(n, rng):
    state = cma.initial_state(np.zeros(n), np.ones(n))
    for _ in range(300):
        vectors, normals = cma.sample(state, 8, rng)
        cma.update(state, normals, np.ones(8))
    assert 1e3 < np.abs(vectors).max() < 1e8
