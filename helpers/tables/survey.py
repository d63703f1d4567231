"""One pass over a text file, before any memory is spent on its cells."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from helpers.tables import files, limits

SAMPLE_CHARACTERS = 200_000  # at most, however long the first lines are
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


@dataclass(frozen=True)
class Survey:
    """What one pass over the text has shown."""

    start: str
    lines: int
    # Arrow would let these pass: zero bytes, a space before a quote, an open quote at the end.
    needs_care: bool


def survey_text(file: Path, encoding: str) -> Survey:
    """Decode the whole file, keeping none of it, and refuse it if it cannot be a table."""
    start = ""
    end = ""
    lines = 0
    needs_care = False
    try:
        with files.open_text(file, encoding) as stream:
            while block := stream.read(files.BLOCK):
                end_of_line = stream.readline(limits.MAX_LINE + 1)
                limits.require_at_most(len(end_of_line), limits.MAX_LINE, "characters in a line")
                block += end_of_line
                start = start or block[:SAMPLE_CHARACTERS]
                end = block
                # NumPy counts and compares several times faster than `str` does.
                characters = np.frombuffer(block.encode(), np.uint8)
                lines += int(np.count_nonzero(characters == ord("\n")))
                limits.require_at_most(lines - 1, limits.MAX_ROWS, "rows")
                needs_care = needs_care or "\0" in block or _has_spaced_quote(characters)
    except UnicodeError as error:
        raise ValueError(
            f"Not all of it is text in {encoding!r}. Save it as UTF-8, or give another encoding=."
        ) from error
    if not end.endswith("\n"):
        lines += 1
    last_line = end.rstrip("\n").rpartition("\n")[2]
    needs_care = needs_care or last_line.count('"') % 2 == 1
    start = start.lstrip("\ufeff")
    _refuse_other_text(start)
    return Survey(start, lines, needs_care)


def _has_spaced_quote(characters: np.ndarray) -> bool:
    return bool(np.any((characters[:-1] == ord(" ")) & (characters[1:] == ord('"'))))


def _refuse_other_text(start: str) -> None:
    for pattern, kind in OTHER_TEXTS.items():
        if re.match(pattern, start):
            raise files.not_a_table(kind)
    if len(re.findall(CONTROL_CHARACTER, start)) > MOST_CONTROLS * len(start):
        raise files.not_a_table("a binary file")
