"""What is written reads back the same, or the writer says what it could not keep."""

from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest

from helpers import read_table, write_table
from helpers.tables import TableWarning

SUFFIXES = ["csv", "xlsx", "parquet"]
LABELS = ["NA", "None", "Total", "a,b", "a;b|c", 'say "hi"', "two\nlines", "Łódź", "東京", "#N/A"]
LONG_IDS = [10**17 + step for step in range(50)]


def values(column):
    return [None if pd.isna(value) else value for value in column.tolist()]


def random_table(rng):
    rows = int(rng.integers(2, 40))
    steps = rng.permutation(1_000)[:rows].tolist()
    columns = {
        "padded": [f"{step:07}" for step in steps],
        "long": [str(10**18 + step) for step in steps],
        "order_id": [f"{step // 20}.{step % 20}" for step in steps],
        "phone": [f"+447700900{step:03}" for step in steps],
        "Name, Vorname": rng.choice(LABELS, rows).tolist(),
        "2023": rng.integers(-5, 5, rows),
        "effect": rng.integers(-9_999, 9_999, rows) / 1_000,
        "tiny": rng.integers(1, 100, rows) / 10**9,
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(steps, "D"),
        "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(steps, "min"),
    }
    chosen = rng.permutation(list(columns))[: rng.integers(1, len(columns))].tolist()
    table = pd.DataFrame({name: columns[name] for name in chosen})
    is_gap = rng.random(table.shape) < 0.1
    is_gap[0] = False
    table = table.mask(is_gap)
    table.insert(int(rng.integers(len(chosen))), "arm", rng.choice(["coupon", "holdout"], rows))
    return table


@pytest.mark.filterwarnings("ignore::helpers.tables.TableWarning")
@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("seed", range(20))
def test_random_tables_read_back(tmp_path, suffix, seed):
    table = random_table(np.random.default_rng(seed))
    write_table(table, tmp_path / f"list.{suffix}")
    back = read_table(tmp_path / f"list.{suffix}")
    assert list(back) == list(table)
    for name in table:
        assert values(back[name]) == values(table[name])


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "ids",
    [
        pd.Series(LONG_IDS),
        pd.Series([*LONG_IDS, None], dtype="Int64"),
        pd.Series([*LONG_IDS, None], dtype=object),
        pd.Series([-each for each in LONG_IDS]),
        pd.Series([2**64 - 1, 2**64 - 2], dtype="uint64"),
        pd.Series([Decimal(each) for each in LONG_IDS]),
        pd.Series(LONG_IDS, dtype="category"),
    ],
    ids=["plain", "nullable", "objects", "negative", "unsigned", "decimal", "category"],
)
def test_long_ids_keep_every_digit(tmp_path, suffix, ids):
    pd.DataFrame({"customer": ids, "y": 1}).to_parquet(tmp_path / "export.parquet")
    write_table(read_table(tmp_path / "export.parquet"), tmp_path / f"list.{suffix}")
    back = read_table(tmp_path / f"list.{suffix}").customer
    assert [int(each) for each in back.dropna()] == [int(each) for each in ids.dropna()]


