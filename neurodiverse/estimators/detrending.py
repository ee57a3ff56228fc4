"""Taking a date's linear trend out of the targets before the search, and putting it back after.

Over a few years, networks can as well build a trend from the calendar inputs. That fits the
training rows, but falls back each January.
"""

import functools
from dataclasses import replace

import numpy as np

from neurodiverse.estimators.ensemble import Outcome
from neurodiverse.estimators.front import Point, unbeaten
from neurodiverse.estimators.sample import Sample
from neurodiverse.network import Floats, Network
from neurodiverse.tables import Encoding

_MOST_ROWS = 20_000
_LEAST_SLOPE = 0.2  # of a scaled target, by a scaled date


def detrend(encoding: Encoding, sample: Sample) -> tuple[Sample, Floats]:
    """Return the rows without their trends, and the slopes, of shape (n_outputs, n_inputs)."""
    slopes = np.zeros((sample.n_outputs, encoding.n_inputs), np.float32)
    dates = [i for i, c in enumerate(encoding.columns) if c.kind == "date" and c.calendar]
    if sample.n_classes or not dates:
        return sample, slopes
    from sklearn.linear_model import Ridge  # late, since it is slow to import

    places = np.r_[*(encoding.place(role, i) for role in ("column", "calendar") for i in dates)]
    rows = slice(None, None, len(sample) // _MOST_ROWS + 1)
    ridge = Ridge(alpha=0.1).fit(
        sample.inputs[rows, places], sample.labels[rows], sample.weights[rows]
    )
    found = ridge.coef_.reshape(sample.n_outputs, -1)[:, : len(dates)]
    slopes[:, places[: len(dates)]] = np.where(np.abs(found) >= _LEAST_SLOPE, found, 0)
    return replace(sample, labels=sample.labels - sample.inputs @ slopes.T), slopes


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
    return Outcome(list(map(linked, outcome.networks)), outcome.logbook, front and unbeaten(front))
