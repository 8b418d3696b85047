"""Dates as people write them, as days since 1970. Day and month are never swapped on a guess."""

import datetime
import re
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from tercet.files.cells import as_text, lacks_value, refuse_first
from tercet.files.frames import without_arrow_types
from tercet.files.patterns import contains, extract, matches, starts_with
from tercet.files.times import HALF_DAY, parse_seconds

DateOrder = Literal["day first", "month first"]

FIRST_YEAR = 1930
"""Two-digit years lie in the century that starts here, as they do in a spreadsheet."""

# In English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTHS = (
    "jan(?:uary?|v|vier|eiro|uari)?|jän(?:ner)?|ene(?:ro)?|gen(?:naio)?",
    "feb(?:r|ruary?|rero|braio|ruari)?|f[eé]v(?:r|rier|ereiro)?",
    "mar(?:ch|s|zo|ço)?|märz?|mrz|mrt|maart",
    "apr(?:il|ile)?|avr(?:il)?|abr(?:il)?",
    "ma[yi]o?|mag(?:gio)?|mei",
    "jun(?:e|i|io|ho)?|juin|giu(?:gno)?",
    "jul(?:y|i|io|ho)?|juil(?:l|let)?|lug(?:lio)?",
    "aug(?:ust|ustus)?|août|ago(?:sto)?",
    "sep(?:t|tember|tembre|tiembre)?|set(?:tembre|embro)?",
    "o[ck]t(?:ober|obre|ubre)?|ott(?:obre)?|out(?:ubro)?",
    "nov(?:ember|embre|iembre|embro)?",
    "d[eé][cz](?:ember|embre|embro)?|dic(?:iembre|embre)?",
)
_MONTH = rf"(?P<name>{'|'.join(_MONTHS)})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er)?"
_YEAR, _ANY_YEAR = r"(?P<year>(?:19|20)\d\d)", r"(?P<year>\d{4}|\d\d)"
_EITHER_ORDER = (
    rf"(?P<first>\d\d?)/(?P<second>\d\d?)/{_ANY_YEAR}",
    r"(?P<first>\d\d?)-(?P<second>\d\d?)-(?P<year>\d{4})",
)
_MONTH_AND_SHORT_YEAR = rf"{_MONTH}(?:[-/]| ?')(?P<year>\d\d)"
_SHAPES = (
    *_EITHER_ORDER,
    r"(?P<year>\d{4})[-/.年] ?(?P<month>\d\d?)[-/.月] ?(?P<day>\d\d?)[.日]?",
    r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
    r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
    rf"{_DAY}[-./ ]*(?:de )?{_MONTH}[-,/ ]*(?:de )?{_ANY_YEAR}",
    rf"{_MONTH}[- ]{_DAY}(?:,? |-){_ANY_YEAR}",
    rf"(?P<year>\d{{4}})[- ]{_MONTH}(?:[- ]{_DAY})?",
    rf"{_MONTH}[-/ ](?P<year>\d{{4}})",
    _MONTH_AND_SHORT_YEAR,
    rf"{_YEAR}[-/M](?P<month>0[1-9]|1[0-2])",
    rf"(?P<month>0?[1-9]|1[0-2])/{_YEAR}",
    rf"{_YEAR}[- ]?Q(?P<quarter>[1-4])",
    rf"Q(?P<quarter>[1-4])[-/ ]{_YEAR}",
)
_WEEKDAY = r"(?:[a-z]+\.?, |(?:mon|tue|wed|thu|fri|sat|sun)[a-z]* )?"
_CLOCK = rf"\d\d?[:.]\d\d(?:[:.]\d\d(?:[.,]\d+)?)?(?:\pZ?{HALF_DAY})?"
_ZONE = r"(?i)(?:z|utc|gmt)? ?(?:([+-])(\d\d?):?(\d\d)?)?(?: \(.*\))?"
# A column of numbers with gaps holds floats, so 20240131 may come as 20240131.0.
_COMPACT = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:\.0|T\d{4}(?:\d\d)?Z?)?"
_ISO = rf"\d{{4}}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?)?|{_COMPACT}"
_ISO_ZONE = r"\d{4}[-\d]+[T ][\d:.]+(?P<zone>Z|[+-]\d\d:\d\d)"
_ZONE_AFTER_CLOCK = r"(?i)(?:\d[:.]\d\d|T\d{4}).*(?:[+z-]|utc|gmt)"
_FEWEST_COMPACT = 3  # by chance, one such number in 27 is a date
_EPOCH = datetime.date(1970, 1, 1)
_MICROSECONDS_A_DAY = 86_400e6
_ADVICE = "write dates as in 2024-01-31"


