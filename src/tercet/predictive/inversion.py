"""The quantiles of a distribution that has only a cdf and a density."""

import math
from typing import Any

import numpy as np
import scipy.special

from tercet.predictive.numerics import HALF_LOG_TWO_PI, Array, bisect, in_jax, namespaces

_MOST_STEPS = 200  # bisection alone exhausts float64 in fewer
_LAST_STEP = 1e-7  # in normal scores: Newton's error after such a step is about its square
ROUGH_LAST_STEP = 0.3
_FEW_QUANTILES = 64  # are sought together, since a step then costs little but its calls
_FAR_UPPER_TAIL = 1e-6  # beyond it, 1 - cdf has too few digits


def invert_cdf(dist: Any, p: Array, last_step: float = _LAST_STEP) -> Array:
    """The y at which `dist.cdf(y) = p`, for `p` of the distribution's shape or stacks of such."""
    xp, _ = namespaces(p)
    if p.ndim > len(dist.shape):
        if in_jax(p):
            import jax

            return jax.vmap(lambda one: invert_cdf(dist, one))(p)
        if 0 < p.size <= _FEW_QUANTILES:
            repeated = dist[None][_places(dist.shape, p.size)]
            return invert_cdf(repeated, p.ravel(), last_step).reshape(p.shape)
        return np.stack([invert_cdf(dist, one, last_step) for one in p])
    lowest, highest = dist._mass_at_infinity() or (0.0, 0.0)
    is_lowest, is_highest = p <= lowest, (p > 1 - highest) | (p == 1)
    inner = xp.where(is_lowest | is_highest, (1 + lowest - highest) / 2, p)
    low, guess, high = dist._quantile_bracket(inner)
    if in_jax(p):
        root = bisect(lambda y: dist.cdf(y) - inner, low, high)
    else:
        flat = dist if p.ndim == 1 else dist[None][_places(p.shape, p.size)]
        root = _newton(flat, last_step, *map(np.ravel, (inner, low, guess, high))).reshape(p.shape)
    return xp.where(is_lowest, -xp.inf, xp.where(is_highest, xp.inf, root))


def _places(shape: tuple[int, ...], count: int) -> tuple[np.ndarray, ...]:
    """An index into `(1, *shape)` that goes through its entries, again and again."""
    return np.unravel_index(np.arange(count) % max(1, math.prod(shape)), (1, *shape))


def _newton(
    dist: Any, last_step: float, p: np.ndarray, low: Array, y: Array, high: Array
) -> np.ndarray:
    """Newton's method on the normal score of the cdf, which for a mixture is nearly a line.

    A step that would leave the bracket, or that follows one which gained little, bisects instead.
    """
    roots, rows = np.empty(len(p)), np.arange(len(p))
    goal, last_miss = scipy.special.ndtri(p), np.inf
    for _ in range(_MOST_STEPS):
        with np.errstate(all="ignore"):  # between modes the density vanishes, and a step is NaN
            score = scipy.special.ndtri(np.minimum(dist.cdf(y), 1))
            if (far := 1 - p < _FAR_UPPER_TAIL).any():
                score = np.where(far, -scipy.special.ndtri_exp(dist.log_survival(y)), score)
            miss = score - goal
            step = miss * np.exp(-(score**2) / 2 - HALF_LOG_TWO_PI - dist.log_prob(y))
        low, high = np.where(miss < 0, y, low), np.where(miss < 0, high, y)
        inside = (low <= y - step) & (y - step <= high)
        arrived = (abs(miss) < last_step) & (inside | (miss == 0))
        middle = (low + high) / 2
        y = np.where(inside & (arrived | (abs(miss) < last_miss / 2)), y - step, middle)
        roots[rows], last_miss = y, abs(miss)
        going = ~arrived & (low < middle) & (middle < high)
        if not going.any():
            break
        if not going.all():
            dist = dist[np.flatnonzero(going)]
            rows, p, goal, last_miss = rows[going], p[going], goal[going], last_miss[going]
            low, y, high = low[going], y[going], high[going]
    return roots
