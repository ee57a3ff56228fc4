"""Inferring, from errors alone, the outputs that a loss wants on the rows that it shows a network.

Near a network, a loss is taken to be ``c * mean((outputs - targets)²)`` plus a constant, with `c`
and the targets unknown. Two probes that lie on either side of the network give the loss's slope
along their difference, which is one linear equation in the targets. Ridge regression solves those
equations. For squared error the model is exact; for other losses its targets are a Newton step.
"""

from typing import Any, NamedTuple

import numpy as np

from neurodiverse.network import Dataset, Errors, Floats, Genes, Population, predict
from neurodiverse.network.scaling import Doubles
from neurodiverse.problems import WORST

_RIDGES = 10.0 ** np.arange(-7, 2)
_MOST_EQUATIONS = 256
_FEWEST_ROWS, _MOST_ROWS, _MOST_TARGETS = 64, 1024, 8192
_LARGEST = 1e6  # output; one beyond it has overflowed, or soon would


class Inference(NamedTuple):
    """What probes have told of a network's residuals."""

    rows: Floats
    outputs: Doubles  # (n_rows, n_outputs), like the residuals
    residuals: Doubles

    @property
    def size(self) -> float:
        """The root mean square of the residuals."""
        return float(np.sqrt(np.square(self.residuals).mean()))

    def table(self, share: float = 1.0) -> Dataset:
        """Return the rows with targets that are some share of the way along the residuals."""
        targets = (self.outputs + share * self.residuals).astype(np.float32)
        return Dataset(self.rows, targets, np.ones(len(targets)))


def infer_residuals(
    network: Genes, probes: Population, errors: Errors, inputs: Doubles, equations: dict[str, Any]
) -> Inference | None:
    """Infer a network's residuals, or return None if the probes do not fit the model.

    Parameters
    ----------
    network : Genes
    probes : Population
        Some networks, then their mirror images, and last the one that lies midway in each pair.
    errors : float64 array of shape (n_probes,)
    inputs : float64 array of shape (n_rows, n_inputs)
    equations : dict
        What earlier probes have told, to which these are added.
    """
    n_rows = np.clip(_MOST_TARGETS // probes.n_outputs, _FEWEST_ROWS, _MOST_ROWS)
    step = -(-len(inputs) // n_rows) | 1  # odd, since a loop's rows often come in even blocks
    rows = inputs[::step].astype(np.float32)
    if not (n_new := _add_equations(equations, probes, errors, rows)):
        return None
    own = _outputs(network, rows)
    more, less = (_outputs(equations[side].genes, rows) - own for side in ("more", "less"))
    directions = (more - less) / 2
    products = np.vecdot(directions, more + less) / 2 - own.size * equations["slopes"]
    # Unless the model is exact, equations are as wrong as the residuals were large at their time.
    norms = np.linalg.norm(directions, axis=1) * equations["sizes"] / equations["sizes"][0] + 1e-30
    residuals = _solve(directions / norms[:, None], products / norms, n_new)
    if residuals is None or not np.abs(residuals).max() < _LARGEST:
        return None
    return Inference(rows, own.reshape(len(rows), -1), residuals.reshape(len(rows), -1))


def _add_equations(
    equations: dict[str, Any], probes: Population, errors: Errors, rows: Floats
) -> int:
    """Put the probes' equations before the earlier ones, and return how many they are."""
    more, less = np.split(_outputs(probes.genes, rows)[:-1], 2)
    squares, (ahead, behind) = np.square((more - less) / 2).mean(axis=1), np.split(errors[:-1], 2)
    usable = np.flatnonzero((squares > 0) & (np.maximum(ahead, behind) < WORST))
    if len(usable) < 2:
        return 0
    squares, ahead, behind = squares[usable], ahead[usable], behind[usable]
    curvature = np.median(((ahead + behind) / 2 - errors[-1]) / squares)
    if not curvature > 0:
        return 0
    slopes = (ahead - behind) / (4 * curvature)
    size = np.sqrt(np.mean(np.square(slopes) / squares)) + 1e-12
    new: dict[str, Any] = {"slopes": slopes, "sizes": np.full(len(usable), size)}
    new |= {"more": probes.take(usable), "less": probes.take(len(more) + usable)}
    for name, values in new.items():
        join: Any = Population if isinstance(values, Population) else np.concatenate
        equations[name] = join([values, equations.get(name, values[:0])])[:_MOST_EQUATIONS]
    return len(usable)


def _solve(matrix: Doubles, values: Doubles, n_new: int) -> Doubles | None:
    """Solve with the ridge that best predicts each new equation from all others, if any does."""
    eigenvalues, vectors = np.linalg.eigh(matrix @ matrix.T)
    inverses = 1 / (eigenvalues.clip(0) + _RIDGES[:, None])
    weights = (inverses * (values @ vectors)) @ vectors.T
    misses = np.square(weights / (inverses @ np.square(vectors).T))[:, :n_new].sum(axis=1)
    best = misses.argmin()
    return weights[best] @ matrix if misses[best] < np.square(values[:n_new]).sum() else None


def _outputs(genes: Genes, rows: Floats) -> Doubles:
    outputs = predict(genes, rows[None]).reshape(len(genes.active), -1)
    return np.where(np.abs(outputs) < _LARGEST, outputs, 0).astype(np.float64)
