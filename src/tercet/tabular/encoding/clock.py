"""The clock on the wall, which people's days follow, beside the moment, which never jumps.

Both are in days since 1970. They differ by an offset east of Greenwich, which is in days too.
"""

from dataclasses import dataclass
from datetime import timedelta, timezone, tzinfo
from typing import Self
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from tercet.files.dates import from_days, to_days

_MINUTES_A_DAY = 1440
_CLOCK_CHANGE = 60  # minutes
_BRITISH_SUMMER = range(4, 10)  # in these months, an offset of zero is not London's
_ZONES_THAT_CHANGE = (
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "Atlantic/Azores", "Asia/Jerusalem"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"),
    *("America/Anchorage", "America/Halifax", "America/St_Johns", "America/Santiago"),
    *("Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland", "Africa/Cairo"),
)
"""One for each rule of summer time. Written offsets that follow a rule will go on doing so."""


@dataclass(frozen=True)
class Clock:
    """The time zone of a column of dates, as far as training showed it.

    Attributes:
        zone: Its name in the time zone database, if training showed which it is.
        offsets: Those of training, in minutes, the latest one last. Empty if it had none.
    """

    zone: str | None = None
    offsets: tuple[int, ...] = ()

    @classmethod
    def fit(cls, moments: np.ndarray, east: np.ndarray, given: tzinfo | None) -> Self:
        """From `read_dates`, `read_offsets`, and the zone of the cells' type."""
        if not (is_given := ~np.isnan(east)).any():
            return cls()
        order = np.argsort(moments[is_given], kind="stable")
        moments, minutes = moments[is_given][order], _in_minutes(east[is_given][order])
        offsets = tuple(pd.unique(minutes[::-1])[::-1].astype(int).tolist())
        if isinstance(given, ZoneInfo):
            return cls(given.key, offsets)
        if offsets == (0,) and (given or from_days(moments).month.isin(_BRITISH_SUMMER).any()):
            return cls("UTC", offsets)
        for zone in _ZONES_THAT_CHANGE if len(offsets) == 2 else ():
            if (_in_minutes(cls(zone).to_local(moments) - moments) == minutes).all():
                return cls(zone, offsets)
        return cls(None, offsets)

    def settle(self, days: np.ndarray, east: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The moments and the local times of cells, from `read_dates` and `read_offsets`.

        A cell with no offset is on this clock. One that was converted to another zone, such as
        UTC, is converted back.
        """
        is_bare = np.isnan(east)
        if not self.offsets:
            return days, days + np.where(is_bare, 0, east)
        moments = np.where(is_bare, self.to_moments(days), days) if is_bare.any() else days
        if self.zone is not None:
            return moments, self.to_local(moments)
        minutes = _in_minutes(east)
        has_changed = np.isin(abs(minutes - self.offsets[-1]), _CLOCK_CHANGE) & (minutes != 0)
        is_own = np.isin(minutes, self.offsets) | has_changed
        return moments, np.where(is_own, moments + east, self.to_local(moments))

    def to_local(self, moments: np.ndarray) -> np.ndarray:
        return to_days(self.stamps(moments).tz_localize(None))

    def to_moments(self, local: np.ndarray) -> np.ndarray:
        """Of an hour that comes twice, the first; of one that is skipped, its end."""
        first = np.ones(len(local), bool)
        return to_days(from_days(local).tz_localize(self._tzinfo, first, "shift_forward"))

    def stamps(self, moments: np.ndarray) -> pd.DatetimeIndex:
        """As pandas holds moments, with a zone if training had one."""
        return from_days(moments).tz_localize("UTC").tz_convert(self._tzinfo)

    @property
    def _tzinfo(self) -> tzinfo | None:
        if self.zone is not None:
            return ZoneInfo(self.zone)
        return timezone(timedelta(minutes=self.offsets[-1])) if self.offsets else None


def _in_minutes(days: np.ndarray) -> np.ndarray:
    return np.round(days * _MINUTES_A_DAY)
