"""Users' own functions: registering them, and carrying them to other processes.

Compiled code checks nothing, so a definition is first tried in plain NumPy.
"""

import dis
import inspect
import operator
import pickle
import pickletools
import threading
from collections.abc import Iterable
from importlib.util import MAGIC_NUMBER
from typing import Any

import cloudpickle
import numpy as np
from numba.core.errors import NumbaError
from numpy.typing import NDArray

from neurodiverse.functions.builtin import ACTIVATIONS, OUTPUTS
from neurodiverse.functions.records import (
    Back,
    Definition,
    Function,
    Registry,
    to_centre,
    to_input,
    to_weight,
)
from neurodiverse.functions.routines import compile_and_add
from neurodiverse.jit import frozen, inline
from neurodiverse.simd import Lanes

_Values = NDArray[np.float64]

_VOCABULARY = (
    "Use + - * /, ** with a whole number, comparisons, &, |, abs, and NumPy's where, minimum, "
    "maximum, abs, sqrt, rint, exp, log, sin, cos, arcsin and tanh"
)
_REGISTERING = threading.RLock()  # a worker's threads may all receive a function at once

_STEP = 1e-6
_MANY_COUNTS = (*range(1, 41), 64, 65, 257)  # of links, which the values are tried on
_FEW_COUNTS = (1, 2, 3, 8)  # and the derivatives
# Saved files hold probes, so these numbers and the cases must never change.
_ROWS = 12
_SHAPE = 0.7
_PROBED = ((1, 0.03, 0.2), (2, 1.0, _SHAPE), (3, 8.0, 1.5), (8, 300.0, -1.0))  # links, size, shape


def register_output[D: Definition](
    function: D, derivative: Definition | None = None, *, name: str | None = None
) -> D:
    """Add an output function to those that neurons may use. It is checked and compiled now.

    Parameters
    ----------
    function : callable
        ``function(a, shape)``, where `a` is the neuron's ``gain * activation + bias`` for many rows
        at once, and `shape` is one more number that evolves. Write it with arithmetic, comparisons
        and NumPy's ``where``, ``minimum``, ``maximum``, ``abs``, ``sqrt``, ``rint``, ``exp``,
        ``log``, ``sin``, ``cos``, ``arcsin`` and ``tanh``. The exports read their formula from it.
    derivative : callable, optional
        ``derivative(a, shape)``, the derivative by `a`. Refinement and the estimators need it.
    name : str, optional
        By default the function's own.

    Returns
    -------
    callable
        `function`, so that this can be a decorator.
    """
    _register(OUTPUTS.kind, name, function, derivative)
    return function


