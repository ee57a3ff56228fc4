"""A run between two generations as a checkpoint stores it, down to the genes that are dead."""

import base64
from dataclasses import asdict, replace
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Base64Bytes, ConfigDict, Field

from neurodiverse.evolution.records import (
    Activation,
    Count,
    LogbookRecord,
    Output,
    PoolRecord,
    Record,
    ScalingRecord,
    SignatureRecord,
    Size,
    Some,
    Stored,
    require,
)
from neurodiverse.evolution.settings import generator_state
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.evolution.state import Result
from neurodiverse.functions import REGISTRIES
from neurodiverse.network import Genes, Population


class _Array(Record):
    dtype: Literal["|b1", "<i4", "<f4", "<f8"]
    shape: Some[Size]
    data: Base64Bytes

    @staticmethod
    def store(array: NDArray[Any]) -> Stored:
        little = array.astype(array.dtype.newbyteorder("<"), copy=False)
        data = base64.b64encode(little.tobytes()).decode()
        return {"dtype": little.dtype.str, "shape": array.shape, "data": data}

    def restore(self) -> NDArray[Any]:
        array = np.frombuffer(self.data, self.dtype).reshape(self.shape)
        # Kernels count links by adding booleans, so each must be exactly 0 or 1.
        return array.view(np.uint8) > 0 if array.dtype == bool else array.astype(self.dtype[1:])


class _Population(Record):
    """Genes whose function numbers are positions in the lists here, not in the registries."""

    activation: Some[Activation]
    output: Some[Output]
    genes: dict[str, _Array]

    @staticmethod
    def store(population: Population) -> Stored:
        arrays, names = population.genes._asdict(), {}
        for gene, registry in REGISTRIES.items():
            used, positions = np.unique(arrays[gene], return_inverse=True)
            names[gene] = [registry[number].name for number in used]
            arrays[gene] = positions.astype(np.int32)
        return names | {"genes": {gene: _Array.store(array) for gene, array in arrays.items()}}

    def restore(self) -> Population:
        require(set(self.genes) == set(Genes._fields), f"the genes must be {Genes._fields}")
        genes = Genes(**{gene: array.restore() for gene, array in self.genes.items()})
        population = Population(genes)
        for gene, registry in REGISTRIES.items():
            numbers, positions = (
                list(map(registry.number, getattr(self, gene))),
                getattr(genes, gene),
            )
            require(
                0 <= positions.min() <= positions.max() < len(numbers), f"an {gene} has no name"
            )
            positions[:] = np.take(numbers, positions)
        return population


class _Words(Record):
    model_config = ConfigDict(extra="allow")
    pos: Annotated[int, Field(ge=0, le=624)] = 0


class _BitGenerator(Record):
    """NumPy checks a generator's state itself, except for the positions in its buffers."""

    model_config = ConfigDict(extra="allow")
    bit_generator: Literal["PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"]
    state: _Words
    buffer_pos: Annotated[int, Field(ge=0, le=4)] = 0


class _Seeds(Record):
    """What `Generator.spawn` draws on."""

    entropy: int | list[int]
    spawn_key: list[Count]
    pool_size: Annotated[int, Field(le=2**16)]
    n_children_spawned: Count


class _Generator(Record):
    bits: _BitGenerator
    seeds: _Seeds | None

    def restore(self) -> np.random.Generator:
        try:
            seeds = self.seeds and np.random.SeedSequence(**self.seeds.model_dump())
            bits = getattr(np.random, self.bits.bit_generator)(seeds)
            bits.state = self.bits.model_dump(exclude_unset=True)
        except (TypeError, LookupError, OverflowError) as error:
            raise ValueError(f"the random generator's state is not valid: {error!r}") from None
        return np.random.Generator(bits)


class Snapshot(Record):
    """A checkpoint's body: the settings that it belongs to, and a `Result`."""

    settings: dict[str, str]
    generator: _Generator
    pool: PoolRecord
    signature: SignatureRecord | None
    logbook: LogbookRecord
    errors: _Array
    is_noisy: bool = False
    scaling: ScalingRecord | None = None
    population: _Population

    @staticmethod
    def store(settings: dict[str, str], state: Result) -> Stored:
        """Return a run's fields."""
        return {
            "settings": settings,
            "generator": generator_state(state.rng),
            "pool": asdict(state.pool),
            "signature": SignatureRecord.store(state.signature),
            "logbook": LogbookRecord.store(state.logbook),
            "errors": _Array.store(state.errors),
            "is_noisy": state.is_noisy,
            **ScalingRecord.store(state.population.scaling),
            "population": _Population.store(state.population),
        }

    def restore(self, space: SearchSpace) -> Result:
        """Return the run, given the space that it started from."""
        population, errors = self.population.restore(), self.errors.restore()
        space.check_shapes(population)
        # The genes fit the scaling that they were evolved with, not the one a new run would get.
        scaling = self.scaling.restore() if self.scaling else None
        population = Population(population.genes, space.recurrent, scaling)
        require(errors.ndim <= 2 and len(errors) == len(population), "each network needs an error")
        require(errors.dtype == float and np.isfinite(errors).all(), "errors must be finite")
        require(self.logbook.generations, "the logbook is empty")
        return Result(
            population,
            errors,
            replace(space, pool=self.pool.restore(), scaling=scaling),
            self.signature.restore() if self.signature else None,
            self.generator.restore(),
            self.logbook.restore(),
            self.is_noisy,
        )
