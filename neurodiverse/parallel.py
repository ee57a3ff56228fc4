"""Running jobs side by side: on threads, on processes or on a cluster."""

import gc
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any, Literal, Self

import cloudpickle
import joblib
from threadpoolctl import ThreadpoolController

from neurodiverse.checks import count_workers
from neurodiverse.jit import CLOCK

type Job[Value] = Callable[[], Value]

_thread_pools = cache(ThreadpoolController)  # finding the libraries takes milliseconds


class Workers:
    """Runs jobs, inside a ``with`` block.

    Parameters
    ----------
    n_jobs : int or None
    prefer : {"threads", "processes"}, optional
        What to use unless ``joblib.parallel_config`` names a backend. Without it the workers are
        always threads, as they must be for jobs that change their arguments.

    Attributes
    ----------
    count : int
    """

    def __init__(
        self, n_jobs: int | None, prefer: Literal["threads", "processes"] | None = None
    ) -> None:
        self.count, self._parallel, self._exits = count_workers(n_jobs), None, ExitStack()
        if prefer:
            backend, _ = joblib.parallel.get_active_backend(prefer=prefer)
            # Batches sized by quick jobs would leave one worker with many slow ones at the end.
            parallel = joblib.Parallel(n_jobs, prefer=prefer, batch_size=1)
            self.count = max(1, backend.effective_n_jobs(parallel.n_jobs))
            # joblib's own threads are polled every 10 ms, which is longer than many jobs take.
            if self.count > 1 and not getattr(backend, "uses_threads", False):
                self._parallel = parallel
        self._threads = ThreadPoolExecutor(self.count)

    def __enter__(self) -> Self:
        self._exits.enter_context(self._parallel or self._threads)
        return self

    def __exit__(self, *exception: Any) -> None:
        self._exits.__exit__(*exception)

    def run[Value](self, jobs: Sequence[Job[Value]]) -> list[Value]:
        """Return the jobs' results, in order."""
        if self.count == 1:
            return [job() for job in jobs]
        if self._parallel is None:
            return self._run_on_threads(jobs)
        # Dask would put large arguments on a worker ahead of time, and lose them with it; and it
        # hangs on a job that a worker cannot unpickle. So each job travels as plain bytes.
        pickles = list(map(cloudpickle.dumps, jobs))
        outcomes = self._parallel(map(joblib.delayed(_run_pickled), pickles))
        CLOCK.discount(max((compile_time for _, compile_time in outcomes), default=0))
        return [result for result, _ in outcomes]

    def _run_on_threads[Value](self, jobs: Sequence[Job[Value]]) -> list[Value]:
        waiting, results = deque(enumerate(jobs)), {}

        def work() -> None:
            try:
                while (item := _pop(waiting)) is not None:
                    results[item[0]] = item[1]()
            finally:
                waiting.clear()  # after a failure or Ctrl-C, no further job starts

        others = [self._threads.submit(work) for _ in range(min(self.count, len(jobs)) - 1)]
        work()
        while wait(others, timeout=0.1).not_done:  # an endless wait can miss Ctrl-C
            pass
        for other in others:
            other.result()
        return [results[position] for position in range(len(jobs))]


def as_finished[Value](jobs: Sequence[Job[Value]], n_workers: int) -> Iterator[Value]:
    """Start some long jobs on joblib's present backend, and yield their results in any order."""
    parallel = joblib.Parallel(n_workers, return_as="generator_unordered", batch_size=1)
    # The workers start here, and inherit this. Ctrl-C then reaches only us, and joblib ends them.
    with _ignoring_ctrl_c():
        results: Iterator[Value] = parallel(map(joblib.delayed(_run_frozen), jobs))
    return results


class _SerialBlas:
    """Holds BLAS to one thread, from the first of some overlapping fits to the last.

    The limit is process-wide, so a fit that restored what it found could restore another's 1.
    """

    def __init__(self) -> None:
        self._lock, self._n_fits, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._n_fits == 0:
                # threadpoolctl lets only the thread that set a limit lift it.
                owner = self._undo.enter_context(ThreadPoolExecutor(1))
                limit = owner.submit(_thread_pools().limit, limits=1, user_api="blas")
                self._undo.callback(owner.submit, lambda: limit.result().restore_original_limits())
                limit.result()
            self._n_fits += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_fits -= 1
            if self._n_fits == 0:
                self._undo.close()


SERIAL_BLAS = _SerialBlas()


def _pop[Value](queue: deque[Value]) -> Value | None:
    with suppress(IndexError):  # asking first would race with other threads
        return queue.popleft()
    return None


def _run_pickled(job: bytes) -> tuple[Any, float]:
    """Return a job's result, and the seconds that this process spent compiling meanwhile."""
    before = CLOCK.paused
    return cloudpickle.loads(job)(), CLOCK.paused - before


def _run_frozen[Value](job: Job[Value]) -> Value:
    _exempt_imports_from_collection()
    return job()


@cache
def _exempt_imports_from_collection() -> None:
    """Make full garbage collections cheap: without psutil, a worker runs one every second."""
    gc.freeze()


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
