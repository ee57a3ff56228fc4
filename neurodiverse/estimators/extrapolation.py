"""What a regressor answers at the edge of its training data, and beyond.

Networks read clipped inputs, since their curves mean little far from the data. A column whose
effect is a straight line gets a trend, which continues that line past the clip. The answer is then
clipped too, so that it stays possible and no wild input can explode a curved model.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurodiverse.estimators.averaging import Means, expect
from neurodiverse.network import Network, live_links
from neurodiverse.tables import Column, Encoding, Frame, learn_numbers, widened
from neurodiverse.tables.spelling import Numbers

Range = tuple[float, float]

_JUDGED_ROWS, _JUDGED_CELLS = 4096, 4_000_000
_QUANTILES = (np.arange(12) + 0.5) / 12  # the values of a column at which its effect is probed
_PROBED_ROWS = 32
_STRAIGHT = 0.05  # the variance off a line, as a share of that along it
_EXACT = 1e-4  # a share of a variance that is of no account
_LARGEST = 1e150  # of a scaled input, so that the answer stays finite
_TREND_REACH = 5  # the ranges of the target by which trends can move a curved model


class _Line(NamedTuple):
    """The line that best fits a column's effect on each scaled target."""

    slope: Means
    along: Means  # the variance that it explains
    off: Means  # and that it leaves, to curves and to interactions


def learn_target(name: str, values: Numbers) -> Column:
    """Scale a target, and clip it to half its range beyond that range, or to its natural bounds."""
    target = learn_numbers(Column(name, "number"), values, may_squash=False)
    return replace(target, clip=_shared(target.clip, _natural_bounds(values)))


def _natural_bounds(values: Numbers) -> Range:
    distinct, counts = np.unique(values, return_counts=True)
    # Values pile up at a bound, as sales do at 0, or form a short scale, as one to five stars do.
    is_end = (counts >= 5) & ((counts >= 2 * counts.mean()) | (len(distinct) <= 11))

    def floor(low: float, high: float, is_piled: bool) -> float:
        if is_piled or low >= 0:
            return low if is_piled else float(f"{low / 2:.2g}")  # a price stays positive
        return max((-top for top in (1, 100) if -top <= low and high <= 0), default=-np.inf)

    low, high = distinct[[0, -1]].tolist()
    # The floor of the negated values is a ceiling: 1 for shares, and 100 for percentages.
    return floor(low, high, is_end[0]) + 0.0, 0.0 - floor(-high, -low, is_end[-1])


def _shared(first: Range, second: Range) -> Range:
    return max(first[0], second[0]), min(first[1], second[1])


