"""The front: the models that no other beats in both size and validation error."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from neurodiverse.evolution.pareto import pareto_front
from neurodiverse.network import Network, live_links
from neurodiverse.tables import Encoding


class Point(NamedTuple):
    """A model, and its error on rows that it had not learned from."""

    networks: list[Network]
    error: float

    @property
    def size(self) -> int:
        """The number of hidden neurons and links."""
        return sum(network.n_hidden + network.n_links for network in self.networks)


def best_points(points: Sequence[Point]) -> list[Point]:
    """Return the points that no other beats, smallest first."""
    on_front = pareto_front(np.array([(point.size, point.error) for point in points]))
    return sorted((points[position] for position in on_front), key=lambda point: point.size)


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
    positions = {source for source, read in zip(encoding.sources, is_read, strict=False) if read}
    return tuple(encoding.columns[position].name for position in sorted(positions))
