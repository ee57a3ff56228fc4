"""A *trial*: one split of one data set, evolved under each condition.

Worker processes import this module, so it leaves the statistics and the charts to others.
"""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from neurodiverse.evolution.evolve import evolve, sample_signature
from neurodiverse.evolution.settings import default_toolbox
from neurodiverse.evolution.state import Result
from neurodiverse.functions import function_set
from neurodiverse.jit import CLOCK
from neurodiverse.network import Errors, Network, Population, live_links
from neurodiverse.parallel import Job
from neurodiverse.problems import Problem, Supervised, Traits
from neurodiverse.study.datasets import N_TEST_EPISODES, TOP, ControlTask, Dataset, Numbers
from neurodiverse.study.design import Design

type Trial = tuple[int, int]
"""The position of a data set in its study, and the number of a run."""

_REFINEMENT_STEPS = 10


class Run(NamedTuple):
    """What one condition achieved on one split: a row of ``runs.csv``, and its course.

    A measure that does not apply is None, and so is what an earlier release did not record.
    """

    dataset: str
    condition: str
    run: int
    train_mse: float | None
    test_mse: float | None
    test_accuracy: float | None
    baseline_mse: float | None
    hidden: int
    links: int
    pool: int
    population: int
    signature_evaluations: int
    seconds: float
    # For each generation: the best error, the evaluations so far, and each function's neurons.
    curve: list[float]
    spent: list[int] | None = None
    usage: dict[str, list[int]] | None = None
    train_reward: float | None = None
    test_reward: float | None = None
    steps: int | None = None

    def repeats(self, other: Run) -> bool:
        """Tell whether two runs took the same course to the same results, up to rounding."""
        ours, theirs = (
            np.array([*one.curve, one.train_mse, one.test_mse, one.test_reward], float)
            for one in (self, other)
        )
        return len(ours) == len(theirs) and np.allclose(ours, theirs, 1e-5, 1e-9, equal_nan=True)


def run_trial(dataset: Dataset | ControlTask, run: int, design: Design) -> list[Run]:
    """Evolve under each condition. They share the split, one signature and the seed."""
    signature_seed, search_seed, test_seed = np.random.SeedSequence([design.seed, run]).spawn(3)
    setting = (
        _Episodes(dataset, test_seed)
        if isinstance(dataset, ControlTask)
        else _Rows(dataset, run, design)
    )
    space: dict[str, Any] = {
        "functions": design.functions,
        "max_hidden": design.max_hidden or dataset.max_hidden,
    }
    signature = None
    if any(condition.needs_signature for condition in design.conditions.values()):
        n_networks, n_trials = design.signature_size or (None, None)
        signature = sample_signature(
            setting.problem,
            n_networks=n_networks,
            n_trials=n_trials,
            random_state=signature_seed,
            **space,
        )

    runs = []
    for name, condition in design.conditions.items():
        used = signature if condition.needs_signature else None
        n_samples, start = used.n_evaluations if used else 0, CLOCK.now()
        result = evolve(
            setting.searched,
            strategy=design.strategy,
            condition=condition,
            generations=design.generations,
            max_evaluations=design.max_evaluations and design.max_evaluations - n_samples,
            population_size=design.population_size,
            refine=design.refine,
            toolbox=setting.toolbox,
            signature=used,
            target_error=setting.target_error,
            random_state=search_seed,
            **space,
        )
        seconds, functions = CLOCK.now() - start, result.pool.functions
        counts = np.transpose(result.logbook.select("usage")).tolist()
        runs.append(
            Run(
                dataset.name,
                name,
                run,
                hidden=result.best.n_hidden,
                links=result.best.n_links,
                pool=len(result.pool),
                population=design.population_size,
                signature_evaluations=n_samples,
                seconds=round(seconds, 4),
                curve=result.logbook.select("error"),
                spent=(n_samples + np.cumsum(result.logbook.select("nevals"))).tolist(),
                usage=dict(zip(functions.activations + functions.outputs, counts, strict=True)),
                **dict.fromkeys(["train_mse", "test_mse", "test_accuracy", "baseline_mse"])
                | setting.measure(result),
            )
        )
    return runs


def trial_jobs(
    trials: Iterable[Trial], datasets: Sequence[Dataset | ControlTask], design: Design
) -> list[Job[tuple[Trial, list[Run]]]]:
    """Return a job for each trial, which any process can run."""
    # A search draws functions in the order of their registration. If the user's all travel, and
    # first, a worker that an earlier study used has them in our order too.
    carried = function_set("all") if design.own_functions else None
    return [partial(_run_job, carried, trial, datasets[trial[0]], design) for trial in trials]


