"""Reading a user's CSV file of features and classes."""

import csv
import io
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurodiverse.study.numerals import parse_numbers

MAX_BYTES = 100_000_000
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 100  # rows from the top
_GAPS = ("", "na", "n/a", "#n/a", "nan", "null", "?")


class Table(NamedTuple):
    """A file's features, and each row's class as a position in `labels`."""

    features: NDArray[np.float64]
    classes: NDArray[np.intp]
    labels: list[str]
    left_out: list[str]


def read_table(path: Path, target: str) -> Table:
    """Read a table whose `target` column holds classes and whose other columns hold numbers."""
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
        (_key(target) in map(_key, row), sum(map(bool, row)), -position, separator, row)
        for separator in _SEPARATORS
        for position, row in enumerate(islice(_reader(text, separator), _HEADER_WITHIN))
    ]
    if not any(candidate[1] for candidate in candidates):
        raise ValueError("the file is empty.")
    is_named, _, position, separator, row = max(candidates)
    if not is_named:
        raise ValueError(f"there is no column {target!r} among {', '.join(map(str.strip, row))}.")
    return separator, -position


def _reader(text: str, separator: str) -> Any:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _read_cells(text: str, target: str) -> tuple[pd.DataFrame, str]:
    """Return the text of the cells, by line number and column name, and the separator."""
    separator, position = _find_header(text, target)
    reader = _reader(text, separator)
    header = [name.strip() for name in next(islice(reader, position, None))]
    rows = {}
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells[len(header) :]):
            raise ValueError(
                f"line {reader.line_num} has {len(cells)} cells, but the header has {len(header)}."
            )
        if any(cells) and cells != header:
            rows[reader.line_num] = (cells + [""] * len(header))[: len(header)]
    if not rows:
        raise ValueError("there are no rows below the header.")
    frame = pd.DataFrame(list(rows.values()), index=list(rows), columns=header)
    return frame.loc[:, (frame != "").any().to_numpy() | (frame.columns != "")], separator


def _interpret(cells: pd.DataFrame, separator: str, target: str) -> Table:
    is_target = np.asarray(cells.columns == target)
    if not is_target.any():
        is_target = np.array([_key(name) == _key(target) for name in cells.columns])
    if is_target.sum() > 1:
        raise ValueError(f"{is_target.sum()} columns are called {target!r}.")
    _refuse(cells, cells.apply(lambda column: column.str.lower().isin(_GAPS)), "has no value")
    numbers = parse_numbers(cells, separator)
    text, features = cells.loc[:, ~is_target], numbers.loc[:, ~is_target]
    _refuse(text, features.isna(), "is not a number")
    _refuse(text, features.abs() > 1e100, "is infinite or too large")

    # Row numbers would give away the class in a file that is sorted by it.
    is_counter = ((features.diff().iloc[1:] == 1).all() & features.iloc[0].isin([0, 1])).to_numpy()
    if is_counter.all():
        raise ValueError("there is no column of features beside the target.")
    column = int(is_target.argmax())
    return Table(
        np.ascontiguousarray(features.loc[:, ~is_counter], dtype=np.float64),
        *_number_classes(cells.iloc[:, column], numbers.iloc[:, column]),
        left_out=[name or "the unnamed column" for name in features.columns[is_counter]],
    )


def _number_classes(text: pd.Series, numbers: pd.Series) -> tuple[NDArray[np.intp], list[str]]:
    """Sort the classes as numbers if all are, and otherwise as words of either letter case."""
    keys = numbers if numbers.notna().all() else text.map(_key)
    _, first_rows, classes = np.unique(keys.to_numpy(), return_index=True, return_inverse=True)
    return classes, text.iloc[first_rows].tolist()


def _refuse(cells: pd.DataFrame, is_bad: pd.DataFrame, cause: str) -> None:
    for row, column in np.argwhere(is_bad.to_numpy())[:1]:
        where = f"line {cells.index[row]}, column {cells.columns[column]!r}"
        raise ValueError(f"{where} {cause}: {cells.iat[row, column]!r}.")
