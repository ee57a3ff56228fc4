"""Users' own functions: registering them, and carrying them to other processes."""

import inspect
import threading
from collections.abc import Iterable
from types import CellType, FunctionType
from typing import Any, TypeVar

import cloudpickle
import numpy as np
from numba.core.errors import NumbaError

from neurodiverse.functions import compiled, trials
from neurodiverse.functions.activations import ACTIVATIONS
from neurodiverse.functions.outputs import OUTPUTS
from neurodiverse.functions.records import Definition, Function, Registry
from neurodiverse.functions.slopes import Back, to_centre, to_input, to_weight
from neurodiverse.jit import inline
from neurodiverse.simd import Lanes

D = TypeVar("D", bound=Definition)

_VOCABULARY = (
    "Use + - * /, ** with a whole number, comparisons, &, |, abs, and NumPy's where, minimum, "
    "maximum, abs, sqrt, rint, exp, log, sin, cos and tanh"
)
_REGISTERING = threading.RLock()  # a worker's threads may all receive a function at once


def register_output(
    function: D, derivative: Definition | None = None, *, name: str | None = None
) -> D:
    """Add an output function to those that neurons may use. It is checked and compiled now.

    Parameters
    ----------
    function : callable
        ``function(a, shape)``, where `a` is the neuron's ``gain * activation + bias`` for many rows
        at once, and `shape` is one more number that evolves. Write it with arithmetic, comparisons
        and NumPy's ``where``, ``minimum``, ``maximum``, ``abs``, ``sqrt``, ``rint``, ``exp``,
        ``log``, ``sin``, ``cos`` and ``tanh``. The exports read their formula from it.
    derivative : callable, optional
        ``derivative(a, shape)``, the slope by `a`. Refinement and the estimators need it.
    name : str, optional
        By default the function's own.

    Returns
    -------
    callable
        `function`, so that this can be a decorator.
    """
    _register(OUTPUTS.kind, name, function, derivative)
    return function


def register_activation(
    function: D, derivative: Definition | None = None, *, name: str | None = None
) -> D:
    """Add an activation to those that neurons may use. It is checked and compiled now.

    Parameters
    ----------
    function : callable
        ``function(x, w, c, n)``, where ``x[i]``, ``w[i]`` and ``c[i]`` are the input, weight and
        centre of link ``i`` in ``range(n)``, and ``n >= 1``. Write it as for `register_output`.
    derivative : callable, optional
        ``derivative(x, w, c, n, i, a)``, which is also given the function's value `a`, and returns
        the slopes by ``x[i]``, ``w[i]`` and ``c[i]``. Refinement and the estimators need it.
    name : str, optional
        By default the function's own.

    Returns
    -------
    callable
        `function`, so that this can be a decorator.
    """
    _register(ACTIVATIONS.kind, name, function, derivative)
    return function


def recipes(functions: Iterable[Function]) -> list[bytes]:
    """Return what `revive` needs to register the users' functions among some."""
    return [function.recipe for function in functions if function.recipe]


def revive(recipes: Iterable[bytes]) -> None:
    """Register functions that came from another process, unless they are here already."""
    for recipe in recipes:
        if all(function.recipe != recipe for function in (*ACTIVATIONS, *OUTPUTS)):
            _register(*cloudpickle.loads(recipe))


def _register(kind: str, name: Any, value: Any, derivative: Any) -> None:
    if not inspect.isfunction(value) or not (derivative is None or inspect.isfunction(derivative)):
        raise TypeError(f"An {kind} and its derivative must be plain Python functions.")
    name = value.__name__ if name is None else name
    if not isinstance(name, str) or not name.isidentifier():
        raise ValueError(f"The {kind} needs a name such as name='swish', not {name!r}.")
    registry = ACTIVATIONS if kind == ACTIVATIONS.kind else OUTPUTS
    try:
        with _REGISTERING:
            value, derivative = _frozen(value, {}), _frozen(derivative, {})
            probe = trials.check(registry, value, derivative)
            if not _is_known(registry, name, probe, derivative is not None):
                recipe = cloudpickle.dumps((kind, name, value, derivative))
                _add(registry, name, value, derivative, recipe, probe)
    except NumbaError as error:
        raise ValueError(f"The {kind} {name!r} cannot be compiled. {_VOCABULARY}.") from error
    except ValueError as error:
        raise ValueError(f"The {kind} {name!r} cannot be registered: {error}.") from error


def _is_known(registry: Registry, name: str, probe: tuple[float, ...], has_slopes: bool) -> bool:
    """Tell whether there is nothing to add. Networks rely on a name keeping its meaning."""
    for known in (*ACTIVATIONS, *OUTPUTS):
        if known.name == name:
            if name not in registry.names or not known.is_like(probe):
                raise ValueError("another function has that name, so choose a new one")
            return known.derivative is not None or not has_slopes
    return False


def _add(
    registry: Registry,
    name: str,
    value: Definition,
    derivative: Definition | None,
    recipe: bytes,
    probe: tuple[float, ...],
) -> None:
    is_activation = registry is ACTIVATIONS
    adapt = _pass_back_links if is_activation else _with_fixed_shape
    slopes = derivative and inline(adapt(derivative))
    reads_extra = trials.reads_centres(value) if is_activation else trials.reads_shape(value)
    function = Function(
        name, value, slopes, False, reads_extra, reads_extra and is_activation, recipe, probe
    )
    compiled.add(registry, function)


def _frozen(function: Any, copies: dict[Any, Any]) -> Any:
    """Copy a function, and the helpers that it calls, with the values that their names have now.

    Compiled code keeps those values, so exports and workers must see the same ones.
    """
    if isinstance(function, np.ndarray):
        return function.copy()
    if not inspect.isfunction(function) or str(function.__module__).startswith("numpy"):
        return function
    if function not in copies:
        names, code = inspect.getclosurevars(function), function.__code__
        cells = tuple(CellType() for _ in code.co_freevars)
        copy = FunctionType(code, dict(function.__globals__), None, function.__defaults__, cells)
        copies[function] = inline(copy)
        copy.__globals__.update({key: _frozen(one, copies) for key, one in names.globals.items()})
        for key, cell in zip(code.co_freevars, cells, strict=True):
            cell.cell_contents = _frozen(names.nonlocals[key], copies)
    return copies[function]


def _with_fixed_shape(derivative: Definition) -> Definition:
    def slopes(a: Lanes, shape: float, y: Lanes) -> tuple[Lanes, Lanes]:
        return derivative(a, shape), 0.0

    return slopes


def _pass_back_links(derivative: Definition) -> Definition:
    def pass_back(x: Lanes, w: Lanes, c: Lanes, n: int, a: Lanes, up: Lanes, back: Back) -> None:
        for i in range(n):
            by_input, by_weight, by_centre = derivative(x, w, c, n, i, a)
            to_input(back, i, up * by_input)
            to_weight(back, i, up * by_weight)
            to_centre(back, i, up * by_centre)

    return pass_back
