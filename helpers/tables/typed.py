"""Parquet and Stata files, which name their own columns and state their types."""

import struct
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from helpers.tables import cells, files, limits
from helpers.tables.labels import with_labels_as_columns

BATCH_ROWS = 8_192  # measured at a time: few enough to hold, and enough to be quick


def read_parquet(file: Path) -> pd.DataFrame:
    import pyarrow.parquet as pq

    try:
        with files.open_bytes(file) as stream:
            _check_parquet_size(stream)
            stored = pq.ParquetFile(stream).read()
    except MemoryError:
        raise
    except (OSError, pa.ArrowException) as error:
        raise ValueError("It is a damaged Parquet file. Export it again.") from error
    # As floats, long whole numbers with a gap among them would lose their last digits.
    table = stored.to_pandas(integer_object_nulls=True)
    return _tidy(with_labels_as_columns(table))


def _check_parquet_size(stream: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    metadata = pq.read_metadata(stream)
    limits.check_shape(metadata.num_rows, metadata.num_columns)
    groups = [metadata.row_group(place) for place in range(metadata.num_row_groups)]
    chunks = [group.column(place) for group in groups for place in range(group.num_columns)]
    limits.require_at_most(sum(chunk.num_values for chunk in chunks), limits.MAX_CELLS, "cells")
    limits.check_bytes(sum(chunk.total_uncompressed_size for chunk in chunks))

    # A text is stored once however often it occurs, so the sizes above say little about it.
    leaves = [metadata.schema.column(place) for place in range(metadata.num_columns)]
    size = metadata.num_rows * sum(leaf.length for leaf in leaves if leaf.length > 0)
    limits.check_bytes(size)
    texts = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]
    with_dictionary = {chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page}
    compact = pq.ParquetFile(stream, read_dictionary=list(with_dictionary.intersection(texts)))
    for path in texts:
        for batch in compact.iter_batches(BATCH_ROWS, columns=[path]):
            size += sum(_unpacked_bytes(column) for column in batch.columns)
            limits.check_bytes(size)


def _unpacked_bytes(values: Any) -> int:
    """The bytes that an Arrow array would take with each repeated text written out."""
    if pa.types.is_dictionary(values.type):
        lengths = pc.binary_length(values.dictionary).take(values.indices)
        return pc.sum(lengths).as_py() or 0
    if pa.types.is_struct(values.type):
        return sum(_unpacked_bytes(member) for member in values.flatten())
    if pa.types.is_nested(values.type):
        return _unpacked_bytes(values.values)
    return values.nbytes


def read_stata(file: Path) -> pd.DataFrame:
    """The table with Stata's value labels in place of their codes."""
    try:
        with files.open_bytes(file) as stream:
            table = pd.read_stata(stream, preserve_dtypes=False)
    except (LookupError, OSError, ValueError, struct.error) as error:
        raise ValueError(
            "It is a Stata file that is damaged, or gives one label to several values. "
            "Export it again, as CSV."
        ) from error
    limits.check_shape(*table.shape)
    return _tidy(table)


def _tidy(table: pd.DataFrame) -> pd.DataFrame:
    """The table with trimmed names, and its text in the dtype that `cells` works on."""
    table.columns = [cells.trim_cell(str(name)) for name in table.columns]
    for place in range(table.shape[1]):
        column = table.iloc[:, place]
        if pd.api.types.infer_dtype(column) in ("string", "empty"):
            table.isetitem(place, column.astype(cells.TEXT))
    return table
