"""Tracing: running a whole model on terms, to get the graph that every writer reads.

An ensemble has too many links for a term each. So an activation runs once for each number of
links, on placeholders. There ``x[i]`` is an *item* of a vector, what is done to the items of one
link is done to their vectors, and a total that takes in item after item becomes a *run*. What
does not fit that pattern stays unrolled.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, islice
from typing import Any, Literal, NamedTuple

import numpy as np

from neurodiverse.evolution.pruning import drop_idle
from neurodiverse.export.terms import NEUTRAL, Mark, Powers, Term, Value, as_number, is_term, walk
from neurodiverse.functions import ACTIVATIONS, OUTPUTS, Function, builtin
from neurodiverse.network import OVERFLOW, Floats, Genes, Network, is_present, live_links
from neurodiverse.problems.agents import Choice, Observations, Range
from neurodiverse.problems.policy import Policy
from neurodiverse.tables import Column

Detail = Literal["bare", "printed", "clipped", "full"]
"""A bare graph has no clips or guards, and fills gaps only where training had some. A printed one
adds the clips. A clipped one lacks only guards against overflow: a policy's, and those that the
functions in use do not need."""

# How the items of a run are combined, by the operation that takes them in.
_FOLDS = {op: op for op in NEUTRAL} | {"subtract": "add", "divide": "multiply"}


class Graph(NamedTuple):
    """A model, from the user's columns to its outputs."""

    columns: Sequence[Column]
    outputs: Sequence[Term]
    targets: Sequence[Column]  # each output's name, and its scale if it has one
    meaning: Literal["targets", "probabilities", "actions"] = "targets"
    takes_gaps: bool = True
    state: Sequence[Term] = ()  # what the next step is given; empty unless the model is recurrent
    notes: Sequence[str] = ()  # what a text must add to its equations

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


def mark_outputs(values: Sequence[Value]) -> list[Term]:
    """Return the values as a graph's outputs."""
    return [Term("mark", value, Mark("output", i)) for i, value in enumerate(values)]


def as_term(value: Value) -> Any:
    """Return a value as a term, which is what a vector holds."""
    return value if isinstance(value, Term) else Term("add", value, 0.0)


def without_overflow(outputs: Sequence[Value]) -> list[Any]:
    """Count an output that overflows as 0, as estimators and policies do."""
    return [np.where(abs(y) < OVERFLOW, y, 0.0) for y in map(as_term, outputs)]


def run_genes(
    genes: Genes, inputs: Sequence[Value], numbers: Iterator[int]
) -> tuple[list[Value], list[Term]]:
    """Return one network's outputs, and its hidden neurons, marked with the next of `numbers`."""
    live = live_links(genes)[0]
    signals = dict(enumerate(map(as_term, inputs)))
    outputs = []
    for neuron, is_live in enumerate(live):
        if not is_present(genes, 0, neuron):
            continue
        at = 0, neuron
        combined: Any = 0.0
        if x := [signals[source] for source in np.flatnonzero(is_live).tolist()]:
            w, c = genes.weight[at][is_live], genes.centre[at][is_live]
            combined = _activate(ACTIVATIONS[genes.activation[at]], x, w, c)
        # A constant stays NumPy's, since plain floats raise where a kernel overflows.
        with np.errstate(all="ignore"):
            a = combined * np.float64(genes.gain[at]) + float(genes.bias[at])
            value = run_function(OUTPUTS[genes.output[at]], a, float(genes.shape[at]))
        if neuron < genes.active.shape[1]:
            signals[len(inputs) + neuron] = Term("mark", value, Mark("neuron", next(numbers)))
        else:
            outputs.append(value)
    return outputs, list(signals.values())[len(inputs) :]


@trace.register
def _trace_network(network: Network, detail: Detail) -> Graph:
    inputs = [Term("input", position) for position in range(network.n_inputs)]
    outputs, state = _run_step(network, inputs)
    graph = _plain_graph(network.n_inputs, outputs, "y", state)
    if network.scaling:  # an output's scale decides how many digits its offset needs
        scales = zip(graph.targets, network.scaling.output_scale, strict=True)
        return graph._replace(targets=[replace(y, scale=scale) for y, scale in scales])
    return graph


