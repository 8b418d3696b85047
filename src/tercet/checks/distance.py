"""The total-variation distance between two predictives."""

from typing import Any

import numpy as np
from scipy import special

from tercet.checks import observations
from tercet.errors import TercetError
from tercet.predictive import Predictive

_PROBES = special.ndtr(np.arange(-5.75, 5.6, 0.25))
_BISECTIONS = 12
_BLOCK = 500_000  # array elements in flight


def total_variation(p: Predictive, q: Predictive) -> np.ndarray:
    """Half the integral of |p - q|, for each row: the most they differ on any event's chance.

    The densities' crossings are found on a grid that is as fine as the narrowest component
    nearby. Between crossings the integral is a difference of exact cdfs.

    >>> from tercet.predictive import Gaussian
    >>> round(float(total_variation(Gaussian(0.0, 1.0), Gaussian(1.0, 1.0))), 4)
    0.3829
    """
    p, q = observations.proper("p", p), observations.proper("q", q)
    if p.shape != q.shape:
        raise TercetError(f"p and q must describe the same rows; got shapes {p.shape}, {q.shape}")
    result = np.empty((1, *p.shape))
    draws = p.components().shape[0] + q.components().shape[0]
    step = max(1, _BLOCK // (draws * len(_PROBES)))
    for start in range(0, result.size, step):
        index = np.unravel_index(np.arange(start, min(start + step, result.size)), result.shape)
        result[index] = _distance(p[None][index], q[None][index], max(1, _BLOCK // draws))
    return result[0]


def _distance(p: Predictive, q: Predictive, block: int) -> np.ndarray:
    def both(method: str, rows: np.ndarray, y: np.ndarray) -> Any:
        pieces = np.array_split(np.arange(len(y)), len(y) // block + 1)
        return [
            np.concatenate([getattr(dist[rows[piece]], method)(y[piece]) for piece in pieces])
            for dist in (p, q)
        ]

    points = np.sort(np.concatenate([_grid(p), _grid(q)]).T, axis=1)
    distinct = np.diff(points, axis=1, prepend=-np.inf) > 0
    rows, y = np.nonzero(distinct)[0], points[distinct]
    above = np.greater(*both("log_prob", rows, y))

    cell = np.flatnonzero((above[:-1] != above[1:]) & (rows[:-1] == rows[1:]))
    rows, low, high, falling = rows[cell], y[cell], y[cell + 1], above[cell]
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        before = np.greater(*both("log_prob", rows, middle)) == falling
        low, high = np.where(before, middle, low), np.where(before, high, middle)
    # P(A) - Q(A) for the set A on which p is the greater, as a sum over A's end points.
    gaps = np.subtract(*both("cdf", rows, (low + high) / 2))
    return np.bincount(rows, np.where(falling, gaps, -gaps), p.shape[0]).clip(0, 1)


def _grid(dist: Predictive) -> np.ndarray:
    """Every component's quantiles, `(points, rows)`, rounded so that like components share them."""
    parts = dist.components()
    quantiles = parts.quantile(np.broadcast_to(_PROBES[:, None, None], _PROBES.shape + parts.shape))
    spacing = np.ldexp(1.0, np.frexp(np.diff(quantiles, axis=0))[1])
    return (np.rint(quantiles[1:] / spacing) * spacing).reshape(-1, dist.shape[0])
