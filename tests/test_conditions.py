from dataclasses import replace
from functools import partial
from itertools import pairwise, product

import numpy as np
import pytest
from deap import tools

import neurodiverse as nd
from neurodiverse.functions import FunctionSet


def run(problem, signature, condition, evaluate=None, toolbox=None, strategy=None):
    """Return the pool of each generation, and the hidden pairs of every network scored in it."""
    scored = [set()]

    def spy(population):
        scored[-1].update(pair for network in population for pair in network.hidden_pairs)
        return evaluate(population, len(scored) - 1) if evaluate else problem.evaluate(population)

    toolbox = toolbox or nd.default_toolbox()
    toolbox.register("evaluate", spy)
    result = nd.evolve(
        problem,
        strategy=strategy,
        condition=condition,
        signature=signature,
        toolbox=toolbox,
        callbacks=[lambda _: scored.append(set())],
        generations=70,
        population_size=20,
        random_state=0,
    )
    return [set(pool.pairs) for pool in result.logbook.select("pool")], scored[:-1]


def sides(pairs):
    return [set(side) for side in zip(*pairs, strict=True)]


def growth_times(pools):
    return [gen for gen, (old, new) in enumerate(pairwise(pools), 1) if old != new]


@pytest.mark.parametrize("name", [name for name in nd.CONDITIONS if name != "Adaptive"])
@pytest.mark.parametrize("strategy", ["lineages", "genetic"])
def test_no_hidden_neuron_leaves_the_pool_and_steps_are_as_specified(
    problem, signature, name, strategy
):
    pools, scored = run(problem, signature, name, strategy=strategy)
    assert all(used <= pool for used, pool in zip(scored, pools, strict=True))
    for gen in growth_times(pools):
        assert pools[gen] == set(product(*sides(pools[gen])))
        for old, new, total in zip(sides(pools[gen - 1]), sides(pools[gen]), (7, 5), strict=True):
            assert old <= new
            assert len(new) == min(len(old) + 1, total)
    if name != "All":
        assert set().union(*scored) - pools[0]  # what the pool gains gets used


def test_the_pool_binds_a_users_operator_too(problem, signature):
    def scramble(children, space, rng):
        children.genes.activation[:] = rng.integers(-3, 20, children.genes.activation.shape)
        children.genes.active[:, 1:] = False
        return children

    toolbox = nd.default_toolbox()
    toolbox.register("mutate", scramble)
    pools, scored = run(problem, signature, "JSI", toolbox=toolbox)
    assert all(used and used <= pool for used, pool in zip(scored, pools, strict=True))


@pytest.mark.parametrize(
    ("name", "first_size", "times"),
    [
        ("All", 35, []),
        ("JSI", 3, [21, 41, 61]),
        ("DSI", 9, [21, 41, 61]),
        ("RBFI", 2, [21, 41, 61]),
        *[(name, 1, [11, 21, 31, 41, 51, 61]) for name in ("JSI-R", "DSI-R", "JSI-FB", "DSI-FB")],
    ],
)
def test_interval_schedules(problem, signature, name, first_size, times):
    pools, _ = run(problem, signature, name)
    assert (len(pools[0]), growth_times(pools)) == (first_size, times)


@pytest.mark.parametrize("name", ["JSI-S", "DSI-S"])
def test_stagnation_grows_the_pool_only_when_the_error_stalls(problem, signature, name):
    # The error falls by a tenth in each generation up to the 30th, and then stays.
    pools, _ = run(problem, signature, name, lambda p, gen: np.full(len(p), 0.9 ** min(gen, 30)))
    assert growth_times(pools) == [36, 41, 46, 51, 56, 61]


def test_stagnation_has_a_relative_tolerance():
    log = tools.Logbook()
    for error in (-100.0, -100.5, -100.9):
        log.record(error=error, pool=1)
    assert nd.Stagnation(patience=2, tolerance=0.01).is_due(log)
    assert not nd.Stagnation(patience=2, tolerance=0.005).is_due(log)


@pytest.fixture
def known():
    return nd.Signature(
        FunctionSet(("inner_product", "euclidean", "std"), ("identity", "gaussian", "tanh")),
        joint=np.array([[0.3, 0.0, 0.0], [0.0, 0.2, 0.2], [0.05, 0.0, 0.25]]),
        pair_error=np.array([[1.0, 1, 1], [1, 3, 2], [1, 1, 1]]),
        activation_error=np.array([1.0, 3, 2]),
        output_error=np.array([3.0, 1, 2]),
        n_evaluations=1,
    )


