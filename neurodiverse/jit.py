"""The one place that calls numba's compilers, so that all kernels share options and a safe cache.

Kernels never allocate: callers hand them their working memory, which spares numba's reference
counting. They are serial and release the GIL, so threads can share them.
"""

import builtins
import dis
import functools
import hashlib
import inspect
import io
import itertools
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, cast

import numba
import numpy as np
from numba.core import caching, codegen, compiler, event
from numba.extending import register_jitable

_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(rb"^\s*from (neurodiverse[\w.]*) import", re.MULTILINE)
_LIBRARY = re.compile(r"numpy|numba|neurodiverse\.simd")  # whose functions numba knows already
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


class _Clock(event.Listener):
    """Stands still while numba compiles or loads code, so that time limits go to work."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._depth, self._since, self.paused = 0, 0.0, 0.0

    def on_start(self, happening: Any) -> None:
        with self._lock:
            self._depth += 1
            if self._depth == 1:
                self._since = time.monotonic()

    def on_end(self, happening: Any) -> None:
        with self._lock:
            if self._depth == 1:
                self.paused += time.monotonic() - self._since
            self._depth = max(0, self._depth - 1)  # it may have begun before this import

    def now(self) -> float:
        """Return seconds from some origin, as `time.monotonic` does."""
        return time.monotonic() - self.paused

    def discount(self, seconds: float) -> None:
        """Take back time that was spent waiting for another process to compile."""
        with self._lock:
            self.paused += seconds


CLOCK = _Clock()
event.register("numba:compiler_lock", CLOCK)


class _HelperLibrary(codegen.JITCodeLibrary):
    """Offers a helper's code for linking, and makes no machine code of it.

    numba would compile each helper with all that it calls, and again within each caller.
    """

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        _set_linkage(self._shared_module, "linkonce_odr")
        _set_linkage(self._final_module, "internal")
        super()._optimize_final_module()  # which drops internal functions that nothing calls


def _set_linkage(module: Any, linkage: str) -> None:
    for function in module.functions:
        if not function.is_declaration:
            function.linkage = linkage


class _HelperCompiler(compiler.Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, target, _HelperLibrary(target.codegen(), "helper"), *others)


def kernel[F: Callable[..., Any]](function: F, made_for: type | None = None) -> F:
    """Compile a function that Python calls, at its first call, and cache it on disk.

    A kernel that is `made_for` a type from a layer above is cached with that type's source.
    """
    compiled = _dispatcher(function, made_for or function, nogil=True)
    _KERNELS.add(compiled)
    return cast(F, compiled)


def reduction[F: Callable[..., Any]](function: F) -> F:
    """Make a `helper` whose sums may be reordered, so that its loops become vector code."""
    return cast(F, register_jitable(fastmath={"reassoc", "contract"}, **_OPTIONS)(function))


def helper[F: Callable[..., Any]](function: F) -> F:
    """Let kernels call a function, which is compiled with them and stays plain Python outside."""
    return cast(F, register_jitable(pipeline_class=_HelperCompiler, **_OPTIONS)(function))


def inline[F: Callable[..., Any]](function: F) -> F:
    """Make a `helper` that is always inlined: a tiny one, or one that handles `Lanes`."""
    return cast(F, register_jitable(forceinline=True, **_OPTIONS)(function))


def checked[F: Callable[..., Any]](function: F) -> F:
    """Make an `inline` helper of a user's ordinary code, which may allocate or index wrongly."""
    options = _OPTIONS | {"_nrt": True}
    return cast(F, register_jitable(forceinline=True, boundscheck=True, **options)(function))


