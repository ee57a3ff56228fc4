"""Quality diversity: the grid, what the search keeps in it, and its plot."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import neurodiverse as nd
from tests.plotted import close_figures as close_figures

X = np.linspace(-1, 1, 5)[:, None]
GRID = nd.Grid([(-1, 1), (-1, 1)], 8)


def score(networks):
    """Be near 0 in the middle, with any values at the two ends."""
    y = networks.predict(X)[:, :, 0].astype(float)
    return np.abs(y[:, 1:-1]).mean(axis=1), np.tanh(y[:, [0, -1]])


def batch_loss(networks):
    errors, descriptors = score(networks)
    return {"error": errors, "descriptors": descriptors}


def single_loss(network):
    errors, descriptors = score(nd.Population([network]))
    return {"error": errors[0], "descriptors": descriptors[0]}


def evolve(loss=batch_loss, noisy=None, **options):
    problem = nd.Objective(loss, 1, 1, vectorized=loss is not single_loss, noisy=noisy)
    defaults = {"strategy": GRID, "generations": 6, "population_size": 40, "random_state": 0}
    return nd.evolve(problem, **defaults | options)


def new_search(**options):
    return nd.Search(1, 1, **{"population_size": 40, "random_state": 0} | options)


def advance(search, n=1, scorer=score):
    for _ in range(n):
        errors, descriptors = scorer(search.ask())
        search.tell(errors, descriptors=descriptors)
    return search.result


def assert_same(one, other):
    assert one.grid == other.grid
    np.testing.assert_array_equal(one.errors, other.errors)
    np.testing.assert_array_equal(one.descriptors, other.descriptors)
    for mine, theirs in zip(one.population.genes, other.population.genes, strict=True):
        np.testing.assert_array_equal(mine, theirs)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 5), min_size=1, max_size=3), st.sampled_from([2, 16, 80]))
def test_each_cell_holds_the_best_that_was_told(shape, size):
    rng, best = np.random.default_rng(size), {}
    grid = nd.Grid([(-1, 2)] * len(shape), shape)
    search = new_search(strategy=grid, population_size=size, relative=False)
    for _ in range(8):
        assert len(search.ask()) == size
        errors, descriptors = rng.normal(size=size), rng.normal(size=(size, len(shape))) * 2
        errors[1:][rng.random(size - 1) < 0.1] = np.nan
        descriptors[1:][rng.random(size - 1) < 0.1, 0] = rng.choice([np.nan, np.inf])
        search.tell(errors, descriptors=descriptors)
        for error, row in zip(errors, descriptors, strict=True):
            if np.isfinite([error, *row]).all():
                inner = (np.linspace(-1, 2, side + 1)[1:-1] for side in shape)
                cell = tuple(map(np.digitize, row, inner, strict=True))
                best[cell] = min(best.get(cell, (np.inf,)), (error, *row))
    result = search.result
    np.testing.assert_array_equal(np.c_[result.errors, result.descriptors], sorted(best.values()))
    assert set(map(tuple, grid.locate(result.descriptors))) == set(best)


@pytest.mark.parametrize(
    "options",
    [{}, {"recurrent": True}, {"min_hidden": 0, "max_hidden": 0}, {"condition": "JSI-FB"}],
)
def test_the_networks_have_the_errors_and_descriptors_of_their_rows(options):
    result = evolve(**options)
    errors, descriptors = score(result.population)
    np.testing.assert_allclose(result.errors, errors, rtol=1e-5)
    np.testing.assert_allclose(result.descriptors, descriptors, rtol=1e-5)
    assert_same(result, pickle.loads(pickle.dumps(result)))


@pytest.mark.parametrize("seed", range(3))
def test_it_fills_the_grid_far_better_than_random_networks(seed):
    result = evolve(generations=150, population_size=150, random_state=seed)
    guessed = evolve(generations=0, population_size=result.n_evaluations, random_state=seed)
    assert len(result.errors) == 64
    assert result.errors.mean() < guessed.errors.mean() / 2


def test_every_way_to_give_descriptors_makes_one_run():
    def columns(networks):
        errors, descriptors = score(networks)
        return {"error": errors, "descriptors": tuple(descriptors.T)}

    expected = evolve(noisy=False)
    assert_same(evolve(columns, noisy=False), expected)
    assert_same(evolve(single_loss, noisy=False), expected)


def test_workers_do_not_change_the_result_even_if_most_networks_fail():
    def loss(network):
        outcome = single_loss(network)
        return outcome if outcome["error"] < 0.1 else np.nan

    options = {"strategy": GRID, "generations": 8, "population_size": 16, "random_state": 0}
    one, two = (nd.evolve(nd.Objective(loss, 1, 1), n_jobs=n, **options) for n in (1, 2))
    assert_same(one, two)
    assert one.errors.max() < 0.1


@pytest.mark.parametrize("strategy", [GRID, nd.Grid(shape=3), None])
def test_a_checkpoint_resumes_exactly(tmp_path, strategy):
    evolve(strategy=strategy, generations=3, checkpoint=tmp_path / "a")
    resumed = evolve(strategy=strategy, generations=30, checkpoint=tmp_path / "a")
    assert_same(resumed, evolve(strategy=strategy, generations=30))

    unbroken = new_search(strategy=strategy)
    for _ in range(8):
        search = new_search(strategy=strategy, checkpoint=tmp_path / "b")
        assert_same(search.result, unbroken.result)
        assert_same(advance(search, 3), advance(unbroken, 3))
    with pytest.raises(ValueError, match="another run: strategy was"):
        new_search(strategy=nd.Grid(shape=9), checkpoint=tmp_path / "b")


def test_a_start_keeps_its_cells():
    first = evolve()
    assert_same(evolve(start=first, generations=0, population_size=2), first)


def test_a_grid_without_bounds_widens_and_keeps_the_best():
    search, seen = new_search(relative=False), []
    for reach in (0, 1, 3, 9):
        errors = score(search.ask())[0]
        search.tell(errors, descriptors=1e6 + reach * np.linspace(-1, 1, 40))
        seen.append(errors.min())
        ((low, high),) = search.result.grid.bounds
        assert 1e6 - 1.3 * reach <= low <= 1e6 - reach
        assert 1e6 + reach <= high <= 1e6 + max(1.3 * reach, 1e6 * (not reach))
        assert search.result.error == min(seen)
    assert search.result.grid.shape == (100,)
    assert advance(new_search(), 10).grid == nd.Grid([(-1, 1), (-1, 1)], 32)


def test_a_descriptor_without_a_limit_is_reported():
    def unbounded(networks):
        return score(networks)[0], networks.predict(X)[:, 0, 0]

    with pytest.warns(UserWarning, match=r"no limit.*nd.Grid\(bounds\)") as caught:
        advance(new_search(), 100, unbounded)
    assert len(caught) == 1


@pytest.mark.parametrize("n_before", [0, 2])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda e, d: (e, None), "needs descriptors|some without"),
        (lambda e, d: (e, d.T), "a row of descriptors for each of 40"),
        (lambda e, d: (e, d[:, :0]), "a row of descriptors"),
        (lambda e, d: (e, d[:, :, None]), "a row of descriptors"),
        (lambda e, d: (e, d[:, 0]), "descriptors, but the grid|must not change"),
        (lambda e, d: (e, ["far"] * 40), "real numbers"),
        (lambda e, d: (np.c_[e, e], d), "objectives"),
    ],
)
def test_a_refused_tell_changes_nothing(change, cause, n_before):
    search = new_search(strategy=GRID)
    advance(search, n_before)
    with pytest.raises(ValueError, match=cause):
        advance(search, 1, lambda networks: change(*score(networks)))
    assert_same(advance(search, 3), advance(new_search(strategy=GRID), n_before + 3))


def test_descriptors_are_never_ignored():
    search = new_search()
    search.tell(score(search.ask())[0])
    with pytest.raises(ValueError, match="start=result"):
        advance(search)
    for noisy in (None, True):
        with pytest.raises(ValueError, match=r"strategy=nd\.Grid"):
            evolve(strategy="genetic", noisy=noisy)
    with pytest.raises(ValueError, match="relative"):
        advance(new_search(relative=True))
    with pytest.raises(ValueError, match="needs descriptors"):
        nd.evolve(nd.Supervised(X, X), strategy=GRID)
    with pytest.raises(ValueError, match="keys 'error' and 'descriptors'"):
        evolve(lambda networks: {"loss": score(networks)[0]})


@pytest.mark.parametrize("strategy", [GRID, None])
def test_a_search_survives_batches_without_a_cell(strategy):
    search = new_search(strategy=strategy, relative=False)
    search.tell(np.full(len(search.ask()), np.nan))
    with pytest.warns(UserWarning, match="No network has a cell"):
        advance(search, 1, lambda networks: (score(networks)[0], np.full((40, 2), np.nan)))
    before = advance(search, 2).descriptors
    search.tell(np.full(len(search.ask()), np.nan))
    assert np.isfinite(before).all()
    np.testing.assert_array_equal(search.result.descriptors, before)


@pytest.mark.parametrize("options", [{}, {"noisy": True, "strategy": None, "population_size": 6}])
def test_noise_is_reported_and_empties_no_cell(options):
    rng = np.random.default_rng(0)

    def shaky(networks):
        errors, descriptors = score(networks)
        return errors + rng.random(len(errors)), descriptors

    def loss(networks):
        return dict(zip(["error", "descriptors"], shaky(networks), strict=True))

    with pytest.warns(UserWarning, match="luckiest"):
        assert evolve(loss, **options).descriptors.shape[1] == 2
    search = new_search(strategy=GRID)
    with pytest.warns(UserWarning, match="luckiest") as caught:
        sizes = [len(advance(search, 1, shaky).errors) for _ in range(5)]
    assert len(caught) == 1
    assert sizes == sorted(sizes)
    assert search.result.is_noisy
    assert not search.result.is_relative


@pytest.mark.parametrize(
    ("bounds", "shape", "cause"),
    [
        ([(1, 1)], None, "low below high"),
        ([(0, np.inf)], None, "finite pair"),
        ([(0, 1, 2)], None, "pair"),
        ([], None, "pair"),
        ([(0, 1)], (3, 3), "1 descriptors"),
        ([(0, 1)] * 70, None, "too many cells"),
        *[(None, shape, "whole number") for shape in (0, 2.5, (3, 0), (), "ten")],
    ],
)
def test_a_bad_grid_is_refused(bounds, shape, cause):
    with pytest.raises(ValueError, match=cause):
        nd.Grid(bounds, shape)


def test_the_plot_shows_the_best_error_of_each_square():
    search = new_search(strategy=nd.Grid([(0, 2), (0, 3), (0, 2)], (2, 3, 2)), population_size=3)
    search.ask()
    search.tell([5, 4, 3], descriptors=[(0, 2, 0), (0, 2, 1), (1, 0, 1)])
    ax = nd.plot_cells(search.result)
    assert ax.collections[0].get_array().tolist() == [[None, 3], [None, None], [4, None]]
    assert ax.get_title() == "3 of 12 cells filled"
    ax = nd.plot_cells(search.result, show=(2, 0))
    assert ax.collections[0].get_array().tolist() == [[5, 4], [None, 3]]
    with pytest.raises(ValueError, match="two of the descriptors 0 to 2"):
        nd.plot_cells(search.result, show=(1, 3))
    with pytest.raises(ValueError, match="no cells"):
        nd.plot_cells(new_search().result)


def test_the_plot_of_one_descriptor_is_a_curve():
    search = new_search(strategy=nd.Grid((0, 3), 3), population_size=2)
    search.ask()
    search.tell([5, 4], descriptors=[0.5, 2.5])
    (steps,) = nd.plot_cells(search.result).patches
    np.testing.assert_array_equal(steps.get_data().values, [5, np.nan, 4])
