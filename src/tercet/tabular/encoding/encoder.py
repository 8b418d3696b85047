"""Turn a table of mixed columns into the finite numbers that networks need."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from tercet.errors import TercetError
from tercet.files.decimals import BOTH_MARKS, find_shared_marks
from tercet.files.frames import to_pandas, without_arrow_types
from tercet.files.limits import MAX_COLUMNS, MAX_ENCODED_COLUMNS
from tercet.files.names import find_columns, list_names, quote
from tercet.tabular.encoding.calendar import Holidays
from tercet.tabular.encoding.calendar_choice import note_on_calendars, with_calendar
from tercet.tabular.encoding.columns import Boolean, Category, Column, Date, Number
from tercet.tabular.encoding.free_text import fit_free_text, is_free_text
from tercet.tabular.encoding.kinds import Far, fit_column
from tercet.tabular.encoding.markers import is_borne_out
from tercet.tabular.encoding.numbering import counts_rows, numbers_sorted_rows
from tercet.tabular.encoding.roles import Role, fit_role
from tercet.tabular.encoding.saving import (
    column_from_json,
    column_to_json,
    is_list,
    is_text,
    require,
    saved_columns,
    shares_from_json,
)
from tercet.tabular.encoding.shares import Share, fit_shares
from tercet.tabular.encoding.summary import summarise

KEEP = "keep"
"""Where in a DataFrame's `attrs` the columns are listed whose numbers are used just as they are."""

_NUMPY_NUMBERS = frozenset(map(np.dtype, ["float64", "float32", "int64", "int32"]))
_MOST_NOTES = 4 * MAX_COLUMNS
_MOST_CELLS_AT_ONCE = 2**20  # beyond this, a copy of all columns costs more than it saves
_NUMBERS_SORTED_ROWS = (
    "Column {} is left out: it only numbers rows that are sorted by the target. To use it, pass "
    "--keep, or in Python make it float."
)
_COUNTS_ROWS = (
    "Column {} runs one by one, and is used as an input. If it is only an identifier, pass "
    "--ignore, or in Python drop it."
)
_MOST_COVARIATES = 50  # against which a far value, or free text, is judged


class Encoded(NamedTuple):
    """A table as numbers.

    Attributes:
        values: Shape (n, d), float64, finite and unscaled.
        unknown: Shape (n, columns). True for a cell unlike any in training: a new category
            where those were rare, a gap where there was none, or a change in a constant. It is
            encoded as the average.
    """

    values: np.ndarray
    unknown: np.ndarray


