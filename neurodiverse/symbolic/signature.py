"""The signature of a table: how well each output function does on what a power law leaves.

A *trial* is the network ``power law * (f(gain * argument + bias) + shift) ** power`` for one
function `f`. Least squares on logarithms gives it a start, and it is then fitted like any other.
"""

from collections.abc import Iterator

import numpy as np

from neurodiverse.evolution.state import Scored
from neurodiverse.functions import OUTPUTS
from neurodiverse.network import Genes, Indices, Population
from neurodiverse.network.scaling import Doubles
from neurodiverse.symbolic.arguments import N_KNOTS, Argument, LogTable
from neurodiverse.symbolic.evolution import Evolution
from neurodiverse.symbolic.wiring import (
    COSINE,
    EXP,
    IDENTITY,
    LOG,
    PRODUCT,
    QUARTER_TURN,
    SINE,
    own_genes,
)

_SURE = 0.05  # the share of the power law's error that the true argument may leave
_ROUNDS, _FEW_ROUNDS = 20, 3  # the second if the argument is not sure
_PLAIN, _CALLS = 3, 8  # trials in a round, without and with a function
_FAIR = 4  # trials that every function gets in the end, if the argument is sure
_ROUNDED = 3  # the best trials of a round are fitted again with simple exponents
_BEST_ARGUMENT, _SHIFTED = 0.8, 0.5  # chances
_POWERS, _COLUMN_POWERS = (1, 1, -1, -1, 2, -2), (1, 1, 1, 1, -1, 2)
_MOST_POWER = 3
_RELEASE = 1 + 1e-4  # a number that is exactly simple would not be fitted


def trial_rounds(
    table: LogTable, outputs: Indices, evolution: Evolution, rng: np.random.Generator
) -> Iterator[Scored]:
    """Yield batches of fitted trials, of which there are more if one argument explains much.

    `outputs` holds the numbers of the functions, each as often as it should be tried.
    """
    if len(table.inputs) < 2 * (table.inputs.shape[1] + N_KNOTS):
        return
    errors = table.arguments()
    arguments, is_sure = [*errors], min(errors.values()) < _SURE
    for batch in _schedule(outputs, is_sure, rng):
        genes = evolution.blank_genes(len(batch))
        ranks = np.minimum(rng.geometric(_BEST_ARGUMENT, len(batch)), len(arguments)) - 1
        is_defined = [
            _write_trial(own_genes(genes, i), table, arguments[rank], output, rng)
            for i, (rank, output) in enumerate(zip(ranks, batch, strict=True))
        ]
        if any(is_defined):
            yield _fit(Population(genes).take(np.flatnonzero(is_defined)), evolution)


def _schedule(outputs: Indices, is_sure: bool, rng: np.random.Generator) -> Iterator[list[int]]:
    """Yield the functions of each round: by their odds, and at last those that had few trials."""
    n_trials = np.zeros(len(OUTPUTS), int)
    for _ in range(_ROUNDS if is_sure else _FEW_ROUNDS):
        # Evenly spaced draws leave less to chance.
        drawn = outputs[((np.arange(_CALLS) + rng.random()) / _CALLS * len(outputs)).astype(int)]
        np.add.at(n_trials, drawn, 1)
        yield [IDENTITY] * _PLAIN + drawn.tolist()
    if is_sure:
        yield [one for one in np.unique(outputs).tolist() for _ in range(_FAIR - n_trials[one])]


def _fit(trials: Population, evolution: Evolution) -> Scored:
    """Fit trials. The best get a second start, since their exponents converge slowly."""
    errors = evolution.fit_closely(trials)
    leaders = trials.take(errors[:, 0].argsort()[:_ROUNDED])
    weights, is_product = leaders.genes.weight, leaders.genes.activation == PRODUCT
    weights[is_product] = np.rint(2 * weights[is_product]) / 2
    errors = np.concatenate([errors, evolution.fit_closely(leaders)])
    return Scored(Population([trials, leaders]), errors)


def _write_trial(
    net: Genes, table: LogTable, argument: Argument, output: int, rng: np.random.Generator
) -> bool:
    """Fill in a blank network. Return whether it is defined on all rows."""
    inputs, weights = table.inputs, np.array(argument.weights)
    if (is_product := argument.activation == PRODUCT) or np.count_nonzero(weights) == 1:
        weights *= rng.choice(_POWERS if is_product else _COLUMN_POWERS)
        argument = Argument(PRODUCT, tuple(weights))
    values = argument.values(inputs)
    gain, bias = _draw_scale(values, output, rng)
    if not np.isfinite(curve := OUTPUTS[output].value(gain * values + bias, 1.0)).all():
        gain, bias = 0.9 / np.abs(values).max(), 0.0
        curve = OUTPUTS[output].value(gain * values, 1.0)
    shift = rng.choice([-1, 1]) * (output != IDENTITY and rng.random() < _SHIFTED)
    exponents, (power,), error = table.fit(np.log(np.abs(curve := curve + shift)))
    exponents = np.where(inputs.min(axis=0) > 0, exponents, np.rint(exponents))
    if curve.min() < 0 or (output == EXP and not shift):
        power = np.rint(power) or 1.0
    power = np.sign(power) if abs(power) > _MOST_POWER else power

    n, last = inputs.shape[1], len(net.active)
    first = last - 1 - bool(shift)
    net.active[first:] = True
    net.activation[first], net.output[first] = argument.activation, output
    net.bias[first] = bias + (_RELEASE - 1) * (output in (SINE, COSINE))
    if argument.activation == PRODUCT:
        net.weight[first, :n], net.gain[first] = weights, gain * _RELEASE
    else:
        net.weight[first, :n] = weights * gain * _RELEASE
    if shift:
        net.weight[first + 1, n + first], net.bias[first + 1] = 1, shift * _RELEASE
    net.activation[last], net.weight[last, :n] = PRODUCT, exponents
    net.weight[last, n + last - 1] = power * (1 if curve.min() < 0 else _RELEASE)
    net.gain[last] = table.gain(np.prod(inputs**exponents, axis=1) * curve**power)
    return bool(np.isfinite([error, net.gain[last], net.gain[first]]).all())


def _draw_scale(values: Doubles, output: int, rng: np.random.Generator) -> tuple[float, float]:
    """Draw the gain and the bias of an argument: plain ones, or some that suit its values."""

    def between(low: float, high: float) -> float:
        return float(low * (high / low) ** rng.random())

    sizes, spread, one = np.abs(values), values.std(), rng.choice(values)
    mode, sign = rng.random(), float(rng.choice([-1, 1]))
    if output == IDENTITY:  # 1 + gain * x is 0 above, below or among the values, or nowhere
        gains = -between(0.3, 1) / sizes.max(), -1.2 / sizes.min(), -1 / one, 1 / np.median(sizes)
        return float(rng.choice(gains, p=[0.4, 0.2, 0.1, 0.3])), 1.0
    if output in (SINE, COSINE):
        gain = rng.choice([0.5, 1, 1, 2]) if mode < 0.5 else between(0.3, 6) / spread
        return float(gain), QUARTER_TURN * int(rng.integers(2))
    if output == LOG:
        return 1.0 if mode < 0.5 else between(0.5, 100) / sizes.max(), float(rng.integers(2))
    if mode < 0.85:
        return sign if mode < 0.45 else sign * between(0.5, 5) / sizes.max(), 0.0
    gain = sign * between(0.3, 3) / spread
    return gain, -gain * one
