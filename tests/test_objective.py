import traceback

import numpy as np
import pytest

import neurodiverse as nd
from neurodiverse.problems import WORST
from tests.networks import same_genes

X = np.linspace(-2, 2, 16)[:, None]
SMALL = {"generations": 6, "population_size": 20, "random_state": 0}


def miss(network):
    return float(np.mean((network.predict(X) - np.abs(X)) ** 2, dtype=np.float64))


def miss_of_all(population):
    return np.mean((population.predict(X) - np.abs(X)) ** 2, axis=(1, 2), dtype=np.float64)


def seeded_miss(network, seed):
    return miss(network) + np.random.default_rng([seed, network.n_links]).normal()


def test_annotations_may_name_what_was_never_imported():
    def annotated(network: Missing, seed: Missing) -> Missing:  # noqa: F821
        return seeded_miss(network, seed)

    first, second = (nd.evolve(nd.Objective(f, 1, 1), **SMALL) for f in (annotated, seeded_miss))
    assert same_genes(first.population, second.population)


def test_one_at_a_time_and_all_at_once_agree():
    single = nd.evolve(nd.Objective(miss, 1, 1), generations=30, random_state=0)
    whole = nd.Objective(miss_of_all, 1, 1, vectorized=True)
    assert same_genes(
        single.population, nd.evolve(whole, generations=30, random_state=0).population
    )
    assert single.error == miss(single.best) < 0.01
    assert not single.is_noisy


@pytest.mark.parametrize(("noisy", "noise"), [(None, 0), (False, 0), (None, 1), (True, 1)])
def test_nevals_counts_the_calls(noisy, noise, rng):
    calls = []
    problem = nd.Objective(lambda n: calls.append(0) or noise * rng.random(), 1, 1, noisy=noisy)
    result = nd.evolve(problem, **SMALL)
    assert sum(result.logbook.select("nevals")) == len(calls)
    assert result.is_noisy == bool(noise)
    assert (len(calls) == 7 * 21) == (noisy is False)  # one call a generation learns the units


def test_a_gambler_does_not_stay_champion(rng):
    def loss(network):
        # The stake costs as much as it can win, on average.
        stake = min(abs(float(network.step([1.0])[0])), 10)
        return stake * (1 + 3 * rng.normal())

    raced = nd.evolve(nd.Objective(loss, 1, 1), generations=15, random_state=0)
    fooled = nd.evolve(nd.Objective(loss, 1, 1, noisy=False), generations=15, random_state=0)
    assert abs(raced.best.step([1.0])[0]) < 0.1 < 5 < abs(fooled.best.step([1.0])[0])


def test_noise_does_not_flatter_the_error_or_reach_a_target(rng):
    problem = nd.Objective(lambda network: rng.normal(), 1, 1)
    result = nd.evolve(problem, target_error=-0.3, **SMALL | {"generations": 40})
    assert result.generation == 40
    assert abs(np.mean(result.logbook.select("error"))) < 0.2


def test_noise_that_shows_late_is_found(rng):
    calls = []

    def loss(network):
        calls.append(0)
        return miss(network) + (len(calls) > 60) * rng.normal()

    assert nd.evolve(nd.Objective(loss, 1, 1), **SMALL).is_noisy


@pytest.mark.parametrize("noise", [0, 0.01])
def test_several_objectives_give_a_front(noise, rng):
    def loss(network):
        y = float(network.step([1.0])[0])
        return y**2 + noise * rng.normal(), (y - 2) ** 2

    settings = {"condition": "JSI-S", "generations": 20, "population_size": 40}
    result = nd.evolve(nd.Objective(loss, 1, 1), random_state=0, **settings)
    found = np.sort(result.front.predict([[1.0]]).ravel())
    assert -0.3 < found[0] < 0.2 < 1.8 < found[-1] < 2.3
    assert np.diff(found).max() < 0.4
    assert result.front_errors.shape == (len(found), 2)
    assert result.error == result.errors[:, 0].min()


def test_signatures_and_complexification():
    result = nd.evolve(nd.Objective(miss, 1, 1), condition="JSI-FB", **SMALL | {"generations": 25})
    assert result.signature.n_evaluations == 1500
    assert 1 == len(result.logbook[0]["pool"]) < len(result.pool)


@pytest.mark.parametrize("loss", [miss, seeded_miss])
def test_workers_and_checkpoints_do_not_change_the_result(loss, tmp_path):
    problem, path = nd.Objective(loss, 1, 1), tmp_path / "run.json"
    alone = nd.evolve(problem, **SMALL)
    nd.evolve(problem, checkpoint=path, **SMALL | {"generations": 2})
    shared = nd.evolve(problem, n_jobs=2, checkpoint=path, **SMALL)
    assert same_genes(alone.population, shared.population)
    assert alone.logbook == shared.logbook


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_exception_keeps_its_traceback_and_the_checkpoint(n_jobs, tmp_path):
    path, flag = tmp_path / "run.json", tmp_path / "broken"

    def fragile(network):
        if flag.exists():
            raise KeyError("the simulator")
        return miss(network)

    problem = nd.Objective(fragile, 1, 1)
    breaks = [lambda result: result.generation == 3 and flag.touch()]
    with pytest.raises(KeyError, match="the simulator") as caught:
        nd.evolve(problem, checkpoint=path, callbacks=breaks, n_jobs=n_jobs, **SMALL)
    assert "in fragile" in "".join(traceback.format_exception(caught.value))
    flag.unlink()
    assert path.exists()
    resumed = nd.evolve(problem, checkpoint=path, **SMALL)
    assert resumed.logbook == nd.evolve(problem, **SMALL).logbook


