"""Reading a user's CSV file of features and a target, as people save it."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import chardet
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurodiverse.tables import Column, learn_column
from neurodiverse.tables.spelling import (
    are_numbers,
    as_words,
    decimal_mark,
    is_number,
    parse_numbers,
)

_MAX_BYTES = 100_000_000
# Given more to choose from, a detector takes a few accented letters for another alphabet.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 100  # rows from the top


class Table(NamedTuple):
    """A file's features, and each row's class as a position in `labels` and as its value."""

    features: pd.DataFrame
    classes: NDArray[np.intp]
    labels: list[str]
    left_out: list[str]
    target: pd.Series


def read_table(path: Path, target: str) -> Table:
    """Read a table whose `target` column holds classes or numbers."""
    if not path.is_file():
        raise ValueError(f"There is no file {path}.")
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {_MAX_BYTES // 10**6} MB.")
    found = chardet.detect(path.read_bytes(), include_encodings=_ENCODINGS, max_bytes=_MAX_BYTES)
    try:
        text = path.read_text(found["encoding"] or "utf-8")  # control characters leave it unnamed
        return _interpret(*_read_cells(text, target), target)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not text; save it as CSV.") from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None


def _read_cells(text: str, target: str) -> tuple[pd.DataFrame, str]:
    """Return the text of the cells, by line number and column name, and the separator."""
    separator, n_above, header = _find_header(text, target)
    cells = _parse(text, separator, n_above, len(header))
    surplus = cells.index[(cells.iloc[:, len(header) :] != "").any(axis=1)]
    if len(surplus):
        raise ValueError(f"line {surplus[0]} has more cells than the header's {len(header)}.")
    cells = cells.iloc[:, : len(header)].set_axis(header, axis=1)
    is_filled = cells != ""
    rows = is_filled.any(axis=1) & (cells != header).any(axis=1)
    if not rows.any():
        raise ValueError("there are no rows below the header.")
    return cells.loc[rows, is_filled.any().to_numpy() | (cells.columns != "")], separator


def _parse(text: str, separator: str, n_above: int, n_names: int) -> pd.DataFrame:
    """Return the cells from the header down, by the line on which each row starts."""
    # pandas pads a short row, but refuses a long one even if its last cells are empty.
    n_spare = max(len(line) - len(line.rstrip(f"{separator} ")) for line in text.split("\n"))
    # A title need not be valid CSV, so empty lines take its place.
    source = io.StringIO("\n" * n_above + text.split("\n", n_above)[-1])
    try:
        cells = pd.read_csv(
            source,
            sep=separator,
            names=range(n_names + n_spare),
            skiprows=n_above,
            skip_blank_lines=False,
            skipinitialspace=True,
            dtype=object,
            na_filter=False,
            engine="python",  # the C engine silently joins the rows between two stray quotes
        ).fillna("")
    except pd.errors.ParserError as error:
        if not isinstance(error.__context__, csv.Error):
            raise
        raise _bad_quote(source.getvalue()[: source.tell()], error) from None
    heights = np.array(["".join(row).count("\n") + 1 for row in cells.to_numpy()])
    return cells.map(str.strip).astype(object).set_axis(n_above + 1 + heights.cumsum() - heights)


def _bad_quote(read: str, error: Exception) -> ValueError:
    """Add the lines that pandas does not name, given the text that it read before it failed."""
    *above, _ = read.removesuffix("\n").split("\n")
    odd = [number for number, line in enumerate(above, 1) if line.count('"') % 2]
    last = len(above) + 1
    opened = odd[-1] if len(odd) % 2 else last
    return ValueError(f"line {last}: {error}. Is the quote on line {opened} closed properly?")


def _find_header(text: str, target: str) -> tuple[str, int, list[str]]:
    """Return the separator, lines above and cells of the fullest row that names the target."""
    if not text.strip():
        raise ValueError("the file is empty.")
    candidates = []
    for separator in _SEPARATORS:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        n_above = 0
        for row in islice(reader, _HEADER_WITHIN):
            names = [name.strip() for name in row]
            has_index = len(names) > 1 and not names[0] and all(names[1:])
            rank = _key(target) in map(_key, names), sum(map(bool, names)) + has_index, -n_above
            candidates.append((rank, separator, n_above, names))
            n_above = reader.line_num
    (is_named, *_), separator, n_above, names = max(candidates)
    if not is_named:
        raise ValueError(f"there is no column {target!r} among {', '.join(filter(None, names))}.")
    return separator, n_above, names


def _key(name: str) -> str:
    return " ".join(name.split()).casefold()


def _interpret(cells: pd.DataFrame, separator: str, target: str) -> Table:
    # Letter case and spacing count only if they tell two names apart.
    spell = str if target in cells else _key
    positions = np.flatnonzero(cells.columns.map(spell) == spell(target))
    if len(positions) > 1:
        raise ValueError(f"{len(positions)} columns are called {target!r}.")
    columns = _with_decimal_points(cells, separator)
    classes, targets = _read_classes(columns.pop(positions[0]))
    labels = cells.iloc[:, positions[0]].groupby(classes).first().tolist()

    features, left_out = [], []
    for text in columns:
        record, values = _read_column(text)
        if record.kind == "unused" or (record.kind == "number" and _numbers_the_rows(values)):
            left_out.append(record.name or "the unnamed column")
        else:
            features.append(values)
    if not features:
        raise ValueError("there is no column of features beside the target.")
    return Table(pd.concat(features, axis=1), classes, labels, left_out, targets)


def _with_decimal_points(cells: pd.DataFrame, separator: str) -> list[pd.Series]:
    """Respell numbers by the file's one decimal mark, so that 1,5 anywhere settles 1.200."""
    columns = [text for _, text in cells.items()]
    if separator != ";" and not any("," in "".join(text) for text in columns):
        return columns
    words = {i: w for i, w in enumerate(map(as_words, columns)) if are_numbers(w.value_counts())}
    distinct = pd.Series([w for column in words.values() for w in column.unique()], dtype=object)
    # Semicolons are how spreadsheets that write a decimal comma separate cells.
    with _naming_lines(*(columns[i] for i in words)):
        mark = decimal_mark(distinct, ",." if separator == ";" else ",")
    respelling = str.maketrans({",": "", ".": ""} | {mark: "."})
    for i, column in words.items():
        columns[i] = columns[i].mask(is_number(column, mark), columns[i].str.translate(respelling))
    return columns


