"""Removing the links and neurons that do not earn their place."""

import numpy as np

from neurodiverse.checks import check_number
from neurodiverse.evolution.pareto import first_errors
from neurodiverse.network import Errors, Genes, Indices, Network, Population, dimensions, live_links
from neurodiverse.problems import Problem, Supervised, check_problem, finite_errors

_LINKS_AT_ONCE = 2_000_000  # possible links in the trial networks, which bounds memory


def drop_idle(genes: Genes) -> None:
    """Remove, in place, the hidden neurons from which no path leads to an output."""
    n_inputs, max_hidden, _ = dimensions(genes)
    genes.linked[:] = live_links(genes)
    for slot in reversed(range(max_hidden)):
        genes.active[:, slot] = genes.linked[:, :, n_inputs + slot].any(axis=1)
        genes.linked[:, slot] &= genes.active[:, slot, None]


def cut_weak_links(genes: Genes, rng: np.random.Generator) -> None:
    """Cut from one to half of each network's links in place, mostly the weakest of each neuron."""
    live = live_links(genes)
    strength = np.abs(genes.weight) * live
    strength *= rng.lognormal(0, 0.7, live.shape) / (strength.max(axis=2, keepdims=True) + 1e-30)
    ranks = np.where(live, strength, np.inf).reshape(len(live), -1).argsort().argsort()
    n_cut = np.maximum(live.sum(axis=(1, 2)) / 2, 1) ** rng.random(len(live))
    genes.linked[:] &= (ranks >= n_cut.astype(int)[:, None]).reshape(live.shape)


def prune(network: Network, problem: Problem, *, tolerance: float = 0.02) -> Network:
    """Remove links and hidden neurons for as long as the error stays about the same.

    On a `Supervised` problem, the weights that remain are refined after each removal.

    Parameters
    ----------
    network : Network
    problem : Problem
    tolerance : float, default 0.02
        How far the error may rise in all, as a share of its size.

    Returns
    -------
    Network
        A new one.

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
    best = network.genes.map(np.copy)
    drop_idle(best)
    error = _errors(problem, Population(best))[0]
    limit = error + tolerance * abs(error)
    while best.linked.any() and (smaller := _smaller(best, problem, limit)) is not None:
        best = smaller
    return Network(best)


def _smaller(genes: Genes, problem: Problem, limit: float) -> Genes | None:
    """Return a smaller network whose error is within the limit, if one is found."""
    neurons, sources = np.nonzero(genes.linked[0])
    # A removal is a set of links: one link, or all that come from one input or hidden neuron.
    removals = [
        *np.arange(len(sources))[:, None],
        *(np.flatnonzero(sources == source) for source in np.unique(sources)),
    ]

    def without(batch: list[Indices], refine: bool) -> tuple[Population, Errors]:
        trials = Population(genes).take(np.zeros(len(batch), np.intp))
        for trial, links in enumerate(batch):
            trials.genes.linked[trial, neurons[links], sources[links]] = False
        drop_idle(trials.genes)
        if refine and isinstance(problem, Supervised):
            problem.refine(trials)
        return trials, _errors(problem, trials)

    step = max(1, _LINKS_AT_ONCE // genes.linked.size)
    starts = range(0, len(removals), step)
    harm = np.concatenate([without(removals[at : at + step], False)[1] for at in starts])
    removals = [removals[position] for position in np.argsort(harm, kind="stable")]
    # Many harmless removals are tried at once, so that a large network takes few rounds.
    counts = 2 ** np.arange(int(np.log2(len(removals))), 0, -1)
    together = [np.concatenate(removals[:count]) for count in counts.tolist()]
    for batch in (together, *(removals[at : at + step] for at in starts)):
        trials, errors = without(batch, True)
        if len(fitting := np.flatnonzero(errors <= limit)):
            return trials[int(fitting[0 if batch is together else errors[fitting].argmin()])].genes
    return None


def _errors(problem: Problem, networks: Population) -> Errors:
    return first_errors(finite_errors(problem.evaluate(networks), len(networks)))
