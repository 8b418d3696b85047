"""What surrounds a table, and what a workbook or a Parquet file knows beyond its cells."""

import bz2
import csv
import datetime
import io
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.styles import PatternFill

from tercet.errors import TercetError
from tercet.files import read_chunks, read_table, to_csv
from tercet.files.numbers import read_numbers
from tercet.tabular.encoding import TableEncoder

SHOPS = "shop,units,y\n" + "".join(f"{'ab'[i % 2]},{i}.5,{2 * i}\n" for i in range(20))


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table"
        if isinstance(content, openpyxl.Workbook):
            content.save(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


def book(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def zipped(**parts):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, text in parts.items():
            archive.writestr(name.replace("_", "."), text)
    return stream.getvalue()


def test_cells_over_two_lines_do_not_hide_the_separator(read):
    rows = "".join(f'{i}.5;"Flat {i}, Hill Road\nBath, Avon";{i}\n' for i in range(60))
    assert read("area;address;y\n" + rows).values.shape == (60, 3)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp932", ["都市", "東京", "大阪"]),
        ("gbk", ["城市", "北京", "上海"]),
        ("cp949", ["도시", "서울", "부산"]),
        ("cp1250", ["miasto", "Łódź", "Gdańsk"]),
        ("cp1251", ["город", "Москва", "Казань"]),
        ("cp1252", ["stage °C", "low", "high"]),
    ],
)
def test_code_pages(read, encoding, words):
    text = f"{words[0]},y\n" + "".join(f"{words[1 + i % 2]},{i * 1.37}\n" for i in range(60))
    assert to_csv(read(text.encode(encoding)).cells).decode() == text


def test_pounds_from_windows(read):
    text = "item,price\n" + "".join(f"large bolt,£{i * 1.37:.2f}\n" for i in range(60))
    assert to_csv(read(text.encode("cp1252")).cells).decode() == text


def test_the_encoding_may_be_named(read):
    assert read("a,y\nΔήμω,1\n".encode("cp1253"), encoding="cp1253").cells.iloc[0, 0] == "Δήμω"
    assert list(read("a,y\n1,2\n".encode("utf-8-sig"), encoding="utf-8").cells) == ["a", "y"]
    for name, message in [("klingon", "no text encoding"), ("ascii", "not all of it is in ascii")]:
        with pytest.raises(TercetError, match=message):
            read("a,y\né,1\n", encoding=name)


@pytest.mark.parametrize("units", ["deg C,mm", "[m],", ",1/s", "(%),-", "-,-"])
def test_a_row_of_units_is_skipped(read, units):
    table = read(f"air,rain\n{units}\n1.5,2\n3,4\n")
    assert (list(table.values.index), table.notes) == (
        [3, 4],
        ["Skipped row 2, which holds units."],
    )


@pytest.mark.parametrize("first", ["large,Hull", "<0.5,Hull", "unknown,", "large,Bath", "-,"])
def test_a_first_row_with_a_slip_is_not_units(read, first):
    assert len(read(f"area,town\n{first}\n1.5,Bath\n3,York\n").values) == 3


@pytest.mark.parametrize(
    "below",
    [
        "Total sales,200,380\n\nSource: head office,,\n",
        "Grand total,200,19\n",
        "Sum,200,380\nAverage,10,19\n",
        ",200,380\n",
        "\nPrinted by the office\n",
        "* provisional,,\n",
    ],
)
def test_totals_and_footnotes_are_skipped_with_a_note(read, below):
    table = read(SHOPS + below)
    assert (len(table.values), bool(table.notes)) == (20, True)


@pytest.mark.parametrize("last", ["Total,3,4", "Total,,", "\nc,,", "Mean Street,10,7", ",200,1"])
def test_a_last_row_that_may_be_data_stays(read, last):
    assert len(read(SHOPS + last).values) == 21


def test_a_sum_by_chance_is_no_total(read):
    assert len(read("firm,rank,output\nAlpha,1,2.5\nBeta,2,8.1\nTotal,3,4.4\n").values) == 3


def test_a_grade_named_average_is_no_total(read):
    rows = "Good,1\nPoor,2\nGood,3\nAverage,6\n" + "Average,4\nGood,9\n" * 3
    assert len(read("grade,faults\n" + rows).values) == 10


def test_a_firm_named_total_stays_below_several_chunks(tmp_path):
    (tmp_path / "t").write_text("firm,gain\n" + "a,2\nb,-1.99\n" * 100 + "Total,3\n")
    assert sum(len(chunk.values) for chunk in read_chunks(tmp_path / "t", cells=20)) == 201


def test_subtotals_are_skipped(read):
    block = "a,1.5\na,2\na,4\nSubtotal,7.5\n"
    assert list(read("shop,y\n" + 2 * block + "Total,15\n").values["shop"]) == ["a"] * 6


def test_totals_below_several_chunks(tmp_path):
    (tmp_path / "t").write_text("shop,y\n" + "a,2\n" * 100 + "Total,200\n\nSource: us,\n")
    assert sum(len(chunk.values) for chunk in read_chunks(tmp_path / "t", cells=20)) == 100


