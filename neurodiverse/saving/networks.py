"""Networks and policies as model files store them.

A user's own function is stored by its name and a few values, never as code. A network is stored as
its active neurons and live links, for people to read; or `whole`, with every gene, for a pickle.
"""

import base64
import math
from collections.abc import Collection, Sequence
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import Base64Bytes, Field, model_validator

from neurodiverse.evolution.records import (
    Name,
    Real,
    Record,
    ScalingRecord,
    Size,
    Some,
    Stored,
    require,
    store_number,
)
from neurodiverse.functions import ACTIVATIONS, OUTPUTS, REGISTRIES
from neurodiverse.network import Floats, Genes, Network, blank_genes, live_links, used_slots
from neurodiverse.problems.agents import Choice, Choices, Doubles, Observations, Range
from neurodiverse.problems.policy import Policy

_MAX_LINKS = 500_000_000  # possible links in a file's networks: 4.5 GB, at 9 bytes each
_OVERFLOW = 2.0**128 - 2.0**103  # the least number that rounds to infinity as a float32
_NUMERIC_GENES = "gain", "bias", "shape", "weight", "centre"

_Single = Annotated[float, Field(gt=-_OVERFLOW, lt=_OVERFLOW)]
_Singles = Annotated[list[_Single], Field(fail_fast=True)]
_Shape = Annotated[tuple[Size, ...], Field(max_length=32)]
_Start = Annotated[int, Field(gt=-(2**62), lt=2**62)]


class _UserFunction(Record):
    kind: Literal["activation", "output"]
    name: Name
    probe: Some[float]

    def check_registered(self) -> None:
        """Require the function that the file was saved with."""
        registry, needs = REGISTRIES[self.kind], f"it needs the {self.kind} {self.name!r}"
        require(
            self.name in registry.names,
            f"{needs}, which is not registered. A file holds no code, so first call "
            f"nd.register_{self.kind}(function, name={self.name!r}) with the same function",
        )
        require(
            registry[registry.number(self.name)].is_like(self.probe),
            f"{needs}, but the one of that name here computes something else. Register the "
            "function that the model was saved with, in a new process",
        )


class ModelFile(Record):
    """What the body of every model file holds: the users' functions that its model uses."""

    user_functions: tuple[_UserFunction, ...] = ()

    @classmethod
    def holds(cls, kind: str) -> bool:
        """Tell whether this is the record for bodies of some kind."""
        return kind in get_args(cls.model_fields["kind"].annotation)

    def function_names(self, model: Any) -> set[str]:
        """Return the functions that must travel with the model that was stored here."""
        return {function.name for function in self.user_functions}


class _Neuron(Record):
    activation: Name
    output: Name
    gain: _Single
    bias: _Single
    shape: _Single
    sources: Annotated[list[Annotated[int, Field(ge=0, lt=_MAX_LINKS)]], Field(fail_fast=True)]
    weights: _Singles
    centres: _Singles

    @staticmethod
    def store(
        genes: Genes, neuron: int, is_live: NDArray[np.bool_], is_source: NDArray[np.bool_]
    ) -> Stored:
        at = 0, neuron
        gain, bias, shape = _short(np.r_[genes.gain[at], genes.bias[at], genes.shape[at]])
        return {
            "activation": ACTIVATIONS[genes.activation[at]].full_name,
            "output": OUTPUTS[genes.output[at]].full_name,
            "gain": gain,
            "bias": bias,
            "shape": shape,
            "sources": np.flatnonzero(is_live[is_source]).tolist(),
            "weights": _short(genes.weight[at][is_live]),
            "centres": _short(genes.centre[at][is_live]),
        }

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