@trace.register
def _trace_policy(policy: Policy, detail: Detail) -> Graph:
    outputs, state = _run_step(policy.network, _observe(policy.observations))
    scores = without_overflow(outputs) if detail == "full" else outputs
    if isinstance(policy.actions, Range):
        rules = zip(map(as_term, scores), policy.actions.table.tolist(), strict=True)
        actions = [(middle + reach * y).clip(low, high) for y, (middle, reach, low, high) in rules]
    else:
        marked = (Term("mark", y, Mark("score", i)) for i, y in enumerate(scores))
        parts = [policy.actions] if isinstance(policy.actions, Choice) else policy.actions.parts
        actions = [_choose(list(islice(marked, part.n_outputs)), part) for part in parts]
    n_columns = math.prod(policy.observations.shape)
    return _plain_graph(n_columns, actions, "action", state)._replace(meaning="actions")


def _observe(observations: Observations) -> list[Value]:
    """Return the inputs of a policy's network."""
    readings = [Term("input", i) for i in range(math.prod(observations.shape))]
    if observations.categories:
        readings = [
            Term("mark", as_number(readings[i] == value), Mark("value", i, value))
            for i, part in enumerate(observations.categories.parts)
            for value in range(part.start, part.start + part.n)
        ]
    scaling = zip(readings, observations.centre.flat, observations.scale.flat, strict=True)
    return [(x - centre) / scale for x, centre, scale in scaling]


def _choose(scores: Sequence[Any], choice: Choice) -> Any:
    """Return the number of the action that is taken: of equals, the first."""
    start = choice.start
    if choice.n == 2:
        return np.where(scores[0] > 0, start + 1, start)
    greatest = Term("fold", "maximum", Term("vector", *scores))
    action: Any = start + len(scores) - 1
    for i in reversed(range(len(scores) - 1)):
        action = np.where(scores[i] >= greatest, start + i, action)
    return action


def _plain_graph(n_inputs: int, outputs: Sequence[Value], name: str, state: list[Term]) -> Graph:
    names = [name] if len(outputs) == 1 else [f"{name}{i}" for i in range(len(outputs))]
    columns = [Column(f"x{position}", "number") for position in range(n_inputs)]
    targets = [Column(name, "number") for name in names]
    return Graph(columns, mark_outputs(outputs), targets, takes_gaps=False, state=state)


def _run_step(network: Network, inputs: Sequence[Value]) -> tuple[list[Value], list[Term]]:
    """Return a network's outputs and, if it is recurrent, the state for its next step."""
    if not (scaling := network.scaling):
        return _run_neurons(network, inputs)
    columns = zip(inputs, scaling.input_centre, scaling.input_scale, strict=True)
    scaled = [x if (c, s) == (0, 1) else (x - c) / s for x, c, s in columns]
    outputs, state = _run_neurons(network, scaled)
    targets = zip(outputs, scaling.output_centre, scaling.output_scale, strict=True)
    return [y * scale + centre for y, centre, scale in targets], state


def _run_neurons(network: Network, inputs: Sequence[Value]) -> tuple[list[Value], list[Term]]:
    if not network.recurrent:
        return run_genes(network.genes, inputs, count())[0], []
    genes = network.genes.map(np.copy)
    drop_idle(genes, recurrent=True)
    # Idle neurons keep their numbers, as they do in a plot.
    numbers = np.flatnonzero(genes.active[network.genes.active]).tolist()
    previous = (Term("state", position, number) for position, number in enumerate(numbers))
    memory: list[Value] = [next(previous) if is_active else 0.0 for is_active in genes.active[0]]
    outputs, hidden = run_genes(genes, [*inputs, *memory], iter(numbers))
    return outputs, hidden or [as_term(0.0)]  # C has no empty arrays


def run_function(function: Function, *args: Any) -> Any:
    """Run a definition on terms."""
    try:
        value = function.value(*args)
        return as_number(value, type(value)) if isinstance(value, Term) else float(value)
    except (TypeError, AttributeError, IndexError, ValueError) as error:
        raise ValueError(f"The function {function.name!r} cannot be exported: {error}.") from error


