"""Where an activation's derivative sends the loss's slopes, for its i-th live link."""

from typing import Any, NamedTuple

from neurodiverse.jit import inline
from neurodiverse.simd import Lanes, add_to_sum, load, store


class Back(NamedTuple):
    """Pointers to one neuron's running sums, and to the slopes by its sources on one tile."""

    weight_sums: Any
    centre_sums: Any
    source_slopes: Any
    sources: Any
    n_inputs: int


@inline
def to_weight(back: Back, i: int, slope: Lanes, factor: float = 1) -> None:
    """Add ``factor * slope`` to the slope by a weight."""
    add_to_sum(back.weight_sums, i, slope, factor)


@inline
def to_centre(back: Back, i: int, slope: Lanes, factor: float = 1) -> None:
    """Add ``factor * slope`` to the slope by a centre."""
    add_to_sum(back.centre_sums, i, slope, factor)


@inline
def to_input(back: Back, i: int, slope: Lanes) -> None:
    """Add to the slope by a link's source, if that is a hidden neuron."""
    source = back.sources[i]
    if source >= back.n_inputs:
        store(back.source_slopes, source, load(back.source_slopes, source) + slope)
