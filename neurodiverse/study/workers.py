"""The study's worker processes, which run its trials and then draw its charts."""

import functools
import gc
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import joblib

Value = TypeVar("Value")


def as_finished(jobs: Iterable[Callable[[], Value]], n_workers: int) -> Iterator[Value]:
    """Start some jobs, and return an iterator over their results, in any order."""
    # Batches sized by quick jobs would leave one worker with many slow ones at the end.
    parallel = joblib.Parallel(n_workers, return_as="generator_unordered", batch_size=1)
    # The workers start here, and inherit this. Ctrl-C then reaches only us, and joblib ends them.
    with _ignoring_ctrl_c():
        results: Iterator[Value] = parallel(joblib.delayed(_run)(job) for job in jobs)
    return results


@contextmanager
def _ignoring_ctrl_c() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # only that one may set handlers
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _run(job: Callable[[], Value]) -> Value:
    _exempt_imports_from_collection()
    return job()


@functools.cache
def _exempt_imports_from_collection() -> None:
    """Make full garbage collections cheap: without psutil, a worker runs one every second."""
    gc.freeze()
