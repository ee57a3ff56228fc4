"""Losses: one record each, which holds all that the rest of the package needs to know of it.

To add a loss, write its record and list it in `LOSSES`. One with a parameter, such as a quantile,
is a function that returns a record.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types

from neurodiverse.functions.routines import FLOATS, STRIP
from neurodiverse.jit import Routine, inline, kernel, routine
from neurodiverse.network.scaling import Doubles, Numbers
from neurodiverse.simd import Lanes, lane_sum, load, part, skip_values, store

Fold = Callable[[str, Sequence[Any]], Any]
"""Combines some of the exports' terms, given "add" or "maximum"."""

MAX_CLASSES = 1000

_WIDTH = 32  # the rows that a loss takes at once


def _identity(values: Any) -> Any:
    return values


@dataclass(frozen=True)
class Loss:
    """A loss of networks' outputs ``z`` and targets ``t``.

    Attributes
    ----------
    name : str
    kernel : callable
        ``kernel(z, t)`` returns one cell's loss and its gradient by ``z``. It is written with
        operators and NumPy's functions, so that it runs both compiled and on arrays. A loss is
        never negative, which is what lets scoring stop at a limit.
    best_constant : callable
        Given targets and their weights, both of shape (n_rows, n_outputs), returns the outputs
        that fit best without inputs.
    degree : int or None
        The power of the targets' unit that the loss is in; None if targets must not be scaled.
    inverse_link : callable
        Turns float64 outputs of shape (..., n_outputs) into predictions, and may overwrite them.
    residual : callable
        Given targets and predictions, returns what points down the gradient.
    encode_targets : callable
        Refuses targets outside the loss's domain, and returns a column for each output. Masked
        cells are NaN.
    is_joint : bool
        Whether a row's outputs share one loss. ``kernel(z, t, n, weight, gradients)`` then returns
        that of `n` outputs, and stores their weighted gradients unless `gradients` is None.
    traced_link : callable, optional
        The inverse link for `trace`, if `inverse_link` does not take one term at a time.
    """

    name: str
    kernel: Callable[..., Any]
    best_constant: Callable[[Numbers, Doubles], Doubles]
    degree: int | None = None
    inverse_link: Callable[[Any], Any] = _identity
    residual: Callable[[Numbers, Doubles], Doubles] = np.subtract
    encode_targets: Callable[[Numbers], Numbers] = _identity
    is_joint: bool = False
    traced_link: Callable[[Sequence[Any], Fold, bool], list[Any]] | None = None

    def of_arrays(self, z: Numbers, t: Numbers) -> Numbers:
        """Return each cell's loss, given arrays of shape (..., n_outputs); if joint, its row's."""
        if not self.is_joint:
            return np.asarray(self.kernel(z, t)[0])
        rows = self.kernel(np.moveaxis(z, -1, 0), np.moveaxis(t, -1, 0), z.shape[-1], 1.0, None)
        return np.broadcast_to(rows[..., None], z.shape)

    def trace(self, outputs: Sequence[Any], fold: Fold, is_guarded: bool) -> list[Any]:
        """Apply the inverse link to the exports' terms, with or without guards against overflow."""
        if self.traced_link:
            return self.traced_link(outputs, fold, is_guarded)
        return list(map(self.inverse_link, outputs))


@functools.cache
def loss_routine(loss: Loss, has_units: bool, has_gaps: bool) -> Routine:
    """Compile what adds up the weighted loss of a strip, and stores its gradients there.

    Multiplying each output by its unit, and leaving out targets that are NaN, are compiled in only
    where they are needed.
    """
    compute, is_joint = loss.kernel, loss.is_joint

    def add_loss(
        tiles: Any,
        n_rows: int,
        n_values: int,
        first_output: int,
        first_gradient: int,
        n_outputs: int,
        targets: Any,
        weights: Any,
        units: Any,
        total: Any,
    ) -> None:
        def over_rows(n: int) -> Any:
            losses: Lanes = 0.0
            first = 0
            while first < n_rows:
                rows, t = part(tiles, n_values, first, _WIDTH), part(targets, n, first, _WIDTH)
                z, gradients = skip_values(rows, first_output), skip_values(rows, first_gradient)
                weight = part(weights, 1, first, _WIDTH)[0]
                if is_joint:
                    row_loss = compute(z, t, n, weight, gradients)
                else:
                    row_loss = 0.0
                    for i in range(n):
                        unit = units[i] if has_units else 1.0
                        cell_loss, gradient = compute(z[i] * unit, t[i] * unit)
                        if has_gaps:
                            cell_loss = np.where(t[i] == t[i], cell_loss, 0.0)
                            gradient = np.where(t[i] == t[i], gradient, 0.0)
                        store(gradients, i, gradient * unit * weight * (1 / n))
                        row_loss += cell_loss
                    row_loss *= 1 / n
                # Spare lanes may hold anything.
                losses += np.where(weight > 0, weight * row_loss, 0.0)
                first += _WIDTH
            return lane_sum(losses)

        # A constant lets the compiler drop the loops over the outputs.
        total[0] += over_rows(1) if n_outputs == 1 else over_rows(n_outputs)

    add_loss.__name__ += f"_{has_units:d}{has_gaps:d}"  # or their symbols could clash
    signature = types.void(*STRIP, *[types.intp] * 3, *[FLOATS] * 3, types.CPointer(types.float64))
    return routine(signature, add_loss, around=compute)


