"""Columns of numbers: one unit and one decimal mark for all cells, or a refusal by row."""

import re
from collections.abc import Container
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from tercet.files.cells import Percent, as_text, is_typed_number, lacks_value, refuse_first
from tercet.files.frames import without_arrow_types
from tercet.files.names import loosen, quote
from tercet.files.numerals import (
    are_outline_numbers,
    find_decimal_marks,
    is_ambiguous,
    is_currency,
    split_numerals,
    split_scale,
    to_float,
    to_values,
)
from tercet.files.patterns import contains, matches, starts_with, substitute

_LIMIT = r"^(?:[<>]=?|[≤≥])\s*([^\d<>=]*\d)"
_ERROR = r"(?:±|\+/?-) ?([\d.,]+)"
_UNIT_SHARE = 0.9  # a few cells may have been typed without the column's unit
_SCALING_UNITS = ("%", "K", "M", "B")  # but beside these, a bare number may be on another scale
_MOST_FOOTNOTED = 0.1  # tables of lifetimes put a star on each run-out, and have more than this
_GLANCE = 1000  # cells, which are enough to show a unit
_ADVICE = "correct it or leave the cell empty"
UNITS = "units"
"""Where in a table's `attrs` the units are kept, by column, of targets that are already numbers."""


class Parsed(NamedTuple):
    """What each cell of a column says, before the column's unit is settled.

    Attributes:
        values: NaN where a cell is not a number.
        units: What stands beside each number, or the empty text.
        unclear: Cells such as 1,234 that nothing explains.
        annotated: Cells such as 168 ± 5 and 18.4*.
        decimal_mark: The one that the cells prove, or else the one that was given.
    """

    values: np.ndarray
    units: pd.Series
    unclear: np.ndarray
    annotated: np.ndarray
    decimal_mark: str | None

    def find_unit(self) -> str:
        """The currency or unit that stands beside nearly every number, or the empty text."""
        counts = self.units[~np.isnan(self.values) & ((self.values != 0) | (self.units != ""))]
        counts = counts.value_counts()
        counts = counts.groupby([split_scale(unit)[0] for unit in counts.index]).sum()
        bare, named = counts.get("", 0), counts.drop("", errors="ignore")
        if named.empty or (bare and named.idxmax() in _SCALING_UNITS):
            return ""
        unit = str(named.idxmax())
        agreeing = named[unit] + (bare if is_currency(unit) else 0)
        return unit if agreeing >= _UNIT_SHARE * counts.sum() else ""

    def in_unit(self, unit: str) -> np.ndarray:
        """The values, NaN where a cell has another unit."""
        which, found = pd.factorize(self.units)
        factors = [
            1.0 if each == unit else scale if base in ("", unit) else np.nan
            for each, (base, scale) in zip(found, map(split_scale, found), strict=True)
        ]
        return self.values * np.array(factors)[which]


def read_numbers(
    column: pd.Series, unit: str | None = None, decimal_mark: str | None = None
) -> np.ndarray:
    """A column of any type as float64, NaN for a gap. Words and infinity are refused by row.

    `unit` may stand beside each number; by default it is the one that the column itself shows.
    `decimal_mark` settles 1.234 and 1,234 unless another cell of the column does.

    >>> read_numbers(pd.Series(["1,250.5", "(3)", "n/a"]))
    array([1250.5,   -3. ,    nan])
    """
    column = without_arrow_types(column)
    if column.dtype.kind in "biuf":
        values = column.to_numpy(np.float64, na_value=np.nan)
    elif column.dtype.kind == "m":
        values = column.dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
    elif (plain := parse_plain_numbers(_without_unit(column, unit), decimal_mark)) is not None:
        values = plain
    else:
        text, parsed = as_text(column), parse_numbers(column, decimal_mark)
        refuse_unclear(text, parsed.unclear, ",")
        unit = parsed.find_unit() if unit is None else unit
        values = parsed.in_unit(unit)
        if np.isnan(values).any():
            words = np.isnan(parsed.values) & ~lacks_value(text)
            refuse_first(text, words, f"which is not a number; {_ADVICE}")
            expected = f"in {quote(unit)}" if unit else "without a unit"
            refuse_first(
                text,
                np.isnan(values) & ~np.isnan(parsed.values),
                f"which is not a number {expected}; write all of the column's numbers in one unit",
            )
    refuse_first(column, np.isinf(values), f"which is not finite; {_ADVICE}")
    return values


def _without_unit(column: pd.Series, unit: str | None) -> pd.Series:
    """Take off a known unit where it stands in its usual place, which opens the quick way."""
    if not unit or column.dtype != "str":
        return column
    number, written = r"(\d[\d.,]*)", re.escape(unit)
    in_front = is_currency(unit) and starts_with(column[:1], written).any()
    return substitute(
        column, f"^{written} ?{number}$" if in_front else f"^{number} ?{written}$", r"\1"
    )


