"""Excel workbooks. Their cells keep their types."""

import datetime
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import openpyxl
import pandas as pd

from tercet.errors import TercetError, require_choice
from tercet.files.grid import Grid, Table, to_tables
from tercet.files.limits import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES
from tercet.files.names import list_names, quote
from tercet.files.sheet import Cells, read_cells

_STRICT_NAMESPACE = b"purl.oclc.org/ooxml/spreadsheetml"
_DTYPES: list[tuple[set[type], str]] = [
    ({int}, "Int64"),
    ({int, float}, "float64"),
    ({str}, "str"),
    ({bool}, "boolean"),
    ({datetime.datetime}, "datetime64[us]"),
    ({datetime.timedelta}, "timedelta64[us]"),
]


def read_workbook(
    stream: IO[bytes], name: str | None, header_row: int | None, decimal_mark: str | None
) -> Table:
    """The sheet of that name, or the visible one with the most filled cells.

    A formula gives the value that the spreadsheet last saved for it.
    """
    with _reading(), warnings.catch_warnings(action="ignore"):  # about styles and extensions
        cells, notes = _choose_sheet(stream, name)
    columns = sorted({column for row in cells.values() for column in row})
    if (size := len(cells) * len(columns)) > MAX_SHEET_CELLS:
        raise TercetError(f"its table spans {size:,} cells, and the limit is {MAX_SHEET_CELLS:,}")
    rows = ((n, [_as_text(cells[n].get(column)) for column in columns]) for n in sorted(cells))

    def typed(position: int, numbers: pd.Index) -> pd.Series:
        return _as_column([cells[number].get(columns[position]) for number in numbers], numbers)

    [table] = to_tables(Grid(rows, None, notes, header_row, typed), MAX_SHEET_CELLS, decimal_mark)
    return table


def _choose_sheet(stream: IO[bytes], name: str | None) -> tuple[Cells, list[str]]:
    archive = zipfile.ZipFile(stream)
    size = sum(part.file_size for part in archive.infolist())
    if size > MAX_WORKBOOK_BYTES:
        raise TercetError(
            f"it unpacks to {size:,} bytes, and the limit is {MAX_WORKBOOK_BYTES:,}; "
            "save it as CSV or Parquet"
        )
    description = archive.read("xl/workbook.xml")
    if _STRICT_NAMESPACE in description:
        raise TercetError("it is a Strict Open XML workbook; save it as an Excel Workbook or CSV")
    book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
    never_opened = b'fullCalcOnLoad="1"' in description
    if name is not None:
        require_choice("--sheet", name, [sheet.title for sheet in book.worksheets])
        return read_cells(book[name], never_opened), []
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    read = ((sheet.title, read_cells(sheet, never_opened)) for sheet in sheets)
    title, cells = max(read, key=lambda pair: sum(map(len, pair[1].values())))
    others = [sheet.title for sheet in sheets if sheet.title != title]
    note = f"Read sheet {quote(title)}, the fullest; --sheet can choose {list_names(others)}."
    return cells, [note] if others else []


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except TercetError:
        raise
    except Exception as error:  # a damaged workbook can fail anywhere in zip, XML or openpyxl
        raise TercetError(f"it is not an xlsx workbook, or is damaged ({error})") from error


def _as_text(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return "" if value is None else str(value)


def _as_column(values: list[Any], index: pd.Index) -> pd.Series:
    """A column of one type, or else of the cells as they are."""
    types = set(map(type, values)) - {type(None)}
    if types == {int} and any(abs(value or 0) >= 2**63 for value in values):
        types = {float}
    dtype = next((dtype for allowed, dtype in _DTYPES if types <= allowed), "object")
    return pd.Series(values, index=index, dtype=dtype)
