"""A file as people save it reads like a clean one, or is refused with the cause and the mend."""

import gzip
import io
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from helpers import read_table, write_table
from helpers.datasets import stored_path
from helpers.tables import TableWarning, files, limits

pytestmark = pytest.mark.filterwarnings("ignore::helpers.tables.TableWarning")

LINES = stored_path("campaign").read_text().replace("store", "São Paulo").splitlines()[:201]
CLEAN = "\n".join(LINES) + "\n"
EXPECTED = pd.read_csv(
    io.StringIO(CLEAN),
    dtype={"customer_id": str},
    keep_default_na=False,
    na_values=[""],
    parse_dates=["signed_up"],
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def dated(pattern):
    return EXPECTED.to_csv(index=False, date_format=pattern)


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": EUROPEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Spring campaign, final\n\nExported:,2026-04-01\n" + CLEAN,
    "separator hint": "sep=;\n" + EUROPEAN,
    "empty rows": "\n".join([*LINES[:5], "", "  ", "," * 10, *LINES[5:], "," * 10, ""]),
    "spaces": CLEAN.replace(",", " ,\xa0"),
    "quotes after spaces": re.sub(r",([^,\n]+)", r', "\1"', CLEAN),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "totals": CLEAN + "Total,,,,,,9000.5,,,3,250\n(200 rows affected)\n",
    "two files joined": "\n".join([*LINES[:40], LINES[0], *LINES[40:]]),
    "dollars": re.sub(r",([\d.]+)\n", r",$\1\n", CLEAN),
    "R's gaps": re.sub(r"(web|app|Paulo),,", r"\1,NA,", CLEAN),
    **{
        pattern: dated(pattern)
        for pattern in [
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y",
            "%Y/%m/%d",
            "%d-%b-%y",
            "%B %d, %Y",
            "%m/%d/%Y %I:%M %p",
            "%Y-%m-%dT%H:%M:%SZ",
        ]
    },
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "export [1].csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


def assert_clean(table):
    assert table.dtypes.map(lambda dtype: dtype.kind).tolist() == list("OMOOfiffOif")
    pd.testing.assert_frame_equal(table, EXPECTED, check_dtype=False)


def column(*values):
    return "x;y\n" + "".join(f"{value};a\n" for value in values)


@pytest.mark.parametrize("form", SAVED)
def test_text_as_people_save_it(read, form):
    assert_clean(read(SAVED[form]))


def test_commas_in_the_cells_of_another_separator(read):
    table = read("spend, net;tags;share\n1,5;a, b, c;0,5\n2,5;d, e, f;0,25\n")
    assert table.iloc[1].to_dict() == {"spend, net": 2.5, "tags": "d, e, f", "share": 0.25}


def test_what_was_left_out_is_reported(read):
    assert read(CLEAN).attrs["notes"] == []
    assert read(SAVED["totals"]).attrs["notes"] == [
        "Left out 2 rows of totals or notes at the end."
    ]


def test_parquet(tmp_path):
    EXPECTED.set_index("customer_id").to_parquet(tmp_path / "export.parquet")
    assert_clean(read_table(tmp_path / "export.parquet"))


def test_workbook_with_notes_a_title_and_ids_padded_by_their_format(tmp_path):
    path = tmp_path / "export.XLSX"
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        pd.DataFrame({"Notes": ["Spring"]}).to_excel(writer, sheet_name="About")
        numbered = EXPECTED.astype({"customer_id": int})
        numbered.to_excel(writer, sheet_name="Data", index=False, startrow=2, startcol=1)
        writer.book["Data"]["A1"] = "Spring campaign"
        for cell in writer.book["Data"]["B"]:
            cell.number_format = "0000000"
    assert_clean(read_table(path))


def test_a_workbook_with_two_tables_needs_a_sheet(tmp_path):
    with pd.ExcelWriter(tmp_path / "two.xlsx") as writer:
        for name in ("Spring", "Autumn"):
            EXPECTED.to_excel(writer, sheet_name=name, index=False)
    with pytest.raises(ValueError, match="'Spring', 'Autumn'.*sheet="):
        read_table(tmp_path / "two.xlsx")
    assert_clean(read_table(tmp_path / "two.xlsx", sheet="Autumn"))


@pytest.mark.parametrize(
    ("typed", "numbers"),
    [
        (["1,234.5", "7"], [1234.5, 7]),
        (["1.234,5", "7"], [1234.5, 7]),
        (["1\u202f234,5 €", "−7 €"], [1234.5, -7]),
        (["1'234.50", "+7"], [1234.5, 7]),
        (["1,234,567", "1,000"], [1234567, 1000]),
        (["0,125", "1,000"], [0.125, 1]),
        (["($3.50)", "$1,200.00", "$ -"], [-3.5, 1200, np.nan]),
        (["12%", "7.5%"], [0.12, 0.075]),
        (["1.5E+03", "１２", "#DIV/0!", "NULL"], [1500, 12, np.nan, np.nan]),
    ],
)
def test_numbers(read, typed, numbers):
    assert read(column(*typed)).x.tolist() == pytest.approx(numbers, nan_ok=True)


@pytest.mark.parametrize(
    "typed",
    [
        ["NA", "NA"],
        ["None", "NULL", "EU"],
        ["0000001", "1200000"],
        ["12345678901234567891", "12345678901234567892"],
        ["+447700900123", "+447700900124"],
        ["none", "5", "10"],
        ["3.10.1", "3.9.12"],
        ["$5", "5%"],
        ["aB1", "Ab1"],
    ],
)
def test_text_that_looks_like_something_else(read, typed):
    assert read(column(*typed)).x.tolist() == typed


def test_ids_stay_as_typed(read):
    assert read("Order ID,y\n1e5,1\n1.10,2\n")["Order ID"].tolist() == ["1e5", "1.10"]
    assert read(column("1.10", "1.1"), text=["X "]).x.tolist() == ["1.10", "1.1"]


def test_an_ambiguous_number_needs_an_option(read):
    with pytest.raises(ValueError, match="'x', '1.234'.*decimal="):
        read(column("1.234", "7"))
    assert read(column("1.234", "7"), decimal=",").x[0] == 1234
    assert read("x,y\n1.234,a\n7,b\n").x[0] == 1.234
    with pytest.raises(ValueError, match="'2,500'.*decimal="):
        read('x,y\n"2,500",a\n7,b\n')


def test_an_ambiguous_date_needs_an_option(read):
    with pytest.raises(ValueError, match="'x', '01/02/2024'.*dayfirst="):
        read(column("01/02/2024"))
    assert read(column("01/02/2024"), dayfirst=False).x[0] == pd.Timestamp("2024-01-02")
    assert read(column("2024-01-02"), dayfirst=True).x[0] == pd.Timestamp("2024-01-02")
    with pytest.warns(UserWarning, match="'x'.*both orders"):
        read(column("31/01/2024", "01/31/2024"))


def test_a_number_column_never_becomes_text_in_silence(read):
    with pytest.warns(UserWarning, match="'x'.*row 5,001 .*'about 3'"):
        read(column(*[1, 2] * 2_500, "about 3"))
    with pytest.warns(UserWarning, match="'x' mostly holds numbers"):
        read(column(*["1.5", "2,5", "3.5", "4,5"] * 5))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_accent_late_in_a_long_file(read, encoding):
    table = read(column(*["a"] * 50_000, "Zürich", *["a"] * 9_000).encode(encoding))
    assert table.x[50_000] == "Zürich" and bool(table.attrs["notes"]) == (encoding == "cp1252")


def test_another_encoding_can_be_named(read):
    content = CLEAN.replace("São Paulo", "Москва").encode("cp1251")
    assert "Москва" in set(read(content, encoding="cp1251").channel)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (LINES[0], "no rows"),
        (CLEAN + LINES[1] + ",1,2\n", "Row 201 .*more cells"),
        (CLEAN.replace(LINES[3], LINES[3].replace(".", ",")), "Row 3 .*more cells"),
        (CLEAN.replace(LINES[3], LINES[3].replace(",", ',"', 1)), "unclosed quote"),
        (SAVED["gzip"][:-200], "cut short"),
        (b"PK\x03\x04 and no more", "workbook"),
        (b"\xd0\xcf\x11\xe0 an old workbook", "Save it as .xlsx"),
        (b"PAR1\x15 and no more", "damaged Parquet"),
    ],
    ids=range(9),
)
def test_broken_files(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize(("limit", "most"), [("BYTES", 4_000), ("ROWS", 50), ("COLUMNS", 10)])
def test_limits_hold_after_unpacking(read, monkeypatch, limit, most):
    monkeypatch.setattr(limits, f"MAX_{limit}", most)
    with pytest.raises(ValueError, match=f"more than {most:,} {limit.lower()}"):
        read(SAVED["gzip"])


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_what_is_written_reads_back(tmp_path, suffix):
    write_table(EXPECTED, tmp_path / f"list.{suffix}")
    assert_clean(read_table(tmp_path / f"list.{suffix}"))


def table_of(rows, separator=","):
    return pd.DataFrame(rows[1:], columns=rows[0]).to_csv(index=False, sep=separator)


@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
@pytest.mark.parametrize("inner", [",", ", ", ";", "|"])
@pytest.mark.parametrize("wordy_rows", [[30], range(40)], ids=["one row", "every row"])
def test_no_cell_changes_the_separator(read, separator, inner, wordy_rows):
    wordy = inner.join(["new", "sale", "shoes"] * 5)
    rows = [[f"c{row}", wordy if row in wordy_rows else "new", row % 2] for row in range(40)]
    table = read(table_of([["id", "tags", "y"], *rows], separator))
    assert list(table) == ["id", "tags", "y"] and table.to_numpy().tolist() == rows


@pytest.mark.parametrize(
    ("separator", "names", "row"),
    [
        ("\t", ["id", "city, state, zip", "y"], [1, "Austin, TX, 78701", 0]),
        ("\t", ["id", "street, city, state, zip"], [1, "Elm, Austin, TX, 78701"]),
        ("\t", ["id", "city, state, zip", "y"], [1, "Austin", 0]),
        (";", ["Name, Vorname", "Arm"], ["Meier, Eva", "a"]),
        (",", ["id", "a|b", "y"], [1, "c|d", 0]),
    ],
)
def test_no_name_changes_the_separator(read, separator, names, row):
    table = read(table_of([names, row, row], separator))
    assert list(table) == names and table.to_numpy().tolist() == [row, row]


@pytest.mark.parametrize(("separator", "cause"), [(" ", "spaces"), ("~", "'~'"), ("§", None)])
def test_a_rare_separator_is_named_and_can_be_given(read, separator, cause):
    content = "id arm y\n1 a 2.5\n2 b 3\n".replace(" ", separator)
    assert read(content, separator=separator).to_numpy().tolist() == [[1, "a", 2.5], [2, "b", 3]]
    if cause:
        with pytest.raises(ValueError, match=f"separated by {cause}.*separator="):
            read(content)


def test_a_space_after_each_comma_beside_semicolons(read):
    assert read("id, tags, y\n1, a;b, 3\n2, c;d, 4\n").tags.tolist() == ["a;b", "c;d"]


def test_aligned_columns(read):
    table = read(' id  arm     y\n  1  "a b" 2.5 \n 20  c       3\n', separator=" ")
    assert table.to_numpy().tolist() == [[1, "a b", 2.5], [20, "c", 3]]


def test_one_column(read):
    assert read("full name\nAda Lovelace\nAlan Turing\n")["full name"][1] == "Alan Turing"
    assert read("arm\na\narm\nTotal\n").arm.tolist() == ["a", "arm", "Total"]


@pytest.mark.parametrize(
    "content",
    [
        ",arm,region,y\nu1,coupon,north,yes\nu2,email,south,no\n",
        ",,region,y\nu1,coupon,north,yes\nu2,email,south,no\n",
        ",arm\nu1,coupon\nu2,email\n",
        "id,arm,,y\nu1,coupon,north,1\nu2,email,south,0\n",
        "id,arm,2022,2023\nu1,coupon,NA,NA\nu2,email,3,4\n",
        "id,arm,1,2\nu1,coupon,refused,pending\nu2,email,3,4\n",
        "id,arm,\nu1,coupon,call back\nu2,email,\n",
    ],
)
def test_the_first_row_of_an_even_table_is_its_header(read, content):
    table = read(content)
    names = content.split("\n")[0].split(",")
    assert list(table) == [name or f"unnamed {place}" for place, name in enumerate(names)]
    assert table.iloc[:, 0].tolist() == ["u1", "u2"]


@pytest.mark.parametrize(
    "top",
    [
        "Report\n",
        "Report,,\n,,\n",
        "Report, final\n",
        "Exported:,2026-04-01,\nBy:,Eva,\n",
        "Customer,Campaign,\n",
        "# a comment\n",
    ],
)
def test_titles_above_a_short_table(read, top):
    with pytest.warns(TableWarning, match="above the header"):
        table = read(top + "id,arm,y\nu1,a,1\nu2,b,0\n")
    assert table.to_dict("list") == {"id": ["u1", "u2"], "arm": ["a", "b"], "y": [1, 0]}


@pytest.mark.parametrize(
    ("last", "is_data"),
    [
        ("Total,coupon,,4", True),
        ("Total,,3,4", True),
        ("Total,coupon,90,", True),
        ("Source Energy,coupon,,4", True),
        ("Total,,6,30.5", False),
        ("Grand total,all,6,30.5", False),
        ("Total,,,31", False),
        ("Source: CRM", False),
    ],
)
def test_a_last_row_is_a_total_by_its_content_and_not_its_label(read, last, is_data):
    table = read(f"brand,arm,visits,y\nShell,a,1,10\nEsso,b,2,10.5\nBP,a,3,10\n{last}\n")
    assert len(table) == 3 + is_data


@pytest.mark.parametrize("top", ["Report, final\n\n", "Report\nExported:,2026\n", "By:,Eva\n"])
def test_a_title_as_wide_as_the_table(read, top):
    assert read(top + "arm,y\na,1\nb,0\n").to_dict("list") == {"arm": ["a", "b"], "y": [1, 0]}


def test_comments_wider_than_the_table(read):
    assert list(read("# one, two, three\n# four, five\narm,y\na,1\nb,0\n")) == ["arm", "y"]
    assert list(read("# id,arm\n1,a\n2,b\n")) == ["# id", "arm"]


def test_rows_of_data_are_never_taken_for_titles(read):
    assert read("id,y\nu1,1\nu2,0\n\nid,y\nu3,1\nu4,0\n").id.tolist() == ["u1", "u2", "u3", "u4"]
    assert read("id,y,,\nu1,1,,\nu2,0,call,back\nu3,1,,\n").id.tolist() == ["u1", "u2", "u3"]
    with pytest.raises(ValueError, match="more cells"):
        read("x,y\n1,2\n3,4\n\narm,rows,mean\na,2,3\n")


def test_a_row_of_units_is_left_out(read):
    with pytest.warns(TableWarning, match="row of units.*'years', 'USD'"):
        table = read("arm,age,spend,y\n,years,USD,-\na,30,1.05,1\nb,40,2,0\n").drop(columns="y")
    assert table.to_dict("list") == {"arm": ["a", "b"], "age": [30, 40], "spend": [1.05, 2]}
    assert len(read("arm,age,spend\n,20,\na,30,1.05\nb,40,2\n")) == 3


def test_short_rows_line_breaks_and_long_cells(read):
    long = "word " * 40_000 + "end"
    table = read(f'id,y,note\n1,2.25\n2,3.25,"two\nlines"\n3,4.25,{long}\n4,5,5" nail\n')
    assert table.y.tolist() == [2.25, 3.25, 4.25, 5]
    assert table.note.fillna("").tolist() == ["", "two\nlines", long, '5" nail']


@pytest.mark.parametrize("strays", [[150], [150, 160], [199]])
def test_an_unclosed_quote_in_the_last_column_swallows_no_rows(read, strays):
    rows = [f'{row},"a' if row in strays else f"{row},a" for row in range(200)]
    with pytest.raises(ValueError, match=f"Line {strays[0] + 2} has an unclosed quote"):
        read("\n".join(["x,note", *rows, ""]))


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ("\n<!DOCTYPE html>\n<html><p>a, b, c</p>\n<p>d, e, f</p>", "a web page"),
        ("<table>\n<tr><td>1,5</td></tr></table>".encode("utf-16"), "a web page"),
        ('<?xml version="1.0"?><rows/>', "XML"),
        ('[{"id": 1, "y": 2},\n{"id": 2, "y": 3}]', "JSON"),
        ('{"id": 1, "y": 2}\n{"id": 2, "y": 3}\n', "JSON"),
        (b"%PDF-1.7\n1,2\n", "a PDF"),
        (b"\x89PNG\r\n", "a picture"),
        (b"$FL2@(#) SPSS", "an SPSS file"),
        (bytes(range(1, 127)) * 20, "a binary file"),
    ],
    ids=range(9),
)
def test_what_is_not_a_table_is_named(read, content, kind):
    with pytest.raises(ValueError, match=f"seems to be {kind}"):
        read(content)