def read_limits(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """A target's numbers, and as int8 the side on which the truth lies: -1 below, 1 above, or 0.

    A trial that `failed` is a gap.

    >>> read_limits(pd.Series(["<0,5", "7,25", ">= 100"]))
    (array([  0.5 ,   7.25, 100.  ]), array([-1,  0,  1], dtype=int8))
    """
    side = np.zeros(len(column), np.int8)
    if column.dtype.kind in "OU":
        text = as_text(column)
        if (failed := find_failures(text)).any():
            column = column.astype(object).mask(failed)
        limited, starred = starts_with(text, _LIMIT), contains(text, r"\d[*†]$")
        if _MOST_FOOTNOTED < starred.mean() < 1:
            advice = "write a limit as in >23, and any other number without its mark"
            refuse_first(text, starred, f"whose mark may say that it is censored; {advice}")
        if limited.any():
            side[limited] = np.where(starts_with(text[limited], "[<≤]"), -1, 1)
            bare = substitute(text, _LIMIT, r"\1")
            column = column.astype(object).mask(limited, bare)
    return read_numbers(column), side


def find_unit(column: pd.Series) -> str:
    """The unit beside a target's numbers, or the empty text. `read_limits` allows only one.

    >>> find_unit(pd.Series(["<0.5 kg", "failed", "7 ± 1 kg"]))
    'kg'
    """
    if column.dtype.kind not in "OU":
        return ""
    text = as_text(column)
    return parse_numbers(substitute(text[text != ""][:_GLANCE], _LIMIT, r"\1")).find_unit()


def read_errors(column: pd.Series) -> np.ndarray:
    """The error that each of a target's cells states, or NaN. It is in the number's own unit.

    >>> read_errors(pd.Series(["168 ± 5", "20 +/- 10%", "7"])).tolist()
    [5.0, 2.0, nan]
    """
    errors = np.full(len(column), np.nan)
    if column.dtype.kind not in "OU" or not contains(text := as_text(column), _ERROR).any():
        return errors
    stated, values = contains(text, _ERROR), read_limits(column)[0]
    # Each error takes its number's place, and is read with the marks and the unit of the column.
    sizes = substitute(text, rf"^[^\d.,]*?(\p{{Sc}}?)[\d.,][^±]*?{_ERROR}%?", r"\1\2")
    both = pd.concat([text[stated], sizes[stated]])
    errors[stated] = abs(read_limits(both)[0][stated.sum() :])
    # `200 ± 3%` is 3% of 200. Among values that may be percentages, the wider reading holds.
    is_share = contains(text, rf"{_ERROR}%") & bool(np.nanmax(abs(values)) > 100)
    return np.where(is_share, errors * abs(values) / 100, errors)


def find_failures(column: pd.Series) -> np.ndarray:
    """Which cells say `failed`: the trial was run, and gave no result."""
    if column.dtype.kind not in "OU":
        return np.zeros(len(column), bool)
    return matches(as_text(column), "(?i)failed")


def find_strict_limits(column: pd.Series) -> np.ndarray:
    """Which cells are limits that rule out their own number. Among counts, `<5` means 4 or less.

    >>> find_strict_limits(pd.Series(["<5", "<=5", "5", "> 9", "≥9"])).tolist()
    [True, False, False, True, False]
    """
    if column.dtype.kind not in "OU":
        return np.zeros(len(column), bool)
    text = as_text(column)
    return starts_with(text, _LIMIT) & starts_with(text, "[<>][^=]")


def parse_plain_numbers(column: pd.Series, decimal_mark: str | None = None) -> np.ndarray | None:
    """The quick way through text that a program wrote; None if any cell needs more thought."""
    if not isinstance(column.dtype, pd.StringDtype):
        return None
    if decimal_mark == ",":
        if column.str.contains(".", regex=False).any():
            return None
        column = column.str.replace(",", ".", regex=False)
    try:
        return to_float(column)
    except pa.ArrowInvalid:
        return None


def parse_numbers(column: pd.Series, decimal_mark: str | None = None) -> Parsed:
    """Each cell's number and unit. A cell that is typed as a number keeps its value."""
    text, typed = as_text(column).reset_index(drop=True), is_typed_number(column)
    digits, units, annotated = split_numerals(text.mask(typed, "") if typed.any() else text)
    marks = find_decimal_marks(digits)
    decimal_mark = min(marks) if len(marks) == 1 else decimal_mark
    values = to_values(digits, decimal_mark or ".")
    unclear = np.zeros(len(text), bool) if decimal_mark else is_ambiguous(digits, ",")
    if typed.any():
        values = values.copy()
        values[typed] = column[typed].to_numpy(np.float64)
        units = units.mask(np.array([isinstance(cell, Percent) for cell in column]), "%")
    return Parsed(values, units, unclear, annotated, decimal_mark)


def refuse_unclear(text: pd.Series, unclear: np.ndarray, mark: str) -> None:
    """Refuse cells such as 1,234, where `mark` may separate either decimals or thousands."""
    refuse_first(
        text,
        unclear,
        f"where {mark!r} may mark decimals or thousands; save the table as xlsx, or as "
        "comma-separated text with decimal points and no thousands marks",
    )


def compact(
    table: pd.DataFrame, decimal_mark: str | None, labels: Container[str] = ()
) -> pd.DataFrame:
    """Store columns of plain decimal numbers as floats, in a third of the memory of their text.

    Columns of whole numbers stay text, because they may be codes such as 007. So do the
    labels 1.9, 1.10, 1.11, and columns whose loosened names are among `labels`.
    """
    table = table.copy(deep=False)
    for position, (name, cells) in enumerate(table.items()):
        values = None if loosen(name) in labels else parse_plain_numbers(cells, decimal_mark)
        if (
            values is not None
            and (np.floor(values) < values).any()
            and not are_outline_numbers(cells)
        ):
            table.isetitem(position, values)
    return table
