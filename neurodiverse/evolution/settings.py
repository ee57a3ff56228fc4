"""What decides the course of a search: its checked arguments, its operators and its start."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from deap.base import Toolbox

from neurodiverse.checks import Seed, as_generator, check_choice, check_integer
from neurodiverse.evolution.archives import NicheArchive, RacingArchive
from neurodiverse.evolution.conditions import CONDITIONS, Condition, condition_name
from neurodiverse.evolution.genetic import EliteArchive, GeneticEmitter, bare, mate, mutate
from neurodiverse.evolution.initialisation import random_population
from neurodiverse.evolution.lineages import LineageEmitter
from neurodiverse.evolution.pool import Pool
from neurodiverse.evolution.selection import select_best, select_tournament
from neurodiverse.evolution.signature import Signature
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.evolution.state import Archive, Emitter, Result
from neurodiverse.functions import Functions
from neurodiverse.network import Network, Population, Scaling, live_links
from neurodiverse.network.genes import resize_genes
from neurodiverse.problems import Problem, Traits, traits_of
from neurodiverse.problems.agents import Units
from neurodiverse.problems.policy import Policy

Start = Network | Population | Result | Policy

Parts = tuple[Archive, Sequence[Emitter]]
type Strategy = Callable[[Settings, Result], Parts]
"""Makes the archive and emitters of a run, once it is known what kind of errors that has."""

_MAX_HIDDEN = 5
_FEWEST_FOR_LINEAGES = 8
_SIDE_BY_SIDE = 50  # networks for each lineage, if a generation must be one batch
_SIGNATURE_TRIALS = 20  # of a search without a problem, each as large as a generation


def genetic(settings: Settings, run: Result) -> Parts:
    """Return the parts of the plain genetic algorithm."""
    toolbox = settings.toolbox
    return EliteArchive(settings.population_size, toolbox), [GeneticEmitter(toolbox)]


def lineages(settings: Settings, run: Result) -> Parts:
    """Return the parts of the default search, which needs one error that keeps its meaning."""
    size = settings.population_size
    if run.errors.ndim == 2 or run.is_relative:
        return genetic(settings, run)
    continues = settings.start is not None or bool(run.logbook)
    n = max(1, size // _SIDE_BY_SIDE) if settings.asks_whole else 1
    emitters = [LineageEmitter(settings.traits, continues and i == 0, first=i) for i in range(n)]
    if run.is_noisy:
        shares_luck = not settings.traits.has_own_noise
        return RacingArchive(size, lambda: emitters[0].recommends, shares_luck), emitters
    return NicheArchive(size), emitters


STRATEGIES = {"lineages": lineages, "genetic": genetic}


@dataclass(frozen=True, eq=False)
class Settings:
    """The arguments of a search that decide its course; see `evolve` and `Search`."""

    space: SearchSpace
    population_size: int
    toolbox: Toolbox
    rng: np.random.Generator
    strategy: Strategy = genetic
    has_own_strategy: bool = True  # or else a checkpoint's may replace it
    condition: Condition = field(default_factory=Condition)
    has_own_condition: bool = True  # likewise
    asks_whole: bool = True  # whether a generation must be one batch
    signature: Signature | None = None
    start: Population | None = None  # with the space's slots, recurrence and scaling
    relative: bool | None = False
    is_seeded: bool = True
    refine: bool = False
    problem: Problem | None = None
    traits: Traits = field(default_factory=Traits)
    # The run's scaling, if the `population` operator's networks do not have the space's.
    choose_scaling: Callable[[Population, Result], Scaling | None] = lambda first, _: first.scaling

    @property
    def evaluate(self) -> Any:
        """What scores networks without changing them, or None if the user does."""
        return _evaluate(self.problem, self.toolbox)


def check_settings(
    n_inputs: int,
    n_outputs: int,
    problem: Problem | None,
    *,
    strategy: str | Strategy | None,
    condition: str | Condition | None,
    population_size: int,
    min_hidden: int,
    max_hidden: int | None,
    recurrent: bool,
    functions: Functions | None,
    signature: Signature | None,
    toolbox: Toolbox | None,
    start: Start | None,
    random_state: Seed,
    refine: bool = False,
    relative: bool | None = False,
) -> Settings:
    """Check the arguments of `evolve` or `Search`, and fill in the defaults."""
    check_integer("population_size", population_size, 2)
    if not isinstance(condition, Condition | None):
        condition = CONDITIONS[condition_name(condition)]
    toolbox = _completed(Toolbox() if toolbox is None else toolbox)
    traits = Traits(signature_budget=(population_size, _SIGNATURE_TRIALS))
    if problem is not None:
        traits = traits_of(problem)
        relative = traits.relative is True
        if _evaluate(problem, toolbox) != problem.evaluate:
            traits = traits._replace(takes_limit=False, is_table=False, table=None, black_box=None)

    first = None if start is None else _as_population(start, traits.units)
    if max_hidden is None:
        max_hidden = max(_MAX_HIDDEN, 0 if first is None else first.genes.active.shape[1])
    sizes = n_inputs, n_outputs, min_hidden, max_hidden
    space = SearchSpace(
        *sizes,
        _full_pool(functions, signature),
        recurrent=bool(recurrent) or (first is not None and first.recurrent),
        reflexes=traits.outputs_are_actions,
        scaling=traits.scaling if first is None else first.scaling,
    )
    space.check_size(max(population_size, len(first or ())))
    if refine and _is_partial_of(toolbox.refine, refine_weights):
        _check_refinable(problem, space.recurrent)
    chosen = _choose_strategy(strategy, space, population_size, toolbox, refine)
    own_condition, is_default = condition, chosen is lineages and problem is not None
    condition = condition or CONDITIONS["Adaptive" if is_default else "All"]
    condition.check_functions(space.pool.functions)
    if first is None and condition.start == "fitted":
        first = _seeds_for(space, signature)
    return Settings(
        space,
        population_size,
        toolbox,
        as_generator(random_state),
        chosen,
        has_own_strategy=strategy is not None,
        asks_whole=problem is None,
        condition=condition,
        has_own_condition=own_condition is not None,
        signature=signature,
        start=None if first is None else _fitted_into(space, first),
        relative=None if relative is None else bool(relative),
        is_seeded=random_state is not None,
        refine=bool(refine),
        problem=problem,
        traits=traits,
    )


def default_toolbox() -> Toolbox:
    """Return the default operators, for you to replace some and pass them to a search.

    Each works on a whole population at once:

    - ``population(n, space, rng)`` returns the first generation.
    - ``select(errors, k, rng)`` returns the positions of `k` parents.
    - ``mate(population, parents, space, rng)`` returns a new population of children.
    - ``mutate(children, space, rng)`` returns them changed, and may work in place.
    - ``refine(children, problem)`` improves them in place, if ``refine=True``. With ``n_jobs``,
      threads call it on parts of the population.
    - ``survive(errors, k, rng)`` returns the positions, among children and then parents, of the
      next generation.
    - ``evaluate(population)``, if you register it, scores in the problem's stead.

    Returns
    -------
    deap.base.Toolbox

    Examples
    --------
    >>> import neurodiverse as nd
    >>> toolbox = nd.default_toolbox()
    >>> toolbox.register("mutate", toolbox.mutate, link_rate=0.4)
    """
    return _completed(Toolbox())


def _completed(toolbox: Toolbox) -> Toolbox:
    """Return a copy of a toolbox, with the default for each operator that it lacks."""
    if not isinstance(toolbox, Toolbox):
        raise TypeError(f"toolbox must be a deap.base.Toolbox, not a {type(toolbox).__name__}.")
    copy = Toolbox()
    for name, operator in _DEFAULTS.items():
        copy.register(name, operator)
    vars(copy).update(vars(toolbox))
    return copy


def _choose_strategy(
    strategy: str | Strategy | None, space: SearchSpace, size: int, toolbox: Toolbox, refine: bool
) -> Strategy:
    """Interpret ``strategy``. By default it is lineages, unless a setting is for the other one."""
    if callable(strategy):
        return strategy
    functions, operators = space.pool.functions, _DEFAULTS.keys() - {"refine"}
    is_possible = (
        size >= _FEWEST_FOR_LINEAGES
        and "inner_product" in functions.activations
        and not refine
        and all(bare(getattr(toolbox, name)) is _DEFAULTS[name] for name in operators)
    )
    if strategy is None:  # lineages never change an output's function, so it should be linear
        return lineages if is_possible and "identity" in functions.outputs else genetic
    check_choice("strategy", strategy, STRATEGIES)
    if strategy == "lineages" and not is_possible:
        raise ValueError(
            f"strategy='lineages' needs a population_size of {_FEWEST_FOR_LINEAGES} or more, "
            "inner_product among the functions, the default operators, and refine=False."
        )
    return STRATEGIES[strategy]


def _evaluate(problem: Problem | None, toolbox: Toolbox) -> Any:
    return None if problem is None else bare(getattr(toolbox, "evaluate", problem.evaluate))


def _full_pool(functions: Functions | None, signature: Signature | None) -> Pool:
    if signature is None:
        return Pool.full("all" if functions is None else functions)
    if not isinstance(signature, Signature):
        raise TypeError(f"signature must be a Signature, not a {type(signature).__name__}.")
    pool = Pool.full(signature.functions if functions is None else functions)
    if pool.functions != signature.functions:
        raise ValueError("The signature was sampled over other functions than `functions`.")
    return pool


def _seeds_for(space: SearchSpace, signature: Signature | None) -> Population | None:
    """Return a copy of a signature's networks, unless they were fitted for another space."""
    if signature is None or (networks := signature.networks) is None:
        return None
    traits = "n_inputs", "n_outputs", "recurrent", "scaling"
    is_alike = all(getattr(networks, name) == getattr(space, name) for name in traits)
    return networks[:] if is_alike and networks.n_hidden.max() <= space.max_hidden else None


