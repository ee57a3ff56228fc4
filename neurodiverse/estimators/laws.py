"""An ensemble's search for formulas: for its front, and for a law that may become its model.

The search sees only the training rows of the first fold, whose held-out rows validate it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neurodiverse.estimators.blending import Blend, trends_followed
from neurodiverse.estimators.ensemble import Outcome
from neurodiverse.estimators.expressions import count_neurons, renumbered
from neurodiverse.estimators.front import Point, lead, unbeaten
from neurodiverse.estimators.schedule import input_use
from neurodiverse.estimators.validation import Validator, draw_rows
from neurodiverse.estimators.variables import is_present, sources, training_inputs
from neurodiverse.functions import OUTPUTS, Functions, function_set
from neurodiverse.jit import CLOCK
from neurodiverse.network import Dataset, Indices, Network
from neurodiverse.network.losses import LOG_LOSS, SQUARED_ERROR
from neurodiverse.network.scaling import Doubles
from neurodiverse.parallel import SERIAL_BLAS
from neurodiverse.symbolic.candidates import Candidates
from neurodiverse.symbolic.expressions import Expression, add, as_sum, constant, variables
from neurodiverse.symbolic.sample import Sample
from neurodiverse.symbolic.search import FUNCTIONS, find_formulas
from neurodiverse.tables import Column, Encoding, Frame

LEAST_EFFORT = 0.5
"""Below this, even the shortest search for formulas would take longer than the networks."""

_LOSSES = SQUARED_ERROR, LOG_LOSS  # the only ones that formulas are fitted by
_MAX_VARIABLES = 24
_MAX_TARGETS = 4  # each takes a search of its own
_LEAST_SECONDS = 0.2  # a search that has less would overrun max_time

# Errors are shares of a constant's. Even a true rule misses held-out rows near its boundary.
_LAW_ERROR, _RULE_ERROR = 0.01, 0.1
_PROMISING = 0.03  # a regressor's networks that do so well may be approximating a law
_EXACT = 1e-12
_LAW_SIZE = 40  # a larger formula is likely to be an approximation
_LEAST_ROWS = 4  # held out
_CLEAR = 3.0  # standard errors
_NEAR = 1.2  # a ratio of errors
_JOINED_SHARE = 0.3


class _Plan(NamedTuple):
    effort: float
    max_size: int
    n_rows: int


_GLIMPSE, _EARNEST = _Plan(0.02, 25, 1000), _Plan(0.3, _LAW_SIZE, 4000)


def formula_functions(functions: Functions) -> Sequence[str] | None:
    """Return what formulas may call, or None if `functions` rules out their sums or powers."""
    if isinstance(functions, str) and functions in {"auto", "all"}:
        return FUNCTIONS
    allowed = function_set(functions)
    if not {"inner_product", "power_product"} <= set(allowed.activations):
        return None
    records = (OUTPUTS[OUTPUTS.number(name)] for name in allowed.outputs if name != "identity")
    return [record.short_name for record in records if record.derivative]


@dataclass(frozen=True)
class Table:
    """A fit's rows, both as the user gave them and as the networks read them."""

    frame: Frame
    y: Doubles  # (n_rows, n_outputs): the targets, or 1 for the second class
    dataset: Dataset
    encoding: Encoding
    targets: Sequence[Column]  # a classifier has none

    def numbers(self, rows: Indices) -> Doubles:
        """Return some rows' numbers, of shape (n_rows, n_columns)."""
        return self.encoding.to_numbers(self.frame.take(rows))


def add_formulas(
    table: Table,
    outcome: Outcome,
    functions: Sequence[str],
    rng: np.random.Generator,
    *,
    max_hidden: float,
    effort: float,
    n_jobs: int | None,
) -> tuple[list[Point], Blend | None]:
    """Return the front with formulas on it, and the formulas that belong in the model, if any."""
    n_outputs, columns, fold = table.dataset.n_outputs, table.encoding.columns, outcome.fold
    deadline = CLOCK.now() + outcome.seconds_left
    if (
        fold is None
        or table.dataset.loss not in _LOSSES
        or n_outputs > (_MAX_TARGETS if table.targets else 1)
        or outcome.seconds_left < _LEAST_SECONDS * n_outputs
        or len({column.name for column in columns}) < len(columns)
        or not sources(columns)
    ):
        return outcome.front, None
    judge, is_single = _Judge(table, fold.held_out, fold.networks), len(outcome.networks) == 1
    if n_outputs > 1 and not judge.is_promising:
        return outcome.front, None
    plan = _EARNEST if judge.is_promising or is_single else _GLIMPSE
    fitter = _Fitter(table, _variables(table.encoding, fold.networks), functions, rng)
    training = draw_rows(fold.training, plan.n_rows, rng)
    found = fitter.search(training, plan._replace(effort=plan.effort * effort), deadline, n_jobs)
    found = [one for one in found if max(count_neurons(e)[0] for e in one) <= max_hidden]
    if not found:
        return outcome.front, None

    errors = {one: judge.estimate(Blend(one)) for one in found}
    points = [Point(_stand_in(outcome.front, e), e, Blend(one)) for one, e in errors.items()]
    everywhere = fitter.samples(draw_rows(np.arange(len(table.y)), 2 * plan.n_rows, rng))
    # Only the search's own choice may enter the model: among many, one would validate by luck.
    refits = ((one, fitter.refit(one, everywhere)) for one in judge.roles(found[0], is_single))
    chosen, blend = next((pair for pair in refits if pair[1]), (None, None))
    front = []
    if chosen and blend and blend.is_law:
        front = [Point(outcome.networks, judge.estimate(chosen), blend)]
        points = [point for point in points[1:] if point.size < front[0].size]
    for point in unbeaten([*front, *outcome.front, *points]):
        if point.blend and not point.blend.is_law:
            is_chosen = chosen and point.blend.expressions == chosen.expressions
            own = blend if is_chosen else fitter.refit(point.blend, everywhere)
            front += [point._replace(blend=own._replace(share=1.0))] if own else []
    return unbeaten([*front, *outcome.front]), blend


