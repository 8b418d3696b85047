"""Recognise a table of training rows, without holding the rows.

Each training row sets one bit of a Bloom filter. Any other row finds its bit set about one time in
five, so no single row can be told to be from training, and a table of them can.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import scipy.special

_BYTES_PER_ROW = 0.5
_FALSE_ALARM = 1e-4
_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)  # SplitMix64's increment, so that 0 is mixed too


@dataclass(frozen=True, kw_only=True)
class Fingerprints:
    """
    Attributes:
        bits: The filter, packed in bytes.
        repeat_share: How often a training row equalled another by nature, as new rows then will.
    """

    bits: np.ndarray
    repeat_share: float

    @classmethod
    def of(cls, values: np.ndarray, y: np.ndarray) -> Self:
        hashes = row_hashes(values, y)
        bits = np.zeros(8 * int(np.ceil(_BYTES_PER_ROW * len(y))), bool)
        bits[hashes % np.uint64(len(bits))] = True
        repeats = float(pd.Series(hashes).duplicated(keep=False).mean())
        return cls(bits=np.packbits(bits), repeat_share=repeats)

    def training_share(self, values: np.ndarray, y: np.ndarray) -> float:
        """The estimated share of these rows that trained; 0 unless it is beyond chance."""
        bits = np.unpackbits(self.bits)
        hits = bits[row_hashes(values, y) % np.uint64(len(bits))]
        chance = self.repeat_share + (1 - self.repeat_share) * bits.mean()
        if scipy.special.bdtrc(int(hits.sum()) - 1, len(hits), chance) > _FALSE_ALARM:
            return 0.0
        return float((hits.mean() - chance) / (1 - chance))


def row_hashes(values: np.ndarray, y: np.ndarray, dtype: type = np.float32) -> np.ndarray:
    """Equal for rows that are equal in `dtype`. In float32, a trip through text changes nothing."""
    hashes = np.zeros(len(values), np.uint64)
    for column in (*values.T, *y.reshape(len(y), -1).T):
        with np.errstate(over="ignore"):
            words = (column.astype(dtype) + 0.0).astype(np.float64).view(np.uint64)  # -0 is 0
        hashes = mix_bits((hashes ^ words) + _GOLDEN_GAMMA)
    return hashes


def mix_bits(x: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64 (Steele, Lea and Flood, 2014).

    Model files and checkpoints depend on it, so it is not left to a library.
    """
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> 31)
