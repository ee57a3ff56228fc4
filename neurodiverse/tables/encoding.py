"""Applying the columns' records to a table."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurodiverse.jit import inline, kernel
from neurodiverse.tables.columns import Column
from neurodiverse.tables.frames import Frame
from neurodiverse.tables.learning import learn_column
from neurodiverse.tables.spelling import Numbers

_CELLS_AT_ONCE = 500_000


class Input(NamedTuple):
    """What one input of the networks tells about a column."""

    role: Literal["column", "category", "gap"]
    position: int  # of the column
    code: int = 0  # of the category


@inline
def is_known(x: Any, least: Any, most: Any) -> Any:
    """Tell which numbers are neither NaN nor implausible. The exports run this on terms."""
    return (x >= least) & (x <= most)


@inline
def standardise(x: Any, low: Any, high: Any, centre: Any, scale: Any) -> Any:
    """Clip and scale numbers that have no gaps. The exports run this on terms."""
    held = low if low == high else np.minimum(np.maximum(x, low), high)
    return (held - centre) / scale


class Encoding:
    """Turns tables into inputs: first the numbers and dates, then categories, then flags for gaps.

    Parameters
    ----------
    columns : sequence of Column

    Attributes
    ----------
    columns : tuple of Column
    n_inputs : int
        At least 1: a table with nothing to use gives one input of zeros.
    inputs : list of Input
    """

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = tuple(columns)
        numeric = [i for i, column in enumerate(columns) if column.kind in {"number", "date"}]
        self.inputs = [
            *(Input("column", i) for i in numeric),
            *(
                Input("category", i, k)
                for i, c in enumerate(columns)
                for k in range(len(c.categories))
            ),
            *(Input("gap", i) for i, column in enumerate(columns) if column.flags_gaps),
        ]
        self.n_inputs = max(1, len(self.inputs))
        self._is_plain = all(column.kind in {"number", "unused"} for column in columns)
        self._statistics = np.array(
            [(c.fill, *c.plausible, *c.clip, c.centre, c.scale, c.squashed) for c in columns], float
        )
        # For each column: its number's input, its first category's, and its gap's; or else -1.
        self._places = np.full((len(columns), 3), -1)
        for place, (role, position, code) in enumerate(self.inputs):
            if code == 0:
                self._places[position, ("column", "category", "gap").index(role)] = place

    @property
    def input_names(self) -> list[str]:
        """A name for each input, such as ``size``, ``colour = red`` or ``size is missing``."""
        return [self._name(one) for one in self.inputs] or ["0"]

    def _name(self, one: Input) -> str:
        column = self.columns[one.position]
        if one.role == "category":
            return f"{column.name} = {column.categories[one.code]}"
        return f"{column.name} is missing" if one.role == "gap" else column.name

    def __getstate__(self) -> dict[str, Any]:
        return {"columns": self.columns}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(Encoding(state["columns"])))

    @classmethod
    def learn(cls, frame: Frame) -> "Encoding":
        """Learn a record for each column of a table."""
        return cls([learn_column(name, frame.column(i)) for i, name in enumerate(frame.names)])

    def encode(self, frame: Frame) -> NDArray[np.float32]:
        """Return a whole table's inputs, of shape (n_rows, n_inputs)."""
        inputs = np.zeros((frame.n_rows, self.n_inputs), np.float32)
        for rows in self.parts(frame.n_rows):
            numbers = np.require(self.to_numbers(frame.take(rows)), requirements=["C", "A", "W"])
            if (position := _encode(numbers, self._statistics, self._places, inputs[rows])) >= 0:
                raise ValueError(f"Column {self.columns[position].name!r} holds infinity.")
        return inputs

    def parts(self, n_rows: int, n_results: int = 0) -> list[slice]:
        """Split rows so that memory stays bounded, even with `n_results` numbers for each."""
        step = max(1024, _CELLS_AT_ONCE // max(self.n_inputs, len(self.columns), n_results))
        return [slice(start, start + step) for start in range(0, n_rows, step)]

    def to_numbers(self, frame: Frame) -> Numbers:
        """Return a table as exported models read it, of shape (n_rows, n_columns).

        A gap is NaN, a date is days since 1970, and a category is its position or else -1.
        """
        if frame.matrix is not None and self._is_plain:
            return np.asarray(frame.matrix, np.float64)
        return np.column_stack([c.read(frame.column(i)) for i, c in enumerate(self.columns)])


@kernel
def _encode(
    numbers: Numbers, statistics: Numbers, places: NDArray[np.intp], inputs: NDArray[np.float32]
) -> int:
    """Fill in inputs that start as zeros. Return a column that holds infinity, or else -1."""
    for row in range(len(numbers)):
        for column in range(len(places)):
            x, own = numbers[row, column], statistics[column]
            fill, least, most, low, high = own[0], own[1], own[2], own[3], own[4]
            centre, scale, is_squashed = own[5], own[6], own[7]
            number, category, gap = places[column, 0], places[column, 1], places[column, 2]
            known = is_known(x, least, most)
            if number >= 0:
                if math.isinf(x):
                    return column
                scaled = standardise(x if known else fill, low, high, centre, scale)
                inputs[row, number] = math.asinh(scaled) if is_squashed else scaled
            elif category >= 0 and x >= 0:
                inputs[row, category + int(x)] = 1 / scale
            if gap >= 0 and not known:
                inputs[row, gap] = 1
    return -1
