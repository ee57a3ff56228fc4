"""What is learned about one column: a plain record that prediction reads."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype

from neurodiverse.tables.spelling import Numbers, as_word, as_words, parse_dates, parse_numbers


@dataclass(frozen=True)
class Column:
    """How one column becomes inputs.

    A number, or a date as days since 1970, gives ``(clip(x) - centre) / scale``, through asinh if
    `squashed`. A category gives an input for each of `categories`, which is ``1 / scale`` for that
    category and else 0. An unused column gives none.

    Attributes
    ----------
    name : str
    kind : {"number", "date", "category", "unused"}
    fill : float
        What stands in for a missing number or date.
    centre, scale : float
    clip : (float, float)
    squashed : bool
    flags_gaps : bool
        Whether one more input is 1 where the value is missing, and else 0.
    plausible : (float, float)
        A number outside this range counts as missing. It is finite only where training had a
        sentinel such as -999, or a wild slip.
    categories : tuple of str
    verbatim : bool
        Whether categories keep their letter case; otherwise they are in lower case.
    spelling : str
        The decimal mark, or the date format, of values that come as text.
    """

    name: str
    kind: Literal["number", "date", "category", "unused"]
    fill: float = 0.0
    centre: float = 0.0
    scale: float = 1.0
    clip: tuple[float, float] = (0.0, 0.0)
    squashed: bool = False
    flags_gaps: bool = False
    plausible: tuple[float, float] = (-np.inf, np.inf)
    categories: tuple[str, ...] = ()
    verbatim: bool = False
    spelling: str = "."

    def read(self, values: pd.Series) -> Numbers:
        """Return the values as numbers: NaN for a gap, and a category's position or else -1."""
        if self.kind == "unused":
            return np.zeros(len(values))
        if self.kind == "number" and values.dtype.kind in "biufm":
            return _plain_numbers(values)
        if self.kind == "date" and holds_dates(values):
            return parse_dates(values)
        codes, distinct = distinct_values(values)
        read = self._positions if self.kind == "category" else self._parse
        return np.append(read(distinct), np.nan).take(codes)

    def _positions(self, cells: NDArray[Any]) -> Numbers:
        known = {word: float(position) for position, word in enumerate(self.categories)}
        words = (as_word(cell, self.verbatim) for cell in cells)
        return np.array([np.nan if word is None else known.get(word, -1.0) for word in words])

    def _parse(self, cells: NDArray[Any]) -> Numbers:
        distinct = pd.Series(cells, dtype=object)
        words = as_words(distinct, self.verbatim)
        if self.kind == "date":
            days = parse_dates(words, self.spelling)
            numbers = np.where(np.isnan(days), parse_dates(words), days)
        else:
            is_text = np.array([isinstance(cell, str) for cell in cells], bool)
            given = np.asarray(pd.to_numeric(distinct.mask(is_text), errors="coerce"), np.float64)
            numbers = np.where(is_text, parse_numbers(words, self.spelling), given)
        if len(strays := words[words.notna() & np.isnan(numbers)]):
            raise ValueError(
                f"Column {self.name!r} holds {self.kind}s, but also {strays.iloc[0]!r}. "
                "Correct that, or fit with the column as a category."
            )
        return numbers


def distinct_values(values: pd.Series) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """Return each value's position among the distinct ones, or -1 for a gap, and those."""
    try:
        codes, distinct = values.array.factorize()
    except TypeError as error:
        raise TypeError(
            f"Each cell of the X argument must be a string, date or number: {error}."
        ) from None
    return codes, np.asarray(distinct, object)


def holds_dates(values: pd.Series) -> bool:
    """Tell whether values are dates by their type, rather than by their spelling."""
    return values.dtype.kind == "M" or infer_dtype(values) in {"date", "datetime", "period"}


def _plain_numbers(values: pd.Series) -> Numbers:
    numbers = values / pd.Timedelta(days=1) if values.dtype.kind == "m" else values
    return np.asarray(numbers.to_numpy(np.float64, na_value=np.nan))
