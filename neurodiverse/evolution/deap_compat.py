"""Networks as DEAP's individuals, and its stock operators lifted to whole populations."""

import copy
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from types import CodeType
from typing import Any, Self

import numpy as np
from deap import tools
from deap.base import Fitness
from numpy.typing import ArrayLike, NDArray

from neurodiverse.evolution.initialisation import repair
from neurodiverse.evolution.space import SearchSpace, check_memory
from neurodiverse.functions import REGISTRIES
from neurodiverse.network import Errors, Genes, Indices, Population, Scaling
from neurodiverse.randomness import seeded_globally

_LARGEST = float(np.finfo(np.float32).max)
_GENE_BYTES = 55  # measured: a Python float in a list, and the arrays that it passes through


class ErrorFitness(Fitness):
    """A DEAP fitness of one value, the error, which is minimised."""

    weights = (-1.0,)


class Individual(list[float]):
    """A network as a list of floats with a ``fitness``, as stock DEAP operators expect.

    Parameters
    ----------
    values : iterable of float
    scaling : Scaling, optional
        That of the network, which its clones keep.
    """

    scaling: Scaling | None = None

    def __init__(self, values: Iterable[float] = (), scaling: Scaling | None = None) -> None:
        super().__init__(values)
        self.fitness, self.scaling = ErrorFitness(), scaling


def encode(population: Population) -> list[Individual]:
    """Turn networks into DEAP individuals.

    The genes follow each other in the order of `Genes`. A switch is ±0.5 and a function's number
    is in the middle of its unit interval, so small noise changes neither.

    Parameters
    ----------
    population : Population

    Returns
    -------
    list of Individual
    """
    n_genes = sum(array.size for array in population.genes)
    check_memory(_GENE_BYTES * n_genes, f"{len(population):,} networks as DEAP individuals")
    offsets = {"b": -0.5, "i": 0.5, "f": 0.0}
    parts = [
        array.reshape(len(population), -1) + offsets[array.dtype.kind] for array in population.genes
    ]
    return list(map(Individual, np.hstack(parts).tolist(), population.scalings, strict=True))


def decode(individuals: Sequence[Sequence[float]], space: SearchSpace) -> Population:
    """Turn lists of floats into networks. Any finite values give a valid network of the space.

    Parameters
    ----------
    individuals : sequence of sequences of float, of shape (n_networks, n_genes)
    space : SearchSpace
        Its scaling is for the individuals that carry none from `encode`.

    Returns
    -------
    Population
    """
    genes = space.blank_genes(len(individuals))
    sizes = [int(np.prod(array.shape[1:])) for array in genes]
    values = np.asarray(individuals, np.float64)
    if values.shape != (len(individuals), sum(sizes)) or not np.isfinite(values).all():
        raise ValueError(f"Expected a list of individuals, each of {sum(sizes)} finite numbers.")
    parts = np.split(values, np.cumsum(sizes)[:-1], axis=1)
    for name, array, part in zip(Genes._fields, genes, parts, strict=True):
        array[...] = _interpret(name, part).reshape(array.shape)
    repair(Population(genes), space)
    scalings = [getattr(one, "scaling", None) or space.scaling for one in individuals]
    return Population(genes, space.recurrent, scalings)


def gene_bounds(
    space: SearchSpace, low: ArrayLike, up: ArrayLike
) -> tuple[list[float], list[float]]:
    """Return the lower and the upper bound of each of an individual's genes.

    A single number bounds only the real genes, so that every switch and function stays in reach.
    """
    sizes = [array.size for array in space.blank_genes(1)]
    names = np.repeat(Genes._fields, sizes)
    bounds = np.empty((2, len(names)))
    for side, given in enumerate(map(np.asarray, (low, up))):
        if given.ndim and len(given) < len(names):
            raise ValueError(f"low and up must be numbers, or {len(names)} numbers each.")
        bounds[side] = given[: len(names)] if given.ndim else given
        if not given.ndim:
            bounds[side, np.isin(names, ["active", "linked"])] = (-1, 1)[side]
            for gene, registry in REGISTRIES.items():
                bounds[side, names == gene] = (0, len(registry))[side]
    if not (np.isfinite(bounds).all() and (bounds[0] < bounds[1]).all()):
        raise ValueError("low and up must be finite, and low must be less than up.")
    return bounds[0].tolist(), bounds[1].tolist()


def _interpret(gene: str, values: NDArray[np.float64]) -> NDArray[np.generic]:
    if gene in {"active", "linked"}:
        return values > 0
    if gene in REGISTRIES:
        return np.floor(values) % len(REGISTRIES[gene])
    return values.clip(-_LARGEST, _LARGEST)


Operator = Callable[..., Any]

_BOUNDED = tools.mutPolynomialBounded, tools.cxSimulatedBinaryBounded
_UNSUITABLE = {
    "is for permutations": (
        tools.cxPartialyMatched,
        tools.cxUniformPartialyMatched,
        tools.cxOrdered,
    ),
    "changes their length": (tools.cxMessyOnePoint,),
    "needs a `strategy` for each": (
        tools.mutESLogNormal,
        tools.cxESBlend,
        tools.cxESTwoPoint,
        tools.cxESTwoPoints,
    ),
}
# The code of DEAP's fitness-proportionate selections, and of the generator expressions in them.
_PROPORTIONATE = frozenset(
    code
    for selection in (tools.selRoulette, tools.selStochasticUniversalSampling)
    for code in (selection.__code__, *selection.__code__.co_consts)
    if isinstance(code, CodeType)
)


