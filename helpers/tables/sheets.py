"""The cells of one sheet, as openpyxl parses them. Only this module uses its private names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import IO, Any

from helpers.tables import limits
from helpers.tables.notes import listed

PADDING_FORMAT = "00+"  # shows 7 as 007


class Uncomputed(str):
    """The address of a formula whose value the workbook does not hold."""


@dataclass
class Sheet:
    """The cells that hold something, by column and then by row, and the merged ranges."""

    title: str
    columns: dict[int, dict[int, Any]] = field(default_factory=dict)
    rows: list[int] = field(default_factory=list)
    merged: list[Any] = field(default_factory=list)

    @property
    def size(self) -> int:
        return len(self.rows) * len(self.columns)


def read_sheet(page: Any) -> Sheet:
    """The cells of a `page` of a workbook that openpyxl has opened as read-only."""
    sheet = Sheet(page.title)
    widths = _padded_widths(page)
    characters = 0
    with page._get_source() as source:
        parser = _parser(page, source)
        for row, cells in parser.parse():
            filled = [cell for cell in cells if cell["value"] not in (None, "")]
            if not filled:
                continue
            sheet.rows.append(row)
            for cell in filled:
                value = cell["value"]
                if isinstance(value, str):
                    characters += len(value)  # one stored text can stand in any number of cells
                elif type(value) is int and cell["style_id"] in widths:
                    value = str(value).zfill(widths[cell["style_id"]])
                sheet.columns.setdefault(cell["column"], {})[row] = value
            limits.check_bytes(characters)
            limits.require_at_most(filled[-1]["column"], limits.MAX_COLUMNS, "columns")
            limits.require_at_most(sheet.size, limits.MAX_SHEET_CELLS, "cells in a sheet")
    if parser.merged_cells is not None:
        sheet.merged = list(parser.merged_cells.mergeCell)
    return sheet


def refuse_uncomputed(values: Iterable[Any]) -> None:
    addresses = [str(value) for value in values if isinstance(value, Uncomputed)]
    if addresses:
        raise ValueError(
            f"The formulas in {listed(addresses)} have no stored value. Open the workbook in a "
            "spreadsheet program and save it, which computes them."
        )


def _parser(page: Any, source: IO[bytes]) -> Any:
    """The parser behind openpyxl's `iter_rows`.

    That method pads every row out to its last cell, and hides both merged ranges and formulas
    that have no value.
    """
    from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

    class Parser(WorkSheetParser):
        def parse_cell(self, element: Any) -> dict[str, Any]:
            cell = super().parse_cell(element)
            # A formula that gave empty text has a value: its type says so.
            is_blank = cell["value"] is None and element.get("t") != "str"
            if is_blank and element.find(FORMULA_TAG) is not None:
                cell["value"] = Uncomputed(element.get("r", "a cell"))
            return cell

    book = page.parent
    return Parser(
        source,
        page._shared_strings,
        data_only=True,
        epoch=book.epoch,
        date_formats=book._date_formats,
        timedelta_formats=book._timedelta_formats,
    )


def _padded_widths(page: Any) -> dict[int, int]:
    """For each style that pads whole numbers with zeros, how many digits it shows."""
    from openpyxl.cell.read_only import ReadOnlyCell

    widths = {}
    for style in range(len(page.parent._cell_styles)):
        shown_as = ReadOnlyCell(page, 1, 1, None, style_id=style).number_format
        if re.fullmatch(PADDING_FORMAT, shown_as):
            widths[style] = len(shown_as)
    return widths
