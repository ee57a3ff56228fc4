"""Tidying, rewriting, fitting and rounding formulas in double precision."""

import numpy as np
import pytest
from hypothesis import assume, given
from scipy import stats
from scipy.optimize import approx_fprime

from neurodiverse.symbolic.constants import Parameters
from neurodiverse.symbolic.expressions import add, call, numbers, size
from neurodiverse.symbolic.prior import simple_numbers
from neurodiverse.symbolic.rewriting import shortest
from neurodiverse.symbolic.rounding import finish
from neurodiverse.symbolic.sample import Sample
from neurodiverse.symbolic.search import FUNCTIONS
from neurodiverse.symbolic.tidying import joined_roots, linear_in_flags, tidy
from tests.formulas import ABC, EXPRESSIONS, A, B, C, holding, plus, times

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

X = np.random.default_rng(0).uniform(1, 2, (300, 3))
a, b, c = X.T


def sample_of(y, rows=X, is_logit=False):
    return Sample.draw(rows, y, np.ones(len(y)), is_logit, np.random.default_rng(0))


def noisy(y, share):
    return y + np.random.default_rng(1).normal(0, share * y.std(), len(y))


def text(expression):
    return holding(expression).formula_


PLAIN, SIGNED = sample_of(a), sample_of(a, X - 1.4)


@given(EXPRESSIONS)
def test_tidying_and_rewriting_keep_the_values(expression):
    for sample in (PLAIN, SIGNED):
        values = sample.values(expression)
        if np.all(np.abs(values) < 1e6):
            tidied = tidy(expression, FUNCTIONS)
            for form in (tidied, shortest(tidied, sample, FUNCTIONS)):
                np.testing.assert_allclose(sample.values(form), values, 1e-7, 1e-7)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (call("sine", plus(A, offset=np.pi / 2)), "cos(a)"),
        (call("cosine", add([(A, -2)], 3 * np.pi)), "-cos(2*a)"),
        (times(1, (call("exp", plus(A, offset=np.log(2))), 2), call("exp", B)), "4*exp(2*a + b)"),
        (times(1, (add([(A, 4), (B, -4)]), -1)), "1/(4*(a - b))"),
        (times(1, C, plus(times(1, A, B, (C, -1)), B)), "b*(a + c)"),
        (times(1, A, (plus(times(1, (B, 2), (A, -2)), offset=1), 0.5)), "sqrt(a**2 + b**2)"),
        (times(1, (call("absolute", times(1, (A, 4))), 0.25)), "a"),
        (call("tanh", plus(times(1, A, plus(A, offset=-6)), offset=9)), "tanh((a - 3)**2)"),
        (plus(times(3, (A, 2)), times(2, A)), "3*a**2 + 2*a"),
        (plus(times(2.6, (A, 1.5)), times(1.5, B)), "2.6*a**(3/2) + 1.5*b"),
    ],
)
def test_formulas_take_the_form_that_a_person_would_write(expression, expected):
    assert text(shortest(tidy(expression, FUNCTIONS), PLAIN, FUNCTIONS)) == expected


def test_roots_share_one_sign():
    assert text(joined_roots(times(1, (A, 0.5), (B, -0.5), C))) == "c*sqrt(a/b)"
    assert text(joined_roots(times(1, (A, -0.5), (B, -0.5)))) == "1/sqrt(a*b)"


def test_a_function_of_a_flag_is_a_line():
    expression = plus(times(1, (A, 2), B), call("exp", times(np.log(2), A)))
    flags = dict(enumerate(np.eye(3)[:2]))
    assert text(linear_in_flags(expression, {0: flags[0]})) == "a*b + a + 1"
    assert (
        text(linear_in_flags(times(1, C, (plus(A, B, offset=1), 2)), flags)) == "c*(3*a + 3*b + 1)"
    )


def test_only_residuals_that_are_not_noise_have_a_pattern():
    sample = sample_of(noisy(a * b + np.sin(9 * c) / 10, 0.05))
    smooth = sample.columns[0] * sample.columns[1]
    assert sample.has_pattern(smooth, [0, 1, 2])
    assert not sample.has_pattern(smooth + np.sin(9 * sample.columns[2]) / 10, [0, 1, 2])


