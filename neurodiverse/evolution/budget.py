"""What a run may spend, and what it has spent: generations, evaluations, steps and time."""

import math

from neurodiverse.checks import check_integer, check_number
from neurodiverse.evolution.state import Result
from neurodiverse.jit import CLOCK

_GRACE = 0.5  # seconds that a batch may always take, so that quick ones are never abandoned


class BudgetSpentError(Exception):
    """The next networks must not be scored."""


class Budget:
    """The limits of a run, as for `evolve`. None of them changes its course; they only end it.

    Attributes
    ----------
    generations : int or None
    n_evaluations, n_steps : int
        What has been spent.
    """

    def __init__(
        self,
        generations: int | None = None,
        max_evaluations: int | None = None,
        max_env_steps: int | None = None,
        max_time: float | None = None,
    ) -> None:
        for name, count, least in (
            ("generations", generations, 0),
            ("max_evaluations", max_evaluations, 1),
            ("max_env_steps", max_env_steps, 1),
        ):
            if count is not None:
                check_integer(name, count, least)
        if max_time is not None:
            check_number("max_time", max_time, low=0)
        self.generations, self.n_evaluations, self.n_steps = generations, 0, 0
        self._max_evaluations = max_evaluations or math.inf
        self._max_steps = max_env_steps or math.inf
        self._max_time, self._deadline = math.inf if max_time is None else max_time, math.inf
        self._batch_steps = self._batch_deadline = math.inf  # where the present batch is abandoned
        self._n_batches = 0

    @property
    def seconds_left(self) -> float:
        """How long the present batch may still take."""
        return self._batch_deadline - CLOCK.now()

    def begin_run(self, run: Result) -> None:
        """Start the clock, and take over what a resumed run has spent."""
        self.n_evaluations, self.n_steps = run.n_evaluations, run.n_steps
        self._deadline = CLOCK.now() + self._max_time

    def begin_batch(self, run: Result, n_evaluations: int) -> None:
        """Raise `BudgetSpentError` unless a batch of at least this cost may begin.

        Only ``max_evaluations`` can stop a run from getting its first result, or a resumed one
        from finishing the first batch that it begins.
        """
        if len(run.errors):
            now = CLOCK.now()
            is_last = self.generations is not None and run.generation >= self.generations
            if is_last or self.n_steps >= self._max_steps or now >= self._deadline:
                raise BudgetSpentError
            if self._n_batches:
                self._batch_steps = self._max_steps
                self._batch_deadline = max(self._deadline, now + _GRACE)
        self._n_batches += 1
        self.require(n_evaluations)

    def require(self, n_evaluations: int) -> None:
        """Raise `BudgetSpentError` unless the present batch may go on to so many more."""
        if (needed := self.n_evaluations + n_evaluations) > self._max_evaluations:
            raise BudgetSpentError(f"max_evaluations={self._max_evaluations} is below {needed:,}")
        if self.n_steps >= self._batch_steps or self.seconds_left <= 0:
            raise BudgetSpentError
