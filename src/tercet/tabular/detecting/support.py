"""The bounds of a target, and the atoms on them.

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
from tercet.tabular.detecting.steps import COARSE_STEPS, OFF_GRID, spread
from tercet.tabular.model.assumption import Assumption

_FEWEST_PILED, _LEAST_PILED_SHARE = 5, 0.005
_FEWEST_ON_A_NATURAL_LIMIT = 3
_FEWEST_BETWEEN_ATOMS = 10
_NATURAL_FLOOR, _NATURAL_CEILINGS = 0.0, (0.0, 1.0, 100.0)
# If a fit expects this many rows past a limit, finding none has a chance of 5%. Whole numbers and
# readings with a detection limit are most likely amounts if none is negative, and need less.
_EXPECTED_PAST, _EXPECTED_NEGATIVE = 3.0, 0.5
# A bound has rows near it: this many, within this share of the median distance. A few far values of
# a heavy tail are no evidence.
_FEWEST_NEAR, _LEAST_NEAR_SHARE, _NEAR = 3, 0.01, 0.25


def find_support(rows: Rows, grid: Assumption, bounds: object) -> Assumption:
    """`grid`, with the bounds that the rows alone show, unless `bounds` gives them."""
    if bounds == "auto":
        low, high = (_piled_bound(rows, side, grid.step) for side in (BELOW, ABOVE))
    else:
        low, high = (_inside(bound, side, grid) for bound, side in _given(bounds, rows))
    between = rows.exact[(rows.exact != low) & (rows.exact != high)]
    has_middle = len(between) >= _FEWEST_BETWEEN_ATOMS and np.ptp(between) > 0
    at_low, at_high = (
        has_middle and _is_inflated(rows.exact, bound, side)
        for bound, side in ((low, BELOW), (high, ABOVE))
    )
    hurdle = "both" if at_low and at_high else "low" if at_low else "high" if at_high else None
    return replace(grid, low=low, high=high, hurdle=hurdle)


def unseen_count(support: Assumption, y: np.ndarray) -> float | None:
    """The next count, if the rows show nothing but 0 and 1, and no ceiling."""
    stops_early = support.step == 1 and support.high is None and np.isin(y, (0, 1)).all()
    return float(y.max() + 1) if stops_early and y.min() == 0 else None


def between_atoms(support: Assumption, y: np.ndarray) -> np.ndarray:
    at_low = (y == support.low) & (support.hurdle in ("low", "both"))
    return ~at_low & ~((y == support.high) & (support.hurdle in ("high", "both")))


def as_trained(assumption: Assumption, y: np.ndarray) -> Assumption:
    """The same, less what no training row would notice, and so only slows the stages."""
    if assumption.exposure is not None:  # its likelihood gives each atom's chance by itself
        return replace(assumption, low=None, step=0.0)
    if not np.ptp(y):
        return replace(assumption, low=None, high=None, step=0.0)
    low = assumption.low if y.min() == assumption.low else None
    high = assumption.high if y.max() == assumption.high else None
    between = y[(y != low) & (y != high)] if assumption.hurdle else y
    is_coarse = spread(between) <= COARSE_STEPS * assumption.step
    return replace(assumption, low=low, high=high, step=assumption.step if is_coarse else 0.0)


def with_natural_limits(found: Assumption, rows: Rows, unbounded: Predictive) -> Assumption:
    """Add the limits that `unbounded`, a fit without them at some of the rows, shows."""
    y, low, high, half = rows.y, found.low, found.high, found.step / 2
    # A scale that wins on values near its end shows a limit, though it expects none past it.
    curve = found.warp.curve if isinstance(found.warp, Straightened) else None
    if low is None and _may_bound(_NATURAL_FLOOR, BELOW, rows):
        expected = len(y) * unbounded.cdf_below(_NATURAL_FLOOR - half).mean()
        is_shown = isinstance(curve, Log | Logit) or expected >= _EXPECTED_PAST
        has_detection_limit = (rows.side == BELOW).any()
        is_amount = (found.step == 1 or has_detection_limit) and expected >= _EXPECTED_NEGATIVE
        if is_amount or (is_shown and (has_detection_limit or _is_approached(_NATURAL_FLOOR, y))):
            low = _inside(_NATURAL_FLOOR, BELOW, found)
    ceiling = next((each for each in _NATURAL_CEILINGS if y.max() <= each), None)
    # 1 and 100 are natural limits only of a share, and 0 only of what is never positive.
    if high is None and ceiling is not None and (ceiling == 0 or y.min() >= 0):
        expected = len(y) * (1 - unbounded.cdf(ceiling + half)).mean()
        is_shown = isinstance(curve, Logit) or expected >= _EXPECTED_PAST
        if is_shown and _is_approached(ceiling, y) and _may_bound(ceiling, ABOVE, rows):
            high = _inside(ceiling, ABOVE, found)
    return replace(found, low=low, high=high)


def _may_bound(limit: float, side: int, rows: Rows) -> bool:
    """Whether no row passes the limit. One that is censored there says that the truth may."""
    past = side * (rows.y - limit)
    return bool(np.ptp(rows.y) and not ((past > 0) | ((past == 0) & (rows.side == side))).any())


def _is_approached(limit: float, y: np.ndarray) -> bool:
    distances = abs(y - limit)
    near = np.sum(distances <= _NEAR * np.median(distances))
    return bool(near >= max(_FEWEST_NEAR, _LEAST_NEAR_SHARE * len(y)))


def _end_counts(y: np.ndarray, side: int) -> tuple[float, int, int]:
    """The extreme value on this side, how many rows have it, and how many have the next."""
    levels, counts = (each[::-side] for each in np.unique(y, return_counts=True))
    return float(levels[0]), int(counts[0]), int(counts[1]) if len(counts) > 1 else 0


def _stands_out(count: int, beside: int, factor: float) -> bool:
    """Whether `count` is over `factor` times `beside` by more than chance."""
    return count > factor * beside + 2 * math.sqrt(count + beside)


def _piled_bound(rows: Rows, side: int, step: float) -> float | None:
    bound, count, beside = _end_counts(rows.exact, side)
    if (rows.side == side).any() or (side * (rows.y - bound) > 0).any():
        return None
    if not beside:
        return bound if side == BELOW and bound == _NATURAL_FLOOR else None
    if side == ABOVE and bound == step == 1 and count + beside == len(rows.exact):
        return bound if _expected_twos(count, beside) >= _EXPECTED_PAST else None
    if bound in ((_NATURAL_FLOOR,) if side == BELOW else _NATURAL_CEILINGS):
        return bound if count >= _FEWEST_ON_A_NATURAL_LIMIT else None
    if count < max(_FEWEST_PILED, _LEAST_PILED_SHARE * len(rows.y)):
        return None
    counts_from_one = side == BELOW and bound == step == 1 and count >= beside / 2
    return bound if counts_from_one or _stands_out(count, beside, factor=1.5) else None


def _expected_twos(ones: int, zeros: int) -> float:
    """How many rows would be 2 or more, were these Poisson counts with so many zeros."""
    return ones - zeros * math.log1p(ones / zeros)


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


def _inside(bound: float | None, side: int, found: Assumption) -> float | None:
    """The last possible value that does not pass `bound`."""
    if bound is None or not found.step:
        return bound
    recording = found.likelihood.recording
    index = side * np.floor(side * recording.index(bound) + OFF_GRID)
    return float(recording.on_grid(index)) + 0.0
