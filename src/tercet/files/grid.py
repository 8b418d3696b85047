"""From rows of text to a table: drop what surrounds the data, and refuse rows that do not fit."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from tercet.errors import TercetError
from tercet.files.cells import as_text
from tercet.files.decimals import DecimalMarks
from tercet.files.header import find_header, is_units_row
from tercet.files.limits import MAX_COLUMNS
from tercet.files.names import quote
from tercet.files.totals import MOST_FOOTNOTES, count_footnotes, find_totals

_SAMPLE_ROWS = 60
_ROWS_AHEAD = 3 * MOST_FOOTNOTES  # so that the last chunk has data above any footnotes

Numbered = tuple[int, list[str]]


class Table(NamedTuple):
    """A table, or a chunk of one. The index is the row's number, as a spreadsheet shows it.

    Attributes:
        cells: The names and cells exactly as they came, to pass on.
        values: The same to compute with: every column has a name, and no number can be read in
            two ways. Cells of a text file are still text; others keep their types.
        notes: Sentences on what was skipped or assumed.
        row_labels: The columns that only label the rows, each with the sign of that.
    """

    cells: pd.DataFrame
    values: pd.DataFrame
    notes: list[str]
    row_labels: dict[str, str]


class Grid(NamedTuple):
    """The numbered rows of a sheet, as text, by which the table in it is found.

    A workbook has no separator. Its `typed` gives a column's cells, by position and row numbers.
    A text file's `take_regular` is that of its `Splitter`.
    """

    rows: Iterator[Numbered]
    separator: str | None
    notes: list[str]
    typed: Callable[[int, pd.Index], pd.Series] | None = None
    take_regular: Callable[[int, int, int], pd.DataFrame | None] | None = None


def rows_per_chunk(cells: int, columns: int) -> int:
    """How many rows make about `cells` cells. Refuses a table past the limit on columns."""
    if columns > MAX_COLUMNS:
        raise TercetError(f"it has {columns:,} columns, and the limit is {MAX_COLUMNS:,}")
    # Each column of each chunk has a fixed cost, which a wide table must spread over enough rows.
    return max(cells // max(columns, 1), min(cells, 100))


def to_tables(grid: Grid, cells: int, decimal_mark: str | None = None) -> Iterator[Table]:
    """The grid's table in chunks of about `cells` cells."""
    grid = grid._replace(rows=(pair for pair in grid.rows if _is_filled(pair[1])))
    header, first_rows, notes = _take_header(grid)
    used, marks = [], None
    frames = _frames(grid, header, first_rows, rows_per_chunk(cells, len(header)), notes)
    for index, (frame, is_last) in enumerate(frames):
        if index == 0:  # margins, and a separator at the end of each row, make empty columns
            used = [
                bool(name.strip() or _has_text(frame[i]).any()) for i, name in enumerate(header)
            ]
        frame = _drop_unused(frame, header, used)
        names = [name.strip() or f"column{i}" for i, name in enumerate(frame.columns, start=1)]
        values = frame.set_axis(names, axis=1)
        if grid.separator is not None:
            marks = marks or DecimalMarks(values, grid.separator, decimal_mark)
            values = marks.settle(values)
        if (totals := find_totals(values, index == 0, is_last)).any():
            notes += [
                f"Skipped row {number}, which holds totals." for number in frame.index[totals]
            ]
            frame, values = frame[~totals], values[~totals]
        if grid.typed is not None:
            columns = [grid.typed(int(position), frame.index) for position in np.flatnonzero(used)]
            values = pd.concat(columns, axis=1).set_axis(names, axis=1)
            values = DecimalMarks(values, None, decimal_mark).settle(values)
        unnamed = {names[0]: "it has no name, like the row labels of pandas and R"}
        yield Table(frame, values, notes.copy(), {} if frame.columns[0].strip() else unnamed)
        notes.clear()


