"""Bring inputs to the unit scale that the networks' priors assume."""

from dataclasses import dataclass
from typing import Self

import numpy as np

# A column's tail is heavy if its farthest value is this many times the distance from the median
# that holds three quarters of them. In a Gaussian sample of a million, it is about four times.
_HEAVY_TAIL = 5
# A column that seldom leaves one value has a tiny sd. Its rare values would then lie dozens of sds
# out, where a network's outputs are wild, so its unit is at least the farthest over this.
_MOST_SDS = 6
_FARTHEST = 1e6  # standard deviations; keeps a wild new value within a network's range
_INDICATOR_SD = 0.5  # that of an even split; a rare category's own small sd would blow it up


@dataclass(frozen=True, kw_only=True)
class Scaling:
    """Standardises each column, after an asinh around `median` where `knee` is above zero."""

    median: np.ndarray
    knee: np.ndarray
    centre: np.ndarray
    unit: np.ndarray
    farthest: float = _FARTHEST

    @classmethod
    def fit(
        cls,
        values: np.ndarray,
        continuous: np.ndarray,
        weight: np.ndarray,
        compress: bool,
        log_knees: np.ndarray | None = None,
    ) -> Self:
        """With `compress`, heavy tails are drawn in, so that the bulk of a column stays apart.

        A column whose entry in `log_knees` is above zero goes on a log scale.
        """
        median, knee = np.zeros((2, values.shape[1]))
        median[continuous] = weighted_quantile(values[:, continuous], 0.5, weight)
        distance = np.abs(values - median)
        knee[continuous] = weighted_quantile(distance[:, continuous], 0.75, weight)
        heavy = compress & continuous & (distance.max(axis=0) / _HEAVY_TAIL > knee)
        for column in np.flatnonzero(heavy & (knee == 0)):  # most rows have one value, such as 0
            others = distance[:, column] > 0
            knee[column] = weighted_quantile(distance[others, column], 0.5, weight[others])
        knee = np.where(heavy, knee, 0)
        if log_knees is not None:
            median, knee = np.where(log_knees > 0, [0 * median, log_knees], [median, knee])
        drawn_in = compressed(values, median, knee)
        centre, spread = weighted_moments(drawn_in, weight)
        spread = np.maximum(spread, heavy * abs(drawn_in - centre).max(axis=0) / _MOST_SDS)
        unit = np.where(continuous & (spread > 0), spread, _INDICATOR_SD)
        return cls(median=median, knee=knee, centre=centre, unit=unit)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            scaled = (compressed(values, self.median, self.knee) - self.centre) / self.unit
        return scaled.clip(-self.farthest, self.farthest, out=scaled)


def compressed(values: np.ndarray, median: np.ndarray, knee: np.ndarray) -> np.ndarray:
    """Distances from the median, through an asinh in the columns whose knee is above zero."""
    shifted, heavy = values - median, knee > 0
    if heavy.any():
        shifted[:, heavy] = np.arcsinh(shifted[:, heavy] / knee[heavy])
    return shifted


def weighted_quantile(values: np.ndarray, share: float, weight: np.ndarray) -> np.ndarray:
    order = values.argsort(axis=0)
    below = (weight[order].cumsum(axis=0) < share * weight.sum()).sum(axis=0, keepdims=True)
    return np.take_along_axis(values, np.take_along_axis(order, below, 0), 0)[0]


def weighted_moments(values: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the sd, with no square that could overflow or vanish."""
    share = weight / weight.sum()
    centre = values[0] + share @ (values - values[0])
    deviations = values - centre
    size = np.maximum(np.abs(deviations).max(axis=0), np.finfo(float).tiny)
    return centre, size * np.sqrt(share @ (deviations / size) ** 2)
