"""From rows of text to a table: drop what surrounds the data, and refuse rows that do not fit."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from tercet.errors import TercetError
from tercet.files.cells import as_text
from tercet.files.decimals import find_spellings, respell_table
from tercet.files.header import find_header
from tercet.files.limits import MAX_COLUMNS
from tercet.files.names import quote
from tercet.files.numbers import find_unit, parse_numbers

_SAMPLE_ROWS = 60
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totale?|totaal):?", re.IGNORECASE)

Numbered = tuple[int, list[str]]


class Table(NamedTuple):
    """A table, or a chunk of one. The index is the row's number, as a spreadsheet shows it.

    Attributes:
        cells: The names and cells exactly as they came, to pass on.
        values: The same to compute with: every column has a name, and numbers have decimal
            points. Cells of a text file or workbook are still text.
        notes: Sentences on what was skipped or assumed.
    """

    cells: pd.DataFrame
    values: pd.DataFrame
    notes: list[str]


class Grid(NamedTuple):
    """Every row of a sheet, empty ones too. A workbook has no separator."""

    rows: Iterator[list[str]]
    separator: str | None
    notes: list[str]


def rows_per_chunk(cells: int, columns: int) -> int:
    """How many rows make about `cells` cells. Refuses a table past the limit on columns."""
    if columns > MAX_COLUMNS:
        raise TercetError(f"it has {columns:,} columns, and the limit is {MAX_COLUMNS:,}")
    # Each column of each chunk has a fixed cost, which a wide table must spread over enough rows.
    return max(cells // max(columns, 1), min(cells, 100))


def to_tables(grid: Grid, cells: int) -> Iterator[Table]:
    """The grid's table in chunks of about `cells` cells."""
    header, rows, notes = _take_header(grid)
    used, spellings = None, None
    for batch, is_last in _batches(rows, rows_per_chunk(cells, len(header))):
        frame = _to_frame(batch, header, grid.separator)
        if used is None:  # margins, and a separator at the end of each row, make empty columns
            used = [
                bool(name.strip() or _has_text(frame[i]).any()) for i, name in enumerate(header)
            ]
        frame = _drop_unused(frame, header, used)
        names = [name.strip() or f"column{i}" for i, name in enumerate(frame.columns, start=1)]
        values = frame.set_axis(names, axis=1)
        if spellings is None:
            spellings = find_spellings(values, grid.separator)
        values = respell_table(values, spellings)
        if is_last and _ends_with_totals(values):
            notes.append(f"Skipped row {frame.index[-1]}, which holds totals.")
            frame, values = frame.iloc[:-1], values.iloc[:-1]
        yield Table(frame, values, notes)
        notes = []


def _take_header(grid: Grid) -> tuple[list[str], Iterator[Numbered], list[str]]:
    """The column names, the filled rows below them, and notes."""
    numbered = enumerate(grid.rows, start=1)
    first = next((pair for pair in numbered if _is_filled(pair[1])), None)
    if first is None:
        raise TercetError("it is empty")
    rows_per_chunk(1, len(first[1]))
    sample = [first, *islice(numbered, _SAMPLE_ROWS)]
    start, has_names = find_header([row for _, row in sample])

    notes, (number, header) = list(grid.notes), sample[start]
    if start:
        notes.append(f"Skipped the text above row {number}, where the table starts.")
    if grid.separator is None:  # a sheet's rows end at their last filled cell
        header = header + [""] * (max(len(row) for _, row in sample) - len(header))
    if not has_names:
        header = [f"column{i}" for i in range(1, len(header) + 1)]
        notes.append("The table has no row of names, so its columns are column1, column2, ...")
    below = chain(sample[start + has_names :], numbered)
    return header, (pair for pair in below if _is_filled(pair[1])), notes


def _is_filled(row: list[str]) -> bool:
    return any(map(str.strip, row))


def _has_text(column: pd.Series) -> np.ndarray:
    return (as_text(column) != "").to_numpy()


def _batches(rows: Iterator[Numbered], size: int) -> Iterator[tuple[list[Numbered], bool]]:
    """Each batch, and whether it is the last. A lone last row joins the batch before it."""
    batch = list(islice(rows, size + 2))
    if not batch:
        raise TercetError("it has column names but no rows")
    while len(batch) == size + 2:
        yield batch[:size], False
        batch = [*batch[size:], *islice(rows, size)]
    yield batch, True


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
    is_short = separator is not None and _is_filled(header[len(row) :])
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


def _ends_with_totals(values: pd.DataFrame) -> bool:
    """Whether the last row is labelled as totals, and is not data that happens to say so."""
    last = [cell.strip() for cell in values.iloc[-1]]
    if len(values) < 2 or not _TOTAL.fullmatch(next(filter(None, last))):
        return False
    if sum(map(bool, last)) == 1 < len(last):  # formulas that were never calculated
        return True
    for _, column in values.items():
        text = as_text(column)
        numbers = parse_numbers(text, find_unit(text))
        above = np.nansum(numbers[:-1])
        # Earlier chunks count toward the total too, but then this one is no small file.
        at_least = values.index[0] > _SAMPLE_ROWS and numbers[-1] > above > 0
        if above and (at_least or np.isclose(numbers[-1], above, rtol=1e-3)):
            return True
    return False
