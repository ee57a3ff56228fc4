"""Where a date lies in the day, the week, the month and the year.

This is plain arithmetic on days since 1970, so that the exports can run it on terms.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from neurodiverse.tables.spelling import Numbers

Field = Literal["hour", "weekday", "day", "month"]

_LABELS: dict[Field, tuple[str, ...]] = {
    "hour": ("hour", "daily sine", "daily cosine"),
    "weekday": ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"),
    "day": ("day",),
    "month": ("month", "yearly sine", "yearly cosine"),
}
_LEAST_ROWS = 20
# Within a single cycle, a pattern could not be told from a trend.
_LEAST_DAYS: dict[Field, float] = {"hour": 1.5, "weekday": 10, "day": 56, "month": 450}


def calendar_fields(days: Any) -> dict[Field, Any]:
    """Return the hour with its fraction, the weekday (Monday is 0), the day and the month."""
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


def _over(whole: Any, divisor: int) -> Any:
    """Divide whole numbers. The half keeps rounding away from the steps."""
    return np.floor((whole + 0.5) / divisor)


def calendar_labels(used: Sequence[Field]) -> list[str]:
    """Name the inputs that some fields give."""
    return [label for field in used for label in _LABELS[field]]


def calendar_inputs(used: Sequence[Field], fields: dict[Field, Any]) -> list[Any]:
    """Return the inputs that some fields give, each of order one."""
    return [value for field in used for value in _inputs(field, fields)]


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
