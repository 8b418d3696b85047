"""Settle once for a whole table whether 1.234 and 1,234 mean thousands or decimals.

One column, or one chunk of it, often cannot tell; the rest of the table usually can.
"""

import pandas as pd

from tercet.files.cells import as_text, lacks_value
from tercet.files.numbers import refuse_unclear
from tercet.files.numerals import find_decimal_marks, is_ambiguous, remove_ambiguity, split_numerals
from tercet.files.patterns import contains, may_contain

DECIMAL_MARK = "decimal_mark"
"""Where in a DataFrame's `attrs` the reader leaves the mark that the whole file showed."""

_ROWS_TO_TELL_NUMBERS = 200
_IN_DOUBT = "?"


class DecimalMarks:
    """The marks of one file's text, as its first chunk shows them.

    A column goes by its own cells, or else by the other columns, or else by `assumed`.
    """

    def __init__(self, table: pd.DataFrame, separator: str | None, assumed: str | None) -> None:
        columns = _text_columns(table)
        self.assumed = assumed
        self.by_position: dict[int, str] = {}
        if separator != ";" and assumed != "," and not any(map(_has_comma, columns.values())):
            proven = any(map(find_decimal_marks, columns.values()))
            self.of_table = "." if proven else None
            return

        numeric = {i: digits for i, c in columns.items() if (digits := _digits(c)) is not None}
        own = {position: find_decimal_marks(digits) for position, digits in numeric.items()}
        shared = set().union(*own.values())
        self.of_table = _only(shared)
        others = _mark_of_others(shared, separator, assumed)
        for position, marks in own.items():
            if not marks and others == _IN_DOUBT:
                unclear = is_ambiguous(numeric[position], ".")
                refuse_unclear(as_text(columns[position]), unclear, ".")
            elif mark := _only(marks) if marks else others:
                self.by_position[position] = mark

    def settle(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table with no number that could be read in two ways."""
        table = table.copy(deep=False)
        for position, mark in self.by_position.items():
            column = table.iloc[:, position]
            text = _text_cells(column)
            # Unless commas are about, every reader takes a point for the decimal mark.
            if "," in (mark, self.of_table, self.assumed) or _has_comma(text):
                clear = remove_ambiguity(text, mark)
                table.isetitem(
                    position, clear if text is column else column.mask(text != "", clear)
                )
        table.attrs = {DECIMAL_MARK: self.of_table} if self.of_table else {}
        return table


def find_shared_mark(table: pd.DataFrame) -> str | None:
    """The decimal mark of the file that `table` came from, or else the one that its text proves."""
    if table.attrs.get(DECIMAL_MARK) in (".", ","):
        return table.attrs[DECIMAL_MARK]
    texts = (
        table.iloc[:, i]
        for i, dtype in enumerate(table.dtypes)
        if isinstance(dtype, pd.StringDtype)
    )
    numeric = (digits for digits in map(_digits, texts) if digits is not None)
    return _only(set().union(*map(find_decimal_marks, numeric)))


def _mark_of_others(shared: set[str], separator: str | None, assumed: str | None) -> str | None:
    """The mark for a column that proves none, where the other columns prove those in `shared`."""
    if separator == "," and "," in shared:  # a quoted "1,2" may be just a list
        return assumed or (None if "." in shared else _IN_DOUBT)
    if len(shared) == 2:  # a point may stray among decimal commas, but hardly the reverse
        return "," if assumed == "," else _IN_DOUBT
    # Semicolons hint at decimal commas.
    return _only(shared) or assumed or (_IN_DOUBT if separator == ";" else None)


def _text_columns(table: pd.DataFrame) -> dict[int, pd.Series]:
    columns = enumerate(column for _, column in table.items())
    return {i: _text_cells(c) for i, c in columns if c.dtype in ("str", object)}


def _text_cells(column: pd.Series) -> pd.Series:
    """A workbook's column may hold typed cells among its text. They prove no mark."""
    if column.dtype != object:
        return column
    return column.where([isinstance(cell, str) for cell in column], "").astype("str")


def _only(marks: set[str]) -> str | None:
    return min(marks) if len(marks) == 1 else None


def _has_comma(column: pd.Series) -> bool:
    return may_contain(column, ",") and bool(contains(column, ",").any())


def _digits(column: pd.Series) -> pd.Series | None:
    """The digits in each cell; None for a column that is mostly words."""
    text = as_text(column).str.lstrip("<>=≤≥ ")
    first = text[~lacks_value(text)].iloc[:_ROWS_TO_TELL_NUMBERS]
    is_numeric = 2 * (split_numerals(first)[0] != "").sum() >= len(first)
    return split_numerals(text)[0] if is_numeric else None
