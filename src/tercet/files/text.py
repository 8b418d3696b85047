"""Text files, as rows of cells: where does the table start, and what separates its cells?"""

import csv
import io
import re
import statistics
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any, NamedTuple

import chardet

from tercet.errors import TercetError
from tercet.files.grid import Grid, note_on_preamble
from tercet.files.header import count_numbers, count_sample_rows, find_start, fits, names_numbers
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
_CELL_LENGTH = 8  # in characters, roughly
_LINE_END = re.compile(r"\r\n?|\n")
_ONE_NUMBER = re.compile(r"\s*[+-]?\d+(,\d+)?\s*")


class _Names(NamedTuple):
    """A line of names above columns of numbers.

    Attributes:
        line: Its index; None if there is no such line.
        regular: The share of the rows below that have a cell for each name.
        is_long: Whether so many rows of numbers follow that nothing further down need be seen.
    """

    line: int | None = None
    regular: float = 0.0
    is_long: bool = False


def read_text(head: bytes, rest: IO[bytes], encoding: str | None, header_row: int | None) -> Grid:
    """The rows of a file that starts with `head`, which ends with a line, and goes on in `rest`."""
    notes = []
    if encoding is None:
        encoding = _detect_encoding(head)
        if not encoding.lower().startswith("utf"):
            notes.append(f"Read as {encoding}; if letters look wrong, {_ADVICE}.")
    lines = _decode(head, rest, encoding)
    # The lines above the names are never split, since prose need not close its quotation marks.
    preamble = sum(1 for _ in islice(lines, max(0, (header_row or 0) - 1)))
    sample = list(islice(lines, _SAMPLE_LINES))
    if header_row is None:
        found = _find_names(sample)
        if not found.is_long:  # it may yet turn out to be a preamble
            more = count_sample_rows(max(map(len, sample)) // _CELL_LENGTH) - len(sample)
            sample += islice(lines, max(more, 0))
            found = _find_names(sample) if len(sample) > _SAMPLE_LINES else found
        if found.line is not None:
            sample, above = sample[found.line :], sample[: found.line]
            preamble, header_row = found.line, found.line + 1
            notes += [note_on_preamble(header_row)] if any(map(str.strip, above)) else []
    separator = _find_separator(sample[:_SAMPLE_LINES] if header_row else sample)
    # Where every separator has a space after it, the space belongs to no cell.
    padded = all(
        line.count(separator) == line.count(separator + " ") for line in sample[:_SAMPLE_LINES]
    )
    splitter = Splitter(chain(sample, lines), separator, padded, preamble)
    return Grid(splitter.rows(), separator, notes, header_row, take_regular=splitter.take_regular)


def _find_names(sample: list[str]) -> _Names:
    """Those with the most regular rows below them. Spaces are tried last, as all text has them."""
    for separators in _SEPARATORS, _SPACINGS:
        found = max((_try_separator(sample, each) for each in separators), key=lambda n: n.regular)
        if found.regular >= 1 / 2:
            first_two = sample[found.line :][:2]
            is_separated = any(all(mark in line for line in first_two) for mark in ";|,")
            return _Names() if separators is _SPACINGS and is_separated else found
    return _Names()


def _try_separator(sample: list[str], separator: str) -> _Names:
    if not any(separator in line.strip() for line in sample):
        return _Names()
    try:
        rows = list(split(sample, separator, padded=True, strict=False))
    except csv.Error:
        return _Names()
    start = find_start(rows).row
    if len(rows[start]) < 2 or not names_numbers(rows, start):
        return _Names()
    regular = statistics.mean(fits(row, rows[start]) for row in rows[start + 1 :] if row)
    # Settings come in pairs, and spaces make columns of anything.
    is_long = len(rows[start]) > 2 and separator in _SEPARATORS
    is_long = is_long and count_numbers(rows[start:][:_SAMPLE_LINES], _SAMPLE_LINES // 2) > 0
    return _Names(sum(map(_count_lines, rows[:start])), regular, is_long)


def _count_lines(row: list[str]) -> int:
    """A quoted cell may run over several lines."""
    return 1 + sum(len(_LINE_END.findall(cell)) for cell in row)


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
    widths: Counter[int] = Counter()
    try:
        for row in split(lines, separator, padded=True, strict=False):
            widths[len(row)] += _count_lines(row)
    except csv.Error:
        return 0
    return max((count for width, count in widths.items() if width > 1), default=0)
