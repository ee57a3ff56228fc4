"""Dates, times of day and time zones as days since 1970, and where they lie in the calendar."""

import re
import warnings
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from pandas.tseries.api import guess_datetime_format

from neurodiverse.tables.spelling import Numbers, as_words

Field = Literal["hour", "weekday", "day", "month"]

ISO = "ISO8601"
# Formats that pandas does not guess: years of two digits, and the twelve-hour clock.
_SHORT_YEARS = [f"%{a}{mark}%{b}{mark}%y" for a, b in ("dm", "md", "db") for mark in "/.-"]
_UNGUESSED = [day + time for day in _SHORT_YEARS for time in ("", " %H:%M")] + [
    f"{day} %I:{minutes} %p" for day in ("%m/%d/%Y", "%d/%m/%Y") for minutes in ("%M", "%M:%S")
]
_ZONE = r"(?::|\dt)\d+(?:\.\d+)? ?(?:[ap]m ?)?(?:utc|gmt)?(z|utc|gmt|[-+]\d\d(?::?\d\d)?)$"
_CLOCK = r"^(\d+)(?=:| ?[ap]\.?m)(?::([0-5]\d))?(?::([0-5]\d(?:\.\d+)?))? ?(?:([ap])\.?m\.?)?$"
_EPOCH = pd.Timestamp(0, unit="s")

_LABELS: dict[Field, tuple[str, ...]] = {
    "hour": ("hour", "daily sine", "daily cosine"),
    "weekday": ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"),
    "day": ("day",),
    "month": ("month", "yearly sine", "yearly cosine"),
}
_LEAST_ROWS = 20
# Within a single cycle, a pattern could not be told from a trend.
_LEAST_DAYS: dict[Field, float] = {"hour": 1.5, "weekday": 10, "day": 56, "month": 450}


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


def calendar_fields(days: Any) -> dict[Field, Any]:
    """Return the hour with its fraction, the weekday (Monday is 0), the day and the month.

    This is plain arithmetic on days since 1970, so that the exports can run it on terms.
    """
    whole = np.floor(days)
    # Days count from 1 March of the year 0, so that a leap day ends its year. Four centuries have
    # 146,097 days, four years 1,461, and five months 153.
    of_century = _over(np.remainder(4 * (whole + 719468) + 3, 146097), 4)
    of_year = _over(np.remainder(4 * of_century + 3, 1461), 4)
    return {
        "hour": 24 * np.remainder(days, 1),
        "weekday": np.remainder(whole + 3, 7),
        "day": _over(np.remainder(5 * of_year + 2, 153), 5) + 1,
        "month": np.remainder(_over(5 * of_year + 2, 153) + 2, 12) + 1,
    }


def calendar_labels(used: Sequence[Field]) -> list[str]:
    """Name the inputs that some fields give."""
    return [label for field in used for label in _LABELS[field]]


def calendar_inputs(used: Sequence[Field], fields: dict[Field, Any]) -> list[Any]:
    """Return the inputs that some fields give, each of order one."""
    return [value for field in used for value in _inputs(field, fields)]


def useful_fields(days: Numbers) -> tuple[Field, ...]:
    """Return the fields that vary among some dates, and whose cycle repeats in them."""
    if len(days) < _LEAST_ROWS:
        return ()
    n_values = {
        field: len(np.unique(values.round(3)))
        for field, values in calendar_fields(np.unique(days)).items()
    }
    if n_values["day"] <= 4 and np.ptp(days) > 31:  # the first or the last days of months
        n_values |= {"weekday": 1, "day": 1}
    return tuple(f for f, least in _LEAST_DAYS.items() if n_values[f] > 1 and np.ptp(days) >= least)


def _capitalised(date: str) -> str:
    return re.sub(r"(Am|Pm|Utc)\b", lambda match: match[0].upper(), date.title())


def _over(whole: Any, divisor: int) -> Any:
    """Divide whole numbers. The half keeps rounding away from the steps."""
    return np.floor((whole + 0.5) / divisor)


def _inputs(field: Field, fields: dict[Field, Any]) -> list[Any]:
    value = fields[field]
    if field == "weekday":
        return [np.where(value == number, 2.0, 0.0) for number in range(7)]
    if field == "day":
        return [(value - 16) / 9]
    # The circle joins a cycle's end to its start, and the line lets a pattern break there.
    turns = value / 24 if field == "hour" else (value - 1 + fields["day"] / 31) / 12
    line = (value - 12) / 7 if field == "hour" else (value - 6.5) / 3.5
    return [line, 1.4 * np.sin(2 * np.pi * turns), 1.4 * np.cos(2 * np.pi * turns)]
