"""From observations to actions, for many networks and episodes in one compiled call."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurodiverse.jit import inline, kernel
from neurodiverse.network import OVERFLOW, Indices, Network, Population, Scaling
from neurodiverse.network.steps import Steps, advance, blank_steps, example_steps
from neurodiverse.simd import Parcel, flush_denormals, packaging, restore_denormals

Doubles = NDArray[np.float64]

UNBOUNDED = 1e30
"""A bound of this size counts as infinite: environments also say so with the largest float."""

RANDOM_STEPS, RANDOM_EPISODE = 600, 100
"""The least steps of random play that scale the observations, and the most in one episode."""


@dataclass(frozen=True, eq=False)
class Observations:
    """A network's inputs are ``(observation - centre) / scale``, flattened.

    Attributes
    ----------
    centre, scale : float64 arrays of the observations' shape
    categories : Choices, optional
        The values that discrete observations take. Each number of one is first encoded as one-hot,
        and `centre` and `scale` then have an entry for each value of each number.
    """

    centre: Doubles
    scale: Doubles
    categories: Choices | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of an observation."""
        return self.categories.n.shape if self.categories else self.centre.shape

    @classmethod
    def one_hot(cls, categories: Choices) -> Observations:
        """Return discrete observations whose inputs are 0 or 1."""
        return cls(np.zeros(categories.n.sum()), np.ones(categories.n.sum()), categories)

    @classmethod
    def from_random_play(cls, seen: Doubles, width: Doubles | float = np.inf) -> Observations:
        """Choose the scaling from observations, a row a step, and half the span of their bounds."""
        # A good policy goes further afield than chance, unless the bounds are only a formality.
        mean, spread = seen.mean(axis=0), seen.std(axis=0)
        is_bounded = width < np.where(spread > 0, 100 * spread, 1e6)
        scale = np.maximum(spread, np.where(is_bounded, width, 0) / 5)
        scale = np.where(scale > 1e-12 * np.abs(mean), scale, 1.0)
        # Zero tends to mean something, such as upright or at rest, so it stays if it is near.
        return cls(np.where(np.abs(mean) < 2 * scale, 0.0, mean), scale)


@dataclass(frozen=True)
class Choice:
    """Discrete actions: the one with the greatest output, or of two the second if it is positive.

    Attributes
    ----------
    n, start : int
        How many there are, and the first one's number.
    """

    n: int
    start: int = 0

    @property
    def n_outputs(self) -> int:
        """The number of outputs that a network needs."""
        return 1 if self.n == 2 else self.n


@dataclass(frozen=True, eq=False)
class Choices:
    """An array of discrete values. As actions, each is a `Choice` with outputs of its own.

    Attributes
    ----------
    n, start : int arrays of the array's shape
        How many values each can take, and the first of them. Actions have the dtype of `start`.
    """

    n: NDArray[np.int64]
    start: NDArray[np.integer]

    @property
    def parts(self) -> list[Choice]:
        """Each one's values, flattened by rows."""
        return list(map(Choice, self.n.ravel().tolist(), self.start.ravel().tolist(), strict=True))

    @property
    def n_outputs(self) -> int:
        """The number of outputs that a network needs."""
        return sum(part.n_outputs for part in self.parts)

    def check(self, observations: Doubles) -> None:
        """Require that some observations, a row each, take only these values."""
        rows = observations.reshape(-1, self.n.size)
        codes = rows - self.start.ravel()
        is_wrong = (codes < 0) | (codes >= self.n.ravel()) | (codes != np.floor(codes))
        if is_wrong.any():
            row = rows[is_wrong.any(axis=1)][0].tolist()
            raise ValueError(f"The environment gave the observation {row}, outside its space.")


