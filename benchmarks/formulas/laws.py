"""Laws from a CSV file with the columns ``name,formula,ranges``, and rows drawn from them."""

import csv
import zlib
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from benchmarks.formulas.notation import evaluate, parse

OWN_LAWS = Path(__file__).with_name("laws.csv")
N_ROWS = 500


class Condition(NamedTuple):
    """Gaussian noise as a share of the target's standard deviation, and columns to ignore."""

    noise: float = 0.0
    n_irrelevant: int = 0


CONDITIONS = {
    "exact": Condition(),
    "noise-1": Condition(noise=0.01),
    "noise-10": Condition(noise=0.1),
    "irrelevant": Condition(n_irrelevant=5),
}


class Law(NamedTuple):
    """A formula, and the range of each column, in the order of the columns."""

    name: str
    formula: str
    ranges: dict[str, tuple[float, float]]
    is_held_out: bool = False

    def values(self, X: np.ndarray) -> np.ndarray:
        """Return the exact target of each row, or NaN outside the law's domain."""
        return evaluate(parse(self.formula, self.ranges), self.ranges, X)

    def draw(self, n_rows: int, rng: np.random.Generator, widening: float = 1) -> np.ndarray:
        """Draw uniform rows. `widening` is a factor on each end of a range, so signs are kept."""
        low, high = np.transpose([*self.ranges.values()])
        low, high = low / widening ** np.sign(low), high * widening ** np.sign(high)
        return rng.uniform(low, high, (n_rows, len(low)))

    def sample(self, noise: float = 0.0, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Return the training rows and their targets, which are the same for every contestant."""
        rng = self._generator(seed)
        y = self.values(X := self.draw(N_ROWS, rng))
        return X, y + rng.normal(0, noise * y.std(), N_ROWS)

    def with_irrelevant(self, n_columns: int) -> Self:
        """Mix in columns that the law ignores, with ranges like those of its own."""
        if not n_columns:
            return self
        columns = [*self.ranges.items()]
        columns += [(f"unused{i}", columns[i % len(columns)][1]) for i in range(n_columns)]
        self._generator(0).shuffle(columns)
        return self._replace(ranges=dict(columns))

    def _generator(self, seed: int) -> np.random.Generator:
        return np.random.default_rng([seed, zlib.crc32(self.name.encode())])


def load_laws(path: Path = OWN_LAWS) -> list[Law]:
    """Read a file. Every second law is held out of tuning, except in the benchmark's own file."""
    is_split = not path.samefile(OWN_LAWS)
    with path.open(encoding="utf-8", newline="") as file:
        rows = csv.DictReader(file)
        if not {"name", "formula", "ranges"} <= set(rows.fieldnames or ()):
            raise SystemExit(f"{path} must have the columns name, formula and ranges.")
        return [
            Law(row["name"], row["formula"], _ranges(row["ranges"]), is_split and i % 2 == 1)
            for i, row in enumerate(rows)
        ]


def _ranges(text: str) -> dict[str, tuple[float, float]]:
    """Read text such as ``m 1 5; v 0 2``."""
    return {name: (float(low), float(high)) for name, low, high in map(str.split, text.split(";"))}
