"""The Gamma distribution, which the variance stage fits to squared residuals."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tercet.predictive.base import Predictive
from tercet.predictive.numerics import (
    HALF_LOG_TWO_PI,
    Array,
    Key,
    bisect,
    in_jax,
    is_traced,
    jax_key,
    namespaces,
    numpy_generator,
)


@dataclass(frozen=True, eq=False, repr=False)
class Gamma(Predictive):
    """Gamma distributions with mean `concentration / rate`.

    >>> float(Gamma(2.0, 4.0).mean())
    0.5
    """

    concentration: Array
    rate: Array

    def mean(self) -> Array:
        return self.concentration / self.rate

    def variance(self) -> Array:
        return self.mean() / self.rate

    def log_prob(self, y: Any) -> Array:
        y, shape, rate = self.with_fields(y)
        xp, special = namespaces(y)
        scaled = rate * xp.abs(y)
        density = xp.log(rate) + special.xlogy(shape - 1, scaled) - scaled - _log_gamma(shape)
        return xp.where(y < 0, -xp.inf, density)

    def cdf(self, y: Any) -> Array:
        y, shape, rate = self.with_fields(y)
        xp, special = namespaces(y)
        return special.gammainc(shape, rate * xp.maximum(y, 0))

    def log_survival(self, y: Any) -> Array:
        y, shape, rate = self.with_fields(y)
        xp, special = namespaces(y)
        return xp.log(special.gammaincc(shape, rate * xp.maximum(y, 0)))

    def quantile(self, p: Any) -> Array:
        p, shape, rate = self._paired(self._probability(p))
        xp, special = namespaces(p)
        if not in_jax(p):
            return special.gammaincinv(shape, p) / rate
        # Search in logs: small concentrations put their quantiles extremely near zero.
        low = xp.full_like(shape, math.log(xp.finfo(shape.dtype).tiny))
        high = xp.log(shape + 10 * xp.sqrt(shape) + 50)
        root = bisect(lambda log_y: special.gammainc(shape, xp.exp(log_y)) - p, low, high)
        return xp.where(p == 1, xp.inf, xp.exp(root) / rate)

    def crps(self, y: Any) -> Array:
        y, shape, rate = self.with_fields(y)
        xp, special = namespaces(y)
        scaled = rate * xp.maximum(y, 0)
        below, below_next = special.gammainc(shape, scaled), special.gammainc(shape + 1, scaled)
        spread = xp.exp(special.gammaln(shape + 0.5) - special.gammaln(shape)) / math.sqrt(math.pi)
        return y * (2 * below - 1) - (shape * (2 * below_next - 1) + spread) / rate

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Array:
        shape = (*sample_shape, *self.shape)
        if in_jax(self.rate) or is_traced(key):
            import jax

            concentration = jax.numpy.broadcast_to(self.concentration, shape)
            standard = jax.random.gamma(jax_key(key), concentration)
            return standard / jax.numpy.broadcast_to(self.rate, shape)
        return numpy_generator(key).gamma(self.concentration, 1 / self.rate, shape)


def _log_gamma(x: Array) -> Array:
    """In float32, Stirling's series at x + 4. XLA's own, and its derivative, are slow on a CPU."""
    xp, special = namespaces(x)
    if x.dtype != np.float32:
        return special.gammaln(x)
    z = x + 4
    r = 1 / z  # the only division, as each is compiled apart from its neighbours
    series = (1 / 12 - (1 / 360 - 1 / 1260 * r**2) * r**2) * r
    steps_down = xp.log(x * r * ((x + 1) * r) * ((x + 2) * r) * ((x + 3) * r))
    return (x - 0.5) * xp.log(z) - z + HALF_LOG_TWO_PI + series - steps_down
