"""Finding out what a column holds, and how to scale it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from neurodiverse.tables.columns import Column, distinct_values, holds_dates
from neurodiverse.tables.spelling import (
    GAPS,
    ISO,
    MOSTLY,
    Numbers,
    are_numbers,
    as_words,
    date_format,
    decimal_mark,
    parse_dates,
)

_LARGEST = 1e150  # squares must stay finite


def learn_column(name: str, values: pd.Series) -> Column:
    """Find out what a column holds, and how to scale it."""
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, as in column {name!r}.")
    if values.dtype.kind in "biufm":
        column = Column(name, "number")
    elif holds_dates(values):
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
    codes, cells = distinct_values(values)
    distinct = pd.Series(cells, dtype=object)
    uses = pd.Series(np.bincount(codes[codes >= 0], minlength=len(distinct)))
    is_declared = isinstance(values.dtype, pd.CategoricalDtype)
    words = as_words(distinct, is_declared)
    counts = uses.groupby(words).sum()
    if len(counts) and not is_declared:
        if are_numbers(counts):
            is_text = distinct.map(lambda value: isinstance(value, str))
            return Column(name, "number", spelling=decimal_mark(words[is_text]))
        spellings = pd.Series(counts.index, dtype=object)
        if (form := date_format(spellings)) and (
            np.average(np.isfinite(parse_dates(spellings, form)), weights=counts) >= MOSTLY
        ):
            return Column(name, "date", spelling=form)
    verbatim = is_declared or _is_case_meant(distinct, uses)
    if verbatim:
        counts = uses.groupby(as_words(distinct, verbatim)).sum()
    return _learn_categories(name, counts, len(values), verbatim)


def _learn_categories(name: str, counts: pd.Series, n_rows: int, verbatim: bool) -> Column:
    # Nothing can be learned from a rare category, and ids or free text have only those.
    least = 2 if n_rows < 100 else max(3, n_rows // 2000)
    if n_rows >= 100 and len(counts) > n_rows / 4:  # ids, some of which recur by chance
        least = max(least, 10)
    most = max(64, min(256, n_rows // 12, 50_000_000 // n_rows))
    common = counts[(counts >= least) & (counts < n_rows)].nlargest(most)
    if not len(common):
        return Column(name, "unused")
    return Column(
        name,
        "category",
        scale=0.5,
        flags_gaps=bool(counts.sum() < n_rows),
        categories=tuple(common.index),
        verbatim=verbatim,
    )


def _is_case_meant(distinct: pd.Series, uses: pd.Series) -> bool:
    """Spot short, common codes that differ only in letter case, such as AA, Aa and aa."""
    short = [word for word in distinct[uses >= 5] if isinstance(word, str) and len(word) <= 2]
    codes = [word.casefold() for word in short if word.casefold() not in GAPS]
    return len(set(codes)) < len(codes)
