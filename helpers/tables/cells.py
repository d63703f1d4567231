"""A column of text to numbers or dates: all of it or none of it, and by its own values alone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from helpers.columns import DATE, GAPS, spelling
from helpers.tables import codes, dates, numbers
from helpers.tables.notes import listed

TEXT = pd.StringDtype("pyarrow")
PANDAS_TYPES = {pa.string(): TEXT, pa.large_string(): TEXT}
# Unicode's spaces, and two characters of no width that come along with pasted text.
SPACES = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\ufeff"
VALUE = rf"({numbers.NUMBER['.']}|{numbers.NUMBER[',']}|{DATE})"
PLAIN_DECIMAL = rf"-?\d+(\.\d*)?{numbers.EXPONENT}"
ISO_DATE = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?"
SAMPLE = 200  # cells that show what kind of column it is likely to be
FEW_LEVELS = 12  # among no more, "none" is an offer or a count; among more, it is Python's gap
MOSTLY = 0.8  # with this share of numbers, the other cells are slips and not labels
LEFT_AS_TEXT = "It is left as text: mend it, or list it in text=."


@dataclass(frozen=True)
class Rules:
    """What the caller and the file's format say about how cells are typed."""

    text: Sequence[str] = ()
    decimal: str | None = None
    dayfirst: bool | None = None
    point_is_usual: bool = True

    def given(self, separator: str) -> "Rules":
        """Those who write decimal commas separate their columns with something else."""
        return replace(self, point_is_usual=separator == ",")


def trim_cell(cell: str) -> str:
    return cell.strip(SPACES)


def is_gap(cell: str) -> bool:
    return cell.lower() in GAPS


def is_value(cell: str) -> bool:
    """Whether a cell is a number or a date, and not a word."""
    return re.fullmatch(VALUE, re.sub(numbers.UNIT, "", cell).strip()) is not None


def holds_values(column: pd.Series) -> bool:
    """Whether the first cells of a column are numbers or dates."""
    sample = column.dropna().head(SAMPLE)
    return sum(is_value(str(cell)) for cell in sample) > MOSTLY * len(sample)


def possible_amounts(column: Sequence[Any]) -> list[np.ndarray]:
    """The cells as numbers, under each decimal mark that suits them. Gaps count as 0."""
    values = pd.Series(column, dtype=object).astype(str).astype(TEXT)
    bare = numbers.with_minus_signs(numbers.without_unit(numbers.plain_characters(values)))
    bare = bare.mask(bare.str.lower().isin(GAPS), "0")
    return [reading.to_numpy() for reading in numbers.readings(bare).values()]


def trim(table: pd.DataFrame, names: Sequence[str], notes: list[str]) -> None:
    """Take the spaces from round each text in `table`, and leave a gap where nothing is left."""
    changed = []
    for place, name in enumerate(names):
        column = table.iloc[:, place]
        if column.dtype != TEXT:
            continue
        typed = pa.array(column)
        trimmed = pc.utf8_trim(typed, SPACES)
        is_empty = pc.equal(pc.binary_length(trimmed), 0)
        has_spaces = not trimmed.equals(typed)
        if has_spaces and name:
            changed.append(name)
        if has_spaces or pc.any(is_empty).as_py():
            table.isetitem(place, pd.array(pc.if_else(is_empty, None, trimmed), dtype=TEXT))
    if changed:
        notes.append(f"Removed the spaces round values in {listed(changed)}.")


def as_text(column: pd.Series) -> pd.Series:
    """Text in the dtype that pandas itself would give it, with NaN in its gaps."""
    text = pa.array(column).to_pandas()
    if text.dtype == object and column.hasnans:
        text = text.where(column.notna().to_numpy())
    return text.set_axis(column.index)


def convert(column: pd.Series, rules: Rules, notes: list[str]) -> pd.Series:
    """A trimmed column of text as numbers, as dates, or as it was typed."""
    if column.isna().all():
        return pd.Series(np.nan, index=column.index)
    if column.name in rules.text:
        return keep_as_typed(column, notes)
    converted = _convert_plain(column, rules)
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


def are_plain_decimals(name: object, sample: Sequence[str], rules: Rules) -> bool:
    """Whether a column that starts with `sample` can only be amounts with a decimal point."""
    if codes.is_id_name(name) or _loosely(name) in map(_loosely, rules.text):
        return False
    present = [cell for cell in sample if cell]
    if not all(re.fullmatch(PLAIN_DECIMAL, cell) for cell in present):
        return False
    if any(re.fullmatch(codes.ROUNDED, cell) for cell in present):
        return False
    if all(re.fullmatch(codes.COUNTED, cell) for cell in present):
        return False
    fractions = [cell for cell in present if "." in cell and not cell.endswith(".0")]
    if rules.decimal == "." or (rules.decimal is None and rules.point_is_usual):
        return bool(fractions)
    return any(not re.fullmatch(numbers.NUMBER[","], cell) for cell in fractions)


def _loosely(name: object) -> str:
    return spelling(name).replace(" ", "_")


def _convert_plain(column: pd.Series, rules: Rules) -> pd.Series | None:
    """The result for a column that needs no care, in one quick step. None for any other."""
    typed = pa.array(column)
    if pc.all(pc.ascii_is_decimal(typed)).as_py():
        return _convert_digits(column)
    sample = column.iloc[:: len(column) // SAMPLE + 1].dropna().tolist()
    if sample and all(re.search(r"[a-zA-Z]", cell) and _is_word(cell) for cell in sample):
        return as_text(column)
    try:
        if are_plain_decimals(column.name, sample, rules):
            return _cast(column, pa.float64())
        if sample and all(re.fullmatch(ISO_DATE, cell) for cell in sample):
            is_usual = not codes.is_id_name(column.name) and not column.isin(GAPS).any()
            return _cast(column, pa.timestamp("us")) if is_usual else None
    except pa.ArrowInvalid:
        return None
    return None


def _is_word(cell: str) -> bool:
    plain = " ".join(spelling(cell).upper().split())
    return not (is_gap(cell) or plain == "NONE" or is_value(cell) or is_value(plain))


def _convert_digits(column: pd.Series) -> pd.Series:
    """Whole numbers, unless they are codes, or ids that their gaps would turn into floats."""
    typed = pa.array(column)
    lengths = pc.binary_length(typed)
    is_padded = pc.and_(pc.starts_with(typed, "0"), pc.greater(lengths, 1))
    if pc.any(is_padded).as_py() or pc.max(lengths).as_py() > codes.EXACT_DIGITS:
        return as_text(column)
    if codes.is_id_name(column.name) and column.hasnans:
        return as_text(column)
    return _cast(column, pa.int64())


def _cast(column: pd.Series, kind: pa.DataType) -> pd.Series:
    values = pc.cast(pa.array(column), kind).to_numpy(zero_copy_only=False)
    return pd.Series(values, index=column.index, copy=not values.flags.writeable)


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
    plain = numbers.plain_characters(values)
    unit = numbers.find_unit(plain)
    bare = numbers.without_unit(plain) if unit else plain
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
            read = read / np.where(plain[~is_missing].str.contains("%"), 100, 1)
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
