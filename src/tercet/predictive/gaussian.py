"""Gaussian predictives."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.special

from tercet.predictive.base import Predictive
from tercet.predictive.normal_mass import log_normal_cdf, log_normal_mass
from tercet.predictive.numerics import (
    HALF_LOG_TWO_PI,
    NORMAL_DRAWS,
    Array,
    Key,
    Randomness,
    namespaces,
)

if TYPE_CHECKING:
    from tercet.predictive.shared_effects import SharedEffects

_INFINITE_SCORE = 1e15  # as far as infinity for any mass, and its square still fits float32
# The log density changes by less than this across a cell that is scored at its middle.
_NARROW_CELL = {"float32": 0.03, "float64": 1e-5}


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
        if value.shape == self.loc.shape:
            return value, self.loc, self.scale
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

    def log_cdf(self, y: Any) -> Array:
        y, loc, scale = self._with(self._argument(y))
        return log_normal_cdf((y - loc) / scale)

    def log_survival(self, y: Any) -> Array:
        y, loc, scale = self._with(self._argument(y))
        return log_normal_cdf((loc - y) / scale)

    def log_mass(self, low: Any, high: Any) -> Array:
        xp, _ = namespaces(low := self._argument(low), high := self._argument(high))
        low, high, loc, scale = xp.broadcast_arrays(low, high, self.loc, self.scale)

        def score(end: Array) -> Array:
            endless = xp.isinf(end)
            finite = (xp.where(endless, 0, end) - loc) / scale
            return xp.where(endless, xp.sign(end) * _INFINITE_SCORE, finite)

        # A stretch above the centre is mirrored below it, where the cdf keeps its digits.
        start, stop = score(low), score(high)
        mirrored = start + stop > 0
        start, stop = xp.where(mirrored, -stop, start), xp.where(mirrored, -start, stop)
        wide = log_normal_mass(start, stop)
        is_narrow = (stop - start) * (1 - start) < _NARROW_CELL.get(start.dtype.name, 0.03)
        # The width comes from the ends themselves, since their scores may round to the same.
        width = xp.where(is_narrow & (high > low), high - xp.where(is_narrow, low, 0), 1e-30)
        middle = xp.where(is_narrow, (start + stop) / 2, 0)
        narrow = xp.log(width) - xp.log(scale) - middle**2 / 2 - HALF_LOG_TWO_PI
        return xp.where(is_narrow, narrow, wide)

    def quantile(self, p: Any) -> Array:
        p, loc, scale = self._with(self._probability(p))
        return loc + scale * namespaces(p)[1].ndtri(p)

    def _quantile_bracket(self, p: Array) -> tuple[Array, Array, Array]:
        exact = self.loc + self.scale * namespaces(p)[1].ndtri(p)
        return exact, exact, exact

    def _tail_quantile(self, log_tail: Array, side: Array) -> Array:
        return self.loc - side * self.scale * scipy.special.ndtri_exp(log_tail)

    def crps(self, y: Any) -> Array:
        y, loc, scale = self._with(self._argument(y))
        return expected_magnitude(y - loc, scale) - scale / math.sqrt(math.pi)

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Array:
        noise = Randomness(key, self.loc).normal((*sample_shape, *self.shape))
        noise, loc, scale = self._with(noise)
        return loc + scale * noise


@dataclass(frozen=True, eq=False, repr=False)
class Gaussian(_Normal):
    """Normal distributions with mean `loc` and standard deviation `scale`.

    >>> Gaussian(0.0, 1.0).interval(0.95).round(2)
    array([-1.96,  1.96])
    """

    loc: Array
    scale: Array

    def pooled(self, effects: "SharedEffects | None" = None) -> Predictive:
        from tercet.predictive.draws import PosteriorPredictive

        if type(self) is not Gaussian:  # a subclass may have formulas of its own
            return super().pooled(effects)
        return PosteriorPredictive(self.loc, self.variance(), effects)


@dataclass(frozen=True, eq=False, repr=False)
class MomentMatched(_Normal):
    """A Gaussian summary that keeps the two kinds of doubt apart.

    Use it for bands and reports. Score the mixture itself, whose tails it does not have.
    """

    loc: Array
    aleatoric_variance: Array
    epistemic_variance: Array

    @property
    def scale(self) -> Array:  # type: ignore[override]
        return self.variance() ** 0.5

    def variance(self) -> Array:
        return self.aleatoric_variance + self.epistemic_variance

    def moment_matched(self) -> "MomentMatched":
        return self

    def _as_draws(self) -> Gaussian:
        means = self.loc + np.multiply.outer(NORMAL_DRAWS, self.epistemic_variance**0.5)
        return Gaussian(means, np.broadcast_to(self.aleatoric_variance**0.5, means.shape))
