"""`Search`: evolution in a loop of the user's own."""

import os

from deap.base import Toolbox
from numpy.typing import ArrayLike

from neurodiverse.checks import Seed
from neurodiverse.evolution.conditions import Condition
from neurodiverse.evolution.search import SearchCore
from neurodiverse.evolution.selection import best_first
from neurodiverse.evolution.settings import (
    Start,
    Strategy,
    check_settings,
)
from neurodiverse.evolution.signature import Signature
from neurodiverse.evolution.state import (
    Scored,
    Scores,
)
from neurodiverse.functions import Functions
from neurodiverse.network import Population
from neurodiverse.problems import (
    as_descriptors,
    as_errors,
    check_objectives,
    finite_errors,
    matched,
)


class Search:
    """Evolution in a loop of your own: `ask` for networks, score them, and `tell` their errors.

    Parameters
    ----------
    n_inputs, n_outputs : int
    strategy, population_size, min_hidden, max_hidden, recurrent, functions, toolbox
        As for `evolve`.
    condition, signature
        As for `evolve`, but "All" is the default, since a loop of your own allows no trials. If the
        condition needs a sampled signature and none is given, the first 20 populations are that.
    start : Network, Population, Result or Policy, optional
        As for `evolve`. A policy's networks read plain observations, and emit unclipped actions.
    relative : bool, optional
        Whether errors can be compared only within one `tell`: in self-play, co-evolution and
        novelty search, or in a game that differs each time. The last quarter of each population
        is then the best networks so far, and no earlier error counts. By default only the very
        best comes back, until its error changes. With False none does.
    checkpoint : path, optional
        A file that is written at each `tell`. A search that finds it continues from there.
    random_state : int or numpy.random.Generator, optional

    Attributes
    ----------
    result : Result
        The run so far. While a signature is sampled, it holds the latest samples.

    Examples
    --------
    >>> import numpy as np, neurodiverse as nd
    >>> X = np.linspace(-1, 1, 20)[:, None]
    >>> search = nd.Search(n_inputs=1, n_outputs=1, random_state=0)
    >>> while search.result.generation < 50:
    ...     population = search.ask()
    ...     search.tell(np.abs(population.predict(X) - X**2).mean(axis=(1, 2)))
    >>> search.result.error < 0.05
    True
    """

    def __init__(
        self,
        n_inputs: int,
        n_outputs: int,
        *,
        strategy: str | Strategy | None = None,
        condition: str | Condition = "All",
        population_size: int = 150,
        min_hidden: int = 1,
        max_hidden: int | None = None,
        recurrent: bool = False,
        functions: Functions | None = None,
        signature: Signature | None = None,
        toolbox: Toolbox | None = None,
        start: Start | None = None,
        relative: bool | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        random_state: Seed = None,
    ) -> None:
        settings = check_settings(
            n_inputs,
            n_outputs,
            None,
            strategy=strategy,
            condition=condition,
            population_size=population_size,
            min_hidden=min_hidden,
            max_hidden=max_hidden,
            recurrent=recurrent,
            functions=functions,
            signature=signature,
            toolbox=toolbox,
            start=start,
            relative=relative,
            random_state=random_state,
        )
        self._core = SearchCore(settings, checkpoint)
        self.result = self._core.result

    def ask(self) -> Population:
        """Return the networks to score next. Until `tell`, it returns the same ones again.

        Returns
        -------
        Population
            Of `population_size` networks with no memory; the first is larger if `start` is. Changes
            that you make to its genes, such as by refinement, are kept.
        """
        population = self._core.ask()
        population.reset()
        return population

    def tell(self, errors: ArrayLike, descriptors: ArrayLike | None = None) -> None:
        """Take the errors of the networks that `ask` returned. A refused call changes nothing.

        Parameters
        ----------
        errors : array-like of shape (n_networks,) or (n_networks, n_objectives)
            Lower is better, so negate a reward. NaN, infinity and masked values are the worst.
        descriptors : array-like of shape (n_networks,) or (n_networks, n_descriptors), optional
            Each network's behaviour, for quality diversity; see `Grid`. Give them always or never.
        """
        core, run, asked = self._core, self.result, self._core.asked
        if asked is None:
            raise RuntimeError("tell needs networks to score: call ask before each tell.")
        checked = finite_errors(as_errors(errors), len(asked))
        check_objectives(checked)
        matched([checked, run.errors])  # refuses another number of objectives
        rows = None if descriptors is None else as_descriptors(descriptors, len(asked))
        core.tell(Scores(Scored(asked, checked, descriptors=rows)), len(asked))
        run.n_evaluations += len(asked)
        if not run.logbook:  # so that a loop can report on a signature's samples as on any others
            order = best_first(checked)
            run.population, run.errors = asked.take(order), checked[order]
        elif core.checkpoint:
            core.checkpoint.write_or_warn(run, core.components)

    def __repr__(self) -> str:
        return f"<Search: {self.result}>"
