"""Cells that are mostly numbers, dates or times are read as such, or refused by name."""

import datetime
import json

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tercet.errors import TercetError
from tercet.files import read_table
from tercet.files.cells import Percent
from tercet.tabular.arguments import as_table, read_labelled
from tercet.tabular.detecting.layout import encode
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.encoding import format_1 as from_1
from tercet.tabular.encoding import format_2 as from_2

VALUES = np.random.default_rng(0).uniform(1.1, 50, 40).round(1)


def fit(cells, **others):
    """The encoder as a model file gives it back."""
    encoder = TableEncoder.fit(pd.DataFrame({"x": cells, **others}))
    assert TableEncoder.from_json(json.loads(json.dumps(encoder.to_json()))) == encoder
    return encoder


def read(encoder, *cells):
    return encoder.columns[0].read(pd.Series(cells, name="x")).tolist()


def written(usual, every_fourth=None):
    forms = [every_fourth or usual, usual, usual, usual] * 10
    return [form.format(value) for form, value in zip(forms, VALUES, strict=True)]


def days(*moments):
    return [(pd.Timestamp(each) - pd.Timestamp(0)) / pd.Timedelta(days=1) for each in moments]


@pytest.mark.parametrize(
    ("cells", "every_fourth"),
    [
        (written("$ {}", "$ -"), 0),
        (written("{} €", "-   €"), 0),
        (written("USD {}", "{} USD"), VALUES[::4]),
        (written("${}", "{}"), VALUES[::4]),
        (written("${}", "$({})"), -VALUES[::4]),
        (written("{}", "{} ± 5"), VALUES[::4]),
        (written("{} +/- 0.2 mg/dL"), VALUES[::4]),
        (written("{}", "{}*"), VALUES[::4]),
        (written("{} sq ft"), VALUES[::4]),
        (written("{} years", "1 year"), 1),
        (written("{}", "unknown"), np.nan),
        (written("{}", "{}k"), 1000 * VALUES[::4]),
        (written("${}", "${}M"), 1e6 * VALUES[::4]),
        (written("{}", "-200"), np.nan),
        (written("{}", "9999"), np.nan),
        (written("{}", "-999.9"), np.nan),
    ],
)
def test_decorated_numbers_are_numbers(cells, every_fourth):
    expected = VALUES.copy()
    expected[::4] = every_fourth
    np.testing.assert_allclose(read(fit(cells), *cells), expected)


@pytest.mark.parametrize(
    "cells",
    [
        written("{} kg", "{} g"),
        written("{} kg", "{}"),
        written("{}%", "0.3"),
        written("{}M", "950"),
        written("${}", "€{}"),
        written("{}", "<0.5"),
        written("<0.5", "{}") + list(map(str, VALUES)),
        written("{}", "about {}"),
        written("pH {}"),
        written("£{}".encode("cp1252").decode("cp1250")),
        written("{}-60"),
        [f"{5000 * i}-{5000 * i + 100000}" for i in range(40)],
        written("{}", "10²"),
        [f"{i // 12}'{i % 12}\"" for i in range(50, 90)],
        [f"{i} marca 2024" for i in range(1, 30)],
        [f"2024-W{i:02}" for i in range(1, 50)],
        [f"Mar-{i}" for i in range(10, 30)],
        *(
            list(pd.date_range("2024-01-01", periods=40, freq="9D").strftime(form))
            for form in ("%d-%b", "%b %d", "%d %m %Y", "%d/%b/%Y:%H:%M:%S")
        ),
        ["".join(chr(0x660 + int(digit)) for digit in str(i)) for i in range(10, 50)],
        [f"{i}:30" for i in range(40, 60)] + ["1:02:10"],
        [f"2024-03-{i} 10:00 CST" for i in range(10, 30)],
    ],
)
def test_quantities_that_cannot_be_read_are_refused_by_row(cells):
    with pytest.raises(TercetError, match=r"column 'x' has .* in row \d+"):
        fit(cells)
    assert fit(pd.Categorical(cells * 2)).columns[0].kind == "category"


