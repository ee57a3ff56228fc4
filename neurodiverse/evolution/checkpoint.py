"""A run's checkpoint file: what it holds, whether it may be resumed, and when it is written."""

import inspect
import math
import numbers
import os
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, fields, is_dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from neurodiverse.evolution import deap_compat
from neurodiverse.evolution.conditions import CONDITIONS
from neurodiverse.evolution.evaluators import is_unchanged
from neurodiverse.evolution.records import (
    ArrayRecord,
    Count,
    GeneratorRecord,
    LogbookRecord,
    PoolRecord,
    PopulationRecord,
    Real,
    Record,
    ScalingRecord,
    SignatureRecord,
    Stored,
    refusing,
    require,
    store_number,
)
from neurodiverse.evolution.settings import Settings, default_toolbox, genetic
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.evolution.state import Component, Result
from neurodiverse.network import Population
from neurodiverse.problems import finite_errors
from neurodiverse.storage import (
    canonical,
    digest,
    prepare_to_write,
    read_document,
    write_document,
)

_KIND, _FORMAT = "checkpoint", 2
_REST = 20  # times as long as a write took must pass before the next
_N_RESCORED = 8
_ALL = CONDITIONS["All"]
_DATA = "the problem's data"
_DIGESTED = (_DATA, "signature", "start", "random_state")  # whose spelling tells a reader nothing


class _State(Record):
    """The state of an archive or an emitter."""

    numbers: dict[str, int | Real]
    arrays: dict[str, ArrayRecord]
    populations: dict[str, PopulationRecord]
    dictionaries: dict[str, _State]

    @staticmethod
    def store(state: dict[str, Any]) -> Stored:
        stored: Stored = {name: {} for name in _State.model_fields}
        for name, value in state.items():
            if isinstance(value, np.ndarray):
                stored["arrays"][name] = ArrayRecord.store(value)
            elif isinstance(value, Population):
                stored["populations"][name] = PopulationRecord.store(value)
            elif isinstance(value, dict):
                stored["dictionaries"][name] = _State.store(value)
            else:
                stored["numbers"][name] = store_number(value)
        return stored

    def restore(self, space: SearchSpace) -> dict[str, Any]:
        arrays = {name: record.restore() for name, record in self.arrays.items()}
        populations = {name: record.restore(space) for name, record in self.populations.items()}
        nested = {name: record.restore(space) for name, record in self.dictionaries.items()}
        return {**self.numbers, **arrays, **populations, **nested}


class Snapshot(Record):
    """A checkpoint's body: the settings that it belongs to, a `Result`, and its components."""

    settings: dict[str, str]
    generator: GeneratorRecord
    pool: PoolRecord
    signature: SignatureRecord | None
    logbook: LogbookRecord
    errors: ArrayRecord
    descriptors: ArrayRecord | None = None
    is_noisy: bool = False
    is_relative: bool = False
    n_evaluations: Count = 0
    n_steps: Count = 0
    scaling: ScalingRecord | None = None
    input_units: ArrayRecord | None = None
    population: PopulationRecord
    components: list[_State] | None = None

    @staticmethod
    def store(settings: dict[str, str], run: Result, components: Sequence[Component]) -> Stored:
        """Return a run's fields."""
        return {
            "settings": settings,
            "generator": GeneratorRecord.store(run.rng),
            "pool": asdict(run.pool),
            "signature": SignatureRecord.store(run.signature),
            "logbook": LogbookRecord.store(run.logbook),
            "errors": ArrayRecord.store(run.errors),
            "descriptors": None if run.descriptors is None else ArrayRecord.store(run.descriptors),
            "is_noisy": run.is_noisy,
            "is_relative": run.is_relative,
            "n_evaluations": run.n_evaluations,
            "n_steps": run.n_steps,
            **ScalingRecord.store(run.population.scaling),
            "input_units": None if run.input_units is None else ArrayRecord.store(run.input_units),
            "population": PopulationRecord.store(run.population),
            "components": [_State.store(component.state) for component in components],
        }

    def restore(self, space: SearchSpace) -> Result:
        """Return the run, given the space that it started from."""
        # The genes fit the scaling that they were evolved with, not the one a new run would get.
        scaling = self.scaling.restore() if self.scaling else None
        space = replace(space, pool=self.pool.restore(), scaling=scaling)
        population, errors = self.population.restore(space), self.errors.restore()
        is_matched = errors.ndim <= 2 and errors.shape[:1] == (len(population),) and errors.size
        require(is_matched, "each network needs an error")
        require(errors.dtype == float and np.isfinite(errors).all(), "errors must be finite")
        descriptors = self.descriptors.restore() if self.descriptors else None
        is_described = descriptors is None or descriptors.shape[:-1] == errors.shape
        require(is_described, "each network needs a row of descriptors")
        require(self.logbook.generations or self.components, "the logbook is empty")
        logbook = self.logbook.restore()
        return Result(
            population,
            errors,
            space,
            self.signature.restore() if self.signature else None,
            self.generator.restore(),
            logbook,
            self.is_noisy,
            self.is_relative,
            self.n_evaluations or sum(logbook.select("nevals")),
            self.n_steps,
            input_units=self.input_units.restore() if self.input_units else None,
            descriptors=descriptors,
        )


