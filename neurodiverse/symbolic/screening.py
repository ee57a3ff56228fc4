"""Choosing the few columns that the networks of the search read, when a table has many."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from neurodiverse.network.scaling import Doubles
from neurodiverse.symbolic.expressions import Expression, variables
from neurodiverse.symbolic.sample import Sample

MAX_INPUTS = 12

_SCREENED_ROWS = 4000


class Screen:
    """Chooses among many columns those that the errors of a formula depend on most."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self.varying: list[int] = np.flatnonzero(np.ptp(sample.columns, axis=1)).tolist()
        self.is_needed = len(self.varying) > MAX_INPUTS
        if self.is_needed:
            ranks = _standard(rankdata(sample.columns[self.varying, :_SCREENED_ROWS], axis=1))
            bends = _standard(ranks**2 - ranks * np.mean(ranks**3, axis=1, keepdims=True))
            self._shapes = np.stack([ranks, bends, _standard(np.sin(2.6 * ranks))], axis=1)

    def choose(self, formula: Expression, before: Sequence[int]) -> list[int]:
        """Return the columns to read, given the best formula so far.

        Those that were read `before` keep their positions.
        """
        if not self.is_needed:
            return self.varying
        values, used = self._sample.values(formula), variables(formula)
        errors, values = self._sample.residuals(values)[0][:_SCREENED_ROWS], values[:_SCREENED_ROWS]
        # A factor changes the errors' size, or their slope by the values, but maybe not their mean.
        views = np.array([errors, np.abs(errors), errors * values])
        views = _standard(np.r_[views[:1], rankdata(views, axis=1)])
        chosen = [self.varying.index(column) for column in used[: MAX_INPUTS - 1]]
        while len(chosen) < MAX_INPUTS:
            if chosen:
                known = self._shapes[chosen].reshape(-1, len(errors)).T
                views = _standard(views - (known @ np.linalg.lstsq(known, views.T)[0]).T)
            strengths = np.sum((self._shapes @ views.T) ** 2, axis=1).max(axis=1)
            strengths[chosen] = -1
            chosen.append(int(strengths.argmax()))
            views = np.r_[views, views[:1] * self._shapes[chosen[-1], 0]]  # to find its partners
        columns = [self.varying[i] for i in chosen]
        new = iter(column for column in columns if column not in before)
        return [old if old in columns else next(new) for old in before] or columns


def _standard(rows: Doubles) -> Doubles:
    """Centre and scale each row. One that is constant, but for rounding, becomes 0."""
    spreads = rows.std(axis=1, keepdims=True)
    is_varied = spreads > 1e-9 * np.abs(rows).max(axis=1, keepdims=True)
    return np.where(is_varied, (rows - rows.mean(axis=1, keepdims=True)) / spreads, 0.0)
