"""The scales on which a target's noise may be simple, and the networks' units on each."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from tercet.likelihoods import Asinh, Log, Logit, Straightened, Warp
from tercet.rows import Rows
from tercet.tabular.detecting.support import between_atoms
from tercet.tabular.encoding.scaling import weighted_moments, weighted_quantile
from tercet.tabular.model.assumption import Assumption
from tercet.terms.exposure import LEAST_DISPERSION
from tercet.terms.line import LinearBaseline

_LEAST_VARIANCE = 1e-8  # of the noise, on the networks' scale, where float32 ends
_CONSTANT_SD = 1e-9  # of a constant target's size
_LEAST_NOISE_IN_CELLS = 0.1  # an sd; less would make a cell's edges too steep for a sampler
_MARGIN = 0.02  # of the median distance from a bound: how far past it a logarithm's origin lies
# A logarithm whose origin lies further out, by these shares of the median, bends less. Most counts
# and amounts need that: a plain logarithm gives them too long a tail, and so too high a mean.
_SHIFTS = (0.125, 0.25, 0.5, 1, 2)
_SHIFT_PENALTY = 2.0  # nats in all, so that chance alone does not move the origin
_LEAST_GAIN = 0.02  # nats a row, under a straight line, for a warp to be worth a trial
_FEWEST_ROWS = 20
_ROOM_TO_GROW = 1.0  # of a series' range: how far above it the warp still curves
_MOST_REPEATED_DATES = 0.1  # of the rows of a series; with more, they are a sample at each date
_MOSTLY_PERCENT = 95  # values from 0 to 100 are taken for percentages only if some come this high


def candidate_warps(
    support: Assumption, rows: Rows, inputs: np.ndarray, ends: tuple[float, float]
) -> list[Warp | None]:
    """The plain scale, and the warp that a linear model of `inputs` likes best, if it likes any.

    A warp goes on straight beyond `ends`, the least and the greatest of all the targets.
    """
    warp = _best_warp(support, rows, inputs, ends, _linear_score)
    return [None] if warp is None else [None, warp]


def warp_of_series(
    support: Assumption, rows: Rows, inputs: np.ndarray, ends: tuple[float, float], season: int
) -> Warp | None:
    """The warp on which the changes from one date to the next are simplest, if any is.

    A network can make its noise and its seasons grow with the date on any scale, so rows at random
    cannot choose. But only a warp makes them go on growing with the level.

    Args:
        season: The steps in the shortest one, or 0. A change is then set against the season before.
    """
    order = np.lexsort([rows.time, rows.series])
    rows, inputs = rows.take(order), inputs[order]
    if np.mean(np.diff(rows.time) == 0) > _MOST_REPEATED_DATES:
        return None
    lags = [1, season] if season else [1]
    warp = _best_warp(support, rows, inputs, ends, partial(_score_of_changes, lags=lags))
    if isinstance(warp, Straightened) and not isinstance(warp.curve, Logit):
        return replace(warp, high=ends[1] + _ROOM_TO_GROW * (ends[1] - ends[0]))
    return warp


def _best_warp(
    support: Assumption,
    rows: Rows,
    inputs: np.ndarray,
    ends: tuple[float, float],
    score: Callable[[Warp | None, Rows, np.ndarray], float],
) -> Warp | None:
    y, kept = rows.y, between_atoms(support, rows.y)
    if kept.sum() < _FEWEST_ROWS or len(np.unique(y[kept])) <= 2:
        return None
    curves = _curves(support, np.r_[y, ends])
    warps: list[Warp | None] = [None, *(Straightened(curve, *ends) for curve in curves)]
    scores = np.array([score(warp, rows.take(kept), inputs[kept]) for warp in warps])
    shifted = [isinstance(curve, Log) for curve in curves[1:]]
    scores[2:] -= _SHIFT_PENALTY / kept.sum() * np.array(shifted)
    best = int(np.argmax(scores))
    return warps[best] if scores[best] > scores[0] + _LEAST_GAIN else None


def on_scale(support: Assumption, warp: Warp | None, rows: Rows) -> Assumption:
    """`support` with this warp, and with units in which the warped targets have variance 1."""
    is_value = between_atoms(support, rows.y)
    z = rows.y[is_value] if warp is None else warp.forward(rows.y[is_value])
    centre, sd = map(float, weighted_moments(z, rows.weight[is_value]))
    if np.ptp(z) == 0:
        centre, sd = float(z[0]), _CONSTANT_SD * (abs(float(z[0])) or 1)
    return replace(support, warp=warp, centre=centre, sd=sd)


def noise_floor(trained: Assumption, rows: Rows) -> float:
    """The least noise variance: without cells, that of rounding to the finest usual resolution.

    With no floor, the density would pile up on the values that a rounded target can take.
    """
    if trained.exposure is not None:
        return LEAST_DISPERSION
    rows = rows.take(between_atoms(trained, rows.y))
    levels, level_of = np.unique(trained.left_to_members(rows), return_inverse=True)
    if len(levels) == 1:
        return 1 / 12
    gaps = np.diff(levels, prepend=-np.inf, append=np.inf)
    resolution = weighted_quantile(np.minimum(gaps[1:], gaps[:-1])[level_of], 0.1, rows.weight)
    share = _LEAST_NOISE_IN_CELLS**2 if trained.step else 1 / 12
    return float(share * resolution**2 + _LEAST_VARIANCE)


def _curves(support: Assumption, y: np.ndarray) -> list[Warp]:
    def margin(distances: np.ndarray) -> float:
        """Room for the values on a bound, whose logarithm would be infinite."""
        if distances.min() > 0:
            return 0.0
        return max(support.step, _MARGIN * float(np.median(distances[distances > 0])))

    floor = 0.0 if support.low is None else min(support.low, max(0.0, support.low - support.step))
    if y.min() < floor:
        centre = float(np.median(y))
        knee = float(np.median(abs(y - centre)[y != centre]))
        return [Asinh(centre, 2 * knee)]
    least, median = margin(y - floor), float(np.median((y - floor)[y > floor]))
    shifts = [least, *(share * median for share in _SHIFTS if share * median > least)]
    curves: list[Warp] = [Log(floor - shift) for shift in shifts]
    ceiling = support.high
    if ceiling is None:
        ceiling = 1.0 if y.max() <= 1 else 100.0 if _MOSTLY_PERCENT <= y.max() <= 100 else None
    if ceiling is not None and ceiling > floor:
        curves.append(Logit(floor - margin(y - floor), ceiling + margin(ceiling - y)))
    return curves


def _linear_score(warp: Warp | None, rows: Rows, inputs: np.ndarray) -> float:
    """The mean log density of a linear model on this scale, less a constant, as Box and Cox's."""
    z = rows.y if warp is None else warp.forward(rows.y)
    centre, sd = weighted_moments(z, rows.weight)
    line = LinearBaseline.fit(inputs, (z - centre) / sd, rows.weight, _LEAST_VARIANCE)
    jacobian = 0 if warp is None else np.average(warp.log_slope(rows.y), weights=rows.weight)
    return float(jacobian - np.log(sd) - np.log(line.noise) / 2)


def _score_of_changes(warp: Warp | None, rows: Rows, inputs: np.ndarray, lags: list[int]) -> float:
    """The same for the differences at these lags within each series, whose rows are in order."""
    changes = replace(rows, y=rows.y if warp is None else warp.forward(rows.y), inputs=inputs)
    for lag in lags:
        earlier = np.flatnonzero(changes.series[lag:] == changes.series[:-lag])
        if len(earlier) < _FEWEST_ROWS:
            return 0.0
        before, after, rows = (
            changes.take(earlier),
            changes.take(earlier + lag),
            rows.take(earlier + lag),
        )
        changes = replace(after, y=after.y - before.y, inputs=after.inputs - before.inputs)
    if not np.ptp(changes.y):  # a straight line on this scale
        return np.inf
    jacobian = 0 if warp is None else np.average(warp.log_slope(rows.y), weights=rows.weight)
    return float(jacobian) + _linear_score(None, changes, changes.inputs)
