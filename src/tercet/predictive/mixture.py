"""The posterior predictive: an equal-weight mixture of Gaussians, one per draw."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special

from tercet.errors import TercetError
from tercet.predictive.base import Predictive
from tercet.predictive.gaussian import HALF_LOG_TWO_PI, Gaussian, expected_magnitude
from tercet.predictive.numerics import (
    Array,
    Key,
    as_array,
    bisect,
    in_jax,
    namespaces,
    numpy_generator,
)


@dataclass(frozen=True, eq=False, repr=False)
class PosteriorPredictive(Predictive):
    """p(y) = mean over draws s of N(y; draws[s], aleatoric_variance[s]).

    Args:
        draws: each draw's mean, shaped `(S, *shape)`.
        aleatoric_variance: one variance per target, `shape`, or per draw and target, `(S, *shape)`.

    >>> dist = PosteriorPredictive([0.0, 1.0, 3.0], [1.0, 4.0, 0.25])
    >>> round(float(dist.moment_matched().aleatoric_variance), 2)
    1.75
    """

    draws: Array
    aleatoric_variance: Array

    def __post_init__(self) -> None:
        draws, variance = as_array(self.draws), as_array(self.aleatoric_variance)
        if draws.ndim == 0 or len(draws) == 0:
            raise TercetError(f"draws need a leading axis of at least one draw; got {draws.shape}")
        if variance.shape not in ((), draws.shape[1:], draws.shape):
            raise TercetError(
                f"aleatoric_variance must have shape {draws.shape[1:]} (one per target) or "
                f"{draws.shape} (one per draw and target); got {variance.shape}"
            )
        xp, _ = namespaces(draws, variance)
        if variance.shape != draws.shape:
            variance = xp.broadcast_to(variance, draws.shape[1:])
        object.__setattr__(self, "draws", xp.asarray(draws))
        object.__setattr__(self, "aleatoric_variance", xp.asarray(variance))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.draws.shape[1:])

    @property
    def num_draws(self) -> int:
        return len(self.draws)

    def __repr__(self) -> str:
        return f"PosteriorPredictive(shape={self.shape}, draws={self.num_draws})"

    def __getitem__(self, index: Any) -> Self:
        index = (slice(None), *index) if isinstance(index, tuple) else (slice(None), index)
        return type(self)(self.draws[index], self._variances()[index])

    def _variances(self) -> Array:
        return namespaces(self.draws)[0].broadcast_to(self.aleatoric_variance, self.draws.shape)

    def _against_draws(self, value: Array) -> tuple[Array, Array, Array]:
        """`value`, the means and the sds, broadcast together with the draws on the last axis."""
        xp, _ = namespaces(value)
        parts = self.components()
        loc, scale = xp.moveaxis(parts.loc, 0, -1), xp.moveaxis(parts.scale, 0, -1)
        return xp.broadcast_arrays(value[..., None], loc, scale)

    def components(self) -> Gaussian:
        return Gaussian(self.draws, self._variances() ** 0.5)

    def mean(self) -> Array:
        return self.draws.mean(axis=0)

    def variance(self) -> Array:
        return self._variances().mean(axis=0) + self.draws.var(axis=0)

    def log_prob(self, y: Any) -> Array:
        y, loc, scale = self._against_draws(self._argument(y))
        xp, special = namespaces(y)
        each = -0.5 * ((y - loc) / scale) ** 2 - xp.log(scale) - HALF_LOG_TWO_PI
        return special.logsumexp(each, axis=-1) - math.log(self.num_draws)

    def cdf(self, y: Any) -> Array:
        y, loc, scale = self._against_draws(self._argument(y))
        return namespaces(y)[1].ndtr((y - loc) / scale).mean(axis=-1)

    def log_survival(self, y: Any) -> Array:
        y, loc, scale = self._against_draws(self._argument(y))
        _, special = namespaces(y)
        each = special.log_ndtr((loc - y) / scale)
        return special.logsumexp(each, axis=-1) - math.log(self.num_draws)

    def quantile(self, p: Any) -> Array:
        p, loc, scale = self._against_draws(self._probability(p))
        xp, _ = namespaces(p)
        # Upper quantiles are lower quantiles of the mirror image, where the cdf keeps its digits.
        sign = xp.where(p > 0.5, -1.0, 1.0)
        tail = xp.minimum(p, 1 - p)[..., 0]
        centre, unit = loc.mean(axis=-1, keepdims=True), scale.mean(axis=-1, keepdims=True)
        solve = _traceable_quantile if in_jax(p) else _fast_quantile
        root = solve(xp.where(tail > 0, tail, 0.5), sign * (loc - centre) / unit, scale / unit)
        return centre[..., 0] + sign[..., 0] * unit[..., 0] * xp.where(tail > 0, root, -xp.inf)

    def crps(self, y: Any) -> Array:
        y, loc, scale = self._against_draws(self._argument(y))
        to_target = expected_magnitude(y - loc, scale).mean(axis=-1)
        spread = mean_over_pairs(
            lambda a, b: expected_magnitude(a.loc - b.loc, (a.variance() + b.variance()) ** 0.5),
            self.components(),
        )
        return to_target - namespaces(y)[0].broadcast_to(spread, to_target.shape) / 2

    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Array:
        shape = (*sample_shape, *self.shape)
        if in_jax(self.draws) or isinstance(key, jax.core.Tracer):
            choice_key, noise_key = jax.random.split(key)
            chosen: Array = jax.random.randint(choice_key, shape, 0, self.num_draws)
            noise: Array = jax.random.normal(noise_key, shape)
        else:
            generator = numpy_generator(key)
            chosen = generator.integers(self.num_draws, size=shape)
            noise = generator.standard_normal(shape)
        xp, _ = namespaces(noise)
        where = (chosen, *(xp.broadcast_to(axis, shape) for axis in np.indices(self.shape)))
        return xp.asarray(self.draws)[where] + xp.asarray(self._variances())[where] ** 0.5 * noise


def mean_over_pairs(distance: Callable[[Any, Any], Array], parts: Predictive) -> Array:
    """Average a symmetric `distance` over all pairs of draws, in memory linear in the draws."""
    count = parts.shape[0]
    if in_jax(*jax.tree.leaves(parts)):
        return jax.lax.map(lambda one: distance(one[None], parts).mean(axis=0), parts).mean(axis=0)
    total = distance(parts, parts).sum(axis=0)
    for first in range(count - 1):
        total = total + 2 * distance(parts[first : first + 1], parts[first + 1 :]).sum(axis=0)
    return total / count**2


def _bracket(p: Array, loc: Array, scale: Array) -> tuple[Array, Array]:
    # A mixture's quantile lies between the least and the greatest of its components'.
    each = loc + scale * namespaces(p)[1].ndtri(p)[..., None]
    return each.min(axis=-1) - 1e-6, each.max(axis=-1) + 1e-6


def _traceable_quantile(p: Array, loc: Array, scale: Array) -> Array:
    def excess(y: Array) -> Array:
        return jax.scipy.special.ndtr((y[..., None] - loc) / scale).mean(axis=-1) - p

    return bisect(excess, *map(jnp.asarray, _bracket(p, loc, scale)))


def _fast_quantile(p: Array, loc: Array, scale: Array) -> Array:
    from scipy.optimize.elementwise import find_root

    shape, count = np.shape(p), loc.shape[-1]
    p, loc, scale = np.ravel(p), loc.reshape(-1, count), scale.reshape(-1, count)
    goal = scipy.special.ndtri(p)

    def excess(y: Array, row: Array) -> Array:
        # On the probit scale a mixture's cdf is nearly a line, so a few steps reach the root.
        below = scipy.special.ndtr((y[..., None] - loc[row]) / scale[row]).mean(axis=-1)
        return scipy.special.ndtri(np.clip(below, 1e-300, 1 - 1e-16)) - goal[row]

    tolerances = {"xatol": 1e-13, "fatol": 1e-12}
    found = find_root(
        excess, _bracket(p, loc, scale), args=(np.arange(len(p)),), tolerances=tolerances
    )
    return found.x.reshape(shape)
