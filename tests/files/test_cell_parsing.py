import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tercet.errors import TercetError
from tercet.files.cells import read_booleans
from tercet.files.dates import read_dates
from tercet.files.names import find_columns
from tercet.files.numbers import read_limits, read_numbers

MINUS, THIN_SPACE = "\N{MINUS SIGN}", "\N{NARROW NO-BREAK SPACE}"


def column(*cells):
    return pd.Series(cells, name="size", index=range(2, 2 + len(cells)))


@pytest.mark.parametrize(
    "cells",
    [
        ("1234.5", "-2000"),
        (" +1234.5 ", "-2e3"),
        ("1,234.5", "-2,000"),
        ("1.234,5", "-2.000"),
        ("1234,5", "-2000"),
        (f"1{THIN_SPACE}234,5", f"{MINUS}2 000"),
        ("1'234.5", "(2'000)"),
        ("\N{FULLWIDTH DIGIT ONE}234.5", "2000-"),
        ("$1,234.50", "-$2,000"),
        ("1.234,50 €", "-2.000 €"),
        ("1234.5 m2", "-2000 m2"),
        (1234.5, "-2000"),
    ],
)
def test_spellings_of_numbers(cells):
    np.testing.assert_array_equal(read_numbers(column(*cells)), [1234.5, -2000])


@pytest.mark.parametrize(
    "cells",
    [
        ("<0.5", "7.25", ">1000", ""),
        ("≤ 0,5 mg", "7,25 mg", "≥1.000 mg", "n/a"),
        ("<=$0.5", "$7.25", ">= $1,000", None),
        ("< 0.5", 7.25, "> 1e3", np.nan),
    ],
)
def test_limits_give_their_number_and_side(cells):
    values, side = read_limits(column(*cells))
    np.testing.assert_array_equal(values, [0.5, 7.25, 1000, np.nan])
    assert (side.tolist(), side.dtype) == ([-1, 0, 1, 0], np.int8)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5))
def test_numbers_keep_every_digit(numbers):
    np.testing.assert_array_equal(read_numbers(column(*map(repr, numbers), "n/a"))[:-1], numbers)


@pytest.mark.parametrize("gap", ["", " ", "NA", "n/a", "NaN", "null", "?", "-", "#DIV/0!", None])
def test_gaps(gap):
    np.testing.assert_array_equal(read_numbers(column("1.5", gap)), [1.5, np.nan])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("1", "about 3"), "'size' has 'about 3' in row 3, which is not a number"),
        (("1", "-inf"), "row 3, which is not finite"),
        (("1", "1e999"), "row 3, which is not finite"),
        ((1.0, np.inf), "row 3, which is not finite"),
        (("12", "1,234"), "'1,234' in row 3, where ',' may mark decimals or thousands"),
        (("5 kg", "300 g"), "not a number"),
    ],
)
def test_bad_numbers_are_named_with_their_row(cells, message):
    with pytest.raises(TercetError, match=message):
        read_numbers(column(*cells))


@pytest.mark.parametrize(
    "cells",
    [
        ("2024-01-31", "2024-02-01"),
        ("2024/1/31", "2024/2/1"),
        ("2024.01.31", "2024.02.01"),
        ("31/01/2024", "01/02/2024"),
        ("1/31/2024", "2/1/2024"),
        ("1/31/24 0:00", "2/1/24 12:00 AM"),
        ("31.01.2024", "1.2.2024"),
        ("31-01-2024", "01-02-2024"),
        ("31 Jan 2024", "February 1, 2024"),
        ("31-Jan-24", "Feb 2024"),
        ("2024-01-31T01:00:00+01:00", "2024-02-01T00:00:00Z"),
        ("2024-01-31", "2024-02"),
        tuple(pd.to_datetime(["2024-01-31", "2024-02-01"])),
    ],
)
def test_spellings_of_dates(cells):
    np.testing.assert_array_equal(read_dates(column(*cells)), [19753, 19754])


def test_day_and_month_are_never_guessed():
    unclear = column("03/03/1970", "01/02/1970")
    with pytest.raises(TercetError, match="'01/02/1970' in row 3, which may be day first or month"):
        read_dates(unclear)
    assert read_dates(unclear, "day first")[1] == 31
    assert read_dates(unclear, "month first")[1] == 1


@pytest.mark.parametrize("other", ["1/31/2024", "1/31/2024 3:00 PM", "2024-02-30", "soon", "45000"])
def test_a_cell_that_is_no_date_in_the_columns_order_is_refused(other):
    with pytest.raises(TercetError, match="row 3, which is not a date"):
        read_dates(column("31/01/2024", other))


def test_a_word_among_truth_values_is_refused():
    with pytest.raises(TercetError, match="'maybe' in row 3"):
        read_booleans(column("yes", "maybe"))


def test_names_that_differ_only_in_case_stay_apart():
    assert find_columns(["t", "T"], ["T", "t"]) == [1, 0]
    with pytest.raises(TercetError, match="no column 't'"):
        find_columns(["t", "T"], ["T"])
    with pytest.raises(TercetError, match="2 columns named 'ab'"):
        find_columns(["ab"], ["Ab", "AB"])


def test_a_missing_name_gets_a_suggestion_and_the_list():
    with pytest.raises(TercetError, match=r"'prise' \(did you mean 'Price'\?\).*'area', 'Price'"):
        find_columns(["prise"], ["area", "Price"])
