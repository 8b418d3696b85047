"""Which rows are held out together: a row and its copies, a group, or a stretch of time."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from tercet.checks.labelled import LabelledRows
from tercet.ensemble.fingerprints import row_hashes
from tercet.ensemble.folds import Fold, GroupSplit, LatestSplit
from tercet.errors import TercetError
from tercet.files.names import find_columns, quote
from tercet.rows import NEW_GROUP, Rows
from tercet.tabular.detecting.copies import merge_copies
from tercet.tabular.detecting.layout import Layout, encode
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.encoding.columns import Date, Number
from tercet.tabular.encoding.kinds import fit_column
from tercet.tabular.model.reading import Groups, read_rows

_FORECAST_SHARE = 0.5  # of the dates; the earlier ones are only learnt from
# Neighbouring dates err together. Each of so many stretches is long, and yet they are enough to
# estimate a variance from: the method of batch means.
_STRETCHES = 40


@dataclass(frozen=True, kw_only=True)
class Splitter:
    """
    Attributes:
        rows: Without the columns that a fit of them all would leave out. In a part of the table,
            a running number has holes, and could pass for a measurement.
        column: The one that names the groups or holds the time.
        key: Each row's time, or the number of its group or of its set of copies.
        date_column: The one by which a fit would take the rows to follow each other, if any.
        encoder, groups: How a fit of them all would read the rows.
    """

    rows: LabelledRows
    by: Literal["row", "group", "time"]
    column: str | None
    key: np.ndarray
    date_column: str | None
    encoder: TableEncoder
    groups: Groups | None

    @classmethod
    def of(cls, rows: LabelledRows, groups: Any = None, time: Any = None) -> Self:
        """By `time` if it is given; else by group, if a fit would have any; else by row."""
        given = Rows(inputs=rows.X, y=rows.y, side=rows.sides, weight=rows.weights)
        table, _ = encode(given, groups)
        encoder, groups = table.encoder, table.groups
        dates = None if table.time is None else encoder.columns[encoder.source[table.time]].name
        used = replace(rows, X=_columns_in_use(rows.X, table))
        make = partial(cls, rows=used, date_column=dates, encoder=encoder, groups=groups)
        if time is not None:
            name, times = _read_times(rows.X, time)
            return make(by="time", column=name, key=times)
        encoded = read_rows(rows.X, encoder, groups)
        copies = _copies(row_hashes(encoded.inputs, encoded.group, np.float64), rows)
        if groups is None:
            return make(by="row", column=None, key=copies)
        key = np.where(encoded.group == NEW_GROUP, len(groups.labels) + copies, encoded.group)
        return make(by="group", column=groups.column, key=key)

    @classmethod
    def like_the_fit(cls, rows: LabelledRows, groups: Any = None) -> Self:
        """As a fit judges itself: by group, or else by the table's dates, or else by row."""
        found = cls.of(rows, groups)
        if found.by == "group" or found.date_column is None:
            return found
        name, times = _read_times(rows.X, found.date_column, gaps_first=True)
        return replace(found, by="time", column=name, key=times)

    @property
    def clusters(self) -> np.ndarray:
        """A number for each row, shared by those that err together."""
        distinct, rank = np.unique(self.key, return_inverse=True)
        if self.by != "time":
            return rank
        return (rank / len(distinct) * _STRETCHES / _FORECAST_SHARE).astype(int)

    def folds(self, count: int, generator: np.random.Generator) -> list[Fold]:
        """Up to `count`. Each row is held out once; by time, each of the later half of dates."""
        if self.by != "time":
            return GroupSplit(self.key).folds(count, 1 / count, generator)
        folds = LatestSplit(self.key).folds(count, _FORECAST_SHARE / count, generator)
        # Each fold scores up to where the next one starts, so that they tile whatever the rounding.
        pasts = [*(fold.training for fold in folds), np.arange(len(self.key))]
        tiled = map(Fold, pasts, map(np.setdiff1d, pasts[1:], pasts))
        return [fold for fold in tiled if len(fold.held_out)]

    def set_aside(self, share: float, generator: np.random.Generator) -> Fold:
        """One fold, which holds out about `share` of the rows, groups or dates."""
        split = LatestSplit(self.key) if self.by == "time" else GroupSplit(self.key)
        return split.folds(1, share, generator)[0]


def _columns_in_use(X: Any, table: Layout) -> Any:
    if not isinstance(X, pd.DataFrame) or not table.encoder.columns:
        return X
    names = {column.name for column in table.encoder.columns}
    names |= {table.groups.column} if table.groups else set()
    return X.loc[:, [str(name) in names for name in X.columns]]


def _copies(inputs: np.ndarray, rows: LabelledRows) -> np.ndarray:
    """A number for each row, shared by those that a fit would merge as copies."""
    targets = np.column_stack([rows.y, rows.sides])
    kept, _ = merge_copies(inputs, targets, rows.weights)
    equal, _ = pd.factorize(inputs ^ row_hashes(targets[:, :0], targets, np.float64))
    is_merged = np.bincount(equal[kept])[equal] == 1
    return np.where(is_merged, equal, len(equal) + np.arange(len(equal)))


def _read_times(X: Any, name: Any, gaps_first: bool = False) -> tuple[str, np.ndarray]:
    """The column's own name, and its dates or numbers. A gap is refused, or else put first."""
    if np.ndim(name):
        raise TercetError(f"time must be the name of a column of X; got a {type(name).__name__}")
    if not isinstance(X, pd.DataFrame):
        X, name = pd.DataFrame(X).add_prefix("x"), name if isinstance(name, str) else f"x{name}"
    cells = X.iloc[:, find_columns([str(name)], list(map(str, X.columns)))[0]]
    column, quoted = fit_column(cells, []), quote(cells.name)
    if not isinstance(column, Date | Number):
        raise TercetError(
            f"column {quoted} cannot be the time: it needs dates or numbers that vary"
        )
    times = column.read(cells)
    if (gaps := np.isnan(times)).any() and not gaps_first:
        raise TercetError(
            f"column {quoted} is the time, but has a gap in row {cells.index[gaps.argmax()]}; "
            "fill it in, or drop the row"
        )
    return str(cells.name), np.where(gaps, np.nanmin(times), times)
