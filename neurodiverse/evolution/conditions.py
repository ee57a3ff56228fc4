"""Conditions: the pool that a run starts with, and in what order and when it grows."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from numbers import Real
from types import MappingProxyType
from typing import Any

import numpy as np
from deap.tools import Logbook

from neurodiverse.checks import check_choice, check_integer, check_number
from neurodiverse.evolution.pool import Pair, Pool
from neurodiverse.evolution.signature import Signature
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.functions import FunctionSet
from neurodiverse.storage import digest

_RADIAL_PAIRS = (("euclidean", "gaussian"), ("euclidean", "gaussian_ii"))
# What probes and first networks are made of, before any trial has been held.
_GENERAL_PAIRS = (
    ("inner_product", "tanh"),
    ("inner_product", "sine"),
    ("soft_product", "identity"),
    ("scaled_distance", "gaussian"),
)
_STARTS = "all", "joint", "disjoint", "radial", "fitted"
_ORDERS = "random", "likelihood", "error", "evidence"
_COMPLETE = "all", "fitted"  # starts after which no order needs a sample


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


type Trigger = Callable[[Logbook], bool]
type Order = Callable[[Pool, Signature | None, np.random.Generator], Iterable[Pair]]


@dataclass(frozen=True)
class Condition:
    """How the pool starts and grows. The choices are independent; `CONDITIONS` has presets.

    Parameters
    ----------
    start : {"all", "joint", "disjoint", "radial", "fitted"} or list of pairs, default "all"
        Every pair; the likeliest pairs of a sampled signature; every pair of its likeliest
        activations and outputs; Euclidean distance with the two Gaussians; the winners of trials,
        whose network the search then starts from; or these (activation, output) pairs.
    size : int, default 3
        How many of the likeliest a start takes, and how many pairs each trial admits.
    order : {"random", "likelihood", "error", "evidence"}, list of pairs or callable
        What a step adds. By default it is any activation and output; or else those of the likeliest
        pairs that bring a new one; those with the lowest associated error; the winners of trials on
        what is still unexplained; or the first new pair of a list. A function
        ``order(pool, signature, rng)`` returns such a list, and `signature` may be None.
    trigger : Interval, Stagnation, callable or None, default Interval(20)
        When the pool grows; with None it never does. A function ``trigger(logbook)`` is asked after
        each generation.

    Examples
    --------
    >>> import neurodiverse as nd
    >>> own = nd.Condition(
    ...     start=[("inner_product", "tanh")],
    ...     order=[("product", "identity"), ("inner_product", "sine")],
    ...     trigger=lambda logbook: logbook[-1]["gen"] == 2,
    ... )
    >>> problem = nd.Supervised([[0], [1], [2]], [0, 1, 0])
    >>> nd.evolve(problem, condition=own, generations=5).pool.pairs
    (('inner_product', 'tanh'), ('product', 'identity'))
    """

    start: str | Sequence[Pair] = "all"
    size: int = 3
    order: str | Sequence[Pair] | Order = "random"
    trigger: Interval | Stagnation | Trigger | None = Interval(20)

    def __post_init__(self) -> None:
        for name, choices in (("start", _STARTS), ("order", _ORDERS)):
            value = getattr(self, name)
            if isinstance(value, list | tuple):
                object.__setattr__(self, name, _as_pairs(name, value))
            elif not (name == "order" and callable(value)):
                check_choice(name, value, choices)
        check_integer("size", self.size, 1)
        is_function = callable(self.trigger) and not isinstance(self.trigger, type)
        if not (is_function or isinstance(self.trigger, Interval | Stagnation | None)):
            raise TypeError(
                "trigger must be Interval(), Stagnation() or None, or a function of the logbook: "
                f"{self.trigger!r}."
            )

    def __repr__(self) -> str:
        settings = (f"{name}={_spell(value)}" for name, value in vars(self).items())
        return f"Condition({', '.join(settings)})"

    @property
    def has_functions(self) -> bool:
        """Whether the order or the trigger is a function of the user's."""
        return callable(self.order) or callable(self.trigger)

    @property
    def needs_signature(self) -> bool:
        """Whether the start or the order comes from a sampled signature."""
        is_ranked = self.order in ("likelihood", "error") and self.trigger is not None
        return self.start in ("joint", "disjoint") or (is_ranked and self.start not in _COMPLETE)

    @property
    def holds_trials(self) -> bool:
        """Whether the start or the order comes from fitting each pair to the residuals."""
        return self.start == "fitted" or self.order == "evidence"

    def check_functions(self, functions: FunctionSet) -> None:
        """Refuse functions that lack a pair which this condition names."""
        for pairs in (_RADIAL_PAIRS if self.start == "radial" else self.start, self.order):
            if isinstance(pairs, tuple):
                Pool(functions, pairs)

    def first_pool(self, functions: FunctionSet, signature: Signature | None) -> Pool:
        """Return the pool of the first generation."""
        if not isinstance(self.start, str):
            return Pool(functions, tuple(self.start))
        if self.start == "radial":
            return Pool(functions, _RADIAL_PAIRS)
        full = Pool.full(functions)
        if self.start == "all":
            return full
        if self.start == "fitted" and signature is None:
            return Pool(functions, tuple(filter(full.__contains__, _GENERAL_PAIRS)) or full.pairs)
        known = self._require(signature)
        if self.start != "disjoint":
            return Pool(functions, tuple(known.pairs()[: self.size]))
        likeliest = known.activations()[: self.size], known.outputs()[: self.size]
        return Pool(functions, tuple(product(*likeliest)))

    def space_for(self, space: SearchSpace, pool: Pool, signature: Signature | None) -> SearchSpace:
        """Return a space with a pool, whose odds follow the signature if that comes from trials."""
        odds = signature.odds(pool) if signature and self.holds_trials else None
        return replace(space, pool=pool, odds=odds)

    def is_due(self, pool: Pool, logbook: Logbook) -> bool:
        """Tell whether the next generation gets a larger pool, or else further trials."""
        if self.trigger is None or (pool.is_full and self.order != "evidence"):
            return False
        return bool(
            self.trigger(logbook) if callable(self.trigger) else self.trigger.is_due(logbook)
        )

    def grow(self, pool: Pool, signature: Signature | None, rng: np.random.Generator) -> Pool:
        """Return the pool after one step of complexification.

        Where no trials can be held, or while they do not pay, the order "evidence" follows the
        signature's likelihood.
        """
        if pool.is_full:
            return pool
        if not isinstance(self.order, str):
            ranked = self.order(pool, signature, rng) if callable(self.order) else self.order
            return pool.joined([one for one in _as_pairs("order", ranked) if one not in pool][:1])
        if self.order == "random" or (signature is None and self.holds_trials):
            activations, outputs = pool.functions.activations, pool.functions.outputs
            return pool.grown(
                rng.permutation(activations).tolist(), rng.permutation(outputs).tolist()
            )
        known = self._require(signature)
        if self.order == "error":
            return pool.grown(known.activations("error"), known.outputs("error"))
        return pool.grown(*zip(*known.pairs(), strict=True))

    def _require(self, signature: Signature | None) -> Signature:
        if signature is None:
            raise ValueError(f"{self} needs a signature.")
        return signature


