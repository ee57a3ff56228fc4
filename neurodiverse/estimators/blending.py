"""Formulas within an ensemble's model: how their values are blended with the networks'.

A *law* reads the columns as they are, and nothing clips it. Any other formula has the networks'
guards: missing values are filled, and the columns and the answer are clipped. Wherever a formula
has no value, the networks answer.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from neurodiverse.estimators.expressions import Limits, compute_formula, positions_read
from neurodiverse.estimators.variables import is_present, sources
from neurodiverse.network.losses import LOG_LOSS
from neurodiverse.network.scaling import Doubles
from neurodiverse.symbolic.expressions import Expression, Variable, as_sum, variables
from neurodiverse.tables import Column


class Blend(NamedTuple):
    """A formula for each target, or one for the log-odds of the second class."""

    expressions: tuple[Expression, ...]
    is_law: bool = False
    share: float = 1.0  # of the prediction; the networks have the rest

    def positions(self, columns: Sequence[Column]) -> set[int]:
        """Return the positions of the columns that the formulas read."""
        return {i for one in self.expressions for i in positions_read(one, columns)}

    def reading(self, columns: Sequence[Column]) -> list[Column]:
        """Return the columns' records, so that a law fills no missing value and others fill any."""
        return [replace(column, flags_gaps=not self.is_law) for column in columns]

    def limits(self, expression: Expression, columns: Sequence[Column]) -> Limits:
        """Return the clips of the columns that one of the formulas reads."""
        if self.is_law:
            return {}
        clipped = set(positions_read(expression, columns)) - trends_followed(expression, columns)
        return {
            i: (columns[i].linear or columns[i].scaling)[:2]
            for i in clipped
            if columns[i].is_numeric
        }

    def mix(self, own: Any, networks: Any) -> Any:
        """Return the weighted mean of two predictions. The exports run this on terms."""
        return own if self.share == 1 else self.share * own + (1 - self.share) * networks

    def values(
        self, columns: Sequence[Column], targets: Sequence[Column], numbers: Doubles
    ) -> Doubles:
        """Return the formulas' own predictions or NaN, of shape (n_rows, n_outputs).

        A classifier has no `targets`. `numbers` is a matrix from `Encoding.to_numbers`.
        """
        read, values = self.reading(columns), np.empty((len(numbers), len(self.expressions)))
        for output, one in enumerate(self.expressions):
            values[:, output] = compute_formula(one, read, numbers.T, self.limits(one, columns))
        if not targets:
            return np.asarray(LOG_LOSS.inverse_link(values))
        return values if self.is_law else values.clip(*np.transpose([t.clip for t in targets]))

    def apply(
        self,
        columns: Sequence[Column],
        targets: Sequence[Column],
        numbers: Doubles,
        networks: Doubles,
    ) -> Doubles:
        """Return the model's predictions, given those of its networks."""
        own = self.values(columns, targets, numbers)
        return np.where(is_present(own), self.mix(own, networks), networks)


def trends_followed(expression: Expression, columns: Sequence[Column]) -> set[int]:
    """Return the positions of the columns with a trend in which a formula is a straight line."""
    terms = [term for term, _ in as_sum(expression).terms]
    curved = {i for term in terms if not isinstance(term, Variable) for i in variables(term)}
    every = sources(columns)
    straight = (every[i].position for i in variables(expression) if i not in curved)
    return {position for position in straight if columns[position].trend}
