"""Which rows judge a fit: whole units, or the latest. Random rows are units of one row each."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from tercet.tabular.model.diagnostics import Basis


class Fold(NamedTuple):
    """The indices of the rows to learn from, and of those to score. Some may be in neither."""

    training: np.ndarray
    held_out: np.ndarray


class Split(Protocol):
    basis: ClassVar[Basis]

    def folds(self, count: int, share: float, generator: np.random.Generator) -> list[Fold]:
        """Up to `count` folds, each of which holds out about `share` of the rows."""


@dataclass(frozen=True)
class UnitSplit:
    """No unit is on both sides of a fold. Columns that are constant in one would give it away."""

    basis: ClassVar[Basis] = Basis.HELD_OUT_UNITS

    unit: np.ndarray

    def folds(self, count: int, share: float, generator: np.random.Generator) -> list[Fold]:
        distinct, unit = np.unique(self.unit, return_inverse=True)
        parts = min(max(2, round(1 / share)), len(distinct))
        part = (generator.permutation(len(distinct)) % parts)[unit]
        return [
            Fold(np.flatnonzero(part != k), np.flatnonzero(part == k))
            for k in range(min(count, parts))
        ]


@dataclass(frozen=True)
class LatestSplit:
    """Each fold learns from the past and scores what follows. The last ends at the last date."""

    basis: ClassVar[Basis] = Basis.LATEST_ROWS

    time: np.ndarray

    def folds(self, count: int, share: float, generator: np.random.Generator) -> list[Fold]:
        # Stretches overlap where that keeps the earliest fold half of the dates to learn from.
        starts = np.linspace(max(0.5, 1 - count * share), 1 - share, count)
        dates, folds = np.unique(self.time), []
        for start in starts:
            first, last = np.quantile(dates, [start, min(start + share, 1)], method="lower")
            held_out = np.flatnonzero((self.time > first) & (self.time <= last))
            folds += [Fold(np.flatnonzero(self.time <= first), held_out)] if len(held_out) else []
        return folds
