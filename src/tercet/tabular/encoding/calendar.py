"""Days that stand out: those of a month, such as its first, and public holidays.

Dates here are whole days since 1970, on the local clock.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tercet.errors import TercetError
from tercet.files.dates import from_days, read_dates
from tercet.files.names import quote

HOLIDAY = "a holiday"
MONTH_CURVES = ("the day of the month", "the month's sine", "the month's cosine")
MONTH_DAYS = (
    *(f"day {day} of the month" for day in range(1, 31)),
    "the last day of the month",
    "the first weekday of the month",
    "the last weekday of the month",
)
MOST_HOLIDAYS = 20_000
_YEARS_AHEAD = 30
_MOST_YEARS_BEHIND = 150  # the earliest date may be a slip

Holidays = str | tuple[int, ...]
"""A country's code, or the days themselves."""


@dataclass(frozen=True)
class CalendarFeature:
    """One of `MONTH_CURVES`, or else an indicator that a certain day is near a row's date.

    Attributes:
        name: One of `MONTH_CURVES` or `MONTH_DAYS`, or that of the holiday.
        first, last: The day is from `first` to `last` days after the row's date.
        days: Those of a holiday. They are saved, so a model needs no package to know them.
    """

    name: str
    first: int = 0
    last: int = 0
    days: tuple[int, ...] = ()

    @property
    def is_continuous(self) -> bool:
        return not self.days and self.name in MONTH_CURVES

    def __call__(self, dates: np.ndarray) -> np.ndarray:
        if self.is_continuous:
            start, end = _month_ends(dates)
            share = (dates - start) / (end - start + 1)
            curves = share, np.sin(2 * np.pi * share), np.cos(2 * np.pi * share)
            return curves[MONTH_CURVES.index(self.name)].round(6)
        near = dates[:, None] + np.arange(self.first, self.last + 1)
        is_the_day = np.isin(near, self.days) if self.days else near == self._day_in_month(near)
        return is_the_day.any(axis=1).astype(float)

    def _day_in_month(self, dates: np.ndarray) -> np.ndarray:
        start, end = _month_ends(dates)
        place = MONTH_DAYS.index(self.name) - len(MONTH_DAYS)
        if place == -1:
            return np.busday_offset(end.astype("M8[D]"), 0, "backward").astype(np.int64)
        if place == -2:
            return np.busday_offset(start.astype("M8[D]"), 0, "forward").astype(np.int64)
        return end if place == -3 else start + MONTH_DAYS.index(self.name)


def whole_days(local: np.ndarray) -> np.ndarray:
    """The date of each local time. A gap gets any date, as its features are filled in later."""
    return np.floor(np.nan_to_num(local).round(8)).astype(np.int64)  # midnight may be 1e-12 short


def read_holidays(given: Any) -> Holidays | None:
    """The estimator's parameter, checked."""
    if given is None:
        return None
    if isinstance(given, str):
        _country(given, range(0))
        return given
    if not pd.api.types.is_list_like(given) or not 0 < len(listed := list(given)) <= MOST_HOLIDAYS:
        raise TercetError(
            f"holidays must be a country's code, such as 'US', or a list of 1 to "
            f"{MOST_HOLIDAYS:,} dates; got {quote(given)}"
        )
    # Each stays the day that its own clock shows.
    bare = [each.replace(tzinfo=None) if hasattr(each, "tzinfo") else each for each in listed]
    days = read_dates(pd.Series(list(map(str, bare)), name="holidays"))
    return tuple(np.unique(whole_days(days[~np.isnan(days)])).tolist())


def days_by_name(holidays: Holidays, dates: np.ndarray) -> dict[str, tuple[int, ...]]:
    """All the holidays under `HOLIDAY`; then a country's by name, for decades past `dates`."""
    if not isinstance(holidays, str):
        return {HOLIDAY: holidays}
    # The very latest date may stand for "never", as 9999-12-31 does.
    first, last = from_days(np.quantile(dates, [0, 0.99], method="lower")).year
    years = range(max(first - 1, last - _MOST_YEARS_BEHIND), min(last + _YEARS_AHEAD, 9998) + 1)
    calendar, found = _country(holidays, years), defaultdict(list)
    for date in sorted(calendar):
        for name in (HOLIDAY, *calendar.get_list(date)):
            found[name].append(int(np.datetime64(date, "D").astype(np.int64)))
    return {HOLIDAY: ()} | {name: tuple(days) for name, days in found.items()}


def _country(code: str, years: range) -> Any:
    import holidays

    country, _, subdivision = code.upper().partition("-")
    known = holidays.list_supported_countries()
    if country not in known:
        raise TercetError(
            "holidays must be a country's code, such as 'US' or 'GB', or that of a part of one, "
            f"such as 'US-CA'; got {quote(code)}"
        )
    parts = {part.upper(): part for part in known[country]}
    if subdivision and subdivision not in parts:
        raise TercetError(
            f"holidays knows no part {quote(subdivision)} of {country}; its parts are "
            f"{', '.join(parts.values()) or 'not listed'}"
        )
    # Left open, the names' language would follow the machine's.
    return holidays.country_holidays(country, parts.get(subdivision), years, language="en_US")


def _month_ends(dates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    month = dates.astype("M8[D]").astype("M8[M]")
    return month.astype("M8[D]").astype(np.int64), (month + 1).astype("M8[D]").astype(np.int64) - 1
