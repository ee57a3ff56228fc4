import numpy as np
import pytest

from benchmarks.formulas.judge import is_law
from benchmarks.formulas.laws import Law, load_laws

RANGES = {"x": (1, 5), "y": (1, 5), "v": (1, 2), "c": (3, 10), "M": (1e30, 5e30)}
LORENTZ = "x/sqrt(1 - v**2/c**2)"


@pytest.mark.parametrize(
    ("law", "formula", "noise"),
    [
        ("x*y", "1.2e-6 + 0.5*((1.6*x)*(1.25001*y + 3e-6))", 0),
        ("x*y", "(x + 3)*y - 3.0001*y", 0),
        ("x*y", "x*y*tanh(4*c) + 1e-5*sin(c)/v", 0),
        ("x*y", "1.03*x*y + 0.1", 0.1),
        ("x/(4*pi)", "0.08*x", 0),
        ("cos(x)", "sin(1.0001*x + 1.5707)", 0),
        ("sin(x)**2", "0.5 - 0.4999*cos(2*x)", 0),
        ("(x - y)**2", "x**2 - 2.001*x*y + y**2", 0),
        ("exp(x - y)", "exp(1.001*x)*2.718**(-y)", 0),
        ("x/(1 - v/c)", "x*c/Abs(v - c)", 0),
        ("log(x/y)", "log(3*x) - log(y) - 1.0986", 0),
        ("tanh(x/y)", "1 - 2/(exp(2*x/y) + 1)", 0),
        ("1e-19*sqrt(M)", "7.56e-20*M**0.504", 0.01),
        ("x**0.3", "x**0.302", 0.01),
        (LORENTZ, "x*c/(sqrt(c - v)*sqrt(c + 1.002*v))", 0),
        ("x*y + 0.01*v", "x*y + 0.01*v + 0.05", 0.1),
    ],
)
def test_a_form_of_the_law_counts(law, formula, noise):
    assert is_law(formula, Law("law", law, RANGES), noise)


@pytest.mark.parametrize(
    ("law", "formula", "noise"),
    [
        ("x*y", "1.03*x*y", 0.01),
        ("x*y", "x*y + 0.03", 0),
        ("x*y", "x*y + 0.05*sin(c)", 0.01),
        ("x*y", "(x + 100)*y - 100.5*y", 0),
        ("x*y", "100*sin(0.01*x)*y", 0),
        ("x*y", "9", 0.1),
        ("x*y", "x*y*log(x - 2)", 0),
        ("x*y", "x*y + sqrt(-1)", 0),
        ("x*y", "x/0", 0),
        ("v**2", "0.985*v**2.03", 0),
        ("x*y + 0.001*v", "x*y", 0),
        ("sin(v/c)", "v/c - (v/c)**3/6 + (v/c)**5/120 - (v/c)**7/5040", 0),
        ("exp(v/c)", "(12 + 6*v/c + (v/c)**2)/(12 - 6*v/c + (v/c)**2)", 0),
        (LORENTZ, "x*(1 + v**2/c**2/2 + 3*v**4/c**4/8)", 0.1),
        (LORENTZ, "x/cos(1.02*v/c)", 0.1),
    ],
)
def test_a_close_fit_does_not_count(law, formula, noise):
    assert not is_law(formula, Law("law", law, RANGES), noise)


def test_each_law_is_defined_on_its_ranges_and_counts_as_itself():
    for law in load_laws():
        assert np.isfinite(law.sample()[1]).all(), law.name
        assert is_law(f"1.004*({law.formula})", law), law.name
        assert not law.is_held_out


def test_rows_have_the_stated_noise_and_irrelevant_columns():
    law = Law("law", "I*gamma", {"I": (1, 2), "gamma": (3, 4)}).with_irrelevant(3)
    X, y = law.sample(noise=0.1)
    columns = dict(zip(law.ranges, X.T, strict=True))
    exact = columns["I"] * columns["gamma"]
    assert X.shape == (500, 5)
    assert np.std(y - exact) == pytest.approx(0.1 * exact.std(), rel=0.1)
    np.testing.assert_array_equal(law.sample(noise=0.1)[1], y)
