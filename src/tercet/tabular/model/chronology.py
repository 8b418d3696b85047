"""How a table's rows follow each other: the column of time, the series, and the next periods."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from tercet.errors import TercetError
from tercet.files.cells import as_text
from tercet.files.dates import from_days, to_days
from tercet.files.names import list_names
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.encoding.columns import Date

MAX_ROWS_AHEAD = 1_000_000
_WEEK = 7.0


@dataclass(frozen=True, kw_only=True)
class Chronology:
    """
    Attributes:
        column: The time's place among the encoder's columns.
        series: The names of the columns that tell series apart, the groups' first if it is one.
        labels: Each series' cells in those columns.
        step: The usual time between dates: in days on the local clock, or as the numbers run.
        months: The months in a step, if dates are a whole number of them apart, and else 0.
        open_slots: The steps of the week that have rows, if some never do.
    """

    column: int
    series: tuple[str, ...] = ()
    labels: tuple[tuple[str, ...], ...] = ()
    step: float = 1.0
    months: int = 0
    open_slots: tuple[int, ...] = ()

    def times(
        self, encoder: TableEncoder, values: np.ndarray, unknown: np.ndarray | None = None
    ) -> np.ndarray:
        """Of encoded rows, with NaN for a gap. People's days follow the local clock."""
        column, block = encoder.columns[self.column], np.flatnonzero(encoder.source == self.column)
        times = values[:, block[0]].copy()
        if getattr(column, "gap_share", 0):
            times[values[:, block[len(column.averages)]] == 1] = np.nan
        if unknown is not None:
            times[unknown[:, self.column]] = np.nan
        if isinstance(column, Date) and column.clock.offsets:
            return column.clock.to_local(times)
        return times

    def with_labels(self, cells: pd.DataFrame, keys: np.ndarray) -> Self:
        """With the spelling of some further series, from a row of `cells` for each of `keys`."""
        firsts = np.sort(np.unique(keys, return_index=True)[1])
        texts = [as_text(column.iloc[firsts]).tolist() for _, column in cells.items()]
        named = (each for each in zip(*texts, strict=True) if any(each))
        return replace(self, labels=tuple(dict.fromkeys([*self.labels, *named])))

    def ahead(
        self, encoder: TableEncoder, last: float, periods: int, has_groups: bool
    ) -> pd.DataFrame:
        """A row for each of the periods after `last`, and each series."""
        column, inputs = encoder.columns[self.column], self.series[has_groups:]
        others = [each for each in encoder.columns if each.name not in (column.name, *inputs)]
        if needed := [each.name for each in others if each.kind != "constant"]:
            raise TercetError(
                f"the periods ahead also need {list_names(needed)}, which the model cannot know; "
                "give it a table of the coming rows to predict"
            )
        if (count := periods * max(1, len(self.labels))) > MAX_ROWS_AHEAD:
            raise TercetError(f"that makes {count:,} rows, and the limit is {MAX_ROWS_AHEAD:,}")
        times = self._next_times(last, periods)
        if isinstance(column, Date):
            cells = column.write(column.clock.to_moments(times))
        else:
            times = times.round(9)
            cells = pd.Series(times.astype(int) if (times % 1 == 0).all() else times)
        labels = [_typed(each) for each in zip(*self.labels, strict=True)]
        count = max(1, len(self.labels))
        named = [(column.name, cells.repeat(count).reset_index(drop=True))]
        named += [(n, np.tile(each, periods)) for n, each in zip(self.series, labels, strict=True)]
        named += [(each.name, [_only_cell(each)] * len(named[0][1])) for each in others]
        table = pd.DataFrame(dict(enumerate(cells for _, cells in named)))
        return table.set_axis([name for name, _ in named], axis=1)

    def _next_times(self, last: float, periods: int) -> np.ndarray:
        if self.months:
            start = from_days(np.array([last]))[0]
            offset = pd.offsets.MonthEnd if start.is_month_end else _months
            try:
                dates = [start + offset(self.months * (k + 1)) for k in range(periods)]
            except (OverflowError, ValueError):
                raise TercetError(f"{periods:,} periods ahead is past the last date") from None
            return to_days(pd.DatetimeIndex(dates))
        if not self.open_slots:
            return last + self.step * np.arange(1, periods + 1)
        slots = round(_WEEK / self.step)
        times = last + self.step * np.arange(1, (periods // len(self.open_slots) + 1) * slots + 1)
        return times[np.isin(slot_of_week(times, self.step), self.open_slots)][:periods]


def slot_of_week(times: np.ndarray, step: float) -> np.ndarray:
    return np.floor(times / step + 1e-3).astype(int) % round(_WEEK / step)


def _typed(labels: tuple[str, ...]) -> np.ndarray:
    """Whole numbers, if all are written as those are; so that they match the user's own tables."""
    is_whole = all(re.fullmatch(r"-?(0|[1-9]\d{0,17})", each, re.ASCII) for each in labels)
    return np.array(list(map(int, labels)) if is_whole else labels, int if is_whole else object)


def _months(count: int) -> pd.DateOffset:
    return pd.DateOffset(months=count)


def _only_cell(column: object) -> object:
    """What a constant column always held."""
    if levels := getattr(column, "levels", None):
        return levels[0]
    value = getattr(column, "only_value", None)
    if isinstance(column, Date) and value is not None:
        return column.write(np.array([value]))[0]
    return value