class Checkpoint:
    """A path that can be written, and is free or holds a run of the same settings.

    Attributes
    ----------
    found : Result or None
        The run that the file held.
    states : list of dict
        Those of its components. A file of format 1 has none.
    settings : Settings
        Those given, but with the genetic strategy or the condition All, if that is the file's and
        no other was asked for.
    """

    def __init__(self, path: str | os.PathLike[str], settings: Settings) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint must be the path of a file, not {path!r}.")
        self._path, self.states = Path(path).absolute(), list[dict[str, Any]]()
        self.settings, self._spelled = settings, _spell_settings(settings)
        self._due = -math.inf
        self.found = self._read() if self._path.exists() else None
        self._stored_generation = self.found.generation if self.found else None
        prepare_to_write(self._path)
        if self.found and settings.is_seeded:
            # The caller may go on to use the generator, so it is that one which must advance.
            self.found.rng = _caught_up(settings.rng, self.found.rng)

    def restore(self, components: Sequence[Component]) -> None:
        """Give the components of the run that was found their stored states."""
        if self.states and len(self.states) != len(components):
            raise self._other_run("it has another number of emitters")
        for component, state in zip(components, self.states, strict=False):
            component.state = state

    def write(self, run: Result, components: Sequence[Component]) -> None:
        """Store a run now."""
        start = time.monotonic()
        try:
            body = Snapshot.store(self._spelled, run, components)
            write_document(self._path, _KIND, _FORMAT, body)
            self._stored_generation = run.generation
        finally:
            now = time.monotonic()
            self._due = now + _REST * (now - start)

    def write_if_due(self, run: Result, components: Sequence[Component]) -> None:
        """Write, unless that would take more than a small share of the run's time."""
        if time.monotonic() >= self._due:
            with suppress(PermissionError):  # on Windows, a reader holds the file; try again later
                self.write(run, components)

    def write_or_warn(self, run: Result, components: Sequence[Component]) -> None:
        """Write what may be a run's end. A failure only warns, since an error would lose it."""
        try:
            self.write(run, components)
        except OSError as error:
            stored = self._stored_generation
            if stored != run.generation:
                held = "no generation" if stored is None else f"an earlier generation, {stored}"
                warnings.warn(
                    f"The run is at generation {run.generation}, but {self._path} could not "
                    f"be written ({error.strerror}) and holds {held}.",
                    stacklevel=4,
                )

    def _read(self) -> Result:
        body, unreadable = read_document(self._path, _KIND, _FORMAT), f"Cannot resume {self._path}"
        with refusing(unreadable):
            snapshot = Snapshot.model_validate_json(body)
        if not self.settings.is_seeded and "random_state" in snapshot.settings:
            self._spelled["random_state"] = snapshot.settings["random_state"]
        if not self.settings.has_own_strategy and "strategy" not in snapshot.settings:
            self.settings = replace(self.settings, strategy=genetic)
            self._spelled.pop("strategy", None)
        condition = snapshot.settings.get("condition")
        if not self.settings.has_own_condition and condition == _spell(_ALL):
            self.settings = replace(self.settings, condition=_ALL)
            self._spelled["condition"] = _spell(_ALL)
        if snapshot.settings.get(_DATA) != self._spelled.get(_DATA):
            self._migrate(snapshot)
        if differences := _differences(snapshot.settings, self._spelled):
            raise self._other_run("; ".join(differences))
        with refusing(unreadable):
            run = snapshot.restore(self.settings.space)
            self.states = [state.restore(run.space) for state in snapshot.components or []]
        if self._scores_differ(run):
            raise self._other_run("the problem gives its networks other errors than it did")
        return run

    def _migrate(self, snapshot: Snapshot) -> None:
        """Adopt a run of format 1, if the problem scaled its networks otherwise then."""
        migration = self.settings.traits.migration
        identity, scaling = (migration and migration()) or ("", None)
        if identity and snapshot.settings.get(_DATA) == digest(identity):
            snapshot.settings[_DATA] = self._spelled[_DATA]
            snapshot.scaling = ScalingRecord.model_construct(**vars(scaling)) if scaling else None

    def _scores_differ(self, run: Result) -> bool:
        """Score a few stored networks again, since a user's problem may hide what it depends on."""
        evaluate = self.settings.evaluate
        # A table's digest is of float32 numbers, which miss changes that a scaled network sees.
        is_known = self.settings.traits.is_table and not run.population.scaling
        if evaluate is None or is_known or run.is_noisy or run.is_relative:
            return False
        chosen = np.unique(np.linspace(0, len(run.errors) - 1, _N_RESCORED).astype(int))

        def score() -> Any:
            return finite_errors(evaluate(run.population.take(chosen)), len(chosen))

        before, now = run.errors[chosen], score()
        if is_unchanged(now, before, 1e-5):
            return False
        return before.shape != now.shape or np.array_equal(now, score())  # or else it is noise

    def _other_run(self, cause: str) -> ValueError:
        return ValueError(
            f"{self._path} is the checkpoint of another run: {cause}. "
            "Choose another path, or delete the file to start again."
        )


