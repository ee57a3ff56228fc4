import copy
import tracemalloc
from functools import partial

import numpy as np
import pytest
from deap import tools
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import neurodiverse as nd
from neurodiverse.evolution.initialisation import repair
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


SELECTIONS = {
    "roulette": tools.selRoulette,
    "universal": tools.selStochasticUniversalSampling,
    "partial": partial(tools.selRoulette, fit_attr="fitness"),
    "wrapped": lambda individuals, k: tools.selStochasticUniversalSampling(individuals, k),
    "elitist": lambda group, k: tools.selBest(group, 3) + tools.selRoulette(group, k - 3),
    "overdrawn": lambda group, k: tools.selRandom(tools.selRoulette(group, 50), k),
    "cloned": lambda group, k: tools.selRoulette(copy.deepcopy(group), k),
    "best": tools.selBest,
    "tournament": partial(tools.selTournament, tournsize=2),
    "double": partial(
        tools.selDoubleTournament, fitness_size=2, parsimony_size=1.4, fitness_first=True
    ),
    "dcd": tools.selTournamentDCD,
    "lexicase": tools.selLexicase,
    "epsilon": partial(tools.selEpsilonLexicase, epsilon=0.1),
    "automatic": tools.selAutomaticEpsilonLexicase,
    "nsga2": tools.selNSGA2,
    "nsga3": partial(tools.selNSGA3, ref_points=tools.uniform_reference_points(1), nd="standard"),
    "spea2": tools.selSPEA2,
}


@pytest.mark.parametrize("name", SELECTIONS)
@pytest.mark.parametrize("offset", [0, -500])
def test_stock_selections_prefer_low_errors(name, offset, rng):
    errors = np.append(rng.integers(20, size=39) + offset, 1e30)
    select = nd.lift_selection(SELECTIONS[name])
    chosen = np.array([select(errors, 18, rng) for _ in range(10)])
    assert chosen.shape == (10, 18)
    assert np.mean(errors[chosen] < np.median(errors)) > 0.6


def test_roulette_is_proportionate_to_rank(rng):
    chosen = nd.lift_selection(tools.selRoulette)(np.array([5.0, -1, 1e30, 0]), 10_000, rng)
    np.testing.assert_allclose(np.bincount(chosen), [2000, 4000, 1000, 3000], atol=150)


def test_one_operator_may_read_errors_and_spin_the_roulette(rng):
    def select(group, k):
        fit = [one for one in group if one.fitness.values[0] < 100]
        return tools.selLexicase(fit, 1) + tools.selStochasticUniversalSampling(fit, k - 1)

    chosen = nd.lift_selection(select)(np.array([5.0, -1, 1e30, 0]), 10, rng)
    assert chosen.tolist() == [1] + [1] * 4 + [3] * 3 + [0] * 2


def test_an_operator_may_set_the_shares_of_the_roulette(rng):
    def select(group, k):
        for one in group:
            one.fitness.values = (1 / one.fitness.values[0],)
        return tools.selStochasticUniversalSampling(group, k)

    chosen = nd.lift_selection(select)(np.array([1.0, 0.125]), 9, rng)
    assert np.bincount(chosen).tolist() == [1, 8]


def test_other_selections_see_the_errors_themselves(rng):
    errors = np.array([3.0, 0.25, 9.0, 0.3])
    assert nd.lift_selection(tools.selWorst)(errors, 1, rng).tolist() == [2]
    near_best = nd.lift_selection(tools.selEpsilonLexicase, epsilon=0.1)
    assert set(near_best(errors, 50, rng)) == {1, 3}


