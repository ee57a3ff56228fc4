"""The odds with which the search for formulas draws output functions."""

from collections.abc import Sequence

import numpy as np

from neurodiverse.functions import OUTPUTS
from neurodiverse.network import Errors, Genes, Indices
from neurodiverse.network.scaling import Doubles

# How often laws use a function. Any other counts as 1, but all together as at most `_OTHERS`.
_USES = {"sine": 4, "exp": 3, "tanh": 2, "cosine": 1, "log": 1, "arcsine": 1, "absolute": 1}
_OTHERS = 2.0
_LEADERS = 10
_EVIDENCE, _MEMORY = 1.5, 0.7  # the weight of the latest leaders against the prior, and its decay
_PLACES = 1000  # in the array that mutation draws from


class Odds:
    """Fixed odds, which favour the functions that laws use most."""

    def outputs(self, functions: Sequence[str]) -> Indices:
        """Return the numbers of some functions, each as often as it should be drawn."""
        names = _distinct(functions)
        return np.repeat([*map(OUTPUTS.builtin_number, names)], self._counts(names))

    def draw(self, functions: Sequence[str], n: int, rng: np.random.Generator) -> list[str]:
        """Draw the few functions that a run is limited to."""
        return [*map(str, rng.choice(functions, n))]

    def credit(self, genes: Genes, scores: Errors) -> None:
        """Take note of how some networks have scored."""

    def _counts(self, names: Sequence[str]) -> Sequence[int]:
        return [_USES.get(name, 1) for name in names]


class LearnedOdds(Odds):
    """Odds that rise for the functions in the best networks, and fall back if they stay away."""

    def __init__(self) -> None:
        self._credits = np.zeros(len(OUTPUTS))

    def draw(self, functions: Sequence[str], n: int, rng: np.random.Generator) -> list[str]:
        """Draw the few functions that a run is limited to."""
        names = _distinct(functions)  # credits would bring such runs back to the same structure
        return [*map(str, rng.choice(names, n, p=_prior(names)))]

    def credit(self, genes: Genes, scores: Errors) -> None:
        """Credit the functions of the networks with the least scores, the first ones most."""
        shares = 1 / np.arange(1, _LEADERS + 1)
        self._credits *= _MEMORY
        for network, share in zip(scores.argsort(), shares / shares.sum(), strict=False):
            used = genes.output[network, :-1][genes.active[network]]
            self._credits[used] += share * (scores[network] < np.inf)

    def _counts(self, names: Sequence[str]) -> Sequence[int]:
        odds = _prior(names) + _EVIDENCE * self._credits[[*map(OUTPUTS.builtin_number, names)]]
        return [*np.ceil(_PLACES * odds / odds.sum()).astype(int)]


def _prior(names: Sequence[str]) -> Doubles:
    n_others = sum(name not in _USES for name in names)
    uses = np.array([_USES.get(name) or min(1, _OTHERS / n_others) for name in names])
    return np.asarray(uses / uses.sum())


def _distinct(functions: Sequence[str]) -> list[str]:
    """Leave out the cosine if a sine's bias can make it. Without functions, give the identity."""
    names = [name for name in functions if name != "cosine" or "sine" not in functions]
    return names or ["identity"]
