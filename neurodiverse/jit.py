"""The one place that calls numba's compilers, so that all kernels share options and a safe cache.

Kernels never allocate: callers hand them their working memory, which spares numba's reference
counting. They are serial and release the GIL, so threads can share them.
"""

import functools
import hashlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

F = TypeVar("F", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(rb"^\s*from (neurodiverse[\w.]*) import", re.MULTILINE)
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_KERNELS: set[Any] = set()


class _Announcer(event.Listener):
    """Explains the wait, once, when a kernel is not in the cache."""

    has_spoken = False

    def on_start(self, happening: Any) -> None:
        if not self.has_spoken and happening.data["dispatcher"] in _KERNELS:
            self.has_spoken = True
            print("neurodiverse is compiling; later runs will start sooner.", file=sys.stderr)

    def on_end(self, happening: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def kernel(function: F, made_for: type | None = None) -> F:
    """Compile a function that Python calls, at its first call, and cache it on disk.

    A kernel that is `made_for` a type from a layer above is cached with that type's source.
    """
    compiler = functools.partial(numba.njit, nogil=True, **_OPTIONS)
    compiled = _cached(compiler, function, made_for or function)
    _KERNELS.add(compiled)
    return cast(F, compiled)


def reduction(function: F) -> F:
    """Make a `helper` whose sums may be reordered, so that its loops become vector code."""
    return cast(F, register_jitable(fastmath={"reassoc", "contract"}, **_OPTIONS)(function))


def helper(function: F) -> F:
    """Let kernels call a function, which is compiled with them and stays plain Python outside."""
    return cast(F, register_jitable(**_OPTIONS)(function))


def inline(function: F) -> F:
    """Make a `helper` that is always inlined: a tiny one, or one that handles `Lanes`."""
    return cast(F, register_jitable(forceinline=True, **_OPTIONS)(function))


class Routine:
    """Compiled code that kernels call by its `address`, which is valid while this object lives."""

    def __init__(self, dispatcher: Any) -> None:
        self.dispatcher = dispatcher
        (compiled,) = dispatcher.overloads.values()
        # A cfunc's address would be that of a wrapper, which doubles the cost of a call.
        self.address: int = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def routine(signature: Any, function: Callable[..., None], around: Callable[..., Any]) -> Routine:
    """Compile a closure `around` a function now."""
    function.__qualname__ = f"{function.__name__}.{around.__name__}"
    compiler = functools.partial(numba.njit, signature, no_cpython_wrapper=True, **_OPTIONS)
    # No digest can vouch for a user's function, nor for a closure, which may hold one.
    if around.__closure__ or not (around.__module__ or "").startswith("neurodiverse."):
        return Routine(compiler()(function))
    return Routine(_cached(compiler, function, around))


def _cached(
    compiler: Callable[..., Any], function: Callable[..., Any], callee: Callable[..., Any]
) -> Any:
    # numba names a cache file after the function, and checks that function's own file only.
    # With a digest in the name, an edit to anything the kernel can reach is a cache miss.
    function.__qualname__ += "." + _digest(function.__module__, callee.__module__)
    try:
        return compiler(cache=True)(function)
    except RuntimeError:  # no folder is writable
        return compiler(cache=False)(function)


@functools.cache
def _digest(*modules: str) -> str:
    """Hash the modules' source and that of every module of ours they import, however remotely."""
    sources: dict[str, bytes] = {}
    pending = list(modules)
    while pending:
        module = pending.pop()
        if module not in sources:
            path = _PACKAGE.joinpath(*module.split(".")[1:])
            path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
            sources[module] = path.read_bytes()
            pending += [name.decode() for name in _IMPORT.findall(sources[module])]
    return hashlib.sha256(b"".join(sources.values())).hexdigest()[:16]
