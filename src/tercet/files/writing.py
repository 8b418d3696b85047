"""Write results: CSV in which text stays text, to files that appear whole or not at all."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tercet.errors import TercetError
from tercet.files.patterns import may_contain
from tercet.storage.atomic import is_stream, replacing

_FORMULA_SIGNS = "=+@-"
_NEED_QUOTES = '",;\t\r\n'
_SIGNED_NUMBER = r"\s*[+-]+\s*|\s*[+-][$€£]?[\d.,' \x{a0}\x{202f}]+(?:[eE][+-]?\d+)?[%€]?\s*|-inf"


def to_csv(table: pd.DataFrame, header: bool = True, separator: str = ",") -> bytes:
    """The table as UTF-8 lines. Text that a spreadsheet would run gets an apostrophe in front.

    >>> print(to_csv(pd.DataFrame({"code": ["007", "=1+1"], "x": [-0.5, 2.0]})).decode(), end="")
    code,x
    007,-0.5
    '=1+1,2
    """
    names = pa.array([str(name) for name in table.columns], pa.string())
    columns = [_to_text(column) for _, column in table.items()]
    # Escaping all text at once spares a wide table thousands of small calls.
    if texts := [i for i, dtype in enumerate(table.dtypes) if dtype.kind not in "biuf"]:
        cells, rows = _escape(pa.concat_arrays([columns[i] for i in texts])), len(table)
        for place, i in enumerate(texts):
            columns[i] = cells.slice(place * rows, rows)
    lines = pc.binary_join_element_wise(*columns, separator, null_handling="replace").to_pylist()
    top = [separator.join(_escape(names).to_pylist())] if header else []
    return "\n".join([*top, *lines, ""]).encode()


def _to_text(column: pd.Series) -> pa.Array:
    """Numbers get the shortest digits that read back the same; the rest is as Python prints it."""
    if isinstance(column.dtype, pd.PeriodDtype | pd.IntervalDtype):
        column = column.astype("str")
    elif column.dtype == object:  # Arrow refuses a mix of types, which a workbook may have
        column = column.map(str, na_action="ignore").astype("str")
    cells = pa.array(column)
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    if column.dtype.kind in "iuf" or isinstance(column.dtype, pd.StringDtype):
        return cells.cast(pa.string())
    if column.dtype == bool:
        return pc.if_else(cells, "True", "False")
    return pa.array(
        [None if cell is None else str(cell) for cell in cells.to_pylist()], pa.string()
    )


def _escape(text: pa.Array) -> pa.Array:
    if may_contain(text, _FORMULA_SIGNS):
        starts = pc.match_substring_regex(text, rf"^\s*[{_FORMULA_SIGNS}]").fill_null(False)
        signed = text.filter(starts)
        is_number = pc.match_substring_regex(signed, f"^(?:{_SIGNED_NUMBER})$")
        if is_number.false_count:
            safe = pc.if_else(is_number, signed, pc.binary_join_element_wise("'", signed, ""))
            text = pc.replace_with_mask(text, starts, safe)
    if may_contain(text, _NEED_QUOTES):
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        text = pc.if_else(pc.match_substring_regex(text, f"[{_NEED_QUOTES}]"), quoted, text)
    return text


def check_output(path: Path | None, *inputs: Path) -> None:
    """Refuse, before any work is done, a path that cannot be written or is one of the inputs."""
    if path is None or str(path) == "-":
        return
    if path.is_dir():
        raise TercetError(f"cannot write {path}: it is a folder; name a file in it")
    if path.is_file() and any(source.exists() and path.samefile(source) for source in inputs):
        raise TercetError(f"cannot write {path}: it is also an input; choose another name")
    if is_stream(path):
        return
    folder = path.resolve().parent
    if not folder.is_dir():
        raise TercetError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise TercetError(f"cannot write {path}: permission denied")


@contextmanager
def open_output(path: Path | None) -> Iterator[IO[bytes]]:
    """A stream to `path`, which is replaced only on success; to standard output for None or -."""
    if path is None or str(path) == "-":
        yield sys.stdout.buffer
    else:
        with replacing(path) as stream:
            yield stream