def _spell(value: Any) -> str:
    """Spell a setting so that a folder or a checkpoint knows it again, and so with no address."""
    if isinstance(value, partial):
        return f"{_spell(value.func)}({_plain([*value.args, *value.keywords.values()])})"
    if inspect.isfunction(value):
        code, outer = value.__code__, inspect.getclosurevars(value)
        known = [*code.co_consts, *(value.__defaults__ or ()), *outer.nonlocals.values()]
        return f"{value.__name__}#{digest(code.co_code.hex() + _plain(known))[:6]}"
    return getattr(value, "__name__", type(value).__name__) if callable(value) else repr(value)


def _plain(values: list[Any]) -> str:
    return ", ".join(repr(one) for one in values if isinstance(one, str | Real | tuple))


def _as_pairs(name: str, items: Any) -> tuple[Pair, ...]:
    pairs = []
    for item in items if isinstance(items, Iterable) else [items]:
        match item:
            case (str(activation), str(output)):
                pairs.append((activation, output))
            case _:
                raise TypeError(
                    f"{name} must give pairs of names, such as ('inner_product', 'tanh'), "
                    f"not {item!r:.200}."
                )
    return tuple(dict.fromkeys(pairs))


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
        "Adaptive": Condition("fitted", 3, "evidence", Stagnation(2, 0.2)),
    }
)
"""The named conditions: the thesis's eight, two that grow on stagnation, and Adaptive."""


def condition_name(name: str) -> str:
    """Return a preset's name as `CONDITIONS` spells it, given it in any letter case."""
    spelled = {known.lower(): known for known in CONDITIONS}.get(str(name).lower(), name)
    check_choice("condition", spelled, CONDITIONS)
    return spelled
