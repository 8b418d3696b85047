"""Where a table starts: below any preamble, and never below rows of its own."""

import openpyxl
import pytest

from tercet.errors import TercetError
from tercet.files import read_table
from tercet.files.numbers import read_numbers

NAMES = ["site", "depth", "flow", "heat"]
ROWS = [["ab"[i % 2], f"{i}.5", str(7 * i), f"{20 - i}.25"] for i in range(12)]
PREAMBLES = {
    "none": [],
    "a title of as many words": ["Flow at two sites", ""],
    "prose": ["Mill Lane", "A star means estimated, a dash missing, and a hash new.", "Units vary"],
    "an open quotation mark": ['"Best" gauge, 6" bore', ""],
    "comments": ["# flow, depth, heat, site", "#", "# checked by 2 people"],
    "more settings than rows": ["EXPORT", "", *(f"Setting {i} : on" for i in range(900)), ""],
    "settings right above": [f"* Gain {i} = {i}" for i in range(80)] + ["[Results]"],
    "settings in cells": [
        ["Operator", "Ann"],
        *([f"Gain {i}", ["on", "3"][i % 2]] for i in range(150)),
    ],
    "numbers in cells": [*([f"Gain {i}", str(i)] for i in range(150)), ""],
    "a small, wider table": [list("uvwxyz"), list("123456"), list("654321"), ""],
}


@pytest.fixture
def read(tmp_path):
    def read(rows, separator=",", **options):
        """A row is a line of text or a list of cells. With no separator, it goes in a workbook."""
        rows = [[row] if isinstance(row, str) else row for row in rows]
        if separator is None:
            book = openpyxl.Workbook()
            for row in rows:
                book.active.append(row)
            book.save(tmp_path / "table")
        else:
            (tmp_path / "table").write_text("".join(separator.join(row) + "\n" for row in rows))
        return read_table(tmp_path / "table", **options)

    return read


def assert_is_whole(table, first_row):
    assert list(table.values.columns) == NAMES
    assert table.cells.to_numpy().tolist() == ROWS
    assert table.values.index[0] == first_row


@pytest.mark.parametrize("separator", [",", "\t", "   ", None])
@pytest.mark.parametrize("kind", PREAMBLES)
def test_a_table_is_found_below_any_preamble(read, kind, separator):
    above = PREAMBLES[kind]
    table = read([*above, NAMES, *ROWS], separator)
    assert_is_whole(table, len(above) + 2)
    assert table.notes == [
        f"Skipped the text above row {len(above) + 1}, where the table starts."
    ] * bool(above)


def test_decimal_commas_below_a_long_preamble(read):
    rows = [[cell.replace(".", ",") for cell in row] for row in ROWS]
    table = read([*PREAMBLES["more settings than rows"], [*NAMES, ""], *rows], "\t")
    assert read_numbers(table.values["heat"]).tolist() == [20.25 - i for i in range(12)]


@pytest.mark.parametrize(
    "table",
    [
        [["town", "2023", "2024"], *[["a", "1", "2"]] * 3],
        [["town", "shop", "till"], *[list("abc")] * 3],
    ],
)
def test_names_that_are_numbers_or_stand_above_text(read, table):
    found = read([*([f"Gain {i}", "on"] for i in range(80)), "", *table])
    assert (list(found.values.columns), len(found.values)) == (table[0], 3)


@pytest.mark.parametrize("separator", [",", None])
@pytest.mark.parametrize("place", [0, 1, 2, 6])
@pytest.mark.parametrize("set_off", [False, True])
def test_a_row_of_words_among_the_data_starts_no_table(read, separator, place, set_off):
    odd = [""] * (set_off and place > 0) + [["c", "dry", "lost", "broken"]]
    table = read([NAMES, *ROWS[:place], *odd, *ROWS[place:]], separator)
    assert (list(table.values.columns), len(table.values), table.notes) == (NAMES, 13, [])


def test_a_summary_below_a_table_never_takes_its_place(read):
    rows = [NAMES, *ROWS, "", ["least", "most"], ["0", "77"], ["9", "20"]]
    with pytest.raises(TercetError, match=r"row 15.*--header-row"):
        read(rows)


@pytest.mark.parametrize("separator", [",", " ", None])
def test_header_row_settles_the_rest(read, separator):
    rows = [list("wxyz"), *ROWS, NAMES, *ROWS]
    assert len(read(rows, separator).values) == 25
    assert_is_whole(read(rows, separator, header_row=14), 15)
    assert read([NAMES, *ROWS], separator, header_row=0).values.shape == (13, 4)
    for row in (2, 99):
        with pytest.raises(TercetError, match=f"row {row}, which is empty"):
            read(["Title", "", NAMES, *ROWS], separator, header_row=row)


@pytest.mark.parametrize("row", [["5s", "15n", "8n", "6n"], ["", "m", "l/s", "°C"]])
def test_a_row_of_formats_or_units_is_skipped(read, row):
    assert_is_whole(read([NAMES, row, *ROWS]), 3)


def test_units_that_are_typed_in_the_first_row_alone_leave_it_data(read):
    assert len(read([NAMES, ["c", "5m", "8l", "6C"], *ROWS]).values) == 13


def test_aligned_text_with_units_marks_and_remarks(read):
    rows = [*ROWS[:-2], ["a", "1.5*", "2", "3.5#", "Not checked"], ["b", "2", "---", "4", "Draft"]]
    table = read([*PREAMBLES["prose"], NAMES, ["", "m", "l/s", "C"], *rows], "   ")
    numbers = [read_numbers(table.values[name])[-2] for name in NAMES[1:]]
    assert (numbers, len(table.values)) == ([1.5, 2, 3.5], 12)
    assert "such as 'Not checked' in row 16" in table.notes[-1]


@pytest.mark.parametrize("last", [["New", "York", "1", "2", "3"], ["a", "1", "2", "3", "kg"]])
def test_a_shifted_value_or_a_unit_is_no_remark(read, last):
    with pytest.raises(TercetError, match=r"row 14.* has 5 cells"):
        read([NAMES, *ROWS, last], " ")


def test_a_name_that_is_used_again_is_numbered(read):
    table = read([["gene", "x", "gene", "gene.1", "gene"], list("a1bcd")])
    assert list(table.values.columns) == ["gene", "x", "gene.2", "gene.1", "gene.3"]
    assert list(table.cells.columns) == ["gene", "x", "gene", "gene.1", "gene"]
    assert table.notes == ["Names that are used again are numbered: 'gene.2', 'gene.3'."]


@pytest.mark.parametrize(
    ("first", "is_data"),
    [
        (["Ann", "3", "9", "4"], True),
        (["Ann", "3.5", "", "4"], True),
        (["name", "2022", "2023", "2024"], False),
        (["name", "400.5", "401", "401.5"], False),
        (["name", "age", "3", "1"], False),
    ],
)
def test_a_first_row_of_data_is_not_taken_for_names(read, first, is_data):
    assert len(read([first, *ROWS]).values) == 12 + is_data


def test_a_date_above_dates_is_no_name(read):
    assert len(read([[f"2024-01-0{day}", "3", "4"] for day in (1, 2, 3)]).values) == 3
