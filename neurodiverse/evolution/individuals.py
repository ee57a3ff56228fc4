"""Networks as DEAP individuals: flat lists of floats, made on demand."""

from collections.abc import Iterable, Sequence

import numpy as np
from deap.base import Fitness
from numpy.typing import ArrayLike, NDArray

from neurodiverse.evolution.repair import repair
from neurodiverse.evolution.space import SearchSpace, check_memory
from neurodiverse.functions import REGISTRIES
from neurodiverse.network import Genes, Population, Scaling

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
    return list(map(Individual, np.hstack(parts).tolist(), population.scalings))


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
