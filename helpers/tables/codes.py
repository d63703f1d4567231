"""Ids and codes that look like numbers, and would lose digits or merge if they became numbers."""

import pandas as pd

from helpers.columns import ID_NAME

EXACT_DIGITS = 15  # a float, and so a spreadsheet, keeps no more
# Patterns for `fullmatch` are bracketed, or pandas 2.2 would anchor only their last alternative.
PADDED_LONG_OR_PHONE = rf"(0\d+|-?\d{{{EXACT_DIGITS + 1},}}(\.0)?|\+\d{{9,}})"
# Excel shows a whole number of twelve digits or more in this way, and saves what it shows.
ROUNDED = r"(\d([.,]\d+)?E\+(1[1-9]|[2-9]\d))"
LONG_WHOLE = r"\d{11,}"
# A number and a counter, as in 1001.9 and 1001.10. Unlike cents, a counter is never padded.
COUNTED = r"(\d+(\.0|\.[1-9]\d*)?)"


def is_id_name(name: object) -> bool:
    return ID_NAME.search(str(name)) is not None


def are_codes(values: pd.Series) -> bool:
    """Whether `values` are whole numbers of which one is zero-padded, very long or a phone's."""
    if not values.str.fullmatch(PADDED_LONG_OR_PHONE).any():
        return False
    return not values.str.removesuffix(".0").str.contains(r"[.,]").any()


def find_rounded_id(values: pd.Series) -> str | None:
    """An id that a spreadsheet has rounded, such as 4.00250E+15, if there is one."""
    if is_id_name(values.name):
        rounded = values[values.str.upper().str.fullmatch(ROUNDED)]
        return None if rounded.empty else rounded.iloc[0]
    is_rounded = values.str.fullmatch(ROUNDED)
    if not is_rounded.any() or not values[~is_rounded].str.fullmatch(r"\d+").all():
        return None
    # Sums of money reach twelve digits too, but not in every row, and never sixteen.
    exponents = values[is_rounded].str[-2:].astype(int)
    all_are_long = values[~is_rounded].str.fullmatch(LONG_WHOLE).all()
    if all_are_long or exponents.max() >= EXACT_DIGITS:
        return values[is_rounded].iloc[0]
    return None


def find_merging_pair(values: pd.Series, rows: int) -> list[str]:
    """Two of the distinct `values`, such as 1001.1 and 1001.10, that are codes for one number."""
    if not values.str.fullmatch(COUNTED).all():
        return []
    dotted = values[values.str.contains(".", regex=False)]
    shortened = dotted.str.rstrip("0")
    merging = dotted[shortened.duplicated(keep=False)]
    # A price may be typed as 2.5 and as 2.50. But prices repeat, and a counter soon reaches 10.
    if len(values) < rows:
        merging = merging[merging.str.endswith(".10")]
    if merging.empty:
        return []
    return dotted[shortened == shortened[merging.index[0]]].head(2).tolist()
