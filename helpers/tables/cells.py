"""Cells of text: the spaces round them, and whether they hold a value, a word or a gap."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from helpers.columns import DATE, GAPS
from helpers.tables import numbers
from helpers.tables.notes import listed

TEXT = pd.StringDtype("pyarrow")
PANDAS_TYPES = {pa.string(): TEXT, pa.large_string(): TEXT}
LAST_SPACE = 0x3000  # Unicode has none beyond the ideographic space
INVISIBLE = "\u200b\ufeff\x1a"  # two come along with pasted text, and one ends a file from DOS
SPACES = "".join(filter(str.isspace, map(chr, range(LAST_SPACE + 1)))) + INVISIBLE
VALUE = rf"({numbers.NUMBER['.']}|{numbers.NUMBER[',']}|{DATE})"
SAMPLE = 200  # cells that show what kind of column it is likely to be
MOSTLY = 0.8  # with this share of numbers, the other cells are slips and not labels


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
        if pc.all(pc.ascii_is_alnum(typed)).as_py():
            continue  # the usual case, which is quicker to see than to trim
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
