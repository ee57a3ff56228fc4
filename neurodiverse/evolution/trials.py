"""Trials: every function pair is fitted, for a few steps, to what a network leaves unexplained.

Many neurons of each pair are drawn, and a solved readout picks the best of them. That one joins a
copy of the network, which gradients then refine. Only the leading copies are refined further.
"""

from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurodiverse.evolution.pool import Pool
from neurodiverse.evolution.space import SearchSpace, pair_numbers
from neurodiverse.evolution.structures import (
    IDENTITY,
    INNER_PRODUCT,
    Candidates,
    draw_neurons,
    without_neuron,
)
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.network import (
    Dataset,
    Decay,
    Errors,
    Floats,
    Genes,
    Indices,
    live_links,
    mean_losses,
    refine_genes,
)
from neurodiverse.network.evaluator import neuron_values
from neurodiverse.network.genes import join_genes
from neurodiverse.network.gradients import has_derivatives
from neurodiverse.network.scaling import Doubles
from neurodiverse.problems import WORST

# Neurons are drawn for all pairs alike, and more by the pairs' record.
_FAIR_DRAWS, _FEWEST_DRAWS, _FURTHER_DRAWS = 420, 3, 300
_N_FITTED, _N_LEADERS = 32, 6
_USUAL_LINKS = 1000  # larger networks have fewer copies fitted
# For the drawn neurons, the fitted networks and the winner.
_FEW_ROWS, _SOME_ROWS, _MANY_ROWS = 128, 256, 2048
_FIRST_STEPS, _LEADER_STEPS, _WINNER_STEPS = 12, 40, 100
_LEAST_DECAY = 1e-7  # keeps weights that nothing determines from drifting off
_NEEDED = 0.15, 0.5  # of a neuron's strongest link
# Twice the log-likelihood that the best of so many neurons can gain on pure noise.
_CHANCE_GAIN, _CHANCE_GAIN_OF_A_NUMBER = 12, 3
_EXTRA_COST = 1.1  # the factor on a pair's error for each further kind of number that it has

type Links = NDArray[np.bool_]


class Trial(NamedTuple):
    """Some networks that differ in one new neuron, the winner first."""

    networks: Genes
    pairs: Indices  # each one's position among all pairs of the functions
    errors: Errors
    parent: Genes  # without that neuron
    before: float  # its error
    is_significant: bool = True  # whether the winner gains more than a fit to noise would

    @property
    def slot(self) -> int:
        """Where the new neuron is."""
        return int(self.parent.active[0].argmin())

    @property
    def winner(self) -> Genes:
        """The first network."""
        return self.networks.map(lambda array: array[:1].copy())

    def lower_errors(self, least: Errors) -> None:
        """Update each pair's least share of the error that it has left, in place."""
        np.fmin.at(least, self.pairs, self.errors / (self.before + 1e-30))


