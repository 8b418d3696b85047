"""From rows of text to a table: drop what surrounds the data, and refuse rows that do not fit."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, compress, dropwhile, islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from tercet.errors import TercetError
from tercet.files.cells import as_text
from tercet.files.decimals import DecimalMarks
from tercet.files.header import (
    count_sample_rows,
    describes_columns,
    find_start,
    fits,
    holds_numbers,
)
from tercet.files.limits import MAX_COLUMNS
from tercet.files.names import list_names, quote
from tercet.files.totals import MOST_FOOTNOTES, count_footnotes, find_totals

_SAMPLE_ROWS = 60
_ROWS_AHEAD = 3 * MOST_FOOTNOTES  # so that the last chunk has data above any footnotes
_REMARK = re.compile(r"\D{4,}")  # a unit is shorter, and a value that was shifted has digits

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
    A text file's `take_regular` is that of its `Splitter`. `header_row` is the number of the row
    of names, 0 if there is none, or None if it has yet to be found.
    """

    rows: Iterator[Numbered]
    separator: str | None
    notes: list[str]
    header_row: int | None
    typed: Callable[[int, pd.Index], pd.Series] | None = None
    take_regular: Callable[[int, int, int], pd.DataFrame | None] | None = None

    @property
    def is_aligned(self) -> bool:
        """Whether spaces separate the cells."""
        return self.separator is not None and self.separator.startswith(" ")


def rows_per_chunk(cells: int, columns: int) -> int:
    """How many rows make about `cells` cells. Refuses a table past the limit on columns."""
    _require_few_columns(columns)
    # Each column of each chunk has a fixed cost, which a wide table must spread over enough rows.
    return max(cells // max(columns, 1), min(cells, 100))


def _require_few_columns(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise TercetError(f"it has {columns:,} columns, and the limit is {MAX_COLUMNS:,}")


def to_tables(grid: Grid, cells: int, decimal_mark: str | None = None) -> Iterator[Table]:
    """The grid's table in chunks of about `cells` cells."""
    grid = grid._replace(rows=(pair for pair in grid.rows if _is_filled(pair[1])))
    header, first_rows, notes = _take_header(grid)
    if grid.is_aligned:
        rows = _without_remarks(first_rows, grid.rows, len(header), notes)
        grid, first_rows = grid._replace(rows=rows), []
    used, names, marks = [], [], None
    frames = _frames(grid, header, first_rows, rows_per_chunk(cells, len(header)), notes)
    for index, (frame, is_last) in enumerate(frames):
        if index == 0:  # margins, and a separator at the end of each row, make empty columns
            used = [
                bool(name.strip() or _has_text(frame[i]).any()) for i, name in enumerate(header)
            ]
            names = _name_columns(list(compress(header, used)), notes)
        frame = _drop_unused(frame, header, used)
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


def note_on_preamble(first_row: int) -> str:
    """For a table that was found below other text."""
    return f"Skipped the text above row {first_row}, where the table starts."


def _take_header(grid: Grid) -> tuple[list[str], list[Numbered], list[str]]:
    """The column names, the first few rows below them, and notes."""
    notes, has_names = list(grid.notes), grid.header_row != 0
    sample = list(islice(dropwhile(lambda pair: pair[0] < (grid.header_row or 0), grid.rows), 1))
    if grid.header_row and (not sample or sample[0][0] != grid.header_row):
        raise TercetError(f"--header-row names row {grid.header_row}, which is empty")
    if not sample:
        raise TercetError("it is empty")
    _require_few_columns(width := len(sample[0][1]))
    if grid.header_row is None:
        sample = _with_empty_rows([*sample, *islice(grid.rows, count_sample_rows(width))])
        start, has_names = find_start([row for _, row in sample])
        notes += [note_on_preamble(sample[start][0])] if start else []
        sample = [pair for pair in sample[start:] if pair[1]]
    sample += islice(grid.rows, _SAMPLE_ROWS)

    if not has_names:
        notes.append("The table has no row of names, so its columns are column1, column2, ...")
        return [f"column{i}" for i in range(1, len(sample[0][1]) + 1)], sample, notes
    (_, header), *below = sample
    while below:
        first, *others = (row for _, row in below[:_SAMPLE_ROWS])
        if grid.is_aligned:  # an empty cell leaves no trace there, and labels come first
            first = [""] * (len(header) - len(first)) + first
        if not describes_columns(first, others):
            break
        notes.append(f"Skipped row {below.pop(0)[0]}, which holds units.")
    return header, below, notes


def _name_columns(header: list[str], notes: list[str]) -> list[str]:
    """A name for each column. One that is used again is numbered, as pandas does it."""
    given = [name.strip() or f"column{i}" for i, name in enumerate(header, start=1)]
    taken, uses, names = set(given), Counter[str](), []
    for name in given:
        while (numbered := f"{name}.{uses[name]}") in taken and uses[name]:
            uses[name] += 1
        names.append(numbered if uses[name] else name)
        uses[name] += 1
    if renamed := [new for new, old in zip(names, given, strict=True) if new != old]:
        notes.append(f"Names that are used again are numbered: {list_names(renamed)}.")
    return names


def _without_remarks(
    first_rows: list[Numbered], rest: Iterator[Numbered], width: int, notes: list[str]
) -> Iterator[Numbered]:
    """In aligned text, words may follow the last number of a few rows, as `Provisional` does."""
    regular = [row for _, row in first_rows if len(row) == width]
    ends_in_numbers = 2 * len(regular) > len(first_rows) and holds_numbers(regular, width - 1)
    is_noted = False
    for number, row in chain(first_rows, rest):
        remark = " ".join(row[width:])
        if ends_in_numbers and _REMARK.fullmatch(remark) and not row[width - 1].isalpha():
            if not is_noted:
                notes.append(
                    f"Skipped the remarks after the last column, such as {quote(remark)} in row "
                    f"{number}."
                )
            is_noted = True
            yield number, row[:width]
        else:
            yield number, row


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
    if not fits(row, header):
        if separator is None or separator.isspace():
            advice = "give each column a name and each row a cell for it, NA for a gap"
        else:
            advice = f"look for a missing or stray {separator!r}, or a line that is not data"
        raise TercetError(
            f"row {number}, which starts with {quote(row[0])}, has {len(row)} "
            f"{'cell' if len(row) == 1 else 'cells'} but the header has {len(header)}; {advice}. "
            "If the names are in another row, pass --header-row"
        )
    return (row + [""] * len(header))[: len(header)]


def _drop_unused(frame: pd.DataFrame, header: list[str], used: list[bool]) -> pd.DataFrame:
    for position in np.flatnonzero(np.logical_not(used)):
        if (filled := _has_text(frame[position])).any():
            row = frame.index[filled.argmax()]
            raise TercetError(f"row {row} has a value in column {position + 1}, which has no name")
    return frame.set_axis(header, axis=1).loc[:, used]
