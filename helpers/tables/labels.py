"""A file has only columns, so labels that a table keeps in its index become columns too."""

import pandas as pd


def with_labels_as_columns(table: pd.DataFrame) -> pd.DataFrame:
    """The table with its index as its first columns, unless that only numbers the rows."""
    index = table.index
    result = table.copy(deep=False)
    result.index = pd.RangeIndex(len(table))
    if index.names == [None] and (index.dtype.kind in "iu" or index.empty):
        return result
    for level in reversed(range(index.nlevels)):
        labels = pd.Series(index.get_level_values(level))
        name = index.names[level]
        if name is None:
            name = "index" if index.nlevels == 1 else f"level_{level}"
        if name in result.columns and labels.equals(result[name]):
            continue
        while name in result.columns:
            name = f"{name}_index"
        result.insert(0, name, labels)
    return result
