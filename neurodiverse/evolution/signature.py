"""Problem signatures: which functions do well on a problem before any training."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from neurodiverse.checks import Seed, as_generator, check_choice, check_integer
from neurodiverse.evolution.initialisation import random_population
from neurodiverse.evolution.pool import Pair, Pool
from neurodiverse.evolution.selection import first_errors
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.functions import ACTIVATIONS, OUTPUTS, Functions, FunctionSet
from neurodiverse.network import Errors, Population
from neurodiverse.problems import (
    BlackBox,
    Problem,
    Scorer,
    check_problem,
    draw_seeds,
    is_sampled,
    sampling,
    scaling_of,
    threaded,
)

Table = NDArray[np.float64]
Ranking = Literal["likelihood", "error"]


@dataclass(frozen=True, eq=False)
class Signature:
    """How often each function occurs in the best random networks, and the error that goes with it.

    An associated error is the median error of all sampled networks with such a hidden neuron, or
    NaN if there was none.

    Attributes
    ----------
    functions : FunctionSet
        The names of the arrays' rows (activations) and columns (outputs).
    joint : array of shape (n_activations, n_outputs)
        Each pair's share of the hidden neurons of the best networks.
    pair_error : array of shape (n_activations, n_outputs)
    activation_error : array of shape (n_activations,)
    output_error : array of shape (n_outputs,)
    n_evaluations : int
        How many networks were scored.
    """

    functions: FunctionSet
    joint: Table
    pair_error: Table
    activation_error: Table
    output_error: Table
    n_evaluations: int

    @property
    def activation_likelihood(self) -> Table:
        """The disjoint likelihood of each activation, of shape (n_activations,)."""
        return np.asarray(self.joint.sum(axis=1))

    @property
    def output_likelihood(self) -> Table:
        """The disjoint likelihood of each output, of shape (n_outputs,)."""
        return np.asarray(self.joint.sum(axis=0))

    def pairs(self, by: Ranking = "likelihood") -> list[Pair]:
        """Rank the pairs, best first, by "likelihood" or "error"; the other breaks ties."""
        pairs = list(product(self.functions.activations, self.functions.outputs))
        return [pairs[i] for i in _rank(self.joint.ravel(), self.pair_error.ravel(), by)]

    def activations(self, by: Ranking = "likelihood") -> list[str]:
        """Rank the activations, as `pairs` does the pairs."""
        order = _rank(self.activation_likelihood, self.activation_error, by)
        return [self.functions.activations[i] for i in order]

    def outputs(self, by: Ranking = "likelihood") -> list[str]:
        """Rank the outputs, as `pairs` does the pairs."""
        order = _rank(self.output_likelihood, self.output_error, by)
        return [self.functions.outputs[i] for i in order]

    def __repr__(self) -> str:
        likeliest = ", ".join(f"{output}({activation})" for activation, output in self.pairs()[:3])
        return f"<Signature of {self.n_evaluations:,} networks; likeliest {likeliest}>"


def _rank(likelihood: Table, error: Table, by: Ranking) -> list[int]:
    check_choice("ranking", by, ("likelihood", "error"))
    unlikeliness = -likelihood.round(12)  # equal counts must tie, however they were summed
    keys = (error, unlikeliness) if by == "likelihood" else (unlikeliness, error)
    return list(np.lexsort(keys))


def sample_signature(
    problem: Problem,
    *,
    functions: Functions = "all",
    n_networks: int | None = None,
    n_trials: int | None = None,
    min_hidden: int = 1,
    max_hidden: int = 5,
    recurrent: bool = False,
    n_jobs: int | None = None,
    random_state: Seed = None,
) -> Signature:
    """Score random, untrained networks, and count the hidden neurons of each trial's best.

    Parameters
    ----------
    problem : Problem
        Built from training rows only.
    functions : "all" or "thesis" or list of str, default "all"
    n_networks, n_trials : int, optional
        The number of networks in a trial, and of trials: 1,000 and 30, but 50 and 30 for an
        `Objective`, and 20 and 20 for `Control`.
    min_hidden, max_hidden : int
        As for `evolve`.
    recurrent : bool, default False
    n_jobs : int, optional
        As for `evolve`.
    random_state : int or numpy.random.Generator, optional

    Returns
    -------
    Signature

    Examples
    --------
    >>> import numpy as np, neurodiverse as nd
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> signature = nd.sample_signature(nd.Supervised(X, X[:, 0] * X[:, 1]), random_state=0)
    >>> signature.activations()[0]
    'product'
    """
    check_problem(problem)
    budget = problem.signature_budget if isinstance(problem, BlackBox) else (1000, 30)
    n_networks = budget[0] if n_networks is None else n_networks
    n_trials = budget[1] if n_trials is None else n_trials
    check_integer("n_networks", n_networks, 1)
    check_integer("n_trials", n_trials, 1)
    pool = Pool.full(functions)
    sizes = problem.n_inputs, problem.n_outputs, min_hidden, max_hidden
    space = SearchSpace(  # every pair must be drawn equally often
        *sizes, pool, recurrent=bool(recurrent), scaling=scaling_of(problem), favour_sines=False
    )
    rng = as_generator(random_state)

    winners, usage, errors = [], [], []
    with _scoring(problem, n_jobs, rng) as score:
        for _ in range(n_trials):
            population = random_population(n_networks, space, rng)
            counts = _count_pairs(population, pool.functions)
            errors.append(first_errors(score(population)))
            winners.append(counts[errors[-1].argmin()].copy())
            usage.append(counts > 0)

    uses, error = np.concatenate(usage), np.concatenate(errors)
    return Signature(
        pool.functions,
        joint=np.sum(winners, axis=0) / np.sum(winners),
        pair_error=_median_errors(uses, error),
        activation_error=_median_errors(uses.any(axis=2), error),
        output_error=_median_errors(uses.any(axis=1), error),
        n_evaluations=len(error),
    )


@contextmanager
def _scoring(problem: Problem, n_jobs: int | None, rng: np.random.Generator) -> Iterator[Scorer]:
    if is_sampled(problem):
        with sampling(problem, n_jobs) as sample:
            yield lambda population: sample(population, draw_seeds(1, rng))[:, 0]
    else:
        with threaded(problem.evaluate, n_jobs) as score:
            yield score


def _count_pairs(population: Population, functions: FunctionSet) -> NDArray[np.intp]:
    """Count hidden neurons, by network, activation and output."""
    genes = population.genes
    networks, slots = np.nonzero(genes.active)
    counts = np.zeros((len(population), len(ACTIVATIONS), len(OUTPUTS)), np.intp)
    np.add.at(
        counts, (networks, genes.activation[networks, slots], genes.output[networks, slots]), 1
    )
    rows = [ACTIVATIONS.number(name) for name in functions.activations]
    columns = [OUTPUTS.number(name) for name in functions.outputs]
    return counts[:, rows][:, :, columns]


def _median_errors(uses: Any, errors: Errors) -> Table:
    columns = np.ascontiguousarray(uses.reshape(len(uses), -1).T)
    medians = [np.median(errors[used]) if used.any() else np.nan for used in columns]
    return np.reshape(medians, uses.shape[1:])
