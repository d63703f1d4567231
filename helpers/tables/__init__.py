"""A reader's file to a DataFrame, and a result back to a file.

`reading` takes a file through four steps:

1. `files` says what kind of file it is.
2. `delimited` (with `dialect`), `workbook` or `typed` reads its cells, within `limits`.
3. `layout` tells the header and the data from titles and totals.
4. `cells` types each column, with the help of `codes`, `numbers` and `dates`.
"""

from helpers.tables.notes import TableWarning
from helpers.tables.reading import read_table
from helpers.tables.writing import write_table

__all__ = ["TableWarning", "read_table", "write_table"]
