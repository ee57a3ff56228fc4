"""One run of one contestant: counting what it spends, and testing what it recommends."""

import copy
import json
import math
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

import neurodiverse as nd
from benchmarks.search.control_tasks import TEST_EPISODES
from benchmarks.search.tasks import Task
from neurodiverse.evolution.budget import Budget
from neurodiverse.problems import Samples, draw_seeds

MILESTONE = 500_000
"""The steps at which the reward of a large task is also noted."""

_GROWTH = 1.05  # of the cost, from one test to the next
_SCREENING_EPISODES, _SCREENING_ERRORS = 16, 3  # a policy so many standard errors short fails
_CONFIRMING_EPISODES = 1000  # of a hundred tests, one could pass by luck
_FINAL_EPISODES = 30


class _Finished(Exception):
    """Ends a search from inside its problem."""


class Trial:
    """A task whose problem counts every call of `play`. Tests are not counted.

    A fitting task is solved by the first batch that holds a network at the goal. A control task is
    solved when the recommended network passes a test. A large task runs to its budget.

    Attributes
    ----------
    task : Task
    seed : int
    problem : BlackBox
        What the contestant must score its networks on.
    recommend : callable or None
        The contestant sets it to what returns its best network at the time of the call, if any.
    """

    def __init__(self, task: Task, seed: int) -> None:
        self.task, self.seed, self.problem = task, seed, copy.copy(task.make())
        self.recommend: Callable[[], nd.Network | None] | None = None
        self._play_uncounted, self.problem.play = self.problem.play, self._play
        self._rng = np.random.default_rng([seed, 1])  # apart from the contestant's
        self._cost, self._next_test = 0, 0.0
        self._record: dict[str, Any] = {"solved": False}

    def run(self, contestant: Callable[[Trial], None]) -> dict[str, Any]:
        """Return the outcome: `solved`, `cost`, `budget`, `seconds` and a large task's rewards."""
        start = time.process_time()
        with suppress(_Finished):
            contestant(self)
            self._test()
        if self.task.kind == "large":
            self._record["reward"] = self._reward()
        seconds = time.process_time() - start
        return self._record | {"cost": self._cost, "budget": self.task.budget, "seconds": seconds}

    def _play(self, population: nd.Population, seeds: Sequence[int]) -> Samples:
        if self._cost and self._cost >= self._next_test:
            self._test()
        samples, before = self._play_uncounted(population, seeds), self._cost
        self._cost += samples.errors.size if samples.steps is None else int(samples.steps.sum())
        # The contestant has not seen these samples yet, so it recommends within the limit.
        if self.task.kind == "large" and before <= MILESTONE < self._cost:
            self._record["milestone_reward"] = self._reward()
        if self._cost > self.task.budget:
            raise _Finished
        if self.task.kind == "fitting" and samples.errors.min() <= self.task.goal:
            self._succeed()
        return samples

    def _test(self) -> None:
        if self.task.kind != "control" or self.recommend is None or self.recommend() is None:
            return
        self._next_test, goal = _GROWTH * self._cost, self.task.goal
        errors = self._errors(_SCREENING_EPISODES)
        if errors.mean() - _SCREENING_ERRORS * errors.std() / np.sqrt(len(errors)) > goal:
            return
        if all(self._errors(n).mean() <= goal for n in (TEST_EPISODES, _CONFIRMING_EPISODES)):
            self._succeed()

    def _succeed(self) -> None:
        self._record["solved"] = True
        raise _Finished

    def _reward(self) -> float | None:
        return -self._errors(_FINAL_EPISODES).mean() if self.recommend else None

    def _errors(self, n_episodes: int) -> np.ndarray:
        networks = nd.Population([self.recommend()])
        return self._play_uncounted(networks, draw_seeds(n_episodes, self._rng)).errors[0]


def evolve(trial: Trial, **options: Any) -> None:
    """Run `nd.evolve`, which recommends the best network of its live result."""

    def follow(budget: Budget, result: nd.Result) -> None:
        trial.recommend = lambda: result.best if len(result.errors) else None
        begin_run(budget, result)

    if trial.task.kind == "large":
        options |= {"max_env_steps": trial.task.budget, "target_error": -math.inf}
    options |= {"recurrent": trial.task.recurrent, "random_state": trial.seed}
    # A callback first sees the result after a whole generation, long after easy tasks are solved.
    begin_run = Budget.begin_run
    with mock.patch.object(Budget, "begin_run", follow):
        nd.evolve(trial.problem, generations=10**9, **options)


def keep_run(
    name: str, contestant: Callable[[Trial], None], title: str, task: Task, seed: int, folder: Path
) -> None:
    """Make one run's file, unless it exists."""
    path = folder / f"{name}.{title}.{seed}.json"
    if not path.exists():
        with threadpool_limits(1):
            outcome = Trial(task, seed).run(contestant)
        text = json.dumps({"contestant": name, "task": title, "seed": seed} | outcome)
        unfinished = path.with_suffix(".part")
        unfinished.write_text(text)
        unfinished.replace(path)
        print(text, file=sys.stderr, flush=True)
