import datetime
import decimal
import gzip
import io
import sys

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tercet.errors import TercetError
from tercet.files import read_chunks, read_table, to_csv, workbook
from tercet.files.limits import MAX_COLUMNS
from tercet.files.numbers import read_numbers

CLEAN = "town,area,price\nKöln,50.5,1200\nMálaga,61.25,210000\nKöln,7,950\n"
SEMICOLONS = "town;area;price\nKöln;50,5;1.200\nMálaga;61,25;210.000\nKöln;7;950\n"


@pytest.fixture
def save(tmp_path):
    def save(content, encoding="utf-8"):
        path = tmp_path / "table"
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save


def assert_is_clean(table):
    assert list(table.values.columns) == ["town", "area", "price"]
    assert list(table.values["town"]) == ["Köln", "Málaga", "Köln"]
    np.testing.assert_array_equal(read_numbers(table.values["area"]), [50.5, 61.25, 7])
    np.testing.assert_array_equal(read_numbers(table.values["price"]), [1200, 210000, 950])


def as_workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


SAVED = {
    "clean": CLEAN,
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": "  town   area   price\n  Köln   50.5    1200\nMálaga  61.25  210000\nKöln 7 950\n",
    "aligned, decimal commas": SEMICOLONS.replace(";", "  "),
    "padded": CLEAN.replace(",", ", "),
    "decimal commas": SEMICOLONS,
    "euros": SEMICOLONS.replace("0\n", "0 €\n"),
    "thousands commas": CLEAN.replace("1200", '"1,200"').replace("210000", '"210,000"'),
    "title": "Homes, by town\n\n" + CLEAN,
    "title in a sheet": "Homes,,\n,,\n" + CLEAN,
    "export details": "Exported,2024-01-31\nRows,3\n\n" + CLEAN,
    "group headings": "where,what,\n" + CLEAN,
    "comments": "# Homes, flats, farms\n# 2024\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "empty rows": "\n" + CLEAN.replace("1200\n", "1200\n\n  \n") + ",,\n,,\n",
    "last separator": CLEAN.replace("\n", ",\n"),
    "last separator below the header": CLEAN.replace("0\n", "0,\n"),
    "totals": CLEAN + "Total,,212150\n",
}


@pytest.mark.parametrize("way", SAVED)
def test_text_as_people_save_it(save, way):
    assert_is_clean(read_table(save(SAVED[way])))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("padding", ["", " "])
def test_encodings(save, encoding, padding):
    assert_is_clean(read_table(save(CLEAN + padding, encoding)))


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        *((word, "cp1252") for word in ["São Paulo", "°C", "µm", "€", "Köln", "Größe"]),
        ("Москва", "utf-8"),
        ("\N{MINUS SIGN}0.4", "utf-8"),
        ("Ko\N{COMBINING DIAERESIS}ln", "utf-8"),
        ("Ä€§§", "utf-8"),
    ],
)
@pytest.mark.parametrize("rows", [1, 200])
def test_letters_survive_however_few(save, word, encoding, rows):
    table = read_table(save("name,x\n" + f"{word},1.5\n" * rows, encoding))
    assert set(table.cells["name"]) == {word}
    assert f"a {word}" in read_table(save(f"a {word},x\n" + "2,1.5\n" * rows, encoding)).cells


def test_plain_ascii_gets_no_note_and_may_go_on_as_utf_8(save, monkeypatch):
    monkeypatch.setattr("tercet.files.reading._HEAD_BYTES", 64)
    table = read_table(save("name,x\n" + "Bath,1.5\n" * 50 + "Köln,2\n"))
    assert (table.cells["name"].iloc[-1], table.notes) == ("Köln", [])


def test_a_code_page_gets_a_note(save):
    table = read_table(save("name,x\n" + "Москва" + ",1.5\n", "cp1251"))
    assert table.values.to_dict("list") == {"name": ["Москва"], "x": ["1.5"]}
    assert "--encoding" in table.notes[0]


@pytest.mark.parametrize("name", ["temp", "floor area"])
@pytest.mark.parametrize("mark", [".", ","])
def test_a_lone_column_is_not_split(save, name, mark):
    table = read_table(save(f"{name}\n1{mark}5\n2{mark}25\n"))
    np.testing.assert_array_equal(read_numbers(table.values[name]), [1.5, 2.25])


def test_a_lone_column_may_have_spaces_in_its_cells(save):
    days = ["2024-01-01 10:00", "2024-01-02 11:00", "2024-01-03 11:00"]
    assert read_table(save("\n".join(["day", *days]))).values.to_dict("list") == {"day": days}


def test_years_may_be_names(save):
    table = read_table(save("town,2023,2024\nBath,1,2\nYork,3,4\n"))
    assert list(table.values.columns) == ["town", "2023", "2024"]


def test_aligned_text_may_have_spaces_in_its_cells(save):
    table = read_table(save("town      floor area\nNew York  50\nBath      61\nSan Luis  7\n"))
    assert table.values.to_dict("list") == {
        "town": ["New York", "Bath", "San Luis"],
        "floor area": ["50", "61", "7"],
    }


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("", ["column1", "column2", "column3"]),
        ("400 410 fat\n", ["400", "410", "fat"]),
        ("0 1 2\n", ["0", "1", "2"]),
    ],
)
def test_numbers_in_the_first_row(save, header, names):
    table = read_table(save(header + "1 0.5 3 \n2 0.7 4 \n"))
    assert list(table.values.columns) == names
    assert len(table.values) == 2


