"""Columns of quantities that cannot be read, such as `644 g` among `14.2 kg`.

As categories, or as an identifier, they would lose their meaning in silence.
"""

import numpy as np
import pandas as pd

from tercet.files.cells import refuse_first
from tercet.files.dates import starts_with_day
from tercet.files.names import quote
from tercet.files.patterns import contains, matches, substitute

REMEDY = "if the cells are labels, pass --category, or in Python give the column the category type"

_SAMPLE_ROWS = 2000
_LONGEST = 40
# Read in a mistaken code page, the sign of £40 is a letter.
_STARTS_WITH_NUMBER = r"^[^\pL\d#]{0,3}\p{Nd}|^-?[\x{100}-\x{40f}\x{490}] ?\d[\d.,]*$"
_HAS_DECIMALS = r"(?:^|[^\pL\d.,])\d+[.,]\d+(?:$|[^\d.,])"
_HAS_DATE = r"\d\d?\.? \pL+\.?,? \d{4}|\pL{3} +\d\d? \d\d:\d\d|^\d\d? \d\d? (?:19|20)\d\d$"
_SERIAL = r"[+(]?\d(?:[ ()-]*\d){6,}|\d+(?:\.\d+){3}"  # a phone or an account; a network address
_RANGE = r"(?:0|[1-9]\d{0,5}) ?- ?[1-9]\d{0,5}"
_FEW_WORDINGS = 3  # `kg` and `g`, but not the streets of addresses or the letters of seats
_FEW_WORDINGS_WITH_DECIMALS = 12
_MOST_CELLS = 0.8
_FEW_LABELS, _MOST_LABELS, _ROWS_PER_LABEL = 12, 64, 5


def looks_measured(text: pd.Series) -> bool:
    """Whether most of these filled cells hold a number or a date, with little else beside it."""
    text = text.iloc[:: len(text) // _SAMPLE_ROWS + 1]
    short = text[text.str.len() <= _LONGEST]
    if 2 * (contains(short, _HAS_DATE) | starts_with_day(short)).sum() > len(text):
        return True
    serial = matches(short, _SERIAL)
    # Ranges vary in length and have no leading zeros; codes seldom do both.
    if short.str.len().nunique() == 1 or not matches(short[serial], _RANGE).all():
        short = short[~serial]
    has_decimals = contains(short, _HAS_DECIMALS)
    numeric = short[has_decimals | contains(short, _STARTS_WITH_NUMBER)]
    wordings = substitute(numeric, r"[^\pL]+", "").value_counts()
    few = _FEW_WORDINGS_WITH_DECIMALS if 2 * has_decimals.sum() > len(text) else _FEW_WORDINGS
    return bool(2 * len(numeric) > len(text) and wordings[:few].sum() >= _MOST_CELLS * len(numeric))


def are_grades(text: pd.Series) -> bool:
    """Whether the cells recur often enough to serve as categories, as age bands do."""
    most = max(min(_FEW_LABELS, len(text) / 2), min(_MOST_LABELS, len(text) / _ROWS_PER_LABEL))
    return bool(text.nunique() <= most)


def refuse_unreadable(text: pd.Series, is_number: np.ndarray) -> None:
    """Name the first cell that is no number, or else the first that is unlike most others."""
    if not is_number.all():
        odd = ~is_number
        complaint = "which cannot be read as a number or a date; write it like 12.5 or 2024-01-31"
    else:
        forms = substitute(text, r"[\d.,+-]+ *", "0")
        usual = (forms == forms.mode()[0]).to_numpy()
        like = quote(text[usual].iloc[0])
        odd = usual if usual.all() else ~usual
        complaint = f"where most cells are like {like}; write all its numbers in one unit"
    refuse_first(text, odd, f"{complaint}, or leave the column out; {REMEDY}")