def test_the_loss_cannot_change_the_run():
    def vandal(network):
        error = miss(network)
        network.genes.weight[:] = 0
        return error

    result = nd.evolve(nd.Objective(vandal, 1, 1), **SMALL)
    assert miss(result.best) == result.error


@pytest.mark.parametrize("noisy", [None, True])
def test_nan_never_wins(noisy):
    def loss(network):
        return np.nan if network.n_hidden == 1 else miss(network)

    result = nd.evolve(nd.Objective(loss, 1, 1, noisy=noisy), **SMALL)
    assert result.error == pytest.approx(miss(result.best))
    assert result.errors.max() <= WORST


@pytest.mark.parametrize(
    "loss",
    [lambda n: None, lambda n: "1", lambda n: (1.0,) * n.n_hidden, lambda n: (), lambda n: 1j],
)
def test_a_loss_that_returns_no_number(loss):
    with pytest.raises(ValueError, match=r"must (return|be) a number|one error for each"):
        nd.evolve(nd.Objective(loss, 1, 1), **SMALL)


def test_bad_arguments():
    with pytest.raises(TypeError, match="loss must be a function"):
        nd.Objective(1.0, 1, 1)
    with pytest.raises(ValueError, match="n_inputs"):
        nd.Objective(miss, 0, 1)
    with pytest.raises(ValueError, match="gradients"):
        nd.evolve(nd.Objective(miss, 1, 1), refine=True)


@pytest.mark.parametrize("broken", [np.nan, 1e20])
@pytest.mark.parametrize("strategy", ["lineages", "genetic"])
def test_seeds_that_break_the_loss_do_not_spoil_the_ranking(broken, strategy):
    def loss(network, seed):
        return broken if seed % 10 == 0 else miss(network) + seed % 7

    def is_unranked(result):
        # Only the genetic strategy races all its networks, and so leaves no ties.
        return strategy == "genetic" and len(np.unique(result.errors)) < len(result.errors)

    settings = {"strategy": strategy, "generations": 12, "population_size": 60}
    settings["callbacks"] = [is_unranked]
    results = [nd.evolve(nd.Objective(loss, 1, 1), random_state=n, **settings) for n in (1, 3, 4)]
    assert [result.generation for result in results] == [12] * 3
    assert min(miss(result.best) for result in results) < 0.02


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_network_that_makes_its_simulation_diverge_is_worst(n_jobs):
    def loss(network):
        if network.n_hidden == 1:
            network.step([np.inf])
        return np.abs(network.step([1.0]) - 2), network.n_links if network.n_hidden < 5 else np.nan

    result = nd.evolve(nd.Objective(loss, 1, 1), n_jobs=n_jobs, **SMALL)
    assert result.front_errors.max() < 100
    assert set(result.front.n_hidden) <= {2, 3, 4}


def test_a_tuple_of_arrays_is_several_objectives():
    def loss(population):
        return miss_of_all(population), population.n_hidden

    result = nd.evolve(nd.Objective(loss, 1, 1, vectorized=True), **SMALL)
    np.testing.assert_array_equal(result.errors[:, 1], result.population.n_hidden)


def test_noise_on_a_large_offset_is_found_through_a_toolbox(rng):
    problem, toolbox = nd.Objective(lambda network: 1e6 + rng.normal(), 1, 1), nd.default_toolbox()
    toolbox.register("evaluate", problem.evaluate)
    assert nd.evolve(problem, toolbox=toolbox, **SMALL).is_noisy


def test_a_subclass_may_score_in_its_own_way():
    class Shifted(nd.Objective):
        def evaluate(self, population):
            return super().evaluate(population) + 1000

    assert 1000 <= nd.evolve(Shifted(miss, 1, 1), **SMALL).error < 1001


def test_a_loss_that_forgets_its_mean_is_told_so():
    by_row = nd.Objective(lambda network: (network.predict(X) - X) ** 2, 1, 1)
    with pytest.warns(UserWarning, match="16 numbers .* their mean"):
        nd.evolve(by_row, **SMALL)

    broadcast = nd.Objective(lambda network: network.predict(X) - np.arange(64), 1, 1)
    with pytest.raises(ValueError, match=r"1,024 numbers .* their mean"):
        nd.evolve(broadcast, **SMALL)


def test_a_bare_loss_is_pointed_to_objective():
    with pytest.raises(TypeError, match=r"Objective\(loss, n_inputs, n_outputs\), not a function"):
        nd.evolve(miss)