def test_a_last_row_that_only_says_total_is_data(save):
    assert len(read_table(save("brand,price\nShell,1.8\nEsso,1.7\nTotal,1.9\n")).values) == 3


def test_rows_are_numbered_as_in_a_spreadsheet(save):
    assert list(read_table(save("Title\n\nx,y\n1,2\n\n3,4\n")).values.index) == [4, 6]


def test_chunks_share_the_files_decimal_mark(save):
    path = save("x;y\n1,5;1\n" + "1.234;2\n" * 49)
    chunks = list(read_chunks(path, cells=4))
    assert len(chunks) > 1
    numbers = np.concatenate([read_numbers(chunk.values["x"]) for chunk in chunks])
    np.testing.assert_array_equal(numbers, [1.5] + [1234] * 49)
    assert chunks[-1].cells["x"].iloc[-1] == "1.234"


def test_cells_come_out_as_they_went_in(save):
    text = 'code, Name ,x\n007, Male,1.50\nNA,"a ""b"",\nc",1e3\n'
    assert to_csv(read_table(save(text)).cells).decode() == text


def test_a_workbook_with_notes_a_title_and_a_margin(save):
    rows = [["town", "area", "price"], ["Köln", 50.5, 1200], ["Málaga", 61.25, 210000]]
    rows = [["Homes"], [], *([None, *row] for row in [*rows, ["Köln", 7, 950]])]
    table = read_table(save(as_workbook(Notes=[["Read me"]], Homes=rows)))
    assert_is_clean(table)
    assert "'Homes'" in table.notes[0]


def test_workbook_cells_become_plain_text(save):
    rows = [["code", "day", "x"], ["007", datetime.date(2024, 1, 31), 1.234], ["8", None, None]]
    table = read_table(save(as_workbook(Sheet=rows)))
    assert to_csv(table.cells) == b"code,day,x\n007,2024-01-31,1.234\n8,,\n"


def test_parquet_keeps_types_and_digits(tmp_path):
    columns = {
        "id": [2**60 + 1, None],
        "cost": [decimal.Decimal("1.50"), None],
        "day": [datetime.date(2024, 1, 31), None],
        "tags": [[1, 2], None],
        "town": pa.array(["=Bath", None]).dictionary_encode(),
        "sold": [True, None],
    }
    pq.write_table(pa.table(columns), tmp_path / "t")
    table = read_table(tmp_path / "t")
    assert table.values["day"].dtype.kind == "M"
    assert to_csv(table.cells, header=False).decode().splitlines() == [
        f'{2**60 + 1},1.50,2024-01-31,"[1, 2]",\'=Bath,True',
        ",,,,,",
    ]


class Pipe(io.BytesIO):
    """As on Windows, it claims that it can seek."""

    def seek(self, *where):
        raise OSError("a pipe cannot seek")


@pytest.mark.parametrize("kind", ["csv", "parquet", "xlsx"])
def test_standard_input(monkeypatch, kind):
    frame = pd.read_csv(io.StringIO(CLEAN)).set_axis([5, 3, 9])
    sheet = as_workbook(Sheet=[list(frame), *frame.to_numpy().tolist()])
    content = {"csv": CLEAN.encode(), "parquet": frame.to_parquet(), "xlsx": sheet}[kind]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Pipe(content)))
    assert_is_clean(read_table("-"))


REFUSED = {
    "is empty": " \n\n",
    "names but no rows": "x,y\n",
    "row 2, .* has 3 cells but the header has 2": "x,y\n1,2,3\n4,5,6\n",
    "row 3, .* has 3 cells but the header has 2": "x,y\n1,2\n4,5,6\n7,8\n",
    "row 4, .* has 1 cell but the header has 2": "x,y\n1,2\n3,4\n5",
    "row 3 has a quotation mark that is not closed": 'x,y\n1,a\n2,"b\n3,c\n',
    "'1.200' in row 2, where '.' may mark decimals or thousands": "x;y\n1.200;3\n950;4\n",
    f"the limit is {MAX_COLUMNS:,}": "x," * MAX_COLUMNS + "y\n",
    "compressed": gzip.compress(CLEAN.encode()),
    "old or password-protected": b"\xd0\xcf\x11\xe0" + bytes(99),
    "not an xlsx workbook": as_workbook(Sheet=[["x"], [1]])[:999],
    "damaged Parquet": pd.DataFrame({"x": [1]}).to_parquet()[:-20],
    "not text": bytes(range(256)) * 9,
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_file_and_the_cause(save, message):
    with pytest.raises(TercetError, match=f"cannot read .*table: .*{message}"):
        read_table(save(REFUSED[message]))


def test_a_workbook_that_unpacks_past_the_limit(save, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(TercetError, match="the limit is 1,000"):
        read_table(save(as_workbook(Sheet=[["x"], [1]])))
