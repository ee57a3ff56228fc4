"""Stock DEAP operators, lifted from single individuals to whole populations."""

from collections.abc import Callable
from typing import Any

import numpy as np

from neurodiverse.evolution.individuals import Individual, decode, encode
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.network import Errors, Indices, Population
from neurodiverse.seeding import seeded_globally


def lift_mutation(operator: Callable[..., Any], **settings: Any) -> Callable[..., Population]:
    """Make a toolbox's ``mutate`` from a DEAP mutation.

    Parameters
    ----------
    operator : callable
        Such as ``deap.tools.mutGaussian``.
    **settings
        Its further arguments.

    Returns
    -------
    callable
    """

    def mutate(children: Population, space: SearchSpace, rng: np.random.Generator) -> Population:
        with seeded_globally(int(rng.integers(2**32))):
            return decode([operator(child, **settings)[0] for child in encode(children)], space)

    return mutate


def lift_crossover(operator: Callable[..., Any], **settings: Any) -> Callable[..., Population]:
    """Make a toolbox's ``mate`` from a DEAP crossover, which mates the parents in pairs.

    Parameters
    ----------
    operator : callable
        Such as ``deap.tools.cxTwoPoint``; it must keep the individuals' length.
    **settings
        Its further arguments.

    Returns
    -------
    callable
    """

    def mate(
        population: Population, parents: Indices, space: SearchSpace, rng: np.random.Generator
    ) -> Population:
        children = encode(population.take(parents))
        with seeded_globally(int(rng.integers(2**32))):
            for i in range(0, len(children) - 1, 2):
                children[i : i + 2] = operator(*children[i : i + 2], **settings)
        return decode(children, space)

    return mate


def lift_selection(operator: Callable[..., Any], **settings: Any) -> Callable[..., Indices]:
    """Make a toolbox's ``select`` or ``survive`` from a DEAP selection that reads only fitness.

    Parameters
    ----------
    operator : callable
        Such as ``deap.tools.selTournament``.
    **settings
        Its further arguments.

    Returns
    -------
    callable
    """

    def select(errors: Errors, k: int, rng: np.random.Generator) -> Indices:
        stand_ins = [Individual([position]) for position in range(len(errors))]
        for stand_in, error in zip(stand_ins, errors.tolist(), strict=True):
            stand_in.fitness.values = (error,)
        with seeded_globally(int(rng.integers(2**32))):
            return np.array([chosen[0] for chosen in operator(stand_ins, k, **settings)], np.intp)

    return select
