"""Log masses of the standard normal. A sampler takes them at every step, for counts and bounds.

In float32 they come from a short series, as JAX's own `log_ndtr` is slow to compile and to run.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from tercet.predictive.numerics import HALF_LOG_TWO_PI, Array, log_difference, namespaces

# log(erfc(x) / t) + x^2 as a polynomial in t = 1 / (1 + x / 2), highest power first. It is right
# to 1.2e-7 for all x >= 0 (Press et al., Numerical Recipes, section 6.2).
_ERFC_SERIES = (
    *(0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807),
    *(-0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223),
)
_LEAST_SCALED_MASS = 1e-18  # what is left where two tails round to the same


def log_normal_cdf(z: Array) -> Array:
    """log Phi(z)."""
    xp, special = namespaces(z)
    if z.dtype != np.float32:
        return special.log_ndtr(z)
    factor, exponent = tail_factors(xp.where(z < 0, -z, z))
    log_tail = xp.log(factor) + exponent - z * z / 2
    return xp.where(z < 0, log_tail, xp.log1p(-xp.exp(log_tail)))


def log_normal_mass(start: Array, stop: Array) -> Array:
    """log(Phi(stop) - Phi(start)), for a finite stretch whose middle is not above 0."""
    if start.dtype != np.float32:
        return log_difference(log_normal_cdf(stop), log_normal_cdf(start))
    return _log_scaled_mass()(start, stop) - _nearest(stop) ** 2 / 2


def tail_factors(z: Array) -> tuple[Array, Array]:
    """Phi(-z) = factor exp(exponent - z^2 / 2), for z >= 0."""
    t = 1 / (1 + z / math.sqrt(8))
    series: Array = _ERFC_SERIES[0]
    for coefficient in _ERFC_SERIES[1:]:
        series = series * t + coefficient
    return t / 2, series


def _nearest(stop: Array) -> Array:
    """c: the point of the stretch that is nearest to 0."""
    return namespaces(stop)[0].where(stop < 0, stop, 0)


@cache
def _log_scaled_mass() -> Any:
    """log(mass) + c^2 / 2, which stays in range far out in the tail.

    Its derivative is written out: XLA would repeat the series' own in every consumer.
    """
    import jax
    import jax.numpy as jnp

    def fall(z: Array, c: Array) -> Array:
        return (c - z) * (c + z) / 2

    @jax.custom_jvp
    def log_scaled(start: Array, stop: Array) -> Array:
        def scaled_tail(z: Array) -> Array:
            factor, exponent = tail_factors(abs(z))
            return factor * jnp.exp(exponent + fall(z, _nearest(stop)))

        below_stop = jnp.where(stop < 0, scaled_tail(stop), 1 - scaled_tail(stop))
        return jnp.log(jnp.maximum(below_stop - scaled_tail(start), _LEAST_SCALED_MASS))

    @log_scaled.defjvp
    def with_slope(ends: tuple[Array, Array], moves: tuple[Array, Array]) -> tuple[Array, Array]:
        value, c = log_scaled(*ends), _nearest(ends[1])
        at_start, at_stop = (jnp.exp(fall(z, c) - HALF_LOG_TWO_PI - value) for z in ends)
        return value, (at_stop + c) * moves[1] - at_start * moves[0]

    return log_scaled
