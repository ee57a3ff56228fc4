"""The structures that lineages try: dense ones to start from, and one neuron more or less.

New ones have linear outputs that read every input and hidden neuron; a user's start may not.
*Signals* are rows like those that the networks meet, of shape (n_rows, n_inputs).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurodiverse.evolution.space import SearchSpace
from neurodiverse.functions import ACTIVATIONS, OUTPUTS
from neurodiverse.network import Errors, Floats, Genes, Indices, blank_genes, dimensions, live_links
from neurodiverse.network.evaluator import neuron_values
from neurodiverse.network.scaling import Doubles

INNER_PRODUCT, EUCLIDEAN, SOFT_PRODUCT = map(
    ACTIVATIONS.number, ("inner_product", "euclidean", "soft_product")
)
IDENTITY, TANH, SINE = map(OUTPUTS.number, ("identity", "tanh", "sine"))

_FAVOURED = (SOFT_PRODUCT, IDENTITY), (INNER_PRODUCT, TANH), (INNER_PRODUCT, SINE)
_FAVOURED_WITH_MEMORY = (INNER_PRODUCT, IDENTITY), (INNER_PRODUCT, TANH), (SOFT_PRODUCT, IDENTITY)
_FAVOURED_SHARES = 0.35, 0.25, 0.2

_N_SIGNALS = 128
_INNER_SHARE = 0.3  # of new neurons, beyond their share of the pool
_SPARSE_SHARE, _LATERAL_CHANCE = 0.5, 0.1
_SMOOTHEST, _SHARPEST, _HIGHEST_FREQUENCY = 0.7, 4.0, 64.0  # a new activation's deviation
_ORIGIN_SHARE = 0.3  # of new neurons, which are placed at 0 and not on a signal
_RIDGE = 0.1
_MOST_REGRESSED = 32  # inputs; more could explain any neuron on so few rows
_PROBE = 0.1  # of the outputs' size


def dense_genes(space: SearchSpace, pairs: NDArray[np.int32]) -> Genes:
    """Return a network of zero weights, whose hidden neurons have some pairs and read all."""
    genes, n, max_hidden = space.blank_genes(1), len(pairs), space.max_hidden
    rules, first_hidden = space.rules, dimensions(genes)[0]
    genes.activation[0], genes.output[0] = rules.pairs[0]
    genes.activation[0, max_hidden:], genes.output[0, max_hidden:] = rules.pairs[
        rules.n_hidden_pairs
    ]
    genes.activation[0, :n], genes.output[0, :n] = pairs.T
    genes.active[0, :n], genes.gain[:], genes.shape[:] = True, 1, 0.9
    genes.linked[0, :, : space.n_inputs + n * space.recurrent] = True
    genes.linked[0, n:max_hidden] = False
    if n > 2:  # so many neurons can pass on a memory, and fewer weights are tuned sooner
        genes.linked[0, max_hidden:, space.n_inputs :] = False
    genes.linked[0, max_hidden:, first_hidden : first_hidden + n] = True
    return genes


def linear_genes(space: SearchSpace) -> Genes:
    """Return a network of zero weights, with so few hidden neurons that one more is enough."""
    return dense_genes(space, space.rules.pairs[:1].repeat(max(space.min_hidden - 1, 0), axis=0))


def draw_pairs(space: SearchSpace, rng: np.random.Generator | None = None) -> NDArray[np.int32]:
    """Return the pairs of a dense network's neurons, which are of two kinds.

    Those that most often serve in control have the best odds. Without `rng` they are taken, and
    the network is as small as its task is likely to allow.
    """
    pairs = space.rules.pairs[: space.rules.n_hidden_pairs]
    odds = np.full(len(pairs), (1 - sum(_FAVOURED_SHARES)) / len(pairs))
    favoured = _FAVOURED_WITH_MEMORY if space.recurrent else _FAVOURED
    for pair, share in zip(favoured, _FAVOURED_SHARES, strict=True):
        odds[(pairs == pair).all(axis=1)] += share
    odds *= space.odds or 1
    if rng is None:
        kinds, n = np.argsort(-odds, kind="stable")[:2], 3 if space.recurrent else 1
    else:
        kinds = rng.choice(len(pairs), 2, p=odds / odds.sum())
        n = int(rng.integers(2, max(space.max_hidden, 2) + 1))
    return pairs[np.resize(kinds, np.clip(n, space.min_hidden, space.max_hidden))]


def has_linear_outputs(genes: Genes) -> bool:
    """Tell whether a network's outputs are plain sums."""
    outputs = np.s_[0, genes.active.shape[1] :]
    is_sum = genes.activation[outputs] == INNER_PRODUCT
    return bool((is_sum & (genes.output[outputs] == IDENTITY)).all())


