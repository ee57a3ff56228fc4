"""Finding the separator, the header and the cells in CSV text, as people save it."""

import csv
import io
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 100  # rows from the top


def read_cells(text: str, target: str) -> tuple[pd.DataFrame, str]:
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


def find_column(cells: pd.DataFrame, name: str) -> int:
    """Return a column's position. Letter case and spacing count only if they tell two apart."""
    is_named = np.asarray(cells.columns == name)
    if not is_named.any():
        is_named = np.array([_key(other) == _key(name) for other in cells.columns])
    if is_named.sum() > 1:
        raise ValueError(f"{is_named.sum()} columns are called {name!r}.")
    return int(is_named.argmax())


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
        names = ", ".join(filter(None, map(str.strip, row)))
        raise ValueError(f"there is no column {target!r} among {names}.")
    return separator, -position


def _count_names(row: list[str]) -> int:
    """Count a row's filled cells, and the first too if it is the unnamed index of a full row."""
    return sum(map(bool, row)) + (len(row) > 1 and not row[0] and all(row[1:]))


def _reader(text: str, separator: str, strict: bool = False) -> Any:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
