"""A whole model as terms: what every writer reads."""

import functools
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, Literal, NamedTuple

import numpy as np

from neurodiverse.export.definitions import activate, call
from neurodiverse.export.terms import Mark, Term, Value
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.network import Network, is_present, live_links
from neurodiverse.tables import Column

Detail = Literal["bare", "clipped", "full"]
"""A bare graph has no clips or guards. Only a full one fills gaps where training had none."""


class Graph(NamedTuple):
    """A model, from the user's columns to its outputs."""

    columns: Sequence[Column]
    outputs: Sequence[Term]
    targets: Sequence[Column]  # each output's name, and its scale if it has one
    are_probabilities: bool = False
    takes_gaps: bool = True


@functools.singledispatch
def trace(model: Any, detail: Detail) -> Graph:
    """Return a model's graph. Each kind of model registers how."""
    raise TypeError(f"Expected a Network or a fitted estimator, not {type(model).__name__}.")


@trace.register
def _trace_network(network: Network, detail: Detail) -> Graph:
    inputs = [Term("input", position) for position in range(network.n_inputs)]
    outputs = mark_outputs(run_network(network, inputs, count()))
    names = ["y"] if len(outputs) == 1 else [f"y{i}" for i in range(len(outputs))]
    columns = [Column(f"x{position}", "number") for position in range(len(inputs))]
    return Graph(columns, outputs, [Column(name, "number") for name in names], takes_gaps=False)


def mark_outputs(values: Sequence[Value]) -> list[Term]:
    """Return the values as a graph's outputs."""
    return [Term("mark", value, Mark("output", i)) for i, value in enumerate(values)]


def as_term(value: Value) -> Any:
    """Return a value as a term, which is what a vector holds."""
    return value if isinstance(value, Term) else Term("add", value, 0.0)


def run_network(network: Network, inputs: Sequence[Value], numbers: Iterator[int]) -> list[Value]:
    """Return a network's outputs. Its hidden neurons are marked with the next of `numbers`."""
    genes, live = network.genes, live_links(network.genes)[0]
    signals = dict(enumerate(map(as_term, inputs)))
    outputs = []
    for neuron, is_live in enumerate(live):
        if not is_present(genes, 0, neuron):
            continue
        at = 0, neuron
        combined: Value = 0.0
        if x := [signals[source] for source in np.flatnonzero(is_live).tolist()]:
            w, c = genes.weight[at][is_live], genes.centre[at][is_live]
            combined = activate(ACTIVATIONS[genes.activation[at]], x, w, c)
        # As a term even if it is constant, since plain floats raise where a kernel overflows.
        a = as_term(float(genes.gain[at]) * combined + float(genes.bias[at]))
        value = call(OUTPUTS[genes.output[at]], a, float(genes.shape[at]))
        if neuron < genes.active.shape[1]:
            signals[len(inputs) + neuron] = Term("mark", value, Mark("neuron", next(numbers)))
        else:
            outputs.append(value)
    return outputs
