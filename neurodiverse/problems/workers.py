"""Sharing a population among workers: threads for compiled code, joblib's for Python code."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from operator import itemgetter

import joblib
import numpy as np

from neurodiverse.checks import count_workers
from neurodiverse.network import Errors, Population
from neurodiverse.parallel import run_jobs
from neurodiverse.problems.clock import CLOCK, with_compile_time
from neurodiverse.problems.problem import BlackBox, Scorer, finite_errors, matched

Sampler = Callable[[Population, Sequence[int]], Errors]

_PARTS_PER_WORKER = 2  # so that one slow part does not keep all the others waiting


@contextmanager
def threaded(evaluate: Scorer, n_jobs: int | None) -> Iterator[Scorer]:
    """Provide a scorer that shares each population among threads and returns finite errors."""
    n_threads = count_workers(n_jobs)

    def score_whole(population: Population, **options: float) -> Errors:
        return finite_errors(evaluate(population, **options), len(population))

    def score_in_parts(population: Population, **options: float) -> Errors:
        first, *others = _split(population, n_threads)
        pending = helpers.map(lambda part: score_whole(part, **options), others)
        return np.concatenate([score_whole(first, **options), *pending])

    with ThreadPoolExecutor(max(1, n_threads - 1)) as helpers:
        yield score_whole if n_threads == 1 else score_in_parts


@contextmanager
def sampling(problem: BlackBox, n_jobs: int | None) -> Iterator[Sampler]:
    """Provide `problem.sample`, run on the workers of joblib's present backend."""
    count_workers(n_jobs)
    with joblib.Parallel(1 if problem.is_batched else n_jobs, batch_size=1) as parallel:
        n_workers = joblib.effective_n_jobs(parallel.n_jobs)
        if n_workers == 1:
            yield problem.sample
            return

        def sample_in_parts(population: Population, seeds: Sequence[int]) -> Errors:
            parts = _split(population, _PARTS_PER_WORKER * n_workers)
            jobs = [partial(problem.sample, part, seeds) for part in parts]
            return np.concatenate(matched(_run(parallel, jobs)))

        yield sample_in_parts


def _run(parallel: joblib.Parallel, jobs: Sequence[Callable[[], Errors]]) -> list[Errors]:
    """Run jobs, and keep off the clock what the slowest of them spent compiling."""
    before = CLOCK.paused
    results = run_jobs(parallel, [partial(with_compile_time, job) for job in jobs])
    errors, compile_times = zip(*results, strict=True)
    already_off = CLOCK.paused - before  # workers that are threads share this clock
    CLOCK.discount(max(0.0, max(compile_times) - already_off))
    return list(errors)


def _split(population: Population, most: int) -> list[Population]:
    """Return up to `most` parts that share the population's memory."""
    n_parts = min(most, len(population))
    edges = [len(population) * part // n_parts for part in range(n_parts + 1)]
    parts = (itemgetter(slice(start, stop)) for start, stop in pairwise(edges))
    return [population.like(population.genes.map(part)) for part in parts]
