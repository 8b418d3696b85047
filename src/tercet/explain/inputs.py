"""A table's inputs, each put in an order, and new rows made of the table's own cells.

Since a new row only takes cells from other rows, the model reads its text, dates and units of
measure exactly as it would read the table.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tercet.files.cells import as_text
from tercet.files.dates import to_days
from tercet.files.names import find_columns
from tercet.tabular.encoding.calendar import whole_days
from tercet.tabular.encoding.columns import Boolean, Date, Measured, loosen_level

MISSING = "(missing)"
_FLAGGED_LEVELS = 8  # of each category, when rows are compared
_FEW_ROWS, _RARE_SHARE = 10, 0.05  # a label under both is rare
_SECONDS_A_DAY = 86_400
_CYCLES, _FEWEST_CYCLES = (7.0, 1.0), 8  # in days
_LEAST_SPAN = 0.8  # the share of all the dates' span that those in step must keep


@dataclass(frozen=True)
class InputTable:
    """
    Attributes:
        cells: The columns that the model reads, under its names for them.
        readers: How it reads each. A column with none is numbers if its type says so.
    """

    cells: pd.DataFrame
    readers: Mapping[str, Any]

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    def find(self, column: str | int) -> str:
        """The model's name for a column that is given by its name or its place."""
        if isinstance(column, int | np.integer) and 0 <= column < len(self.names):
            return self.names[column]
        return self.names[find_columns([str(column)], self.names, "the model")[0]]

    def rows(self, sources: np.ndarray) -> pd.DataFrame:
        """New rows. `sources`, `(rows, inputs)`, says from which row each cell is taken."""
        pairs = zip(self.cells.items(), sources.T, strict=True)
        return pd.DataFrame({name: cells.array.take(source) for (name, cells), source in pairs})

    @cached_property
    def values(self) -> pd.DataFrame:
        """The cells as floats, dates or labels, whatever they were typed as."""
        cells = self.cells.reset_index(drop=True)
        return pd.DataFrame(
            {name: read_column(self.readers.get(name), cells[name]) for name in cells}
        )

    def is_category(self, name: str) -> bool:
        return self.values[name].dtype.kind not in "fM"

    def positions(self, name: str) -> np.ndarray:
        """Numbers that order a column: its own, days, or a label's place among those like it."""
        values = self.values[name]
        if values.dtype.kind == "M":
            return to_days(values)
        if values.dtype.kind == "f":
            return values.to_numpy()
        # Labels go along the first principal axis of their rows' average other inputs. Rare ones
        # go in the middle, at random: in order, a column of names would seem to explain the rest.
        codes, labels = pd.factorize(values)
        counts = np.bincount(codes)[:, None]
        others = self._features.drop(columns=name, level=0).groupby(codes).mean().to_numpy()
        others = np.where(counts < min(_FEW_ROWS, _RARE_SHARE * len(self)), 0, others)
        axis = np.linalg.svd(others * np.sqrt(counts), full_matrices=False)[2][:1].sum(axis=0)
        order = np.lexsort([np.random.default_rng(0).random(len(labels)), others @ axis])
        return np.argsort(order)[codes].astype(float)

    @cached_property
    def _features(self) -> pd.DataFrame:
        """Centred ranks, and flags for the commonest labels, all with about the same spread."""
        columns: dict[tuple[str, int], pd.Series] = {}
        for name, values in self.values.items():
            if self.is_category(name):
                common = values.value_counts().index[:_FLAGGED_LEVELS]
                columns |= {(name, at): (values == label) / 2 for at, label in enumerate(common)}
            else:
                columns[name, 0] = values.rank(pct=True).fillna(0.5)
        features = pd.DataFrame(columns)
        return features - features.mean()


def in_step(days: np.ndarray, reader: Any) -> np.ndarray:
    """Ordinary days, of one weekday and hour: among mixed ones, a cycle would look like noise."""
    for feature in getattr(reader, "calendar", ()):
        is_ordinary = feature.is_continuous | (feature(whole_days(days)) == 0)
        days = days[is_ordinary] if len(np.unique(days[is_ordinary])) > 1 else days
    for cycle in _CYCLES:
        phases = pd.Series((days % cycle).round(5))
        alike = days[phases == phases.mode()[0]]
        if len(np.unique(alike)) >= _FEWEST_CYCLES and np.ptp(alike) > _LEAST_SPAN * np.ptp(days):
            return alike
    return days


def renamed(name: str, taken: Any) -> str:
    """Programs look for results by name, so an input of the same name gives way."""
    return renamed(f"input_{name}", taken) if name in taken else name


def read_column(reader: Any, cells: pd.Series) -> pd.Series:
    """As floats, dates or labels, by the encoder's column or, with None, by the cells' type."""
    if isinstance(reader, Date):  # on the local clock, as the model reads a date with no zone
        seconds = pd.Series(reader.read_local(cells) * _SECONDS_A_DAY)
        return seconds.round().astype("Int64").astype("datetime64[s]")
    if isinstance(reader, Measured):
        values = pd.Series(reader.read(cells))
        if isinstance(reader, Boolean):
            return values.map({0.0: "no", 1.0: "yes"}).fillna(MISSING)
        return values
    if reader is None and cells.dtype.kind in "biuf":
        return cells.astype(float)
    # `usa` goes under the model's own `USA` or, if it has none, under the commonest spelling.
    text, levels = as_text(cells), [level for level in getattr(reader, "levels", ()) if level]
    spellings = list(text.value_counts().index)
    usual = {loosen_level(each): each for each in reversed(levels + spellings)} | {"": MISSING}
    labels = {each: usual[loosen_level(each)] for each in spellings}
    return text.map(labels | dict(zip(levels, levels, strict=True)))
