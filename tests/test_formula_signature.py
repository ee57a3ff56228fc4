"""How the search for formulas chooses its functions: arguments, trials and odds."""

from unittest import mock

import numpy as np
import pytest

from neurodiverse.functions import OUTPUTS
from neurodiverse.parallel import Workers
from neurodiverse.symbolic.arguments import Argument, LogTable
from neurodiverse.symbolic.evolution import Evolution
from neurodiverse.symbolic.expressions import Call, Variable, add, call, evaluate, walk
from neurodiverse.symbolic.odds import LearnedOdds, Odds
from neurodiverse.symbolic.sample import Sample
from neurodiverse.symbolic.search import FUNCTIONS, find_formulas
from neurodiverse.symbolic.tidying import straightened
from neurodiverse.symbolic.units import Units
from neurodiverse.symbolic.wiring import PRODUCT, SUM

X = np.random.default_rng(0).uniform(1, 3, (300, 4))
a, b, c, d = X.T
ONES = np.ones(len(X))
OTHERS = ["sigmoid", "gaussian", "gaussian_ii", "softplus", "relu"]


def best_formula(table, y, **options):
    front = find_formulas(table, y, np.ones(len(y)), np.random.default_rng(0), **options)
    return min(front, key=lambda formula: formula.score)


def share(odds, name, functions=FUNCTIONS):
    return np.mean(odds.outputs(functions) == OUTPUTS.builtin_number(name))


@pytest.mark.parametrize(
    ("y", "argument"),
    [
        (d / np.sqrt(1 - (a / (4 * c)) ** 2), Argument(PRODUCT, (1, 0, -1, 0))),
        (a * np.tanh(b * c / (3 * d)), Argument(PRODUCT, (0, 1, 1, -1))),
        (a * b * np.exp(-((c - d) ** 2)), Argument(SUM, (0, 0, 1, -1))),
        (a / b * (2 + np.cos(3 * d)), Argument(SUM, (0, 0, 0, 1))),
    ],
)
def test_the_planted_argument_comes_first_and_explains_nearly_all(y, argument):
    first, error = next(iter(LogTable(X, y, ONES).arguments().items()))
    assert first == argument
    assert error < 0.01


def test_no_argument_explains_noise(rng):
    y = a * b * np.exp(rng.normal(size=len(X)))
    assert min(LogTable(X, y, ONES).arguments().values()) > 0.8


@pytest.mark.parametrize(
    ("law", "functions"),
    [
        (lambda a, b, c, d: a * np.exp(-b * c / d), FUNCTIONS),
        (lambda a, b, c, d: a * b * np.sin(c) / d, FUNCTIONS),
        (lambda a, b, c, d: a / (1 + b / c), []),
    ],
)
def test_the_signature_finds_a_law_without_evolution(law, functions):
    with mock.patch.object(Evolution, "run", side_effect=AssertionError):
        best = best_formula(X, law(*X.T), functions=functions)
    np.testing.assert_allclose(evaluate(best.expression, 2 * X.T), law(*2 * X.T), 1e-6)


def test_an_unusual_function_is_found_among_many():
    y = a * np.log1p(np.exp(-b * c))
    best = best_formula(X, y, functions=[*FUNCTIONS, *OTHERS])
    assert best.error < 1e-20


def test_only_the_functions_that_stay_straight_become_lines():
    wave = call("sine", add([(Variable(0), 3)]))
    line = straightened(call("tanh", add([(wave, 0.01)])), X.T)
    assert [part for part in walk(line) if isinstance(part, Call)] == [wave]
    np.testing.assert_allclose(evaluate(line, X.T), np.sin(3 * a) / 100, atol=1e-6)


def test_the_signature_passes_zeros_signs_and_equal_columns(rng, capfd):
    table = np.c_[rng.integers(0, 2, len(X)), a - 2, b, b, rng.integers(-2, 3, len(X))]
    y = table[:, 0] * table[:, 1] * b
    assert best_formula(table, y, effort=0.1).error < 1e-20
    assert capfd.readouterr() == ("", "")  # LAPACK prints if it is given NaN


def test_odds_follow_the_leaders_and_fall_back():
    sample = Sample.draw(X, a, ONES, False, np.random.default_rng(0))
    units, odds = Units.choose(sample, range(4)), LearnedOdds()
    genes = Evolution(sample, units, odds.outputs(FUNCTIONS), 40, Workers(1)).blank_genes(2)
    genes.active[:, -1], genes.output[:, -2] = True, [*map(OUTPUTS.builtin_number, ["log", "exp"])]
    before = share(odds, "log")
    odds.credit(genes, np.array([1.0, np.inf]))
    assert share(odds, "log") > 3 * before
    assert share(odds, "exp") < share(Odds(), "exp")
    for _ in range(20):
        odds.credit(genes, np.array([np.inf, np.inf]))
    assert share(odds, "log") == pytest.approx(before, abs=0.005)


def test_more_functions_keep_a_chance_without_crowding_out_the_usual_ones():
    odds, many = LearnedOdds(), [*FUNCTIONS, *OTHERS]
    assert min(share(odds, name, many) for name in OTHERS) > 0
    assert share(odds, "sine", many) > 0.85 * share(odds, "sine") > share(Odds(), "sine", many)
