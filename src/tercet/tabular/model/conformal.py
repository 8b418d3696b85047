"""Split-conformal intervals (Lei et al., 2018), scaled by each side of the predictive's own.

A row's score is how far its target lies from the median, in units of the distance from the median
to the 5% or the 95% quantile on that side. If n held-out rows and a new one are exchangeable, the
new score is at most the ceil((n + 1) level)-th smallest with probability at least `level`.
"""

import math

import numpy as np

from tercet.errors import TercetError
from tercet.predictive import Predictive

_TAIL = 0.05
_LEAST_UNIT = 0.1  # in sds: on an atom, a quantile may equal the median


def conformal_scores(dist: Predictive, y: np.ndarray) -> np.ndarray:
    """Sorted, and shaped `(rows, targets)`."""
    median, below, above = _centre_and_units(dist)
    scores = np.maximum((median - y) / below, (y - median) / above)
    return np.sort(scores.reshape(len(y), -1), axis=0)


def conformal_interval(dist: Predictive, scores: np.ndarray, level: float) -> np.ndarray:
    rank = math.ceil((len(scores) + 1) * level - 1e-9)
    if rank > len(scores):
        raise TercetError(
            f"a guarantee at level {level:g} needs {math.ceil(level / (1 - level) - 1e-9):,} "
            f"held-out rows, and this model was conformalized on {len(scores):,}"
        )
    median, below, above = _centre_and_units(dist)
    # A tie with the held-out score counts as inside, so rounding must not leave it out.
    reach = scores[rank - 1].reshape(dist.shape[1:]) * (1 + 1e-9)
    targets = [dist] if len(dist.shape) == 1 else [dist[:, k] for k in range(dist.shape[1])]
    step = np.reshape([target.step for target in targets], dist.shape[1:])

    def whole_steps(distance: np.ndarray) -> np.ndarray:
        """The median is a possible value, and nothing is lost by ending on another."""
        return np.where(step > 0, step * np.floor(distance / np.where(step > 0, step, 1)), distance)

    ends = np.stack([median - whole_steps(reach * below), median + whole_steps(reach * above)], -1)
    bounds = np.reshape([target.bounds for target in targets], (*dist.shape[1:], 2))
    return ends.clip(bounds[..., :1], bounds[..., 1:])


def _centre_and_units(dist: Predictive) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    low, median, high = (dist.quantile(p) for p in (_TAIL, 0.5, 1 - _TAIL))
    least = np.maximum(_LEAST_UNIT * np.sqrt(dist.variance()), 1e-150)
    return median, np.maximum(median - low, least), np.maximum(high - median, least)
