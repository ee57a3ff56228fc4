"""A whole model as terms: what every writer reads."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from neurodiverse.export.networks import as_term, run_step, without_overflow
from neurodiverse.export.terms import Mark, Term, Value
from neurodiverse.network import Network
from neurodiverse.problems.agents import Choice
from neurodiverse.problems.policy import Policy
from neurodiverse.tables import Column

Detail = Literal["bare", "printed", "clipped", "full"]
"""A bare graph has no clips or guards, and fills gaps only where training had some. A printed one
adds the clips. A clipped one lacks only guards against overflow: a policy's, and those that the
functions in use do not need."""


class Graph(NamedTuple):
    """A model, from the user's columns to its outputs."""

    columns: Sequence[Column]
    outputs: Sequence[Term]
    targets: Sequence[Column]  # each output's name, and its scale if it has one
    meaning: Literal["targets", "probabilities", "actions"] = "targets"
    takes_gaps: bool = True
    state: Sequence[Term] = ()  # what the next step is given; empty unless the model is recurrent

    @property
    def roots(self) -> list[Term]:
        """All that one step computes."""
        return [*self.outputs, *self.state]


@functools.singledispatch
def trace(model: Any, detail: Detail) -> Graph:
    """Return a model's graph. Each kind of model registers how."""
    raise TypeError(
        "Expected a Network, such as result.best, a Policy or a fitted estimator, "
        f"not {type(model).__name__}."
    )


@trace.register
def _trace_network(network: Network, detail: Detail) -> Graph:
    inputs = [Term("input", position) for position in range(network.n_inputs)]
    outputs, state = run_step(network, inputs)
    graph = _plain_graph(network, outputs, "y", state)
    if network.scaling:  # an output's scale decides how many digits its offset needs
        scales = zip(graph.targets, network.scaling.output_scale, strict=True)
        return graph._replace(targets=[replace(y, scale=scale) for y, scale in scales])
    return graph


@trace.register
def _trace_policy(policy: Policy, detail: Detail) -> Graph:
    scaling = zip(policy.observations.centre.flat, policy.observations.scale.flat, strict=True)
    inputs = [(Term("input", i) - centre) / scale for i, (centre, scale) in enumerate(scaling)]
    outputs, state = run_step(policy.network, inputs)
    scores = without_overflow(outputs) if detail == "full" else outputs
    if isinstance(policy.actions, Choice):
        actions = [_choose(scores, policy.actions.start)]
    else:
        rules = zip(map(as_term, scores), policy.actions.table.tolist(), strict=True)
        actions = [(middle + reach * y).clip(low, high) for y, (middle, reach, low, high) in rules]
    return _plain_graph(policy.network, actions, "action", state)._replace(meaning="actions")


def _choose(outputs: Sequence[Value], start: int) -> Any:
    """Return the number of the action that a `Choice` takes: of equals, the first."""
    scores: list[Any] = [Term("mark", y, Mark("score", i)) for i, y in enumerate(outputs)]
    if len(scores) == 1:
        return np.where(scores[0] > 0, start + 1, start)
    greatest = Term("fold", "maximum", Term("vector", *scores))
    action: Any = start + len(scores) - 1
    for i in reversed(range(len(scores) - 1)):
        action = np.where(scores[i] >= greatest, start + i, action)
    return action


def _plain_graph(network: Network, outputs: Sequence[Value], name: str, state: list[Term]) -> Graph:
    names = [name] if len(outputs) == 1 else [f"{name}{i}" for i in range(len(outputs))]
    columns = [Column(f"x{position}", "number") for position in range(network.n_inputs)]
    targets = [Column(name, "number") for name in names]
    return Graph(columns, mark_outputs(outputs), targets, takes_gaps=False, state=state)


def mark_outputs(values: Sequence[Value]) -> list[Term]:
    """Return the values as a graph's outputs."""
    return [Term("mark", value, Mark("output", i)) for i, value in enumerate(values)]
