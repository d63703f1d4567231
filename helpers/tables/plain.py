"""Columns that need no care, typed in one step. They are nearly all of a large, clean file."""

import re
from collections.abc import Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from helpers.columns import GAPS, name_key, spelling
from helpers.tables import codes, numbers
from helpers.tables.cells import SAMPLE, Rules, as_text, is_gap, is_value

PLAIN_DECIMAL = rf"-?\d+(\.\d*)?{numbers.EXPONENT}"
ISO_DATE = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?"


def convert(column: pd.Series, rules: Rules) -> pd.Series | None:
    """The result for a column that needs no care, in one quick step. None for any other."""
    typed = pa.array(column)
    if pc.all(pc.ascii_is_decimal(typed)).as_py():
        return _convert_digits(column)
    sample = column.iloc[:: len(column) // SAMPLE + 1].dropna().tolist()
    if not sample:
        return None
    if all(map(_is_word, sample)):
        return as_text(column)
    try:
        if are_decimals(column.name, sample, rules):
            return _cast(column, pa.float64())
        if _are_iso_dates(column, sample):
            return _cast(column, pa.timestamp("us"))
    except pa.ArrowInvalid:
        pass  # a cell outside the sample is not plain
    return None


def are_decimals(name: object, sample: Sequence[str], rules: Rules) -> bool:
    """Whether a column that starts with `sample` can only be amounts with a decimal point."""
    if codes.is_id_name(name) or name_key(name) in map(name_key, rules.text):
        return False
    present = [cell for cell in sample if cell]
    if not all(re.fullmatch(PLAIN_DECIMAL, cell) for cell in present):
        return False
    may_be_code = f"{codes.ROUNDED}|{codes.COUNTED}|{codes.PADDED_LONG_OR_PHONE}"
    if all(re.fullmatch(may_be_code, cell) for cell in present):
        return False
    fractions = [cell for cell in present if "." in cell]
    if rules.decimal == "." or (rules.decimal is None and rules.point_is_usual):
        return bool(fractions)
    return any(not re.fullmatch(numbers.NUMBER[","], cell) for cell in fractions)


def _is_word(cell: str) -> bool:
    """Whether a cell has letters that belong to no number, date, unit or gap."""
    letters = spelling(cell).upper()
    if not re.search("[A-Z]", re.sub(numbers.UNIT, "", letters)):
        return False
    return not (is_gap(cell) or letters == "NONE" or is_value(cell) or is_value(letters))


def _are_iso_dates(column: pd.Series, sample: Sequence[str]) -> bool:
    if codes.is_id_name(column.name) or not all(re.fullmatch(ISO_DATE, cell) for cell in sample):
        return False
    return not column.isin(GAPS).any()  # 9999-12-31 is a valid date, yet stands for none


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
