"""Applying the columns' records to a table."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurodiverse.tables.columns import Column, learn_column
from neurodiverse.tables.frames import Frame
from neurodiverse.tables.spelling import Numbers

_CELLS_AT_ONCE = 500_000


class Input(NamedTuple):
    """What one input of the networks tells about a column."""

    role: Literal["column", "category", "gap"]
    position: int  # of the column
    code: int = 0  # of the category


def is_known(x: Any, least: Any, most: Any) -> Any:
    """Tell which numbers are neither NaN nor implausible. The exports run this on terms."""
    return (x >= least) & (x <= most)


def standardise(x: Any, low: Any, high: Any, centre: Any, scale: Any) -> Any:
    """Clip and scale numbers that have no gaps. The exports run this on terms."""
    return (x.clip(low, high) - centre) / scale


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
    sources : list of int
        The position of each input's column.
    """

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = tuple(columns)
        kinds = np.array([column.kind for column in columns])
        self._numeric = np.flatnonzero((kinds == "number") | (kinds == "date"))
        self._is_plain = set(kinds) <= {"number", "unused"}
        numeric = [columns[position] for position in self._numeric.tolist()]
        self._statistics = np.reshape(
            [(c.fill, *c.plausible, *c.clip, c.centre, c.scale) for c in numeric], (-1, 7)
        ).T
        self._squashed = np.flatnonzero([column.squashed for column in numeric])
        categories = [
            Input("category", position, code)
            for position, column in enumerate(columns)
            for code in range(len(column.categories))
        ]
        # For each category: its column, its code, and its input's value.
        self._categories = np.reshape(
            [(i, code, 1 / columns[i].scale) for _, i, code in categories], (-1, 3)
        ).T
        self._flagged = np.flatnonzero([column.flags_gaps for column in columns])
        self.inputs = [
            *(Input("column", position) for position in self._numeric.tolist()),
            *categories,
            *(Input("gap", position) for position in self._flagged.tolist()),
        ]
        self.sources = [one.position for one in self.inputs]
        self.n_inputs = max(1, len(self.sources))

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
        inputs = np.empty((frame.n_rows, self.n_inputs), np.float32)
        for rows, part in self.encode_in_parts(frame):
            inputs[rows] = part
        return inputs

    def encode_in_parts(self, frame: Frame) -> Iterator[tuple[slice, NDArray[np.float32]]]:
        """Yield slices of rows and their inputs, so that memory stays bounded."""
        n_rows = max(1024, _CELLS_AT_ONCE // max(self.n_inputs, len(self.columns)))
        for start in range(0, frame.n_rows, n_rows):
            rows = slice(start, start + n_rows)
            yield rows, self._inputs(self.to_numbers(frame.take(rows)))

    def to_numbers(self, frame: Frame) -> Numbers:
        """Return a table as exported models read it, of shape (n_rows, n_columns).

        A gap is NaN, a date is days since 1970, and a category is its position or else -1.
        """
        if frame.matrix is not None and self._is_plain:
            return np.asarray(frame.matrix, np.float64)
        return np.column_stack([c.read(frame.column(i)) for i, c in enumerate(self.columns)])

    def _inputs(self, numbers: Numbers) -> NDArray[np.float32]:
        fill, least, most, low, high, centre, scale = self._statistics
        x = numbers[:, self._numeric]
        if np.isinf(x).any():
            name = self.columns[self._numeric[np.isinf(x).any(axis=0).argmax()]].name
            raise ValueError(f"Column {name!r} holds infinity.")
        is_gap = np.isnan(numbers)
        is_gap[:, self._numeric] = ~(known := is_known(x, least, most))
        scaled = standardise(np.where(known, x, fill), low, high, centre, scale)
        scaled[:, self._squashed] = np.arcsinh(scaled[:, self._squashed])
        positions, codes, values = self._categories
        indicators = (numbers[:, positions.astype(np.intp)] == codes) * values
        parts = [scaled, indicators, is_gap[:, self._flagged]]
        inputs = np.concatenate(parts, axis=1, dtype=np.float32)
        return np.ascontiguousarray(inputs) if inputs.size else np.zeros((len(x), 1), np.float32)
