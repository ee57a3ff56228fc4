"""Dates, times of day and time zones, as days since 1970."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from pandas.tseries.api import guess_datetime_format

from neurodiverse.tables.spelling import Numbers, as_words

ISO = "ISO8601"
# Formats that pandas does not guess: years of two digits, and the twelve-hour clock.
_SHORT_YEARS = [f"%{a}{mark}%{b}{mark}%y" for a, b in ("dm", "md", "db") for mark in "/.-"]
_UNGUESSED = [day + time for day in _SHORT_YEARS for time in ("", " %H:%M")] + [
    f"{day} %I:{minutes} %p" for day in ("%m/%d/%Y", "%d/%m/%Y") for minutes in ("%M", "%M:%S")
]
_ZONE = r"(?::|\dt)\d+(?:\.\d+)? ?(?:[ap]m ?)?(?:utc|gmt)?(z|utc|gmt|[-+]\d\d(?::?\d\d)?)$"
_CLOCK = r"^(\d+)(?=:| ?[ap]\.?m)(?::([0-5]\d))?(?::([0-5]\d(?:\.\d+)?))? ?(?:([ap])\.?m\.?)?$"
_EPOCH = pd.Timestamp(0, unit="s")


def holds_dates(values: pd.Series) -> bool:
    """Tell whether values are dates by their type, rather than by their spelling."""
    typed = {"date", "datetime", "datetime64", "period"}
    return values.dtype.kind == "M" or infer_dtype(values) in typed


def holds_durations(values: pd.Series) -> bool:
    """Tell whether values are durations by their type."""
    kind = infer_dtype(values) if values.dtype == object else values.dtype.kind
    return kind in {"m", "timedelta"}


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


def parse_dates(values: pd.Series, form: str = ISO, zone: str | None = None) -> Numbers:
    """Convert dates, or words in a format, to days since 1970; anything else becomes NaN.

    Dates that have a time zone are counted on the clocks of `zone`, by default UTC.
    """
    if infer_dtype(values) == "period":
        values = values.infer_objects().dt.to_timestamp()
    elif values.dtype == object:
        values = values.map(lambda value: _capitalised(value) if isinstance(value, str) else value)
    moments = pd.to_datetime(values, format=form, errors="coerce", utc=True)
    local = pd.DatetimeIndex(moments).as_unit("us").tz_convert(zone or "UTC").tz_localize(None)
    return np.asarray((local - _EPOCH) / pd.Timedelta(days=1), np.float64)


def time_zone(dates: pd.Series) -> str:
    """Return the zone of the first of some dates without gaps, or "" if they have none."""
    first = dates.iloc[0]
    if dates.dtype.kind != "M":
        offsets = as_words(dates).str.extract(_ZONE, expand=False)
        if 0 < offsets.count() < len(dates):
            zoned, naive = dates[offsets.notna()].iloc[0], dates[offsets.isna()].iloc[0]
            raise ValueError(f"{str(zoned)!r} has a time zone, but {str(naive)!r} has none")
        if isinstance(first, str) and offsets.count():
            first = pd.Timestamp(f"2000-01-01 00:00 {offsets.iloc[0].upper()}")
    if (zone := getattr(first, "tzinfo", None)) is None:
        return ""
    # zoneinfo and pytz know their names, and with them when the clocks change.
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or f"UTC{first:%z}"


def parse_times(words: pd.Series) -> Numbers:
    """Convert words such as 17:30 or 5:30 pm to days since midnight; any other becomes NaN."""
    parts = words.str.extract(_CLOCK)
    hours, minutes, seconds = (parts[i].astype(float) for i in range(3))
    if hours.max() > 24 and 0 < seconds.count() < minutes.count():
        raise ValueError(
            f"{words[minutes.notna() & seconds.isna()].iloc[0]!r} could be hours or minutes"
        )
    hours = hours.where(parts[3].isna(), hours % 12 + 12 * (parts[3] == "p"))
    return np.asarray((3600 * hours + 60 * minutes.fillna(0) + seconds.fillna(0)) / 86400, float)


def _capitalised(date: str) -> str:
    return re.sub(r"(Am|Pm|Utc)\b", lambda match: match[0].upper(), date.title())
