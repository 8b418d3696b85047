"""Settle once for a whole file whether 1.234 and 1,234 mean thousands or decimals.

One column, or one chunk of it, often cannot tell; the rest of the table usually can.
"""

from typing import NamedTuple

import pandas as pd

from tercet.files.cells import as_text
from tercet.files.numbers import (
    find_decimal_marks,
    find_unit,
    refuse_ambiguous,
    respell,
    strip_decoration,
)


class Spelling(NamedTuple):
    """How one column writes its numbers."""

    decimal_mark: str
    unit: str


def find_spellings(table: pd.DataFrame, separator: str | None) -> dict[int, Spelling]:
    """By position, the spelling of each column that its own cells or the other columns' prove."""
    columns = [column for _, column in table.items()]
    if separator != ";" and not any(c.str.contains(",", regex=False).any() for c in columns):
        return {}
    texts = [as_text(column) for column in columns]
    units = [find_unit(text) for text in texts]
    bare = [strip_decoration(text, unit) for text, unit in zip(texts, units, strict=True)]
    proven = [find_decimal_marks(numbers) for numbers in bare]
    shared = set().union(*proven)

    spellings = {}
    for position, marks in enumerate(proven):
        # Semicolons hint at decimal commas. Between commas, a quoted "1,2" may be just a list.
        in_doubt = shared == {","} if separator == "," else separator == ";" and len(shared) != 1
        if in_doubt and not marks:
            refuse_ambiguous(texts[position], bare[position], ".")
        if len(marks or shared) == 1 and separator is not None:
            spellings[position] = Spelling(min(marks or shared), units[position])
    return spellings


def respell_table(table: pd.DataFrame, spellings: dict[int, Spelling]) -> pd.DataFrame:
    """The table with those columns' numbers written plainly. A unit stays beside its number."""
    table = table.copy(deep=False)
    for position, (decimal_mark, unit) in spellings.items():
        cells = table.iloc[:, position]
        if decimal_mark == "," or cells.str.contains(",", regex=False).any():
            bare = strip_decoration(as_text(cells), unit)
            plain = respell(bare, decimal_mark)
            table.isetitem(position, cells.where(plain == bare, plain + unit))
    return table
