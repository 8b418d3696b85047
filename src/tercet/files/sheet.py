"""The filled cells of one worksheet, with their types. Its cost follows those cells alone."""

import bisect
import re
from typing import Any

from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE

# openpyxl's public rows are padded to the last coloured cell, and tell nothing of merged cells.
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser

from tercet.errors import TercetError
from tercet.files.cells import Percent, Uncalculated
from tercet.files.limits import MAX_SHEET_CELLS

Cells = dict[int, dict[int, Any]]
"""Values by row and column, both counted from 1."""

_EAST_ASIAN_DATES = {*range(27, 37), *range(50, 59)}  # built-in formats that openpyxl lacks
_LITERALS = re.compile(r'"[^"]*"|\\.|_.|\[[^\]]*\]')


class _Parser(WorkSheetParser):
    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell = super().parse_cell(element)
        cell["formula"] = element.find(FORMULA_TAG) is not None
        if cell["formula"]:  # as it is stored, since a 0 in a date's format comes out as a time
            cell["is_zero"] = element.findtext(VALUE_TAG) == "0"
        return cell


def read_cells(sheet: Any, never_opened: bool) -> Cells:
    """The cells of a sheet that openpyxl opened read-only.

    `never_opened` says that a program wrote the file and left its formulas to the spreadsheet.
    """
    book, cells, formulas = sheet.parent, dict[int, dict[int, Any]](), []
    formats = [_number_format(book, style.numFmtId) for style in book._cell_styles]
    dates = {i for i, style in enumerate(book._cell_styles) if style.numFmtId in _EAST_ASIAN_DATES}
    with sheet._get_source() as source:
        parser = _Parser(
            source,
            sheet._shared_strings,
            data_only=True,
            epoch=book.epoch,
            date_formats=dates | set(book._date_formats),
            timedelta_formats=book._timedelta_formats,
        )
        for number, row in parser.parse():
            for cell in row:
                value = cell["value"]
                if cell["formula"]:
                    formulas.append((number, cell["column"], cell["is_zero"]))
                    if value is None and cell["data_type"] != "str":
                        value = Uncalculated()
                if type(value) in (int, float) and cell["style_id"]:
                    value = _as_shown(value, formats[cell["style_id"]])
                if value is not None and (type(value) is not str or value.strip()):
                    cells.setdefault(number, {})[cell["column"]] = value
    if never_opened and all(is_zero for *_, is_zero in formulas):  # some programs write 0
        for number, column, _ in formulas:
            cells[number][column] = Uncalculated()
    if parser.merged_cells:
        _fill_down(cells, parser.merged_cells.mergeCell)
    return cells


def _number_format(book: Any, index: int) -> str:
    if index < BUILTIN_FORMATS_MAX_SIZE:
        return BUILTIN_FORMATS.get(index, "General")
    return _LITERALS.sub("", book._number_formats[index - BUILTIN_FORMATS_MAX_SIZE])


def _as_shown(number: float, number_format: str) -> object:
    """A percentage and a code with leading zeros mean what the sheet shows, as in its CSV."""
    if "%" in number_format:
        return Percent(f"{100 * number:.15g}")
    if isinstance(number, int) and len(number_format) > 1 and not number_format.strip("0"):
        return str(number).zfill(len(number_format))
    return number


def _fill_down(cells: Cells, merged: list[Any]) -> None:
    """Give a merged cell's value to each row that it spans. Across columns, it is a heading."""
    numbers, budget = sorted(cells), MAX_SHEET_CELLS
    for area in merged:
        value = cells.get(area.min_row, {}).get(area.min_col)
        first, last = (bisect.bisect(numbers, row) for row in (area.min_row, area.max_row))
        if (budget := budget - (last - first)) < 0:
            raise TercetError(f"its merged cells cover more than {MAX_SHEET_CELLS:,} cells")
        if value is not None:
            for number in numbers[first:last]:
                cells[number][area.min_col] = value