@dataclass(frozen=True)
class TableEncoder:
    """What training showed of each column. Cells are later read by that, whatever their type.

    Attributes:
        columns: The columns in use, in order, each with a `name` and a `kind`.
        input_names: Every column that `fit` was given; `x0`, `x1`, ... for an array.
        named: Whether those names came with the table.
        notes: Sentences on what was left out or read in a special way, then on all columns.
        labels_by_value: In a model of format 1 or 2, the groups `1.1` and `1.10` are one.
        shares: A coarse summary of the training rows, which older models lack.

    >>> train = pd.DataFrame({"area": [50.0, 65.0, 75.0, 90.0], "heating": ["gas", "oil"] * 2})
    >>> encoder = TableEncoder.fit(train)
    >>> encoded = encoder.transform(pd.DataFrame({"Heating": ["oil", "wood"], "area": ["60", ""]}))
    >>> encoded.values.round(2).tolist(), encoded.unknown.tolist()
    ([[60.0, 1.0], [70.0, 0.5]], [[False, False], [True, True]])
    """

    columns: list[Column]
    input_names: list[str]
    named: bool
    notes: list[str]
    labels_by_value: bool = False
    shares: tuple[Share, ...] = ()

    @classmethod
    def fit(
        cls,
        X: Any,
        targets: Any = None,
        roles: dict[int, Role] | None = None,
        holidays: Holidays | None = None,
        time: str | int | None = "auto",
    ) -> Self:
        """Learn the columns of a pandas or polars DataFrame, or of a 2-D array.

        `targets`, `(rows,)` or `(rows, targets)` with NaN for a gap, tell a far reading from a
        marker, an input that runs 1 to n from the numbers of sorted rows, and free text from an
        identifier. They also show which days of the month, and which `holidays`, matter. `roles`
        says what the user knows of the columns at some places, and `time` which orders the rows.
        """
        table, named = _as_pandas(X)
        if not len(table):
            raise TercetError("the table has no rows")
        _require_at_most(table.shape[1], MAX_COLUMNS, "columns")
        names = [str(label) for label in table.columns]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise TercetError(f"the table has several columns named {list_names(repeated)}")

        y = np.empty((len(table), 0)) if targets is None else np.asarray(targets, float)
        if len(y) != len(table):
            raise TercetError(f"X has {len(table):,} rows but the targets have {len(y):,}")
        y = y.reshape(len(y), -1) if y.size else y
        columns, notes = _fit_columns(table, y, named, roles or {})
        notes += _add_calendars(columns, table := table.set_axis(names, axis=1), y, holidays)
        encoder = cls(columns, names, named, notes + (summarise(columns) if named else []))
        _require_at_most(len(encoder.source), MAX_ENCODED_COLUMNS, "columns once encoded")
        time = names[time] if isinstance(time, int) else time
        return replace(encoder, shares=tuple(fit_shares(columns, table, time)))

    @cached_property
    def source(self) -> np.ndarray:
        """Shape (d,): for each encoded column, its index into `columns`."""
        widths = np.array([len(column.continuous) for column in self.columns], dtype=np.intp)
        return np.repeat(np.arange(len(widths)), widths)

    @property
    def continuous(self) -> np.ndarray:
        """Shape (d,): False for the indicators of a category, a truth value or a gap."""
        return np.array([flag for column in self.columns for flag in column.continuous], dtype=bool)

    @property
    def decimal_mark(self) -> str | None:
        """The one that training's numbers were written with, `BOTH_MARKS`, or None."""
        marks = {column.decimal_mark for column in self.columns if isinstance(column, Number)}
        if "," in marks:
            return "," if len(marks) == 1 else BOTH_MARKS
        return "." if "." in marks else None

    @property
    def format_1(self) -> bool:
        """Whether it was fitted by the rules of that model format."""
        return any(isinstance(c, Number | Date) and c.format_1 for c in self.columns)

    def transform(self, X: Any) -> Encoded:
        """Encode new rows. A DataFrame's columns are matched by name, an array's by position."""
        table, named = _as_pandas(X)
        positions = np.array(self._positions(table, named), dtype=np.intp)
        values = np.empty((len(table), len(self.source)))
        unknown = np.zeros((len(table), len(self.columns)), dtype=bool)
        starts = np.searchsorted(self.source, np.arange(len(self.columns)))

        # pandas takes longer to hand over a short column than it takes to encode it.
        done = np.zeros(len(self.columns), dtype=bool)
        if table.size <= _MOST_CELLS_AT_ONCE:
            typed = np.array([dtype in _NUMPY_NUMBERS for dtype in table.dtypes.tolist()], bool)
            done = self._unchanged & typed[positions]
            numbers = table if typed.all() else table.take(np.flatnonzero(typed), axis=1)
            block = numbers.to_numpy(np.float64)[:, typed.cumsum()[positions[done]] - 1]
            values[:, starts[done]] = block
            done[done] = np.isfinite(block).all(axis=0)

        for index in np.flatnonzero(~done):
            block, unknown[:, index] = self.columns[index].encode(
                without_arrow_types(table.iloc[:, positions[index]])
            )
            values[:, starts[index] : starts[index] + block.shape[1]] = block
        return Encoded(values, unknown)

    def locate(self, X: Any) -> pd.DataFrame:
        """The cells of `X` that `transform` reads: a column for each of `columns`, by its name."""
        table, named = _as_pandas(X)
        found = table.iloc[:, self._positions(table, named)]
        return found.set_axis([column.name for column in self.columns], axis=1)

    def _positions(self, table: pd.DataFrame, named: bool) -> list[int]:
        names = [str(label) for label in table.columns.tolist()]
        wanted = [column.name for column in self.columns]
        if named and (self.named or set(wanted) <= set(names)):
            return find_columns(wanted, names)
        if len(names) != len(self.input_names):
            raise TercetError(
                f"X has {len(names)} features, but StagedRegressor is expecting "
                f"{len(self.input_names)} features as input; without names they go by position"
            )
        return find_columns(wanted, self.input_names)

    @cached_property
    def _unchanged(self) -> np.ndarray:
        """Which columns encode a finite number as itself, and as nothing more."""
        return np.array([isinstance(c, Number) and c.is_plain for c in self.columns], dtype=bool)

    def to_json(self) -> dict[str, Any]:
        """Plain data for `json.dumps`."""
        return {
            "columns": [column_to_json(column) for column in self.columns],
            "input_names": list(self.input_names),
            "named": self.named,
            "notes": list(self.notes),
            "labels_by_value": self.labels_by_value,
            "shares": [asdict(share) for share in self.shares],
        }

    @classmethod
    def from_json(cls, data: Any) -> Self:
        """The inverse of `to_json`. Raises `FileFormatError` for anything else."""
        saved = saved_columns(data)
        for key in ("named", "labels_by_value"):
            require(isinstance(data.get(key), bool), key)
        for key in ("input_names", "notes"):
            require(is_list(data.get(key), is_text, _MOST_NOTES), key)

        columns, width = [], 0
        for column in map(column_from_json, saved):
            columns.append(column)
            width += len(column.continuous)
            require(width <= MAX_ENCODED_COLUMNS, "width")
        require({column.name for column in columns} <= set(data["input_names"]), "input_names")
        plain = {key: data[key] for key in ("input_names", "named", "notes", "labels_by_value")}
        return cls(columns, **plain, shares=shares_from_json(data.get("shares", []), columns))