def test_tidying_calls_no_function_that_was_not_allowed():
    shifted = call("sine", plus(A, offset=1.5))
    assert tidy(shifted, ["sine"]) == shifted


@given(EXPRESSIONS)
def test_the_jacobian_agrees_with_finite_differences(expression):
    is_free = np.array([value % 1 != 0 for value, _ in numbers(expression)], bool)
    parameters, sample = Parameters(expression, is_free), sample_of(ABC["a"], ABC)
    assume(is_free.any() and np.all(np.abs(sample.values(expression)) < 100))
    expected = approx_fprime(parameters.start, lambda p: sample.values(parameters.expression(p)))
    np.testing.assert_allclose(
        parameters.jacobian(parameters.start, sample).T, expected, 1e-3, 1e-4
    )


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (a * b**2 / 2, "a*b**2/2"),
        (noisy(a * b**2 / 2, 0.02), "a*b**2/2"),
        (noisy(a / b / (4 * np.pi), 0.001), "a/(4*pi*b)"),
        (6.674e-11 * a * b**0.75, "6.674e-11*a*b**(3/4)"),
        (0.500123 * a**1.0004 * b**2, "0.500123*a**1.0004*b**2"),
    ],
)
def test_numbers_are_rounded_as_far_as_the_data_allow(y, expected):
    start = times(0.9 * y.mean(), (A, 0.91234), (B, 0.11234), (C, 0.012345))
    assert text(finish(start, sample_of(y), FUNCTIONS).expression) == expected


def test_a_fitted_number_keeps_the_digits_that_matter():
    y = noisy(1.2345678 * a + 7.654321, 0.01)
    line = finish(add([(A, 1.11111)], 7.11111), sample_of(y), FUNCTIONS).expression
    expected = stats.linregress(a, y)
    assert line.terms[0][1] == pytest.approx(expected.slope, abs=expected.stderr / 2)
    assert len(text(line)) < 18


def test_dropping_digits_does_not_move_a_boundary_between_classes():
    sample = sample_of(1.0 * (a > 1.2345 * b), is_logit=True)
    logit = finish(add([(A, 1000001), (B, -1234501)]), sample, FUNCTIONS).expression
    np.testing.assert_array_equal(sample.values(logit) > 0, sample.targets)


def test_a_term_that_fits_only_noise_is_dropped():
    start = add([(A, 2.12345), (call("sine", B), 0.12345)], 0.12345)
    assert size(finish(start, sample_of(noisy(3 * a, 0.1)), FUNCTIONS).expression) == 3


@pytest.mark.parametrize("is_exponent", [False, True])
def test_the_simple_numbers_are_about_a_probability_distribution(is_exponent):
    assert 0.2 < np.exp(-np.array([*simple_numbers(is_exponent).values()])).sum() < 3


def test_the_misfit_is_normal_but_for_outliers(rng):
    narrow, wide = rng.normal(0, [[1], [3]], (2, len(X)))
    expected = [-stats.norm.logpdf(x, 0, np.sqrt(np.mean(x**2))).sum() for x in (narrow, wide)]
    found = [PLAIN.robust_misfit(x) for x in (narrow, wide, np.r_[1e6, narrow[1:]])]
    assert found[1] - found[0] == pytest.approx(expected[1] - expected[0])
    assert found[2] - found[0] == pytest.approx(np.log(1e6) + np.log(len(X)), abs=6)


def test_uneven_weights_count_for_fewer_rows(rng):
    weights = np.r_[np.ones(10), np.full(len(X) - 10, 1e-9)]
    assert Sample.draw(X, a, 1e6 * weights, False, rng).n == pytest.approx(10)


def test_joining_exponentials_keeps_a_large_offset():
    expression = times(1, A, call("exp", add([(B, 100)], -200)))
    np.testing.assert_allclose(PLAIN.values(tidy(expression, [])), PLAIN.values(expression))


def test_repeated_rows_are_evidence_only_if_the_values_are_few(rng):
    assert sample_of(np.tile(a, 3), np.tile(X, (3, 1))).n == pytest.approx(len(X))
    assert sample_of(rng.integers(0, 2, len(X)) * 1.0, X.round()).n == pytest.approx(len(X))
