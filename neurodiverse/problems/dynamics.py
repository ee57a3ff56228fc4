"""A user's ``reset``, ``step`` and ``observe``, checked and compiled for a block of episodes.

The same two functions start and advance a block as plain Python and as compiled routines. Plain
Python gives errors that a user can read, and shows that the compiled code computes the same.
"""

import hashlib
import inspect
import math
import numbers
import random
import re
from collections.abc import Callable, Iterator
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import is_jitted, overload_method

from neurodiverse.checks import signature_of
from neurodiverse.jit import Routine, checked, frozen, kernel, routine
from neurodiverse.problems.agents import RANDOM_EPISODE, RANDOM_STEPS, Choice, Doubles, Range
from neurodiverse.randomness import Stream, below, uniform
from neurodiverse.simd import call
from neurodiverse.simd.scalars import (
    BLOCK,
    SUBSTITUTES,
    for_each_lane,
    read_lane,
    skip_items,
    write_lane,
)

# A block's first rows. The rest of the action follows, then the state, and last the observation.
LIVE, TOTAL, LENGTH, ACTION = range(4)

_SIGNATURE = types.void(types.CPointer(types.float64), types.CPointer(types.uint64))
_VOCABULARY = (
    "Use numbers, tuples, if, for, while, the functions of math and NumPy, and plain functions of "
    "your own. Constants may be numbers, tuples, named tuples or arrays"
)


class Random(NamedTuple):
    """An episode's random numbers, one at a time, under the names that NumPy's generator has."""

    stream: Any

    def random(self) -> float:
        """Draw from [0, 1)."""
        return uniform(self.stream)

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        """Draw from [low, high)."""
        return low + (high - low) * uniform(self.stream)

    def normal(self, loc: float = 0.0, scale: float = 1.0) -> float:
        """Draw from a normal distribution, by the method of Box and Muller."""
        radius = math.sqrt(-2 * math.log(1 - uniform(self.stream)))
        return loc + scale * radius * math.cos(2 * math.pi * uniform(self.stream))

    def integers(self, low: int, high: int | None = None) -> int:
        """Draw a whole number from [low, high), or from [0, low)."""
        if high is None:
            return below(self.stream, low)
        return low + below(self.stream, high - low)


def _compile_method(method: Callable[..., Any]) -> None:
    def choose(self: Any, *args: Any, **kwargs: Any) -> Any:
        return method if self.instance_class is Random else None

    choose.__signature__ = inspect.signature(method)  # type: ignore[attr-defined]
    options = {"forceinline": True}
    overload_method(types.BaseNamedTuple, method.__name__, jit_options=options)(choose)


# In compiled code, these names then hide the fields of any named tuple.
for _method in (Random.random, Random.uniform, Random.normal, Random.integers):
    _compile_method(_method)


