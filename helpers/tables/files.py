"""A file on disk: its bytes, what kind of file it is, and whether it was read as an input."""

import gzip
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Literal, cast

from helpers.tables import limits

BLOCK = 2**16  # bytes read at a time: a few hundred rows, which stay in the processor's cache
GZIP = b"\x1f\x8b"
OTHER_KINDS = {
    rb"%PDF-": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "a picture",
    rb"\{\\rtf": "a rich-text document",
    rb"\xd0\xcf\x11\xe0": "an old (.xls) or password-protected workbook",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|\x1f\x8b": "an archive",
    rb"SQLite format 3": "an SQLite database",
    rb"\$FL[23]@": "an SPSS file",
    rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": "a SAS file",
    rb"RD[AX][23]\n|X\n\x00\x00\x00": "an R data file",
    rb"ARROW1\x00": "a Feather file",
    rb"\x89HDF": "an HDF5 file",
    rb"\x80[\x02-\x05]": "a Python pickle",
}

# The list that gets written is a new table, with no link to the file that it came from, and on
# disk an input looks like yesterday's list. Only the process can remember what it has read.
_inputs: set[Path] = set()


def remember_input(file: Path) -> None:
    _inputs.add(file.resolve())


def is_input(file: Path) -> bool:
    """Whether this process has read `file`, under any name or link."""
    if not file.exists():
        return False
    return any(each.exists() and each.samefile(file) for each in _inputs)


def is_gzipped(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(len(GZIP)) == GZIP


def open_bytes(file: Path) -> IO[bytes]:
    """The file's content, unpacked as it is read."""
    if is_gzipped(file):
        return cast(IO[bytes], gzip.open(file))
    return file.open("rb")


def open_text(file: Path, encoding: str) -> IO[str]:
    """The file's text, with every kind of line end as a newline."""
    return io.TextIOWrapper(open_bytes(file), encoding=encoding)


def blocks(file: Path) -> Iterator[bytes]:
    with open_bytes(file) as stream:
        while block := stream.read(BLOCK):
            yield block


def check_size(file: Path) -> None:
    limits.check_bytes(file.stat().st_size)
    if is_gzipped(file):
        size = 0
        for block in blocks(file):
            size += len(block)
            limits.check_bytes(size)


def kind_of(file: Path) -> Literal["parquet", "stata", "workbook", "text"]:
    """What the file holds, whatever its name says."""
    with open_bytes(file) as stream:
        start = stream.read(BLOCK)
    if start.startswith(b"PAR1\x15"):
        return "parquet"
    # Before Stata 13, a file opened with its version, its byte order and the number 1.
    if re.match(rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01", start):
        return "stata"
    if start.startswith(b"PK\x03\x04"):
        return "workbook"
    for signature, kind in OTHER_KINDS.items():
        if re.match(signature, start):
            raise not_a_table(kind)
    return "text"


def not_a_table(kind: str) -> ValueError:
    return ValueError(f"It seems to be {kind}. Save it as .xlsx, CSV or Parquet.")
