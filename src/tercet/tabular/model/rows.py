"""Rows as a fitted model reads them: encoded columns, and the unit that each belongs to."""

import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tercet.files.cells import as_text
from tercet.files.names import loosen
from tercet.tabular.encoding import TableEncoder
from tercet.tabular.encoding.columns import loosen_level

NEW_UNIT = -1


class Rows(NamedTuple):
    """
    Attributes:
        values, unknown: As in `Encoded`.
        unit: Each row's unit by its number, or `NEW_UNIT`.
        unit_key: Equal for rows of one new unit. Rows with no label each have their own.
        unknown_key: Equal for rows whose unknown cells are the same.
    """

    values: np.ndarray
    unknown: np.ndarray
    unit: np.ndarray
    unit_key: np.ndarray
    unknown_key: np.ndarray

    def take(self, index: Any) -> "Rows":
        return Rows(*(array[index] for array in self))

    @classmethod
    def of(cls, values: np.ndarray, columns: int, unit: np.ndarray | None = None) -> "Rows":
        """Rows that are already encoded, and have no unknown cell."""
        zeros = np.zeros(len(values), int)
        unit = zeros + NEW_UNIT if unit is None else unit
        return cls(values, np.zeros((len(values), columns), bool), unit, zeros, zeros)


@dataclass(frozen=True)
class Units:
    """The column that names each row's unit, and the labels that training showed.

    Attributes:
        position: The column's place in a table without names.
        declared: Whether `groups=` named it. If not, a new label counts as an unseen category.
    """

    column: str
    position: int
    labels: tuple[str, ...]
    declared: bool

    def split(self, table: Any, inputs: int) -> tuple[Any, pd.Series]:
        """The table less this column, given how many others there were, and each row's label."""
        frame = table if isinstance(table, pd.DataFrame) else pd.DataFrame(table)
        if frame is table and not isinstance(frame.columns, pd.RangeIndex):
            names = [str(name) for name in frame.columns]
            found = [i for i, name in enumerate(names) if name == self.column]
            found = found or [i for i, n in enumerate(names) if loosen(n) == loosen(self.column)]
        else:
            found = [self.position] if frame.shape[1] == inputs + 1 else []
        if not found:
            return table, pd.Series("", range(len(frame)))
        others = np.delete(np.arange(frame.shape[1]), found[0])
        rest = frame.iloc[:, others] if frame is table else table[:, others]
        return rest, unit_labels(frame.iloc[:, found[0]])

    def numbers(self, labels: pd.Series) -> np.ndarray:
        return self._index.get_indexer(labels)  # -1, which is NEW_UNIT, for an unknown one

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.labels, dtype=object)


def unit_labels(cells: pd.Series) -> pd.Series:
    """Texts under which `7`, `7.0` and `007` are one unit, and every gap is empty."""
    which, texts = pd.factorize(as_text(cells))
    keys = [loosen_level(unicodedata.normalize("NFC", text)) for text in texts]
    return pd.Series(np.array(keys, object)[which], dtype=object)


def read_rows(table: Any, encoder: TableEncoder, units: Units | None, first: int = 0) -> Rows:
    """Encode a table whose first row is row `first` of a longer one."""
    unit, unit_key = np.full(len(table), NEW_UNIT), np.zeros(len(table), np.int64)
    if units is not None:
        table, labels = units.split(table, len(encoder.input_names))
        unit = units.numbers(labels)
        unit_key = np.where(labels == "", -1 - first - np.arange(len(labels)), _keys(labels))
    values, unknown = encoder.transform(table)
    unknown_key = np.zeros(len(values), np.int64)
    if unknown.any():
        cells = encoder.locate(table)
        for column in np.flatnonzero(unknown.any(axis=0)):
            keys = _keys(f"{column}:" + as_text(cells.iloc[:, column]))
            unknown_key ^= np.where(unknown[:, column], keys, 0)
    return Rows(values, unknown, unit, unit_key, unknown_key)


def _keys(texts: pd.Series) -> np.ndarray:
    """A hash of each text, short enough to stay exact in a float."""
    return (pd.util.hash_array(texts.to_numpy(object)) >> 12).astype(np.int64)