@pytest.mark.parametrize("names", ["<id>,<y>", "[id],[y]", "{id},{y}", "PAR1,PAR2", "head,body"])
def test_odd_names_are_still_a_table(read, names):
    assert list(read(f"{names}\n1,2\n")) == names.split(",")


@pytest.mark.parametrize(
    "encoding", ["utf-8-sig", "UTF8", "cp1250", "iso-8859-2", "utf-16", "utf-16-be", "utf-32"]
)
def test_a_given_encoding_is_obeyed(read, encoding):
    table = read("city,y\nŁódź,1\n".encode(encoding), encoding=encoding)
    assert table.to_dict("list") == {"city": ["Łódź"], "y": [1]}


def test_a_wrong_encoding_is_named(read):
    with pytest.raises(ValueError, match="text in 'utf-8'"):
        read("city\nZürich\n".encode("cp1252"), encoding="utf-8")
    with pytest.raises(ValueError, match="encoding= takes"):
        read(CLEAN, encoding="Polish")


@pytest.mark.parametrize("block", range(40, 44))
def test_a_letter_may_straddle_two_blocks(read, monkeypatch, block):
    monkeypatch.setattr(files, "BLOCK", block)
    assert set(read(column(*["東京"] * 30)).x) == {"東京"}


def test_no_column_changes_the_meaning_of_another(read):
    assert read('items,price\n"1,2",1.250\n"3,4",2.500\n').price.tolist() == [1.25, 2.5]
    with pytest.raises(ValueError, match="'price'.*decimal="):
        read("items\tprice\n1,2\t1.250\n3,4\t2.500\n")
    with pytest.raises(ValueError, match="'sent'.*dayfirst="):
        read("sent,born\n01/02/2024,31/01/1990\n")


