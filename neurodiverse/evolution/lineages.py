"""The default search: lineages that CMA-ES tunes, and whose neurons change when it stalls.

A *leader* gets the whole budget while it improves. Once it stalls, it shares the budget with a
*challenger* that starts from nothing. That one is left alone for as long as it improves, and then
either takes the lead or makes way for another.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from neurodiverse.evolution import cma
from neurodiverse.evolution.state import Emitter, Result, Scored
from neurodiverse.evolution.structures import Probes, dense_genes, draw_pairs, without_neuron
from neurodiverse.evolution.tuning import Layout
from neurodiverse.network import Errors, Floats, Genes, Population
from neurodiverse.network.genes import join_genes
from neurodiverse.problems import WORST

Steps = tuple[float, float]
"""The first deviations of the hidden neurons' weights, and of the outputs'."""

_N_SIGNALS = 128
_LEADER_TURNS = 3  # a stalled leader gets one batch in so many
_LEAST_DEVIATION = 0.05  # of an input, in the problem's scaling
_NEARBY = 0.1  # the first step from a network that works, as a share of its neurons' ranges
# A first dense lineage is nearly linear. Later ones range up to steep rules that switch.
_FIRST_STEPS, _MEMORY_STEPS = (0.1, 0.3), (0.3, 0.3)
_LEAST_STEPS, _GREATEST_STEPS = (0.3, 0.5), (5.0, 10.0)

# With exact errors.
_PACE = 2.0  # short runs gain from learning the covariance faster than usual
_TOLERANCE, _PATIENCE = 0.2, 1.3  # the least gain that counts, and its fall with each failure
_SUCCESS = 0.1  # the gain that a change of structure must bring
_MOST_FAILURES = 4
_FEWEST_PROBES, _MOST_PROBES, _PROBES_PER_EVALUATION = 30, 300, 0.1

# With noisy errors.
_NOISY_BATCH = 13  # the mean, and six mirrored pairs
_WINDOW = 12  # batches whose errors are averaged
_WAIT, _MARGIN = 0.5, 0.5
_SMOOTHING = 0.5  # the share of the way that the recommended network follows the mean
_SHRINKING = 0.7  # of the step, when noise hides all progress


class LineageEmitter(Emitter):
    """Proposes the networks of a leading lineage and of its challengers.

    Parameters
    ----------
    inputs : float32 array of shape (n_rows, n_inputs), optional
        Some of the problem's own rows, as neurons read them.
    continues : bool, default False
        Whether the first lineage starts from the run's best network.
    first : int, default 0
        How many lineages to count as tried, so that emitters side by side begin differently.

    Attributes
    ----------
    recommends : bool
        Whether the first of the latest networks is the leader's mean, and so its best guess.
    """

    def __init__(
        self, inputs: Floats | None = None, continues: bool = False, first: int = 0
    ) -> None:
        super().__init__()
        self.state.update(leader={}, challenger={}, batches=0, births=first)
        self._inputs, self._continues, self.recommends = inputs, continues, False
        self._lineages: dict[str, _Lineage] = {}

    def batch_size(self, run: Result) -> int:
        """Return how many networks the lineage whose turn it is would like to have scored."""
        return int(self.state[self._turn].get("batch", _NOISY_BATCH))

    def ask(self, run: Result, n: int) -> Population:
        """Return `n` networks of the lineage whose turn it is."""
        turn, state = self._turn, self.state[self._turn]
        if turn not in self._lineages or self._lineages[turn].state is not state:
            kind = _NoisyLineage if run.is_noisy else _ExactLineage
            self._lineages[turn] = kind(state, run, self._inputs)
        if not state:
            self._begin(self._lineages[turn], run)
        self.recommends = turn == "leader" and run.is_noisy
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

    @property
    def _turn(self) -> str:
        is_stalled = self.state["leader"].get("is_stalled")
        return "challenger" if is_stalled and self.state["batches"] % _LEADER_TURNS else "leader"

    def _begin(self, lineage: "_Lineage", run: Result) -> None:
        """Start from the best network, from a linear one that will grow, or from a dense one."""
        space, rng, number = run.space, run.rng, self.state["births"]
        self.state["births"] += 1
        if self._continues and number == 0:
            lineage.begin(run.best.genes)
        elif not (run.is_noisy or space.recurrent or number % 2):
            lineage.begin(dense_genes(space, space.rules.pairs[:0]), _FIRST_STEPS)
        elif number == 0:
            steps = _MEMORY_STEPS if space.recurrent else _FIRST_STEPS
            lineage.begin(dense_genes(space, draw_pairs(space)), steps)
        else:
            share = rng.random() ** (1 if run.is_noisy else 3)
            hidden, outputs = np.multiply(
                _LEAST_STEPS, np.divide(_GREATEST_STEPS, _LEAST_STEPS) ** share
            )
            lineage.begin(dense_genes(space, draw_pairs(space, rng)), (hidden, outputs))


class _Lineage(ABC):
    """One structure at a time, and the evolution strategy that tunes it.

    All that it remembers is in `state`, where ``level`` is its error, ``is_stalled`` tells whether
    that has stopped falling, and ``batch`` is how many networks it wants scored next.
    """

    def __init__(self, state: dict[str, Any], run: Result, inputs: Floats | None) -> None:
        self.state, self._run, self._inputs = state, run, inputs
        if state:
            self._layout = Layout(state["network"].genes, run.space.n_inputs)

    def begin(self, genes: Genes, steps: Steps | None = None) -> None:
        """Start from a network: one of zero weights with some steps, or else one that works."""
        n_inputs = self._run.space.n_inputs
        units = np.array([np.zeros(n_inputs), np.ones(n_inputs)])
        if self._inputs is not None:
            deviation = self._inputs.std(axis=0)
            units[:] = self._inputs.mean(axis=0), np.where(deviation > 0.01, deviation, 1)
        self.state.update(units=units, level=np.inf, is_stalled=False)
        self._tune(genes, steps)

    @abstractmethod
    def ask(self, n: int) -> Genes: ...

    @abstractmethod
    def tell(self, children: Scored) -> None: ...

    def _tune(self, genes: Genes, steps: Steps | None = None) -> None:
        state, space = self.state, self._run.space
        layout = self._layout = Layout(genes, space.n_inputs)
        if steps is None:
            spread = _NEARBY * layout.steps_nearby(self._signals(), state["units"])
        else:
            spread = layout.steps_from_zero(*steps)
        state["network"] = Population(genes, space.recurrent, space.scaling)
        state["cma"] = cma.initial_state(layout.encode(state["units"]), spread)
        state["history"], state["batch"] = np.zeros(0), cma.default_size(len(spread))

    def _signals(self) -> Floats:
        if self._inputs is not None:
            return self._inputs
        mean, deviation = self.state["units"]
        return self._run.rng.normal(mean, deviation, (_N_SIGNALS, len(mean))).astype(np.float32)


class _ExactLineage(_Lineage):
    """Tunes until progress slows, and then probes for a neuron to add or to exchange."""

    def begin(self, genes: Genes, steps: Steps | None = None) -> None:
        super().begin(genes, steps)
        state = self.state
        state.update(tolerance=_TOLERANCE, failures=0, evaluations=0, probes=0)
        # The best network of the present structure, and the best of those before it.
        state.update(best=state["network"], error=np.inf)
        state.update(parent=state["network"], parent_error=np.inf)
        if genes.active.sum() < self._run.space.min_hidden:
            self._start_probing(genes)

    def ask(self, n: int) -> Genes:
        state, run = self.state, self._run
        if not state["probes"]:
            vectors, self._normals = cma.sample(state["cma"], n, run.rng)
            return self._layout.decode(vectors, state["units"])
        base = state["network"].genes
        self._probes = Probes(base, (n - 1) // 2, self._signals(), run.space, run.rng)
        return join_genes([self._probes.at(1), self._probes.at(-1), *[base] * (2 - n % 2)], False)

    def tell(self, children: Scored) -> None:
        state, errors = self.state, children.errors
        state["evaluations"] += len(errors)
        if errors[best := int(errors.argmin())] < state["error"]:
            state.update(best=children.population[best : best + 1], error=float(errors[best]))
            state["level"] = min(state["level"], state["error"])
        if state["probes"]:
            self._tell_probes(errors)
        else:
            self._tell_samples(errors)

    def _tell_samples(self, errors: Errors) -> None:
        state, median = self.state, float(np.sort(errors)[len(errors) // 2])
        cma.update(state["cma"], self._normals, errors, _PACE)
        state.setdefault("first_error", median)
        window, past = 5 + min(len(state["cma"]["mean"]), 100) // 2, state["history"]
        lows = state["history"] = np.append(past[-window:], past[-1:].min(initial=median))
        if len(lows) > window and not self._has_gained(lows[0], lows[-1], state["tolerance"]):
            self._change_structure()

    def _has_gained(self, before: float, now: float, share: float) -> bool:
        """Judge by the error's size, or by the lineage's whole gain if the error has an offset."""
        return bool(before - now > share * min(abs(now), abs(self.state["first_error"] - now)))

    def _change_structure(self) -> None:
        """Keep the tuned network if it beats its parent, and look for the next change."""
        state, run = self.state, self._run
        is_success = self._has_gained(state["parent_error"], state["error"], _SUCCESS)
        state["failures"] = 0 if is_success else state["failures"] + 1
        state["tolerance"] /= 1 if is_success else _PATIENCE
        state["is_stalled"] = state["failures"] >= _MOST_FAILURES
        if state["error"] < state["parent_error"]:
            state.update(parent=state["best"], parent_error=state["error"])
        genes, state["error"] = state["parent"].genes, np.inf
        if run.space.recurrent or not run.space.max_hidden:  # probes cannot foresee a memory
            state["history"] = np.zeros(0)
        elif genes.active.all():
            self._start_probing(without_neuron(genes, self._signals(), run.rng))
        else:
            self._start_probing(genes)

    def _start_probing(self, genes: Genes) -> None:
        state = self.state
        n = int(
            np.clip(_PROBES_PER_EVALUATION * state["evaluations"], _FEWEST_PROBES, _MOST_PROBES)
        )
        state.update(network=state["network"].like(genes), probes=n, batch=2 * n + 1, gain=-np.inf)

    def _tell_probes(self, errors: Errors) -> None:
        state, n = self.state, (len(errors) - 1) // 2
        genes, gain = self._probes.best(errors[-1], errors[:n], errors[n : 2 * n])
        if gain > state["gain"]:
            state.update(candidate=state["network"].like(genes), gain=gain)
        state["probes"] = max(0, state["probes"] - n)
        state["batch"] = 2 * max(state["probes"], 4) + 1
        if not state["probes"]:
            genes = state["candidate"].genes
            is_enough = genes.active.sum() >= self._run.space.min_hidden
            (self._tune if is_enough else self._start_probing)(genes)


class _NoisyLineage(_Lineage):
    """Tunes one structure, on batches that each share a seed. Its first network is its mean."""

    def begin(self, genes: Genes, steps: Steps | None = None) -> None:
        super().begin(genes, steps)
        state = self.state
        state.update(batch=_NOISY_BATCH, average=state["cma"]["mean"].copy())
        state.update(age=0, record=np.inf, record_age=0, means=np.zeros(0))
        if steps is not None:  # the units of a network that works must not move under it
            state.update(moments=np.zeros(state["units"].shape), steps=0)

    def ask(self, n: int) -> Genes:
        state = self.state
        vectors, self._normals = cma.sample(state["cma"], n - 1, self._run.rng)
        return self._layout.decode(np.vstack([state["average"], vectors]), state["units"])

    def tell(self, children: Scored) -> None:
        state, errors = self.state, children.errors
        cma.update(state["cma"], self._normals, errors[1:])
        state["average"] += _SMOOTHING * (state["cma"]["mean"] - state["average"])
        if "moments" in state:
            self._follow_observations(children)

        age = state["age"] = state["age"] + 1
        window = _WINDOW + min(age // 6, 100)
        medians = state["history"] = np.append(state["history"][-window:], np.median(errors))
        means = state["means"] = np.append(state["means"][-window:], errors[0])
        if age < _WINDOW:
            return
        state["level"] = float(means.mean() + means.std() / np.sqrt(len(means)))
        if medians.mean() < state["record"] - _MARGIN * medians.std() / np.sqrt(len(medians)):
            state.update(record=float(medians.mean()), record_age=age)
        waited = age - state["record_age"]
        state["is_stalled"] = waited > max(_WINDOW, _WAIT * state["record_age"])
        if state["is_stalled"] and waited % (2 * _WINDOW) == 0:
            state["cma"]["step"] *= _SHRINKING

    def _follow_observations(self, children: Scored) -> None:
        """Scale each input by its size in the episodes of the better networks so far."""
        state, (_, errors, steps, moments) = self.state, children[:4]
        if steps is None or moments is None:
            return
        is_good = (
            (errors <= np.median(errors)) & (errors < WORST) & np.isfinite(moments).all((1, 2))
        )
        state["moments"] += moments[is_good].sum(axis=0)
        state["steps"] += int(steps[is_good].sum())
        if state["steps"]:
            state["units"][1] = np.sqrt(state["moments"][1] / state["steps"] + _LEAST_DEVIATION**2)
