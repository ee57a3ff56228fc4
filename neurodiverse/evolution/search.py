"""`Search`: evolution through ask and tell, and the loop that drives one with an evaluator."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np
from deap.base import Toolbox
from numpy.typing import ArrayLike

from neurodiverse.checks import Seed
from neurodiverse.evolution.conditions import Condition
from neurodiverse.evolution.evaluators import Evaluator, is_unchanged
from neurodiverse.evolution.initialisation import repair
from neurodiverse.evolution.pool import Pool
from neurodiverse.evolution.selection import best_first
from neurodiverse.evolution.settings import (
    Settings,
    Start,
    Strategy,
    check_settings,
    lineages,
)
from neurodiverse.evolution.signature import Signature, SignatureSampler
from neurodiverse.evolution.state import (
    Archive,
    Component,
    Emitter,
    Request,
    Result,
    Scored,
    Scores,
)
from neurodiverse.functions import Functions
from neurodiverse.network import Population, take_from_both
from neurodiverse.problems import as_errors, check_objectives, finite_errors, matched

if TYPE_CHECKING:
    from neurodiverse.evolution.checkpoint import Checkpoint

_SURVIVORS = 0.25  # the share of a generation that is scored again, if errors are relative
_FIRST_BATCH = 16  # random networks, which show lineages what kind of errors there are
_LEAST_BATCH = 4


class Search:
    """Evolution in a loop of your own: `ask` for networks, score them, and `tell` their errors.

    Parameters
    ----------
    n_inputs, n_outputs : int
    strategy, population_size, min_hidden, max_hidden, recurrent, functions, toolbox
        As for `evolve`.
    condition, signature
        As for `evolve`. If the condition needs a signature and none is given, the first 20
        populations are its samples.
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
        core.tell(Scores(Scored(asked, checked), len(checked)))
        if not run.logbook:  # so that a loop can report on a signature's samples as on any others
            order = best_first(checked)
            run.population, run.errors = asked.take(order), checked[order]
        elif core.checkpoint:
            core.checkpoint.write_or_warn(run, core.components)

    def __repr__(self) -> str:
        return f"<Search: {self.result}>"


