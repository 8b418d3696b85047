"""Split-conformal intervals (Lei et al., 2018), scaled by each side of the predictive's own.

A row's score is how far its target lies from the median, over the distance from the median to the
5% or the 95% quantile on that side. If n held-out rows and a new one are exchangeable, the new
score is at most the k-th smallest with probability at least k / (n + 1).

A model also claims a floor, a ceiling and a step, by which an interval can be trimmed. A claim may
be wrong, so it trims only if no held-out row breaks it. That can still cost the new row its cover,
if it alone of all n + 1 breaks the claim. Whenever that row is a held-out one, k rises by one,
which wins the same chance back. So the guarantee does not rest on the claims.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tercet.errors import TercetError, require_level
from tercet.predictive import Predictive, Recording, require_same_shape
from tercet.predictive.layers import by_kind, unrecorded
from tercet.rows import number_groups

CLAIMS = ("floor", "ceiling", "step")
_TAIL = 0.05
_LEAST_SPREAD = 0.1  # in sds: on an atom, a quantile may equal the median
_ROUNDING = 1e-9
_NO_SCORE = -1.0


@dataclass(frozen=True, eq=False)
class Conformal:
    """What held-out rows showed of each target.

    Attributes:
        scores: `(rows, targets)`, sorted. A target that had gaps starts with as many -1.
        breaches: `(CLAIMS, targets)`: how many rows broke each claim.
    """

    scores: np.ndarray
    breaches: np.ndarray

    @classmethod
    def of(cls, dist: Predictive, y: Any, groups: Any = None) -> Self:
        """From targets shaped as `dist` is, in which NaN is a gap.

        With `groups`, a label for each row, the guarantee is for a row of a new group. Groups then
        take the place of rows, and all count alike (Lee, Barber and Willett, 2023).
        """
        y = np.asarray(y, float)
        require_same_shape(y.shape, dist.shape, "the model")
        if np.isnan(y).all(axis=0).any():
            raise TercetError("a guarantee needs held-out values of every target, and one has none")
        median, below, above = _centre_and_spreads(dist)
        scores = np.maximum((median - y) / below, (y - median) / above).reshape(len(y), -1)
        broken = np.zeros((len(CLAIMS), *y.shape), bool)
        for own, part in by_kind(dist):
            seen, recording = y[own], unrecorded(part)[1]
            off_steps = abs(recording.rounded(seen) - seen) > 0
            broken[:, own] = seen < recording.low, seen > recording.high, off_steps

        group = number_groups(groups, len(y))
        by_group = np.zeros((group.max() + 1, len(CLAIMS), scores.shape[1]), bool)
        np.logical_or.at(by_group, group, broken.reshape(len(CLAIMS), len(y), -1).swapaxes(0, 1))
        ordered = np.column_stack([_one_for_each_group(own, group) for own in scores.T])
        return cls(ordered, by_group.sum(axis=0).astype(float))

    def interval(self, dist: Predictive, level: float) -> np.ndarray:
        """Shaped `(*dist.shape, 2)`."""
        require_level("level", level)
        outputs = dist.shape[1:]
        if math.prod(outputs) != self.scores.shape[1]:
            raise TercetError(
                f"the model was conformalized on {self.scores.shape[1]:,} outputs a row, and these "
                f"rows have {math.prod(outputs):,}"
            )
        median, below, above = _centre_and_spreads(dist)
        # A tie with the held-out score counts as inside, so rounding must not leave it out.
        reach = self._reach(level).reshape(outputs) * (1 + _ROUNDING)
        lower, upper = median - reach * below, median + reach * above
        holds = self.breaches.reshape(len(CLAIMS), 1, *outputs) == 0
        holds = np.broadcast_to(holds, (len(CLAIMS), *dist.shape))
        for own, part in by_kind(dist):
            recording, (floor, ceiling, step) = unrecorded(part)[1], holds[:, own]
            ends = np.array([lower[own], upper[own]])
            ends = np.where(step, _inward_to_steps(recording, *ends), ends)
            low = np.where(floor, recording.low, -np.inf)
            lower[own], upper[own] = ends.clip(low, np.where(ceiling, recording.high, np.inf))
        return np.stack([np.minimum(lower, median), np.maximum(upper, median)], axis=-1)

    def _reach(self, level: float) -> np.ndarray:
        """Each target's k-th smallest score."""
        counts, lone = (self.scores != _NO_SCORE).sum(axis=0), (self.breaches == 1).sum(axis=0)
        larger = counts - np.ceil((counts + 1) * level - _ROUNDING).astype(int) - lone
        if larger[worst := larger.argmin()] < 0:
            needed = math.ceil((level + lone[worst]) / (1 - level) - _ROUNDING)
            raise TercetError(
                f"a guarantee at level {level:g} needs {needed:,} held-out rows, or groups if they "
                f"have any, and this model was conformalized on {counts[worst]:,}"
            )
        return self.scores[-1 - larger, np.arange(len(larger))]


def interval_of(dist: Predictive, level: float, conformal: Conformal | None) -> np.ndarray:
    """What a model's `predict_interval` gives, from its distribution."""
    return dist.interval(level) if conformal is None else conformal.interval(dist, level)


def require_unseen(training_share: float) -> None:
    if training_share:
        raise TercetError(
            "the guarantee needs rows that the model has not seen, but it was trained on about "
            f"{max(training_share, 0.01):.0%} of these"
        )


def _centre_and_spreads(dist: Predictive) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    low, median, high = (dist.quantile(p) for p in (_TAIL, 0.5, 1 - _TAIL))
    sd = np.nan_to_num(np.sqrt(dist.variance()), posinf=0)  # a heavy tail may leave it infinite
    least = np.maximum(_LEAST_SPREAD * sd, 1e-150)
    return median, np.maximum(median - low, least), np.maximum(high - median, least)


def _one_for_each_group(scores: np.ndarray, group: np.ndarray) -> np.ndarray:
    """The k-th is the least score that k groups' worth of rows do not exceed."""
    order = np.argsort(scores)[: np.count_nonzero(~np.isnan(scores))]
    sizes = np.bincount(group[order], minlength=group.max() + 1)
    worth, count = np.cumsum(1 / sizes[group[order]]), np.count_nonzero(sizes)
    places = np.searchsorted(worth, np.arange(1, count + 1) * (1 - _ROUNDING))
    return np.r_[np.full(len(sizes) - count, _NO_SCORE), scores[order][places]]


def _inward_to_steps(recording: Recording, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    first, last = recording.rounded(lower), recording.rounded(upper)
    first = np.where(first < lower, recording.rounded(first + recording.step), first)
    return np.array([first, np.where(last > upper, recording.rounded(last - recording.step), last)])
