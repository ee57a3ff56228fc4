"""Numbers as people write them, with a decimal point or a decimal comma."""

import numpy as np
import pandas as pd


def _spelling(decimal: str, group: str) -> str:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{group} '\u00a0\u202f]\d{{3}})+|\d*)"
    return rf"[-+\u2212]?(?=[{decimal}]?\d){whole}(?:[{decimal}]\d*)?(?:[eE][-+]?\d+)?"


_POINT, _COMMA = _spelling(".", ","), _spelling(",", ".")


def parse_numbers(cells: pd.DataFrame, separator: str) -> pd.DataFrame:
    """Convert cells of text, by line number, to floats; a cell that is no number becomes NaN.

    One decimal mark holds for the whole table. Where its cells leave that open, as 1,234 does,
    this raises an error instead of guessing.
    """
    codes, unique = pd.factorize(cells.to_numpy(object).ravel())
    text = pd.Series(unique, dtype=object)
    with_point, with_comma = text.str.fullmatch(_POINT), text.str.fullmatch(_COMMA)

    def first(chosen: pd.Series) -> str:
        row = np.argmax(codes == chosen.argmax()) // cells.shape[1]
        return f"{text[chosen.argmax()]!r} on line {cells.index[row]}"

    only_point, only_comma = with_point & ~with_comma, with_comma & ~with_point
    if only_point.any() and only_comma.any():
        raise ValueError(f"{first(only_point)} and {first(only_comma)} differ in decimal mark.")
    # Semicolons are how spreadsheets that write a decimal comma separate cells.
    doubtful = with_point & with_comma & text.str.contains("[,.]" if separator == ";" else ",")
    if doubtful.any() and not (only_point | only_comma).any():
        raise ValueError(
            f"{first(doubtful)} could be a decimal or thousands; save the file with commas "
            "between cells, decimal points and no thousands marks."
        )

    is_number, decimal = (with_comma, ",") if only_comma.any() else (with_point, ".")
    plain = (
        text[is_number]
        .str.replace("\u2212", "-")
        .str.replace(rf"[^-+\deE{decimal}]", "", regex=True)
    )
    values = plain.str.replace(",", ".").astype(float).reindex(text.index)
    values[text.str.fullmatch(r"(?i)[-+]?inf(inity)?")] = np.inf
    return pd.DataFrame(values.to_numpy()[codes].reshape(cells.shape), cells.index, cells.columns)
