"""`fit_signature`: which pairs explain a problem after a little fitting, and how sure that is."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from neurodiverse.checks import Seed, as_generator, check_integer
from neurodiverse.evolution.conditions import Condition
from neurodiverse.evolution.evaluators import Evaluator, open_evaluator
from neurodiverse.evolution.pool import Pair, Pool
from neurodiverse.evolution.search import SearchCore, score_batch
from neurodiverse.evolution.selection import first_errors
from neurodiverse.evolution.settings import Settings, check_settings
from neurodiverse.evolution.signature import Signature, Table, fitted_signature
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.evolution.structures import dense_genes
from neurodiverse.evolution.trials import Trial, Trials
from neurodiverse.functions import Functions, FunctionSet
from neurodiverse.network import Dataset, Errors, Population
from neurodiverse.problems import Problem, check_problem

# Shares of a linear network's error: what a neuron must remove, and what is as good as none.
_LEAST_GAIN, _TOLERANCE = 0.02, 1e-3
_SHARPNESS, _NEURON_COST = 1, 1
_GENERATION = 100
_RACED_NEURONS, _FINALISTS = 2, 2
_SHARED_SAMPLES = 8  # by which networks are compared, if their errors are noisy


class _Repeat(NamedTuple):
    """What one independent repeat has found. Its tables have an item for each pair."""

    network: Population
    credit: Table
    errors: Table
    weight: float = 1.0


def fit_signature(
    problem: Problem,
    *,
    functions: Functions = "all",
    n_repeats: int = 5,
    max_hidden: int = 4,
    recurrent: bool = False,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> Signature:
    """Find the function pairs that explain a problem after a little fitting.

    Every pair is fitted to the residuals of a growing network: a table's own, or those that probes
    infer of an `Objective`. Control, noise and recurrence leave no residuals, so small lineages
    race instead. The associated error is then a pair's error after the race's first round.

    Parameters
    ----------
    problem : Problem
        Built from training rows only.
    functions : "all" or "thesis" or list of str, default "all"
    n_repeats : int, default 5
        How often to do so from nothing. `Signature.support` tells how well the repeats agree.
    max_hidden : int, default 4
        The most neurons of each repeat's network.
    recurrent : bool, default False
    n_jobs : int, optional
        As for `evolve`.
    random_state : int or numpy.random.Generator, optional

    Returns
    -------
    Signature
        Pass it to `evolve` to start from its pairs and its networks.

    Examples
    --------
    >>> import numpy as np, neurodiverse as nd
    >>> X = np.random.default_rng(0).normal(size=(300, 6))
    >>> y = np.sin(2 * X[:, 0]) + np.abs(X[:, 3]) + np.abs(X[:, 4])
    >>> signature = nd.fit_signature(nd.Supervised(X, y), random_state=0)
    >>> sorted(signature.pairs()[:2])
    [('inner_product', 'sine'), ('manhattan', 'identity')]
    """
    check_problem(problem)
    check_integer("n_repeats", n_repeats, 1)
    check_integer("max_hidden", max_hidden, 1)
    settings = check_settings(
        problem.n_inputs,
        problem.n_outputs,
        problem,
        strategy=None,
        condition=Condition("fitted", trigger=None),
        population_size=_GENERATION,
        min_hidden=1,
        max_hidden=max_hidden,
        recurrent=recurrent,
        functions=functions,
        signature=None,
        toolbox=None,
        start=None,
        random_state=as_generator(random_state),
    )
    with open_evaluator(settings.evaluate, settings.traits, n_jobs) as evaluator:
        repeats = [_repeat(settings, evaluator) for _ in range(n_repeats)]
        networks = Population([one.network for one in repeats])
        ranking = _compare(networks, evaluator, settings).argsort(kind="stable")
    credit = np.array([one.weight * one.credit for one in repeats])
    errors = np.fmin.reduce([one.errors for one in repeats])
    chosen, n_evaluations = settings.space.pool.functions, evaluator.budget.n_evaluations
    signature = fitted_signature(chosen, credit.sum(axis=0), errors, n_evaluations)
    support = (credit > 0).mean(axis=0).reshape(signature.joint.shape)
    return replace(signature, support=support, networks=networks.take(ranking))


def _repeat(settings: Settings, evaluator: Evaluator) -> _Repeat:
    search, traits = SearchCore(settings), settings.traits
    if search.complexifier and traits.table:
        table: Dataset | None = traits.table(settings.space.scaling)
    else:
        while search.complexifier and (search.n_on_trial or not len(search.result.errors)):
            score_batch(search, evaluator)
        table = search.complexifier.table if search.complexifier else None
    if table is None:
        return _race(settings, evaluator)

    def count(trial: Trial) -> None:
        evaluator.budget.n_evaluations += len(trial.errors) * bool(traits.table)

    return _explain(
        Trials(table, traits.decay, settings.space, settings.rng), settings.space, count
    )


def _explain(trials: Trials, space: SearchSpace, count: Callable[[Trial], None]) -> _Repeat:
    """Grow a network, and then let every pair challenge each of its neurons."""
    credit, errors = np.zeros(len(space.pool)), np.full(len(space.pool), np.nan)
    network, pairs = dense_genes(space, space.rules.pairs[:0]), dict[int, int]()
    first = error = trials.refine(network) + 1e-30
    trials.tolerance = _TOLERANCE * first

    def hold(replaced: int | None = None) -> Trial:
        trial = trials.hold(
            network, np.bincount([*pairs.values()], minlength=len(credit)), replaced
        )
        np.fmin.at(errors, trial.pairs, trial.errors / (trial.before + 1e-30))
        count(trial)
        return trial

    while not network.active.all():
        trial = hold()
        if pairs and error - trial.errors[0] < _LEAST_GAIN * first:
            break
        network, error, pairs[trial.slot] = trial.winner, trial.errors[0], trial.pairs[0]
    # A first neuron is a compromise among all terms. Beside the others it shows what it is.
    for slot in list(pairs):
        trial = hold(slot)
        if len(pairs) > 1 and trial.before - error < _LEAST_GAIN * first:
            network, error = trial.parent, trial.before
            del pairs[slot]
            continue
        pair = pairs.pop(slot)
        if trials.score(trial.errors[0], trial.pairs[0]) < trials.score(error, pair):
            network, error, pair, slot = trial.winner, trial.errors[0], trial.pairs[0], trial.slot
        pairs[slot] = pair
        credit[pair] += max(trial.before - error, 0) / first
    # A repeat that found the truth, with a low error and few neurons, outweighs the rest.
    weight = (first / (error + trials.tolerance)) ** _SHARPNESS / _NEURON_COST ** len(pairs)
    return _Repeat(Population(network, scaling=space.scaling), credit, errors, weight)


def _race(settings: Settings, evaluator: Evaluator) -> _Repeat:
    """Race a small lineage of each function, by successive halving (Karnin et al., 2013)."""
    space, n = settings.space, min(_RACED_NEURONS, settings.space.max_hidden)
    small = partial(replace, settings, space=replace(space, min_hidden=n, max_hidden=n))
    entrants = {
        space.pool.pairs.index(pair): SearchCore(small(condition=Condition([pair], trigger=None)))
        for pair in _entrants(space.pool.functions)
    }
    credit, first_round = np.zeros(len(space.pool)), np.full(len(space.pool), np.nan)
    n_generations = 1
    while True:
        for search in entrants.values():
            while len(search.result.logbook) < n_generations:
                score_batch(search, evaluator)
        best = Population([search.result.population[:1] for search in entrants.values()])
        errors = _compare(best, evaluator, settings)
        if n_generations == 1:
            first_round[[*entrants]] = errors
        ranked = np.take([*entrants], errors.argsort(kind="stable")).tolist()
        if len(entrants) <= _FINALISTS:
            credit[ranked[0]] = 1
            return _Repeat(best.take([errors.argmin()]), credit, first_round)
        entrants = {pair: entrants[pair] for pair in ranked[: -(-len(ranked) // 2)]}
        n_generations *= 2


def _entrants(functions: FunctionSet) -> list[Pair]:
    """Pair each function with the plainest of the other kind, since all pairs would be too many."""
    activations, outputs = functions.activations, functions.outputs
    pairs = [*product(activations[1:], outputs[:1]), *product(activations[:1], outputs[1:])]
    return pairs or list(Pool.full(functions).pairs)


def _compare(networks: Population, evaluator: Evaluator, settings: Settings) -> Errors:
    """Return some networks' errors on shared samples."""
    box = settings.traits.black_box
    n_samples = _SHARED_SAMPLES if box and box.noisy is not False else 1
    samples = [evaluator.score_once(networks, settings.rng, True).errors for _ in range(n_samples)]
    return np.asarray(np.mean([first_errors(one) for one in samples], axis=0))
