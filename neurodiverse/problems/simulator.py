"""`Simulator`: a control problem whose whole episodes run compiled.

The vector lanes hold episodes, of one network or of several, so a single seed fills them too. A
block of episodes is played to its end before the next one starts.
"""

import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from neurodiverse.checks import check_integer, check_number
from neurodiverse.jit import helper, inline, kernel
from neurodiverse.network import OVERFLOW, Indices, Network, Population
from neurodiverse.network.lockstep import (
    Lockstep,
    advance_lanes,
    any_lane,
    blank_lockstep,
    fill_lanes,
)
from neurodiverse.problems.agents import UNBOUNDED, Choice, Doubles, Observations, Range, Units
from neurodiverse.problems.dynamics import ACTION, LENGTH, LIVE, TOTAL, Dynamics
from neurodiverse.problems.policy import Policy
from neurodiverse.problems.problem import WORST, BlackBox, Samples, Traits, check_fit, finite_errors
from neurodiverse.randomness import Stream
from neurodiverse.simd import call
from neurodiverse.simd.scalars import BLOCK

_STEPS_IN_A_CALL = 2048  # of a block; Python sees Ctrl-C only between calls


class Simulator(BlackBox):
    """Your own dynamics, compiled. A network's error is minus its mean total reward in an episode.

    The functions are checked and compiled now, with the values that their global names have now.
    An episode in which a number of the state, observation or reward is not finite gets the worst
    error.

    Parameters
    ----------
    reset : callable
        ``reset(rng)`` returns the first state, a tuple of numbers. ``rng`` has NumPy's ``random``,
        ``uniform``, ``normal`` and ``integers``, which each draw one number.
    step : callable
        ``step(state, action)`` or ``step(state, action, rng)`` returns the next state, the reward,
        and whether the episode has ended. The numbers of `state` are floats.
    observe : callable, optional
        ``observe(state)`` returns the tuple of numbers that a network sees; by default the state.
    actions : int, or (low, high), or list of (low, high)
        With a number ``n``, the action is an int in ``range(n)``. With bounds it is a float between
        them, and with a list of bounds a tuple of such floats.
    max_steps : int
        The most steps in an episode.
    target_reward : float, optional
        The mean total reward at which the problem counts as solved.

    Attributes
    ----------
    n_inputs, n_outputs, max_steps : int
    target_error : float or None
        Minus `target_reward`.

    Examples
    --------
    >>> import neurodiverse as nd
    >>> def reset(rng):
    ...     return (rng.uniform(-1, 1),)
    >>> def step(state, action):
    ...     x = state[0] + (0.1 if action == 1 else -0.1)
    ...     return (x,), -abs(x), False
    >>> problem = nd.Simulator(reset, step, actions=2, max_steps=20)
    >>> result = nd.evolve(problem, target_error=3, random_state=0)
    >>> problem.policy(result.best)([-0.5])
    1
    """

    noisy = outputs_are_actions = releases_gil = True
    signature_budget, step_budget = (20, 20), 30_000_000

    def __init__(
        self,
        reset: Callable[..., Any],
        step: Callable[..., Any],
        observe: Callable[..., Any] | None = None,
        *,
        actions: int | ArrayLike,
        max_steps: int,
        target_reward: float | None = None,
    ) -> None:
        check_integer("max_steps", max_steps, 1)
        if target_reward is not None:
            check_number("target_reward", target_reward)
        self.max_steps = int(max_steps)
        self.target_error = None if target_reward is None else -float(target_reward)
        rule = _read_actions(actions)
        self._dynamics = Dynamics(reset, step, observe, rule, self.max_steps)
        self._units = Units(Observations.from_random_play(self._dynamics.seen), rule)
        self._ranges = rule.table if isinstance(rule, Range) else np.zeros((0, 4))
        self.n_inputs, self.n_outputs = self._dynamics.n_observed, rule.n_outputs

    def __repr__(self) -> str:
        return f"<Simulator: {self.n_inputs} inputs, {self.n_outputs} outputs>"

    @property
    def traits(self) -> Traits:
        """What the search needs to know."""
        return super().traits._replace(units=self._units)

    def policy(self, network: Network) -> Policy:
        """Return what acts on this simulator's observations as a network did in the search.

        Parameters
        ----------
        network : Network

        Returns
        -------
        Policy
        """
        if not isinstance(network, Network):
            raise TypeError(f"Expected a Network, such as result.best, not {network!r:.100}.")
        return Policy(network, *self._units)

    def identity(self) -> str:
        """Return what a checkpoint knows this problem by: its code, constants and settings."""
        actions = self._units.actions
        rule = actions.table.tolist() if isinstance(actions, Range) else actions.n
        return f"{self._dynamics.digest()} {rule} {self.max_steps}"

    def play(self, population: Population, seeds: Sequence[int]) -> Samples:
        """Play an episode for each network and seed.

        Parameters
        ----------
        population : Population
        seeds : sequence of int

        Returns
        -------
        Samples
            The errors are minus each episode's total reward, and always finite.
        """
        check_fit(self, population)
        dynamics, observations, n = self._dynamics, self._units.observations, len(population)
        rules = _Rules(
            (dynamics.start.address, dynamics.advance.address),
            self.max_steps,
            observations.centre,
            observations.scale,
            self._ranges,
        )
        block = _Block(
            np.zeros((dynamics.n_rows, BLOCK)),
            np.zeros(BLOCK, np.uint64),
            np.zeros(BLOCK, np.intp),
            np.zeros((2, self.n_inputs, BLOCK)),
            np.zeros((self.n_outputs, BLOCK)),
        )
        lockstep, starts = blank_lockstep(population), np.array(seeds, np.uint64)
        errors, moments = np.empty((n, len(seeds))), np.zeros((n, 2, self.n_inputs))
        samples, first, time = Samples(errors, np.zeros(n, np.intp), moments), 0, 0
        while first < errors.size:
            first, time, has_raised = _play(rules, lockstep, block, starts, samples, first, time)
            if has_raised:
                raise dynamics.explain(block.rows, block.streams, is_start=time == 0)
        if not (np.abs(errors) < WORST).all():
            errors[:] = finite_errors(errors.ravel(), errors.size).reshape(errors.shape)
        return samples


