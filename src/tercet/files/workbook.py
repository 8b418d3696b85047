"""Excel workbooks, as rows of text."""

import datetime
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any

from tercet.errors import TercetError, require_choice
from tercet.files.grid import Grid
from tercet.files.limits import MAX_WORKBOOK_BYTES
from tercet.files.names import quote

_ROWS_TO_CHOOSE_SHEET = 20


def read_workbook(stream: IO[bytes], name: str | None) -> Grid:
    """The visible sheet with the most cells in its first rows, or the first of equals.

    A formula gives the value that the spreadsheet last saved for it.
    """
    import openpyxl  # slow to import, and only workbooks need it

    with _reading():
        size = sum(part.file_size for part in zipfile.ZipFile(stream).infolist())
        if size > MAX_WORKBOOK_BYTES:
            raise TercetError(
                f"it unpacks to {size:,} bytes, and the limit is {MAX_WORKBOOK_BYTES:,}; "
                "save it as CSV or Parquet"
            )
        with warnings.catch_warnings(action="ignore"):  # about styles, which we do not read
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        if name is not None:
            require_choice("--sheet", name, book.sheetnames)
            sheets = [book[name]]
        sheet = max(sheets, key=_count_first_cells)
    notes = [f"Read sheet {quote(sheet.title)} of {len(sheets)}."] if len(sheets) > 1 else []
    return Grid(_rows(sheet), separator=None, notes=notes)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except TercetError:
        raise
    except Exception as error:  # a damaged workbook can fail anywhere in zip, XML or openpyxl
        raise TercetError(f"it is not an xlsx workbook, or is damaged ({error})") from error


def _count_first_cells(sheet: Any) -> int:
    return sum(bool(cell) for row in islice(_rows(sheet), _ROWS_TO_CHOOSE_SHEET) for cell in row)


def _rows(sheet: Any) -> Iterator[list[str]]:
    with _reading():
        sheet.reset_dimensions()  # some programs declare a wrong size, which would cut the table
        for row in sheet.iter_rows(values_only=True):
            yield [_as_text(value) for value in row]


def _as_text(value: object) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return "" if value is None else str(value)
