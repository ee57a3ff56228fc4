"""Quality diversity: the best network for each cell of a grid of behaviours.

The archive is that of MAP-Elites. Some children are bred from random cells, which changes their
structures. The others come from evolution strategies that seek the cells with most to gain, as in
CMA-MAE (Covariance Matrix Adaptation MAP-Annealing).
"""

import copy
import math
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neurodiverse.checks import as_floats, check_integer
from neurodiverse.evolution import cma
from neurodiverse.evolution.genetic import GeneticEmitter, bare
from neurodiverse.evolution.selection import select_tournament
from neurodiverse.evolution.state import Archive, Emitter, Result, Scored
from neurodiverse.evolution.structures import INNER_PRODUCT, TANH, dense_genes
from neurodiverse.evolution.tuning import Layout
from neurodiverse.network import Errors, Indices, Population, take_from_both
from neurodiverse.network.scaling import Doubles
from neurodiverse.problems import WORST

if TYPE_CHECKING:
    from neurodiverse.evolution.settings import Parts, Settings

_USUAL_CELLS, _MOST_PER_SIDE, _MOST_CELLS = 1024, 100, 2**62
_ROUNDING = 16  # found bounds are multiples of a power of two near this part of their range
_RUNAWAY = 100  # times the range of the first networks' central 80%
_NOWHERE = -1  # the cell of a network that has none

_LEARNING_RATE = 0.05  # of a cell's threshold
_CEILING = 0.9  # the quantile of the cells' errors that is an empty cell's threshold

_NETWORKS_PER_STRATEGY, _FEWEST_FOR_STRATEGY, _MOST_STRATEGIES = 36, 16, 4
_DENSE_STEP, _DENSE_NEURONS, _NEARBY_STEP, _PACE = 0.5, 8, 0.3, 2.0
_PATIENCE = 5  # generations in which a strategy may improve no cell
_N_SIGNALS = 64


