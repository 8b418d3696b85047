"""Find copies: rows that agree in inputs and targets more often than chance would allow.

A copy adds to its row's weight, but not to the sample size. Zeros, censored rows and rounded
replicates often tie by chance, so each of those stays an observation. A cell, here, is the set of
rows with the same inputs.
"""

import numpy as np
import pandas as pd

from tercet.ensemble.fingerprints import row_hashes
from tercet.predictive.observation import EXACT

_FEWEST_DISTINCT = 8  # so few distinct rows are the cells of a design, and no pasted table
_TIES_PER_REPLICATE = 4  # where repeats tie so much more often than they differ, they are copies
_BEYOND_CHANCE = 10  # among replicates: so many ties, and so many times what rounding would give


def find_copies(inputs: np.ndarray, y: np.ndarray, side: np.ndarray) -> np.ndarray:
    """A number for each row, which its copies share. Numbers rise in order of appearance.

    Args:
        inputs: A hash of each row's inputs.
        y, side: `(rows, targets)`, with NaN for a gap.
    """
    known = np.where(np.isnan(y), np.inf, y)
    value = pd.factorize(row_hashes(known, side, np.float64))[0]
    cell = pd.factorize(inputs)[0]
    equal = pd.factorize(cell * len(y) + value)[0]
    first, counts = np.unique(equal, return_index=True, return_counts=True)[1:]
    if len(first) == len(y) or len(first) <= _FEWEST_DISTINCT:
        return np.arange(len(y))

    pasted = np.gcd.reduce(counts)  # times that the whole table is there
    counts, cell, value, y = counts // pasted, cell[first], value[first], y[first]
    is_telling = ((side[first] == EXACT) & (y != 0) & ~np.isnan(y)).any(axis=1)
    is_copied = _alone_in_their_cells(cell, value, counts, is_telling)
    is_copied |= _too_fine_to_tie(cell, value, counts, is_telling, y)
    turn = pd.Series(equal).groupby(equal).cumcount().to_numpy()
    return pd.factorize(equal * len(equal) + turn % np.where(is_copied, 1, counts)[equal])[0]


def _alone_in_their_cells(
    cell: np.ndarray, value: np.ndarray, counts: np.ndarray, is_telling: np.ndarray
) -> np.ndarray:
    """Which distinct rows have copies, in a table where equal inputs seldom differ in target."""
    is_alone = np.bincount(cell)[cell] == 1
    repeated = is_alone & is_telling & (counts > 1)
    chance = np.bincount(value, counts)[value] / counts.sum()  # that any row has this target
    ties = np.sum(((counts - 1) * (1 - chance))[repeated])
    replicates = counts[~is_alone].sum() - len(np.unique(cell[~is_alone]))
    if ties <= _TIES_PER_REPLICATE * replicates:
        return np.zeros(len(cell), bool)
    return is_alone & (counts <= counts[repeated].max())


def _too_fine_to_tie(
    cell: np.ndarray, value: np.ndarray, counts: np.ndarray, is_telling: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """Which have copies among replicates, whose targets have too many digits to tie so often.

    Two Gaussian values that are rounded to a small step tie with chance step / (2 sd sqrt(pi)).
    """
    finest = pd.Series(y[:, pd.DataFrame(y).nunique().argmax()])
    step = np.diff(np.unique(finest.dropna())).min(initial=np.inf)
    sd = finest.groupby(cell).transform("std").to_numpy()
    if not (sd > 0).any():
        return np.zeros(len(cell), bool)
    chance = step / (2 * np.sqrt(np.pi) * np.where(sd > 0, sd, np.median(sd[sd > 0])))
    expected = np.sum(counts * (np.bincount(cell, counts)[cell] - 1) / 2 * chance.clip(max=1))
    # A value that also comes with other inputs is a round one, or an atom.
    is_own = is_telling & (np.bincount(value)[value] == 1)
    return is_own & (np.sum(counts[is_own] > 1) >= _BEYOND_CHANCE * max(1, expected))
