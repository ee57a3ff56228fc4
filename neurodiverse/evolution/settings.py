"""What shapes a run, and how it is spelled so that a later process can compare it."""

import inspect
import json
import numbers
from dataclasses import dataclass, fields, is_dataclass
from functools import partial
from typing import Any

import numpy as np
from deap.base import Toolbox

from neurodiverse.evolution import deap_compat
from neurodiverse.evolution.conditions import Condition
from neurodiverse.evolution.selection import select_best
from neurodiverse.evolution.signature import Signature
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.evolution.toolbox import default_toolbox, refine_weights
from neurodiverse.problems import Problem, Scorer, Supervised
from neurodiverse.storage import canonical, digest

DATA = "the problem's data"
DIGESTED = (DATA, "signature", "random_state")
"""The settings whose spelling tells a reader nothing."""


@dataclass(frozen=True, eq=False)
class Settings:
    """The arguments of `evolve` that decide its course, checked and with defaults filled in."""

    problem: Problem
    condition: Condition
    space: SearchSpace
    population_size: int
    refine: bool
    signature: Signature | None
    toolbox: Toolbox
    rng: np.random.Generator
    is_seeded: bool

    @property
    def evaluate(self) -> Scorer:
        """What scores networks, without changing them."""
        evaluate: Scorer = _bare(getattr(self.toolbox, "evaluate", self.problem.evaluate))
        return evaluate

    @property
    def ignores_losers(self) -> bool:
        """Whether no user's code sees, or depends on, the errors of children that die at once."""
        is_table = getattr(self.evaluate, "__func__", None) is Supervised.evaluate
        return is_table and _bare(self.toolbox.survive) is select_best

    @property
    def refines_by_gradients(self) -> bool:
        """Whether children go through the default ``refine``, with whatever settings."""
        operator = self.toolbox.refine
        while isinstance(operator, partial):  # each registration wraps it once more
            operator = operator.func
        return self.refine and operator is refine_weights

    def spelled(self) -> dict[str, str]:
        """Spell each setting, before the run draws from `rng`. Those not given are left out."""
        problem, space, defaults = self.problem, self.space, vars(default_toolbox())
        spelled = {
            "problem": type(problem).__name__,
            "n_inputs": spell(space.n_inputs),
            "n_outputs": spell(space.n_outputs),
            "condition": spell(self.condition),
            "population_size": spell(self.population_size),
            "min_hidden": spell(space.min_hidden),
            "max_hidden": spell(space.max_hidden),
            "refine": spell(self.refine),
            "functions": spell(space.pool.functions.activations + space.pool.functions.outputs),
        }
        if space.recurrent:
            spelled["recurrent"] = spell(True)
        if hasattr(problem, "identity"):
            spelled[DATA] = digest(_identity(problem))
        if self.signature is not None:
            spelled["signature"] = digest(spell(self.signature))
        if self.is_seeded:
            spelled["random_state"] = digest(canonical(generator_state(self.rng)["bits"]))
        for name, operator in vars(self.toolbox).items():
            if name != "map" and spell(operator) != spell(defaults.get(name)):
                spelled[f"toolbox.{name}"] = spell(operator)
        return spelled


def _bare(operator: Any) -> Any:
    """Remove the wrapper of a toolbox's operator, unless it binds arguments."""
    is_bare = isinstance(operator, partial) and not (operator.args or operator.keywords)
    return operator.func if is_bare else operator


def _identity(problem: Any) -> str | bytes:
    identity = problem.identity() if callable(problem.identity) else None
    if not isinstance(identity, str | bytes):
        raise TypeError("A problem's `identity` must be a method that returns text or bytes.")
    return identity


def generator_state(rng: np.random.Generator) -> dict[str, Any]:
    """Return all that a generator's later draws and children depend on, as JSON values."""
    bits = rng.bit_generator
    state = {"bits": bits.state, "seeds": getattr(bits.seed_seq, "state", None)}
    return dict(json.loads(json.dumps(state, default=lambda array: np.asarray(array).tolist())))


def spell(value: Any) -> str:
    """Spell a setting the same in every process: plain values in full, others by their name."""
    if isinstance(value, np.ndarray | np.generic):
        return spell(value.tolist())
    if value is None or isinstance(value, str | int):
        return repr(value)
    if isinstance(value, numbers.Real):
        return repr(float(value)).removesuffix(".0")
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(spell, value))}]"
    if isinstance(value, dict):
        return _spell_call("dict", (), {spell(key): item for key, item in value.items()})
    if isinstance(value, partial):
        return _spell_operator(value.func, value.args, value.keywords)
    if inspect.isroutine(value) or inspect.isclass(value):
        return _spell_operator(value, (), {})
    # A user's own record may hold counters and caches, which are no settings.
    if is_dataclass(value) and type(value).__module__.startswith("neurodiverse."):
        values = {field.name: getattr(value, field.name) for field in fields(value)}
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
    named = (f"{key}={spell(keywords[key])}" for key in sorted(keywords))
    return f"{name}({', '.join([*map(spell, args), *named])})"
