"""Find where a table starts, below whatever titles, settings or prose stand above it."""

import re
import statistics
from collections import Counter
from typing import NamedTuple

from tercet.files.cells import NO_VALUE

_SAMPLE_ROWS, _SAMPLE_CELLS = 5000, 200_000
_NUMBER = re.compile(r"[-+(]?[$€£]?[.,]?\d[\d.,\s]*(?:[eE][+-]?\d+)?[%)]?")
_DIGITS = re.compile(r"-?\d*[.,]?\d+")
_STARTS_AS_NUMBER = re.compile(r"\W*\d+(?![\d/])")  # but 1/s is a unit
_ROWS_BELOW = 20  # enough to show what kind of cells each column holds
_FEWEST_TABLE_ROWS = 10  # a shorter run of numbers above a table may be its settings
_NEARLY_ALL = 0.9

Row = list[str]


class Start(NamedTuple):
    """The index of a table's first row, and whether that row holds names."""

    row: int
    has_names: bool


def count_sample_rows(width: int) -> int:
    """How many rows of this many cells are searched for the start of the table."""
    return max(3 * _ROWS_BELOW, min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(width, 1)))


def find_start(rows: list[Row]) -> Start:
    """The table starts at the last row of names below which the rows are regular, unless the rows
    above belong to the same table or make a larger one.

    >>> find_start([["Sales"], [], ["town", "price"], ["Bath", "12"], ["York", "15"]])
    Start(row=2, has_names=True)
    >>> find_start([["1", "0.5"], ["2", "0.7"]])
    Start(row=0, has_names=False)
    """
    counts = [count for count in map(_count_filled, rows) if count]
    if not counts:
        return Start(0, True)
    usual = statistics.median_low(counts[max(len(counts) // 2, len(counts) - _ROWS_BELOW) :])
    start = next(index for index, row in enumerate(rows) if _count_filled(row) > usual / 2)
    for index in range(start + 1, len(rows)):
        if _starts_table(rows, start, index):
            start = index
    return _with_names(rows, start)


def names_numbers(rows: list[Row], index: int) -> bool:
    """Whether this row holds no number, and names a column of numbers in regular rows below it."""
    row, below = rows[index], _rows_below(rows, index)
    if _has_number(row) or not _are_regular(below, row):
        return False
    return any(_is_word(cell) and holds_numbers(below, i) for i, cell in enumerate(row))


def holds_numbers(rows: list[Row], column: int) -> bool:
    """Whether most of the column's filled cells are numbers."""
    cells = [row[column].strip() for row in rows if column < len(row)]
    return sum(map(_is_number, cells)) > sum(map(_is_word, cells))


def fits(row: Row, header: Row) -> bool:
    """Whether the row has a cell for each name, and no value beyond the header's last cell."""
    return not (_count_filled(header[len(row) :]) or _count_filled(row[len(header) :]))


def describes_columns(row: Row, below: list[Row]) -> bool:
    """Whether a row under the names gives units or formats, and cannot be data with a slip in it.

    That is so if none of its cells is written like those below it.

    >>> describes_columns(["deg C", "mm"], [["21.5", "3"]])
    True
    >>> describes_columns(["Bath", "absent", "absent"], [["York", "3", "4"]])
    False
    """
    if re.fullmatch(r"(?:\s*-){2,}\s*", "".join(row)) and len(row) > 1:
        return True  # a dash is the unit of a pure number, and the row has nothing else to lose
    cells = {i: cell.strip() for i, cell in enumerate(row) if cell.strip() not in NO_VALUE}
    shapes = {(i, _shape(cell)) for each in below for i, cell in enumerate(each)}
    numeric = {i: cell for i, cell in cells.items() if holds_numbers(below, i)}
    is_alike = any(
        any(each[i : i + 1] == row[i : i + 1] for each in below)
        or (_is_number(cell) if i in numeric else (i, _shape(cell)) in shapes)
        for i, cell in cells.items()
    )
    # `5 kg` above bare numbers is a reading, unless the row's other cells are out of place too.
    is_reading = len(numeric) == len(cells) and any(map(_STARTS_AS_NUMBER.match, numeric.values()))
    if is_alike or is_reading or not numeric:
        return False
    is_bracketed = any(cell[0] in "[(" for cell in numeric.values())
    return len(numeric) > 1 or len(cells) == 1 < len(row) or is_bracketed


def _starts_table(rows: list[Row], start: int, index: int) -> bool:
    """Whether the row `index` starts a table to which the rows from `start` on are a preamble."""
    row, filled = rows[index], _count_filled(rows[index])
    is_set_off = _is_break(rows[index - 1]) and not all(map(_is_break, rows[index + 1 : index + 2]))
    if filled < 2 or row == rows[start]:
        return False
    if not is_set_off and (_has_number(row) or _follows_names(rows, start, index)):
        return False
    below, has_names = _rows_below(rows, index), names_numbers(rows, index)
    # Names that are numbers, or that stand above text, are told from data only by their place.
    if not has_names and not (is_set_off and index - start > 2 and _are_regular(below, row)):
        return False
    if filled + 1 < statistics.median_low(map(_count_filled, below)):
        return False  # names leave one cell empty at most, above the labels of the rows
    above = rows[start:index]
    if _lies_below_data(row, above[-_ROWS_BELOW:], below):
        are_settings = has_names and is_set_off and filled == 2  # which come in pairs
        return are_settings and not count_numbers(above)
    if has_names:
        return count_numbers(above) <= count_numbers(rows[index:], fewest_rows=1)
    return not (_are_regular(below, rows[start]) or count_numbers(above, fewest_rows=1))


def _lies_below_data(row: Row, above: list[Row], below: list[Row]) -> bool:
    """Whether a row above this one is as full, and has no word where those below have numbers."""
    numeric = [i for i in range(len(row)) if holds_numbers(below, i)]
    peers = (
        each for each in above if fits(each, row) and _count_filled(each) == _count_filled(row)
    )
    return any(not any(_is_word(each[i]) for i in numeric if i < len(each)) for each in peers)


def _follows_names(rows: list[Row], start: int, index: int) -> bool:
    """Whether the row, like those just above it, lies regularly under names in the row `start`."""
    names, above = rows[start], rows[max(start, index - 2) : index + 1]
    are_names = not (_has_number(names) or _is_comment(names))
    is_as_full = _count_filled(names) >= _count_filled(rows[index])
    return are_names and is_as_full and all(fits(row, names) for row in above if row)


def _with_names(rows: list[Row], start: int) -> Start:
    first = [cell.strip() for cell in rows[start]]
    counts_columns = first == [str(i) for i in range(len(first))]  # as pandas names them
    below = _rows_below(rows, start, 3 * _ROWS_BELOW)
    if counts_columns or not _is_data(first, below):
        return Start(start, True)
    # A header too short for its rows is still the header: the rows are then refused by number.
    above = enumerate(rows[start - 1] if start else [])
    if any(_is_word(cell) and holds_numbers(below, i) for i, cell in above):
        return Start(start - 1, True)
    return Start(start, False)


def _is_data(row: Row, below: list[Row]) -> bool:
    """Names can be numbers too, as in "town, 2023, 2024", but such numbers come in order."""
    words = {(i, cell) for i, cell in enumerate(row) if _is_word(cell)}
    numbers = [cell for cell in row if _is_number(cell)]
    if not numbers or words <= {(i, c.strip()) for each in below for i, c in enumerate(each)}:
        return bool(numbers)
    if not below or any(holds_numbers(below, i) for i, _ in words):
        return False
    shapes = {(i, _shape(cell)) for each in below for i, cell in enumerate(each)}
    if any(cell[0].isdigit() and (i, _shape(cell)) in shapes for i, cell in words):
        return True  # a date above dates
    values = [float(_DIGITS.findall(cell)[0].replace(",", ".")) for cell in numbers]
    in_order = len(set(values)) == len(values) and sorted(values) in (values, values[::-1])
    return not in_order or (len(values) <= 2 and not "".join(numbers).isdigit())


def count_numbers(rows: list[Row], fewest_rows: int = _FEWEST_TABLE_ROWS) -> int:
    """The numbers in columns that hold little else. One unnamed column only lists settings."""
    rows = [row for row in rows if _count_filled(row)]
    columns = Counter(i for row in rows for i, cell in enumerate(row) if _is_number(cell))
    counts = [n for n in columns.values() if n >= max(fewest_rows, _NEARLY_ALL * (len(rows) - 1))]
    is_list = len(counts) == 1 and not names_numbers(rows, 0)
    return 0 if is_list else sum(counts)


def _rows_below(rows: list[Row], index: int, count: int = _ROWS_BELOW) -> list[Row]:
    return [row for row in rows[index + 1 : index + 1 + count] if _count_filled(row)]


def _are_regular(rows: list[Row], header: Row) -> bool:
    return 2 * sum(fits(row, header) for row in rows) >= len(rows) > 0


def _count_filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def _is_break(row: Row) -> bool:
    return len(row) <= 1 or not _count_filled(row) or _is_comment(row)


def _is_comment(row: Row) -> bool:
    return bool(row) and (row[0] == "#" or row[0].startswith("# "))


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def _has_number(row: Row) -> bool:
    return any(map(_is_number, row))


def _is_word(cell: str) -> bool:
    return cell.strip() not in NO_VALUE and not _is_number(cell)


def _shape(cell: str) -> str:
    """`0-0-0` for 2024-01-31, `0a` for 15s, and `a` for any text that starts with a letter."""
    cell = cell.strip()
    return "a" if cell[:1].isalpha() else re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", cell))
