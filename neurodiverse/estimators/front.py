"""The front: the models that no other beats in both size and validation error.

Beside the ensemble, its candidates are formulas, and a large network pruned again and again.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from neurodiverse.estimators.blending import Blend
from neurodiverse.estimators.constructive import GROWTH_ROWS, FitContext
from neurodiverse.estimators.expressions import count_neurons, formula_text
from neurodiverse.estimators.schedule import Stage
from neurodiverse.estimators.validation import Validator, draw_rows
from neurodiverse.evolution.pruning import drop_idle, drop_weakest, shrink
from neurodiverse.evolution.selection import pareto_front
from neurodiverse.evolution.state import Result
from neurodiverse.network import (
    Errors,
    Floats,
    Genes,
    Indices,
    Network,
    Population,
    descend,
    dimensions,
    live_links,
    mean_losses,
)
from neurodiverse.tables import Encoding

_EXACT = 1e-6  # an error of no account, as a share of the targets' variance

# Of thinning.
_DROPPED = 0.45  # the share of the neurons that each round removes
_WEAK_LINK = 0.12


class Point(NamedTuple):
    """A model, and its error on rows that it had not learned from.

    If it is a formula, its networks answer only where that has no value, and are not counted.
    """

    networks: list[Network]
    error: float
    blend: Blend | None = None

    @property
    def counts(self) -> tuple[int, int]:
        """The numbers of hidden neurons and of links."""
        counts = [(network.n_hidden, network.n_links) for network in self.networks]
        if self.blend:
            counts = list(map(count_neurons, self.blend.expressions))
        return sum(n for n, _ in counts), sum(n for _, n in counts)

    @property
    def size(self) -> int:
        """The number of hidden neurons and links."""
        return sum(self.counts)


class Candidate(NamedTuple):
    """A model as trained without the first fold, which validates it, and then on all rows."""

    before_refit: list[Network]
    networks: list[Network]

    def validated(self, validator: Validator) -> Point:
        """Return the model with its error."""
        return Point(self.networks, validator.estimate(validator.predict(self.before_refit)))


def unbeaten(points: Sequence[Point]) -> list[Point]:
    """Return the points that no other beats, smallest first."""
    on_front = pareto_front(np.array([(point.size, point.error) for point in points]))
    return sorted((points[position] for position in on_front), key=lambda point: point.size)


def choose_single(
    candidates: Sequence[Candidate], member: Candidate, validator: Validator
) -> Candidate:
    """Return the smallest model that is about as good as the best, or else the member.

    To replace the member, a model must beat it clearly: the member gained more than the others
    from its long last descent, and among many candidates one wins by luck. A model that is exact
    cannot be beaten, and needs no lead.
    """
    to_beat, *parts = (
        validator.parts(validator.predict(one.before_refit)) for one in (member, *candidates)
    )
    best = min([to_beat, *parts], key=np.sum)
    worthy = [
        one
        for one, own in zip(candidates, parts, strict=True)
        if (lead(best, own) <= 1 and lead(own, to_beat) >= 2)
        or one.validated(validator).error < _EXACT
    ]
    return min(worthy, key=lambda one: one.validated(validator).size, default=member)


def lead(first: Errors, second: Errors) -> float:
    """Return by how many standard errors the first's error is the lower, given each row's part."""
    gains = second - first
    return float(gains.sum() / (gains.std() * np.sqrt(len(gains)) + 1e-12))


def front_table(points: Sequence[Point], encoding: Encoding) -> pd.DataFrame:
    """Describe each point in a row."""
    rows = [
        (
            point.size,
            1 if point.blend else len(point.networks),
            *point.counts,
            point.error,
            columns_read(point.networks, point.blend, encoding),
            blend_text(point.blend, encoding),
        )
        for point in points
    ]
    names = ["size", "members", "neurons", "links", "error", "reads", "formula"]
    return pd.DataFrame(rows, columns=names)


def blend_text(blend: Blend | None, encoding: Encoding) -> str:
    """Write the formulas of a model, if it has any."""
    expressions = blend.expressions if blend else ()
    return "; ".join(formula_text(one, encoding.columns) for one in expressions)


def columns_read(
    networks: Sequence[Network], blend: Blend | None, encoding: Encoding
) -> tuple[str, ...]:
    """Return the names of the columns that a model reads, wherever its formulas have a value."""
    positions = blend.positions(encoding.columns) if blend else set()
    if not blend or blend.share < 1:
        links = [live_links(one.genes)[0, :, : one.n_inputs].any(0) for one in networks]
        pairs = zip(encoding.inputs, np.any(links, axis=0), strict=False)
        positions |= {one.position for one, is_read in pairs if is_read}
    return tuple(encoding.columns[position].name for position in sorted(positions))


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
        while run.best.n_hidden and time_used() < 1:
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
    drop_weakest(genes, inputs, max(_DROPPED, 1 / genes.active.sum()), _WEAK_LINK)
    readout = np.abs(genes.weight[0, max_hidden:] * genes.linked[0, max_hidden:])
    weakest = _WEAK_LINK * readout.max(axis=1, keepdims=True) / 2
    genes.linked[0, max_hidden:, :n_inputs] &= readout[:, :n_inputs] > weakest
    drop_idle(genes)
    return genes
