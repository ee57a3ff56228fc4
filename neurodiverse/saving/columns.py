"""A column's record as a model file stores it."""

import re
from dataclasses import asdict
from typing import Annotated, Any

import pandas as pd
from pydantic import Field

from neurodiverse.evolution.records import Real, Record, Stored, require, store_number
from neurodiverse.tables import Column
from neurodiverse.tables.columns import Kind, Scaler
from neurodiverse.tables.dates import Field as CalendarField
from neurodiverse.tables.dates import parse_dates

# Bounds that fitting never reaches, and within which predicting cannot overflow.
_LARGEST, _LARGEST_INPUT = 1e160, 1e35
_Number = Annotated[float, Field(ge=-_LARGEST, le=_LARGEST)]
_Scale = Annotated[_Number, Field(gt=0)]
_Factor = Annotated[float, Field(ge=-_LARGEST_INPUT, le=_LARGEST_INPUT)]
_Word = Annotated[str, Field(max_length=100)]


class ColumnRecord(Record):
    """A `Column`. The fields with defaults are new in format 2."""

    name: str
    kind: Kind
    fill: _Number
    centre: _Number
    scale: _Scale
    clip: tuple[Real, Real]
    squashed: bool
    flags_gaps: bool
    plausible: tuple[Real, Real]
    categories: tuple[str, ...]
    verbatim: bool
    spelling: _Word
    unit: str | None = None
    zone: _Word | None = None
    calendar: tuple[CalendarField, ...] = ()
    linear: tuple[_Number, _Number, _Number, _Scale] | None = None
    n_rare: Annotated[int, Field(ge=0)] = 0
    effects: tuple[tuple[_Factor, ...], ...] = ()
    trend: tuple[_Factor, ...] = ()

    @staticmethod
    def store(column: Column) -> Stored:
        """Return a column's fields."""
        ranges = {"clip": column.clip, "plausible": column.plausible}
        return asdict(column) | {key: list(map(store_number, x)) for key, x in ranges.items()}

    def restore(self, is_target: bool = False) -> Column:
        """Return the column. Only a target's clip may be infinite."""
        fields: dict[str, Any] = dict(self) | {"linear": self.linear and Scaler(*self.linear)}
        column, n_categories = Column(**fields), len(self.categories)
        scalings = [column.scaling, *filter(None, [column.linear])]
        is_category = self.kind == "category"
        for holds, cause in (
            (all(one.low <= one.high for one in scalings), "a clip that does not rise"),
            (self.clip[0] <= _LARGEST and self.clip[1] >= -_LARGEST, "a clip beyond all numbers"),
            (self.plausible[0] <= self.plausible[1], "a plausible range that does not rise"),
            (is_target or all(_is_tame(one, is_category) for one in scalings), "too small a scale"),
            (is_category == (n_categories > 0), "categories that do not fit its kind"),
            (len(set(self.categories)) == n_categories, "a category twice"),
            (self.n_rare <= n_categories, "more rare categories than categories"),
            (all(0 < len(one) == n_categories for one in self.effects), "effects that do not fit"),
            (not self.calendar or self.kind in {"date", "time"}, "a calendar but no dates"),
            (not self.linear or column.is_numeric, "a linear input but no numbers"),
            (not self.trend or column.proportional, "a trend but no input to follow"),
            (self._can_be_read(), f"the unknown spelling {self.spelling!r} or zone {self.zone!r}"),
        ):
            require(holds, f"column {self.name!r} has {cause}")
        return column

    def _can_be_read(self) -> bool:
        if self.kind != "date":
            return self.spelling in {".", ","}
        try:
            parse_dates(pd.Series(["1"], dtype=object), self.spelling, self.zone)
        except (ValueError, KeyError, OSError, re.error):
            return False
        return True


def _is_tame(scaling: Scaler, is_category: bool) -> bool:
    reach = 1 if is_category else max(abs(limit - scaling.centre) for limit in scaling[:2])
    return reach <= _LARGEST_INPUT * scaling.scale
