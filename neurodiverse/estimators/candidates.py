"""New neurons, drawn from the pool and chosen by how much of the residual they explain."""

import numpy as np
from numpy.typing import NDArray

from neurodiverse.evolution.space import Rules
from neurodiverse.functions import ACTIVATIONS
from neurodiverse.jit import kernel
from neurodiverse.network import Errors, Floats, Genes, Indices, blank_genes, predict
from neurodiverse.simd import WIDTH

_SMOOTHEST, _SHARPEST = 0.7, 4.0  # how much a new activation varies over the rows


def draw_candidates(
    n: int,
    signals: Floats,
    residuals: Errors,
    rules: Rules,
    sparse_share: float,
    rng: np.random.Generator,
) -> Genes:
    """Draw networks of a single neuron, each placed on a row that is fitted badly.

    Parameters
    ----------
    n : int
    signals : array of shape (n_rows, n_signals)
        What the neurons may read.
    residuals : array of shape (n_rows, n_outputs)
    rules : Rules
    sparse_share : float
        The share of neurons that read only some of the signals.
    rng : numpy.random.Generator
    """
    n_signals = signals.shape[1]
    signals = np.ascontiguousarray(signals)
    misfit = (np.square(residuals).sum(axis=1) + 1e-12).cumsum()
    anchors = signals[misfit.searchsorted(misfit[-1] * rng.random(n))]
    activation, output = rules.pairs[rng.integers(rules.n_hidden_pairs, size=n)].T
    density = np.where(rng.random(n) < sparse_share, n_signals ** -rng.random(n), 1)
    is_distance = ACTIVATIONS.refines_extra[activation, None]
    weights = rng.normal(size=(n, n_signals))

    genes = blank_genes(n, n_signals, 0, 1)
    genes.linked[:, 0] = rng.random((n, n_signals)) < density[:, None]
    genes.linked[np.arange(n), 0, rng.integers(n_signals, size=n)] = True
    genes.weight[:, 0] = np.where(is_distance, 1 + 0.3 * weights, weights)
    genes.activation[:, 0], genes.centre[:, 0] = activation, anchors
    genes.gain[:], genes.shape[:] = 1, 0.9

    # Scale by the weights, then by the gain for whatever part an activation does not pass on.
    spread = _SMOOTHEST * (_SHARPEST / _SMOOTHEST) ** rng.random(n)
    genes.weight[:] *= (spread / _spread(genes, signals, anchors)[0])[:, None, None]
    reached, at_anchor = _spread(genes, signals, anchors)
    genes.gain[:, 0] = spread / reached
    genes.bias[:, 0] = -genes.gain[:, 0] * at_anchor
    genes.output[:, 0] = output
    return genes


def _spread(genes: Genes, signals: Floats, anchors: Floats) -> tuple[Floats, Floats]:
    """Return how far each activation strays from its value at the anchor, and that value."""
    at_anchor = neuron_values(genes, anchors[:, None])[:, :, 0]
    strays = neuron_values(genes, signals[None, :WIDTH])[:, :, 0] - at_anchor
    return np.maximum(np.sqrt(np.vecdot(strays, strays) / strays.shape[1]), 0.05), at_anchor[:, 0]


def neuron_values(genes: Genes, signals: Floats) -> Floats:
    """Return values of shape (n_networks, n_rows, n_neurons); one out of all scale becomes 0."""
    values = predict(genes, np.ascontiguousarray(signals), n_last=genes.gain.shape[1])
    return np.where(np.abs(values) < 1e6, values, np.float32(0))


def choose_candidates(n: int, values: Floats, residuals: Errors) -> Indices:
    """Pick `n` rows of `values` in turn, each for the residual that only it explains."""
    centred = values.astype(np.float64)
    centred -= centred.mean(axis=1, keepdims=True)
    chosen = np.empty(n, np.intp)
    _choose(centred @ centred.T, centred @ residuals, np.zeros(len(values), np.bool_), chosen)
    return chosen


@kernel
def _choose(overlaps: Errors, reach: Errors, is_taken: NDArray[np.bool_], chosen: Indices) -> None:
    """Choose greedily, removing each choice from the candidates' products, with a ridge of 1."""
    for turn in range(len(chosen)):
        best, most = -1, 0.0
        for one in range(len(reach)):
            gain = 0.0
            for output in range(reach.shape[1]):
                gain += reach[one, output] * reach[one, output]
            gain /= max(overlaps[one, one], 0.0) + 1
            if not is_taken[one] and (best < 0 or gain > most):
                best, most = one, gain
        chosen[turn], is_taken[best] = best, True
        for one in range(len(reach)):
            if not is_taken[one]:
                share = overlaps[best, one] / (max(overlaps[best, best], 0.0) + 1)
                for output in range(reach.shape[1]):
                    reach[one, output] -= share * reach[best, output]
                for other in range(len(reach)):
                    overlaps[one, other] -= share * overlaps[best, other]
