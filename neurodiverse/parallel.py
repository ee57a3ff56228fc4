"""Running jobs on joblib's present backend, be that threads, processes or a cluster."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

import cloudpickle
import joblib

Value = TypeVar("Value")


def run_jobs(parallel: joblib.Parallel, jobs: Iterable[Callable[[], Value]]) -> list[Value]:
    """Return the jobs' results, in order.

    A job goes to another process as plain bytes. Dask would put large arguments on a worker ahead
    of time, and lose them with it; and it hangs on a job that a worker cannot unpickle.
    """
    if not getattr(joblib.parallel.get_active_backend()[0], "uses_threads", False):
        jobs = [partial(_run_pickled, cloudpickle.dumps(job)) for job in jobs]
    return list(parallel(joblib.delayed(job)() for job in jobs))


def _run_pickled(job: bytes) -> Any:
    return cloudpickle.loads(job)()
