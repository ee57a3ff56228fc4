"""CMA-ES with mirrored samples and negative weights, and its separable form for long vectors.

The constants are those of Hansen, "The CMA Evolution Strategy: A Tutorial" (2016). The covariance
is held as a factor that is updated directly, so that nothing needs decomposing, as in Beyer and
Sendhoff, "Simplify Your Covariance Matrix Adaptation Evolution Strategy" (2017).
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from neurodiverse.network import Errors
from neurodiverse.network.scaling import Doubles

_MOST_CORRELATED = 100  # in a longer vector, only each number's own variance is learned
_LARGEST_STEP = 1e6  # relative to the first, so that a plateau cannot make it overflow


def default_size(n: int) -> int:
    """Return the usual number of samples for a vector of length `n`, made even for mirroring."""
    return 2 * round(2 + 1.5 * math.log(n))


def initial_state(mean: Doubles, spread: Doubles) -> dict[str, Any]:
    """Return the state of a strategy that samples around `mean`, with these deviations."""
    n = len(mean)
    return {
        "mean": mean.astype(np.float64),
        "factor": np.diag(spread) if n <= _MOST_CORRELATED else spread.astype(np.float64),
        "step": 1.0,
        "paths": np.zeros((2, n)),  # for the step and for the covariance, in the normals' space
        "updates": 0,
    }


def sample(state: dict[str, Any], size: int, rng: np.random.Generator) -> tuple[Doubles, Doubles]:
    """Return vectors of shape (size, n), and the standard normal numbers that they came from."""
    half = rng.standard_normal((size - size // 2, len(state["mean"])))
    normals = np.concatenate([half, -half[: size // 2]])
    return state["mean"] + state["step"] * _correlate(state["factor"], normals), normals


def update(
    state: dict[str, Any],
    normals: Doubles,
    errors: Errors,
    pace: float = 1.0,
    symmetric: bool = False,
) -> None:
    """Move the distribution towards the samples of low error, in place.

    `pace` multiplies the learning rates of the covariance. If `symmetric`, the mean also moves away
    from the worst samples, so that it is not drawn to where errors merely vary most.
    """
    size, n = normals.shape
    ranked, factor, paths = np.sort(errors), state["factor"], state["paths"]
    if ranked[0] == ranked[-1]:  # a plateau, so look further
        state["step"] = min(1.3 * state["step"], _LARGEST_STEP)
        return
    rates = _rates(n, size, factor.ndim == 2, pace)
    # Samples with equal errors share the weights of their ranks.
    first, last = ranked.searchsorted(errors), ranked.searchsorted(errors, "right")
    positive, signed = (rates.sums[:, last] - rates.sums[:, first]) / (last - first)

    if symmetric:
        reverse = (rates.sums[0, size - first] - rates.sums[0, size - last]) / (last - first)
        positive = (positive - reverse) / 2
    move = positive @ normals
    state["mean"] += state["step"] * _correlate(factor, move)
    variance = positive @ positive  # of each item of `move`, if mirrored samples ranked at random
    variance -= (positive.sum() ** 2 - variance) / (size - 1)
    paths *= 1 - rates.paths[:, None]
    paths += np.sqrt(rates.paths * (2 - rates.paths) / max(variance, 1e-6))[:, None] * move
    state["updates"] += 1
    expected = 1 - (1 - rates.paths) ** (2 * state["updates"])  # paths start at 0, not at length √n
    excess = math.sqrt(paths[0] @ paths[0]) / rates.normal_length - math.sqrt(expected[0])
    state["step"] = min(state["step"] * math.exp(min(rates.step * excess, 0.5)), _LARGEST_STEP)

    # Poor samples count as if they had the usual length, which keeps the covariance positive.
    lengths = np.where(signed < 0, np.vecdot(normals, normals) / n, 1)
    weights = np.append(rates.rank_mu * signed / lengths, rates.rank_one)
    directions = np.concatenate([normals, paths[1:]])
    decay = rates.rank_one * expected[1] + rates.rank_mu * signed.sum()
    if factor.ndim == 2:
        factor += (factor @ (directions.T * weights) @ directions - decay * factor) / 2
    else:
        factor *= np.exp((weights @ np.square(directions) - decay) / 2)


class _Rates(NamedTuple):
    sums: Doubles  # (2, size + 1): running sums of the ranks' positive weights, and of all
    paths: Doubles  # (2,)
    step: float
    rank_one: float
    rank_mu: float
    normal_length: float


@functools.lru_cache(maxsize=1024)
def _rates(n: int, size: int, is_full: bool, pace: float) -> _Rates:
    raw = math.log((size + 1) / 2) - np.log(np.arange(1, size + 1))
    positive, negative = (np.maximum(sign * raw, 0) for sign in (1, -1))
    positive, negative = positive / positive.sum(), negative / negative.sum()
    mass = 1 / (positive @ positive)  # the effective number of parents
    for_step = (mass + 2) / (n + mass + 5)
    for_covariance = (4 + mass / n) / (n + 4 + 2 * mass / n)
    damping = 1 + for_step + 2 * max(0, math.sqrt((mass - 1) / (n + 1)) - 1)
    rank_one = 2 / ((n + 1.3) ** 2 + mass)
    rank_mu = 2 * (mass - 1.75 + 1 / mass) / ((n + 2) ** 2 + mass)
    # With n variances to learn instead of n²/2 covariances, faster rates are safe.
    pace = min(pace if is_full else pace * (n + 2) / 6, 0.5 / (rank_one + rank_mu))
    return _Rates(
        np.cumsum(np.pad([positive, positive - negative], [(0, 0), (1, 0)]), axis=1),
        np.array([for_step, for_covariance]),
        for_step / damping,
        pace * rank_one,
        pace * rank_mu,
        math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n)),
    )


def _correlate(factor: Doubles, normals: Doubles) -> Doubles:
    return normals @ factor.T if factor.ndim == 2 else normals * factor
