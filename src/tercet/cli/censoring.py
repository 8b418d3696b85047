"""Read the columns that say which rows are censored, and on which side."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from tercet.files.cells import as_text, is_gap, read_booleans, refuse_first
from tercet.predictive.observation import ABOVE, BELOW, EXACT

_SIDE_OF_YES = {"censored": ABOVE, "censored_below": BELOW}
_WORDS = {
    **dict.fromkeys(["above", "right", ">", ">=", "≥"], ABOVE),
    **dict.fromkeys(["below", "left", "<", "<=", "≤"], BELOW),
    **dict.fromkeys(["exact", "none", "="], EXACT),
}


def read_censoring(limits: np.ndarray, columns: Mapping[str, pd.Series]) -> np.ndarray:
    """Each target's side, `(rows, targets)`.

    Args:
        limits: The sides that cells such as `<0.5` show. They outrank a column, as in `fit`.
        columns: By role. Those with other roles than censoring are passed over.
    """
    declared = np.zeros(len(limits), np.int8)
    for role, side in _SIDE_OF_YES.items():
        if role in columns:
            text = as_text(columns[role])
            marked = _read_column(text, side, limits)
            refuse_first(text, declared * marked < 0, "but that row is censored the other way")
            declared = np.where(marked != EXACT, marked, declared)
    return np.where(limits != EXACT, limits, declared[:, None])


def _read_column(text: pd.Series, side: int, limits: np.ndarray) -> np.ndarray:
    """A yes stands for `side`."""
    named = text.str.lower().map(_WORDS).to_numpy(np.float64)
    has_word = ~np.isnan(named)
    flags = read_booleans(text.mask(has_word, "no"))
    # Among words for a side, a blank says "neither". Among yes and no, it says nothing.
    if not (has_word.any() or is_gap(text).all()):
        refuse_first(text, np.isnan(flags), "but each row must say whether it is censored")
    is_yes = flags == 1
    if (is_yes & ~limits.any(axis=1)).any():  # then it matters what a yes means
        opposed = is_yes & (limits == -side).any(axis=1)
        complaint = "but that row is censored the other way; write above or below in place of yes"
        refuse_first(text, opposed, complaint)
    return np.where(is_yes, side, np.nan_to_num(named)).astype(np.int8)
