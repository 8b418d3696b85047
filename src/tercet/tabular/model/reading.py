"""How a fitted model reads a table: encoded columns, and the group that each row belongs to."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tercet.files.cells import as_text
from tercet.files.names import loosen
from tercet.rows import NEW_GROUP, Rows
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.encoding.columns import key_by_value, loosen_level
from tercet.tabular.model.chronology import Chronology


@dataclass(frozen=True)
class Groups:
    """The column that names each row's group, and the labels that training showed.

    Attributes:
        position: The column's place in a table without names. None if the labels came as an
            array, and then only a table that has a column of this name says whose its rows are.
        expects_new: Whether `groups=` named it, or many labels had one row each. If not, a row with
            a new label is extrapolating.
    """

    column: str
    position: int | None
    labels: tuple[str, ...]
    expects_new: bool

    def split(self, table: Any, inputs: int) -> tuple[Any, pd.Series]:
        """The table less this column, given how many others there were, and each row's label."""
        table, cells = self.split_cells(table, inputs)
        return table, group_labels(cells)

    def split_cells(self, table: Any, inputs: int) -> tuple[Any, pd.Series]:
        frame = table if isinstance(table, pd.DataFrame) else pd.DataFrame(table)
        if frame is table and not isinstance(frame.columns, pd.RangeIndex):
            names = [str(name) for name in frame.columns]
            found = [i for i, name in enumerate(names) if name == self.column]
            found = found or [i for i, n in enumerate(names) if loosen(n) == loosen(self.column)]
        else:
            has_column = frame.shape[1] == inputs + 1
            found = [self.position] if has_column and self.position is not None else []
        if not found:
            return table, pd.Series("", range(len(frame)))
        others = np.delete(np.arange(frame.shape[1]), found[0])
        rest = frame.iloc[:, others] if frame is table else table[:, others]
        return rest, frame.iloc[:, found[0]]

    def numbers(self, labels: pd.Series) -> np.ndarray:
        return self._index.get_indexer(labels)  # -1, which is NEW_GROUP, for an unknown one

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.labels, dtype=object)


def group_labels(cells: pd.Series) -> pd.Series:
    """Texts under which `7`, `7.0` and `007` are one group, and every gap is empty."""
    which, texts = pd.factorize(as_text(cells))
    keys = [loosen_level(unicodedata.normalize("NFC", text)) for text in texts]
    return pd.Series(np.array(keys, object)[which], dtype=object)


def read_rows(
    table: Any,
    encoder: TableEncoder,
    groups: Groups | None,
    first: int = 0,
    chronology: Chronology | None = None,
) -> Rows:
    """Encode a table whose first row is row `first` of a longer one."""
    group, group_key = np.full(len(table), NEW_GROUP), np.zeros(len(table), np.int64)
    if groups is not None:
        table, labels = groups.split(table, len(encoder.input_names))
        labels = labels.map(key_by_value) if encoder.labels_by_value else labels
        group = groups.numbers(labels)
        group_key = np.where(labels == "", -1 - first - np.arange(len(labels)), label_keys(labels))
    values, unknown = encoder.transform(table)
    unknown_key = np.zeros(len(values), np.int64)
    if unknown.any():
        cells = encoder.locate(table)
        for column in np.flatnonzero(unknown.any(axis=0)):
            keys = label_keys(f"{column}:" + as_text(cells.iloc[:, column]))
            unknown_key ^= np.where(unknown[:, column], keys, 0)
    rows = Rows(
        inputs=values, group=group, group_key=group_key, unknown=unknown, unknown_key=unknown_key
    )
    if chronology is None:
        return rows
    series = series_keys(table, encoder, chronology.series[groups is not None :], group_key)
    return replace(rows, time=chronology.times(encoder, values, unknown), series=series)


def series_keys(
    table: Any, encoder: TableEncoder, columns: Sequence[str], group_key: np.ndarray
) -> np.ndarray:
    """From a table without the groups' column: one key for each group and labels in `columns`."""
    cells = encoder.locate(table) if columns else {}
    for name in columns:
        group_key = group_key ^ label_keys(f"{name}:" + group_labels(cells[name]))
    return group_key


def series_cells(
    table: Any, encoder: TableEncoder, groups: Groups | None, columns: Sequence[str]
) -> pd.DataFrame:
    """These columns of a whole table. The first is that of the groups, if there are any."""
    found: list[pd.Series] = []
    if groups is not None:
        table, *found = groups.split_cells(table, len(encoder.input_names))
    found += [encoder.locate(table)[name] for name in columns[groups is not None :]]
    return pd.DataFrame(dict(enumerate(each.to_numpy(object) for each in found)))


def label_keys(texts: pd.Series) -> np.ndarray:
    """A hash of each text, short enough to stay exact in a float."""
    return (pd.util.hash_array(texts.to_numpy(object)) >> 12).astype(np.int64)