def _stand_in(front: Sequence[Point], error: float) -> list[Network]:
    """Return the smallest network that does about as well as a formula, or else the best."""
    singles = [point for point in front if len(point.networks) == 1] or front
    return next((one for one in singles if one.error <= 2 * error), singles[-1]).networks


def _variables(encoding: Encoding, networks: Sequence[Network]) -> list[int]:
    """Return the rising positions of the variables that some networks use most."""
    use = np.sum([input_use(network.genes) for network in networks], axis=0)
    totals = [
        sum(use[encoding.place(role, position)].sum() for role in ("column", "linear", "calendar"))
        if code is None
        else use[encoding.place("category", position)][code]
        for position, code in sources(encoding.columns)
    ]
    return sorted(np.argsort(np.negative(totals), kind="stable")[:_MAX_VARIABLES].tolist())


class _Judge:
    """Compares formulas with the networks, on rows that neither has learned from."""

    def __init__(self, table: Table, rows: Indices, networks: Sequence[Network]) -> None:
        self._table, self._numbers = table, table.numbers(rows)
        self._validator = Validator(table.dataset, [rows])
        self._networks = self._validator.predict(networks)
        self._truth = table.dataset.target_matrix(rows)
        self._weights = table.dataset.weights[rows]
        variance = float(np.var(table.dataset.target_matrix(), axis=0).mean())
        self._allowed = variance * (_LAW_ERROR if table.targets else _RULE_ERROR)
        is_close = self._error(self._networks) <= _PROMISING * variance
        self.is_promising = is_close and bool(table.targets)

    def estimate(self, blend: Blend) -> float:
        """Return the error for the front. Only a law may leave held-out rows to the networks."""
        own = self._predict(blend)
        own = np.where(is_present(own), own, self._networks) if blend.is_law else own
        return float(np.nan_to_num(self._validator.estimate(own), nan=np.inf, posinf=np.inf))

    def roles(self, expressions: tuple[Expression, ...], is_single: bool) -> Iterator[Blend]:
        """Yield the ways in which some formulas may enter the model, the preferred one first."""
        if len(self._truth) < _LEAST_ROWS:
            return
        if self._is_law(law := Blend(expressions, is_law=True)):
            yield law
        columns = self._table.encoding.columns
        for output, one in enumerate(expressions):
            trends = {i for i, c in enumerate(columns) if c.trend and c.trend[output]}
            if not trends <= trends_followed(one, columns):
                return
        blend = Blend(expressions, share=1.0 if is_single else _JOINED_SHARE)
        own, parts = self._predict(blend), self._validator.parts
        if not (blend.positions(columns) and is_present(own).all()):
            return
        helps = lead(parts(blend.mix(own, self._networks)), parts(self._networks)) >= _CLEAR
        is_as_good = self._error(own) <= self._error(self._networks)
        is_as_good &= self._may_be_true(own, self._networks)
        # A confident formula often gets a few classes right by luck, and then spoils an ensemble.
        if is_as_good if is_single else helps or (is_as_good and self._table.targets):
            yield blend

    def _is_law(self, law: Blend) -> bool:
        own = self._predict(law)
        rows = is_present(own).all(axis=1)
        if rows.sum() < max(_LEAST_ROWS, len(rows) / 4):
            return False
        # The other rows are the networks' in any case, so they count for neither.
        own, networks = (np.where(rows[:, None], x, self._truth) for x in (own, self._networks))
        error = self._error(own) / rows.mean()
        if self._table.targets and error <= _EXACT:
            return True
        return error <= self._allowed and self._may_be_true(own, networks)

    def _may_be_true(self, own: Doubles, networks: Doubles) -> bool:
        """Tell whether formulas are no worse than the networks but for chance."""
        if not self._table.targets:
            # Where both get every row right, the more confident would win without being better.
            return self._validator.estimate(own) <= self._error(networks)
        # A true formula leaves only noise, about which the networks can know nothing.
        known = self._weights * np.vecdot(self._truth - own, networks - own)
        parts = self._validator.parts
        is_near = self._error(own) <= _NEAR * self._error(networks)
        is_behind = lead(parts(networks), parts(own)) > (2 if is_near else 1)
        return not is_behind and lead(0 * known, known) < _CLEAR

    def _error(self, predictions: Doubles) -> float:
        return float(self._validator.parts(predictions).sum())

    def _predict(self, blend: Blend) -> Doubles:
        targets = self._table.targets
        own = blend.values(self._table.encoding.columns, targets, self._numbers)
        if targets:
            own = (own - [one.centre for one in targets]) / [one.scale for one in targets]
        return own.clip(-1e50, 1e50)  # so that squares of squares stay finite