def _fit_columns(
    table: pd.DataFrame, y: np.ndarray, named: bool, roles: dict[int, Role]
) -> tuple[list[Column], list[str]]:
    """Each column by its own cells; then the targets settle those that have two readings."""
    kept, marks = set(table.attrs.get(KEEP, ())), find_shared_marks(table)
    cells = [column for _, column in table.items()]
    notes: list[list[str]] = [[] for _ in cells]
    columns = {}
    for i, each in enumerate(cells):
        far: Far = "as any other" if each.name in kept else "by its look"
        if i in roles:
            columns[i] = fit_role(each, roles[i], notes[i], marks[i], far)
        elif column := fit_column(each, notes[i], marks[i], far):
            columns[i] = column

    def beside(i: int) -> np.ndarray:
        others = (columns[j].encode(cells[j])[0] for j in columns if j != i)
        return np.hstack([y[:, :0], *islice(others, _MOST_COVARIATES)])

    for i, column in list(columns.items()):
        if not isinstance(column, Number) or cells[i].name in kept or i in roles:
            continue
        if column.marker is not None and y.size:
            values = replace(column, marker=None).read(cells[i])
            if is_borne_out(column.marker, values, beside(i), y):
                notes[i].clear()
                columns[i] = fit_column(cells[i], notes[i], marks[i], "as a reading") or column
        # A model's only column stays, as nothing else could be meant to predict from.
        elif named and len(columns) > 1 and cells[i].dtype.kind != "f" and not column.gap_share:
            if not counts_rows(values := column.read(cells[i])):
                continue
            if any(numbers_sorted_rows(values, target) for target in y.T):
                del columns[i]
                notes[i].append(_NUMBERS_SORTED_ROWS.format(quote(column.name)))
            else:
                notes[i].append(_COUNTS_ROWS.format(quote(column.name)))

    for i, each in enumerate(cells):
        is_open = y.size and i not in roles and isinstance(columns.get(i), Category | None)
        if is_open and is_free_text(each) and (words := fit_free_text(each, y, beside(i))):
            columns[i], notes[i] = words, []
    return [columns[i] for i in sorted(columns)], list(chain.from_iterable(notes))


def _add_calendars(
    columns: list[Column], table: pd.DataFrame, y: np.ndarray, holidays: Holidays | None
) -> list[str]:
    """Give each date among `columns` its calendar, and return the notes on that."""
    numeric = [c for c in columns if isinstance(c, Number | Boolean) and c.averages]
    dates = []
    for index, column in enumerate(columns):
        if isinstance(column, Date) and column.averages:
            others = (c.encode(table[c.name])[0][:, 0] for c in numeric[:_MOST_COVARIATES])
            dates.append(with_calendar(column, table[column.name], y, others, holidays))
            columns[index] = dates[-1]
    return note_on_calendars(dates, holidays)


def _as_pandas(X: Any) -> tuple[pd.DataFrame, bool]:
    """The table, and whether its columns came with names."""
    if isinstance(X := to_pandas(X), pd.DataFrame):
        return X, True
    array = np.asarray(X)
    if array.ndim != 2:
        raise TercetError(f"X must be a table of rows by columns; got shape {array.shape}")
    return pd.DataFrame(array, columns=[f"x{i}" for i in range(array.shape[1])], copy=False), False


def _require_at_most(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise TercetError(f"the table has {count:,} {what}, and the limit is {limit:,}")
