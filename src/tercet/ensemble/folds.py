"""Which rows are held out together: single rows, whole groups, or the latest dates."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np


class Fold(NamedTuple):
    """The indices of the rows to learn from, and of those to score. Some may be in neither."""

    training: np.ndarray
    held_out: np.ndarray


class Split(Protocol):
    def folds(self, count: int, share: float, generator: np.random.Generator) -> list[Fold]:
        """Up to `count` folds, each of which holds out about `share` of the rows."""


@dataclass(frozen=True)
class GroupSplit:
    """No group is on both sides of a fold. Columns that are constant in one would give it away.

    >>> [fold] = GroupSplit.of_rows(8).folds(1, 0.25, np.random.default_rng(0))
    >>> len(fold.training), len(fold.held_out)
    (6, 2)
    """

    group: np.ndarray

    @classmethod
    def of_rows(cls, count: int) -> Self:
        """Rows at random: each is a group by itself."""
        return cls(np.arange(count))

    def folds(self, count: int, share: float, generator: np.random.Generator) -> list[Fold]:
        distinct, group = np.unique(self.group, return_inverse=True)
        parts = min(max(2, round(1 / share)), len(distinct))
        part = (generator.permutation(len(distinct)) % parts)[group]
        return [
            Fold(np.flatnonzero(part != k), np.flatnonzero(part == k))
            for k in range(min(count, parts))
        ]


@dataclass(frozen=True)
class StratifiedSplit:
    """Rows at random, but each fold has its share of the low, the middling and the high targets.

    A small fold's score then depends less on which rows it happened to get.

    >>> [fold] = StratifiedSplit(np.arange(12) // 4).folds(1, 0.25, np.random.default_rng(0))
    >>> (fold.held_out // 4).tolist()
    [0, 1, 2]
    """

    y: np.ndarray

    def folds(self, count: int, share: float, generator: np.random.Generator) -> list[Fold]:
        rows, parts = len(self.y), max(2, round(1 / share))
        # Each run of neighbouring targets deals one row to each part.
        runs = generator.permuted(np.tile(np.arange(parts), (-(-rows // parts), 1)), axis=1)
        part = np.empty(rows, int)
        part[np.lexsort([generator.random(rows), self.y])] = runs.ravel()[:rows]
        return GroupSplit(part).folds(count, share, generator)


@dataclass(frozen=True)
class LatestSplit:
    """Each fold learns from the past and scores what follows. The last ends at the last date."""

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
