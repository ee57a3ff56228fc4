"""From a table to the variables of formulas, which are its numbers as they are, in their units.

A column of numbers, dates or times is one variable. A column of categories gives an indicator, 1 or
0, for each of its common categories. The variables follow the order of the columns.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neurodiverse.estimators.inputs import report_unused
from neurodiverse.network.scaling import Doubles
from neurodiverse.tables import Column, Frame, without_rare
from neurodiverse.tables.learning import check_magnitude, learn_kind

_MAX_INDICATORS = 20  # of a column; a formula has no room for more


class Source(NamedTuple):
    """What a variable reads."""

    position: int  # of the column
    code: int | None = None  # of the category that it indicates


def sources(columns: Sequence[Column]) -> list[Source]:
    """Return what each variable reads. The columns may be those of any estimator."""
    return [
        Source(position, code)
        for position, column in enumerate(columns)
        for code in ([None] if column.is_numeric else range(len(column.categories) - column.n_rare))
    ]


def learn_plain_columns(frame: Frame) -> tuple[list[Column], list[Doubles]]:
    """Return records that neither scale nor clip, and each column as its record reads it."""
    columns, numbers = [], []
    for position, name in enumerate(frame.names):
        column = learn_kind(name, values := frame.column(position))
        n_rare = max(column.n_rare, len(column.categories) - _MAX_INDICATORS)
        column = without_rare(replace(column, n_rare=n_rare))
        numbers.append(column.read(values))
        columns.append(_with_fill(column, numbers[-1]) if column.is_numeric else column)
    report_unused(columns, frame)
    return columns, numbers


def training_inputs(
    columns: Sequence[Column], numbers: Sequence[Doubles] | Doubles, every: Sequence[Source]
) -> tuple[Doubles, NDArray[np.bool_] | slice]:
    """Return the matrix to search on, of shape (n_chosen, n_variables), and the chosen rows.

    A filled value follows no law, so only complete rows are chosen, unless they are under half.
    """
    complete = complete_rows(columns, numbers, every)
    rows = slice(None) if complete is None or complete.all() else complete
    inputs = np.empty((len(numbers[0][rows]), len(every)), order="F")
    for index, (position, code) in enumerate(every):
        inputs[:, index] = read_variable(numbers[position][rows], columns[position], code)
    return inputs, rows


def complete_rows(
    columns: Sequence[Column], numbers: Sequence[Doubles] | Doubles, every: Sequence[Source]
) -> NDArray[np.bool_] | None:
    """Return which rows have a number for each of some variables, or None if too few do."""
    is_complete = np.ones(len(numbers[0]), bool)
    for source in every:
        if has_gaps(columns, source):
            is_complete &= ~np.isnan(numbers[source.position])
    is_enough = is_complete.all() or is_complete.sum() >= max(2, len(is_complete) / 2)
    return is_complete if is_enough else None


def has_gaps(columns: Sequence[Column], source: Source) -> bool:
    """Tell whether a variable is a number that training had to fill in."""
    return source.code is None and columns[source.position].flags_gaps


def read_variable(x: Any, column: Column, code: int | None) -> Any:
    """Return a variable, given its column's numbers. The exports run this on terms.

    If training had missing values there, one counts as the median, or as none of the categories.
    Otherwise it stays NaN.
    """
    if code is None:
        return np.where(is_present(x), x, column.fill) if column.flags_gaps else x
    indicator = np.where(x == code, 1.0, 0.0)
    return indicator if column.flags_gaps else np.where(is_present(x), indicator, np.nan)


def is_present(x: Any) -> Any:
    """Tell which numbers or terms are not NaN."""
    return x >= -np.inf


def _with_fill(column: Column, numbers: Doubles) -> Column:
    is_missing = np.isnan(numbers)
    if is_missing.all():
        return Column(column.name, "unused")
    known = numbers[~is_missing] if (has_gaps := bool(is_missing.any())) else numbers
    check_magnitude(column.name, float(np.abs(known).max()))
    return replace(column, fill=float(np.median(known)), flags_gaps=True) if has_gaps else column
