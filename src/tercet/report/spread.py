"""How much of an interval is noise, and how much is doubt, for one target of any kind.

Variances cannot tell: a rare wide part of the noise rules them and hardly touches an interval, and
a band of so many sds leaves the bounds. So everything here comes from quantiles.
"""

from typing import NamedTuple

import numpy as np

from tercet.predictive import Predictive, Recording
from tercet.predictive.layers import by_kind, unrecorded

_LEAST_TAIL = 1e-9
_FAR = 1e300  # stands for a hurdle's infinity, so that a median of two is never NaN
_VALLEY_CELLS = 32
# A valley has less than this share of the density of both its modes, and of the interval's average.
_VALLEY_DEPTH = 0.1
_VALLEY_WIDTH = 0.125  # the least share of the interval that is worth drawing


class Widths(NamedTuple):
    """Each row's interval.

    Attributes:
        total: Its width after any warp, or the widest would merely be those of large targets.
        doubt: The share of its width that would go with the doubt.
        draws: How many posterior draws the predictive has.
    """

    total: np.ndarray
    doubt: np.ndarray
    draws: int


def interval_ends(dist: Predictive, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The quantiles at `levels`, `(2, n)`, and those of noise alone: the median over the draws."""
    total, (latent, recording) = dist.quantile(levels), unrecorded(dist)
    parts = latent.components()
    if parts.shape[0] > 1:
        each = parts.quantile(np.broadcast_to(levels[:, None], (2, *parts.shape)))
        with np.errstate(over="ignore"):
            noise = recording.record(np.median(each.clip(-_FAR, _FAR), axis=1))
    elif latent is dist:  # a family such as MomentMatched holds its doubt without draws
        summary, centre = dist.moment_matched(), dist.quantile(0.5)
        shrunk = (total - centre) * np.sqrt(summary.aleatoric_variance / summary.variance())
        noise = centre + Recording(step=dist.step).rounded(shrunk)
    else:
        noise = total
    return total, np.clip(noise, *total)


def widths(dist: Predictive, level: float = 0.9) -> Widths:
    total, doubt, draws = np.empty(dist.shape), np.empty(dist.shape), 1
    for own, part in by_kind(dist):
        total[own], doubt[own], draws = _widths_of_one_kind(part, level)
    return Widths(total, doubt, draws)


def _widths_of_one_kind(dist: Predictive, level: float) -> Widths:
    # Where nearly every outcome is on a bound, the interval must still reach the others.
    on_floor, on_ceiling = mass_on_bounds(dist)
    tails = np.maximum((1 - level) / 2 * (1 - np.array([on_ceiling, on_floor])), _LEAST_TAIL)
    half_cell = np.array([[-0.5], [0.5]]) * dist.step
    ends = np.array(interval_ends(dist, np.array([tails[0], 1 - tails[1]])))
    on_bound, ends = np.isin(ends[0], dist.bounds).any(axis=0), ends + half_cell
    warped = unrecorded(dist)[1].latent(ends)
    warped = warped if np.isfinite(warped).all() else ends
    # How far a bound lies from the other values after a warp is arbitrary: log(0 + c), for any c.
    total, noise = np.diff(np.where(on_bound, ends, warped), axis=1)[:, 0]
    doubt = 1 - np.divide(noise, total, out=np.ones_like(total), where=total > 0)
    return Widths(warped[0, 1] - warped[0, 0], doubt, dist.components().shape[0])


def mass_on_bounds(dist: Predictive) -> tuple[np.ndarray, np.ndarray]:
    """Each row's chance of the least value that its bounds allow, and of the greatest."""
    on_floor, on_ceiling = np.zeros((2, *dist.shape))
    for own, part in by_kind(dist):
        low, high = part.bounds
        on_floor[own] = part.cdf(low) if np.isfinite(low) else 0
        on_ceiling[own] = 1 - part.cdf_below(high) if np.isfinite(high) else 0
    return on_floor, on_ceiling


def valley(dist: Predictive, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The ends, `(2, n)`, of the emptiest stretch between two modes; NaN where there is none."""
    step = dist.step
    size = (high - low + step) / _VALLEY_CELLS
    size = np.ceil(size / step) * step if step else size
    cells = np.arange(_VALLEY_CELLS + 1)[:, None]
    edges = np.minimum(low - step / 2 + cells * size, high + step / 2)
    mass = np.diff([dist.cdf_below(edges[0]), *dist.cdf(edges[1:])], axis=0)
    lower_mode = np.minimum(np.maximum.accumulate(mass), np.maximum.accumulate(mass[::-1])[::-1])
    average = mass.sum(axis=0) / (np.diff(edges, axis=0) > 0).sum(axis=0).clip(min=1)
    depth = _VALLEY_DEPTH * np.minimum(lower_mode, average) - mass
    # A cell that is not empty starts a new run, so the empty ones of a valley share a number.
    run, rows = np.cumsum(depth <= 0, axis=0), np.arange(len(low))
    inside = (depth > 0) & (run == run[depth.argmax(axis=0), rows])
    first, count = inside.argmax(axis=0), inside.sum(axis=0)
    start, stop = edges[first, rows], edges[first + count, rows]
    return np.where(stop - start > _VALLEY_WIDTH * (high - low), [start, stop], np.nan)
