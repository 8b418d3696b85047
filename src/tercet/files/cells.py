"""Cells as text: gaps, true and false, and the message that points at a bad cell.

Every parser of cells takes a column and gives float64, NaN where a cell is not of its kind.
"""

import sys
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tercet.errors import TercetError
from tercet.files.frames import without_arrow_types
from tercet.files.names import quote

_GAP_WORDS = ("na", "n/a", "n.a.", "nan", "nat", "null", "none", "<na>", "missing")
_SHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!", "#CALC!")
GAPS = frozenset(
    {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", ".", r"\N", "NaN", "NaT", *_SHEET_ERRORS}
    | {spell(word) for word in _GAP_WORDS for spell in (str.lower, str.upper, str.capitalize)}
)
"""How people and programs write that a value is missing."""

# Among categories these are answers like any other, so they are gaps only among measurements.
NO_VALUE = GAPS | {
    spell(words)
    for words in (
        *("unknown", "unk", "not known", "not available", "not applicable", "not recorded"),
        *("not measured", "not reported", "no data", "tbd", "(blank)", "..", "...", "---", "k.A."),
    )
    for spell in (str, str.upper, str.capitalize, str.title)
}

TRUTH_WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_TRUTH_SIGNS = {"t": 1.0, "f": 0.0, "y": 1.0, "n": 0.0, "1": 1.0, "0": 0.0, "1.0": 1.0, "0.0": 0.0}
_TRUTHS = TRUTH_WORDS | _TRUTH_SIGNS

_EMPTY = pa.scalar("", pa.large_string())


class Percent(float):
    """A workbook's cell that shows a percentage, as the number shown: 32.2 for 32.2%."""

    def __str__(self) -> str:
        return f"{float(self):.15g}%"


class Uncalculated:
    """A workbook's formula with no saved result."""

    def __str__(self) -> str:
        return "#CALC!"


def as_text(column: pd.Series) -> pd.Series:
    """The cells as text without surrounding spaces; a gap is the empty text."""
    column = without_arrow_types(column)
    types = set(map(type, column)) if column.dtype == object else set()
    if Uncalculated in types:
        row = next(row for row, cell in column.items() if isinstance(cell, Uncalculated))
        raise TercetError(
            f"column {quote(column.name)} has formulas that were never calculated, first in row "
            f"{row}; open the workbook in a spreadsheet and save it again"
        )
    if bytes in types:
        column = column.map(_decode)
    if column.dtype != "str":
        column = column.astype("str")
    # pandas' own methods take several times as long on a short column.
    cells = pc.utf8_trim_whitespace(pa.array(column.array, pa.large_string())).fill_null(_EMPTY)
    return pd.Series(pd.array(cells, "str"), column.index, name=column.name, copy=False)


def _decode(cell: object) -> object:
    """Bytes that are not text, such as a binary identifier's, are shown as escapes."""
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else cell


def distinct(text: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each cell's place in a list of the different texts, and that list."""
    cells = pa.array(text.array, pa.large_string())
    texts = cells.unique()
    return pc.index_in(cells, texts).to_numpy(), texts.to_pylist()


def is_typed_number(column: pd.Series) -> np.ndarray:
    """Which cells of a column of mixed types are numbers already."""
    if column.dtype != object:
        return np.zeros(len(column), bool)
    return np.array(list(map(_fits_a_float, column)), bool) & column.notna().to_numpy()


def _fits_a_float(cell: object) -> bool:
    if isinstance(cell, int):  # which JSON can make too large for one
        return not isinstance(cell, bool) and abs(cell) <= sys.float_info.max
    return isinstance(cell, Real | Decimal)


def is_gap(text: pd.Series) -> np.ndarray:
    """Which cells say that their value is missing."""
    return _is_among(text, GAPS)


def lacks_value(text: pd.Series) -> np.ndarray:
    """Which cells among numbers, dates or times are gaps: `unknown` and its like count too."""
    return _is_among(text, NO_VALUE)


def _is_among(text: pd.Series, words: frozenset[str]) -> np.ndarray:
    found = pc.is_in(pa.array(text, pa.large_string()), pa.array(words, pa.large_string()))
    return found.to_numpy(zero_copy_only=False)


def refuse_first(text: pd.Series, bad: np.ndarray, complaint: str) -> None:
    """Raise for the first bad cell, if any, naming its column, row and content."""
    if bad.any():
        raise TercetError(f"{describe_first(text, bad)}, {complaint}")


def describe_first(text: pd.Series, chosen: np.ndarray) -> str:
    """Where the first chosen cell is and what it holds. Rows go by the column's index."""
    first, others = int(chosen.argmax()), int(chosen.sum()) - 1
    more = f" (and {others:,} more like it)" if others else ""
    cell = quote(text.iloc[first])
    return f"column {quote(text.name)} has {cell} in row {text.index[first]}{more}"


def as_stored(column: pd.Series) -> pd.Series:
    """Cells as models of format 1 saw them: a workbook's 32% as 0.32, a period as its ordinal."""
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.astype("int64").where(column.notna())
    if column.dtype != object:
        return column
    stored = [float(f"{cell / 100:.15g}") if isinstance(cell, Percent) else cell for cell in column]
    return pd.Series(stored, column.index, object, column.name)


def read_booleans(column: pd.Series) -> np.ndarray:
    """1 for true, 0 for false and NaN for a gap. Anything else is refused with its row.

    >>> read_booleans(pd.Series(["Yes", "0", "", "TRUE"]))
    array([ 1.,  0., nan,  1.])
    """
    if column.dtype == bool:
        return column.to_numpy(np.float64)
    text = as_text(column)
    which, spellings = distinct(text)
    values = np.array([_TRUTHS.get(each.lower(), np.nan) for each in spellings])[which]
    if np.isnan(values).any():
        bad = np.isnan(values) & ~lacks_value(text)
        refuse_first(text, bad, "which is not yes/no, true/false or 1/0")
    return values
