"""The values that a target can take: its step, and its bounds.

A bound is a claim about every later row. So one is believed only where rows pile up on it, or
where a fit without it expects rows past a natural limit and there are none.
"""

import math
from dataclasses import replace

import numpy as np

from tercet.errors import TercetError
from tercet.likelihoods import Log, Logit, Straightened
from tercet.predictive import Predictive
from tercet.predictive.observation import ABOVE, BELOW
from tercet.rows import Rows
from tercet.tabular.model.assumption import Assumption
from tercet.tabular.settings import Settings

_COARSE_STEPS = 30  # a target whose spread is fewer steps than this is learnt cell by cell
_COUNTED_STEPS = 5000  # whole numbers spread wider, such as prices, are amounts and not counts
_TIED_SHARE = 0.8  # a step other than 1 shows in ties: at most this share of values is distinct
_OFF_GRID = 1e-4  # in steps
_FEWEST_PILED, _LEAST_PILED_SHARE = 5, 0.005
_FEWEST_ON_A_NATURAL_LIMIT = 3
_FEWEST_BETWEEN_ATOMS = 10
_NATURAL_FLOOR, _NATURAL_CEILINGS = 0.0, (0.0, 1.0, 100.0)
# If a fit expects this many rows past a limit, finding none has a chance of 5%. Whole numbers that
# are never negative are most likely counts, and need less evidence.
_EXPECTED_PAST, _EXPECTED_NEGATIVE_COUNTS = 3.0, 0.5
# A bound has rows near it: this many, within this share of the median distance. A few far values of
# a heavy tail are no evidence.
_FEWEST_NEAR, _LEAST_NEAR_SHARE, _NEAR = 3, 0.01, 0.25


def find_support(rows: Rows, settings: Settings) -> Assumption:
    """The step, and the bounds that the rows alone show, unless the settings give them."""
    step, origin = _grid(rows.exact, settings.resolution)
    if settings.bounds == "auto":
        low, high = (_piled_bound(rows, side, step) for side in (BELOW, ABOVE))
    else:
        low, high = (_on_grid(b, side, step, origin) for b, side in _given(settings.bounds, rows))
    between = np.sum((rows.exact != low) & (rows.exact != high)) >= _FEWEST_BETWEEN_ATOMS
    at_low, at_high = (
        between and _is_inflated(rows.exact, bound, side)
        for bound, side in ((low, BELOW), (high, ABOVE))
    )
    hurdle = "both" if at_low and at_high else "low" if at_low else "high" if at_high else None
    return Assumption(low=low, high=high, hurdle=hurdle, step=step, origin=origin)


def as_trained(assumption: Assumption, y: np.ndarray) -> Assumption:
    """The same, less what no training row would notice, and so only slows the stages."""
    low = assumption.low if y.min() == assumption.low else None
    high = assumption.high if y.max() == assumption.high else None
    between = y[(y != low) & (y != high)] if assumption.hurdle else y
    is_coarse = _spread(between) <= _COARSE_STEPS * assumption.step
    return replace(assumption, low=low, high=high, step=assumption.step if is_coarse else 0.0)


def with_natural_limits(found: Assumption, rows: Rows, unbounded: Predictive) -> Assumption:
    """Add the limits that `unbounded`, a fit without them at some of the rows, shows."""
    y, low, high, half = rows.y, found.low, found.high, found.step / 2
    # A scale that wins on values near its end shows a limit, though it expects none past it.
    curve = found.warp.curve if isinstance(found.warp, Straightened) else None
    if low is None and _may_bound(_NATURAL_FLOOR, BELOW, rows):
        expected = len(y) * unbounded.cdf_below(_NATURAL_FLOOR - half).mean()
        is_count = found.step == 1 and expected >= _EXPECTED_NEGATIVE_COUNTS
        is_shown = isinstance(curve, Log | Logit) or expected >= _EXPECTED_PAST
        if is_count or (is_shown and _is_approached(_NATURAL_FLOOR, y)):
            low = _on_grid(_NATURAL_FLOOR, BELOW, found.step, found.origin)
    ceiling = next((each for each in _NATURAL_CEILINGS if y.max() <= each), None)
    # 1 and 100 are natural limits only of a share, and 0 only of what is never positive.
    if high is None and ceiling is not None and (ceiling == 0 or y.min() >= 0):
        expected = len(y) * (1 - unbounded.cdf(ceiling + half)).mean()
        is_shown = isinstance(curve, Logit) or expected >= _EXPECTED_PAST
        if is_shown and _is_approached(ceiling, y) and _may_bound(ceiling, ABOVE, rows):
            high = _on_grid(ceiling, ABOVE, found.step, found.origin)
    return replace(found, low=low, high=high)


