"""Constructive training: drop what is idle, add neurons where the fit is poor, and run Adam.

The first hidden slots read inputs, the later ones read the first, and the linear outputs read all.
New neurons are drawn from the pool, and chosen by how much of the residual they explain.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Event
from typing import Any

import numpy as np
from deap.tools import Logbook
from numpy.typing import NDArray

from neurodiverse.estimators.averaging import average
from neurodiverse.estimators.schedule import Growth, Stage
from neurodiverse.estimators.validation import draw_rows
from neurodiverse.evolution.conditions import Condition
from neurodiverse.evolution.pruning import drop_weakest
from neurodiverse.evolution.signature import Signature
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.evolution.state import Result
from neurodiverse.functions import ACTIVATIONS
from neurodiverse.jit import kernel
from neurodiverse.network import (
    Dataset,
    Decay,
    Descent,
    Errors,
    Floats,
    Genes,
    Indices,
    Network,
    Population,
    blank_genes,
    descend,
    dimensions,
    mean_losses,
)
from neurodiverse.network.evaluator import neuron_values
from neurodiverse.problems import finite_errors
from neurodiverse.simd import WIDTH

Timer = Callable[[], float]

GROWTH_ROWS = 512  # enough to judge neurons by

_DEEP_SHARE = 0.35  # of the hidden slots
_SPARSE_SHARE = 0.4  # of new first-layer neurons, which read only some of the inputs
_SMOOTHEST, _SHARPEST = 0.7, 4.0  # how much a new activation varies over the rows
_SCORING_ROWS = 2048
_DESCENT_CELLS = 8_000_000  # inputs and targets in one descent, which bounds memory


@dataclass(frozen=True, eq=False)
class FitContext:
    """What all jobs of a fit share."""

    dataset: Dataset
    space: SearchSpace
    condition: Condition
    signature: Signature | None
    growth: Growth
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
        used = draw_rows(rows, min(most, descent.n_steps * descent.batch_tiles * WIDTH), rng)
        return descent, used, stage.penalty(genes, len(used))

    def timer(self, seconds: float) -> Timer:
        """Return a function that tells what share of some seconds from now has passed."""
        start, cancelled = time.monotonic(), self.cancelled
        return lambda: (
            1.0 if seconds <= 0 or cancelled.is_set() else (time.monotonic() - start) / seconds
        )


class Lineage:
    """A network that is grown and refined, a stage at a time, on part of the rows.

    Each stage makes one child, which takes over unless it fits the training rows worse.
    """

    def __init__(self, context: FitContext, training: Indices, rng: np.random.Generator) -> None:
        self._context, self.training, self._rng = context, training, rng
        self._scoring = context.dataset.take(draw_rows(training, _SCORING_ROWS, rng))
        self.state: Result | None = None

    @property
    def logbook(self) -> Logbook:
        """A record of each generation so far."""
        return self.state.logbook if self.state else Logbook()

    def advance(self, stage: Stage, seconds: float) -> Result:
        """Train one generation within some seconds, and return the state, for a worker's caller."""
        context, state = self._context, self.state
        if state is None:
            constant = Population(constant_genes(context.space, context.dataset))
            state = Result(
                constant, np.array([np.inf]), context.space, context.signature, self._rng
            )
        else:
            if context.condition.is_due(state.pool, state.logbook):
                pool = context.condition.grow(state.pool, state.signature, state.rng)
                state.space = context.condition.space_for(state.space, pool, state.signature)
            state.rng.random()  # unused, but without it a seed would give another model than it did
        child = state.population.genes.map(np.copy)
        self._train(child, stage, self.training, state.space, state.rng, seconds)
        if (error := self._score(child)) <= state.error:
            state.population, state.errors = Population(child), np.array([error])
        state.record(1)
        self.state = state
        return state

    def member(
        self,
        parent: Network,
        stage: Stage,
        inverse_temperature: float,
        rng: np.random.Generator,
        seconds: float,
    ) -> Network:
        """Train a last child of a network of this lineage, on all rows, and scale its outputs."""
        space, rows = (self.state or self._context).space, np.arange(len(self._context.dataset))
        genes = parent.genes.map(np.copy)
        if seconds > 0:
            self._train(genes, stage, rows, space, rng, seconds)
        # A descent that diverged, or had too little time, must not spoil the ensemble.
        if self._score(genes) > 2 * self._score(parent.genes) + 0.01:
            genes = parent.genes.map(np.copy)
        genes.gain[0, space.max_hidden :] *= inverse_temperature
        genes.bias[0, space.max_hidden :] *= inverse_temperature
        return Network(genes)

    def _train(
        self,
        genes: Genes,
        stage: Stage,
        rows: Indices,
        space: SearchSpace,
        rng: np.random.Generator,
        seconds: float,
    ) -> None:
        """Change a network in place: first its neurons and links, and then its weights."""
        context = self._context
        time_used, dataset = context.timer(seconds), context.dataset
        descent, used, decay = context.plan_descent(genes, stage, rows, rng)
        _grow(genes, stage.size, dataset.take(used[:GROWTH_ROWS]), space, context.growth, rng)
        descend(genes, dataset.take(used), decay, descent, rng, time_used)

    def _score(self, genes: Genes) -> float:
        return float(finite_errors(mean_losses(genes, self._scoring), 1)[0])