@pytest.mark.parametrize(
    "labels",
    [
        [f"LOT {i}" for i in range(40)],
        [f"{i}{seat}" for i in range(1, 9) for seat in "ABCDEF"],
        [f"555-{i:04}" for i in range(40)],
        [f"{980 + i}-{500 * i:05}" for i in range(40)],
        [f"E{i}.9" for i in range(10, 50)],
        [
            f"{i} {street} Road"
            for i in range(1, 9)
            for street in ("Mill", "Ash", "Elm", "Oak", "Hay")
        ],
        ["0_no"] * 20 + ["1_yes"],
        ["0-17", "18-39", "40-64", "65+", "unknown"],
    ],
)
def test_labels_with_digits_stay_categories(labels):
    assert fit(labels * 2).columns[0].kind == "category"


@pytest.mark.parametrize("code", [99, -999])
def test_nines_far_from_a_few_grades_are_gaps(code):
    np.testing.assert_array_equal(read(fit([1, 2, 5, code] * 9), 5, code), [5, np.nan])


@pytest.mark.parametrize(
    "values",
    [
        [0] * 9 + [*(VALUES + 1000)],
        [365] * 9 + [1, 3, 7, 28] * 9,
        [-200, *VALUES],
        [9, 19, 99] * 9,
        [0, 0, 99] * 9,
    ],
)
def test_zero_a_setting_and_a_lone_outlier_are_no_sentinels(values):
    assert read(fit(values), *values) == values


@pytest.mark.parametrize(
    ("cells", "kind", "hours"),
    [
        (["08:00", "17:45"], "time of day", [8, 17.75]),
        (["00.00.00", "13.30.00"], "time of day", [0, 13.5]),
        (["12:30 AM", "1:15 p.m."], "time of day", [0.5, 13.25]),
        ([datetime.time(6), datetime.time(7, 15)], "time of day", [6, 7.25]),
        (["0:36:00", "30:00:00"], "duration", [0.6, 30]),
        (["0 days 00:36:00", "1 day, 6:00:00"], "duration", [0.6, 30]),
        (["1:12.0", "12:00.0"], "duration", [0.02, 0.2]),
        (list(pd.to_timedelta([0.6, 30], "h")), "duration", [0.6, 30]),
    ],
)
def test_times(cells, kind, hours):
    encoder = fit(cells)
    assert (encoder.columns[0].kind, read(encoder, *cells)) == (kind, pytest.approx(hours))


def test_midnight_is_near_the_minute_before():
    encoder = fit([f"{hour}:00" for hour in range(24)])
    before, after = encoder.transform(pd.DataFrame({"x": ["23:59", "0:00"]})).values
    np.testing.assert_allclose(before[1:], after[1:], atol=0.01)


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        *((cell, "1955-03-14") for cell in ("14/03/55", "14-Mar-55", "14.03.55", "Mar 14, 55")),
        *((cell, "2010-04-01") for cell in ("Apr-10", "2010Q2", "Q2 2010", "04/2010", "2010-04")),
        ("Fri, 1 Mar 2024 10:00:00 +0200", "2024-03-01 08:00"),
        ("2024-03-01 10:00 GMT+0200", "2024-03-01 08:00"),
        ("2024-03-01 10:00 UTC-5", "2024-03-01 15:00"),
        ("1. März 2024", "2024-03-01"),
        ("2024年3月1日", "2024-03-01"),
        ("20240301T103000", "2024-03-01 10:30"),
    ],
)
def test_dates(cell, moment):
    assert read(fit([cell, "1960-01-01"]), cell) == pytest.approx(days(moment), abs=1e-9)


@pytest.mark.parametrize("dtype", ["Int64", "float64", "str"])
def test_numbers_that_all_spell_dates_are_dates(dtype):
    cells = pd.Series([20231231, 20240101, 20240229, None], dtype="Int64").astype(dtype)
    found = fit(cells).columns[0].read(cells)
    np.testing.assert_array_equal(found, [*days("2023-12-31", "2024-01-01", "2024-02-29"), np.nan])
    assert fit([20231231, 20240101, 20240229, 20245000]).columns[0].kind == "number"


