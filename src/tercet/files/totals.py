"""Rows that are not data: totals, and the footnotes below a table.

A row is dropped only on evidence, for a firm may well be named Total.
"""

import re

import numpy as np
import pandas as pd

from tercet.files.cells import Uncalculated
from tercet.files.numbers import parse_numbers
from tercet.files.patterns import contains

_WORDS = r"(?:sub-? ?)?totals?|sum|summe|gesamt\w*|totale|totaal|suma|averages?|mean|mittelwert"
_LABEL = rf"(?i)^\s*(?:{_WORDS})\b|\b(?:{_WORDS}):?\s*$"
_FOOTNOTE = re.compile(
    r"(?i)\s*(?:[*†©#] |\*|(?:sources?|notes?|quelle)\s*:|(?:generated|exported|printed) )"
)
_LABEL_COLUMNS = 3
_FEWEST_ROWS = 3  # 3 is the sum of 1 and 2 too often
_MANY_ROWS = 10  # the sum of so many rows is no accident, even in one column alone
_MOST_LABELS = 1000
_ROUNDING = 1e-3
MOST_FOOTNOTES = 10


def count_footnotes(rows: list[tuple[int, list[str]]], width: int) -> int:
    """How many of the last numbered rows are remarks: lone cells, set off or labelled as such."""
    count = 0
    for back in range(1, min(MOST_FOOTNOTES, len(rows) - 1) + 1):
        (number, row), (number_above, row_above) = rows[-back], rows[-back - 1]
        filled = [cell for cell in row if cell.strip()]
        if width < 2 or len(filled) > 1:
            break
        # A lone label below an empty row may be a row with gaps, but a sentence is not.
        is_prose = len(filled[0].split()) > 3 or ": " in filled[0] or len(row) == 1 < width
        is_set_off = number > number_above + 1 or re.search(_LABEL, "".join(row_above[:1]))
        if _FOOTNOTE.match(filled[0]) or (is_set_off and is_prose):
            count = back
    return count


def find_totals(text: pd.DataFrame, is_first: bool, is_last: bool) -> np.ndarray:
    """Which rows of a chunk hold the sums or averages of the rows above them."""
    totals, labels = np.zeros(len(text), bool), np.full(len(text), "", object)
    for _, column in text.iloc[:, :_LABEL_COLUMNS].items():
        found = contains(column, _LABEL)
        labels[found] = column[found]
    labelled = labels != ""
    if labelled.sum() > _MOST_LABELS:
        return totals
    candidates = np.flatnonzero(labelled).tolist()
    is_whole = is_first and is_last and len(text) > _MANY_ROWS
    if is_whole and not labelled[-1] and not text.iloc[-1, 0].strip():
        candidates.append(len(text) - 1)
    if not candidates:
        return totals

    numbers = np.column_stack([parse_numbers(column).values for _, column in text.items()])
    start = 0
    for row in candidates:
        last, block = numbers[row], numbers[start:row]
        above = numbers[:row][~totals[:row]]
        if (
            _sums_up(last, block, labelled[row])
            or (start and _sums_up(last, above, labelled[row]))
            or _cannot_be_data(text.iloc[row], above, is_last and row == len(text) - 1)
        ):
            totals[row], start = True, row + 1
    if is_last and not is_first and labelled[-1] and len(text) > _MANY_ROWS:
        sizes = np.nansum(abs(numbers[:-1]), axis=0)  # a total holds earlier chunks too
        compared = np.isfinite(numbers[-1]) & (sizes > 0)
        totals[-1] |= 2 * (abs(numbers[-1]) > sizes)[compared].sum() >= compared.sum() > 0
    # A label that mostly stands on data is a category, as the grade Average is.
    share = pd.Series(totals[candidates]).groupby(labels[candidates]).transform("mean")
    totals[candidates] &= share.to_numpy() >= 1 / 2
    return totals


def _sums_up(row: np.ndarray, above: np.ndarray, labelled: bool) -> bool:
    if len(above) < _FEWEST_ROWS:
        return False
    sums, counts = np.nansum(above, axis=0), np.isfinite(above).sum(axis=0)
    filled = np.isfinite(row) & (counts > 0)
    # Where all other cells are 0 or alike, data can equal their sum or their average.
    is_sum = np.isclose(row, sums, rtol=_ROUNDING, atol=0) & ((np.abs(above) > 0).sum(axis=0) > 1)
    is_mean = np.isclose(row, sums / np.maximum(counts, 1), rtol=_ROUNDING, atol=0)
    is_new_mean = is_mean & ~(above == row).any(axis=0)
    if not labelled:
        return bool(is_sum.any() and (is_sum | is_mean)[filled].all())
    if len(above) >= _MANY_ROWS and is_sum.any():
        return bool(2 * (is_sum | is_mean)[filled].sum() >= filled.sum())
    return bool((is_sum.any() or is_new_mean.sum() > 1) and (is_sum | is_mean)[filled].all())


def _cannot_be_data(cells: pd.Series, above: np.ndarray, is_last: bool) -> bool:
    """Whether, below numbers, a row has formulas without a value or, at the end, its label."""
    is_formula = (cells == str(Uncalculated())).to_numpy()
    is_label, is_empty = contains(cells, _LABEL), (cells.str.strip() == "").to_numpy()
    below_numbers = 2 * np.isfinite(above).sum(axis=0) > len(above)
    if is_last and (is_label & below_numbers).any():
        return True
    is_sum = is_label.any() or (is_formula | is_empty).all()
    return bool(is_sum and (is_formula & below_numbers).any())
