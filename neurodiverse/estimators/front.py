"""The front: the models that no other beats in both size and validation error.

Beside the ensemble, its candidates are small networks, evolved with training loss and size as their
objectives, and networks of middle size, which are a large one pruned again and again.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from neurodiverse.estimators.constructive import GROWTH_ROWS, FitContext
from neurodiverse.estimators.schedule import Stage, even_decay, input_use
from neurodiverse.estimators.validation import Validator, draw_rows
from neurodiverse.evolution.evaluators import Evaluator
from neurodiverse.evolution.genetic import mutate
from neurodiverse.evolution.pruning import cut_weak_links, drop_idle, drop_weakest, shrink
from neurodiverse.evolution.search import run_search
from neurodiverse.evolution.selection import pareto_front
from neurodiverse.evolution.settings import Settings, default_toolbox
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.evolution.state import Result
from neurodiverse.network import (
    Dataset,
    Errors,
    Floats,
    Genes,
    Indices,
    Network,
    Population,
    blank_genes,
    descend,
    dimensions,
    live_links,
    mean_losses,
    refine_genes,
)
from neurodiverse.problems import finite_errors
from neurodiverse.tables import Encoding

_EXACT = 1e-6  # an error of no account, as a share of the targets' variance

# Of the search for small networks.
_MAX_HIDDEN = 5
_MAX_INPUTS = 24
_POPULATION = 36
_SEARCH_ROWS, _SEARCH_STEPS = 512, 30
_FINAL_ROWS, _FINAL_STEPS = 4096, 60
_CUT_SHARE = 0.35  # of the children, which lose links instead of mutating

# Of thinning.
_DROPPED = 0.45  # the share of the neurons that each round removes
_WEAK_LINK = 0.12


class Point(NamedTuple):
    """A model, and its error on rows that it had not learned from."""

    networks: list[Network]
    error: float

    @property
    def size(self) -> int:
        """The number of hidden neurons and links."""
        return _size(self.networks)


class Candidate(NamedTuple):
    """A model as trained without the first fold, which validates it, and then on all rows."""

    before_refit: list[Network]
    networks: list[Network]


def find_front(candidates: Sequence[Candidate], validator: Validator) -> list[Point]:
    """Validate some models, and return their front."""
    points = [Point(one.networks, validator.estimate(one.before_refit)) for one in candidates]
    return unbeaten(points)


def unbeaten(points: Sequence[Point]) -> list[Point]:
    """Return the points that no other beats, smallest first."""
    on_front = pareto_front(np.array([(point.size, point.error) for point in points]))
    return sorted((points[position] for position in on_front), key=lambda point: point.size)


def choose_single(
    candidates: Sequence[Candidate], member: Candidate, validator: Validator
) -> list[Network]:
    """Return the smallest model that is about as good as the best, or else the member.

    To replace the member, a model must beat it clearly: the member gained more than the others
    from its long last descent, and among many candidates one wins by luck. A model that is exact
    cannot be beaten, and needs no lead.
    """
    parts = [validator.validate(one.before_refit) for one in candidates]
    best, to_beat = min(parts, key=np.sum), validator.validate(member.before_refit)
    worthy = [
        one.networks
        for one, own in zip(candidates, parts, strict=True)
        if (_lead(best, own) <= 1 and _lead(own, to_beat) >= 2)
        or validator.estimate(one.before_refit) < _EXACT
    ]
    return min(worthy, key=_size, default=member.networks)


def front_table(points: Sequence[Point], encoding: Encoding) -> pd.DataFrame:
    """Describe each point in a row."""
    rows = [
        (
            point.size,
            len(point.networks),
            sum(network.n_hidden for network in point.networks),
            sum(network.n_links for network in point.networks),
            point.error,
            columns_read(point.networks, encoding),
        )
        for point in points
    ]
    return pd.DataFrame(rows, columns=["size", "members", "neurons", "links", "error", "reads"])


def columns_read(networks: Sequence[Network], encoding: Encoding) -> tuple[str, ...]:
    """Return the names of the columns that some networks have a link from."""
    is_read = np.any([live_links(one.genes)[0, :, : one.n_inputs].any(0) for one in networks], 0)
    positions = {one.position for one, read in zip(encoding.inputs, is_read, strict=False) if read}
    return tuple(encoding.columns[position].name for position in sorted(positions))


def search_small(
    context: FitContext,
    training: Indices,
    guide: Network,
    error: float,
    generations: int,
    rng: np.random.Generator,
    seconds: float,
) -> list[Candidate]:
    """Evolve small networks on the training rows, and return those that no smaller one beats.

    The large network `guide` tells which inputs matter, and its `error` how noisy the table is.
    """
    time_used, dataset = context.timer(seconds), context.dataset
    inputs = np.sort(np.argsort(-input_use(guide.genes), kind="stable")[:_MAX_INPUTS])
    max_hidden = min(context.space.max_hidden, _MAX_HIDDEN)
    space = replace(context.space, n_inputs=len(inputs), max_hidden=max_hidden)

    def refiner(rows: Indices, most: int, n_steps: int) -> partial[Errors]:
        chosen = draw_rows(rows, most, rng)
        strength = max(error, 1e-3) / len(chosen)
        return partial(_refine, dataset.take(chosen, inputs), strength, n_steps)

    toolbox = default_toolbox()
    toolbox.register("select", toolbox.select, size=2)
    toolbox.register("mate", toolbox.mate, differential_rate=0)
    toolbox.register("mutate", _vary)
    # Many outputs make each network dear, and leave little hope for a small one.
    last = math.ceil(generations * context.effort / max(1, dataset.n_outputs / 4))
    result = run_search(
        Settings(
            space,
            _POPULATION,
            toolbox,
            rng,
            condition=context.condition,
            signature=context.signature,
        ),
        Evaluator(refiner(training, _SEARCH_ROWS, _SEARCH_STEPS)),
        lambda run: run.generation >= last or time_used() >= 1,
    )

    front, versions = result.front, []
    for rows in (training, np.arange(len(dataset))):
        refiner(rows, _FINAL_ROWS, _FINAL_STEPS)(front)
        versions.append([[_widened(one, inputs, guide.n_inputs)] for one in front])
    return list(map(Candidate, *versions, strict=True))


def thin(
    context: FitContext,
    training: Indices,
    parent: Network,
    stage: Stage,
    rng: np.random.Generator,
    seconds: float,
) -> list[Candidate]:
    """Return ever smaller descendants of a network that learned from the training rows."""
    time_used, dataset = context.timer(seconds), context.dataset
    sample = dataset.take(draw_rows(training, GROWTH_ROWS, rng))
    candidates = []

    def refitted(genes: Genes, rows: Indices) -> Network:
        descent, used, decay = context.plan_descent(genes, stage, rows, rng)
        descend(genes, dataset.take(used), decay, descent, rng, time_used)
        return Network(genes.map(np.copy))

    def cuts(run: Result) -> Iterator[Population]:
        while run.best.n_hidden * (1 - _DROPPED) > _MAX_HIDDEN and time_used() < 1:
            genes = _thinned(run.best.genes, sample.inputs)
            smaller = refitted(genes, training)
            candidates.append(Candidate([smaller], [refitted(genes, np.arange(len(dataset)))]))
            yield Population(smaller.genes)

    # Each step is kept whatever its training error, since validation chooses among them.
    shrink(parent, cuts, lambda networks: mean_losses(networks.genes, sample), np.inf)
    return candidates


def _thinned(genes: Genes, inputs: Floats) -> Genes:
    """Take from one network, in place, its weakest neurons and its weak skip links."""
    n_inputs, max_hidden, _ = dimensions(genes)
    drop_weakest(genes, inputs, _DROPPED, _WEAK_LINK)
    readout = np.abs(genes.weight[0, max_hidden:] * genes.linked[0, max_hidden:])
    weakest = _WEAK_LINK * readout.max(axis=1, keepdims=True) / 2
    genes.linked[0, max_hidden:, :n_inputs] &= readout[:, :n_inputs] > weakest
    drop_idle(genes)
    return genes


def _lead(first: Errors, second: Errors) -> float:
    """Return by how many standard errors the first's error is the lower, given each row's part."""
    gains = second - first
    return float(gains.sum() / (gains.std() * np.sqrt(len(gains)) + 1e-12))


def _size(networks: Sequence[Network]) -> int:
    return sum(network.n_hidden + network.n_links for network in networks)


def _refine(dataset: Dataset, strength: float, n_steps: int, networks: Population) -> Errors:
    """Tidy and fit networks in place; return their losses and sizes, on the scale that crowds."""
    genes = networks.genes
    drop_idle(genes)
    losses = refine_genes(genes, dataset, even_decay(genes, strength), n_steps)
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
