"""The default search: lineages that CMA-ES tunes, and whose neurons change when it stalls.

A *leader* gets the whole budget while it improves. Once it stalls, it shares the budget with a
*challenger* that starts from nothing. That one is left alone for as long as it improves, and then
either takes the lead or makes way for another.
"""

from typing import Any

import numpy as np

from neurodiverse.evolution import cma
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.evolution.state import Emitter, Result, Scored
from neurodiverse.evolution.structures import (
    IDENTITY,
    INNER_PRODUCT,
    SINE,
    SOFT_PRODUCT,
    TANH,
    Probes,
    dense_genes,
    without_neuron,
)
from neurodiverse.evolution.tuning import Layout
from neurodiverse.network import Errors, Floats, Genes, Population
from neurodiverse.network.genes import join_genes
from neurodiverse.network.scaling import Doubles

_N_SIGNALS = 128
_LEADER_TURNS = 3  # a stalled leader gets one round in so many
_LEAST_DEVIATION = 0.1  # of an input, in the problem's scaling

# With exact errors.
_PACE, _NEARBY_STEP = 2.0, 0.1
_TOLERANCE, _PATIENCE = 0.2, 1.3
_W0, _W1 = 5, 0.5
_MOST_FAILURES = 4
_FEWEST_PROBES, _MOST_PROBES, _PROBES_PER_EVALUATION = 30, 300, 0.1
_DENSE_EVERY = 2

# With noisy errors.
_NOISY_SIZE, _NOISY_PACE, _WINDOW = 16, 1.0, 12
_T = 1.0
_SMOOTHING = 0.5
_CENTRING = 0.0
_FIRST = (0.3, 0.3, 2)
_SCALES = (0.3, 3.0)
_OUT_SCALES = (1.0, 10.0)
_GROWTH = 1.25
_MAX_STEP = 1e6
_PRODUCT_ODDS = (0.3, 0.25, 0.2)


class LineageEmitter(Emitter):
    """Proposes the networks of a leading lineage and of its challengers.

    Parameters
    ----------
    inputs : float32 array of shape (n_rows, n_inputs), optional
        Some of the problem's own rows, as neurons read them.
    continues : bool, default False
        Whether the first lineage starts from the run's best network.
    first : int, default 0
        Which kind of lineage to begin with, if several emitters work side by side.

    Attributes
    ----------
    recommends : bool
        Whether the first of the latest networks is the leader's mean, and so its best guess.
    """

    def __init__(
        self, inputs: Floats | None = None, continues: bool = False, first: int = 0
    ) -> None:
        super().__init__()
        self.state.update(leader={}, challenger={}, rounds=0, births=first)
        self._inputs, self._continues, self.recommends = inputs, continues, False
        self._lineages: dict[int, _Lineage] = {}

    def batch_size(self, run: Result) -> int:
        """Return how many networks the lineage whose turn it is would like to have scored."""
        return _batch_size(self.state[self._turn()])

    def ask(self, run: Result, n: int) -> Population:
        """Return `n` networks of the lineage whose turn it is."""
        turn = self._turn()
        if not self.state[turn]:
            self.state[turn] = self._newborn(run)
        self._lineage = self._lineage_of(self.state[turn], run)
        self.recommends = turn == "leader" and run.is_noisy
        return Population(self._lineage.ask(n), run.space.recurrent, run.space.scaling)

    def tell(self, children: Scored) -> None:
        """Advance the lineage, and let a challenger take the lead or end."""
        self._lineage.tell(children)
        state = self.state
        leader, challenger = state["leader"], state["challenger"]
        state["rounds"] += 1
        if challenger and challenger["level"] < leader["level"]:
            state.update(leader=challenger, challenger={})
        elif challenger and challenger["is_stalled"]:
            state["challenger"] = {}

    def _turn(self) -> str:
        is_stalled = self.state["leader"].get("is_stalled")
        return "challenger" if is_stalled and self.state["rounds"] % _LEADER_TURNS else "leader"

    def _lineage_of(self, state: dict[str, Any], run: Result) -> "_Lineage":
        """Return what works on a state. It keeps nothing but what the state determines."""
        alive = {id(self.state["leader"]), id(self.state["challenger"])}
        self._lineages = {key: one for key, one in self._lineages.items() if key in alive}
        if id(state) not in self._lineages:
            kind = _NoisyLineage if run.is_noisy else _ExactLineage
            self._lineages[id(state)] = kind(state, run, self._inputs)
        return self._lineages[id(state)]

    def _newborn(self, run: Result) -> dict[str, Any]:
        """Start a lineage: from the best network, from a linear one that grows, or a dense one."""
        space, number = run.space, self.state["births"]
        self.state["births"] += 1
        lineage = (_NoisyLineage if run.is_noisy else _ExactLineage)({}, run, self._inputs)
        if self._continues and not self.state["leader"]:
            lineage.begin(run.best.genes)
        elif run.is_noisy or space.recurrent or number % _DENSE_EVERY == _DENSE_EVERY - 1:
            is_first = number == 0
            genes = dense_genes(space, _draw_pairs(space, is_first, run.rng))
            low, high = np.log([_SCALES, _OUT_SCALES]).T
            steps = (
                _FIRST[:2]
                if is_first
                else np.exp(low + (high - low) * (run.rng.random() + 0 * low))
            )
            lineage.begin(genes, steps if run.is_noisy or space.recurrent else (0.5, 0.3))
        else:
            lineage.begin(dense_genes(space, space.rules.pairs[:0]), (0.3, 0.3))
        return lineage.state


