"""The front: the models that no other beats in both size and validation error."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from neurodiverse.estimators.judge import Judge
from neurodiverse.evolution.selection import pareto_front
from neurodiverse.network import Errors, Network, live_links
from neurodiverse.tables import Encoding

_EXACT = 1e-6  # an error of no account, as a share of the targets' variance


class Point(NamedTuple):
    """A model, and its error on rows that it had not learned from."""

    networks: list[Network]
    error: float

    @property
    def size(self) -> int:
        """The number of hidden neurons and links."""
        return _size(self.networks)


class Contender(NamedTuple):
    """A model that learned from all rows, and its forerunner, which can be validated."""

    forerunner: list[Network]
    networks: list[Network]


def find_front(contenders: Sequence[Contender], judge: Judge) -> list[Point]:
    """Validate some models, and return their front."""
    return unbeaten([Point(one.networks, judge.estimate(one.forerunner)) for one in contenders])


def unbeaten(points: Sequence[Point]) -> list[Point]:
    """Return the points that no other beats, smallest first."""
    on_front = pareto_front(np.array([(point.size, point.error) for point in points]))
    return sorted((points[position] for position in on_front), key=lambda point: point.size)


def choose_single(
    contenders: Sequence[Contender], member: Contender, judge: Judge
) -> list[Network]:
    """Return the smallest model that is about as good as the best, or else the member.

    To replace the member, a model must beat it clearly: the member gained more than the others
    from its long last descent, and among many contenders one wins by luck. A model that is exact
    cannot be beaten, and needs no lead.
    """
    parts = [judge.validate(one.forerunner) for one in contenders]
    best, to_beat = min(parts, key=np.sum), judge.validate(member.forerunner)
    worthy = [
        one.networks
        for one, own in zip(contenders, parts, strict=True)
        if (_lead(best, own) <= 1 and _lead(own, to_beat) >= 2)
        or judge.estimate(one.forerunner) < _EXACT
    ]
    return min(worthy, key=_size, default=member.networks)


def _lead(first: Errors, second: Errors) -> float:
    """Return by how many standard errors the first's error is the lower, given each row's part."""
    gains = second - first
    return float(gains.sum() / (gains.std() * np.sqrt(len(gains)) + 1e-12))


def _size(networks: Sequence[Network]) -> int:
    return sum(network.n_hidden + network.n_links for network in networks)


def front_table(points: Sequence[Point], encoding: Encoding) -> pd.DataFrame:
    """Describe each point in a row."""
    rows = [
        (
            point.size,
            len(point.networks),
            sum(network.n_hidden for network in point.networks),
            sum(network.n_links for network in point.networks),
            point.error,
            columns_read(point.networks, encoding),
        )
        for point in points
    ]
    return pd.DataFrame(rows, columns=["size", "members", "neurons", "links", "error", "reads"])


def columns_read(networks: Sequence[Network], encoding: Encoding) -> tuple[str, ...]:
    """Return the names of the columns that some networks have a link from."""
    is_read = np.any([live_links(one.genes)[0, :, : one.n_inputs].any(0) for one in networks], 0)
    positions = {one.position for one, read in zip(encoding.inputs, is_read, strict=False) if read}
    return tuple(encoding.columns[position].name for position in sorted(positions))
