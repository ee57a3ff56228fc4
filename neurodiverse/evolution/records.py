"""How the parts of a run are stored, in checkpoints and model files alike.

A record's ``store`` turns an object into JSON values, its fields check such values when they are
read, and its ``restore`` makes the object again. Import this module late: it loads pydantic.
"""

import base64
import json
import math
import numbers
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Annotated, Any, Literal

import numpy as np
from deap.tools import Logbook
from numpy.typing import NDArray
from pydantic import (
    AfterValidator,
    Base64Bytes,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
)

from neurodiverse.evolution.pool import Pool
from neurodiverse.evolution.signature import Signature
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.functions import ACTIVATIONS, OUTPUTS, REGISTRIES, FunctionSet
from neurodiverse.network import Genes, Population, Scaling

Stored = dict[str, Any]

Count = Annotated[int, Field(ge=0, lt=2**63)]
Size = Annotated[int, Field(ge=1, lt=2**31)]
type Some[Item] = Annotated[list[Item], Field(min_length=1, fail_fast=True)]
Real = Annotated[
    float,
    Field(allow_inf_nan=True),
    BeforeValidator(lambda x: float(x) if x in ("NaN", "Infinity", "-Infinity") else x),
]
# A function that need not be registered: a history only mentions its functions, and runs none.
Name = Annotated[str, Field(min_length=1, max_length=200)]
Activation = Annotated[str, AfterValidator(lambda name: ACTIVATIONS[ACTIVATIONS.number(name)].name)]
Output = Annotated[str, AfterValidator(lambda name: OUTPUTS[OUTPUTS.number(name)].name)]


class Record(BaseModel):
    """A part of a file, with exactly these fields and types."""

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False, defer_build=True)


@contextmanager
def refusing(refusal: str) -> Iterator[None]:
    """Report a failed check in one line, which begins with `refusal`."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, ("body", *first["loc"])))
        cause = first["msg"].removeprefix("Value error, ").removesuffix(".")
        raise ValueError(f"{refusal}: at {place:.200}: {cause:.500}.") from None
    except ValueError as error:
        raise ValueError(f"{refusal}: {str(error).removesuffix('.')}.") from None


def require(holds: object, cause: str) -> None:
    """Check one relation between fields."""
    if not holds:
        raise ValueError(cause)


def pick[Item](items: Sequence[Item], position: int, what: str) -> Item:
    """Follow a stored reference to one of some items."""
    require(position < len(items), f"there is no {what} {position} among {len(items)}")
    return items[position]


def store_number(number: Any) -> int | float | str:
    """Return a number as JSON holds it: one that is not finite becomes text."""
    if isinstance(number, numbers.Integral):
        return int(number)
    return float(number) if math.isfinite(number) else json.dumps(float(number))


class FunctionsRecord(Record):
    """A `FunctionSet`."""

    activations: Some[Name]
    outputs: Some[Name]

    def restore(self) -> FunctionSet:
        """Return the functions in their stored order, which arrays of the same file follow."""
        for names in (self.activations, self.outputs):
            require(len(set(names)) == len(names), "a set of functions names one of them twice")
        return FunctionSet(tuple(self.activations), tuple(self.outputs))


class PoolRecord(Record):
    """A `Pool`."""

    functions: FunctionsRecord
    pairs: Some[tuple[Name, Name]]

    def restore(self) -> Pool:
        """Return the pool."""
        return Pool(self.functions.restore(), tuple(self.pairs))


class SignatureRecord(Record):
    """A `Signature`, its tables flattened by rows."""

    functions: FunctionsRecord
    joint: Some[Annotated[float, Field(ge=0, le=1)]]
    pair_error: Some[Real]
    activation_error: Some[Real]
    output_error: Some[Real]
    n_evaluations: Count
    support: Some[Annotated[float, Field(ge=0, le=1)]] | None = None

    @staticmethod
    def store(signature: Signature | None) -> Stored | None:
        """Return a signature's fields."""
        if signature is None:
            return None
        tables = {
            name: list(map(store_number, np.ravel(getattr(signature, name))))
            for name in _table_shapes(signature.functions)
            if getattr(signature, name) is not None
        }
        n_evaluations = int(signature.n_evaluations)
        return {"functions": asdict(signature.functions), **tables, "n_evaluations": n_evaluations}

    def restore(self) -> Signature:
        """Return the signature."""
        functions, tables = self.functions.restore(), dict[str, Any]()
        for name, shape in _table_shapes(functions).items():
            if (cells := getattr(self, name)) is None:
                continue
            require(len(cells) == math.prod(shape), f"the signature's {name} is not {shape}")
            tables[name] = np.reshape(cells, shape)
        return Signature(functions, **tables, n_evaluations=self.n_evaluations)


def _table_shapes(functions: FunctionSet) -> dict[str, tuple[int, ...]]:
    both = len(functions.activations), len(functions.outputs)
    return {
        "joint": both,
        "support": both,
        "pair_error": both,
        "activation_error": both[:1],
        "output_error": both[1:],
    }


