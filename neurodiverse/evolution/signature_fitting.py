"""`fit_signature`: which pairs explain a problem after a little fitting, and how sure that is."""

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
from neurodiverse.evolution.structures import linear_genes
from neurodiverse.evolution.trials import Trial, Trials
from neurodiverse.functions import Functions, FunctionSet
from neurodiverse.network import Dataset, Errors, Population
from neurodiverse.problems import Problem, check_problem

# Shares of a linear network's error: what a neuron must remove, and what is as good as none.
_LEAST_GAIN, _TOLERANCE = 0.02, 1e-3
_NEURON_COST = 2.0  # the factor by which a further neuron must lower the error
_GENERATION = 100
_RACED_NEURONS, _FINALISTS = 2, 2
_SHARED_SAMPLES = 8  # by which networks are compared, if their errors are noisy


class _Repeat(NamedTuple):
    """What one independent repeat has found. Its tables have an item for each pair."""

    network: Population
    credit: Table
    errors: Table
    n_fitted: int = 0  # networks, beside those that an evaluator has counted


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
    race instead. Only pairs with the first activation or the first output take part in that, and
    the associated error is a pair's error after the first round.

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
    signature = _summarise(repeats, settings.space, evaluator.budget.n_evaluations)
    return replace(signature, networks=networks.take(ranking))


def fit_table_signature(
    table: Dataset, space: SearchSpace, n_repeats: int, rng: np.random.Generator
) -> Signature:
    """Fit a signature to rows that are already scaled, for a space with a full pool."""
    return _summarise([_explain(table, 0.0, space, rng) for _ in range(n_repeats)], space, 0)


def _summarise(repeats: list[_Repeat], space: SearchSpace, n_scored: int) -> Signature:
    credit = np.array([one.credit for one in repeats])
    errors = np.fmin.reduce([one.errors for one in repeats])
    n_evaluations = n_scored + sum(one.n_fitted for one in repeats)
    signature = fitted_signature(space.pool.functions, credit.sum(axis=0), errors, n_evaluations)
    support = (credit > 0).mean(axis=0).reshape(signature.joint.shape)
    return replace(signature, support=support if len(repeats) > 1 else None)


def _repeat(settings: Settings, evaluator: Evaluator) -> _Repeat:
    search, space, traits = SearchCore(settings), settings.space, settings.traits
    if search.complexifier and traits.table:
        return _explain(traits.table(space.scaling), traits.decay, space, settings.rng)
    while search.complexifier and (search.n_on_trial or not len(search.result.errors)):
        score_batch(search, evaluator)
    if search.complexifier and (inferred := search.complexifier.table):
        return _explain(inferred, 0.0, space, settings.rng)._replace(n_fitted=0)
    return _race(settings, evaluator)


def _explain(table: Dataset, decay: float, space: SearchSpace, rng: np.random.Generator) -> _Repeat:
    """Grow a network, and then let every pair challenge each of its neurons."""
    trials, n_pairs = Trials(table, decay, space, rng, is_thorough=True), len(space.pool)
    network, pairs, held = linear_genes(space), dict[int, int](), list[Trial]()
    first = error = trials.refine(network) + 1e-30
    credit, errors = np.zeros(n_pairs), np.full(n_pairs, np.nan)
    trials.tolerance = _TOLERANCE * first

    def hold(replaced: int | None = None) -> Trial:
        held.append(trials.hold(network, np.isin(range(n_pairs), [*pairs.values()]), replaced))
        held[-1].lower_errors(errors)
        return held[-1]

    while not network.active.all():
        trial = hold()
        if pairs and not (trial.is_significant and error - trial.errors[0] > _LEAST_GAIN * first):
            break
        network, error, pairs[trial.slot] = trial.winner, trial.errors[0], trial.pairs[0]
    # A first neuron is a compromise among all terms. Beside the others it shows what it is.
    for slot in list(pairs):
        trial, pair = hold(slot), pairs.pop(slot)
        if pairs and trial.before - error < _LEAST_GAIN * first:
            network, error = trial.parent, trial.before
            continue
        if trials.score(trial.errors[0], trial.pairs[0]) < trials.score(error, pair):
            network, error, pair, slot = trial.winner, trial.errors[0], trial.pairs[0], trial.slot
        pairs[slot] = pair
        credit[pair] += trial.is_significant * max(trial.before - error, 0) / first
    # A repeat that found the truth, with a low error and few neurons, outweighs the rest.
    credit *= (first / (error + trials.tolerance) / _NEURON_COST ** len(pairs)) ** 2
    n_fitted = sum(len(trial.errors) for trial in held)
    return _Repeat(Population(network, scaling=space.scaling), credit, errors, n_fitted)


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
