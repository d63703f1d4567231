"""A text file row by row, through Python's `csv`."""

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from helpers.tables import files, limits


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str
    separator: str


@contextmanager
def open_rows(source: TextFile) -> Iterator[Iterator[tuple[int, list[str]]]]:
    # The limit on a cell's length is a setting of the whole process, so it is put back.
    usual_limit = csv.field_size_limit(limits.MAX_LINE)
    try:
        with files.open_text(source.path, source.encoding) as stream:
            yield _parse_rows(stream, source.separator)
    finally:
        csv.field_size_limit(usual_limit)


def _parse_rows(stream: IO[str], separator: str) -> Iterator[tuple[int, list[str]]]:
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