def learn_trends(
    networks: Sequence[Network],
    encoding: Encoding,
    targets: Sequence[Column],
    frame: Frame,
    y: Numbers,
) -> tuple[list[Column], list[Column]]:
    """Find the columns that some fitted networks treat as straight lines.

    Parameters
    ----------
    networks : sequence of Network
    encoding : Encoding
    targets : sequence of Column
    frame : Frame
        The training rows.
    y : array of shape (n_rows, n_targets)

    Returns
    -------
    columns, targets : list of Column
        The columns with their trends, and the targets with room for those.
    """
    n_rows = min(_JUDGED_ROWS, _JUDGED_CELLS // encoding.n_inputs + 64)
    rows = np.random.default_rng(0).permutation(len(y))[:n_rows]
    numbers, members = encoding.to_numbers(frame.take(rows)), [one.genes for one in networks]
    centres, scales = np.transpose([(target.centre, target.scale) for target in targets])
    fitted = expect(members, encoding.encode_numbers(numbers), "squared")
    noise = np.square(fitted - (y[rows] - centres) / scales).mean(axis=0)

    def is_straight(along: Means, off: Means) -> NDArray[np.bool_]:
        return np.asarray(off <= np.minimum(_STRAIGHT * along, noise / 2 + _EXACT * along))

    lines = {
        i: _fit_line(networks, encoding, numbers, i)
        for i, column in enumerate(encoding.columns)
        if column.is_numeric
    }
    _, along, off = sum(map(np.array, lines.values()), np.zeros((3, len(targets))))
    is_linear, direct = is_straight(along, off), direct_slopes(networks, encoding)
    columns, has_trend = list(encoding.columns), np.zeros(len(targets), bool)
    for i, line in lines.items():
        is_clear = line.along > 9 * noise / len(y)  # by three standard errors
        slopes = line.slope * (is_clear & (is_linear | is_straight(line.along, line.off)))
        if i in direct and not columns[i].linear:
            slopes = direct[i]
        if slopes.any():
            columns[i] = _with_trend(columns[i], columns[i].read(frame.column(i)), slopes)
            has_trend |= slopes != 0

    widened_targets = list(targets)
    for t in np.flatnonzero(has_trend & (np.ptp(y, axis=0) > 0)).tolist():
        clip = _trend_clip(y[:, t], fitted[:, t] * scales[t] + centres[t], noise[t], is_linear[t])
        widened_targets[t] = replace(targets[t], clip=clip)
    return columns, widened_targets


def _fit_line(
    networks: Sequence[Network], encoding: Encoding, numbers: Numbers, position: int
) -> _Line:
    """Move one column through its values in some rows, and fit parallel lines to the answers."""
    column = encoding.columns[position]
    known = np.where(np.isnan(numbers[:, position]), column.fill, numbers[:, position])
    steps = np.quantile(known, _QUANTILES, method="nearest")
    if column.linear:  # its few far values carry the line
        steps = np.sort(np.r_[steps, np.quantile(known, [0, 0.002, 0.998, 1], method="nearest")])
    n_rows = int(
        np.clip(_JUDGED_CELLS // (encoding.n_inputs * len(encoding.columns)), 2, _PROBED_ROWS)
    )
    moved = np.repeat(numbers[:n_rows], len(steps), axis=0)
    inputs = encoding.encode_numbers(moved)
    moved[:, position] = np.resize(steps, len(moved))
    # A date's calendar stays as it was, or a weekly pattern would hide the trend.
    calendar, kept = encoding.place("calendar", position), inputs
    inputs = encoding.encode_numbers(moved)
    inputs[:, calendar] = kept[:, calendar]
    answers = expect([one.genes for one in networks], inputs, "squared")
    curves = answers.reshape(-1, len(steps), answers.shape[1])
    curves -= curves.mean(axis=1, keepdims=True)

    total = np.square(curves).mean(axis=(0, 1))
    if not (scaling := column.proportional) or steps[0] == steps[-1]:
        return _Line(0 * total, 0 * total, total)
    x = (steps - steps.mean()) / scaling.scale
    slope = x @ curves.mean(axis=0) / (x @ x)
    along = slope**2 * x.var()
    return _Line(slope * (len(np.unique(steps)) > 2), along, total - along)


def _with_trend(column: Column, values: Numbers, slopes: Means) -> Column:
    """Let the trend take over where the training values end."""
    ends = widened(float(np.nanmin(values)), float(np.nanmax(values)), 0)
    linear = column.linear and column.linear._replace(low=ends[0], high=ends[1])
    clip = _shared(column.clip, ends)
    return replace(column, clip=clip, linear=linear, trend=tuple(slopes.tolist()))


def _trend_clip(y: Numbers, fitted: Numbers, noise: float, is_linear: bool) -> Range:
    """Return the clip of a target that has a trend."""
    low, high = _natural_bounds(y)
    if is_linear and noise < _EXACT:
        return -np.inf, np.inf
    # A bound that the model keeps clear of says nothing about where its trend may go.
    error = np.sqrt(noise) * y.std() * (1 if is_linear else 3)
    bounds = (
        low if fitted.min() < low + error else -np.inf,
        high if fitted.max() > high - error else np.inf,
    )
    reach = widened(float(y.min()), float(y.max()), _TREND_REACH)
    return bounds if is_linear else _shared(bounds, reach)


def direct_slopes(networks: Sequence[Network], encoding: Encoding) -> dict[int, Means]:
    """Return the slopes of the columns that reach the outputs through no hidden neuron."""
    n_inputs, n_outputs = encoding.n_inputs, networks[0].n_outputs
    is_hidden, slopes = np.zeros(n_inputs, bool), np.zeros((n_outputs, n_inputs))
    for genes in (network.genes for network in networks):
        live = live_links(genes)[0, :, :n_inputs]
        is_hidden |= live[:-n_outputs].any(axis=0)
        weights = genes.weight[0, -n_outputs:, :n_inputs] * live[-n_outputs:]
        slopes += weights.astype(np.float64) * genes.gain[0, -n_outputs:, None] / len(networks)
    places = {
        i: encoding.place("linear" if column.linear else "column", i).start
        for i, column in enumerate(encoding.columns)
        if column.proportional
    }
    return {i: slopes[:, place] for i, place in places.items() if not is_hidden[place]}


def continue_trends(networks: Sequence[Network], encoding: Encoding, numbers: Numbers) -> Means:
    """Return what the trends add to the scaled targets, of shape (n_rows, n_targets)."""
    positions, (low, high, _, scale) = encoding.trends
    x = numbers[:, positions]
    rows = ((x < low) | (x > high)).any(axis=1)
    added = np.zeros((len(x), networks[0].n_outputs))
    if rows.any():
        # A small model of the front follows its own line, where it has one.
        direct = direct_slopes(networks, encoding)
        slopes = np.array([direct.get(i, encoding.columns[i].trend) for i in positions])
        with np.errstate(over="ignore"):
            excess = np.nan_to_num((x[rows] - x[rows].clip(low, high)) / scale)
        added[rows] = (excess.clip(-_LARGEST, _LARGEST)[:, :, None] * slopes).sum(axis=1)
    return added
