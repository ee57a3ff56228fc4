"""Running jobs on joblib's present backend, be that threads, processes or a cluster."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import joblib

Value = TypeVar("Value")


def run_jobs(parallel: joblib.Parallel, jobs: Iterable[Callable[[], Value]]) -> list[Value]:
    """Return the jobs' results, in order.

    A job holds its own arguments. Dask would put large separate ones on a worker ahead of time,
    and could not run the job again if that worker died.
    """
    return list(parallel(joblib.delayed(job)() for job in jobs))
