"""Losses, weights and masked targets, against scikit-learn and NumPy."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor

import neurodiverse as nd
from neurodiverse.jit import inline
from neurodiverse.network import Dataset, Loss, blank_genes
from neurodiverse.network.losses import LOSSES, SQUARED_ERROR
from tests.networks import random_genes, same_genes

X = np.random.default_rng(0).normal(size=(150, 2))
Y = np.c_[X[:, 0] * X[:, 1], X[:, 0] - 1]
CLASSES = np.digitize(X[:, 0] + np.random.default_rng(1).normal(size=150), [-0.5, 0.5])
WEIGHTS = np.random.default_rng(2).random(150) * (np.arange(150) % 4 > 0)
METRICS = {
    "squared_error": metrics.mean_squared_error,
    "absolute_error": metrics.mean_absolute_error,
}


def networks_for(problem, seed=0, recurrent=False):
    n_inputs = problem.n_inputs + 2 * recurrent
    genes = random_genes(np.random.default_rng(seed), 5, n_inputs, 2, problem.n_outputs)
    genes.activation[:] = 0  # inner products, which stay small over many steps
    return nd.Population(genes, recurrent, problem.scaling)


def linear_fit(problem):
    genes = blank_genes(1, problem.n_inputs, 1, problem.n_outputs)
    genes.gain[:], genes.linked[0, 1:, : problem.n_inputs] = 1, True
    network = nd.Network(genes, scaling=problem.scaling)
    problem.refine(network, steps=300)
    return network


@given(st.integers(0, 2**32), st.sampled_from(list(METRICS)), st.booleans(), st.booleans())
def test_errors_with_weights_and_masks_are_in_the_user_s_units(seed, loss, recurrent, is_scaled):
    rng = np.random.default_rng(seed)
    y = Y * [300, 40] + [5000, 0] if is_scaled else Y
    mask = rng.random(y.shape) < rng.choice([0, 0.4])
    problem = nd.Supervised(
        X, np.ma.array(y, mask=mask), [50, 100], loss=loss, sample_weight=WEIGHTS
    )
    population = networks_for(problem, seed, recurrent)
    weights = np.c_[WEIGHTS, WEIGHTS][~mask]
    expected = [
        METRICS[loss](y[~mask], one[~mask], sample_weight=weights)
        for one in population.predict(X, [50, 100])
    ]
    np.testing.assert_allclose(problem.evaluate(population), expected, rtol=1e-4)


@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.parametrize(("n_classes", "is_one_hot"), [(2, 0), (3, 0), (2, 1), (3, 1)])
def test_log_loss_is_scikit_learn_s(n_classes, is_one_hot, recurrent):
    labels, kept = CLASSES % n_classes, np.arange(150) % 5 > 0
    y = np.ma.array(np.eye(n_classes)[labels] if is_one_hot else labels)
    y[~kept] = np.ma.masked
    problem = nd.Supervised(1000 * X, y, loss="log_loss", sample_weight=WEIGHTS)
    assert problem.n_outputs == (1 if (n_classes, is_one_hot) == (2, 0) else n_classes)
    population = networks_for(problem, recurrent=recurrent)
    logits = population.predict(1000 * X)[:, kept]
    shares = expit(logits) if problem.n_outputs == 1 else softmax(logits, axis=2)
    expected = [metrics.log_loss(labels[kept], one, sample_weight=WEIGHTS[kept]) for one in shares]
    np.testing.assert_allclose(problem.evaluate(population), expected, rtol=1e-4)


def test_probabilities_are_not_scaled_and_huge_logits_gain_nothing(rng):
    chances = expit(0.5 * X[:, :1] - 4)
    rare = nd.Supervised(X, chances, loss="log_loss")
    assert rare.scaling is None
    np.testing.assert_allclose(expit(linear_fit(rare).predict(X)), chances, rtol=0.05)
    problem = nd.Supervised(X, rng.dirichlet([1, 1, 1], 150), loss="log_loss")
    genes = blank_genes(1, 2, 1, 3)
    genes.bias[:] = 1e9
    assert problem.evaluate(nd.Network(genes)) == pytest.approx(np.log(3), 1e-5)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_limit_spares_only_errors_above_it(loss, rng):
    inputs = rng.normal(size=(20_000, 2))
    y = inputs[:, 0] > 0 if loss == "log_loss" else np.ma.masked_less(inputs * [0.01, 0.002], 0)
    problem = nd.Supervised(inputs, y, loss=loss, sample_weight=rng.random(20_000))
    population = networks_for(problem)
    exact = problem.evaluate(population)
    limit = 1.001 * exact.min()
    limited = problem.evaluate(population, limit)
    np.testing.assert_array_equal(limited[exact <= limit], exact[exact <= limit])
    assert (limited[exact > limit] > limit).all()
    assert (limited < exact).any()


def test_refinement_finds_weighted_least_squares_for_each_target_with_gaps(rng):
    y = np.ma.array(Y * [100, 50], mask=rng.random(Y.shape) < 0.4)
    found = linear_fit(nd.Supervised(X, y, sample_weight=WEIGHTS)).predict(X)
    for column, own in zip(y.T, found.T, strict=True):
        known = ~column.mask
        model = LinearRegression().fit(X[known], column.data[known], WEIGHTS[known])
        np.testing.assert_allclose(own, model.predict(X), atol=1)


def test_refinement_finds_logistic_regression():
    network = linear_fit(nd.Supervised(X, CLASSES, loss="log_loss", sample_weight=WEIGHTS))
    expected = LogisticRegression(alpha=0).fit(X, CLASSES, WEIGHTS).predict_proba(X)
    np.testing.assert_allclose(softmax(network.predict(X), axis=1), expected, atol=0.01)


def test_absolute_error_ignores_outliers_and_prunes_to_the_line():
    y = 2 * X[:, 0] + 20 * (np.arange(150) % 30 == 0)
    problem = nd.Supervised(X, y, loss="absolute_error")
    pruned = nd.prune(linear_fit(problem), problem)
    assert pruned.n_links == 1
    np.testing.assert_allclose(pruned.predict(X)[:, 0], 2 * X[:, 0], atol=0.05)


def test_rows_of_weight_zero_change_nothing_even_where_networks_overflow():
    kept = WEIGHTS > 0
    inputs, y = np.where(kept[:, None], X / 100, 3e38), np.where(kept[:, None], Y, -1e30)
    both = [
        nd.Supervised(inputs, y, sample_weight=WEIGHTS),
        nd.Supervised(inputs[kept], y[kept], sample_weight=WEIGHTS[kept]),
    ]
    assert both[0].scaling == both[1].scaling
    runs = [nd.evolve(p, refine=True, generations=2, random_state=0) for p in both]
    np.testing.assert_array_equal(runs[0].errors, runs[1].errors)
    assert same_genes(*(nd.prune(runs[0].best, problem) for problem in both))


def test_masked_cells_count_neither_in_the_scaling_nor_where_an_output_overflows():
    y = np.ma.masked_invalid(np.c_[1e-25 * Y[:, 0], np.full(150, np.inf)])
    y[:100, 0] = 1e9
    y[:100, 0] = np.ma.masked
    problem, alone = nd.Supervised(X, y), nd.Supervised(X[100:], y.data[100:, 0])
    assert problem.scaling.output_scale == (*alone.scaling.output_scale, 1)
    population = networks_for(problem)
    population.genes.bias[:, -1] = np.nan
    expected = np.square(population.predict(X)[:, 100:, 0] - y.data[100:, 0]).mean(axis=1)
    np.testing.assert_allclose(problem.evaluate(population), expected, rtol=1e-4)


def test_the_inputs_beside_masked_targets_are_scaled_since_they_feed_the_memory():
    cues = np.c_[1000 * X[:, 0], np.zeros(150)].reshape(300, 1)
    y = np.ma.array(np.repeat(X[:, 0], 2), mask=[True, False] * 150)
    problem = nd.Supervised(cues, y, [2] * 150)
    assert nd.evolve(problem, recurrent=True, generations=40, random_state=0).error < 0.05


def test_the_identity_tells_losses_weights_and_masks_apart_and_survives_pickling():
    y = CLASSES % 2
    problems = [
        nd.Supervised(X, y),
        nd.Supervised(X, y, loss="absolute_error"),
        nd.Supervised(X, y, loss="log_loss"),
        nd.Supervised(X, y, sample_weight=WEIGHTS),
        nd.Supervised(X, y, sample_weight=WEIGHTS[::-1]),
        nd.Supervised(X, np.ma.array(y, mask=X[:, 0] > 0)),
        nd.Supervised(X, np.ma.array(y, mask=X[:, 1] > 0)),
    ]
    assert len({problem.identity() for problem in problems}) == len(problems)
    same = nd.Supervised(X, np.ma.array(y, mask=False), sample_weight=np.full(150, 7))
    assert same.identity() == problems[0].identity()
    population = networks_for(same)
    for problem in problems:
        errors, copy = problem.evaluate(population), pickle.loads(pickle.dumps(problem))
        assert copy.identity() == problem.identity()
        np.testing.assert_array_equal(copy.evaluate(population), errors)


def test_a_pickled_problem_of_format_2_scores_as_it_did():
    stored = (Path(__file__).parent / "data" / "supervised-format-2.pickle").read_bytes()
    problem, population, errors, identity = pickle.loads(stored)
    np.testing.assert_allclose(problem.evaluate(population), errors, rtol=1e-5)
    assert problem.identity() == identity


def test_a_pickled_dataset_holds_no_address():
    dataset = Dataset(X, Y, WEIGHTS)
    assert dataset.tiles.loss
    assert "tiles" not in vars(pickle.loads(pickle.dumps(dataset)))


@pytest.mark.parametrize(
    ("y", "settings", "message"),
    [
        ([0, 1], {"loss": "mse"}, "Unknown loss 'mse'; choose from squared_error, absolute"),
        ([0, np.nan], {}, r"row 1, column 0 is NaN.*np\.ma\.masked_invalid"),
        (np.ma.array([0, np.nan], mask=[1, 0]), {}, "row 1, column 0 is NaN"),
        (np.ma.masked_all(2), {}, "nothing to score"),
        (np.ma.array([0, 1], mask=[1, 0]), {"sample_weight": [1, 0]}, "nothing to score"),
        ([0, 1], {"sample_weight": [1]}, r"shape \(2,\)"),
        ([0, 1], {"sample_weight": [1, -1]}, "negative"),
        ([0, 1], {"sample_weight": [0, 0]}, "all zero"),
        ([0, 1], {"sample_weight": [1, np.nan]}, "finite"),
        ([-1, 1], {"loss": "log_loss"}, "class numbers from 0"),
        ([0, 2.5], {"loss": "log_loss"}, "class numbers from 0"),
        ([0, 10**9], {"loss": "log_loss"}, "at most 999"),
        ([[1, 1], [0, 1]], {"loss": "log_loss"}, "add up to 1"),
        ([[2, -1], [0, 1]], {"loss": "log_loss"}, "add up to 1"),
        (np.ma.masked_equal(np.eye(2), 0), {"loss": "log_loss"}, "mask whole rows"),
    ],
)
def test_bad_targets_and_weights_are_refused(y, settings, message):
    with pytest.raises(ValueError, match=message):
        nd.Supervised(X[:2], y, **settings)


def test_log_loss_refuses_networks_whose_outputs_are_scaled():
    population = networks_for(nd.Supervised(X, 1000 * Y[:, 0]))
    with pytest.raises(ValueError, match="outputs are scaled"):
        nd.Supervised(X, CLASSES % 2, loss="log_loss").evaluate(population)


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_the_best_constant_is_best_and_the_residual_points_downhill(loss):
    targets = np.eye(3)[CLASSES] if loss.is_joint else np.where(X > 1, np.nan, Y)
    dataset = Dataset(X, targets, WEIGHTS, loss)
    moves = 0.05 * np.eye(dataset.n_outputs)
    constants = dataset.best_constant() + np.r_[0 * moves[:1], moves, -moves]
    assert dataset.score(np.repeat(constants[:, None], 150, axis=1)).argmin() == 0

    z, t = np.c_[Y, X[:, 1]], np.eye(3)[CLASSES]
    nudge = [1e-6, 0, 0]
    derivative = (loss.of_arrays(z + nudge, t) - loss.of_arrays(z - nudge, t))[:, 0] / 2e-6
    residual = loss.residual(t, loss.inverse_link(z.copy()))[:, 0]
    np.testing.assert_allclose(-derivative, residual * (loss.degree or 1), atol=1e-5)


def test_a_new_loss_with_a_link_and_a_domain_needs_only_its_record(monkeypatch, rng):
    @inline
    def deviance(z, t):
        return 2 * (t * (np.log(t + 1e-30) - z) - t + np.exp(z)), 2 * (np.exp(z) - t)

    def counts(y):
        if (y < 0).any():
            raise ValueError("Counts are not negative.")
        return y

    def log_mean(targets, weights):
        return np.log(np.average(targets, 0, weights))

    loss = Loss("poisson", deviance, log_mean, inverse_link=np.exp, encode_targets=counts)
    monkeypatch.setitem(LOSSES, loss.name, loss)
    y = rng.poisson(np.exp(2 + X[:, 0]))
    problem = nd.Supervised(X, y, loss="poisson", sample_weight=WEIGHTS)
    expected = PoissonRegressor(alpha=0).fit(X, y, WEIGHTS).predict(X)
    np.testing.assert_allclose(np.exp(linear_fit(problem).predict(X)[:, 0]), expected, rtol=0.02)
    for recurrent in (False, True):
        network = networks_for(problem, recurrent=recurrent)[0]
        means = np.exp(network.predict(X)[:, 0])
        error = metrics.mean_poisson_deviance(y, means, sample_weight=WEIGHTS)
        assert problem.evaluate(network) == pytest.approx(error, 1e-4)
    with pytest.raises(ValueError, match="Counts"):
        nd.Supervised(X, -y, loss="poisson")


def test_a_new_loss_with_a_parameter_trains_and_exports_an_estimator(rng):
    def expectile(level):
        @inline
        def asymmetric(z, t):
            pull = np.where(z < t, level, 1 - level) * (z - t)
            return pull * (z - t), 2 * pull

        return Loss(f"expectile {level}", asymmetric, SQUARED_ERROR.best_constant, degree=2)

    class Upper(nd.DiverseRegressor):
        _loss = expectile(0.97)

    inputs = rng.normal(size=(1000, 1))
    y = 2 * inputs[:, 0] + rng.normal(size=1000)
    model = Upper(n_members=2, random_state=0).fit(inputs, y)
    # That expectile of a standard normal distribution is 1.33.
    assert np.mean(model.predict(inputs) - 2 * inputs[:, 0]) == pytest.approx(1.33, abs=0.2)
    small = model.from_front(0)
    (formula,) = small.to_sympy()
    value = formula.subs(dict.fromkeys(formula.free_symbols, 0.5))
    assert float(value) == pytest.approx(small.predict([[0.5]])[0], 1e-4)
