"""One line of descent, which the shared loop evolves on part of the rows."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from threading import Event
from typing import Any

import numpy as np
from deap.tools import Logbook

from neurodiverse.estimators.growth import GROWTH_ROWS, grow, seed_genes
from neurodiverse.estimators.recipe import Recipe, Stage
from neurodiverse.estimators.sample import Sample, some_rows
from neurodiverse.evolution.conditions import Condition
from neurodiverse.evolution.evaluators import Grader
from neurodiverse.evolution.generation import first_generation, next_generation
from neurodiverse.evolution.signature import Signature
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.evolution.state import Result
from neurodiverse.evolution.toolbox import default_toolbox
from neurodiverse.network import (
    Decay,
    Descent,
    Errors,
    Genes,
    Indices,
    Network,
    Population,
    descend,
    mean_losses,
)
from neurodiverse.problems import finite_errors
from neurodiverse.simd import WIDTH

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

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cancelled": None}  # a worker process is stopped by its backend

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, cancelled=Event())

    def plan_descent(
        self, genes: Genes, stage: Stage, rows: Indices, rng: np.random.Generator
    ) -> tuple[Descent, Indices, Decay]:
        """Return how to refine a network, on which of some rows, and with what decay."""
        descent = stage.descent(len(rows), self.effort)
        most = _DESCENT_CELLS // (self.space.n_inputs + self.space.n_outputs) + WIDTH
        used = some_rows(rows, min(most, descent.n_steps * descent.batch_tiles * WIDTH), rng)
        return descent, used, stage.penalty(genes, len(used))

    def timer(self, seconds: float) -> Timer:
        """Return a function that tells what share of some seconds from now has passed."""
        start, cancelled = time.monotonic(), self.cancelled
        return lambda: (
            1.0 if seconds <= 0 or cancelled.is_set() else (time.monotonic() - start) / seconds
        )


class Lineage:
    """A (1 + 1) evolution: each child is grown and refined, and takes over if it fits better."""

    def __init__(self, setting: Setting, training: Indices, rng: np.random.Generator) -> None:
        self._setting, self.training, self._rng = setting, training, rng
        self._scoring = setting.sample.rows(some_rows(training, _SCORING_ROWS, rng))
        self.state: Result | None = None

    @property
    def logbook(self) -> Logbook:
        """A record of each generation so far."""
        return self.state.logbook if self.state else Logbook()

    def advance(self, stage: Stage, seconds: float) -> Result:
        """Breed one generation within some seconds, and return the state, for a worker's caller."""
        setting = self._setting
        breed = partial(self._breed, stage, self.training, self._setting.timer(seconds))

        def seed(n: int, space: SearchSpace, rng: np.random.Generator) -> Population:
            return breed(Population(seed_genes(space, setting.sample)), space, rng)

        toolbox = default_toolbox()
        toolbox.register("population", seed)
        toolbox.register("mate", lambda population, parents, *_: population.take(parents))
        toolbox.register("mutate", breed)
        if self.state is None:
            start = (setting.space, setting.signature)
            self.state = first_generation(1, *start, toolbox, Grader(self._score), self._rng)
        else:
            next_generation(self.state, setting.condition, toolbox, Grader(self._score))
        return self.state

    def member(
        self,
        parent: Network,
        stage: Stage,
        sharpness: float,
        rng: np.random.Generator,
        seconds: float,
    ) -> Network:
        """Breed a last child of a network of this lineage, on all rows, and scale its outputs."""
        space, rows = (self.state or self._setting).space, np.arange(len(self._setting.sample))
        child = Population(parent.genes.map(np.copy))
        if seconds > 0:
            self._breed(stage, rows, self._setting.timer(seconds), child, space, rng)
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
        descent, used, decay = self._setting.plan_descent(child.genes, stage, rows, rng)
        grow(child.genes, stage.size, sample, used[:GROWTH_ROWS], space, recipe, rng)
        descend(child.genes, sample.rows(used), decay, descent, rng, timer)
        return child

    def _score(self, networks: Network | Population) -> Errors:
        return finite_errors(mean_losses(networks.genes, self._scoring), 1)