@dataclass(frozen=True, eq=False)
class Range:
    """Continuous actions: ``centre + scale * output``, held within the bounds.

    Attributes
    ----------
    low, high : float arrays of the actions' shape and dtype
    centre, scale : float64 arrays of the actions' shape, optional
        Without them, outputs from -1 to 1 span the bounds; where either bound is infinite, the
        output is not scaled.
    """

    low: NDArray[np.floating]
    high: NDArray[np.floating]
    centre: Doubles | None = None
    scale: Doubles | None = None

    @property
    def n_outputs(self) -> int:
        """The number of outputs that a network needs."""
        return self.low.size

    @property
    def table(self) -> Doubles:
        """For each output: what 0 becomes, what a step of 1 adds, and the bounds."""
        low, high = self.low.ravel().astype(np.float64), self.high.ravel().astype(np.float64)
        if self.centre is not None and self.scale is not None:
            return np.column_stack([self.centre.ravel(), self.scale.ravel(), low, high])
        start, stop = np.where(np.maximum(-low, high) < UNBOUNDED, [low, high], [[-1], [1]])
        return np.column_stack([(start + stop) / 2, (stop - start) / 2, low, high])


Actions = Choice | Choices | Range


class Units(NamedTuple):
    """What the inputs and outputs of a policy's network mean."""

    observations: Observations
    actions: Actions

    @property
    def plain(self) -> Units:
        """The units of the observations and actions themselves."""
        (seen, actions), shape = self, self.observations.centre.shape
        if isinstance(actions, Range):
            ones = np.ones(actions.low.shape)
            actions = Range(actions.low, actions.high, 0 * ones, ones)
        return Units(Observations(np.zeros(shape), np.ones(shape), seen.categories), actions)

    def convert(self, scaling: Scaling | None, to: Units) -> Scaling | None:
        """Return the scaling with which a network of these units acts the same in others."""
        (centre, scale), (to_centre, to_scale) = self._ends, to._ends
        pairs = (
            (self.actions, to.actions),
            (self.observations.categories, to.observations.categories),
        )
        is_regrouped = any(
            isinstance(a, Choices) and isinstance(b, Choices) and not np.array_equal(a.n, b.n)
            for a, b in pairs
        )
        is_alike = type(self.actions) is type(to.actions) and len(centre) == len(to_centre)
        if is_regrouped or not is_alike:
            raise ValueError("The policy has other kinds of observations or actions than needed.")
        if np.array_equal([centre, scale], [to_centre, to_scale]):
            return scaling
        # An action with equal bounds has no scale, and observations can overflow theirs.
        scale, to_scale = np.where(np.minimum(scale, to_scale) > 0, [scale, to_scale], 1)
        centre = (centre - to_centre) / to_scale
        scale = np.minimum(scale / to_scale, np.finfo(np.float64).max)
        if scaling:
            centre = centre + scale * (scaling.input_centre + scaling.output_centre)
            scale = scale * (scaling.input_scale + scaling.output_scale)
        n = self.observations.centre.size
        return Scaling(*(tuple(x.tolist()) for x in (centre[:n], scale[:n], centre[n:], scale[n:])))

    @property
    def _ends(self) -> Doubles:
        """The centres and the scales: of the inputs, and then of the outputs."""
        seen, actions = self
        unscaled = np.tile([[0], [1]], actions.n_outputs)
        outputs = actions.table.T[:2] if isinstance(actions, Range) else unscaled
        return np.hstack([[seen.centre.ravel(), seen.scale.ravel()], outputs])


class Agents(NamedTuple):
    """Some networks, each in the same number of episodes.

    Fill `observations`, call `act`, and read `choices` or `amounts`. Each has a row an episode.
    """

    steps: Steps
    centre: Doubles
    scale: Doubles
    categories: Indices  # n and start for each number of a discrete observation; else no rows
    options: Indices  # the same for discrete actions
    ranges: Doubles  # `Range.table`, which has no rows for discrete actions
    is_live: NDArray[np.bool_]
    observations: Doubles
    choices: Indices
    amounts: Doubles
    n_steps: Indices  # the actions that each network has taken
    moments: Doubles  # of the inputs that it has acted on, as in `Samples`


