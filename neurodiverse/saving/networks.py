"""A network as a model file stores it: only its active neurons and live links."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from neurodiverse.evolution.records import Activation, Output, Record, Size, Some, Stored, require
from neurodiverse.evolution.space import MAX_LINKS
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.network import Floats, Genes, Network, blank_genes, live_links

_OVERFLOW = 2.0**128 - 2.0**103  # the least number that rounds to infinity as a float32
_Single = Annotated[float, Field(gt=-_OVERFLOW, lt=_OVERFLOW)]
_Singles = Annotated[list[_Single], Field(fail_fast=True)]


class _Neuron(Record):
    activation: Activation
    output: Output
    gain: _Single
    bias: _Single
    shape: _Single
    sources: Annotated[list[Annotated[int, Field(ge=0, lt=MAX_LINKS)]], Field(fail_fast=True)]
    weights: _Singles
    centres: _Singles

    def place(self, genes: Genes, neuron: int, n_readable: int) -> None:
        sources = np.array(self.sources, np.intp)
        require(
            len(sources) == len(self.weights) == len(self.centres),
            f"neuron {neuron} needs a weight and a centre for each source",
        )
        require(
            (np.diff(sources, append=n_readable) > 0).all(),
            f"the sources of neuron {neuron} must rise, and stay below {n_readable}",
        )
        at = 0, neuron
        genes.activation[at] = ACTIVATIONS.number(self.activation)
        genes.output[at] = OUTPUTS.number(self.output)
        genes.gain[at], genes.bias[at], genes.shape[at] = self.gain, self.bias, self.shape
        genes.linked[at][sources] = True
        genes.weight[at][sources], genes.centre[at][sources] = self.weights, self.centres


class NetworkRecord(Record):
    """A `Network`. Sources count the inputs, and then the hidden neurons."""

    n_inputs: Size
    hidden: Annotated[list[_Neuron], Field(fail_fast=True)]
    outputs: Some[_Neuron]

    @staticmethod
    def store(network: Network) -> Stored:
        """Return a network's fields."""
        genes, live = network.genes.map(lambda array: array[0]), live_links(network.genes)[0]
        is_source = np.r_[np.ones(network.n_inputs, bool), genes.active]
        present = np.flatnonzero(np.r_[genes.active, np.ones(network.n_outputs, bool)])
        neurons = []
        for neuron, pair in zip(present, network.hidden_pairs + network.output_pairs, strict=True):
            shaping = _short(np.r_[genes.gain[neuron], genes.bias[neuron], genes.shape[neuron]])
            neurons.append(
                dict(zip(("activation", "output"), pair, strict=True))
                | dict(zip(("gain", "bias", "shape"), shaping, strict=True))
                | {
                    "sources": np.flatnonzero(live[neuron, is_source]).tolist(),
                    "weights": _short(genes.weight[neuron, live[neuron]]),
                    "centres": _short(genes.centre[neuron, live[neuron]]),
                }
            )
        hidden, outputs = neurons[: network.n_hidden], neurons[network.n_hidden :]
        return {"n_inputs": network.n_inputs, "hidden": hidden, "outputs": outputs}

    @property
    def max_links(self) -> int:
        """The size of the network's link mask."""
        return (len(self.hidden) + len(self.outputs)) * (self.n_inputs + len(self.hidden))


def restore_networks(records: Sequence[NetworkRecord]) -> list[Network]:
    """Return all the networks of a file, unless they would exhaust memory."""
    n_links = sum(record.max_links for record in records)
    require(n_links <= MAX_LINKS, f"{n_links:,} possible links pass the limit of {MAX_LINKS:,}")
    return list(map(_restore, records))


def _restore(record: NetworkRecord) -> Network:
    n_hidden = len(record.hidden)
    genes = blank_genes(1, record.n_inputs, n_hidden, len(record.outputs))
    genes.active[:] = True
    for position, neuron in enumerate(record.hidden + record.outputs):
        neuron.place(genes, position, record.n_inputs + min(position, n_hidden))
    return Network(genes)


def _short(values: Floats) -> list[float]:
    """Return numbers of few digits that round to the same float32 values."""
    require(np.isfinite(values).all(), "a network has a gene that is NaN or infinite")
    short = values.astype(str).astype(np.float64)
    # Rounding twice, to a double and then to a float32, spoils a rare shortest spelling.
    return list(np.where(short.astype(np.float32) == values, short, values).tolist())


class NetworkFile(Record):
    """The body of a file that holds one network."""

    kind: Literal["network"]
    network: NetworkRecord

    @staticmethod
    def store(network: Network) -> Stored:
        """Return the body."""
        return {"kind": "network", "network": NetworkRecord.store(network)}

    def restore(self) -> Network:
        """Return the network."""
        return restore_networks([self.network])[0]
