"""Values that recur far from all others: a marker for a gap, such as -999, or a real reading."""

import re
from typing import NamedTuple

import numpy as np

_NINES = re.compile(r"-?9{2,}(?:\.9+)?")
_FEWEST_ROWS = 3
_FEWEST_READINGS = 13  # among fewer different values, a far one may be just another setting
# Distances from the other values, in multiples of their range.
_FAR = 2.0
_FAR_IF_NEGATIVE = 0.5  # where no other value is negative
_VERY_FAR = 10.0  # 99 among the grades 1 to 5, but not among the prices 9 and 19
_PRICE_SHARE = 0.3  # a tenth of ordinary numbers end in 9
_CLEAR = 3.0  # standard errors
_SHARES_OF_TREND = (0.4, 2.5)  # a real trend may bend on its way to the far value
_RIDGE = 1e-3  # only keeps the indicators of a category from being singular


class FarValue(NamedTuple):
    """The value, and whether it looks like a marker: nines, negative, or very far."""

    value: float
    looks_like_marker: bool


def find_far_value(values: np.ndarray) -> FarValue | None:
    """A whole number or a run of nines that recurs far outside an input's other values.

    0 is always a reading.
    """
    for end in map(float, (np.nanmin(values), np.nanmax(values))):
        is_nines = _is_nines(end)
        if end == 0 or (end % 1 and not is_nines) or np.sum(values == end) < _FEWEST_ROWS:
            continue
        others = values[(values != end) & ~np.isnan(values)]
        if len(others) < _FEWEST_READINGS:
            continue
        is_very_far = _distance(end, others) > _VERY_FAR
        if (is_nines and is_very_far) or _is_far_from_readings(end, others):
            return FarValue(end, is_nines or is_very_far or end < 0)
    return None


def find_target_markers(values: np.ndarray) -> np.ndarray:
    """Which values of a target are a marker. NaN is passed over.

    A row without its target teaches nothing, so only a run of nines counts here: any other far
    value may be a real loss. So may 999 among prices that end in 9.

    >>> find_target_markers(np.r_[np.arange(360.0, 380), -99.99, 5000]).nonzero()
    (array([20]),)
    """
    distinct = np.unique(values[~np.isnan(values)])
    markers = []
    for end in {*distinct[:1], *distinct[-1:]}:
        others = values[(values != end) & ~np.isnan(values)]
        if not _is_nines(end) or len(others) < _FEWEST_READINGS:
            continue
        if end < 0:  # one large loss would stretch the range, and so hide the marker
            others = np.sort(others)[:-1]
        is_very_far = _distance(end, others) > _VERY_FAR
        if end < 0:
            is_marker = is_very_far or _is_far_from_readings(end, others)
        else:
            recurs = np.sum(values == end) >= _FEWEST_ROWS
            is_marker = recurs and is_very_far and not _are_prices(distinct[:-1])
        markers += [end] if is_marker else []
    return np.isin(values, markers)


def is_borne_out(far: float, values: np.ndarray, others: np.ndarray, targets: np.ndarray) -> bool:
    """Whether some target goes on along its trend in the rows whose input has the `far` value.

    A linear model of the other rows gives the slope b. If the value is a reading, these rows lie
    about b (far - average) from that model's prediction at the average; if a marker, near it.

    Args:
        values: The input, `(rows,)`, with NaN for a gap.
        others: The other inputs, encoded, `(rows, columns)`.
        targets: `(rows, targets)`, with NaN for a gap.
    """
    is_far = values == far
    average = np.nanmean(values[~is_far])
    design = np.column_stack([np.where(is_far, 0, values - average) / (far - average), others])
    for y in targets.T:
        known = ~np.isnan(y) & ~np.isnan(values)
        scales = [y[known], np.log(y[known])] if (y[known] > 0).all() else [y[known]]
        if any(_follows_trend(design[known], each, is_far[known]) for each in scales):
            return True
    return False


def _follows_trend(design: np.ndarray, y: np.ndarray, is_far: np.ndarray) -> bool:
    """The slope of the first column of `design` is the shift that a reading would give."""
    near = ~is_far
    if not is_far.any() or near.sum() < _FEWEST_READINGS or not np.ptp(design[near, 0]):
        return False
    varies = np.ptp(design[near], axis=0) > 0
    design = design[:, varies][:, : near.sum() // 2]
    spread = design[near].std(axis=0)
    design, y = (design - design[near].mean(axis=0)) / spread, y - y[near].mean()
    covariance = np.linalg.inv(design[near].T @ design[near] + _RIDGE * np.eye(len(spread)))
    slopes = covariance @ design[near].T @ y[near]
    residuals = y - design @ slopes
    noise = np.sqrt(np.sum(residuals[near] ** 2) / (near.sum() - len(slopes) - 1))
    if not abs(slopes[0]) > _CLEAR * noise * np.sqrt(covariance[0, 0]):
        return False
    share = residuals[is_far].mean() / (slopes[0] / spread[0])
    return bool(_SHARES_OF_TREND[0] < share < _SHARES_OF_TREND[1])


def _is_nines(value: float) -> bool:
    return _NINES.fullmatch(f"{value:.7g}") is not None


def _are_prices(values: np.ndarray) -> bool:
    return bool(np.mean([f"{value:.7g}".endswith("9") for value in values]) > _PRICE_SHARE)


def _is_far_from_readings(value: float, others: np.ndarray) -> bool:
    far = _FAR_IF_NEGATIVE if value < 0 <= others.min() else _FAR
    return _distance(value, others) > far and len(np.unique(others)) >= _FEWEST_READINGS


def _distance(value: float, others: np.ndarray) -> float:
    """In multiples of the others' range; 0 if they have none."""
    low, high = float(others.min()), float(others.max())
    return max(low - value, value - high) / (high - low) if high > low else 0.0
