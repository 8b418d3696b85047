"""Decide from its training cells which kind of column each one is, and fit it.

One rule holds: cells that are mostly numbers, dates or times are read as such, or refused by row.
"""

from dataclasses import replace
from typing import Literal, TypeVar

import numpy as np
import pandas as pd

from tercet.errors import TercetError
from tercet.files import dates
from tercet.files.cells import (
    TRUTH_WORDS,
    Uncalculated,
    as_text,
    is_gap,
    lacks_value,
    read_booleans,
)
from tercet.files.frames import without_arrow_types
from tercet.files.names import quote
from tercet.files.numbers import Parsed, parse_numbers, parse_plain_numbers, read_numbers
from tercet.files.numerals import are_outline_numbers
from tercet.files.patterns import contains, starts_with
from tercet.files.times import parse_hours, read_times
from tercet.tabular.encoding.categories import fit_category
from tercet.tabular.encoding.clock import Clock
from tercet.tabular.encoding.columns import Boolean, Column, Date, Measured, Number, Time
from tercet.tabular.encoding.lookalikes import REMEDY, are_grades, looks_measured, refuse_unreadable
from tercet.tabular.encoding.markers import find_far_value

SEASON_DAYS = {"year": 365.2425, "week": 7.0, "day": 1.0}

_STRAY_SHARE = 0.1  # up to this share of a column's cells, words are strays among its numbers
_FEW_VALUES = 12  # a column with no more whole numbers than this counts or grades something
_FEW_WORDS = 3
_IDENTIFIER_SHARE = 0.9
_LEAST_CYCLES = 1.5
_HOURS_A_DAY = 24.0
_EARLIEST_CLOCK = 5.0  # hours; times that all lie below it are called durations
_YEARS_BEFORE = 50  # how far before training's first decade a later two-digit year may lie

Far = Literal["by its look", "as a reading", "as any other"]
M = TypeVar("M", bound=Measured)


def fit_column(
    cells: pd.Series, notes: list[str], decimal_mark: str | None = None, far: Far = "by its look"
) -> Column | None:
    """Fit one column, or give None if it is left out. Appends to `notes` what users should know.

    Notes are saved with the model, so they name no row and quote no cell that stands alone.

    Args:
        decimal_mark: The one that the rest of the table shows.
        far: How to take a value that recurs far from all others.
    """
    cells = without_arrow_types(cells)
    name, dtype = str(cells.name), cells.dtype
    number = Number(name, (), 0.0, None, decimal_mark=decimal_mark)
    if cells.isna().all():
        return _leave_out(name, "it is empty", notes)
    if dtype.kind == "b":
        return _measure(Boolean(name, (), 0.0, None), read_numbers(cells))
    if dtype.kind in "iuf":
        return _fit_plain(cells, number, notes, far)
    if dtype.kind == "m":
        return _fit_time(name, read_times(cells), may_be_clock=False)
    if dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype):
        return _fit_date(Date(name, (), 0.0, None), cells)
    first = cells.iloc[cells.notna().argmax()]
    if dtype.kind == "c" or not (pd.api.types.is_scalar(first) or isinstance(first, Uncalculated)):
        raise TercetError(
            f"column {quote(name)} holds values such as {quote(first)}; "
            "a cell must be one real number, text, date or truth value"
        )
    if isinstance(dtype, pd.CategoricalDtype):
        return _fit_labels(as_text(cells), notes)
    plain = parse_plain_numbers(cells, decimal_mark)
    if plain is not None and np.isfinite(plain).any() and not starts_with(cells, r"0\d").any():
        if are_outline_numbers(cells):
            notes.append(f"Column {quote(name)} is read as labels, since it counts 1.9, 1.10, ...")
            return _fit_labels(as_text(cells), notes)
        return _fit_plain(cells, number, notes, far)
    return _fit_text(cells, number, notes, far)


def _fit_plain(cells: pd.Series, number: Number, notes: list[str], far: Far) -> Number | Date:
    values = read_numbers(cells, decimal_mark=number.decimal_mark)
    if dates.are_compact_dates(values):
        return _fit_written_date(as_text(cells), notes)
    return _fit_number(number, values, notes, far)