@dataclass(frozen=True, init=False)
class Grid:
    """Cells of behaviour. As a search's ``strategy``, it keeps the best network for each.

    Parameters
    ----------
    bounds : array-like of shape (n_descriptors, 2), optional
        The low and the high end of each descriptor. Networks beyond them compete for the cells at
        the edge. By default the grid widens to hold every network.
    shape : int or sequence of int, optional
        The number of cells along each descriptor. By default there are about 1,000 in all: 32 by
        32 for two descriptors, and 100 for one.

    Examples
    --------
    >>> import neurodiverse as nd
    >>> def loss(network):
    ...     left, middle, right = network.predict([[-1], [0], [1]])[:, 0]
    ...     return {"error": abs(middle), "descriptors": (left, right)}
    >>> grid = nd.Grid([(-1, 1), (-1, 1)], shape=4)
    >>> result = nd.evolve(nd.Objective(loss, 1, 1), strategy=grid, generations=9, random_state=0)
    >>> result.descriptors.shape
    (16, 2)
    >>> grid.locate([[-0.9, 0.1]])
    array([[0, 2]])
    """

    bounds: tuple[tuple[float, float], ...] | None
    shape: int | tuple[int, ...] | None

    def __init__(self, bounds: ArrayLike | None = None, shape: ArrayLike | None = None) -> None:
        sides: Any = np.asarray(shape, object).tolist()
        if shape is not None:
            for side in sides if isinstance(sides, list) and sides else [sides]:
                check_integer("Each side of shape", side, 1)
            sides = tuple(map(int, sides)) if isinstance(sides, list) else int(sides)
        pairs = None if bounds is None else _as_pairs(bounds)
        object.__setattr__(self, "bounds", pairs)
        object.__setattr__(self, "shape", _full_shape(sides, len(pairs)) if pairs else sides)

    def locate(self, descriptors: ArrayLike) -> Indices:
        """Return the cell of each row of descriptors, as its position along each side.

        Parameters
        ----------
        descriptors : array-like of shape (n_rows, n_descriptors)

        Returns
        -------
        int array of shape (n_rows, n_descriptors)
        """
        if self.bounds is None:
            raise ValueError("This grid has no bounds. Those that a run found are in result.grid.")
        values, (low, high) = as_floats("descriptors", descriptors, float), np.array(self.bounds).T
        if values.shape[-1:] != low.shape or np.isnan(values).any():
            raise ValueError(f"descriptors must be rows of {len(low)} numbers, without NaN.")
        sides = np.asarray(self.shape)
        positions = (values.clip(low, high) - low) / (high - low) * sides
        return np.asarray(np.minimum(positions.astype(np.intp), sides - 1))

    def __call__(self, settings: "Settings", run: Result) -> "Parts":  # noqa: UP037
        """Return the archive and the emitters of a run."""
        if run.errors.ndim == 2:
            raise ValueError("Descriptors need one error for each network, not several objectives.")
        if run.is_relative:
            raise ValueError(
                "Descriptors need errors that keep their meaning, but these are relative: they "
                "depend on the other networks. Score each network by itself."
            )
        if run.is_noisy:
            warnings.warn(
                "The errors are noisy, and each cell keeps its luckiest score. Average over a few "
                "fixed seeds in the loss, or score result.population again before you trust it.",
                stacklevel=1,
            )
        archive, toolbox = CellArchive(self), copy.copy(settings.toolbox)
        if bare(toolbox.select) is select_tournament:  # it would neglect the difficult cells
            toolbox.register("select", lambda errors, k, rng: rng.integers(len(errors), size=k))
        size, is_new = settings.population_size, settings.start is None
        n = max(size // _NETWORKS_PER_STRATEGY, int(size >= _FEWEST_FOR_STRATEGY))
        strategies = [AnnealingEmitter(archive, is_new) for _ in range(min(n, _MOST_STRATEGIES))]
        return archive, [GeneticEmitter(toolbox), *strategies]


class CellArchive(Archive):
    """Keeps the best network of each cell, and a threshold that sinks towards its error.

    A threshold starts at a ceiling, which follows the poorer cells so that errors may have any
    scale. It sinks with each child that passes it. Only the filled cells are stored, in order.
    """

    def __init__(self, grid: Grid) -> None:
        super().__init__()
        self._given = grid
        self._clear(np.zeros((0, 2)))

    @property
    def grid(self) -> Grid:
        """The grid, with the bounds that have been found so far."""
        if not len(self.state["bounds"]):
            return self._given
        low, high = self.state["bounds"].T
        high = np.where(high > low, high, low + np.maximum(1, np.abs(low)))  # one value so far
        return Grid(np.column_stack([low, high]), self._given.shape)

    def add(self, members: Scored, children: Scored, rng: np.random.Generator) -> Scored:
        """Return the best of each cell; until one is filled, the best of all. Members win ties."""
        errors = np.concatenate([members.errors, children.errors])
        if members.descriptors is None or children.descriptors is None:
            if errors.min() < WORST:
                raise ValueError(
                    "A Grid needs descriptors: call tell(errors, descriptors=...), or give an "
                    "Objective a loss that returns {'error': ..., 'descriptors': ...}."
                )
            return Scored(children.population[:1], children.errors[:1])
        descriptors = np.concatenate([members.descriptors, children.descriptors])
        _full_shape(self._given.shape, descriptors.shape[1])  # refuses another number of them
        is_placed, order = _is_placed(errors, descriptors), errors.argsort(kind="stable")
        if is_placed.any():
            if not self._given.bounds:
                self._widen(descriptors[is_placed])
            cells, order = self._cells(errors, descriptors), order[is_placed[order]]
            filled, first = np.unique(cells[order], return_index=True)
            newcomers = cells[len(members.errors) :]
            self._anneal(filled, errors[order[first]], newcomers, children.errors)
            kept = order[np.sort(first)]
        else:
            kept = order[:1]
            if errors[kept[0]] < WORST:
                warnings.warn("No network has a cell yet: no descriptors are finite.", stacklevel=1)
        population = take_from_both(members.population, children.population, kept)
        return Scored(population, errors[kept], descriptors=descriptors[kept])

    def judge(self, children: Scored) -> tuple[Errors, bool]:
        """Return how far each error is above its cell's threshold, and whether a cell improves."""
        cells = self._cells(children.errors, children.descriptors)
        best, thresholds = self._look_up(cells)
        errors = np.where(cells == _NOWHERE, WORST, children.errors)
        return errors - thresholds, bool((errors < best).any())

    def _clear(self, bounds: Doubles) -> None:
        """Start the thresholds anew, for the cells of some found bounds."""
        self.state.update(bounds=bounds, ceiling=0.0)
        self.state.update(cells=np.array([_NOWHERE]), errors=np.zeros(1), visits=np.zeros(1))

    def _cells(self, errors: Errors, descriptors: Doubles | None) -> Indices:
        cells, grid = np.full(len(errors), _NOWHERE), self.grid
        if grid.bounds and descriptors is not None:
            is_placed = _is_placed(errors, descriptors)
            positions = tuple(grid.locate(descriptors[is_placed]).T)
            cells[is_placed] = np.ravel_multi_index(positions, np.asarray(grid.shape))
        return cells

    def _look_up(self, cells: Indices) -> tuple[Errors, Errors]:
        """Return the errors and the thresholds of some cells."""
        state, ceiling = self.state, self.state["ceiling"]
        at = state["cells"].searchsorted(cells).clip(max=len(state["cells"]) - 1)
        best = np.where(state["cells"][at] == cells, state["errors"][at], WORST)
        floor = np.minimum(best, ceiling)
        return best, floor + (ceiling - floor) * (1 - _LEARNING_RATE) ** state["visits"][at]

    def _anneal(self, filled: Indices, best: Errors, cells: Indices, errors: Errors) -> None:
        """Store the filled cells, and count a visit for each child that passed its threshold."""
        state = self.state
        passed = cells[(errors < self._look_up(cells)[1]) & (cells != _NOWHERE)]
        visits = np.bincount(filled.searchsorted(passed), minlength=len(filled)).astype(float)
        visits[filled.searchsorted(state["cells"])] += state["visits"]
        rank = int(_CEILING * (len(best) - 1))
        ceiling = float(np.partition(best, rank)[rank])
        state.update(cells=filled, errors=best, visits=visits, ceiling=ceiling)

    def _widen(self, descriptors: Doubles) -> None:
        """Make the bounds hold some descriptors. They are rounded, so that they seldom change."""
        state, before = self.state, self.state["bounds"]
        ends = np.concatenate([descriptors, before.T]) if len(before) else descriptors
        low, high = ends.min(axis=0), ends.max(axis=0)
        if np.array_equal(before.T, [low, high]):
            return
        step = 2 ** np.ceil(np.log2(np.maximum(high - low, 1e-30) / _ROUNDING))
        bounds = np.column_stack([np.floor(low / step) * step, np.ceil(high / step) * step])
        self._clear(bounds)

        usual = state.setdefault("usual", np.ptp(np.quantile(ends, [0.1, 0.9], axis=0), axis=0))
        is_runaway = (high - low > _RUNAWAY * usual) & (usual > 0)
        if is_runaway.any():
            state["usual"], which = 0 * usual, is_runaway.argmax()  # so that it warns once
            warnings.warn(
                f"Descriptor {which} has reached from {low[which]:.3g} to {high[which]:.3g}. It "
                "may have no limit, so the grid grows coarse. Pass strategy=nd.Grid(bounds).",
                stacklevel=1,
            )


class AnnealingEmitter(Emitter):
    """Tunes one structure by CMA-ES to pass the cells' thresholds, and restarts from a cell.

    Parameters
    ----------
    archive : CellArchive
    starts_dense : bool
        Whether the first structure is a dense one of zero weights, instead of a cell's.
    """

    def __init__(self, archive: CellArchive, starts_dense: bool) -> None:
        super().__init__()
        self._archive, self._starts_dense = archive, starts_dense
        self._layout: Layout | None = None

    def ask(self, run: Result, n: int) -> Population:
        """Return `n` samples of the strategy."""
        state, n_inputs = self.state, run.space.n_inputs
        units = np.array([np.zeros(n_inputs), np.ones(n_inputs)])
        if not state or state["idle"] >= _PATIENCE:
            self._restart(run, units)
        self._layout = self._layout or Layout(state["network"].genes, n_inputs)
        vectors, self._normals = cma.sample(state["cma"], n, run.rng)
        # The children are judged by the cells as they are before any of them is added.
        self._before = copy.copy(self._archive)
        self._before.state = dict(self._archive.state)
        return run.population.like(self._layout.decode(vectors, units))

    def tell(self, children: Scored) -> None:
        """Move towards the children that are furthest below their cells' thresholds."""
        excess, is_gain = self._before.judge(children)
        cma.update(self.state["cma"], self._normals, excess, _PACE)
        self.state["idle"] = 0 if is_gain else self.state["idle"] + 1

    def _restart(self, run: Result, units: Doubles) -> None:
        space, rng = run.space, run.rng
        if self._starts_dense and not self.state:
            pairs = space.rules.pairs[: space.rules.n_hidden_pairs]
            is_tanh = (pairs == (INNER_PRODUCT, TANH)).all(axis=1)
            n = np.clip(_DENSE_NEURONS, space.min_hidden, space.max_hidden)
            genes = dense_genes(space, rng.choice(pairs[is_tanh] if is_tanh.any() else pairs, n))
            layout = Layout(genes, space.n_inputs)
            spread = layout.steps_from_zero(_DENSE_STEP, _DENSE_STEP)
        else:
            genes = run.population[int(rng.integers(len(run.errors)))].genes
            layout = Layout(genes, space.n_inputs)
            signals = rng.standard_normal((_N_SIGNALS, space.n_inputs), np.float32)
            spread = _NEARBY_STEP * layout.steps_nearby(signals, units)
        self._layout, strategy = layout, cma.initial_state(layout.encode(units), spread)
        self.state.update(network=run.population.like(genes), cma=strategy, idle=0)


def _as_pairs(bounds: ArrayLike) -> tuple[tuple[float, float], ...]:
    ends = np.atleast_2d(as_floats("bounds", bounds, float))
    is_paired = ends.shape[1:] == (2,) and ends.size and (np.abs(ends) < 1e300).all()
    if not is_paired or (ends[:, 0] >= ends[:, 1]).any():
        raise ValueError(
            "bounds must hold a finite pair (low, high) for each descriptor, with low below high, "
            f"not {bounds!r:.200}."
        )
    return tuple(map(tuple, ends.tolist()))


def _full_shape(shape: int | tuple[int, ...] | None, n: int) -> tuple[int, ...]:
    """Return the number of cells along each of `n` descriptors."""
    if shape is None:
        shape = int(np.clip(round(_USUAL_CELLS ** (1 / n)), 2, _MOST_PER_SIDE))
    sides = (shape,) * n if isinstance(shape, int) else shape
    if len(sides) != n:
        raise ValueError(f"There are {n} descriptors, but the grid's shape is {sides}.")
    if math.prod(sides) > _MOST_CELLS:
        raise ValueError(f"{n} descriptors make too many cells. Use fewer, or a smaller shape.")
    return sides


def _is_placed(errors: Errors, descriptors: Doubles) -> NDArray[np.bool_]:
    return np.asarray((errors < WORST) & ~np.isnan(descriptors).any(axis=1))
