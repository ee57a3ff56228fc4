"""Problem signatures: which functions do well on a problem, untrained or after a little fitting."""

from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from neurodiverse.checks import check_choice
from neurodiverse.evolution.initialisation import random_population
from neurodiverse.evolution.pool import Pair, Pool
from neurodiverse.evolution.selection import first_errors
from neurodiverse.evolution.space import SearchSpace
from neurodiverse.functions import ACTIVATIONS, OUTPUTS, FunctionSet
from neurodiverse.network import Errors, Population

Table = NDArray[np.float64]
Ranking = Literal["likelihood", "error"]


@dataclass(frozen=True, eq=False)
class Signature:
    """How well each function does on a problem.

    A *sampled* signature, from `sample_signature`, counts the neurons of the best random networks.
    An associated error is then the median error of all networks with such a hidden neuron.

    A *fitted* one, from `fit_signature` or from a run that follows evidence, credits each pair with
    the error that its neurons removed. An associated error is then the least share of the error
    that remained after one trial. Either way it is NaN for what was never tried.

    Attributes
    ----------
    functions : FunctionSet
        The names of the arrays' rows (activations) and columns (outputs).
    joint : array of shape (n_activations, n_outputs)
        Each pair's share of the count, or of the credit.
    pair_error : array of shape (n_activations, n_outputs)
    activation_error : array of shape (n_activations,)
    output_error : array of shape (n_outputs,)
    n_evaluations : int
        How many networks were scored.
    support : array of shape (n_activations, n_outputs), or None
        How sure `fit_signature` is: the share of its repeats in which each pair was chosen, and
        gained more than it could have on noise. A single repeat gives None.
    networks : Population or None
        The networks of those repeats, best first, from which a search can start. Files leave them
        out.
    """

    functions: FunctionSet
    joint: Table
    pair_error: Table
    activation_error: Table
    output_error: Table
    n_evaluations: int
    support: Table | None = field(default=None, repr=False)
    networks: Population | None = field(default=None, repr=False)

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

    def odds(self, pool: Pool) -> tuple[float, ...]:
        """Return odds for a pool's pairs: half by their likelihood, and half alike for all."""
        functions = self.functions
        cells = [
            (functions.activations.index(a), functions.outputs.index(o)) for a, o in pool.pairs
        ]
        shares = self.joint[*np.transpose(cells)]
        return tuple((shares + (shares.mean() or 1)).tolist())

    def __repr__(self) -> str:
        names = [f"{output}({activation})" for activation, output in self.pairs()[:3]]
        if self.support is not None:
            shares = self.support.ravel()[_rank(self.joint.ravel(), self.pair_error.ravel())]
            names = [f"{name} {share:.0%}" for name, share in zip(names, shares, strict=False)]
        return f"<Signature of {self.n_evaluations:,} networks; likeliest {', '.join(names)}>"


def fitted_signature(
    functions: FunctionSet, credit: Table, errors: Table, n_evaluations: int
) -> Signature:
    """Return the signature for the pairs' credit and errors, both of shape (n_pairs,)."""
    shape = len(functions.activations), len(functions.outputs)
    credit, errors = (credit if credit.any() else credit + 1).reshape(shape), errors.reshape(shape)
    by_function = np.fmin.reduce(errors, axis=1), np.fmin.reduce(errors, axis=0)
    return Signature(functions, credit / credit.sum(), errors.copy(), *by_function, n_evaluations)


class SignatureSampler:
    """Samples a signature through ask and tell, a trial at a time.

    Attributes
    ----------
    signature : Signature or None
        None until the last trial is told.
    """

    def __init__(self, space: SearchSpace, n_networks: int, n_trials: int) -> None:
        if not space.max_hidden:
            raise ValueError("A signature counts hidden neurons, so it needs max_hidden above 0.")
        # Every network must have something to count, and every pair be drawn equally often.
        least = max(1, space.min_hidden)
        self._space = replace(space, min_hidden=least, reflexes=False, favour_sines=False)
        self._n_networks, self._n_trials = n_networks, n_trials
        self._trials: list[tuple[Any, Any, Errors]] = []
        self.signature: Signature | None = None

    def ask(self, rng: np.random.Generator) -> Population:
        """Return the random networks of a trial."""
        return random_population(self._n_networks, self._space, rng)

    def tell(self, population: Population, errors: Errors) -> None:
        """Count a trial's neurons."""
        functions, errors = self._space.pool.functions, first_errors(errors)
        counts = _count_pairs(population, functions)
        self._trials.append((counts[[errors.argmin()]], counts > 0, errors))
        if len(self._trials) == self._n_trials:
            winners, uses, error = map(np.concatenate, zip(*self._trials, strict=True))
            self.signature = Signature(
                functions,
                joint=winners.sum(axis=0) / winners.sum(),
                pair_error=_median_errors(uses, error),
                activation_error=_median_errors(uses.any(axis=2), error),
                output_error=_median_errors(uses.any(axis=1), error),
                n_evaluations=len(error),
            )


def _rank(likelihood: Table, error: Table, by: Ranking = "likelihood") -> list[int]:
    check_choice("ranking", by, ("likelihood", "error"))
    unlikeliness = -likelihood.round(12)  # equal counts must tie, however they were summed
    keys = (error, unlikeliness) if by == "likelihood" else (unlikeliness, error)
    return list(np.lexsort(keys))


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
