"""Reading a user's CSV file of features and classes."""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurodiverse.study.cells import find_column, read_cells
from neurodiverse.tables import learn_column
from neurodiverse.tables.spelling import are_numbers, as_words, decimal_mark, parse_numbers

MAX_BYTES = 100_000_000


class Table(NamedTuple):
    """A file's features, and each row's class as a position in `labels`."""

    features: pd.DataFrame
    classes: NDArray[np.intp]
    labels: list[str]
    left_out: list[str]


def read_table(path: Path, target: str) -> Table:
    """Read a table whose `target` column holds classes."""
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB.")
    try:
        cells, separator = read_cells(path.read_text(encoding="utf-8-sig"), target)
        return _interpret(cells, separator, target)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as CSV in UTF-8.") from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None


def _interpret(cells: pd.DataFrame, separator: str, target: str) -> Table:
    position = find_column(cells, target)
    words = [as_words(column) for _, column in cells.items()]
    numbers = _read_numbers(cells, words, separator)
    text, values = cells.iloc[:, position], numbers.get(position, words[position])
    _refuse(text, values.isna(), "has no value")
    _, first_rows, classes = np.unique(values.to_numpy(), return_index=True, return_inverse=True)

    features, left_out = [], []
    for i in range(cells.shape[1]):
        if i == position:
            continue
        column = numbers.get(i, cells.iloc[:, i])
        record = learn_column(str(column.name), column)
        if record.kind == "unused" or _numbers_the_rows(column):
            left_out.append(record.name or "the unnamed column")
        elif record.kind == "category":  # the whole column settles its kind for every split
            spelled = as_words(column, verbatim=True) if record.verbatim else words[i]
            features.append(spelled.astype("category"))
        else:
            features.append(pd.Series(record.read(column), column.index))
    if not features:
        raise ValueError("there is no column of features beside the target.")
    return Table(pd.concat(features, axis=1), classes, text.iloc[first_rows].tolist(), left_out)


def _read_numbers(
    cells: pd.DataFrame, words: list[pd.Series], separator: str
) -> dict[int, pd.Series]:
    """Return the columns that hold numbers, by position. One decimal mark holds for them all."""
    numeric = [i for i, column in enumerate(words) if are_numbers(column.value_counts())]
    if not numeric:
        return {}
    distinct = pd.concat([words[i].drop_duplicates() for i in numeric], ignore_index=True)
    # Semicolons are how spreadsheets that write a decimal comma separate cells.
    mark = decimal_mark(distinct, ",." if separator == ";" else ",")
    numbers = {}
    for i in numeric:
        text = cells.iloc[:, i]
        numbers[i] = pd.Series(parse_numbers(words[i], mark), text.index, name=text.name)
        _refuse(text, words[i].notna() & numbers[i].isna(), "is not a number")
        _refuse(text, np.isinf(numbers[i]), "is infinite")
    return numbers


def _numbers_the_rows(column: pd.Series) -> bool:
    """Spot an index, which would give away the class in a file that is sorted by it."""
    if column.dtype.kind != "f" or (column % 1 != 0).any() or not column.is_unique:
        return False
    is_dense = column.max() - column.min() < 5 * len(column)
    return bool(column.name == "" or (column.is_monotonic_increasing and is_dense))


def _refuse(cells: pd.Series, is_bad: pd.Series, cause: str) -> None:
    for line, cell in cells[is_bad].iloc[:1].items():
        raise ValueError(f"line {line}, column {cells.name!r} {cause}: {cell!r}.")