def compile_once(design: Design) -> None:
    """Fill the disk cache, so that the workers do not all compile the same kernels."""
    problem, strategy = Supervised([[0.0]], [0.0]), design.strategy
    settings: dict[str, Any] = {"refine": design.refine, "functions": design.functions}
    has_trials = any(condition.holds_trials for condition in design.conditions.values())
    settings["condition"] = "Adaptive" if has_trials else "All"
    evolve(problem, strategy=strategy, generations=1, random_state=0, **settings).best.predict(
        [[0]]
    )


def _run_job(
    _: object, trial: Trial, dataset: Dataset | ControlTask, design: Design
) -> tuple[Trial, list[Run]]:
    return trial, run_trial(dataset, trial[1], design)


class _Rows:
    """One split of a table: what the search sees of it, and the errors of what it finds."""

    target_error = 0.0

    def __init__(self, dataset: Dataset, run: int, design: Design) -> None:
        self._dataset, self._split = dataset, dataset.split(run, design.seed)
        X, y = self._split[:2]
        self.problem = self.searched = Supervised(X, y)
        decay = design.weight_decay
        if decay is None:
            # Real tables are noisy, and overfit the more readily the more inputs a row has.
            is_needed = dataset.is_cross_validated and (
                design.refine or design.strategy != "genetic"
            )
            decay = X.shape[1] / len(X) if is_needed else 0.0
        self.toolbox = default_toolbox()
        self.toolbox.register("refine", self.toolbox.refine, steps=_REFINEMENT_STEPS, decay=decay)
        if decay and not design.refine:
            self.searched = _Regularised(X, y, decay)

    def measure(self, result: Result) -> dict[str, Any]:
        X_train, y_train, X_test, y_test = self._split
        members = result.population[: self._dataset.n_members]
        predicted = self._predict(members, X_test)
        measures = {
            "train_mse": _mse(self._predict(members, X_train), y_train),
            "test_mse": _mse(predicted, y_test),
            "baseline_mse": _mse(y_train.mean(), y_test),
        }
        if not self._dataset.is_regression:
            measures["test_accuracy"] = _accuracy(predicted, y_test, np.unique(y_train))
        return measures

    def _predict(self, members: Population, X: Numbers) -> Numbers:
        """Average the members, none of which may stray further than the targets' range beyond it.

        Without that bound, one far-out test row through a product would swamp a column of runs.
        """
        y = self._split.y_train
        low, high = (float(y.min()), float(y.max())) if self._dataset.is_regression else (0.0, TOP)
        low, high = 2 * low - high, 2 * high - low
        outputs = members.predict(X)[:, :, 0].astype(np.float64)
        return np.asarray(np.nan_to_num(outputs, nan=high).clip(low, high).mean(axis=0))


class _Episodes:
    """A control task, and test episodes that are the same for every condition."""

    # Stopping at a reward threshold would give the conditions unequal budgets.
    target_error, toolbox = -math.inf, None

    def __init__(self, task: ControlTask, test_seed: np.random.SeedSequence) -> None:
        self._task, self._test_seed = task, test_seed
        self.problem: Problem = task.problem
        self.searched = self.problem

    def measure(self, result: Result) -> dict[str, Any]:
        (error,) = self._task.problem.evaluate(result.best, N_TEST_EPISODES, self._test_seed)
        return {
            "train_reward": -result.error,
            "test_reward": -float(error),
            "steps": result.n_steps,
        }


class _Regularised(Supervised):
    """A table whose errors include weight decay, without which lineages would fit its noise."""

    def __init__(self, X: Numbers, y: Numbers, decay: float) -> None:
        super().__init__(X, y)
        self._decay = decay

    @property
    def traits(self) -> Traits:
        return super().traits._replace(table=self._rows_for, decay=self._decay)

    def evaluate(self, population: Population | Network, limit: float = np.inf) -> Errors:
        genes = population.genes
        weights = genes.weight.astype(np.float64) * genes.gain[:, :, None] * live_links(genes)
        penalties: Errors = self._decay * np.square(weights).sum(axis=(1, 2))
        return super().evaluate(population) + penalties


def _mse(predicted: Numbers | np.floating, y: Numbers) -> float:
    return float(np.mean((predicted - y) ** 2))


def _accuracy(predicted: Numbers, y: Numbers, targets: Numbers) -> float:
    nearest = targets[np.abs(predicted[:, None] - targets).argmin(axis=1)]
    return float(np.mean(nearest == y))
