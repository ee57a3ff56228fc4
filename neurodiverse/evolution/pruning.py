"""Pruning: a search for ever smaller networks, and the cuts that it tries."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from neurodiverse.checks import check_number
from neurodiverse.evolution.evaluators import Evaluator
from neurodiverse.evolution.search import run_search
from neurodiverse.evolution.selection import first_errors
from neurodiverse.evolution.settings import Settings, default_toolbox
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.evolution.state import Archive, Emitter, Result, Scored
from neurodiverse.network import (
    Errors,
    Floats,
    Genes,
    Indices,
    Network,
    Population,
    dimensions,
    live_links,
)
from neurodiverse.network.evaluator import neuron_values
from neurodiverse.network.genes import needed_neurons
from neurodiverse.problems import Problem, check_problem, finite_errors, traits_of

Cuts = Callable[[Result], Iterator[Population]]
"""Yields batches of networks that are smaller than a run's best, whichever that is by then."""

_LINKS_AT_ONCE = 2_000_000  # possible links in the trial networks, which bounds memory


def prune(network: Network, problem: Problem, *, tolerance: float = 0.02) -> Network:
    """Remove links and hidden neurons for as long as the error stays about the same.

    On a `Supervised` problem, a feed-forward network's weights are refined after each removal.
    Otherwise they stay as they are, and a few networks are scored for each link.

    The error is that of ``problem.evaluate``, and the first of several objectives. A noisy problem
    is thus scored on the same 10 seeds throughout. The tolerance holds for those, and a link that
    matters only in rarer cases may go, so check the result on fresh ones:
    ``problem.evaluate(pruned, n_samples=100, random_state=1)``.

    Parameters
    ----------
    network : Network
    problem : Problem
    tolerance : float, default 0.02
        How far the error may rise in all, as a share of its size.

    Returns
    -------
    Network
        A new one, with the recurrence and scaling of `network`.

    Examples
    --------
    >>> import numpy as np, neurodiverse as nd
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 6))
    >>> problem = nd.Supervised(X, 2 * X[:, 0] + rng.normal(size=500))
    >>> large = nd.evolve(problem, min_hidden=3, random_state=0).best
    >>> nd.prune(large, problem).n_links < large.n_links
    True
    """
    if not isinstance(network, Network):
        raise TypeError(f"network must be a Network, not a {type(network).__name__}.")
    check_problem(problem)
    check_number("tolerance", tolerance, low=0)
    traits = traits_of(problem)
    if traits.relative:
        raise ValueError(
            "prune needs errors that can be compared between calls, not relative ones."
        )
    refine = None if network.recurrent else traits.refine
    cuts = partial(_least_harmful_cuts, problem, refine, tolerance)
    whole = _without(network, [np.zeros(0, np.intp)])[0]
    return shrink(whole, cuts, partial(_errors, problem), tolerance).best


def shrink(
    network: Network,
    cuts: Cuts,
    evaluate: Callable[[Population], Errors],
    tolerance: float,
    is_finished: Callable[[Result], bool] = lambda run: False,
) -> Result:
    """Replace a network by the best of each batch of `cuts` whose error is within a tolerance."""
    parts, start = (_Tolerant(tolerance), [_Pruner(cuts)]), Population([network])
    sizes = network.n_inputs, network.n_outputs, 0, dimensions(network.genes)[1]
    space = SearchSpace(*sizes, recurrent=network.recurrent, scaling=network.scaling)
    settings = Settings(
        space, 1, default_toolbox(), np.random.default_rng(0), lambda *_: parts, start=start
    )
    return run_search(settings, Evaluator(evaluate), is_finished)


def drop_idle(genes: Genes, recurrent: bool = False) -> None:
    """Remove, in place, the hidden neurons that reach no output, at once or in later steps."""
    needed = needed_neurons(genes, recurrent)
    genes.linked[:] = live_links(genes) & needed[:, :, None]
    genes.active[:] = needed[:, : genes.active.shape[1]]


