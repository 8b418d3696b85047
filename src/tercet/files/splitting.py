"""Split lines of text into rows of cells."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from tercet.errors import TercetError


def split(
    lines: Iterable[str], separator: str, padded: bool, strict: bool = True
) -> Iterator[list[str]]:
    """One space stands for any run of spaces, and two for a run of two or more."""
    if separator == "  ":
        return (re.split(r"\s{2,}", line.strip()) for line in lines)
    if separator == " ":
        lines, padded = (line.strip().replace("\t", " ") for line in lines), True
    return csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=strict)


class Splitter:
    """A file's numbered rows: one by one, or many at once where they are regular."""

    def __init__(self, lines: Iterator[str], separator: str, padded: bool, above: int) -> None:
        """`above` rows of the file come before `lines`."""
        self._lines, self._separator, self._padded = lines, separator, padded
        self._looked_at: deque[str] = deque()
        self._rows_done = above

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Every row that `take_regular` does not take."""
        try:
            for row in split(iter(self._next_line, None), self._separator, self._padded):
                self._rows_done += 1
                yield self._rows_done, row
        except csv.Error as error:
            raise TercetError(
                f"row {self._rows_done + 1} has a quotation mark that is not closed, or a cell of "
                f"more than {csv.field_size_limit():,} characters"
            ) from error

    def take_regular(self, count: int, ahead: int, width: int) -> pd.DataFrame | None:
        """The next `count` rows, if they have `width` unquoted cells and `ahead` rows follow.

        Arrow splits such lines several times faster, as it makes no Python object for each cell.
        """
        if self._padded or " " in self._separator:
            return None
        self._looked_at += islice(self._lines, max(0, count + ahead - len(self._looked_at)))
        lines = list(self._looked_at)
        if len(lines) < count + ahead or not all(map(self._is_regular, lines)):
            return None
        names, data = list(map(str, range(width))), "".join(lines[:count]).encode()
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(data),
                arrow_csv.ReadOptions(use_threads=False, block_size=len(data), column_names=names),
                arrow_csv.ParseOptions(delimiter=self._separator),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
            )
        except pa.ArrowInvalid:  # a row of another width
            return None
        first = self._rows_done + 1
        self._looked_at, self._rows_done = deque(lines[count:]), self._rows_done + count
        columns = {i: pd.array(cells, dtype="str") for i, cells in enumerate(table.columns)}
        return pd.DataFrame(columns, index=pd.RangeIndex(first, first + count))

    def _next_line(self) -> str | None:
        return self._looked_at.popleft() if self._looked_at else next(self._lines, None)

    def _is_regular(self, line: str) -> bool:
        is_filled = bool(line.lstrip(self._separator)[:1].strip())
        return is_filled and '"' not in line and len(line) < csv.field_size_limit()
