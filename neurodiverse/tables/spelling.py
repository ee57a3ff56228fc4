"""Words, numbers, units and gaps as people write them in text."""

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
_MEASURE = (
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


def split_units(words: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Split words such as -$5 or 12 kg into numbers and units; other words give NaN in both."""
    signed = words.str.replace(r"^(\S?)\((.+)\)$", r"-\1\2", regex=True)  # as accountants write it
    parts = signed.str.extract(_MEASURE).astype(object)
    numbers = parts["sign"] + parts["number"]
    units = parts["prefix"].fillna("") + parts["suffix"].fillna("")
    singular = units.astype(object).str.replace(r"(?<=\w\w)s?\.?$", "", regex=True)
    return numbers.astype(object), singular.where(numbers.notna())


def _is_bare_number(numbers: pd.Series, decimal: str) -> pd.Series:
    group = "," if decimal == "." else "."
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{3}})+|[0-9]*)"
    finite = rf"(?=[{decimal}]?[0-9]){whole}(?:[{decimal}][0-9]*)?(?:e[-+]?[0-9]+)?"
    pattern = rf"[-+\u2212]?(?:inf(?:inity)?|{finite})"
    return numbers.str.fullmatch(pattern, na=False).astype(bool)


def is_number(words: pd.Series, decimal: str) -> pd.Series:
    """Tell which words are numbers, with or without a unit, given the decimal mark."""
    return _is_bare_number(split_units(words)[0], decimal)


def are_numbers(counts: pd.Series) -> bool:
    """Tell whether a column is meant to hold numbers, given how often each word occurs in it."""
    words = pd.Series(counts.index, dtype=object)
    numbers, units = split_units(words)
    numeric = (_is_bare_number(numbers, ".") | _is_bare_number(numbers, ",")).to_numpy()
    if words.str.fullmatch(r"0\d+").any() and words[numeric].str.fullmatch(r"\d+\D*").all():
        return False  # a leading zero marks codes, such as postcodes
    is_worded = numeric & ~units.str.fullmatch(f"{CURRENCY}?|[%‰]", na=True).to_numpy(bool)
    if is_worded.any() and not _are_measures(words[is_worded], units[numeric], counts):
        numeric = numeric & ~is_worded
    if numeric.all() or numeric.sum() <= 5:  # a few, beside words such as "3+", are categories
        return bool(numeric.any() and numeric.all())
    # Among many numbers, a few words are slips, but many different ones are codes.
    return bool(np.average(numeric, weights=counts) >= (0.5 if (~numeric).sum() <= 3 else MOSTLY))


def _are_measures(words: pd.Series, units: pd.Series, counts: pd.Series) -> bool:
    """Tell 12.5 kg from codes such as 4WD and 12B, and from a few sizes such as 500 g and 1 kg."""
    is_written_out = words.str.contains(r"\d |\d[.,]\d").any()
    if units.nunique() == 1:
        return bool(is_written_out or len(words) > 5)
    are_few = len(counts) <= min(32, counts.sum() / 3)
    return bool(is_written_out and units.nunique() <= 5 and not are_few)


def common_unit(words: pd.Series) -> str | None:
    """Return the unit of the numbers among some words: "" for none, or None if it could be any."""
    numbers, units = split_units(words)
    # Zero needs no unit. Nor do amounts of money, but 0.05 beside 5% or 900 beside 1.2k would.
    is_bare = units == ""
    is_free = numbers.str.fullmatch("[-+0.,]+", na=True) | units.str.fullmatch(CURRENCY).any()
    examples = words[units.notna() & ~(is_bare & is_free)].groupby(units).first()
    if len(examples) > 1:
        raise ValueError(
            f"{examples.iloc[0]!r} and {examples.iloc[1]!r} differ in unit; convert them to one, "
            "or give the column a categorical dtype"
        )
    return str(examples.index[0]) if len(examples) else None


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
    numbers = split_units(words)[0]
    readable = numbers.where(_is_bare_number(numbers, decimal))
    return np.asarray(readable.map(lambda word: float(word.translate(marks)), "ignore"), np.float64)
