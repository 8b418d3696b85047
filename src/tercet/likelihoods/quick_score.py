"""The log score of a mixture of Gaussians, in the form that a sampler takes at every step.

It equals `Observation.log_score` of that mixture, and a test holds it to that. Points, cells and
half lines share one formula here, a row takes one logarithm, and the slopes are written out, which
makes it several times quicker to compile and to run.

Take a part with weight w, centre b and sd s. In its sds, the stretch runs from `near` to `far`, on
the side of the centre where most of it lies. With Q the upper tail of the standard normal,

    m = w (Q(near) - Q(far)),    score = log(sum of m over the parts / the cell's width),

    s dm/db = +-w (phi(near) - phi(far)),    s dm/ds = w (near phi(near) - far phi(far)).
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tercet.likelihoods.base import Outputs
from tercet.predictive.normal_mass import tail_factors
from tercet.predictive.numerics import Array, in_jax, namespaces
from tercet.predictive.observation import Observation

_NARROW_CELL = 0.03  # the log density changes by less across a cell that is scored as a point
_ENDLESS = 1e15  # in sds: as far as infinity for any mass, and its square still fits float32
_ROOT_TWO_PI = math.sqrt(2 * math.pi)

ScoreAndSlopes = Callable[[Outputs, Observation], tuple[Array, Outputs]]
"""From flat arrays to each target's score, and its derivative by each of the outputs."""


class PartSlopes(NamedTuple):
    """The score's derivatives by each part's log w, by its centre in its sds, and by its log s."""

    by_log_weight: Array
    by_centre: Array
    by_log_sd: Array


def is_sampled(outputs: Outputs) -> bool:
    """Whether they are in JAX's float32. The series for Q has no more digits than that."""
    return in_jax(outputs.mean) and outputs.mean.dtype == np.float32


def score_by(function: ScoreAndSlopes, outputs: Outputs, seen: Observation) -> Array:
    """The score that `function` gives, with the slopes that it gives as JAX's derivative."""
    import jax

    size = outputs.mean.shape

    def flat(array: Array) -> Array:
        leading = array.shape[: max(0, array.ndim - len(size))]
        return jax.numpy.broadcast_to(array, (*leading, *size)).reshape(*leading, -1)

    @jax.custom_jvp
    def score(outputs: Outputs, seen: Observation) -> Array:
        return function(outputs, seen)[0]

    @score.defjvp
    def with_change(at: tuple[Outputs, Observation], moves: tuple[Outputs, Observation]) -> Array:
        value, slopes = function(*at)
        by_mean, by_variance, by_shape = jax.tree.map(operator.mul, slopes, moves[0])
        return value, by_mean + by_variance + (0 if by_shape is None else by_shape.sum(axis=0))

    return score(*jax.tree.map(flat, (outputs, seen))).reshape(size)


def over_parts(operation: Callable[[Array, Array], Array], array: Array) -> Array:
    """Reduce along the first axis, and keep it. XLA does not vectorise along a short one."""
    return functools.reduce(operation, namespaces(array)[0].split(array, len(array)))


def score_of_parts(
    weights: Array, centres: Array, sds: Array, seen: Observation
) -> tuple[Array, PartSlopes]:
    """The first three are shaped `(parts, targets)`.

    Densities and masses are kept in range by the factor exp(closest^2 / 2), where `closest` is the
    least distance from any part's centre to the stretch.
    """
    xp, _ = namespaces(centres)
    per_sd = 1 / sds
    z = (seen.value[None] - centres) * per_sd
    if seen.side is None and seen.width is None:
        closest = over_parts(xp.minimum, abs(z))
        each = _of_points(_density(z, closest) * per_sd, z)
    else:
        closest, each = _of_stretches(z, per_sd, seen)
    total = over_parts(operator.add, weights * each.by_log_weight)
    score, share = xp.log(total / _ROOT_TWO_PI) - closest**2 / 2, weights / total
    return score[0], PartSlopes(*(share * slope for slope in each))


def _density(z: Array, closest: Array) -> Array:
    return namespaces(z)[0].exp((closest - z) * (closest + z) / 2)


def _of_points(density: Array, z: Array) -> PartSlopes:
    return PartSlopes(density, density * z, density * (z * z - 1))


def _of_stretches(z: Array, per_sd: Array, seen: Observation) -> tuple[Array, PartSlopes]:
    xp, _ = namespaces(z)
    side = 0 if seen.side is None else seen.side[None].astype(z.dtype)
    width = xp.where(side == 0, 0.0 if seen.width is None else seen.width[None], 0)
    sign, half = xp.where(side == 0, xp.where(z < 0, -1.0, 1.0), side), width / 2 * per_sd
    near, far = sign * z - half, xp.where(side == 0, sign * z + half, _ENDLESS)
    closest = over_parts(xp.minimum, xp.maximum(near, 0))

    def density_and_tail(end: Array) -> tuple[Array, Array]:
        density, (factor, exponent) = _density(end, closest), tail_factors(abs(end))
        return density, density * factor * xp.exp(exponent) * _ROOT_TWO_PI

    (at_near, past_near), (at_far, past_far) = density_and_tail(near), density_and_tail(far)
    mass = xp.where(near < 0, _ROOT_TWO_PI - past_near, past_near) - past_far
    wide = mass, sign * (at_near - at_far), near * at_near - far * at_far
    narrow = _of_points((at_near + at_far) / 2 * per_sd, z)
    is_narrow, per_width = (far - near) * (1 + far) < _NARROW_CELL, 1 / xp.where(width, width, 1)
    pairs = zip(narrow, wide, strict=True)
    return closest, PartSlopes(*(xp.where(is_narrow, a, b * per_width) for a, b in pairs))
