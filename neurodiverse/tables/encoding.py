"""Applying the columns' records to a table."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from neurodiverse.jit import inline, kernel
from neurodiverse.tables.columns import Column
from neurodiverse.tables.dates import calendar_fields, calendar_inputs, calendar_labels
from neurodiverse.tables.frames import Frame
from neurodiverse.tables.learning import learn_column
from neurodiverse.tables.spelling import Numbers

_CELLS_AT_ONCE = 500_000

Role = Literal["column", "category", "gap", "linear", "calendar", "effect"]


class Input(NamedTuple):
    """What one input of the networks tells about a column."""

    role: Role
    position: int  # of the column
    code: int = 0  # which of the column's inputs in that role


@inline
def is_known(x: Any, least: Any, most: Any) -> Any:
    """Tell which numbers are neither NaN nor implausible. The exports run this on terms."""
    return (x >= least) & (x <= most)


@inline
def standardise(x: Any, low: Any, high: Any, centre: Any, scale: Any) -> Any:
    """Clip and scale numbers that have no gaps. The exports run this on terms."""
    held = low if low == high else np.minimum(np.maximum(x, low), high)
    return (held - centre) / scale


def _count_inputs(column: Column) -> dict[Role, int]:
    return {
        "column": column.is_numeric,
        "category": len(column.categories) - column.n_rare,
        "gap": column.flags_gaps,
        "linear": column.linear is not None,
        "calendar": len(calendar_labels(column.calendar)),
        "effect": len(column.effects),
    }


class Encoding:
    """Turns tables into inputs, which are ordered by their role and then by their column.

    Parameters
    ----------
    columns : sequence of Column

    Attributes
    ----------
    columns : tuple of Column
    n_inputs : int
        At least 1: a table with nothing to use gives one input of zeros.
    inputs : list of Input
    trends : tuple
        The positions of the columns that have a trend, and their `Scaler`s, of shape (4, n).
    """

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = tuple(columns)
        counts = list(map(_count_inputs, columns))
        self.inputs: list[Input] = []
        self._places: dict[tuple[Role, int], slice] = {}
        for role in get_args(Role):
            for position, count in enumerate(counts):
                start = len(self.inputs)
                self.inputs += [Input(role, position, code) for code in range(count[role])]
                self._places[role, position] = slice(start, len(self.inputs))
        self.n_inputs = max(1, len(self.inputs))
        self._is_plain = all(c.kind in {"number", "unused"} and not c.unit for c in columns)
        self._statistics = np.array(
            [(c.fill, *c.plausible, *c.clip, c.centre, c.scale, c.squashed) for c in columns], float
        )
        # For each column: its number's input, its first category's and its gap's, or else -1; and
        # its number of indicators.
        roles = get_args(Role)[:3]
        self._starts = np.array(
            [
                [*(self._places[r, i].start if count[r] else -1 for r in roles), count["category"]]
                for i, count in enumerate(counts)
            ]
        )
        trends = [i for i, column in enumerate(columns) if column.trend]
        self.trends = trends, np.array([columns[i].proportional for i in trends], float).T
        self._extended = [i for i, c in enumerate(columns) if c.linear or c.calendar]
        # The last row is that of an unknown category.
        self._effects = {
            i: np.pad(np.array(c.effects, np.float32).T, ((0, 1), (0, 0)))
            for i, c in enumerate(columns)
            if c.effects
        }

    def place(self, role: Role, position: int) -> slice:
        """Return where a column's inputs of one role stand among all."""
        return self._places[role, position]

    @property
    def input_names(self) -> list[str]:
        """A name for each input, such as ``size``, ``colour = red`` or ``size is missing``."""
        return [self._name(one) for one in self.inputs] or ["0"]

    def _name(self, one: Input) -> str:
        column = self.columns[one.position]
        match one.role:
            case "category":
                return f"{column.name} = {column.categories[one.code]}"
            case "gap":
                has_far = np.isfinite(column.plausible).any()
                return f"{column.name} is missing{' or far out' if has_far else ''}"
            case "linear":
                return f"{column.name}: linear"
            case "calendar":
                return f"{column.name}: {calendar_labels(column.calendar)[one.code]}"
            case "effect":
                return f"{column.name}: effect{f' {one.code + 1}' if column.effects[1:] else ''}"
        return column.name

    def __getstate__(self) -> dict[str, Any]:
        return {"columns": self.columns}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(Encoding(state["columns"])))

    @classmethod
    def learn(cls, frame: Frame) -> Encoding:
        """Learn a record for each column of a table, without regard to any target."""
        return cls([learn_column(name, frame.column(i)) for i, name in enumerate(frame.names)])

    def encode(self, frame: Frame) -> NDArray[np.float32]:
        """Return a whole table's inputs, of shape (n_rows, n_inputs)."""
        inputs = np.zeros((frame.n_rows, self.n_inputs), np.float32)
        for rows in self.parts(frame.n_rows):
            self.encode_numbers(self.to_numbers(frame.take(rows)), inputs[rows])
        return inputs

    def encode_numbers(
        self, numbers: Numbers, zeros: NDArray[np.float32] | None = None
    ) -> NDArray[np.float32]:
        """Return the inputs for a matrix from `to_numbers`, in `zeros` if that is given."""
        inputs = np.zeros((len(numbers), self.n_inputs), np.float32) if zeros is None else zeros
        numbers = np.require(numbers, requirements=["C", "A", "W"])
        if (position := _encode(numbers, self._statistics, self._starts, inputs)) >= 0:
            raise ValueError(f"Column {self.columns[position].name!r} holds infinity.")
        for i in self._extended:
            column = self.columns[i]
            x = np.where(np.isnan(numbers[:, i]), column.fill, numbers[:, i])
            if column.linear:
                inputs[:, self.place("linear", i)] = standardise(x, *column.linear)[:, None]
            if column.calendar:
                values = calendar_inputs(column.calendar, calendar_fields(x))
                inputs[:, self.place("calendar", i)] = np.transpose(values)
        for i, effects in self._effects.items():
            codes = np.where(numbers[:, i] >= 0, numbers[:, i], -1).astype(np.intp)
            inputs[:, self.place("effect", i)] = effects[codes]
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
            elif 0 <= x < places[column, 3]:
                inputs[row, category + int(x)] = 1 / scale
            if gap >= 0 and not known:
                inputs[row, gap] = 1
    return -1