def _fit_text(cells: pd.Series, number: Number, notes: list[str], far: Far) -> Column | None:
    name, text = number.name, as_text(cells)
    present, filled = ~lacks_value(text), ~is_gap(text)
    if not filled.any():
        return _leave_out(name, "it is empty", notes)
    which, distinct = pd.factorize(text)
    spellings = pd.Series(distinct)
    if spellings[~is_gap(spellings)].str.lower().isin(TRUTH_WORDS).all():
        return _measure(Boolean(name, (), 0.0, None), read_booleans(text))
    if not contains(spellings, r"\pN").any() or not present.any():
        return _fit_labels(text, notes)

    not_dates = present & ~dates.looks_like_date(spellings)[which]
    not_times = present & np.isnan(parse_hours(spellings))[which]
    # 13.03.24 has the shape of both, and 13.00.00 shows which the column holds.
    if _are_strays(text, not_times, present) and (not_dates.any() or _has_no_month(text)):
        return _fit_time(name, read_times(text), may_be_clock=True)
    if _are_strays(text, not_dates, present):
        return _fit_written_date(text, notes)

    parsed = parse_numbers(cells, number.decimal_mark)
    own_comma = parsed.decimal_mark == "," != number.decimal_mark
    number = replace(number, unit=parsed.find_unit(), decimal_mark=parsed.decimal_mark)
    odd = present & np.isnan(parsed.in_unit(number.unit))
    if _are_codes(text[present & ~odd]):
        labels = _fit_labels(text, notes)
        notes.append(
            f"The leading zeros in column {quote(name)} mark it as codes. To use it as numbers, "
            "pass --keep, or in Python make it float."
        )
        return labels
    # A rare `1_yes` among `0_no` is another label, and not a stray among numbers in `_no`.
    relabelled = (
        number.unit and (odd & ~np.isnan(parsed.values)).any() and are_grades(text[present])
    )
    if _are_strays(text, odd, present) and not relabelled:
        if own_comma and contains(text, ",").any():  # 14,15 may be a list
            notes.append(f"In column {quote(name)} alone, a comma is read as the decimal mark.")
        return _fit_number(*_read_written(cells, number, parsed, odd, notes), notes, far)
    if looks_measured(text[present]):
        if not are_grades(text[present]):
            refuse_unreadable(text[present], ~(np.isnan(parsed.values) & not_dates)[present])
        notes.append(
            f"Column {quote(name)} is read as categories: its few values are not plain numbers."
        )
    return _fit_labels(text, notes)


def _are_strays(text: pd.Series, odd: np.ndarray, present: np.ndarray) -> bool:
    """Whether the odd cells are exceptions, and not a sign that the column holds categories."""
    count, others = int(odd.sum()), int((present & ~odd).sum())
    if count < others and count <= max(1, _STRAY_SHARE * (count + others)):
        return True
    # Such as "<0.1" in many rows of a measurement.
    many = 2 * _FEW_VALUES
    return (
        others > many
        and text[odd].nunique() <= _FEW_WORDS
        and text[present & ~odd].nunique() > many
    )


def _has_no_month(text: pd.Series) -> bool:
    return bool(starts_with(text, r"\d\d\.(?:00|1[3-9]|[2-5]\d)\.").mean() > _STRAY_SHARE)


def _are_codes(numbers: pd.Series) -> bool:
    """Whole numbers with leading zeros, such as postcodes, name things and measure nothing."""
    return bool(starts_with(numbers, r"0\d").any() and numbers.str.isdigit().all())


