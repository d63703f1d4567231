"""Time `read_table` and `write_table` beside the plain library call for each format.

Run `python benchmarks/files.py` to write data/speed_files.csv. Each measurement has a process of
its own, and follows one on a few rows, so that imports count in neither its time nor its memory.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from clock import Row, alone, stopwatch
from stored import store

from helpers import read_table, write_table

# Every library takes minutes over a million rows of a workbook.
ROWS = {"csv": 1_000_000, "parquet": 1_000_000, "xlsx": 20_000}
WARM_UP_ROWS = 100
# A read of under a second is easily disturbed, so the quickest of several is kept.
READS = {"csv": 5, "parquet": 3, "xlsx": 1}
AMOUNTS = 12
COUNTS = 3


def export(rows: int) -> pd.DataFrame:
    """A clean table of 21 columns: an id, a date, three of words, and sixteen of numbers."""
    rng = np.random.default_rng(0)
    columns = {
        "customer_id": pd.Series(np.arange(rows)).astype(str).str.zfill(8),
        "signed_up": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 999, rows), "D"),
        "region": rng.choice(["north", "south", "east", "west"], rows),
        "channel": rng.choice(["web", "app", "store"], rows),
        "arm": rng.choice(["holdout", "coupon"], rows),
        "converted": rng.integers(0, 2, rows),
    }
    columns |= {f"count_{place}": rng.poisson(20, rows) for place in range(COUNTS)}
    columns |= {f"amount_{place}": rng.normal(size=rows).round(4) for place in range(AMOUNTS)}
    return pd.DataFrame(columns)


def write_with_arrow(table: pd.DataFrame, path: Path) -> None:
    pyarrow.csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), path)


RIVAL_WRITERS: dict[str, tuple[str, Callable[..., Any]]] = {
    "csv": ("pyarrow.csv.write_csv", write_with_arrow),
    "parquet": ("DataFrame.to_parquet", partial(pd.DataFrame.to_parquet, index=False)),
    "xlsx": ("DataFrame.to_excel", partial(pd.DataFrame.to_excel, index=False)),
}
RIVAL_READERS: dict[str, tuple[str, Callable[..., Any]]] = {
    "csv": ("pandas.read_csv", pd.read_csv),
    "parquet": ("pandas.read_parquet", pd.read_parquet),
    "xlsx": ("pandas.read_excel", pd.read_excel),
}


def measure(call: Callable[[], Any]) -> tuple[Row, Any]:
    """The seconds that `call` takes and how far it raises the peak of memory; and its result."""
    read = stopwatch()
    before = read()
    result = call()
    after = read()
    return {name: after[name] - before[name] for name in after}, result


def gigabytes(table: pd.DataFrame) -> float:
    return table.memory_usage(deep=True).sum() / 1e9


def time_writing(write: Callable[..., Any], path: Path, rows: int) -> Row:
    table = export(rows)
    write(table.head(WARM_UP_ROWS), path.with_stem("few"))
    cost, _ = measure(lambda: write(table, path))
    # Making the table has already set a peak, below which the writer's own cannot be seen.
    return {"seconds": cost["seconds"]}


def time_reading(read: Callable[..., Any], path: Path) -> Row:
    read(path.with_stem("few"))
    cost, table = measure(lambda: read(path))
    return cost | {"table_gigabytes": gigabytes(table)}


def quickest_reading(read: Callable[..., Any], path: Path, repeats: int) -> Row:
    costs = [alone(time_reading, read, path) for _ in range(repeats)]
    return min(costs, key=lambda cost: cost["seconds"])


def compare(call: str, suffix: str, rival: str, ours: Row, theirs: Row) -> Row:
    row = {"call": call, "format": suffix, "rows": ROWS[suffix], "rival": rival}
    row |= {"seconds": ours["seconds"], "rival_seconds": theirs["seconds"]}
    row["time_ratio"] = ours["seconds"] / theirs["seconds"]
    if "gigabytes" in ours:
        row |= {"gigabytes": ours["gigabytes"], "rival_gigabytes": theirs["gigabytes"]}
        row["peak_over_table"] = ours["gigabytes"] / ours["table_gigabytes"]
    print(row, flush=True)
    return row


def main() -> None:
    results = []
    for suffix, rows in ROWS.items():
        with TemporaryDirectory() as folder:
            path = Path(folder, f"export.{suffix}")
            rival, write = RIVAL_WRITERS[suffix]
            theirs = alone(time_writing, write, path, rows)
            ours = alone(time_writing, write_table, path, rows)
            results.append(compare("write_table", suffix, rival, ours, theirs))

            rival, read = RIVAL_READERS[suffix]
            theirs = quickest_reading(read, path, READS[suffix])
            ours = quickest_reading(read_table, path, READS[suffix])
            results.append(compare("read_table", suffix, rival, ours, theirs))
    note = """A clean table of 21 columns. CSV and Parquet reads are the quickest of several.
        Gigabytes are the rise in peak memory while reading."""
    store("speed_files", pd.DataFrame(results), note, ("pandas", "pyarrow", "openpyxl"))


if __name__ == "__main__":
    main()
