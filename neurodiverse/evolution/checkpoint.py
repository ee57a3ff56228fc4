"""A run's checkpoint file: what it holds, whether it may be resumed, and when it is written."""

import base64
import math
import os
import time
import warnings
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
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
    refusing,
    require,
)
from neurodiverse.evolution.settings import DATA, DIGESTED, Settings, generator_state
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.evolution.state import Result
from neurodiverse.functions import REGISTRIES
from neurodiverse.network import Genes, Population
from neurodiverse.problems import BlackBox, Supervised, threaded
from neurodiverse.storage import digest, prepare_to_write, read_document, write_document

_KIND, _FORMAT = "checkpoint", 2
_REST = 20  # times as long as a write took must pass before the next
_N_RESCORED = 8


class Checkpoint:
    """A path that can be written, and is free or holds a run of the same settings.

    Attributes
    ----------
    found : Result or None
        The run that the file held.
    """

    def __init__(self, path: str | os.PathLike[str], settings: Settings) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint must be the path of a file, not {path!r}.")
        self._path = Path(path).absolute()
        self._settings, self._spelled = settings, settings.spelled()
        self._due = -math.inf
        self.found = self._read() if self._path.exists() else None
        self._stored_generation = self.found.generation if self.found else None
        prepare_to_write(self._path)
        if self.found and settings.is_seeded:
            # The caller may go on to use the generator, so it is that one which must advance.
            self.found.rng = _caught_up(settings.rng, self.found.rng)

    def write(self, state: Result) -> None:
        """Store a finished run. A failure only warns, since an error would lose the result."""
        try:
            self._write(state)
        except OSError as error:
            stored = self._stored_generation
            if stored != state.generation:
                held = "no generation" if stored is None else f"an earlier generation, {stored}"
                warnings.warn(
                    f"The run ended at generation {state.generation}, but {self._path} could not "
                    f"be written ({error.strerror}) and holds {held}.",
                    stacklevel=3,
                )

    def write_if_due(self, state: Result) -> None:
        """Write, unless that would take more than a small share of the run's time."""
        if time.monotonic() >= self._due:
            with suppress(PermissionError):  # on Windows, a reader holds the file; try again later
                self._write(state)

    def _write(self, state: Result) -> None:
        start = time.monotonic()
        try:
            write_document(self._path, _KIND, _FORMAT, Snapshot.store(self._spelled, state))
            self._stored_generation = state.generation
        finally:
            now = time.monotonic()
            self._due = now + _REST * (now - start)

    def _read(self) -> Result:
        body, unreadable = read_document(self._path, _KIND, _FORMAT), f"Cannot resume {self._path}"
        with refusing(unreadable):
            snapshot = Snapshot.model_validate_json(body)
        if not self._settings.is_seeded and "random_state" in snapshot.settings:
            self._spelled["random_state"] = snapshot.settings["random_state"]
        if snapshot.settings.get(DATA) != self._spelled.get(DATA):
            self._migrate(snapshot)
        if differences := _differences(snapshot.settings, self._spelled):
            raise self._other_run("; ".join(differences))
        with refusing(unreadable):
            state = snapshot.restore(self._settings.space)
        if self._scores_differ(state):
            raise self._other_run("the problem gives its networks other errors than it did")
        return state

    def _migrate(self, snapshot: "Snapshot") -> None:
        """Adopt a run of format 1, if the problem scaled its networks otherwise then."""
        problem = self._settings.problem
        if not isinstance(problem, BlackBox) or not (migration := problem.migration()):
            return
        identity, scaling = migration
        if snapshot.settings.get(DATA) == digest(identity):
            snapshot.settings[DATA] = self._spelled[DATA]
            snapshot.scaling = ScalingRecord.model_construct(**vars(scaling))

    def _scores_differ(self, state: Result) -> bool:
        """Score a few stored networks again, since a user's problem may hide what it depends on."""
        problem, evaluate = self._settings.problem, self._settings.evaluate
        is_table = type(problem) is Supervised and evaluate == problem.evaluate
        # A table's digest is of float32 numbers, which miss changes that a scaled network sees.
        if state.is_noisy or (is_table and not state.population.scaling):
            return False
        chosen = np.unique(np.linspace(0, len(state.errors) - 1, _N_RESCORED).astype(int))
        with threaded(evaluate, None) as score:
            before, now = state.errors[chosen], score(state.population.take(chosen))
            if before.shape == now.shape and np.allclose(before, now, rtol=1e-5, atol=0):
                return False
            is_noisy = not np.array_equal(now, score(state.population.take(chosen)))
        return before.shape != now.shape or not is_noisy

    def _other_run(self, cause: str) -> ValueError:
        return ValueError(
            f"{self._path} is the checkpoint of another run: {cause}. "
            "Choose another path, or delete the file to start again."
        )


def _differences(before: dict[str, str], now: dict[str, str]) -> list[str]:
    return [
        f"{name} differs"
        if name in DIGESTED
        else f"{name} was {before.get(name, 'the default')}, not {now.get(name, 'the default')}"
        for name in now | before
        if before.get(name) != now.get(name)
    ]


def _caught_up(rng: np.random.Generator, ahead: np.random.Generator) -> np.random.Generator:
    rng.bit_generator.state = ahead.bit_generator.state
    done, due = (getattr(x.bit_generator.seed_seq, "n_children_spawned", 0) for x in (rng, ahead))
    if due > done:
        rng.spawn(due - done)
    return rng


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