ODD_LINES = ["", ",,", " , ,\t", ",1,é", " a,,", '"b\nc",1,2', 'd"e,1,2', "f,1,2,", "NA,\0,null"]


@settings(max_examples=15)
@given(
    odd=st.dictionaries(st.integers(0, 299), st.sampled_from(ODD_LINES), max_size=3),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_chunks_hold_the_rows_that_the_csv_module_finds(tmp_path_factory, odd, end):
    text = end.join(["name,x,y", *(odd.get(i, f"r{i},{i},0.5") for i in range(300)), ""])
    (path := tmp_path_factory.mktemp("chunks") / "table").write_bytes(text.encode())
    chunks = read_chunks(path, cells=70, encoding="utf-8")
    found = pd.concat(chunk.cells for chunk in chunks).T.to_dict("list")
    rows = list(enumerate(csv.reader(io.StringIO(text, newline="")), start=1))[1:]
    assert found == {number: row[:3] for number, row in rows if "".join(row).strip()}


def test_a_short_row_far_down_is_refused_by_its_number(tmp_path):
    (tmp_path / "t").write_text("x,y\n" + "1,2\n" * 300 + "3\n" + "1,2\n" * 300)
    with pytest.raises(TercetError, match="row 302, which starts with '3'"):
        list(read_chunks(tmp_path / "t", cells=80))


def test_merged_cells_are_filled_down_but_not_across(read):
    sheet = book(["Trial"], ["dose", "y"], [5, 1], [None, 2], [7.5, 3], [None, 4], [None, 5])
    for area in ("A1:B1", "A3:A4", "A5:A6"):
        sheet.active.merge_cells(area)
    np.testing.assert_array_equal(read(sheet).values["dose"], [5, 5, 7.5, 7.5, np.nan])


def test_formulas_never_calculated_are_refused_where_they_are_used(read):
    rows = [["a", side, f"=B{side + 1}^2"] for side in (1, 2, 3)]
    table = read(book(["name", "side", "area"], *rows, ["Total", "=SUM(B2:B4)"])).values
    assert read_numbers(table["side"]).tolist() == [1, 2, 3]
    with pytest.raises(TercetError, match="'area' has formulas that were never calculated"):
        read_numbers(table["area"])


def rewritten(book, part, old, new):
    """The workbook's bytes, with a change to one of its parts that openpyxl cannot make."""
    book.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as before, zipfile.ZipFile(stream := io.BytesIO(), "w") as after:
        assert re.search(old, before.read(part))
        for name in before.namelist():
            content = before.read(name)
            after.writestr(name, re.sub(old, new, content) if name == part else content)
    return stream.getvalue()


def test_formulas_that_a_program_left_at_zero_are_refused_though_one_is_a_date(read):
    sheet = book(["side", "area", "due"], *([i, f"=A{i}^2", f"=A{i}+30"] for i in (2, 3, 4)))
    sheet.active["C2"].number_format = "yyyy-mm-dd"
    zeros = rewritten(sheet, "xl/worksheets/sheet1.xml", rb"<v ?/>|<v></v>", b"<v>0</v>")
    with pytest.raises(TercetError, match="'area' has formulas that were never calculated"):
        read_numbers(read(zeros).values["area"])


@pytest.mark.parametrize("number_format", [b"27", b"31", b"58"])
def test_east_asian_date_formats_are_dates(read, number_format):
    sheet = book(["x", "day"], [1, 45000])
    sheet.active["B2"].number_format = "mm-dd-yy"
    saved = rewritten(sheet, "xl/styles.xml", b'numFmtId="14"', b'numFmtId="%b"' % number_format)
    assert read(saved).values["day"].tolist() == [pd.Timestamp("2023-03-15")]


def test_a_strict_workbook_is_named(read):
    usual, strict = (
        b"schemas.openxmlformats.org/spreadsheetml/2006",
        b"purl.oclc.org/ooxml/spreadsheetml",
    )
    with pytest.raises(TercetError, match="Strict Open XML"):
        read(rewritten(book(["x"], [1]), "xl/workbook.xml", usual, strict))


@pytest.mark.parametrize("label", ["Total", None])
@pytest.mark.parametrize("sums", [(66, 132), ("=SUM(B2:B13)", "=SUM(C2:C13)")])
def test_a_workbooks_totals_are_skipped_as_a_csvs_are(read, label, sums):
    rows = [["ab"[i % 2], i or None, 2 * i or None] for i in range(12)]
    table = read(book(["shop", "units", "y"], *rows, [label, *sums]))
    assert (len(table.values), table.notes) == (12, ["Skipped row 14, which holds totals."])


def test_a_workbooks_subtotals_need_no_saved_values(read):
    block = [["a", 1], ["a", 2], ["a", 4], ["Subtotal", "=SUM(B2:B4)"]]
    assert read(book(["shop", "y"], *block, *block)).values["y"].tolist() == [1, 2, 4] * 2


def test_the_fullest_sheet_is_read_unless_one_is_named(read):
    sheets = book(["x", "y", "n"], *[[1, 2, 3]] * 20)
    sheets.active.title, data = "Summary", sheets.create_sheet("Data")
    for row in [["x", "y"], *[[1, 2]] * 60]:
        data.append(row)
    assert (len(read(sheets).values), len(read(sheets, sheet="Summary").values)) == (60, 20)
    with pytest.raises(TercetError, match="did you mean 'Data'"):
        read(sheets, sheet="data")
    with pytest.raises(TercetError, match="not a workbook"):
        read(SHOPS, sheet="Data")


def test_far_coloured_cells_are_no_part_of_the_table(read):
    sheet = book(["x", "y"], [1, 2], [3, 4])
    for cell in ("XFD1", "XFD2", "XFD1048576"):
        sheet.active[cell].fill = PatternFill("solid", "FFFF00")
    assert read(sheet).values.to_dict("list") == {"x": [1, 3], "y": [2, 4]}


def test_workbook_cells_keep_their_types(read):
    day, took = datetime.datetime(2024, 2, 1), datetime.timedelta(hours=30)
    sheet = book(
        ["x", "day", "took", "mixed", "zip"], *([1.234, day, took, m, 7] for m in (1.234, "2,5"))
    )
    for cell in ("E2", "E3"):
        sheet.active[cell].number_format = "000"
    values = read(sheet).values
    assert values.iloc[0].tolist() == [1.234, day, took, 1.234, "007"]
    assert read_numbers(values["mixed"]).tolist() == [1.234, 2.5]


def test_numbers_that_a_workbook_holds_as_text_share_a_decimal_mark(read):
    values = read(book(["a", "b", "c"], ["25.258", "1,5", 1.234])).values
    assert [read_numbers(column)[0] for _, column in values.items()] == [25258, 1.5, 1.234]


@pytest.mark.parametrize("trained", [None, ".", ","])
def test_text_among_typed_numbers_takes_the_sheets_decimal_mark(read, trained):
    sheet = book(["a", "b"], ["1.025", "1.200,5"], [950, 2.5], [1.025, 7])
    values = read(sheet, decimal_mark=trained).values
    assert read_numbers(values["a"], decimal_mark=trained).tolist() == [1025, 950, 1.025]


@pytest.mark.parametrize("separator", [";", "\t", None])
def test_a_file_with_both_decimal_marks_settles_no_third_column(read, separator):
    rows = [["count", "area", "share"], ["1.025", "593,8", "36.3%"], ["950", "7", "5%"]]
    content = "\n".join(map(separator.join, rows)) if separator else book(*rows)
    for trained in (None, "."):
        with pytest.raises(TercetError, match=r"'count' has '1\.025' in row 2"):
            read(content, decimal_mark=trained)
    assert read_numbers(read(content, decimal_mark=",").values["count"]).tolist() == [1025, 950]


def test_parquet_keeps_what_pandas_knew(read):
    months = pd.period_range("2020-01", periods=2, freq="M")
    frame = pd.DataFrame({"zip": pd.Categorical([1010, 4020]), "month": months})
    table = read(frame.set_axis(pd.Index([9, 4], name="sample")).to_parquet())
    assert [str(dtype) for dtype in table.values.dtypes] == ["category", "period[M]", "int64"]
    assert list(table.row_labels) == ["sample"]
    assert to_csv(table.cells) == b"zip,month,sample\n1010,2020-01,9\n4020,2020-02,4\n"


def test_parquet_with_views_and_nulls(read):
    columns = {"town": pa.array(["a", None], pa.string_view()), "none": pa.nulls(2)}
    pq.write_table(pa.table(columns), stream := io.BytesIO())
    assert to_csv(read(stream.getvalue()).cells) == b"town,none\na,\n,\n"


def test_parquet_with_binary_identifiers_and_nanoseconds(read):
    nanoseconds = pa.array([hour * 3600 * 10**9 + 1 for hour in (6, 9)], pa.time64("ns"))
    pq.write_table(
        pa.table({"id": [b"\x9c\xff", b"\xfe\0"], "at": nanoseconds}), stream := io.BytesIO()
    )
    table = read(stream.getvalue())
    encoder = TableEncoder.fit(table.values)
    assert "'id' is left out" in encoder.notes[0]
    assert encoder.transform(table.values).values.tolist() == [[6], [9]]
    assert to_csv(table.cells).endswith(b",09:00:00\n")


OTHER_FORMATS = {
    "JSON": b'[\n {"x": 1, "y": 2}]',
    "is JSON": b'{"x": 1}\n{"x": 2}\n',
    "ods": zipped(mimetype="application/vnd.oasis.opendocument.spreadsheet", content_xml=""),
    "zip archive": zipped(table_csv="x,y\n1,2\n"),
    "compressed": bz2.compress(b"x,y\n1,2\n"),
    "HTML": b"<html><table>",
}


@pytest.mark.parametrize("name", OTHER_FORMATS)
def test_other_formats_are_named(read, name):
    with pytest.raises(TercetError, match=name):
        read(OTHER_FORMATS[name])
