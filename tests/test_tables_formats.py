"""Workbooks, Parquet and Stata: cells keep the types that the file gave them."""

import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from helpers import read_table
from helpers.tables import TableWarning, limits

pytestmark = pytest.mark.filterwarnings("ignore::helpers.tables.TableWarning")


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


@pytest.fixture
def read(tmp_path):
    def read(book, **options):
        book.save(tmp_path / "export.xlsx")
        return read_table(tmp_path / "export.xlsx", **options)

    return read


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_name(read, state):
    book = workbook(["y"], [1], [2])
    old = book.create_sheet("Old")
    for row in [["y"], *[[0]] * 100]:
        old.append(row)
    old.sheet_state = state
    with pytest.warns(TableWarning, match="left out 'Old'"):
        assert read(book).y.tolist() == [1, 2]
    assert len(read(book, sheet="old")) == 100


def test_a_formula_with_no_stored_value_is_named(read):
    with pytest.raises(ValueError, match="'B3' have no stored value"):
        read(workbook(["x", "y"], [1, 2], [2, "=A3*2"]))
    with_total = workbook(["id", "y"], [1, 2], [2, 4], ["Total", "=SUM(B2:B3)"])
    assert read(with_total).y.tolist() == [2, 4]


def test_a_formula_gives_its_stored_value(tmp_path):
    workbook(["x", "y"], [1, "=A2*2"], [2, '=""']).save(tmp_path / "draft.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "draft.xlsx") as draft,
        zipfile.ZipFile(tmp_path / "computed.xlsx", "w") as computed,
    ):
        for name in draft.namelist():
            part = draft.read(name).replace(b"A2*2</f>", b"A2*2</f><v>2</v>")
            computed.writestr(name, part.replace(b'<c r="B3">', b'<c r="B3" t="str">'))
    assert read_table(tmp_path / "computed.xlsx").y.fillna(-1).tolist() == [2, -1]


def test_merged_cells_fill_their_rows(read):
    book = workbook(["Spring"], ["arm", "x", "y"], ["a", 1, 0], [None, 2, 1], ["b", 3, 0])
    book.active.merge_cells("A1:C1")
    book.active.merge_cells("A3:A4")
    with pytest.warns(TableWarning, match="'A3:A4'"):
        assert read(book).arm.tolist() == ["a", "a", "b"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([1.125, 2.25], [1.125, 2.25]),
        ([1.125, "2,5", "1.000"], [1.125, 2.5, 1000]),
        ([1.125, "n/a", "#DIV/0!"], [1.125, np.nan, np.nan]),
        ([1e-05, 12], [1e-05, 12]),
    ],
)
def test_stored_numbers_are_not_parsed_again(read, cells, values):
    table = read(workbook(["x"], *[[cell] for cell in cells]), decimal=",")
    assert table.x.tolist() == pytest.approx(values, nan_ok=True)


def test_stored_dates_beside_typed_ones(read):
    table = read(workbook(["day"], [datetime(2024, 1, 2)], ["03/04/2024"]), dayfirst=True)
    assert table.day.tolist() == [pd.Timestamp("2024-01-02"), pd.Timestamp("2024-04-03")]


def test_a_word_among_stored_numbers_is_named(read):
    with pytest.warns(TableWarning, match="'x'.*row 11 .*'about 3'"):
        table = read(workbook(["x"], *[[1]] * 10, ["about 3"]))
    assert table.x.tolist() == ["1"] * 10 + ["about 3"]


def test_ids_that_a_workbook_has_rounded_cannot_pass_for_exact(read):
    with pytest.warns(TableWarning, match="'customer'.*has rounded them"):
        table = read(workbook(["customer"], [4002500000000010], [4002500000000020]))
    assert table.customer.tolist() == ["4.00250000000001E+15", "4.00250000000002E+15"]
    assert read(workbook(["customer"], [4002500000000011])).customer[0] == "4002500000000011"


def test_a_cell_far_to_the_right_is_refused(read):
    book = workbook(["x"], [1])
    book.active["XFD2"] = 1
    with pytest.raises(ValueError, match="more than 5,000 columns"):
        read(book)


def test_a_cell_that_is_only_formatted_does_not_count(read):
    book = workbook(["x"], [1])
    book.active["XFD1048576"].number_format = "0.00"
    assert read(book).to_dict("list") == {"x": [1]}


def test_a_zipped_csv_is_named(tmp_path):
    pd.DataFrame({"x": [1]}).to_csv(tmp_path / "export.csv.zip")
    with pytest.raises(ValueError, match="zip archive of 'export.csv'"):
        read_table(tmp_path / "export.csv.zip")


TEXTS = pa.array(["x" * 1_000] * 2_000)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (TEXTS, {}),
        (TEXTS, {"use_dictionary": False}),
        (TEXTS, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}),
        (TEXTS.cast(pa.binary(1_000)), {}),
        (pa.ListArray.from_arrays(range(2_001), TEXTS), {}),
        (pa.StructArray.from_arrays([TEXTS], ["text"]), {}),
    ],
    ids=["repeated", "compressed", "prefixes", "fixed width", "lists", "records"],
)
def test_parquet_is_measured_before_it_is_unpacked(tmp_path, monkeypatch, values, options):
    pq.write_table(pa.table({"x": values}), tmp_path / "small.parquet", **options)
    assert len(read_table(tmp_path / "small.parquet")) == 2_000
    monkeypatch.setattr(limits, "MAX_BYTES", 1_000_000)
    with pytest.raises(ValueError, match="more than 1,000,000 bytes"):
        read_table(tmp_path / "small.parquet")


def test_text_in_parquet(tmp_path):
    stored = {"id": ["1", "2"], "day": ["2024-01-02", "2024-01-03"], "x": [1.125, 2.0]}
    pd.DataFrame(stored).to_parquet(tmp_path / "export.parquet")
    with pytest.warns(TableWarning, match="'day' is stored as text"):
        table = read_table(tmp_path / "export.parquet", decimal=",")
    assert table.iloc[0].tolist() == ["1", pd.Timestamp("2024-01-02"), 1.125]


@pytest.mark.parametrize("version", [114, 117, 118])
def test_stata(tmp_path, version):
    stored = pd.DataFrame(
        {
            "id": ["007", "008"],
            "arm": pd.Categorical(["coupon", "holdout"]),
            "day": pd.to_datetime(["2024-01-02", "2024-01-03"]),
            "y": [1.125, 2],
        }
    )
    stored.to_stata(tmp_path / "export.dta", write_index=False, version=version)
    assert read_table(tmp_path / "export.dta").to_dict("list") == stored.to_dict("list")
    (tmp_path / "short.dta").write_bytes((tmp_path / "export.dta").read_bytes()[:200])
    with pytest.raises(ValueError, match="Stata file that is damaged"):
        read_table(tmp_path / "short.dta")