@dataclass(frozen=True)
class _Fitter:
    """Searches and refits formulas in some of a table's variables."""

    table: Table
    variables: list[int]
    functions: Sequence[str]
    rng: np.random.Generator

    def search(
        self, rows: Indices, plan: _Plan, deadline: float, n_jobs: int | None
    ) -> list[tuple[Expression, ...]]:
        """Return sets of a formula for each output; the first is the search's choice."""
        (X, y, weights), fronts = self._read(rows), []
        is_logit = not self.table.targets
        if len(y) < 2 or (is_logit and not np.ptp(y)):
            return []
        for output, column in enumerate(y.T):
            seconds = max(deadline - CLOCK.now(), 0.01) / (y.shape[1] - output)
            front = find_formulas(
                X,
                column,
                weights,
                self.rng,
                functions=self.functions,
                max_size=plan.max_size,
                effort=plan.effort,
                max_time=seconds / 2,  # finishing the formulas takes time too
                n_jobs=n_jobs,
                is_logit=is_logit,
            )
            sample = Sample.draw(X, column, weights, is_logit, self.rng)
            best, *others = (one.expression for one in sorted(front, key=lambda one: one.score))
            fronts.append(
                [self._for_table(one, sample) for one in (best, *filter(variables, others))]
            )
        # Of several targets' formulas, only the best belong together.
        return list(zip(*fronts, strict=False))[: None if len(fronts) == 1 else 1]

    def samples(self, rows: Indices) -> list[Sample]:
        """Return some rows as a sample for each output."""
        X, y, weights = self._read(rows)
        return [Sample.draw(X, one, weights, not self.table.targets, self.rng) for one in y.T]

    def refit(self, blend: Blend, samples: Sequence[Sample]) -> Blend | None:
        """Fit and round the formulas' numbers anew. Return None if a row is outside a domain."""
        expressions, own = [], {index: i for i, index in enumerate(self.variables)}
        for expression, sample in zip(blend.expressions, samples, strict=True):
            with np.errstate(all="ignore"), SERIAL_BLAS:
                refitted = self._refit(renumbered(expression, own), sample, blend.is_law)
            if refitted is None:
                return None
            expressions.append(self._for_table(refitted, sample))
        return blend._replace(expressions=tuple(expressions))

    def _refit(self, expression: Expression, sample: Sample, is_law: bool) -> Expression | None:
        if not np.ptp(sample.targets):
            return None if sample.is_logit else constant(sample.targets[0])
        candidates = Candidates(sample, sample.columns.T, self.functions, None)
        if not is_law:
            formula = candidates.add(expression) if variables(expression) else candidates.best
            return formula.expression if formula else None
        candidates.contend(expression)
        # Errors with a pattern show an approximation, which may go anywhere beyond the rows.
        is_true = candidates.best.error <= _LAW_ERROR and (sample.is_logit or candidates.is_law)
        return candidates.best.expression if is_true else None

    def _read(self, rows: Indices) -> tuple[Doubles, Doubles, Doubles]:
        table, every = self.table, sources(self.table.encoding.columns)
        read = [every[index] for index in self.variables]
        X, kept = training_inputs(table.encoding.columns, table.numbers(rows).T, read)
        return X, table.y[rows][kept], table.dataset.weights[rows][kept].astype(np.float64)

    def _for_table(self, expression: Expression, sample: Sample) -> Expression:
        expression = _softened(expression, sample) if sample.is_logit else expression
        return renumbered(expression, dict(enumerate(self.variables)))


def _softened(logit: Expression, sample: Sample) -> Expression:
    """Scale down a logit that separates the classes, since its fit grows without end.

    The factor is the one under which each row is likeliest, given a little doubt about its label.
    """
    factors = np.outer(10.0 ** -np.arange(16), [1, 0.5, 0.2]).ravel()
    with np.errstate(all="ignore"):
        margins = np.outer(factors, sample.values(logit) * (2 * sample.targets - 1))
        doubt = 1 / (sample.n + 2) ** 2
        losses = (np.logaddexp(0, -margins) + doubt * margins) @ sample.weights
    if (factor := factors[np.argmin(losses)]) == 1:
        return logit
    total = as_sum(logit)
    terms = [(term, float(f"{factor * weight:.12g}")) for term, weight in total.terms]
    return add(terms, float(f"{factor * total.offset:.12g}"))