class _Lineage:
    """One structure at a time, and the evolution strategy that tunes it."""

    pace: float

    def __init__(self, state: dict[str, Any], run: Result, inputs: Floats | None) -> None:
        self.state, self._run, self._inputs = state, run, inputs
        if state:
            self._layout = Layout(state["network"].genes, run.space.n_inputs)

    def begin(self, genes: Genes, steps: tuple[float, float] | None = None) -> None:
        n_inputs = self._run.space.n_inputs
        units = np.array([np.zeros(n_inputs), np.ones(n_inputs)])
        if self._inputs is not None:
            deviation = self._inputs.std(axis=0)
            units[:] = self._inputs.mean(axis=0), np.where(deviation > 0.01, deviation, 1)
        self.state.update(units=units, level=np.inf, is_stalled=False)
        self._tune(genes, steps)

    def ask(self, n: int) -> Genes:
        raise NotImplementedError

    def tell(self, children: Scored) -> None:
        raise NotImplementedError

    def _tune(self, genes: Genes, steps: tuple[float, float] | None = None) -> None:
        """Start a strategy: with some steps from zero weights, or else near those that it has."""
        state, space = self.state, self._run.space
        layout = self._layout = Layout(genes, space.n_inputs)
        if steps is None:
            spread = _NEARBY_STEP * layout.steps_nearby(self._signals(), state["units"])
        else:
            spread = layout.steps_from_zero(*steps)
        state["network"] = Population(genes, space.recurrent, space.scaling)
        state["cma"] = cma.initial_state(layout.encode(state["units"]), spread)
        state["history"], state["size"] = np.zeros(0), cma.default_size(len(spread))

    def _signals(self) -> Floats:
        if self._inputs is not None:
            return self._inputs
        mean, deviation = self.state["units"]
        return self._run.rng.normal(mean, deviation, (_N_SIGNALS, len(mean))).astype(np.float32)

    def _decode(self, vectors: Doubles) -> Genes:
        return self._layout.decode(vectors, self.state["units"])


