"""One generation: a (mu + lambda) step with the toolbox's operators."""

from dataclasses import replace
from typing import Any

import numpy as np
from deap.base import Toolbox

from neurodiverse.evolution.conditions import Condition
from neurodiverse.evolution.evaluators import Referee
from neurodiverse.evolution.initialisation import repair
from neurodiverse.evolution.selection import best_first, first_errors, standings
from neurodiverse.evolution.signature import Signature
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.evolution.state import Result
from neurodiverse.network import Errors, Indices, Population, Scaling, take_from_both

_CLEAR_LEAD = 0.5  # a share of the error; random networks seldom lead by as much


def first_generation(
    size: int,
    space: SearchSpace,
    signature: Signature | None,
    toolbox: Toolbox,
    referee: Referee,
    rng: np.random.Generator,
) -> Result:
    """Start a run."""
    population = toolbox.population(size, space, rng)
    space.check_shapes(population)
    if population.is_mixed or population.scaling != space.scaling:
        space = replace(space, scaling=_best_scaling(population, space, referee, rng))
    population = repair(population, space)
    errors, n_scored, is_noisy = referee.judge(population, None, rng)
    order = best_first(errors)
    state = Result(population.take(order), errors[order], space, signature, rng, is_noisy=is_noisy)
    state.record(n_scored)
    return state


def next_generation(
    state: Result, condition: Condition, toolbox: Toolbox, referee: Referee
) -> None:
    """Advance a run by one generation, after growing its pool if that is due."""
    if condition.is_due(state.pool, state.logbook):
        pool = condition.grow(state.pool, state.signature, state.rng)
        state.space = replace(state.space, pool=pool)
    size, space, rng = len(state.population), state.space, state.rng
    parents = _positions("select", toolbox.select(standings(state.errors), size, rng), size, size)
    children = toolbox.mate(state.population, parents, space, rng)
    children = repair(toolbox.mutate(children, space, rng), space)

    # Children come first and so win ties, which lets neutral changes spread.
    errors, n_scored, state.is_noisy = referee.judge(children, state, rng)
    chosen = toolbox.survive(standings(errors), size, rng)
    survivors = _positions("survive", chosen, size, len(errors))
    survivors = survivors[best_first(errors[survivors])]
    leading = first_errors(errors)
    if leading[survivors[0]] > leading.min():  # elitism, whatever the operator chose
        survivors = np.append(leading.argmin(), survivors[:-1])

    state.population = take_from_both(children, state.population, survivors)
    state.errors = errors[survivors]
    state.record(n_scored)


def _best_scaling(
    population: Population, space: SearchSpace, referee: Referee, rng: np.random.Generator
) -> Scaling | None:
    """Choose a run's one scaling so that the best of the user's networks keeps its meaning.

    Networks without a scaling may be fitted to the user's units, or be new genes that need the
    space's. Only their errors can tell.
    """

    def score(networks: Population, scaling: Scaling | None) -> Errors:
        copies = repair(networks[:], replace(space, scaling=scaling))
        return first_errors(referee.judge(copies, None, rng).errors)

    errors = population.map_by_scaling(lambda part, _: score(part, part.scaling))
    if scaling := population.scalings[errors.argmin()]:
        return scaling
    rival = score(population, space.scaling).min()
    is_fitted = errors.min() < rival - _CLEAR_LEAD * abs(rival) or np.median(errors) < rival
    return None if is_fitted else space.scaling


def _positions(operator: str, chosen: Any, k: int, n: int) -> Indices:
    found = np.asarray(chosen)
    if (
        found.shape != (k,)
        or found.dtype.kind not in "iu"
        or not 0 <= found.min() <= found.max() < n
    ):
        raise ValueError(f"toolbox.{operator} must return {k} positions from 0 to {n - 1}.")
    return found