def _any_of(*shapes: str) -> str:
    return "(?:" + re.sub(r"\?P<\w+>", "?:", "|".join(shapes)) + ")"


_MOMENT = (
    rf"(?i){_WEEKDAY}(?P<date>{_any_of(*_SHAPES)})"
    rf"(?:(?:T|,? +(?:at )?)(?P<clock>{_CLOCK}) ?(?P<zone>.*))?"
)

_DIGITS_ONLY, _DATE_ALONE = r"\d+[-/.]\d+[-/.]\d+", "(?P<date>.*)(?P<clock>)(?P<zone>)"


class _Fields(NamedTuple):
    year: str
    month: int
    day: int
    either_order: bool


def looks_like_date(text: pd.Series) -> np.ndarray:
    """Which cells have the shape of a date, with or without a time."""
    return matches(text, f"{_COMPACT}|{_MOMENT}")


def are_compact_dates(numbers: np.ndarray) -> bool:
    """Whether all but the gaps are dates such as 20240131, whose steps are no measure of time."""
    if not 1900_00_00 < np.nanmin(numbers) < np.nanmax(numbers) < 2100_00_00:
        return False
    text = as_text(pd.Series(numbers).dropna().drop_duplicates())
    return len(text) >= _FEWEST_COMPACT and bool(matches(text, _COMPACT).all())


def starts_with_day(text: pd.Series) -> np.ndarray:
    """Which cells start with a day and a month's name, whether or not a year follows."""
    return starts_with(
        text, "(?i)" + _any_of(rf"{_DAY}[-./ ]*{_MONTH}", rf"{_MONTH}[- ]{_DAY}") + r"\b"
    )


def find_date_order(text: pd.Series) -> DateOrder | None:
    """The order of day and month that a cell such as 31/01/2024 proves, if any does."""
    either = text[starts_with(text, _any_of(*_EITHER_ORDER))]
    if starts_with(either, r"(?:1[3-9]|[23]\d)\D").any():
        return "day first"
    return "month first" if starts_with(either, r"\d+\D(?:1[3-9]|[23]\d)\D").any() else None


def find_first_year(text: pd.Series) -> int | None:
    """Where the century of the column's two-digit years starts; None if it has none.

    That is `FIRST_YEAR`, unless it would cut a run of years in two.
    """
    dates = _split(text[~matches(text, _ISO)])["date"].unique()
    years = {int(f.year) for f in map(_fields, dates) if f is not None and len(f.year) == 2}
    if years & {28, 29} and years & {30, 31}:
        if not years & set(range(50, 70)):
            return 1970  # as for loans that end from 24 to 35
        if not years & set(range(10)):
            return 1910  # as for births from 25 to 99
    return FIRST_YEAR if years else None


def refuse_missing_year(text: pd.Series) -> None:
    """Refuse Mar-14, Mar-15, Mar-16, which are likelier days than the years that Mar-14 names."""
    short = matches(text, f"(?i){_MONTH_AND_SHORT_YEAR}")
    months, numbers = text[short].drop_duplicates().str[:-2], text[short].str[-2:].astype(int)
    if numbers.between(1, 31).all() and (months == months.shift()).mean() > 0.5:
        refuse_first(text, short, f"whose number may be a day or a year; {_ADVICE}")


def read_dates(
    column: pd.Series, order: DateOrder | None = None, first_year: int | None = None
) -> np.ndarray:
    """A column of dates as days since 1970, NaN for a gap. Times with a zone are taken in UTC.

    `order` says how to read 01/02/2024; without it, another cell of the column must show it.
    `first_year` starts the century of two-digit years.

    >>> read_dates(pd.Series(["02/01/1970", "31/01/1970 12:00", "3 Feb 70"]))
    array([ 1. , 30.5, 33. ])
    """
    column = without_arrow_types(column)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M":
        return to_days(column)

    text = as_text(column)
    iso = matches(text, _ISO)
    days = np.full(len(text), np.nan)
    if iso.any():
        cells = text[iso].str.removesuffix(".0").array
        moments = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
        days[iso] = to_days(moments)
    if (others := ~iso & ~lacks_value(text)).any():
        written = text[others]
        first_year = first_year or find_first_year(written) or FIRST_YEAR
        days[others] = _read_written(written, order or find_date_order(written), first_year)
    read_as = f" when read {order}" if order else ""
    bad = np.isnan(days) & (iso | others)
    refuse_first(text, bad, f"which is not a date{read_as}; {_ADVICE}")
    return days


