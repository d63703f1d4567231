"""Which row is the header, and which rows are data.

The first row is the header and every other row is data, unless the shape of the table shows
otherwise.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from helpers.tables import cells
from helpers.tables.notes import counted, listed
from helpers.tables.sheets import Uncomputed

TITLE_ROWS = 50  # at most, above the header
TOP_ROWS = 2 * TITLE_ROWS  # leaves rows of data to compare any header with
FOOTER_ROWS = 50  # at most, below the data
YEAR = r"(19|20)\d\d"  # a number, yet a common name for a column
TOTAL = r"(?i)((grand )?totals?|sum):?"
REMARK = r"(?i)\(?\d+ rows|# |```|(exported|generated|source)\b"
ROUNDING = 1e-3  # how far a printed total may be from the sum of its column, as a share

Row = Sequence[str]


@dataclass(frozen=True)
class Grid:
    """The header, with "" for a missing name, and the rows below it."""

    names: list[str]
    body: pd.DataFrame


def find_header(top: dict[int, list[str]], notes: list[str]) -> int:
    """The line of the header, among the `top` rows that are not empty, by their lines."""
    lines, rows = list(top), list(top.values())
    header = 0
    for place in range(1, _count_candidates(rows)):
        row, above = rows[place], rows[header]
        data = [other for other in rows[place + 1 :] if other != row]
        if row == above or _recurs(row, rows[header + 1 : place] + data):
            continue
        is_set_apart = place == header + 1 and lines[place] > lines[header] + 1
        if _is_better_header(row, above, data, is_set_apart):
            header = place
    if header:
        notes.append(f"Left out {counted(header, 'row')} above the header.")
    if not _count_names(rows[header]):
        notes.append("The first row has no words, but was read as the names of the columns.")
    return lines[header]


def _count_candidates(rows: Sequence[Row]) -> int:
    """How many rows could be the header: none can, below two that start with a number or a date."""
    starts_with_value = [_count_filled(row) > 1 and cells.is_value(row[0]) for row in rows]
    for place, pair in enumerate(pairwise(starts_with_value[: TITLE_ROWS + 1])):
        if all(pair):
            return place + 1
    return min(len(rows), TITLE_ROWS + 1)


def _is_better_header(row: Row, above: Row, data: Sequence[Row], is_set_apart: bool) -> bool:
    """Whether `row` names the columns and `above` does not. An empty line may set them apart."""
    if above[0].startswith("#") and _heads_values(row, data):
        return True
    gain = _count_names(row) - _count_names(above)
    if gain < 0:
        return False
    if _is_detail(above) or (is_set_apart and _heads_values(row, data)):
        return True
    if gain == 0:
        return False
    if _is_title(above, row):
        return True
    # A row of group names, such as "Customer" and "Campaign", has gaps where the header has none.
    return _count_filled(above) < _count_names(row) and _heads_values(row, data)


def _count_filled(row: Row) -> int:
    return sum(1 for cell in row if cell)


def _is_name(cell: str) -> bool:
    if re.fullmatch(YEAR, cell):
        return True
    return not cells.is_gap(cell) and not cells.is_value(cell)


def _count_names(row: Row) -> int:
    return sum(1 for cell in row if cell and _is_name(cell))


def _recurs(row: Row, data: Sequence[Row]) -> bool:
    """Whether most words of `row` come again in their own columns, as values do."""
    words = {(place, cell) for place, cell in enumerate(row) if cell and _is_name(cell)}
    values = {pair for other in data for pair in enumerate(other)}
    return len(words & values) >= len(words) / 2


def _is_detail(row: Row) -> bool:
    """Whether `row` is a label and its value, such as "Exported:" and a date."""
    label, *rest = (cell for cell in row if cell)
    return label.endswith(":") and len(rest) == 1 and not rest[0].endswith(":")


def _is_title(above: Row, row: Row) -> bool:
    """Whether `above` is too narrow to name the columns of `row`."""
    if len(above) < len(row):
        return True
    # pandas and R leave the first name empty, above the labels of the rows.
    if not above[0] and row[0] and above[-1]:
        return False
    if _count_filled(above) == 1:
        return True
    is_all_names = _count_names(row) == _count_filled(row)
    return is_all_names and _count_filled(above) <= _count_filled(row) / 2


def _heads_values(row: Row, data: Sequence[Row]) -> bool:
    """Whether `row` is all names, and one of them stands over numbers or dates."""
    if _count_names(row) < _count_filled(row):
        return False
    for place, name in enumerate(row):
        column = [other[place] for other in data if place < len(other)]
        present = [cell for cell in column if not cells.is_gap(cell)]
        values = sum(map(cells.is_value, present))
        if name and not cells.is_value(name) and values > len(present) / 2:
            return True
    return False


def keep_data(grid: Grid, notes: list[str]) -> pd.DataFrame:
    """The data under their names, without empty rows, repeated headers, units or totals."""
    table = _name_columns(grid)
    table = _drop_empty_rows(table, notes)
    table = _drop_repeated_headers(table, grid.names, notes)
    table = _drop_units(table, notes)
    table = _drop_footer(table, notes)
    table = table.copy(deep=False)
    table.index = pd.RangeIndex(len(table))
    return table


def _name_columns(grid: Grid) -> pd.DataFrame:
    """The body under its names. A column with no name and no values is not a column."""
    names = {}
    for place, name in enumerate(grid.names):
        if name or grid.body.iloc[:, place].notna().any():
            names[place] = name or f"unnamed {place}"
    table = grid.body
    if len(names) < len(grid.names):
        table = table.iloc[:, list(names)]
    table.columns = list(names.values())
    return table


def _drop_empty_rows(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    is_empty = np.ones(len(table), dtype=bool)
    for _, column in table.items():
        is_empty &= column.isna().to_numpy()
        if not is_empty.any():
            return table
    among_data = int(np.trim_zeros(~is_empty).size - (~is_empty).sum())
    if among_data:
        notes.append(f"Left out {counted(among_data, 'empty row')} among the data.")
    return table[~is_empty]


def _drop_repeated_headers(table: pd.DataFrame, names: list[str], notes: list[str]) -> pd.DataFrame:
    """Files that were joined end to end have a header each."""
    named = [(name, column) for name, column in table.items() if name in names]
    if len(named) < 2:
        return table
    repeats = np.ones(len(table), dtype=bool)
    for name, column in named:
        repeats &= (column == name).to_numpy(bool, na_value=False)
        if not repeats.any():
            return table
    notes.append(f"Left out {counted(int(repeats.sum()), 'row')} repeating the header.")
    return table[~repeats]


def _drop_units(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """A first row with words such as "$" or "days" over numbers, and nothing over the rest."""
    if table.empty or not table.iloc[0].hasnans:
        return table
    filled = {place: str(cell) for place, cell in enumerate(table.iloc[0]) if pd.notna(cell)}
    units = {place: cell for place, cell in filled.items() if not cells.is_gap(cell)}
    if not units:
        return table
    for place, unit in units.items():
        if cells.is_value(unit) or not cells.holds_values(table.iloc[1:, place]):
            return table
    notes.append(f"Left out a row of units below the header: {listed(list(units.values()))}.")
    return table.iloc[1:]


def _drop_footer(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    end = len(table)
    while end > max(0, len(table) - FOOTER_ROWS) and _is_footer(table.iloc[:end], notes):
        end -= 1
    if end < len(table):
        notes.append(f"Left out {counted(len(table) - end, 'row')} of totals or notes at the end.")
    return table.iloc[:end]


def _is_footer(table: pd.DataFrame, notes: list[str]) -> bool:
    """Whether the last row is a remark or a total. Its label alone never decides."""
    row = table.iloc[-1].tolist()
    filled = [place for place, cell in enumerate(row) if pd.notna(cell)]
    label = str(row[filled[0]])
    is_total = re.fullmatch(TOTAL, label) is not None
    if len(row) == 1 or not (is_total or re.match(REMARK, label)):
        return False

    above = table.iloc[:-1]
    labels = above.iloc[:, filled[0]]
    if (labels == label).any():
        return False
    if len(filled) == 1 or len(filled) < len(row) / 2 or label.endswith(":"):
        return True
    if cells.holds_values(labels):
        return is_total or len(filled) < len(row)
    if not is_total:
        return False

    # A total has nothing to put in a column of words, which every row of data fills.
    skipped = [place for place in range(len(row)) if place not in filled]
    skips_words = any(_is_full_of_words(above.iloc[:, place]) for place in skipped)
    if any(_adds_up(row[place], above.iloc[:, place], skips_words) for place in filled[1:]):
        return True
    notes.append(
        f"The last row is labelled {label!r}, but is not the sum of the others, so it is kept. "
        "If it is not data, delete it."
    )
    return False


def _is_full_of_words(column: pd.Series) -> bool:
    return not column.hasnans and not cells.holds_values(column)


def _adds_up(cell: Any, column: pd.Series, roughly: bool) -> bool:
    """Whether `cell` is the sum of `column`, or, `roughly`, just larger than all of its values."""
    if isinstance(cell, Uncomputed):
        return True
    for amounts in cells.possible_amounts([*column.dropna(), cell]):
        total, parts = amounts[-1], amounts[:-1]
        if len(parts) < 2 or parts.min() <= total <= parts.max():
            continue  # it could be one more value
        if np.isclose(total, parts.sum(), rtol=ROUNDING) or (roughly and total > parts.max()):
            return True
    return False
