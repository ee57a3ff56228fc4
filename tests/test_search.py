"""Ask and tell, relative errors, and emitters and archives of one's own."""

import itertools

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import neurodiverse as nd
from neurodiverse.evolution.genetic import GeneticEmitter
from neurodiverse.evolution.state import Archive, Emitter, Scored
from neurodiverse.problems import WORST
from tests.networks import same_genes, same_run

X = np.linspace(-2, 2, 20)[:, None]
SMALL = {"population_size": 24, "random_state": 0}


def miss(population):
    return np.abs(population.predict(X) - np.sin(2 * X)).mean(axis=(1, 2))


def round_robin(population):
    """Losses less wins, as a share of the games, where the closer fit wins."""
    misses = miss(population)
    return np.sign(misses[:, None] - misses).mean(axis=1)


def play(search, generations, loss=miss):
    while search.result.generation < generations:
        search.tell(loss(search.ask()))
    return search.result


@pytest.mark.parametrize("condition", ["All", "RBFI", "JSI-FB", "DSI-S"])
def test_ask_and_tell_give_the_run_that_evolve_gives(problem, signature, condition):
    settings = SMALL | {"strategy": "genetic", "condition": condition, "signature": signature}
    own = play(nd.Search(3, 1, relative=False, **settings), 25, problem.evaluate)
    assert same_run(own, nd.evolve(problem, generations=25, **settings))


@pytest.mark.parametrize("relative", [None, False, True])
@pytest.mark.parametrize("loss", [miss, round_robin])
@pytest.mark.parametrize("size", [2, 25])
def test_every_ask_is_one_whole_population(relative, loss, size):
    search = nd.Search(1, 1, condition="JSI", population_size=size, relative=relative)
    for _ in range(25):
        population = search.ask()
        assert len(population) == size
        search.tell(loss(population))
    assert search.result.logbook.select("nevals") == [size] * 5


def test_a_signature_is_sampled_through_ask_and_tell():
    search = nd.Search(1, 1, condition="JSI-R", **SMALL)
    for _ in range(20):
        assert (search.result.signature, search.result.generation) == (None, -1)
        search.tell(errors := miss(search.ask()))
        assert search.result.error == errors.min()
    objective = nd.Objective(miss, 1, 1, vectorized=True)
    objective.evaluate = miss  # so that it draws no seeds
    expected = nd.sample_signature(objective, n_networks=24, n_trials=20, random_state=0)
    np.testing.assert_array_equal(search.result.signature.pair_error, expected.pair_error)
    sizes = [len(pool) for pool in play(search, 11).logbook.select("pool")]
    assert sizes == [1] * 11 + [4]


@pytest.mark.parametrize(
    ("errors", "message"),
    [
        (np.zeros(23), "each of 24 networks"),
        (1.0, "each of 24 networks"),
        (np.zeros((24, 2, 2)), "each of 24 networks"),
        ([None] * 24, "must be a number"),
        (["1"] * 24, "must be a number"),
        (np.zeros((24, 2)), "number of objectives"),
        (np.zeros((24, 300)), "counts as an objective"),
    ],
)
@pytest.mark.parametrize("relative", [None, True])
def test_a_wrong_tell_is_refused_and_loses_nothing(errors, message, relative):
    search, careful = (nd.Search(1, 1, relative=relative, **SMALL) for _ in range(2))
    play(search, 2)
    with pytest.raises(RuntimeError, match="call ask before"):
        search.tell(np.zeros(24))
    population = search.ask()
    with pytest.raises(ValueError, match=message):
        search.tell(errors)
    assert search.ask() is population
    assert same_run(play(search, 5), play(careful, 5))


def test_a_result_says_when_it_has_nothing_yet():
    search = nd.Search(1, 1)
    assert "no generation yet" in repr(search)
    for name in ("best", "error", "front", "front_errors"):
        with pytest.raises(RuntimeError, match="No network has an error yet"):
            getattr(search.result, name)


def test_errors_that_are_not_finite_lose():
    search = nd.Search(1, 1, population_size=4)
    search.ask()
    search.tell(np.ma.array([np.nan, -np.inf, 3, -1], mask=[0, 0, 0, 1]))
    assert search.result.errors.tolist() == [3, WORST, WORST, WORST]


def test_genes_that_the_user_refines_are_kept(problem):
    search = nd.Search(3, 1, **SMALL)
    for _ in range(4):
        problem.refine(population := search.ask())
        search.tell(problem.evaluate(population))
        population.genes.weight[:] = 0  # too late
    np.testing.assert_allclose(problem.evaluate(search.result.population), search.result.errors)


def test_asking_again_clears_the_memory():
    search = nd.Search(1, 1, recurrent=True, **SMALL)
    first = search.ask().step([1.0])
    np.testing.assert_array_equal(search.ask().step([1.0]), first)


