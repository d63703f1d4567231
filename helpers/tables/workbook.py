"""The table in an Excel workbook: which sheet it is on, and where on that sheet."""

import zipfile
from pathlib import Path
from typing import IO, Any

import pandas as pd

from helpers.columns import spelling
from helpers.tables import cells, files, layout, limits
from helpers.tables.notes import counted, listed
from helpers.tables.sheets import Sheet, read_sheet, refuse_uncomputed

SMALL_SHEET = 0.1  # a sheet with less than this share of the largest one's cells holds notes
OTHER_ARCHIVES = {
    "xl/workbook.bin": "a binary (.xlsb) workbook",
    "content.xml": "an OpenDocument file",
    "word/document.xml": "a Word document",
    "ppt/presentation.xml": "a PowerPoint presentation",
}


def read(file: Path, title: str | None, notes: list[str]) -> layout.Grid:
    """The names and the rows below them, on the sheet with that `title` or else the main one."""
    import openpyxl

    try:
        with files.open_bytes(file) as stream:
            _check_archive(stream)
            book = openpyxl.load_workbook(stream, read_only=True, keep_links=False)
            sheet = _choose_sheet(book.worksheets, title, notes)
    except (LookupError, OSError, SyntaxError, TypeError, zipfile.BadZipFile) as error:
        raise ValueError("It is a damaged workbook. Save it again, as .xlsx or CSV.") from error
    _fill_merged(sheet, notes)
    return _find_grid(sheet, notes)


def _check_archive(stream: IO[bytes]) -> None:
    parts = zipfile.ZipFile(stream).infolist()
    names = [part.filename for part in parts]
    for name, kind in OTHER_ARCHIVES.items():
        if name in names:
            raise files.not_a_table(kind)
    if "[Content_Types].xml" not in names:
        raise ValueError(f"It is a zip archive of {listed(names)}, not a workbook. Unpack it.")
    limits.check_bytes(sum(part.file_size for part in parts))


def _choose_sheet(pages: list[Any], title: str | None, notes: list[str]) -> Sheet:
    choice = f"It has the sheets {[page.title for page in pages]}. Choose one with sheet=."
    if title is not None:
        named = [page for page in pages if page.title == title]
        alike = [page for page in pages if spelling(page.title) == spelling(title)]
        if not alike:
            raise ValueError(choice)
        return read_sheet((named or alike)[0])

    sheets = [read_sheet(page) for page in pages if page.sheet_state == "visible"]
    largest = max((sheet.size for sheet in sheets), default=0)
    tables = [sheet for sheet in sheets if sheet.size >= SMALL_SHEET * largest]
    if len(tables) != 1:
        raise ValueError(choice)
    if len(pages) > 1:
        others = [page.title for page in pages if page.title != tables[0].title]
        notes.append(
            f"Read the sheet {tables[0].title!r}, and left out {listed(others)} as hidden or far "
            "smaller. To read another, give sheet=."
        )
    return tables[0]


def _fill_merged(sheet: Sheet, notes: list[str]) -> None:
    """Give each row of a merged range its value. Across columns it is a title, and stays single."""
    rows = pd.Index(sheet.rows).sort_values()
    down = []
    across = []
    for merged in sheet.merged:
        column = sheet.columns.get(merged.min_col, {})
        if merged.min_row not in column:
            continue
        if merged.max_col > merged.min_col:
            across.append(merged.coord)
        if merged.max_row > merged.min_row:
            down.append(merged.coord)
            covered = rows[rows.slice_indexer(merged.min_row, merged.max_row)]
            column.update(dict.fromkeys(covered.tolist(), column[merged.min_row]))
    if down:
        notes.append(
            f"Repeated the value of the merged cells {listed(down)} in each of their rows."
        )
    if across:
        notes.append(f"Read the merged cells {listed(across)} in their first column only.")


def _find_grid(sheet: Sheet, notes: list[str]) -> layout.Grid:
    columns = [sheet.columns[place] for place in sorted(sheet.columns)]
    top = {}
    for row in sheet.rows[: layout.TOP_ROWS]:
        shown = [cells.trim_cell(str(column.get(row, ""))) for column in columns]
        if any(shown):
            top[row] = shown
    if not top:
        raise ValueError(f"Its sheet {sheet.title!r} is empty. Export it again.")
    header = layout.find_header(top, notes)
    refuse_uncomputed([column.get(header) for column in columns])

    rows = [row for row in sheet.rows if row > header]
    if rows and (empty := rows[-1] - rows[0] + 1 - len(rows)):
        notes.append(f"Left out {counted(empty, 'empty row')} among the data.")
    body = {}
    spaced = []
    for place, column in enumerate(columns):
        stored = [column.get(row) for row in rows]
        trimmed = [_trim(value) for value in stored]
        if trimmed != stored:
            spaced.append(top[header][place])
        body[place] = pd.Series(trimmed, dtype=object)
    if spaced:
        notes.append(f"Removed the spaces round values in {listed(spaced)}.")
    return layout.Grid(top[header], pd.DataFrame(body))


def _trim(value: Any) -> Any:
    if type(value) is str:
        return cells.trim_cell(value) or None
    return value
