"""Find the inputs that act through their logarithms, as a dose does.

A column that spans decades may still act as a straight line, as a firm's size does on its costs. So
the target decides: a smooth curve is fitted along the column on each scale, beside straight lines
in the other columns, and the two marginal likelihoods are compared. A power law shows only between
logarithms, so the target too is tried on both scales.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

_LEAST_SPAN = 100  # the greatest value over the least that is above zero
# An even spread puts this share of its values below this share of the greatest. A column spans
# decades if it has more there than chance allows, however its later rows crowd around an optimum.
_LOW_SHARE, _CHANCE = 1 / 30, 0.005
# In nats. Few rows may leave the question open, and the column's own spread then settles it. Many
# rows must show a gain that is worth having.
_HEAD_START, _LEAST_GAIN_PER_ROW = 3.0, 0.03
_JUDGED_ROWS, _WAVES = 500, 12
_SIGNAL_RATIOS = np.geomspace(1e-3, 1e6, 28)  # of a coefficient's prior variance to the noise's
# An asinh is a logarithm above its knee. That lies far below the least value; or just below it if
# there are zeros, which would otherwise be far from all the rest.
_KNEE_SHARE, _KNEE_SHARE_WITH_ZEROS = 0.02, 0.5
_TARGET_KNEE_QUANTILE = 0.1


class LogKnees(NamedTuple):
    """For each column the knee of its logarithm, or 0 if it is to have none.

    Attributes:
        plain: Where the target as it stands bears the logarithm out.
        any_scale: Where it does so on whichever of its scales fits better.
    """

    plain: np.ndarray
    any_scale: np.ndarray


def log_knee(values: np.ndarray) -> float:
    """k, for which asinh(values / k) is their logarithm but for a constant; 0 if they need none.

    >>> log_knee(np.geomspace(0.001, 1000, 10)), log_knee(np.linspace(0.001, 1000, 10))
    (2e-05, 0.0)
    """
    positive = values[values > 0]
    if values.min() < 0 or not len(positive) or positive.max() / _LEAST_SPAN < positive.min():
        return 0.0
    low = int(np.sum(positive < _LOW_SHARE * positive.max()))
    if special.bdtrc(low - 1, len(positive), _LOW_SHARE) > _CHANCE:
        return 0.0
    share = _KNEE_SHARE if len(positive) == len(values) else _KNEE_SHARE_WITH_ZEROS
    return max(float(f"{share * positive.min():.0e}"), float(positive.max()) * 1e-300)


def find_log_knees(values: np.ndarray, is_open: np.ndarray, y: np.ndarray) -> LogKnees:
    """Among the columns that `is_open` marks. The rows must be in random order."""
    knees = np.zeros(values.shape[1])
    knees[is_open] = list(map(log_knee, values.T[is_open]))
    values, y = values[:_JUDGED_ROWS], y[:_JUDGED_ROWS]
    if not knees.any() or not np.ptp(y):
        return LogKnees(knees, knees)
    spanning = np.flatnonzero(knees)
    logs = np.arcsinh(values[:, spanning] / knees[spanning])
    lines, sources = _shares(np.hstack([values, logs])), np.r_[np.arange(len(knees)), spanning]
    above = y - y.min()
    knee = np.quantile(above[above > 0], _TARGET_KNEE_QUANTILE)
    targets = np.column_stack([y, np.arcsinh(above / knee)])
    jacobians = np.array([0, -np.log(np.hypot(above, knee)).sum()])
    margin, found = _LEAST_GAIN_PER_ROW * len(y) - _HEAD_START, LogKnees(knees, knees.copy())
    for column in spanning:
        others = lines[:, sources != column]
        as_is, logged = (
            _log_evidence(np.hstack([others, _curves(shares)]), targets) + jacobians
            for shares in lines.T[sources == column]
        )
        found.any_scale[column] *= logged.max() - as_is.max() > margin
        found.plain[column] = found.any_scale[column] * (logged[0] - as_is[0] > margin)
    return found


def _shares(values: np.ndarray) -> np.ndarray:
    """How far through its column's range each value lies."""
    above = values / 2 - values.min(axis=0) / 2  # halves cannot overflow
    return above / np.maximum(above.max(axis=0), np.finfo(float).tiny)


def _curves(shares: np.ndarray) -> np.ndarray:
    """A line, and cosines that are the smaller the faster they are."""
    orders = np.arange(1, _WAVES + 1)
    return np.column_stack([shares, np.cos(np.pi * np.outer(shares, orders)) / orders**1.5])


def _log_evidence(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each target y, of a ridge regression with its level and its noise integrated out:

        -log det(C) / 2 - (n - 1) log(y' C^-1 y) / 2, with C = I + r F F', at the best ratio r.

    It is up to a constant (Bishop, 2006, section 3.5).
    """
    features, targets = features - features.mean(axis=0), targets - targets.mean(axis=0)
    squares, axes = np.linalg.eigh(features.T @ features)
    growth = 1 + np.outer(_SIGNAL_RATIOS, squares.clip(0))
    explained = _SIGNAL_RATIOS[:, None] / growth @ (axes.T @ features.T @ targets) ** 2
    whole = np.sum(targets**2, axis=0)
    left = np.maximum(whole - explained, 1e-12 * whole)
    costs = np.log(growth).sum(axis=1, keepdims=True) + (len(targets) - 1) * np.log(left)
    return -costs.min(axis=0) / 2
