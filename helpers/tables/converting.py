"""A column of text to numbers or dates: all of it or none of it, and by its own values alone."""

import numpy as np
import pandas as pd

from helpers.columns import DATE, GAPS
from helpers.tables import codes, dates, numbers, plain
from helpers.tables.cells import MOSTLY, VALUE, Rules, as_text
from helpers.tables.notes import listed

FEW_LEVELS = 12  # among no more, "none" is an offer or a count; among more, it is Python's gap
LEFT_AS_TEXT = "It is left as text: mend it, or list it in text=."


def convert(column: pd.Series, rules: Rules, notes: list[str]) -> pd.Series:
    """A trimmed column of text as numbers, as dates, or as it was typed."""
    if column.isna().all():
        return pd.Series(np.nan, index=column.index)
    if column.name in rules.text:
        return keep_as_typed(column, notes)
    converted = plain.convert(column, rules)
    if converted is not None:
        return converted

    places, distinct = pd.factorize(column)
    values = _read_distinct(column, pd.Series(distinct, name=column.name), places, rules, notes)
    if values is None:
        return as_text(column)
    return values.reindex(places).set_axis(column.index)


def convert_stored_text(column: pd.Series, rules: Rules, notes: list[str]) -> pd.Series:
    """The same for a format that could have stored numbers or dates, and stored text."""
    if codes.is_id_name(column.name) and column.notna().any():
        return keep_as_typed(column, notes)
    converted = convert(column, rules, notes)
    if converted.dtype.kind != "O" and column.notna().any():
        kind = "dates" if converted.dtype.kind == "M" else "numbers"
        notes.append(
            f"Column {column.name!r} is stored as text, and was read as {kind}. To keep it as "
            "text, list it in text=."
        )
    return converted


def keep_as_typed(column: pd.Series, notes: list[str]) -> pd.Series:
    _tell_of_rounded_ids(column, notes)
    return as_text(column)


def find_gaps(values: pd.Series, levels: int) -> pd.Series:
    """Which `values` stand for a missing number, in a column with so many distinct `levels`."""
    words = GAPS | {"none"} if levels > FEW_LEVELS else GAPS
    return values.str.lower().isin(words)


def _read_distinct(
    column: pd.Series, values: pd.Series, places: np.ndarray, rules: Rules, notes: list[str]
) -> pd.Series | None:
    """The number or date for each of the distinct `values` that is not a gap, or None for text."""
    if _tell_of_rounded_ids(values, notes) or codes.is_id_name(column.name):
        return None
    ordinary = numbers.plain_characters(values)
    unit = numbers.find_unit(ordinary)
    bare = numbers.without_unit(ordinary) if unit else ordinary
    is_missing = find_gaps(bare, len(values))
    present = numbers.with_minus_signs(bare[~is_missing])
    if present.empty or codes.are_codes(present):
        return None
    if pair := codes.find_merging_pair(values, rows=column.count()):
        notes.append(
            f"Column {column.name!r} is kept as text, since {pair[0]!r} and {pair[1]!r} would be "
            "one number. If they are amounts, write them alike, or use pandas.to_numeric."
        )
        return None

    if options := numbers.readings(present):
        read = options[numbers.choose(present, options, rules.decimal, rules.point_is_usual)]
        if unit == "%":
            read = read / np.where(ordinary[~is_missing].str.contains("%"), 100, 1)
            notes.append(f"Read the percentages in column {column.name!r} as shares: 5% is 0.05.")
        elif unit:
            notes.append(f"Read column {column.name!r} as numbers, without its {unit}.")
    elif present.str.fullmatch(f"({DATE})").all():
        read = _read_dates(present, rules, notes)
    else:
        _tell_of_stray(values, present, places, notes)
        return None

    if read is not None and is_missing.any():
        gaps = listed(values[is_missing].tolist())
        notes.append(f"Read {gaps} in column {column.name!r} as missing.")
    return read


def _read_dates(values: pd.Series, rules: Rules, notes: list[str]) -> pd.Series | None:
    options = dates.readings(values)
    if rules.dayfirst is None and dates.may_be_versions(values):
        if options:
            notes.append(
                f"Column {values.name!r} is kept as text, since {values.iloc[0]!r} may be a "
                "version or a code. If it is a date, give dayfirst=True."
            )
        return None
    if not options:
        notes.append(
            f"Column {values.name!r} has impossible dates, or days and months in both orders. "
            + LEFT_AS_TEXT
        )
        return None
    if values.str.contains(dates.TIME_ZONE).any():
        notes.append(f"The times in column {values.name!r} are given in UTC.")
    return options[dates.choose(values, options, rules.dayfirst)]


def _tell_of_rounded_ids(values: pd.Series, notes: list[str]) -> bool:
    """Whether a spreadsheet has rounded the ids in a column."""
    if not values.str.contains("+", regex=False).any():
        return False
    example = codes.find_rounded_id(values.dropna())
    if example is not None:
        notes.append(
            f"Column {values.name!r} has values such as {example!r}, and is kept as text. If they "
            "are ids, a spreadsheet has rounded them, and different ids are now the same. Export "
            "them again as text, and do not save the file from the spreadsheet."
        )
    return example is not None


def _tell_of_stray(
    values: pd.Series, present: pd.Series, places: np.ndarray, notes: list[str]
) -> None:
    """Name a cell that keeps a column of numbers or dates from being read as such."""
    rows = pd.Series(np.bincount(places[places >= 0]))
    present_rows = rows[present.index]
    is_value = present.str.fullmatch(VALUE)
    share = max(is_value.mean(), present_rows[is_value].sum() / rows.sum())
    if share <= MOSTLY:
        return
    fits = [present.str.fullmatch(kind) for kind in (*numbers.NUMBER.values(), f"({DATE})")]
    usual = max(fits, key=lambda fit: present_rows[fit].sum())
    stray = usual.index[~usual][0]
    notes.append(stray_note(values.name, row=int((places == stray).argmax()), cell=values[stray]))


def stray_note(name: object, row: int, cell: object) -> str:
    return (
        f"Column {name!r} mostly holds numbers or dates, but row {row + 1:,} below the header "
        f"has {cell!r}. {LEFT_AS_TEXT}"
    )