class _ExactLineage(_Lineage):
    """With exact errors: tune until progress slows, then probe for a neuron to add or exchange."""

    def begin(self, genes: Genes, steps: tuple[float, float] | None = None) -> None:
        super().begin(genes, steps)
        self.state.update(tolerance=_TOLERANCE, failures=0, spent=0, probes=0, error=np.inf)
        self.state["parent"] = self.state["best"] = self.state["network"]
        self.state["parent_error"] = np.inf
        if genes.active.sum() < self._run.space.min_hidden:
            self._start_probing(genes)

    def ask(self, n: int) -> Genes:
        state, run = self.state, self._run
        if not state["probes"]:
            vectors, self._normals = cma.sample(state["cma"], n, run.rng)
            return self._decode(vectors)
        base = state["network"].genes
        self._probes = Probes(base, (n - 1) // 2, self._signals(), run.space, run.rng)
        return join_genes([self._probes.at(1), self._probes.at(-1), *[base] * (2 - n % 2)], False)

    def tell(self, children: Scored) -> None:
        state, errors = self.state, children.errors
        state["spent"] += len(errors)
        if errors[best := int(errors.argmin())] < state["error"]:
            state.update(best=children.population[best : best + 1], error=float(errors[best]))
            state["level"] = min(state["level"], state["error"])
        if state["probes"]:
            self._tell_probes(errors)
            return
        cma.update(state["cma"], self._normals, errors, _PACE)
        history, median = state["history"], np.partition(errors, len(errors) // 2)[len(errors) // 2]
        state.setdefault("first", float(median))
        window = int(_W0 + _W1 * min(len(state["cma"]["mean"]), 100))
        history = state["history"] = np.append(
            history[-window:], min(median, history[-1:].min(initial=np.inf))
        )
        if len(history) > window and not self._is_gain(history[0], history[-1], state["tolerance"]):
            self._conclude()

    def _is_gain(self, before: float, now: float, share: float) -> bool:
        """Judge by the error's size, or by the lineage's whole gain if the error has an offset."""
        return before - now > share * min(abs(now), self.state["first"] - now)

    def _conclude(self) -> None:
        """Keep the tuned network if it beats its parent, and look for the next change."""
        state, run = self.state, self._run
        is_success = self._is_gain(state["parent_error"], state["error"], 0.1)
        state["failures"] = 0 if is_success else state["failures"] + 1
        state["tolerance"] /= 1 if is_success else _PATIENCE
        state["is_stalled"] = state["failures"] >= _MOST_FAILURES
        if self._is_gain(state["parent_error"], state["error"], 0.0):
            state.update(parent=state["best"], parent_error=state["error"])
        genes, state["error"] = state["parent"].genes, np.inf
        if run.space.recurrent or not run.space.max_hidden:
            state["history"] = np.zeros(0)
        elif genes.active.all():
            self._start_probing(without_neuron(genes, self._signals(), run.rng))
        else:
            self._start_probing(genes)

    def _start_probing(self, genes: Genes) -> None:
        state = self.state
        n = np.clip(_PROBES_PER_EVALUATION * state["spent"], _FEWEST_PROBES, _MOST_PROBES)
        state.update(network=state["network"].like(genes), probes=int(n), gain=-np.inf)

    def _tell_probes(self, errors: Errors) -> None:
        state, n = self.state, (len(errors) - 1) // 2
        genes, gain = self._probes.best(errors[-1], errors[:n], errors[n : 2 * n])
        if gain > state["gain"]:
            state.update(candidate=state["network"].like(genes), gain=gain)
        state["probes"] = max(0, state["probes"] - n)
        if not state["probes"]:
            genes = state["candidate"].genes
            if genes.active.sum() < self._run.space.min_hidden:
                self._start_probing(genes)
            else:
                self._tune(genes)


class _NoisyLineage(_Lineage):
    """With noisy errors: tune one structure, on more samples whenever progress drowns in noise."""

    def begin(self, genes: Genes, steps: tuple[float, float] | None = None) -> None:
        super().begin(genes, steps)
        state = self.state
        state.update(size=_NOISY_SIZE + 1, average=state["cma"]["mean"].copy(), steps=0)
        state.update(moments=np.zeros(state["units"].shape), means=np.zeros(0), rounds=0)

    def ask(self, n: int) -> Genes:
        vectors, self._normals = cma.sample(self.state["cma"], n - 1, self._run.rng)
        return self._decode(np.vstack([self.state["average"], vectors]))

    def tell(self, children: Scored) -> None:
        state, errors = self.state, children.errors
        cma.update(state["cma"], self._normals, errors[1:], _NOISY_PACE)
        state["cma"]["step"] = min(state["cma"]["step"], _MAX_STEP)
        state["average"] += _SMOOTHING * (state["cma"]["mean"] - state["average"])
        if children.moments is not None and children.steps is not None:
            good = errors <= np.median(errors)
            state["moments"] += children.moments[good].sum(axis=0)
            state["steps"] += int(children.steps[good].sum())
            mean, square = state["moments"] / max(1, state["steps"])
            mean = _CENTRING * mean
            state["units"][:] = mean, np.sqrt(square - mean**2 + _LEAST_DEVIATION**2)

        state["rounds"] += 1
        window = _WINDOW + min(state["rounds"] // 6, 100)
        history = state["history"] = np.append(state["history"][-2 * window :], errors.mean())
        means = state["means"] = np.append(state["means"][-window:], errors[0])
        if len(means) >= _WINDOW:
            state["level"] = float(means.mean() + means.std() / np.sqrt(len(means)))
        if len(history) >= 2 * window and state["rounds"] % (_WINDOW // 2) == 0:
            before, now = history[-2 * window : -window], history[-window:]
            noise = np.sqrt((before.var() + now.var()) / window)
            state["is_stalled"] = bool(before.mean() - now.mean() <= _T * noise)
            if state["is_stalled"] and state["rounds"] % (2 * _WINDOW) == 0:
                state["size"] = min(int(state["size"] * _GROWTH) | 1, 65)


def _batch_size(state: dict[str, Any]) -> int:
    return int(
        2 * max(state["probes"], 4) + 1
        if state.get("probes")
        else state.get("size", _NOISY_SIZE + 1)
    )


def _draw_pairs(space: SearchSpace, is_first: bool, rng: np.random.Generator) -> Any:
    """Draw the pairs of a dense network: two kinds, mostly among those that serve most often."""
    pairs = space.rules.pairs[: space.rules.n_hidden_pairs]
    odds = np.full(len(pairs), (1 - sum(_PRODUCT_ODDS)) / len(pairs) * (1e-9 if is_first else 1))
    favoured = (SOFT_PRODUCT, IDENTITY), (INNER_PRODUCT, TANH), (INNER_PRODUCT, SINE)
    for pair, share in zip(favoured[: 2 if is_first else 3], _PRODUCT_ODDS, strict=False):
        odds[(pairs == pair).all(axis=1)] += share
    kinds = rng.choice(len(pairs), 2, p=odds / odds.sum(), replace=not is_first or len(pairs) < 2)
    n = np.clip(_FIRST[2] if is_first else rng.integers(2, 6), space.min_hidden, space.max_hidden)
    return pairs[np.resize(kinds, n)]
