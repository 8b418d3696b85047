"""Cells as text: gaps, true and false, and the message that points at a bad cell.

Every parser of cells takes a column and gives float64, NaN where a cell is not of its kind.
"""

import numpy as np
import pandas as pd

from tercet.errors import TercetError
from tercet.files.names import quote

_GAP_WORDS = ("na", "n/a", "n.a.", "nan", "nat", "null", "none", "<na>", "missing")
_SHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!")
GAPS = frozenset(
    {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", ".", r"\N", "NaN", "NaT", *_SHEET_ERRORS}
    | {spell(word) for word in _GAP_WORDS for spell in (str.lower, str.upper, str.capitalize)}
)
"""How people and programs write that a value is missing."""

TRUTH_WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_TRUTH_SIGNS = {"t": 1.0, "f": 0.0, "y": 1.0, "n": 0.0, "1": 1.0, "0": 0.0, "1.0": 1.0, "0.0": 0.0}


def as_text(column: pd.Series) -> pd.Series:
    """The cells as text without surrounding spaces; a gap is the empty text."""
    return column.astype("str").fillna("").str.strip()


def is_gap(text: pd.Series) -> np.ndarray:
    """Which cells say that their value is missing."""
    return text.isin(GAPS).to_numpy()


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


def read_booleans(column: pd.Series) -> np.ndarray:
    """1 for true, 0 for false and NaN for a gap. Anything else is refused with its row.

    >>> read_booleans(pd.Series(["Yes", "0", "", "TRUE"]))
    array([ 1.,  0., nan,  1.])
    """
    text = as_text(column)
    values = text.str.lower().map(TRUTH_WORDS | _TRUTH_SIGNS).to_numpy(np.float64)
    refuse_first(text, np.isnan(values) & ~is_gap(text), "which is not yes/no, true/false or 1/0")
    return values