def test_several_objectives_give_a_front():
    result = play(nd.Search(1, 1, **SMALL), 20, lambda p: np.c_[miss(p), p.n_hidden])
    assert len(result.front) > 1
    np.testing.assert_array_equal(result.front_errors[:, 0], miss(result.front))


@pytest.mark.parametrize("relative", [None, True])
def test_no_stale_error_wins(relative):
    search = nd.Search(1, 1, relative=relative, **SMALL)
    for generation in range(10):
        search.tell(errors := miss(search.ask()) + generation)  # so old errors look better
        np.testing.assert_array_equal(search.result.errors, np.sort(errors))
    assert search.result.is_relative
    assert same_genes(search.ask()[-6:], search.result.population[:6])


def test_steady_errors_are_not_taken_for_relative():
    result = play(nd.Search(1, 1, **SMALL), 20)
    assert not result.is_relative
    np.testing.assert_array_equal(result.errors, miss(result.population))


@pytest.mark.parametrize("settings", [{}, {"noisy": False}, {"noisy": True}, {"relative": True}])
def test_an_objective_notices_a_round_robin(settings):
    problem = nd.Objective(round_robin, 1, 1, vectorized=True, **settings)
    result = nd.evolve(problem, generations=30, **SMALL)
    assert (result.is_relative, result.is_noisy) == (True, False)
    np.testing.assert_array_equal(result.errors, round_robin(result.population))
    first = nd.evolve(problem, generations=0, **SMALL)
    assert miss(result.population)[0] < 0.8 * miss(first.population)[0]


@pytest.mark.parametrize("noisy", [None, False])
def test_an_objective_notices_plain_ranks(noisy):
    problem = nd.Objective(
        lambda p: miss(p).argsort().argsort(), 1, 1, vectorized=True, noisy=noisy
    )
    assert nd.evolve(problem, generations=1, **SMALL).is_relative


@pytest.mark.parametrize("relative", [None, True])
def test_workers_do_not_split_a_tournament(relative):
    problem = nd.Objective(round_robin, 1, 1, vectorized=True, relative=relative)
    assert same_run(*(nd.evolve(problem, generations=4, n_jobs=n, **SMALL) for n in (1, 2)))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("loss", [miss, round_robin])
def test_noise_is_told_from_company(loss, seed):
    rng = np.random.default_rng(seed)

    def noisy(population):
        shared, own = rng.normal(size=1), rng.normal(size=len(population))
        return loss(population) + 0.05 * (shared + own)

    problem = nd.Objective(noisy, 1, 1, vectorized=True)
    result = nd.evolve(problem, generations=1, population_size=40, random_state=seed)
    assert (result.is_relative, result.is_noisy) == (loss is round_robin, loss is miss)


def test_a_loss_that_changes_later_is_noticed_without_noise():
    offset = [0]
    problem = nd.Objective(lambda p: miss(p) + offset[0], 1, 1, vectorized=True, noisy=False)

    def shift(result):
        offset[0] = 10 * (result.generation >= 2)

    result = nd.evolve(problem, generations=6, callbacks=[shift], **SMALL)
    np.testing.assert_allclose(result.errors, miss(result.population) + 10)


def test_a_problem_of_your_own_can_be_relative():
    class Tournament:
        n_inputs, n_outputs, relative = 1, 1, True
        evaluate = staticmethod(round_robin)

    result = nd.evolve(Tournament(), generations=5, n_jobs=2, **SMALL)
    np.testing.assert_array_equal(result.errors, round_robin(result.population))
    with pytest.raises(ValueError, match="not relative"):
        nd.prune(result.best, Tournament())


@pytest.mark.parametrize("loss", [miss, round_robin])
@pytest.mark.parametrize("condition", ["All", "DSI-R"])
def test_a_checkpoint_continues_after_any_tell(tmp_path, loss, condition):
    settings = SMALL | {"condition": condition}
    for generations in (0, 1, 9, 12):
        search = nd.Search(1, 1, checkpoint=tmp_path / "run.json", **settings)
        play(search, generations, loss)
        search.ask()  # never told
    assert same_run(search.result, play(nd.Search(1, 1, **settings), 12, loss))
    assert nd.Search(1, 1, checkpoint=tmp_path / "run.json", **settings).result.generation == 12
    with pytest.raises(ValueError, match="relative was None, not True"):
        nd.Search(1, 1, checkpoint=tmp_path / "run.json", relative=True, **settings)


class HillClimber(Emitter):
    """Perturbs one network's weights, with a step that follows its success."""

    def ask(self, run, n):
        self.state.setdefault("parent", run.population[:1])
        self.state.setdefault("errors", run.errors[:1])
        children = self.state["parent"].take([0] * n)
        noise = run.rng.normal(size=children.genes.weight.shape)
        children.genes.weight[:] += self.state.setdefault("step", 0.5) * noise
        return children

    def tell(self, children):
        best = [children.errors.argmin()]
        if is_better := children.errors[best] < self.state["errors"]:
            self.state.update(parent=children.population.take(best), errors=children.errors[best])
        self.state["step"] *= 1.5 if is_better else 0.8


