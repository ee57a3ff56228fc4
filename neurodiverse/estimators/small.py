"""The search for small networks: the shared loop, with training loss and size as its objectives."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from neurodiverse.estimators.front import Contender
from neurodiverse.estimators.lineage import Setting
from neurodiverse.estimators.recipe import even_decay, input_use
from neurodiverse.estimators.sample import Sample, some_rows
from neurodiverse.evolution.evaluators import Grader
from neurodiverse.evolution.generation import first_generation, next_generation
from neurodiverse.evolution.genetic import mutate
from neurodiverse.evolution.pruning import cut_weak_links, drop_idle
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.evolution.toolbox import default_toolbox
from neurodiverse.network import (
    Errors,
    Indices,
    Network,
    Population,
    Rows,
    blank_genes,
    dimensions,
    refine_genes,
)
from neurodiverse.problems import finite_errors

MAX_HIDDEN = 5
_MAX_INPUTS = 24
_POPULATION = 36
_SEARCH_ROWS, _SEARCH_STEPS = 512, 30
_FINAL_ROWS, _FINAL_STEPS = 4096, 60
_CUT_SHARE = 0.35  # of the children, which lose links instead of mutating


def search_small(
    setting: Setting,
    training: Indices,
    guide: Network,
    error: float,
    generations: int,
    rng: np.random.Generator,
    seconds: float,
) -> list[Contender]:
    """Evolve small networks on the training rows, and return those that no smaller one beats.

    The large network `guide` tells which inputs matter, and its `error` how noisy the table is.
    """
    time_used, sample = setting.timer(seconds), setting.sample
    inputs = np.sort(np.argsort(-input_use(guide.genes), kind="stable")[:_MAX_INPUTS])
    max_hidden = min(setting.space.max_hidden, MAX_HIDDEN)
    space = replace(setting.space, n_inputs=len(inputs), max_hidden=max_hidden)

    def refiner(rows: Indices, most: int, n_steps: int) -> "partial[Errors]":
        chosen = some_rows(rows, most, rng)
        strength = max(error, 1e-3) / len(chosen)
        return partial(_refine, _some_inputs(sample, chosen, inputs), strength, n_steps)

    toolbox, referee = default_toolbox(), Grader(refiner(training, _SEARCH_ROWS, _SEARCH_STEPS))
    toolbox.register("select", toolbox.select, size=2)
    toolbox.register("mate", toolbox.mate, differential_rate=0)
    toolbox.register("mutate", _vary)
    state = first_generation(_POPULATION, space, setting.signature, toolbox, referee, rng)
    # Many outputs make each network dear, and leave little hope for a small one.
    for _ in range(math.ceil(generations * setting.effort / max(1, sample.n_outputs / 4))):
        if time_used() < 1:
            next_generation(state, setting.condition, toolbox, referee)

    front, versions = state.front, []
    for rows in (training, np.arange(len(sample))):
        refiner(rows, _FINAL_ROWS, _FINAL_STEPS)(front)
        versions.append([[_widened(one, inputs, guide.n_inputs)] for one in front])
    return list(map(Contender, *versions))


def _some_inputs(sample: Sample, rows: Indices, inputs: Indices) -> Rows:
    narrow = sample.inputs[np.ix_(rows, inputs)]
    part = Sample(narrow, sample.labels[rows], sample.weights[rows], sample.n_classes)
    return part.rows(np.arange(len(rows)))


def _refine(rows: Rows, strength: float, n_steps: int, networks: Population) -> Errors:
    """Tidy and fit networks in place; return their losses and sizes, on the scale that crowds."""
    genes = networks.genes
    drop_idle(genes)
    losses = refine_genes(genes, rows, even_decay(genes, strength), n_steps)
    sizes = genes.linked.sum(axis=(1, 2)) + networks.n_hidden
    return np.column_stack([np.log(finite_errors(losses, len(sizes)) + 1e-9), np.log1p(sizes)])


def _vary(children: Population, space: SearchSpace, rng: np.random.Generator) -> Population:
    """Change mostly structure, since refinement sees to the weights."""
    n_cut = int(_CUT_SHARE * len(children))
    cut_weak_links(children.genes.map(lambda array: array[:n_cut]), rng)
    others = Population(children.genes.map(lambda array: array[n_cut:]))
    mutate(others, space, rng, link_rate=0.15, function_rate=0.2, neuron_rate=0.55)
    return children


def _widened(network: Network, inputs: Indices, n_inputs: int) -> Network:
    """Give a network that reads only some inputs a place for all of them."""
    _, max_hidden, n_outputs = dimensions(network.genes)
    genes = blank_genes(1, n_inputs, max_hidden, n_outputs)
    sources = np.r_[inputs, n_inputs + np.arange(max_hidden)]
    for wide, narrow in zip(genes, network.genes, strict=True):
        wide[..., sources if wide.ndim == 3 else slice(None)] = narrow
    return Network(genes)
