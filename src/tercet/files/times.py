"""Times of day and durations as people write them, as hours."""

import numpy as np
import pandas as pd

from tercet.files.cells import as_text, lacks_value, refuse_first
from tercet.files.patterns import contains, extract, matches, substitute

HALF_DAY = r"[ap]\.?m\.?"
_SECONDS = r"[0-5]\d(?:[.,]\d+)?"
_TIME = (
    r"(?i)(?:(?P<days>-?\d+) days?,? \+?)?(?P<sign>-)?(?P<hours>\d{1,4})"
    rf"(?:[:.h](?P<minutes>[0-5]\d)(?:[:.](?P<seconds>{_SECONDS}))?)?\s?(?P<half>{HALF_DAY})?"
)
_LAP = r"^(\d\d:[0-5]\d[.,]\d+)$"  # minutes and seconds, as in 1:23.45
_NOT_A_NUMBER = rf"(?i)[:h]\d|\.\d\d\.|\d\pZ?{HALF_DAY}$"  # 8.30 alone is a number


def parse_seconds(text: pd.Series) -> np.ndarray:
    """The seconds that each cell stands for, NaN where it is no time. 8.30 counts as one here."""
    text = substitute(text, r"\pZ", " ")
    text = substitute(substitute(text, r"^(\d:\d\d[.,])", r"0\1"), _LAP, r"0:\1")
    which, distinct = pd.factorize(text)
    parts = extract(pd.Series(distinct, dtype="str"), _TIME)
    days, hours, minutes, seconds = (
        parts[name].str.replace(",", ".").replace("", "0").to_numpy(np.float64)
        for name in ("days", "hours", "minutes", "seconds")
    )
    half = parts["half"].str.lower().str[:1].to_numpy()
    sound = (parts["hours"] != "").to_numpy() & ((half == "") | (hours <= 12))
    hours = np.where(half == "", hours, hours % 12 + 12 * (half == "p"))
    clock = np.where(parts["sign"] == "-", -1, 1) * (3600 * hours + 60 * minutes + seconds)
    return np.where(sound, 86_400 * days + clock, np.nan)[which]


def parse_hours(text: pd.Series) -> np.ndarray:
    """The hours in each cell, NaN where it does not look like a time."""
    hours, timelike = np.full(len(text), np.nan), contains(text, _NOT_A_NUMBER)
    if timelike.any():
        hours[timelike] = parse_seconds(text[timelike]) / 3600
    return hours


def read_times(column: pd.Series) -> np.ndarray:
    """A column of times or durations as hours, NaN for a gap. A typed number is hours already.

    >>> read_times(pd.Series(["08:15", "1:30 PM", "13.00.00", "1 day, 2:00:00"]))
    array([ 8.25, 13.5 , 13.  , 26.  ])
    """
    if column.dtype.kind in "iuf":
        hours = column.to_numpy(np.float64, na_value=np.nan)
        refuse_first(column, np.isinf(hours), "which is not finite")
        return hours
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy(np.float64, na_value=np.nan) / 3600
    text = as_text(column)
    hours, advice = parse_hours(text), "write times as in 13:45:00"
    refuse_first(text, np.isnan(hours) & ~lacks_value(text), f"which is not a time; {advice}")
    if matches(text, r"\d+:\d\d:\d\d").any():  # as among race times: 59:30, then 1:02:10
        unclear = matches(text, r"\d+:\d\d") & (hours > 24)
        refuse_first(text, unclear, f"which may be hours or minutes; {advice}")
    return hours
