import numpy as np
import pytest
from deap import tools
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import neurodiverse as nd
from neurodiverse.evolution.repair import repair
from neurodiverse.network import live_links
from tests.networks import same_genes

POOL = nd.Pool(nd.Pool.full("thesis").functions, (("std", "tanh"), ("product", "sigmoid")))
SPACE = nd.SearchSpace(n_inputs=3, n_outputs=2, min_hidden=2, max_hidden=4, pool=POOL)
N_GENES = 4 + 5 * 6 + 3 * 6 * 7
OPERATORS = nd.default_toolbox()


def assert_valid(population):
    for network in population:
        assert 2 <= network.n_hidden <= 4
        assert set(network.hidden_pairs) <= set(POOL.pairs)
        assert set(network.output_pairs) <= set(nd.Pool.full("thesis").pairs)


@given(st.integers(0, 2**32))
def test_the_default_operators_need_no_repair(seed):
    rng = np.random.default_rng(seed)
    population = nd.random_population(20, SPACE, rng)
    for _ in range(20):
        children = OPERATORS.mate(population, rng.integers(20, size=20), SPACE, rng)
        population = OPERATORS.mutate(children, SPACE, rng)
    assert_valid(population)
    assert same_genes(repair(population.take(range(20)), SPACE), population)


def test_mutation_changes_every_network_and_reaches_every_gene(rng):
    before = nd.random_population(500, SPACE, rng)
    after = OPERATORS.mutate(before.take(range(500)), SPACE, rng)
    changed = np.array(
        [
            (a != b).reshape(500, -1).any(axis=1)
            for a, b in zip(before.genes, after.genes, strict=True)
        ]
    )
    assert changed.any(axis=0).all()
    assert changed.any(axis=1).all()
    assert set(after.n_hidden - before.n_hidden) == {-1, 0, 1}
    links = [live_links(population.genes)[:, :, :3] for population in (before, after)]
    assert (links[0] & ~links[1]).any()
    assert (links[1] & ~links[0])[:, 4:].any()  # skip links appear


def test_mating_leaves_the_parents_alone(rng):
    population = nd.random_population(50, SPACE, rng)
    copy = population.take(range(50))
    children = OPERATORS.mate(population, np.arange(50), SPACE, rng)
    assert same_genes(population, copy)
    assert not same_genes(children, copy)


def test_tournaments_follow_their_definition(rng):
    errors = rng.random(10)
    entrants = rng.integers(10, size=(50_000, 3))
    held = entrants[np.arange(50_000), errors[entrants].argmin(axis=1)]
    drawn = OPERATORS.select(errors, 50_000, rng, size=3)
    np.testing.assert_allclose(np.bincount(drawn, None, 10), np.bincount(held, None, 10), atol=500)


def test_encoding_round_trips(rng):
    population = nd.random_population(10, SPACE, rng)
    assert same_genes(nd.decode(nd.encode(population), SPACE), population)


@given(arrays(float, (2, N_GENES), elements=st.floats(allow_nan=False, allow_infinity=False)))
def test_any_finite_list_decodes_to_a_valid_network(values):
    assert_valid(nd.decode(values.tolist(), SPACE))


@pytest.mark.parametrize("individuals", [[[0.0]], [[np.nan] * N_GENES], [0.0] * N_GENES])
def test_other_lists_are_refused(individuals):
    with pytest.raises(ValueError, match=f"{N_GENES} finite numbers"):
        nd.decode(individuals, SPACE)


def test_stock_operators_learn_and_follow_the_seed(problem):
    toolbox = nd.default_toolbox()
    toolbox.register("select", nd.lift_selection(tools.selTournament, tournsize=3))
    toolbox.register("mate", nd.lift_crossover(tools.cxTwoPoint))
    toolbox.register("mutate", nd.lift_mutation(tools.mutGaussian, mu=0, sigma=0.3, indpb=0.1))
    first, second = (
        nd.evolve(problem, toolbox=toolbox, generations=30, population_size=41, random_state=0)
        for _ in range(2)
    )
    assert same_genes(first.population, second.population)
    assert first.error < 0.8 * first.logbook[0]["error"]


def test_mating_refuses_a_matrix_of_parents(rng):
    space, toolbox = nd.SearchSpace(2, 1), nd.default_toolbox()
    with pytest.raises(ValueError, match=r"parents .* \(2, 2\)"):
        toolbox.mate(toolbox.population(4, space, rng), [[0, 1], [2, 3]], space, rng)
