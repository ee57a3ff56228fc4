"""A column's record as a model file stores it."""

import re
from dataclasses import asdict
from typing import Annotated, Literal

import pandas as pd
from pydantic import Field

from neurodiverse.evolution.records import Real, Record, Stored, require, store_number
from neurodiverse.tables import Column
from neurodiverse.tables.spelling import parse_dates

# Bounds that fitting never reaches, and within which predicting cannot overflow.
_LARGEST, _LARGEST_INPUT = 1e160, 1e35
_Number = Annotated[float, Field(ge=-_LARGEST, le=_LARGEST)]


class ColumnRecord(Record):
    """A `Column`."""

    name: str
    kind: Literal["number", "date", "category", "unused"]
    fill: _Number
    centre: _Number
    scale: Annotated[_Number, Field(gt=0)]
    clip: tuple[_Number, _Number]
    squashed: bool
    flags_gaps: bool
    plausible: tuple[Real, Real]
    categories: tuple[str, ...]
    verbatim: bool
    spelling: Annotated[str, Field(max_length=100)]

    @staticmethod
    def store(column: Column) -> Stored:
        """Return a column's fields."""
        return asdict(column) | {"plausible": list(map(store_number, column.plausible))}

    def restore(self) -> Column:
        """Return the column."""
        is_category, n_categories = self.kind == "category", len(self.categories)
        reach = 1 if is_category else max(abs(limit - self.centre) for limit in self.clip)
        for holds, cause in (
            (self.clip[0] <= self.clip[1], "a clip that does not rise"),
            (self.plausible[0] <= self.plausible[1], "a plausible range that does not rise"),
            (reach <= _LARGEST_INPUT * self.scale, "too small a scale"),
            (is_category == (n_categories > 0), "categories that do not fit its kind"),
            (len(set(self.categories)) == n_categories, "a category twice"),
            (self._can_be_spelled(), f"the unknown spelling {self.spelling!r}"),
        ):
            require(holds, f"column {self.name!r} has {cause}")
        return Column(**dict(self))

    def _can_be_spelled(self) -> bool:
        if self.kind != "date":
            return self.spelling in {".", ","}
        try:
            parse_dates(pd.Series(["1"], dtype=object), self.spelling)
        except (ValueError, re.error):
            return False
        return True
