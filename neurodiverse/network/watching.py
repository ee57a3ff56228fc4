"""Noting which inputs a user's code gives a network, so that the search can fit neurons to them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from numpy.typing import ArrayLike

from neurodiverse.network.genes import Genes
from neurodiverse.network.scaling import Numbers
from neurodiverse.network.steps import Stepper, Steps

_MOST_ROWS, _MOST_OF_A_CALL = 20_000, 1024  # that are noted

_WATCHED: ContextVar[tuple[Genes, list[Numbers]] | None] = ContextVar("watched", default=None)


@contextmanager
def watching(genes: Genes) -> Iterator[list[Numbers]]:
    """Collect matrices of the rows that new copies of one network get, in this thread."""
    seen: list[Numbers] = []
    token = _WATCHED.set((genes, seen))
    try:
        yield seen
    finally:
        _WATCHED.reset(token)


def note_inputs(genes: Genes, inputs: Numbers) -> None:
    """Note some inputs, of shape (..., n_inputs), if these genes are being watched."""
    if (seen := _notes_for(genes)) is not None:
        rows = inputs.reshape(-1, inputs.shape[-1])
        rows = rows[:: 1 + len(rows) // _MOST_OF_A_CALL | 1]
        if len(seen) * len(rows) < _MOST_ROWS:
            seen.append(rows.astype(np.float64))


def new_stepper(steps: Steps, is_single: bool) -> Stepper:
    """Return a stepper, which notes its inputs only if it is made while it is watched."""
    return (Stepper if _notes_for(steps.genes) is None else _WatchedStepper)(steps, is_single)


class _WatchedStepper(Stepper):
    def step(self, x: ArrayLike) -> Numbers:
        outputs = super().step(x)
        note_inputs(self._steps.genes, self._steps.inputs)
        return outputs


def _notes_for(genes: Genes) -> list[Numbers] | None:
    watched = _WATCHED.get()  # the loss may run other networks too, such as an opponent
    return watched[1] if watched and np.array_equal(watched[0].weight, genes.weight) else None
