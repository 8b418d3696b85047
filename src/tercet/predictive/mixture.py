"""A weighted mixture of any continuous family."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tercet.errors import TercetError
from tercet.predictive.base import Predictive
from tercet.predictive.inversion import ROUGH_LAST_STEP, invert_cdf
from tercet.predictive.numerics import Array, Key, Randomness, as_array, log_sum_exp, namespaces
from tercet.predictive.tails import unless_empty


class Mixed(Predictive):
    """The formulas of p(y) = sum over k of w_k p_k(y).

    Attributes:
        parts: The p_k, shaped `(K, *shape)`.
        log_weights: Shaped like them, or None if they count alike.
    """

    parts: Any
    log_weights: Any = None

    def __post_init__(self) -> None:
        if not self.parts.shape or not self.parts.shape[0]:
            raise TercetError(f"a mixture needs a leading axis of parts; got {self.parts.shape}")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.parts.shape[1:]

    def __getitem__(self, index: Any) -> Self:
        index = index if isinstance(index, tuple) else (index,)
        return self._with_children(lambda child: child[:, *index])

    @property
    def _axis(self) -> int:
        """The parts' axis, counted from the end, since arguments may add axes in front."""
        return -1 - len(self.shape)

    def _for_each(self, value: Any) -> Array:
        """`value`, checked and repeated for every part."""
        value = self._argument(value)
        xp, _ = namespaces(value)
        leading = value.shape[: value.ndim - len(self.shape)]
        return xp.broadcast_to(xp.expand_dims(value, self._axis), (*leading, *self.parts.shape))

    def average(self, each: Array) -> Array:
        """The weighted average of one value for each part."""
        if self.log_weights is None:
            return each.mean(axis=self._axis)
        xp, _ = namespaces(each)
        return (each * xp.broadcast_to(xp.exp(self.log_weights), each.shape)).sum(axis=self._axis)

    def _log_average(self, logs: Array) -> Array:
        if self.log_weights is None:
            return log_sum_exp(logs, self._axis) - math.log(self.parts.shape[0])
        xp, _ = namespaces(logs)
        return log_sum_exp(logs + xp.broadcast_to(self.log_weights, logs.shape), self._axis)

    def total_moments(self, means: Array, variances: Array) -> tuple[Array, Array]:
        """The mean and the variance from the parts' own, by the law of total variance."""
        mean = self.average(means)
        return mean, self.average(variances + (means - mean[None]) ** 2)

    def _mean_and_variance(self) -> tuple[Array, Array]:
        return self.total_moments(*self.parts._mean_and_variance())

    def mean(self) -> Array:
        return self.average(self.parts.mean())

    def variance(self) -> Array:
        return self._mean_and_variance()[1]

    def log_prob(self, y: Any) -> Array:
        return self._log_average(self.parts.log_prob(self._for_each(y)))

    def cdf(self, y: Any) -> Array:
        return self.average(self.parts.cdf(self._for_each(y)))

    def log_cdf(self, y: Any) -> Array:
        return self._log_average(self.parts.log_cdf(self._for_each(y)))

    def log_survival(self, y: Any) -> Array:
        return self._log_average(self.parts.log_survival(self._for_each(y)))

    def log_mass(self, low: Any, high: Any) -> Array:
        return self._log_average(self.parts.log_mass(self._for_each(low), self._for_each(high)))

    def quantile(self, p: Any) -> Array:
        return invert_cdf(self, self._probability(p))

    def _rough_quantile(self, p: Array) -> Array:
        return invert_cdf(self, self._argument(p), ROUGH_LAST_STEP)

    def _quantile_bracket(self, p: Array) -> tuple[Array, Array, Array]:
        # A mixture's quantile lies between the least and the greatest of its parts'.
        low, guess, high = self.parts._quantile_bracket(p[None])
        return low.min(axis=0), self.average(guess), high.max(axis=0)

    def _truncated(self, low: Array, high: Array) -> "ConditionedMixture":
        return ConditionedMixture(*self._truncated_parts(low, high))

    def _truncated_parts(self, low: Array, high: Array) -> tuple[Predictive, Array]:
        """Each part given the stretch, and the parts' new log weights by Bayes' rule."""
        low, high = self._for_each(low), self._for_each(high)
        log_mass = self.parts.log_mass(low, high)
        logs = log_mass if self.log_weights is None else log_mass + self.log_weights
        parts = self.parts._truncated(*unless_empty(low, high, log_mass))
        return parts, logs - log_sum_exp(logs, 0)

    def _mass_at_infinity(self) -> tuple[Array, Array] | None:
        each = self.parts._mass_at_infinity()
        return each and (self.average(each[0]), self.average(each[1]))


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(Mixed):
    """Noise that comes from one of several `parts`, chosen anew for each target.

    Args:
        parts: A continuous predictive, shaped `(K, *shape)`.
        log_weights: The same shape. Their exponentials sum to 1 along the first axis.

    >>> from tercet.predictive import Gaussian
    >>> two_modes = Mixture(Gaussian([-2.0, 2.0], 0.5), np.log([0.25, 0.75]))
    >>> float(two_modes.mean()), round(float(two_modes.cdf(0.0)), 3)
    (1.0, 0.25)
    """

    parts: Predictive
    log_weights: Array

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "log_weights", as_array(self.log_weights))
        if self.log_weights.shape != self.parts.shape:
            raise TercetError(
                f"log_weights must have the parts' shape, {self.parts.shape}; "
                f"got {self.log_weights.shape}"
            )

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Array:
        random = Randomness(key, self._first_array)
        each = self.parts.sample(random.key(), sample_shape)
        xp, _ = namespaces(each)
        choice = xp.expand_dims(random.uniform((*sample_shape, *self.shape)), self._axis)
        passed = xp.broadcast_to(xp.exp(self.log_weights).cumsum(axis=0), each.shape) < choice
        chosen = xp.minimum(passed.sum(self._axis, keepdims=True), self.parts.shape[0] - 1)
        return xp.take_along_axis(each, chosen, self._axis).squeeze(self._axis)


class ConditionedMixture(Mixture):
    """A mixture whose parts are all cut to one stretch of the line."""

    def quantile(self, p: Any) -> Array:
        ends = self.parts.quantile(0.0).min(axis=0), self.parts.quantile(1.0).max(axis=0)
        return np.clip(super().quantile(p), *ends)


def mean_over_pairs(distance: Callable[[Any, Any], Array], parts: Predictive) -> Array:
    """Average a symmetric `distance` over all pairs of parts, in memory linear in their count."""
    count = parts.shape[0]
    if namespaces(parts._first_array)[0] is not np:
        import jax

        return jax.lax.map(lambda one: distance(one[None], parts).mean(axis=0), parts).mean(axis=0)
    total = distance(parts, parts).sum(axis=0)
    for first in range(count - 1):
        total = total + 2 * distance(parts[first : first + 1], parts[first + 1 :]).sum(axis=0)
    return total / count**2
