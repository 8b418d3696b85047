"""Read a table from a file or standard input, whole or in chunks. The content tells the format."""

import io
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import IO

import pandas as pd

from tercet.errors import TercetError
from tercet.files.grid import Table, to_tables
from tercet.files.parquet import read_parquet
from tercet.files.text import read_text
from tercet.files.workbook import read_workbook

_CELLS_PER_CHUNK = 400_000
_HEAD_BYTES = 2**22
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file; save it as plain xlsx or CSV",
    b"\x1f\x8b": "compressed; unpack it first, or pipe it in with zcat",
    b"%PDF": "a PDF, not a table; save the table as CSV or xlsx",
}


def read_table(
    source: str | Path, *, sheet: str | None = None, encoding: str | None = None
) -> Table:
    """The whole table in a CSV, TSV, space-aligned, xlsx or Parquet file; `-` is standard input."""
    chunks = list(read_chunks(source, sheet=sheet, encoding=encoding))
    return Table(
        pd.concat([chunk.cells for chunk in chunks]),
        pd.concat([chunk.values for chunk in chunks]),
        [note for chunk in chunks for note in chunk.notes],
    )


def read_chunks(
    source: str | Path,
    cells: int = _CELLS_PER_CHUNK,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Iterator[Table]:
    """The table in chunks of about `cells` cells, at least one, none of them empty."""
    piped = str(source) == "-"
    name = "standard input" if piped else str(source)
    try:
        with nullcontext(sys.stdin.buffer) if piped else Path(source).open("rb") as stream:
            yield from _read_stream(stream, cells, sheet, encoding)
    except OSError as error:
        raise TercetError(f"cannot read {name}: {error.strerror or error}") from error
    except TercetError as error:
        raise TercetError(f"cannot read {name}: {error}") from error


def _read_stream(
    stream: IO[bytes], cells: int, sheet: str | None, encoding: str | None
) -> Iterator[Table]:
    head = stream.read(_HEAD_BYTES) + stream.readline(_HEAD_BYTES)
    for magic, what in _UNREADABLE.items():
        if head.startswith(magic):
            raise TercetError(f"it is {what}")
    if not head.startswith((b"PAR1\x15", b"PK\x03\x04")):
        return to_tables(read_text(head, stream, encoding), cells)
    # Both formats keep their index at the end, so a pipe must be read to its end first.
    whole = stream if stream.seekable() else io.BytesIO(head + stream.read())
    if head.startswith(b"PAR1"):
        return read_parquet(whole, cells)
    return to_tables(read_workbook(whole, sheet), cells)