def blank_agents(
    networks: Network | Population,
    n_episodes: int,
    observations: Observations,
    actions: Actions,
) -> Agents:
    """Return agents at the start of their episodes."""
    steps = blank_steps(networks.genes, observations.centre.size, n_episodes, networks.scalings)
    return _agents(steps, observations, actions)


def actions_of(agents: Agents, actions: Actions) -> tuple[NDArray[Any], np.dtype[Any]]:
    """Return a view of each episode's action, in its own shape, and the dtype that it needs."""
    if isinstance(actions, Range):
        return agents.amounts.reshape(-1, *actions.low.shape), actions.low.dtype
    start = np.asarray(actions.start)
    return agents.choices.reshape(-1, *start.shape), start.dtype


def _agents(steps: Steps, observations: Observations, actions: Actions) -> Agents:
    n_networks, n_episodes, n_inputs = steps.inputs.shape
    n, options = n_networks * n_episodes, _discrete_table(actions)
    return Agents(
        steps,
        centre=observations.centre.astype(np.float64).ravel(),
        scale=observations.scale.astype(np.float64).ravel(),
        ranges=actions.table if isinstance(actions, Range) else np.zeros((0, 4)),
        categories=_discrete_table(observations.categories),
        options=options,
        is_live=np.ones(n, bool),
        observations=np.zeros((n, math.prod(observations.shape))),
        choices=np.tile(options[:, 1], (n, 1)),
        amounts=np.zeros((n, actions.n_outputs)),
        n_steps=np.zeros(n_networks, np.intp),
        moments=np.zeros((n_networks, 2, n_inputs)),
    )


def _discrete_table(values: Actions | None) -> Indices:
    if isinstance(values, Choice | Choices):
        return np.column_stack([np.ravel(values.n), np.ravel(values.start)]).astype(np.intp)
    return np.zeros((0, 2), np.intp)


_EXAMPLE = _agents(example_steps(), Observations(np.ones(1), np.ones(1)), Choice(2))
wrap, _unwrap = packaging(_EXAMPLE)


@kernel
def act(parcel: Parcel) -> bool:
    """Decide the live episodes' actions, given wrapped `Agents`; or none, if one cannot be read."""
    agents = _unwrap(parcel)
    n_networks, n_lanes, _ = agents.steps.inputs.shape
    for network in range(n_networks):
        for lane in range(n_lanes):
            episode, inputs = network * n_lanes + lane, agents.steps.inputs[network, lane]
            if agents.is_live[episode] and not _read(agents, episode, inputs):
                return False
    mode = flush_denormals()
    for network in range(n_networks):
        first = network * n_lanes
        if agents.is_live[first : first + n_lanes].any():
            advance(agents.steps, network)
            for lane in range(n_lanes):
                _decide(agents, first + lane, agents.steps.outputs[network, lane])
    restore_denormals(mode)
    return True


@kernel
def _act_and_record(parcel: Parcel) -> bool:
    """Also add to the steps and the moments, for which a `Policy` has no use."""
    if not act(parcel):
        return False
    agents = _unwrap(parcel)
    n_networks, n_lanes, n_inputs = agents.steps.inputs.shape
    for network in range(n_networks):
        for lane in range(n_lanes):
            if agents.is_live[network * n_lanes + lane]:
                agents.n_steps[network] += 1
                for i in range(n_inputs):
                    x = agents.steps.inputs[network, lane, i]
                    agents.moments[network, 0, i] += x
                    agents.moments[network, 1, i] += x * x
    return True


@inline
def _read(agents: Agents, episode: int, inputs: Doubles) -> bool:
    """Turn an observation into inputs, unless it is not finite or not among the categories."""
    if len(agents.categories):
        return _read_one_hot(agents, episode, inputs)
    for i in range(len(inputs)):
        if not np.isfinite(agents.observations[episode, i]):
            return False
        inputs[i] = (agents.observations[episode, i] - agents.centre[i]) / agents.scale[i]
    return True