@pytest.mark.parametrize(
    ("first", "last"), [(1940, 1999), (1995, 2024), (2024, 2035), (1925, 1999)]
)
def test_a_run_of_two_digit_years_stays_whole(first, last):
    cells = [f"14/03/{year % 100:02}" for year in range(first, last + 1)]
    assert read(fit(cells), cells[0], cells[-1]) == days(f"{first}-03-14", f"{last}-03-14")


def test_the_decimal_mark_of_training_holds_unless_new_cells_prove_another():
    german = fit(["1.200", "950"], other=["0,5", "1,5"])
    assert "'x' (decimal comma)" in german.notes[-1]
    assert read(german, "2.400") + read(german, "2,400") == [2400, 2.4]
    assert read(german, "2.400", "1.5") + read(german, 2.401) == [2.4, 1.5, 2.401]


def test_a_decimal_comma_among_decimal_points_gets_a_note():
    assert "'x' alone, a comma" in fit(["3", "14,15"], other=["0.5", "1.5"]).notes[0]
    assert len(fit(["3", "14,15"], other=["0,5", "1,5"]).notes) == 1


@pytest.mark.parametrize(("form", "other"), [("{} kg", "3 g"), ("${}", "€3"), ("{}%", "%")])
def test_a_known_unit_is_taken_off_and_no_other(form, other):
    encoder = fit(written(form))
    assert read(encoder, form.format(2.5), "7") == [2.5, 7]
    with pytest.raises(TercetError, match=r"row 1, which is not a number"):
        read(encoder, form.format(2.5), other)


def test_a_percentage_is_never_taken_for_a_fraction():
    percent, bare = fit(written("{}%")), fit(VALUES / 100)
    assert read(percent, "0.5%") + read(percent, 32.2) == [0.5, 32.2]
    with pytest.raises(TercetError, match="may be a fraction"):
        percent.transform(pd.DataFrame({"x": [0.322]}))
    with pytest.raises(TercetError, match="not a number without a unit"):
        read(bare, "32.2%")


def test_one_frequent_level_stays_apart_from_those_seen_once():
    encoder = fit(["none"] * 9 + ["scratched", "dented"])
    assert encoder.transform(pd.DataFrame({"x": ["none", "dented"]})).values.tolist() == [[1], [0]]


def test_a_word_processors_marks_make_no_new_level():
    encoder = fit(["St John's", "Stoke-on-Trent"] * 2)
    typed = ["St John\N{RIGHT SINGLE QUOTATION MARK}s", "Stoke\N{EN DASH}on\N{EN DASH}Trent"]
    assert encoder.transform(pd.DataFrame({"x": typed})).values.tolist() == [[0], [1]]


def test_levels_seen_once_are_not_saved():
    encoder = fit(["Bath", "York"] * 9 + ["Ann's flat", "Bob's barn"])
    assert "'s " not in json.dumps(encoder.to_json())
    once, never = encoder.transform(pd.DataFrame({"x": ["Ann's flat", "Hull"]})).values
    assert once.tolist() == never.tolist() == [0.5, 0.5]


def test_arrow_and_lazy_tables():
    towns = pa.array(["a", "b", "a"], pa.string_view())
    table = pa.table({"town": towns, "none": pa.nulls(3), "x": [1.5, 2, 4]})
    for X in (table, table.to_pandas(types_mapper=pd.ArrowDtype), pl.from_arrow(table).lazy()):
        values = TableEncoder.fit(X).transform(as_table(X)).values
        assert values.tolist() == [[0, 1.5], [1, 2], [0, 4]]


def test_the_fits_notes_say_how_the_columns_were_read():
    X = pd.DataFrame({"wet": written("{}%"), "day": ["13/01/2024", "14/01/2024"] * 20})
    notes = encode(read_labelled(X, VALUES, None, None))[0].notes
    assert "The fit reads 'wet' (in '%') as a number, and 'day' (day first) as a date." in notes


def test_batches_are_found_though_some_have_one_row():
    batch = np.r_[np.arange(12).repeat(4), 12, 13]
    X = pd.DataFrame({"batch": [f"b{i}" for i in batch], "purity": VALUES[batch]})
    table, _ = encode(read_labelled(X, np.arange(50.0), None, None))
    assert (table.groups.column, len(table.groups.labels)) == ("batch", 14)


