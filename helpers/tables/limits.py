"""The most that a file may hold. Each is checked before the memory for it is spent."""

MAX_BYTES = 2_000_000_000  # after unpacking
MAX_ROWS = 10_000_000
MAX_COLUMNS = 5_000
MAX_CELLS = 250_000_000  # at eight bytes a number, these fill MAX_BYTES
MAX_SHEET_CELLS = 50_000_000  # a workbook spends some forty bytes on a cell
MAX_LINE = 2_000_000  # characters: a longer line is not a row of a table


def require_at_most(count: int, most: int, things: str) -> None:
    if count > most:
        raise ValueError(f"It has more than {most:,} {things}, the limit. Export a part of it.")


def check_bytes(count: int) -> None:
    require_at_most(count, MAX_BYTES, "bytes when unpacked")


def check_shape(rows: int, columns: int) -> None:
    require_at_most(rows, MAX_ROWS, "rows")
    require_at_most(columns, MAX_COLUMNS, "columns")
    require_at_most(rows * columns, MAX_CELLS, "cells")