class Dynamics:
    """Compiled episodes.

    Attributes
    ----------
    functions : tuple
        Frozen copies of ``reset``, ``step`` and ``observe``.
    start, advance : Routine
        They take a block and its lanes' random streams, and touch only the live lanes.
    n_rows, n_observed : int
        The rows of a block, and how many of them hold the observation.
    seen : float64 array of shape (n_steps, n_observed)
        The observations of some random play.
    """

    def __init__(
        self, reset: Any, step: Any, observe: Any, actions: Choice | Range, max_steps: int
    ) -> None:
        self.functions = (
            _prepare(reset, "reset(rng)"),
            _prepare(step, "step(state, action)", "step(state, action, rng)"),
            _prepare(observe or _whole_state, "observe(state)"),
        )
        self._actions, self._max_steps = actions, max_steps
        with np.errstate(all="ignore"):
            state, observation = self._try_once()
        self.n_observed = len(observation)
        self._first_state = ACTION + (actions.n_outputs if isinstance(actions, Range) else 1)
        self.n_rows = self._first_state + len(state) + self.n_observed
        self._plain = self._block_functions(state, observation)
        self.start, self.advance = map(_compile, self._plain)
        self.seen = self._play_at_random()

    def __reduce__(self) -> tuple[Any, ...]:
        return Dynamics, (*self.functions, self._actions, self._max_steps)

    def digest(self) -> str:
        """Hash the functions' instructions, and the helpers and constants that they use."""
        return hashlib.sha256("\n".join(_describe(self.functions, set())).encode()).hexdigest()

    def explain(self, block: Doubles, streams: Stream, is_start: bool) -> Exception:
        """Return the error for a block in which a routine raised an exception."""
        error = RuntimeError("The simulator raised an exception during an episode.")
        try:
            with np.errstate(all="ignore"):
                self._plain[not is_start](block.ravel(), streams)
        except Exception as cause:
            error = RuntimeError(f"The simulator raised {cause!r} during an episode.")
            error.__cause__ = cause
        return error

    def _try_once(self) -> tuple[Any, Any]:
        """Check what each function returns; return a state and an observation."""
        (reset, step, observe), actions = self.functions, self._actions
        rng = Random(np.zeros(1, np.uint64))
        state = _as_numbers(_try("reset", reset, rng), "reset must return the state")
        observation = _as_numbers(_try("observe", observe, state), "observe must return its result")
        action = 0 if isinstance(actions, Choice) else actions.low.tolist()
        arguments = state, tuple(action) if isinstance(action, list) else action, rng
        outcome = _try("step", step, *arguments[: 2 + _takes_rng(step)])
        if not (
            isinstance(outcome, tuple)
            and len(outcome) == 3
            and isinstance(outcome[1], numbers.Real | np.bool_)
            and isinstance(outcome[2], bool | np.bool_)
        ):
            raise ValueError(
                "step must return (state, reward, terminated): a tuple, a number, and True or "
                f"False. It returned {outcome!r:.200}."
            )
        if len(after := _as_numbers(outcome[0], "step must return the new state")) != len(state):
            raise ValueError(
                f"reset returns a state of {len(state)} numbers, but step one of {len(after)}."
            )
        return state, observation

    def _block_functions(self, like: Any, like_seen: Any) -> tuple[Callable[..., None], ...]:
        """Return what starts a block's episodes, and what takes a step in each."""
        reset, step, observe = self.functions
        first_state, first_seen = self._first_state, self.n_rows - self.n_observed
        read_action, like_counts = _action_reader(self._actions), (0.0, 0.0, 0.0)
        if not _takes_rng(own := step):
            step = checked(lambda state, action, rng: own(state, action))

        @checked
        def record(block: Any, lane: int, state: Any, total: Any, length: Any, ends: Any) -> None:
            write_lane(block, first_state, lane, state, like)
            state = read_lane(block, first_state, lane, like)
            write_lane(block, first_seen, lane, observe(state), like_seen)
            is_sound = _is_finite(state) & _is_finite(read_lane(block, first_seen, lane, like_seen))
            total = total if is_sound else math.nan
            is_live = (abs(total) < math.inf) & (not ends)
            write_lane(block, LIVE, lane, (is_live, total, length), like_counts)

        @checked
        def start(lane: int, block: Any, streams: Any) -> None:
            if block[LIVE * BLOCK + lane]:
                record(block, lane, reset(Random(skip_items(streams, lane))), 0.0, 0.0, False)

        @checked
        def advance(lane: int, block: Any, streams: Any) -> None:
            is_live, total, length = read_lane(block, LIVE, lane, like_counts)
            if is_live:
                state, stream = read_lane(block, first_state, lane, like), skip_items(streams, lane)
                after, reward, ends = step(state, read_action(block, lane), Random(stream))
                record(block, lane, after, total + reward, length + 1, ends)

        return _in_all_lanes(start), _in_all_lanes(advance)

    def _play_at_random(self) -> Doubles:
        """Return the observations of whole episodes with random actions."""
        rng, actions = np.random.default_rng(0), self._actions
        seen: list[Doubles] = []
        for _ in range(RANDOM_STEPS // BLOCK):
            block = np.zeros((self.n_rows, BLOCK))
            block[LIVE], streams = 1, rng.integers(2**64, size=BLOCK, dtype=np.uint64)
            for time in range(1 + min(self._max_steps, RANDOM_EPISODE)):
                block[ACTION : self._first_state] = (
                    rng.integers(actions.n, size=BLOCK)
                    if isinstance(actions, Choice)
                    else rng.uniform(actions.low, actions.high, (BLOCK, actions.n_outputs)).T
                )
                was_live = block[LIVE] > 0
                self._run_both_ways(block, streams, is_start=time == 0)
                seen.extend(block[-self.n_observed :, was_live & np.isfinite(block[TOTAL])].T)
                if not block[LIVE].any():
                    break
            if block[LENGTH].max() <= 1 and not np.isfinite(block[TOTAL]).any():
                raise ValueError(
                    "The state, observation or reward is NaN or infinite by the first step of "
                    "every episode."
                )
            if len(seen) >= RANDOM_STEPS:
                break
        return np.array(seen)

    def _run_both_ways(self, block: Doubles, streams: Stream, is_start: bool) -> None:
        """Start or advance a block, and require the same outcome from plain Python."""
        plain, plain_streams = block.copy(), streams.copy()
        if _run((self.start if is_start else self.advance).address, block, streams):
            raise self.explain(plain, plain_streams, is_start)
        plain[LIVE] *= (is_finite := np.isfinite(block[TOTAL]))  # math would raise on the others
        name = "reset" if is_start else "step"
        with np.errstate(all="ignore"):
            _try(name, self._plain[not is_start], plain.ravel(), plain_streams)
        found, wanted = block[:, is_finite], plain[:, is_finite]
        # Loose, since a chaotic step magnifies rounding.
        if (np.abs(found - wanted) <= 1e-6 * (1 + np.abs(wanted).max(axis=0))).all():
            return
        raise ValueError(
            f"{name} or observe gives other numbers when compiled than in plain Python. They may "
            "depend only on their arguments and on constants. Compiled integers have 64 bits, and "
            "a negative power of one is 0."
        )


def _whole_state(state: Any) -> Any:
    return state


@checked
def _is_finite(values: Any) -> Any:
    return sum(values) * 0 == 0


@kernel
def _run(address: int, block: Doubles, streams: Stream) -> Any:
    return call(address, (block, streams))


def _prepare(function: Any, *forms: str) -> Any:
    """Check that a function can be called in one of some forms, and freeze it."""
    name, function = forms[0].partition("(")[0], _substitute(function)
    if not inspect.isfunction(function):
        raise TypeError(f"{name} must be a plain Python function, not {function!r:.100}.")
    signature = signature_of(function)
    try:
        signature.bind(*forms[-1 if _takes_rng(function) else 0].split(","))
    except TypeError:
        raise TypeError(f"{name} must be {' or '.join(forms)}, not {name}{signature}.") from None
    return frozen(function, checked, _substitute)


def _takes_rng(step: Any) -> bool:
    """Tell whether there is a third parameter that is not a constant, such as ``dt=0.1``."""
    third = list(signature_of(step).parameters.values())[2:3]
    return any(one.default is one.empty or one.name == "rng" for one in third)


def _substitute(value: Any) -> Any:
    """Return what compiled code uses for a value that a user's function refers to."""
    owner = getattr(value, "__self__", value) if callable(value) else value
    generators = random.Random, np.random.RandomState, np.random.Generator
    if value is random or value is np.random or isinstance(owner, generators):
        raise ValueError(
            "Episodes could not be repeated with random numbers from elsewhere. Draw them from "
            "the argument rng, as in reset(rng) and step(state, action, rng)."
        )
    if is_jitted(value):
        return value.py_func
    return next((new for old, new in SUBSTITUTES.items() if old is value), value)


def _try(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        hint = ""
        if "Random" in str(error):
            hint = " rng has random, uniform, normal and integers, which draw one number at a time."
        elif "indices" in str(error):
            hint = " The numbers of a state are floats, so index with int(x)."
        raise ValueError(f"{name} raised {error!r}.{hint}") from error


def _as_numbers(values: Any, demand: str) -> Any:
    """Require a tuple of numbers, and return one of its kind with floats."""
    if not (
        isinstance(values, tuple)
        and values
        and all(isinstance(value, numbers.Real | np.bool_) for value in values)
    ):
        raise ValueError(
            f"{demand} as a tuple of numbers, such as (x, speed) or (x,), not {values!r:.200}."
        )
    return getattr(values, "_make", tuple)(map(np.float64, values))


def _action_reader(actions: Choice | Range) -> Callable[[Any, int], Any]:
    """Return what reads a lane's action as `step` takes it: an int, a float or a tuple."""
    if isinstance(actions, Choice):
        return checked(lambda block, lane: int(block[ACTION * BLOCK + lane]))
    if not actions.low.ndim:
        return checked(lambda block, lane: block[ACTION * BLOCK + lane])
    like = (0.0,) * actions.n_outputs
    return checked(lambda block, lane: read_lane(block, ACTION, lane, like))


def _in_all_lanes(function: Callable[..., None]) -> Callable[..., None]:
    def run(block: Any, streams: Any) -> None:
        for_each_lane(function, (block, streams))

    return run


def _compile(function: Callable[..., None]) -> Routine:
    try:
        return routine(_SIGNATURE, function, around=function)
    except Exception as error:  # numba also raises many of Python's own
        raise ValueError(
            f"The simulator cannot be compiled: {_cause(error)}\n{_VOCABULARY}."
        ) from error


def _cause(error: Exception) -> str:
    """Pick the innermost complaint, and the line that it is about, from numba's long report."""
    report = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    complaint = re.split(r"Failed in \w+ mode pipeline.*\n", report)[-1].strip() or repr(error)
    place = re.search(r'File "(.*)", line (\d+):\n(?:.*\n)*?(.*)\n\s*\^', complaint)
    lines = [line.strip(" >") for line in complaint.splitlines() if line.strip()]
    cause = " ".join(lines[:2]) if lines[0].endswith(":") else lines[0]
    if "write_lane" in cause:
        return "each path through a function must return a tuple of as many numbers."
    if "unify" in cause.lower():
        cause += ". Every path must give the same kind of value; in a named tuple, write 0.0 for 0."
    if place and place[1] != __file__:
        return f"{cause}\n  {place[1]}, line {place[2]}: {place[3].strip()}"
    return cause


def _describe(value: Any, met: set[Any]) -> Iterator[str]:
    """Spell out a frozen value, without the addresses, files and lines that differ between runs."""
    parts: Any = ()
    if isinstance(value, tuple):
        yield f"{len(value)} {getattr(value, '_fields', '')}"
        parts = value
    elif isinstance(value, ModuleType):
        parts = [item for item in vars(value).items() if not item[0].startswith("__")]
    elif isinstance(value, CodeType):
        parts = value.co_code, value.co_names, value.co_consts
    elif isinstance(value, np.ndarray):
        yield repr(value.tolist())
    elif inspect.isfunction(value) and "__file__" not in value.__globals__ and value not in met:
        met.add(value)
        used = sorted(item for item in value.__globals__.items() if not item[0].startswith("__"))
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        parts = value.__code__, value.__defaults__, value.__kwdefaults__, *used, *cells
    else:
        yield re.sub(r" at 0x\w+", "", getattr(value, "__name__", None) or repr(value))
    for part in parts:
        yield from _describe(part, met)
