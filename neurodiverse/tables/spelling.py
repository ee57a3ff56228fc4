"""Words, numbers, units and gaps as people write them in text."""

import functools
import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Numbers = NDArray[np.float64]

GAPS = ("", "na", "n/a", "#n/a", "nan", "null", "?", "-", "<na>", "nat")
MOSTLY = 0.9
"""Text is a column of numbers, or of dates, if this share of its cells are."""
CURRENCY = "(?:[a-z]{0,2}[$£¥¢฿\u20a0-\u20c0]|usd|eur|gbp|jpy|cny|inr|chf|cad|aud)"
_TRUTHS = {"true": "1", "false": "0"}
_LETTERS = r"(?:[^\W\d_]|[°/²³])+[23]?\.?"
_COMMON_UNITS = (
    rf"{CURRENCY}?(?:k|m|bn)|[kcm]?m[23²³]?|[kmgt]?(?:wh?|hz|b(?:it|p)|pa)|[kmgt]b|[km]?g|[cm]?l|°[cf]"
    "|t|lb|oz|gal|in|ft|yd|mi|mile|mph|km/h|m/s|ms|sec|second|min|minute|hr?|hour|d|day|week|month|yr|year"
)
_BRACKETED = re.compile(r"^(\S?)\((.+)\)$")  # a negative number, as accountants write it
_PLURAL = re.compile(r"(?<=\w\w)s?\.?$")
_MEASURE = re.compile(
    rf"^(?P<sign>[-+\u2212]?)(?P<prefix>{CURRENCY}|%)? ?"
    r"(?P<number>(?:[-+\u2212]?[.,]?\d(?:[\d.,' ]*\d)?\.?(?:e[-+]?\d+)?|inf(?:inity)?$)) ?"
    rf"(?P<suffix>{CURRENCY}|[%‰]|{_LETTERS}(?: {_LETTERS})?)?$"
)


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


def _split_unit(word: object) -> tuple[str | None, str | None]:
    """Split a word such as -$5 or 12 kg into number and unit; any other gives None for both."""
    if not isinstance(word, str):
        return None, None
    if word.removeprefix("-").replace(".", "", 1).isdecimal():  # the usual case, for speed
        return word, ""
    if not (parts := _MEASURE.fullmatch(_BRACKETED.sub(r"-\1\2", word))):
        return None, None
    unit = (parts["prefix"] or "") + (parts["suffix"] or "")
    return parts["sign"] + parts["number"], unit and _PLURAL.sub("", unit)


def split_units(words: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return the numbers and the units of some words, and None where a word has neither."""
    parts = pd.DataFrame(map(_split_unit, words), words.index, ["number", "unit"], object)
    return parts["number"], parts["unit"]


@functools.cache
def _bare_number(decimal: str) -> re.Pattern[str]:
    group = "," if decimal == "." else "."
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{3}})+|[0-9]*)"
    finite = rf"(?=[{decimal}]?[0-9]){whole}(?:[{decimal}][0-9]*)?(?:e[-+]?[0-9]+)?"
    return re.compile(rf"[-+\u2212]?(?:inf(?:inity)?|{finite})")


def _is_bare_number(numbers: pd.Series, decimal: str) -> pd.Series:
    return numbers.str.fullmatch(_bare_number(decimal).pattern, na=False).astype(bool)


def is_number(words: pd.Series, decimal: str) -> pd.Series:
    """Tell which words are numbers, with or without a unit, given the decimal mark."""
    return _is_bare_number(split_units(words)[0], decimal)


def are_numbers(counts: pd.Series) -> bool:
    """Tell whether a column is meant to hold numbers, given how often each word occurs in it."""
    words = pd.Series(counts.index, dtype=object)
    numbers, units = split_units(words)
    numeric = (_is_bare_number(numbers, ".") | _is_bare_number(numbers, ",")).to_numpy()
    if words.str.fullmatch(r"0\d\d+").any() and words[numeric].str.fullmatch(r"\d+\D*").all():
        return False  # a leading zero marks codes, such as postcodes
    is_worded = numeric & ~units.str.fullmatch(f"{CURRENCY}?|[%‰]", na=True).to_numpy(bool)
    if is_worded.any():
        # A few sizes that do not all read alike, such as 500 g, 1 kg and bulk, are categories.
        is_clean = numeric.all() and units[numbers != "0"].nunique() == 1
        if not _are_measures(words[is_worded], units[is_worded]) or (
            recur(counts) and not is_clean
        ):
            numeric = numeric & ~is_worded
    if numeric.all() or numeric.sum() <= 5:  # a few, beside words such as "3+", are categories
        return bool(numeric.any() and numeric.all())
    # Among many numbers, a few words are slips, but many different ones are codes.
    return bool(np.average(numeric, weights=counts) >= (0.5 if (~numeric).sum() <= 3 else MOSTLY))


def recur(counts: pd.Series) -> bool:
    """Tell whether a column's words are few and frequent enough to serve as categories."""
    return bool(len(counts) <= min(64, counts.sum() / 3))


def _are_measures(words: pd.Series, units: pd.Series) -> bool:
    """Tell 12 kg and 3.5 knots from codes such as 4WD, 12B and 1011 AB."""
    if units.str.fullmatch(_COMMON_UNITS).all():
        return True
    return bool(units.nunique() == 1 and words.str.contains(r"\d |\d[.,]\d").any())


def common_unit(words: pd.Series) -> str | None:
    """Return the unit of the numbers among some words: "" for none, or None if it could be any."""
    examples: dict[str, str] = {}
    for word, (number, unit) in zip(words, map(_split_unit, words), strict=True):
        if unit or (number or "").strip("-+0.,"):  # zero needs no unit
            examples.setdefault(unit or "", word)
    # Nor do amounts of money, but 0.05 beside 5% or 900 beside 1.2k would.
    if any(re.fullmatch(CURRENCY, unit) for unit in examples):
        examples.pop("", None)
    if len(examples) > 1:
        first, second, *_ = (examples[unit] for unit in sorted(examples))
        raise ValueError(f"{first!r} and {second!r} differ in unit; convert them to one")
    return next(iter(examples), None)


def decimal_mark(words: pd.Series, doubtful_marks: str = ",") -> str:
    """Return the decimal mark of the numbers among some words, or say why there is no telling."""
    numbers = split_units(words)[0]
    with_point, with_comma = _is_bare_number(numbers, "."), _is_bare_number(numbers, ",")
    only_point, only_comma = words[with_point & ~with_comma], words[with_comma & ~with_point]
    if len(only_point) and len(only_comma):
        raise ValueError(
            f"{only_point.iloc[0]!r} and {only_comma.iloc[0]!r} differ in decimal mark"
        )
    is_marked = numbers.str.contains(f"[{doubtful_marks}]", na=False)
    doubtful = words[with_point & with_comma & is_marked]
    if len(doubtful) and not len(only_point) and not len(only_comma):
        raise ValueError(
            f"{doubtful.iloc[0]!r} could be a decimal or thousands; write numbers with a decimal "
            "point and no thousands marks, and put commas between cells"
        )
    return "," if len(only_comma) else "."


def parse_numbers(words: pd.Series, decimal: str) -> Numbers:
    """Convert words to numbers, without their units; any other word becomes NaN."""
    marks = str.maketrans(dict.fromkeys(" '.,", "") | {"\u2212": "-", decimal: "."})
    numbers = (number or "" for number, _ in map(_split_unit, words))
    is_readable = _bare_number(decimal).fullmatch
    return np.array([float(x.translate(marks)) if is_readable(x) else np.nan for x in numbers])
