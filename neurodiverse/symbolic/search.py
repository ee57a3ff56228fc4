"""The search for formulas: a table in, and the best formula of each size out.

It works in epochs. In each, a fresh run of evolution starts from nothing, so that it may come upon
another structure. Its best networks then join the elite, which evolves further.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from neurodiverse.evolution.state import Result
from neurodiverse.jit import CLOCK
from neurodiverse.network import Errors, Population
from neurodiverse.network.scaling import Doubles
from neurodiverse.parallel import SERIAL_BLAS, Workers
from neurodiverse.symbolic.candidates import Candidates, Formula
from neurodiverse.symbolic.evolution import Evolution
from neurodiverse.symbolic.expressions import constant, size, variables
from neurodiverse.symbolic.regressions import polynomials, power_laws
from neurodiverse.symbolic.sample import Sample
from neurodiverse.symbolic.screening import Screen
from neurodiverse.symbolic.units import Units

__all__ = ["FUNCTIONS", "MAX_SIZE", "Formula", "find_formulas"]

FUNCTIONS = ("sine", "cosine", "exp", "log", "tanh", "arcsine", "absolute")
"""What formulas may use by default, beside sums, products and powers."""

MAX_SIZE = 80
"""The default limit, which only a polynomial that is the best formula may pass."""

_GENERATIONS = 600
_ROWS = 1024  # that a run sees
_TEMPERED = 0.7  # the share of the fresh runs that weigh large targets down
_MIGRANTS = 40
_FINALISTS = 6
_CLEAR, _FAR = 2.0, 20.0  # differences of scores
_FRESH_GAIN = 0.05  # for each row: a fresh run that gains less has settled on its structure
# Generations without a gain that end a fresh run, the elite's run, and the search.
_FRESH_PATIENCE, _ELITE_PATIENCE, _PATIENCE = 10, 6, 20
_PATIENCE_PER_NODE = 6  # a large formula is likely to be an approximation
_GRACE = 0.4  # generations for each unit of cost, to shorten a formula that fits exactly
_LEAST_STEP = 0.015  # the fall in error from one formula on the front to the next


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
        By default `MAX_SIZE`.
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
        The first is a constant.
    """
    with np.errstate(all="ignore"), SERIAL_BLAS, Workers(n_jobs) as workers:
        budget = _Budget(effort, max_time or np.inf, report)
        sample = Sample.draw(X, y, weights, is_logit, rng)
        if not np.ptp(sample.targets):
            return [Formula(constant(sample.targets[0]), 1.0, 0.0)]
        candidates = Candidates(sample, X, functions, max_size or np.inf)
        if np.ptp(sample.columns, axis=1).any():
            _Search(sample, functions, max_size or MAX_SIZE, candidates, budget, workers, rng).run()
        return candidates.front(max_size or MAX_SIZE)


@dataclass
class _Budget:
    effort: float
    max_time: float
    report: Callable[[float], None]
    n_generations: int = 0
    start: float = field(default_factory=CLOCK.now)

    @property
    def share(self) -> float:
        seconds = CLOCK.now() - self.start
        return max(self.n_generations / (_GENERATIONS * self.effort), seconds / self.max_time)

    def spend(self) -> None:
        self.n_generations += 1
        self.report(min(self.share, 1))


@dataclass
class _Search:
    sample: Sample
    functions: Sequence[str]
    max_size: int
    candidates: Candidates
    budget: _Budget
    workers: Workers
    rng: np.random.Generator

    def run(self) -> None:
        """Fill the candidates, until one is exact, or the best has long stayed the same."""
        sample, candidates, budget = self.sample, self.candidates, self.budget
        screen, elite, columns = Screen(sample), list[Population](), list[int]()
        least, improved_at = np.inf, 0
        while True:
            best = candidates.best
            columns = screen.choose(sample.values(best[0]), variables(best[0]), columns)
            for law in [] if elite else power_laws(sample, columns):
                candidates.contend(law)
                if candidates.is_exact:
                    return None
            units = Units.choose(sample, columns)
            is_tempered = not elite or self.rng.random() < _TEMPERED
            run, scores = self._evolve(sample.tempered() if is_tempered else sample, units, [])
            start = [*elite, run.population.take(scores.argsort()[:_MIGRANTS]), run.front]
            run, scores = self._evolve(candidates.believed, units, start)
            if scores.min() < least - _CLEAR or len(sample.targets) > _ROWS:
                least = scores.min()
                candidates.contend(units.expression(run.population.genes, int(scores.argmin())))
            if not elite:
                for polynomial in polynomials(sample, columns, candidates.best.score + _FAR):
                    candidates.contend(polynomial)
            elite = [run.population]
            if candidates.best.score < best.score - _CLEAR:
                improved_at = budget.n_generations
            patience = _PATIENCE + _PATIENCE_PER_NODE * size(candidates.best.expression)
            is_stalled = budget.n_generations - improved_at > budget.effort * patience
            if candidates.is_exact or is_stalled or budget.share >= 1:
                return self._harvest(run, scores, units)

    def _evolve(
        self, sample: Sample, units: Units, start: list[Population]
    ) -> tuple[Result, Errors]:
        """Evolve on some of the rows until the score stalls. Return the run and its scores."""
        rows = self.rng.permutation(len(sample.targets))[:_ROWS]
        evolution = Evolution(sample.take(rows), units, self.functions, self.max_size, self.workers)
        gain = _CLEAR if start else max(_CLEAR, _FRESH_GAIN * len(rows))
        least, improved_at = np.inf, 0

        def is_finished(run: Result) -> bool:
            nonlocal least, improved_at
            self.budget.spend()
            score, is_exact = evolution.scores(run).min(), run.error <= evolution.floor
            if score < least - (0 if is_exact else gain):
                least, improved_at = score, run.generation
            patience: float = _ELITE_PATIENCE if start else _FRESH_PATIENCE
            if is_exact:
                patience = _GRACE * run.errors[0, 1] * (not start)
            return self.budget.share >= 1 or run.generation - improved_at >= patience

        run = evolution.run(start, self.rng, is_finished)
        return run, evolution.scores(run)

    def _harvest(self, run: Result, scores: Errors, units: Units) -> None:
        """Finish the networks with the best scores, and those with the least error for a size."""
        errors, costs = run.errors.T
        finalists = [i for i in scores.argsort()[:_FINALISTS] if scores[i] < scores.min() + _FAR]
        ranks = np.sum((errors < errors[:, None]) & (costs <= costs[:, None]), axis=1)
        near = dict.fromkeys([*finalists, *np.flatnonzero(ranks <= 3)])
        expressions = {i: units.expression(run.population.genes, i) for i in near}
        for i in finalists:
            self.candidates.contend(expressions[i])
        least, step = 1.0, max(_LEAST_STEP, min(4 / self.sample.n, 0.1))
        for i in sorted(near, key=lambda i: (size(expressions[i]), errors[i])):
            if errors[i] < least * (1 - step):
                least = errors[i]
                if i not in finalists:
                    self.candidates.add(expressions[i])
