"""Finding how large a task's actions should be, where wide bounds do not tell.

Bounds of ±1e6 may be a formality around actions near 1, or the newtons that a rocket needs. Only
the rewards can tell, so random linear policies try each power of ten. The largest amplitude that
gains at least half as much as any other sets the scale.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from neurodiverse.network import Genes, Population, blank_genes
from neurodiverse.problems.agents import UNBOUNDED, Doubles, Range
from neurodiverse.problems.environments import Stock
from neurodiverse.problems.episodes import Episodes
from neurodiverse.problems.spaces import (
    LEEWAY,
    explore,
    has_far_bound,
    leaves_no_trace,
    random_actions,
)
from neurodiverse.seeding import seeded_globally

_N_POLICIES = 24
_MAX_STEPS = 500
_LEAST_AMPLITUDE = 0.01
_RUINOUS = 1000  # a loss of this many times the total reward at rest


def calibrate(declared: Range, make: Callable[[], Any], limit: int) -> Range:
    """Return the actions with a centre and scale of their own, unless the declared space serves.

    It serves only if random actions can be drawn from all of it, too.
    """
    centre, scale, low, high = declared.table.T.copy()
    rest = np.clip(0, low, high)
    extent = np.maximum(high - rest, rest - low)
    is_unbounded = extent >= UNBOUNDED
    # An unscaled output would never reach a range such as [1000, inf).
    centre = np.where(is_unbounded & (np.abs(rest) > LEEWAY), rest, centre)
    if wide := np.flatnonzero(~is_unbounded & (extent > LEEWAY)).tolist():
        amplitudes = np.where(is_unbounded | (extent > LEEWAY), 1.0, extent)
        play = _player(declared, rest, amplitudes, make, min(limit, _MAX_STEPS))
        # An action is clearest alone; but steering, say, only helps once the others move.
        alone = {i: _gains(play, np.zeros_like(rest), i, extent[i]) for i in wide}
        for action in sorted(wide, key=lambda i: not any(alone[i].values())):
            gains = alone[action]
            if len(rest) > 1 and not any(gains.values()):
                gains = _gains(play, amplitudes, action, extent[action])
            amplitudes[action] = max(a for a in gains if gains[a] >= max(gains.values()) / 2)
            if amplitudes[action] < extent[action] / LEEWAY:
                # New networks are steep: their outputs are nearer to 10 than to 1.
                centre[action], scale[action] = rest[action], max(1, amplitudes[action] / 10)
    if np.array_equal([centre, scale], declared.table.T[:2]) and not has_far_bound(declared).any():
        return declared
    return _scaled(declared, centre, scale)


def _gains(
    play: Callable[[Doubles], Doubles], amplitudes: Doubles, action: int, extent: float
) -> dict[float, float]:
    """Return, for rising amplitudes of one action, the expected improvement on leaving it at rest.

    They end where the environment clips the action, or before one that could overflow it.
    """
    is_varied = np.arange(len(amplitudes)) == action
    previous = at_rest = play(np.where(is_varied, 0, amplitudes))
    gains: dict[float, float] = {}
    for power in range(math.floor(math.log10(extent / _LEAST_AMPLITUDE)), -1, -1):
        amplitude = extent / 10.0**power
        totals = play(np.where(is_varied, amplitude, amplitudes))
        changes = totals - at_rest
        gain = np.maximum(changes, 0).mean()
        is_clipped = gain > 0 and np.abs(totals - previous).sum() < 1e-3 * np.abs(changes).sum()
        is_ruinous = gain == 0 and -np.median(changes) > _RUINOUS * (1 + np.abs(at_rest).mean())
        if gains and (is_clipped or is_ruinous):
            break
        gains[amplitude], previous = gain, totals
    return gains


def _player(
    declared: Range, rest: Doubles, amplitudes: Doubles, make: Callable[[], Any], limit: int
) -> Callable[[Doubles], Doubles]:
    """Return what gives the total rewards of fixed policies that act with some amplitudes."""
    stock = Stock(make)
    with stock.lend(2) as (first, second):
        draws = random_actions(first.action_space, _scaled(declared, rest, amplitudes))
        observations, _ = explore(first, draws)
        stock.reuses = leaves_no_trace(first, second, draws)
    genes = _switching_policies(observations.centre.size, declared.n_outputs)
    _, _, *bounds = declared.table.T

    @seeded_globally(0)
    def play(amplitudes: Doubles) -> Doubles:
        ends = np.clip([rest - amplitudes, rest + amplitudes], *bounds).astype(declared.low.dtype)
        actions = Range(*(end.reshape(declared.low.shape) for end in ends))
        with stock.lend(_N_POLICIES) as envs, np.errstate(all="ignore"):
            episodes = Episodes(Population(genes), 1, observations, actions, limit)
            totals = episodes.play_apart(envs, [i // 2 for i in range(_N_POLICIES)])
        return np.where(np.isfinite(totals), totals, -UNBOUNDED)

    return play


def _switching_policies(n_inputs: int, n_outputs: int) -> Genes:
    """Return linear policies that switch between the ends of a range, in opposite pairs."""
    rng, genes = np.random.default_rng(0), blank_genes(_N_POLICIES, n_inputs, 0, n_outputs)
    genes.linked[:], genes.gain[:] = True, 1
    for array in (genes.weight, genes.bias):
        array[::2] = 1e6 * rng.normal(size=array[::2].shape)
        array[1::2] = -array[::2]
    genes.bias[: _N_POLICIES // 2] = 0  # these regulate about the centre
    return genes


def _scaled(actions: Range, centre: Doubles, scale: Doubles) -> Range:
    shape = actions.low.shape
    return Range(actions.low, actions.high, centre.reshape(shape), scale.reshape(shape))
