"""A training table as every target's fit sees it: encoded, with its groups, dates and copies."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from tercet.ensemble.evidence import as_evidence
from tercet.ensemble.fingerprints import row_hashes
from tercet.errors import TercetError
from tercet.files.names import find_columns, list_names, quote
from tercet.rows import NEW_GROUP, Rows
from tercet.tabular.detecting.copies import find_copies
from tercet.tabular.detecting.time import series_columns, time_column, with_step
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.encoding.columns import Category
from tercet.tabular.encoding.encoder import KEEP
from tercet.tabular.encoding.markers import find_target_markers
from tercet.tabular.encoding.roles import Role, Roles
from tercet.tabular.model.chronology import Chronology
from tercet.tabular.model.reading import Groups, group_labels, label_keys, series_keys

MAX_GROUPS = 100_000
_FEWEST_TIMES = 4
FEWEST_GROUPS = 3  # fewer say nothing of a population
_FEWEST_FOUND_GROUPS = 10  # a column with fewer labels names kinds, and not a sample of groups


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How a fit reads a table.

    Attributes:
        roles: What the user knows of the encoded columns at some places.
        notes: What was left out or read in a special way.
    """

    encoder: TableEncoder
    groups: Groups | None
    chronology: Chronology | None = None
    roles: dict[int, Role]
    notes: list[str]


def encode(
    given: Rows, groups: Any = None, known: Roles | None = None, time: Any = "auto"
) -> tuple[Layout, Rows]:
    """The table's layout, and its rows encoded, with copies merged."""
    found, group, notes = None, np.full(len(given), NEW_GROUP), list[str]()
    (X, time), known = _time_as_it_is(given.inputs, time), known or Roles()
    targets = np.where(np.apply_along_axis(find_target_markers, 0, given.y), np.nan, given.y)
    named, roles = _named_groups(given, groups, notes), known.by_position(X)
    declared = expects_new = named is not None
    if not declared:
        encoder = TableEncoder.fit(X, targets, roles, known.holidays, time)
        values = encoder.transform(X).values
        if (column := _found_groups(encoder, values)) is not None:
            position, expects_new = encoder.input_names.index(column.name), column.expects_new
            named = _column(X, position), position
    if named is not None:
        found, group = _number_groups(*named, expects_new)
        if (place := found.position) is not None:
            if place in roles or time in (place, found.column):
                raise TercetError(
                    f"column {quote(found.column)} names the groups, so it cannot also be the "
                    "time, the exposure, the prior mean or a monotone column"
                )
            time = time - (time > place) if isinstance(time, int) else time
            X, roles = _without_column(X, place), {at - (at > place): r for at, r in roles.items()}
        encoder = TableEncoder.fit(X, targets, roles, known.holidays, time)
        values = encoder.transform(X).values
        notes.append(_note_on_groups(found, declared))

    in_use = [column.name for column in encoder.columns]
    firsts = np.searchsorted(
        encoder.source, [in_use.index(encoder.input_names[at]) for at in roles]
    )
    roles = dict(zip(firsts.tolist(), roles.values(), strict=True))
    layout = Layout(encoder=encoder, groups=found, roles=roles, notes=[*encoder.notes, *notes])
    rows = replace(given, inputs=values, group=group)
    layout, rows = _with_time(layout, rows, X, named and named[0], time)
    copy_of = find_copies(row_hashes(values, group, np.float64), rows.y, rows.side)
    kept, weight = np.unique(copy_of, return_index=True)[1], np.bincount(copy_of, rows.weight)
    if copies := len(rows) - len(kept):
        rows = rows.take(kept)
        layout.notes.append(
            f"{copies:,} of the rows are exact copies of others, so they add weight but no "
            "evidence."
        )
    return layout, replace(rows, weight=as_evidence(weight))


def _with_time(
    layout: Layout, rows: Rows, X: Any, group_cells: pd.Series | None, time: Any
) -> tuple[Layout, Rows]:
    """`X` is the table without the groups' column, and `rows` are all of it, encoded."""
    encoder, groups = layout.encoder, layout.groups
    if (column := time_column(encoder, rows.inputs, time)) is None:
        return layout, rows
    name, first = encoder.columns[column].name, int(np.searchsorted(encoder.source, column))
    times, others = Chronology(column=column).times(encoder, rows.inputs), {*layout.roles, first}
    if first in layout.roles or pd.Series(times).nunique() < _FEWEST_TIMES:
        why = "has another role" if first in layout.roles else f"has under {_FEWEST_TIMES} values"
        note = f"Column {quote(name)} {why}, so it is an input like any other, and not the time."
        return replace(layout, notes=[*layout.notes, note]), rows
    places = series_columns(encoder, rows.inputs, times, rows.group, others)
    names = [encoder.columns[at].name for at in places]
    cells, keys = encoder.locate(X)[names].reset_index(drop=True), np.zeros(len(rows), np.int64)
    if groups is not None and group_cells is not None:
        cells.insert(0, groups.column, group_cells.to_numpy(object), allow_duplicates=True)
        keys = label_keys(pd.Series(groups.labels))[rows.group]
    keys = series_keys(X, encoder, names, keys)
    chronology = Chronology(column=column, series=tuple(cells.columns)).with_labels(cells, keys)
    chronology = with_step(chronology, times, encoder.columns[column].kind == "date")
    notes = [*layout.notes, _note_on_time(name, chronology)]
    return replace(layout, chronology=chronology, notes=notes), replace(
        rows, time=times, series=keys
    )


