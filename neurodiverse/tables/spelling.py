"""Numbers, dates and gaps as people write them in text."""

import re
import warnings

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

Numbers = NDArray[np.float64]

GAPS = ("", "na", "n/a", "#n/a", "nan", "null", "?", "-", "<na>", "nat")
ISO = "ISO8601"
MOSTLY = 0.9
"""Text is a column of numbers, or of dates, if this share of its cells are."""
# Formats that pandas does not guess: years of two digits, and the twelve-hour clock.
_SHORT_YEARS = [f"%{a}{mark}%{b}{mark}%y" for a, b in ("dm", "md", "db") for mark in "/.-"]
_UNGUESSED = [day + time for day in _SHORT_YEARS for time in ("", " %H:%M")] + [
    f"{day} %I:{minutes} %p" for day in ("%m/%d/%Y", "%d/%m/%Y") for minutes in ("%M", "%M:%S")
]
_TRUTHS = {"true": "1", "false": "0"}
_UNITS = "$€£¥%"
_EPOCH = pd.Timestamp(0, unit="s", tz="UTC")


def as_word(value: object, verbatim: bool = False) -> str | None:
    """Spell a value without regard to letter case, spacing, or 1 against 1.0; a gap is None."""
    word = " ".join(_as_text(value).split())
    if verbatim:
        return word or None
    word = word.casefold()
    return None if word in GAPS else _TRUTHS.get(word, word)


def as_words(values: pd.Series, verbatim: bool = False) -> pd.Series:
    """Apply `as_word` to some values; gaps become NaN."""
    words = values.map(lambda value: as_word(value, verbatim), "ignore").astype(object)
    return words.mask(words.isna())


def _as_text(value: object) -> str:
    is_whole = (
        isinstance(value, float | np.floating | bool | np.bool_) and float(value).is_integer()
    )
    return str(int(value)) if is_whole else str(value)  # type: ignore[call-overload]


def _number_pattern(decimal: str) -> str:
    group = "," if decimal == "." else "."
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{3}})+|[0-9]*)"
    finite = rf"(?=[{decimal}]?[0-9]){whole}(?:[{decimal}][0-9]*)?(?:e[-+]?[0-9]+)?"
    return rf"[-+\u2212]?(?:inf(?:inity)?|[{_UNITS}]? ?{finite} ?[{_UNITS}]?)"


def is_number(words: pd.Series, decimal: str) -> pd.Series:
    """Tell which words are numbers, given the decimal mark."""
    return words.str.fullmatch(_number_pattern(decimal), na=False).astype(bool)


def are_numbers(counts: pd.Series) -> bool:
    """Tell whether a column is meant to hold numbers, given how often each word occurs in it."""
    words = pd.Series(counts.index, dtype=object)
    numeric = (is_number(words, ".") | is_number(words, ",")).to_numpy()
    if numeric.all() or numeric.sum() <= 5:  # a few, beside words such as "3+", are categories
        return bool(numeric.any() and numeric.all())
    # Among many numbers, a few words are slips, but many different ones are codes.
    return bool(np.average(numeric, weights=counts) >= (0.5 if (~numeric).sum() <= 3 else MOSTLY))


def decimal_mark(words: pd.Series, doubtful_marks: str = ",") -> str:
    """Return the decimal mark of the numbers among some words, or say why there is no telling."""
    with_point, with_comma = is_number(words, "."), is_number(words, ",")
    only_point, only_comma = words[with_point & ~with_comma], words[with_comma & ~with_point]
    if len(only_point) and len(only_comma):
        raise ValueError(
            f"{only_point.iloc[0]!r} and {only_comma.iloc[0]!r} differ in decimal mark"
        )
    doubtful = words[with_point & with_comma & words.str.contains(f"[{doubtful_marks}]", na=False)]
    if len(doubtful) and not len(only_point) and not len(only_comma):
        raise ValueError(
            f"{doubtful.iloc[0]!r} could be a decimal or thousands; write numbers with a decimal "
            "point and no thousands marks, and put commas between cells"
        )
    return "," if len(only_comma) else "."


def parse_numbers(words: pd.Series, decimal: str) -> Numbers:
    """Convert words to numbers; any other word becomes NaN."""
    marks = str.maketrans(dict.fromkeys(f" '.,{_UNITS}", "") | {"\u2212": "-", decimal: "."})
    return np.asarray(
        words.where(is_number(words, decimal)).map(
            lambda word: float(word.translate(marks)), "ignore"
        ),
        np.float64,
    )


def date_format(words: pd.Series) -> str | None:
    """Return the format that fits the most words, if the words look like dates at all."""
    looks_like_date = words.str.contains(
        r"\d[-/. ]\w+[-/., ]+\d\d|^[a-z]+\.? \d+, \d\d|^\d{4}-\d\d$", na=False
    )
    if looks_like_date.mean() < 0.5:
        return None
    examples = words[looks_like_date].iloc[:: max(1, len(words) // 8)]
    with warnings.catch_warnings(action="ignore"):
        guesses = {
            guess_datetime_format(_capitalised(w), first)
            for w in examples
            for first in (False, True)
        }
    formats = [ISO, *sorted(guess for guess in guesses if guess), *_UNGUESSED]
    readings = {form: parse_dates(words, form) for form in formats}
    best = max(formats, key=lambda form: np.isfinite(readings[form]).sum())
    if not np.isfinite(readings[best]).any():
        return None
    for form, days in readings.items():
        is_rival = (
            not best.startswith((ISO, "%Y"))
            and np.isnan(days).sum() == np.isnan(readings[best]).sum()
        )
        if is_rival and (differing := np.abs(days - readings[best]) > 0).any():
            raise ValueError(
                f"{words[differing].iloc[0]!r} could be day first or month first "
                f"({best} or {form}); write dates as 2024-12-31"
            )
    return best


def parse_dates(values: pd.Series, form: str = ISO) -> Numbers:
    """Convert dates, or words in a format, to days since 1970; anything else becomes NaN."""
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    elif values.dtype == object:
        values = values.map(lambda value: _capitalised(value) if isinstance(value, str) else value)
    moments = pd.to_datetime(values, format=form, errors="coerce", utc=True).dt.as_unit("us")
    return np.asarray((moments - _EPOCH) / pd.Timedelta(days=1), np.float64)


def _capitalised(date: str) -> str:
    return re.sub(r"(Am|Pm|Utc)\b", lambda match: match[0].upper(), date.title())
