"""The total-variation distance between two predictives."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import special

from tercet.checks import observations
from tercet.errors import TercetError
from tercet.predictive import Predictive, Recorded, Recording
from tercet.predictive.layers import kinds, simple_parts, unrecorded

_PROBES = special.ndtr(np.arange(-5.75, 5.6, 0.25))
_BISECTIONS = 12
_BLOCK = 500_000  # array elements in flight

Measure = Callable[[Predictive, np.ndarray], np.ndarray]


def total_variation(p: Predictive, q: Predictive) -> np.ndarray:
    """Half the integral of |p - q|, for each row: the most they differ on any event's chance.

    The line is cut where the densities cross, and on both sides of each bound. One of the two is
    then the greater throughout each piece, and the distance is half the sum of |P - Q| over the
    pieces, from exact cdfs. Rounded targets must have the same steps in `p` and `q`.
    A mixture of few draws is lumpy, which raises its distance from a smooth distribution.

    >>> from tercet.predictive import Gaussian
    >>> round(float(total_variation(Gaussian(0.0, 1.0), Gaussian(1.0, 1.0))), 4)
    0.3829
    """
    p, q = observations.proper("p", p), observations.proper("q", q)
    if p.shape != q.shape:
        raise TercetError(f"p and q must describe the same rows; got shapes {p.shape}, {q.shape}")
    p, q = p[None], q[None]
    result, labels = np.empty(p.shape), np.stack([kinds(p), kinds(q)], axis=-1)
    for pair in np.unique(labels.reshape(-1, 2), axis=0):
        places = np.argwhere((labels == pair).all(axis=-1))
        parts = sum(math.prod(simple_parts(each[tuple(places[0])]).shape) for each in (p, q))
        rows = max(1, _BLOCK // (parts * len(_PROBES)))
        for start in range(0, len(places), rows):
            index = tuple(places[start : start + rows].T)
            result[index] = _distance(p[index], q[index], max(1, _BLOCK // parts))
    return result[0]


def _distance(p: Predictive, q: Predictive, block: int) -> np.ndarray:
    def both(measure: Measure, rows: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
        pieces = np.array_split(np.arange(len(y)), len(y) // block + 1)
        return [np.concatenate([measure(d[rows[at]], y[at]) for at in pieces]) for d in (p, q)]

    step, count = _shared_step(p, q), p.shape[0]
    has_densities = not step or (isinstance(p, Recorded) and isinstance(q, Recorded))
    height = _log_density if has_densities else _mass_of_cell
    rows, cuts = _crossings(np.concatenate([_grid(p), _grid(q)]), partial(both, height))

    bounds = [bound for bound in {*p.bounds, *q.bounds} if math.isfinite(bound)]
    rows = np.r_[rows, np.repeat(np.arange(count), len(bounds))]
    cuts = np.r_[cuts, np.tile(bounds, count)]
    # An atom, or a cell in which the densities cross, becomes a piece of its own. A cell's edges
    # lie midway between values, where no family's rounding can matter.
    cuts = Recording(step=step, phase=unrecorded(p)[1].phase).rounded(cuts)
    rows, cuts = np.tile(rows, 2), np.r_[np.nextafter(cuts - step / 2, -np.inf), cuts + step / 2]
    order = np.lexsort([cuts, rows])
    rows, cuts = rows[order], cuts[order]

    gaps = np.subtract(*both(lambda dist, y: dist.cdf(y), rows, cuts))
    is_first, is_last = np.diff(rows, prepend=-1) > 0, np.diff(rows, append=count) > 0
    pieces = abs(gaps - np.where(is_first, 0, np.roll(gaps, 1))) + is_last * abs(gaps)
    return (np.bincount(rows, pieces, count) / 2).clip(0, 1)


def _shared_step(p: Predictive, q: Predictive) -> float:
    if p.step != q.step or unrecorded(p)[1].phase != unrecorded(q)[1].phase:
        raise TercetError(
            "p and q must be rounded to the same values, or neither rounded; "
            f"got steps of {p.step:g} and {q.step:g}"
        )
    return p.step


def _crossings(
    grid: np.ndarray, heights: Callable[[np.ndarray, np.ndarray], list[np.ndarray]]
) -> tuple[np.ndarray, np.ndarray]:
    """The row and the place of each change in which of two `heights(rows, y)` is the greater."""
    points = np.sort(grid.T, axis=1)
    distinct = np.diff(points, axis=1, prepend=-np.inf) > 0
    rows, y = np.nonzero(distinct)[0], points[distinct]
    above = np.greater(*heights(rows, y))

    cell = np.flatnonzero((above[:-1] != above[1:]) & (rows[:-1] == rows[1:]))
    rows, low, high, falling = rows[cell], y[cell], y[cell + 1], above[cell]
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        before = np.greater(*heights(rows, middle)) == falling
        low, high = np.where(before, middle, low), np.where(before, high, middle)
    return rows, (low + high) / 2


def _log_density(dist: Predictive, y: np.ndarray) -> np.ndarray:
    """That of the target before it is clipped or rounded."""
    latent, recording = unrecorded(dist)
    inside = np.isfinite(recording.latent(y))
    y = np.where(inside, y, recording.warp.inverse(np.zeros(())))
    density = latent.log_prob(recording.warp.forward(y)) + recording.warp.log_slope(y)
    return np.where(inside, density, -np.inf)


def _mass_of_cell(dist: Predictive, y: np.ndarray) -> np.ndarray:
    return dist.cdf(y + dist.step / 2) - dist.cdf(y - dist.step / 2)


def _grid(dist: Predictive) -> np.ndarray:
    """Every simple part's quantiles, `(points, rows)`, rounded so that like parts share them."""
    parts = simple_parts(dist)
    probes = _PROBES.reshape(-1, *[1] * len(parts.shape))
    quantiles = parts.quantile(np.broadcast_to(probes, _PROBES.shape + parts.shape))
    spacing = np.ldexp(1.0, np.frexp(np.diff(quantiles, axis=0))[1])
    shared = (np.rint(quantiles[1:] / spacing) * spacing).reshape(-1, dist.shape[0])
    return unrecorded(dist)[1].warp.inverse(shared)
