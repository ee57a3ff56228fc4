"""The search for formulas: a table in, and the best formula of each size out.

A signature first tries each function on what a power law leaves. The search then works in epochs.
In each, a fresh run of evolution starts from nothing, so that it may come upon another structure.
Its best networks then join the elite, which evolves further.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from neurodiverse.evolution.state import Result
from neurodiverse.jit import CLOCK
from neurodiverse.network import Errors, Population
from neurodiverse.network.scaling import Doubles
from neurodiverse.parallel import SERIAL_BLAS, Workers
from neurodiverse.symbolic.arguments import LogTable
from neurodiverse.symbolic.candidates import Candidates, Formula
from neurodiverse.symbolic.evolution import Evolution
from neurodiverse.symbolic.expressions import Expression, constant
from neurodiverse.symbolic.odds import LearnedOdds, Odds
from neurodiverse.symbolic.regressions import polynomials, power_laws
from neurodiverse.symbolic.sample import Sample
from neurodiverse.symbolic.screening import Screen
from neurodiverse.symbolic.signature import trial_rounds
from neurodiverse.symbolic.tidying import straightened
from neurodiverse.symbolic.units import Units

__all__ = ["FUNCTIONS", "Formula", "SearchInterrupted", "find_formulas"]

FUNCTIONS = ("sine", "cosine", "exp", "log", "tanh", "arcsine", "absolute")
"""What formulas may use by default, beside sums, products and powers."""

_GENERATIONS, _USUAL_SIZE = 600, 20
_PATIENCE, _LONG = 4, 300  # generations without a gain; the second if the errors are not noise
_ROWS = 1024  # that a run sees
_COST_LENGTH = 1.6  # about the description length of a unit of cost
_CLEAR, _FAR = 2.5, 20.0  # differences of description lengths
_CLOSE, _NEARLY_EXACT = 1e-6, 1e-10  # errors

# Of fresh runs.
_TEMPERED, _FEW_FUNCTIONS = 0.7, 0.5  # the shares that temper the targets, and draw two functions
_FRESH_SIZES = 14, 50
_FRESH_GAIN = 0.05  # for each row: a run that gains less has settled on its structure
_FRESH_PATIENCE = 10
_MIGRANTS, _SEEDS = 40, 10  # the second are the signature's, for the first run

_AHEAD = 1 / 3  # a champion with this share of the best formula's error is finished at once
_GRACE = 0.4  # generations for each unit of cost, to shorten a formula that fits exactly
_FINALISTS = 6
_STEPS = 0.015, 0.15  # the least fall in error along the front; more if rows or time are short


class SearchInterrupted(KeyboardInterrupt):
    """Ctrl-C, with the formulas that had been found."""

    def __init__(self, front: list[Formula]) -> None:
        super().__init__()
        self.front = front


def find_formulas(
    X: Doubles,
    y: Doubles,
    weights: Doubles,
    rng: np.random.Generator,
    *,
    functions: Sequence[str] = FUNCTIONS,
    max_size: int | None = None,
    effort: float = 1.0,
    max_time: float | None = None,
    n_jobs: int | None = None,
    is_logit: bool = False,
    report: Callable[[float], None] = lambda share: None,
    _by_evidence: bool = True,  # False is the benchmark's baseline: no signature, and fixed odds
) -> list[Formula]:
    """Return the formulas that no smaller one beats, smallest first.

    Parameters
    ----------
    X : float64 array of shape (n_rows, n_inputs)
    y, weights : float64 array of shape (n_rows,)
        All must be finite.
    rng : numpy.random.Generator
    functions : sequence of str
        Names of output functions.
    max_size : int, optional
        By default that of `Candidates`.
    effort : float
        A factor on the number of networks to try.
    max_time : float, optional
    n_jobs : int, optional
    is_logit : bool, default False
        Whether `y` is 0 or 1, and the formula is the log-odds of 1.
    report : callable
        It is told what share of the search is done.

    Returns
    -------
    list of Formula
        The first is a constant. If a law holds for all rows but a few gross outliers, the errors
        leave those out.
    """
    budget = _Budget(effort, np.inf if max_time is None else max_time, report)

    def search(sample: Sample) -> Candidates:
        candidates = Candidates(sample, X, functions, max_size)
        if np.ptp(sample.columns, axis=1).any():
            odds = LearnedOdds() if _by_evidence else Odds()
            try:
                own = _Search(sample, functions, odds, candidates, replace(budget), workers, rng)
                own.run(has_signature=_by_evidence and not is_logit)
            except KeyboardInterrupt:
                raise SearchInterrupted(candidates.front()) from None
        return candidates

    with np.errstate(all="ignore"), SERIAL_BLAS, Workers(n_jobs) as workers:
        sample = Sample.draw(X, y, weights, is_logit, rng)
        if not np.ptp(sample.targets):
            return [Formula(constant(sample.targets[0]), 1.0, 0.0)]
        found = search(sample)
        # A few mistyped targets can hide a law that all other rows follow.
        rest = sample.without_outliers(sample.values(found.best.expression))
        if rest and np.ptp(rest.targets) and budget.time_share < 1:
            found = again if (again := search(rest)).is_law else found
        return found.front()


@dataclass
class _Budget:
    effort: float
    max_time: float
    report: Callable[[float], None]
    n_generations: float = 0
    start: float = field(default_factory=CLOCK.now)

    @property
    def share(self) -> float:
        return max(self.n_generations / (_GENERATIONS * self.effort), self.time_share)

    @property
    def time_share(self) -> float:
        return (CLOCK.now() - self.start) / self.max_time if self.max_time else 1.0

    def spend(self, mean_size: float) -> None:
        """Count a generation, as more than one if its networks are large and so slow."""
        self.n_generations += max(1, mean_size / _USUAL_SIZE)
        self.report(min(self.share, 1))


@dataclass
class _Record:
    """The least score so far, and the generation that brought it."""

    score: float = np.inf
    generation: float = 0

    def age(self, score: float, gain: float, generation: float) -> float:
        """Note a score, and return for how many generations the record has stood."""
        if score < self.score - gain:
            self.score, self.generation = score, generation
        return generation - self.generation


class _Outcome(NamedTuple):
    """A run, with about the description length of each of its networks."""

    run: Result
    scores: Errors
    units: Units

    @property
    def best(self) -> int:
        return int(self.scores.argmin())

    def expression(self, network: int) -> Expression:
        return self.units.expression(self.run.population.genes, network)


@dataclass
class _Search:
    sample: Sample
    functions: Sequence[str]
    odds: Odds
    candidates: Candidates
    budget: _Budget
    workers: Workers
    rng: np.random.Generator

    def run(self, has_signature: bool) -> None:
        """Fill the candidates, until one is exact, or the best has long stayed the same."""
        sample, candidates, budget = self.sample, self.candidates, self.budget
        screen, record = Screen(sample), _Record()
        columns = screen.choose(candidates.best.expression, [])
        candidates.contend(*power_laws(sample, columns))
        units = Units.choose(sample, columns)
        seeds = self._signature(units) if has_signature and not candidates.is_exact else []
        if candidates.is_exact:
            return
        fresh = self._evolve(sample.tempered(), units, self.functions, candidates.limit, seeds)
        elite = self._elite_run(fresh, fresh)
        if budget.time_share < 1:
            candidates.contend(*polynomials(sample, columns, candidates.best.score + _FAR))
        while not candidates.is_exact and budget.share < 1:
            champion, believed = elite.expression(elite.best), candidates.believed
            values, (error, nodes, cost) = sample.values(champion), elite.run.errors[elite.best]
            # Runs may see different rows, so they are compared on all.
            score = _scores(believed, believed.sum_of_squares(values) / believed.total, cost)
            age = record.age(float(score), _CLEAR, budget.n_generations)
            # A formula that is large, has many fitted numbers or explains little is hardly a law.
            patience = budget.effort * (_PATIENCE + 2 * nodes + 6 * (cost - nodes) + 100 * error)
            is_long = age >= _LONG * budget.effort
            if age > patience and (is_long or not sample.has_pattern(values, columns)):
                break
            columns = screen.choose(champion, columns)
            elite = self._elite_run(elite, self._fresh_run(Units.choose(sample, columns), elite))
        self._harvest(elite)

    def _signature(self, units: Units) -> list[Population]:
        """Try the functions until a trial is exact. Credit them, and return the best trials."""
        sample, outputs = self._some_rows(self.sample.tempered()), self.odds.outputs(self.functions)
        evolution = Evolution(sample, units, outputs, self.candidates.limit, self.workers)
        table, trials, scores = LogTable(*units.apply(sample), sample.weights), [], np.zeros(0)
        for networks, errors, *_ in trial_rounds(table, outputs, evolution, self.rng):
            own = _scores(sample, errors[:, 0], errors[:, 2])
            if errors[best := int(own.argmin()), 0] < _NEARLY_EXACT:
                self.candidates.contend(units.expression(networks.genes, best))
            trials.append(networks.take(np.flatnonzero(own < np.inf)))
            scores = np.r_[scores, own[own < np.inf]]
            if self.candidates.is_exact or self.budget.time_share >= 1:
                break
        if not len(scores):
            return []
        self.odds.credit((networks := Population(trials)).genes, scores)
        return [networks.take(scores.argsort()[:_SEEDS])]

    def _fresh_run(self, units: Units, elite: _Outcome) -> _Outcome:
        """Evolve under random limits, which keep a run from settling on the same approximation."""
        rng, functions = self.rng, self.functions
        sample = self.sample.tempered() if rng.random() < _TEMPERED else self.sample
        max_size = min(self._size_limit(elite), round(np.exp(rng.uniform(*np.log(_FRESH_SIZES)))))
        if functions and rng.random() < _FEW_FUNCTIONS:
            functions = self.odds.draw(functions, 2, rng)
        return self._evolve(sample, units, functions, max_size)

    def _elite_run(self, elite: _Outcome, fresh: _Outcome) -> _Outcome:
        """Evolve the elite and the best of a fresh run. Finish a champion that is far ahead."""
        migrants = fresh.run.population.take(fresh.scores.argsort()[:_MIGRANTS])
        start = [elite.run.population, migrants, fresh.run.front]
        error, nodes, _ = elite.run.errors[elite.best]
        patience = 3 + nodes / 3 * (error > _CLOSE)  # what is closer needs another structure
        sample, limit = self.candidates.believed, self._size_limit(elite)
        outcome = self._evolve(sample, fresh.units, self.functions, limit, start, patience)
        is_ahead = outcome.run.errors[outcome.best, 0] < self.candidates.best.error * _AHEAD
        if is_ahead or elite is fresh:
            self.candidates.contend(outcome.expression(outcome.best))
        return outcome

    def _size_limit(self, elite: _Outcome) -> int:
        """Leave room to grow, but not to spend the time on fitting noise."""
        return min(self.candidates.limit, int(1.5 * elite.run.errors[elite.best, 1]) + 20)

    def _evolve(
        self,
        sample: Sample,
        units: Units,
        functions: Sequence[str],
        max_size: int,
        start: Sequence[Population] = (),
        elite_patience: float | None = None,
    ) -> _Outcome:
        """Evolve on some of the rows, until the score has not fallen for some generations."""
        sample, outputs = self._some_rows(sample), self.odds.outputs(functions)
        evolution, record = Evolution(sample, units, outputs, max_size, self.workers), _Record()
        is_elite, patience = elite_patience is not None, elite_patience or _FRESH_PATIENCE
        gain = _CLEAR if is_elite else max(_CLEAR, _FRESH_GAIN * sample.n)

        def is_finished(run: Result) -> bool:
            errors, sizes, costs = run.errors.T
            self.budget.spend(sizes.mean())
            score, is_exact = _scores(sample, errors, costs).min(), errors[0] <= evolution.floor
            wait = _GRACE * costs[0] * (not is_elite) if is_exact else patience
            age = record.age(score, gain * (not is_exact), run.generation)
            return bool(age >= wait or self.budget.share >= 1)

        run = evolution.run(start, self.rng, is_finished, is_elite)
        outcome = _Outcome(run, _scores(sample, run.errors[:, 0], run.errors[:, 2]), units)
        if not is_elite:
            self.odds.credit(run.population.genes, outcome.scores)
        if run.error < _NEARLY_EXACT and not self.candidates.is_exact:  # float32 cannot tell
            self.candidates.contend(outcome.expression(outcome.best))
        return outcome

    def _some_rows(self, sample: Sample) -> Sample:
        rows = self.rng.permutation(len(sample.targets))[:_ROWS]
        if not np.ptp(sample.targets[rows]):  # errors are shares of the targets' variance
            rows[:2] = sample.targets.argmin(), sample.targets.argmax()
        return sample.take(rows)

    def _harvest(self, elite: _Outcome) -> None:
        """Finish the networks with the best scores, and those with the least error for a size."""
        scores, (errors, sizes, _) = elite.scores, elite.run.errors.T
        is_late = self.budget.time_share >= 1
        ranked = scores.argsort()[: 1 if is_late else _FINALISTS]
        finalists = [i for i in ranked if scores[i] < scores.min() + _FAR]
        expressions = [*map(elite.expression, finalists)]
        # A function that is in favour may pass its argument on, and mutation drops one at a time.
        lines = [straightened(one, self.sample.columns) for one in expressions if not is_late]
        self.candidates.contend(*dict.fromkeys(expressions + lines))
        least, step = 1.0, np.clip(is_late + 4 / self.sample.n, *_STEPS)
        for i in np.lexsort((errors, sizes)):
            if errors[i] < least * (1 - step):
                least = errors[i]
                if i not in finalists:
                    self.candidates.add(elite.expression(i))


def _scores(sample: Sample, errors: Errors | float, costs: Errors | float) -> Errors:
    return np.asarray(sample.misfit(errors * sample.total) + _COST_LENGTH * costs)