def frozen[F: Callable[..., Any]](
    function: F, mark: Callable[[Any], Any], substitute: Callable[[Any], Any] = lambda value: value
) -> F:
    """Copy a user's function, and the helpers that it calls, with the values their names have now.

    Compiled code keeps those values, so exports and workers must see the same ones. Each copy is
    given to `mark`, such as `inline`, and each value that one refers to goes through `substitute`.
    """
    copies: dict[Any, Any] = {}

    def freeze(value: Any, name: str, reads: set[tuple[str, str]]) -> Any:
        value = substitute(value)
        if isinstance(value, np.ndarray):
            return value.copy()
        if isinstance(value, ModuleType):
            module = ModuleType(f"{value.__name__} ")  # under its own name it would not be pickled
            vars(module)["__getattr__"] = functools.partial(getattr, value)
            for owner, key in sorted(reads):
                if owner == name and hasattr(value, key):
                    setattr(module, key, freeze(getattr(value, key), key, reads))
            return module
        if not inspect.isfunction(value) or _LIBRARY.match(str(value.__module__)):
            return value
        if value not in copies:
            code, scope = value.__code__, {"__name__": value.__module__, "__builtins__": builtins}
            cells, reads = tuple(CellType() for _ in code.co_freevars), set(_reads(code))
            copies[value] = mark(FunctionType(code, scope, None, value.__defaults__, cells))
            copies[value].__kwdefaults__ = value.__kwdefaults__
            for owner, key in sorted(reads):
                if not owner and key in value.__globals__:
                    scope[key] = freeze(value.__globals__[key], key, reads)
            for key, cell, own in zip(
                code.co_freevars, cells, value.__closure__ or (), strict=True
            ):
                cell.cell_contents = freeze(own.cell_contents, key, reads)
        return copies[value]

    return cast(F, freeze(function, "", set()))


def _reads(code: CodeType) -> Iterator[tuple[str, str]]:
    """Yield ("", name) for each global that code reads, and (name, attribute) for attributes."""
    instructions = [one for one in dis.get_instructions(code) if one.opname != "EXTENDED_ARG"]
    for before, one in itertools.pairwise(instructions):
        if one.opname == "LOAD_GLOBAL":
            yield "", one.argval
        elif one.opname == "LOAD_ATTR" and before.argval:
            yield str(before.argval), one.argval
        elif isinstance(one.argval, CodeType):
            yield from _reads(one.argval)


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
    # No digest can vouch for a user's function, nor for a closure, which may hold one.
    is_ours = not around.__closure__ and (around.__module__ or "").startswith("neurodiverse.")
    dispatcher = _dispatcher(function, around if is_ours else None, no_cpython_wrapper=True)
    dispatcher.compile(signature)
    return Routine(dispatcher)


def _dispatcher(
    function: Callable[..., Any], cached_with: Callable[..., Any] | None, **options: bool
) -> Any:
    if numba.config.DISABLE_JIT:
        raise RuntimeError(
            "neurodiverse cannot run with NUMBA_DISABLE_JIT set, since its vector code has no "
            "plain Python form. Unset that variable, or set it to 0."
        )
    dispatcher = numba.njit(**options, **_OPTIONS)(function)
    if cached_with is not None:
        # numba names a cache file after the function, and checks that function's own file only.
        # With a digest in the name, an edit to anything the kernel can reach is a cache miss.
        function.__qualname__ += "." + _digest(function.__module__, cached_with.__module__)
        with suppress(RuntimeError):  # no folder is writable
            dispatcher._cache = _Cache(function)
    return dispatcher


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


class _Cache(caching.FunctionCache):
    """numba's disk cache, in which a damaged file or a failed write only costs compiling."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


class _CheckedFiles(caching.IndexDataCacheFile):
    """Ends each file with a checksum, since damaged machine code may load and then crash."""

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (numba.__version__, key, data))

    def load(self, key: Any) -> Any:
        # The index is written first, so after a failed write it may name another entry's file.
        version, stored_key, data = super().load(key) or (None, None, None)
        return data if version == numba.__version__ and stored_key == key else None

    def _load_index(self) -> Any:
        return super()._load_index() if _is_intact(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_intact(self._data_path(name)) else None

    @contextmanager
    def _open_for_write(self, filepath: str) -> Iterator[io.BytesIO]:
        yield (buffer := io.BytesIO())
        with super()._open_for_write(filepath) as file:
            # pickle ignores whatever follows its data.
            file.write(buffer.getvalue() + hashlib.sha256(buffer.getvalue()).digest())


def _is_intact(path: str) -> bool:
    try:
        content = Path(path).read_bytes()
    except OSError:
        return False
    return hashlib.sha256(content[:-32]).digest() == content[-32:]
