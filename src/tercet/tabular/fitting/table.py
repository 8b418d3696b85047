"""A training table as every target's fit sees it: encoded, with its units, dates and copies."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from tercet.errors import TercetError
from tercet.files.names import find_columns, quote
from tercet.tabular.arguments import Labelled
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.encoding.columns import Category
from tercet.tabular.fitting.copies import as_evidence, merge_copies
from tercet.tabular.fitting.sample import Sample
from tercet.tabular.model.fingerprints import Fingerprints, row_hashes
from tercet.tabular.model.rows import NEW_UNIT, Units, unit_labels

MAX_UNITS = 100_000
_FEWEST_UNITS = 3  # fewer say nothing of a population
_FEWEST_FOUND_UNITS = 10  # a column with fewer labels names kinds, and not a sample of units
_FEWEST_DATES = 20


@dataclass(frozen=True, kw_only=True)
class TrainingTable:
    """
    Attributes:
        y, side: `(rows, targets)`.
        labels: Each row's name in the table as it came.
        time: The encoded column that holds the date by which rows follow each other, if any.
    """

    encoder: TableEncoder
    units: Units | None
    values: np.ndarray
    unit: np.ndarray
    y: np.ndarray
    side: np.ndarray
    weight: np.ndarray
    labels: pd.Index
    time: int | None
    fingerprints: Fingerprints
    notes: list[str]

    @classmethod
    def of(cls, data: Labelled, groups: Any = None) -> Self:
        X, units, unit, notes = data.X, None, np.full(len(data.y), NEW_UNIT), []
        position = None if groups is None else _position(X, groups)
        if position is None:
            encoder = TableEncoder.fit(X)
            values = encoder.transform(X).values
            position = _found_units(encoder, values)
        if position is not None:
            X, units, unit = _take_units(X, position, declared=groups is not None)
            encoder = TableEncoder.fit(X)
            values = encoder.transform(X).values
            notes.append(_note_on_units(units))

        inputs = row_hashes(values, unit, np.float64)
        kept, weight = merge_copies(inputs, np.column_stack([data.y, data.censored]), data.weight)
        if copies := len(values) - len(kept):
            values = values[kept]
            notes.append(
                f"{copies:,} of the rows are exact copies of others, so they add weight but no "
                "evidence."
            )
        labels = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(len(X))
        return cls(
            encoder=encoder,
            units=units,
            values=values,
            unit=unit[kept],
            y=data.y[kept],
            side=data.censored[kept],
            weight=as_evidence(weight),
            labels=labels[kept],
            time=time_column(encoder, values),
            fingerprints=Fingerprints.of(values, data.y[kept]),
            notes=[*encoder.notes, *notes],
        )

    def sample(self, target: int) -> Sample:
        return Sample(self.values, self.y[:, target], self.side[:, target], self.weight, self.unit)


def time_column(encoder: TableEncoder, values: np.ndarray) -> int | None:
    """Of the dates that take many values, the one that reaches latest: a birthday does not."""
    dates = [i for i, column in enumerate(encoder.columns) if column.kind == "date"]
    firsts = np.searchsorted(encoder.source, dates).tolist()
    many = [at for at in firsts if len(np.unique(values[:, at])) >= _FEWEST_DATES]
    return max(many, key=lambda at: values[:, at].max(), default=None)


def _position(X: Any, groups: Any) -> int:
    if np.ndim(groups):
        raise TercetError(
            "groups must be the name of a column of X, so that predict can find it too; got "
            f"a {type(groups).__name__}. Put the labels in X"
        )
    names = list(map(str, X.columns)) if isinstance(X, pd.DataFrame) else None
    if names is None and isinstance(groups, int | np.integer) and 0 <= groups < X.shape[1]:
        return int(groups)
    return find_columns([str(groups)], names or [f"x{i}" for i in range(X.shape[1])])[0]


def _take_units(X: Any, position: int, declared: bool) -> tuple[Any, Units, np.ndarray]:
    is_frame = isinstance(X, pd.DataFrame)
    name = str(X.columns[position]) if is_frame else f"x{position}"
    labels = unit_labels(X.iloc[:, position] if is_frame else pd.Series(X[:, position]))
    # A row with no label is a unit of its own, under a name that no later label can have.
    labels = labels.mask(labels == "", " " + labels.index.astype(str))
    unit, distinct = pd.factorize(labels, sort=True)
    if not _FEWEST_UNITS <= len(distinct) <= MAX_UNITS:
        raise TercetError(
            f"groups needs {_FEWEST_UNITS} to {MAX_UNITS:,} units, and column {quote(name)} has "
            f"{len(distinct):,}"
        )
    if len(distinct) == len(unit):
        raise TercetError(
            f"column {quote(name)} has another label in every row, so no rows share a unit; is "
            "this the right column for groups?"
        )
    others = np.delete(np.arange(X.shape[1]), position)
    units = Units(name, position, tuple(distinct), declared)
    return X.iloc[:, others] if is_frame else X[:, others], units, unit


def _found_units(encoder: TableEncoder, values: np.ndarray) -> int | None:
    """The place of a category column that names units: a measurement is constant in each label.

    A network could then explain a batch by that measurement, and be sure of every new batch.
    """
    measured = [np.unique(values[:, at], return_inverse=True)[1] for at in _measurements(encoder)]
    for index, column in enumerate(encoder.columns):
        if not isinstance(column, Category) or not measured:
            continue
        block = values[:, encoder.source == index]
        label, distinct = pd.factorize(row_hashes(block, block[:, :0]))
        if not _FEWEST_FOUND_UNITS <= len(distinct) <= min(len(values) / 2, MAX_UNITS):
            continue
        first = np.unique(label, return_index=True)[1]
        is_coded = (block == 1).any(axis=1)  # labels that were seen once share the average
        for level in measured:
            is_constant = (level == level[first][label])[is_coded].all()
            if is_constant and len(np.unique(level[is_coded])) > len(distinct) / 2:
                return encoder.input_names.index(column.name)
    return None


def _measurements(encoder: TableEncoder) -> list[int]:
    if not any(isinstance(column, Category) for column in encoder.columns):
        return []
    numbers = [i for i, column in enumerate(encoder.columns) if column.kind == "number"]
    firsts = np.searchsorted(encoder.source, numbers)
    return firsts[encoder.continuous[firsts]].tolist()


def _note_on_units(units: Units) -> str:
    why = "" if units.declared else ", since a measurement is constant within each of its labels"
    return (
        f"Column {quote(units.column)} is taken to name {len(units.labels):,} units with effects "
        f"of their own{why}."
    )
