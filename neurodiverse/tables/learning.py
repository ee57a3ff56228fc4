"""Finding out what a column holds, and how to scale it."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from neurodiverse.tables.columns import DURATION, Column, Scaler, distinct_values
from neurodiverse.tables.dates import (
    ISO,
    date_format,
    holds_dates,
    holds_durations,
    parse_dates,
    parse_times,
    time_zone,
    useful_fields,
)
from neurodiverse.tables.spelling import (
    GAPS,
    MOSTLY,
    Numbers,
    are_numbers,
    as_words,
    common_unit,
    decimal_mark,
    recur,
)

_LARGEST = 1e150  # squares must stay finite


def learn_column(name: str, values: pd.Series, keep_rare: bool = False) -> Column:
    """Find out what a column holds, and how to scale it.

    Categories too rare for an indicator are left out, unless `keep_rare`.
    """
    column = learn_kind(name, values)
    if not column.is_numeric:
        return column if keep_rare else without_rare(column)
    numbers = column.read(values)
    column = _learn_bulk(column, numbers)
    if column.kind == "date":
        return replace(column, calendar=useful_fields(numbers[~np.isnan(numbers)]))
    return (
        replace(column, calendar=("hour",))
        if column.kind == "time" and np.nanmax(numbers) <= 1
        else column
    )


def learn_kind(name: str, values: pd.Series) -> Column:
    """Find out what a column holds and how to read it, with all its categories and no scaling."""
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, as in column {name!r}.")
    try:
        return _learn_kind(name, values)
    except ValueError as error:
        raise ValueError(f"In column {name!r}, {error}.") from None


def check_magnitude(name: str, largest: float) -> None:
    """Refuse a column whose largest absolute value could not be squared."""
    if largest > _LARGEST:
        raise ValueError(f"Column {name!r} holds infinity, or a value beyond {_LARGEST}.")


def without_rare(column: Column) -> Column:
    """Keep only the categories that have an indicator."""
    if column.kind != "category":
        return column
    common = column.categories[: len(column.categories) - column.n_rare]
    return replace(column, categories=common, n_rare=0) if common else Column(column.name, "unused")


def learn_numbers(column: Column, numbers: Numbers, may_squash: bool = True) -> Column:
    """Fill in a column's fill, centre, scale and clip."""
    known = numbers[~np.isnan(numbers)]
    has_gaps = len(known) < len(numbers)
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
    check_magnitude(column.name, max(-low, high))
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
    return replace(
        column,
        fill=median,
        centre=median if squashed else centre,
        scale=2 * bulk if squashed else scale,
        clip=widened(low, high, 0.5),
        squashed=squashed,
        flags_gaps=has_gaps,
    )


def widened(low: float, high: float, share: float) -> tuple[float, float]:
    """Add a share of a range at each end, and round outwards, since formulas print the ends."""
    digits, margin = 2 - math.floor(math.log10(high - low)), share * (high - low)
    step = 10.0**-digits
    ends = round(low - margin, digits), round(high + margin, digits)
    return (
        round(ends[0] - step * (ends[0] > low), digits) + 0.0,
        round(ends[1] + step * (ends[1] < high), digits) + 0.0,
    )


def _learn_bulk(column: Column, numbers: Numbers) -> Column:
    """Scale a column by its bulk, so that far values, such as -999, cannot flatten that.

    A far value may mean "unknown", or be an amount like any other. The networks get both readings.
    """
    whole = learn_numbers(column, numbers)
    low, high = _bulk_range(numbers)
    if not (is_far := (numbers < low) | (numbers > high)).any():
        return whole
    bulk = learn_numbers(column, np.where(is_far, np.nan, numbers))
    if bulk.squashed and len(np.unique(numbers[is_far])) == is_far.sum():
        return whole  # the end of a heavy tail
    return replace(bulk, plausible=(low, high), linear=linear_scaling(column, numbers))


def linear_scaling(column: Column, numbers: Numbers) -> Scaler:
    """Standardise a column as it is, however heavy its tails."""
    plain = learn_numbers(column, numbers, may_squash=False)
    return Scaler(*plain.clip, plain.centre, plain.scale)


