"""Where a fit's jobs run: on threads, unless the user has chosen one of joblib's backends."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from threading import Event, Lock
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

from neurodiverse.parallel import run_jobs

Job = Callable[[float], Any]  # work that is given some seconds
Runner = Callable[[Sequence[Job], float], list[Any]]

_thread_pools = cache(ThreadpoolController)  # finding the libraries takes milliseconds


class _SerialBlas:
    """Holds BLAS to one thread, from the first of some overlapping fits to the last.

    The limit is process-wide, so a fit that restored what it found could restore another's 1.
    """

    def __init__(self) -> None:
        self._lock, self._n_fits, self._undo = Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._n_fits == 0:
                # Newer threadpoolctl lets only the thread that set a limit lift it.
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


_SERIAL_BLAS = _SerialBlas()


@contextmanager
def workers(n_jobs: int | None, cancelled: Event) -> Iterator[Runner]:
    """Provide a function that runs jobs, sharing some seconds among them."""
    backend, _ = joblib.parallel.get_active_backend(prefer="threads")
    parallel = joblib.Parallel(n_jobs, prefer="threads", batch_size=1)
    n_workers = max(1, backend.effective_n_jobs(parallel.n_jobs))

    def run(jobs: Sequence[Job], seconds: float) -> list[Any]:
        timed = [partial(job, seconds / math.ceil(len(jobs) / n_workers)) for job in jobs]
        if not getattr(backend, "uses_threads", False):
            return run_jobs(parallel, timed)
        # joblib's own threads are polled every 10 ms, which is as long as a job can take.
        futures = list(map(threads.submit, timed))
        while wait(futures, timeout=0.1).not_done:  # an endless wait can miss Ctrl-C
            pass
        return [future.result() for future in futures]

    # BLAS threads would only get in the way of ours, on matrices this small.
    with _SERIAL_BLAS, ThreadPoolExecutor(n_workers) as threads:
        try:
            yield run
        finally:
            cancelled.set()  # after Ctrl-C, the running jobs end at their next check
            threads.shutdown(cancel_futures=True)
