"""Find the row of column names among the first rows of a sheet."""

import re
import statistics

from tercet.files.cells import NO_VALUE

_NUMBER = re.compile(r"[-+(]?[$€£]?[.,]?\d[\d.,\s]*(?:[eE][+-]?\d+)?[%)]?")
_STARTS_AS_NUMBER = re.compile(r"\W*\d+(?![\d/])")  # but 1/s is a unit
_MOST_ROWS_ABOVE = 30


def find_header(rows: list[list[str]]) -> tuple[int, bool]:
    """The index of the table's first row, and whether that row holds names.

    Titles, export details and group headings may stand above it. Some row must be filled.

    >>> find_header([["Sales"], [], ["town", "price"], ["Bath", "12"], ["York", "15"]])
    (2, True)
    >>> find_header([["1", "0.5"], ["2", "0.7"]])
    (0, False)
    """
    rows = [[cell.strip() for cell in row] for row in rows]
    filled = [sum(map(bool, row)) for row in rows]
    body = [row for row in rows if any(row)]
    body = body[len(body) // 2 :]
    numeric = {i for i in range(max(map(len, body))) if _is_numeric(body, i)}
    usual = statistics.median_low(sum(map(bool, row)) for row in body)
    wide = [index for index, count in enumerate(filled) if count > usual / 2]

    def labels_numbers(row: list[str]) -> bool:
        return any(i in numeric and _is_word(cell) for i, cell in enumerate(row))

    start = wide[0]
    for index in wide[1:_MOST_ROWS_ABOVE]:
        row = rows[index]
        if row == rows[start] or not labels_numbers(row) or any(map(_NUMBER.fullmatch, row)):
            continue
        above = max(0 if _is_comment(rows[i]) else filled[i] for i in range(index))
        # Export details are pairs, set off by an empty row; group headings leave cells empty.
        if filled[index] > above or (filled[index] == above == 2 and not filled[index - 1]):
            start = index

    first = rows[start]
    counts_columns = first == [str(i) for i in range(len(first))]  # as pandas names them
    # Names can be numbers too, as in "town, 2023, 2024", but a name does not recur below itself.
    below = {pair for row in rows[start + 1 :] for pair in enumerate(row)}
    words = {(i, cell) for i, cell in enumerate(first) if _is_word(cell)}
    is_data = any(map(_NUMBER.fullmatch, first)) and words <= below
    if not is_data or counts_columns:
        return start, True
    # A header too short for its rows is still the header: the rows are then refused by number.
    if start and filled[start - 1] and labels_numbers(rows[start - 1]):
        return start - 1, True
    return start, False


def is_units_row(row: list[str], below: list[list[str]]) -> bool:
    """Whether the row under the names gives their units, and cannot be data with a slip in it.

    >>> is_units_row(["deg C", "mm"], [["21.5", "3"]]), is_units_row(["Bath", "x"], [["York", "3"]])
    (True, False)
    """
    if re.fullmatch(r"(?:\s*-){2,}\s*", "".join(row)) and len(row) > 1:
        return True  # a dash is the unit of a pure number, and the row has nothing else to lose
    cells = {i: cell.strip() for i, cell in enumerate(row) if cell.strip() not in NO_VALUE}
    below = [[cell.strip() for cell in each] for each in below]
    recurs = set(cells.items()) & {pair for each in below for pair in enumerate(each)}
    if recurs or any(_STARTS_AS_NUMBER.match(cell) for cell in cells.values()):
        return False
    units = [cell for i, cell in cells.items() if _is_numeric(below, i)]
    return (
        len(units) > 1
        or len(units) == len(cells) == 1 < len(row)
        or any(u[0] in "[(" for u in units)
    )


def _is_comment(row: list[str]) -> bool:
    return bool(row) and row[0].startswith("# ")


def _is_word(cell: str) -> bool:
    return cell not in NO_VALUE and not _NUMBER.fullmatch(cell)


def _is_numeric(rows: list[list[str]], column: int) -> bool:
    cells = [row[column] for row in rows if column < len(row) and row[column] not in NO_VALUE]
    return sum(map(_is_word, cells)) < len(cells) / 2
