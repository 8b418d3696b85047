"""The kinds of input column. Each turns its cells into a block of numbers.

A fitted column is a frozen record of plain values, so that it saves as JSON. Its `encode` gives
the block, shape (n, width), and the mask, shape (n,), of cells unlike any seen in training.
"""

import unicodedata
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tercet.files.cells import GAPS, as_text, read_booleans
from tercet.files.dates import DateOrder, read_dates
from tercet.files.names import loosen
from tercet.files.numbers import read_numbers

SEASON_DAYS = {"year": 365.2425, "week": 7.0, "day": 1.0}
_MOST_ONE_HOT = 64
_CODE_BITS = 16
_CODE_SPREAD = 40503  # odd, so the codes differ; near 2**16 / golden ratio, so they look unrelated


@dataclass(frozen=True)
class Measured:
    """What numbers, booleans and dates share: some features of one value, and a gap indicator.

    Attributes:
        averages: Each feature's training average, which stands in for a gap.
        gap_share: The share of training cells that were gaps.
        only_value: The value, if training showed just one; there are then no features.
    """

    name: str
    averages: tuple[float, ...]
    gap_share: float
    only_value: float | None

    def read(self, cells: pd.Series) -> np.ndarray:
        """The cells' values, NaN for a gap."""
        raise NotImplementedError

    def features(self, values: np.ndarray) -> np.ndarray:
        """Shape (n,) to (n, features)."""
        return values[:, None]

    @property
    def continuous(self) -> list[bool]:
        """For each encoded column, whether it is more than an indicator."""
        return [True] * len(self.averages) + [False] * (self.gap_share > 0)

    def encode(self, cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """The block and the mask of unknown cells."""
        values = self.read(cells)
        gaps = np.isnan(values)
        unknown = gaps & (self.gap_share == 0)
        if self.only_value is None:
            block = np.where(gaps[:, None], self.averages, self.features(values))
        else:
            block = np.empty((len(values), 0))
            # A value that has passed through float32 has not changed.
            same = (values == self.only_value) | (values == float(np.float32(self.only_value)))
            unknown |= ~gaps & ~same
        if self.gap_share > 0:
            block = np.column_stack([block, np.where(unknown, self.gap_share, gaps)])
        return block, unknown


@dataclass(frozen=True)
class Number(Measured):
    """A number. `unit` may stand beside it, and `words` count as gaps."""

    unit: str = ""
    words: tuple[str, ...] = ()

    @property
    def kind(self) -> str:
        return "number" if self.continuous else "constant"

    @property
    def is_plain(self) -> bool:
        """Whether a finite number is encoded as itself, and as nothing more."""
        return self.continuous == [True] and not self.words

    def read(self, cells: pd.Series) -> np.ndarray:
        if self.words:
            cells = cells.mask(as_text(cells).isin(self.words))
        return read_numbers(cells, self.unit)


@dataclass(frozen=True)
class Boolean(Measured):
    """True or false, as 1 or 0."""

    @property
    def kind(self) -> str:
        return "boolean" if self.continuous else "constant"

    @property
    def continuous(self) -> list[bool]:
        return [False] * len(super().continuous)

    def read(self, cells: pd.Series) -> np.ndarray:
        return read_booleans(cells)


@dataclass(frozen=True)
class Date(Measured):
    """A moment: days since 1970, then two harmonics of each season in `seasons`."""

    seasons: tuple[str, ...] = ()
    order: DateOrder | None = None

    @property
    def kind(self) -> str:
        return "date" if self.continuous else "constant"

    def read(self, cells: pd.Series) -> np.ndarray:
        return read_dates(cells, self.order)

    def features(self, values: np.ndarray) -> np.ndarray:
        turns = [k * values / SEASON_DAYS[season] % 1 for season in self.seasons for k in (1, 2)]
        waves = [wave(2 * np.pi * turn) for turn in turns for wave in (np.sin, np.cos)]
        # Rounding turns a wave that is constant on the training times into an exact constant.
        return np.column_stack([values, *np.round(waves, 6)])


@dataclass(frozen=True)
class Category:
    """One of several texts, listed from the most frequent. A gap is the empty text.

    Two levels share one indicator. Otherwise the 64 most frequent get one each, and the rest a
    16-bit code. A level seen once gets zeros: one row cannot tell its effect from noise.
    """

    name: str
    levels: tuple[str, ...]
    counts: tuple[int, ...]

    @property
    def kind(self) -> str:
        return "category" if self.continuous else "constant"

    @property
    def continuous(self) -> list[bool]:
        """For each encoded column, whether it is more than an indicator."""
        return [False] * self._codes.shape[1]

    def encode(self, cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """The block and the mask of unknown cells."""
        which, texts = pd.factorize(as_text(cells))
        rows = np.array([self._find(text) for text in texts], dtype=np.intp)[which]
        unknown = rows < 0
        block = self._codes[rows].astype(np.float64)
        if unknown.any():
            block[unknown] = np.average(self._codes, axis=0, weights=self.counts)
        return block, unknown

    def _find(self, text: str) -> int:
        exact = self._exact.get(unicodedata.normalize("NFC", text))
        return self._loose.get(loosen_level(text), -1) if exact is None else exact

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {level: row for row, level in enumerate(self.levels)}

    @cached_property
    def _loose(self) -> dict[str, int]:
        rows: dict[str, int] = {}
        for row, key in enumerate(map(loosen_level, self.levels)):
            # `Aa` and `AA` may differ, so `aa` is neither; but any kind of gap will do for a gap.
            rows[key] = rows.get(key, row) if key == "" or key not in rows else -1
        return rows

    @cached_property
    def _codes(self) -> np.ndarray:
        """Shape (levels, width), boolean."""
        if len(self.levels) <= 2:
            return np.eye(len(self.levels), len(self.levels) - 1, k=-1, dtype=bool)
        repeated = sum(count > 1 for count in self.counts)
        one_hot = np.eye(len(self.levels), min(repeated, _MOST_ONE_HOT), dtype=bool)
        if repeated <= _MOST_ONE_HOT:
            return one_hot
        code = np.zeros(len(self.levels), dtype=np.int64)
        code[_MOST_ONE_HOT:repeated] = np.arange(1, repeated - _MOST_ONE_HOT + 1) * _CODE_SPREAD
        bits = (code[:, None] >> np.arange(_CODE_BITS)) & 1 == 1
        return np.hstack([one_hot, bits[:, bits.any(axis=0)]])


Column = Number | Boolean | Date | Category


def loosen_level(text: str) -> str:
    """A key under which `007`, `7` and `7.0` agree, as do `USA` and `usa`, and all gaps."""
    if text in GAPS:
        return ""
    if text.isascii() and text.isdigit():
        return text.lstrip("0") or "0"  # long codes would lose digits as floats
    try:
        return f"{float(text):.17g}"
    except ValueError:
        return loosen(text)
