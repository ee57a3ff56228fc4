"""The genome: a whole population as a few arrays."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurodiverse.jit import helper, inline
from neurodiverse.simd import copy_row

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]
Errors = NDArray[np.float64]


class Genes(NamedTuple):
    """The genes of some networks, which the first axis of every array runs over.

    The neurons are ``max_hidden`` hidden slots and then the outputs. The sources are the inputs and
    then the hidden slots. A neuron reads the inputs and the active hidden neurons before it; its
    other links are kept but ignored. It emits ``output(gain * activation + bias, shape)``.

    Attributes
    ----------
    active : bool array of shape (n_networks, max_hidden)
        Which hidden slots hold a neuron.
    activation, output : int32 array of shape (n_networks, n_neurons)
        The functions' numbers in their registries.
    gain, bias, shape : float32 array of shape (n_networks, n_neurons)
    linked : bool array of shape (n_networks, n_neurons, n_sources)
    weight, centre : float32 array of shape (n_networks, n_neurons, n_sources)
    """

    active: NDArray[np.bool_]
    activation: NDArray[np.int32]
    output: NDArray[np.int32]
    gain: Floats
    bias: Floats
    shape: Floats
    linked: NDArray[np.bool_]
    weight: Floats
    centre: Floats

    def map(self, function: Callable[[Any], Any]) -> Genes:
        """Apply a function to every array."""
        return Genes(*map(function, self))


@functools.lru_cache
def _layout(n_networks: int, n_inputs: int, max_hidden: int, n_outputs: int) -> list[Any]:
    neurons = (n_networks, max_hidden + n_outputs)
    links = (*neurons, n_inputs + max_hidden)
    return [
        ((n_networks, max_hidden), np.dtype(np.bool_)),
        *[(neurons, np.dtype(np.int32))] * 2,
        *[(neurons, np.dtype(np.float32))] * 3,
        (links, np.dtype(np.bool_)),
        *[(links, np.dtype(np.float32))] * 2,
    ]


def blank_genes(n_networks: int, n_inputs: int, max_hidden: int, n_outputs: int) -> Genes:
    """Return genes that are all zero."""
    layout = _layout(n_networks, n_inputs, max_hidden, n_outputs)
    return Genes(*(np.zeros(shape, dtype) for shape, dtype in layout))


def empty_like(genes: Genes, n_networks: int) -> Genes:
    """Allocate room for some networks like these, which `copy_network` must fill."""
    return Genes(*[np.empty(*kind) for kind in _layout(n_networks, *dimensions(genes))])


def join_genes(parts: Sequence[Genes], recurrent: bool) -> Genes:
    """Put some genes one after another, each widened to the most hidden slots among them."""
    most = max(dimensions(part)[1] for part in parts)
    widened = (
        part if dimensions(part)[1] == most else resize_genes(part, most, recurrent, recurrent)
        for part in parts
    )
    return Genes._make(map(np.concatenate, zip(*widened, strict=True)))


def resize_genes(genes: Genes, max_hidden: int, was_recurrent: bool, recurrent: bool) -> Genes:
    """Copy networks into another number of hidden slots, so that they predict what they did.

    New slots are empty, and come last. If there are fewer, each network's neurons move to the
    first ones, in order.

    Parameters
    ----------
    genes : Genes
    max_hidden : int
    was_recurrent, recurrent : bool
        Whether `genes` and the copies are recurrent. A new memory has no links.

    Returns
    -------
    Genes

    Raises
    ------
    ValueError
        If a network needs more slots, or would lose its memory.
    """
    if was_recurrent and not recurrent:
        raise ValueError("A recurrent network cannot be made feed-forward.")
    first_hidden, n_slots, n_outputs = dimensions(genes)
    n_networks, n_inputs = len(genes.active), first_hidden - was_recurrent * n_slots
    resized = blank_genes(n_networks, n_inputs + recurrent * max_hidden, max_hidden, n_outputs)

    def positions(slots: Indices, like: Genes) -> tuple[Indices, ...]:
        """Index the links among the inputs, some slots of each network, and the outputs."""
        first_slot, first_output, _ = dimensions(like)
        inputs = np.tile(np.arange(n_inputs), (n_networks, 1))
        outputs = np.tile(first_output + np.arange(n_outputs), (n_networks, 1))
        memory = [n_inputs + slots] if was_recurrent else []
        neurons = np.hstack([slots, outputs])
        sources = np.hstack([inputs, *memory, first_slot + slots])
        return np.arange(n_networks)[:, None, None], neurons[:, :, None], sources[:, None]

    first_slots = np.tile(np.arange(min(n_slots, max_hidden)), (n_networks, 1))
    kept = _kept_slots(genes, max_hidden, was_recurrent) if max_hidden < n_slots else first_slots
    old, new = positions(kept, genes), positions(first_slots, resized)
    resized.active[:, : kept.shape[1]] = np.take_along_axis(genes.active, kept, axis=1)
    for target, source in zip(resized[1:], genes[1:], strict=True):
        target[new[: target.ndim]] = source[old[: source.ndim]]
    return resized


def _kept_slots(genes: Genes, max_hidden: int, recurrent: bool) -> Indices:
    """Return `max_hidden` slots of each network: those in use, and then empty ones."""
    used = used_slots(genes, recurrent)
    n_needed = used.sum(axis=1).max(initial=0)
    if n_needed > max_hidden:
        raise ValueError(f"A network uses {n_needed} hidden slots, but max_hidden is {max_hidden}.")
    return np.argsort(~used, axis=1, kind="stable")[:, :max_hidden]


@helper
def copy_network(target: Genes, to: int, source: Genes, network: int) -> None:
    """Overwrite one network with another of the same dimensions."""
    copy_row(target.active, to, source.active, network)
    copy_row(target.activation, to, source.activation, network)
    copy_row(target.output, to, source.output, network)
    copy_row(target.gain, to, source.gain, network)
    copy_row(target.bias, to, source.bias, network)
    copy_row(target.shape, to, source.shape, network)
    copy_row(target.linked, to, source.linked, network)
    copy_row(target.weight, to, source.weight, network)
    copy_row(target.centre, to, source.centre, network)


def check_layout(genes: Genes) -> None:
    """Require arrays that fit each other, since kernels check no bounds."""
    if not isinstance(genes, Genes):
        raise TypeError(f"genes must be Genes, such as network.genes, not {genes!r:.200}.")
    if genes.active.ndim != 2 or genes.weight.ndim != 3 or min(dimensions(genes)[::2]) < 1:
        raise ValueError("The genes must describe networks with an input and an output.")
    layout = _layout(len(genes.active), *dimensions(genes))
    for name, array, (shape, dtype) in zip(Genes._fields, genes, layout, strict=True):
        if array.shape != shape or array.dtype != dtype or not array.flags.c_contiguous:
            raise ValueError(
                f"genes.{name} must be a contiguous {dtype} array of shape {shape}, "
                f"not {array.dtype} of shape {array.shape}."
            )


@inline
def dimensions(genes: Genes) -> tuple[int, int, int]:
    """Return the numbers of inputs, hidden slots and outputs."""
    max_hidden = genes.active.shape[1]
    return genes.weight.shape[2] - max_hidden, max_hidden, genes.weight.shape[1] - max_hidden


@inline
def is_present(genes: Genes, network: int, neuron: int) -> bool:
    """Tell whether a neuron is an output or an active hidden one."""
    return neuron >= genes.active.shape[1] or bool(genes.active[network, neuron])


def live_links(genes: Genes) -> NDArray[np.bool_]:
    """Return the links that carry a signal, of shape (n_networks, n_neurons, n_sources)."""
    n_inputs, max_hidden, n_outputs = dimensions(genes)
    live = genes.linked.copy()
    live[:, :max_hidden] &= genes.active[:, :, None]
    live[:, :, n_inputs:] &= genes.active[:, None, :] & _earlier_slots(max_hidden, n_outputs)
    return live


def used_slots(genes: Genes, recurrent: bool) -> NDArray[np.bool_]:
    """Return the slots that hold a neuron or whose memory is read, of the shape of `active`."""
    if not recurrent:
        return genes.active.copy()
    first_hidden, max_hidden, _ = dimensions(genes)
    # An empty slot's memory is 0, which still counts in a distance or a product.
    is_read = live_links(genes)[:, :, first_hidden - max_hidden : first_hidden].any(axis=1)
    return np.asarray(genes.active | is_read)


def needed_neurons(genes: Genes, recurrent: bool) -> NDArray[np.bool_]:
    """Return the neurons that reach an output, at once or later, of the shape of `gain`."""
    first_hidden, max_hidden, _ = dimensions(genes)
    live = live_links(genes)
    reads = live[:, :, first_hidden:]
    if recurrent:
        remembers = live[:, :, first_hidden - max_hidden : first_hidden]
        reads = reads | (remembers & genes.active[:, None])
    needed = np.zeros(genes.gain.shape, bool)
    needed[:, max_hidden:] = True
    while (found := (reads & needed[:, :, None]).any(axis=1) & ~needed[:, :max_hidden]).any():
        needed[:, :max_hidden] |= found
    return needed


@functools.lru_cache
def _earlier_slots(max_hidden: int, n_outputs: int) -> NDArray[np.bool_]:
    return np.tri(max_hidden + n_outputs, max_hidden, -1, dtype=bool)
