"""A workbook's column, in which each cell has its own type. Only its texts are ever parsed."""

from datetime import date
from typing import Any

import pandas as pd

from helpers.tables import cells, codes, converting, numbers
from helpers.tables.notes import listed
from helpers.tables.sheets import refuse_uncomputed

TOO_LONG = 10**codes.EXACT_DIGITS


def convert(column: pd.Series, rules: cells.Rules, notes: list[str]) -> pd.Series:
    """The column as numbers, dates or truth values if all its cells agree, and else as text."""
    refuse_uncomputed(column)
    present = column.dropna()
    is_text = present.map(lambda cell: isinstance(cell, str)).astype(bool)
    stored, texts = present[~is_text], present[is_text].astype(cells.TEXT)
    if stored.empty:
        return converting.convert_stored_text(column.astype(cells.TEXT), rules, notes)

    kinds = set(stored.map(type))
    are_numbers = kinds <= {int, float}
    if are_numbers and _are_long_ids(stored):
        return converting.keep_as_typed(_shown(column, rounded=_are_rounded(stored)), notes)
    if column.name in rules.text or _are_irregular_ids(column, kinds):
        return converting.keep_as_typed(_shown(column), notes)
    if kinds == {bool} and len(stored) == len(column):
        return column.astype(bool)

    if are_numbers:
        values = pd.to_numeric(stored)
    elif all(issubclass(kind, date) for kind in kinds):
        values = stored.astype("datetime64[us]")
    else:
        return cells.as_text(_shown(column))
    if not texts.empty:
        values = _join(column, values, texts, rules, notes)
    if values is None:
        return cells.as_text(_shown(column))
    return values.reindex(column.index)


def _join(
    column: pd.Series, values: pd.Series, texts: pd.Series, rules: cells.Rules, notes: list[str]
) -> pd.Series | None:
    """The stored `values` and those typed as `texts`, or None if the texts are something else."""
    is_missing = converting.find_gaps(numbers.without_unit(texts), levels=column.nunique())
    typed = texts[~is_missing]
    if not typed.empty:
        # The other rows stay as gaps, so that any note counts rows from the header.
        parsed = converting.convert(typed.reindex(column.index), rules, notes)[typed.index]
        if not _same_kind(parsed, values):
            words = typed[~typed.map(cells.is_value).astype(bool)]
            if 0 < len(words) < (1 - cells.MOSTLY) * column.count():
                notes.append(converting.stray_note(column.name, words.index[0], words.iloc[0]))
            return None
        if parsed.dtype.kind == "f" and (parsed % 1 == 0).all() and values.dtype.kind == "i":
            parsed = parsed.astype(values.dtype)
        values = pd.concat([values, parsed])
    if is_missing.any():
        gaps = listed(texts[is_missing].unique().tolist())
        notes.append(f"Read {gaps} in column {column.name!r} as missing.")
    return values


def _same_kind(one: pd.Series, other: pd.Series) -> bool:
    kinds = {one.dtype.kind, other.dtype.kind}
    return kinds <= {"i", "f"} or kinds == {"M"}


def _are_irregular_ids(column: pd.Series, kinds: set[type]) -> bool:
    """Whether a column named as an id holds anything but a whole number in every row."""
    if not codes.is_id_name(column.name):
        return False
    return kinds != {int} or pd.api.types.infer_dtype(column, skipna=False) != "integer"


def _are_long_ids(stored: pd.Series) -> bool:
    return bool(stored.abs().max() >= TOO_LONG and (stored % 1 == 0).all())


def _are_rounded(stored: pd.Series) -> bool:
    """Whether every long number has only zeros after the digits that Excel keeps."""
    long = stored[stored.abs() >= TOO_LONG]
    return all(isinstance(number, float) or _fits_excel(number) for number in long)


def _fits_excel(number: int) -> bool:
    return len(str(abs(number)).rstrip("0")) <= codes.EXACT_DIGITS


def _shown(column: pd.Series, rounded: bool = False) -> pd.Series:
    """Each cell as text. Ids that are `rounded` are written so that they cannot pass for exact."""

    def show(cell: Any) -> str:
        if rounded and not isinstance(cell, str) and abs(cell) >= TOO_LONG:
            return f"{cell:.{codes.EXACT_DIGITS - 1}E}"
        return str(cell)

    return column.map(show, na_action="ignore").astype(cells.TEXT)
