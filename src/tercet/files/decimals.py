"""Settle once for a whole table whether 1.234 and 1,234 mean thousands or decimals.

One column, or one chunk of it, often cannot tell; the rest of the table usually can.
"""

import pandas as pd

from tercet.files.cells import as_text, lacks_value
from tercet.files.numbers import refuse_unclear
from tercet.files.numerals import find_decimal_marks, is_ambiguous, remove_ambiguity, split_numerals
from tercet.files.patterns import contains, may_contain

DECIMAL_MARK = "decimal_mark"
"""Where in a DataFrame's `attrs` the reader leaves the mark that a whole text file showed."""

BOTH_MARKS = ".,"
"""Stands for the mark of training where only some of its columns had decimal commas."""

_ROWS_TO_TELL_NUMBERS = 200
_IN_DOUBT = "?"


class DecimalMarks:
    """The marks of one file's text, as its first chunk shows them.

    A column goes by its own cells, or else by the other columns, or else by `assumed`.
    """

    def __init__(self, table: pd.DataFrame, separator: str | None, assumed: str | None) -> None:
        columns = _text_columns(table)
        self.expects_commas = assumed in (",", BOTH_MARKS)
        self.is_text_file = separator is not None
        self.by_position: dict[int, str] = {}
        if not (separator == ";" or self.expects_commas or any(map(_has_comma, columns.values()))):
            proven = any(map(find_decimal_marks, columns.values()))
            self.of_table = "." if proven else None
            return

        numeric = {i: digits for i, c in columns.items() if (digits := _digits(c)) is not None}
        own = {position: find_decimal_marks(digits) for position, digits in numeric.items()}
        shared = set().union(*own.values())
        others = _mark_of_others(shared, separator, None if assumed == BOTH_MARKS else assumed)
        self.of_table = "." if "." in shared and others == "." else _only(shared)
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
            if self.expects_commas or "," in (mark, self.of_table) or _has_comma(text):
                clear = remove_ambiguity(text, mark)
                table.isetitem(
                    position, clear if text is column else column.mask(text != "", clear)
                )
        table.attrs = {DECIMAL_MARK: self.of_table} if self.of_table and self.is_text_file else {}
        return table


def find_shared_marks(table: pd.DataFrame) -> list[str | None]:
    """For each column, the decimal mark of the text file that `table` came from.

    Without such a file, the table's text proves one, which says nothing of its typed numbers.
    """
    if table.attrs.get(DECIMAL_MARK) in (".", ","):
        return [table.attrs[DECIMAL_MARK]] * table.shape[1]
    is_text = [isinstance(dtype, pd.StringDtype) for dtype in table.dtypes]
    texts = (table.iloc[:, i] for i, chosen in enumerate(is_text) if chosen)
    numeric = (digits for digits in map(_digits, texts) if digits is not None)
    mark = _only(set().union(*map(find_decimal_marks, numeric)))
    return [mark if dtype.kind in "OU" else None for dtype in table.dtypes]


def _mark_of_others(shared: set[str], separator: str | None, assumed: str | None) -> str | None:
    """The mark for a column that proves none, where the other columns prove those in `shared`."""
    if separator == "," and "," in shared:  # a quoted "1,2" may be just a list
        if "." in shared:
            return _IN_DOUBT if assumed == "," else "."
        return assumed or _IN_DOUBT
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