def first_pools(name, known, **changes):
    condition = replace(nd.CONDITIONS[name], **changes)
    first = condition.first_pool(known.functions, known)
    return first, condition.grow(first, known, np.random.default_rng(0))


def test_a_joint_start_takes_the_likeliest_pairs_and_error_breaks_ties(known):
    first, _ = first_pools("JSI", known)
    assert first.pairs == (("inner_product", "identity"), ("std", "tanh"), ("euclidean", "tanh"))


def test_joint_growth_follows_likelihood(known):
    _, second = first_pools("JSI-FB", known)
    assert sides(second.pairs) == [{"inner_product", "std"}, {"identity", "tanh"}]


def test_a_disjoint_start_follows_likelihood_and_grows_by_error(known):
    first, second = first_pools("DSI-FB", known)
    assert first.pairs == (("euclidean", "tanh"),)
    assert sides(second.pairs) == [{"euclidean", "inner_product"}, {"tanh", "gaussian"}]


def test_random_growth_varies(known, rng):
    first, _ = first_pools("JSI-R", known)
    assert len({nd.CONDITIONS["JSI-R"].grow(first, known, rng) for _ in range(50)}) == 4


def test_the_radial_start(problem, signature):
    pools, _ = run(problem, signature, nd.Condition("radial", trigger=None))
    assert pools[-1] == {("euclidean", "gaussian"), ("euclidean", "gaussian_ii")}


@pytest.mark.parametrize("trigger", [nd.Interval(1), nd.Stagnation(1, tolerance=1)])
@pytest.mark.parametrize("order", ["random", "likelihood", "error"])
@pytest.mark.parametrize("start", ["all", "joint", "disjoint", "radial"])
def test_the_choices_combine_freely(problem, start, order, trigger):
    condition = nd.Condition(start, 2, order, trigger)
    result = nd.evolve(
        problem, condition=condition, generations=12, population_size=4, random_state=0
    )
    assert result.pool.is_full


TANH, SINE, PRODUCT = ("inner_product", "tanh"), ("inner_product", "sine"), ("product", "identity")


@pytest.mark.parametrize("strategy", ["lineages", "genetic"])
def test_a_start_an_order_and_a_trigger_of_one_s_own(problem, strategy):
    def order(pool, signature, rng):
        return [TANH, PRODUCT, SINE]

    def trigger(logbook):
        return logbook[-1]["gen"] in (2, 5, 9)

    for given in (order, [list(TANH), PRODUCT, SINE]):
        pools, scored = run(
            problem, None, nd.Condition([TANH], 1, given, trigger), strategy=strategy
        )
        assert growth_times(pools) == [3, 6]
        assert (pools[3], pools[6]) == ({TANH, PRODUCT}, {TANH, PRODUCT, SINE})
        assert all(used <= pool for used, pool in zip(scored, pools, strict=True))


def test_a_condition_with_functions_is_spelled_without_addresses():
    spelled = repr(nd.Condition([TANH], trigger=len))
    assert spelled == f"Condition(start=({TANH},), size=3, order='random', trigger=len)"

    def every(n):
        return lambda logbook: len(logbook) % n == 0

    triggers = every(2), every(3), partial(divmod, 2), partial(divmod, 3), lambda logbook: True
    assert len({repr(nd.Condition(trigger=one)) for one in (*triggers, every(2))}) == len(triggers)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"start": ["tanh"]}, "start must give pairs of names"),
        ({"start": TANH}, "start must give pairs of names"),
        ({"start": []}, "at least one pair"),
        ({"start": [TANH[::-1]]}, "which `functions` leaves out"),
        ({"start": [TANH], "order": [("inner_product", "cube")]}, "cube"),
        ({"start": [TANH], "order": lambda *_: None, "trigger": len}, "order must give pairs"),
        ({"trigger": nd.Stagnation}, "trigger must be"),
    ],
)
def test_mistakes_in_a_condition_of_one_s_own_are_named(problem, settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        nd.evolve(problem, condition=nd.Condition(**settings), generations=2)
