"""The default search's archives: niches for exact errors, and a standing race for noisy ones."""

from collections.abc import Callable

import numpy as np

from neurodiverse.evolution.state import Archive, Scored
from neurodiverse.network import Errors, Indices, Population, take_from_both

_WINDOW = 32  # rounds that a race remembers
_CHAMPION, _MEAN, _SAMPLE = range(3)
_Z, _AGE = 1.0, 8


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

    def __init__(self, size: int, is_mean_first: Callable[[], bool]) -> None:
        super().__init__()
        self._size, self._is_mean_first = size, is_mean_first

    @property
    def n_rescored(self) -> int:
        """The champion, and any sample that challenges it."""
        return 1 + int(self.state["has_rival"]) if self.state else 0

    def add(self, members: Scored, children: Scored, rng: np.random.Generator) -> Scored:
        """Return the champion, its rival and the rest, given new errors for the first members."""
        state, n_members, n_rescored = self.state, len(members.errors), self.n_rescored
        errors = np.concatenate([members.errors, children.errors])
        if not state:  # the first network is the best of a start, if there is one
            state.update(scores=np.full((3, _WINDOW), np.nan), age=0, has_rival=False, error=0.0)
            state["trial"] = 0
        scores = state["scores"] = np.roll(state["scores"], -1, axis=1)
        is_mean = n_rescored and self._is_mean_first()
        scores[:, -1] = errors[0], errors[n_members] if is_mean else np.nan, np.nan
        if state["has_rival"]:
            scores[_SAMPLE, -1] = errors[1]
        state["age"] += 1

        champion, rival = 0, [1] * state["has_rival"]
        leads = _leads(scores, _MEAN)[-state["age"] :] if state["age"] else None
        recent = (scores[_CHAMPION] - scores[_MEAN])[-state["age"] :]
        recent = recent[~np.isnan(recent)]
        if (
            is_mean
            and len(recent) >= min(state["age"], _AGE)
            and _is_clear(recent, _Z * (state["age"] >= _AGE))
        ):
            champion, scores[_CHAMPION], state["age"] = (
                n_members,
                np.where(np.isnan(scores[_MEAN]), scores[_CHAMPION], scores[_MEAN]),
                0,
            )
        if rival:
            leads = _leads(scores, _SAMPLE)
            if len(leads) >= 3 and _is_clear(leads, 2.0):
                champion, rival, scores[_CHAMPION], state["age"] = 1, [], scores[_SAMPLE], _AGE
            elif leads.mean() <= 0 or len(leads) >= 12:
                rival = []
        best = n_members + int(children.errors.argmin())
        if not rival:
            scores[_SAMPLE] = np.nan
            rival = [best] if errors[best] < errors[champion] and best != champion else []
        state["has_rival"] = bool(rival)

        lags = errors - errors[champion]
        lags[n_rescored:n_members] = errors[n_rescored:n_members] - state["error"]
        state["error"] = float(np.nanmean(scores[_CHAMPION]))
        lags = np.maximum(lags, 0) + 1e-9 * (1 + abs(state["error"]))
        lags[rival], lags[champion] = lags.min() / 2, 0
        priority = lags + np.where(np.arange(len(lags)) < n_members, lags.max(), 0) * (
            lags > lags[rival].max(initial=0)
        )
        kept = priority.argsort(kind="stable")[: self._size]
        kept = kept[lags[kept].argsort(kind="stable")]
        return Scored(
            take_from_both(members.population, children.population, kept),
            state["error"] + lags[kept],
        )


def _leads(scores: Errors, row: int) -> Errors:
    leads: Errors = scores[_CHAMPION] - scores[row]
    return leads[~np.isnan(leads)]


def _is_clear(leads: Errors, certainty: float) -> bool:
    """Tell whether a mean lead is above some standard errors."""
    return bool(leads.mean() > certainty * leads.std() / np.sqrt(max(1, len(leads) - 1)))


def _niches(population: Population) -> Indices:
    """Return a number for each network's multiset of hidden pairs; a rare clash costs a niche."""
    genes, max_hidden = population.genes, population.genes.active.shape[1]
    pairs = 1 + genes.activation[:, :max_hidden] * np.int64(4099) + genes.output[:, :max_hidden]
    return np.asarray(np.vecdot(pairs**5 % 2_147_483_647, genes.active))
