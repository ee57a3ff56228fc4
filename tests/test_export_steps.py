"""Exports of recurrent networks, of policies and of users' own functions."""

import numpy as np
import pytest

import neurodiverse as nd
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.network import blank_genes
from neurodiverse.problems.agents import Choice, Observations
from tests.exported import (
    assert_agrees,
    onnx_session,
    run_c,
    run_latex,
    run_onnx,
    run_sympy,
    run_text,
)
from tests.networks import one_neuron
from tests.policies import ACTIONS, episode, play, random_network, random_policy

STEPPING = [run_c, run_onnx, run_text, run_latex]


@pytest.mark.parametrize("run", STEPPING)
@pytest.mark.parametrize(("seed", "max_hidden"), [(0, 5), (1, 5), (2, 5), (3, 0)])
def test_a_recurrent_network_agrees_over_a_sequence(run, seed, max_hidden):
    network, X = random_network(seed, max_hidden=max_hidden), episode((2,))
    assert_agrees(run, network, X, network.predict(X))


def test_the_rows_of_onnx_are_separate_sequences():
    network, sequences = random_network(0), episode((3, 2))
    session = onnx_session(network)
    state, found = np.zeros((3, session.get_inputs()[1].shape[1])), []
    for X in sequences:
        outputs, state = session.run(["targets", "next_state"], {"X": X, "state": state})
        found.append(outputs[-1])
    np.testing.assert_allclose(found, [network.step(X[-1]) for X in sequences], atol=1e-5)


@pytest.mark.parametrize("actions", ["two", "four", "several", "amounts"])
@pytest.mark.parametrize("recurrent", [False, True])
def test_a_policy_takes_the_same_actions(actions, recurrent):
    policy = random_policy(ACTIONS[actions], recurrent=recurrent)
    expected = play(policy, episode())
    assert len(np.unique(expected)) >= np.max(getattr(policy.actions, "n", 40))
    for run in STEPPING if recurrent else [*STEPPING, run_sympy]:
        assert_agrees(run, policy, episode().reshape(40, 4), expected)


@pytest.mark.parametrize("run", [run_c, run_onnx])
def test_an_overflow_counts_as_0_and_the_first_of_equals_is_chosen(run):
    genes = blank_genes(1, 1, 0, 3)
    genes.linked[:], genes.gain[:], genes.weight[0, :, 0] = True, 1, [1, -1e35, -1]
    policy = nd.Policy(nd.Network(genes), Observations(np.zeros(1), np.ones(1)), Choice(3))
    X = np.array([[-1.0], [0], [1]])
    assert run(policy, X, ["x0"], 1).ravel().tolist() == play(policy, X).tolist() == [2, 0, 0]


def test_recurrence_reads_well_and_has_no_closed_formula():
    genes = blank_genes(1, 3, 2, 1)
    genes.active[:], genes.gain[:] = True, 1
    genes.weight[0] = [[1, 1, 0, 0, 0], [2, 0, 0.5, 0, 0], [0, 0, -1, 0, 1]]  # h1 is idle
    genes.linked[:] = genes.weight != 0
    policy = nd.Policy(nd.Network(genes, True), Observations(np.ones(1), np.full(1, 4)), Choice(2))
    assert nd.to_text(policy).splitlines()[1:] == [
        "h2 = 0.5*x0 + 0.5*previous(h2) - 0.5",
        "score0 = -previous(h2) + h2",
        "action = where(score0 > 0, 1, 0)",
    ]
    assert "#define PREDICT_STATE_SIZE 1\n" in nd.to_c(policy)
    with pytest.raises(ValueError, match=r"recurrent links.*to_text, to_latex, to_c or to_onnx"):
        nd.to_sympy(policy)


def banded(x, w, c, n):
    total = 0.0
    for i in range(n):
        is_inside = (x[i] != c[i]) & (abs(x[i]) < 1)
        total = total + np.where(is_inside, w[i] * x[i] ** 3, (x[i] - c[i]) ** 2)
    return total


def notched(a, shape):
    return np.where((a != 0) & (abs(a) <= shape), a**2, (1 + abs(a)) ** -1)


def test_registered_functions_pass_through_every_export(registries, rng):
    nd.register_activation(banded)
    nd.register_output(notched)
    genes, X = one_neuron("banded", "notched", 3), rng.normal(size=(60, 3))
    genes.activation[:], genes.output[:] = ACTIVATIONS.number("banded"), OUTPUTS.number("notched")
    genes.active[:], genes.gain[:], genes.shape[:] = True, 0.5, 0.8
    genes.linked[0] = [[1, 0, 0, 0], [1, 1, 1, 1]]
    genes.weight[:], genes.centre[:], X[:5] = rng.normal(size=genes.weight.shape), 0.25, 0.25
    network = nd.Network(genes)
    for run in [*STEPPING, run_sympy]:
        assert_agrees(run, network, X, network.predict(X))
