"""The estimators' mutation: drop what is idle, and add neurons where the fit is poor.

The first hidden slots read inputs, the later ones read the first, and the linear outputs read all.
"""

import math

import numpy as np

from neurodiverse.estimators.averaging import average
from neurodiverse.estimators.candidates import choose_candidates, draw_candidates, neuron_values
from neurodiverse.estimators.recipe import Recipe
from neurodiverse.estimators.sample import Sample
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.jit import kernel
from neurodiverse.network import Floats, Genes, Indices, dimensions, live_links

GROWTH_ROWS = 512  # enough to judge neurons by
_DEEP_SHARE = 0.35  # of the hidden slots
_SPARSE_SHARE = 0.4  # of new first-layer neurons, which read only some of the inputs


def seed_genes(space: SearchSpace, sample: Sample) -> Genes:
    """Return a network that predicts a constant, with every skip link ready."""
    genes = space.blank_genes(1)
    genes.gain[:] = 1
    genes.bias[0, space.max_hidden :] = sample.best_constant()
    genes.linked[0, space.max_hidden :, : space.n_inputs] = True
    return genes


def grow(
    genes: Genes,
    size: float,
    sample: Sample,
    chosen: Indices,
    space: SearchSpace,
    recipe: Recipe,
    rng: np.random.Generator,
) -> None:
    """Prune one network in place, and fill the share `size` of its slots, judging by some rows."""
    n_inputs, max_hidden, n_outputs = dimensions(genes)
    inputs = sample.inputs[chosen]
    drop_weakest(genes, inputs, recipe)
    values = neuron_values(genes, inputs[None])[0]
    residuals = sample.targets(chosen) - average(values[None, :, -n_outputs:], sample.loss)
    weights = sample.weights[chosen]
    residuals *= (weights / weights.mean())[:, None]

    def fill(slots: Indices, sources: Indices, signals: Floats, sparse_share: float) -> Indices:
        empty = slots[~genes.active[0, slots]]
        n_free = math.ceil(size * len(slots)) - (len(slots) - len(empty))
        free: Indices = empty[: max(n_free, 0)]
        if len(free):
            n_drawn = recipe.candidates * len(free)
            drawn = draw_candidates(n_drawn, signals, residuals, space.rules, sparse_share, rng)
            emitted = neuron_values(drawn, signals[None])[:, :, 0]
            _install(genes, free, sources, drawn, choose_candidates(len(free), emitted, residuals))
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


def drop_weakest(genes: Genes, inputs: Floats, recipe: Recipe) -> None:
    """Cut weak links, and drop the neurons that move their readers least."""
    n_inputs, max_hidden, _ = dimensions(genes)
    values = neuron_values(genes, inputs[None])[0]
    strength = np.abs(genes.weight[0]) * live_links(genes)[0]
    weakest = recipe.weak_link * strength[:max_hidden].max(axis=1, keepdims=True)
    genes.linked[0, :max_hidden] &= strength[:max_hidden] >= weakest

    effect = np.square(strength[:, n_inputs:] * genes.gain[0, :, None]).sum(axis=0)
    effect *= values[:, :max_hidden].var(axis=0)
    active = np.flatnonzero(genes.active[0])
    dropped = active[np.argsort(effect[active])][: round(recipe.turnover * len(active))]
    genes.active[0, dropped] = False
    # The outputs keep the dropped neurons' mean contribution.
    lost = genes.weight[0, max_hidden:][:, n_inputs + dropped] @ values[:, dropped].mean(axis=0)
    genes.bias[0, max_hidden:] += genes.gain[0, max_hidden:] * lost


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
