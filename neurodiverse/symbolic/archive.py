"""The archive of the search for formulas, and the emitter that breeds from it.

A network's niche is the multiset of its neurons' functions. Each niche keeps its own front, so a
structure that has not paid off yet survives beside a better one.
"""

import numpy as np

from neurodiverse.evolution.state import Archive, Emitter, Result, Scored
from neurodiverse.jit import kernel
from neurodiverse.network import Errors, Genes, Indices, Population, take_from_both
from neurodiverse.problems import WORST
from neurodiverse.randomness import new_streams
from neurodiverse.symbolic.mutation import Mutator, mutate

_CAPACITY = 200
_SAME = 1e-4  # errors that differ by less than this share belong to one function
_INHERITS = 1.05  # a child that improves by less is its parent again, and keeps its count


class NicheArchive(Archive):
    """Keeps the networks that fewest others beat in both error and cost, lowest error first.

    `cost_share` is how much of the cost beyond a network's size counts.
    """

    def __init__(self, cost_share: float) -> None:
        super().__init__()
        self._blend = np.array([0, 1 - cost_share, cost_share])
        empty = np.zeros(0, np.intp)
        self.state.update(ranks=empty, n_children=empty, niches=empty)

    def add(self, members: Scored, children: Scored, rng: np.random.Generator) -> Scored:
        """Return the survivors."""
        state, errors = self.state, np.concatenate([members.errors.reshape(-1, 3), children.errors])
        niches = np.concatenate([state["niches"], _niches(children.population.genes)])
        n_children = np.concatenate([state["n_children"], np.zeros(len(children.errors), np.intp)])
        pairs = np.column_stack([errors[:, 0], errors @ self._blend])
        order, ranks = np.lexsort(pairs.T[::-1]), np.zeros(len(errors), np.intp)
        _rank(pairs, niches, order, n_children, ranks)
        kept = order[ranks[order] >= 0]
        kept = kept[np.sort(ranks[kept].argsort(kind="stable")[:_CAPACITY])]
        state.update(ranks=ranks[kept], n_children=n_children[kept], niches=niches[kept])
        return Scored(take_from_both(members.population, children.population, kept), errors[kept])

    def choose(self, n: int, costs: Errors, rng: np.random.Generator) -> Indices:
        """Return the positions of some parents: rather good, little tried and cheap ones."""
        ranks, n_children = self.state["ranks"], self.state["n_children"]
        shares = np.cumsum((1.0 + ranks) ** -1.5 / ((10 + n_children) * (10 + costs)))
        chosen = np.searchsorted(shares, rng.random(n) * shares[-1])
        np.add.at(n_children, chosen, 1)
        return np.asarray(chosen)


class MutationEmitter(Emitter):
    """Mutates the parents that an archive chooses."""

    def __init__(self, archive: NicheArchive, mutator: Mutator) -> None:
        super().__init__()
        self._archive, self._mutator = archive, mutator

    def ask(self, run: Result, n: int) -> Population:
        """Return `n` children."""
        children = run.population.take(self._archive.choose(n, run.errors[:, 2], run.rng))
        mutator = self._mutator._replace(donors=run.population.genes)
        mutate(children.genes, mutator, new_streams(n, run.rng))
        return children


def _niches(genes: Genes) -> Indices:
    """Hash each network's multiset of function pairs."""
    pairs = (1 + genes.activation * np.int64(4099) + genes.output) ** 5 % 2_147_483_647
    return np.asarray(np.vecdot(pairs[:, :-1], genes.active) + 7 * pairs[:, -1])


@kernel
def _rank(
    errors: Errors, niches: Indices, order: Indices, n_children: Indices, ranks: Indices
) -> None:
    """Count the networks that beat each one, or mark it -1 if one of those is its like."""
    for position, i in enumerate(order):
        error, cost = errors[i, 0], errors[i, 1]
        if error >= WORST:
            ranks[i] = -1
            continue
        for j in order[:position]:
            if ranks[j] < 0 or errors[j, 1] > cost:
                continue
            ranks[i] += 1
            if niches[j] == niches[i] or error < errors[j, 0] * (1 + _SAME):
                if errors[j, 1] == cost and error < _INHERITS * errors[j, 0]:
                    n_children[j] = max(n_children[j], n_children[i])
                ranks[i] = -1
                break