@inline
def _read_one_hot(agents: Agents, episode: int, inputs: Doubles) -> bool:
    first = 0
    for i in range(len(agents.categories)):
        n, code = agents.categories[i, 0], agents.observations[episode, i] - agents.categories[i, 1]
        if not (0 <= code < n and code == np.floor(code)):
            return False
        for j in range(first, first + n):
            inputs[j] = ((j - first == code) - agents.centre[j]) / agents.scale[j]
        first += n
    return True


@inline
def _decide(agents: Agents, episode: int, outputs: Doubles) -> None:
    amounts, first = agents.amounts[episode], 0
    for i in range(len(outputs)):
        amounts[i] = outputs[i] if abs(outputs[i]) < OVERFLOW else 0.0
    for part in range(len(agents.options)):
        n, best = agents.options[part, 0], 0
        n_scores = 1 if n == 2 else n
        for i in range(1, n_scores):
            if amounts[first + i] > amounts[first + best]:
                best = i
        if n == 2 and amounts[first] > 0:
            best = 1
        agents.choices[episode, part] = agents.options[part, 1] + best
        first += n_scores
    for i in range(len(agents.ranges)):
        middle, reach, low, high = agents.ranges[i]
        amounts[i] = min(max(middle + reach * amounts[i], low), high)


class Episodes:
    """Some episodes for each of some networks, to be played once, for at most `limit` steps."""

    def __init__(
        self,
        networks: Population,
        n_each: int,
        observations: Observations,
        actions: Actions,
        limit: int,
    ) -> None:
        self._agents = blank_agents(networks, n_each, observations, actions)
        self._parcel, self._actions, self._limit = wrap(self._agents), actions, limit
        self._seen = self._agents.observations.reshape(len(self), *observations.shape)
        self._categories = observations.categories
        self._taken, self._dtype = actions_of(self._agents, actions)
        self._penalties = np.zeros(len(self))
        self.n_steps, self.moments = self._agents.n_steps, self._agents.moments

    def __len__(self) -> int:
        return len(self._agents.is_live)

    def play_apart(self, envs: Sequence[Any], seeds: Sequence[int]) -> Doubles:
        """Play each episode in an environment of its own, and return the total rewards."""
        seen, is_live, totals = self._seen, self._agents.is_live, [np.float64(0)] * len(self)
        for episode, (env, seed) in enumerate(zip(envs, seeds, strict=True)):
            seen[episode] = env.reset(seed=seed)[0]
        steps = [env.step for env in envs]
        for _ in range(self._limit):
            actions, live = self._act(), is_live.nonzero()[0].tolist()
            if not live:
                break
            actions = actions.tolist() if isinstance(self._actions, Choice) else actions
            for episode in live:
                seen[episode], reward, terminated, truncated, _ = steps[episode](actions[episode])
                totals[episode] += reward
                if terminated or truncated:
                    is_live[episode] = False
        return self._penalties + [total.item() for total in totals]

    def play_together(self, vector: Any, seeds: Sequence[int]) -> Doubles:
        """Do the same in a vector environment, ignoring whatever follows each first episode."""
        is_live, totals = self._agents.is_live, np.zeros(len(self))
        self._seen[:] = vector.reset(seeds)
        for _ in range(self._limit):
            actions = self._act()
            if not is_live.any():
                break
            self._seen[:], rewards, is_over = vector.step(actions, is_live)
            np.add(totals, rewards, out=totals, where=is_live)
            is_live[is_over] = False
        return self._penalties + totals

    def _act(self) -> Any:
        """Return the actions in a new array, since an environment may keep them."""
        if not _act_and_record(self._parcel):  # a policy drove its simulation out of all bounds
            if self._categories:
                self._categories.check(self._seen[self._agents.is_live])
            is_broken = self._agents.is_live & ~np.isfinite(self._agents.observations).all(axis=1)
            self._agents.is_live[is_broken], self._penalties[is_broken] = False, np.nan
            _act_and_record(self._parcel)
        return self._taken.astype(self._dtype)