def format_1(**column):
    if column["type"] != "category":
        column |= {"averages": [0.0], "gap_share": 0.0, "only_value": None}
    data = {"columns": [{"name": "x", **column}], "input_names": ["x"], "named": True, "notes": []}
    return TableEncoder.from_json(
        TableEncoder.from_json(from_2.migrate_encoder(from_1.migrate_encoder(data))).to_json()
    )


def test_models_of_format_1_read_as_they_were_trained():
    towns = format_1(type="category", levels=["a", "b", "c"], counts=[5, 4, 1])
    values, unknown = towns.transform(pd.DataFrame({"x": ["b", "c", "d"]}))
    assert (values.tolist(), unknown.sum()) == ([[0, 1], [0, 0], [0.5, 0.4]], 1)

    bare, percent, thousands = (format_1(type="number", unit=u, words=[]) for u in ("", "%", "k"))
    cell = pd.Series([Percent(32.2)], dtype=object)
    assert [each.columns[0].read(cell)[0] for each in (bare, percent)] == [0.322, 32.2]
    assert read(thousands, "20.8k") + read(bare, pd.Period("1971-01")) == [20.8, 12]

    dates = format_1(type="date", seasons=[], order="day first")
    found = read(dates, "14/03/55", "2024-03-01 10:00 GMT+0200", "13-Mar-40")
    assert found == pytest.approx(days("2055-03-14", "2024-03-01 12:00", "2040-03-13"), abs=1e-9)


def save_text(table, path, separator, mark, thousands, date_format, encoding):
    def number(value):
        text = f"{value:,.3f}".rstrip("0").rstrip(".")
        return text.translate({ord(","): thousands, ord("."): mark})

    text = table.assign(
        mass=table["mass"].map(number, na_action="ignore"),
        wet=table["wet"].map(number) + "%",
        day=table["day"].dt.strftime(date_format),
    )
    text.to_csv(path, sep=separator, index=False, encoding=encoding)


def save_workbook(table, path):
    book = openpyxl.Workbook()
    book.active.append(list(table.columns))
    for row in table.assign(wet=table["wet"] / 100).itertuples(index=False):
        book.active.append([None if pd.isna(cell) else cell for cell in row])
        book.active.cell(book.active.max_row, 2).number_format = "0.0%"
    book.save(path)


@settings(max_examples=8)
@given(
    seed=st.integers(0, 999),
    separator=st.sampled_from(",;\t|"),
    marks=st.sampled_from([(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", " ")]),
    date_format=st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_one_table_in_many_forms_is_encoded_alike(
    tmp_path_factory, seed, separator, marks, date_format, encoding
):
    rng, rows, folder = np.random.default_rng(seed), 30, tmp_path_factory.mktemp("forms")
    table = pd.DataFrame(
        {
            "mass": np.append(rng.lognormal(5, 3, rows - 1).round(3), np.nan),
            "wet": rng.uniform(0, 60, rows).round(1),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=rows), "D"),
            "start": [datetime.time(*rng.integers([24, 60])) for _ in range(rows)],
            "town": rng.choice(["Köln", "Málaga", "Bath, Avon"], rows),
            "sold": rng.random(rows) < 0.5,
        }
    )
    save_text(table, folder / "text", separator, *marks, date_format, encoding)
    save_workbook(table, folder / "xlsx")
    table.to_parquet(folder / "parquet")
    text, sheet, parquet = (
        read_table(folder / name).values for name in ("text", "xlsx", "parquet")
    )

    expected = TableEncoder.fit(table).transform(table).values
    for train, new in [(text, sheet), (text, parquet), (sheet, text), (parquet, parquet)]:
        np.testing.assert_allclose(TableEncoder.fit(train).transform(new).values, expected)


def test_another_columns_decimal_comma_settles_three_digits():
    table = pd.DataFrame({"a": ["1,5", "2,5", "3,5"], "b": ["1,234", "2,345", "3,456"]})
    assert TableEncoder.fit(table).transform(table).values[:, 1].tolist() == [1.234, 2.345, 3.456]
