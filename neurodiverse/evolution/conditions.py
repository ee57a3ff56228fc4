"""Conditions: the pool that a run starts with, and in what order and when it grows."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from types import MappingProxyType
from typing import Literal

import numpy as np
from deap.tools import Logbook

from neurodiverse.checks import check_choice, check_integer, check_number
from neurodiverse.evolution.pool import Pool
from neurodiverse.evolution.signature import Signature
from neurodiverse.functions import FunctionSet

_RADIAL_PAIRS = (("euclidean", "gaussian"), ("euclidean", "gaussian_ii"))


@dataclass(frozen=True)
class Interval:
    """A trigger that grows the pool at a fixed pace.

    Parameters
    ----------
    generations : int, default 20
        The pool grows after every so many generations.
    """

    generations: int = 20

    def __post_init__(self) -> None:
        check_integer("generations", self.generations, 1)

    def is_due(self, logbook: Logbook) -> bool:
        """Tell whether the next generation gets a larger pool."""
        generation: int = logbook[-1]["gen"]
        return generation > 0 and generation % self.generations == 0


@dataclass(frozen=True)
class Stagnation:
    """A trigger that grows the pool when the best error stalls.

    Parameters
    ----------
    patience : int, default 5
        The number of generations to look back, all of them made with the present pool.
    tolerance : float, default 0.01
        The error has stalled if it fell by no more than this share over those generations.
    """

    patience: int = 5
    tolerance: float = 0.01

    def __post_init__(self) -> None:
        check_integer("patience", self.patience, 1)
        check_number("tolerance", self.tolerance, 0, 1)

    def is_due(self, logbook: Logbook) -> bool:
        """Tell whether the next generation gets a larger pool."""
        if len(logbook) <= self.patience or logbook[-self.patience]["pool"] != logbook[-1]["pool"]:
            return False
        before, now = logbook[-self.patience - 1]["error"], logbook[-1]["error"]
        return bool(before - now <= self.tolerance * abs(before))


@dataclass(frozen=True)
class Condition:
    """How the pool starts and grows. The choices are independent; `CONDITIONS` has presets.

    Parameters
    ----------
    start : {"all", "joint", "disjoint", "radial"}, default "all"
        Every pair; the likeliest pairs; every pair of the likeliest activations and outputs; or
        Euclidean distance with the two Gaussians.
    size : int, default 3
        How many of the likeliest a joint or disjoint start takes.
    order : {"random", "likelihood", "error"}, default "random"
        Which activation and output a step adds: any; those of the likeliest pairs that bring a
        new one; or those with the lowest associated error.
    trigger : Interval or Stagnation or None, default Interval(20)
        When the pool grows; with None it never does.
    """

    start: Literal["all", "joint", "disjoint", "radial"] = "all"
    size: int = 3
    order: Literal["random", "likelihood", "error"] = "random"
    trigger: Interval | Stagnation | None = Interval(20)

    def __post_init__(self) -> None:
        check_choice("start", self.start, ("all", "joint", "disjoint", "radial"))
        check_integer("size", self.size, 1)
        check_choice("order", self.order, ("random", "likelihood", "error"))
        if not isinstance(self.trigger, Interval | Stagnation | None):
            raise TypeError(f"trigger must be Interval(), Stagnation() or None: {self.trigger!r}.")

    @property
    def needs_signature(self) -> bool:
        """Whether the start or the order comes from a signature."""
        if self.start == "radial":
            return self.order != "random" and self.trigger is not None
        return self.start != "all"

    def first_pool(self, functions: FunctionSet, signature: Signature | None) -> Pool:
        """Return the pool of the first generation."""
        if self.start == "all":
            return Pool.full(functions)
        if self.start == "radial":
            return Pool(functions, _RADIAL_PAIRS)
        known = self._require(signature)
        if self.start == "joint":
            return Pool(functions, tuple(known.pairs()[: self.size]))
        likeliest = known.activations()[: self.size], known.outputs()[: self.size]
        return Pool(functions, tuple(product(*likeliest)))

    def is_due(self, pool: Pool, logbook: Logbook) -> bool:
        """Tell whether the next generation gets a larger pool."""
        return not pool.is_full and self.trigger is not None and self.trigger.is_due(logbook)

    def grow(self, pool: Pool, signature: Signature | None, rng: np.random.Generator) -> Pool:
        """Return the pool after one step of complexification."""
        if self.order == "random":
            activations, outputs = pool.functions.activations, pool.functions.outputs
            return pool.grown(
                rng.permutation(activations).tolist(), rng.permutation(outputs).tolist()
            )
        known = self._require(signature)
        if self.order == "likelihood":
            return pool.grown(*zip(*known.pairs(), strict=True))
        return pool.grown(known.activations("error"), known.outputs("error"))

    def _require(self, signature: Signature | None) -> Signature:
        if signature is None:
            raise ValueError(f"{self} needs a signature.")
        return signature


CONDITIONS: Mapping[str, Condition] = MappingProxyType(
    {
        "All": Condition("all"),
        "JSI": Condition("joint", 3, "random", Interval(20)),
        "DSI": Condition("disjoint", 3, "random", Interval(20)),
        "RBFI": Condition("radial", trigger=Interval(20)),
        "JSI-R": Condition("joint", 1, "random", Interval(10)),
        "JSI-FB": Condition("joint", 1, "likelihood", Interval(10)),
        "DSI-R": Condition("disjoint", 1, "random", Interval(10)),
        "DSI-FB": Condition("disjoint", 1, "error", Interval(10)),
        "JSI-S": Condition("joint", 1, "likelihood", Stagnation()),
        "DSI-S": Condition("disjoint", 1, "error", Stagnation()),
    }
)
"""The named conditions: the thesis's eight, and two that grow on stagnation."""


def condition_name(name: str) -> str:
    """Return a preset's name as `CONDITIONS` spells it, given it in any letter case."""
    spelled = {known.lower(): known for known in CONDITIONS}.get(str(name).lower(), name)
    check_choice("condition", spelled, CONDITIONS)
    return spelled