class _Genes(Record):
    """Every gene of a network, with the links as bits and the numbers as little-endian float32."""

    active: list[bool]
    activations: Some[Name]
    outputs: Some[Name]
    linked: Base64Bytes
    numbers: Base64Bytes

    @staticmethod
    def store(genes: Genes) -> Stored:
        numbers = np.concatenate([getattr(genes, gene).ravel() for gene in _NUMERIC_GENES])
        return {
            "active": genes.active[0].tolist(),
            "activations": [
                ACTIVATIONS[number].full_name for number in genes.activation[0].tolist()
            ],
            "outputs": [OUTPUTS[number].full_name for number in genes.output[0].tolist()],
            "linked": base64.b64encode(np.packbits(genes.linked).tobytes()).decode(),
            "numbers": base64.b64encode(numbers.astype("<f4").tobytes()).decode(),
        }

    def place(self, genes: Genes) -> None:
        arrays = [getattr(genes, gene) for gene in _NUMERIC_GENES]
        ends = np.cumsum([array.size for array in arrays])
        found = len(self.activations), len(self.linked), len(self.numbers)
        wanted = len(self.outputs), math.ceil(genes.linked.size / 8), 4 * ends[-1]
        require(found == wanted, "the genes do not fit the numbers of inputs and neurons")
        genes.active[0] = self.active
        for registry, names, numbers in (
            (ACTIVATIONS, self.activations, genes.activation),
            (OUTPUTS, self.outputs, genes.output),
        ):
            known = {name: registry.number(name) for name in set(names)}
            numbers[0] = [known[name] for name in names]
        bits = np.unpackbits(np.frombuffer(self.linked, np.uint8), count=genes.linked.size)
        genes.linked[:] = bits.reshape(genes.linked.shape)
        for array, end in zip(arrays, ends, strict=True):
            array.ravel()[:] = np.frombuffer(self.numbers, "<f4")[end - array.size : end]


class NetworkRecord(Record):
    """A `Network`. Sources count the inputs, any memory of each hidden slot, and then the slots."""

    n_inputs: Size
    recurrent: bool = False
    scaling: ScalingRecord | None = None
    hidden: list[_Neuron | None] = Field(default_factory=list, fail_fast=True)
    outputs: Some[_Neuron] = Field(default_factory=list)
    genes: _Genes | None = None

    @staticmethod
    def store(network: Network, whole: bool) -> Stored:
        """Return a network's fields."""
        return {
            "n_inputs": network.n_inputs,
            "recurrent": bool(network.recurrent),
            **ScalingRecord.store(network.scaling),
            **({"genes": _Genes.store(network.genes)} if whole else _store_neurons(network)),
        }

    @model_validator(mode="after")
    def _check_spelling(self) -> Self:
        given = self.model_fields_set & {"hidden", "outputs"}
        require(len(given) == (0 if self.genes else 2), "it needs hidden and outputs, or genes")
        require(self.n_outputs > 0, "it needs an output")
        return self

    @property
    def max_hidden(self) -> int:
        """The number of hidden slots."""
        return len(self.genes.active if self.genes else self.hidden)

    @property
    def n_outputs(self) -> int:
        """The number of outputs."""
        return len(self.genes.outputs) - self.max_hidden if self.genes else len(self.outputs)

    @property
    def first_hidden(self) -> int:
        """The number of sources before the hidden slots."""
        return self.n_inputs + self.recurrent * self.max_hidden

    @property
    def max_links(self) -> int:
        """The size of the network's link mask."""
        return (self.max_hidden + self.n_outputs) * (self.first_hidden + self.max_hidden)

    def check_ends(self, n_inputs: int, n_outputs: int, demand: str) -> None:
        """Require the numbers of inputs and outputs that the rest of a model needs."""
        found, wanted = (self.n_inputs, self.n_outputs), (n_inputs, n_outputs)
        require(found == wanted, f"a network has {found} inputs and outputs, but {demand} {wanted}")