def constant_genes(space: SearchSpace, dataset: Dataset) -> Genes:
    """Return a network that predicts a constant, with every skip link ready."""
    genes = space.blank_genes(1)
    genes.gain[:] = 1
    if dataset.loss.degree is None:  # other targets are scaled, and so centred on 0
        genes.bias[0, space.max_hidden :] = dataset.best_constant()
    genes.linked[0, space.max_hidden :, : space.n_inputs] = True
    return genes


def _grow(
    genes: Genes,
    size: float,
    dataset: Dataset,
    space: SearchSpace,
    growth: Growth,
    rng: np.random.Generator,
) -> None:
    """Prune one network in place, and fill the share `size` of its slots, judging by a few rows."""
    n_inputs, max_hidden, n_outputs = dimensions(genes)
    inputs, weights = dataset.inputs, dataset.weights
    drop_weakest(genes, inputs, growth.turnover, growth.weak_link)
    values = neuron_values(genes, inputs[None])[0]
    predictions = average(values[None, :, -n_outputs:], dataset.loss)
    residuals = dataset.loss.residual(dataset.target_matrix(), predictions)
    residuals *= (weights / weights.mean())[:, None]

    def fill(slots: Indices, sources: Indices, signals: Floats, sparse_share: float) -> Indices:
        empty = slots[~genes.active[0, slots]]
        n_free = math.ceil(size * len(slots)) - (len(slots) - len(empty))
        free: Indices = empty[: max(n_free, 0)]
        if len(free):
            n_drawn = growth.candidates * len(free)
            drawn = _draw_neurons(n_drawn, signals, residuals, space, sparse_share, rng)
            emitted = neuron_values(drawn, signals[None])[:, :, 0]
            _install(genes, free, sources, drawn, _choose_neurons(len(free), emitted, residuals))
        return free

    n_shallow = max_hidden - int(_DEEP_SHARE * max_hidden)
    shallow, deep = np.arange(n_shallow), np.arange(n_shallow, max_hidden)
    new = fill(shallow, np.arange(n_inputs), inputs, _SPARSE_SHARE)
    values = neuron_values(genes, inputs[None])[0]
    # Faint links, rather than none, let the deep neurons find a use for the newcomers.
    links = (deep[:, None], n_inputs + new)
    genes.linked[0][links], genes.centre[0][links] = True, values[:, new].mean(axis=0)
    genes.weight[0][links] = 0.05 * rng.normal(size=(len(deep), len(new)))
    readable = shallow[genes.active[0, shallow]]
    fill(deep, n_inputs + readable, values[:, readable], 0.0)