class Trials:
    """Holds trials on some of a table's rows.

    Parameters
    ----------
    table : Dataset
    decay : float
        The penalty for each squared weight.
    space : SearchSpace
        All pairs of its functions are tried, and not only those of its pool.
    rng : numpy.random.Generator
    is_thorough : bool, default False
        Whether to take twice the time, to tell pairs apart that fit nearly alike.

    Attributes
    ----------
    tolerance : float
        Pairs whose errors are below this fit equally well.
    """

    def __init__(
        self,
        table: Dataset,
        decay: float,
        space: SearchSpace,
        rng: np.random.Generator,
        is_thorough: bool = False,
    ) -> None:
        self._space, self._rng = space, rng
        scored = np.flatnonzero(table.is_scored)
        rows = rng.choice(scored, min(len(scored), _MANY_ROWS), replace=False)
        self._few, self._some, self._many = (
            table.take(rows[:n]) for n in (_FEW_ROWS, _SOME_ROWS << is_thorough, _MANY_ROWS)
        )
        variance = float(np.nanvar(self._some.target_matrix(), dtype=np.float64))
        self._decay = max(decay, _LEAST_DECAY * min(variance, 1))
        n_links = (space.n_inputs + space.max_hidden) * (space.n_outputs + 1)
        self._n_fitted = int(np.clip(_N_FITTED * _USUAL_LINKS / n_links, _N_LEADERS, _N_FITTED))
        self._n_rounds = 2 + is_thorough
        self._signals = self._few.inputs.astype(np.float32)
        self._pairs = pair_numbers(Pool.full(space.pool.functions).pairs)
        activation, output = self._pairs.T
        extras = ACTIVATIONS.reads_extra[activation] * 1.0 + OUTPUTS.reads_extra[output]
        extras += 0.5 * (activation != INNER_PRODUCT) + 0.5 * (output != IDENTITY)
        self._costs, self.tolerance = _EXTRA_COST**extras, 0.0

    def refine(self, genes: Genes) -> float:
        """Fit one network in place, and return its error."""
        return float(self._fit(genes, self._some, _LEADER_STEPS)[0])

    def score(self, errors: Errors | float, pairs: Indices | int) -> Errors:
        """Return what ranks networks: their errors, raised a little for less plain new neurons."""
        return np.asarray((errors + self.tolerance) * self._costs[pairs])

    def hold(self, network: Genes, credit: Doubles | Links, replaced: int | None = None) -> Trial:
        """Try a further neuron in a network, or one in the place of another.

        A full network gives up a neuron that it can spare. Pairs with more `credit`, which has
        an item for each, get more than their fair share of draws.
        """
        parent, is_exchange = network.map(np.copy), replaced is None and network.active.all()
        if is_exchange or replaced is not None:
            parent = without_neuron(parent, self._signals, self._rng, replaced)
        before, slot = self.refine(parent), int(parent.active[0].argmin())
        residuals, rounds, links = self._residuals(parent), list[Trial](), None
        odds = credit + (credit.sum() or 1) / len(credit)
        # Among many inputs, few neurons read the right ones. Later rounds have learned which.
        for _ in range(self._n_rounds):
            draws = max(_FEWEST_DRAWS, _FAIR_DRAWS // len(odds))
            counts = draws + self._rng.multinomial(_FURTHER_DRAWS, odds / odds.sum())
            networks, pairs = self._screen(parent, residuals, counts, links)
            errors = self._fit(networks, self._some, _FIRST_STEPS)
            leaders = self.score(errors, pairs).argsort()[:_N_LEADERS]
            errors[leaders] = self._fit(networks, self._some, _LEADER_STEPS, leaders)
            links = self._needed_links(networks.map(itemgetter(leaders)), slot)
            rounds.append(Trial(networks, pairs, errors, parent, before))
        networks = join_genes([one.networks for one in rounds], recurrent=False)
        pairs, errors = (np.concatenate([one[i] for one in rounds]) for i in (1, 2))
        order = self.score(errors, pairs).argsort(kind="stable")
        networks = networks.map(itemgetter(order))
        least = self._fit(networks, self._many, _WINNER_STEPS, np.arange(1))[0]
        rival = (network if is_exchange else parent).map(np.copy)
        error = self._fit(rival, self._many, 0 if is_exchange else _WINNER_STEPS)[0]
        evidence = self._many.target_matrix().size * np.log((error + 1e-30) / (least + 1e-30))
        # After an exchange, all the other weights have had their chance to fit noise too.
        n_numbers = networks.linked[0, slot].sum() + self._space.n_outputs + 2
        n_numbers += is_exchange * live_links(parent).sum() // 2
        is_significant = evidence > _CHANCE_GAIN + _CHANCE_GAIN_OF_A_NUMBER * n_numbers
        return Trial(networks, pairs[order], errors[order], parent, before, bool(is_significant))

    def _residuals(self, network: Genes) -> Floats:
        table, n_outputs = self._few, self._space.n_outputs
        outputs = neuron_values(network, self._signals[None])[0, :, -n_outputs:]
        predictions = table.loss.inverse_link(outputs.astype(np.float64))
        residuals = np.nan_to_num(table.loss.residual(table.target_matrix(), predictions))
        return (residuals * (table.weights / table.weights.sum())[:, None]).astype(np.float32)

    def _screen(
        self, parent: Genes, residuals: Floats, counts: Indices, links: Links | None
    ) -> tuple[Genes, Indices]:
        """Draw so many neurons of each pair, and add the best one of each leading pair."""
        rng, pairs = self._rng, np.repeat(np.arange(len(counts)), counts)
        links = None if links is None else links[rng.integers(len(links), size=len(pairs))]
        draw = partial(draw_neurons, self._pairs[pairs], space=self._space, rng=rng, links=links)
        candidates = Candidates(parent, self._signals, draw)
        products = candidates.rests @ residuals
        weights = products / np.square(candidates.sizes)[:, None]
        gains = np.vecdot(products, weights)
        best = np.lexsort((-gains, pairs))[counts.cumsum() - counts]
        best = best[np.argsort(-gains[best])[: self._n_fitted]]
        return candidates.added(weights[best], best), pairs[best]

    def _needed_links(self, networks: Genes, slot: int) -> Links:
        """Return sets of the links that matter to some networks' new neurons."""
        n_inputs = self._space.n_inputs
        sources = np.r_[:n_inputs, n_inputs + np.flatnonzero(networks.active[0, :slot])]
        values = neuron_values(networks.map(itemgetter(slice(1))), self._signals[None])[0]
        deviations = np.r_[self._signals.std(axis=0, dtype=float), values.std(axis=0)][sources]
        use = np.abs(networks.weight * networks.linked)[:, slot, sources] * deviations
        return np.concatenate([use >= share * use.max(axis=1, keepdims=True) for share in _NEEDED])

    def _fit(
        self, genes: Genes, table: Dataset, n_steps: int, chosen: Indices | None = None
    ) -> Errors:
        """Refine some networks in place, where their functions allow it, and return the errors."""
        chosen = np.arange(len(genes.active)) if chosen is None else chosen
        errors, can_refine = np.empty(len(chosen)), has_derivatives(genes)[chosen]
        if not can_refine.all():
            errors[:] = mean_losses(genes.map(itemgetter(chosen)), table)
        part = genes.map(itemgetter(chosen[can_refine]))
        decay = Decay(np.full(genes.weight.shape[1:], self._decay, np.float32), self._decay)
        errors[can_refine] = refine_genes(part, table, decay, n_steps)
        for array, refined in zip(genes, part, strict=True):
            array[chosen[can_refine]] = refined
        return np.where(errors < WORST, errors, WORST)