def _read_written(
    cells: pd.Series, column: Number, parsed: Parsed, odd: np.ndarray, notes: list[str]
) -> tuple[Number, np.ndarray]:
    text, values = as_text(cells), parsed.in_unit(column.unit)
    if odd.any():
        numbers = values[~np.isnan(values)]
        few = len(np.unique(numbers)) <= min(_FEW_VALUES, len(numbers) // 3)
        # "rotary" among counts of cylinders is an answer. Among measurements a word is a slip,
        # which reading the column refuses.
        if few and (numbers == np.round(numbers)).all():
            counts = text[odd].value_counts()
            words = tuple(sorted(counts.index[counts > 1]))
            column = replace(column, words=words, has_lone_words=len(words) < len(counts))
            notes.append(
                f"Column {quote(column.name)} holds a few whole numbers, so a word among them "
                f"counts as a gap; that is so in {odd.sum():,} of its cells."
            )
    if odd.any() or parsed.unclear.any() or np.isinf(values).any():
        try:
            values = column.read(cells)
        except TercetError as error:
            raise TercetError(f"{error}; {REMEDY}") from error
    if parsed.annotated.any():
        notes.append(
            f"In column {quote(column.name)}, the error (±) or footnote mark (*) beside "
            f"{parsed.annotated.sum():,} of the numbers is not used."
        )
    above_one_percent = column.unit == "%" and bool(np.nanmin(values) > 1)
    return replace(column, above_one_percent=above_one_percent), values


def _fit_number(column: Number, values: np.ndarray, notes: list[str], far: Far) -> Number:
    """A far value's rows get an indicator, whether it is read as a number or as a gap."""
    found = None if far == "as any other" else find_far_value(values)
    if found is None:
        return _measure(column, values)
    is_far = values == found.value
    seen = f"In column {quote(column.name)}, {found.value:.15g} is in {is_far.sum():,} rows, far "
    if far == "as a reading" or not found.looks_like_marker:
        notes.append(f"{seen}from all other values. It is used as a number, and also as a flag.")
        return _measure(replace(column, flagged_value=found.value), values)
    notes.append(
        f"{seen}from all other values, and counts as a gap. If it is a real value, pass --keep."
    )
    # Without blanks, the indicator of a gap is its own already.
    flagged = found.value if np.isnan(values).any() else None
    column = replace(column, marker=found.value, flagged_value=flagged)
    return _measure(column, np.where(is_far, np.nan, values))


def _fit_written_date(text: pd.Series, notes: list[str]) -> Date:
    distinct = text.drop_duplicates()
    dates.refuse_missing_year(distinct)
    order, first_year = dates.find_date_order(distinct), dates.find_first_year(distinct)
    if first_year is not None:
        notes.append(
            f"In column {quote(text.name)}, two-digit years are read as {first_year} to "
            f"{first_year + 99}."
        )
    column = Date(
        str(text.name), (), 0.0, None, order=order, first_year=first_year or dates.FIRST_YEAR
    )
    return _fit_date(column, text)


def _fit_date(column: Date, cells: pd.Series) -> Date:
    """A season needs more than one cycle to tell it from the trend, and several dates in each."""
    days, east = dates.read_dates(cells, column.order, column.first_year), dates.read_offsets(cells)
    clock = Clock.fit(days, east, getattr(cells.dtype, "tz", None))
    days, local = clock.settle(days, east)
    moments = np.unique(days[~np.isnan(days)])
    span, step = np.ptp(moments), np.median(np.diff(moments)) if len(moments) > 1 else 0.0
    seasons = {
        season: length
        for season, length in SEASON_DAYS.items()
        if span >= _LEAST_CYCLES * length and step < length / 3
    }
    # A model of the 2020s will be asked about 31/01/30.
    earliest = 1970 + 10 * int(moments[0] // (10 * SEASON_DAYS["year"]))  # its decade
    first_year = max(column.first_year, min(earliest - _YEARS_BEFORE, 2000))
    column = replace(column, seasons=seasons, first_year=first_year, clock=clock)
    return _measure(column, local if seasons else days)


def _fit_time(name: str, hours: np.ndarray, may_be_clock: bool) -> Time:
    """Times that go round much of the clock get its waves, by which 23:59 is near 00:01."""
    low, high = np.nanmin(hours), np.nanmax(hours)
    within_a_day = bool(low >= 0 and high <= _HOURS_A_DAY)
    seasons = {"day": _HOURS_A_DAY} if within_a_day and high - low > _HOURS_A_DAY / 2 else {}
    of_day = may_be_clock and within_a_day and bool(high > _EARLIEST_CLOCK)
    return _measure(Time(name, (), 0.0, None, seasons=seasons, of_day=of_day), hours)


def _measure(column: M, values: np.ndarray) -> M:
    gaps = np.isnan(values)
    seen, gap_share = values[~gaps], float(gaps.mean())
    if seen.min() == seen.max():
        only_value = None if len(seen) == 1 < len(values) else float(seen[0])  # one row's own cell
        return replace(column, gap_share=gap_share, only_value=only_value)
    averages = (column.features(seen) / len(seen)).sum(axis=0)  # dividing first cannot overflow
    return replace(column, gap_share=gap_share, averages=tuple(averages.tolist()))


def _fit_labels(text: pd.Series, notes: list[str]) -> Column | None:
    name, counts = str(text.name), text.value_counts()
    filled = counts.drop("", errors="ignore")
    # Where most cells are empty, as under "event", it says something that a cell is filled.
    if len(filled) > max(1, _IDENTIFIER_SHARE * filled.sum()) and 2 * filled.sum() > len(text):
        rows = "every row" if len(filled) == filled.sum() else "nearly every row"
        return _leave_out(name, f"it has a different text in {rows}, like an identifier", notes)
    return fit_category(name, counts)


def _leave_out(name: str, reason: str, notes: list[str]) -> Column | None:
    notes.append(f"Column {quote(name)} is left out: {reason}.")
    return None