def _take_header(grid: Grid) -> tuple[list[str], list[Numbered], list[str]]:
    """The column names, the first few rows below them, and notes."""
    sample = list(islice(grid.rows, 1))
    if not sample:
        raise TercetError("it is empty")
    rows_per_chunk(1, len(sample[0][1]))
    sample = _with_empty_rows([*sample, *islice(grid.rows, _SAMPLE_ROWS)])
    start, has_names = find_header([row for _, row in sample])

    notes, (number, header) = list(grid.notes), sample[start]
    if start:
        notes.append(f"Skipped the text above row {number}, where the table starts.")
    below = [pair for pair in sample[start + has_names :] if pair[1]]
    if not has_names:
        header = [f"column{i}" for i in range(1, len(header) + 1)]
        notes.append("The table has no row of names, so its columns are column1, column2, ...")
    elif below and is_units_row(below[0][1], [row for _, row in below[1:]]):
        notes.append(f"Skipped row {below.pop(0)[0]}, which holds units.")
    return header, below, notes


def _with_empty_rows(rows: list[Numbered]) -> list[Numbered]:
    """The filled rows, with one empty row wherever there were any between them."""
    spaced = rows[:1]
    for number, row in rows[1:]:
        if number > spaced[-1][0] + 1:
            spaced.append((number - 1, []))
        spaced.append((number, row))
    return spaced


def _is_filled(row: list[str]) -> bool:
    return any(map(str.strip, row))


def _has_text(column: pd.Series) -> np.ndarray:
    return (as_text(column) != "").to_numpy()


def _frames(
    grid: Grid, header: list[str], batch: list[Numbered], size: int, notes: list[str]
) -> Iterator[tuple[pd.DataFrame, bool]]:
    """`batch` and the grid's other rows, `size` at a time, and whether each chunk is the last."""
    while True:
        if grid.take_regular is not None and len(batch) < size:
            regular = grid.take_regular(size - len(batch), _ROWS_AHEAD, len(header))
            if regular is not None:
                above = [_to_frame(batch, header, grid.separator)] if batch else []
                yield pd.concat([*above, regular]), False
                batch = []
                continue
        batch += islice(grid.rows, max(0, size + _ROWS_AHEAD - len(batch)))
        if len(batch) < size + _ROWS_AHEAD:
            break
        yield _to_frame(batch[:size], header, grid.separator), False
        batch = batch[size:]
    if not batch:
        raise TercetError("it has column names but no rows")
    if footnotes := count_footnotes(batch, len(header)):
        notes.append(f"Skipped the text from row {batch[-footnotes][0]} on, below the table.")
    yield _to_frame(batch[: len(batch) - footnotes], header, grid.separator), True


def _to_frame(batch: list[Numbered], header: list[str], separator: str | None) -> pd.DataFrame:
    width, flat = len(header), []
    for number, row in batch:
        flat += row if len(row) == width else _fit_row(number, row, header, separator)
    cells = pa.array(flat, pa.large_string())
    starts = np.arange(0, len(flat), width)
    columns = {i: pd.array(cells.take(starts + i), dtype="str") for i in range(width)}
    return pd.DataFrame(columns, index=np.array([number for number, _ in batch]))


def _fit_row(number: int, row: list[str], header: list[str], separator: str | None) -> list[str]:
    """Add or drop empty cells at the end of a row, where that cannot shift or lose a value."""
    is_short = _is_filled(header[len(row) :])
    if is_short or _is_filled(row[len(header) :]):
        if separator is None or separator.isspace():
            advice = "give each column a name and each row a cell for it, NA for a gap"
        else:
            advice = f"look for a missing or stray {separator!r}, or a line that is not data"
        raise TercetError(
            f"row {number}, which starts with {quote(row[0])}, has {len(row)} "
            f"{'cell' if len(row) == 1 else 'cells'} but the header has {len(header)}; {advice}"
        )
    return (row + [""] * len(header))[: len(header)]


def _drop_unused(frame: pd.DataFrame, header: list[str], used: list[bool]) -> pd.DataFrame:
    for position in np.flatnonzero(np.logical_not(used)):
        if (filled := _has_text(frame[position])).any():
            row = frame.index[filled.argmax()]
            raise TercetError(f"row {row} has a value in column {position + 1}, which has no name")
    return frame.set_axis(header, axis=1).loc[:, used]