def _may_bound(limit: float, side: int, rows: Rows) -> bool:
    """Whether no row passes the limit. One that is censored there says that the truth may."""
    past = side * (rows.y - limit)
    return bool(np.ptp(rows.y) and not ((past > 0) | ((past == 0) & (rows.side == side))).any())


def _is_approached(limit: float, y: np.ndarray) -> bool:
    distances = abs(y - limit)
    near = np.sum(distances <= _NEAR * np.median(distances))
    return bool(near >= max(_FEWEST_NEAR, _LEAST_NEAR_SHARE * len(y)))


def _grid(y: np.ndarray, resolution: float | str) -> tuple[float, float]:
    """The step, or 0, and one value on the grid."""
    levels = np.unique(y)
    if resolution != "auto":
        step = float(resolution)
        return step, float(levels[0]) if step and _is_grid(levels - levels[0], step) else 0.0
    if len(levels) < 2:
        return 0.0, 0.0
    step = float(f"{np.diff(levels).min():.6g}")
    is_tied = len(levels) <= _TIED_SHARE * len(y)
    # Two values lie on any grid, and show one only if they are whole.
    shows_grid = _is_grid(levels - levels[0], step) and (len(levels) > 2 or _is_grid(levels, 1.0))
    if is_tied and shows_grid and _spread(y) <= _COARSE_STEPS * step:
        return step, 0.0 if _is_grid(levels, step) else float(levels[0])
    is_whole = (levels == np.round(levels)).all() and abs(levels).max() < 2**40
    return 1.0 if is_whole and _spread(y) <= _COUNTED_STEPS else 0.0, 0.0


def _is_grid(values: np.ndarray, step: float) -> bool:
    return bool((abs(values / step - np.round(values / step)) < _OFF_GRID).all())


def _spread(y: np.ndarray) -> float:
    """The interquartile range of all values but the commonest, which may be an atom."""
    levels, counts = np.unique(y, return_counts=True)
    others = y[y != levels[counts.argmax()]] if len(levels) > 1 else y
    return float(np.ptp(np.quantile(others, [0.25, 0.75])))


def _end_counts(y: np.ndarray, side: int) -> tuple[float, int, int]:
    """The extreme value on this side, how many rows have it, and how many have the next."""
    levels, counts = (each[::-side] for each in np.unique(y, return_counts=True))
    return float(levels[0]), int(counts[0]), int(counts[1]) if len(counts) > 1 else 0


def _stands_out(count: int, beside: int, factor: float) -> bool:
    """Whether `count` is over `factor` times `beside` by more than chance."""
    return count > factor * beside + 2 * math.sqrt(count + beside)


def _piled_bound(rows: Rows, side: int, step: float) -> float | None:
    bound, count, beside = _end_counts(rows.exact, side)
    if not beside or (rows.side == side).any() or (side * (rows.y - bound) > 0).any():
        return None
    if bound in ((_NATURAL_FLOOR,) if side == BELOW else _NATURAL_CEILINGS):
        return bound if count >= _FEWEST_ON_A_NATURAL_LIMIT else None
    if count < max(_FEWEST_PILED, _LEAST_PILED_SHARE * len(rows.y)):
        return None
    counts_from_one = side == BELOW and bound == step == 1 and count >= beside / 2
    return bound if counts_from_one or _stands_out(count, beside, factor=1.5) else None


def _is_inflated(y: np.ndarray, bound: float | None, side: int) -> bool:
    """Whether more rows lie on the bound than the values beside it would lead one to expect."""
    end, count, beside = _end_counts(y, side)
    return end == bound and _stands_out(count, beside, factor=2)


def _given(bounds: object, rows: Rows) -> list[tuple[float | None, int]]:
    pairs = list(zip(bounds or (None, None), (BELOW, ABOVE), strict=True))  # type: ignore[call-overload]
    for bound, side in pairs:
        if bound is not None and (past := side * (rows.y - bound) > 0).any():
            raise TercetError(
                f"bounds say that no target is {'below' if side == BELOW else 'above'} {bound:g}, "
                f"but {past.sum():,} are; the first is {rows.y[past][0]:g}"
            )
    return pairs


def _on_grid(bound: float | None, side: int, step: float, origin: float) -> float | None:
    """The last possible value that does not pass `bound`."""
    if bound is None or not step:
        return bound
    recording = Assumption(step=step, origin=origin).likelihood.recording
    return (
        float(recording.on_grid(side * np.floor(side * recording.index(bound) + _OFF_GRID))) + 0.0
    )