def _differences(before: dict[str, str], now: dict[str, str]) -> list[str]:
    return [
        f"{name} differs"
        if name in _DIGESTED
        else f"{name} was {before.get(name, _unsaid(name))}, not {now.get(name, _unsaid(name))}"
        for name in now | before
        if before.get(name) != now.get(name)
    ]


def _unsaid(name: str) -> str:
    return "genetic()" if name == "strategy" else "the default"


def _caught_up(rng: np.random.Generator, ahead: np.random.Generator) -> np.random.Generator:
    rng.bit_generator.state = ahead.bit_generator.state
    done, due = (getattr(x.bit_generator.seed_seq, "n_children_spawned", 0) for x in (rng, ahead))
    if due > done:
        rng.spawn(due - done)
    return rng


def _spell_settings(settings: Settings) -> dict[str, str]:
    """Spell each setting, before the run draws from its generator. Most defaults are left out."""
    problem, space, defaults = settings.problem, settings.space, vars(default_toolbox())
    spelled = {
        "problem": "a Search's own" if problem is None else type(problem).__name__,
        "n_inputs": _spell(space.n_inputs),
        "n_outputs": _spell(space.n_outputs),
        "condition": _spell(settings.condition),
        "population_size": _spell(settings.population_size),
        "min_hidden": _spell(space.min_hidden),
        "max_hidden": _spell(space.max_hidden),
        "refine": _spell(settings.refine),
        "functions": _spell(space.pool.functions.activations + space.pool.functions.outputs),
    }
    if settings.condition.has_functions:
        spelled["condition"] = repr(settings.condition)
    if settings.strategy is not genetic:
        spelled["strategy"] = _spell(settings.strategy)
    if space.recurrent:
        spelled["recurrent"] = _spell(True)
    if settings.relative is not False:
        spelled["relative"] = _spell(settings.relative)
    if hasattr(problem, "identity"):
        spelled[_DATA] = digest(_identity(problem))
    if settings.signature is not None:
        spelled["signature"] = digest(_spell(settings.signature))
    if settings.start is not None:
        genes = canonical(PopulationRecord.store(settings.start))
        spelled["start"] = digest(genes + _spell(space.scaling))
    if settings.is_seeded:
        spelled["random_state"] = digest(canonical(GeneratorRecord.store(settings.rng)["bits"]))
    for name, operator in vars(settings.toolbox).items():
        if name != "map" and _spell(operator) != _spell(defaults.get(name)):
            spelled[f"toolbox.{name}"] = _spell(operator)
    return spelled


def _identity(problem: Any) -> str | bytes:
    identity = problem.identity() if callable(problem.identity) else None
    if not isinstance(identity, str | bytes):
        raise TypeError("A problem's `identity` must be a method that returns text or bytes.")
    return identity


def _spell(value: Any) -> str:
    """Spell a setting the same in every process: plain values in full, others by their name."""
    if isinstance(value, np.ndarray | np.generic):
        return _spell(value.tolist())
    if value is None or isinstance(value, str | int):
        return repr(value)
    if isinstance(value, numbers.Real):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_spell, value))}]"
    if isinstance(value, dict):
        return _spell_call("dict", (), {_spell(key): item for key, item in value.items()})
    if isinstance(value, partial):
        return _spell_operator(value.func, value.args, value.keywords)
    if inspect.isroutine(value) or inspect.isclass(value):
        return _spell_operator(value, (), {})
    # A user's own record may hold counters and caches, which are no settings.
    if is_dataclass(value) and type(value).__module__.startswith("neurodiverse."):
        values = {field.name: getattr(value, field.name) for field in fields(value) if field.repr}
        return _spell_call(type(value).__name__, (), values)
    return type(value).__name__


def _spell_operator(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> str:
    if isinstance(function, partial):
        return _spell_operator(function.func, function.args + args, function.keywords | keywords)
    if inspect.isfunction(function) and function.__module__ == deap_compat.__name__:
        lifted = inspect.getclosurevars(function).nonlocals
        return _spell_operator(lifted["operator"], args, lifted["settings"] | keywords)
    return _spell_call(getattr(function, "__name__", type(function).__name__), args, keywords)


def _spell_call(name: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> str:
    named = (f"{key}={_spell(keywords[key])}" for key in sorted(keywords))
    return f"{name}({', '.join([*map(_spell, args), *named])})"
