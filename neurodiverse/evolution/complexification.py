"""Complexification that follows evidence: new neurons are those that win trials on the residuals.

The work goes in *rounds*, which follow each other for as long as they pay. A table tells its
residuals, so a round is one trial. Any other loss is probed first, and one inference of its
residuals then serves several trials, which cost no evaluations.
"""

from collections.abc import Iterable
from operator import itemgetter

import numpy as np

from neurodiverse.evolution.conditions import Condition
from neurodiverse.evolution.pool import Pair, Pool
from neurodiverse.evolution.residuals import infer_residuals
from neurodiverse.evolution.selection import has_gained
from neurodiverse.evolution.signature import fitted_signature
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.evolution.state import Component, Result
from neurodiverse.evolution.structures import (
    Probes,
    has_linear_outputs,
    linear_genes,
    normal_signals,
    without_neuron,
)
from neurodiverse.evolution.trials import Trial, Trials
from neurodiverse.network import Dataset, Errors, Genes, Population
from neurodiverse.network.genes import join_genes
from neurodiverse.network.scaling import Doubles
from neurodiverse.problems import Traits

_N_PROBES, _SHIFT = 24, 0.5  # the second is a probe's constant part, as a share of its size
_FIRST_PROBE, _PROBE_SHARE = 0.3, 0.3  # their size; later it is a share of the residuals'
_WIDENING, _FASTEST_WIDENING, _PROBE_SIZES = 4, 10, (1e-6, 1e4)
_DAMPING = 0.5  # of inferred residuals, after each round that failed
_MOST_TRIALS, _TRIAL_GAIN = 5, 0.2  # on one inference, and the gain that earns another
_AFRESH = 0.5  # the chance of growing a new network, which may escape the best one's basin
# The gain that a round must bring, and how many may fail in a row.
_PROBED_GAIN, _PROBED_FAILURES, _TABLE_GAIN, _TABLE_FAILURES = 0.1, 3, 0.02, 2
_GAIN, _CLEAR_GAIN = 0.1, 4.0  # that makes a series of rounds pay, as a share of the error left
_RESOLUTION = 1e-6  # of the first networks' error; trials in float32 get no closer
_RESTING = 3  # the factor on the generations of rest, after each time that trials did not pay


