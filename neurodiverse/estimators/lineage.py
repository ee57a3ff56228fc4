"""One line of descent, which the shared loop evolves on part of the rows."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from threading import Event

import numpy as np

from neurodiverse.estimators.growth import grow, seed_genes
from neurodiverse.estimators.recipe import Recipe, Stage
from neurodiverse.estimators.sample import Sample
from neurodiverse.evolution.conditions import Condition
from neurodiverse.evolution.generation import first_generation, next_generation
from neurodiverse.evolution.signature import Signature
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.evolution.state import Result
from neurodiverse.evolution.toolbox import default_toolbox
from neurodiverse.network import Errors, Indices, Loss, Network, Population, descend, mean_losses
from neurodiverse.problems import finite_errors
from neurodiverse.simd import WIDTH

_GROWTH_ROWS = 512
_SCORING_ROWS = 2048
_DESCENT_CELLS = 4_000_000  # inputs and targets in one descent, which bounds memory

Timer = Callable[[], float]


@dataclass(frozen=True, eq=False)
class Setting:
    """What all lineages share."""

    sample: Sample
    space: SearchSpace
    condition: Condition
    signature: Signature | None
    recipe: Recipe
    effort: float
    cancelled: Event = field(default_factory=Event)


class Lineage:
    """A (1 + 1) evolution: each child is grown and refined, and takes over if it fits better."""

    def __init__(self, setting: Setting, training: Indices, rng: np.random.Generator) -> None:
        self._setting, self._training, self._rng = setting, training, rng
        self._scoring = setting.sample.rows(_some(training, _SCORING_ROWS, rng))
        self._state: Result | None = None

    def advance(self, stage: Stage, seconds: float) -> Network:
        """Breed one generation within some seconds, and return the best network so far."""
        setting, timer = self._setting, self._timer(seconds)
        mutate = partial(self._mutate, stage, self._training)

        def seed(n: int, space: SearchSpace, rng: np.random.Generator) -> Population:
            return mutate(Population(seed_genes(space, setting.sample)), space, rng)

        def score(child: Population) -> Errors:
            self._refine(stage, self._training, child, timer, self._rng)
            return self._score(child)

        toolbox = default_toolbox()
        toolbox.register("population", seed)
        toolbox.register("mate", lambda population, parents, *_: population.take(parents))
        toolbox.register("mutate", mutate)
        if self._state is None:
            self._state = first_generation(
                1, setting.space, setting.signature, toolbox, score, self._rng
            )
        else:
            next_generation(self._state, setting.condition, toolbox, score)
        return self._state.best

    def member(
        self,
        parent: Network,
        stage: Stage,
        sharpness: float,
        rng: np.random.Generator,
        seconds: float,
    ) -> Network:
        """Breed a last child of one of this lineage's networks, on all rows and at length."""
        setting, timer = self._setting, self._timer(seconds)
        rows, space = np.arange(len(setting.sample)), (self._state or setting).space
        recipe = setting.recipe
        stage = stage._replace(length=recipe.final * max(stage.length, recipe.floor))
        child = Population(parent.genes.map(np.copy))
        if seconds > 0:
            from dataclasses import replace

            grow(
                child.genes,
                stage.size * recipe.more,
                setting.sample,
                _some(rows, _GROWTH_ROWS, rng),
                space,
                replace(recipe, turnover=recipe.last_turnover),
                rng,
            )
            self._refine(stage, rows, child, timer, rng)
        # A descent that diverged, or had too little time, must not spoil the ensemble.
        is_sound = self._score(child)[0] <= 2 * self._score(parent)[0] + 0.01
        genes = (child if is_sound else parent).genes.map(np.copy)
        genes.gain[0, space.max_hidden :] *= sharpness
        genes.bias[0, space.max_hidden :] *= sharpness
        return Network(genes)

    def _mutate(
        self,
        stage: Stage,
        rows: Indices,
        child: Population,
        space: SearchSpace,
        rng: np.random.Generator,
    ) -> Population:
        sample, recipe = self._setting.sample, self._setting.recipe
        grow(child.genes, stage.size, sample, _some(rows, _GROWTH_ROWS, rng), space, recipe, rng)
        return child

    def _refine(
        self, stage: Stage, rows: Indices, child: Population, timer: Timer, rng: np.random.Generator
    ) -> None:
        sample, space, recipe = self._setting.sample, self._setting.space, self._setting.recipe
        descent = recipe.descent(stage, len(rows), self._setting.effort)
        most = _DESCENT_CELLS // (space.n_inputs + space.n_outputs) + WIDTH
        used = _some(rows, min(most, descent.n_steps * descent.batch_tiles * WIDTH), rng)
        decay = recipe.decay(stage, len(used), space)
        descend(child.genes, sample.rows(used), decay, descent, rng, timer)

    def _score(self, networks: Network | Population) -> Errors:
        return finite_errors(mean_losses(networks.genes, self._scoring), 1)

    def _timer(self, seconds: float) -> Timer:
        start, cancelled = time.monotonic(), self._setting.cancelled
        return lambda: (
            1.0 if seconds <= 0 or cancelled.is_set() else (time.monotonic() - start) / seconds
        )


def _some(rows: Indices, n: int, rng: np.random.Generator) -> Indices:
    """Draw up to `n` rows, in random order."""
    return rng.choice(rows, min(n, len(rows)), replace=False)


@functools.cache
def compile_kernels(loss: Loss) -> None:
    """Run a tiny search: compiling must neither count as a fit's time nor hold up Ctrl-C in a thread."""
    n_classes = 2 * (loss == "log")
    labels = np.arange(2) if n_classes else np.zeros((2, 1), np.float32)
    sample = Sample(np.zeros((2, 1), np.float32), labels, np.ones(2), n_classes)
    setting = Setting(
        sample, SearchSpace(1, 1, linear_outputs=True), Condition(), None, Recipe(), 0.1
    )
    Lineage(setting, np.arange(2), np.random.default_rng(0)).advance(Recipe().stages[0], np.inf)