class NetworkFile(ModelFile):
    """The body of a file that holds one network."""

    kind: Literal["network"]
    network: NetworkRecord

    @staticmethod
    def store(network: Network, whole: bool = False) -> Stored:
        """Return the body."""
        functions = store_functions(functions_used([network], whole))
        return {"kind": "network", **functions, "network": NetworkRecord.store(network, whole)}

    def restore(self) -> Network:
        """Return the network."""
        return restore_networks([self.network])[0]


class _Choices(Record):
    kind: Literal["choices"]
    shape: _Shape
    dtype: Literal["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
    n: Some[Size]
    start: Some[_Start]

    @staticmethod
    def store(values: Choices) -> Stored:
        arrays = {name: array.ravel().tolist() for name, array in vars(values).items()}
        layout = {"shape": values.n.shape, "dtype": values.start.dtype.name}
        return {"kind": "choices"} | layout | arrays

    def restore(self) -> Choices:
        n, start = _shaped("n", self.n, self.shape), _shaped("start", self.start, self.shape)
        limits = np.iinfo(self.dtype)
        fits = limits.min <= int(start.min()) and int((start + n).max()) - 1 <= limits.max
        require(fits, f"the choices must be numbers of the dtype {self.dtype}")
        return Choices(n.astype(np.int64), start.astype(self.dtype))


class _Observations(Record):
    shape: _Shape
    centre: Some[float]
    scale: Some[Annotated[float, Field(gt=0)]]
    categories: _Choices | None = None

    @staticmethod
    def store(observations: Observations) -> Stored:
        centre, scale, values = observations.centre, observations.scale, observations.categories
        arrays = {"centre": centre.ravel().tolist(), "scale": scale.ravel().tolist()}
        categories = {"categories": _Choices.store(values)} if values else {}
        return {"shape": centre.shape} | arrays | categories

    def restore(self) -> Observations:
        centre = _shaped("centre", self.centre, self.shape)
        categories = self.categories.restore() if self.categories else None
        return Observations(centre, _shaped("scale", self.scale, self.shape), categories)


class _Choice(Record):
    kind: Literal["choice"]
    n: Annotated[Size, Field(ge=2)]
    start: _Start

    @staticmethod
    def store(actions: Choice) -> Stored:
        return {"kind": "choice", "n": int(actions.n), "start": int(actions.start)}

    def restore(self) -> Choice:
        return Choice(self.n, self.start)


class _Range(Record):
    kind: Literal["range"]
    shape: _Shape
    dtype: Literal["float16", "float32", "float64"]
    low: Some[Real]
    high: Some[Real]
    centre: Some[float] | None = None
    scale: Some[Annotated[float, Field(ge=0)]] | None = None

    @staticmethod
    def store(actions: Range) -> Stored:
        given = {name: array for name, array in vars(actions).items() if array is not None}
        arrays = {name: list(map(store_number, array.flat)) for name, array in given.items()}
        layout = {"shape": actions.low.shape, "dtype": actions.low.dtype.name}
        return {"kind": "range"} | layout | arrays

    def restore(self) -> Range:
        low, high = self._bound("low", self.low), self._bound("high", self.high)
        holds_numbers = (low <= high) & (low < np.inf) & (high > -np.inf)
        require(holds_numbers.all(), "no number lies between an action's low and high")
        if self.centre is None or self.scale is None:
            require(self.centre is self.scale, "actions need both a centre and a scale, or neither")
            return Range(low, high)
        centre = _shaped("centre", self.centre, self.shape)
        return Range(low, high, centre, _shaped("scale", self.scale, self.shape))

    def _bound(self, name: str, numbers: list[float]) -> np.ndarray:
        exact = _shaped(name, numbers, self.shape)
        with np.errstate(over="ignore"):
            bound = exact.astype(self.dtype)
        require(np.array_equal(bound, exact), f"{name} must be numbers of the dtype {self.dtype}")
        return bound


class PolicyFile(ModelFile):
    """The body of a file that holds a `Policy`."""

    kind: Literal["policy"]
    observations: _Observations
    actions: Annotated[_Choice | _Choices | _Range, Field(discriminator="kind")]
    network: NetworkRecord

    @staticmethod
    def store(policy: Policy, whole: bool = False) -> Stored:
        """Return the body."""
        records: dict[type, Any] = {Choice: _Choice, Choices: _Choices, Range: _Range}
        record = next(records[kind] for kind in records if isinstance(policy.actions, kind))
        return {
            "kind": "policy",
            **store_functions(functions_used([policy.network], whole)),
            "observations": _Observations.store(policy.observations),
            "actions": record.store(policy.actions),
            "network": NetworkRecord.store(policy.network, whole),
        }

    def restore(self) -> Policy:
        """Return the policy."""
        observations, actions = self.observations.restore(), self.actions.restore()
        self.network.check_ends(observations.centre.size, actions.n_outputs, "the policy needs")
        return Policy(restore_networks([self.network])[0], observations, actions)


def store_functions(names: Collection[str]) -> Stored:
    """Return the fields of a `ModelFile`, given the functions that its model uses."""
    functions = [
        {"kind": kind, "name": function.name, "probe": function.probe}
        for kind, registry in REGISTRIES.items()
        for function in registry
        if function.probe and function.name in names
    ]
    return {"user_functions": functions}


def functions_used(networks: Sequence[Network], whole: bool) -> set[str]:
    """Return the names of the neurons' functions; if `whole`, those of empty slots too."""
    names = set()
    for network in networks:
        is_present = np.r_[network.genes.active[0] | whole, np.ones(network.n_outputs, bool)]
        for kind, registry in REGISTRIES.items():
            numbers = set(getattr(network.genes, kind)[0, is_present].tolist())
            names |= {registry[number].name for number in numbers}
    return names


def restore_networks(records: Sequence[NetworkRecord]) -> list[Network]:
    """Return all the networks of a file, unless they would exhaust memory."""
    n_links = sum(record.max_links for record in records)
    require(n_links <= _MAX_LINKS, f"{n_links:,} possible links pass the limit of {_MAX_LINKS:,}")
    return list(map(_restore, records))


def _store_neurons(network: Network) -> Stored:
    genes = network.genes
    live, active = live_links(genes)[0], genes.active[0]
    slots = used_slots(genes, network.recurrent)[0]
    is_source = np.r_[np.ones(network.n_inputs, bool), np.tile(slots, 1 + network.recurrent)]

    def stored(neuron: int) -> Stored:
        return _Neuron.store(genes, neuron, live[neuron], is_source)

    return {
        "hidden": [stored(i) if active[i] else None for i in np.flatnonzero(slots).tolist()],
        "outputs": list(map(stored, range(len(slots), len(live)))),
    }


def _restore(record: NetworkRecord) -> Network:
    max_hidden = record.max_hidden
    genes = blank_genes(1, record.first_hidden, max_hidden, record.n_outputs)
    if record.genes:
        record.genes.place(genes)
    else:
        genes.active[:] = [neuron is not None for neuron in record.hidden]
        for position, neuron in enumerate([*record.hidden, *record.outputs]):
            if neuron is not None:
                neuron.place(genes, position, record.first_hidden + min(position, max_hidden))
    return Network(genes, record.recurrent, record.scaling.restore() if record.scaling else None)


def _short(values: Floats) -> list[float]:
    """Return numbers of few digits that round to the same float32 values."""
    require(np.isfinite(values).all(), "a network has a gene that is NaN or infinite")
    short = values.astype(str).astype(np.float64)
    # Rounding twice, to a double and then to a float32, spoils a rare shortest spelling.
    return list(np.where(short.astype(np.float32) == values, short, values).tolist())


def _shaped(name: str, numbers: Sequence[float], shape: tuple[int, ...]) -> Doubles:
    require(len(numbers) == math.prod(shape), f"{name} does not have the shape {shape}")
    return np.reshape(numbers, shape)
