"""Decide from its training cells which kind of column each one is, and fit it."""

from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd

from tercet.errors import TercetError
from tercet.files.cells import TRUTH_WORDS, as_text, describe_first, is_gap, read_booleans
from tercet.files.dates import find_date_order, looks_like_date, read_dates
from tercet.files.limits import MAX_CATEGORIES
from tercet.files.names import quote
from tercet.files.numbers import find_unit, parse_numbers, parse_plain_numbers, read_numbers
from tercet.tabular.encoding.columns import (
    SEASON_DAYS,
    Boolean,
    Category,
    Column,
    Date,
    Measured,
    Number,
    loosen_level,
)

_STRAY_SHARE = 0.1  # up to this share of a column's cells, words are strays among its numbers
_FEW_VALUES = 12  # a column with no more whole numbers than this counts or grades something
_IDENTIFIER_SHARE = 0.9
_LEAST_CYCLES = 1.5

M = TypeVar("M", bound=Measured)


def fit_column(cells: pd.Series, notes: list[str]) -> Column | None:
    """Fit one column, or give None if it is left out. Appends to `notes` what users should know."""
    name, dtype = str(cells.name), cells.dtype
    if cells.isna().all():
        return _leave_out(name, "it is empty", notes)
    if dtype.kind == "b":
        return _measure(Boolean(name, (), 0.0, None), read_numbers(cells))
    if dtype.kind in "iufm":
        return _measure(Number(name, (), 0.0, None), read_numbers(cells))
    if dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype):
        return _fit_date(Date(name, (), 0.0, None), read_dates(cells))
    if dtype.kind == "c" or not pd.api.types.is_scalar(cells.dropna().iloc[0]):
        raise TercetError(
            f"column {quote(name)} holds values such as {quote(cells.dropna().iloc[0])}; "
            "a cell must be one real number, text, date or truth value"
        )
    if isinstance(dtype, pd.CategoricalDtype):
        return _fit_category(as_text(cells), notes)
    plain = parse_plain_numbers(cells)
    if plain is not None and np.isfinite(plain).any() and not cells.str.match(r"0\d").any():
        return _measure(Number(name, (), 0.0, None), read_numbers(cells))
    return _fit_text(as_text(cells), notes)


def _fit_text(text: pd.Series, notes: list[str]) -> Column | None:
    name, present = str(text.name), ~is_gap(text)
    if not present.any():
        return _leave_out(name, "it is empty", notes)
    if text[present].str.lower().isin(TRUTH_WORDS).all():
        return _measure(Boolean(name, (), 0.0, None), read_booleans(text))

    unit = find_unit(text)
    values = parse_numbers(text, unit)
    words = present & np.isnan(values)
    if _are_strays(text, words, present):
        if _are_codes(text[present & ~words]):
            return _fit_category(text, notes)
        return _fit_number(text, unit, values, words, notes)
    if _are_strays(text, present & ~looks_like_date(text), present):
        return _fit_date(Date(name, (), 0.0, None, order=find_date_order(text)), read_dates(text))
    return _fit_category(text, notes)


def _are_strays(text: pd.Series, odd: np.ndarray, present: np.ndarray) -> bool:
    """Whether the odd cells are exceptions, and not a sign that the column holds categories."""
    count, others = int(odd.sum()), int((present & ~odd).sum())
    if count >= others:
        return False
    if count <= max(1, _STRAY_SHARE * (count + others)):
        return True
    # Such as "<0.1" in a third of the rows of a measurement.
    return bool(text[odd].nunique() <= 3 and text[present & ~odd].nunique() > 2 * _FEW_VALUES)


def _are_codes(numbers: pd.Series) -> bool:
    """Whole numbers with leading zeros, such as postcodes, name things and measure nothing."""
    return bool(numbers.str.isdigit().all() and numbers.str.match(r"0\d").any())


def _fit_number(
    text: pd.Series, unit: str, values: np.ndarray, words: np.ndarray, notes: list[str]
) -> Number:
    column = Number(str(text.name), (), 0.0, None, unit=unit)
    if words.any():
        numbers = values[~np.isnan(values)]
        few = len(np.unique(numbers)) <= min(_FEW_VALUES, len(numbers) // 3)
        # "rotary" among counts of cylinders is an answer. Among measurements a word is a slip,
        # which reading the column refuses.
        if few and (numbers == np.round(numbers)).all():
            column = replace(column, words=tuple(sorted(text[words].unique())))
            notes.append(f"The numeric {describe_first(text, words)}, which counts as a gap.")
    return _measure(column, column.read(text))


def _fit_date(column: Date, days: np.ndarray) -> Date:
    """A season needs more than one cycle to tell it from the trend, and several dates in each."""
    moments = np.unique(days[~np.isnan(days)])
    span, step = np.ptp(moments), np.median(np.diff(moments)) if len(moments) > 1 else 0.0
    seasons = [
        season
        for season, length in SEASON_DAYS.items()
        if span >= _LEAST_CYCLES * length and step < length / 3
    ]
    return _measure(replace(column, seasons=tuple(seasons)), days)


def _measure(column: M, values: np.ndarray) -> M:
    gaps = np.isnan(values)
    seen, gap_share = values[~gaps], float(gaps.mean())
    if seen.min() == seen.max():
        return replace(column, gap_share=gap_share, only_value=float(seen[0]))
    averages = (column.features(seen) / len(seen)).sum(axis=0)  # dividing first cannot overflow
    return replace(column, gap_share=gap_share, averages=tuple(averages.tolist()))


def _fit_category(text: pd.Series, notes: list[str]) -> Column | None:
    name, counts = str(text.name), text.value_counts()
    filled = counts.drop("", errors="ignore")
    if len(filled) > max(1, _IDENTIFIER_SHARE * filled.sum()):
        rows = "every row" if len(filled) == filled.sum() else "nearly every row"
        return _leave_out(name, f"it has a different text in {rows}, like an identifier", notes)
    if len(counts) > MAX_CATEGORIES:
        raise TercetError(
            f"column {quote(name)} has {len(counts):,} categories, and the limit is "
            f"{MAX_CATEGORIES:,}; group them or leave the column out"
        )
    counts = counts.groupby(counts.index.str.normalize("NFC")).sum()
    # Equal counts stay sorted by name, so the order of the rows does not matter.
    counts = _absorb_slips(counts.sort_values(ascending=False, kind="stable"))
    return Category(name, tuple(counts.index), tuple(counts.tolist()))


def _absorb_slips(counts: pd.Series) -> pd.Series:
    """Count a lone `BATH` as the `Bath` of other rows. Spellings that recur may be meant."""
    keys = counts.index.map(loosen_level)
    slips = (counts == 1) & (counts.groupby(keys).transform("size") == 2) & keys.duplicated()
    counts = (counts + keys.isin(keys[slips]))[~slips]
    return counts.sort_index().sort_values(ascending=False, kind="stable")


def _leave_out(name: str, reason: str, notes: list[str]) -> Column | None:
    notes.append(f"Column {quote(name)} is left out: {reason}.")
    return None
