"""Read a table from a file or standard input, whole or in chunks. The content tells the format."""

import io
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import IO

import pandas as pd

from tercet.errors import TercetError
from tercet.files.grid import Table, to_tables
from tercet.files.text import read_text

_CELLS_PER_CHUNK = 400_000
_HEAD_BYTES = 2**22
_SAVE_AS = "save the table as CSV, xlsx or Parquet"
_UNREADABLE = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel file; save it as plain xlsx or CSV",
    rb"\x1f\x8b": "compressed with gzip; unpack it first, or pipe it in with zcat",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "compressed; unpack it first",
    rb"%PDF": f"a PDF; {_SAVE_AS}",
    rb"ARROW1": f"an Arrow or Feather file; {_SAVE_AS}",
    rb"SQLite format": f"an SQLite database; {_SAVE_AS}",
    rb'(?s).{8}\{"__metadata__"': "a model file, where a table should be",
    rb'(?:\xef\xbb\xbf)?\s*(?:\{\s*"|\[\s*[\[{])': f"JSON; {_SAVE_AS}",
    rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:\?xml|!doctype|html|table)": f"XML or HTML; {_SAVE_AS}",
}


def read_table(
    source: str | Path,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    decimal_mark: str | None = None,
) -> Table:
    """The whole table in a CSV, TSV, space-aligned, xlsx or Parquet file; `-` is standard input.

    Args:
        source: The file.
        sheet: A workbook's sheet; by default the fullest.
        encoding: That of a text file; by default it is detected.
        header_row: The number of the row of names, or 0 for none; by default it is found.
        decimal_mark: How to read 1.234 and 1,234 if nothing in the file settles them.
    """
    chunks = list(
        read_chunks(
            source, sheet=sheet, encoding=encoding, header_row=header_row, decimal_mark=decimal_mark
        )
    )
    values = pd.concat([chunk.values for chunk in chunks])
    for position, dtype in enumerate(chunks[0].values.dtypes):
        if isinstance(dtype, pd.CategoricalDtype):  # each chunk has categories of its own
            values.isetitem(position, values.iloc[:, position].astype("category"))
    cells = pd.concat([chunk.cells for chunk in chunks])
    return Table(cells, values, [note for c in chunks for note in c.notes], chunks[0].row_labels)


def read_chunks(
    source: str | Path,
    cells: int = _CELLS_PER_CHUNK,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    decimal_mark: str | None = None,
) -> Iterator[Table]:
    """As `read_table`, in chunks of about `cells` cells. A workbook is one chunk."""
    piped = str(source) == "-"
    name = "standard input" if piped else str(source)
    try:
        with nullcontext(sys.stdin.buffer) if piped else Path(source).open("rb") as stream:
            head = stream.read(_HEAD_BYTES) + stream.readline(_HEAD_BYTES)
            for magic, what in _UNREADABLE.items():
                if re.match(magic, head):
                    raise TercetError(f"it is {what}")
            # These readers are slow to import, and most files need neither.
            if head.startswith(b"PK\x03\x04"):
                from tercet.files.workbook import read_workbook

                book = _as_workbook(_whole(head, stream, source))
                yield read_workbook(book, sheet, header_row, decimal_mark)
            elif sheet is not None:
                raise TercetError("it is not a workbook, so it has no sheet for --sheet to choose")
            elif head.startswith(b"PAR1\x15"):
                from tercet.files.parquet import read_parquet

                if header_row is not None:
                    raise TercetError("a Parquet file names its own columns; drop --header-row")
                yield from read_parquet(_whole(head, stream, source), cells)
            else:
                grid = read_text(head, stream, encoding, header_row)
                yield from to_tables(grid, cells, decimal_mark)
    except OSError as error:
        raise TercetError(f"cannot read {name}: {error.strerror or error}") from error
    except TercetError as error:
        raise TercetError(f"cannot read {name}: {error}") from error


def _whole(head: bytes, stream: IO[bytes], source: str | Path) -> IO[bytes]:
    """Workbooks and Parquet keep their index at the end, so a pipe must be read to its end.

    The stream itself cannot be asked: on Windows a pipe claims that it can seek.
    """
    is_file = str(source) != "-" and Path(source).is_file()
    return stream if is_file else io.BytesIO(head + stream.read())


def _as_workbook(stream: IO[bytes]) -> IO[bytes]:
    """Refuse a zip archive of something else."""
    try:
        parts = zipfile.ZipFile(stream).namelist()
    except zipfile.BadZipFile as error:
        raise TercetError(f"it is not an xlsx workbook, or is damaged ({error})") from error
    if "xl/workbook.bin" in parts:
        raise TercetError(f"it is a binary (xlsb) workbook; {_SAVE_AS}")
    if "content.xml" in parts:
        raise TercetError(f"it is an OpenDocument (ods) file; {_SAVE_AS}")
    if "xl/workbook.xml" not in parts:
        raise TercetError("it is a zip archive; unpack it first")
    return stream