def _as_population(start: Start, units: Units | None) -> Population:
    """Copy the networks of a ``start``. A policy's acts as it did, in the problem's units."""
    if isinstance(start, Policy):
        own, network = Units(start.observations, start.actions), start.network
        scaling = own.convert(network.scaling, units or own.plain)
        start = Network(network.genes, network.recurrent, scaling)
    networks = start.population if isinstance(start, Result) else start
    if not isinstance(networks, Network | Population):
        raise TypeError(
            f"start must be a Network, Population, Result or Policy, not a {type(start).__name__}. "
            "Open a file with nd.load(path), and join networks with nd.Population(networks)."
        )
    if not len(networks.genes.active):
        raise ValueError("start holds no network.")
    return Population([networks])


def _fitted_into(space: SearchSpace, start: Population) -> Population:
    """Give some networks a space's hidden slots, without changing what they compute."""
    if (start.n_inputs, start.n_outputs) != (space.n_inputs, space.n_outputs):
        raise ValueError(
            f"start has {start.n_inputs} inputs and {start.n_outputs} outputs, but the search "
            f"needs {space.n_inputs} and {space.n_outputs}."
        )
    if (most := start.n_hidden.max()) > space.max_hidden:
        raise ValueError(f"start has {most} hidden neurons, but max_hidden={space.max_hidden}.")
    used = {name for one in start for pair in one.hidden_pairs + one.output_pairs for name in pair}
    if lacking := used - {*space.pool.functions.activations, *space.pool.functions.outputs}:
        raise ValueError(f"start uses {', '.join(sorted(lacking))}, which `functions` leaves out.")
    start.genes.linked[:] = live_links(start.genes)  # or min_hidden could bring dead ones to life
    genes = resize_genes(start.genes, space.max_hidden, start.recurrent, space.recurrent)
    return Population(genes, space.recurrent, space.scaling)


def _is_partial_of(operator: Any, function: Any) -> bool:
    while isinstance(operator, partial):  # each registration wraps it once more
        operator = operator.func
    return operator is function


def _check_refinable(problem: Problem | None, recurrent: bool) -> None:
    if recurrent or not hasattr(problem, "refine"):
        raise ValueError(
            "refine=True needs gradients: a Supervised problem without recurrence, or your own "
            "operator."
        )


def refine_weights(children: Population, problem: Any, **settings: Any) -> None:
    """Fit the children to the problem in place; see `Supervised.refine` for the settings."""
    _check_refinable(problem, children.recurrent)
    problem.refine(children, **settings)


_DEFAULTS = {
    "population": random_population,
    "select": select_tournament,
    "mate": mate,
    "mutate": mutate,
    "refine": refine_weights,
    "survive": select_best,
}
