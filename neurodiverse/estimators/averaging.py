"""From networks' outputs to an ensemble's predictions: probabilities, or scaled targets."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby

import numpy as np

from neurodiverse.network import OVERFLOW, Floats, Genes, Loss, Network, dimensions, predict
from neurodiverse.network.scaling import Doubles
from neurodiverse.parallel import Workers
from neurodiverse.tables import Encoding, Frame

_STACKING_ROWS = 2048  # with fewer, copying the members costs more than tiling the rows for each


def predict_table(
    networks: Sequence[Network],
    encoding: Encoding,
    frame: Frame,
    loss: Loss,
    n_jobs: int | None,
    finish: Callable[[Doubles, Doubles], Doubles],
) -> Doubles:
    """Return some networks' mean prediction for a table, of shape (n_rows, n_outputs).

    `finish` turns some rows' numbers and means into their predictions. Nothing is kept between
    calls, so users may replace or edit the networks.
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
        means[rows] = finish(numbers, predict_mean(members, encoding.encode_numbers(numbers), loss))

    parts = encoding.parts(frame.n_rows, len(networks) * n_outputs)
    if len(parts) == 1:
        fill(parts[0])
    else:
        with Workers(n_jobs) as workers:
            workers.run([partial(fill, part) for part in parts])
    return means


def predict_mean(members: Sequence[Genes], inputs: Floats, loss: Loss) -> Doubles:
    """Return the mean prediction of all the networks in some genes, for encoded rows."""
    return average(np.concatenate([predict(genes, inputs[None]) for genes in members]), loss)


def average(outputs: Floats, loss: Loss) -> Doubles:
    """Turn outputs into probabilities or targets, and average them; overflow counts as 0.

    Parameters
    ----------
    outputs : float32 array of shape (n_networks, n_rows, n_outputs)
    loss : Loss

    Returns
    -------
    float64 array of shape (n_rows, n_outputs)
    """
    values = outputs.astype(np.float64)
    values[~(np.abs(outputs) < OVERFLOW)] = 0
    # NumPy's mean would round a single row otherwise than the same row in a batch.
    return np.asarray(sum(loss.inverse_link(values)) / len(values))


def _stacked(members: Sequence[Genes]) -> Genes:
    return Genes._make(map(np.concatenate, zip(*members, strict=True)))
