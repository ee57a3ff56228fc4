"""One split of one data set, evolved under each condition."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neurodiverse.evolution.conditions import CONDITIONS
from neurodiverse.evolution.evolve import evolve
from neurodiverse.evolution.signature import sample_signature
from neurodiverse.evolution.toolbox import default_toolbox
from neurodiverse.network import Population
from neurodiverse.problems import Supervised
from neurodiverse.study.splits import TOP, Dataset, Numbers

GENERATIONS = 100
POPULATION_SIZE = 150
# Refinement makes a network some thirty times as costly.
REFINED_POPULATION_SIZE = 20
_REFINEMENT_STEPS = 10


class Run(NamedTuple):
    """What one condition achieved on one split: a row of ``runs.csv``, and its learning curve."""

    dataset: str
    condition: str
    run: int
    train_mse: float
    test_mse: float
    test_accuracy: float
    baseline_mse: float
    hidden: int
    links: int
    pool: int
    population: int
    signature_evaluations: int
    seconds: float
    curve: list[float]


def run_trial(
    dataset: Dataset, run: int, conditions: Sequence[str], seed: int, refine: bool = False
) -> list[Run]:
    """Evolve under each condition. They share the split, one signature and the seed."""
    X_train, y_train, X_test, y_test = dataset.split(run, seed)
    problem = Supervised(X_train, y_train)
    signature_seed, search_seed = np.random.SeedSequence([seed, run]).spawn(2)
    functions, size = ("all", REFINED_POPULATION_SIZE) if refine else ("thesis", POPULATION_SIZE)
    toolbox = default_toolbox()
    # Real tables are noisy, and overfit the more readily the more inputs they have for each row.
    decay = problem.n_inputs / problem.n_rows if dataset.is_cross_validated else 0.0
    toolbox.register("refine", toolbox.refine, steps=_REFINEMENT_STEPS, decay=decay)
    signature = None
    if any(CONDITIONS[name].needs_signature for name in conditions):
        signature = sample_signature(
            problem, functions=functions, max_hidden=dataset.max_hidden, random_state=signature_seed
        )

    runs = []
    for name in conditions:
        used = signature if CONDITIONS[name].needs_signature else None
        start = time.perf_counter()
        result = evolve(
            problem,
            condition=name,
            generations=GENERATIONS,
            population_size=size,
            refine=refine,
            toolbox=toolbox,
            max_hidden=dataset.max_hidden,
            functions=functions,
            signature=used,
            target_error=0.0,
            random_state=search_seed,
        )
        seconds = time.perf_counter() - start
        members = result.population[: dataset.n_members]
        predicted = _predict(members, X_test)
        runs.append(
            Run(
                dataset.name,
                name,
                run,
                train_mse=_mse(_predict(members, X_train), y_train),
                test_mse=_mse(predicted, y_test),
                test_accuracy=_accuracy(predicted, y_test, np.unique(y_train)),
                baseline_mse=_mse(y_train.mean(), y_test),
                hidden=result.best.n_hidden,
                links=result.best.n_links,
                pool=len(result.pool),
                population=size,
                signature_evaluations=used.n_evaluations if used else 0,
                seconds=round(seconds, 4),
                curve=result.logbook.select("error"),
            )
        )
    return runs


def _predict(members: Population, X: Numbers) -> Numbers:
    """Average the members, none of which may stray further than the targets' range beyond it.

    Without that bound, one far-out test row through a product would swamp a whole column of runs.
    """
    outputs = members.predict(X)[:, :, 0].astype(np.float64)
    return np.asarray(np.nan_to_num(outputs, nan=2 * TOP).clip(-TOP, 2 * TOP).mean(axis=0))


def _mse(predicted: Numbers | np.float64, y: Numbers) -> float:
    return float(np.mean((predicted - y) ** 2))


def _accuracy(predicted: Numbers, y: Numbers, targets: Numbers) -> float:
    nearest = targets[np.abs(predicted[:, None] - targets).argmin(axis=1)]
    return float(np.mean(nearest == y))