def normal_signals(units: Doubles, rng: np.random.Generator) -> Floats:
    """Draw signals, given the inputs' centres and deviations, of shape (2, n_inputs)."""
    centre, deviation = units
    return np.asarray(rng.normal(centre, deviation, (_N_SIGNALS, len(centre))), np.float32)


def output_size(values: Floats, n_outputs: int) -> float:
    """Return how much the outputs vary, given every neuron's values on some signals."""
    return max(float(values[:, -n_outputs:].std(axis=0).mean()), 0.3)


def without_neuron(
    genes: Genes, signals: Floats, rng: np.random.Generator, slot: int | None = None
) -> Genes:
    """Return a network less a neuron: by default one that the rest can best stand in for."""
    n_inputs, max_hidden, _ = dimensions(genes)
    values, active = neuron_values(genes, signals[None])[0], np.flatnonzero(genes.active[0])
    readout = (genes.weight * live_links(genes))[0, :, n_inputs:] * genes.gain[0, :, None]
    fits = [
        _regress(values.T[[one]], genes, signals, values, active[active != one]) for one in active
    ]
    harm = np.linalg.norm(readout[:, active], axis=0) * [fit.remainder[0] for fit in fits]
    chosen = np.argsort(harm * rng.lognormal(0, 1, len(active)))[0]
    chosen = chosen if slot is None else active.searchsorted(slot)
    smaller, fit = genes.map(np.copy), fits[chosen]
    smaller.active[0, active[chosen]] = False
    links = np.s_[:, max_hidden:, n_inputs + active[chosen]]
    _add_to_outputs(smaller, fit, genes.weight[links] * genes.linked[links])
    return smaller


class Candidates:
    """Neurons that could fill a network's free slot, less what it can already express.

    Parameters
    ----------
    parent : Genes
    signals : array of shape (n_rows, n_inputs)
    draw : callable
        Given what a neuron in that slot can read, returns networks of a single neuron.

    Attributes
    ----------
    slot : int
    neurons : Genes
    rests : array of shape (n_candidates, n_rows)
        What each would add, with mean 0.
    sizes : array of shape (n_candidates,)
        About the deviation of that, but never 0.
    """

    def __init__(self, parent: Genes, signals: Floats, draw: Callable[[Floats], Genes]) -> None:
        values, active = neuron_values(parent, signals[None])[0], np.flatnonzero(parent.active[0])
        self._parent, self.values, self.slot = parent, values, int(parent.active[0].argmin())
        earlier = active[active < self.slot]
        self._sources = np.r_[: signals.shape[1], signals.shape[1] + earlier]
        readable = np.hstack([signals, values[:, earlier]])
        self.neurons = draw(readable)
        emitted = neuron_values(self.neurons, readable[None])[:, :, 0]
        self._fit = _regress(emitted, parent, signals, values, active)
        self.rests, self.sizes = self._fit.rests, self._fit.remainder

    def added(self, weights: Doubles, chosen: Indices | slice = slice(None)) -> Genes:
        """Return the parent with each chosen one, at weights of shape (n_chosen, n_outputs)."""
        (n_inputs, max_hidden, _), slot = dimensions(self._parent), self.slot
        genes = self._parent.map(lambda array: array.repeat(len(weights), axis=0))
        genes.active[:, slot] = True
        genes.linked[:, slot] = genes.linked[:, :, n_inputs + slot] = False
        genes.linked[:, max_hidden:, n_inputs + slot] = True
        genes.weight[:, max_hidden:, n_inputs + slot] = weights
        for own, new in zip(genes[1:], self.neurons[1:], strict=True):
            own[:, slot][..., self._sources if own.ndim == 3 else slice(None)] = new[chosen, 0]
        fit = self._fit._replace(weights=self._fit.weights[chosen], means=self._fit.means[chosen])
        _add_to_outputs(genes, fit, -weights)
        return genes


