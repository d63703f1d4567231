"""How a text file is written: its encoding, by charset-normalizer, and separator, by CleverCSV."""

import re
from pathlib import Path

from helpers.tables import files

# Other legacy encodings cannot be told apart in a file that is mostly digits.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
CONTINUATION_BYTES = bytes(range(0x80, 0xC0))  # in UTF-8, every byte of a letter but its first
# The first wins a tie: cells often hold commas and bars, and seldom tabs or semicolons.
SEPARATORS = "\t;,|"
SAMPLE_ROWS = 200  # titles and totals are then a small part of the sample


def find_encoding(file: Path, notes: list[str]) -> str:
    import charset_normalizer

    sample = _sample_bytes(file)
    matches = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=1)
    # Other text is hardly ever valid UTF-8 by chance.
    best = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if best is None:
        raise ValueError(
            "It is not text in Unicode or a Western encoding. If it is text, give encoding=; "
            "if not, save it as .xlsx, CSV or Parquet."
        )
    if "utf_8" in best.could_be_from_charset:
        return "utf_8"
    if best.encoding == "cp1252":
        notes.append("Read as Western Windows text. If letters look wrong, give encoding=.")
    return best.encoding


def _sample_bytes(file: Path) -> bytes:
    """The first block that is more than plain ASCII, which reads the same in most encodings."""
    blocks = files.blocks(file)
    for block in blocks:
        if b"\0" in block:
            return block  # UTF-16 and UTF-32 have a zero byte in every digit
        if not block.isascii():
            return block + _rest_of_letter(next(blocks, b""))
    return b""


def _rest_of_letter(block: bytes) -> bytes:
    """The bytes that finish a letter of UTF-8 which the block before has begun."""
    rest = block.lstrip(CONTINUATION_BYTES)
    return block[: len(block) - len(rest)]


def find_separator(start: str) -> str:
    """The separator that cuts the rows at the `start` of a file most evenly."""
    from clevercsv.detect_pattern import pattern_score
    from clevercsv.dialect import SimpleDialect

    sample = _sample_rows(start)
    if not sample:
        return ","
    return max(SEPARATORS, key=lambda each: pattern_score(sample, SimpleDialect(each, "", "")))


def _sample_rows(start: str) -> str:
    """The first rows that have more than one cell, without the punctuation of their words."""
    unquoted = re.sub(r'"[^"]*"', "cell", start)
    lines = unquoted.split("\n")[:SAMPLE_ROWS]
    rows = [line for line in lines if any(separator in line for separator in SEPARATORS)]
    sample = "\n".join(rows)
    # Beside a tab or a semicolon in the first row, a comma and a space are part of a name.
    if rows and re.search("[\t;]", rows[0]):
        return sample.replace(", ", " ")
    return sample
