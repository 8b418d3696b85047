"""Extra mass at the ends of the line, which a target's bounds turn into atoms."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.predictive.base import Predictive
from tercet.predictive.numerics import LOG_ZERO, Array, Key, Randomness, namespaces
from tercet.predictive.tails import unless_empty

_LEAST_LEVEL = 1e-15  # keeps the limits of a quantile finite


@dataclass(frozen=True, eq=False, repr=False)
class Inflated(Predictive):
    """Minus infinity, a value from `between`, or infinity, with the three given log chances.

    It is a hurdle model's latent variable, and has moments only once it is bounded.
    """

    between: Predictive
    log_lowest: Array
    log_between: Array
    log_highest: Array

    def __post_init__(self) -> None:
        """Its first field is a predictive, so there is nothing to align."""

    def _chances(self, y: Any) -> tuple[Any, Array, Array, Array]:
        """The array module, and the three log chances in the shape of the argument."""
        xp, _ = namespaces(y := self._argument(y))
        logs = (self.log_lowest, self.log_between, self.log_highest)
        return xp, *(xp.broadcast_to(each, y.shape) for each in logs)  # type: ignore[return-value]

    def mean(self) -> Array:
        raise NotImplementedError("mass at infinity has no mean; put it on a bound first")

    variance = mean

    def log_prob(self, y: Any) -> Array:
        return self._chances(y)[2] + self.between.log_prob(y)

    def cdf(self, y: Any) -> Array:
        xp, lowest, between, _ = self._chances(y)
        return xp.exp(lowest) + xp.exp(between) * self.between.cdf(y)

    def log_cdf(self, y: Any) -> Array:
        xp, lowest, between, _ = self._chances(y)
        return xp.logaddexp(lowest, between + self.between.log_cdf(y))

    def log_survival(self, y: Any) -> Array:
        xp, _, between, highest = self._chances(y)
        return xp.logaddexp(highest, between + self.between.log_survival(y))

    def log_mass(self, low: Any, high: Any) -> Array:
        xp, lowest, between, highest = self._chances(low)
        ends = xp.logaddexp(
            xp.where(xp.isneginf(self._argument(low)), lowest, LOG_ZERO),
            xp.where(xp.isposinf(self._argument(high)), highest, LOG_ZERO),
        )
        return xp.logaddexp(ends, between + self.between.log_mass(low, high))

    def _level_between(self, p: Array) -> Array:
        xp, _ = namespaces(p)
        p, lowest, between = xp.broadcast_arrays(p, self.log_lowest, self.log_between)
        return (p - xp.exp(lowest)) / xp.exp(between)

    def quantile(self, p: Any) -> Array:
        xp, _ = namespaces(p := self._probability(p))
        return self.between.quantile(xp.clip(self._level_between(p), 0, 1))

    def _quantile_bracket(self, p: Array) -> tuple[Array, Array, Array]:
        level = namespaces(p)[0].clip(self._level_between(p), _LEAST_LEVEL, 1 - _LEAST_LEVEL)
        return self.between._quantile_bracket(level)

    def _truncated(self, low: Array, high: Array) -> "Inflated":
        log_mass, log_total = self.between.log_mass(low, high), self.log_mass(low, high)
        return Inflated(
            self.between._truncated(*unless_empty(low, high, log_mass)),
            np.where(np.isneginf(low), self.log_lowest - log_total, LOG_ZERO),
            self.log_between + log_mass - log_total,
            np.where(np.isposinf(high), self.log_highest - log_total, LOG_ZERO),
        )

    def _mass_at_infinity(self) -> tuple[Array, Array]:
        xp, _ = namespaces(self.log_lowest)
        return xp.exp(self.log_lowest), xp.exp(self.log_highest)

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Array:
        random = Randomness(key, self._first_array)
        values = self.between.sample(random.key(), sample_shape)
        xp, _ = namespaces(values)
        level = self._level_between(random.uniform(values.shape))
        return xp.where(level < 0, -xp.inf, xp.where(level > 1, xp.inf, values))
