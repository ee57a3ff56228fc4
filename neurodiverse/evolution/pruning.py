"""Removing the links and neurons that do not earn their place."""

import numpy as np

from neurodiverse.checks import check_number
from neurodiverse.evolution.selection import first_errors
from neurodiverse.network import Errors, Genes, Indices, Network, Population, dimensions, live_links
from neurodiverse.problems import Problem, Supervised, check_problem, finite_errors

_LINKS_AT_ONCE = 2_000_000  # possible links in the trial networks, which bounds memory


def drop_idle(genes: Genes, recurrent: bool = False) -> None:
    """Remove, in place, the hidden neurons that reach no output, at once or in later steps."""
    first_hidden, max_hidden, _ = dimensions(genes)
    live = live_links(genes)
    reads = live[:, :, first_hidden:]
    if recurrent:
        remembers = live[:, :, first_hidden - max_hidden : first_hidden]
        reads = reads | (remembers & genes.active[:, None])
    needed = np.zeros(genes.gain.shape, bool)
    needed[:, max_hidden:] = True
    while (found := (reads & needed[:, :, None]).any(axis=1) & ~needed[:, :max_hidden]).any():
        needed[:, :max_hidden] |= found
    genes.active[:], genes.linked[:] = needed[:, :max_hidden], live & needed[:, :, None]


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
    whole = _without(network, [np.zeros(0, np.intp)])
    best, error = whole[0], _errors(problem, whole)[0]
    limit = error + tolerance * abs(error)
    while best.n_links and (smaller := _smaller(best, problem, limit)) is not None:
        best = smaller
    return best


def _smaller(network: Network, problem: Problem, limit: float) -> Network | None:
    """Return a smaller network whose error is within the limit, if one is found."""
    removals = _removals(network)
    batches = _batches(network, removals)
    harm = np.concatenate([_errors(problem, _without(network, batch)) for batch in batches])
    removals = [removals[position] for position in np.argsort(harm, kind="stable")]
    if isinstance(problem, Supervised) and not network.recurrent:
        return _cut_and_refine(network, removals, problem, limit)
    return _cut_in_turn(network, removals[: int(np.sum(harm <= limit))], problem, limit)


def _cut_and_refine(
    network: Network, removals: list[Indices], problem: Supervised, limit: float
) -> Network | None:
    # Many harmless removals are tried at once, so that a large network takes few rounds.
    counts = 2 ** np.arange(int(np.log2(len(removals))), 0, -1)
    together = [np.concatenate(removals[:count]) for count in counts.tolist()]
    for batch in filter(None, (together, *_batches(network, removals))):
        problem.refine(trials := _without(network, batch))
        errors = _errors(problem, trials)
        if len(fitting := np.flatnonzero(errors <= limit)):
            return trials[int(fitting[0 if batch is together else errors[fitting].argmin()])]
    return None


def _cut_in_turn(
    network: Network, removals: list[Indices], problem: Problem, limit: float
) -> Network | None:
    """Score each trial alone, as the original was: its samples may depend on its company."""
    best = network
    for links in removals:
        if best.genes.linked.flat[links].any():
            trial = _without(best, [links])
            if _errors(problem, trial)[0] <= limit:
                best = trial[0]
    return None if best is network else best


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
