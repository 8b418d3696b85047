"""Counts and costs. The networks give the logarithm of the mean, and the rate's dispersion."""

import math
from dataclasses import dataclass

import numpy as np

from tercet.likelihoods.base import Likelihood
from tercet.predictive.events import EventAmount, EventCount
from tercet.predictive.numerics import Array, namespaces
from tercet.predictive.observation import Observation

# The prior sd of the logarithms of one amount's mean and of its squared coefficient of variation,
# and a limit on both that holds far from the data. Model files depend on these.
_SIZE_SD, _SPREAD_SD, _LIMIT = 2.0, 1.0, 12.0
_FARTHEST_LOG_MEAN = 60.0  # its exponential fits float32


@dataclass(frozen=True)
class Counted(Likelihood):
    """A negative binomial count."""

    def distribution(self, mean: Array, variance: Array, shape: Array | None) -> EventCount:
        return EventCount(_finite(mean), variance)

    def observe(self, y: np.ndarray, side: np.ndarray | None = None) -> Observation:
        """A limit includes its own count."""
        return Observation(y if side is None else y - side / 2, side)


@dataclass(frozen=True)
class Summed(Likelihood):
    """A sum of amounts of about `size`. The shape holds their log mean and their log spread."""

    size: float

    @property
    def shape_size(self) -> int:
        return 2

    def distribution(self, mean: Array, variance: Array, shape: Array | None) -> EventAmount:
        xp, _ = namespaces(mean, variance)
        size, spread = (xp.zeros_like(mean),) * 2 if shape is None else shape
        size, spread = (
            _LIMIT * xp.tanh(a / _LIMIT) for a in (_SIZE_SD * size, _SPREAD_SD * spread)
        )
        return EventAmount(_finite(mean), variance, math.log(self.size) + size, xp.exp(spread))


def _finite(log_mean: Array) -> Array:
    return namespaces(log_mean)[0].clip(log_mean, -_FARTHEST_LOG_MEAN, _FARTHEST_LOG_MEAN)
