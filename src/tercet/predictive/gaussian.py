"""Gaussian predictives."""

import math
from dataclasses import dataclass
from typing import Any

from tercet.predictive.base import Predictive
from tercet.predictive.numerics import Array, Key, namespaces, standard_normal

HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)


def expected_magnitude(loc: Array, scale: Array) -> Array:
    """E|Z| for Z ~ N(loc, scale^2), from which every Gaussian CRPS is built."""
    xp, special = namespaces(loc, scale)
    z = loc / scale
    return loc * special.erf(z / math.sqrt(2)) + 2 * scale * xp.exp(-0.5 * z**2 - HALF_LOG_TWO_PI)


class _Normal(Predictive):
    """The Gaussian formulas, for any class with a `loc` and a `scale`."""

    loc: Array
    scale: Array

    def _with(self, value: Array) -> tuple[Array, Array, Array]:
        return namespaces(value)[0].broadcast_arrays(value, self.loc, self.scale)

    def mean(self) -> Array:
        return self.loc

    def variance(self) -> Array:
        return self.scale**2

    def log_prob(self, y: Any) -> Array:
        y, loc, scale = self._with(self._argument(y))
        xp, _ = namespaces(y)
        return -0.5 * ((y - loc) / scale) ** 2 - xp.log(scale) - HALF_LOG_TWO_PI

    def cdf(self, y: Any) -> Array:
        y, loc, scale = self._with(self._argument(y))
        return namespaces(y)[1].ndtr((y - loc) / scale)

    def log_survival(self, y: Any) -> Array:
        y, loc, scale = self._with(self._argument(y))
        return namespaces(y)[1].log_ndtr((loc - y) / scale)

    def quantile(self, p: Any) -> Array:
        p, loc, scale = self._with(self._probability(p))
        return loc + scale * namespaces(p)[1].ndtri(p)

    def crps(self, y: Any) -> Array:
        y, loc, scale = self._with(self._argument(y))
        return expected_magnitude(y - loc, scale) - scale / math.sqrt(math.pi)

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Array:
        noise, loc, scale = self._with(standard_normal(key, (*sample_shape, *self.shape), self.loc))
        return loc + scale * noise


@dataclass(frozen=True, eq=False, repr=False)
class Gaussian(_Normal):
    """Normal distributions with mean `loc` and standard deviation `scale`.

    >>> Gaussian(0.0, 1.0).interval(0.95).round(2)
    array([-1.96,  1.96])
    """

    loc: Array
    scale: Array

    def __post_init__(self) -> None:
        self._align_fields()


@dataclass(frozen=True, eq=False, repr=False)
class MomentMatched(_Normal):
    """A Gaussian summary that keeps the two kinds of doubt apart.

    Use it for bands and reports. Score the mixture itself, whose tails it does not have.
    """

    loc: Array
    aleatoric_variance: Array
    epistemic_variance: Array

    def __post_init__(self) -> None:
        self._align_fields()

    @property
    def scale(self) -> Array:  # type: ignore[override]
        return self.variance() ** 0.5

    def variance(self) -> Array:
        return self.aleatoric_variance + self.epistemic_variance

    def moment_matched(self) -> "MomentMatched":
        return self
