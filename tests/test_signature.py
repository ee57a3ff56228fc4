from collections import Counter, defaultdict

import numpy as np
import pytest

import neurodiverse as nd


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("planted", "found"),
    [
        (lambda X: X[:, 0] * X[:, 1], {"product"}),
        (lambda X: X.std(axis=1), {"std"}),
        (lambda X: np.linalg.norm(X - 0.3, axis=1), {"euclidean"}),
        (lambda X: np.exp(-(X[:, 0] ** 2)), {"gaussian", "gaussian_ii"}),
    ],
    ids=["product", "std", "euclidean", "gaussian"],
)
def test_it_finds_the_planted_function(planted, found, seed):
    X = np.random.default_rng(seed).normal(size=(200, 2))
    signature = nd.sample_signature(
        nd.Supervised(X, planted(X)), functions="thesis", random_state=seed
    )
    assert found & {signature.activations()[0], signature.outputs()[0]}


def test_the_counts_and_medians_match_a_recount(problem):
    winners, errors = Counter(), defaultdict(list)

    class Spy:
        n_inputs, n_outputs = 3, 1

        def evaluate(self, population):
            scores = problem.evaluate(population)
            winners.update(population[scores.argmin()].hidden_pairs)
            for network, score in zip(population, scores, strict=True):
                pairs = network.hidden_pairs
                for key in {*pairs, *(name for pair in pairs for name in pair)}:
                    errors[key].append(score)
            return scores

    names = ["std", "manhattan", "product", "tanh", "sine"]
    signature = nd.sample_signature(
        Spy(), functions=names, n_networks=50, n_trials=8, random_state=0
    )
    assert signature.n_evaluations == 400
    for i, activation in enumerate(signature.functions.activations):
        assert signature.activation_error[i] == np.median(errors[activation])
        for j, output in enumerate(signature.functions.outputs):
            assert signature.output_error[j] == np.median(errors[output])
            assert signature.pair_error[i, j] == np.median(errors[activation, output])
            assert signature.joint[i, j] == winners[activation, output] / winners.total()


def test_functions_that_were_never_drawn_rank_last(problem):
    signature = nd.sample_signature(problem, n_networks=1, n_trials=1, max_hidden=1, random_state=0)
    assert np.isfinite(signature.pair_error).sum() == 1
    assert signature.pairs("error")[0] == signature.pairs("likelihood")[0]


@pytest.mark.parametrize("show", ["likelihood", "error"])
def test_the_heat_map(signature, show):
    ax = nd.plot_signature(signature, show=show)
    cells = signature.joint if show == "likelihood" else signature.pair_error
    np.testing.assert_array_equal(ax.images[0].get_array(), cells)
    rows = [label.get_text().split()[0] for label in ax.get_yticklabels()]
    assert rows == list(signature.functions.activations)
