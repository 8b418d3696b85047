"""Text files, as rows of cells: which character separates the cells?"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

import chardet

from tercet.errors import TercetError
from tercet.files.grid import Grid
from tercet.files.names import quote
from tercet.files.splitting import Splitter, split

# A table has too few letters to choose among all code pages: "°C" would pass for many.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16"),
    *("cp1250", "cp1251", "cp1252", "cp1254", "cp932", "cp949", "gb18030"),
]
_ADVICE = "name its encoding with --encoding, or save it as CSV in UTF-8"
_SEPARATORS = ["\t", ";", "|", ","]  # the comma loses a tie, because numbers hold commas too
_SPACINGS = [" ", "  "]  # any run of spaces; a run of two or more, as names may hold one
_SAMPLE_LINES = 100
_ONE_NUMBER = re.compile(r"\s*[+-]?\d+(,\d+)?\s*")


def read_text(head: bytes, rest: IO[bytes], encoding: str | None) -> Grid:
    """The rows of a file that starts with `head`, which ends with a line, and goes on in `rest`."""
    notes = []
    if encoding is None:
        encoding = _detect_encoding(head)
        if not encoding.lower().startswith("utf"):
            notes.append(f"Read as {encoding}; if letters look wrong, {_ADVICE}.")
    lines = _decode(head, rest, encoding)
    sample = list(islice(lines, _SAMPLE_LINES))
    separator = _find_separator(sample)
    # Where every separator has a space after it, the space belongs to no cell.
    padded = all(line.count(separator) == line.count(separator + " ") for line in sample)
    splitter = Splitter(chain(sample, lines), separator, padded)
    return Grid(splitter.rows(), separator, notes, take_regular=splitter.take_regular)


def _detect_encoding(head: bytes) -> str:
    # All code pages agree on lines of plain ASCII, whose digits would drown the few letters.
    lines = (line for line in dict.fromkeys(head.splitlines()) if not line.isascii() or 0 in line)
    found = chardet.detect(b"\n".join(lines), include_encodings=_ENCODINGS)
    if found["encoding"] is None:
        raise TercetError(f"it is not text in a known encoding; {_ADVICE}")
    return found["encoding"]


def _decode(head: bytes, rest: IO[bytes], encoding: str) -> Iterator[str]:
    try:
        text = io.TextIOWrapper(io.BufferedReader(_Rewound(head, rest)), encoding, newline="")
        yield text.readline().removeprefix("\N{BYTE ORDER MARK}")
        yield from text
    except LookupError as error:
        raise TercetError(f"there is no text encoding {quote(encoding)}; try cp1252") from error
    except UnicodeError as error:
        raise TercetError(f"not all of it is in {encoding}; {_ADVICE}") from error


class _Rewound(io.RawIOBase):
    """A stream with the bytes already taken from it put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _find_separator(sample: list[str]) -> str:
    """The one that splits the most lines into the same number of cells; a tab if none does."""
    lines = [line for line in sample if line.strip()]
    if not lines or ("," not in lines[0] and all(map(_ONE_NUMBER.fullmatch, lines[1:]))):
        return "\t"  # one column, perhaps with decimal commas
    agreeing = {separator: _count_agreeing(lines, separator) for separator in _SEPARATORS}
    # Spaces are everywhere in text, so they separate only where nothing else does, and not under
    # a single name: "day" above "2024-01-31 10:00" is one column.
    separated = any(count and separator in lines[0] for separator, count in agreeing.items())
    one_name = len(lines[0].split()) == 1 and sample[1:2] == lines[1:2]  # a title is set off
    if not (separated or one_name):
        spaced = {spacing: _count_agreeing(lines, spacing) for spacing in _SPACINGS}
        least = max(len(lines) / 2, 2 * max(agreeing[mark] for mark in "\t;|"), agreeing[","])
        agreeing |= {spacing: count for spacing, count in spaced.items() if count > least}
    return max(agreeing, key=agreeing.__getitem__)


def _count_agreeing(lines: list[str], separator: str) -> int:
    """Lines count, not rows, since a quoted cell may run over several lines."""
    widths: Counter[int] = Counter()
    try:
        for row in split(lines, separator, padded=True, strict=False):
            widths[len(row)] += 1 + sum(cell.count("\n") for cell in row)
    except csv.Error:
        return 0
    return max((count for width, count in widths.items() if width > 1), default=0)