def _draw_neurons(
    n: int,
    signals: Floats,
    residuals: Errors,
    space: SearchSpace,
    sparse_share: float,
    rng: np.random.Generator,
) -> Genes:
    """Draw networks of a single neuron, each placed on a row that is fitted badly.

    Parameters
    ----------
    n : int
    signals : array of shape (n_rows, n_signals)
        What the neurons may read.
    residuals : array of shape (n_rows, n_outputs)
    space : SearchSpace
    sparse_share : float
        The share of neurons that read only some of the signals.
    rng : numpy.random.Generator
    """
    n_signals = signals.shape[1]
    signals = np.ascontiguousarray(signals)
    misfit = (np.square(residuals).sum(axis=1) + 1e-12).cumsum()
    anchors = signals[misfit.searchsorted(misfit[-1] * rng.random(n))]
    odds = space.odds and np.divide(space.odds, sum(space.odds))
    activation, output = space.rules.pairs[rng.choice(len(space.pool), n, p=odds)].T
    density = np.where(rng.random(n) < sparse_share, n_signals ** -rng.random(n), 1)
    is_distance = ACTIVATIONS.refines_extra[activation, None]
    weights = rng.normal(size=(n, n_signals))

    genes = blank_genes(n, n_signals, 0, 1)
    genes.linked[:, 0] = rng.random((n, n_signals)) < density[:, None]
    genes.linked[np.arange(n), 0, rng.integers(n_signals, size=n)] = True
    genes.weight[:, 0] = np.where(is_distance, 1 + 0.3 * weights, weights)
    genes.activation[:, 0], genes.centre[:, 0] = activation, anchors
    genes.gain[:], genes.shape[:] = 1, 0.9

    # Scale by the weights, then by the gain for whatever part an activation does not pass on.
    spread = _SMOOTHEST * (_SHARPEST / _SMOOTHEST) ** rng.random(n)
    genes.weight[:] *= (spread / _spread(genes, signals, anchors)[0])[:, None, None]
    reached, at_anchor = _spread(genes, signals, anchors)
    genes.gain[:, 0] = spread / reached
    genes.bias[:, 0] = -genes.gain[:, 0] * at_anchor
    genes.output[:, 0] = output
    return genes


def _spread(genes: Genes, signals: Floats, anchors: Floats) -> tuple[Floats, Floats]:
    """Return how far each activation strays from its value at the anchor, and that value."""
    at_anchor = neuron_values(genes, anchors[:, None])[:, :, 0]
    strays = neuron_values(genes, signals[None, :WIDTH])[:, :, 0] - at_anchor
    return np.maximum(np.sqrt(np.vecdot(strays, strays) / strays.shape[1]), 0.05), at_anchor[:, 0]


def _choose_neurons(n: int, values: Floats, residuals: Errors) -> Indices:
    """Pick `n` rows of `values` in turn, each for the residual that only it explains."""
    centred = values.astype(np.float64)
    centred -= centred.mean(axis=1, keepdims=True)
    chosen = np.empty(n, np.intp)
    _choose(centred @ centred.T, centred @ residuals, np.zeros(len(values), np.bool_), chosen)
    return chosen


@kernel
def _choose(overlaps: Errors, reach: Errors, is_taken: NDArray[np.bool_], chosen: Indices) -> None:
    """Choose greedily, removing each choice from the candidates' products, with a ridge of 1."""
    for turn in range(len(chosen)):
        best, most = -1, 0.0
        for one in range(len(reach)):
            gain = 0.0
            for output in range(reach.shape[1]):
                gain += reach[one, output] * reach[one, output]
            gain /= max(overlaps[one, one], 0.0) + 1
            if not is_taken[one] and (best < 0 or gain > most):
                best, most = one, gain
        chosen[turn], is_taken[best] = best, True
        for one in range(len(reach)):
            if not is_taken[one]:
                share = overlaps[best, one] / (max(overlaps[best, best], 0.0) + 1)
                for output in range(reach.shape[1]):
                    reach[one, output] -= share * reach[best, output]
                for other in range(len(reach)):
                    overlaps[one, other] -= share * overlaps[best, other]


@kernel
def _install(genes: Genes, slots: Indices, sources: Indices, drawn: Genes, chosen: Indices) -> None:
    """Put some single neurons in free slots, and link the outputs to them with no weight yet."""
    n_inputs, max_hidden, n_outputs = dimensions(genes)
    for i in range(len(slots)):
        to, new = (0, slots[i]), (chosen[i], 0)
        genes.active[to] = True
        genes.activation[to], genes.output[to] = drawn.activation[new], drawn.output[new]
        genes.gain[to], genes.bias[to] = drawn.gain[new], drawn.bias[new]
        genes.shape[to] = drawn.shape[new]
        for source in range(n_inputs + max_hidden):
            genes.linked[0, slots[i], source] = False
        for signal in range(len(sources)):
            link, own = (0, slots[i], sources[signal]), (chosen[i], 0, signal)
            genes.linked[link] = drawn.linked[own]
            genes.weight[link], genes.centre[link] = drawn.weight[own], drawn.centre[own]
        for output in range(max_hidden, max_hidden + n_outputs):
            readout = (0, output, n_inputs + slots[i])
            genes.linked[readout], genes.weight[readout] = True, 0