def to_days(moments: pd.Series | pd.DatetimeIndex) -> np.ndarray:
    """Moments as days since 1970. Those without a zone are taken to be in UTC."""
    stamps = moments.array
    in_utc = stamps if stamps.tz is None else stamps.tz_convert(None)
    return (in_utc.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")


def from_days(days: np.ndarray) -> pd.DatetimeIndex:
    """The inverse of `to_days`, without a zone. A float holds a day to about a millisecond."""
    return pd.DatetimeIndex(np.round(days * _MICROSECONDS_A_DAY, -3).astype("M8[us]"))


def read_offsets(column: pd.Series) -> np.ndarray:
    """How far each date's clock is ahead of UTC, in days; NaN where it does not say.

    >>> 24 * read_offsets(pd.Series(["2024-07-01 08:00+03:00", "1 Jul 24 8:00 GMT", "2024-07-01"]))
    array([ 3.,  0., nan])
    """
    column, east = without_arrow_types(column), np.full(len(column), np.nan)
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return to_days(column.dt.tz_localize(None)) - to_days(column)
    if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
        return east
    text = as_text(column)
    if (may_have_zone := contains(text, _ZONE_AFTER_CLOCK)).any():
        text = text[may_have_zone]
        zones = extract(text, _ISO_ZONE)["zone"].to_numpy(object, copy=True)
        if (is_written := zones == "").any():
            zones[is_written] = _split(text[is_written])["zone"]
        which, zones = pd.factorize(zones)
        seconds = np.array([_seconds_east(zone) if zone else np.nan for zone in zones])
        east[may_have_zone] = seconds[which] / 86_400
    return east


def days_east_of_gmt(text: pd.Series) -> np.ndarray:
    """The offset in each cell that ends as in GMT+0200, and 0 for other cells."""
    which, zones = pd.factorize(extract(text, r"(?i).*(?P<zone>(?:gmt|utc)[+-].*)")["zone"])
    return np.array([_seconds_east(zone) for zone in zones])[which] / 86_400


def _read_written(text: pd.Series, order: DateOrder | None, first_year: int) -> np.ndarray:
    """However long a column is, it has few different days and zones; each is read once."""
    parts = _split(text)
    which, dates = pd.factorize(parts["date"])
    fields = [_fields(date) for date in dates]
    if order is None:
        unclear = np.array([f is not None and f.either_order and f.day != f.month for f in fields])
        refuse_first(text, unclear[which], f"which may be day first or month first; {_ADVICE}")
    days = np.array([_day_number(each, order, first_year) for each in fields])[which]
    if not (parts["clock"] != "").any():
        return days
    which, zones = pd.factorize(parts["zone"])
    offsets = np.array([_seconds_east(zone) for zone in zones])[which]
    clock = parse_seconds(parts["clock"].replace("", "0:00"))
    seconds = np.where(clock <= 86_400, clock, np.nan) - offsets
    return (days * _MICROSECONDS_A_DAY + np.round(seconds * 1e6)) / _MICROSECONDS_A_DAY


def _split(text: pd.Series) -> pd.DataFrame:
    which, distinct = pd.factorize(text)
    spellings = pd.Series(distinct, dtype="str")
    # Compiling the whole pattern takes milliseconds, which a single row would pay each time.
    is_short = matches(spellings, _DIGITS_ONLY).all()
    parts = extract(spellings, _DATE_ALONE if is_short else _MOMENT)
    return parts.take(which)


def _fields(date: str) -> _Fields | None:
    """Where the order is open, the first number is taken as the day."""
    match = next(filter(None, (re.fullmatch(shape, date, re.I) for shape in _SHAPES)), None)
    if match is None:
        return None
    found = match.groupdict()
    if "name" in found:
        is_named = [bool(re.fullmatch(names, found["name"], re.I)) for names in _MONTHS]
        month = 1 + is_named.index(True)
    elif "quarter" in found:
        month = 3 * int(found["quarter"]) - 2
    else:
        month = int(found.get("month") or found["second"])
    day = int(found.get("day") or found.get("first") or 1)
    return _Fields(found["year"], month, day, either_order="first" in found)


def _day_number(fields: _Fields | None, order: DateOrder | None, first_year: int) -> float:
    if fields is None:
        return np.nan
    year, month, day = int(fields.year), fields.month, fields.day
    if len(fields.year) == 2:
        year = first_year + (year - first_year) % 100
    if fields.either_order and order == "month first":
        month, day = day, month
    try:
        return float((datetime.date(year, month, day) - _EPOCH).days)
    except ValueError:
        return np.nan


def _seconds_east(zone: str) -> float:
    """GMT+0200 is two hours ahead of UTC. A name such as CST stands for several zones."""
    match = re.fullmatch(_ZONE, zone)
    if match is None:
        return np.nan
    sign, hours, minutes = match.groups("0")
    return (-1.0 if sign == "-" else 1.0) * (3600 * int(hours) + 60 * int(minutes))
