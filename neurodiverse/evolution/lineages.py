"""The default search: lineages that CMA-ES tunes, and whose neurons change when it stalls.

A *leader* gets the whole budget while it improves. Once it stalls, it shares the budget with a
*challenger* that starts from nothing. That one is left alone for as long as it improves, and then
either takes the lead or makes way for another.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from neurodiverse.evolution import cma
from neurodiverse.evolution.selection import has_gained
from neurodiverse.evolution.state import Emitter, Result, Scored
from neurodiverse.evolution.structures import (
    Probes,
    dense_genes,
    draw_pairs,
    linear_genes,
    normal_signals,
    without_neuron,
)
from neurodiverse.evolution.tuning import Layout
from neurodiverse.network import Errors, Floats, Genes, Population
from neurodiverse.network.genes import join_genes
from neurodiverse.network.scaling import Doubles, units_of
from neurodiverse.problems import WORST, Traits

Steps = tuple[float, float]
"""The first deviations of the hidden neurons' weights, and of the outputs'."""

_LEADER_TURNS = 3  # a stalled leader gets one batch in so many
_LEAST_DEVIATION = 0.05  # of an observation, in the problem's scaling
_WILD = 50  # deviations from a column's centre
# The first step from a network that works, as a share of its neurons' ranges; failures widen it.
_NEARBY, _WIDENING, _FURTHEST = 0.05, 1.6, 0.3
# A first dense lineage is nearly linear. Later ones range up to steep rules that switch.
_FIRST_STEPS, _MEMORY_STEPS = (0.1, 0.3), (0.3, 0.3)
_LEAST_STEPS, _GREATEST_STEPS = np.array([0.3, 0.5]), np.array([5.0, 10.0])
_FEWEST_PROBES, _MOST_PROBES, _PROBES_PER_EVALUATION = 30, 300, 0.1

# With exact errors.
_PACE = 2.0  # short runs gain from learning the covariance faster than usual
_TOLERANCE, _PATIENCE = 0.2, 1.3  # the least gain that counts, and its fall with each failure
_SUCCESS = 0.1  # the gain that a change of structure must bring
_MOST_FAILURES = 3

# With noisy errors.
_NOISY_BATCH = 13  # the mean, and six mirrored pairs
_WINDOW = 12  # the fewest batches whose errors are averaged
# A record must fall by some standard errors, plus a share of the lineage's whole gain.
_MARGIN, _LEAST_GAIN = 0.5, 0.02
_WAIT, _LONGEST_WAIT = 0.5, 40  # for the next one: a share of the age at the last, and batches
_SMOOTHING = 0.5  # the share of the way that the recommended network follows the mean
# While noise hides all progress, steps shrink and batches grow.
_SHRINKING, _GROWTH, _LARGEST_BATCH = 0.7, 1.5, 33


class LineageEmitter(Emitter):
    """Proposes the networks of a leading lineage and of its challengers.

    Parameters
    ----------
    traits : Traits
    continues : bool, default False
        Whether the first lineage starts from the run's best network.
    first : int, default 0
        How many lineages to count as tried, so that emitters side by side begin differently.

    Attributes
    ----------
    recommends : bool
        Whether the first of the latest networks is the leader's mean, and so its best guess.
    """

    def __init__(self, traits: Traits, continues: bool = False, first: int = 0) -> None:
        super().__init__()
        self.state.update(leader={}, challenger={}, batches=0, births=first, continues=continues)
        self._traits, self.recommends = traits, False
        self._lineages: dict[str, _Lineage] = {}

    def batch_size(self, run: Result) -> int:
        """Return how many networks the lineage whose turn it is would like to have scored."""
        state = self.state[self._turn]
        if state.get("probes"):
            return int(2 * max(state["probes"], 4) + 1)
        return int(state.get("batch", _NOISY_BATCH))

    def ask(self, run: Result, n: int) -> Population:
        """Return `n` networks of the lineage whose turn it is."""
        turn, state = self._turn, self.state[self._turn]
        if turn not in self._lineages or self._lineages[turn].state is not state:
            kind = _NoisyLineage if run.is_noisy else _ExactLineage
            self._lineages[turn] = kind(state, run, self._traits)
        if not state:
            self._begin(self._lineages[turn], run)
        self.recommends = turn == "leader" and run.is_noisy and not state["probes"]
        return Population(self._lineages[turn].ask(n), run.space.recurrent, run.space.scaling)

    def tell(self, children: Scored) -> None:
        """Advance that lineage, and let a challenger take the lead or end."""
        self._lineages[self._turn].tell(children)
        state, challenger = self.state, self.state["challenger"]
        state["batches"] += 1
        if challenger and challenger["level"] < state["leader"]["level"]:
            state.update(leader=challenger, challenger={})
        elif challenger and challenger["is_stalled"]:
            state["challenger"] = {}

    def continue_from_best(self) -> None:
        """Let a new leader start from the run's best network."""
        self.state.update(leader={}, continues=True)

    @property
    def _turn(self) -> str:
        is_stalled = self.state["leader"].get("is_stalled")
        return "challenger" if is_stalled and self.state["batches"] % _LEADER_TURNS else "leader"

    def _begin(self, lineage: _Lineage, run: Result) -> None:
        """Start from the best network, from a linear one that will grow, or from a dense one."""
        space, rng, number = run.space, run.rng, self.state["births"]
        self.state["births"] += 1
        if self.state["continues"]:
            self.state["continues"] = False
            lineage.begin(run.best.genes)
        elif lineage.can_probe and number % 2 == 0 and space.min_hidden <= 1:
            lineage.begin(linear_genes(space), _FIRST_STEPS)
        elif number == 0:
            steps = _MEMORY_STEPS if space.recurrent else _FIRST_STEPS
            lineage.begin(dense_genes(space, draw_pairs(space)), steps)
        else:
            share = rng.random() ** (1 if self._traits.outputs_are_actions else 2)
            hidden, outputs = _LEAST_STEPS * (_GREATEST_STEPS / _LEAST_STEPS) ** share
            lineage.begin(dense_genes(space, draw_pairs(space, rng)), (hidden, outputs))