class ScalingRecord(Record):
    """A `Scaling`."""

    input_centre: Some[float]
    input_scale: Some[Annotated[float, Field(gt=0)]]
    output_centre: Some[float]
    output_scale: Some[Annotated[float, Field(gt=0)]]

    @staticmethod
    def store(scaling: Scaling | None) -> Stored:
        """Return the field ``scaling`` of some networks, which is left out if they have none."""
        return {"scaling": asdict(scaling)} if scaling else {}

    def restore(self) -> Scaling:
        """Return the scaling."""
        return Scaling(**{name: tuple(numbers) for name, numbers in self})


class _Generation(Record):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, int | Real]  # numbers that a callback added

    gen: Count
    nevals: Count
    error: Real
    median: Real
    hidden: Count
    links: Count
    pool: Count
    usage: tuple[Count, ...]


class LogbookRecord(Record):
    """A run's `Logbook`. Each generation gives its pool as a position in `pools`."""

    header: list[str] | None
    pools: list[PoolRecord]
    generations: list[_Generation]

    @staticmethod
    def store(logbook: Logbook) -> Stored:
        """Return a logbook's fields."""
        pools: dict[Pool, int] = {}
        generations = [
            {key: store_number(x) for key, x in entry.items() if isinstance(x, numbers.Real)}
            | {"pool": pools.setdefault(entry["pool"], len(pools))}
            | {"usage": list(map(int, entry["usage"]))}
            for entry in logbook
        ]
        stored_pools = list(map(asdict, pools))
        return {"header": logbook.header, "pools": stored_pools, "generations": generations}

    def restore(self) -> Logbook:
        """Return the logbook."""
        pools, logbook = [pool.restore() for pool in self.pools], Logbook()
        logbook.header = self.header
        for entry in self.generations:
            pool = pick(pools, entry.pool, "pool")
            n_functions = len(pool.functions.activations + pool.functions.outputs)
            require(len(entry.usage) == n_functions, "usage needs a count for each function")
            logbook.append(dict(entry) | {"pool": pool})
        return logbook


class ArrayRecord(Record):
    """An array, little-endian and by rows."""

    dtype: Literal["|b1", "<i4", "<i8", "<f4", "<f8"]
    shape: list[Count]
    data: Base64Bytes

    @staticmethod
    def store(array: NDArray[Any]) -> Stored:
        """Return an array's fields."""
        little = array.astype(array.dtype.newbyteorder("<"), copy=False)
        data = base64.b64encode(little.tobytes()).decode()
        return {"dtype": little.dtype.str, "shape": array.shape, "data": data}

    def restore(self) -> NDArray[Any]:
        """Return the array."""
        array = np.frombuffer(self.data, self.dtype).reshape(self.shape)
        # Kernels count links by adding booleans, so each must be exactly 0 or 1.
        return array.view(np.uint8) > 0 if array.dtype == bool else array.astype(self.dtype[1:])


class PopulationRecord(Record):
    """Genes whose function numbers are positions in the lists here, not in the registries."""

    activation: list[Activation]
    output: list[Output]
    genes: dict[str, ArrayRecord]

    @staticmethod
    def store(population: Population) -> Stored:
        """Return a population's fields, down to the genes that are dead."""
        arrays, names = population.genes._asdict(), {}
        for gene, registry in REGISTRIES.items():
            used, positions = np.unique(arrays[gene], return_inverse=True)
            names[gene] = [registry[number].name for number in used]
            arrays[gene] = positions.astype(np.int32)
        return names | {"genes": {gene: ArrayRecord.store(array) for gene, array in arrays.items()}}

    def restore(self, space: SearchSpace) -> Population:
        """Return the population, which must be of a space."""
        require(set(self.genes) == set(Genes._fields), f"the genes must be {Genes._fields}")
        genes = Genes(**{gene: array.restore() for gene, array in self.genes.items()})
        space.check_shapes(population := Population(genes, space.recurrent, space.scaling))
        for gene, registry in REGISTRIES.items():
            numbers, positions = (
                list(map(registry.number, getattr(self, gene))),
                getattr(genes, gene),
            )
            require(np.isin(positions, range(len(numbers))).all(), f"an {gene} has no name")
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


class GeneratorRecord(Record):
    """All that a generator's later draws and children depend on."""

    bits: _BitGenerator
    seeds: _Seeds | None

    @staticmethod
    def store(rng: np.random.Generator) -> Stored:
        """Return a generator's fields."""
        bits = rng.bit_generator
        state = {"bits": bits.state, "seeds": getattr(bits.seed_seq, "state", None)}
        return dict(json.loads(json.dumps(state, default=lambda array: np.asarray(array).tolist())))

    def restore(self) -> np.random.Generator:
        """Return the generator."""
        try:
            seeds = self.seeds and np.random.SeedSequence(**self.seeds.model_dump())
            bits = getattr(np.random, self.bits.bit_generator)(seeds)
            bits.state = self.bits.model_dump(exclude_unset=True)
        except (TypeError, LookupError, OverflowError) as error:
            raise ValueError(f"the random generator's state is not valid: {error!r}") from None
        return np.random.Generator(bits)
