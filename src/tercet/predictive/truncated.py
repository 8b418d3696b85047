"""A simple family, given that its value lies in a stretch of the line. It computes in NumPy."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from tercet.predictive.base import Predictive
from tercet.predictive.gaussian import Gaussian
from tercet.predictive.numerics import Array
from tercet.predictive.warps import Line, PartialMoments, Warp

_LEAST_LOG_MASS = -200.0  # the closed forms divide by the mass, which must not underflow
_COUNT_RUNS = 200  # of neighbouring counts, growing in length; the first thirty or so are single
_NEGLIGIBLE = 1e-9  # of a count's mass, at each end


@dataclass(frozen=True, eq=False, repr=False)
class Truncated(Predictive):
    """The distribution of Y ~ `whole`, given that low < Y <= high."""

    whole: Predictive
    low: Array
    high: Array

    def __post_init__(self) -> None:
        """Its first field is a predictive, so there is nothing to align."""

    @property
    def step(self) -> float:
        return self.whole.step

    @property
    def bounds(self) -> tuple[float, float]:
        return self.whole.bounds

    @cached_property
    def _log_total(self) -> Array:
        return self.whole.log_mass(self.low, self.high)

    def _log_share(self, low: Array, high: Array) -> Array:
        """log P(low < Y <= high), of the part of that stretch which is left."""
        low, high = np.broadcast_arrays(np.maximum(low, self.low), np.minimum(high, self.high))
        with np.errstate(invalid="ignore"):  # an empty stretch may have two infinite ends
            share = self.whole.log_mass(low, high) - self._log_total
        return np.where(low >= high, -np.inf, np.minimum(share, 0))

    def log_prob(self, y: Any) -> Array:
        y = self._argument(y)
        # A density keeps its value at `low` itself, where quadrature has a node.
        is_below = y <= self.low if self.step else y < self.low
        return np.where(
            is_below | (y > self.high), -np.inf, self.whole.log_prob(y) - self._log_total
        )

    def log_cdf(self, y: Any) -> Array:
        return self._log_share(self.low, self._argument(y))

    def log_survival(self, y: Any) -> Array:
        return self._log_share(self._argument(y), self.high)

    def cdf(self, y: Any) -> Array:
        return np.exp(self.log_cdf(y))

    def cdf_below(self, y: Any) -> Array:
        y = self._argument(y)
        return self.cdf(np.nextafter(y, -np.inf) if self.step else y)

    @cached_property
    def _log_tails(self) -> tuple[Array, Array]:
        """Of what was cut off, below and above."""
        return self.whole.log_cdf(self.low), self.whole.log_survival(self.high)

    def quantile(self, p: Any) -> Array:
        p = self._probability(p)
        with np.errstate(divide="ignore"):
            log_below = np.logaddexp(self._log_tails[0], np.log(p) + self._log_total)
            log_above = np.logaddexp(self._log_tails[1], np.log1p(-p) + self._log_total)
        side = np.where(log_above < log_below, 1, -1)  # the smaller tail has the more digits
        y = self.whole._tail_quantile(np.minimum(log_below, log_above), side)
        if self.step:
            y = np.where(y > self.low, y, y + self.step)
        return np.clip(y, self.low, self.high)

    def _as_draws(self) -> Predictive:
        return self.whole._as_draws().pooled()._truncated(self.low, self.high).components()

    def _truncated(self, low: Array, high: Array) -> "Truncated":
        return Truncated(self.whole, np.maximum(low, self.low), np.minimum(high, self.high))

    def partial_moments(
        self, warp: Warp, start: Array, stop: Array, centre: Array
    ) -> PartialMoments:
        """`warp.partial_moments` of this distribution, in closed form where `whole` has one."""
        if type(self.whole) is not Gaussian:
            return warp.partial_moments(self, start, stop, centre)
        start, stop = np.clip(start, self.low, self.high), np.clip(stop, self.low, self.high)
        total = np.exp(np.maximum(self._log_total, _LEAST_LOG_MASS))
        sums = np.array(
            [each / total for each in warp.partial_moments(self.whole, start, stop, centre)]
        )
        if (far := self._log_total < _LEAST_LOG_MASS).any():
            ends = start[far], stop[far], np.asarray(centre)[far]
            sums[:, far] = np.broadcast_arrays(*warp.partial_moments(self[far], *ends))
        return sums[0], sums[1]

    def _mean_and_variance(self) -> tuple[Array, Array]:
        centre = self.quantile(0.5)
        if self.step:
            values, masses = self._runs()
            first, second = ((masses * (values - centre) ** k).sum(axis=0) for k in (1, 2))
        else:
            first, second = self.partial_moments(Line(), self.low, self.high, centre)
        return centre + first, np.maximum(second - first**2, 0)

    def mean(self) -> Array:
        return self._mean_and_variance()[0]

    def variance(self) -> Array:
        return self._mean_and_variance()[1]

    def crps(self, y: Any) -> Array:
        if not self.step:
            return super().crps(y)
        # E|Y - y| - E|Y - Y'| / 2, whose second term is a sum over the sorted values.
        y, (values, masses) = self._argument(y), self._runs()
        spread = (masses * values * (2 * masses.cumsum(axis=0) - masses - 1)).sum(axis=0)
        return sum(m * abs(value - y) for value, m in zip(values, masses, strict=True)) - spread

    def _runs(self) -> tuple[Array, Array]:
        """The middles of runs of neighbouring counts, and their masses, along a new first axis."""
        first, last = self.quantile(_NEGLIGIBLE), self.quantile(1 - _NEGLIGIBLE)
        counts = np.geomspace(1, (last - first) / self.step + 1, _COUNT_RUNS).round()
        counts = np.unique(np.concatenate([0 * counts[:1], counts]), axis=0)
        ends = first + (counts - 1) * self.step
        masses = np.array([b - a for a, b in pairwise(map(self.cdf, ends))])
        return (ends[:-1] + self.step + ends[1:]) / 2, masses / masses.sum(axis=0)
