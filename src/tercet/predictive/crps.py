"""The CRPS where it has no closed form: the integral over t of (F(t) - 1[t >= y])^2."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import scipy.special

from tercet.predictive.numerics import Array, gauss_legendre, in_jax, namespaces

# Panels end at these normal scores, so F changes little in each, and is smooth enough for 5 nodes.
_SCORES = np.array([0.4, 0.8, 1.2, 1.6, 2.0, 2.5, 3.0, 4.0, 6.0])
_LEVELS = scipy.special.ndtr(np.r_[-_SCORES[::-1], 0, _SCORES]).tolist()
_NODES, _WEIGHTS = gauss_legendre(5)


def panel_edges(quantile: Callable[[Array], Array]) -> Array:
    """Quantiles from one far tail to the other, along a new first axis. The middle one is 50%."""
    middle = quantile(0.5)
    xp, _ = namespaces(middle)
    levels = np.reshape(_LEVELS, (-1, *[1] * middle.ndim))
    if in_jax(middle):
        levels = np.minimum(levels, 1 - np.finfo(middle.dtype).eps)
    return quantile(xp.broadcast_to(levels, (len(levels), *middle.shape)))


def crps_by_quadrature(
    cdf: Callable[[Array], Array],
    edges: Array,
    y: Array,
    without: tuple[Array, Array] | None = None,
) -> Array:
    """Gauss-Legendre quadrature between `edges`, with the panel that holds `y` split there.

    Args:
        without: a stretch of t to leave out, for the caller to sum by itself.
    """
    xp, _ = namespaces(y)
    ends = [xp.broadcast_to(edge, y.shape) for edge in (*edges, *(without or ()))]
    ends = xp.sort(xp.stack([*ends, y]), axis=0)

    def panel(start: Array, stop: Array) -> Array:
        heights = sum(
            weight * (cdf(start + node * (stop - start)) - (start >= y)) ** 2
            for node, weight in zip(_NODES.tolist(), _WEIGHTS.tolist(), strict=True)
        )
        counted = True if without is None else (stop <= without[0]) | (start >= without[1])
        return counted * heights * (stop - start)

    if in_jax(y):
        import jax

        return jax.vmap(panel)(ends[:-1], ends[1:]).sum(axis=0)
    # One panel at a time, since a cdf may hold hundreds of components for each value.
    return sum(panel(start, stop) for start, stop in pairwise(ends))