def _activate(function: Function, x: Sequence[Term], w: Floats, c: Floats) -> Value:
    """Return an activation's value, given the sources, weights and centres of one link or more."""
    result, steps = _template(function, len(x))
    values: dict[Any, Any] = {}

    def bound(args: Sequence[Any]) -> list[Any]:
        return [values[arg] if isinstance(arg, Term) else arg for arg in args]

    def evaluate(vector: Term, *links: Any) -> Any:
        values.update(zip(_PLACEHOLDERS, links, strict=True))
        for step in _vector_steps(vector):
            values[step] = Term.apply(step.op, *bound(step.args))
        return values[vector]

    for step in steps:
        if step.op == "item":
            vector, i = step.args
            values[step] = evaluate(vector, x[i], float(w[i]), float(c[i]))
        elif step.op == "run":
            op, initial, vector, start, stop = step.args
            tables = Term("table", w[start:stop]), Term("table", c[start:stop])
            body = evaluate(vector, Term("vector", *x[start:stop]), *tables)
            values[step] = Term.apply(op, *bound([initial]), Term("fold", _FOLDS[op], body))
        else:
            values[step] = Term.apply(step.op, *bound(step.args))
    value: Value = bound([result])[0]
    if function.value is builtin.power_product:
        return Term("mark", value, Powers(x, w.tolist()))
    return value


@functools.lru_cache(maxsize=1024)
def _template(function: Function, n: int) -> tuple[Any, list[Term]]:
    """Return an activation's value for `n` links, and the scalar steps to it."""
    x, w, c = ([_Scalar("item", vector, i) for i in range(n)] for vector in _PLACEHOLDERS)
    value = run_function(function, x, w, c, n)
    return value, [term for term in walk([value]) if isinstance(term, _Scalar)]


@functools.lru_cache(maxsize=1024)
def _vector_steps(vector: Term) -> list[Term]:
    steps = walk([vector], lambda term: isinstance(term, _Vector))
    return [term for term in steps if isinstance(term, _Vector) and term.args]


class _Vector(Term):
    """A value for each link."""

    __slots__ = ()


_PLACEHOLDERS = _Vector("x"), _Vector("w"), _Vector("c")


class _Scalar(Term):
    """A term that may also be ``item(vector, i)`` or ``run(op, initial, vector, start, stop)``."""

    __slots__ = ()

    @classmethod
    def apply(cls, op: str, *args: Any) -> Any:
        if op in _FOLDS:
            args = tuple(as_number(arg, cls) for arg in args)
        if op in _FOLDS and is_term(args[1], "item") and (run := _longer_run(op, *args)):
            return cls("run", op, *run)
        links = {arg.args[1] for arg in args if is_term(arg, "item")}
        if len(links) != 1:
            return super().apply(op, *args)
        vectors = [arg.args[0] if is_term(arg, "item") else arg for arg in args]
        return cls("item", _vector(op, *vectors), *links)


@functools.lru_cache(maxsize=1024)
def _vector(op: str, *args: Any) -> Any:
    """Return the very same term at every turn of a loop."""
    return _Vector.apply(op, *args)


def _longer_run(op: str, total: Any, item: Term) -> tuple[Any, ...] | None:
    """If `total` has just taken in the previous item, return the run that takes in this one too."""
    vector, i = item.args
    if is_term(total, "run"):
        run_op, initial, taken, start, stop = total.args
        goes_on = run_op == op and taken is vector and stop == i
        return (initial, vector, start, i + 1) if goes_on else None
    if is_term(total, op) and is_term(total.args[1], "item"):
        initial, (taken, previous) = total.args[0], total.args[1].args
    elif is_term(total, "item"):
        initial, (taken, previous) = NEUTRAL.get(op), total.args
        if taken is not vector and taken.op == op:  # the first turn looked like any other step
            initial, taken = taken.args
    else:
        return None
    starts = taken is vector and previous == i - 1 and not isinstance(initial, _Vector | None)
    return (initial, vector, i - 1, i + 1) if starts else None