class Probes:
    """Candidates for a free slot, each measured by adding a little of it and by subtracting it.

    The three errors, with the parent's, give a parabola. Its minimum says how much the neuron would
    gain, and at what weight. `size` is how much a probe changes an output; by default little.
    """

    def __init__(
        self,
        parent: Genes,
        n: int,
        signals: Floats,
        space: SearchSpace,
        rng: np.random.Generator,
        size: float | None = None,
    ) -> None:
        def draw(readable: Floats) -> Genes:
            return draw_neurons(_draw_probed_pairs(n, space, rng), readable, space, rng)

        self._candidates = candidates = Candidates(parent, signals, draw)
        size = size or _PROBE * output_size(candidates.values, space.n_outputs)
        outputs = np.eye(space.n_outputs)[rng.integers(space.n_outputs, size=n)]
        self._weights = outputs * (size / candidates.sizes)[:, None]

    def at(self, amount: float | Doubles) -> Genes:
        """Return the parent with each candidate added, in units of a small probe."""
        return self._candidates.added(self._weights * np.reshape(amount, (-1, 1)))

    def best(self, parent: float, more: Errors, less: Errors) -> tuple[Genes, float]:
        """Return the most promising network and its forecast gain, given the errors at 0 and ±1."""
        slopes, curvatures = (more - less) / 2, np.maximum(more + less - 2 * parent, 1e-30)
        # Where the error is not smooth, a curvature near 0 would promise any gain.
        curvatures = np.maximum(curvatures, 0.2 * np.median(curvatures))
        amounts = np.clip(-slopes / curvatures, -20, 20)
        gains = -amounts * (slopes + amounts * curvatures / 2)
        best = int(gains.argmax())
        return self.at(amounts).map(lambda array: array[best : best + 1].copy()), float(gains[best])


class _Fit(NamedTuple):
    """How a network's sources approximate some neurons."""

    sources: Indices
    weights: Doubles  # (n_neurons, n_sources)
    means: Doubles  # (n_neurons,), of what remains
    remainder: Doubles  # (n_neurons,): the deviation of what remains, and never 0
    rests: Floats  # (n_neurons, n_rows): what remains, less its mean


def _regress(
    emitted: Floats, genes: Genes, signals: Floats, values: Floats, hidden: Indices
) -> _Fit:
    """Fit some neurons' values, of shape (n_neurons, n_rows), by what an output reads."""
    n_rows, n_inputs = signals.shape
    inputs = np.flatnonzero(genes.linked[0, -1, : n_inputs if n_inputs <= _MOST_REGRESSED else 0])
    sources = np.hstack([signals[:, inputs], values[:, hidden]], dtype=np.float64)
    centres, means = sources.mean(axis=0), emitted.mean(axis=1)
    sources, rests = sources - centres, np.asarray(emitted - means[:, None], np.float32)
    gram, variances = sources.T @ sources, np.vecdot(rests, rests) / n_rows
    ridge = np.diag(_RIDGE * gram.diagonal() + 1e-3)
    weights = rests @ np.linalg.solve(gram + ridge, sources.T).T.astype(np.float32)
    rests -= weights @ sources.T.astype(np.float32)
    sizes = np.sqrt(np.vecdot(rests, rests) / n_rows + 0.01 * variances + 1e-3, dtype=np.float64)
    return _Fit(np.r_[inputs, n_inputs + hidden], weights, means - weights @ centres, sizes, rests)


def _add_to_outputs(genes: Genes, fit: _Fit, amounts: Doubles | Floats) -> None:
    """Add amounts of shape (n_networks, n_outputs) of each network's fit to its linear outputs."""
    outputs = slice(-amounts.shape[1], None)
    amounts = amounts * (genes.activation[:, outputs] == INNER_PRODUCT)
    links, is_added = np.s_[:, outputs, fit.sources], amounts[:, :, None] != 0
    genes.weight[links] *= genes.linked[links]  # a missing link may hold any weight
    genes.weight[links] += amounts[:, :, None] * fit.weights[:, None]
    genes.linked[links] |= is_added
    genes.bias[:, outputs] += genes.gain[:, outputs] * amounts * fit.means[:, None]