class BestOfEachSize(Archive):
    def add(self, members, children, rng):
        everyone = nd.Population([children.population, members.population])
        errors = np.r_[children.errors, members.errors]
        order = errors.argsort()
        kept = order[np.sort(np.unique(everyone.n_hidden[order], return_index=True)[1])]
        self.state["n_seen"] = self.state.get("n_seen", 0) + len(children.errors)
        return Scored(everyone.take(kept), errors[kept])


def test_a_new_emitter_and_archive_need_no_other_change(problem, tmp_path):
    archives = []

    def strategy(settings, run):
        archives.append(BestOfEachSize())
        return archives[-1], [GeneticEmitter(settings.toolbox), HillClimber()]

    settings = SMALL | {"strategy": strategy}
    nd.evolve(problem, generations=7, checkpoint=tmp_path / "run.json", **settings)
    resumed = nd.evolve(problem, generations=20, checkpoint=tmp_path / "run.json", **settings)
    assert archives[-1].state == {"n_seen": 21 * 24}
    assert same_run(resumed, nd.evolve(problem, generations=20, **settings))
    assert len(set(resumed.population.n_hidden)) == len(resumed.population) > 1
    np.testing.assert_array_equal(resumed.errors, problem.evaluate(resumed.population))


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        ("cma", "Unknown strategy"),
        (lambda settings, run: None, "must return an Archive and a list of Emitters"),
        (lambda settings, run: (BestOfEachSize(), []), "must return an Archive"),
        (lambda settings, run: (BestOfEachSize(), HillClimber()), "must return an Archive"),
    ],
)
def test_a_wrong_strategy_is_refused(problem, strategy, message):
    with pytest.raises((TypeError, ValueError), match=message):
        nd.evolve(problem, strategy=strategy, **SMALL)


@pytest.mark.parametrize("failing_call", [0, 1, 3])
def test_a_tell_that_fails_in_your_own_code_can_be_repeated(failing_call):
    def search(failures):
        class Fragile(BestOfEachSize):
            def add(self, members, children, rng):
                if next(failures, False):
                    raise KeyboardInterrupt
                return super().add(members, children, rng)

        return nd.Search(1, 1, strategy=lambda *_: (Fragile(), [HillClimber()]), **SMALL)

    broken = search(iter([False] * failing_call + [True]))
    with pytest.raises(KeyboardInterrupt):
        play(broken, 8)
    assert same_run(play(broken, 8), play(search(iter([])), 8))


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("failing_call", [0, 1, 4])
def test_a_batch_that_wholly_fails_hides_no_objective(failing_call, noisy):
    calls = itertools.count()

    def loss(population):
        if next(calls) == failing_call:
            return np.full(len(population), np.nan)
        return miss(population), population.n_hidden

    problem = nd.Objective(loss, 1, 1, vectorized=True, noisy=noisy, relative=False)
    result = nd.evolve(problem, generations=8, population_size=40, random_state=0)
    assert result.errors.shape == (40, 2)
    np.testing.assert_allclose(result.front_errors[:, 0], miss(result.front))
    calls, search = itertools.count(), nd.Search(1, 1, relative=False, **SMALL)
    assert play(search, 8, lambda p: np.transpose(loss(p))).errors.shape == (24, 2)


@pytest.mark.parametrize("loss", [round_robin, lambda p: (miss(p), p.n_hidden)])
def test_errors_that_need_the_genetic_strategy_get_a_whole_first_generation(loss):
    result = nd.evolve(nd.Objective(loss, 1, 1, vectorized=True), generations=0, random_state=0)
    assert len(result.population) == 150


@given(st.integers(0, 2), st.booleans(), st.booleans(), st.integers(0, 1000))
@example(2, False, True, 295)
def test_networks_may_have_no_hidden_neuron(max_hidden, recurrent, acts, seed):
    problem = nd.Objective(lambda p: miss(p) + p.n_hidden, 1, 1, vectorized=True)
    problem.outputs_are_actions = acts
    sizes = {"min_hidden": 0, "max_hidden": max_hidden, "recurrent": recurrent}
    result = nd.evolve(problem, generations=8, population_size=12, random_state=seed, **sizes)
    assert result.best.n_hidden == 0
    assert result.error == pytest.approx(miss(result.population)[0])


def test_a_line_needs_no_hidden_neuron():
    line = nd.Supervised(X, 2 * X - 1)
    best = nd.evolve(line, min_hidden=0, max_hidden=0, refine=True, generations=2, **SMALL).best
    np.testing.assert_allclose(best.predict(X), 2 * X - 1, atol=1e-3)
