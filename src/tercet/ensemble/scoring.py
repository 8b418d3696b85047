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
_MOST_LOSS = 25.0  # nats beyond a typical row's: a Gaussian error of 7 sds


def tamed(log_scores: np.ndarray) -> np.ndarray:
    """Log scores in which a gross error, such as a mistyped value, cannot outweigh all other rows.

    >>> tamed(np.array([-1.0, -2.0, -6e4])).tolist()
    [-1.0, -2.0, -27.0]
    """
    return np.maximum(log_scores, np.median(log_scores) - _MOST_LOSS)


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
        return -float(np.average(tamed(self.log_score), weights=self.weight))

    @property
    def gross_errors(self) -> int:
        """How many rows `nll` counts for less than they lost."""
        return int(np.sum(tamed(self.log_score) > self.log_score))

    @property
    def coverage(self) -> float:
        return float(np.average(self.covered, weights=self.weight).clip(0, 1))


def cross_fitted(choose: Callable[[list[T]], Choice], parts: list[T]) -> list[Choice]:
    """For each part of the held-out rows, what `choose` makes of all the other parts.

    >>> cross_fitted(sum, [1, 2, 4])
    [6, 5, 3]
    """
    return [choose(parts[:place] + parts[place + 1 :]) for place in range(len(parts))]
