"""Reading a user's CSV file of features and classes."""

import csv
import io
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurodiverse.tables import learn_column
from neurodiverse.tables.spelling import are_numbers, as_words, decimal_mark, parse_numbers

MAX_BYTES = 100_000_000
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 100  # rows from the top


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
        cells, separator = _read_cells(path.read_text(encoding="utf-8-sig"), target)
        return _interpret(cells, separator, target)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as CSV in UTF-8.") from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None


def _key(name: str) -> str:
    return " ".join(name.split()).casefold()


def _find_header(text: str, target: str) -> tuple[str, int]:
    """Return the separator, and the position of the fullest row that names the target."""
    candidates = [
        (_key(target) in map(_key, row), _count_names(row), -position, separator, row)
        for separator in _SEPARATORS
        for position, row in enumerate(islice(_reader(text, separator), _HEADER_WITHIN))
    ]
    if not any(candidate[1] for candidate in candidates):
        raise ValueError("the file is empty.")
    is_named, _, position, separator, row = max(candidates)
    if not is_named:
        raise ValueError(f"there is no column {target!r} among {', '.join(map(str.strip, row))}.")
    return separator, -position


def _count_names(row: list[str]) -> int:
    """Count a row's filled cells, and the first too if it is the unnamed index of a full row."""
    return sum(map(bool, row)) + (len(row) > 1 and not row[0] and all(row[1:]))


def _reader(text: str, separator: str, strict: bool = False) -> Any:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)


def _read_cells(text: str, target: str) -> tuple[pd.DataFrame, str]:
    """Return the text of the cells, by line number and column name, and the separator."""
    separator, position = _find_header(text, target)
    reader = _reader(text, separator, strict=True)
    header = [name.strip() for name in next(islice(reader, position, None))]
    rows, line = {}, reader.line_num
    try:
        for row in reader:
            cells, line = [cell.strip() for cell in row], reader.line_num
            if any(cells[len(header) :]):
                raise ValueError(
                    f"line {line} has {len(cells)} cells, but the header has {len(header)}."
                )
            if any(cells) and cells != header:
                rows[line] = (cells + [""] * len(header))[: len(header)]
    except csv.Error as error:
        raise ValueError(f"a quote on line {line + 1} is not closed properly ({error}).") from None
    if not rows:
        raise ValueError("there are no rows below the header.")
    frame = pd.DataFrame(list(rows.values()), index=list(rows), columns=header, dtype=object)
    return frame.loc[:, (frame != "").any().to_numpy() | (frame.columns != "")], separator


def _interpret(cells: pd.DataFrame, separator: str, target: str) -> Table:
    is_target = np.asarray(cells.columns == target)
    if not is_target.any():
        is_target = np.array([_key(name) == _key(target) for name in cells.columns])
    if is_target.sum() > 1:
        raise ValueError(f"{is_target.sum()} columns are called {target!r}.")

    columns = _convert([column for _, column in cells.items()], separator)
    position = int(is_target.argmax())
    text, values = cells.iloc[:, position], columns.pop(position)
    values = values if values.dtype.kind == "f" else as_words(values)
    _refuse(text, values.isna(), "has no value")
    _, first_rows, classes = np.unique(values.to_numpy(), return_index=True, return_inverse=True)

    features, left_out = [], []
    for column in columns:
        record = learn_column(str(column.name), column)
        if record.kind == "unused" or _numbers_the_rows(column):
            left_out.append(record.name or "the unnamed column")
        elif record.kind == "category":  # the whole column settles its kind for every split
            features.append(as_words(column, record.verbatim).astype("category"))
        else:
            features.append(pd.Series(record.read(column), column.index))
    if not features:
        raise ValueError("there is no column of features beside the target.")
    return Table(pd.concat(features, axis=1), classes, text.iloc[first_rows].tolist(), left_out)


def _convert(columns: list[pd.Series], separator: str) -> list[pd.Series]:
    """Convert the columns that hold numbers. One decimal mark holds for the whole file."""
    words = [as_words(column) for column in columns]
    numeric = [i for i, column in enumerate(words) if are_numbers(column.value_counts())]
    if numeric:
        # Semicolons are how spreadsheets that write a decimal comma separate cells.
        distinct = pd.concat([words[i].drop_duplicates() for i in numeric], ignore_index=True)
        mark = decimal_mark(distinct, ",." if separator == ";" else ",")
    for i in numeric:
        numbers = pd.Series(parse_numbers(words[i], mark), columns[i].index, name=columns[i].name)
        _refuse(columns[i], words[i].notna() & numbers.isna(), "is not a number")
        _refuse(columns[i], np.isinf(numbers), "is infinite")
        columns[i] = numbers
    return columns


def _numbers_the_rows(column: pd.Series) -> bool:
    """Spot an index, which would give away the class in a file that is sorted by it."""
    if column.dtype.kind != "f" or (column % 1 != 0).any() or not column.is_unique:
        return False
    is_dense = column.max() - column.min() < 5 * len(column)
    return bool(column.name == "" or (column.is_monotonic_increasing and is_dense))


def _refuse(cells: pd.Series, is_bad: pd.Series, cause: str) -> None:
    for line, cell in cells[is_bad].iloc[:1].items():
        raise ValueError(f"line {line}, column {cells.name!r} {cause}: {cell!r}.")
