"""Stock DEAP operators, lifted from single individuals to whole populations."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from neurodiverse.evolution.individuals import Individual, decode, encode
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.network import Errors, Indices, Population

_GLOBAL_RANDOMNESS = threading.RLock()


@contextmanager
def _seeded_globally(rng: np.random.Generator) -> Iterator[None]:
    """Seed the global generators that DEAP draws from, and put them back afterwards."""
    with _GLOBAL_RANDOMNESS:
        saved = random.getstate(), np.random.get_state()  # noqa: NPY002
        seed = int(rng.integers(2**32))
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        try:
            yield
        finally:
            random.setstate(saved[0])
            np.random.set_state(saved[1])  # noqa: NPY002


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
        with _seeded_globally(rng):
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
        with _seeded_globally(rng):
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
        with _seeded_globally(rng):
            return np.array([chosen[0] for chosen in operator(stand_ins, k, **settings)], np.intp)

    return select
