"""Trying a user's definition in plain NumPy, before compiled code that checks nothing runs it."""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neurodiverse.functions.records import Definition, Registry

Values = NDArray[np.float64]

_STEP = 1e-6
_MANY_COUNTS = (*range(1, 41), 64, 65, 257)  # of links, which the values are tried on
_FEW_COUNTS = (1, 2, 3, 8)  # and the slopes
# Saved files hold probes, so these numbers and the cases must never change.
_ROWS = 12
_SHAPE = 0.7
_PROBED = ((1, 0.03, 0.2), (2, 1.0, _SHAPE), (3, 8.0, 1.5), (8, 300.0, -1.0))  # links, size, shape


class _Links:
    """A value for each link, which can be read only as compiled code may."""

    def __init__(self, values: Values) -> None:
        self._values = values

    def __getitem__(self, i: int) -> Any:
        if not 0 <= operator.index(i) < len(self._values):
            raise IndexError(f"there is no link {i} when n is {len(self._values)}")
        return self._values[i]


def check(
    registry: Registry, value: Definition, derivative: Definition | None
) -> tuple[float, ...]:
    """Require finite values and the right slopes, and return values that identify the function."""
    is_activation = registry.kind == "activation"
    try:
        with np.errstate(all="ignore"):
            for n in _MANY_COUNTS:
                if not np.isfinite(_run(value, *_case(is_activation, n))).all() and n <= 8:
                    raise ValueError("it gives NaN or infinity for some numbers between -4 and 4")
            for n in _FEW_COUNTS if derivative else ():
                _check_slopes(value, derivative, _case(is_activation, n))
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


def reads_centres(activation: Definition) -> bool:
    """Tell whether an activation depends on its links' centres."""
    x, w, c = _case(True, 8)
    with np.errstate(all="ignore"):
        return not np.array_equal(_run(activation, x, w, c), _run(activation, x, w, c + 0.3))


def reads_shape(output: Definition) -> bool:
    """Tell whether an output depends on its shape parameter, which may act only as a cut-off."""
    with np.errstate(all="ignore"):
        first, *others = (
            [_run(output, *_case(False, n, size), shape=shape) for n, size, _ in _PROBED]
            for shape in (_SHAPE, 0.0, -1.0, 1.5, -1000.0, 1000.0)
        )
    return not all(np.array_equal(first, other, equal_nan=True) for other in others)


def _case(is_activation: bool, n: int, size: float = 1.0) -> list[Values]:
    """Return ``[x, w, c]`` for `n` links, or else ``[a]``."""
    scattered = np.sin(np.arange(1.0, 1 + n * (_ROWS + 2)) ** 2).reshape(-1, n)
    x, w, c = 2 * size * scattered[2:].T, scattered[0], scattered[1]
    return [x, w, c] if is_activation else [2 * x[0]]


def _arguments(*case: Values, shape: float = _SHAPE) -> tuple[Any, ...]:
    copies = list(map(np.copy, case))  # a definition may work in place
    return (*map(_Links, copies), len(case[0])) if len(case) > 1 else (*copies, shape)


def _run(value: Definition, *case: Values, shape: float = _SHAPE) -> Values:
    return np.full(_ROWS, value(*_arguments(*case, shape=shape)), np.float64)


def _check_slopes(value: Definition, derivative: Any, case: list[Values]) -> None:
    if len(case) == 1:
        claims = [("a", 0, slice(None), derivative(*_arguments(*case)))]
    else:
        claims = []
        for i in range(len(case[0])):
            slopes = derivative(*_arguments(*case), i, _run(value, *case))
            if not isinstance(slopes, tuple) or len(slopes) != 3:
                raise ValueError("its derivative must return the slopes by x[i], w[i] and c[i]")
            claims += [(f"{'xwc'[k]}[i]", k, slice(i, i + 1), slopes[k]) for k in range(3)]
    for name, argument, part, claimed in claims:
        above, below = ([array.copy() for array in case] for _ in range(2))
        above[argument][part] += _STEP
        below[argument][part] -= _STEP
        measured = (_run(value, *above) - _run(value, *below)) / (2 * _STEP)
        if not np.allclose(claimed, measured, rtol=1e-3, atol=1e-4):
            raise ValueError(f"its derivative by {name} differs from its measured slope")
