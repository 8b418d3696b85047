"""Scores of held-out rows, and choices that are never judged on the rows that made them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self, TypeVar

import numpy as np

from tercet.predictive import Predictive
from tercet.predictive.scores import covered, log_scores, pit_range
from tercet.rows import Rows

T = TypeVar("T")
Choice = TypeVar("Choice")

LEVEL = 0.9


class HeldOutScores(NamedTuple):
    """For each row: its log score, its chance of lying in the 90% interval, and its weight."""

    log_score: np.ndarray
    covered: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, dist: Predictive, rows: Rows) -> Self:
        inside = covered(*pit_range(dist, rows.y, rows.side), LEVEL)
        return cls(log_scores(dist, rows.y, rows.side), inside, rows.weight)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def nll(self) -> float:
        return -float(np.average(self.log_score, weights=self.weight))

    @property
    def coverage(self) -> float:
        return float(np.average(self.covered, weights=self.weight).clip(0, 1))


def cross_fitted(choose: Callable[[list[T]], Choice], parts: list[T]) -> list[Choice]:
    """For each part of the held-out rows, what `choose` makes of all the other parts.

    >>> cross_fitted(sum, [1, 2, 4])
    [6, 5, 3]
    """
    return [choose(parts[:place] + parts[place + 1 :]) for place in range(len(parts))]