def _bulk_range(numbers: Numbers) -> tuple[float, float]:
    """Cut off the few outermost values that lie ten times further out than all the rest span."""
    distinct = np.unique(numbers[~np.isnan(numbers)])
    if len(distinct) < 3:
        return -np.inf, np.inf
    n_outer = min(max(3, len(distinct) // 100), len(distinct) // 3)
    limits = []
    for values in (-distinct[::-1], distinct):
        outer = values[-n_outer - 1 :]
        start = values[n_outer if len(distinct) >= 20 else len(distinct) // 5]
        reach = outer[:-1] + 10 * (outer[:-1] - start)
        edges = outer[:-1][outer[1:] > reach]
        limits.append(widened(float(start), float(edges[0]), 10)[1] if len(edges) else np.inf)
    return -limits[0], limits[1]


def _learn_kind(name: str, values: pd.Series) -> Column:
    if values.dtype.kind in "biuf":
        return Column(name, "number", unit="")
    if holds_durations(values):
        return Column(name, "number", unit=DURATION)
    if holds_dates(values):
        dates = values.dropna()
        return Column(name, "date", spelling=ISO, zone=time_zone(dates) if len(dates) else "")
    codes, cells = distinct_values(values)
    distinct = pd.Series(cells, dtype=object)
    uses = pd.Series(np.bincount(codes[codes >= 0], minlength=len(distinct)))
    is_declared = isinstance(values.dtype, pd.CategoricalDtype)
    words = as_words(distinct, is_declared)
    counts = uses.groupby(words).sum()
    if len(counts) and not is_declared:
        spellings = pd.Series(counts.index, dtype=object)

        def mostly(numbers: Numbers) -> bool:
            return bool(np.average(np.isfinite(numbers), weights=counts) >= MOSTLY)

        # A few times beside a word, such as "closed", are categories.
        times = parse_times(spellings)
        if mostly(times) and not (recur(counts) and np.isnan(times).any()):
            return Column(name, "time")
        if are_numbers(counts):
            is_text = distinct.map(lambda value: isinstance(value, str))
            mark = decimal_mark(words[is_text])
            _check_case_of_units(distinct[is_text])
            return Column(name, "number", spelling=mark, unit=common_unit(words) or "")
        if (form := date_format(spellings)) and mostly(days := parse_dates(spellings, form)):
            return Column(name, "date", spelling=form, zone=time_zone(spellings[np.isfinite(days)]))
    if verbatim := is_declared or _is_case_meant(distinct, uses):
        words = as_words(distinct, verbatim)
    else:
        words = words.fillna(_false_gaps(distinct, words, has_blanks=bool((codes < 0).any())))
    return _learn_categories(name, uses.groupby(words).sum(), len(values), verbatim)


def _check_case_of_units(texts: pd.Series) -> None:
    """Refuse mW beside MW, or Mb beside MB, which are one word once their case is folded."""
    for pattern in (r"\d ?([mM])(?:Wh?|V|J|Hz|Pa)$", r"\d ?[kKMGT]([bB])$"):
        if len(found := texts.groupby(texts.str.extract(pattern, expand=False)).first()) > 1:
            first, second = found
            raise ValueError(f"{first!r} and {second!r} differ in unit; convert them to one")


def _learn_categories(name: str, counts: pd.Series, n_rows: int, verbatim: bool) -> Column:
    # An indicator cannot learn from a few rows, and ids or free text have no more for any value.
    least = 2 if n_rows < 100 else max(3, n_rows // 2000)
    if n_rows >= 100 and len(counts) > n_rows / 4:  # ids, some of which recur by chance
        least = max(least, 10)
    most = max(64, min(256, n_rows // 12, 50_000_000 // n_rows))
    if not 1 < counts.max() < n_rows:
        return Column(name, "unused")
    return Column(
        name,
        "category",
        scale=0.5,
        flags_gaps=bool(counts.sum() < n_rows),
        categories=tuple(counts.sort_values(ascending=False, kind="stable").index),
        verbatim=verbatim,
        n_rare=len(counts) - min(most, int((counts >= least).sum())),
    )


def _is_case_meant(distinct: pd.Series, uses: pd.Series) -> bool:
    """Spot short, common codes that differ only in letter case, such as AA, Aa and aa."""
    short = [word for word in distinct[uses >= 5] if isinstance(word, str) and len(word) <= 2]
    codes = [word.casefold() for word in short if word.casefold() not in GAPS]
    return len(set(codes)) < len(codes)


def _false_gaps(distinct: pd.Series, words: pd.Series, has_blanks: bool) -> pd.Series:
    """Return the words that look like gaps but are categories: NA beside EU, or - beside +."""
    texts = distinct.map(lambda value: str(value).strip()).astype(object)
    gaps, others = texts[words.isna()], texts[words.notna()]
    meant = {"Na", "Nan", "Nat"}
    # NA means something else among codes, and where gaps are written in another way.
    are_codes = others.str.fullmatch(
        "(?!NO|ON)[A-Z]{2}|(?i:eu|eur|europe|emea|asia|apac|latam)"
    ).any()
    if are_codes or has_blanks or (gaps.str.casefold() != "na").any():
        meant.add("NA")
    if (others == "eu").any():
        meant.add("na")
    if (others == "+").any():
        meant.add("-")
    return gaps[gaps.isin(meant)].str.casefold()
