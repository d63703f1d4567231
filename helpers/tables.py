"""A reader's file to a DataFrame, and a result back to a file.

charset-normalizer decodes text and DuckDB finds its separator. Every cell then arrives as text,
and `helpers.cells` decides which columns hold numbers or dates.
"""

import csv
import gzip
import io
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import pandas as pd

from helpers import cells
from helpers.columns import find_columns

MAX_BYTES = 2_000_000_000  # after unpacking
MAX_ROWS = 10_000_000
MAX_COLUMNS = 5_000
TITLE_ROWS = 50  # at most, above the header
# Other legacy encodings cannot be told apart in a file that is mostly digits.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
FOOTER = re.compile(
    r"(?i)((grand )?totals?|sum):?$|\(?\d+ rows|# |```|(exported|generated|source)\b"
)
FORMULA = r"^(?=\s*[-=+@])(?![-+]?[\d.]+$)"
OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
_inputs: set[Path] = set()


def read_table(
    path: str | os.PathLike[str],
    *,
    text: Sequence[str] = (),
    decimal: str | None = None,
    dayfirst: bool | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read CSV or TSV (gzipped or not), Excel or Parquet, as people really save them.

    Titles, empty rows, totals and stray spaces are left out, and `.attrs["notes"]` says what was
    done. A file that can be read in two ways raises `ValueError`, naming the option to give:

    - `text`: columns to keep as typed. Zero-padded codes and very long ids always are.
    - `decimal`: "." or ",". `dayfirst`: whether 01/02/2024 is in February.
    - `sheet`: a sheet of a workbook. `encoding`: for text that is neither Unicode nor Western.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal= takes '.' or ',', not {decimal!r}.")
    file = Path(path).expanduser()
    if not file.is_file():
        raise FileNotFoundError(f"There is no file {str(path)!r}. Check its name and its folder.")
    _inputs.add(file.resolve())
    notes: list[str] = []
    separator = None
    try:
        content = _unpack(file)
        if content.startswith(b"PAR1"):
            table = _read_parquet(content)
        elif content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            table = _find_table(_read_excel(content, sheet, notes), notes, ragged=True)
        else:
            grid, separator = _read_text(content, encoding, notes)
            table = _find_table(grid, notes, ragged=False)
        del content
        if table.empty:
            raise ValueError("It has no rows of data. Export it again.")
        kept = find_columns(table, [text] if isinstance(text, str) else text)
        table = cells.convert(table, kept, decimal, dayfirst, separator in (None, ","), notes)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{file.name} is damaged or cut short. Export it again.") from error
    except ValueError as error:
        raise ValueError(f"Cannot read {file.name}. {error}") from error
    table.attrs = {"notes": notes}
    return table


def write_table(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write .csv, .xlsx or .parquet, whole or not at all, and never over a file that was read.

    No text becomes a formula: a workbook marks it as text, and CSV puts an apostrophe before it.
    """
    file = Path(path).expanduser().resolve()
    writers = {".csv": _write_csv, ".xlsx": _write_excel, ".parquet": _write_parquet}
    if file.suffix.lower() not in writers:
        raise ValueError(f"Cannot write {file.name}: its name must end in one of {list(writers)}.")
    if file.exists() and any(each.exists() and each.samefile(file) for each in _inputs):
        raise ValueError(f"{file.name} was read as an input, so it is kept. Choose another name.")
    if not file.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(file.parent)!r} to write into.")
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        draft = Path(folder, file.name)
        writers[file.suffix.lower()](table, draft)
        draft.replace(file)


def _limit(count: int, most: int, things: str) -> None:
    if count > most:
        raise ValueError(f"It has more than {most:,} {things}, the limit. Export a part of it.")


def _unpack(file: Path) -> bytes:
    _limit(file.stat().st_size, MAX_BYTES, "bytes")
    content = file.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
        _limit(len(content), MAX_BYTES, "bytes")
    return content


def _read_parquet(content: bytes) -> pd.DataFrame:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(io.BytesIO(content))
        _limit(file.metadata.num_rows, MAX_ROWS, "rows")
        _limit(file.metadata.num_columns, MAX_COLUMNS, "columns")
        table = file.read().to_pandas(integer_object_nulls=True)
    except OSError as error:
        raise ValueError("It is damaged. Export it again.") from error
    table = table.reset_index(drop=not any(table.index.names))
    return table.rename(columns=lambda name: str(name).strip())


def _read_excel(content: bytes, sheet: str | None, notes: list[str]) -> pd.DataFrame:
    import openpyxl

    def typed(cell: Any) -> str:
        if isinstance(cell.value, int) and re.fullmatch("00+", cell.number_format):
            return str(cell.value).zfill(len(cell.number_format))
        return "" if cell.value is None else str(cell.value)

    grids = {}
    try:
        parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
        _limit(sum(part.file_size for part in parts), MAX_BYTES, "bytes")
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        for page in book.worksheets:
            if sheet in (None, page.title):
                page.reset_dimensions()  # some programs record them wrongly
                rows = ([typed(cell) for cell in row] for row in page.iter_rows())
                columns = zip_longest(*filter(any, rows), fillvalue="")
                grids[page.title] = pd.DataFrame(dict(enumerate(columns)), dtype=cells.TEXT)
    except (KeyError, OSError, SyntaxError, zipfile.BadZipFile) as error:
        raise ValueError(
            "It is a zip archive, or an old, locked or damaged workbook. Save it as .xlsx or CSV."
        ) from error
    largest = max((grid.size for grid in grids.values()), default=0)
    names = [name for name, grid in grids.items() if grid.size >= largest / 10]
    if len(names) != 1:
        raise ValueError(f"It has the sheets {book.sheetnames}. Choose one with sheet=.")
    if len(grids) > 1:
        notes.append(f"Read the sheet {names[0]!r}, by far the largest.")
    _limit(grids[names[0]].shape[1], MAX_COLUMNS, "columns")
    return grids[names[0]]


def _read_text(content: bytes, encoding: str | None, notes: list[str]) -> tuple[pd.DataFrame, str]:
    import charset_normalizer
    import duckdb

    _limit(content.count(b"\n"), MAX_ROWS, "rows")
    allowed = [encoding] if encoding else ENCODINGS
    matches = charset_normalizer.from_bytes(content, cp_isolation=allowed, threshold=1)
    decoded = min(matches, key=lambda each: "utf_8" not in each.could_be_from_charset, default=None)
    if decoded is None:
        raise ValueError("Its text cannot be decoded. Save it as UTF-8, or give encoding=.")
    if decoded.encoding == "cp1252" and not encoding and not content.isascii():
        notes.append("Read as Western Windows text. If letters look wrong, give encoding=.")
    body = str(decoded).lstrip("\ufeff").replace("\0", "").replace("\r\n", "\n").replace("\r", "\n")
    if not body.strip():
        raise ValueError("It is empty. Export it again.")
    # The sniffer sees only the first wordy line. Titles, decimal commas and broken rows fool it.
    top = body[:1_000_000].split("\n")[: TITLE_ROWS + 1]
    words = [len(re.findall(r'[,;|\t] ?"?[^\W\d]', line)) for line in top]
    header = next(
        line for line, n in zip(top, words, strict=True) if n > max(words) / 2 or not any(words)
    )
    dialect = "header=false, quote='\"', escape='\"', comment=''"
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=OFFLINE) as database:
        sample, copy = Path(folder, "header.csv"), Path(folder, "table.csv")
        sample.write_text(f"{header or 'x'}\n", encoding="utf-8", newline="\n")
        copy.write_text(f"{body}\nend\n", encoding="utf-8", newline="\n")
        try:
            separator, found = database.execute(
                f"select Delimiter, Columns from sniff_csv(?, {dialect}, all_varchar=true)",
                [str(sample)],
            ).fetchall()[0]
            _limit(len(found), MAX_COLUMNS, "columns")
            # Spare columns take in trailing separators, and show up rows that are too long.
            columns = {str(place): "varchar" for place in range(len(found) + 5)}
            grid = database.sql(
                f"from read_csv(?, {dialect}, delim=?, columns=?, auto_detect=false, "
                "null_padding=true, parallel=false)",
                params=[str(copy), separator, columns],
            ).to_arrow_table()
        except (duckdb.Error, OSError) as error:
            line = re.search(r"Line: (\d+)", str(error))
            raise ValueError(
                f"{f'Line {line[1]}' if line else 'It'} has an unclosed quote or too many cells, "
                "or it is not a table. Mend it, or export the file again."
            ) from error
    # A quote that is never closed swallows the rest of the file, and the added line with it.
    if grid[0][-1].as_py() != "end":
        raise ValueError(f"Line {len(grid):,} or one soon after has an unclosed quote. Mend it.")
    return grid[:-1].to_pandas(types_mapper=lambda _: cells.TEXT), separator


def _find_table(grid: pd.DataFrame, notes: list[str], ragged: bool) -> pd.DataFrame:
    """The rows of data under their header, which is the first row with the most words in it."""
    grid = grid.apply(cells.trim)
    filled = grid.notna()
    grid = grid.loc[filled.any(axis=1), filled.any()]
    if grid.empty:
        return grid
    top = grid.head(TITLE_ROWS + 1)
    start = int(top.apply(lambda column: ~column.str.fullmatch(cells.DIGITS)).sum(axis=1).argmax())
    header, above, rows = grid.iloc[start], grid.iloc[:start], grid.iloc[start + 1 :]
    if (above.count(axis=1) >= header.count()).any():
        raise ValueError("No row clearly holds the columns' names. Put them in the first row.")
    beyond = rows.loc[:, header.last_valid_index() :].iloc[:, 1:].notna().any(axis=1).to_numpy()
    if beyond.any() and not ragged:
        raise ValueError(
            f"Row {beyond.argmax() + 1:,} below the header has more cells than there are names. "
            "Name every column, and put quotes round any value that holds the separator."
        )
    end = len(rows)
    while end and rows.iloc[end - 1].hasnans and FOOTER.match(rows.iloc[end - 1].dropna().iloc[0]):
        end -= 1
    named = header.dropna()
    repeats = pd.DataFrame({at: rows[at].iloc[:end] == name for at, name in named.items()})
    repeats = repeats.fillna(False).all(axis=1)
    counts = {"above the header": start, "of totals or notes at the end": len(rows) - end}
    for where, count in (counts | {"repeating the header": repeats.sum()}).items():
        if count:
            notes.append(f"Left out {count:,} row{'s' * int(count > 1)} {where}.")
    rows = rows.iloc[:end][~repeats].reset_index(drop=True)
    rows = rows.loc[:, header.notna() | rows.notna().any()]
    return rows.set_axis([named.get(at, f"unnamed {at}") for at in rows], axis=1)


def _write_csv(table: pd.DataFrame, file: Path) -> None:
    def defuse(value: Any) -> Any:
        return re.sub(FORMULA, "'", value) if isinstance(value, str) else value

    safe = table.apply(
        lambda column: column if column.dtype.kind in "biufM" else column.map(defuse)
    )
    text = safe.rename(columns=defuse).to_csv(
        index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n"
    )
    # Without a byte-order mark, Excel garbles whatever is not ASCII.
    file.write_text(text, encoding="utf-8" if text.isascii() else "utf-8-sig", newline="\n")


def _write_excel(table: pd.DataFrame, file: Path) -> None:
    from openpyxl.utils.exceptions import IllegalCharacterError

    with pd.ExcelWriter(file, engine="openpyxl") as writer:
        try:
            table.to_excel(writer, index=False)
        except IllegalCharacterError as error:
            raise ValueError("A workbook cannot hold control characters. Write CSV.") from error
        for row in writer.book.active.iter_rows():
            for cell in row:
                if isinstance(cell.value, str):
                    cell.data_type = "s"


def _write_parquet(table: pd.DataFrame, file: Path) -> None:
    table.to_parquet(file, index=False)
