"""Bring inputs and targets to the unit scale that the networks' priors assume."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tercet.predictive import LogPosteriorPredictive, PosteriorPredictive, Predictive

_HEAVY_TAIL = 5  # the farthest value, over the distance from the median that holds 3/4 of them
_FARTHEST = 1e6  # standard deviations; keeps a wild new value within a network's range
_LEAST_VARIANCE = 1e-8
_WIDEST_LOG_NOISE = 2.0
_FARTHEST_LOG = 200  # keeps the square of its exponential finite


@dataclass(frozen=True)
class Scaling:
    """Standardises each column, after an asinh around `median` where `knee` is above zero."""

    median: np.ndarray
    knee: np.ndarray
    centre: np.ndarray
    unit: np.ndarray

    @classmethod
    def fit(
        cls, values: np.ndarray, continuous: np.ndarray, weight: np.ndarray, compress: bool
    ) -> Self:
        """With `compress`, heavy tails are drawn in, so that the bulk of a column stays apart."""
        median = _quantile(values, 0.5, weight)
        distance = np.abs(values - median)
        knee = _quantile(distance, 0.75, weight)
        heavy = compress & continuous & (distance.max(axis=0) / _HEAVY_TAIL > knee)
        knee = np.where(heavy, knee, 0)
        centre, spread = _moments(_compressed(values, median, knee), weight)
        # A rare category's indicator would be blown up by its small sd.
        return cls(median, knee, centre, np.where(continuous & (spread > 0), spread, 0.5))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            scaled = (_compressed(values, self.median, self.knee) - self.centre) / self.unit
        return scaled.clip(-_FARTHEST, _FARTHEST, out=scaled)


@dataclass(frozen=True)
class TargetScaling:
    """One target's way to standard units and back.

    Attributes:
        floor: The least noise variance, in standard units: that of rounding to the resolution.
    """

    centre: float
    unit: float
    floor: float
    log: bool

    @classmethod
    def fit(cls, y: np.ndarray, weight: np.ndarray, log: bool) -> Self:
        y = np.log(y) if log else y
        centre, spread = map(float, _moments(y, weight))
        levels, level_of = np.unique(y, return_inverse=True)
        if len(levels) == 1:
            return cls(float(y[0]), 1e-9 * (abs(float(y[0])) or 1), 1 / 12, log)
        # Without a floor, the density piles up on the values that a rounded target can take.
        gaps = np.diff(levels, prepend=-np.inf, append=np.inf)
        resolution = _quantile(np.minimum(gaps[1:], gaps[:-1])[level_of], 0.1, weight)
        return cls(centre, spread, float((resolution / spread) ** 2 / 12 + _LEAST_VARIANCE), log)

    def __call__(self, y: np.ndarray) -> np.ndarray:
        return ((np.log(y) if self.log else y) - self.centre) / self.unit

    def undo(self, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Standardised moments in the units of the target, or of its logarithm."""
        means, variances = self.centre + self.unit * means, self.unit**2 * variances
        if not self.log:
            return means, variances
        # The mean grows as exp(variance / 2), so one wild draw away from the data would rule it.
        widest = max(_WIDEST_LOG_NOISE, 1.5 * self.unit)
        reach = _FARTHEST_LOG + abs(self.centre)
        return means.clip(-reach, reach), np.minimum(variances, widest**2)

    def log_stretch(self, standard: np.ndarray) -> np.ndarray:
        """What to subtract from a log density in standard units to get the target's own."""
        return np.log(self.unit) + self.log * (self.centre + self.unit * standard.astype(float))


def in_own_units(
    scalings: list[TargetScaling], moments: list[tuple[np.ndarray, np.ndarray]], flat: bool
) -> Predictive:
    """Join each target's standardised draws and variances, `(draws, rows)`, as one predictive."""
    pairs = [to.undo(*each) for to, each in zip(scalings, moments, strict=True)]
    means, variances = (np.stack(parts, axis=-1) for parts in zip(*pairs, strict=True))
    dist = PosteriorPredictive(means, variances)
    dist = dist[:, 0] if flat else dist
    return LogPosteriorPredictive(dist) if scalings[0].log else dist


def _compressed(values: np.ndarray, median: np.ndarray, knee: np.ndarray) -> np.ndarray:
    shifted, heavy = values - median, knee > 0
    shifted[:, heavy] = np.arcsinh(shifted[:, heavy] / knee[heavy])
    return shifted


def _quantile(values: np.ndarray, share: float, weight: np.ndarray) -> np.ndarray:
    order = values.argsort(axis=0)
    below = (weight[order].cumsum(axis=0) < share * weight.sum()).sum(axis=0, keepdims=True)
    return np.take_along_axis(values, np.take_along_axis(order, below, 0), 0)[0]


def _moments(values: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the sd, with no square that could overflow or vanish."""
    share = weight / weight.sum()
    centre = values[0] + share @ (values - values[0])
    deviations = values - centre
    size = np.maximum(np.abs(deviations).max(axis=0), np.finfo(float).tiny)
    return centre, size * np.sqrt(share @ (deviations / size) ** 2)