class _Lineage(ABC):
    """One structure at a time: it is either being tuned, or probed for a further neuron.

    All that it remembers is in `state`, where ``level`` is its error, and ``is_stalled`` tells
    whether that has stopped falling.
    """

    def __init__(self, state: dict[str, Any], run: Result, traits: Traits) -> None:
        self.state, self._run, self._traits, space = state, run, traits, run.space
        # Probes cannot foresee a memory, and one episode says too little about them.
        self.can_probe = space.max_hidden > 0 and not (space.recurrent or traits.step_budget)
        self._rows, self._wild_inputs = None, np.zeros(0, np.intp)
        if traits.inputs:
            # Wild values, such as a code for "missing", must not size the steps for all the rows.
            rows = traits.inputs(space.scaling)
            centre, deviation = self._table_units = units_of(rows)
            is_wild = np.abs(rows - centre) > _WILD * deviation
            self._rows = np.where(is_wild, centre, rows).astype(np.float32)
            self._wild_inputs = np.flatnonzero(is_wild.any(axis=0))
        if state:
            self._layout = Layout(state["network"].genes, space.n_inputs)

    def begin(self, genes: Genes, steps: Steps | None = None) -> None:
        """Start from a network: one of zero weights with some steps, or else one that works."""
        space = self._run.space
        if steps:  # a hidden neuron can saturate on wild values, but an output cannot
            genes.linked[0, space.max_hidden :, self._wild_inputs] = False
        self.state.update(level=np.inf, is_stalled=False, evaluations=0, probes=0)
        self._tune(genes, steps)
        if genes.active.sum() < space.min_hidden:
            self._probe(genes)

    def ask(self, n: int) -> Genes:
        """Return `n` networks."""
        if not self.state["probes"]:
            return self._layout.decode(self._sample(n), self.state["units"])
        run, base = self._run, self.state["network"].genes
        self._probes = Probes(base, (n - 1) // 2, self._signals(), run.space, run.rng)
        if base.active.sum() < run.space.min_hidden:  # the same function, with its slot filled
            base = self._probes.at(0).map(lambda array: array[:1])
        return join_genes([self._probes.at(1), self._probes.at(-1), *[base] * (2 - n % 2)], False)

    def tell(self, children: Scored) -> None:
        """Learn from their errors."""
        state, errors, n = self.state, children.errors, (len(children.errors) - 1) // 2
        state["evaluations"] += len(errors)
        if not state["probes"]:
            self._learn(children)
            return
        genes, gain = self._probes.best(errors[-1], errors[:n], errors[n : 2 * n])
        if gain > state["gain"]:
            state.update(candidate=state["network"].like(genes), gain=gain)
        state["probes"] = max(0, state["probes"] - n)
        if not state["probes"]:
            self._tune(state["candidate"].genes)

    @abstractmethod
    def _sample(self, n: int) -> Doubles: ...

    @abstractmethod
    def _learn(self, children: Scored) -> None: ...

    def _tune(self, genes: Genes, steps: Steps | None = None) -> None:
        state, space, units = self.state, self._run.space, self._run.input_units
        if self._rows is not None:
            units = self._table_units
        state["units"] = np.tile([[0.0], [1.0]], space.n_inputs) if units is None else units.copy()
        layout = self._layout = Layout(genes, space.n_inputs)
        if steps is None:
            nearby = min(_NEARBY * _WIDENING ** min(state.get("failures", 0), 9), _FURTHEST)
            spread = nearby * layout.steps_nearby(self._signals(), state["units"])
        else:
            spread = layout.steps_from_zero(*steps)
        state["network"] = Population(genes, space.recurrent, space.scaling)
        state["cma"] = cma.initial_state(layout.encode(state["units"]), spread)
        state["history"] = np.zeros(0)
        state["batch"] = _NOISY_BATCH if self._run.is_noisy else cma.default_size(len(spread))

    def _probe(self, genes: Genes) -> None:
        """Start to look for a neuron for a network, in exchange for another if it is full."""
        state = self.state
        if genes.active.all():
            genes = without_neuron(genes, self._signals(), self._run.rng)
        n = np.clip(_PROBES_PER_EVALUATION * state["evaluations"], _FEWEST_PROBES, _MOST_PROBES)
        state.update(network=state["network"].like(genes), probes=int(n), gain=-np.inf)

    def _signals(self) -> Floats:
        if self._rows is not None:
            return self._rows
        return normal_signals(self.state["units"], self._run.rng)


class _ExactLineage(_Lineage):
    """Tunes until progress slows, and then probes for a neuron to add or to exchange."""

    def begin(self, genes: Genes, steps: Steps | None = None) -> None:
        super().begin(genes, steps)
        state = self.state
        state.update(tolerance=_TOLERANCE, failures=0)
        # The best network of the present structure, and the best of those before it.
        state.update(best=state["network"], error=np.inf)
        state.update(parent=state["network"], parent_error=np.inf)

    def tell(self, children: Scored) -> None:
        state, best = self.state, int(children.errors.argmin())
        if (error := float(children.errors[best])) < state["error"]:
            state.update(best=children.population[best : best + 1], error=error)
            state["level"] = min(state["level"], error)
        super().tell(children)

    def _sample(self, n: int) -> Doubles:
        vectors, self._normals = cma.sample(self.state["cma"], n, self._run.rng)
        return vectors

    def _learn(self, children: Scored) -> None:
        state, errors = self.state, children.errors
        cma.update(state["cma"], self._normals, errors, _PACE)
        median, past = float(np.sort(errors)[len(errors) // 2]), state["history"]
        state.setdefault("first_error", median)
        window = 5 + min(len(state["cma"]["mean"]), 100) // 2
        lows = state["history"] = np.append(past[-window:], past[-1:].min(initial=median))
        if len(lows) > window and not has_gained(
            state["first_error"], lows[0], lows[-1], state["tolerance"]
        ):
            self._change_structure()

    def _change_structure(self) -> None:
        """Keep the tuned network if it beats its parent, and look for the next change."""
        state = self.state
        is_success = has_gained(
            state["first_error"], state["parent_error"], state["error"], _SUCCESS
        )
        state["failures"] = 0 if is_success else state["failures"] + 1
        state["tolerance"] /= 1 if is_success else _PATIENCE
        state["is_stalled"] = state["failures"] >= _MOST_FAILURES
        if state["error"] < state["parent_error"]:
            state.update(parent=state["best"], parent_error=state["error"])
        state.update(error=np.inf, history=np.zeros(0))
        if self.can_probe:
            self._probe(state["parent"].genes)


class _NoisyLineage(_Lineage):
    """Tunes on batches that each share a seed, and whose first network is its mean."""

    def _tune(self, genes: Genes, steps: Steps | None = None) -> None:
        super()._tune(genes, steps)
        state = self.state
        state.update(average=state["cma"]["mean"].copy(), means=np.zeros(0))
        state.update(age=0, record=np.inf, record_age=0)
        if steps:  # the units of a network that works must not move under it
            state.update(squares=np.zeros(self._run.space.n_inputs), steps=0)

    def _sample(self, n: int) -> Doubles:
        vectors, self._normals = cma.sample(self.state["cma"], n - 1, self._run.rng)
        return np.vstack([self.state["average"], vectors])

    def _learn(self, children: Scored) -> None:
        state, errors = self.state, children.errors
        cma.update(state["cma"], self._normals, errors[1:], symmetric=self._traits.has_own_noise)
        state["average"] += _SMOOTHING * (state["cma"]["mean"] - state["average"])
        self._follow_observations(children)
        age = state["age"] = state["age"] + 1
        window = _WINDOW + min(age // 6, 100)
        if errors.min() < WORST:  # a seed on which all fail says nothing of their level
            state["history"] = np.append(state["history"][-window:], np.median(errors))
            state["means"] = np.append(state["means"][-window:], errors[0])
        if len(state["means"]) >= _WINDOW:
            state["level"] = _upper_bound(state["means"], 1)
            first = state.setdefault("first_error", float(state["history"][:3].mean()))
            least = _LEAST_GAIN * abs(first - state["history"].mean())
            if _upper_bound(state["history"], _MARGIN) + least < state["record"]:
                state.update(record=float(state["history"].mean()), record_age=age)

        waited, genes = age - state["record_age"], state["network"].genes
        is_stalled = waited > max(_WINDOW, min(_WAIT * state["record_age"], _LONGEST_WAIT))
        if is_stalled and self.can_probe and not genes.active.all():
            self._probe(self._layout.decode(state["average"][None], state["units"]))
            return
        state["is_stalled"] = is_stalled
        if is_stalled and waited % (2 * _WINDOW) == 0:
            state["batch"] = min(int(state["batch"] * _GROWTH) | 1, _LARGEST_BATCH)
            state["cma"]["step"] *= _SHRINKING

    def _follow_observations(self, children: Scored) -> None:
        """Scale each input by its size in the episodes of the better networks so far."""
        state, errors, steps, moments = self.state, *children[1:4]
        if steps is None or moments is None or "squares" not in state:
            return
        is_good = (errors <= np.median(errors)) & (errors < WORST) & (moments[:, 1] < WORST).all(1)
        state["squares"] += moments[is_good, 1].sum(axis=0)
        state["steps"] += int(steps[is_good].sum())
        if state["steps"]:
            state["units"][1] = np.sqrt(state["squares"] / state["steps"] + _LEAST_DEVIATION**2)


def _upper_bound(errors: Errors, n_standard_errors: float) -> float:
    return float(errors.mean() + n_standard_errors * errors.std() / np.sqrt(len(errors)))
