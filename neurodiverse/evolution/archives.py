"""The default search's archives: niches for exact errors, and a standing race for noisy ones."""

from collections.abc import Callable

import numpy as np

from neurodiverse.evolution.state import Archive, Scored
from neurodiverse.network import Errors, Indices, Population, take_from_both
from neurodiverse.problems import WORST

_WINDOW = 32  # rounds that a race remembers
_CHAMPION, _MEAN, _RIVAL = range(3)
_ESTABLISHED = 8  # rounds, after which a champion yields only to a clear lead
_MOST_TRIALS = 12  # for a rival
_CAUTION = 2.0  # standard errors that a rival pays for varying more than the champion


class NicheArchive(Archive):
    """Keeps the best network of each multiset of hidden pairs, and others while there is room."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size

    def add(self, members: Scored, children: Scored, rng: np.random.Generator) -> Scored:
        """Return the survivors. Members win ties."""
        errors = np.concatenate([members.errors, children.errors])
        order = errors.argsort(kind="stable")
        if len(order) > self._size:
            niches = np.concatenate([_niches(members.population), _niches(children.population)])
            is_second = np.ones(len(order), bool)
            is_second[np.unique(niches[order], return_index=True)[1]] = False
            order = order[np.sort(is_second.argsort(kind="stable")[: self._size])]
        return Scored(take_from_both(members.population, children.population, order), errors[order])


class RacingArchive(Archive):
    """Keeps a champion, which is scored again on the seed of every round, and recent networks.

    Two rivals run beside it: the mean of the leading lineage, and a sample that once beat it. One
    takes over when it has led for long enough. The champion's error is the mean of its latest
    scores, and the others' errors add their lag in the round that they ran.
    """

    def __init__(self, size: int, is_mean_first: Callable[[], bool], shares_luck: bool) -> None:
        super().__init__()
        self._size, self._is_mean_first, self._shares_luck = size, is_mean_first, shares_luck
        scores = np.full((3, _WINDOW), np.nan)  # the latest last
        self.state.update(scores=scores, rounds=0, reign=0, has_rival=False, error=WORST)

    @property
    def n_rescored(self) -> int:
        """The champion, and any rival."""
        return int(self.state["rounds"] > 0) + int(self.state["has_rival"])

    def add(self, members: Scored, children: Scored, rng: np.random.Generator) -> Scored:
        """Return the champion, any rival and the rest, given new errors for the first members."""
        state, n_members, n_rescored = self.state, len(members.errors), self.n_rescored
        errors, before = np.concatenate([members.errors, children.errors]), state["error"]
        champion, rival = 0, [1] * state["has_rival"]
        if children.errors.min() < WORST:  # or else the seed is broken, and says nothing
            champion, rival = self._race(errors, n_members)
            latest = state["scores"][_CHAMPION, -max(state["reign"], _ESTABLISHED) :]
            state["error"] = float(np.nanmean(latest))

        lags = errors - errors[champion]
        lags[n_rescored:n_members] = errors[n_rescored:n_members] - before
        lags = np.maximum(lags, 0) + 1e-9 * (1 + abs(state["error"]))  # so that none ties
        lags[rival], lags[champion] = lags.min() / 2, 0
        is_old = np.arange(len(lags)) < n_members
        is_old[[champion, *rival]] = False
        kept = np.lexsort((lags, is_old))[: self._size]
        kept = kept[lags[kept].argsort(kind="stable")]
        population = take_from_both(members.population, children.population, kept)
        return Scored(population, np.minimum(state["error"] + lags[kept], WORST))

    def _race(self, errors: Errors, n_members: int) -> tuple[int, list[int]]:
        """Record a round, and return the positions of the champion and of any rival."""
        state, champion, rival = self.state, 0, [1] * self.state["has_rival"]
        has_mean = state["rounds"] > 0 and self._is_mean_first()
        latest = (
            errors[0],
            errors[n_members] if has_mean else np.nan,
            errors[1] if rival else np.nan,
        )
        scores = state["scores"] = np.column_stack([state["scores"][:, 1:], latest])
        state["rounds"] += 1
        state["reign"] += 1

        # On shared seeds a few rounds say much, and a young champion has proved little.
        is_young = self._shares_luck and state["reign"] < _ESTABLISHED
        needed, certainty = (state["reign"], 0) if is_young else (_ESTABLISHED, 1)
        if has_mean and _leads(scores[:, -state["reign"] :], _MEAN, needed, certainty):
            champion, state["reign"] = n_members, 0
            scores[_CHAMPION] = np.where(np.isnan(scores[_MEAN]), scores[_CHAMPION], scores[_MEAN])
        if rival:
            needed = min(3, 1 + state["rounds"] // _ESTABLISHED) if self._shares_luck else 5
            n_trials = int(np.isfinite(scores[_RIVAL]).sum())
            if _leads(scores, _RIVAL, needed, 2):
                champion, rival, state["reign"], scores[_CHAMPION] = 1, [], n_trials, scores[_RIVAL]
            elif n_trials >= _MOST_TRIALS or not np.nansum(scores[_CHAMPION] - scores[_RIVAL]) > 0:
                rival = []
        if not rival:
            best, scores[_RIVAL] = n_members + int(errors[n_members:].argmin()), np.nan
            rival = [best] if errors[best] < errors[champion] else []
        state["has_rival"] = bool(rival)
        return champion, rival


def _leads(scores: Errors, row: int, needed: int, certainty: float) -> bool:
    """Tell whether a row has beaten the champion over enough rounds, by some standard errors."""
    both = scores[[_CHAMPION, row]]
    champion, own = both[:, np.isfinite(both).all(axis=0)]
    if len(own) < needed:
        return False
    risk = _CAUTION * max(own.std() - champion.std(), 0) * bool(certainty)
    margin = (certainty * (champion - own).std() + risk) / np.sqrt(max(1, len(own) - 1))
    return bool((champion - own).mean() > margin)


def _niches(population: Population) -> Indices:
    """Return a number for each network's multiset of hidden pairs; a rare clash costs a niche."""
    genes, max_hidden = population.genes, population.genes.active.shape[1]
    pairs = 1 + genes.activation[:, :max_hidden] * np.int64(4099) + genes.output[:, :max_hidden]
    return np.asarray(np.vecdot(pairs**5 % 2_147_483_647, genes.active))