def register_activation[D: Definition](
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
        the derivatives by ``x[i]``, ``w[i]`` and ``c[i]``. Refinement and the estimators need it.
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


def revive(carried: Iterable[bytes]) -> None:
    """Register functions that came from another process, unless they are here already."""
    for recipe in carried:
        if any(function.recipe == recipe for function in (*ACTIVATIONS, *OUTPUTS)):
            continue
        if _suits_this_python(recipe):
            _register(*cloudpickle.loads(recipe))
            continue
        kind, name = _operands(recipe, str)[:2]
        if not recipes(function for function in _registry(kind) if function.name == name):
            raise ValueError(
                f"The pickle holds the {kind} {name!r} as code for another version of Python. "
                f"First call nd.register_{kind}(function, name={name!r}) with the same function."
            )


def _suits_this_python(recipe: bytes) -> bool:
    """Tell whether a recipe can be loaded: another version's bytecode crashes the interpreter."""
    if not recipe.endswith(pickle.STOP):
        return recipe.endswith(MAGIC_NUMBER)
    # Earlier releases recorded no version, but versions number these instructions differently.
    usual = {dis.opmap["RESUME"], dis.opmap["RETURN_VALUE"]}
    return all(usual <= set(code[::2]) for code in _operands(recipe, bytes)[:1])


def _operands[T](pickled: bytes, kind: type[T]) -> list[T]:
    """Return the values of one type in a pickle, without loading it."""
    return [value for _, value, _ in pickletools.genops(pickled) if isinstance(value, kind)]


def _registry(kind: str) -> Registry:
    return ACTIVATIONS if kind == ACTIVATIONS.kind else OUTPUTS


def _register(kind: str, name: Any, value: Any, derivative: Any) -> None:
    if not inspect.isfunction(value) or not (derivative is None or inspect.isfunction(derivative)):
        raise TypeError(f"An {kind} and its derivative must be plain Python functions.")
    name = value.__name__ if name is None else name
    if not isinstance(name, str) or not name.isidentifier():
        raise ValueError(f"The {kind} needs a name such as name='swish', not {name!r}.")
    registry = _registry(kind)
    try:
        with _REGISTERING:
            value, derivative = frozen(value, inline), derivative and frozen(derivative, inline)
            probe = _check(registry is ACTIVATIONS, value, derivative)
            if not _is_known(registry, name, probe, derivative is not None):
                # pickle ignores the version of the bytecode, which follows its data.
                recipe = cloudpickle.dumps((kind, name, value, derivative)) + MAGIC_NUMBER
                _add(registry, name, value, derivative, recipe, probe)
    except NumbaError as error:
        raise ValueError(f"The {kind} {name!r} cannot be compiled. {_VOCABULARY}.") from error
    except ValueError as error:
        raise ValueError(f"The {kind} {name!r} cannot be registered: {error}.") from error


def _is_known(
    registry: Registry, name: str, probe: tuple[float, ...], has_derivative: bool
) -> bool:
    """Tell whether there is nothing to add. Networks rely on a name keeping its meaning."""
    for known in (*ACTIVATIONS, *OUTPUTS):
        if known.name == name and not known.for_formulas:
            if name not in registry.names or not known.is_like(probe):
                raise ValueError("another function has that name, so choose a new one")
            return known.derivative is not None or not has_derivative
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
    adapted = derivative and inline(adapt(derivative))
    reads_extra = _reads_centres(value) if is_activation else _reads_shape(value)
    function = Function(
        name, value, adapted, False, reads_extra, reads_extra and is_activation, recipe, probe
    )
    compile_and_add(registry, function)
    (OUTPUTS if is_activation else ACTIVATIONS).release(name)


def _with_fixed_shape(derivative: Definition) -> Definition:
    def with_shape(a: Lanes, shape: float, y: Lanes) -> tuple[Lanes, Lanes]:
        return derivative(a, shape), 0.0

    return with_shape


def _pass_back_links(derivative: Definition) -> Definition:
    def pass_back(x: Lanes, w: Lanes, c: Lanes, n: int, a: Lanes, up: Lanes, back: Back) -> None:
        for i in range(n):
            by_input, by_weight, by_centre = derivative(x, w, c, n, i, a)
            to_input(back, i, up * by_input)
            to_weight(back, i, up * by_weight)
            to_centre(back, i, up * by_centre)

    return pass_back


def _check(
    is_activation: bool, value: Definition, derivative: Definition | None
) -> tuple[float, ...]:
    """Require finite values and a right derivative; return values that identify the function."""
    try:
        with np.errstate(all="ignore"):
            for n in _MANY_COUNTS:
                if not np.isfinite(_run(value, *_case(is_activation, n))).all() and n <= 8:
                    raise ValueError("it gives NaN or infinity for some numbers between -4 and 4")
            for n in _FEW_COUNTS if derivative else ():
                _check_derivative(value, derivative, _case(is_activation, n))
            probe = [
                _run(value, *_case(is_activation, n, size), shape=shape)
                for n, size, shape in _PROBED
            ]
    except (TypeError, IndexError, AttributeError, NameError) as error:
        arguments = "x, w, c, n" if is_activation else "a, shape"
        raise ValueError(f"it must take ({arguments}) for many rows at once: {error}") from error
    except ValueError as error:
        if "truth value" in str(error):
            raise ValueError("it works on many rows at once, so use np.where, not `if`") from error
        raise
    return tuple(np.nan_to_num(probe, posinf=0, neginf=0).ravel().tolist())


def _reads_centres(activation: Definition) -> bool:
    """Tell whether an activation depends on its links' centres."""
    x, w, c = _case(True, 8)
    with np.errstate(all="ignore"):
        return not np.array_equal(_run(activation, x, w, c), _run(activation, x, w, c + 0.3))


def _reads_shape(output: Definition) -> bool:
    """Tell whether an output depends on its shape parameter, which may act only as a cut-off."""
    with np.errstate(all="ignore"):
        first, *others = (
            [_run(output, *_case(False, n, size), shape=shape) for n, size, _ in _PROBED]
            for shape in (_SHAPE, 0.0, -1.0, 1.5, -1000.0, 1000.0)
        )
    return not all(np.array_equal(first, other, equal_nan=True) for other in others)


def _case(is_activation: bool, n: int, size: float = 1.0) -> list[_Values]:
    """Return ``[x, w, c]`` for `n` links, or else ``[a]``."""
    scattered = np.sin(np.arange(1.0, 1 + n * (_ROWS + 2)) ** 2).reshape(-1, n)
    x, w, c = 2 * size * scattered[2:].T, scattered[0], scattered[1]
    return [x, w, c] if is_activation else [2 * x[0]]


class _Links:
    """A value for each link, which can be read only as compiled code may."""

    def __init__(self, values: _Values) -> None:
        self._values = values

    def __getitem__(self, i: int) -> Any:
        if not 0 <= operator.index(i) < len(self._values):
            raise IndexError(f"there is no link {i} when n is {len(self._values)}")
        return self._values[i]


def _arguments(*case: _Values, shape: float = _SHAPE) -> tuple[Any, ...]:
    copies = list(map(np.copy, case))  # a definition may work in place
    return (*map(_Links, copies), len(case[0])) if len(case) > 1 else (*copies, shape)


def _run(value: Definition, *case: _Values, shape: float = _SHAPE) -> _Values:
    return np.full(_ROWS, value(*_arguments(*case, shape=shape)), np.float64)


def _check_derivative(value: Definition, derivative: Any, case: list[_Values]) -> None:
    if len(case) == 1:
        claims = [("a", 0, slice(None), derivative(*_arguments(*case)))]
    else:
        claims = []
        for i in range(len(case[0])):
            partials = derivative(*_arguments(*case), i, _run(value, *case))
            if not isinstance(partials, tuple) or len(partials) != 3:
                raise ValueError(
                    "its derivative must return the derivatives by x[i], w[i] and c[i]"
                )
            claims += [(f"{'xwc'[k]}[i]", k, slice(i, i + 1), partials[k]) for k in range(3)]
    for name, argument, part, claimed in claims:
        above, below = ([array.copy() for array in case] for _ in range(2))
        above[argument][part] += _STEP
        below[argument][part] -= _STEP
        measured = (_run(value, *above) - _run(value, *below)) / (2 * _STEP)
        if not np.allclose(claimed, measured, rtol=1e-3, atol=1e-4):
            raise ValueError(f"its derivative by {name} differs from finite differences")
