"""What an experiment would add to the trade-off between several goals.

The front is the results that no other beats in every goal. Its hypervolume is that of all the
results which it beats, and which are better than a reference point. Seen from that point, a result
m reaches r = min_i m_i / d_i along a direction d whose k parts sum to 1. The hypervolume is

    the mean over d of (the greatest r of any result)^k / k!,

for d spread evenly (after Golovin and Zhang, 2020). That holds for any number of goals. Each draw
of the model gets a few directions of its own, so one average serves for both.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tercet.decisions.experiments.forecast import Forecast
from tercet.decisions.experiments.gains import TINY, Aim, Novelty, cautious, merit

_DIRECTIONS = 4096  # among all the draws
_MARGIN = 0.1  # of the front's extent: how far the reference lies beyond its worst results
_FARTHEST = 1e3  # in units of the front; it keeps powers finite in float32
# Any goal's best extends the front, so the doubtful corners of the ranges would take every trial. A
# merit is therefore ranked less its sd, apart from this share of the usual one.
_FREE_DOUBT = 0.5
# Where no draw adds anything, those that fall short by less than this share of the front decide.
_NEAR_MISS, _NEAR_MISS_WEIGHT = 0.01, 1e-9


def on_front(merits: np.ndarray) -> np.ndarray:
    """Which of the `(rows, goals)` no other beats. Of equal rows, the first.

    >>> on_front(np.array([[1, 3], [2, 2], [1, 2], [2, 2]])).tolist()
    [True, True, False, False]
    """
    is_kept, left = np.zeros(len(merits), bool), np.lexsort(-merits.T)
    while len(left):
        is_kept[left[0]] = True
        left = left[(merits[left] > merits[left[0]]).any(axis=1)]
    return is_kept


def merits_of(aims: Sequence[Aim], results: np.ndarray) -> np.ndarray:
    """Along a first axis of goals."""
    return np.stack([merit(aim, own) for aim, own in zip(aims, results, strict=True)])


class Hypervolume:
    """The expected gain in hypervolume. Each draw has its own front, of results without noise.

    Candidates are ranked by `cautious` draws, and the figures are those of the plain ones.

    Args:
        past: `(goals, draws or 1, rows)`: the acceptable results so far.
        limits: Each goal's `(low, high)`. Its worse end, if finite, is the reference.
    """

    def __init__(
        self,
        aims: Sequence[Aim],
        past: np.ndarray,
        limits: Sequence[tuple[float, float]],
        pool: Forecast,
    ) -> None:
        self._aims, draws = aims, pool.means.shape[1]
        past, merits = merits_of(aims, past), merits_of(aims, pool.means)
        typical, promise = np.median(merits, axis=1), pool.promise
        results = np.hstack([past.mean(axis=1), typical[:, promise >= promise.max() / 2]]).T
        front, spread = results[on_front(results)], np.ptp(typical, axis=1) + TINY
        extent = np.maximum(np.ptp(front, axis=0), _MARGIN * spread)
        worst = merits_of(aims, np.array(limits)).min(axis=1)
        reference = np.where(worst > -np.inf, worst, front.min(axis=0) - _MARGIN * extent)
        unit = np.maximum(front.max(axis=0) - reference, _MARGIN * extent)
        self._usual_doubt = np.median(merits.std(axis=1), axis=1)[:, None, None] + TINY
        self._rays = rays = _Rays(reference, unit, (1 / _directions(len(aims), draws)))
        self._before = self._plain = rays.farthest(past)
        self._cautious = rays.farthest(self._shrunk(past))
        self._novelty = Novelty(draws)

    def gains(self, forecast: Forecast) -> np.ndarray:
        merits, goals = merits_of(self._aims, forecast.means), len(self._aims)
        unusual = merits.std(axis=1, keepdims=True) - _FREE_DOUBT * self._usual_doubt
        ranked = self._shrunk(merits) - np.maximum(unusual, 0) * self._before.any()
        added = np.zeros(merits.shape[1:], np.float32)
        lead = added - np.inf
        for reach, covered in zip(self._rays.reaches(ranked), self._cautious, strict=True):
            np.maximum(lead, reach - covered, out=lead)
            added += np.maximum(reach, covered, out=reach) ** goals - covered**goals
        near_miss = np.mean(1 / (1 + (np.minimum(lead, 0) / _NEAR_MISS) ** 2), axis=0)
        near_miss = near_miss * self._novelty(self._overall(merits)) * forecast.chance.mean(axis=0)
        expected = np.mean(forecast.chance * added, axis=0) / len(self._cautious)
        return expected + _NEAR_MISS_WEIGHT * near_miss

    def choose(self, forecast: Forecast) -> dict[str, float]:
        rays, merits, goals = self._rays, merits_of(self._aims, forecast.means), len(self._aims)
        chance, reach, earlier = (
            forecast.chance * forecast.success,
            rays.farthest(merits),
            self._plain,
        )
        self._plain = _extended(earlier, reach, chance, goals)
        shrunk = rays.farthest(self._shrunk(merits))
        self._cautious = _extended(self._cautious, shrunk, np.ones_like(chance), goals)
        self._novelty.settle(self._overall(merits))
        added = np.mean(self._plain**goals - earlier**goals, dtype=float).clip(0)
        return {
            "expected_improvement": float(added * rays.unit.prod() / math.factorial(goals)),
            "improvement_probability": float(np.mean(chance * (reach > self._before).any(axis=0))),
        }

    def _shrunk(self, merits: np.ndarray) -> np.ndarray:
        """While no result passes the reference, only a long shot can, and caution would hide it."""
        return cautious(merits, self._usual_doubt) if self._before.any() else merits

    def _overall(self, merits: np.ndarray) -> np.ndarray:
        return np.tensordot(1 / self._rays.unit, merits, axes=1)


class _Rays(NamedTuple):
    """From the `reference`, with each goal in its `unit`. `inverse` is 1 / `_directions`."""

    reference: np.ndarray
    unit: np.ndarray
    inverse: np.ndarray

    def reaches(self, merits: np.ndarray) -> Iterator[np.ndarray]:
        """r, `(draws, rows)`, along each draw's first direction, then its second, and so on."""
        scaled = (merits - self.reference[:, None, None]) / self.unit[:, None, None]
        scaled = scaled.clip(-_FARTHEST, _FARTHEST).astype(np.float32)
        return ((inverse * scaled).min(axis=0) for inverse in self.inverse)

    def farthest(self, merits: np.ndarray) -> np.ndarray:
        """`(directions, draws, 1)`: the greatest r of these rows, or 0."""
        return np.array([r.max(axis=1, initial=0, keepdims=True) for r in self.reaches(merits)])


def _extended(covered: np.ndarray, reach: np.ndarray, chance: np.ndarray, goals: int) -> np.ndarray:
    """The front's reach after a row that counts only with some `chance`."""
    added = chance * np.maximum(reach**goals - covered**goals, 0)
    return np.where(added > 0, (covered**goals + added) ** (1 / goals), covered).astype(np.float32)


def _directions(goals: int, draws: int) -> np.ndarray:
    """`(each draw's count, goals, draws, 1)`. The gaps of sorted uniforms fill a simplex."""
    from scipy.stats import qmc  # it loads slowly

    # Each draw takes a run of the sequence, whose length is a power of 2 and which is even itself.
    each = 2 ** max(3, round(math.log2(_DIRECTIONS / draws)))
    cuts = qmc.Sobol(goals - 1, rng=0).random_base2(math.ceil(math.log2(each * draws)))
    gaps = np.diff(np.sort(cuts[: each * draws], axis=1), prepend=0, append=1)
    return (
        gaps.clip(1e-6)
        .reshape(draws, each, goals)
        .transpose(1, 2, 0)[..., None]
        .astype(np.float32, order="C")
    )