def _draw_probed_pairs(n: int, space: SearchSpace, rng: np.random.Generator) -> NDArray[np.int32]:
    rules = space.rules
    pairs = rules.pairs[: rules.n_hidden_pairs]
    is_inner = pairs[:, 0] == INNER_PRODUCT
    odds = 1 + _INNER_SHARE / (1 - _INNER_SHARE) * is_inner / max(is_inner.mean(), 1e-9)
    if rules.favoured >= 0:
        odds[rules.favoured] += odds.sum() / 3
    odds *= space.odds or 1
    odds *= ~is_inner | (pairs[:, 1] != IDENTITY) | (len(pairs) == 1)  # the outputs are linear
    return pairs[rng.choice(len(pairs), n, p=odds / odds.sum())]


def draw_neurons(
    pairs: NDArray[np.int32],
    signals: Floats,
    space: SearchSpace,
    rng: np.random.Generator,
    links: NDArray[np.bool_] | None = None,
) -> Genes:
    """Draw a network of a single neuron for each pair, tuned to vary over the signals.

    `links`, of shape (n_pairs, n_signals), says what each reads; by default that is drawn too.
    """
    n, n_inputs, n_signals, rules = len(pairs), space.n_inputs, signals.shape[1], space.rules
    activation, output = pairs.T
    chance = rng.random((7, n, 1))
    anchors = signals[rng.integers(len(signals), size=n)] * (chance[0] > _ORIGIN_SHARE)

    genes = blank_genes(n, n_signals, 0, 1)
    density = np.where(chance[1] < _SPARSE_SHARE, n_inputs ** -chance[2], 1)
    is_input = np.arange(n_signals) < n_inputs
    genes.linked[:, 0] = rng.random((n, n_signals)) < np.where(is_input, density, _LATERAL_CHANCE)
    genes.linked[np.arange(n), 0, rng.integers(n_inputs, size=n)] = True
    if links is not None:
        genes.linked[:, 0] = links
    # Extremes, products and distances show what they can do only among weights of like size.
    weights = rng.normal(size=(n, n_signals))
    even = np.where(chance[3] < 0.5, 1, np.sign(weights)) * rng.normal(1, 0.2, weights.shape)
    is_even = (chance[4] < 0.5) & (activation[:, None] != INNER_PRODUCT)
    weights = np.where(is_even | ACTIVATIONS.reads_extra[activation, None], even, weights)
    deviations = signals.std(axis=0)
    # A signal that hardly varies is not amplified, unless it is an input in small units.
    is_small = is_input & (deviations < 0.01) & (deviations > 1e-3 * np.abs(signals).max(axis=0))
    weights /= np.where(is_small & (deviations > 1e-12), deviations, deviations.clip(0.05))
    genes.weight[:, 0] = np.where(activation[:, None] == EUCLIDEAN, anchors, weights)
    genes.activation[:, 0], genes.centre[:, 0] = activation, anchors
    genes.gain[:], genes.shape[:] = 1, 0.9

    values = neuron_values(genes, signals[None])[:, :, 0]
    at_anchor = neuron_values(genes, anchors[:, None])[:, 0]
    sharpest = np.where(output[:, None] == rules.sine, _HIGHEST_FREQUENCY, _SHARPEST)
    spread = _SMOOTHEST * (sharpest / _SMOOTHEST) ** chance[5]
    spread[output == IDENTITY] = 1
    genes.gain[:] = spread * rng.choice([-1, 1], (n, 1)) / values.std(1, keepdims=True).clip(0.05)
    genes.bias[:] = -genes.gain * np.where(chance[6] < 0.5, at_anchor, values[:, :1])
    genes.output[:, 0] = output
    # Anchors may be rows of a user's data, so only those parts stay that a neuron reads.
    genes.weight[:] *= genes.linked
    genes.centre[:] *= genes.linked & ACTIVATIONS.reads_extra[activation, None, None]
    return genes
