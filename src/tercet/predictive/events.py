"""The number of some events, and their total amount. Either mean can be scaled by an exposure.

Both are written as continuous distributions, so that mixtures and searches treat them as any other:
each atom is spread evenly over a stretch of length 1, which `recording` gathers up again.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import scipy.special

from tercet.predictive.base import Predictive
from tercet.predictive.draws import DrawMixture
from tercet.predictive.inversion import invert_cdf
from tercet.predictive.normal_mass import log_normal_cdf
from tercet.predictive.numerics import (
    HALF_LOG_TWO_PI,
    Array,
    Key,
    Randomness,
    in_jax,
    namespaces,
    numpy_generator,
)
from tercet.predictive.recording import Recording
from tercet.predictive.shared_effects import SharedEffects

_SERIES_FROM = 8.0  # above it, three terms of Stirling's series are right to 3e-10
_TINY = 1e-30
_LARGEST_POISSON_MEAN = 1e15  # NumPy samples no further


class Events(Predictive):
    """
    Attributes:
        dispersion: The squared coefficient of variation of the rate itself, from row to row.
    """

    recording: ClassVar[Recording]
    log_mean: Array
    dispersion: Array

    @abstractmethod
    def recorded_moments(self) -> tuple[Array, Array]:
        """The mean and the variance once the atoms are gathered up."""

    @abstractmethod
    def _tail(self, y: Array, above: bool) -> Array:
        """P(Z > y) or P(Z <= y), in NumPy."""

    @abstractmethod
    def _log_smooth_tail(self, y: Array, above: bool) -> Array:
        """A close match to its logarithm that JAX can differentiate, for censored rows."""

    def cdf(self, y: Any) -> Array:
        return self._tail(self._argument(y), above=False)

    def log_cdf(self, y: Any) -> Array:
        return self._log_tail(self._argument(y), above=False)

    def log_survival(self, y: Any) -> Array:
        return self._log_tail(self._argument(y), above=True)

    def _log_tail(self, y: Array, above: bool) -> Array:
        if in_jax(y):
            return self._log_smooth_tail(y, above)
        return np.log(np.maximum(self._tail(y, above), np.finfo(float).tiny))

    def quantile(self, p: Any) -> Array:
        return invert_cdf(self, self._probability(p))

    def _quantile_bracket(self, p: Array) -> tuple[Array, Array, Array]:
        """The upper limit is Cantelli's, and the guess a Gaussian's."""
        mean, variance = self.recorded_moments()
        high = 1 + mean + np.sqrt(variance * p / (1 - p))
        guess = mean + np.sqrt(variance) * scipy.special.ndtri(p)
        return np.full(high.shape, -1.0), np.clip(guess, np.minimum(mean, 0.25), high), high

    def pooled(self, effects: SharedEffects | None = None) -> Predictive:
        return _EventDraws(self, effects)


class _EventDraws(DrawMixture):
    """Shared effects move the logarithm of the mean, and not the value."""

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Array:
        random = Randomness(key, self._first_array)
        draws = random.index(self.num_draws, sample_shape)
        parts: Any = self.parts[draws]
        if self.effects is not None:
            parts = self.effects.apart(parts, draws)
            parts = replace(parts, log_mean=parts.log_mean + self.effects.redrawn(draws, random))
        return parts.sample(random.key())


@dataclass(frozen=True, eq=False, repr=False)
class EventCount(Events):
    """A negative binomial count, of variance mean + dispersion mean^2, plus U(-1/2, 1/2)."""

    recording: ClassVar[Recording] = Recording(low=0.0, step=1.0)

    log_mean: Array
    dispersion: Array

    def recorded_moments(self) -> tuple[Array, Array]:
        mean = self.mean()
        return mean, mean + self.dispersion * mean**2

    def mean(self) -> Array:
        return namespaces(self.log_mean)[0].exp(self.log_mean)

    def variance(self) -> Array:
        return self.recorded_moments()[1] + 1 / 12

    def log_prob(self, y: Any) -> Array:
        """With r = 1 / dispersion, and c the remainder of Stirling's formula, log P(k) is

            (k + r) log((k + r) / (mean + r)) - k log(k / mean) - log(1 + k / r) / 2
                + c(k + r) - c(r) - c(k) - log(2 pi k) / 2.

        The usual form subtracts large log-gammas, which float32 cannot do (Loader, 2000).
        """
        y, log_mean, dispersion = self.with_fields(y)
        xp, _ = namespaces(y)
        k, r, mean = xp.maximum(xp.floor(y + 0.5), 0), 1 / dispersion, xp.exp(log_mean)
        change, some = (k - mean) / (mean + r), xp.maximum(k, 1)
        log_ratio = xp.where(
            change > -0.5, xp.log1p(xp.maximum(change, -0.5)), xp.log((k + r) / (mean + r))
        )
        remainders = _remainder(k + r) - _remainder(r) - _remainder(some)
        widths = (xp.log1p(k / r) + xp.log(some)) / 2 + HALF_LOG_TWO_PI
        log_mass = (k + r) * log_ratio - k * (xp.log(some) - log_mean)
        return xp.where(y < -0.5, -xp.inf, log_mass + xp.where(k > 0, remainders - widths, 0))

    def _tail(self, y: Array, above: bool) -> Array:
        y, log_mean, dispersion = self._paired(np.clip(y, -0.5, 1e300))
        k, odds, r = np.floor(y + 0.5), dispersion * np.exp(log_mean), 1 / dispersion
        passed, mass = y + 0.5 - k, np.exp(self.log_prob(y))
        if above:
            return scipy.special.betainc(k + 1, r, odds / (1 + odds)) + (1 - passed) * mass
        fewer = scipy.special.betainc(r, np.maximum(k, 1), 1 / (1 + odds)) * (k > 0)
        return np.minimum(fewer + passed * mass, 1)

    def _log_smooth_tail(self, y: Array, above: bool) -> Array:
        y, log_mean, dispersion = self._paired(y)
        xp, _ = namespaces(y)
        counted = xp.maximum(y + 0.5, 0.5)
        score = _cube_root_score(xp.log(counted) - log_mean, dispersion, 1 / counted)
        return log_normal_cdf(-score if above else score)

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Array:
        generator, shape = numpy_generator(key), (*sample_shape, *self.shape)
        rate = generator.gamma(1 / self.dispersion, self.dispersion * self.mean(), shape)
        count = generator.poisson(np.minimum(rate, _LARGEST_POISSON_MEAN))
        return count + generator.uniform(-0.5, 0.5, shape)


@dataclass(frozen=True, eq=False, repr=False)
class EventAmount(Events):
    """The sum of a Poisson number of amounts. A sum of none is spread over (-1, 0].

    Any other is Gamma. With n = mean / size events expected, its squared coefficient of variation
    is that of such a sum, (1 - exp(-n)) (1 + (1 + spread) / n) - 1, plus the dispersion.

    Attributes:
        log_size, spread: Of one amount: its log mean, and its squared coefficient of variation.
    """

    recording: ClassVar[Recording] = Recording(low=0.0)

    log_mean: Array
    dispersion: Array
    log_size: Array
    spread: Array

    def _parts(self, y: Array) -> tuple[Array, ...]:
        """`y`, n, the chance of some event, and the Gamma's log mean and shape; in one shape."""
        y, log_mean, dispersion, log_size, spread = self._paired(y)
        xp, _ = namespaces(y)
        expected = xp.exp(xp.clip(log_mean - log_size, -40, 40))
        some = -xp.expm1(-expected)
        relative = some * (1 + spread) / expected - xp.exp(-expected) + dispersion
        return y, expected, some, log_mean - xp.log(some), 1 / relative

    def recorded_moments(self) -> tuple[Array, Array]:
        _, expected, some, _, shape = self._parts(self.log_mean)
        mean = np.exp(self.log_mean)
        return mean, mean**2 * (1 / shape + np.exp(-expected)) / some

    def mean(self) -> Array:
        return np.exp(self.log_mean) - self.cdf(0.0) / 2

    def variance(self) -> Array:
        mean, variance = self.recorded_moments()
        none = self.cdf(0.0)
        return variance + none * (mean + 1 / 3 - none / 4)

    def log_prob(self, y: Any) -> Array:
        y, expected, some, log_mean, shape = self._parts(self._argument(y))
        xp, _ = namespaces(y)
        log_y = xp.log(xp.where(y > 0, y, 1))
        gap = xp.where(y > 0, log_y - log_mean, 0)
        height = xp.log(shape) / 2 - HALF_LOG_TWO_PI - _remainder(shape)
        density = xp.log(some) + shape * (gap - xp.expm1(gap)) - log_y + height
        return xp.where(y > 0, density, xp.where(y > -1, -expected, -xp.inf))

    def _tail(self, y: Array, above: bool) -> Array:
        y, expected, some, log_mean, shape = self._parts(y)
        scaled, none = shape * np.maximum(y, 0) / np.exp(log_mean), np.exp(-expected)
        if above:
            return none * np.clip(-y, 0, 1) + some * scipy.special.gammaincc(shape, scaled)
        return none * np.clip(y + 1, 0, 1) + some * scipy.special.gammainc(shape, scaled)

    def _log_smooth_tail(self, y: Array, above: bool) -> Array:
        y, expected, some, log_mean, shape = self._parts(y)
        xp, _ = namespaces(y)
        score = _cube_root_score(xp.log(xp.maximum(y, _TINY)) - log_mean, 1 / shape, 0.0)
        tail = xp.log(some) + log_normal_cdf(-score if above else score)
        return tail if above else xp.logaddexp(-expected, tail)

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Array:
        generator = numpy_generator(key)
        level, _, some, log_mean, shape = self._parts(generator.random(sample_shape + self.shape))
        amounts = generator.gamma(shape, np.exp(log_mean) / shape)
        return np.where(level < some, amounts, -generator.random(level.shape))


def _remainder(x: Array) -> Array:
    """log Gamma(x) less Stirling's (x - 1/2) log x - x + log(2 pi) / 2."""
    xp, special = namespaces(x)
    small, r = xp.minimum(x, _SERIES_FROM), 1 / xp.maximum(x, _SERIES_FROM)
    direct = special.gammaln(small) - (small - 0.5) * xp.log(small) + small - HALF_LOG_TWO_PI
    return xp.where(x < _SERIES_FROM, direct, (1 / 12 - (1 / 360 - r**2 / 1260) * r**2) * r)


def _cube_root_score(log_ratio: Array, upper: Array, lower: Array) -> Array:
    """The normal score of a ratio of two Gamma variables of mean 1, with these variances.

    The cube root of each is nearly Gaussian (Wilson and Hilferty, 1931; Paulson, 1942).
    """
    xp, _ = namespaces(log_ratio)
    root = xp.exp(log_ratio / 3)
    return ((1 - lower / 9) * root - (1 - upper / 9)) / xp.sqrt((upper + lower * root**2) / 9)