@inline
def _squared_error(z: Lanes, t: Lanes) -> tuple[Lanes, Lanes]:
    miss = z - t
    return miss * miss, 2 * miss


def _mean(targets: Numbers, weights: Doubles) -> Doubles:
    return np.asarray(np.average(targets, axis=0, weights=weights))


SQUARED_ERROR = Loss("squared_error", _squared_error, _mean, degree=2)


@inline
def _absolute_error(z: Lanes, t: Lanes) -> tuple[Lanes, Lanes]:
    return abs(z - t), np.where(z < t, -1.0, z > t)


def _median(targets: Numbers, weights: Doubles) -> Doubles:
    return np.asarray(np.quantile(targets, 0.5, axis=0, weights=weights, method="inverted_cdf"))


def _sign_of_miss(targets: Numbers, predictions: Doubles) -> Doubles:
    return np.sign(targets - predictions)


ABSOLUTE_ERROR = Loss("absolute_error", _absolute_error, _median, degree=1, residual=_sign_of_miss)


@inline
def _log_loss(z: Lanes, t: Lanes, n: int, weight: Lanes, gradients: Any) -> Lanes:
    """Return the cross-entropy of a softmax; a single output competes with a logit of 0."""
    top = np.maximum(z[0], 0.0) if n == 1 else z[0]
    for i in range(1, n):
        top = np.maximum(top, z[i])
    total = np.exp(-top) if n == 1 else 0.0
    loss = (1 - t[0]) * top if n == 1 else 0.0
    for i in range(n):
        odds = np.exp(z[i] - top)
        total += odds
        loss += t[i] * (top - z[i])  # no term is negative, so huge logits cannot gain by rounding
        if gradients is not None:
            store(gradients, i, odds)
    if gradients is not None:
        share = 1 / total
        for i in range(n):
            store(gradients, i, (load(gradients, i) * share - t[i]) * weight)
    return loss + np.log(total)


def _prior_logits(targets: Numbers, weights: Doubles) -> Doubles:
    shares = _mean(targets, weights)
    if len(shares) == 1:
        return np.log(shares + 1e-6) - np.log(1 - shares + 1e-6)
    logits: Doubles = np.log(shares + 1e-6)
    return logits - float(logits.mean())


def _softmax(logits: Doubles) -> Doubles:
    rows = np.ascontiguousarray(logits).reshape(-1, logits.shape[-1])
    _softmax_in_place(rows)
    return rows.reshape(logits.shape)


@kernel
def _softmax_in_place(rows: Doubles) -> None:
    for row in range(len(rows)):
        values = rows[row]
        if len(values) == 1:
            values[0] = 1 / (1 + np.exp(-values[0]))
            continue
        top, total = values[0], 0.0
        for i in range(1, len(values)):
            top = max(top, values[i])
        for i in range(len(values)):
            values[i] = np.exp(np.float32(values[i] - top))
            total += values[i]
        share = 1 / total
        for i in range(len(values)):
            values[i] *= share


def _traced_softmax(logits: Sequence[Any], fold: Fold, is_guarded: bool) -> list[Any]:
    if len(logits) == 1:
        return [1 / (1 + np.exp(-logits[0]))]
    if is_guarded:
        top = fold("maximum", logits)
        logits = [logit - top for logit in logits]
    odds = list(map(np.exp, logits))
    total = fold("add", odds)
    return [one / total for one in odds]


def _as_probabilities(y: Numbers) -> Numbers:
    """Take probabilities as they are, and give each of three or more classes a column."""
    is_masked = np.isnan(y)
    if (is_masked != is_masked[:, :1]).any():
        raise ValueError("log_loss scores a row's classes together, so mask whole rows of y.")
    known = y[~is_masked[:, 0]]
    low, high = known.min(), known.max()
    if y.shape[1] > 1:
        if low < 0 or not np.allclose(known.sum(axis=1), 1, rtol=0, atol=1e-4):
            raise ValueError(
                "For log_loss, each row of a y with several columns must hold the classes' "
                "probabilities, which add up to 1."
            )
        return y
    if low >= 0 and high <= 1:
        return y
    if low < 0 or high >= MAX_CLASSES or (known % 1).any():
        raise ValueError(
            f"For log_loss, y must hold class numbers from 0 to at most {MAX_CLASSES - 1}, or "
            f"probabilities, but it has values from {low:g} to {high:g}. "
            "np.unique(y, return_inverse=True)[1] numbers the classes."
        )
    return np.where(is_masked, np.float32(np.nan), y == np.arange(high + 1))


LOG_LOSS = Loss(
    "log_loss",
    _log_loss,
    _prior_logits,
    inverse_link=_softmax,
    encode_targets=_as_probabilities,
    is_joint=True,
    traced_link=_traced_softmax,
)

LOSSES = {loss.name: loss for loss in (SQUARED_ERROR, ABSOLUTE_ERROR, LOG_LOSS)}
