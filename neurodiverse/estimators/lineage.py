"""One line of descent, which the shared loop evolves on part of the rows."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from threading import Event

import numpy as np

from neurodiverse.estimators.growth import grow, seed_genes
from neurodiverse.estimators.recipe import COURSES, Recipe, Stage
from neurodiverse.estimators.sample import Sample, some_rows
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
_DESCENT_CELLS = 8_000_000  # inputs and targets in one descent, which bounds memory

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
        self._scoring = setting.sample.rows(some_rows(training, _SCORING_ROWS, rng))
        self._state: Result | None = None

    def advance(self, stage: Stage, seconds: float) -> Network:
        """Breed one generation within some seconds, and return the best network so far."""
        setting = self._setting
        breed = partial(self._breed, stage, self._training, self._timer(seconds))

        def seed(n: int, space: SearchSpace, rng: np.random.Generator) -> Population:
            return breed(Population(seed_genes(space, setting.sample)), space, rng)

        toolbox = default_toolbox()
        toolbox.register("population", seed)
        toolbox.register("mate", lambda population, parents, *_: population.take(parents))
        toolbox.register("mutate", breed)
        if self._state is None:
            start = (setting.space, setting.signature)
            self._state = first_generation(1, *start, toolbox, self._score, self._rng)
        else:
            next_generation(self._state, setting.condition, toolbox, self._score)
        return self._state.best

    def member(
        self,
        parent: Network,
        stage: Stage,
        sharpness: float,
        rng: np.random.Generator,
        seconds: float,
    ) -> Network:
        """Breed a last child of a network of this lineage, on all rows, and scale its outputs."""
        space, rows = (self._state or self._setting).space, np.arange(len(self._setting.sample))
        child = Population(parent.genes.map(np.copy))
        if seconds > 0:
            self._breed(stage, rows, self._timer(seconds), child, space, rng)
        # A descent that diverged, or had too little time, must not spoil the ensemble.
        is_sound = self._score(child)[0] <= 2 * self._score(parent)[0] + 0.01
        genes = (child if is_sound else parent).genes.map(np.copy)
        genes.gain[0, space.max_hidden :] *= sharpness
        genes.bias[0, space.max_hidden :] *= sharpness
        return Network(genes)

    def _breed(
        self,
        stage: Stage,
        rows: Indices,
        timer: Timer,
        child: Population,
        space: SearchSpace,
        rng: np.random.Generator,
    ) -> Population:
        """Change a copy of the parent: first its neurons and links, and then its weights."""
        sample, recipe = self._setting.sample, self._setting.recipe
        descent = stage.descent(len(rows), self._setting.effort)
        most = _DESCENT_CELLS // (space.n_inputs + space.n_outputs) + WIDTH
        used = some_rows(rows, min(most, descent.n_steps * descent.batch_tiles * WIDTH), rng)
        decay = stage.penalty(child.genes, len(used))
        grow(child.genes, stage.size, sample, used[:_GROWTH_ROWS], space, recipe, rng)
        descend(child.genes, sample.rows(used), decay, descent, rng, timer)
        return child

    def _score(self, networks: Network | Population) -> Errors:
        return finite_errors(mean_losses(networks.genes, self._scoring), 1)

    def _timer(self, seconds: float) -> Timer:
        start, cancelled = time.monotonic(), self._setting.cancelled
        return lambda: (
            1.0 if seconds <= 0 or cancelled.is_set() else (time.monotonic() - start) / seconds
        )


@functools.cache
def compile_kernels(loss: Loss) -> None:
    """Run a tiny search, so that compiling neither uses up `max_time` nor blocks a thread."""
    n_classes = 2 * (loss == "log")
    labels = np.arange(2) if n_classes else np.zeros((2, 1), np.float32)
    sample = Sample(np.zeros((2, 1), np.float32), labels, np.ones(2), n_classes)
    setting = Setting(
        sample, SearchSpace(1, 1, linear_outputs=True), Condition(), None, Recipe(), 0.1
    )
    Lineage(setting, np.arange(2), np.random.default_rng(0)).advance(COURSES[0][0], np.inf)
