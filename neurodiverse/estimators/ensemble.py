"""Evolving an ensemble: lineages go through the generations together, and then yield members."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from neurodiverse.estimators.judge import Judge
from neurodiverse.estimators.lineage import Lineage, Setting, compile_kernels
from neurodiverse.estimators.sample import inner_folds
from neurodiverse.network import Indices, Network

_HELD_OUT_ROWS = 4000  # for each lineage; more would not change the judgement

Job = Callable[[float], Network]
"""Work that is given some seconds."""


def evolve_ensemble(
    setting: Setting,
    n_members: int,
    groups: Indices | None,
    rng: np.random.Generator,
    *,
    max_time: float,
    n_threads: int,
    verbose: bool,
) -> Iterator[list[Network]]:
    """Yield ever better ensembles; the last is the result.

    One lineage evolves for each fold, until the held-out error stops falling. The generations that
    did best then become members, refined on all rows.
    """
    recipe = setting.recipe
    lineages, judge = _start(setting, groups, rng)
    compile_kernels(setting.sample.loss)
    deadline = time.monotonic() + max_time
    generations: list[list[Network]] = []

    with (
        _workers(setting, n_threads) as run,
        tqdm(total=len(recipe.stages) + 1, unit="gen", disable=not verbose) as progress,
    ):
        for stage in recipe.stages:
            # Half of the time is kept for the members.
            seconds = (
                (deadline - max_time / 2 - time.monotonic()) if np.isfinite(max_time) else np.inf
            )
            share = seconds / (len(recipe.stages) - len(generations))
            generations.append(run([partial(one.advance, stage) for one in lineages], share))
            judge.record(generations[-1])
            best = int(np.argmin(judge.errors))
            yield generations[best][:n_members]
            progress.set_postfix_str(f"held-out error {judge.errors[best]:.4g}", refresh=False)
            progress.update()
            if len(generations) - 1 - best >= recipe.patience or share <= 0:
                break

        jobs: list[Job] = []
        for member, (chosen, own_rng) in enumerate(
            zip(judge.choose(n_members), rng.spawn(n_members), strict=True)
        ):
            number = member % len(lineages)
            parent, stage = generations[chosen][number], recipe.stages[chosen]
            jobs.append(
                partial(lineages[number].member, parent, stage, judge.sharpness[chosen], own_rng)
            )
        yield run(jobs, deadline - time.monotonic())
        progress.update(progress.total - progress.n)


def _start(
    setting: Setting, groups: Indices | None, rng: np.random.Generator
) -> tuple[list[Lineage], Judge]:
    sample = setting.sample
    n_folds = min(setting.recipe.n_folds, len(sample if groups is None else np.unique(groups)))
    lineages, held_out = [], []
    for _ in range(setting.recipe.repeats):
        folds = inner_folds(sample, groups, n_folds, rng)
        for fold, own_rng in enumerate(rng.spawn(n_folds)):
            rows = np.flatnonzero(folds == fold)
            held_out.append(rng.choice(rows, min(len(rows), _HELD_OUT_ROWS), replace=False))
            lineages.append(Lineage(setting, np.flatnonzero(folds != fold), own_rng))
    return lineages, Judge(sample, held_out, setting.recipe.heat)


@contextmanager
def _workers(
    setting: Setting, n_threads: int
) -> Iterator[Callable[[Sequence[Job], float], list[Network]]]:
    """Provide a function that runs jobs on threads, sharing some seconds among them."""

    def run(jobs: Sequence[Job], seconds: float) -> list[Network]:
        each = seconds / np.ceil(len(jobs) / n_threads)
        futures = [threads.submit(job, each) for job in jobs]
        while wait(futures, timeout=0.1).not_done:  # an endless wait can miss Ctrl-C
            pass
        return [future.result() for future in futures]

    # BLAS threads would only get in the way of ours, on matrices this small.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(n_threads) as threads:
        try:
            yield run
        finally:
            setting.cancelled.set()  # after Ctrl-C, the running jobs end at their next check
            threads.shutdown(cancel_futures=True)