def _read_classes(text: pd.Series) -> tuple[NDArray[np.intp], pd.Series]:
    """Return each row's position among the sorted classes, and its value."""
    _, values = _read_column(text)
    if len(gaps := text[values.isna()]):
        line, cell = gaps.index[0], gaps.iloc[0]
        raise ValueError(f"line {line}, column {text.name!r} has no value: {cell!r}.")
    folded = values.str.casefold() if values.dtype == "category" else values
    return np.unique(folded.to_numpy(), return_inverse=True)[1], values


def _read_column(text: pd.Series) -> tuple[Column, pd.Series]:
    with _naming_lines(text):
        record = learn_column(text.name, text)
        return record, _typed(record, text)


@contextmanager
def _naming_lines(*columns: pd.Series) -> Iterator[None]:
    """Start an error about some columns with the lines of the cells that it quotes."""
    try:
        yield
    except ValueError as error:
        words = as_words(pd.concat(columns)).dropna().drop_duplicates()
        cause = str(error).replace(f"olumn {columns[0].name!r}", "")  # a cell may repeat the name
        places = words.map(lambda word: cause.find(repr(word)))
        infinite = words.index[np.isinf(parse_numbers(words, "."))]
        lines = list(places[places >= 0].sort_values().index) or infinite[:1]
        where = " and ".join(f"line {line}" for line in lines)
        raise ValueError(f"{where}: {error}" if where else str(error)) from None


def _typed(record: Column, text: pd.Series) -> pd.Series:
    """Give a column the type that its record names, so that every split reads it alike."""
    values = pd.Series(record.read(text), text.index, name=text.name)
    if record.kind == "number":
        return values
    if record.kind == "date":
        return (values * 86_400e6).round().astype("datetime64[us]")  # from days
    words = as_words(text, record.verbatim)
    if record.kind == "category":  # the record knows whether a word such as NA is a missing value
        return words.fillna(text.str.casefold()).mask(values.isna()).astype("category")
    return words


def _numbers_the_rows(column: pd.Series) -> bool:
    """Spot an index, which would give away the class in a file that is sorted by it."""
    if (column % 1 != 0).any() or not column.is_unique:
        return False
    is_dense = column.max() - column.min() < 5 * len(column)
    return bool(column.name == "" or (column.is_monotonic_increasing and is_dense))
