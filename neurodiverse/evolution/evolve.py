"""Working on a problem from start to finish: `evolve`, and `sample_signature`."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from deap.base import Toolbox
from tqdm.auto import tqdm

from neurodiverse.checks import Seed, as_generator, check_integer, check_number
from neurodiverse.evolution.budget import Budget
from neurodiverse.evolution.conditions import Condition
from neurodiverse.evolution.evaluators import Evaluator, open_evaluator
from neurodiverse.evolution.initialisation import repair
from neurodiverse.evolution.pool import Pool
from neurodiverse.evolution.search import run_search
from neurodiverse.evolution.selection import first_errors
from neurodiverse.evolution.settings import Start, Strategy, check_settings
from neurodiverse.evolution.signature import Signature, SignatureSampler
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.evolution.state import Request, Result
from neurodiverse.functions import Functions
from neurodiverse.network import Errors, Population, Scaling
from neurodiverse.problems import WORST, Problem, check_problem, traits_of

Callback = Callable[[Result], bool | None]

_GENERATIONS = 100
_CLEAR_LEAD = 0.5  # a share of the error; random networks seldom lead by as much


def evolve(
    problem: Problem,
    *,
    strategy: str | Strategy | None = None,
    condition: str | Condition | None = None,
    generations: int | None = None,
    population_size: int = 150,
    min_hidden: int = 1,
    max_hidden: int | None = None,
    refine: bool = False,
    recurrent: bool = False,
    functions: Functions | None = None,
    signature: Signature | None = None,
    toolbox: Toolbox | None = None,
    start: Start | None = None,
    target_error: float | None = None,
    max_evaluations: int | None = None,
    max_env_steps: int | None = None,
    max_time: float | None = None,
    callbacks: Sequence[Callback] = (),
    checkpoint: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
    random_state: Seed = None,
) -> Result:
    """Evolve networks: their weights, functions, shape parameters, links and neurons.

    Parameters
    ----------
    problem : Problem
        Such as ``Supervised(X, y)``, ``Objective(loss, n_inputs, n_outputs)`` or ``Control(env)``.
    strategy : {"lineages", "genetic"} or Grid, optional
        Lineages that CMA-ES tunes, or a plain genetic algorithm. By default it is the first, unless
        you replace an operator, `refine`, or resume a genetic run. Several objectives and relative
        errors always get the second. A loss that returns descriptors gets a `Grid`.
    condition : str or Condition, optional
        How the pool of functions starts and grows: a name in `CONDITIONS`, or your own. By default
        it is "Adaptive" with lineages, and "All" with any other strategy.
    generations : int, optional
        The most generations after the first. By default 100, unless a budget of evaluations or
        steps ends the run.
    population_size : int, default 150
        The new networks in a generation, or up to 3 fewer, and the most that the result keeps.
    min_hidden, max_hidden : int
        The least and the most hidden neurons, either of which may be 0. By default they are 1 and
        5, or as many as `start` has room for if that is more.
    refine : bool, default False
        Fit each new network's weights by gradients before it is scored. A generation then costs
        some fifty times as much, and far fewer networks and generations are needed.
    recurrent : bool, default False
        Let neurons read what the hidden neurons emitted a step earlier.
    functions : "all" or "thesis" or list of str, optional
        By default those of `signature`, if one is given, and otherwise all.
    signature : Signature, optional
        If the condition needs one and none is given, it is made first. "Adaptive" starts from
        the networks of a fitted one.
    toolbox : deap.base.Toolbox, optional
        Operators to use instead of the defaults; see `default_toolbox`.
    start : Network, Population, Result or Policy, optional
        Networks to continue from, which are scored again. The run takes over their scaling and any
        recurrence, and its pool their functions.
    target_error : float, optional
        Stop once the best error is at or below this. If scores are noisy, further samples must
        put that beyond doubt. Without `generations`, it is by default minus an environment's
        reward threshold; ``-math.inf`` turns that off.
    max_evaluations : int, optional
        Score at most this many networks or episodes in all, signature and checks included.
    max_env_steps : int, optional
        Play no batch of episodes after this many steps in all. Without `generations` and
        `max_evaluations`, it is 3 million for `Control` and 30 million for `Simulator`.
    max_time : float, optional
        Stop after this many seconds, in the middle of a batch of networks if that is slow. A
        signature and the first batch are always finished. Time spent compiling does not count.
    callbacks : sequence of callable, optional
        Each is called with the `Result` once after every generation, even one that a budget cuts
        short; returning True stops the run.
    checkpoint : path, optional
        A file that keeps the run. A run that finds it continues to its limits in total, and ends as
        an unbroken one would. A checkpoint of another problem or other settings is refused.
    n_jobs : int, optional
        Workers that score the networks; -1 is every core. It never changes the result. They are
        threads, but for an `Objective` or `Control` joblib's workers: processes by default.
    verbose : bool, default False
        Show a progress bar.
    random_state : int or numpy.random.Generator, optional

    Returns
    -------
    Result

    Examples
    --------
    >>> import neurodiverse as nd
    >>> X = [[-1, -1], [-1, 1], [1, -1], [1, 1]]
    >>> result = nd.evolve(nd.Supervised(X, [0, 1, 1, 0]), target_error=1e-4, random_state=0)
    >>> (result.best.predict(X) > 0.5).ravel().tolist()
    [False, True, True, False]
    """
    check_problem(problem)
    if target_error is not None:
        check_number("target_error", target_error)
    if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
        raise TypeError("callbacks must be a list of functions.")
    settings = check_settings(
        problem.n_inputs,
        problem.n_outputs,
        problem,
        strategy=strategy,
        condition=condition,
        population_size=population_size,
        min_hidden=min_hidden,
        max_hidden=max_hidden,
        refine=refine,
        recurrent=recurrent,
        functions=functions,
        signature=signature,
        toolbox=toolbox,
        start=start,
        random_state=random_state,
    )
    traits = settings.traits
    step_budget = traits.step_budget if traits.black_box else None  # or else none are counted
    if max_env_steps is not None and step_budget is None:
        raise ValueError(
            "max_env_steps needs a Control or a Simulator whose `evaluate` is not replaced; "
            "use max_evaluations."
        )
    if generations is None:
        target_error = traits.target_error if target_error is None else target_error
        if max_evaluations is None and max_env_steps is None:
            generations, max_env_steps = None if step_budget else _GENERATIONS, step_budget
    budget = Budget(generations, max_evaluations, max_env_steps, max_time)
    target = -math.inf if target_error is None else target_error

    refiner = (lambda children: settings.toolbox.refine(children, problem)) if refine else None
    with (
        open_evaluator(settings.evaluate, traits, n_jobs, refiner, budget) as evaluator,
        tqdm(total=generations, unit="gen", disable=not verbose) as bar,
    ):
        settings = replace(settings, choose_scaling=partial(_best_scaling, evaluator))
        report = partial(_report, bar, callbacks)
        result = run_search(settings, evaluator, report, target, checkpoint)
    if result.error >= WORST:
        raise ValueError(
            f"No network had a finite error below {WORST:.2g}. Scale down a loss or y that large."
        )
    return result


def sample_signature(
    problem: Problem,
    *,
    functions: Functions = "all",
    n_networks: int | None = None,
    n_trials: int | None = None,
    min_hidden: int = 1,
    max_hidden: int = 5,
    recurrent: bool = False,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> Signature:
    """Score random, untrained networks, and count the hidden neurons of each trial's best.

    Parameters
    ----------
    problem : Problem
        Built from training rows only.
    functions : "all" or "thesis" or list of str, default "all"
    n_networks, n_trials : int, optional
        The number of networks in a trial, and of trials: 1,000 and 30, but 50 and 30 for an
        `Objective`, and 20 and 20 for `Control`.
    min_hidden, max_hidden : int
        As for `evolve`.
    recurrent : bool, default False
    n_jobs : int, optional
        As for `evolve`.
    random_state : int or numpy.random.Generator, optional

    Returns
    -------
    Signature

    Examples
    --------
    >>> import numpy as np, neurodiverse as nd
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> signature = nd.sample_signature(nd.Supervised(X, X[:, 0] * X[:, 1]), random_state=0)
    >>> signature.activations()[0]
    'product'
    """
    check_problem(problem)
    traits = traits_of(problem)
    n_networks = traits.signature_budget[0] if n_networks is None else n_networks
    n_trials = traits.signature_budget[1] if n_trials is None else n_trials
    check_integer("n_networks", n_networks, 1)
    check_integer("n_trials", n_trials, 1)
    sizes = problem.n_inputs, problem.n_outputs, min_hidden, max_hidden
    pool, rng = Pool.full(functions), as_generator(random_state)
    space = SearchSpace(*sizes, pool, recurrent=bool(recurrent), scaling=traits.scaling)
    sampler = SignatureSampler(space, n_networks, n_trials)
    with open_evaluator(problem.evaluate, traits, n_jobs) as evaluator:
        while sampler.signature is None:
            population = sampler.ask(rng)
            sampler.tell(population, evaluator.score_once(population, rng).errors)
    return sampler.signature


def _report(bar: tqdm[Any], callbacks: Sequence[Callback], run: Result) -> bool:
    """Show a generation to the bar and to every callback, and tell whether one ends the run."""
    if not bar.disable:
        bar.set_postfix_str(f"error {run.error:.4g}, {run.pool}", refresh=False)
        bar.update(run.generation - bar.n)
    requests = [callback(run) for callback in callbacks]
    return any(requests)


def _best_scaling(evaluator: Evaluator, population: Population, run: Result) -> Scaling | None:
    """Choose a run's one scaling so that the best of the user's networks keeps its meaning.

    Networks without a scaling may be fitted to the user's units, or be new genes that need the
    problem's. Only their errors can tell.
    """

    def score(networks: Population, scaling: Scaling | None) -> Errors:
        copies = repair(networks[:], replace(run.space, scaling=scaling))
        scores = evaluator.score(copies, replace(run, population=copies[:0]), Request())
        return first_errors(scores.scored.errors)

    errors = population.map_by_scaling(lambda part, _: score(part, part.scaling))
    if scaling := population.scalings[errors.argmin()]:
        return scaling
    rival = score(population, run.space.scaling).min()
    is_fitted = errors.min() < rival - _CLEAR_LEAD * abs(rival) or np.median(errors) < rival
    return None if is_fitted else run.space.scaling
