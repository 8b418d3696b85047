"""Where settings lie beside each other, for what needs no model: failures and a first design."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tercet.errors import TercetError
from tercet.files.cells import as_text
from tercet.files.names import find_columns
from tercet.files.numbers import read_numbers
from tercet.tabular.encoding.columns import loosen_level
from tercet.tabular.encoding.decades import log_knee


class Coordinates:
    """A number becomes a share of the span of `tables`, on a log scale if it spans decades.

    A label becomes a code. The first of `tables` settles which columns hold numbers.
    """

    def __init__(self, names: Sequence[str], *tables: pd.DataFrame) -> None:
        self._names = names
        self.is_label = np.array([not holds_numbers(cells) for cells in self._cells(tables[0])])
        values = np.vstack([self._read(table) for table in tables])
        columns = [own[~np.isnan(own)] for own in values.T]
        self._knees = (
            np.array([log_knee(own[: len(tables[0])]) for own in columns]) * ~self.is_label
        )
        even = self._even(values)
        self._low, span = np.nanmin(even, axis=0), np.nanmax(even, 0) - np.nanmin(even, 0)
        self._span = np.where(span > 0, span, 1)

    def __call__(self, table: pd.DataFrame) -> np.ndarray:
        values = self._read(table)
        shares = np.nan_to_num((self._even(values) - self._low) / self._span, nan=0.5)
        return np.where(self.is_label, values, shares)

    def gaps(self, first: np.ndarray, second: np.ndarray, column: int) -> np.ndarray:
        """`(first, second)`: how far apart they are in one column. Two labels are 1 apart."""
        apart = abs(first[:, column, None] - second[:, column])
        return np.sign(apart) if self.is_label[column] else apart

    def _read(self, table: pd.DataFrame) -> np.ndarray:
        pairs = zip(self._cells(table), self.is_label, strict=True)
        return np.column_stack(
            [_codes(c) if is_label else read_numbers(c) for c, is_label in pairs]
        )

    def _cells(self, table: pd.DataFrame) -> list[pd.Series]:
        places = find_columns(self._names, list(map(str, table.columns)))
        return [table.iloc[:, place] for place in places]

    def _even(self, values: np.ndarray) -> np.ndarray:
        is_logged = self._knees > 0
        return np.where(is_logged, np.arcsinh(values / np.where(is_logged, self._knees, 1)), values)


def holds_numbers(cells: pd.Series) -> bool:
    try:
        return not np.isnan(read_numbers(cells)).any()
    except TercetError:
        return False


def _codes(cells: pd.Series) -> np.ndarray:
    """A hash of each label, short enough to stay exact in a float."""
    which, texts = pd.factorize(as_text(cells))
    hashes = pd.util.hash_array(np.array(list(map(loosen_level, texts)), object))
    return (hashes >> 12).astype(float)[which]
