"""The cells of a CSV or TSV file.

Arrow reads a file that has one even row on each line. Any other goes row by row through Python's
`csv`, which is slower, but can pad a short row and say which line is broken.
"""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa

from helpers.tables import cells, dialect, files, layout, limits, plain
from helpers.tables.rows import TextFile, open_rows
from helpers.tables.survey import survey_text

BATCH_ROWS = 1_000  # held as Python strings at a time; larger batches are slower
RARE_SEPARATORS = " :~^\x01\x1f"  # too common within cells, or too odd, to be assumed


def read(
    file: Path, encoding: str | None, separator: str | None, rules: cells.Rules, notes: list[str]
) -> tuple[layout.Grid, str]:
    """The names and the rows below them, and the separator that cut them."""
    encoding = encoding or dialect.find_encoding(file, notes)
    survey = survey_text(file, encoding)
    source = TextFile(file, encoding, separator or dialect.find_separator(survey.start))

    top = _read_top(source)
    header_line = layout.find_header(top, notes)
    names = top[header_line]
    sample = [row for line, row in top.items() if line > header_line]
    row_lines = survey.lines - header_line
    limits.check_shape(row_lines, len(names))
    if separator is None and len(names) == 1:
        _refuse_rare_separator([row[0] for row in (names, *sample)])

    body = None
    if not survey.needs_care and source.separator in dialect.SEPARATORS:
        types = _column_types(names, sample, rules.given(source.separator))
        body = _read_even_rows(source, header_line, types)
    # Fewer rows than lines means a line break within quotes, or a quote that is never closed.
    if body is None or len(body) != row_lines:
        body = _read_any_rows(source, header_line, names)
    table = body.to_pandas(types_mapper=cells.PANDAS_TYPES.get)
    return layout.Grid(names, table), source.separator


def _read_top(source: TextFile) -> dict[int, list[str]]:
    """The first rows that are not empty, trimmed, by the lines on which they end."""
    with open_rows(source) as rows:
        trimmed = ((line, [cells.trim_cell(cell) for cell in row]) for line, row in rows)
        filled = ((line, row) for line, row in trimmed if any(row))
        top = dict(islice(filled, layout.TOP_ROWS))
    if not top:
        raise ValueError("It is empty. Export it again.")
    return top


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


def _column_types(names: list[str], rows: list[list[str]], rules: cells.Rules) -> list[pa.DataType]:
    """Text, except for plain decimals: they are the bulk of a large file, and smaller as floats."""
    types = []
    for place, name in enumerate(names):
        sample = [row[place] for row in rows if place < len(row)]
        is_decimal = plain.are_decimals(name, sample, rules)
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
    with open_rows(source) as rows:
        below = (row for line, row in rows if line > header_line)
        even = _make_even(below, names, source.separator)
        while batch := list(islice(even, BATCH_ROWS)):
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
