"""What is learned about one column: a plain record that prediction reads."""

import re
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurodiverse.tables.dates import (
    Field,
    holds_dates,
    holds_durations,
    parse_dates,
    parse_times,
    time_zone,
)
from neurodiverse.tables.spelling import (
    CURRENCY,
    Numbers,
    as_word,
    as_words,
    common_unit,
    parse_numbers,
)

Kind = Literal["number", "date", "time", "category", "unused"]
DURATION = "timedelta"
"""The unit of a column of durations, which are read as days."""
_SIGNS = re.compile("[$€£¥%]")


class Scaler(NamedTuple):
    """``(clip(x, low, high) - centre) / scale``."""

    low: float
    high: float
    centre: float
    scale: float


@dataclass(frozen=True)
class Column:
    """How one column becomes inputs.

    A number gives ``(clip(x) - centre) / scale``, through asinh if `squashed`. So does a date, as
    days since 1970, and a time, as days since midnight. A category gives an indicator for each of
    the commonest `categories`, which is ``1 / scale`` for that category and else 0, and its
    `effects`. An unused column gives no input.

    Attributes
    ----------
    name : str
    kind : {"number", "date", "time", "category", "unused"}
    fill : float
        What stands in for a missing number or date.
    centre, scale : float
    clip : (float, float)
    squashed : bool
    flags_gaps : bool
        Whether one more input is 1 where the value is missing or not `plausible`, and else 0.
    plausible : (float, float)
        The range of the bulk of the numbers, if training had others far from it, such as -999.
        Beyond it the first input takes `fill`, and the number reaches the networks by `linear`.
    categories : tuple of str
        The commonest first.
    verbatim : bool
        Whether categories keep their letter case; otherwise they are in lower case.
    spelling : str
        The decimal mark, or the date format, of values that come as text.
    unit : str or None
        Such as ``kg``, ``$`` or ``%``, and "" for plain numbers. None, as in files of format 1,
        also accepts durations, and ignores currency and percent signs.
    zone : str or None
        The time zone on whose clocks dates are read, and "" for dates without one. None, as in
        files of format 1, accepts both and reads UTC.
    calendar : tuple of {"hour", "weekday", "day", "month"}
        The parts of a date or time that give further inputs.
    linear : (low, high, centre, scale) or None
        One more input that is proportional to the number, where the first one is not.
    n_rare : int
        How many of the last `categories` have no indicator.
    effects : tuple of tuple of float, of shape (n_effects, n_categories)
        Further inputs: how each category moves the targets. They are 0 for an unknown one.
    trend : tuple of float, of shape (n_targets,) or (0,)
        A regressor's slopes, in scaled targets for each unit of the column beyond its clip.
    """

    name: str
    kind: Kind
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
    unit: str | None = None
    zone: str | None = None
    calendar: tuple[Field, ...] = ()
    linear: Scaler | None = None
    n_rare: int = 0
    effects: tuple[tuple[float, ...], ...] = ()
    trend: tuple[float, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def is_numeric(self) -> bool:
        """Whether the column holds numbers, dates or times."""
        return self.kind in {"number", "date", "time"}

    @property
    def measure(self) -> str:
        """What the numbers of `read` count, such as "kg" or "days since midnight"; or else ""."""
        if self.kind == "date":
            return "days since 1970-01-01" + (f" on the clocks of {self.zone}" if self.zone else "")
        if self.kind == "time":
            return "days since midnight"
        return "days" if self.unit == DURATION else self.unit or ""

    @property
    def scaling(self) -> Scaler:
        """The scaling of the first input."""
        return Scaler(*self.clip, self.centre, self.scale)

    @property
    def proportional(self) -> Scaler | None:
        """The scaling of the input that is proportional to the column, if there is one."""
        is_plain = self.is_numeric and not self.squashed and self.clip[0] < self.clip[1]
        return self.linear or (self.scaling if is_plain else None)

    def read(self, values: pd.Series) -> Numbers:
        """Return the values as numbers: NaN for a gap, and a category's position or else -1."""
        try:
            return self._read(values)
        except ValueError as error:
            raise ValueError(f"Column {self.name!r} holds {error}.") from None

    def _read(self, values: pd.Series) -> Numbers:
        if self.kind == "unused":
            return np.zeros(len(values))
        if self.kind in {"number", "time"} and holds_durations(values):
            self._check_unit(DURATION)
            return _plain_numbers(pd.to_timedelta(values) / pd.Timedelta(days=1))
        if self.kind == "number" and values.dtype.kind in "biuf":
            numbers = _plain_numbers(values)
            if self.unit and np.nan_to_num(numbers).any():
                self._check_unit("")
            return numbers
        if self.kind == "date" and holds_dates(values):
            self._check_zone(values.dropna())
            return parse_dates(values, zone=self.zone)
        codes, distinct = distinct_values(values)
        read = self._positions if self.kind == "category" else self._parse
        # Reading a file can turn the category NA into a gap.
        gap = np.nan if self.flags_gaps or self.verbatim else self._codes.get("na", np.nan)
        return np.append(read(distinct), gap).take(codes)

    @cached_property
    def _codes(self) -> dict[str, float]:
        return {word: float(position) for position, word in enumerate(self.categories)}

    @cached_property
    def _unpadded_codes(self) -> dict[str, float]:
        """Reading a file can turn the postcode 02134 into the number 2134."""
        return {word.lstrip("0") or "0": x for word, x in self._codes.items() if word.isdecimal()}

    def _positions(self, cells: NDArray[Any]) -> Numbers:
        def position(cell: object) -> float:
            if (word := as_word(cell, self.verbatim)) is None:  # NA may be a category all the same
                return self._codes.get(str(cell).strip().casefold(), np.nan)
            is_known = word in self._codes or isinstance(cell, str)
            return (self._codes if is_known else self._unpadded_codes).get(word, -1.0)

        return np.array(list(map(position, cells)))

    def _parse(self, cells: NDArray[Any]) -> Numbers:
        distinct = pd.Series(cells, dtype=object)
        words = as_words(distinct, self.verbatim)
        if self.kind == "date":
            days = parse_dates(words, self.spelling, self.zone)
            numbers = np.where(np.isnan(days), parse_dates(words, zone=self.zone), days)
        elif self.kind == "time":
            numbers = parse_times(words)
        else:
            is_text = np.array([isinstance(cell, str) for cell in cells], bool)
            given = np.asarray(pd.to_numeric(distinct.mask(is_text), errors="coerce"), np.float64)
            numbers = np.where(is_text, parse_numbers(words, self.spelling), given)
        if len(strays := words[words.notna() & np.isnan(numbers)]):
            raise ValueError(
                f"{self.kind}s, but also {strays.iloc[0]!r}. "
                "Correct that, or fit with the column as a category"
            )
        if self.kind == "date":
            self._check_zone(words.dropna())
        elif self.kind == "number":
            ignored = self.unit is None
            self._check_unit(
                common_unit(words.str.replace(_SIGNS, "", regex=True) if ignored else words)
            )
        return numbers

    def _check_unit(self, unit: str | None) -> None:
        own = self.unit or ""
        if unit is None or unit == own or (self.unit is None and unit == DURATION):
            return
        if "" in (unit, own) and re.fullmatch(CURRENCY, unit + own):
            return  # an amount of money is the same with its sign and without
        names = {"": "plain numbers", DURATION: "durations"}
        now, before = (names.get(one, f"numbers in {one!r}") for one in (unit, own))
        raise ValueError(f"{now}, but held {before} in training")

    def _check_zone(self, dates: pd.Series) -> None:
        if self.zone is None or not len(dates) or bool(time_zone(dates)) == bool(self.zone):
            return
        if self.zone:
            raise ValueError(
                f"times without a time zone, but was fitted in {self.zone}. "
                "Give them their zone, as with .dt.tz_localize"
            )
        raise ValueError(
            "times with a time zone, but was fitted on times without one. "
            "Remove it, as with .dt.tz_localize(None)"
        )


def distinct_values(values: pd.Series) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """Return each value's position among the distinct ones, or -1 for a gap, and those."""
    try:
        codes, distinct = values.array.factorize()
    except TypeError as error:
        raise TypeError(
            f"Each cell of the X argument must be a string, date or number: {error}."
        ) from None
    return codes, np.asarray(distinct, object)


def _plain_numbers(values: pd.Series) -> Numbers:
    return np.asarray(values.to_numpy(np.float64, na_value=np.nan))
