"""`evolve`: the loop over generations."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from deap.base import Toolbox
from tqdm.auto import tqdm

from neurodiverse.checks import Seed, as_generator, check_integer, check_number
from neurodiverse.evolution.conditions import CONDITIONS, Condition, condition_name
from neurodiverse.evolution.evaluators import Grader, Racer, Referee
from neurodiverse.evolution.generation import first_generation, next_generation
from neurodiverse.evolution.pool import Pool
from neurodiverse.evolution.settings import Settings
from neurodiverse.evolution.signature import Signature, sample_signature
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.evolution.state import Result
from neurodiverse.evolution.toolbox import check_refinable, completed
from neurodiverse.functions import Functions
from neurodiverse.network import Errors, Population
from neurodiverse.problems import (
    WORST,
    BlackBox,
    Problem,
    check_problem,
    is_sampled,
    sampling,
    scaling_of,
    threaded,
)
from neurodiverse.problems.clock import CLOCK

if TYPE_CHECKING:
    from neurodiverse.evolution.checkpoint import Checkpoint

Callback = Callable[[Result], bool | None]


def evolve(
    problem: Problem,
    *,
    condition: str | Condition = "All",
    generations: int = 100,
    population_size: int = 150,
    min_hidden: int = 1,
    max_hidden: int = 5,
    refine: bool = False,
    recurrent: bool = False,
    functions: Functions | None = None,
    signature: Signature | None = None,
    toolbox: Toolbox | None = None,
    target_error: float | None = None,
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
    condition : str or Condition, default "All"
        How the pool of functions starts and grows: a name in `CONDITIONS`, or your own.
    generations : int, default 100
        The most generations to breed after the random first one.
    population_size : int, default 150
    min_hidden, max_hidden : int
        The least and the most hidden neurons; by default 1 and 5.
    refine : bool, default False
        Fit each new network's weights by gradients before it is scored. A generation then costs
        some fifty times as much, and far fewer networks and generations are needed.
    recurrent : bool, default False
        Let neurons read what the hidden neurons emitted a step earlier.
    functions : "all" or "thesis" or list of str, optional
        By default those of `signature`, if one is given, and otherwise all.
    signature : Signature, optional
        If the condition needs one and none is given, it is sampled first.
    toolbox : deap.base.Toolbox, optional
        Operators to use instead of the defaults; see `default_toolbox`.
    target_error : float, optional
        Stop once the best error is at or below this. If scores are noisy, further samples must
        put that beyond doubt.
    max_time : float, optional
        Start no generation after this many seconds. Time spent compiling does not count.
    callbacks : sequence of callable, optional
        Each is called with the `Result` after every generation; returning True stops the run.
    checkpoint : path, optional
        A file that keeps the run. A run that finds it continues to `generations` in total, and ends
        as an unbroken one would. A checkpoint of another problem or other settings is refused.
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
    check_integer("population_size", population_size, 2)
    is_finished = _stopping_rule(generations, target_error, max_time, callbacks)
    if not isinstance(condition, Condition):
        condition = CONDITIONS[condition_name(condition)]
    everything = _full_pool(functions, signature)
    sizes = problem.n_inputs, problem.n_outputs, min_hidden, max_hidden
    acts = isinstance(problem, BlackBox) and problem.outputs_are_actions
    space = SearchSpace(
        *sizes, everything, recurrent=bool(recurrent), reflexes=acts, scaling=scaling_of(problem)
    )
    space.check_size(population_size)
    toolbox = completed(Toolbox() if toolbox is None else toolbox)
    rng, is_seeded = as_generator(random_state), random_state is not None
    settings = Settings(
        problem, condition, space, population_size, bool(refine), signature, toolbox, rng, is_seeded
    )

    with _referee(settings, n_jobs) as referee:
        file = None if checkpoint is None else _open_checkpoint(checkpoint, settings)
        state = file.found if file and file.found else _start(settings, referee, n_jobs)
        done = state.generation
        with tqdm(total=generations, initial=done, unit="gen", disable=not verbose) as bar:
            while True:
                if file:
                    file.write_if_due(state)
                if is_finished(state, referee):
                    break
                next_generation(state, condition, toolbox, referee)
                if verbose:
                    bar.set_postfix_str(f"error {state.error:.4g}, {state.pool}", refresh=False)
                    bar.update()
    if file:
        file.write(state)
    if state.error >= WORST:
        raise ValueError(
            f"No network had a finite error below {WORST:.2g}. Scale down a loss or y that large."
        )
    return state


def _open_checkpoint(path: str | os.PathLike[str], settings: Settings) -> "Checkpoint":
    from neurodiverse.evolution.checkpoint import Checkpoint  # late, since it loads pydantic

    return Checkpoint(path, settings)


def _start(settings: Settings, referee: Referee, n_jobs: int | None) -> Result:
    """Sample a signature if one is needed, and make the first generation."""
    space, signature, rng = settings.space, settings.signature, settings.rng
    if signature is None and settings.condition.needs_signature:
        signature = sample_signature(
            settings.problem,
            functions=space.pool.functions,
            min_hidden=space.min_hidden,
            max_hidden=space.max_hidden,
            recurrent=space.recurrent,
            n_jobs=n_jobs,
            random_state=rng,
        )
    space = replace(space, pool=settings.condition.first_pool(space.pool.functions, signature))
    size = settings.population_size
    return first_generation(size, space, signature, settings.toolbox, referee, rng)


@contextmanager
def _referee(settings: Settings, n_jobs: int | None) -> Iterator[Referee]:
    problem, toolbox, evaluate = settings.problem, settings.toolbox, settings.evaluate
    if settings.refines_by_gradients:
        check_refinable(problem, settings.space.recurrent)

    def refine(children: Population) -> Population:
        if settings.refine:
            toolbox.refine(children, problem)
        return children

    def refine_and_score(children: Population, **options: float) -> Errors:
        return evaluate(refine(children), **options)

    if is_sampled(problem) and evaluate == problem.evaluate:
        with sampling(problem, n_jobs) as sample:
            yield Racer(problem, sample, refine)
    else:
        with threaded(refine_and_score, n_jobs) as score:
            yield Grader(score, drops_losers=settings.ignores_losers)


def _full_pool(functions: Functions | None, signature: Signature | None) -> Pool:
    if signature is None:
        return Pool.full("all" if functions is None else functions)
    if not isinstance(signature, Signature):
        raise TypeError(f"signature must be a Signature, not a {type(signature).__name__}.")
    pool = Pool.full(signature.functions if functions is None else functions)
    if pool.functions != signature.functions:
        raise ValueError("The signature was sampled over other functions than `functions`.")
    return pool


def _stopping_rule(
    generations: int,
    target_error: float | None,
    max_time: float | None,
    callbacks: Sequence[Callback],
) -> Callable[[Result, Referee], bool]:
    check_integer("generations", generations, 0)
    if target_error is not None:
        check_number("target_error", target_error)
    if max_time is not None:
        check_number("max_time", max_time, low=0)
    if not isinstance(callbacks, Sequence) or not all(map(callable, callbacks)):
        raise TypeError("callbacks must be a list of functions.")
    start = CLOCK.now()

    def is_finished(state: Result, referee: Referee) -> bool:
        requests = [callback(state) for callback in callbacks]
        return (
            any(requests)
            or state.generation >= generations
            or (target_error is not None and referee.has_reached(state, target_error))
            or (max_time is not None and CLOCK.now() - start >= max_time)
        )

    return is_finished
