"""From networks' outputs to what an ensemble expects: probabilities, or scaled targets."""

from collections.abc import Callable, Sequence
from itertools import groupby

import joblib
import numpy as np
from numpy.typing import NDArray

from neurodiverse.jit import inline, kernel
from neurodiverse.network import OVERFLOW, Floats, Genes, Loss, Network, dimensions, predict
from neurodiverse.tables import Encoding, Frame

Means = NDArray[np.float64]

_STACKING_ROWS = 2048  # with fewer, copying the members costs more than tiling the rows for each


def expect_table(
    networks: Sequence[Network],
    encoding: Encoding,
    frame: Frame,
    loss: Loss,
    n_jobs: int | None,
    offset: Callable[[Means], Means] | None = None,
) -> Means:
    """Return some networks' mean expectation for a table, of shape (n_rows, n_outputs).

    `offset` gives what to add for some rows' numbers. Nothing is kept between calls, so users
    may replace or edit the networks.
    """
    if not networks:
        raise ValueError("networks_ must hold at least one network.")
    members = [network.genes for network in networks]
    n_inputs, n_outputs = encoding.n_inputs, networks[0].n_outputs
    if any(dimensions(genes)[::2] != (n_inputs, n_outputs) for genes in members):
        raise ValueError(f"networks_ must all have {n_inputs} inputs, and the same outputs.")
    if frame.n_rows >= _STACKING_ROWS:
        members = [_stacked(list(alike)) for _, alike in groupby(members, dimensions)]
    means = np.empty((frame.n_rows, n_outputs))

    def fill(rows: slice) -> None:
        numbers = encoding.to_numbers(frame.take(rows))
        means[rows] = expect(members, encoding.encode_numbers(numbers), loss)
        if offset:
            means[rows] += offset(numbers)

    parts = encoding.parts(frame.n_rows, len(networks) * n_outputs)
    if len(parts) == 1:
        fill(parts[0])
    else:
        joblib.Parallel(n_jobs, prefer="threads", require="sharedmem")(
            map(joblib.delayed(fill), parts)
        )
    return means


def _stacked(members: Sequence[Genes]) -> Genes:
    return Genes._make(map(np.concatenate, zip(*members, strict=True)))


def expect(members: Sequence[Genes], inputs: Floats, loss: Loss) -> Means:
    """Return the mean expectation of all the networks in some genes, for encoded rows."""
    return average(np.concatenate([predict(genes, inputs[None]) for genes in members]), loss)


def average(outputs: Floats, loss: Loss) -> Means:
    """Turn outputs into probabilities or targets, and average them; overflow counts as 0.

    Parameters
    ----------
    outputs : float32 array of shape (n_networks, n_rows, n_outputs)
    loss : {"log", "squared"}

    Returns
    -------
    float64 array of shape (n_rows, n_outputs)
    """
    means = np.zeros(outputs.shape[1:])
    _average(np.ascontiguousarray(outputs), loss == "log", np.empty(outputs.shape[2]), means)
    return means


@kernel
def _average(outputs: Floats, are_logits: bool, values: Means, means: Means) -> None:
    n_networks, n_rows, n_outputs = outputs.shape
    for row in range(n_rows):
        for network in range(n_networks):
            for i in range(n_outputs):
                output = outputs[network, row, i]
                values[i] = output if abs(output) < OVERFLOW else 0
            if are_logits:
                _softmax(values)
            for i in range(n_outputs):
                means[row, i] += values[i]
        for i in range(n_outputs):
            means[row, i] /= n_networks


@inline
def _softmax(values: Means) -> None:
    """Turn logits into probabilities in place; a single one competes with a logit of 0."""
    if len(values) == 1:
        values[0] = 1 / (1 + np.exp(-values[0]))
        return
    top, total = values[0], 0.0
    for i in range(1, len(values)):
        top = max(top, values[i])
    for i in range(len(values)):
        values[i] = np.exp(np.float32(values[i] - top))
        total += values[i]
    share = 1 / total
    for i in range(len(values)):
        values[i] *= share
