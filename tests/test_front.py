import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import NotFittedError

import neurodiverse as nd
from neurodiverse.evolution.pruning import drop_idle
from neurodiverse.evolution.selection import pareto_front, standings
from neurodiverse.functions import OUTPUTS
from neurodiverse.network import live_links
from tests import oracle
from tests.networks import dense_layer, random_genes

NAMES = [f"x{i}" for i in range(1, 9)]


def ring(rng, n_rows):
    X = pd.DataFrame(rng.uniform(-2, 2, (n_rows, 8)), columns=NAMES)
    return X, np.sin(2 * np.hypot(X.x1, X.x2)) + 0.5 * X.x3


@pytest.fixture(scope="module")
def ensemble():
    rng = np.random.default_rng(0)
    X, y = ring(rng, 500)
    X = X.rename(columns={"x1": "<b>$x$</b>"})
    return nd.DiverseClassifier(n_members=3, random_state=0).fit(X, y > 0), X, y > 0


def test_the_table_describes_the_models(ensemble):
    model, X, y = ensemble
    front, before = model.front_, model.predict_proba(X)
    assert len(front) > 2
    assert (np.diff(front["size"]) > 0).all()
    assert (np.diff(front["error"]) < 0).all()
    for row in front.itertuples():
        chosen = model.from_front(row.Index)
        assert row.formula == (chosen.formula_ or "")
        if not row.formula:
            assert row.members == len(chosen.networks_)
            assert row.links == sum(live_links(one.genes).sum() for one in chosen.networks_)
        unread = X.assign(**{name: 0.0 for name in X if name not in row.reads})
        np.testing.assert_array_equal(chosen.predict_proba(unread), chosen.predict_proba(X))
        assert np.mean((chosen.predict_proba(X)[:, 1] - y) ** 2) == pytest.approx(
            row.error, abs=0.06
        )
    np.testing.assert_array_equal(model.predict_proba(X), before)


def test_validation_rows_are_not_learned(rng):
    X, y = rng.normal(size=(400, 40)), rng.normal(size=400)
    assert nd.DiverseRegressor(n_members=1, random_state=0).fit(X, y).front_.error.min() > 0.65


def test_formulas_find_their_columns_in_a_wide_table(rng):
    X = rng.normal(size=(400, 100))
    model = nd.DiverseRegressor(n_members=1, random_state=0).fit(X, 3 * X[:, 77] - X[:, 40])
    assert ("x40", "x77") in model.front_.reads.tolist()
    assert model.formula_ in {"3*x77 - x40", "-x40 + 3*x77"}


@pytest.mark.parametrize("row", [1000, -1000, 1.0, "best"])
def test_a_row_that_is_not_on_the_front(ensemble, row):
    with pytest.raises(ValueError, match="row numbers"):
        ensemble[0].from_front(row)


def test_an_unfitted_model_has_no_front():
    model = nd.DiverseRegressor(n_members=2)
    with pytest.raises(NotFittedError):
        model.from_front(0)
    assert not hasattr(model, "front_")
    assert repr(model) == "DiverseRegressor(n_members=2)"
    assert "front_" not in model._repr_html_()


def test_the_display(ensemble):
    model = ensemble[0]
    assert repr(model).startswith("<DiverseClassifier(n_members=3, random_state=0): 3 networks, ")
    small = model.from_front(model.front_.reads.map(lambda r: "<b>$x$</b>" in r).idxmax())
    page = small._repr_html_()
    assert "&lt;b&gt;$x$&lt;/b&gt;" in page.split("<details><summary>front_")[0].split("<pre>")[-1]
    assert "<b>$x$" not in page


@given(st.lists(st.tuples(*[st.integers(0, 4)] * 3), min_size=1, max_size=20), st.integers(2, 3))
def test_pareto_ranks_against_brute_force(rows, n_objectives):
    errors = np.array(rows, float)[:, :n_objectives]
    beats = (errors[:, None] <= errors).all(axis=2) & (errors[:, None] < errors).any(axis=2)
    front = [tuple(row) for row in errors[pareto_front(errors)]]
    assert sorted(front) == sorted({tuple(row) for row in errors[~beats.any(axis=0)]})
    ranks, firsts = standings(errors), np.unique(errors, axis=0, return_index=True)[1]
    assert (ranks[:, None] < ranks)[firsts][beats[firsts]].all()


@given(st.integers(0, 1000))
def test_dropping_idle_neurons_changes_no_output(seed):
    rng = np.random.default_rng(seed)
    genes, X = random_genes(rng, 1, 2, 5, 2, density=0.3), rng.normal(size=(5, 2))
    before = oracle.predict(genes, 0, X)
    drop_idle(genes)
    np.testing.assert_array_equal(oracle.predict(genes, 0, X), before)
    assert (live_links(genes)[0, :, 2:].any(axis=0) == genes.active[0]).all()


@pytest.mark.parametrize("gradients", [True, False])
def test_prune_keeps_what_matters(rng, gradients):
    X = rng.normal(size=(1000, 12))
    table = nd.Supervised(X, np.sin(2 * X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=1000))
    # The true network, with three more neurons and every other link, all of them faint.
    genes = dense_layer(rng, 12, 4)
    genes.weight[:] *= 0.02
    genes.gain[:], genes.bias[:], genes.output[0, [0, 4]] = 1, 0, (OUTPUTS.number("sine"), 0)
    genes.weight[0, [0, 4, 4], [0, 1, 12]] = 2, 1, 1
    large = nd.Network(genes)
    links = large.n_links

    class Opaque:
        n_inputs, n_outputs, evaluate = 12, 1, staticmethod(table.evaluate)

    small = nd.prune(large, table if gradients else Opaque(), tolerance=0.1)
    assert table.evaluate(small) <= 1.1 * table.evaluate(large)
    assert small.n_links < links / 2
    assert large.n_links == links
    if gradients:
        assert np.flatnonzero(live_links(small.genes)[0, :, :12].any(axis=0)).tolist() == [0, 1]


def test_a_few_rows_cannot_prove_a_classifier_perfect(rng):
    y = np.arange(90) % 2
    model = nd.DiverseClassifier(n_members=1, random_state=0).fit(rng.normal(y, 0.01)[:, None], y)
    assert model.front_.error.min() == pytest.approx(0.25 / 18, rel=0.05)


def test_a_constant_target_needs_no_links(rng):
    X = rng.normal(size=(200, 4))
    model = nd.DiverseRegressor(n_members=1, effort=0.2, random_state=0).fit(X, np.full(200, 3))
    assert model.networks_[0].n_links == 0
    assert (model.predict(X) == 3).all()
