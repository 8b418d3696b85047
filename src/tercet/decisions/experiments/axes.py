"""The values that one setting may take: those of a range, or of a list.

Each kind maps a share of the way through it to a number, and back.
"""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from tercet.decisions.experiments.coordinates import holds_numbers
from tercet.errors import TercetError
from tercet.files.cells import as_text, is_gap
from tercet.files.names import quote
from tercet.files.numbers import read_numbers
from tercet.tabular.model.regularities import Regularities

_LARGEST = 1e30  # rows are told apart in float32
_FEWEST_STEPS = 2000  # in a range, once its values are rounded to some decimals
_SIGNIFICANT_DIGITS = 3  # on a log scale
_WIDEST_PLAIN_RATIO = 100  # of a range's ends; a wider one is searched on a log scale


@dataclass(frozen=True)
class Range:
    """`knee` is 0 on a plain scale. Otherwise shares run evenly through asinh(number / knee)."""

    low: float
    high: float
    is_whole: bool = False
    knee: float = 0.0

    @property
    def count(self) -> float:
        return self.high - self.low + 1 if self.is_whole else math.inf

    def every(self) -> np.ndarray:
        return np.arange(self.low, self.high + 1)

    def at(self, shares: np.ndarray) -> np.ndarray:
        start, stop = self._ends()
        even = start + shares * (stop - start)
        return (self.knee * np.sinh(even) if self.knee else even).clip(self.low, self.high)

    def shares(self, numbers: np.ndarray) -> np.ndarray:
        start, stop = self._ends()
        return (self._even(numbers) - start) / (stop - start)

    def slope(self, numbers: np.ndarray) -> np.ndarray | float:
        """d number / d share."""
        return np.ptp(self._ends()) * (np.hypot(numbers, self.knee) if self.knee else 1.0)

    def rounded(self, numbers: np.ndarray) -> np.ndarray:
        """To digits that can be set in a laboratory."""
        if self.is_whole:
            return numbers.round()
        if self.knee:
            found = to_digits(numbers * (numbers > self.knee / 10), _SIGNIFICANT_DIGITS)
        else:
            found = numbers.round(-math.floor(math.log10((self.high - self.low) / _FEWEST_STEPS)))
        return found.clip(self.low, self.high) + 0.0

    def cells(self, numbers: np.ndarray) -> Any:
        return numbers.astype(np.int64) if self.is_whole else numbers

    def _ends(self) -> np.ndarray:
        """The first and the last whole number get as wide a stretch as the others."""
        margin = 0.5 * (self.is_whole and not self.knee)
        return self._even(np.array([self.low - margin, self.high + margin]))

    def _even(self, numbers: np.ndarray) -> np.ndarray:
        return np.arcsinh(numbers / self.knee) if self.knee else numbers


@dataclass(frozen=True)
class Listed:
    """`numbers` rise. They are the values themselves if a constraint needs them, or else places."""

    values: pd.Series
    numbers: np.ndarray

    @property
    def count(self) -> float:
        return len(self.values)

    @property
    def low(self) -> float:
        return self.numbers[0]

    @property
    def high(self) -> float:
        return self.numbers[-1]

    def every(self) -> np.ndarray:
        return self.numbers

    def at(self, shares: np.ndarray) -> np.ndarray:
        return self.numbers[np.minimum(shares * self.count, self.count - 1).astype(int)]

    def shares(self, numbers: np.ndarray) -> np.ndarray:
        return (self._places(numbers) + 0.5) / self.count

    def slope(self, numbers: np.ndarray) -> np.ndarray | float:
        return self.high - self.low

    def rounded(self, numbers: np.ndarray) -> np.ndarray:
        return self.numbers[self._places(numbers)]

    def cells(self, numbers: np.ndarray) -> Any:
        return self.values.array[self._places(numbers)]

    def _places(self, numbers: np.ndarray) -> np.ndarray:
        return np.searchsorted((self.numbers[1:] + self.numbers[:-1]) / 2, numbers)


Axis = Range | Listed


def to_digits(numbers: np.ndarray, digits: int) -> np.ndarray:
    """Through text, which alone gives the float that prints with so many significant digits."""
    return np.char.mod(f"%.{digits}g", numbers).astype(float)


def constrained_numbers(cells: pd.Series) -> np.ndarray:
    try:
        return read_numbers(cells)
    except TercetError as error:
        raise TercetError(f"a constraint needs numbers, but {error}") from error


def read_axis(
    name: str, choice: Any, kind: str | None, seen: Regularities | None, is_constrained: bool
) -> Axis:
    """`kind` is that of the model's column: None if it has no use for it, `"any"` with no model.

    `seen` is None where no row shows what the column holds.
    """
    if not isinstance(choice, tuple):
        return _read_list(name, choice, kind, is_constrained)
    if kind in (None, "constant"):
        raise TercetError(
            f"the model has learnt nothing of {quote(name)}, so it cannot search a range of it; "
            "give it one value, or vary it in some experiments first"
        )
    if kind not in ("number", "any"):
        raise TercetError(f"{quote(name)} is a {kind}, so it takes values and not a range")
    are_numbers = all(isinstance(end, Real) and abs(end) <= _LARGEST for end in choice)  # type: ignore[operator]
    if len(choice) != 2 or not are_numbers or choice[0] > choice[1]:
        raise TercetError(
            f"the range of {quote(name)} must be two numbers within ±{_LARGEST:g}, the lower "
            f"first; got {choice!r}. Values to choose from go in a list"
        )
    low, high = map(float, choice)
    if high - low < 1 / _LARGEST:
        return _read_list(name, choice[0], kind, is_constrained)
    has_whole_ends = all(isinstance(end, Integral) for end in choice) and max(-low, high) < 2**53
    # With no rows to go by, 0 to 1 is a share and not a switch.
    is_whole = has_whole_ends and (high - low > 1 if seen is None else name in seen.whole)
    if 0 < _WIDEST_PLAIN_RATIO * low < high:
        return Range(low, high, is_whole, knee=max(low / _WIDEST_PLAIN_RATIO, 1 / _LARGEST))
    knee = seen.log_knees.get(name, 0.0) if seen and low == 0 and not is_constrained else 0.0
    return Range(low, high, is_whole, knee)


def _read_list(name: str, choice: Any, kind: str | None, is_constrained: bool) -> Listed:
    values = pd.Series(list(choice) if pd.api.types.is_list_like(choice) else [choice], name=name)
    if values.empty:
        raise TercetError(f"the list of values for {quote(name)} is empty")
    is_numeric = is_constrained or kind == "number"
    # Among labels, `none` may be one like any other.
    if kind and (values.isna().any() or (is_numeric and is_gap(as_text(values)).any())):
        raise TercetError(f"the values for {quote(name)} include a gap, which nobody can set")
    is_text = pd.api.types.is_string_dtype(values) and (is_numeric or kind == "any")
    meant = read_numbers(values) if is_text and holds_numbers(values) else values
    if any(isinstance(each, Real) and abs(each) > _LARGEST for each in meant):  # type: ignore[operator]
        raise TercetError(f"the values for {quote(name)} must lie within ±{_LARGEST:g}")
    values = values.drop_duplicates()
    if not is_constrained:
        return Listed(values, np.arange(len(values), dtype=float))
    numbers, places = np.unique(constrained_numbers(values), return_index=True)
    return Listed(values.iloc[places], numbers)
