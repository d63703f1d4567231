"""How the reader is told what was left out of a file, or changed."""

from collections.abc import Sequence

EXAMPLES = 5  # enough to recognise, and short enough for one line


class TableWarning(UserWarning):
    """Something was left out or changed while a file was read or written."""


def counted(count: int, thing: str) -> str:
    """For example "1 row" or "2,000 rows"."""
    return f"1 {thing}" if count == 1 else f"{count:,} {thing}s"


def listed(things: Sequence[object]) -> str:
    """The first few of `things`, and how many more there are."""
    shown = ", ".join(repr(thing) for thing in things[:EXAMPLES])
    if len(things) <= EXAMPLES:
        return shown
    return f"{shown} and {len(things) - EXAMPLES:,} more"
