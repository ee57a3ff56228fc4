"""The search for formulas, from the compiled fit of one network to laws found in tables."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy.optimize import least_squares
from scipy.special import expit

import neurodiverse as nd
from neurodiverse.parallel import Workers
from neurodiverse.symbolic.evolution import Evolution
from neurodiverse.symbolic.expressions import evaluate, size, variables
from neurodiverse.symbolic.odds import Odds
from neurodiverse.symbolic.sample import Sample
from neurodiverse.symbolic.search import FUNCTIONS, find_formulas
from neurodiverse.symbolic.units import Units

X = pd.DataFrame(np.random.default_rng(0).uniform(1, 3, (200, 4)), columns=[*"abcd"])
a, b, c, d = X.to_numpy().T
NOISE = np.random.default_rng(1).normal(size=len(X))
ROUGH = np.sin(3 * a * b) / c + np.abs(d - 2) ** 1.3 + 0.2 * NOISE


def fit(table, y, seed=0, **parameters):
    return nd.FormulaRegressor(random_state=seed, **parameters).fit(table, y)


def evolved(y, n_generations, table=X):
    rng = np.random.default_rng(0)
    sample = Sample.draw(table.to_numpy(), y, rng.uniform(0.5, 2, len(y)), False, rng)
    units = Units.choose(sample, range(4))
    evolution = Evolution(sample, units, Odds().outputs(FUNCTIONS), 40, Workers(1))
    run = evolution.run([], rng, lambda run: run.generation >= n_generations)
    genes = run.population.genes
    return sample, run, [units.expression(genes, i) for i in range(len(run.errors))]


@pytest.mark.parametrize("table", [X, X - 2, X * [1e-20, 1e12, 1, 1] + [0, 0, 5000, 0]])
def test_each_network_has_the_error_of_its_formula(table):
    sample, run, formulas = evolved(ROUGH, 15, table)
    with np.errstate(all="ignore"):
        errors = [sample.sum_of_squares(sample.values(one)) / sample.total for one in formulas]
    assert len(formulas) > 50
    assert np.mean(np.isclose(run.errors[:, 0], errors, 0.01)) > 0.97  # float32 blurs a few


def test_networks_keep_to_the_size_limit_and_differ_in_structure():
    _, run, formulas = evolved(ROUGH, 30)
    assert 30 < max(map(size, formulas)) <= 42
    genes = run.population.genes
    structures = {
        tuple(sorted(o[:-1][on])) for o, on in zip(genes.output, genes.active, strict=True)
    }
    assert len(structures) > 20


def test_the_compiled_fit_reaches_scipy_s_optimum():
    y = 3.3 * a**1.3 / b**0.7 * c**0.2 * d**2.2 + NOISE / 10
    sample, run, _ = evolved(y, 0)
    expected = least_squares(
        lambda p: sample.residuals(p[0] * np.prod(sample.columns.T ** p[1:], axis=1))[0], np.ones(5)
    )
    assert run.error == pytest.approx(2 * expected.cost / sample.total, rel=0.01)


@pytest.mark.parametrize(
    "law",
    [
        "a*b",
        "5*a**2/2",
        "a/sqrt(1 - b**2/(16*c**2))",
        "a*exp(-b/c)",
        "a*b*cos(c - d)",
        "(a + b)/(c + d)",
        "exp(-a**2/2)/sqrt(2*pi)",
        "a**3 - 2*a*b*c + 3*b**2*d - c*d + 4*a + 7",
    ],
)
def test_a_law_is_found_from_exact_rows(law):
    law = sympy.sympify(law)
    (found,) = fit(X, sympy.lambdify([*X], law)(a, b, c, d)).to_sympy()
    names = {symbol: sympy.Symbol(symbol.name, positive=True) for symbol in law.free_symbols}
    assert sympy.simplify((found**2 - law**2).subs(names)) == 0
    assert sympy.count_ops(found) <= sympy.count_ops(law) + 1


def test_a_law_is_found_in_noise():
    y = a * np.sin(b * c)
    assert fit(X, y + 0.02 * NOISE).formula_ == "a*sin(b*c)"


def test_a_full_cubic_comes_back_with_its_coefficients(rng):
    monomials = sorted(sympy.itermonomials(sympy.symbols([*X]), 3), key=str)
    law = sum(int(k) * m for k, m in zip(rng.integers(1, 9, 35), monomials, strict=True))
    assert fit(X, sympy.lambdify([*X], law)(a, b, c, d)).to_sympy() == [law]


@pytest.mark.parametrize("seed", range(2))
def test_few_noisy_rows_give_a_line_a_power_law_or_a_constant(seed):
    rng = np.random.default_rng(seed)
    table, noise = pd.DataFrame({"x": rng.uniform(1, 50, 24)}), rng.normal(size=24)
    x = sympy.Symbol("x")
    (line,) = fit(table, 2.3 * table["x"] + 30 + 3 * noise).to_sympy()
    assert sympy.Poly(line, x).all_coeffs() == pytest.approx([2.3, 30], rel=0.2)
    (power,) = fit(table, 3.4 * table["x"] ** 0.75 * np.exp(noise / 20)).to_sympy()
    assert power.as_coeff_exponent(x) == pytest.approx((3.4, 0.75), rel=0.15)
    assert float(fit(table, 5 + noise).formula_) == pytest.approx(5 + noise.mean(), abs=0.1)


def test_an_outlier_does_not_get_a_term_of_its_own():
    assert float(fit(X, np.r_[30, NOISE[1:]]).to_sympy()[0]) == pytest.approx(0.1, abs=0.2)


@pytest.mark.parametrize(("mistyped", "noise"), [(1000, 0), (10 * a[0] * b[0], 0), (9999, 0.1)])
def test_a_mistyped_target_neither_hides_a_law_nor_becomes_a_spike(mistyped, noise, rng):
    table, y = X[["a", "b"]], np.r_[mistyped, (a * b + noise * NOISE)[1:]]
    assert fit(table, y, effort=0.2).formula_ == "a*b"
    fresh = pd.DataFrame(rng.uniform(1, 3, (20_000, 2)), columns=table.columns)
    ensemble = nd.DiverseRegressor(n_members=2, random_state=1).fit(table, y)
    assert np.abs(ensemble.predict(fresh)).max() < mistyped


def test_gaps_in_irrelevant_columns_do_not_blur_a_law(rng):
    table = rng.uniform(1, 5, (300, 10))
    y = 2.37 * table[:, 0] * table[:, 1] / table[:, 2]
    table[rng.random(table.shape) < 0.1] = np.nan
    assert fit(table, y, effort=0.1).formula_ == "2.37*x0*x1/x2"


def test_a_target_that_is_nearly_always_zero_gives_its_mean(rng):
    y = np.r_[1, np.zeros(4999)]
    assert float(fit(rng.uniform(1, 5, (5000, 2)), y, effort=0.1).formula_) == pytest.approx(2e-4)


def test_ctrl_c_keeps_the_formulas_so_far():
    model = nd.FormulaRegressor(random_state=0)
    with (
        mock.patch("neurodiverse.symbolic.search.polynomials", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        model.fit(X, ROUGH + 3 * a)
    assert model.score(X, ROUGH + 3 * a) > 0.5


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_units_do_not_matter(unit):
    table = X[["a", "b"]] * [unit, 1]
    model = fit(table, unit * (a + 2 * np.sin(b)))
    np.testing.assert_allclose(
        model.predict(3 * table), unit * (3 * a + 2 * np.sin(3 * b)), 1e-9, 0
    )


def test_four_columns_are_found_among_two_hundred(rng):
    table = rng.uniform(1, 3, (500, 200))
    y = table[:, 7] * table[:, 50] / (table[:, 120] + table[:, 199])
    assert fit(table, y).formula_ == "x7*x50/(x120 + x199)"


def test_a_function_that_stays_straight_is_dropped(rng):
    table = rng.normal(size=(400, 4))
    y = table[:, 0] * table[:, 1] + np.sin(2 * table[:, 2]) * table[:, 3]
    assert fit(table, y + rng.normal(0, 0.02, 400)).formula_ == "x0*x1 + x3*sin(2*x2)"


def test_a_formula_is_defined_on_the_rows_that_were_not_sampled(rng):
    table = rng.uniform(1, 3, (100_000, 1))
    y = np.sqrt(table[:, 0])
    table[0], y[0] = -1, 0
    assert np.isfinite(fit(table, y, effort=0.05).predict(table)).all()


def test_the_front_falls_and_keeps_to_its_limits():
    model = fit(X, ROUGH, max_size=25, functions=["tanh"], effort=0.1)
    front = model.front_
    assert len(front) > 3
    assert front["size"].iloc[0] == 1
    assert front["size"].iloc[-1] <= 25
    assert (np.diff(front["size"]) > 0).all()
    assert (np.diff([model.from_front(i).score(X, ROUGH) for i in front.index]) > 0).all()
    assert not front["formula"].str.contains("sin|cos|exp|log|abs").any()


def test_a_seed_gives_the_same_front_on_any_number_of_threads():
    one, two = (fit(X, ROUGH, effort=0.05, n_jobs=n).front_ for n in (1, 2))
    pd.testing.assert_frame_equal(one, two)


@pytest.mark.parametrize("max_time", [0, 0.1])
def test_a_time_limit_ends_a_search_of_any_effort(max_time):
    assert fit(X, ROUGH + a, effort=1000, max_time=max_time).score(X, ROUGH + a) > 0.3


def test_a_rule_of_classes_is_found_as_log_odds(rng):
    table = rng.uniform(-2, 2, (1000, 3))
    logits = 3 * table[:, 0] * table[:, 1]
    y = 1.0 * (rng.random(1000) < expit(logits))
    front = find_formulas(table, y, np.ones(1000), rng, effort=0.1, is_logit=True)
    best = min(front, key=lambda formula: formula.score).expression
    assert variables(best) == [0, 1]
    np.testing.assert_allclose(evaluate(best, table.T), logits, 0.2)
