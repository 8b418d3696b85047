"""The kinds of input column. Each turns its cells into a block of numbers.

A fitted column is a frozen record of plain values, so that it saves as JSON. Its `encode` gives
the block, shape (n, width), and the mask, shape (n,), of cells unlike any seen in training.
"""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from tercet.files.cells import (
    GAPS,
    as_stored,
    as_text,
    distinct,
    is_typed_number,
    lacks_value,
    read_booleans,
    refuse_first,
)
from tercet.files.dates import (
    FIRST_YEAR,
    DateOrder,
    days_east_of_gmt,
    read_dates,
    read_offsets,
    to_days,
)
from tercet.files.names import loosen
from tercet.files.numbers import parse_numbers, read_numbers
from tercet.files.patterns import contains, starts_with
from tercet.files.times import read_times
from tercet.tabular.encoding.calendar import CalendarFeature, whole_days
from tercet.tabular.encoding.clock import Clock

_WHOLE = re.compile(r"([+-]?)0*(\d+)(?:[.,]0+)?", re.ASCII)
# The reader writes 1.234 as 1.2340 where it could be taken for a thousand.
_DECIMAL = re.compile(r"([+-]?\d+)[.,](?:(\d{3})0|(\d+))", re.ASCII)


@dataclass(frozen=True)
class Measured:
    """What numbers, booleans, dates and times share: features of one value, and a gap indicator.

    Attributes:
        averages: Each feature's training average, which stands in for a gap.
        gap_share: The share of training cells that were gaps.
        only_value: The value, if several rows showed it and none showed another. There are then
            no features, nor are there if only one row had a value.
    """

    name: str
    averages: tuple[float, ...]
    gap_share: float
    only_value: float | None

    noun: ClassVar[str]

    @property
    def kind(self) -> str:
        return self.noun if self.continuous else "constant"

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
        return self._encode_values(self.read(cells))

    def _encode_values(
        self, values: np.ndarray, local: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """With `local`, every feature but the first is of those times."""
        gaps = np.isnan(values)
        unknown, block = gaps & (self.gap_share == 0), np.empty((len(values), 0))
        if self.averages:
            block = self.features(values if local is None else local)
            block = np.where(gaps[:, None], self.averages, np.column_stack([values, block[:, 1:]]))
        elif self.only_value is not None:
            unknown |= ~gaps & ~_equals(values, self.only_value)
        if self.gap_share > 0:
            block = np.column_stack([block, np.where(unknown, self.gap_share, gaps)])
        return block, unknown


@dataclass(frozen=True)
class Number(Measured):
    """A number.

    Attributes:
        unit: What may stand beside it. A bare number is in that unit.
        decimal_mark: Settles 1.234 and 1,234 where the new cells do not.
        words: Count as gaps.
        has_lone_words: Training had words that stood in one row each, and are not saved. So any
            other word counts as a gap too, but is unknown.
        marker: A number that counts as a gap.
        flagged_value: A number with an indicator of its own, which comes last.
        above_one_percent: Training held only percentages above 1, so that a bare 0.32 is suspect.
        format_1: The model is of that format, and reads cells `as_stored`.
    """

    unit: str = ""
    decimal_mark: str | None = None
    words: tuple[str, ...] = ()
    has_lone_words: bool = False
    marker: float | None = None
    flagged_value: float | None = None
    above_one_percent: bool = False
    format_1: bool = False

    noun: ClassVar[str] = "number"

    @property
    def is_plain(self) -> bool:
        """Whether a finite number is encoded as itself, and as nothing more."""
        return self.continuous == [True] and not (self.words or self.above_one_percent)

    @property
    def continuous(self) -> list[bool]:
        return super().continuous + [False] * (self.flagged_value is not None)

    def read(self, cells: pd.Series) -> np.ndarray:
        return self._without_marker(self._read_as_written(cells)[0])

    def encode(self, cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        values, is_new_word = self._read_as_written(cells)
        block, unknown = self._encode_values(self._without_marker(values))
        if self.flagged_value is not None:
            block = np.column_stack([block, _equals(values, self.flagged_value)])
        return block, unknown | is_new_word

    def _without_marker(self, values: np.ndarray) -> np.ndarray:
        if self.marker is None:
            return values
        return np.where(_equals(values, self.marker), np.nan, values)

    def _read_as_written(self, cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """The values, and which cells are words that are not among `words`."""
        is_new_word = np.zeros(len(cells), bool)
        if self.format_1 and not self.unit:
            cells = as_stored(cells)
        if self.words:
            cells = cells.mask(as_text(cells).isin(self.words))
        if self.has_lone_words and cells.dtype.kind in "OU":
            parsed = parse_numbers(cells, self.decimal_mark).in_unit(self.unit)
            is_new_word = np.isnan(parsed) & ~lacks_value(as_text(cells))
            cells = cells.mask(is_new_word)
        values = read_numbers(cells, self.unit, self.decimal_mark)
        if self.above_one_percent and not (values > 1).any():
            text = as_text(cells)
            refuse_first(
                text,
                (values > 0) & ~contains(text, "%"),
                "which may be a fraction, where training had percentages; write it with %",
            )
        return values, is_new_word


@dataclass(frozen=True)
class Boolean(Measured):
    """True or false, as 1 or 0."""

    noun: ClassVar[str] = "boolean"

    @property
    def continuous(self) -> list[bool]:
        return [False] * len(super().continuous)

    def read(self, cells: pd.Series) -> np.ndarray:
        return read_booleans(cells)


@dataclass(frozen=True)
class Seasonal(Measured):
    """The value t, then sin and cos of 2 pi k t / length, for k = 1, 2 and each season's length."""

    seasons: dict[str, float] = field(default_factory=dict)
    harmonics: int = 2

    def features(self, values: np.ndarray) -> np.ndarray:
        which, values = pd.factorize(values, use_na_sentinel=False)  # long tables repeat days
        orders = range(1, self.harmonics + 1)
        turns = [k * values / length % 1 for length in self.seasons.values() for k in orders]
        waves = [wave(2 * np.pi * turn) for turn in turns for wave in (np.sin, np.cos)]
        # Rounding turns a wave that is constant on the training times into an exact constant.
        return np.column_stack([values, *np.round(waves, 6)])[which]


@dataclass(frozen=True)
class Date(Seasonal):
    """A moment, in days since 1970; then the waves and the calendar of its local time.

    Attributes:
        order: Settles 01/02/2024.
        first_year: Starts the century of two-digit years.
        in_utc: Models of formats 1 and 2 had no other clock.
        format_1: Models of that format had pandas' century for 13-Mar-40, and took GMT+0200
            to lie west of Greenwich.
    """

    order: DateOrder | None = None
    first_year: int = FIRST_YEAR
    clock: Clock = field(default_factory=Clock)
    calendar: tuple[CalendarFeature, ...] = ()
    in_utc: bool = False
    format_1: bool = False

    noun: ClassVar[str] = "date"

    @property
    def continuous(self) -> list[bool]:
        flags, end = super().continuous, len(self.averages)
        flags[end - len(self.calendar) : end] = [each.is_continuous for each in self.calendar]
        return flags

    def read(self, cells: pd.Series) -> np.ndarray:
        return self._read_both(cells)[0]

    def read_local(self, cells: pd.Series) -> np.ndarray:
        """The times that the clock on the wall showed, in days since 1970."""
        return self._read_both(cells)[1]

    def write(self, moments: np.ndarray) -> pd.Series:
        """Cells from which `read` gives these moments."""
        return pd.Series(self.clock.stamps(moments), name=self.name)

    def features(self, values: np.ndarray) -> np.ndarray:
        if not self.calendar:
            return super().features(values)
        which, dates = pd.factorize(whole_days(values))
        marks = np.column_stack([each(dates) for each in self.calendar])
        return np.hstack([super().features(values), marks[which]])

    def encode(self, cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        return self._encode_values(*self._read_both(cells))

    def _read_both(self, cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        days = read_dates(cells, self.order, self.first_year)
        if self.format_1 and cells.dtype.kind == "O":
            text = as_text(cells)
            named = starts_with(text, r"(?i)(?:\w+, )?\d\d?\w*[-. ]+[a-z]{3}") & ~np.isnan(days)
            moments = pd.to_datetime(text[named], format="mixed", utc=True, errors="coerce")
            days[named] = np.where(moments.isna(), days[named], to_days(moments))
            days[~named] += 2 * days_east_of_gmt(text[~named])
        return (days, days) if self.in_utc else self.clock.settle(days, read_offsets(cells))


@dataclass(frozen=True)
class Time(Seasonal):
    """A time of day or a duration, in hours."""

    of_day: bool = False

    @property
    def kind(self) -> str:
        return ("time of day" if self.of_day else "duration") if self.continuous else "constant"

    def read(self, cells: pd.Series) -> np.ndarray:
        return read_times(cells)


@dataclass(frozen=True)
class Category:
    """One of several texts, listed from the most frequent. A gap is the empty text.

    Attributes:
        counts: How many training rows had each level.
        flags: For each level, the encoded columns that are 1.
        averages: The code of any other text: in most columns, their training average.
        expects_new: Many training rows had a text of their own, as in a column of names. A new
            text is then encoded as theirs were, and is not unknown.
        by_value: To a model of format 1 or 2, `1.10` is the level `1.1`.
    """

    name: str
    levels: tuple[str, ...]
    counts: tuple[int, ...]
    flags: tuple[tuple[int, ...], ...]
    averages: tuple[float, ...]
    expects_new: bool = False
    by_value: bool = False

    @property
    def kind(self) -> str:
        return "category" if self.continuous else "constant"

    @property
    def continuous(self) -> list[bool]:
        """For each encoded column, whether it is more than an indicator."""
        return [False] * len(self.averages)

    def encode(self, cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """The block and the mask of unknown cells."""
        which, texts = distinct(as_text(cells))
        # A cell that is typed as a number has lost its spelling: 1.5 may have been `1.50`.
        by_value = self.by_value or cells.dtype.kind == "f" or bool(is_typed_number(cells).any())
        rows = np.array([self._find(text, by_value) for text in texts], dtype=np.intp)
        codes = np.zeros((len(rows), len(self.averages)))
        for code, row in zip(codes, rows, strict=True):
            if row >= 0:
                code[list(self.flags[row])] = 1
        codes[rows < 0] = self.averages
        is_expected = np.array([self.expects_new and text not in GAPS for text in texts], bool)
        return codes[which], ((rows < 0) & ~is_expected)[which]

    def level_of(self, text: str) -> str | None:
        """The level that this text counts as, if any."""
        row = self._find(text, self.by_value)
        return self.levels[row] if row >= 0 else None

    def _find(self, text: str, by_value: bool) -> int:
        exact = self._exact.get(unicodedata.normalize("NFC", text))
        if exact is not None:
            return exact
        key = loosen_level(text)
        return self._by_value.get(key_by_value(key), -1) if by_value else self._loose.get(key, -1)

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {level: row for row, level in enumerate(self.levels)}

    @cached_property
    def _loose(self) -> dict[str, int]:
        return _index_levels(map(loosen_level, self.levels))

    @cached_property
    def _by_value(self) -> dict[str, int]:
        return _index_levels(key_by_value(loosen_level(level)) for level in self.levels)


Column = Number | Boolean | Date | Time | Category


def loosen_level(text: str) -> str:
    """A key under which `007`, `7` and `7.0` agree, as do `USA` and `usa`, and all gaps.

    Programs respell whole numbers in those ways. Other labels are text: `1.10` is not `1.1`.
    """
    if text in GAPS:
        return ""
    if whole := _WHOLE.fullmatch(text):
        return whole[1] + whole[2]
    if decimal := _DECIMAL.fullmatch(text):
        return f"{decimal[1]}.{decimal[2] or decimal[3]}"
    return loosen(text)


def key_by_value(key: str) -> str:
    """A key of `loosen_level`, made looser still: all spellings of one number agree."""
    if key.isascii() and key.isdigit():
        return key  # long codes would lose digits as floats
    try:
        return f"{float(key.replace(',', '.')):.17g}"
    except ValueError:
        return key


def _index_levels(keys: Iterable[str]) -> dict[str, int]:
    rows: dict[str, int] = {}
    for row, key in enumerate(keys):
        # `Aa` and `AA` may differ, so `aa` is neither; but any kind of gap will do for a gap.
        rows[key] = rows.get(key, row) if key == "" or key not in rows else -1
    return rows


def _equals(values: np.ndarray, value: float) -> np.ndarray:
    """A value that has passed through float32 has not changed."""
    return (values == value) | (values == float(np.float32(value)))
