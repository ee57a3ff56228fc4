"""One run of evolution among networks that stand for formulas, on the common search core."""

from collections.abc import Callable, Sequence

import numpy as np

from neurodiverse.evolution.evaluators import Evaluator
from neurodiverse.evolution.pool import Pool
from neurodiverse.evolution.search import run_search
from neurodiverse.evolution.settings import Settings, default_toolbox
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.evolution.state import Result
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.network import Dataset, Errors, Genes, Indices, Population
from neurodiverse.network.marquardt import MAX_PARAMETERS, Workspace, blank_workspace
from neurodiverse.parallel import Workers
from neurodiverse.problems import WORST
from neurodiverse.simd import WIDTH
from neurodiverse.symbolic.archive import MutationEmitter, NicheArchive
from neurodiverse.symbolic.fitting import Effort, Scratch, fit_networks
from neurodiverse.symbolic.mutation import ODDS, Mutator
from neurodiverse.symbolic.sample import Sample
from neurodiverse.symbolic.units import Units
from neurodiverse.symbolic.wiring import IDENTITY, PRODUCT, SUM, Summary

_GENERATION = 64
_MAX_HIDDEN = 13
_ROUNDOFF = 2e-12  # the squared relative error that float32 leaves in a formula's value
_ELITE_COST_SHARE = 0.25  # the elite fills a front of sizes, on which fitted numbers are free
_STEPS, _TOLERANCE = 14, 0.025
_DOUBLING = 0.25  # the chance of twice the rows, again and again
_NOISY, _VERY_NOISY = 1e-3, 0.02  # errors above which a first fit gets more rows
_LEAST_PRICE, _MOST_PRICE = 1.5, 0.1  # the first is divided by the number of rows
_NEAR_FRONT = (
    1.5  # a network whose error is within this factor of the front's is fitted to all rows
)


class Evolution:
    """Evolves networks that read some columns of a sample.

    A network's three errors are its sum of squares as a share of a constant's, its size as a
    formula, and its cost.

    Parameters
    ----------
    sample : Sample
    units : Units
    outputs : intp array
        The numbers of the output functions, each as often as mutation should draw it.
    max_size : int
    workers : Workers

    Attributes
    ----------
    floor : float
        The least error that float32 can show.
    """

    def __init__(
        self,
        sample: Sample,
        units: Units,
        outputs: Indices,
        max_size: int,
        workers: Workers,
    ) -> None:
        records = [OUTPUTS[number] for number in sorted({IDENTITY, *outputs.tolist()})]
        pool = Pool.full([one.name for one in [ACTIVATIONS[SUM], ACTIVATIONS[PRODUCT], *records]])
        self._space = SearchSpace(len(units.columns), 1, 0, _MAX_HIDDEN, pool)
        self._sample, self._workers = sample, workers
        inputs, targets = units.apply(sample)
        weights = sample.roots**2 * (units.target[1] ** 2 / sample.total)
        rows = Dataset(inputs, targets[:, None], weights).tiles
        self._rows = rows._replace(weights=rows.weights * np.float32(weights.sum()))
        self._typical, self.floor = np.median(targets), _ROUNDOFF * float(weights @ targets**2)
        self._idle = [self._allocate() for _ in range(workers.count)]
        work, scratch = self._idle[0]
        shares = ODDS.cumsum() / ODDS.sum()
        self._mutator = Mutator(outputs, shares, work, scratch.summary, donors=scratch.backup)
        bars, price = np.full(max_size + 1, WORST), 2 / sample.n
        self._effort = Effort(
            len(work.tiles), _STEPS, _TOLERANCE, price, self.floor, max_size, bars
        )

    def run(
        self,
        start: Sequence[Population],
        rng: np.random.Generator,
        is_finished: Callable[[Result], bool],
        is_elite: bool = False,
    ) -> Result:
        """Evolve from the plainest formulas and from any other networks, which are fitted anew."""

        def prepare(run: Result) -> bool:
            self._effort = self._draw_effort(run)
            return is_finished(run)

        toolbox, archive = default_toolbox(), NicheArchive(_ELITE_COST_SHARE if is_elite else 1)
        toolbox.register("population", lambda *_: Population([self._plainest(), *start]))
        parts = archive, [MutationEmitter(archive, self._mutator)]
        settings = Settings(self._space, _GENERATION, toolbox, rng, lambda *_: parts)
        return run_search(settings, Evaluator(self._fit, workers=self._workers), prepare)

    def blank_genes(self, n: int) -> Genes:
        """Return `n` networks that are empty sums."""
        genes = self._space.blank_genes(n)
        genes.gain[:], genes.shape[:] = 1, 1
        genes.activation[:], genes.output[:] = SUM, IDENTITY
        return genes

    def fit_closely(self, networks: Population) -> Errors:
        """Fit networks that have no parent's fit to start from, in place. Return their errors."""
        n_tiles = min(2, len(self._rows.inputs))
        effort = self._effort._replace(n_tiles=n_tiles, n_steps=40, tolerance=0.003, price=0.05)
        return self._fit(networks, effort)

    def _plainest(self) -> Population:
        """Return a constant, a line and a power law."""
        genes, n_inputs = self.blank_genes(3), self._space.n_inputs
        genes.bias[:2, -1], genes.weight[1:, -1, :n_inputs] = 1e-3, 1e-4
        genes.activation[2, -1], genes.gain[2, -1] = PRODUCT, 1.001 * self._typical + 1e-3
        return Population(genes)

    def _draw_effort(self, run: Result) -> Effort:
        """Draw how many rows the next networks are fitted to, and how much their cost counts."""
        rng, (errors, sizes, _) = run.rng, run.errors.T
        n_tiles = 1 + (run.error > _NOISY) + 2 * (run.error > _VERY_NOISY)
        n_tiles = min(n_tiles << min(rng.geometric(1 - _DOUBLING) - 1, 8), len(self._rows.inputs))
        n_rows = min(WIDTH * n_tiles, self._sample.n)
        prices = np.log([_LEAST_PRICE / n_rows, max(_MOST_PRICE, 4 / n_rows)])
        bars = np.full_like(self._effort.bars, WORST)
        np.minimum.at(bars, np.minimum(sizes, len(bars) - 1).astype(int), errors)
        bars = _NEAR_FRONT * np.minimum.accumulate(bars)
        return self._effort._replace(n_tiles=n_tiles, price=np.exp(rng.uniform(*prices)), bars=bars)

    def _allocate(self) -> tuple[Workspace, Scratch]:
        genes = self._space.blank_genes(1)
        work = blank_workspace(genes, self._rows, (SUM, PRODUCT), self._sample.is_logit)
        summary = Summary(*np.ones((4, genes.weight.shape[2] + 1), np.float32))
        covariance, goals = np.zeros((MAX_PARAMETERS, MAX_PARAMETERS)), np.zeros(MAX_PARAMETERS)
        return work, Scratch(summary, genes, covariance, goals, np.zeros(_MAX_HIDDEN + 1, np.intp))

    def _fit(self, networks: Population, effort: Effort | None = None) -> Errors:
        scores, memory = np.empty((len(networks), 3)), self._idle.pop()
        fit_networks(networks.genes, *memory, effort or self._effort, scores)
        self._idle.append(memory)
        return scores
