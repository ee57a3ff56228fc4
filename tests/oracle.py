"""The networks' meaning in plain float64 NumPy, written apart from the library's definitions."""

import numpy as np
from scipy.special import expit

from neurodiverse import functions

# x has shape (n_rows, n_links); w and c have shape (n_links,).
ACTIVATIONS = {
    "inner_product": lambda x, w, c: x @ w,
    "euclidean": lambda x, w, c: np.linalg.norm(w - x, axis=1),
    "product": lambda x, w, c: np.prod(3 * w * x, axis=1),
    "subtractive": lambda x, w, c: np.sum((w * x)[:, :1] - (w * x)[:, 1:], axis=1),
    "std": lambda x, w, c: np.std(w * x, axis=1),
    "minimum": lambda x, w, c: np.min(w * x, axis=1),
    "maximum": lambda x, w, c: np.max(w * x, axis=1),
    "scaled_distance": lambda x, w, c: np.linalg.norm(w * (x - c), axis=1),
    "manhattan": lambda x, w, c: np.linalg.norm(w * (x - c), ord=1, axis=1),
    "soft_product": lambda x, w, c: np.prod(1 + w * x / np.sqrt(len(w)), axis=1),
    "power_product": lambda x, w, c: np.prod(
        np.abs(x) ** w * np.where((x < 0) & (np.round(w) % 2 == 1), -1, 1), axis=1
    ),
}
OUTPUTS = {
    "identity": lambda a, shape: a,
    "sigmoid": lambda a, shape: shape * expit(a),
    "gaussian": lambda a, shape: np.exp(-(a**2)),
    "tanh": lambda a, shape: np.tanh(a),
    "gaussian_ii": lambda a, shape: np.where(np.exp(-(a**2)) < shape, np.exp(-(a**2)), 1),
    "sine": lambda a, shape: np.sin(a),
    "softplus": lambda a, shape: np.logaddexp(0, a),
    "cosine": lambda a, shape: np.cos(a),
    "exp": lambda a, shape: np.exp(a),
    "log": lambda a, shape: np.log(np.where(a > 0, a, np.nan)),
    "arcsine": lambda a, shape: np.arcsin(np.where(np.abs(a) <= 1, a, np.nan)),
    "absolute": lambda a, shape: np.abs(a),
    "relu": lambda a, shape: np.maximum(a, 0),
}


def predict(genes, network, X):
    return run(genes, network, X)[1]


def rows_in_domain(genes, network, X):
    """Return the rows on which every neuron is finite; the least of NaN and 1 may be either."""
    return X[np.isfinite(np.hstack(run(genes, network, X))).all(axis=1)]


def run(genes, network, X):
    """Return the values of the hidden slots, 0 for an empty one, and of the outputs."""
    max_hidden = genes.active.shape[1]
    signals = dict(enumerate(np.asarray(X, np.float64).T))
    n_inputs, outputs = len(signals), []
    for neuron in range(genes.gain.shape[1]):
        at = network, neuron
        if neuron < max_hidden and not genes.active[at]:
            continue
        sources = [source for source in signals if genes.linked[at][source]]
        a = np.zeros(len(X))
        if sources:
            x = np.column_stack([signals[source] for source in sources])
            w, c = (array[at][sources].astype(np.float64) for array in (genes.weight, genes.centre))
            a = ACTIVATIONS[functions.ACTIVATIONS[genes.activation[at]].name](x, w, c)
        output = OUTPUTS[functions.OUTPUTS[genes.output[at]].name]
        value = output(float(genes.gain[at]) * a + float(genes.bias[at]), float(genes.shape[at]))
        if neuron < max_hidden:
            signals[n_inputs + neuron] = value
        else:
            outputs.append(value)
    hidden = [signals.get(n_inputs + slot, np.zeros(len(X))) for slot in range(max_hidden)]
    return np.transpose(hidden), np.column_stack(outputs)
