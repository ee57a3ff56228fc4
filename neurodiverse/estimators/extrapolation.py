"""What a regressor answers at the edge of its training data, and beyond.

Networks read clipped inputs, since their curves mean little far from the data. A column whose
effect is a straight line gets a trend, which continues that line past the clip. The answer is then
clipped too, so that it stays possible and no wild input can explode a curved model.

A date's linear trend is taken out of the targets before the search, and put back after. Over a few
years, networks could as well build it from the calendar inputs, but that falls back each January.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurodiverse.estimators.averaging import predict_mean
from neurodiverse.estimators.ensemble import Outcome
from neurodiverse.estimators.front import Point, unbeaten
from neurodiverse.network import Dataset, Floats, Genes, Network, live_links
from neurodiverse.network.losses import SQUARED_ERROR
from neurodiverse.network.scaling import Doubles
from neurodiverse.tables import Column, Encoding, Frame, learn_numbers, widened
from neurodiverse.tables.spelling import Numbers

Range = tuple[float, float]

_TESTED_ROWS, _CELLS = 4096, 4_000_000
_PROBED_ROWS = 32
# Where a column's effect is probed. The ends serve columns whose few far values carry the line.
_QUANTILES = (np.arange(16) + 0.5) / 16
_FAR_QUANTILES = np.r_[0, 0.002, (np.arange(12) + 0.5) / 12, 0.998, 1]
_STRAIGHT = 0.05  # the variance off a line, as a share of that along it
_EXACT = 1e-4  # a share of a variance that is of no account
_CURVED = 21  # χ² of three degrees of freedom, which chance passes once in 10,000 times
_LARGEST = 1e150  # of a scaled input, so that the answer stays finite
_TREND_REACH = 5  # the ranges of the target by which trends can move a curved model
_DETRENDING_ROWS = 20_000
_LEAST_SLOPE = 0.2  # of a scaled target, by a scaled date


def detrend(encoding: Encoding, dataset: Dataset) -> tuple[Dataset, Floats]:
    """Return the rows without their trends, and the slopes, of shape (n_outputs, n_inputs)."""
    slopes = np.zeros((dataset.n_outputs, encoding.n_inputs), np.float32)
    dates = [i for i, c in enumerate(encoding.columns) if c.kind == "date" and c.calendar]
    if dataset.n_classes or not dates:
        return dataset, slopes
    from sklearn.linear_model import Ridge  # late, since it is slow to import

    places = np.r_[*(encoding.place(role, i) for role in ("column", "calendar") for i in dates)]
    rows = slice(None, None, len(dataset) // _DETRENDING_ROWS + 1)
    ridge = Ridge(alpha=0.1).fit(
        dataset.inputs[rows, places], dataset.targets[rows], dataset.weights[rows]
    )
    found = ridge.coef_.reshape(dataset.n_outputs, -1)[:, : len(dates)]
    slopes[:, places[: len(dates)]] = np.where(np.abs(found) >= _LEAST_SLOPE, found, 0)
    return replace(dataset, targets=dataset.targets - dataset.inputs @ slopes.T), slopes


def retrend(outcome: Outcome, slopes: Floats) -> Outcome:
    """Give every network the links from its inputs to its outputs that `detrend` took over."""
    if not slopes.any():
        return outcome
    n_outputs, n_inputs = slopes.shape

    @functools.cache  # the front shares networks with the ensemble
    def linked(network: Network) -> Network:
        genes = network.genes.map(np.copy)
        weight, gain = genes.weight[0, -n_outputs:], genes.gain[0, -n_outputs:]
        weight *= gain[:, None] * genes.linked[0, -n_outputs:]
        gain[:] = 1
        weight[:, :n_inputs] += slopes
        genes.linked[0, -n_outputs:, :n_inputs] |= slopes != 0
        return Network(genes)

    front = [Point(list(map(linked, point.networks)), point.error) for point in outcome.front]
    fold = outcome.fold and outcome.fold._replace(networks=list(map(linked, outcome.fold.networks)))
    networks = list(map(linked, outcome.networks))
    return outcome._replace(networks=networks, front=front and unbeaten(front), fold=fold)


def learn_target(name: str, values: Numbers) -> Column:
    """Scale a target, and clip it to half its range beyond that range, or to its natural bounds."""
    target = learn_numbers(Column(name, "number"), values, may_squash=False)
    return replace(target, clip=_shared(target.clip, _natural_bounds(values)))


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
    rows = np.random.default_rng(0).permutation(len(y))
    rows = rows[: min(_TESTED_ROWS, _CELLS // encoding.n_inputs + 64)]
    numbers, members = encoding.to_numbers(frame.take(rows)), [one.genes for one in networks]
    centres, scales = np.transpose([(target.centre, target.scale) for target in targets])
    fitted = predict_mean(members, encoding.encode_numbers(numbers), SQUARED_ERROR)
    residuals = (y[rows] - centres) / scales - fitted
    lines = {
        i: _fit_line(encoding.columns[i], numbers[:, i], steps, curves, residuals)
        for i, steps, curves in _probe(members, encoding, numbers)
    }
    if not lines:
        return list(encoding.columns), list(targets)

    _, along, off, noise, is_curved = map(np.array, zip(*lines.values(), strict=True))
    total = _Line(0 * noise[0], along.sum(0), off.sum(0), noise.max(0), is_curved.sum(0) > 0)
    is_linear, direct = _is_straight(total), direct_slopes(networks, encoding)
    columns, has_trend = list(encoding.columns), np.zeros(len(targets), bool)
    lowest, highest = fitted.copy(), fitted.copy()  # each row, with every trend at its end
    for i, line in lines.items():
        is_clear = line.along > 9 * line.noise / len(y)  # by three standard errors
        slopes = line.slope * (is_clear & (is_linear | _is_straight(line)))
        if i in direct and not columns[i].linear:
            slopes = direct[i]
        if slopes.any():
            columns[i] = _with_trend(columns[i], columns[i].read(frame.column(i)), slopes)
            has_trend |= slopes != 0
            low, high, _, scale = columns[i].linear or columns[i].scaling
            moves = np.nan_to_num([low - numbers[:, i], high - numbers[:, i]])[..., None]
            lowest += (moves / scale * slopes).min(axis=0)
            highest += (moves / scale * slopes).max(axis=0)

    roomy, errors = list(targets), np.sqrt(np.square(residuals).mean(axis=0))
    for t in np.flatnonzero(has_trend & (np.ptp(y, axis=0) > 0)).tolist():
        margin = errors[t] * (1 if is_linear[t] else 3)
        reach = np.array([lowest[:, t].min() - margin, highest[:, t].max() + margin])
        is_exact = errors[t] ** 2 < _EXACT
        clip = _trend_clip(y[:, t], reach * scales[t] + centres[t], is_linear[t], is_exact)
        roomy[t] = replace(targets[t], clip=clip)
    return columns, roomy


def continue_trends(networks: Sequence[Network], encoding: Encoding, numbers: Numbers) -> Doubles:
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


def direct_slopes(networks: Sequence[Network], encoding: Encoding) -> dict[int, Doubles]:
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


def _natural_bounds(values: Numbers, may_be_percent: bool = True) -> Range:
    """Return the least and the greatest value that a target seems able to take."""
    distinct, counts = np.unique(values, return_counts=True)
    low, high = distinct[[0, -1]].tolist()
    # What was always positive, such as a price, stays so.
    least = float(f"{low / 2:.2g}") if low >= 0 else -np.inf
    most = float(f"{high / 2:.2g}") if high <= 0 else np.inf
    if low >= 0 and 0 < high <= 1:
        most = 1.0
    elif low >= 0 and high <= 100 and may_be_percent and np.mean(values > 95) >= 0.03:
        most = 100.0
    is_rating = 0 <= low <= 1 and high in {5, 7, 10} and len(distinct) <= 2 * high + 1
    is_piled = counts >= (1 if is_rating else max(5, 2 * counts.mean()))  # as sales are at 0
    return low if is_piled[0] else least, high if is_piled[-1] else most


def _shared(first: Range, second: Range) -> Range:
    return max(first[0], second[0]), min(first[1], second[1])


class _Line(NamedTuple):
    """The line that best fits a column's effect on each scaled target."""

    slope: Doubles
    along: Doubles  # the variance that it explains
    off: Doubles  # and that it leaves, to curves and to interactions
    noise: Doubles  # the variance of the rows around it
    is_curved: NDArray[np.bool_]  # whether the rows bend beyond doubt