class Complexifier(Component):
    """Grows a network by trials, keeps each pair's record, and admits winners to the pool.

    Parameters
    ----------
    traits : Traits
    condition : Condition

    Attributes
    ----------
    table : Dataset or None
        What the latest trials were held on. It is not in `state`, which a checkpoint stores.
    """

    def __init__(self, traits: Traits, condition: Condition) -> None:
        super().__init__()
        self._traits, self._condition = traits, condition
        self.table: Dataset | None = None
        self.state.update(n_starts=0, rest=0, wake=0, n_evaluations=0)
        self.state.update(probe_size=_FIRST_PROBE, equations={})

    @staticmethod
    def suits(space: SearchSpace, traits: Traits) -> bool:
        """Tell whether a problem may have residuals, and networks a place for what fits them."""
        is_noisy = traits.step_budget or (traits.black_box and traits.black_box.noisy)
        is_static = not (space.recurrent or is_noisy or traits.relative is True)
        return is_static and space.max_hidden > 0 and has_linear_outputs(linear_genes(space))

    @property
    def n_waiting(self) -> int:
        """How many networks it wants scored; 0 between its turns."""
        state = self.state
        return len(state["queue"]) - len(state["errors"]) if "queue" in state else 0

    @property
    def wants_inputs(self) -> bool:
        """Whether the next batch must note the rows that the loss gives a network."""
        return bool(self.n_waiting and self.state["is_probing"])

    @property
    def fits_noise(self) -> bool:
        """Whether the waiting networks are scored only to be counted, and must not be kept."""
        return bool(self.n_waiting and self.state["fits_noise"])

    def can_explain(self, run: Result) -> bool:
        """Tell whether a run's errors have proved to be of the kind that has residuals."""
        is_plain = run.errors.ndim == 1 and run.descriptors is None
        is_exact = not (run.is_noisy or run.is_relative)
        has_rows = self._traits.table is not None or run.input_units is not None
        return is_plain and is_exact and has_rows

    def is_resting(self, run: Result) -> bool:
        """Tell whether trials have lately not paid, or have nothing left to gain."""
        state = self.state
        return bool(state["n_starts"] and (run.generation < state["wake"] or self._is_exact(run)))

    def begin(self, run: Result, continues: bool = True) -> None:
        """Start the rounds: from the best network, or else a linear one."""
        state = self.state
        if not state["n_starts"]:
            n_pairs = len(Pool.full(run.pool.functions))
            credit = np.zeros(n_pairs) if run.signature is None else run.signature.joint.flatten()
            state.update(credit=credit, unexplained=np.full(n_pairs, np.nan))
            if not (continues or self._traits.table):
                state["first_units"] = run.input_units
        elif self._traits.table:
            continues = run.rng.random() >= _AFRESH
        if continues and has_linear_outputs(run.best.genes):
            state.update(network=run.population[:1], error=run.error)
        else:
            state.update(network=run.population.like(linear_genes(run.space)), error=np.inf)
        state.setdefault("first_error", run.error)
        state.update(n_starts=state["n_starts"] + 1, failures=0, error_before=run.error)
        self._start_round(run)

    def ask(self, n: int) -> Population:
        """Return the next `n` of the networks that wait."""
        queue: Population = self.state["queue"]
        return queue[len(self.state["errors"]) :][:n]

    def tell(self, run: Result, errors: Errors, inputs: Doubles | None) -> bool:
        """Take their errors. Return whether the rounds are over, and found a far better network."""
        state = self.state
        state["errors"] = np.concatenate([state["errors"], errors])
        state["n_evaluations"] += len(errors) + (inputs is not None)
        if self.n_waiting:
            return False
        networks, errors = state.pop("queue"), state.pop("errors")
        if self._is_closed_loop(run):
            # A poor network meets other inputs than a good one would, so lineages go first.
            self._admit(run, Pool.full(run.pool.functions).pairs)
            return False
        if state["is_probing"] and self._infer(run, networks, errors, inputs):
            return False
        if state["is_probing"] or state["fits_noise"]:
            state["failures"] += 1
        else:
            self._judge(run, networks, errors)
        patience = _TABLE_FAILURES if self._traits.table else _PROBED_FAILURES
        if state["failures"] < patience and not self._is_exact(run):
            self._start_round(run)
            return False
        # Even a wrong model of the loss beats random networks, so the first must show more.
        gain = _GAIN if state["n_starts"] > 1 or self._traits.table else _CLEAR_GAIN
        has_paid = state["error_before"] - state["error"] > gain * abs(state["error"])
        if not has_paid:  # the model of the loss may be wrong, and must not mislead later rounds
            state.update(probe_size=_FIRST_PROBE, equations={})
        state["rest"] = 0 if has_paid else max(1, _RESTING * state["rest"])
        state["wake"] = run.generation + 2 + state["rest"]
        return bool(has_paid)

    def _is_closed_loop(self, run: Result) -> bool:
        """Tell whether the very first network met other inputs than the best one does."""
        first = self.state.pop("first_units", None)
        return first is not None and bool((first != run.input_units).any())

    def _is_exact(self, run: Result) -> bool:
        return bool(0 <= run.error <= _RESOLUTION * self.state["first_error"])

    def _start_round(self, run: Result) -> None:
        state, space, rng = self.state, run.space, run.rng
        network = state["network"].genes
        if self._traits.table:
            self.table = self._traits.table(space.scaling)
            trial = self._grow(run, network, self.table, 1)[-1]
            self._enqueue(run, [trial.networks])  # all, so that each fit counts as an evaluation
            # Gradients would fit a small table's noise far more readily than lineages do.
            state["fits_noise"] = not (trial.is_significant or self._traits.decay)
            return
        signals = normal_signals(np.asarray(run.input_units), rng)
        if network.active.all():
            network = without_neuron(network, signals, rng)
        probes = Probes(network, _N_PROBES, signals, space, rng, state["probe_size"])
        more, less, middle = probes.at(1), probes.at(-1), probes.at(0).map(itemgetter(slice(1)))
        # A probe's neuron is centred, but the residuals need not be.
        shifts = rng.normal(0, _SHIFT * state["probe_size"], (_N_PROBES, space.n_outputs))
        more.bias[:, space.max_hidden :] += shifts
        less.bias[:, space.max_hidden :] -= shifts
        self._enqueue(run, [more, less, middle], is_probing=True)

    def _infer(
        self, run: Result, probes: Population, errors: Errors, inputs: Doubles | None
    ) -> bool:
        """Grow networks for the residuals that some probes show, and tell whether they show any."""
        state, inferred = self.state, None
        network, size = state["network"].genes, state["probe_size"]
        if not network.active.all():  # so the probes lie around this very network
            state["error"] = min(state["error"], float(errors[-1]))
        if inputs is not None:
            inferred = infer_residuals(network, probes, errors, inputs, state["equations"])
        wanted = _PROBE_SHARE * inferred.size if inferred else _WIDENING * size
        state["probe_size"] = float(np.clip(min(wanted, _FASTEST_WIDENING * size), *_PROBE_SIZES))
        if inferred is None:
            return False
        self.table = inferred.table(_DAMPING ** state["failures"])
        network = linear_genes(run.space) if run.rng.random() < _AFRESH else network
        self._enqueue(
            run, [one.winner for one in self._grow(run, network, self.table, _MOST_TRIALS)]
        )
        return True

    def _grow(self, run: Result, network: Genes, table: Dataset, most: int) -> list[Trial]:
        """Hold trials in turn, each on the last one's winner, while they gain much."""
        state, trials = self.state, Trials(table, self._traits.decay, run.space, run.rng)
        held, pairs = list[Trial](), Pool.full(run.pool.functions).pairs
        while len(held) < most:
            trial = trials.hold(network, state["credit"])
            network, before = trial.winner, trial.before + 1e-30
            gain = max(before - trial.errors[0], 0)
            state["credit"][trial.pairs[0]] += gain / state.setdefault("unit", before)
            trial.lower_errors(state["unexplained"])
            leading = list(dict.fromkeys(trial.pairs.tolist()))[: self._condition.size]
            self._admit(run, [pairs[i] for i in leading])
            held.append(trial)
            if gain < _TRIAL_GAIN * before:
                break
        return held

    def _admit(self, run: Result, pairs: Iterable[Pair]) -> None:
        run.space = self._condition.space_for(run.space, run.pool.joined(pairs), run.signature)

    def _judge(self, run: Result, networks: Population, errors: Errors) -> None:
        """Go on with the best of a round's networks, and bring the signature up to date."""
        state, best = self.state, int(errors.argmin())
        gain = _TABLE_GAIN if self._traits.table else _PROBED_GAIN
        is_success = has_gained(state["first_error"], state["error"], errors[best], gain)
        state["failures"] = 0 if is_success else state["failures"] + 1
        if errors[best] < state["error"]:
            state.update(network=networks[best : best + 1], error=float(errors[best]))
        record = state["credit"], state["unexplained"], state["n_evaluations"]
        run.signature = fitted_signature(run.pool.functions, *record)
        self._admit(run, state["network"][0].hidden_pairs)

    def _enqueue(self, run: Result, parts: list[Genes], is_probing: bool = False) -> None:
        queue = run.population.like(join_genes(parts, recurrent=False))
        self.state.update(queue=queue, errors=np.zeros(0), is_probing=is_probing, fits_noise=False)