@pytest.mark.parametrize(
    "typed",
    [
        ["10.11.12", "10.11.11"],
        ["1001.1", "1001.10"],
        ["1001.2", "1001.20", "1002"],
        ["1.9", "1.1", "1.10", "1.10"],
        ["-1234567890123456789", "-1234567890123456788"],
        ["4.00250E+15", "4.00251E+15"],
        ["4.0025E+11", "98765432101"],
    ],
)
def test_codes_that_look_like_numbers_or_dates(read, typed):
    assert read("x,y\n" + "".join(f"{code},a\n" for code in typed)).x.tolist() == typed


def test_their_look_alikes_are_still_numbers_and_dates(read):
    assert read(column("2.5", "2.50", "2.5", "3")).x.tolist() == [2.5, 2.5, 2.5, 3]
    assert read(column("1.2E+12", "5000")).x.tolist() == [1.2e12, 5000]
    assert read(column("10.11.12", "01.11.12")).x[0] == pd.Timestamp("2012-11-10")
    assert read(column("10.11.12"), dayfirst=True).x[0] == pd.Timestamp("2012-11-10")


@pytest.mark.parametrize("text", [[], ["customer"]])
@pytest.mark.parametrize("rounded", ["4.00250E+15", "4,00250E+15"])
def test_ids_that_excel_has_rounded_are_pointed_out(read, text, rounded):
    with pytest.warns(TableWarning, match="'customer'.*has rounded them"):
        table = read(f"customer;y\n{rounded};1\n17;0\n", text=text)
    assert table.customer.tolist() == [rounded, "17"]