def drop_weakest(genes: Genes, inputs: Floats, turnover: float, weak_link: float) -> None:
    """Drop the share `turnover` of one network's neurons: those that move their readers least.

    Links weaker than the share `weak_link` of their hidden neuron's strongest are cut too.
    """
    n_inputs, max_hidden, _ = dimensions(genes)
    values = neuron_values(genes, inputs[None])[0]
    strength = np.abs(genes.weight[0]) * live_links(genes)[0]
    weakest = weak_link * strength[:max_hidden].max(axis=1, keepdims=True)
    genes.linked[0, :max_hidden] &= strength[:max_hidden] >= weakest

    effect = np.square(strength[:, n_inputs:] * genes.gain[0, :, None]).sum(axis=0)
    effect *= values[:, :max_hidden].var(axis=0)
    active = np.flatnonzero(genes.active[0])
    dropped = active[np.argsort(effect[active])][: round(turnover * len(active))]
    genes.active[0, dropped] = False
    # The outputs keep the dropped neurons' mean contribution.
    lost = genes.weight[0, max_hidden:][:, n_inputs + dropped] @ values[:, dropped].mean(axis=0)
    genes.bias[0, max_hidden:] += genes.gain[0, max_hidden:] * lost


class _Pruner(Emitter):
    """Proposes each batch of some cuts in turn. Pruning is short, and keeps no checkpoint."""

    def __init__(self, cuts: Cuts) -> None:
        super().__init__()
        self._batches = cache(cuts)

    def ask(self, run: Result, n: int) -> Population:
        return next(self._batches(run), run.population[:0])


class _Tolerant(Archive):
    """Keeps one network: the latest whose error is within a tolerance of the first one's."""

    def __init__(self, tolerance: float) -> None:
        super().__init__()
        self._tolerance = tolerance

    def add(self, members: Scored, children: Scored, rng: np.random.Generator) -> Scored:
        best = int(children.errors.argmin())
        limit = self.state.setdefault("limit", _limit(children.errors[0], self._tolerance))
        return children.view(best, best + 1) if children.errors[best] <= limit else members


def _limit(error: float, tolerance: float) -> float:
    return np.inf if tolerance == np.inf else error + tolerance * abs(error)


def _least_harmful_cuts(
    problem: Problem, refine: Callable[[Population], None] | None, tolerance: float, run: Result
) -> Iterator[Population]:
    """Rank the removals by the error that each leaves, and try them; again while any is kept."""
    limit, n_links = _limit(run.error, tolerance), None
    while 0 < (network := run.best).n_links != n_links:
        n_links, removals = network.n_links, _removals(network)
        batches = _batches(network, removals)
        harm = np.concatenate([_errors(problem, _without(network, batch)) for batch in batches])
        removals = [removals[position] for position in np.argsort(harm, kind="stable")]
        if refine is None:
            # Each is scored alone, as the original was: its samples may depend on its company.
            for links in removals[: int(np.sum(harm <= limit))]:
                if run.population.genes.linked.flat[links].any():
                    yield _without(run.best, [links])
            continue
        # Many harmless removals are tried at once, so that a large network takes few rounds.
        counts = 2 ** np.arange(int(np.log2(len(removals))), 0, -1)
        together = [[np.concatenate(removals[:count])] for count in counts.tolist()]
        for batch in (*together, *_batches(network, removals)):
            refine(trials := _without(network, batch))
            yield trials
            if run.best.n_links < n_links:
                break


def _removals(network: Network) -> list[Indices]:
    """Return sets of links, as flat positions: all from one input or neuron, and each alone."""
    links = np.flatnonzero(network.genes.linked)
    sources = links % network.genes.linked.shape[2]
    if network.recurrent:  # a neuron goes only with the links from its memory
        first_hidden, max_hidden, _ = dimensions(network.genes)
        sources[sources >= first_hidden] -= max_hidden
    groups = (links[sources == source] for source in np.unique(sources))
    return [*(group for group in groups if len(group) > 1), *links[:, None]]


def _batches(network: Network, removals: list[Indices]) -> list[list[Indices]]:
    step = max(1, _LINKS_AT_ONCE // network.genes.linked.size)
    return [removals[at : at + step] for at in range(0, len(removals), step)]


def _without(network: Network, removals: list[Indices]) -> Population:
    """Return a copy of the network for each removal, less those links and idle neurons."""
    trials = Population([network]).take(np.zeros(len(removals), np.intp))
    for linked, links in zip(trials.genes.linked, removals, strict=True):
        linked.flat[links] = False
    drop_idle(trials.genes, network.recurrent)
    return trials


def _errors(problem: Problem, networks: Population) -> Errors:
    return first_errors(finite_errors(problem.evaluate(networks), len(networks)))