class _RankedFitness(ErrorFitness):
    """An error, which DEAP's fitness-proportionate selections read as a rank.

    They ignore `weights` and take `values` for shares, where all others take them for errors. One
    operator may call both kinds on the same individuals, so the reader decides what it gets.
    """

    def __init__(self, error: float, rank: int) -> None:
        super().__init__((error,))
        self._rank: int | None = rank
        self.crowding_dist = 0.0  # selTournamentDCD reads it on a tie

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return copy.copy(self)

    def _read(self) -> Any:
        if self._rank and sys._getframe(1).f_code in _PROPORTIONATE:
            return (self._rank,)
        return self.getValues()

    def _write(self, values: tuple[float]) -> None:
        self._rank = None  # an operator that sets shares of its own keeps them
        self.setValues(values)

    values = property(_read, _write, ErrorFitness.delValues)


def lift_mutation(operator: Operator, **settings: Any) -> Callable[..., Population]:
    """Make a toolbox's ``mutate`` from a DEAP mutation.

    Parameters
    ----------
    operator : callable
        Such as ``deap.tools.mutGaussian``. The `low` and `up` of ``mutPolynomialBounded`` bound
        the real genes that it changes; switches and functions keep their whole range.
    **settings
        Its further arguments.

    Returns
    -------
    callable
    """
    _check_suitable(operator)

    def mutate(children: Population, space: SearchSpace, rng: np.random.Generator) -> Population:
        vary = _bind(operator, settings, space)
        with seeded_globally(int(rng.integers(2**32))):
            return decode([vary(child)[0] for child in encode(children)], space)

    return mutate


def lift_crossover(operator: Operator, **settings: Any) -> Callable[..., Population]:
    """Make a toolbox's ``mate`` from a DEAP crossover, which mates the parents in pairs.

    Parameters
    ----------
    operator : callable
        Such as ``deap.tools.cxTwoPoint``; it must keep the individuals' length. Bounds are as
        for `lift_mutation`.
    **settings
        Its further arguments.

    Returns
    -------
    callable
    """
    _check_suitable(operator)

    def mate(
        population: Population, parents: Indices, space: SearchSpace, rng: np.random.Generator
    ) -> Population:
        vary, children = _bind(operator, settings, space), encode(population.take(parents))
        with seeded_globally(int(rng.integers(2**32))):
            for i in range(0, len(children) - 1, 2):
                children[i : i + 2] = vary(*children[i : i + 2])
        return decode(children, space)

    return mate


def lift_selection(operator: Operator, **settings: Any) -> Callable[..., Indices]:
    """Make a toolbox's ``select`` or ``survive`` from a DEAP selection that reads only fitness.

    Parameters
    ----------
    operator : callable
        Such as ``deap.tools.selTournament``, or a function of your own. It reads errors, which are
        minimised. Only ``selRoulette`` and ``selStochasticUniversalSampling``, wherever they are
        called, read ranks: 1 for the worst network, and n for the best of n.
    **settings
        Its further arguments.

    Returns
    -------
    callable
    """
    _check_sorting(partial(operator, **settings))

    def select(errors: Errors, k: int, rng: np.random.Generator) -> Indices:
        ranks = len(errors) - np.sort(errors).searchsorted(errors)
        stand_ins = [Individual([position]) for position in range(len(errors))]
        for stand_in, error, rank in zip(stand_ins, errors.tolist(), ranks.tolist(), strict=True):
            stand_in.fitness = _RankedFitness(error, rank)
        with seeded_globally(int(rng.integers(2**32))):
            chosen = [stand_in[0] for stand_in in operator(stand_ins, k, **settings)]
        return np.array(chosen[:k], np.intp)  # selTournamentDCD rounds k up to a multiple of four

    return select


def _unwrap(operator: Operator) -> tuple[Operator, dict[str, Any]]:
    """Return the function inside any partials, such as a toolbox's, and the keywords they bind."""
    keywords: dict[str, Any] = {}
    while isinstance(operator, partial):
        keywords = operator.keywords | keywords
        operator = operator.func
    return operator, keywords


def _check_suitable(operator: Operator) -> None:
    function, _ = _unwrap(operator)
    for cause, functions in _UNSUITABLE.items():
        if function in functions:
            raise ValueError(
                f"Networks are plain lists of floats of one length, but {function.__name__} "
                f"{cause}. Use an operator such as cxTwoPoint, cxBlend or mutGaussian."
            )


def _check_sorting(selection: Operator) -> None:
    function, keywords = _unwrap(selection)
    default = "log" if function is tools.selNSGA3 else getattr(function, "nd", None)
    if keywords.get("nd", default) == "log":
        raise ValueError(
            'The sorting nd="log" needs several objectives, but a selection gets one number for '
            'each network: its error or its NSGA-II rank. Pass nd="standard".'
        )


def _bind(operator: Operator, settings: dict[str, Any], space: SearchSpace) -> Operator:
    """Return the operator as a function of individuals only."""
    bound = partial(operator, **settings)
    function, keywords = _unwrap(bound)
    if function in _BOUNDED and {"low", "up"} <= keywords.keys():
        return partial(_vary_within, bound, *gene_bounds(space, keywords["low"], keywords["up"]))
    return partial(_vary, bound)


def _vary(operator: Operator, *parents: Individual) -> Any:
    try:
        return operator(*parents)
    except TypeError as error:
        if "complex" not in str(error):
            raise
        raise ValueError(
            "A gene lies outside the operator's bounds. Lift DEAP's bounded operator itself, with "
            "low and up as settings, so that such genes can be allowed for."
        ) from error


def _vary_within(
    operator: Operator, low: list[float], up: list[float], *parents: Individual
) -> list[Individual]:
    """Apply a bounded operator, which would make complex numbers of genes outside its bounds."""
    clipped = np.clip(parents, low, up)
    children = np.array(operator(*map(Individual, clipped.tolist()), low=low, up=up))
    return list(map(Individual, np.where(children == clipped, parents, children).tolist()))