def _note_on_time(name: str, chronology: Chronology) -> str:
    series = f"{len(chronology.labels):,} series, told apart by {list_names(chronology.series)}"
    return f"Column {quote(name)} is the time{f' of {series}' if chronology.series else ''}."


def _time_as_it_is(X: Any, time: Any) -> tuple[Any, Any]:
    """Numbers that count periods must not be taken for an identifier, or for a marker.

    The time becomes a column's exact name, or its place in an array.
    """
    if time is None or (isinstance(time, str) and time == "auto"):
        return X, time
    if not isinstance(X, pd.DataFrame):
        return X, _position(X, time)
    name, X = X.columns[_position(X, time)], X.copy(deep=False)
    X.attrs = X.attrs | {KEEP: [*X.attrs.get(KEEP, ()), name]}
    return X, str(name)


def _named_groups(rows: Rows, groups: Any, notes: list[str]) -> tuple[pd.Series, int | None] | None:
    """The cells that `groups` names or holds, and their place among the columns, if any."""
    X = rows.inputs
    if groups is None:
        return None
    if not np.ndim(groups):
        position = _position(X, groups)
        return _column(X, position), position
    name = str(getattr(groups, "name", None) or "group")
    used = slice(None) if rows.position is None else rows.position
    cells = pd.Series(np.asarray(groups, object)[used], name=name).infer_objects()
    labels = group_labels(cells)
    # A search passes its labels on to every fit, whether or not they can describe a population.
    if not FEWEST_GROUPS <= labels.nunique() < len(labels):
        notes.append(f"The rows are from {labels.nunique():,} groups, which get no effects.")
        return None
    for position in range(X.shape[1]):
        column = _column(X, position)
        if group_labels(column[:1])[0] == labels[0] and group_labels(column).equals(labels):
            return column, position
    while name in map(str, getattr(X, "columns", ())):
        name += "_"
    return cells.rename(name), None


def _position(X: Any, column: Any) -> int:
    names = list(map(str, X.columns)) if isinstance(X, pd.DataFrame) else None
    if names is None and isinstance(column, int | np.integer) and 0 <= column < X.shape[1]:
        return int(column)
    return find_columns([str(column)], names or [f"x{i}" for i in range(X.shape[1])])[0]


def _column(X: Any, position: int) -> pd.Series:
    is_frame = isinstance(X, pd.DataFrame)
    return X.iloc[:, position] if is_frame else pd.Series(X[:, position], name=f"x{position}")


def _without_column(X: Any, position: int) -> Any:
    return getattr(X, "iloc", X)[:, np.delete(np.arange(X.shape[1]), position)]


def _number_groups(
    cells: pd.Series, position: int | None, expects_new: bool
) -> tuple[Groups, np.ndarray]:
    name, labels = str(cells.name), group_labels(cells)
    # A row with no label is a group of its own, under a name that no later label can have.
    labels = labels.mask(labels == "", " " + labels.index.astype(str))
    group, distinct = pd.factorize(labels, sort=True)
    if not FEWEST_GROUPS <= len(distinct) <= MAX_GROUPS:
        raise TercetError(
            f"groups needs {FEWEST_GROUPS} to {MAX_GROUPS:,} groups, and column {quote(name)} has "
            f"{len(distinct):,}"
        )
    if len(distinct) == len(group):
        raise TercetError(
            f"column {quote(name)} has a different label in every row, so no rows share a group; "
            "is this the right column for groups?"
        )
    return Groups(name, position, tuple(distinct), expects_new), group


def _found_groups(encoder: TableEncoder, values: np.ndarray) -> Category | None:
    """A column that names groups: a measurement is constant in each label.

    A network could then explain a batch by that measurement, and be sure of every new batch.
    """
    measured = [np.unique(values[:, at], return_inverse=True)[1] for at in _measurements(encoder)]
    for index, column in enumerate(encoder.columns):
        if type(column) is not Category or not measured:
            continue
        block = values[:, encoder.source == index]
        label, distinct = pd.factorize(row_hashes(block, block[:, :0]))
        if not _FEWEST_FOUND_GROUPS <= len(distinct) <= min(len(values) / 2, MAX_GROUPS):
            continue
        first = np.unique(label, return_index=True)[1]
        is_coded = (block == 1).any(axis=1)  # labels that were seen once share the average
        for level in measured:
            is_constant = (level == level[first][label])[is_coded].all()
            if is_constant and len(np.unique(level[is_coded])) > len(distinct) / 2:
                return column
    return None


def _measurements(encoder: TableEncoder) -> list[int]:
    if not any(isinstance(column, Category) for column in encoder.columns):
        return []
    numbers = [i for i, column in enumerate(encoder.columns) if column.kind == "number"]
    firsts = np.searchsorted(encoder.source, numbers)
    return firsts[encoder.continuous[firsts]].tolist()


def _note_on_groups(groups: Groups, declared: bool) -> str:
    if groups.position is None:
        return (
            f"The rows are from {len(groups.labels):,} groups with effects of their own. A later "
            f"row is from a new group, unless a column {quote(groups.column)} holds its label."
        )
    why = "" if declared else ", since a measurement is constant within each of its labels"
    return (
        f"Column {quote(groups.column)} is taken to name {len(groups.labels):,} groups with "
        f"effects of their own{why}."
    )
