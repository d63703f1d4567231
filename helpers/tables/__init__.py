"""A reader's file to a DataFrame, and a result back to a file.

`reading` takes a file through four steps:

1. `files` says what kind of file it is.
2. Its cells are read, within `limits`: text by `delimited` (with `dialect`, `survey` and `rows`),
   Excel by `workbook` (with `sheets`), and Parquet and Stata by `typed`.
3. `layout` tells the header and the data from titles and totals.
4. `converting` types each column of text (with `plain`, `codes`, `numbers` and `dates`), and
   `mixed` each column of a workbook.
"""

from helpers.tables.notes import TableWarning
from helpers.tables.reading import read_table
from helpers.tables.writing import write_table

__all__ = ["TableWarning", "read_table", "write_table"]
