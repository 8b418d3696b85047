"""Scores that need only a cdf and quantiles, so that counts, atoms and densities compare."""

from dataclasses import dataclass
from typing import Any

import numpy as np

_PINBALL_LEVELS = (np.arange(50) + 0.5) / 50
_NARROW_CELL = 1e-4  # of the interquartile range: the cell of a target that has no step


@dataclass(frozen=True)
class Support:
    """What is known of a target from its source. It serves for scoring; no model is told it."""

    step: float = 0.0
    floor: float | None = None
    ceiling: float | None = None


def cell_scores(dist: Any, y: np.ndarray, support: Support) -> dict[str, float]:
    """`log_score`, `pinball_crps` and the share of 90% intervals that are `impossible`.

    The log score is minus the log of the recorded cell's probability over its width. A cell on a
    bound is open, and its width counts as 1.
    """
    width = support.step or _NARROW_CELL * np.ptp(np.quantile(y, [0.25, 0.75]))
    at_floor, at_ceiling = y == support.floor, y == support.ceiling
    top = np.where(at_ceiling, 1, dist.cdf(y + width / 2))
    bottom = np.where(at_floor, 0, dist.cdf(y - width / 2))
    density = np.maximum(top - bottom, 1e-300) / np.where(at_floor | at_ceiling, 1, width)
    errors = y - np.stack([np.asarray(dist.quantile(level)) for level in _PINBALL_LEVELS])
    pinball = errors * (_PINBALL_LEVELS[:, None] - (errors < 0))
    lower, upper = np.asarray(dist.interval(0.9)).T
    too_low = lower < (-np.inf if support.floor is None else support.floor)
    too_high = upper > (np.inf if support.ceiling is None else support.ceiling)
    return {
        "log_score": float(-np.log(density).mean()),
        "pinball_crps": float(2 * pinball.mean()),
        "impossible": float(np.mean(too_low | too_high)),
    }