def _probe(
    members: Sequence[Genes], encoding: Encoding, numbers: Numbers
) -> Iterator[tuple[int, Numbers, Doubles]]:
    """Move each column alone through its values, in some rows.

    Yield its position, the values, and the answers, of shape (n_rows, n_values, n_targets).
    """
    positions = [i for i, column in enumerate(encoding.columns) if column.is_numeric]
    steps = np.zeros((len(_QUANTILES), len(encoding.columns)))
    for i in positions:
        column = encoding.columns[i]
        values, shares = (
            np.nan_to_num(numbers[:, i], nan=column.fill),
            _FAR_QUANTILES if column.linear else _QUANTILES,
        )
        steps[:, i] = np.sort(values)[np.rint(shares * (len(values) - 1)).astype(int)]
    n_rows = int(np.clip(_CELLS // (encoding.n_inputs * len(encoding.columns)), 2, _PROBED_ROWS))
    start, stepped = encoding.encode_numbers(numbers[:n_rows]), encoding.encode_numbers(steps)
    at_once = max(1, _CELLS // (start.size * len(steps)))
    for some in (positions[k : k + at_once] for k in range(0, len(positions), at_once)):
        inputs = np.tile(start[:, None], (len(some), 1, len(steps), 1))
        for moved, i in zip(inputs, some, strict=True):
            # A date's calendar stays as it was, or a weekly pattern would hide the trend.
            for place in (encoding.place(role, i) for role in ("column", "gap", "linear")):
                moved[..., place] = stepped[:, place]
        answers = predict_mean(members, inputs.reshape(-1, encoding.n_inputs), SQUARED_ERROR)
        yield from zip(some, steps.T[some], answers.reshape(*inputs.shape[:3], -1), strict=True)


def _fit_line(
    column: Column, values: Numbers, steps: Numbers, curves: Doubles, residuals: Doubles
) -> _Line:
    """Fit parallel lines to a column's probed effect, and ask the rows whether it bends."""
    curves = curves - curves.mean(axis=1, keepdims=True)
    total, noise = np.square(curves).mean(axis=(0, 1)), np.square(residuals).mean(axis=0)
    if not (scaling := column.proportional) or steps[0] == steps[-1]:
        return _Line(0 * total, 0 * total, total, noise, total < 0)
    x, known = (steps - steps.mean()) / scaling.scale, ~np.isnan(values)
    slope = x @ curves.mean(axis=0) / (x @ x)
    along = slope**2 * x.var()
    if len(np.unique(steps)) == 2:  # two values cannot show a trend, nor a curve
        return _Line(0 * total, along, total - along, noise, total < 0)

    # The networks' own wiggles prove nothing, so test the partial residuals for a polynomial.
    wiggles = curves.mean(axis=0) - np.outer(x, slope)
    misses = residuals[known] + np.transpose(
        [np.interp(values[known], steps, w) for w in wiggles.T]
    )
    scaled = (values[known] - scaling.centre) / scaling.scale
    degrees = min(5, len(np.unique(scaled)))
    basis = np.linalg.qr(np.vander(scaled, degrees, increasing=True)).Q
    weights = basis.T @ misses
    squares = np.square(misses - basis @ weights)
    noise = squares.sum(axis=0) / max(1, len(scaled) - degrees)
    variances = np.maximum(np.square(basis.T) @ squares, noise) + 1e-300
    is_sure = (np.square(weights) / variances)[2:].sum(axis=0) > _CURVED
    is_large = np.square(weights[2:]).sum(axis=0) / len(scaled) > _EXACT * np.maximum(along, 0.1)
    return _Line(slope, along, total - along, noise, is_sure & is_large)


def _is_straight(line: _Line) -> NDArray[np.bool_]:
    allowed = np.minimum(_STRAIGHT * line.along, line.noise + _EXACT * line.along)
    return np.asarray((line.off <= allowed) & ~line.is_curved)


def _with_trend(column: Column, values: Numbers, slopes: Doubles) -> Column:
    """Let the trend take over where the training values end."""
    ends = widened(float(np.nanmin(values)), float(np.nanmax(values)), 0)
    linear = column.linear and column.linear._replace(low=ends[0], high=ends[1])
    clip = _shared(column.clip, ends)
    return replace(column, clip=clip, linear=linear, trend=tuple(slopes.tolist()))


def _trend_clip(y: Numbers, reach: Numbers, is_linear: bool, is_exact: bool) -> Range:
    """Return the clip of a target with a trend, given its `reach` within the columns' ranges."""
    if is_linear and is_exact:
        return -np.inf, np.inf
    low, high = _natural_bounds(y, may_be_percent=not is_linear)
    # A bound that the model keeps clear of says nothing about where its trend may go.
    bounds = low if reach[0] < low else -np.inf, high if reach[1] > high else np.inf
    wide = widened(float(y.min()), float(y.max()), _TREND_REACH)
    return bounds if is_linear else _shared(bounds, wide)