class SearchCore:
    """Ask and tell over an archive and some emitters, for `Search` and for `run_search`.

    A generation is `population_size` new networks. An emitter may want them scored in several
    smaller batches, each of which is one ask and one tell.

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
        space, self._settings = settings.space, settings
        self._archive: Archive | None = None
        self._emitters: Sequence[Emitter] = []
        self._edges: list[int] = []  # where each emitter's networks start, and the last one's end
        self._generation = Component()  # what the unfinished one has cost
        self._generation.state.update(networks=0, evaluations=0, steps=0)
        self.asked: Population | None = None
        self.sampler: SignatureSampler | None = None
        self.checkpoint: Checkpoint | None = None
        self.result = Result(
            space.empty_population(), np.zeros(0), space, settings.signature, settings.rng
        )
        self.result.is_relative = bool(settings.relative)
        if path is not None:
            self._open_checkpoint(path)
        if self.result.signature is None and settings.condition.needs_signature:
            self.sampler = SignatureSampler(space, *settings.traits.signature_budget)

    @property
    def components(self) -> list[Component]:
        """All that has a state, beside the result."""
        return [self._generation, *filter(None, [self._archive]), *self._emitters]

    @property
    def is_between_generations(self) -> bool:
        """Whether the last tell finished a generation."""
        return self._archive is not None and not self._generation.state["networks"]

    @property
    def n_next(self) -> int:
        """How many networks the next `ask` returns."""
        if self.sampler:
            return self._settings.traits.signature_budget[0]
        return self._n_children + self._n_rescored

    @property
    def request(self) -> Request:
        """What an evaluator should know about the next networks."""
        run, limit = self.result, np.inf
        is_read = run.is_relative or any(one.reads_errors for one in self._emitters)
        if self._archive and not is_read:
            limit = self._archive.threshold(Scored(run.population, run.errors))
        handles_noise = self._settings.strategy is lineages and run.errors.ndim == 1
        return Request(limit, not self._generation.state["networks"], handles_noise)

    def ask(self) -> Population:
        """Return the networks to score next."""
        if self.asked is None:
            if self.sampler:
                self.asked = self.sampler.ask(self.result.rng)
            else:
                self.asked = self._breed() if self._archive else self._initialise()
        return self.asked

    def tell(self, scores: Scores) -> None:
        """Advance by the scores of the networks that `ask` returned."""
        run, spent = self.result, self._generation.state
        if not self.sampler:
            spent["networks"] += self._add(scores)
            spent["evaluations"] += scores.n_evaluations
            spent["steps"] += scores.n_steps
        run.n_evaluations += scores.n_evaluations
        run.n_steps += scores.n_steps
        self.asked = None
        if self.sampler:
            self.sampler.tell(*scores.scored[:2])
            if self.sampler.signature:
                run.signature, self.sampler = self.sampler.signature, None
        elif self._wanted_size is None or self._n_left < _LEAST_BATCH:
            self.end_generation()

    def end_generation(self) -> None:
        """Enter in the logbook what has been scored since the last generation."""
        spent = self._generation.state
        self.result.record(spent["evaluations"], spent["steps"])
        spent.update(networks=0, evaluations=0, steps=0)

    def _open_checkpoint(self, path: str | os.PathLike[str]) -> None:
        from neurodiverse.evolution.checkpoint import Checkpoint  # late: it loads pydantic

        file = self.checkpoint = Checkpoint(path, self._settings)
        if file.found:
            self.result, self._settings = file.found, file.settings
            self._archive, self._emitters = self._settings.strategy(self._settings, self.result)
            file.restore(self.components)

    @property
    def _wanted_size(self) -> int | None:
        if self._settings.asks_whole or len(self._emitters) != 1:
            return None
        return self._emitters[0].batch_size(self.result)

    @property
    def _n_left(self) -> int:
        return int(self._settings.population_size - self._generation.state["networks"])

    @property
    def _n_children(self) -> int:
        settings, n = self._settings, self._n_left
        if self._archive is None:
            n_started = len(settings.start or ())
            if settings.strategy is lineages and not settings.asks_whole:
                return n_started or (_FIRST_BATCH if n >= 2 * _FIRST_BATCH else n)
            return max(n, n_started)
        if wanted := self._wanted_size:  # batches of about that size must fill the generation
            return n // max(1, round(n / wanted))
        return max(n - self._n_rescored, 1)

    @property
    def _n_rescored(self) -> int:
        """How many of the result's networks come back at the end of the next batch."""
        run, settings = self.result, self._settings
        if self._archive is None:
            return 0
        if run.is_relative:
            return min(math.ceil(_SURVIVORS * settings.population_size), len(run.errors))
        return max(self._archive.n_rescored, settings.relative is None)

    def _initialise(self) -> Population:
        """Return the first networks."""
        settings, run = self._settings, self.result
        toolbox, size, start = settings.toolbox, self._n_children, settings.start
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
        condition, run = self._settings.condition, self.result
        if self.is_between_generations and condition.is_due(run.pool, run.logbook):
            run.space = replace(run.space, pool=condition.grow(run.pool, run.signature, run.rng))
        n, k, n_rescored = self._n_children, len(self._emitters), self._n_rescored
        parts = [one.ask(run, (n + i) // k) for i, one in enumerate(self._emitters)]
        self._edges = [0, *accumulate(map(len, parts))]
        children = parts[0] if k == 1 else Population(parts)
        if not n_rescored:
            return children
        return take_from_both(children, run.population, np.arange(len(children) + n_rescored))

    def _add(self, scores: Scores) -> int:
        """Hand the children to the archive and the emitters, and return how many there were."""
        run, asked, size = self.result, scores.scored, len(scores.scored.errors)
        archive, n = self._archive, self._edges[-1] if self._archive else size
        members, is_relative = Scored(run.population, run.errors), run.is_relative
        if archive is None:
            members = asked.view(0, 0)
        elif scores.member_errors is not None:
            members = Scored(run.population[: len(scores.member_errors)], scores.member_errors)
        elif archive.n_rescored:
            members = Scored(run.population, np.r_[asked.errors[n:], run.errors[size - n :]])
        elif n < size and (is_relative or not is_unchanged(asked.errors[n:], run.errors[:1])):
            members, is_relative = asked.view(n, size), True

        kind = asked.errors.ndim, scores.is_noisy, is_relative or scores.is_relative
        if archive is None or kind != (run.errors.ndim, run.is_noisy, run.is_relative):
            archive = self._make_parts(asked, *kind[1:])
        else:
            for emitter, ends in zip(self._emitters, pairwise(self._edges), strict=True):
                emitter.tell(asked.view(*ends))
        run.population, run.errors = archive.add(members, asked.view(0, n), run.rng)[:2]
        return n

    def _make_parts(self, asked: Scored, is_noisy: bool, is_relative: bool) -> Archive:
        """Let the strategy choose the archive and emitters that suit a new kind of errors."""
        run = self.result
        run.is_noisy, run.is_relative = is_noisy, is_relative
        seen = replace(run, population=asked.population, errors=asked.errors)
        self._archive, self._emitters = self._settings.strategy(self._settings, seen)
        return self._archive


def run_search(
    settings: Settings,
    evaluator: Evaluator,
    is_finished: Callable[[Result], bool],
    is_spent: Callable[[Result, int], bool] = lambda run, n_next: False,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Result:
    """Drive a search until it `is_finished`, its budget `is_spent`, or nothing is left to try.

    The first is asked after each generation, and the second before each batch, with its size.
    """
    search = SearchCore(settings, checkpoint)
    run, file = search.result, search.checkpoint
    while search.sampler:
        search.tell(evaluator.score_once(search.ask(), run.rng))
    while not (search.is_between_generations and is_finished(run)):
        if (len(run.errors) and is_spent(run, search.n_next)) or not len(networks := search.ask()):
            break
        search.tell(evaluator.score(networks, run, search.request))
        if file and search.is_between_generations:
            file.write_if_due(run, search.components)
    if file:  # before a last generation is cut short, so that a later run can finish it
        file.write_or_warn(run, search.components)
    if not search.is_between_generations:
        search.end_generation()
        is_finished(run)
    return run
