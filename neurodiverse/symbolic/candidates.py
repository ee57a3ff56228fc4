"""The finished formulas of a search: the best so far, and the front of size and error."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neurodiverse.network.scaling import Doubles
from neurodiverse.symbolic.expressions import Expression, constant, evaluate, size, variables
from neurodiverse.symbolic.rewriting import shortest
from neurodiverse.symbolic.rounding import finish
from neurodiverse.symbolic.sample import Sample
from neurodiverse.symbolic.tidying import joined_roots, linear_in_flags

_MAX_SIZE = 80  # the default limit, which only a polynomial that leaves nothing but noise may pass
_PROPORTIONAL_LENGTH = 3.0  # noise is additive unless the data say otherwise
_WORTH_A_FIT = 10.0  # how much less likely proportional noise may be before it is fitted for
_REWRITING_LENGTH = 2.0  # what rounding an equal form anew may cost
_MOST_NOISE = 0.05  # the share of the variance that a law may leave
_SAME = 1e-3  # errors that differ by less than this share count as equal


class Formula(NamedTuple):
    """A formula, its weighted mean squared error as a share of the variance, and its score.

    The score is the length of a description of the formula and of its errors, so the lowest
    belongs to the formula that is worth its size.
    """

    expression: Expression
    error: float
    score: float


class Candidates:
    """Finishes formulas on a sample, and keeps those that are defined for all rows of `X`.

    Attributes
    ----------
    best : Formula
    believed : Sample
        The sample, with the kind of noise that gave the best score.
    limit : int
        On the size of a formula.
    """

    def __init__(
        self, sample: Sample, X: Doubles, functions: Sequence[str], max_size: int | None
    ) -> None:
        self._sample, self._X, self._functions, self._max_size = sample, X, functions, max_size
        self.limit = max_size or _MAX_SIZE
        self._flags = {i: x for i, x in enumerate(sample.columns) if set(np.unique(x)) == {0, 1}}
        self._formulas: list[Formula] = []
        self.best, self.believed = Formula(constant(0), np.inf, np.inf), sample
        self.add(constant(sample.best_constant))

    @property
    def is_exact(self) -> bool:
        """Whether the best formula leaves only the rounding errors of double precision."""
        return self.best.error < self._roundoff

    @property
    def is_law(self) -> bool:
        """Whether the best formula is exact, or explains nearly all and leaves only noise."""
        return self._may_be_true(self.best)

    def add(self, expression: Expression) -> Formula | None:
        """Finish a formula, for additive noise."""
        return self._finish(expression, self._sample)

    def contend(self, *expressions: Expression) -> None:
        """Finish formulas that may be the best, for proportional noise too if that is likely."""
        for expression in expressions:
            formula = self.add(expression)
            if not self.is_exact:
                # An additive fit may miss the small targets by far, even if its start did not.
                other = self._proportional(formula.expression) if formula else None
                if other := other or self._proportional(expression):
                    self._finish(expression, other)

    def front(self) -> list[Formula]:
        """Return the best formula, and the others that no smaller one beats."""
        best, *others = (self._joined(one) for one in [self._rewritten_best(), *self._formulas])
        front = others[:1]
        own = size(best.expression)
        distinct = dict.fromkeys([best, *others])
        for one in sorted(distinct, key=lambda one: (size(one.expression), one.error)):
            is_smaller = size(one.expression) < own and self._beats(best, one)
            is_larger = own < size(one.expression) <= self.limit
            if one is best or ((is_smaller or is_larger) and self._beats(one, front[-1])):
                front.append(one)
        return front if variables(best.expression) else [best, *front[2:]]

    @property
    def _roundoff(self) -> float:
        return 100 * self._sample.floor / self._sample.total

    def _proportional(self, expression: Expression) -> Sample | None:
        plain, values = self._sample, self._sample.values(expression)
        if not (other := plain.proportional(values)):
            return None
        own, others = (one.misfit(one.sum_of_squares(values)) for one in (plain, other))
        return other if others < own + _WORTH_A_FIT else None

    def _is_small_enough(self, formula: Formula) -> bool:
        """By default, a larger polynomial is allowed if it may be the truth."""
        if size(formula.expression) <= self.limit:
            return True
        return self._max_size is None and self._may_be_true(formula)

    def _may_be_true(self, formula: Formula) -> bool:
        sample, (expression, error, _) = self._sample, formula
        if error < self._roundoff or error > _MOST_NOISE:
            return error < self._roundoff
        return not sample.has_pattern(sample.values(expression), variables(expression))

    def _joined(self, formula: Formula) -> Formula:
        form = joined_roots(formula.expression)
        return formula._replace(expression=form) if size(form) <= self.limit else formula

    def _beats(self, one: Formula, other: Formula) -> bool:
        return (1 + _SAME) * one.error + self._roundoff < other.error

    def _rewritten_best(self) -> Formula:
        best = self.best
        form = shortest(best.expression, self._sample, self._functions)
        if form == best.expression or not (formula := self._finish(form, self.believed)):
            return best
        allowed = best.error * (1 + 2 * _REWRITING_LENGTH / self._sample.n) + self._roundoff
        if formula.error > allowed:
            return best
        return formula._replace(score=min(formula.score, best.score))

    def _finish(self, expression: Expression, believed: Sample) -> Formula | None:
        plain = self._sample
        expression, score = finish(
            linear_in_flags(expression, self._flags), believed, self._functions
        )
        error = plain.sum_of_squares(plain.values(expression)) / plain.total
        formula = Formula(expression, error, score + _PROPORTIONAL_LENGTH * (believed is not plain))
        is_defined = np.isfinite(evaluate(expression, self._X.T)).all()
        is_useful = score < np.inf and (error < 1 - _SAME or not self._formulas)
        if not (is_defined and is_useful and self._is_small_enough(formula)):
            return None
        self._formulas.append(formula)
        if formula.score < self.best.score:
            self.best, self.believed = formula, believed
        return formula
