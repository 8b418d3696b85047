"""The tables that a user gives: candidates, and the campaign's own sheet."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from tercet.ensemble.protocol import Outline
from tercet.errors import TercetError
from tercet.files.cells import GAPS, as_text
from tercet.files.frames import to_pandas
from tercet.files.names import find_columns, list_names, quote
from tercet.files.numbers import find_failures, read_limits


class Trials(NamedTuple):
    """The campaign's sheet. A row has failed, or is done, or else is under way.

    Attributes:
        settings: Under the names that the model or the candidates use.
        cells, results: Those of the targets in question: as they came, and as numbers or NaN.
    """

    settings: pd.DataFrame
    cells: pd.DataFrame
    results: np.ndarray
    has_failed: np.ndarray

    @classmethod
    def read(cls, sheet: pd.DataFrame, settings: Sequence[str], targets: Sequence[str]) -> Self:
        """Rows with no setting at all, such as those numbered ahead, are left out."""
        if not len(sheet):
            inputs, cells = (
                pd.DataFrame(columns=each, dtype=float) for each in (settings, targets)
            )
            return cls(inputs, cells, np.empty(cells.shape), np.empty(0, bool))
        names = [*settings, *targets]
        places = find_columns(names, list(map(str, sheet.columns)), "the table of trials")
        others = sheet.iloc[:, np.setdiff1d(np.arange(sheet.shape[1]), places[: len(settings)])]
        table = sheet.iloc[:, places].set_axis(names, axis=1)
        results = np.reshape(
            [_results(table[name]) for name in targets], (len(targets), len(table))
        ).T
        # The word may stand under another target, or in a column of remarks.
        is_blank = np.isnan(results).all(axis=1)
        has_failed = _says_failed(table[list(targets)]) | (is_blank & _says_failed(others))
        is_set = ~np.all([as_text(table[name]) == "" for name in settings], axis=0)
        table = table[is_set]
        return cls(table[list(settings)], table[list(targets)], results[is_set], has_failed[is_set])

    @property
    def is_done(self) -> np.ndarray:
        return ~self.has_failed & ~np.isnan(self.results).any(axis=1) & bool(self.results.shape[1])

    @property
    def is_under_way(self) -> np.ndarray:
        return ~self.has_failed & ~self.is_done

    @property
    def has_outcome(self) -> np.ndarray:
        """Whether it is known if the trial worked. One result of several shows that it did."""
        return self.has_failed | ~np.isnan(self.results).all(axis=1)

    def sentence(self) -> str:
        done, under_way, failed = (
            m.sum() for m in (self.is_done, self.is_under_way, self.has_failed)
        )
        advice = " A blank result is under way; write 'failed' for a failure." * bool(under_way)
        return f"Trials: {done:,} done, {under_way:,} under way, {failed:,} failed.{advice}"


def as_frame(given: Any, name: str, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """An array's `columns` go by their order."""
    if isinstance(table := to_pandas(given), pd.DataFrame):
        return table
    if columns is None or np.ndim(given) != 2 or np.shape(given)[1] != len(columns):
        wanted = f"of {list_names(columns)}" if columns else "with named columns"
        raise TercetError(f"{name} must be a table {wanted}")
    return pd.DataFrame(given, columns=columns)


def columns_with_failures(sheet: pd.DataFrame) -> list[str]:
    """Those of numbers in which some cell says `failed`: results, though nobody has named them."""
    return [
        str(name)
        for name, cells in sheet.items()
        if find_failures(cells).any() and _are_results(cells)
    ]


def read_table(outline: Outline | None, given: Any, name: str) -> pd.DataFrame:
    """A gap would draw the search, since the model doubts it, to a row that nobody can run."""
    if not len(table := as_frame(given, name, outline.inputs if outline else None)):
        raise TercetError(f"too few {name}: the table has no rows")
    if outline is None:
        return table
    names, encoder, groups = outline.inputs or [], outline.encoder, outline.groups
    if encoder is None:
        if isinstance(table.columns, pd.RangeIndex) and table.shape[1] == len(names):
            table = table.set_axis(names, axis=1)
        places = find_columns(names, list(map(str, table.columns)), f"the {name} table")
        table = table.rename(columns=dict(zip(table.columns[places], names, strict=True)))
        cells, unknown = table[names], table[names].isna().to_numpy()
    else:
        inputs = table if groups is None else groups.split(table, len(encoder.input_names))[0]
        cells, unknown = encoder.locate(inputs), encoder.transform(inputs).unknown
    for column in np.flatnonzero(unknown.any(axis=0)):
        is_gap = unknown[:, column] & as_text(cells.iloc[:, column]).isin(GAPS).to_numpy()
        if is_gap.any():
            raise TercetError(
                f"row {table.index[is_gap.argmax()]} of the {name} table has no value for "
                f"{quote(cells.columns[column])}"
            )
    return table


def _results(cells: pd.Series) -> np.ndarray:
    try:
        return read_limits(cells)[0]
    except TercetError as error:
        raise TercetError(f"a result must be a number, blank or 'failed', but {error}") from error


def _are_results(cells: pd.Series) -> bool:
    try:
        read_limits(cells)
    except TercetError:
        return False
    return True


def _says_failed(table: pd.DataFrame) -> np.ndarray:
    marks = [find_failures(cells) for _, cells in table.items()]
    return np.any([np.zeros(len(table), bool), *marks], axis=0)