@pytest.mark.parametrize(
    ("late", "value"), [("NA", np.nan), (" 7.5 ", 7.5), ('"1,234.5"', 1234.5), ("$3", 3)]
)
def test_an_odd_number_far_below_the_first_rows(read, late, value):
    table = read("x,n\n" + "1.05,12\n" * 1_001 + f"{late},007\n")
    assert table.x.tolist() == pytest.approx([1.05] * 1_001 + [value], nan_ok=True)
    assert table.n.tolist() == ["12"] * 1_001 + ["007"]


@pytest.mark.parametrize(
    "form",
    ["title", "empty rows", "spaces", "totals", "two files joined", "dollars", "R's gaps"],
)
def test_every_note_is_also_a_warning(read, form):
    with pytest.warns(TableWarning) as caught:
        notes = read(SAVED[form]).attrs["notes"]
    assert [str(each.message) for each in caught] == [f"export [1].csv: {note}" for note in notes]
    assert {each.filename for each in caught} == {__file__}


@pytest.mark.parametrize("content", [CLEAN, EUROPEAN, "x\n1.05\n2.05\n"], ids=range(3))
def test_the_table_can_be_edited(read, content):
    table = read(content)
    for place in range(table.shape[1]):
        table.iloc[0, place] = table.iloc[1, place]
    assert table.iloc[0].equals(table.iloc[1])


def test_a_small_gzipped_file_needs_little_memory(read):
    read(SAVED["gzip"])  # so that no import is measured
    tracemalloc.start()
    read(SAVED["gzip"])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20_000_000


def test_an_endless_line_is_refused(read):
    with pytest.raises(ValueError, match="characters in a line"):
        read(gzip.compress(b"a," * limits.MAX_LINE))
