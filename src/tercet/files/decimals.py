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


class DecimalMarks:
    """The marks of one file's text, as its first chunk shows them.

    A column goes by its own cells, or else by the other columns, or else by `assumed`.
    """

    def __init__(self, table: pd.DataFrame, separator: str | None, assumed: str | None) -> None:
        columns = {i: c for i, (_, c) in enumerate(table.items()) if c.dtype == "str"}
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
        # Semicolons hint at decimal commas. Between commas, a quoted "1,2" may be just a list.
        in_doubt = shared == {","} if separator == "," else separator == ";" and len(shared) != 1
        for position, marks in own.items():
            if in_doubt and not marks and not assumed:
                unclear = is_ambiguous(numeric[position], ".")
                refuse_unclear(as_text(columns[position]), unclear, ".")
            others = assumed if in_doubt and assumed else self.of_table or assumed
            if mark := _only(marks) if marks else others:
                self.by_position[position] = mark

    def settle(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table with no number that could be read in two ways."""
        table = table.copy(deep=False)
        for position, mark in self.by_position.items():
            column = table.iloc[:, position]
            # Unless commas are about, every reader takes a point for the decimal mark.
            if "," in (mark, self.of_table, self.assumed) or _has_comma(column):
                table.isetitem(position, remove_ambiguity(column, mark))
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
