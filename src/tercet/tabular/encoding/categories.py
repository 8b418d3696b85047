"""Fit a column of labels: which levels it keeps, and the code of each."""

from itertools import compress

import numpy as np
import pandas as pd

from tercet.errors import TercetError
from tercet.files.cells import GAPS
from tercet.files.limits import MAX_CATEGORIES
from tercet.files.names import quote
from tercet.tabular.encoding.columns import Category, loosen_level

_MOST_ONE_HOT = 64
# New levels are usual once enough rows can show how far they stray. Below that, few rows are
# flagged, and the doubt that unknown cells get is the safer guide.
_FEWEST_LONE, _LEAST_LONE_SHARE = 10, 0.07
_CODE_BITS = 16
_CODE_SPREAD = 40503  # odd, so the codes differ; near 2**16 / golden ratio, so they look unrelated


def fit_category(name: str, counts: pd.Series) -> Category:
    """From the number of rows with each text. A level without a code is not kept, but a gap is."""
    if len(counts) > MAX_CATEGORIES:
        raise TercetError(
            f"column {quote(name)} has {len(counts):,} categories, and the limit is "
            f"{MAX_CATEGORIES:,}; group them or leave the column out"
        )
    counts = counts.groupby(counts.index.str.normalize("NFC")).sum()
    # Equal counts stay sorted by name, so the order of the rows does not matter.
    counts = _absorb_slips(counts.sort_values(ascending=False, kind="stable"))
    flags, averages = make_codes(counts.tolist())
    is_kept = (counts > 1) | counts.index.isin(GAPS) | (len(counts) == 1)
    kept, flags = counts[is_kept], tuple(compress(flags, is_kept))
    # The rows of dropped levels are encoded as any unknown text: as the average of the others.
    scale = float(counts.sum() / kept.sum()) if len(kept) else 0.0
    averages = tuple(scale * average for average in averages)
    if len(kept) == 1 < len(counts):  # that would be a constant, so they get the opposite code
        averages = (0.0,) if flags[0] else (1.0,)
    # The share of rows with a level of their own estimates the chance of a new one (Good, 1953).
    lone = len(counts) - len(kept)
    expects_new = bool(lone >= max(_FEWEST_LONE, _LEAST_LONE_SHARE * counts.sum()))

    if expects_new and len(kept) > 1:  # an indicator lets the noise be wider where it is 0
        flags, averages = tuple((*each, len(averages)) for each in flags), (*averages, 0.0)
    return Category(name, tuple(kept.index), tuple(kept.tolist()), flags, averages, expects_new)


def make_codes(counts: list[int]) -> tuple[tuple[tuple[int, ...], ...], tuple[float, ...]]:
    """`Category.flags` and `averages` for levels with these falling counts.

    Two levels share one indicator. Otherwise the 64 most frequent get one each, and the rest a
    16-bit code. A level seen once gets none: one row cannot tell its effect from noise.
    Files of format 1 hold only the counts, so another rule must keep this one for them.
    """
    repeated = sum(count > 1 for count in counts)
    if len(counts) <= 2:
        codes = np.eye(len(counts), len(counts) - 1, k=-1, dtype=bool)
    else:
        codes = np.eye(len(counts), min(repeated, _MOST_ONE_HOT), dtype=bool)
    if repeated > _MOST_ONE_HOT:
        code = np.zeros(len(counts), dtype=np.int64)
        code[_MOST_ONE_HOT:repeated] = np.arange(1, repeated - _MOST_ONE_HOT + 1) * _CODE_SPREAD
        bits = (code[:, None] >> np.arange(_CODE_BITS)) & 1 == 1
        codes = np.hstack([codes, bits[:, bits.any(axis=0)]])
    flags = tuple(tuple(np.flatnonzero(row).tolist()) for row in codes)
    return flags, tuple((np.array(counts, float) @ codes / sum(counts)).tolist())


def _absorb_slips(counts: pd.Series) -> pd.Series:
    """Count a lone `BATH` as the `Bath` of other rows. Spellings that recur may be meant."""
    keys = counts.index.map(loosen_level)
    slips = (counts == 1) & (counts.groupby(keys).transform("size") == 2) & keys.duplicated()
    counts = (counts + keys.isin(keys[slips]))[~slips]
    return counts.sort_index().sort_values(ascending=False, kind="stable")