@pytest.mark.filterwarnings("ignore::helpers.tables.TableWarning")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_columns_of_unusual_types(tmp_path, suffix):
    table = pd.DataFrame(
        {
            "mixed": ["a", 10**17 + 1],
            "huge": [10**30 + 1, 10**30 + 2],
            "band": pd.cut([1, 3], [0, 2, 4]),
            "sent": pd.to_datetime(["2024-01-01 09:00", "2024-01-02 09:00"], utc=True),
            "ratio": [np.inf, 0.5],
        }
    )
    write_table(table, tmp_path / f"list.{suffix}")
    back = read_table(tmp_path / f"list.{suffix}")
    for name in ("mixed", "huge", "band"):
        assert [str(each) for each in back[name]] == [str(each) for each in table[name]]
    assert pd.to_datetime(back.sent, utc=True).tolist() == table.sent.tolist()
    assert back.ratio.tolist() == [np.inf, 0.5]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("index", "labels"),
    [
        (pd.Index([7, 9], name="customer"), {"customer": [7, 9]}),
        (pd.Index(["coupon", "email"]), {"index": ["coupon", "email"]}),
        (
            pd.MultiIndex.from_tuples([("a", 1), ("b", 2)], names=["arm", None]),
            {"arm": ["a", "b"], "level_1": [1, 2]},
        ),
        (pd.Index([3, 4], name="y"), {"y_index": [3, 4]}),
        (pd.Index([1, 2], name="y"), {}),
        (pd.Index([7, 9]), {}),
    ],
)
def test_the_labels_of_rows_are_kept(tmp_path, suffix, index, labels):
    write_table(pd.DataFrame({"y": [1, 2]}, index), tmp_path / f"list.{suffix}")
    assert read_table(tmp_path / f"list.{suffix}").to_dict("list") == labels | {"y": [1, 2]}


def test_an_id_that_csv_must_change_is_pointed_out(tmp_path):
    table = pd.DataFrame({"id": ["-Nx3f", "aB1"]})
    with pytest.warns(TableWarning, match="1 value in column 'id'.*'-Nx3f'.*xlsx or .parquet"):
        write_table(table, tmp_path / "list.csv")
    for name in ("list.xlsx", "list.parquet"):
        write_table(table, tmp_path / name)
        assert read_table(tmp_path / name).id.tolist() == ["-Nx3f", "aB1"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame({"y": np.zeros(1_048_576, "int8")}), "holds 1,048,575 rows"),
        (pd.DataFrame({"note": ["x" * 32_768]}), "'note' has a text of more than"),
    ],
)
def test_what_a_workbook_cannot_hold_is_refused(tmp_path, table, message):
    with pytest.raises(ValueError, match=message):
        write_table(table, tmp_path / "list.xlsx")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_empty_list_keeps_its_header(tmp_path, suffix):
    table = pd.DataFrame({"id": ["a"], "day": pd.Timestamp("2024-01-01"), "y": 0.5})
    write_table(table.head(0), tmp_path / f"list.{suffix}")
    readers = {"csv": pd.read_csv, "xlsx": pd.read_excel, "parquet": pd.read_parquet}
    assert list(readers[suffix](tmp_path / f"list.{suffix}")) == ["id", "day", "y"]


@pytest.mark.filterwarnings("ignore::helpers.tables.TableWarning")
def test_text_never_becomes_a_formula(tmp_path):
    typed = ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1+1", "-12", "a=1"]
    table = pd.DataFrame({"=name": pd.Categorical(typed), "effect": -0.5})
    write_table(table, tmp_path / "list.csv")
    written = pd.read_csv(tmp_path / "list.csv")
    assert written["'=name"].tolist() == [f"'{text}" for text in typed[:5]] + typed[5:]
    assert (written.effect == -0.5).all()
    write_table(table, tmp_path / "list.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "list.xlsx").active["A"]
    assert [(cell.value, cell.data_type) for cell in cells] == [(t, "s") for t in ["=name", *typed]]


def test_the_input_is_never_overwritten(tmp_path):
    (tmp_path / "input.csv").write_text("x,y\n1,2\n")
    (tmp_path / "link.csv").symlink_to(tmp_path / "input.csv")
    table = read_table(tmp_path / "input.csv")
    for name in ("input.csv", "link.csv"):
        with pytest.raises(ValueError, match="was read as an input"):
            write_table(table + 1, tmp_path / name)
    assert (tmp_path / "input.csv").read_text() == "x,y\n1,2\n"


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "list.xlsx").write_text("yesterday's")
    with pytest.raises(ValueError, match="control characters"):
        write_table(pd.DataFrame({"id": ["a", "\x07"]}), tmp_path / "list.xlsx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["yesterday's"]
