"""Candidates that are given column by column: a range, a list or one value."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from tercet.ensemble.protocol import Outline
from tercet.errors import TercetError
from tercet.files.names import find_columns, quote
from tercet.tabular.encoding.columns import Number

_SPREAD_ROWS = 2048
_MOST_COMBINATIONS = 20_000  # up to here, every combination of the lists is tried
_FEWEST_STEPS = 2000  # in a range, once its values are rounded to some decimals


class Ranges:
    """A point has one share for each column: how far through its range or its list it lies."""

    def __init__(self, given: Mapping[Any, Any], outline: Outline) -> None:
        names = outline.inputs or []
        places = find_columns(list(map(str, given)), names, "the model")
        kinds = dict.fromkeys(names, "number")
        if outline.encoder is not None:
            kinds = {column.name: _kind(column) for column in outline.encoder.columns}
        find_columns(list(kinds), [names[place] for place in places], "the set of candidates")
        self._columns = {
            names[place]: _read(names[place], choice, kinds.get(names[place]))
            for place, choice in zip(places, given.values(), strict=True)
        }
        self._generator = np.random.default_rng(0)
        counts = [math.inf if isinstance(c, tuple) else len(c) for c in self._columns.values()]
        self.is_listed = math.prod(counts) <= _MOST_COMBINATIONS
        if self.is_listed:
            self.points = (np.indices(counts).reshape(len(counts), -1).T + 0.5) / counts  # type: ignore[arg-type]
        else:
            from scipy.stats import qmc  # it loads slowly

            self.points = qmc.Sobol(len(counts), rng=self._generator).random(_SPREAD_ROWS)

    def rows(self, points: np.ndarray) -> pd.DataFrame:
        pairs = zip(self._columns.items(), points.T, strict=True)
        return pd.DataFrame({name: _at(choice, shares) for (name, choice), shares in pairs})

    def near(self, points: np.ndarray, reach: float, count: int) -> np.ndarray:
        """`count` points, each one of `points` with about half its shares moved by some `reach`."""
        starts = np.resize(points, (count, points.shape[1]))
        moves = self._generator.normal(0, reach, starts.shape)
        return np.clip(starts + moves * (self._generator.random(starts.shape) < 0.5), 0, 1)


def _kind(column: Any) -> str:
    return "number" if isinstance(column, Number) and column.kind != "constant" else column.kind


def _read(name: str, choice: Any, kind: str | None) -> tuple[float, float] | pd.Series:
    """A range's ends, or the values to choose from."""
    if not isinstance(choice, tuple):
        values = pd.Series(list(choice) if pd.api.types.is_list_like(choice) else [choice])
        if values.empty:
            raise TercetError(f"the list of values for {quote(name)} is empty")
        return values.drop_duplicates()
    if kind in (None, "constant"):
        raise TercetError(
            f"the model has learnt nothing of {quote(name)}, so it cannot search a range of it; "
            "give it one value, or vary it in some experiments first"
        )
    if kind != "number":
        raise TercetError(f"{quote(name)} is a {kind}, so it takes values and not a range")
    are_numbers = all(isinstance(end, Real) and math.isfinite(end) for end in choice)
    if len(choice) != 2 or not are_numbers or choice[0] > choice[1]:
        raise TercetError(
            f"the range of {quote(name)} must be two finite numbers, the lower first; got "
            f"{choice!r}. Values to choose from go in a list"
        )
    return (float(choice[0]), float(choice[1])) if choice[0] < choice[1] else pd.Series(choice[:1])


def _at(choice: tuple[float, float] | pd.Series, shares: np.ndarray) -> Any:
    if isinstance(choice, pd.Series):
        return choice.array[np.minimum(shares * len(choice), len(choice) - 1).astype(int)]
    low, high = choice
    decimals = -math.floor(math.log10((high - low) / _FEWEST_STEPS))
    return np.round(low + shares * (high - low), decimals).clip(low, high)
