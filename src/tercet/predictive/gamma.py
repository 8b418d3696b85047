"""The Gamma distribution, which the variance stage fits to squared residuals."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from tercet.predictive.base import Predictive
from tercet.predictive.gaussian import HALF_LOG_TWO_PI
from tercet.predictive.numerics import Array, Key, bisect, in_jax, namespaces, numpy_generator


@dataclass(frozen=True, eq=False, repr=False)
class Gamma(Predictive):
    """Gamma distributions with mean `concentration / rate`.

    >>> float(Gamma(2.0, 4.0).mean())
    0.5
    """

    concentration: Array
    rate: Array

    def __post_init__(self) -> None:
        self._align_fields()

    def mean(self) -> Array:
        return self.concentration / self.rate

    def variance(self) -> Array:
        return self.mean() / self.rate

    def log_prob(self, y: Any) -> Array:
        y, shape, rate = self._paired(self._argument(y))
        xp, special = namespaces(y)
        scaled = rate * xp.abs(y)
        density = xp.log(rate) + special.xlogy(shape - 1, scaled) - scaled - _log_gamma(shape)
        return xp.where(y < 0, -xp.inf, density)

    def cdf(self, y: Any) -> Array:
        y, shape, rate = self._paired(self._argument(y))
        xp, special = namespaces(y)
        return special.gammainc(shape, rate * xp.maximum(y, 0))

    def log_survival(self, y: Any) -> Array:
        y, shape, rate = self._paired(self._argument(y))
        xp, special = namespaces(y)
        return xp.log(special.gammaincc(shape, rate * xp.maximum(y, 0)))

    def quantile(self, p: Any) -> Array:
        p, shape, rate = self._paired(self._probability(p))
        _, special = namespaces(p)
        if not in_jax(p):
            return special.gammaincinv(shape, p) / rate
        # Search in logs: small concentrations put their quantiles extremely near zero.
        low = jnp.full_like(shape, math.log(jnp.finfo(shape.dtype).tiny))
        high = jnp.log(shape + 10 * jnp.sqrt(shape) + 50)
        root = bisect(lambda log_y: special.gammainc(shape, jnp.exp(log_y)) - p, low, high)
        return jnp.where(p == 1, jnp.inf, jnp.exp(root) / rate)

    def crps(self, y: Any) -> Array:
        y, shape, rate = self._paired(self._argument(y))
        xp, special = namespaces(y)
        scaled = rate * xp.maximum(y, 0)
        below, below_next = special.gammainc(shape, scaled), special.gammainc(shape + 1, scaled)
        spread = xp.exp(special.gammaln(shape + 0.5) - special.gammaln(shape)) / math.sqrt(math.pi)
        return y * (2 * below - 1) - (shape * (2 * below_next - 1) + spread) / rate

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Array:
        shape = (*sample_shape, *self.shape)
        if in_jax(self.rate) or isinstance(key, jax.core.Tracer):
            unit = jax.random.gamma(key, jnp.broadcast_to(self.concentration, shape))
            return unit / jnp.broadcast_to(self.rate, shape)
        return numpy_generator(key).gamma(self.concentration, 1 / self.rate, shape)


def _log_gamma(x: Array) -> Array:
    """In float32, Stirling's series at x + 4. XLA's own, and its derivative, are slow on a CPU."""
    if x.dtype != jnp.float32:
        return namespaces(x)[1].gammaln(x)
    z = x + 4
    series = (1 / 12 - (1 / 360 - 1 / 1260 / z**2) / z**2) / z
    steps_down = jnp.log(x / z * ((x + 1) / z) * ((x + 2) / z) * ((x + 3) / z))
    return (x - 0.5) * jnp.log(z) - z + HALF_LOG_TWO_PI + series - steps_down
