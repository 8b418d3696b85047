"""The order in which rows came, the groups that they belong to, and the periods that they fill."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from tercet.checks.predicted import group_labels_of
from tercet.ensemble.protocol import Outline
from tercet.errors import TercetError
from tercet.files.cells import as_text, lacks_value, refuse_first
from tercet.files.dates import from_days, looks_like_date
from tercet.files.names import find_columns, list_names, loosen, quote
from tercet.rows import NEW_GROUP, number_groups
from tercet.tabular.encoding.columns import Date, Number
from tercet.tabular.encoding.kinds import fit_column

PERIODS = {"hour": "h", "day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
_MOST_PERIODS = 24  # unless they are asked for
_FEWEST_ROWS_A_PERIOD = 20


@dataclass(frozen=True)
class Timeline:
    """Every attribute but `order` is in the order of time.

    Attributes:
        order: The rows' places in the table.
        time: A number that never falls; with no column of times, the row's place.
        when: What to call that: a local date, the column's number, or the row's label.
        column: The name of the column of times, if any.
        group, is_new: A number for each group of rows, and whether the model has yet to meet it.
        period: A label for each row.
    """

    order: np.ndarray
    time: np.ndarray
    when: pd.Index
    column: str | None
    group: np.ndarray
    is_new: np.ndarray
    period: np.ndarray

    @classmethod
    def of(cls, outline: Outline, X: Any, label: pd.Index, time: Any, groups: Any) -> Self:
        """`time` and `groups` each name a column, have a value for each row, or are None."""
        group, is_new = _groups(outline, X, len(label), groups)
        if time is None:
            order = np.arange(len(label))
            return cls(order, order, label, None, group, is_new, np.full(len(label), ""))
        cells = cells_of(outline, X, time, "time", len(label)).set_axis(label)
        readers = {each.name: each for each in outline.encoder.columns} if outline.encoder else {}
        column = readers.get(str(cells.name)) or fit_column(cells, [])
        if not isinstance(column, Date | Number):
            raise TercetError(f"{quote(cells.name)} cannot be the time: it needs dates or numbers")
        times = column.read(cells)
        if np.isnan(times).all():
            refuse_first(as_text(cells), np.isnan(times), "but the time must be known")
        local = column.read_local(cells) if isinstance(column, Date) else times
        # A row with no time stays beside its neighbour.
        times, local = (pd.Series(each).ffill().bfill().to_numpy() for each in (times, local))
        order = np.argsort(times, kind="stable")
        when = from_days(local[order]) if isinstance(column, Date) else pd.Index(local[order])
        own = group[order], is_new[order], np.full(len(label), "")
        return cls(order, times[order], when, str(cells.name), *own)

    @property
    def is_dated(self) -> bool:
        return self.column is not None and isinstance(self.when, pd.DatetimeIndex)

    def describe(self, place: int) -> str:
        """The time of one row, for a sentence."""
        when = self.when[place]
        if self.is_dated:
            return f"{when:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
        return f"row {when}" if self.column is None else f"{self.column} {when:.10g}"

    def periods(self, kind: str | None) -> np.ndarray:
        """Each row's label. With no `kind` from `PERIODS`, periods are as short as is readable."""
        most = int(np.clip(len(self.time) // _FEWEST_ROWS_A_PERIOD, 4, _MOST_PERIODS))
        if not self.is_dated:
            return self._stretches(min(most, _MOST_PERIODS // 2))
        for name in [kind] if kind else PERIODS:
            periods = self.when.to_period(PERIODS[name])
            is_readable = periods.max().ordinal - periods.min().ordinal < _MOST_PERIODS
            if is_readable and periods.nunique() <= max(most, self.when.nunique() // 2):
                break
        which, distinct = pd.factorize(periods)
        labels = (
            distinct.start_time.strftime("%Y-%m-%d") if name == "week" else distinct.astype(str)
        )
        return labels.to_numpy(object)[which]

    def _stretches(self, count: int) -> np.ndarray:
        """About equal ones, which keep the rows of one time together."""
        which = np.searchsorted(self.time, self.time) * count // len(self.time)
        firsts = np.flatnonzero(np.diff(which, prepend=-1))
        show = str if self.column is None else "{:.10g}".format
        lasts = np.r_[firsts[1:], len(which)] - 1
        ends = zip(map(show, self.when[firsts]), map(show, self.when[lasts]), strict=True)
        labels = [first if first == last else f"{first} to {last}" for first, last in ends]
        return np.repeat(np.array(labels, object), lasts - firsts + 1)


def arrange(outline: Outline, X: Any, label: pd.Index, by: Any, time: Any, groups: Any) -> Timeline:
    """From the arguments of `monitor`."""
    time = outline.time if time is None else time
    is_period = isinstance(by, str) and by in PERIODS
    is_column = is_period and loosen(by) in map(loosen, map(str, getattr(X, "columns", ())))
    if time is None and is_period and not is_column:
        time = _only_date_column(X, by)
    elif time is None and by is not None:
        cells = cells_of(outline, X, by, "by", len(label))
        time = cells if _holds_dates(cells) else None
    line = Timeline.of(outline, X, label, time, groups)
    if by is None or (is_period and line.is_dated):
        return replace(line, period=line.periods(by))
    if is_period and not is_column:
        raise TercetError(f"periods of a {by} need dates, and {quote(line.column)} holds numbers")
    labels = as_text(cells_of(outline, X, by, "by", len(label))).to_numpy(object)
    return replace(line, period=labels[line.order])


def _only_date_column(X: Any, by: str) -> str:
    """For a model that has no column of times."""
    columns = X.items() if isinstance(X, pd.DataFrame) else []
    names = [str(name) for name, cells in columns if _holds_dates(cells)]
    if len(names) != 1:
        has = f"several: {list_names(names)}; name one as the time" if names else "none"
        raise TercetError(f"periods of a {by} need a column of dates, and the table has {has}")
    return names[0]


def _holds_dates(cells: pd.Series) -> bool:
    if cells.dtype.kind == "M" or isinstance(cells.dtype, pd.PeriodDtype):
        return True
    text = as_text(cells.iloc[:100])
    text = text[~lacks_value(text)]
    return not text.empty and bool(looks_like_date(text).all())


def cells_of(outline: Outline, X: Any, given: Any, parameter: str, rows: int) -> pd.Series:
    """The column of `X` that `given` names, or else `given` itself."""
    if np.ndim(given):
        if np.shape(given) != (rows,):
            raise TercetError(
                f"{parameter} must name a column, or have a value for each of {rows:,} rows; got "
                f"shape {np.shape(given)}"
            )
        return pd.Series(
            getattr(given, "array", given), name=getattr(given, "name", None) or parameter
        )
    if not isinstance(X, pd.DataFrame):
        if outline.inputs is None or np.shape(X)[1:] != (len(outline.inputs),):
            raise TercetError(f"X has no named columns, so {parameter} needs a value for each row")
        X = pd.DataFrame(X, columns=outline.inputs)
    [position] = find_columns([str(given)], list(map(str, X.columns)))
    known = {loosen(name): name for name in outline.inputs or []}
    cells = X.iloc[:, position]
    return cells.rename(known.get(loosen(str(cells.name)), cells.name))


def _groups(outline: Outline, X: Any, rows: int, groups: Any) -> tuple[np.ndarray, np.ndarray]:
    labels = None if groups is None else cells_of(outline, X, groups, "groups", rows)
    if labels is None and outline.groups and (own := group_labels_of(outline, X)) is not None:
        return number_groups(own.mask(own == ""), rows), outline.groups.numbers(own) == NEW_GROUP
    return number_groups(labels, rows), np.ones(rows, bool)
