"""What users do with networks: join them, share them among threads, and pass them masked arrays."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import neurodiverse as nd
from neurodiverse.problems import WORST
from tests.policies import ACTIONS, random_network, random_policy


@pytest.mark.parametrize("recurrent", [False, True])
def test_joined_networks_predict_what_they_did(rng, recurrent):
    networks = [
        random_network(seed, max_hidden=n, density=0.8, recurrent=recurrent)
        for seed, n in enumerate([2, 5, 0, 1, 5])
    ]
    joined = nd.Population([nd.Population(iter(networks[:3])), *networks[3:]])
    X = rng.normal(size=(9, 2))
    np.testing.assert_allclose(joined.predict(X), [one.predict(X) for one in networks], atol=1e-6)
    assert [one.n_links for one in joined] == [one.n_links for one in networks]
    assert not np.shares_memory(nd.Population(networks[:1]).genes.bias, networks[0].genes.bias)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (random_network(0, n_inputs=3), "item 0 has n_inputs=2, but item 1 has n_inputs=3"),
        (random_network(0, n_outputs=1), "n_outputs=1"),
        (random_network(0, recurrent=False), "recurrent=False"),
        ("text", "list of one or more networks"),
    ],
)
def test_networks_that_cannot_be_joined_are_refused(other, message):
    with pytest.raises((ValueError, TypeError), match=message):
        nd.Population([random_network(0), other])


@pytest.mark.parametrize("kind", [nd.Network, nd.Population])
@pytest.mark.parametrize("genes", [[], None, random_network(0)])
def test_what_is_no_genes_is_refused(kind, genes):
    with pytest.raises(TypeError, match="network"):
        kind(genes)


@pytest.fixture
def threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(4) as pool:
        yield pool
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("kind", ["step", "four", "amounts"])
def test_threads_can_share_a_network_or_a_policy(kind, threads, rng):
    if kind == "step":
        call = random_network(1, n_inputs=4, density=0.9, recurrent=False).step
    else:
        call = random_policy(ACTIONS[kind], shape=(4,), recurrent=False)

    def run(rows):
        return [call(row) for row in rows]

    X = rng.normal(size=(4, 3000, 4))
    np.testing.assert_array_equal(list(threads.map(run, X)), list(map(run, X)))


MASKED = np.ma.masked_equal([[1, 2], [3, -999]], -999)
NETWORK = random_network(0, recurrent=False)


@pytest.mark.parametrize(
    "call",
    [
        NETWORK.predict,
        lambda X: NETWORK.predict(list(X)),
        lambda X: NETWORK.step(X[1]),
        lambda X: nd.Population([NETWORK]).predict(X[None]),
        lambda X: nd.Population([NETWORK]).predict([X]),
        lambda X: random_policy(ACTIONS["four"])(X),
        lambda X: nd.Supervised(X, [1, 2]).evaluate(random_network(0, n_outputs=1)),
    ],
)
def test_a_masked_value_is_refused_and_an_empty_mask_changes_nothing(call):
    with pytest.raises(ValueError, match=r"finite(.|\n)*masked"):
        call(MASKED)
    np.testing.assert_array_equal(call(np.ma.array(MASKED.data, mask=False)), call(MASKED.data))


def test_a_masked_loss_is_the_worst():
    pair = nd.Population([NETWORK, NETWORK])
    each = nd.Objective(lambda network: np.ma.masked_all(3).mean(), 2, 2)
    assert each.evaluate(pair).tolist() == [WORST, WORST]
    both = nd.Objective(lambda population: MASKED[1], 2, 2, vectorized=True)
    assert both.evaluate(pair).tolist() == [3, WORST]
