"""Dates as people write them, as days since 1970. Day and month are never swapped on a guess."""

from typing import Literal

import numpy as np
import pandas as pd

from tercet.files.cells import as_text, is_gap, refuse_first

DateOrder = Literal["day first", "month first"]

_TIME = r"(?:[T ,]+\d{1,2}:\d\d.*)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_YEAR_FIRST = rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?{_TIME}|(?:19|20)\d\d-(?:0[1-9]|1[0-2]))"
_DOTTED = rf"(?:\d\d?\.\d\d?\.\d{{4}}|\d\d\.\d\d\.\d\d){_TIME}"
_EITHER_ORDER = rf"(?:\d\d?/\d\d?/(?:\d\d)?\d\d|\d\d?-\d\d?-\d{{4}}){_TIME}"
_NAMED_MONTH = (
    rf"(?:[a-z]+, )?(?:{_DAY}[-. ]+{_MONTH}[-, ]+(?:\d\d)?\d\d|{_MONTH} {_DAY},? \d{{4}}"
    rf"|{_MONTH}[- ]\d{{4}}){_TIME}"
)
_PARTS = r"^(\d\d?)[-/.](\d\d?)[-/.](\d+)"
_ADVICE = "write dates as in 2024-01-31"


def looks_like_date(text: pd.Series) -> np.ndarray:
    """Which cells have the shape of a date, with or without a time."""
    shapes = f"(?:{_YEAR_FIRST}|{_DOTTED}|{_EITHER_ORDER}|{_NAMED_MONTH})"
    return text.str.fullmatch(shapes, case=False).to_numpy()


def find_date_order(text: pd.Series) -> DateOrder | None:
    """The order of day and month that a cell such as 31/01/2024 proves, if any does."""
    either = text[text.str.fullmatch(_EITHER_ORDER)]
    if either.str.match(r"(?:1[3-9]|[23]\d)\D").any():
        return "day first"
    return "month first" if either.str.match(r"\d+\D(?:1[3-9]|[23]\d)\D").any() else None


def read_dates(column: pd.Series, order: DateOrder | None = None) -> np.ndarray:
    """A column of dates as days since 1970, NaN for a gap. Times with a zone are taken in UTC.

    `order` says how to read 01/02/2024; without it, another cell of the column must show it.

    >>> read_dates(pd.Series(["02/01/1970", "31/01/1970 12:00", "3 Feb 1970"]))
    array([ 1. , 30.5, 33. ])
    """
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M":
        return _days(pd.to_datetime(column, utc=True))

    text = as_text(column)
    shaped = looks_like_date(text)
    iso = _year_first(text, order or find_date_order(text)).where(shaped)
    days = _days(pd.to_datetime(iso, format="ISO8601", utc=True, errors="coerce"))
    # The general parser is a hundred times slower, so it gets only what is left.
    left = np.isnan(days) & shaped & iso.str.contains("[A-Za-z]").to_numpy()
    days[left] = _days(pd.to_datetime(iso[left], format="mixed", utc=True, errors="coerce"))
    read_as = f" when read {order}, as in training" if order else ""
    refuse_first(text, np.isnan(days) & ~is_gap(text), f"which is not a date{read_as}; {_ADVICE}")
    return days


def _year_first(text: pd.Series, order: DateOrder | None) -> pd.Series:
    either, dotted = text.str.fullmatch(_EITHER_ORDER), text.str.fullmatch(_DOTTED)
    if not (either | dotted).any():
        return text
    if order is None:
        day, month = (text.str.replace(_PARTS + ".*", part, regex=True) for part in (r"\1", r"\2"))
        unclear = either & (day.str.lstrip("0") != month.str.lstrip("0"))
        refuse_first(text, unclear.to_numpy(), f"which may be day first or month first; {_ADVICE}")
    iso = text.str.replace(_PARTS, r"\3-\2-\1", regex=True)
    if order == "month first":
        iso = iso.mask(either, text.str.replace(_PARTS, r"\3-\1-\2", regex=True))
    # Two-digit years follow POSIX: 69 is 1969 and 68 is 2068.
    iso = iso.str.replace(r"^(69|[7-9]\d)-", r"19\1-", regex=True)
    return iso.str.replace(r"^(\d\d)-", r"20\1-", regex=True).where(either | dotted, text)


def _days(moments: pd.Series) -> np.ndarray:
    naive = moments.dt.tz_localize(None).to_numpy("datetime64[us]")
    return (naive - np.datetime64(0, "us")) / np.timedelta64(1, "D")
