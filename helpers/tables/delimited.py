"""The cells of a CSV or TSV file.

Arrow reads a file that has one even row on each line. Any other goes row by row through Python's
`csv`, which is slower, but can pad a short row and say which line is broken.
"""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

import pyarrow as pa

from helpers.tables import cells, dialect, files, layout, limits

BATCH_CELLS = 500_000  # held as Python strings at a time
SAMPLE_CHARACTERS = 200_000  # a few hundred ordinary rows
OTHER_TEXTS = {
    r"(?is)\s*(<!--.*?-->\s*)?<(!doctype html|html|head|body|meta|table|div|script|style)\b[^,]": (
        "a web page"
    ),
    r"\s*<\?xml|\s*<(\w+)[^>\n]*>\s*<": "XML",
    r'\s*(\[\s*)?\{\s*"|\s*\[\s*\[': "JSON",
    r"version https://git-lfs": "a Git LFS pointer to the real file",
}
CONTROL_CHARACTER = r"[\x02-\x08\x0e-\x19]"  # none is a separator, a colour code or an end mark
MOST_CONTROLS = 0.01  # as a share of the text; in random bytes they are 0.07
RARE_SEPARATORS = " :~^\x01\x1f"


@dataclass(frozen=True)
class Survey:
    """What one pass over the text has shown."""

    start: str
    lines: int
    # Arrow would let these pass: zero bytes, a space before a quote, an open quote at the end.
    needs_care: bool


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str
    separator: str


def read(
    file: Path, encoding: str | None, separator: str | None, rules: cells.Rules, notes: list[str]
) -> tuple[layout.Grid, str]:
    """The names and the rows below them, and the separator that cut them."""
    encoding = encoding or dialect.find_encoding(file, notes)
    survey = _survey(file, encoding)
    _refuse_other_text(survey.start)
    source = TextFile(file, encoding, separator or dialect.find_separator(survey.start))

    with _open_rows(source) as rows:
        filled = ((line, row) for line, row in rows if any(map(cells.trim_cell, row)))
        top = list(islice(filled, layout.TOP_ROWS))
    if not top:
        raise ValueError("It is empty. Export it again.")
    top_rows = [[cells.trim_cell(cell) for cell in row] for _, row in top]
    place = layout.find_header(top_rows, notes)
    header_line, names = top[place][0], top_rows[place]
    limits.check_shape(survey.lines - header_line, len(names))
    if separator is None and len(names) == 1:
        _refuse_rare_separator([row[0] for row in top_rows[place:]])

    body = None
    if not survey.needs_care and source.separator in dialect.SEPARATORS:
        types = _column_types(names, top_rows[place + 1 :], rules, source.separator)
        body = _read_even_rows(source, header_line, types)
    # Fewer rows than lines means a line break within quotes, or a quote that is never closed.
    if body is None or len(body) != survey.lines - header_line:
        body = _read_any_rows(source, header_line, names)
    return layout.Grid(names, body.to_pandas(types_mapper=cells.PANDAS_TYPES.get)), source.separator


def _open_text(file: Path, encoding: str) -> TextIO:
    return io.TextIOWrapper(files.open_bytes(file), encoding=encoding)


def _survey(file: Path, encoding: str) -> Survey:
    start = ""
    end = ""
    lines = 0
    needs_care = False
    try:
        with _open_text(file, encoding) as stream:
            while block := stream.read(files.BLOCK):
                end_of_line = stream.readline(limits.MAX_LINE + 1)
                limits.require_at_most(len(end_of_line), limits.MAX_LINE, "characters in a line")
                block += end_of_line
                start = start or block[:SAMPLE_CHARACTERS]
                end = block
                lines += block.count("\n")
                limits.require_at_most(lines - 1, limits.MAX_ROWS, "rows")
                needs_care = needs_care or "\0" in block or ('"' in block and ' "' in block)
    except UnicodeError as error:
        raise ValueError(
            f"Not all of it is text in {encoding!r}. Save it as UTF-8, or give another encoding=."
        ) from error
    if not end.endswith("\n"):
        lines += 1
    last_line = end.rstrip("\n").rpartition("\n")[2]
    needs_care = needs_care or last_line.count('"') % 2 == 1
    return Survey(start.lstrip("\ufeff"), lines, needs_care)


def _refuse_other_text(start: str) -> None:
    for pattern, kind in OTHER_TEXTS.items():
        if re.match(pattern, start):
            raise files.not_a_table(kind)
    if len(re.findall(CONTROL_CHARACTER, start)) > MOST_CONTROLS * len(start):
        raise files.not_a_table("a binary file")


