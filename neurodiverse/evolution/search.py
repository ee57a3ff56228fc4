"""`Search`: evolution through ask and tell, and the loop that drives one with an evaluator."""

import math
import os
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np
from deap.base import Toolbox
from numpy.typing import ArrayLike

from neurodiverse.checks import Seed
from neurodiverse.evolution.conditions import Condition
from neurodiverse.evolution.evaluators import Evaluator, is_unchanged
from neurodiverse.evolution.initialisation import repair
from neurodiverse.evolution.pool import Pool
from neurodiverse.evolution.selection import best_first
from neurodiverse.evolution.settings import Settings, Start, check_settings
from neurodiverse.evolution.signature import Signature, SignatureSampler
from neurodiverse.evolution.state import Archive, Emitter, Result, Scored, Scores
from neurodiverse.functions import Functions
from neurodiverse.network import Population
from neurodiverse.problems import as_errors, check_objectives, finite_errors, matched

_SURVIVORS = 0.25  # the share of a generation that is scored again, if errors are relative


class Search:
    """Evolution in a loop of your own: `ask` for networks, score them, and `tell` their errors.

    Parameters
    ----------
    n_inputs, n_outputs : int
    condition, population_size, min_hidden, max_hidden, recurrent, functions, signature, toolbox
        As for `evolve`. If the condition needs a signature and none is given, the first 20
        populations are its samples.
    start : Network, Population, Result or Policy, optional
        As for `evolve`. A policy's networks read plain observations, and emit unclipped actions.
    relative : bool, optional
        Whether errors can be compared only within one `tell`: in self-play, co-evolution and
        novelty search, or in a game that differs each time. The last quarter of each population
        is then the best networks so far, and no earlier error counts. By default only the very
        best comes back, until its error changes. With False none does, and a seed gives the run
        that `evolve` gives.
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

    def tell(self, errors: ArrayLike) -> None:
        """Take the errors of the networks that `ask` returned. A refused call changes nothing.

        Parameters
        ----------
        errors : array-like of shape (n_networks,) or (n_networks, n_objectives)
            Lower is better, so negate a reward. NaN, infinity and masked values are the worst.
        """
        core, run, asked = self._core, self.result, self._core.asked
        if asked is None:
            raise RuntimeError("tell needs networks to score: call ask before each tell.")
        checked = finite_errors(as_errors(errors), len(asked))
        check_objectives(checked)
        matched([checked, run.errors])  # refuses another number of objectives
        core.tell(Scores(checked, len(checked)))
        if not run.logbook:  # so that a loop can report on a signature's samples as on any others
            order = best_first(checked)
            run.population, run.errors = asked.take(order), checked[order]
        elif core.checkpoint:
            core.checkpoint.write_or_warn(run)

    def __repr__(self) -> str:
        return f"<Search: {self.result}>"


class SearchCore:
    """Ask and tell over an archive and some emitters, for `Search` and for `run_search`.

    Attributes
    ----------
    result : Result
    asked : Population or None
        The networks that wait for their errors.
    sampler : SignatureSampler or None
        What is asked instead of the emitters, until the signature is complete.
    checkpoint : Checkpoint or None
    """

    def __init__(self, settings: Settings, path: str | os.PathLike[str] | None = None) -> None:
        space, toolbox, self._settings = settings.space, settings.toolbox, settings
        self._archive: Archive = toolbox.archive(settings.population_size, toolbox)
        self._emitters: list[Emitter] = list(toolbox.emitters(toolbox))
        self._edges: list[int] = []  # where each emitter's networks start, and the last one's end
        self.asked: Population | None = None
        self.checkpoint = self.sampler = None
        self.result = Result(
            space.empty_population(), np.zeros(0), space, settings.signature, settings.rng
        )
        self.result.is_relative = bool(settings.relative)
        if path is not None:
            from neurodiverse.evolution.checkpoint import Checkpoint  # late: it loads pydantic

            self.checkpoint = Checkpoint(path, settings, [self._archive, *self._emitters])
            self.result = self.checkpoint.found or self.result
        if self.result.signature is None and settings.condition.needs_signature:
            self.sampler = SignatureSampler(space, *settings.traits.signature_budget)

    @property
    def limit(self) -> float:
        """The error above which nothing needs to know a child's exactly."""
        run = self.result
        if not run.logbook or run.is_relative or any(one.reads_errors for one in self._emitters):
            return np.inf
        return self._archive.threshold(Scored(run.population, run.errors))

    def ask(self) -> Population:
        """Return the networks to score next."""
        if self.asked is None:
            if self.sampler:
                self.asked = self.sampler.ask(self.result.rng)
            else:
                self.asked = self._breed() if self.result.logbook else self._initialise()
        return self.asked

    def tell(self, scores: Scores) -> None:
        """Advance by the scores of the networks that `ask` returned."""
        run, asked = self.result, self.ask()
        if self.sampler:
            self.sampler.tell(asked, scores.errors)
            if self.sampler.signature:
                run.signature, self.sampler = self.sampler.signature, None
        else:
            self._add(Scored(asked, scores.errors), scores)
            run.record(scores.n_evaluations)
        self.asked = None

    def _initialise(self) -> Population:
        """Return the first generation."""
        settings, run = self._settings, self.result
        toolbox, size, start = settings.toolbox, settings.population_size, settings.start
        pool = settings.condition.first_pool(run.pool.functions, run.signature)
        if start is not None:
            own = (pair for network in start for pair in network.hidden_pairs)
            pool = Pool(pool.functions, tuple(dict.fromkeys([*pool.pairs, *own])))
        space = run.space = replace(run.space, pool=pool)

        if start is None:
            first = toolbox.population(size, space, run.rng)
            space.check_shapes(first)
            if first.is_mixed or first.scaling != space.scaling:
                run.space = replace(space, scaling=settings.choose_scaling(first, run))
            return repair(first, run.space)
        # The other places go to its mutants, and to random networks that they can mate with.
        parts, n_free = [start[:]], size - len(start)
        if n_free > 0:
            copies = start.take(np.arange(n_free - n_free // 2) % len(start))
            parts.append(toolbox.mutate(repair(copies, space), space, run.rng))
        if n_free > 1:
            parts.append(toolbox.population(n_free // 2, space, run.rng))
        return Population([repair(part, space) for part in parts])

    def _breed(self) -> Population:
        """Return the emitters' networks, and then any members that must be scored again."""
        settings, run = self._settings, self.result
        if settings.condition.is_due(run.pool, run.logbook):
            pool = settings.condition.grow(run.pool, run.signature, run.rng)
            run.space = replace(run.space, pool=pool)
        n_again = int(settings.relative is None)
        if run.is_relative:
            n_again = min(math.ceil(_SURVIVORS * settings.population_size), len(run.errors))
        n, k = settings.population_size - n_again, len(self._emitters)
        parts = [one.ask(run, (n + i) // k) for i, one in enumerate(self._emitters)]
        self._edges = [0, *accumulate(map(len, parts))]
        if n_again:
            parts.append(run.population[:n_again])
        return parts[0] if len(parts) == 1 else Population(parts)

    def _add(self, asked: Scored, scores: Scores) -> None:
        """Hand the children to the archive and the emitters, with no member's stale error."""
        run, size = self.result, len(asked.errors)
        n = self._edges[-1] if run.logbook else size
        members, is_relative = Scored(run.population, run.errors), run.is_relative
        if not run.logbook:
            members = asked.view(0, 0)
        elif scores.member_errors is not None:
            members = Scored(run.population[: len(scores.member_errors)], scores.member_errors)
        elif n < size and (is_relative or not is_unchanged(asked.errors[n:], run.errors[:1])):
            members, is_relative = asked.view(n, size), True
        run.population, run.errors = self._archive.add(members, asked.view(0, n), run.rng)
        run.is_noisy, run.is_relative = scores.is_noisy, is_relative or scores.is_relative
        for emitter, ends in zip(self._emitters, pairwise(self._edges), strict=False):
            emitter.tell(asked.view(*ends))


def run_search(
    settings: Settings,
    evaluator: Evaluator,
    is_finished: Callable[[Result], bool],
    checkpoint: str | os.PathLike[str] | None = None,
) -> Result:
    """Drive a search until `is_finished`, which sees each generation, or nothing is left to try."""
    search = SearchCore(settings, checkpoint)
    run = search.result
    while search.sampler:
        errors = evaluator.score_once(search.ask(), run.rng)
        search.tell(Scores(errors, len(errors)))
    while not (run.logbook and is_finished(run)) and len(networks := search.ask()):
        search.tell(evaluator.score(networks, run, search.limit))
        if search.checkpoint:
            search.checkpoint.write_if_due(run)
    if search.checkpoint:
        search.checkpoint.write_or_warn(run)
    return run