class _Rules(NamedTuple):
    """A simulator as the kernel reads it."""

    routines: tuple[int, int]  # the addresses of what starts a block, and of what advances it
    max_steps: int
    centre: Doubles
    scale: Doubles
    ranges: Doubles  # `Range.table`, which has no rows for a `Choice`


class _Block(NamedTuple):
    """The episodes that are being played, one in each of `BLOCK` lanes."""

    rows: Doubles  # (n_rows, BLOCK), as `Dynamics` lays them out
    streams: Stream  # (BLOCK,)
    networks: Indices  # (BLOCK,)
    moments: Doubles  # (2, n_inputs, BLOCK)
    outputs: Doubles  # (n_outputs, BLOCK)


def _read_actions(actions: Any) -> Choice | Range:
    if isinstance(actions, numbers.Integral):
        check_integer("actions", actions, 2)
        return Choice(int(actions))
    try:
        bounds = np.array(actions, np.float64)
    except TypeError, ValueError:
        bounds = np.empty(0)
    if bounds.size and bounds.ndim <= 2 and bounds.shape[-1:] == (2,):
        low, high = bounds[..., 0].copy(), bounds[..., 1].copy()
        if (low < high).all() and (np.abs(bounds) < UNBOUNDED).all():
            return Range(low, high)
    raise ValueError(
        "actions must be the number of discrete actions, finite bounds (low, high) with low < "
        f"high, or a list of such bounds, not {actions!r:.100}."
    )


@kernel
def _play(
    rules: _Rules,
    lockstep: Lockstep,
    block: _Block,
    seeds: Stream,
    samples: Samples,
    first: int,
    time: int,
) -> tuple[int, int, bool]:
    """Go on for a while, from a time in the block whose first episode is `first`.

    Episodes are numbered network by network. Time 0 is the reset. Return how far that got, and
    whether the dynamics raised an exception there.
    """
    for _ in range(_STEPS_IN_A_CALL):
        n_lanes = min(BLOCK, samples.errors.size - first)
        if n_lanes <= 0:
            break
        if time == 0:
            _begin(lockstep, block, seeds, first, n_lanes)
        else:
            _observe(rules, block)
            seen = block.rows[len(block.rows) - len(rules.centre) :]
            advance_lanes(lockstep, block.rows[LIVE], seen, block.outputs)
            _decide(rules, block)
        if call(rules.routines[min(time, 1)], (block.rows, block.streams)):
            return first, time, True
        time += 1
        if time > rules.max_steps or not any_lane(block.rows[LIVE], 0, n_lanes):
            _collect(block, samples, first, n_lanes)
            first, time = first + BLOCK, 0
    return first, time, False


@helper
def _begin(lockstep: Lockstep, block: _Block, seeds: Stream, first: int, n_lanes: int) -> None:
    block.moments.fill(0)
    for lane in range(BLOCK):
        block.networks[lane], seed = divmod(first + lane, len(seeds))
        block.rows[LIVE, lane], block.streams[lane] = lane < n_lanes, seeds[seed]
    fill_lanes(lockstep, block.networks[:n_lanes])


@inline
def _observe(rules: _Rules, block: _Block) -> None:
    """Scale the observations in place, and add those of the live lanes to their moments."""
    rows, moments = block.rows, block.moments
    for i in range(len(rules.centre)):
        seen, centre, scale = (
            rows[len(rows) - len(rules.centre) + i],
            rules.centre[i],
            rules.scale[i],
        )
        for lane in range(len(seen)):
            x = (seen[lane] - centre) / scale
            x = seen[lane] = x if rows[LIVE, lane] else 0.0
            moments[0, i, lane] += x
            moments[1, i, lane] += x * x


@inline
def _decide(rules: _Rules, block: _Block) -> None:
    """Turn the outputs into actions, as `Choice` and `Range` say."""
    outputs, actions = block.outputs, block.rows[ACTION:]
    lanes = range(outputs.shape[1])
    for i in range(len(outputs)):
        for lane in lanes:
            outputs[i, lane] = outputs[i, lane] if abs(outputs[i, lane]) < OVERFLOW else 0.0
    for i in range(len(rules.ranges)):
        middle, reach, low, high = rules.ranges[i]
        for lane in lanes:
            actions[i, lane] = min(max(middle + reach * outputs[i, lane], low), high)
    if not len(rules.ranges):
        is_binary = len(outputs) == 1
        for lane in lanes:
            actions[0, lane] = is_binary & (outputs[0, lane] > 0)
        for i in range(1, len(outputs)):
            for lane in lanes:
                best, output, action = outputs[0, lane], outputs[i, lane], actions[0, lane]
                actions[0, lane] = i if output > best else action
                outputs[0, lane] = max(output, best)


@helper
def _collect(block: _Block, samples: Any, first: int, n_lanes: int) -> None:
    for lane in range(n_lanes):
        network, seed = divmod(first + lane, samples.errors.shape[1])
        samples.errors[network, seed] = -block.rows[TOTAL, lane]
        samples.steps[network] += int(block.rows[LENGTH, lane])
        for order in range(2):
            for i in range(block.moments.shape[1]):
                samples.moments[network, order, i] += block.moments[order, i, lane]