def _refuse_rare_separator(column: list[str]) -> None:
    """Refuse a lone column whose name and values all come in several parts."""
    for separator in RARE_SEPARATORS:
        name, *values = (re.split(f"{re.escape(separator)}+", cell) for cell in column)
        if len(name) == 1 or any(len(parts) < len(name) for parts in values):
            continue
        # Two words under two words may be "full name" over "Ada Lovelace".
        has_numbers = any(cells.is_value(part) for parts in values for part in parts)
        if separator != " " or len(name) > 2 or has_numbers:
            kind = "spaces" if separator == " " else repr(separator)
            raise ValueError(
                f"Its columns seem to be separated by {kind}. Give separator={separator!r}, "
                "or separator=',' if it really has one column."
            )


def _column_types(
    names: list[str], rows: list[list[str]], rules: cells.Rules, separator: str
) -> list[pa.DataType]:
    """Text, except for plain decimals: they are the bulk of a large file, and smaller as floats."""
    types = []
    for place, name in enumerate(names):
        sample = [row[place] for row in rows if place < len(row)]
        is_decimal = cells.are_plain_decimals(name, sample, rules.given(separator))
        types.append(pa.float64() if is_decimal else pa.large_string())
    return types


def _read_even_rows(
    source: TextFile, header_line: int, types: list[pa.DataType]
) -> pa.Table | None:
    """The rows below the header, or None if one has other cells than `types` describes."""
    from pyarrow import csv as arrow_csv

    labels = [str(place) for place in range(len(types))]
    is_utf8 = codecs.lookup(source.encoding).name in ("utf-8", "utf-8-sig")
    reading = arrow_csv.ReadOptions(
        skip_rows=header_line, column_names=labels, encoding="utf8" if is_utf8 else source.encoding
    )
    parsing = arrow_csv.ParseOptions(delimiter=source.separator, ignore_empty_lines=False)
    converting = arrow_csv.ConvertOptions(
        column_types=dict(zip(labels, types, strict=True)),
        null_values=[""],
        strings_can_be_null=True,
    )
    compression = "gzip" if files.is_gzipped(source.path) else None
    try:
        with pa.input_stream(source.path, compression=compression) as stream:
            return arrow_csv.read_csv(stream, reading, parsing, converting)
    except pa.ArrowInvalid:
        return None


def _read_any_rows(source: TextFile, header_line: int, names: list[str]) -> pa.Table:
    schema = pa.schema([(str(place), pa.large_string()) for place in range(len(names))])
    batches = []
    with _open_rows(source) as rows:
        below = (row for line, row in rows if line > header_line)
        even = _make_even(below, names, source.separator)
        while batch := list(islice(even, BATCH_CELLS // len(names))):
            batches.append(pa.record_batch(list(zip(*batch, strict=True)), schema=schema))
    return pa.Table.from_batches(batches, schema)


def _make_even(rows: Iterable[list[str]], names: list[str], separator: str) -> Iterator[list[str]]:
    """Each row with as many cells as there are names. No cell that holds anything is cut off."""
    width = len(names)
    last_named = max(place for place, name in enumerate(names) if name)
    for number, row in enumerate(rows, start=1):
        if len(row) <= width:
            yield row + [""] * (width - len(row))
        elif any(map(cells.trim_cell, row[last_named + 1 :])):
            raise ValueError(
                f"Row {number:,} below the header has more cells than there are names. Name every "
                f"column, and put quotes round any value that holds {separator!r}. If that is not "
                "what separates the columns, give separator=."
            )
        else:
            yield row[:width]


@contextmanager
def _open_rows(source: TextFile) -> Iterator[Iterator[tuple[int, list[str]]]]:
    # The limit on a cell's length is a setting of the whole process, so it is put back.
    usual_limit = csv.field_size_limit(limits.MAX_LINE)
    try:
        with _open_text(source.path, source.encoding) as stream:
            yield _parse_rows(stream, source.separator)
    finally:
        csv.field_size_limit(usual_limit)


def _parse_rows(stream: TextIO, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, after the number of the line on which it ends."""
    lines = (_tidy_line(line, separator) for line in stream)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 0
    try:
        for row in reader:
            line = reader.line_num
            yield line, row
    except csv.Error as error:
        raise ValueError(
            f"Line {line + 1:,} has an unclosed quote, or text after a closing one. Mend it, or "
            f"give separator= if {separator!r} is not what separates the columns."
        ) from error


def _tidy_line(line: str, separator: str) -> str:
    """A line without byte-order marks, zero bytes, or the spaces that pad a quoted cell."""
    line = line.lstrip("\ufeff").replace("\0", "")
    if separator == " ":
        return line.strip(" \n") + "\n"
    if '" ' not in line:
        return line
    quoted_cell = r'("(?:[^"]|"")*+") *'
    edge = re.escape(separator)
    return re.sub(rf"(?:^|(?<={edge})) *{quoted_cell}(?={edge}|$)", r"\1", line)
