"""What is learned about one column: a plain record that prediction reads."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from neurodiverse.tables.spelling import (
    ISO,
    MOSTLY,
    Numbers,
    are_numbers,
    as_words,
    date_format,
    decimal_mark,
    parse_dates,
    parse_numbers,
)

_LARGEST = 1e150  # squares must stay finite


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
        if self.kind == "date" and _holds_dates(values):
            return parse_dates(values)
        codes, distinct = _distinct(values)
        words = as_words(distinct, self.verbatim)
        if self.kind == "category":
            numbers = np.where(words.isna(), np.nan, pd.Index(self.categories).get_indexer(words))
        else:
            numbers = _parse(self, distinct, words)
            for word in words[words.notna() & np.isnan(numbers)].iloc[:1]:
                raise ValueError(
                    f"Column {self.name!r} holds {self.kind}s, but also {word!r}. "
                    "Correct that, or fit with the column as a category."
                )
        return np.append(numbers, np.nan).take(codes)


def learn_column(name: str, values: pd.Series) -> Column:
    """Find out what a column holds, and how to scale it."""
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, as in column {name!r}.")
    if values.dtype.kind in "biufm":
        column = Column(name, "number")
    elif _holds_dates(values):
        column = Column(name, "date", spelling=ISO)
    else:
        try:
            column = _learn_text(name, values)
        except ValueError as error:
            raise ValueError(f"In column {name!r}, {error}.") from None
    if column.kind in {"number", "date"}:
        numbers = column.read(values)
        low, high = plausible = _plausible_range(numbers)
        known = np.where((numbers < low) | (numbers > high), np.nan, numbers)
        return learn_numbers(replace(column, plausible=plausible), known)
    return column


def learn_numbers(column: Column, numbers: Numbers, may_squash: bool = True) -> Column:
    """Fill in a column's fill, centre, scale and clip."""
    known = numbers[~np.isnan(numbers)]
    has_gaps = len(known) < len(numbers)
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
    if max(-low, high) > _LARGEST:
        raise ValueError(f"Column {column.name!r} holds infinity, or a value beyond {_LARGEST}.")
    if high - low < 1e-300:
        kind = column.kind if has_gaps and len(known) else "unused"
        return replace(
            column, kind=kind, fill=low, centre=low, clip=(low, low), flags_gaps=kind != "unused"
        )

    lower, median, upper = map(float, np.percentile(known, [25, 50, 75]))
    unit = (known - median) / (high - low)  # so that tiny values do not vanish when squared
    centre, scale = median + float(unit.mean()) * (high - low), float(unit.std()) * (high - low)
    # Where a few far values set the standard deviation, all the others would look alike.
    strays = np.abs(known - median)
    bulk = (upper - lower) / 1.35 or float(np.median(strays[strays > 0]))
    bulk = max(bulk, 1e-20 * scale)  # or dividing by it could overflow
    squashed = may_squash and scale > 2 * bulk
    margin = (high - low) / 2
    return replace(
        column,
        fill=median,
        centre=median if squashed else centre,
        scale=2 * bulk if squashed else scale,
        clip=(low - margin, high + margin),
        squashed=squashed,
        flags_gaps=has_gaps,
    )


def _plausible_range(numbers: Numbers) -> tuple[float, float]:
    """Cut off the few outermost values that lie ten times further out than all the rest span."""
    distinct = np.unique(numbers[~np.isnan(numbers)])
    if len(distinct) < 20 or np.abs(distinct).max() > _LARGEST:
        return -np.inf, np.inf
    n_outer = max(3, len(distinct) // 100)
    limits = []
    for values in (-distinct[::-1], distinct):
        outer = values[-n_outer - 1 :]
        reach = outer[:-1] + 10 * (outer[:-1] - values[n_outer])
        limits.append(float(reach[outer[1:] > reach].min(initial=np.inf)))
    return -limits[0], limits[1]


def _learn_text(name: str, values: pd.Series) -> Column:
    codes, distinct = _distinct(values)
    uses = pd.Series(np.bincount(codes[codes >= 0], minlength=len(distinct)))
    verbatim = isinstance(values.dtype, pd.CategoricalDtype) or _is_case_meant(distinct, uses)
    words = as_words(distinct, verbatim)
    counts = uses.groupby(words).sum()
    spellings = pd.Series(counts.index, dtype=object)
    if len(counts) and not verbatim:
        if are_numbers(counts):
            is_text = distinct.map(lambda value: isinstance(value, str))
            return Column(name, "number", spelling=decimal_mark(words[is_text]))
        if (form := date_format(spellings)) and (
            np.average(np.isfinite(parse_dates(spellings, form)), weights=counts) >= MOSTLY
        ):
            return Column(name, "date", spelling=form)

    # Nothing can be learned from a rare category, and ids or free text have only those.
    least = 2 if len(values) < 100 else max(3, len(values) // 2000)
    if len(values) >= 100 and len(counts) > len(values) / 4:  # ids, some of which recur by chance
        least = max(least, 10)
    most = max(64, min(256, len(values) // 12, 50_000_000 // len(values)))
    common = counts[(counts >= least) & (counts < len(values))].nlargest(most)
    if not len(common):
        return Column(name, "unused")
    has_gaps = bool(counts.sum() < len(values))
    return Column(
        name,
        "category",
        scale=0.5,
        flags_gaps=has_gaps,
        categories=tuple(common.index),
        verbatim=verbatim,
    )


def _is_case_meant(distinct: pd.Series, uses: pd.Series) -> bool:
    """Spot short, common codes that differ only in letter case, such as AA, Aa and aa."""
    codes = [word for word in distinct[uses >= 5] if isinstance(word, str) and len(word) <= 2]
    return len({code.casefold() for code in codes}) < len(codes)


def _distinct(values: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Return each value's position among the distinct ones, or -1 for a gap, and those."""
    try:
        codes, distinct = pd.factorize(values)
    except TypeError as error:
        raise TypeError(
            f"Each cell of the X argument must be a string, date or number: {error}."
        ) from None
    return codes, pd.Series(np.asarray(distinct, object), dtype=object)


def _parse(column: Column, distinct: pd.Series, words: pd.Series) -> Numbers:
    if column.kind == "date":
        days = parse_dates(words, column.spelling)
        return np.where(np.isnan(days), parse_dates(words), days)
    is_text = np.array([isinstance(value, str) for value in distinct], bool)
    given = np.asarray(pd.to_numeric(distinct.mask(is_text), errors="coerce"), np.float64)
    return np.where(is_text, parse_numbers(words, column.spelling), given)


def _holds_dates(values: pd.Series) -> bool:
    return values.dtype.kind == "M" or infer_dtype(values) in {"date", "datetime", "period"}


def _plain_numbers(values: pd.Series) -> Numbers:
    numbers = values / pd.Timedelta(days=1) if values.dtype.kind == "m" else values
    return np.asarray(numbers.to_numpy(np.float64, na_value=np.nan))
