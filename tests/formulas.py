"""Formulas written by hand, and regressors that hold them without a search."""

from unittest import mock

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import neurodiverse as nd
from neurodiverse.estimators import formula
from neurodiverse.symbolic.expressions import Variable, add, call, constant, multiply
from neurodiverse.symbolic.search import Formula

A, B, C = map(Variable, range(3))
ABC = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (12, 3)), columns=["a", "b", "c"])


def times(coefficient, *factors):
    """Return a product; a factor is an expression, or a pair of one and its exponent."""
    return multiply([one if isinstance(one, tuple) else (one, 1) for one in factors], coefficient)


def plus(*terms, offset=0.0):
    return add([(term, 1) for term in terms], offset)


def _larger(parts):
    def pairs(numbers):
        return st.lists(st.tuples(parts, st.sampled_from(numbers)), min_size=1, max_size=3)

    return (
        st.builds(add, pairs([1, -1, 0.5, -np.pi, 1.7]), st.sampled_from([0, 1, -2.25]))
        | st.builds(multiply, pairs([1, -1, 2, 0.5, -0.5, -1.5]), st.sampled_from([1, -1, 3**-0.5]))
        | st.builds(call, st.sampled_from(["tanh", "absolute", "sine", "cosine"]), parts)
    )


EXPRESSIONS = st.recursive(st.sampled_from([A, B, C]), _larger, max_leaves=6).filter(
    lambda expression: "nan" not in repr(expression) and "inf" not in repr(expression)
)


def searching(*expressions):
    """Replace the search by one that finds a constant and these, of which the last is best."""
    front = [Formula(e, 0.1**i, -float(i)) for i, e in enumerate([constant(7), *expressions])]
    return mock.patch.object(formula, "find_formulas", return_value=front)


def holding(expression, X=ABC, **parameters):
    with searching(expression):
        return nd.FormulaRegressor(**parameters).fit(X, np.arange(len(X)))
