"""Running a network on terms."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np

from neurodiverse.evolution.pruning import drop_idle
from neurodiverse.export.definitions import activate, call
from neurodiverse.export.terms import Mark, Term, Value
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.network import OVERFLOW, Genes, Network, is_present, live_links


def as_term(value: Value) -> Any:
    """Return a value as a term, which is what a vector holds."""
    return value if isinstance(value, Term) else Term("add", value, 0.0)


def without_overflow(outputs: Sequence[Value]) -> list[Any]:
    """Count an output that overflows as 0, as estimators and policies do."""
    return [np.where(abs(y) < OVERFLOW, y, 0.0) for y in map(as_term, outputs)]


def run_step(network: Network, inputs: Sequence[Value]) -> tuple[list[Value], list[Term]]:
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
            combined = activate(ACTIVATIONS[genes.activation[at]], x, w, c)
        # A constant stays NumPy's, since plain floats raise where a kernel overflows.
        with np.errstate(all="ignore"):
            a = combined * np.float64(genes.gain[at]) + float(genes.bias[at])
            value = call(OUTPUTS[genes.output[at]], a, float(genes.shape[at]))
        if neuron < genes.active.shape[1]:
            signals[len(inputs) + neuron] = Term("mark", value, Mark("neuron", next(numbers)))
        else:
            outputs.append(value)
    return outputs, list(signals.values())[len(inputs) :]
