"""Pruning with memory, and on problems that have no gradients."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurodiverse as nd
from neurodiverse.evolution.pruning import drop_idle
from neurodiverse.network import blank_genes, live_links
from tests.policies import episode, random_network

X = episode((2,))


@given(st.integers(0, 1000))
def test_exactly_the_neurons_that_never_reach_an_output_are_dropped(seed):
    network = random_network(seed, density=0.2)
    before, live = network.predict(X), live_links(network.genes)[0]
    reads = np.pad(live[:, 2:7] | live[:, 7:], [(0, 0), (0, 2)]) | np.eye(7, dtype=bool)
    needed = np.linalg.matrix_power(reads, 7)[5:, :5].any(axis=0) & network.genes.active[0]
    drop_idle(network.genes, recurrent=True)
    np.testing.assert_array_equal(network.genes.active[0], needed)
    np.testing.assert_array_equal(network.predict(X), before)


def distance_from_delayed(network):
    return np.mean((network.predict(X)[2:, 0] - X[:-2, 0]) ** 2) + 0.01


@pytest.mark.parametrize(
    "problem",
    [nd.Supervised(X, np.r_[0, 0, X[:-2, 0]] + 0.1), nd.Objective(distance_from_delayed, 2, 1)],
)
def test_neurons_that_are_read_only_through_memory_are_kept(problem):
    genes = blank_genes(1, 5, 3, 1)
    genes.active[:], genes.linked[:], genes.gain[:], genes.weight[:] = True, True, 1, 1e-5
    delay_line = [(0, 3), (1, 0), (3, 2)]  # x0 to h2, to h1 a step later, to y after another
    genes.weight[0][*np.transpose(delay_line)] = 1
    small = nd.prune(nd.Network(genes, recurrent=True), problem)
    assert (small.recurrent, small.n_hidden) == (True, 2)
    assert list(map(tuple, np.argwhere(small.genes.linked[0]))) == delay_line
    assert genes.linked.all()


def test_a_policy_is_pruned_with_few_episodes(monkeypatch):
    problem, scored = nd.Control("CartPole-v1", max_steps=100), []
    large = nd.evolve(problem, recurrent=True, min_hidden=3, generations=2, random_state=0).best
    evaluate = problem.evaluate
    monkeypatch.setattr(problem, "evaluate", lambda some: scored.extend(some) or evaluate(some))
    small = nd.prune(large, problem)
    assert small.recurrent
    assert small.n_links < large.n_links
    assert evaluate(small) <= 0.98 * evaluate(large) < -50
    assert len(scored) < 5 * large.n_links