@pytest.mark.parametrize("bounds", [(-1, 1), (0, 0.5), ([-1] * N_GENES, np.ones(N_GENES))])
def test_bounded_operators_keep_what_they_change_within_bounds(bounds, rng):
    settings = {"eta": 0.5, "low": bounds[0], "up": bounds[1]}
    mutate = nd.lift_mutation(partial(tools.mutPolynomialBounded, **settings), indpb=0.5)
    mate = nd.lift_crossover(tools.cxSimulatedBinaryBounded, **settings)
    before = nd.random_population(40, SPACE, rng)
    for after in (mutate(before, SPACE, rng), mate(before, np.arange(40), SPACE, rng)):
        assert_valid(after)
        is_changed = after.genes.weight != before.genes.weight
        assert 0 < is_changed.mean() < 0.6
        assert np.min(bounds[0]) <= after.genes.weight[is_changed].min()
        assert after.genes.weight[is_changed].max() <= np.max(bounds[1])
        assert np.abs(after.genes.weight).max() > 1


def test_narrow_bounds_leave_every_function_in_reach(rng):
    space = nd.SearchSpace(2, 1)
    mutate = nd.lift_mutation(tools.mutPolynomialBounded, eta=1, low=0, up=1, indpb=1)
    after = mutate(nd.random_population(200, space, rng), space, rng)
    assert set(after.genes.output.flat) == set(range(len(space.pool.functions.outputs)))
    assert not after.genes.linked.all()


def test_bounds_that_cannot_be_seen_get_a_clear_error(rng):
    mutate = nd.lift_mutation(lambda genes: tools.mutPolynomialBounded(genes, 0.5, -1, 1, 1))
    with pytest.raises(ValueError, match="outside the operator's bounds"):
        mutate(nd.random_population(5, SPACE, rng), SPACE, rng)


@pytest.mark.parametrize(
    ("lift", "operator", "message"),
    [
        (nd.lift_crossover, tools.cxOrdered, "permutations"),
        (nd.lift_crossover, tools.cxMessyOnePoint, "changes their length"),
        (nd.lift_mutation, partial(tools.mutESLogNormal, c=1, indpb=0.1), "strategy"),
        (nd.lift_selection, tools.selNSGA3, 'nd="standard"'),
    ],
)
def test_operators_for_other_encodings_are_refused_at_once(lift, operator, message):
    with pytest.raises(ValueError, match=message):
        lift(operator)


def test_populations_are_refused_by_their_memory(problem, rng, monkeypatch):
    monkeypatch.setattr("neurodiverse.evolution.space.MAX_MEMORY", 1_000_000)
    space = nd.SearchSpace(3, 1)
    for allocate in [
        lambda: nd.evolve(problem, population_size=1000),
        lambda: nd.sample_signature(problem),
        lambda: nd.random_population(1000, space, rng),
        lambda: nd.decode([[0.0]] * 1000, space),
        lambda: nd.encode(nd.random_population(200, space, rng)),
    ]:
        with pytest.raises(ValueError, match="GB of memory"):
            allocate()


@pytest.mark.parametrize(("size", "max_hidden"), [(100, 50), (10_000, 1)])
def test_the_memory_limit_is_near_a_runs_peak(problem, size, max_hidden, monkeypatch):
    nd.evolve(problem, strategy="genetic", generations=1, population_size=2)
    tracemalloc.start()
    sizes = {"population_size": size, "max_hidden": max_hidden}
    nd.evolve(problem, strategy="genetic", generations=2, random_state=0, **sizes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    space = nd.SearchSpace(3, 1, max_hidden=max_hidden)
    monkeypatch.setattr("neurodiverse.evolution.space.MAX_MEMORY", 1.25 * peak)
    space.check_size(size)
    monkeypatch.setattr("neurodiverse.evolution.space.MAX_MEMORY", 0.8 * peak)
    with pytest.raises(ValueError, match="memory"):
        space.check_size(size)


def test_mating_refuses_a_matrix_of_parents(rng):
    space, toolbox = nd.SearchSpace(2, 1), nd.default_toolbox()
    with pytest.raises(ValueError, match=r"parents .* \(2, 2\)"):
        toolbox.mate(toolbox.population(4, space, rng), [[0, 1], [2, 3]], space, rng)
