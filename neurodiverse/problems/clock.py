"""A clock that stands still while numba compiles or loads code, so that time limits go to work."""

import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from numba.core import event

Value = TypeVar("Value")


class _Clock(event.Listener):
    """Adds up the time in which any thread holds numba's compiler lock, or waits for it."""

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


def with_compile_time(job: Callable[[], Value]) -> tuple[Value, float]:
    """Return a job's result, and the seconds that this process spent compiling meanwhile."""
    before = CLOCK.paused
    return job(), CLOCK.paused - before
