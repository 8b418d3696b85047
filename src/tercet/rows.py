"""The one record of a table's rows, from the caller's arguments down to the terms."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from tercet.errors import TercetError
from tercet.predictive.observation import EXACT

NEW_GROUP = -1
_OF_THE_TABLE = ("names", "units", "flat")


@dataclass(frozen=True, kw_only=True, eq=False)
class Rows:
    """Arrays with a first axis of rows. What is not known of them is None.

    Whatever else is known of each row is one more field here, and then reaches every term.

    Attributes:
        inputs: The table as it came or, once it is encoded, an array of numbers. A user's own
            network may take dictionaries and tuples of arrays.
        y: As recorded: `(rows, targets)`, or `(rows,)` for one target's own rows.
        side: Censoring, shaped like `y`, as `read_sides` gives it.
        y_sd: Each reading's known error, shaped like `y`.
        label: What a message calls each row.
        position: Its place among the rows as they came.
        group: The number of each row's group, or `NEW_GROUP`.
        group_key: Equal for rows of one new group. Rows with no label each have their own.
        time: The date or number by which the rows follow each other; NaN for a gap.
        series: Equal for the rows of one series.
        unknown: `(rows, columns)`: the cells of a kind that training never showed.
        unknown_key: Equal for rows whose unknown cells are the same.
        offset, error_variance: What is known to add to a member's mean, and to its noise, on the
            networks' scale.
        places: `(rows, curves)`: how far along each monotone curve the row lies.
        names, units: The targets' names, and what stood beside their numbers, if anything.
        flat: Whether `y` was given with one axis.
    """

    inputs: Any
    y: Any = None
    side: Any = None
    y_sd: Any = None
    weight: Any = None
    label: Any = None
    position: Any = None
    group: Any = None
    group_key: Any = None
    time: Any = None
    series: Any = None
    unknown: Any = None
    unknown_key: Any = None
    offset: Any = None
    error_variance: Any = None
    places: Any = None
    names: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    flat: bool = True

    def __len__(self) -> int:
        return len(self.inputs if self.y is None else self.y)

    def take(self, index: Any) -> Self:
        """The rows at these places, or in this slice or mask."""
        names = [each.name for each in fields(self) if each.name not in _OF_THE_TABLE]
        return replace(self, **{name: rows_at(getattr(self, name), index) for name in names})

    def of_target(self, column: int) -> Self:
        one = {"y": self.y[:, column], "side": self.side[:, column]}
        if self.y_sd is not None:
            one["y_sd"] = self.y_sd[:, column] if self.y_sd[:, column].any() else None
        return replace(self, **one, names=(self.names[column],), units=(), flat=True)

    @property
    def censoring(self) -> np.ndarray | None:
        """None if no row is censored, which spares the stages that work."""
        return self.side if self.side.any() else None

    @property
    def exact(self) -> np.ndarray:
        """The targets that are not censored."""
        return self.y[self.side == EXACT]

    @property
    def groups_or_new(self) -> np.ndarray:
        """`group`, where rows that say nothing of theirs are each from a new one."""
        return np.full(len(self), NEW_GROUP) if self.group is None else self.group


def joined_rows(parts: list[Rows]) -> Rows:
    """Encoded rows, one part after another."""
    names = [name for name, value in vars(parts[0]).items() if isinstance(value, np.ndarray)]
    arrays: dict[str, Any] = {n: np.concatenate([getattr(p, n) for p in parts]) for n in names}
    return replace(parts[0], **arrays)


def rows_at(values: Any, index: Any) -> Any:
    """Index the first axis of an array or a table, or of each one in dictionaries and tuples."""
    if isinstance(values, dict):
        return {name: rows_at(each, index) for name, each in values.items()}
    if isinstance(values, tuple):
        return getattr(values, "_make", tuple)(rows_at(each, index) for each in values)
    return None if values is None else getattr(values, "iloc", values)[index]


def number_groups(labels: Any, rows: int) -> np.ndarray:
    """A number from 0 for each row's label. A row with no label is a group by itself."""
    if labels is None:
        return np.arange(rows)
    if np.shape(labels) != (rows,):
        raise TercetError(f"groups must have one label per row, ({rows},); got {np.shape(labels)}")
    codes, _ = pd.factorize(np.asarray(labels, object))
    return pd.factorize(np.where(codes < 0, -1 - np.arange(rows), codes))[0]
